"""One hash of all that the search's outcome rests on, apart from the run's settings."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from .scratch_copy import Project

SETTINGS = {"pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", ".pytest.ini", "pytest.toml", ".coveragerc"}


def _project_files(project: Project) -> Iterator[Path]:
    """Code, what lies below it, and what it names. A saved diff or report is none of these."""
    sources = project.sources()
    folders = {path.parent for path in sources} - {project.root}
    words = {os.fsdecode(word) for path in sources for word in re.findall(rb"[\w.-]+", path.read_bytes())}
    for path in sorted(project.root.rglob("*")):
        name = path.relative_to(project.root)
        is_named = not words.isdisjoint([*name.parts, path.suffix or "/"]) or str(name) in SETTINGS
        is_used = path.suffix in (".py", ".so") or is_named or not folders.isdisjoint(path.parents)
        if is_used and path.is_file() and "__pycache__" not in name.parts:
            yield path


def of_project(project: Project) -> str:
    """With the interpreter and its packages. Ignored files count as their stand-ins."""
    digest = hashlib.sha256(os.fsencode(f"{sys.executable} {sys.version}"))
    for folder in filter(os.path.isdir, sys.path):
        installed = sorted(name for name in os.listdir(folder) if name.endswith(("-info", ".pth", ".egg-link")))
        digest.update(ascii(installed).encode())
    for path in _project_files(project):
        # A large file is only linked.
        content = _stamp(str(path)).encode() if path.is_symlink() else path.read_bytes()
        digest.update(os.fsencode(path.relative_to(project.root)) + hashlib.sha256(content).digest())
    return digest.hexdigest()


def of_libraries(files: Iterable[str]) -> str:
    """These may change with no new version, if they are installed as editable."""
    return hashlib.sha256(ascii([(file, _stamp(file)) for file in sorted(files)]).encode()).hexdigest()


def _stamp(file: str) -> str:
    with contextlib.suppress(OSError):
        status = os.stat(file)
        return f"{status.st_size} {status.st_mtime_ns}"
    return ""
