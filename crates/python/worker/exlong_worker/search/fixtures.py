"""Runs a program as the body of a pytest test, which gives it the project's fixtures, marks and event loop."""

from __future__ import annotations

import asyncio
import functools
import re
import sys
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any, Callable

from ..execution.session import Session
from ..project.fixtures import own_fixtures, safeguards
from ..project.local_fixtures import AUTOMATIC
from ..project.scratch_copy import Project
from ..results import Result
from ..source.module import Module, read_source
from ..source.syntax import free_names
from .program import Script

Body = Callable[[dict[str, Any]], Coroutine[Any, Any, None]]
# The search's own folder stands for `tmp_path` in fixtures too.
HOST = "import pytest\n\n@pytest.fixture\ndef tmp_path():\n    return FOLDER\n\ndef test_it():\n    pass\n\n"
# Those of plugins that are worth offering, if the plugin is there.
FROM_PLUGINS = {"pytest_django": ["client", "rf", "db"], "pytest_flask": ["client"]}
MAX_VARIANTS = 8
SETTINGS = ["pyproject.toml", "setup.cfg", "pytest.ini", "tox.ini"]


def host_file(project: Project) -> str:
    copied = dict.fromkeys(line for lines in project.local_fixtures.values() for line in lines)
    return HOST + "\n\n".join([*copied, *safeguards(project)])


def finish(coroutine: Coroutine[Any, Any, None]) -> None:
    """For one that awaits nothing, and so needs no event loop."""
    try:
        coroutine.send(None)
    except StopIteration:
        return


@functools.lru_cache(maxsize=2000)
def _free_names(text: str) -> set[str]:
    try:
        return free_names(text)
    except (SyntaxError, ValueError):
        return set()


class Host:
    def __init__(self, session: Session, module: Module, folder: Path) -> None:
        self.session, self.project = session.collect(), session.project
        self.idle = list(session.items)
        """The empty test. While it is said to follow, fixtures of a wider scope stay."""
        self.names: list[str] = []
        self.is_always_needed, self.async_marks = False, self._async_marks([])
        self.items: dict[str, list[str]] = {}
        self.variant, self.variants = 0, 1
        """Which parameters of its fixtures the next program gets, and how many choices the last one had."""
        if not self.idle:
            return
        item: Any = session.items[self.idle[0]]
        self.file, own = item.parent, own_fixtures(item, self.project)
        self.file.obj.FOLDER = folder
        automatic = set(item.fixturenames) & own.keys()
        self.names = [name for name in own if name not in automatic and name[0] != "_" and name != "tmp_path"]
        more = [*filter(None, self.project.local_fixtures), *self._from_plugins()]
        self.names = list(dict.fromkeys([*self.names, *more]))
        automatic |= self.project.local_fixtures.keys() & {AUTOMATIC}
        self.async_marks = self._async_marks(self.names)
        self.names = [name for name in self.names if name != "anyio_backend"]
        self.is_always_needed = bool(automatic or safeguards(self.project, module))

    def _from_plugins(self) -> list[str]:
        plugins = {getattr(own, "__name__", "") for own in self.session.pytest.config.pluginmanager.get_plugins()}
        offered = {name: own for name, own in FROM_PLUGINS.items() if f"{name}.plugin" in plugins}
        if not getattr(getattr(sys.modules.get("django.conf"), "settings", None), "configured", False):
            offered.pop("pytest_django", None)
        return [name for own in offered.values() for name in own]

    def _async_marks(self, fixtures: Sequence[str]) -> list[str] | None:
        """Those of an `async def` test, or `None` if the project uses no plugin that runs one."""
        config, project = self.session.pytest.config, self.project
        # A plugin that is merely installed may be missing in the project's CI.
        files = [*filter(project.is_test, project.sources()), *(project.root / name for name in SETTINGS)]
        text = b"\n".join(file.read_bytes() for file in files if file.is_file())
        if "anyio_backend" in fixtures and b"trio" not in text:
            return ["anyio"]
        if "anyio_backend" in fixtures or config.pluginmanager.hasplugin("anyio") and b"mark.anyio" in text:
            # The test's own coroutines are written for asyncio.
            return ["anyio", 'parametrize("anyio_backend", ["asyncio"])']
        if not config.pluginmanager.hasplugin("asyncio"):
            return None
        if "auto" in str(config.getoption("asyncio_mode", None) or config.getini("asyncio_mode")):
            return []
        return ["asyncio"] if re.search(rb"mark\.asyncio|pytest.asyncio", text) else None

    def used_by(self, script: Script) -> list[str]:
        text = script.text if self.names else ""
        maybe = [name for name in self.names if name in text]
        return sorted({*script.fixtures, *(name for name in maybe if name in _free_names(text))})

    def _items(self, fixtures: Sequence[str], marks: Sequence[str], is_async: bool) -> list[str]:
        head = "".join(f"@pytest.mark.{mark}\n" for mark in marks) + "async " * is_async
        rest = f"({', '.join(fixtures)}):\n    {'await ' * is_async}BODY(locals())\n"
        if head + rest not in self.items:
            name, file = f"test_it_{len(self.items)}", self.file
            exec(compile(f"{head}def {name}{rest}", "<host>", "exec"), vars(file.obj))
            items = file.ihook.pytest_pycollect_makeitem(collector=file, name=name, obj=getattr(file.obj, name))
            self.session.pytest.items += items
            self.session.items.update((self.session.test_id(item), item) for item in items)
            self.items[head + rest] = list(map(self.session.test_id, items))
        return self.items[head + rest]

    def run(self, script: Script, fixtures: Sequence[str], body: Body) -> Result:
        """The result is that of the fixtures, since `body` raises nothing."""
        is_async = script.is_async and self.async_marks is not None
        items = self._items(fixtures, [*script.marks, *(self.async_marks or []) * is_async], is_async)
        self.variants = len(items)
        if not 0 < len(items) <= MAX_VARIANTS * len(self.idle):
            return Result("skipped", "its fixtures have too many parameters")
        run: Any = asyncio.run if script.is_async else finish
        self.file.obj.BODY = body if is_async else lambda values: run(body(values))
        return self.session.run(items[self.variant % len(items)], self.idle[0])

    def tear_down(self) -> None:
        """Also the fixtures of a wider scope."""
        self.session.run(self.idle[0])

    def words(self) -> list[str]:
        """The short strings of the files that define fixtures, such as the name of a user whom they create."""
        files = sorted(path for path in self.project.sources() if path.name == "conftest.py") if self.names else []
        found = [word for path in files for word in re.findall(r"""=\s?["']([\w@. -]{2,30})["']""", read_source(path))]
        return list(dict.fromkeys(found))[:20]
