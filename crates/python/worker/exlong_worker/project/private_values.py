"""Keeps the values of `--env` variables and of ignored files from new tests.

New tests are made while stand-ins of the same shape take their place, so not even what is computed from a value can
be recorded. Only the project's own tests and the last run of pytest see the real ones.
"""

from __future__ import annotations

import ast
import contextlib
import os
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, TypeVar

from ..portability.volatile_values import is_version_name
from .scratch_copy import Project

T = TypeVar("T")
MAX_TRIES = 40
HIDDEN = "<hidden>"
SETTING = re.compile(
    rb"""(?mx) [\w"'\]] [ \t]* [=:] [ \t]* (?: "((?:[^"\\\n]|\\.)*)" | '([^'\n]*)' | ([^\s"'{\[][^\r\n]*) )"""
)
WORD = re.compile(rb"""[^\s"',;:=(){}\[\]]+""")
KEYWORDS = {"true", "false", "null", "none", "yes", "no", "on", "off"}


def stand_in(value: str, seed: object) -> str:
    """Keeps the length, the punctuation and a URL's scheme, and owes nothing else to the value."""
    choice = random.Random(str(seed)).choice

    def other(match: re.Match[str]) -> str:
        kind = "123456789" if match[0].isdigit() else "ABCDEF" if match[0].isupper() else "abcdef"
        return match[0] if len(match[0]) > 1 else choice(kind)

    return re.sub(r"^[\w+]+://|\\.|[^\W_]", other, value)


@dataclass(frozen=True)
class PrivateValue:
    """That of the variable `name`, or the one at `span` in the file `name`."""

    name: str
    real: str
    span: tuple[int, int] | None = None

    def other(self, round_number: int) -> str:
        return stand_in(self.real, (self.name, self.span, round_number))


def _python_spans(content: bytes) -> Iterator[tuple[int, int]]:
    """The constants that a module of settings assigns. Generated code is the build's output, and no secret."""
    if re.search(rb"(?i)generated|do not edit", content[:600]):
        return
    starts = [0, *(match.end() for match in re.finditer(rb"\n", content))]
    for statement in ast.walk(ast.parse(content)):
        if not isinstance(statement, (ast.Assign, ast.AnnAssign, ast.Return)) or not statement.value:
            continue
        if any(is_version_name(getattr(target, "id", "")) for target in getattr(statement, "targets", [])):
            continue
        nodes: list[Any] = list(ast.walk(statement.value))
        keys = {key for node in nodes for key in [*getattr(node, "keys", []), getattr(node, "slice", None)]}
        for node in nodes:
            if isinstance(node, ast.Constant) and type(node.value) in (str, bytes, int) and node not in keys:
                start = starts[node.lineno - 1] + node.col_offset
                end = starts[(node.end_lineno or 1) - 1] + (node.end_col_offset or 0)
                body = re.fullmatch(rb"""(?s)(?:\w{0,2}["']+)?(.*?)["']*""", content[start:end])
                yield from [(start + body.start(1), start + body.end(1))] if body else []


def _text_spans(content: bytes) -> Iterator[tuple[int, int]]:
    """What follows `=` or `:`, and each word of a line that has neither."""
    for line in re.finditer(rb"(?m)^(?![ \t]*([#;]|\[[\w. -]+\]\s*$|-----)).+", content):
        settings = list(SETTING.finditer(content, *line.span()))
        if settings:
            yield from (match.span(match.lastindex or 0) for match in settings)
        elif not re.search(rb"[=:]\s*[{\[]?\s*$", line[0]) or len(line[0]) > 40:
            yield from (match.span() for match in WORD.finditer(content, *line.span()))


def _values_in(name: str, content: bytes) -> list[PrivateValue]:
    try:
        spans = sorted(set(_python_spans(content) if name.endswith(".py") else _text_spans(content)))
    except (SyntaxError, ValueError):
        return []
    values = (PrivateValue(name, content[start:end].decode("latin-1"), (start, end)) for start, end in spans)
    return [value for value in values if value.real and value.real.lower().strip(", ") not in KEYWORDS]


class PrivateValues:
    def __init__(self, project: Project, variables: Sequence[str], files: Sequence[str]) -> None:
        self.project = project
        self.contents = {name: (project.root / name).read_bytes() for name in files}
        self.values = [PrivateValue(name, os.environ[name]) for name in variables if os.environ.get(name)]
        self.values += [value for name, content in self.contents.items() for value in _values_in(name, content)]
        self.replaced: list[PrivateValue] = []
        # A short word or number turns up in any text.
        long = {own.real for own in self.values if len(own.real) >= (8 if own.real.isalnum() else 6)}
        long = {text for text in long if not os.path.isdir(text)}
        sources = [path.read_bytes() for path in project.sources() if long and self._is_public(path)]
        # What the project's own code spells out is no secret.
        self.secrets = [text for text in long if not any(os.fsencode(text) in source for source in sources)]
        self.secrets.sort(key=len, reverse=True)

    def _is_public(self, path: Path) -> bool:
        return str(path.relative_to(self.project.root)) not in self.contents

    def files_with(self, values: Sequence[PrivateValue], round_number: int) -> dict[str, bytes]:
        """The files, with these values as they are in another round, and the other stand-ins as usual."""
        files = {name: bytearray(content) for name, content in self.contents.items()}
        for value in [*self.replaced, *values]:
            if value.span:
                text = value.other(round_number if value in values else 0)
                files[value.name][value.span[0] : value.span[1]] = text.encode("latin-1")
        return {name: bytes(content) for name, content in files.items()}

    def _put(self, replaced: Sequence[PrivateValue]) -> None:
        self.replaced = list(replaced)
        for value in self.values:
            if not value.span:
                os.environ[value.name] = value.other(0) if value in replaced else value.real
        for name, content in self.files_with([], 0).items():
            self.project.write(Path(name), content)

    def replace(self, starts: Callable[[], bool]) -> None:
        """Puts in a stand-in for each value with which the code still starts."""
        waiting, tries = list[Sequence[PrivateValue]]([self.values] * bool(self.values)), 0
        while waiting and tries < MAX_TRIES:
            group, before, tries = waiting.pop(0), self.replaced, tries + 1
            self._put([*before, *group])
            if not starts():
                self._put(before)
                waiting += halves(group)

    @contextlib.contextmanager
    def real(self) -> Iterator[None]:
        replaced = self.replaced
        self._put([])
        try:
            yield
        finally:
            self._put(replaced)

    def is_in(self, text: str) -> bool:
        """Whether it holds a real value, or a stand-in, which would look like one."""
        return any(secret in text for secret in self._sensitive_texts())

    def _sensitive_texts(self) -> list[str]:
        return [*self.secrets, *(value.other(0) for value in self.replaced if value.real in self.secrets)]

    def without_values(self, diagnostic: str) -> str:
        """Of a failure with the real values, only where it happened and the exception's class."""
        if not self.values:
            return diagnostic
        kept = re.match(r"(?:\S+:\d+: .*\n)*[\w.]*(?:Error|Exception|Failed)\b", diagnostic)
        return kept[0] if kept else "it fails"

    def redacted(self, reply: Any) -> Any:
        if isinstance(reply, dict):
            return {key: self.redacted(part) for key, part in reply.items()}
        if isinstance(reply, (list, tuple)):
            return list(map(self.redacted, reply))
        for secret in self._sensitive_texts() if isinstance(reply, str) else []:
            reply = reply.replace(secret, HIDDEN)
        return reply


def halves(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[: len(items) // 2], items[len(items) // 2 :]] * (len(items) > 1)
