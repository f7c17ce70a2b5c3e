"""Makes a program as plain as it can be while it still does what it was kept for."""

from __future__ import annotations

import collections.abc
import re
import typing
from collections.abc import Iterator
from time import monotonic
from typing import Any, Callable

from .nodes import Node, const, is_private, program_of, replaced, script_of, subject_of, walk, with_argument
from .shapes import EMPTY
from .values import UNIONS
from .variation import SEQUENCES, Slot, Variation

MOST_TRIES = 150
# Shorter text is no easier to read.
SHORT_TEXT = 11
LITERALS = {"list": list, "tuple": tuple, "set": set, "dict": dict}
PLAINEST = [const(1), const("abc"), const(2), const(0), const(""), const(None), Node("list"), Node("dict")]
CLUTTER = re.compile(r"[^A-Za-z0-9 ]|(?<=[a-z])[A-Z0-9]")


def _fits(kind: type, annotation: Any) -> bool:
    origin = typing.get_origin(annotation) or annotation
    if origin in UNIONS:
        return any(_fits(kind, own) for own in typing.get_args(annotation))
    if origin is None or not isinstance(origin, type) or origin in (EMPTY, Any, typing.Annotated):
        return origin is not None or kind is type(None)
    if kind is bool and origin is int:
        return False
    try:
        return issubclass(kind, origin) or (kind, origin) == (int, float)
    except TypeError:
        return kind is dict


def _is_odd(slot: Slot) -> bool:
    """Whether it contradicts its annotation or its default."""
    node, shape = slot.node, slot.shape
    kind = type(node.head) if node.kind == "const" else LITERALS.get(node.kind)
    if node.kind in ("code", "form") and str(node.head).lstrip("('").startswith("lambda"):
        kind = type(_fits)
    if kind and shape.annotation is EMPTY:
        return shape.types[:3] == [bool] * 3 and kind is not bool
    if not kind:
        return (
            node.kind != "let"
            and shape.annotation in (int, bool, float)
            or shape.annotation is str
            and node.kind != "form"
        )
    return not _fits(kind, shape.annotation) and not (kind is str and shape.annotation is collections.abc.Sequence)


def _text_cost(text: str) -> int:
    return (max(len(text), SHORT_TEXT) + 2 * len(CLUTTER.findall(text))) - len(text) + (text not in ("abc", ""))


def cost_of(program: Node, variation: Variation) -> int:
    """Roughly what it takes to read."""
    slots = variation.slots(program)
    texts = sum(
        _text_cost(str(slot.node.head))
        for slot in slots
        if slot.node.kind == "const" and isinstance(slot.node.head, str)
    )
    numbers = sum(
        12 + (slot.node.head != 1)
        for slot in slots
        if slot.node.kind == "const" and not isinstance(slot.node.head, str)
    )
    others = 14 * sum(slot.node.kind != "const" for slot in slots)
    private = 150 * is_private(subject_of(program))
    return (
        len(script_of(program).text)
        + texts
        + numbers
        + others
        + 200 * sum(map(_is_odd, slots))
        + private
        + 10 * len(program.kids)
    )


def _shorter(text: Any) -> Iterator[Any]:
    if isinstance(text, bytes):
        yield from (part.encode("latin-1") for part in _shorter(text.decode("latin-1")))
        return
    for parts in [text.splitlines(keepends=True), re.findall(r"\w+|\s+|.", text, re.S)]:
        size = max(len(parts) // 2, 1)
        while size and len(parts) > 1:
            yield from ("".join(parts[:at] + parts[at + size :]) for at in range(0, len(parts), size))
            size //= 2
    for word in re.finditer(r"\w{4,}", text):
        yield text[: word.start()] + "abc" + text[word.end() :]


def _simpler(program: Node, variation: Variation) -> Iterator[Node]:
    """The largest cuts come first."""
    steps = program.kids
    yield from (program_of([*steps[:at], *steps[at + 1 :]]) for at in range(len(steps) - 1))
    for path, node in walk(program):
        if node.kind == "call":
            required = {own.label for own in variation.catalog.signature(node.head.key) or [] if own.is_required}
            optional = [label for label in node.head.labels if label and label not in required]
            yield from (replaced(program, path, with_argument(node, label, None)) for label in optional)
        elif node.kind in (*SEQUENCES, "dict"):
            width, kids = 1 + (node.kind == "dict"), node.kids
            for at in range(0, len(kids), width):
                yield replaced(program, path, Node(node.kind, None, (*kids[:at], *kids[at + width :])))
    for path, node, _ in variation.slots(program):
        options = [plain for plain in PLAINEST if plain != node]
        if node.kind == "const" and isinstance(node.head, (str, bytes)):
            options = [*(own for own in options if isinstance(own.head, str)), *map(const, _shorter(node.head))]
        elif node.kind == "const":
            options = [own for own in options if isinstance(own.head, int)] + [const(True), const("abc")]
        yield from (replaced(program, path, option) for option in options)


def shrunk(program: Node, keeps: Callable[[Node], bool], variation: Variation, until: float) -> Node:
    cost, tried, is_smaller = cost_of(program, variation), set[str](), True
    while is_smaller:
        is_smaller = False
        for candidate in _simpler(program, variation):
            if len(tried) >= MOST_TRIES or monotonic() > until:
                return program
            text = script_of(candidate).text
            if text not in tried and (own := cost_of(candidate, variation)) < cost:
                tried.add(text)
                if keeps(candidate):
                    program, cost, is_smaller = candidate, own, True
                    break
    return program
