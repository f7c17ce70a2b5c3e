"""Repairs the imports of a test file."""

from __future__ import annotations

import ast
import builtins
import difflib
import re
from collections.abc import Iterator

from ..project.symbols import SymbolLookup
from ..source.module import Module
from ..source.syntax import DEFINITIONS, IMPORTS, is_docstring, span, top_level
from .edits import Edit


def _imported_modules(text: str, lookup: SymbolLookup) -> Iterator[Module]:
    for node in ast.walk(ast.parse(text)):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom) and not node.level:
            names = [node.module or "", *(f"{node.module}.{alias.name}" for alias in node.names)]
        yield from filter(None, map(lookup.open, names))


def import_for(name: str, text: str, lookup: SymbolLookup) -> str | None:
    lookups = [*(SymbolLookup(lookup.project, module) for module in _imported_modules(text, lookup)), lookup]
    return next(filter(None, (own.import_of(name, None) for own in lookups)), None) or _from_project(name, lookup)


def _from_project(name: str, lookup: SymbolLookup) -> str | None:
    """If one module defines it, or of those that do, one has the name of the test's file."""
    project, homes = lookup.project, []
    for path in project.sources():
        if not project.is_test(path) and name.encode() in path.read_bytes():
            module = lookup.open(project.module_name(path))
            node = top_level(module.tree.body).get(name) if module else None
            homes += [module.name] if module and node and not isinstance(node, IMPORTS) else []
    words = lookup.module.path.stem.split("_")
    homes = [home for home in homes if set(home.rpartition(".")[2].split("_")) - {""} <= set(words)] or homes
    return f"from {homes[0]} import {name}" if len(homes) == 1 and not hasattr(builtins, name) else None


def insertion(statement: str, text: str) -> Edit:
    body = ast.parse(text).body
    heads = [node for node in body if isinstance(node, IMPORTS)] or body[:1] * is_docstring(body[0])
    place = (span(heads[-1]).stop if heads else span(body[0]).start, 0)
    return Edit(place, place, f"{statement}\n" + "\n\n" * (not heads and isinstance(body[0], DEFINITIONS)), False)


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
