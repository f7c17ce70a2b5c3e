"""Small questions about syntax trees and identifiers."""

from __future__ import annotations

import ast
import re
import symtable
import textwrap
from collections.abc import Container, Iterator
from typing import Union

Function = Union[ast.FunctionDef, ast.AsyncFunctionDef]
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)


def functions_of(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, Function]]:
    """Functions and methods with their qualified names, but not the functions inside them."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, FUNCTIONS):
            yield prefix + child.name, child
        elif isinstance(child, ast.ClassDef):
            yield from functions_of(child, f"{prefix}{child.name}.")
        elif not isinstance(child, ast.expr):
            yield from functions_of(child, prefix)


def first_line(node: ast.AST) -> int:
    """Where a definition starts, which is at its decorators."""
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])  # type: ignore[union-attr]


def span(node: ast.AST) -> range:
    return range(first_line(node), getattr(node, "end_lineno", 0) + 1)


def is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def dotted(node: ast.AST) -> str:
    """`a.b.c`, or nothing if the expression is anything else."""
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def tables_of(function: ast.AST) -> Iterator[tuple[list[str], list[list[ast.expr]]]]:
    """The names of each `parametrize` mark, and the cells of those rows that are written out."""
    for mark in getattr(function, "decorator_list", []):
        if isinstance(mark, ast.Call) and dotted(mark.func).endswith("parametrize") and len(mark.args) > 1:
            names, rows = re.findall(r"\w+", ast.unparse(mark.args[0])), []
            for row in getattr(mark.args[1], "elts", []):
                is_wrapped = isinstance(row, ast.Call) and dotted(row.func).endswith("param")
                rows.append(row.args if is_wrapped else [row] if len(names) == 1 else getattr(row, "elts", []))
            yield names, rows


def free_names(source: str) -> set[str]:
    """The global names that the code reads, and the parameters of its functions, which may be fixtures."""
    names: set[str] = set()
    try:
        tables = [symtable.symtable(source, "test", "exec")]
    except SyntaxError:
        # It may await outside a function.
        tables = [symtable.symtable(f"async def _():\n{textwrap.indent(source, ' ')}", "test", "exec")]
    for depth, table in enumerate(tables):
        tables += table.get_children()
        for symbol in table.get_symbols():
            is_global = symbol.is_global() or depth == 0
            if is_global and symbol.is_referenced():
                names.add(symbol.get_name())
    return names


def bound_names(node: ast.stmt) -> list[str]:
    if isinstance(node, IMPORTS):
        return [alias.asname or alias.name.partition(".")[0] for alias in node.names]
    if isinstance(node, DEFINITIONS):
        return [node.name]
    targets = node.targets if isinstance(node, ast.Assign) else [node.target] if isinstance(node, ast.AnnAssign) else []
    return [target.id for target in targets if isinstance(target, ast.Name)]


def is_test(node: ast.AST) -> bool:
    return isinstance(node, FUNCTIONS) and node.name.startswith("test")


def top_level(body: list[ast.stmt]) -> dict[str, ast.stmt]:
    """The statement that binds each name, also under `if` and `try`."""
    found: dict[str, ast.stmt] = {}
    for node in body:
        if isinstance(node, (ast.If, ast.Try)):
            found = {**top_level(node.orelse), **top_level(node.body), **found}
        found.update(dict.fromkeys(bound_names(node), node))
    return found


def words_in(node: ast.AST) -> tuple[str, ...]:
    """Its names, attributes and strings."""
    parts = (getattr(part, "attr", getattr(part, "id", getattr(part, "value", None))) for part in ast.walk(node))
    return tuple(part for part in parts if isinstance(part, str))


def snake_case(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name)
    return "_".join(re.findall(r"[a-z0-9]+", spaced.lower()))


def names_in(*nodes: ast.AST) -> set[str]:
    return {part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)}


def called_name(node: ast.AST) -> str:
    """The name of the function or method that it calls, or nothing if it is no call."""
    return getattr(node.func, "attr", dotted(node.func)) if isinstance(node, ast.Call) else ""


def renamed(source: str, old: str, new: str) -> str:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.alias):
            node.asname = new if (node.asname or node.name) == old else node.asname
        elif not isinstance(node, ast.keyword):
            for name in ["id", "name", "arg"]:
                if getattr(node, name, None) == old:
                    setattr(node, name, new)
    return ast.unparse(tree)


def unused_name(stem: str, *taken: Container[str], joint: str = "_") -> str:
    name, number = stem, 1
    while any(name in names for names in taken):
        number += 1
        name = f"{stem}{joint}{number}"
    return name
