"""Steps between the project's code and the standard library, in a process that is thrown away afterwards."""

from __future__ import annotations

import ctypes
import functools
import gc
import os
import pathlib
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, Callable

from ..project.scratch_copy import Project

SEARCHED_CODE = "<test>"
# What these do is their own housekeeping, whoever called them.
HOUSEKEEPING = {"_pytest", "pluggy", "coverage", "linecache", "importlib", "importlib_metadata"}
HOUSEKEEPING |= {"_frozen_importlib", "_frozen_importlib_external"}


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_housekeeping(frame: FrameType) -> bool:
    return _package(frame) in HOUSEKEEPING


def caller(project: Project) -> FrameType | None:
    """The project's code for which this call is made. There is none for what a library does as it is imported."""
    for frame in _frames():
        file = frame.f_code.co_filename
        if file == SEARCHED_CODE or project.owns(file):
            return frame
        if is_housekeeping(frame):
            return None
    return None


def nearest(*passed_over: str) -> FrameType:
    """The innermost frame that is neither the worker's nor in one of these packages."""
    frames, skipped = list(_frames()), (__name__.partition(".")[0], *passed_over)
    return next((frame for frame in frames if _package(frame) not in skipped), frames[-1])


def is_importing(project: Project) -> bool:
    return any(frame.f_code.co_name == "<module>" and project.owns(frame.f_code.co_filename) for frame in _frames())


def is_imported_anyway(project: Project) -> bool:
    """Whether this call is part of an import that the project's own tests make too."""
    files = (frame.f_code.co_filename for frame in _frames() if frame.f_code.co_name == "<module>")
    names = (os.path.relpath(file, project.root) for file in files if project.owns(file))
    return any(name in project.imported or os.path.basename(name) == "conftest.py" for name in names)


class _Intercepted:
    """Like a built-in function, and unlike one of Python's, it does not become a method when a class holds it."""

    def __init__(self, original: Any, around: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self._call = functools.partial(around, original)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._call(*arguments, **keywords)

    def __reduce__(self) -> Any:
        return self.__dict__["__name__"]


def intercept(module: Any, names: str, around: Callable[..., Any]) -> None:
    """From now on each of these functions calls `around` with the original and its arguments."""
    for name in filter(functools.partial(hasattr, module), names.split()):
        original = getattr(module, name)
        replacement = _Intercepted(original, around)
        setattr(module, name, replacement)
        for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            able.update([replacement] * (original in able))
        # Before Python 3.11, pathlib holds references of its own.
        accessor = getattr(pathlib, "_NormalAccessor", None)
        if getattr(accessor, name, None) is original:
            setattr(accessor, name, replacement)


def replace_class_method(kind: type, name: str, function: Callable[..., Any]) -> None:
    """For a built-in class, which refuses `setattr`, and for which a subclass would not pass everywhere."""
    gc.get_referents(vars(kind))[0][name] = classmethod(function)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))
