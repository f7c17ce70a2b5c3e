"""Expectations that stay true when the version or the year changes."""

from __future__ import annotations

import ast
import datetime
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..isolation.input_recorder import Inputs
from ..project.scratch_copy import Project
from ..source.module import Module
from ..source.printer import flat

METADATA = "importlib.metadata"
YEAR = "datetime.date.today().year"


class VolatileValue(NamedTuple):
    """An expression for a value that will change, and the module that it needs."""

    expression: str
    module: str


def is_version_name(name: str) -> bool:
    return bool(re.fullmatch(r"(?i)_*(app_|package_)?version(_info|_tuple|_string)?_*", name))


def installed_versions(inputs: Inputs) -> dict[str, VolatileValue]:
    return {value: VolatileValue(f"{METADATA}.version({name!r})", METADATA) for name, value in inputs.versions.items()}


def volatiles(project: Project, module: Module, inputs: Inputs) -> dict[str, VolatileValue]:
    """By the text of their present values, in a process that has imported the module."""
    found: dict[str, VolatileValue] = {}
    # A package is the public home of its version.
    for own in sorted(project.own_modules(), key=lambda own: (own.__name__.count("."), own.__name__)):
        for name, value in sorted(vars(own).items(), key=lambda pair: pair[0] != "__version__"):
            if type(value) is str and is_version_name(name):
                found.setdefault(value, VolatileValue(f"{own.__name__}.{name}", own.__name__))
    found = {**installed_versions(inputs), **found}
    # A number such as 1.0 may well come up by chance.
    shape = r"v?\d+\.\d+\S*" if "version" in module.source.lower() else r"v?\d+\.\d+\.\S+"
    found = {text: relative for text, relative in found.items() if re.fullmatch(shape, str(text))}
    year = str(datetime.date.today().year)
    if inputs.reads_clock and year not in module.source:
        found[year] = VolatileValue(YEAR, "datetime")
    return found


def _expected(tree: ast.AST) -> Iterator[ast.AST]:
    """The parts of the values that comparisons expect, and of the arguments that a mock should have got."""
    for node in ast.walk(tree):
        sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
        name = getattr(getattr(node, "func", None), "attr", "")
        if isinstance(node, ast.Call) and name.startswith(("assert_", "startswith", "endswith", "call")):
            sides = [*node.args, *(keyword.value for keyword in node.keywords)]
        while sides:
            yield (side := sides.pop())
            sides += [*getattr(side, "elts", []), *getattr(side, "values", [])]


def with_expressions(source: str, known: Mapping[str, VolatileValue], given: str = "") -> tuple[str, set[str]]:
    """The source with expressions for the volatile values that it expects, and the modules for these.

    A value that the test hands to the code itself, here or in `given`, is left alone.
    """
    if not any(text in source for text in known):
        return source, set()
    tree, modules = ast.parse(source), set[str]()
    expected = set(_expected(tree))
    given += repr([node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in expected])
    texts = [re.escape(text) for text in sorted(known, key=len, reverse=True) if text not in given]
    pattern = re.compile(rf"(?<![\d.])({'|'.join(texts) or '(?!)'})(?!\.?\d)")

    def expression(text: str) -> ast.expr:
        modules.add(known[text].module)
        return ast.parse(known[text].expression, mode="eval").body

    class Rewriter(ast.NodeTransformer):
        def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
            return node

        def visit_Constant(self, node: ast.Constant) -> ast.AST:
            if node not in expected or type(node.value) not in (str, int):
                return node
            parts = pattern.split(str(node.value))
            if len(parts) == 1:
                return node
            if parts[1:] == [str(node.value), ""] and parts[1].isdigit() == isinstance(node.value, int):
                return expression(parts[1])
            pieces: list[Any] = [
                ast.FormattedValue(expression(part), -1, None) if at % 2 else ast.Constant(part)
                for at, part in enumerate(parts)
                if part
            ]
            return ast.JoinedStr(pieces) if isinstance(node.value, str) else node

    tree = Rewriter().visit(tree)
    return (flat(tree), modules) if modules else (source, set())


def with_next_version(source: bytes) -> bytes:
    """A module's source, with another number in each version that it assigns."""

    def bumped(match: re.Match[bytes]) -> bytes:
        if not any(is_version_name(name.decode()) for name in re.findall(rb"\w+", match[1])):
            return match[0]
        return match[1] + re.sub(rb"\d+", lambda number: b"%d" % (int(number[0]) + 1), match[2])

    return re.sub(rb"""(?m)^([\w :=]+= *)(["']v?\d+\.\d[^"']*["']|[(\[]\d+, *\d+[\d, ]*)""", bumped, source)
