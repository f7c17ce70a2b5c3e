"""Text that is laid out as the code takes it apart: in lines and fields, with the words that it looks for."""

from __future__ import annotations

import functools
import re
from random import Random
from typing import Any

from . import strings
from .shapes import EMPTY, Shape, joined

SPLITTING = {"splitlines": "\n", "split": " ", "rsplit": " ", "partition": " ", "rpartition": " "}
SEEKING = {"startswith": "start", "endswith": "end", "find": "in", "rfind": "in", "index": "in", "count": "in"}
NUMBERS = ["1", "2", "4", "8", "16", "100", "512", "2048"]
MAX_FIELDS = 12
MAX_LINES = 6
MAX_NESTING = 3
Mark = tuple[str, Any]


def _text(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


@functools.lru_cache(maxsize=5000)
def _decoded(shape: Shape) -> Shape:
    return joined(
        shape.name, shape, shape.merged().parts.get(("attribute", "decode"), Shape()).known("result")
    ).merged()


@functools.lru_cache(maxsize=5000)
def _splits(shape: Shape) -> list[tuple[str, Shape]]:
    """Each separator, with what the code does with the pieces."""
    found: dict[str, list[Shape]] = {}
    for method, usual in SPLITTING.items():
        for argument, result in shape.known("attribute", method).merged().calls:
            separator = _text(argument) if isinstance(argument, (str, bytes)) and argument else usual
            if method.endswith("partition"):
                pair = Shape()
                pair.part("key", 0).link(result.known("key", 0))
                pair.part("key", 1).link(result.known("key", 2))
                result = pair
            found.setdefault(separator, []).append(result)
    return [(separator, joined("", *results).merged()) for separator, results in found.items()]


@functools.lru_cache(maxsize=5000)
def _marks(shape: Shape) -> list[Mark]:
    found: list[Mark] = [("is", _text(own)) for own in shape.constants if isinstance(own, (str, bytes)) and own]
    found += [("in", key) for key in shape.names("key") if isinstance(key, str)]
    for method, place in SEEKING.items():
        for argument, _ in shape.known("attribute", method).merged().calls:
            options = argument if isinstance(argument, tuple) else [argument]
            found += [(place, _text(own)) for own in options if isinstance(own, (str, bytes))]
    return list(dict.fromkeys([*found, *(("matches", own) for own in shape.patterns)]))


def has_layout(shape: Shape) -> bool:
    shape = _decoded(shape)
    return bool(_splits(shape) or any(place not in ("is", "matches") for place, _ in _marks(shape)))


@functools.lru_cache(maxsize=5000)
def content_of(stream: Shape) -> Shape:
    """Of what an open file holds."""
    stream = joined("", stream, stream.known("attribute", "__enter__").known("result")).merged()
    content, lines = joined("content", stream.known("attribute", "read").known("result")), Shape()
    lines.link(stream.known("attribute", "readlines").known("result"))
    lines.part("item").link(stream.known("attribute", "readline").known("result"))
    lines.part("item").link(stream.known("item"))
    if {"readlines", "readline"} & set(stream.names("attribute")) or ("item", None) in stream.parts:
        content.part("attribute", "splitlines").calls.append((EMPTY, lines))
    content.annotation = str
    return content


@functools.lru_cache(maxsize=5000)
def _field(pieces: Shape, places: tuple[int, ...]) -> Shape:
    parts = [pieces.parts.get(("key", at)) for at in places]
    return _decoded(
        joined("", *parts, None if any(parts) and not pieces.is_unpacked else pieces.parts.get(("item", None)))
    )


class TextBuilder:
    def __init__(self, random: Random) -> None:
        self.random = random

    def whole(self, shape: Shape) -> str:
        return self._marked(_decoded(shape), None, 0)[: strings.MAX_LENGTH]

    def piece(self, shape: Shape) -> str:
        """One more line or field for such a text."""
        splits = _splits(_decoded(shape))
        return self._marked(_field(self.random.choice(splits)[1], ()), None, 1) if splits else self.whole(shape)

    def _marked(self, shape: Shape, mark: Mark | None, depth: int) -> str:
        marks, splits, pick = _marks(shape), _splits(shape) if depth < MAX_NESTING else [], self.random.choice
        is_number = "number" in shape.guesses and self.random.random() < 0.85
        place, word = mark or (
            pick(marks) if marks and self.random.random() < (0.3 if is_number else 0.85) else ("", "")
        )
        if place == "matches":
            patterns: list[Any] = (
                [word] if mark or self.random.random() < 0.5 else list(dict.fromkeys(shape.patterns))[:MAX_LINES]
            )
            return "\n".join(strings.matching(own, self.random) for own in patterns)
        if place == "is":
            return str(word)
        if not splits:
            plain = pick(NUMBERS) if is_number else pick(strings.samples_for(shape.name)[:1] or ["alpha", "beta"])
            return {"": plain, "start": f"{word}{plain}", "end": f"{plain}{word}"}.get(place, word)
        separator, pieces = pick(splits)
        fields = self._fields(pieces, separator, depth + 1)
        if place == "start":
            given = word.rstrip(separator).split(separator)
            fields[: len(given)] = given
            fields += ["alpha"] * (word.endswith(separator) and len(fields) == len(given))
        elif place and word != separator:
            unused = [at for at in range(len(fields)) if ("key", at) not in pieces.parts and separator != "\n"]
            is_inside = unused and place == "in" and separator not in word
            fields[slice(unused[0], unused[0] + 1) if is_inside else slice(len(fields), None)] = [word]
        return separator.join(fields)

    def _fields(self, pieces: Shape, separator: str, depth: int) -> list[str]:
        places = [at for at in pieces.names("key") if type(at) is int and abs(at) < MAX_FIELDS]
        count = max((at + 1 if at >= 0 else -at for at in places), default=0)
        count += 0 if pieces.is_unpacked else self.random.choice([0, 0, 0, 1, 2]) * (separator != "\n")
        fields = [self._marked(_field(pieces, (at, at - count)), None, depth) for at in range(count)]
        if fields and (pieces.is_unpacked or ("item", None) not in pieces.parts):
            return fields
        item = _field(pieces, ())
        # Code that looks for several kinds of line mostly needs them all.
        marks: list[Mark | None] = list(_marks(item))
        if not marks or self.random.random() < 0.5:
            marks = [None] * self.random.choice([1, 1, 2, 3])
        start = self.random.randrange(max(len(marks) - MAX_LINES, 0) + 1)
        # A table's first line is often skipped.
        heading = ["header"] * (separator == "\n" and "items" in pieces.guesses and not fields)
        return [*heading, *fields, *(self._marked(item, mark, depth) for mark in marks[start : start + MAX_LINES])]


def is_regular(name: str) -> bool:
    """Whether a file's name is one that a test may spell out."""
    return bool(re.fullmatch(r"\.?\w[\w.-]{0,40}(/\.?\w[\w.-]{0,40}){0,3}", name))
