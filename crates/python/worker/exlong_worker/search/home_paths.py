"""A program keeps its settings and data in its user's home. A test moves the constants that say so to `tmp_path`."""

from __future__ import annotations

import os
import textwrap
from pathlib import Path, PurePath

from ..source.module import plain_members
from ..source.printer import quoted
from .namespace import Names
from .program import Node, code, program_of, script_of

MAX_CONSTANTS = 8
FIXTURE = """@pytest.fixture(autouse=True)
def temporary_home(monkeypatch, tmp_path):
    \"""Keeps the program away from its user's own files.\"\"\""""


def moved_constant(target: str, value: object, name: str) -> Node:
    """A step that points it at `name` in `tmp_path`, as text if it was text."""
    place = f"tmp_path / {quoted(name)}" if name else "tmp_path"
    return Node("patch", target, (code(f"str({place})" if type(value) is str else place),))


def moved_home(names: Names) -> tuple[Node, ...]:
    """Steps of a set-up. A file stays in its folder, if that has a constant too."""
    home, found = Path(os.path.expanduser("~")), dict[str, object]()
    for module in names.modules:
        for name, value in plain_members(module).items():
            is_path = isinstance(value, PurePath) or type(value) is str and os.path.isabs(value)
            if is_path and name[:2] != "__" and home in Path(value).parents and not names.project.owns(str(value)):
                found[f"{module.__name__}.{name}"] = value
    paths, steps = {target: Path(str(value)) for target, value in found.items()}, []
    for target, path in list(paths.items())[:MAX_CONSTANTS]:
        top = min((own for own in paths.values() if own == path or own in path.parents), key=lambda own: len(own.parts))
        steps.append(moved_constant(target, found[target], path.relative_to(top.parent).as_posix()))
    return tuple(steps)


def as_fixture(steps: tuple[Node, ...]) -> str:
    """All the tests of a program need the same."""
    body = textwrap.indent(script_of(program_of(steps)).text, "    ")
    return f"{FIXTURE}\n{body}"
