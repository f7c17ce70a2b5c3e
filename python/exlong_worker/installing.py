"""What it takes for the user's plain `pytest` to run a new test file against the project's code."""

from __future__ import annotations

import contextlib
import functools
import re
from pathlib import Path

from . import forking
from .project import Module, Project
from .sessions import plain_failures

PATH_CONFTEST = '''"""Lets the tests import the code without installing it."""

import sys
from pathlib import Path

'''


def _passes_unaided(project: Project, path: Path, patience: float) -> bool:
    """Being able to import the module is not enough: an older copy of it may be installed."""
    with contextlib.suppress(forking.Died):
        return not forking.call(functools.partial(plain_failures, project, [path], with_roots=False), patience)
    return False


def _imports_conftest(project: Project) -> bool:
    """A second file of that name could be found instead."""
    files = (path for path in project.root.rglob("*.py") if path.is_file())
    return any(re.search(rb"(?m)^\s*(from|import) conftest\b", path.read_bytes()) for path in files)


def conftest_for(project: Project, module: Module, tests: Path, patience: float) -> tuple[list[dict[str, str]], str]:
    """A conftest.py that puts the code on the path, if one is needed and the name is free; or else advice."""
    if _passes_unaided(project, tests, patience):
        return [], ""
    base, path = project.import_root(module.path), tests.parent / "conftest.py"
    if (project.root / path).exists() or base == project.root.parent or _imports_conftest(project):
        folder = ".." if base == project.root.parent else base.relative_to(project.root)
        return [], f"{module.name} is not installed from here, so run its tests with PYTHONPATH={folder}"
    steps = "".join(f' / "{part}"' for part in base.relative_to(project.root).parts)
    text = f"{PATH_CONFTEST}sys.path.insert(0, str(Path(__file__).parents[{len(path.parts) - 1}]{steps}))\n"
    project.write(path, text)
    return [{"path": path.as_posix(), "text": text}], ""
