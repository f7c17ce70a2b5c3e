"""Records what the project's code reads of its environment, so that the checks know what to vary."""

from __future__ import annotations

import contextlib
import importlib.metadata
import locale
import os
import re
import sys
import tempfile
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from os.path import exists, isdir, lexists  # A test may replace them in their module.
from pathlib import Path
from typing import Any, Callable

from ..portability import clock
from ..project.scratch_copy import Project
from .interception import caller, intercept, is_imported_anyway, is_importing, nearest

MAX_MADE = 20
# The checks give each process its own.
MANAGED = ("PYTEST_", "TMP", "TEMP")
DEPLOYMENT = re.compile(r"(\w+_)?(ENV|ENVIRONMENT|STAGE|PRODUCTION|DEBUG)")
# A shell sets this only for the process that is to complete a word. Where click or Typer finds it, no command runs.
COMPLETION = re.compile(r"_\w+_COMPLETE")
# These time their own records, cookies and connections, which no result depends on.
TIMEKEEPERS: tuple[str, ...] = (
    "logging.",
    "http.cookiejar.",
    "sqlalchemy.pool.",
    "sqlalchemy.engine.",
    "werkzeug.test.",
)
# What these sign differs from one second to the next, so no test can hold it.
TIMEKEEPERS += ("itsdangerous.", "django.core.signing.")


@dataclass
class Inputs:
    variables: dict[str, bool] = field(default_factory=dict)
    """In the order of their last reading, each with whether the project read it itself, and not a library for it."""
    early_variables: set[str] = field(default_factory=set)
    """Those that were read on import."""
    lists_variables: bool = False
    files: set[str] = field(default_factory=set)
    """What was looked for on import, other than the project's and the runtime's files that are there."""
    sought: set[str] = field(default_factory=set)
    """What was missed by an import that the project's own tests do not make."""
    listed: set[str] = field(default_factory=set)
    """The folders that such an import listed."""
    missing_modules: set[str] = field(default_factory=set)
    missing_files: set[str] = field(default_factory=set)
    """In the project, whoever looked for them."""
    versions: dict[str, str] = field(default_factory=dict)
    """By distribution."""
    reads_clock: bool = False
    reads_clock_on_import: bool = False
    reads_locale: bool = False
    sources: set[str] = field(default_factory=set)
    """The files of the project's modules that were imported."""

    def add(self, other: Inputs) -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) | value)


