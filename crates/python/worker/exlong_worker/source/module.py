"""A module of the project, as source and as imported."""

from __future__ import annotations

import ast
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any


@dataclass
class Module:
    path: Path
    relative: str
    name: str

    @cached_property
    def source(self) -> str:
        return read_source(self.path)

    @cached_property
    def lines(self) -> list[str]:
        return self.source.split("\n")

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.source, self.relative)

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path, "relative": self.relative, "name": self.name}


def module_files() -> list[tuple[ModuleType, str]]:
    """The imported modules that have a file, found without waking a lazy one."""
    files = ((module, getattr(module, "__dict__", {}).get("__file__")) for module in list(sys.modules.values()))
    return [(module, str(file)) for module, file in files if file]


def plain_members(module: ModuleType) -> dict[str, Any]:
    """Less proxies, such as Flask's `request`, which raise or run code when they are so much as looked at."""

    def is_plain(value: Any) -> bool:
        if type(value) is type or type(value).__module__ == "builtins":
            return True
        try:
            isinstance(value, type), hasattr(value, "__qualname__"), hasattr(value, "__wrapped__")
        except Exception:
            return False
        return True

    return {name: value for name, value in list(vars(module).items()) if is_plain(value)}


def read_source(path: Path | str) -> str:
    """As Python reads it: by its BOM or coding line, and with any line ends."""
    return importlib.util.decode_source(Path(path).read_bytes())
