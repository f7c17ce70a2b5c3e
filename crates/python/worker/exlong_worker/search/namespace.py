"""The names that a test may use, and the import or helper behind each."""

from __future__ import annotations

import ast
import builtins
import contextlib
import enum
import functools
import importlib
import inspect
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from ..project.scratch_copy import Project
from ..source.module import Module, plain_members
from ..source.syntax import free_names, top_level

MODULES = [
    *["asyncio", "collections", "contextlib", "dataclasses", "datetime", "decimal", "enum", "errno", "fractions", "io"],
    *["ipaddress", "itertools", "json", "os", "pathlib", "pytest", "re", "types", "typing", "uuid"],
]
FIXTURES = ["monkeypatch", "tmp_path", "capsys"]
HELPERS = {
    "Color": 'class Color(enum.Enum):\n    RED = "red"\n    GREEN = "green"',
    "collected": "async def collected(items):\n    return [item async for item in items]",
    "entered": "async def entered(manager):\n    async with manager as value:\n        return value",
    "returning": "async def returning(value):\n    return value",
    "failing": 'async def failing():\n    raise ValueError("simulated failure")',
    "waiting": "async def waiting():\n    await asyncio.Event().wait()",
    "slow_to_cancel": """async def slow_to_cancel():
    with contextlib.suppress(asyncio.CancelledError):
        await asyncio.Event().wait()
    await asyncio.Event().wait()""",
    "created_id": 'def created_id(response):\n    return int(re.findall(r"/(\\d+)", response.headers["Location"])[-1])',
    "saved": "def saved(session, row):\n    session.add(row)\n    session.commit()\n    return row",
    "Frozen": """class Frozen(type):
    def __instancecheck__(cls, value):
        return isinstance(value, cls.__base__)

    def __subclasscheck__(cls, other):
        return issubclass(other, cls.__base__)""",
    "FrozenDatetime": """class FrozenDatetime(datetime.datetime, metaclass=Frozen):
    @classmethod
    def now(cls, tz=None):
        return cls(2024, 1, 15, 12, 30, tzinfo=tz)

    utcnow = today = now""",
    "FrozenDate": """class FrozenDate(datetime.date, metaclass=Frozen):
    @classmethod
    def today(cls):
        return cls(2024, 1, 15)""",
}
COROUTINES = ["returning", "failing", "waiting", "slow_to_cancel"]
# No module has this name, so text that holds it depends on where the test is.
TEST_MODULE = "exlong_case"


