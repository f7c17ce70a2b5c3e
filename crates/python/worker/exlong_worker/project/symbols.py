"""Where names are defined, found by reading the sources, which runs nothing."""

from __future__ import annotations

import ast
import builtins
import importlib.util
import sys
import sysconfig
from functools import cache, cached_property
from pathlib import Path

from ..source.module import Module
from ..source.syntax import DEFINITIONS, IMPORTS, bound_names, names_in, top_level
from .scratch_copy import Project

MAX_FILES = 400
COMMON = {
    "pytest": "import pytest",
    "mock": "from unittest import mock",
    "unittest": "import unittest.mock",
    "Path": "from pathlib import Path",
    "Decimal": "from decimal import Decimal",
    "StringIO": "from io import StringIO",
    "dataclass": "from dataclasses import dataclass",
    **{name: f"from unittest.mock import {name}" for name in ["Mock", "MagicMock", "AsyncMock", "patch", "mock_open"]},
    **{name: f"from typing import {name}" for name in ["Any", "Dict", "List", "Optional", "Tuple", "Union"]},
    **{name: f"import {name}" for name in ["asyncio", "datetime", "io", "json", "math", "os", "re", "sys", "time"]},
}


@cache
def is_standard(module: str) -> bool:
    top = module.partition(".")[0]
    if hasattr(sys, "stdlib_module_names"):
        return top in sys.stdlib_module_names
    origin = getattr(importlib.util.find_spec(top), "origin", None) or ""
    in_library = origin.startswith(sysconfig.get_path("stdlib")) and "-packages" not in origin
    return in_library or top in sys.builtin_module_names


def source_of(node: ast.ImportFrom, module: Module) -> str:
    """The absolute name of the module that is imported from."""
    package = module.name.split(".") + [""] * (module.path.name == "__init__.py")
    return ".".join(filter(None, [*(package[: -node.level] if node.level else []), node.module]))


class SymbolLookup:
    def __init__(self, project: Project, module: Module) -> None:
        self.project, self.module = project, module
        self.opened: dict[str, Module | None] = {module.name: module}

    def open(self, name: str) -> Module | None:
        if name not in self.opened:
            stems = [Path(root, *name.split(".")) for root in self.project.import_roots]
            paths = [path for stem in stems if name for path in [stem / "__init__.py", stem.with_suffix(".py")]]
            path = next((path for path in paths if path.is_file() and self.project.owns(str(path))), None)
            module = path and Module(path, str(path.relative_to(self.project.root)), name)
            try:
                self.opened[name] = module if module and module.tree else None
            except (SyntaxError, ValueError, RecursionError):
                self.opened[name] = None
        return self.opened[name]

    def definition(self, name: str, module: Module | None, hops: int = 4) -> tuple[Module, ast.stmt] | None:
        """Follows imports within the project."""
        node = top_level(module.tree.body).get(name) if module else None
        if module and isinstance(node, ast.ImportFrom) and hops:
            original = next(alias.name for alias in node.names if name == (alias.asname or alias.name))
            return self.definition(original, self.open(source_of(node, module)), hops - 1)
        return (module, node) if module and node and not isinstance(node, IMPORTS) else None

    @cached_property
    def homes(self) -> dict[str, str]:
        """The module of each class and function in the package."""
        base, top = self.project.import_root(self.module.path), self.module.name.partition(".")[0]
        homes: dict[str, str] = {}
        for path in sorted((base / top).rglob("*.py"))[:MAX_FILES]:
            name = ".".join(path.relative_to(base).with_suffix("").parts).removesuffix(".__init__")
            other = None if self.project.is_test(path) else self.open(name)
            for node in other.tree.body if other else []:
                if isinstance(node, DEFINITIONS):
                    homes.setdefault(node.name, name)
        return homes

    def is_own(self, module: str) -> bool:
        top = module.partition(".")[0]
        return top == self.module.name.partition(".")[0] or bool(self.open(top))

    def import_of(self, name: str, given: ast.stmt | None) -> str | None:
        """How a test should import the name. The answer's own way may be invented, or a copy of the code under test."""
        if isinstance(given, ast.ImportFrom) and not given.level and given.module:
            source = self.open(given.module)
            if is_standard(given.module) or (source and given.names[0].name in top_level(source.tree.body)):
                return None
        elif given and not isinstance(given, (*DEFINITIONS, ast.ImportFrom)):
            return None
        found = self.definition(name, self.module)
        if found and name in top_level(found[0].tree.body):
            return f"from {found[0].name} import {name}"
        if hasattr(builtins, name) or isinstance(given, DEFINITIONS):
            return None
        if name in self.homes:
            return f"from {self.homes[name]} import {name}"
        package, _, last = self.module.name.rpartition(".")
        if name == last:
            return f"from {package} import {name}" if package else f"import {name}"
        if name == package.partition(".")[0]:
            return f"import {self.module.name}"
        return None if given else COMMON.get(name) or self._as_in_module(name)

    def _as_in_module(self, name: str) -> str | None:
        node = top_level(self.module.tree.body).get(name)
        if not isinstance(node, IMPORTS):
            return None
        alias = node.names[bound_names(node).index(name)]
        if isinstance(node, ast.Import):
            return ast.unparse(ast.Import([alias]))
        return ast.unparse(ast.ImportFrom(source_of(node, self.module), [alias], 0))

    def own_names(self, statements: list[ast.stmt]) -> set[str]:
        """Those that the statements bind to the project's code, or to helpers that use it."""
        own: set[str] = set()
        for node in statements:
            if isinstance(node, ast.ImportFrom):
                own.update(bound_names(node) if node.level or self.is_own(node.module or "") else [])
            elif isinstance(node, ast.Import):
                own.update(name for name, alias in zip(bound_names(node), node.names) if self.is_own(alias.name))
            elif names_in(node) & own:
                own.update(bound_names(node))
        return own
