"""Another day, another machine, another user: what may differ wherever a test will run."""

from __future__ import annotations

import builtins
import datetime
import importlib.metadata
import io
import locale
import os
import pwd
import re
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable

from ..isolation.input_recorder import RECORDER
from ..isolation.interception import caller, intercept
from ..project.scratch_copy import Project
from . import platforms

# The first two are more than a day apart, so they never agree on the date. The last has summer time.
ZONES = ["AAA-13:45", "BBB+11:30", "UTC0", "CCC-5:30", "DDD+8EEE,M3.2.0,M11.1.0"]
USER, HOST = "somebody", "elsewhere"
OTHER_USER = {
    **dict.fromkeys(["USER", "LOGNAME"], USER),
    "HOSTNAME": HOST,
    "SHELL": "/bin/./sh",
    "TERM": "vt100",
    # The worker itself runs with 1, which the user has not chosen.
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "2"),
}
ASCII_LOCALE = {"LC_ALL": "C", "LANG": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
FOLDER = None


@dataclass
class Environment:
    description: str
    """Completes "it fails ..."."""
    interpreter: int | None = None
    """The number of a new interpreter, with its own hash seed, time zone, locale and folders."""
    variables: Mapping[str, str | None] = field(default_factory=dict)
    moment: datetime.datetime | None = None
    later_moments: Sequence[datetime.datetime] = ()
    sources: Mapping[str, bytes] = field(default_factory=dict)
    """Other contents for files of the project."""
    found: Mapping[str, str | None] = field(default_factory=dict)
    """What is found at these paths: a file with this text, or a `FOLDER`."""
    lost: frozenset[str] = frozenset()
    machine: platforms.Answers = field(default_factory=dict)
    has_other_locale: bool = False
    is_next_version: bool = False
    parts: Callable[[], list[Environment]] | None = None
    """What to try instead if the code cannot start in these."""

    def interpreter_variables(self) -> dict[str, str]:
        number = self.interpreter or 0
        return {
            **os.environ,
            **(OTHER_USER if number % 2 == 0 else ASCII_LOCALE if number == 1 else {}),
            **dict.fromkeys(["TMPDIR", "TEMP", "TMP"], tempfile.mkdtemp()),
            "PATH": os.pathsep.join([os.environ.get("PATH", ""), f"/opt/{HOST}/bin"]),
            "PYTHONHASHSEED": str(number + 1),
            "TZ": ZONES[number % len(ZONES)],
        }

    def enter(self, project: Project) -> None:
        """It cannot be undone, so call it in a fork."""
        for name, value in self.variables.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})
        if self.moment:
            RECORDER.later_offsets = [own.timestamp() - time.time() for own in self.later_moments]
            RECORDER.clock_offset = self.moment.timestamp() - time.time()
        if self.interpreter is not None and self.interpreter % 2 == 0:
            _fake_user_and_host(project)
        if self.found or self.lost:
            _redirect(project, self.found, self.lost)
        platforms.imitate(project, self.machine)
        if self.has_other_locale:
            _fake_locale(project)
        if self.is_next_version:
            _alter(project, importlib.metadata, "version", lambda version, *_, **__: f"{version}.1")


def _alter(project: Project, module: Any, names: str, change: Callable[..., Any]) -> None:
    """The project gets what `change` makes of these functions' results and arguments."""

    def around(original: Any, *arguments: Any, **keywords: Any) -> Any:
        result = original(*arguments, **keywords)
        return change(result, *arguments, **keywords) if caller(project) else result

    intercept(module, names, around)


def _fake_user_and_host(project: Project) -> None:
    def account(original: Any, user: int) -> Any:
        if not caller(project):
            return original(user)
        return pwd.struct_passwd((USER, "x", user, user, USER, str(project.home), OTHER_USER["SHELL"]))

    _alter(project, socket, "gethostname", lambda _: HOST)
    _alter(project, os, "uname", lambda own: os.uname_result((own[0], HOST, f"1{own[2]}", *own[3:])))
    _alter(project, os, "getuid geteuid getgid getegid", lambda own: 0 if own else 1000)
    _alter(project, os, "cpu_count", lambda own: 1 if own > 1 else 16)
    _alter(project, os, "listdir", lambda names, *_, **__: names[::-1])
    _alter(project, shutil, "which", lambda found, cmd, *_, **__: None if found else f"/opt/{HOST}/bin/{cmd}")
    intercept(os, "getlogin", lambda original: USER)
    intercept(pwd, "getpwuid", account)


def _fake_locale(project: Project) -> None:
    """Few machines have a second locale installed, so its effects are imitated."""

    def adopted(result: str, category: int, locale: Any = None) -> str:
        if locale == "":
            conventions = {"decimal_point": ",", "thousands_sep": ".", "grouping": [3, 0], "currency_symbol": "€"}
            sys.modules["locale"]._override_localeconv.update(conventions)
            intercept(time, "strftime", lambda own, form, *rest: own(re.sub("%[aAbBcpxX]", "~", form), *rest))
        return "de_DE.UTF-8" if locale in ("", None) else result

    _alter(project, locale, "setlocale", adopted)
    _alter(project, locale, "getlocale getdefaultlocale", lambda *_, **__: ("de_DE", "UTF-8"))


def _redirect(project: Project, found: Mapping[str, str | None], lost: frozenset[str]) -> None:
    folder = Path(tempfile.mkdtemp())
    places = {path: str(folder / str(number)) for number, path in enumerate([*found, *lost])}
    for path, text in found.items():
        os.mkdir(places[path]) if text is FOLDER else Path(places[path]).write_text(text or "", encoding="utf-8")

    def around(original: Any, *arguments: Any, **keywords: Any) -> Any:
        is_named = arguments and isinstance(arguments[0], (str, os.PathLike))
        place = places.get(os.path.abspath(arguments[0])) if is_named else None
        # A write goes where it was meant to, and is seen there.
        is_writing = original.__name__ == "open" and set(str([*arguments[1:2], keywords.get("mode")])) & set("wax+")
        if place and not is_writing and caller(project):
            arguments = (place, *arguments[1:])
        return original(*arguments, **keywords)

    intercept(os, "stat lstat access listdir scandir", around)
    intercept(builtins, "open", around)
    intercept(io, "open", around)


def local_paths(project: Project) -> str:
    """A pattern for text that names a folder of this run or of this machine."""
    folders = [str(project.scratch), str(project.original), sys.prefix, sys.base_prefix, str(project.home)]
    folders.append(os.environ.get("PATH", ""))
    return "|".join(rf"{re.escape(folder)}(?![\w.-])" for folder in folders if len(folder) > 1)
