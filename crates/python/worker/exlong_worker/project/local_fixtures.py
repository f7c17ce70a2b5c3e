"""Fixtures that a test file defines for itself. Pytest shows them to no other file, so a new test gets a copy."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Iterator

from ..source.module import Module
from ..source.syntax import FUNCTIONS, IMPORTS, bound_names, dotted, free_names, is_docstring
from .scratch_copy import Project
from .symbols import source_of

# In the place of a fixture's name: those that every test gets unasked.
AUTOMATIC = ""


def _fixture_name(node: ast.stmt) -> str | None:
    for mark in node.decorator_list if isinstance(node, FUNCTIONS) else []:
        if dotted(getattr(mark, "func", mark)).rpartition(".")[2] == "fixture":
            given = {own.arg: getattr(own.value, "value", None) for own in getattr(mark, "keywords", [])}
            return AUTOMATIC if given.get("autouse") else given.get("name") or bound_names(node)[0]
    return None


def _definitions(file: Module) -> Iterator[ast.stmt]:
    """With each imported name in a statement of its own, which holds in any folder."""
    for node in file.tree.body:
        for alias in node.names if isinstance(node, IMPORTS) else []:
            source = source_of(node, file) if isinstance(node, ast.ImportFrom) else None
            yield ast.ImportFrom(source, [alias], 0) if source else ast.Import([alias])
        yield from [node] * bool(bound_names(node) and not isinstance(node, IMPORTS))


def _of_file(file: Module) -> dict[str, list[str]]:
    # Its fixtures may rest on what another statement does, such as redirecting the database.
    if not all(bound_names(node) or is_docstring(node) for node in file.tree.body):
        return {}
    nodes = list(_definitions(file))
    names = {node: name for node in nodes if (name := _fixture_name(node)) is not None}
    defined = {name: node for node in nodes for name in bound_names(node)}

    def statements(fixture: str) -> list[str]:
        found = [node for node, name in names.items() if name == fixture]
        for node in found:
            asked = [own.arg for own in node.args.args] if node in names and isinstance(node, FUNCTIONS) else []
            needed = [defined[name] for name in sorted(free_names(ast.unparse(node))) if name in defined]
            needed += [own for own, name in names.items() if name in asked]
            found += [own for own in dict.fromkeys(needed) if own not in found]
        return [ast.unparse(node) for node in nodes if node in found]

    return {name: statements(name) for name in names.values()}


def local_fixtures(project: Project, tests: Iterable[str]) -> dict[str, list[str]]:
    """By name, the statements that define each. They come from the file that has most of these tests."""
    for name, _ in Counter(sorted(test.partition("::")[0] for test in tests)).most_common(5):
        path = project.root / name
        if path.suffix == ".py" and (found := _of_file(Module(path, name, project.module_name(path)))):
            return found
    return {}
