"""What it takes for the user's plain `pytest` to import the project's code."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ..source.module import Module
from ..source.printer import quoted
from .scratch_copy import Project
from .style import Style

PATH_CONFTEST = '''"""Lets the tests import the code without installing it."""

import sys
from pathlib import Path

'''


def _roots(project: Project, modules: Sequence[Module]) -> list[Path]:
    return sorted({Path(os.path.relpath(project.import_root(module.path), project.root)) for module in modules})


def add_conftest(project: Project, style: Style, modules: Sequence[Module]) -> Path | None:
    """Writes a conftest.py that puts the code on the path, if the name is free."""
    places = [folder / "conftest.py" for folder in (project.test_folder, Path())]
    path = next((place for place in places if not os.path.lexists(project.root / place)), None)
    # A second file of that name could be found instead.
    is_imported = any(re.search(rb"(?m)^\s*(from|import) conftest\b", own.read_bytes()) for own in project.sources())
    if not path or is_imported or Path("..") in _roots(project, modules) or str(path) in project.ignored:
        return None
    text = PATH_CONFTEST
    for root in _roots(project, modules):
        steps = "".join(f" / {quoted(part)}" for part in root.parts)
        text += f"sys.path.insert(0, str(Path(__file__).parents[{len(path.parts) - 1}]{steps}))\n"
    project.write(path, style.new_file(path, text))
    return path


def advice(project: Project, modules: Sequence[Module]) -> str:
    folders = " ".join(map(str, _roots(project, modules)))
    return (
        f"pytest cannot import the code: install it with `pip install -e .`, or set `pythonpath = {folders}` for pytest"
    )