class Names:
    """The same for every process that has imported the same modules."""

    def __init__(self, project: Project, module: Module, fixtures: Sequence[str] = ()) -> None:
        self.project, self.module = project, module
        self.statements: dict[str, str] = {name: f"import {name}" for name in MODULES}
        self.statements.update({"mock": "from unittest import mock", **HELPERS})
        # A fixture's name is taken, and needs no statement.
        self.statements.update({name: "" for name in fixtures if name not in self.statements})
        self.namespace: dict[str, Any] = {"__name__": TEST_MODULE}
        self.spellings: dict[int, str] = {}
        self.constants: dict[str, Any] = {}
        """The target's public module-level values, by their spelling."""
        self.concrete: dict[str, str] = {}
        """For an abstract class, a helper that can be instantiated."""
        for statement in self.statements.values():
            exec(compiled(statement), self.namespace)
        self.spellings[id(self.namespace["Color"])] = "Color"
        target = sys.modules[module.name]
        self.modules = sorted(project.own_modules(), key=lambda other: (other is not target, other.__name__))
        for own in self.modules:
            for name, value in plain_members(own).items():
                is_definition = inspect.isclass(value) or (callable(value) and hasattr(value, "__qualname__"))
                if is_definition and getattr(value, "__module__", None) == own.__name__:
                    self._add(own, name, value)
        assigned = {name for name, node in top_level(module.tree.body).items() if not hasattr(node, "names")}
        for name, value in plain_members(target).items():
            if name in assigned and id(value) not in self.spellings and not name.startswith("__"):
                self.constants[self._add(target, name, value, is_unique=False)] = value
        for spelling, value in [(spelling, self.value(spelling)) for spelling in self.spellings.values()]:
            if inspect.isabstract(value):
                self._add_concrete(spelling, value)

    def _is_free(self, name: str) -> bool:
        """Pytest would take an imported `test_x` for a test."""
        is_reserved = name in FIXTURES or hasattr(builtins, name) or name in ("result", "error", "caught", "request")
        return name not in self.statements and not is_reserved and not name.lower().startswith("test")

    def _bind(self, name: str, statement: str) -> None:
        self.statements[name] = statement
        exec(compiled(statement), self.namespace)

    def of_module(self, module: str) -> str:
        package, _, last = module.rpartition(".")
        is_reachable = not package or getattr(sys.modules[package], last, None) is sys.modules[module]
        for name in [last, f"{last}_module", module.replace(".", "_") + "_module"]:
            statement = f"from {package} import {last}" if package else f"import {last}"
            statement += f" as {name}" * (name != last)
            if not is_reachable:
                statement = f'{name} = __import__("importlib").import_module("{module}")'
            if self._is_free(name):
                self._bind(name, statement)
            if self.statements.get(name) == statement:
                break
        return name

    def _add(self, module: ModuleType, name: str, value: Any, is_unique: bool = True) -> str:
        if id(value) in self.spellings or not name.isidentifier():
            return self.spellings.get(id(value), name)
        if self._is_free(name):
            # A private module's names are mostly meant to be imported from its package.
            package = module.__name__.partition("._")[0]
            is_exported = getattr(sys.modules.get(package), "__dict__", {}).get(name) is value
            self._bind(name, f"from {package if is_exported else module.__name__} import {name}")
        else:
            name = f"{self.of_module(module.__name__)}.{name}"
        if is_unique:
            self.spellings[id(value)] = name
        return name

    def add(self, module: ModuleType, name: str, value: Any) -> str:
        """How a test names a module-level value."""
        known = next((spelling for spelling, own in self.constants.items() if own is value), None)
        return known or self._add(module, name, value)

    def imported(self, module: str, name: str) -> str:
        """How a test names a library's class."""
        statement = f"from {module} import {name}"
        if name not in self.statements:
            self._bind(name, statement)
        if self.statements[name] != statement:
            self.imports(importlib.import_module(module).__name__.partition(".")[0])
        return name if self.statements[name] == statement else f"{module}.{name}"

    def alias(self, module: str, usual: str) -> str:
        """How a test names a library that is known by a short name."""
        if self._is_free(usual):
            self._bind(usual, f"import {module} as {usual}")
        is_bound = self.statements.get(usual) == f"import {module} as {usual}"
        return usual if is_bound or not self.imports(module) else module

    def adopt(self, statements: Mapping[str, str]) -> None:
        """Takes over the names that another process has added."""
        for name, statement in statements.items():
            if name not in self.statements:
                with contextlib.suppress(Exception):
                    self._bind(name, statement)

    def _add_concrete(self, spelling: str, abstract: Any) -> None:
        name, lines = f"Concrete{abstract.__name__.lstrip('_')}", []
        for method in sorted(abstract.__abstractmethods__):
            member = inspect.getattr_static(abstract, method)
            start = "@property\n    " * isinstance(member, property) + "async " * inspect.iscoroutinefunction(member)
            parameters = "self" if isinstance(member, property) else "self, *args, **kwargs"
            lines.append(f'    {start}def {method}({parameters}):\n        return "{method}"')
        if self._is_free(name):
            try:
                self._bind(name, f"class {name}({spelling}):\n" + "\n\n".join(lines))
            except Exception:
                del self.statements[name]
                return
            self.concrete[spelling] = self.spellings[id(self.namespace[name])] = name

    def spelling(self, value: Any) -> str | None:
        """How a test names this class, function or member of an enumeration."""
        if id(value) in self.spellings:
            return self.spellings[id(value)]
        if isinstance(value, enum.Enum):
            owner = self.spelling(type(value))
            return f"{owner}.{value.name}" if owner and str(value.name).isidentifier() else None
        name, home = getattr(value, "__qualname__", None), getattr(value, "__module__", None)
        if not isinstance(name, str) or not isinstance(home, str) or home not in sys.modules:
            return None
        # A test cannot import from another test's file, or from a conftest.
        file = getattr(sys.modules[home], "__file__", None)
        if self.project.owns(file) and self.project.is_test(Path(file or "")):
            return None
        outer, _, inner = name.partition(".")
        found = getattr(sys.modules[home], outer, None)
        if inner:
            owner = self.spellings.get(id(found))
            return f"{owner}.{inner}" if owner and getattr(found, inner, None) is value else None
        if found is not value:
            return None
        if home == "builtins":
            return name
        # A library's class goes by its shortest public path, which needs no entry in this table.
        parts = home.split(".")
        for end in range(1, len(parts) + 1):
            public = ".".join(parts[:end]).lstrip("_")
            if "._" in f"{public}.{name}" and not self.project.owns(file):
                return None
            if getattr(sys.modules.get(public), name, None) is value and self.imports(public.partition(".")[0]):
                return f"{public}.{name}"
        return None

    def imports(self, top: str) -> bool:
        """Whether the name stands for that library, which it does from now on if it was free."""
        if self._is_free(top):
            self._bind(top, f"import {top}")
        return self.statements.get(top) == f"import {top}"

    def value(self, spelling: str) -> Any:
        if spelling.endswith('"]'):
            table, _, key = spelling[:-2].partition('["')
            return self.value(table)[key]
        first, *rest = spelling.split(".")
        if first in sys.modules:
            self.imports(first)
        value = self.namespace[first] if first in self.namespace else getattr(builtins, first)
        for name in rest:
            value = getattr(value, name)
        return value

    def prelude(self, source: str) -> list[str]:
        """The statements that the source needs, each after those that it needs itself."""
        lines: list[str] = []
        for name in sorted(free_names(source)):
            if name in sys.modules and f"{name}." in source:
                self.imports(name)
            statement = self.statements.get(name)
            if statement and not source.startswith(statement):
                lines += [*self.prelude(statement), statement]
        return list(dict.fromkeys(lines))

    def reimported(self) -> dict[str, Any]:
        """The namespace as it is after the project is imported anew."""
        for module in self.project.own_modules():
            sys.modules.pop(module.__name__, None)
        importlib.import_module(self.module.name)
        namespace = {"__name__": TEST_MODULE}
        for statement in self.statements.values():
            exec(compiled(statement), namespace)
        return namespace


@functools.lru_cache(maxsize=20_000)
def compiled(source: str, mode: str = "exec") -> CodeType:
    return compile(source, "<test>", mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
