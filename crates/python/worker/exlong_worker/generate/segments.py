"""The parts of a module that a model is asked about, each with the code that it needs to see."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ..execution.coverage_goals import Goal
from ..project.symbols import SymbolLookup
from ..source.module import Module
from ..source.syntax import (
    DEFINITIONS,
    FUNCTIONS,
    IMPORTS,
    Function,
    dotted,
    first_line,
    functions_of,
    is_docstring,
    names_in,
    span,
    top_level,
)

TOP_LEVEL = "<module>"
MAX_DOCSTRING_LINES = 14
MAX_DEFINITION_LINES = 25
MAX_DEFINITIONS = 12


@dataclass
class Segment:
    name: str
    lines: frozenset[int]
    function: Function | None = None

    def goals_in(self, goals: Iterable[Goal]) -> set[Goal]:
        return {goal for goal in goals if goal[0] in self.lines}


def segments_of(module: Module) -> list[Segment]:
    segments: dict[str, Segment] = {}
    for name, function in functions_of(module.tree):
        # A property's setter and an overload repeat a name.
        name = f"{name}:{function.lineno}" if name in segments else name
        segments[name] = Segment(name, frozenset(range(function.body[0].lineno, span(function).stop)), function)
    inside = {line for segment in segments.values() for line in segment.lines}
    return [*segments.values(), Segment(TOP_LEVEL, frozenset(range(1, len(module.lines) + 1)) - inside)]


def _shown(node: ast.AST, docstring_lines: int = MAX_DOCSTRING_LINES) -> list[int]:
    """The node's lines, less the middle of a long docstring."""
    body = getattr(node, "body", [])
    docstring = list(span(body[0])) if body and is_docstring(body[0]) else []
    hidden = set(docstring[docstring_lines:-1])
    return [line for line in span(node) if line not in hidden]


def _header(node: ast.ClassDef | Function) -> range:
    return range(first_line(node), max(first_line(node.body[0]), node.lineno + 1))


def _outline(module: Module, node: ast.stmt) -> str:
    """A definition, whole if it is short, and otherwise as its signatures."""
    lines = _shown(node, 1)
    if len(lines) > MAX_DEFINITION_LINES and isinstance(node, ast.ClassDef):
        lines = list(_header(node))
        for part in node.body:
            if isinstance(part, FUNCTIONS) and (part.name == "__init__" or not part.name.startswith("_")):
                lines += _shown(part, 1)[:12] if part.name == "__init__" else _header(part)
            elif isinstance(part, (ast.Assign, ast.AnnAssign)):
                lines += span(part)
    shown = [module.lines[line - 1] for line in lines[:MAX_DEFINITION_LINES] if module.lines[line - 1].strip()]
    return textwrap.dedent("\n".join(shown)) + "\n..." * (len(lines) > MAX_DEFINITION_LINES)


def _definitions(nodes: list[Any], owner: ast.ClassDef | None, lookup: SymbolLookup) -> Iterator[str]:
    members = top_level(owner.body) if owner else {}
    seen: set[ast.AST | None] = {owner, *nodes}
    parts = [part for node in [*nodes, *(owner.bases if owner else [])] for part in ast.walk(node)]
    for part in parts:
        name, found = dotted(part), None
        if isinstance(part, ast.Name):
            found = lookup.definition(name, lookup.module)
        elif name.startswith(("self.", "cls.")) and name.partition(".")[2] in members:
            found = lookup.module, members[name.partition(".")[2]]
        elif isinstance(part, ast.Attribute) and name.count(".") == 1:
            imported = (lookup.import_of(name.partition(".")[0], None) or "").replace(" import ", ".").split()
            found = lookup.definition(part.attr, lookup.open(imported[1])) if imported else None
        if found and found[1] not in seen:
            seen.add(found[1])
            yield f"# in {found[0].name}\n{_outline(*found)}"


def _opening(segment: Segment, owner: ast.ClassDef | None) -> str:
    """How the body of a test of it would begin."""
    function = segment.function
    if not function:
        return ""
    start = "asyncio.run(" * isinstance(function, ast.AsyncFunctionDef)
    if not owner:
        return f"result = {start}{function.name}("
    if {"classmethod", "staticmethod"} & set(map(dotted, function.decorator_list)):
        return f"result = {start}{owner.name}.{function.name}("
    return f"instance = {owner.name}("


def present(segment: Segment, missing: set[Goal], lookup: SymbolLookup) -> dict[str, Any]:
    """What the prompt shows. Lines come with their numbers."""
    module = lookup.module
    around = [node for node in ast.walk(module.tree) if isinstance(node, ast.ClassDef)]
    classes = [node for node in around if segment.function and segment.function.lineno in span(node)]
    owner = classes[-1] if classes else None
    nodes: list[Any] = [segment.function] if segment.function else []
    if owner:
        nodes += [part for part in owner.body if getattr(part, "name", "") == "__init__" and part not in nodes]
    if not segment.function:
        loose = [node for node in module.tree.body if not isinstance(node, DEFINITIONS) and not is_docstring(node)]
        nodes = [node for node in loose if any(line in span(node) for line, _ in missing)] or loose
    lines = {line for node in nodes for line in _shown(node, MAX_DOCSTRING_LINES if node is nodes[0] else 1)}
    lines.update(line for node in classes for line in _header(node))
    used = names_in(*nodes)
    for name, node in top_level(module.tree.body).items():
        if name in used and isinstance(node, IMPORTS) and len(span(node)) <= 3:
            lines.update(span(node))
    missing_lines = sorted(line for line, target in missing if target == 0)
    entry = segment.name.partition(":")[0].partition(".")[0]
    return {
        "name": segment.name,
        "first_line": min(segment.lines, default=1),
        "code": [[line, module.lines[line - 1]] for line in sorted(lines) if module.lines[line - 1].strip()],
        "missing_lines": missing_lines,
        "missing_branches": sorted(goal for goal in missing if goal[1] and not set(goal) & set(missing_lines)),
        "definitions": list(_definitions(nodes, owner, lookup))[:MAX_DEFINITIONS],
        "import": f"from {module.name} import {entry}" if segment.function else f"import {module.name}",
        "opening": _opening(segment, owner),
    }


def definitions_for(function: Function, lookup: SymbolLookup) -> list[str]:
    return list(_definitions([function], None, lookup))[:MAX_DEFINITIONS]