class InputRecorder:
    def __init__(self) -> None:
        self.inputs = Inputs()
        self.clock_offset = 0.0
        self.later_offsets: list[float] = []
        """Other values of that, each for a fork that has imported the project."""
        self.patched: set[str] = set()
        """The variables that the running test has set or unset itself."""
        self.on_variable: Callable[[str], None] | None = None
        """Is told of each variable that the code under test reads itself."""
        self.on_lookup: Callable[[Any], None] | None = None
        self.made: list[str] = []
        """The latest paths that `tempfile` has made up."""
        self.on_path: Callable[[str], None] | None = None
        """Is told of each absolute path that is looked for, opened or listed."""
        self.is_paused = False

    def start(self, project: Project) -> None:
        """It cannot be stopped, only paused."""
        self.is_paused = False
        if hasattr(self, "project"):
            return
        self.project = project
        self.runtime = tuple(f"{folder}/" for folder in (sys.prefix, sys.base_prefix, tempfile.gettempdir()))
        clock.control(self._clock_read)
        self._watch_variables()
        intercept(os, "stat lstat access", self._look_up)
        intercept(locale, "setlocale getlocale getdefaultlocale", self._locale_read)
        intercept(importlib.metadata, "version", self._version_read)
        sys.addaudithook(self._audit)
        sys.meta_path.append(self)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """For what the worker itself reads in the middle of the project's call."""
        before, self.is_paused = self.is_paused, True
        try:
            yield
        finally:
            self.is_paused = before

    def finish(self) -> Inputs:
        files = (str(own.__file__) for own in self.project.own_modules())
        self.inputs.sources = {file for file in files if file.endswith(".py")}
        return self.inputs

    def _clock_read(self) -> float:
        is_new = not self.inputs.reads_clock_on_import and caller(self.project)
        if is_new and not f"{nearest().f_globals.get('__name__')}.".startswith(TIMEKEEPERS):
            self.inputs.reads_clock, self.inputs.reads_clock_on_import = True, is_importing(self.project)
        return self.clock_offset

    def _locale_read(self, original: Any, *arguments: Any, **keywords: Any) -> Any:
        self.inputs.reads_locale |= bool(caller(self.project))
        return original(*arguments, **keywords)

    def _version_read(self, original: Any, distribution_name: str) -> Any:
        version = original(distribution_name)
        if caller(self.project):
            self.inputs.versions[distribution_name] = version
        return version

    def _watch_variables(self) -> None:
        kind: Any = type(os.environ)
        get, iterate = kind.__getitem__, kind.__iter__

        def item(environment: Any, key: Any) -> Any:
            if isinstance(key, (str, bytes)):
                self._variable_read(os.fsdecode(key))
            return get(environment, key)

        def keys(environment: Any) -> Any:
            self.inputs.lists_variables |= bool(caller(self.project))
            return iterate(environment)

        kind.__getitem__, kind.__iter__ = item, keys

    def _variable_read(self, name: str) -> None:
        if self.is_paused:
            return
        frame, reader = caller(self.project), nearest("os", "collections", "_collections_abc")
        if reader.f_globals.get("__name__") == "_pytest.monkeypatch":
            self.patched.add(name)
        if not frame or name.startswith(MANAGED) or not name.isidentifier():
            return
        is_listing = sys._getframe(2).f_code.co_name in ("__iter__", "copy")
        is_direct = reader is frame and not is_listing
        if COMPLETION.fullmatch(name) and str(reader.f_globals.get("__name__")).startswith(("click.", "typer.")):
            return
        # Django's tests are for the settings of development, which such a variable turns into those of a deployment.
        if (
            DEPLOYMENT.fullmatch(name)
            and "settings" in str(frame.f_globals.get("__name__"))
            and "django" in sys.modules
        ):
            return
        if name not in self.patched:
            self.inputs.variables[name] = self.inputs.variables.pop(name, False) or is_direct
            if is_importing(self.project):
                self.inputs.early_variables.add(name)
        file = frame.f_code.co_filename
        is_under_test = self.project.owns(file) and not self.project.is_test(Path(file))
        # A test that moves the home must move these too, whichever library reads them.
        is_direct = is_direct or name.startswith("XDG_") and "HOME" in self.patched and not is_listing
        # What the project's own fixture leaves unset, its own tests leave unset too.
        in_fixture = (own.f_code.co_filename.endswith("conftest.py") for own, _ in traceback.walk_stack(frame))
        if (
            self.on_variable
            and is_direct
            and is_under_test
            and frame.f_code.co_name != "<module>"
            and not any(in_fixture)
        ):
            self.on_variable(name)

    def _look_up(self, original: Any, path: Any, *arguments: Any, **keywords: Any) -> Any:
        self._note(path)
        if self.on_lookup and not self.is_paused and keywords.get("dir_fd") is None:
            self.on_lookup(path)
        return original(path, *arguments, **keywords)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("tempfile.mkstemp", "tempfile.mkdtemp"):
            self.made.append(os.path.abspath(os.fsdecode(arguments[0])))
            del self.made[:-MAX_MADE]
        elif event in ("open", "sqlite3.connect"):
            self._note(arguments[0])
        elif event in ("os.listdir", "os.scandir"):
            self._note(arguments[0] or ".", is_listed=True)

    def _note(self, path: Any, is_listed: bool = False) -> None:
        if self.is_paused or not isinstance(path, (str, bytes, os.PathLike)):
            return
        with self.paused(), contextlib.suppress(Exception):
            path = os.path.abspath(os.fsdecode(path))
            is_early = bool(caller(self.project)) and is_importing(self.project)
            self._note_file(path, is_early)
            if self.on_path:
                self.on_path(path)
            # Neither is anything that a user could have.
            is_early = is_early and "__pycache__" not in path and not path.startswith(tuple(self.made))
            if is_early and not is_imported_anyway(self.project) and (is_listed or not lexists(path)):
                (self.inputs.listed if is_listed else self.inputs.sought).add(path)

    def _note_file(self, path: str, is_early: bool) -> None:
        if path.startswith(self.runtime) or "__pycache__" in path or path.startswith("/dev/"):
            return
        is_own = self.project.owns(path)
        if is_own and exists(path):
            return
        if is_own:
            self.inputs.missing_files.add(path)
        # Looking for a program is varied in another way.
        if is_early and os.path.dirname(path) not in os.get_exec_path() and not isdir(path):
            self.inputs.files.add(path)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        """As the last finder, it is asked only for what no other has."""
        self.inputs.missing_modules.add(name)


def advice_on_named_variables(inputs: Inputs, diagnostic: str) -> str:
    """For code that failed as it started: the unset variables that its error names, if any."""
    message = diagnostic.rpartition("Error")[2].upper()
    named = [name for name in inputs.variables if name not in os.environ and re.search(rf"\b{name.upper()}\b", message)]
    if inputs.lists_variables and not named:
        named = [name.upper() for name in re.findall(r"(?m)^(\w+)\n +(?:field|Field) required", diagnostic)]
    return f"it needs ${' and $'.join(named)}; pass {' '.join(f'--env {name}' for name in named)}" if named else ""


def advice_on_variables(inputs: Inputs, diagnostic: str) -> str:
    """The same, or else a guess: the last variable that it missed."""
    if advice := advice_on_named_variables(inputs, diagnostic):
        return advice
    unset = [name for name in inputs.variables if name not in os.environ]
    last = [name for name in unset if inputs.variables[name]][-1:] or unset[-1:]
    is_unrelated = not last or re.search(r"\b(Import|ModuleNotFound|Syntax|Name|FileNotFound)Error", diagnostic)
    return "" if is_unrelated else f"it read ${last[0]}, which it does not get; if it needs that, pass --env {last[0]}"


RECORDER = InputRecorder()
