"""Undoes what the project's code has done to the copy."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from .scratch_copy import Project

Stamp = tuple[int, int, int]


def _stamp(path: Path) -> Stamp:
    status = path.lstat()
    return status.st_size, status.st_mtime_ns, status.st_mode


class Checkout:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.folders: set[Path] = set()
        self.files: dict[Path, Stamp] = {}
        for path in self._walk():
            if path.is_dir() and not path.is_symlink():
                self.folders.add(path)
            else:
                self.files[path] = _stamp(path)
        project.checked_out = frozenset(self.files)

    def _walk(self) -> Iterator[Path]:
        for folder, folders, files in os.walk(self.project.root):
            folders[:] = [name for name in folders if name != "__pycache__"]
            yield from (Path(folder, name) for name in [*folders, *files])

    def restore(self) -> None:
        """Leaves the user's files, and those that the worker wrote."""
        project = self.project
        written = {project.root / name: content for name, content in project.written.items()}
        kept = {*self.folders, *self.files, *written, *(folder for path in written for folder in path.parents)}
        for path in [path for path in self._walk() if path not in kept]:
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)
        for path, content in written.items():
            if not path.is_file() or path.read_bytes() != content:
                project.write(path.relative_to(project.root), content)
        for path, stamp in self.files.items():
            if path not in written and (not os.path.lexists(path) or _stamp(path) != stamp):
                self._copy_again(path.relative_to(project.root))
        for folder in self.folders:
            folder.mkdir(parents=True, exist_ok=True)

    def _copy_again(self, name: Path) -> None:
        path = self.project.root / name
        with contextlib.suppress(OSError):
            content = (self.project.original / name).read_bytes()
            self.project.remove(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            shutil.copymode(self.project.original / name, path)
            self.files[path] = _stamp(path)
