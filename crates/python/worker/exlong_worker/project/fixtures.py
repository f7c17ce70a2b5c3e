"""The fixtures that the project defines for its tests, and those that keep a new test away from its real data."""

from __future__ import annotations

import inspect
import os
import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..source.module import Module, plain_members
from .scratch_copy import Project

MAX_LINES = 20
# Since pytest 8.4, and before.
MARKERS = ("_fixture_function_marker", "_pytestfixturefunction")
INSTANCE_FOLDER = """@pytest.fixture(autouse=True)
def temporary_instance_folder(monkeypatch, tmp_path):
    \"""Keeps the application away from its real database and settings.\"""
    monkeypatch.setattr("flask.Flask.auto_find_instance_path", lambda app: str(tmp_path))"""
USES_INSTANCE_FOLDER = re.compile(rb"\.instance_path\b|instance_relative_config|flask_sqlalchemy")
_uses_instance_folder: dict[Path, bool] = {}


@dataclass
class Fixture:
    file: str
    source: str
    kind: str = ""
    """The class of its value, once it has run."""

    def shown(self) -> str:
        return f"# in {self.file}{f'; its value is of class {self.kind}' * bool(self.kind)}\n{self.source}"


def _names(plugins: Iterable[Any], project: Project) -> list[str]:
    """A conftest file is a plugin too."""
    names = []
    for plugin in sorted((own for own in plugins if project.owns(getattr(own, "__file__", None))), key=repr):
        for name, value in plain_members(plugin).items():
            markers = (getattr(value, "__dict__", {}).get(own) for own in MARKERS)
            names += [getattr(marker, "name", None) or name for marker in markers if marker]
    return list(dict.fromkeys(names))


def own_fixtures(item: Any, project: Project) -> dict[str, Fixture]:
    """Those that a new test beside `item` could name."""
    found, manager = {}, item.session._fixturemanager
    takes_node = "node" in inspect.signature(manager.getfixturedefs).parameters
    for name in _names(item.config.pluginmanager.get_plugins(), project):
        visible = manager.getfixturedefs(name, item if takes_node else item.nodeid)
        function = inspect.unwrap(visible[-1].func) if visible else None
        file = getattr(getattr(function, "__code__", None), "co_filename", None)
        if function and file and project.owns(file):
            lines = textwrap.dedent(inspect.getsource(function)).rstrip().split("\n")
            source = "\n".join(lines[:MAX_LINES] + ["    ..."] * (len(lines) > MAX_LINES))
            found[name] = Fixture(os.path.relpath(file, project.root), source)
    return found


def safeguards(project: Project, module: Module | None = None) -> list[str]:
    """Fixtures for a test that takes one of the project's. With `module`, those for any test of it.

    A Flask application makes its instance folder as it starts, and keeps its real database and settings there.
    """
    if module and "flask" not in module.source:
        return []
    if project.root not in _uses_instance_folder:
        texts = (path.read_bytes() for path in project.sources())
        _uses_instance_folder[project.root] = any(b"flask" in own and USES_INSTANCE_FOLDER.search(own) for own in texts)
    return [INSTANCE_FOLDER] * _uses_instance_folder[project.root]
