"""The variables of the project's modules and classes, which each run must leave as it found them."""

from __future__ import annotations

import contextlib
import copy
import functools
import operator
import re
import types
from dataclasses import dataclass
from typing import Any

from ..project.scratch_copy import Project
from ..source.module import read_source

DECLARATION = re.compile(r"(?m)(?:^|[:;])\s*global ([\w, ]+)")


@dataclass
class Global:
    """A variable of a module or a class that running the code may change."""

    owner: Any
    name: str
    value: Any
    content: Any

    @property
    def target(self) -> str:
        if isinstance(self.owner, types.ModuleType):
            return f"{self.owner.__name__}.{self.name}"
        return f"{self.owner.__module__}.{self.owner.__qualname__}.{self.name}"

    def renewed(self) -> Global:
        """As it is now."""
        value = vars(self.owner).get(self.name)
        return Global(self.owner, self.name, value, copy.copy(value) if type(value) in (list, dict, set) else None)

    def restore(self) -> bool:
        """Whether it had changed."""
        with contextlib.suppress(Exception):
            if vars(self.owner).get(self.name) is self.value and (self.content is None or self.value == self.content):
                return False
        setattr(self.owner, self.name, self.value)
        if self.content is not None:
            self.value.clear()
            (self.value.extend if isinstance(self.value, list) else self.value.update)(copy.copy(self.content))
        return True


class GlobalState:
    def __init__(self, project: Project) -> None:
        self.caches: list[Any] = []
        found = []
        for module in project.own_modules():
            source = read_source(module.__file__ or "") if str(module.__file__).endswith(".py") else ""
            rebound = set(re.findall(r"\w+", " ".join(DECLARATION.findall(source) if "global " in source else [])))
            classes = [own for own in vars(module).values() if type(own) is type and own.__module__ == module.__name__]
            for owner in [module, *classes]:
                for name, value in vars(owner).items():
                    is_container = type(value) in (list, dict, set) and len(value) < 500
                    is_counter = owner is not module and type(value) in (int, type(None))
                    if type(value) is functools._lru_cache_wrapper:
                        self.caches.append(value)
                    elif not name.startswith("__") and (is_container or name in rebound or is_counter):
                        found.append(Global(owner, name, value, copy.copy(value) if is_container else None))
        self._note(found)

    def _note(self, variables: list[Global]) -> None:
        self.variables, containers = variables, [own for own in variables if own.content is not None]
        self._places = [vars(own.owner) for own in variables], [own.name for own in variables]
        self._values = [own.value for own in variables]
        self._contents = [own.value for own in containers], [own.content for own in containers]

    def _is_unchanged(self) -> bool:
        """A large project has thousands, so they are compared with no loop of Python's."""
        with contextlib.suppress(Exception):
            is_same = all(map(operator.is_, map(operator.getitem, *self._places), self._values))
            return is_same and self._contents[0] == self._contents[1]
        return False

    def renew(self) -> None:
        """Takes them as they are now."""
        if not self._is_unchanged():
            self._note([own.renewed() for own in self.variables])

    def restore(self) -> list[Global]:
        """Those that had changed."""
        return [] if self._is_unchanged() else [own for own in self.variables if own.restore()]
