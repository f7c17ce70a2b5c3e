"""Repairs the imports of a test file."""

from __future__ import annotations

import ast
import difflib
import re
from collections.abc import Iterator

from ..project.symbols import SymbolLookup
from ..source.module import Module
from ..source.syntax import IMPORTS, is_docstring, span, top_level
from .edits import Edit


def _imported_modules(text: str, lookup: SymbolLookup) -> Iterator[Module]:
    for node in ast.walk(ast.parse(text)):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom) and not node.level:
            names = [node.module or "", *(f"{node.module}.{alias.name}" for alias in node.names)]
        yield from filter(None, map(lookup.open, names))


def import_for(name: str, text: str, lookup: SymbolLookup) -> str | None:
    lookups = [*(SymbolLookup(lookup.project, module) for module in _imported_modules(text, lookup)), lookup]
    return next(filter(None, (own.import_of(name, None) for own in lookups)), None)


def insertion(statement: str, text: str) -> Edit:
    body = ast.parse(text).body
    heads = [node for node in body if isinstance(node, IMPORTS)] or body[:1] * is_docstring(body[0])
    place = (span(heads[-1]).stop if heads else span(body[0]).start, 0)
    return Edit(place, place, f"{statement}\n", False)


def import_edit(text: str, lookup: SymbolLookup, diagnostic: str) -> Edit | None:
    """For a name that is not imported, or is imported under its old name."""
    missing = re.search(r"NameError: name '(\w+)' is not defined", diagnostic)
    statement = import_for(missing[1], text, lookup) if missing else None
    if statement and statement not in text:
        return insertion(statement, text)
    stale = re.search(r"cannot import name '(\w+)' from '([\w.]+)'", diagnostic)
    source = lookup.open(stale[2]) if stale else None
    if not stale or not source:
        return None
    close = difflib.get_close_matches(stale[1], top_level(source.tree.body), 2, 0.8)
    if len(close) != 1:
        return None
    lines = text.split("\n")
    renamed = re.sub(rf"(?<![\w.\"']){stale[1]}\b", close[0], text)
    return Edit((1, 0), (len(lines), len(lines[-1].encode())), renamed, False)
