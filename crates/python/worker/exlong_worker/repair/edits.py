"""Edits of a test file that leave the rest of its text alone."""

from __future__ import annotations

import ast
import difflib
from dataclasses import dataclass
from typing import Any

from ..generate.assertions import assignments_read_by, checks_in
from ..source import printer
from ..source.syntax import Function, span


@dataclass(frozen=True)
class Edit:
    """Columns count UTF-8 bytes, as those of `ast` do."""

    start: tuple[int, int]
    end: tuple[int, int]
    text: str
    is_expectation: bool

    @staticmethod
    def of(node: Any, text: str, is_expectation: bool = True) -> Edit:
        return Edit((node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset), text, is_expectation)

    def _offsets(self, source: str) -> tuple[int, int]:
        lines = source.split("\n")
        start, end = (
            sum(len(text) + 1 for text in lines[: line - 1]) + len(lines[line - 1].encode()[:column].decode())
            for line, column in (self.start, self.end)
        )
        return start, end

    def apply(self, source: str) -> str:
        start, end = self._offsets(source)
        return source[:start] + self.text + source[end:]

    def replaced(self, source: str) -> str:
        start, end = self._offsets(source)
        return source[start:end]


def with_function(text: str, old: Function, new: Function) -> str:
    """Rewrites only the statements that differ, so that the others keep their comments and layout."""
    lines, indent = text.split("\n"), text.split("\n")[old.lineno - 1][: old.col_offset]
    heads = [list(map(ast.dump, [own.args, *own.decorator_list])) for own in (old, new)]
    starts = [old.lineno, *(node.lineno for node in old.body)]
    if heads[0] != heads[1] or len(set(starts)) < len(starts):
        lines[span(old).start - 1 : span(old).stop - 1] = printer.statement(new, indent).split("\n")
        return "\n".join(lines)
    inner = lines[old.body[0].lineno - 1][: old.body[0].col_offset]
    matcher = difflib.SequenceMatcher(None, list(map(ast.dump, old.body)), list(map(ast.dump, new.body)), False)
    for tag, first, last, start, end in reversed(matcher.get_opcodes()):
        if tag != "equal":
            top = span(old.body[first]).start if first < len(old.body) else span(old).stop
            bottom = span(old.body[last - 1]).stop if last > first else top
            lines[top - 1 : bottom - 1] = [printer.statement(node, inner) for node in new.body[start:end]]
    return "\n".join(lines)


def changed_expectations(old: Function, new: Function) -> list[dict[str, Any]]:
    """Assertions, and the assignments and rows that they read."""

    def expectations(function: Function) -> list[Any]:
        checks = checks_in(function)
        stores = assignments_read_by(checks, function)
        return sorted([*function.decorator_list, *stores, *checks], key=lambda node: node.lineno)  # type: ignore

    nodes = expectations(old)
    before, after = list(map(printer.flat, nodes)), list(map(printer.flat, expectations(new)))
    return [
        {"line": nodes[first].lineno, "before": "; ".join(before[first:last]), "after": "; ".join(after[start:end])}
        for tag, first, last, start, end in difflib.SequenceMatcher(None, before, after, False).get_opcodes()
        if tag in ("replace", "delete")
    ]
