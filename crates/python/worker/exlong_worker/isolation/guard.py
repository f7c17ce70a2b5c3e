"""Notices when a new test reaches outside itself.

The worker is contained, but the user's pytest is not: a test that only the container stopped must not be kept.
The supervisor's record decides. An audit hook stops the plain cases before they spoil the copy, and steers the search.
Where there is no supervisor the hook is all there is, and it refuses whatever it cannot follow.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib.machinery
import io
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from os.path import exists, isdir, isfile  # A test may replace them in their module.
from pathlib import Path
from socket import AF_UNIX
from types import FrameType, ModuleType
from typing import Any, Callable

from ..project.scratch_copy import Project
from ..results import Violation
from .deferred_effects import DeferredEffects
from .input_recorder import RECORDER
from .interception import caller, is_housekeeping, nearest
from .supervisor import IS_SUPERVISED, take_effects

NETWORK = "uses the network"
UNTRACKED = "which is no file of the project that Git tracks"
BUSY = Violation("background_thread", "leaves a thread or a timer running")
PROCESS = "starts or signals a process"
SOCKET = Violation("side_effect", f"{NETWORK} (socket.socket)")
CTYPES = Violation("unwatchable_call", "calls native code through ctypes, which cannot be watched on this system")
FORBIDDEN = {
    **dict.fromkeys(["socket.connect", "socket.bind", "socket.sendto", "socket.getaddrinfo"], NETWORK),
    **dict.fromkeys(["socket.gethostbyname", "socket.gethostbyaddr", "webbrowser.open", "syslog.syslog"], NETWORK),
    **dict.fromkeys(["subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "os.forkpty"], PROCESS),
    **dict.fromkeys(["os.kill", "os.killpg", "signal.pthread_kill"], PROCESS),
}
# For each event: the positions of the paths that it changes, and of the folder descriptor that they may be relative to.
CHANGES = {
    "os.remove": ([0], 1),
    "os.rmdir": ([0], 1),
    "os.mkdir": ([0], 2),
    "os.chmod": ([0], 2),
    "os.chown": ([0], 3),
    "os.utime": ([0], 3),
    "os.rename": ([0, 1], 2),
    "os.link": ([1], 2),
    "os.symlink": ([1], 2),
    "os.truncate": ([0], 9),
    "shutil.rmtree": ([0], 9),
    "sqlite3.connect": ([0], 9),
}
# These lose nothing that was there.
HARMLESS_ON_IMPORT = ("os.mkdir", "sqlite3.connect")
DELETING = ("os.remove", "os.rmdir", "shutil.rmtree")
WATCHED = {*FORBIDDEN, *CHANGES, "open", "os.listdir", "os.scandir", "socket.__new__"}
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
NATIVE = (ctypes.CDLL, ctypes._CFuncPtr)  # type: ignore[attr-defined]
LOG = re.compile(r"(\.log(\.[^/]*)?|/logs?(/[^/]+\.(txt|out|jsonl))?)$")


class Forbidden(BaseException):
    """Stops the action, and holds its `Violation`. It is no `Exception`, which the code under test would catch."""


class Guard:
    """Made before the project is imported. It cannot be removed from the process."""

    def __init__(self, project: Project, is_searching: bool = False) -> None:
        self.project, self.checks_reading = project, is_searching or not IS_SUPERVISED
        self.temporary = os.path.realpath(tempfile.gettempdir()) + os.sep
        self.readable = tuple(os.path.realpath(path) + os.sep for path in (project.root, sys.prefix, sys.base_prefix))
        self.is_watching = False
        self.armed = False
        """Whether the hook stops what it sees."""
        self.violation: Violation | None = None
        self.on_stop: Callable[[], None] = lambda: None
        self.text = ""
        """The test's source. A file that it names itself is no log of the project's."""
        self.import_effects: list[str] = []
        """What imports did that the project's own tests do not do."""
        self.queries: list[str] = []
        """What imports looked for, which is tolerated."""
        self.importing: list[str] = []
        self.has_listed = False
        self.databases: list[str] = []
        self.unique: set[str] = set()
        """The names that `tempfile` has made up."""
        self.own_folders: list[str] = []
        """Those that it has made for an import, wherever they are, and that an exit handler may therefore remove."""
        self.is_ending = False
        self.lookups: dict[str, list[dict[str, Any]]] = {}
        """What the supervisor made of a look for each path."""
        self.deferred = DeferredEffects(project)
        sys.addaudithook(self._audit)
        self._watch_imports()
        if not IS_SUPERVISED:
            RECORDER.on_lookup = self._looked_up

    @contextlib.contextmanager
    def watching(self, is_new: bool = True) -> Iterator[None]:
        """Afterwards `violation` says what was done meanwhile or, unless it `is_new`, since the last watch."""
        self.violation, self.has_listed = None, False
        if is_new:
            take_effects()
        self.is_watching = True
        if not IS_SUPERVISED:
            self.armed = True
            sys.setprofile(self._profile)
        try:
            yield
        finally:
            self.armed = self.is_watching = False
            sys.setprofile(None)
            # Closing a database looks for it again.
            self.violation = self.violation or self._worst(take_effects(), [] if is_new else self.queries)

    def late_violation(self) -> Violation | None:
        """What a test that has ended would yet do before the process does. No test can run afterwards."""
        self.is_ending = True
        with self.watching(is_new=False), contextlib.suppress(Forbidden):
            if self.deferred.has_busy_thread():
                return BUSY
            self.deferred.run_early()
        return self.violation and self.violation._replace(text=f"{self.violation.text}, after the test has ended")

    def _worst(self, effects: Sequence[dict[str, Any]], tolerated: Sequence[str]) -> Violation | None:
        """Of those that the supervisor has seen."""
        for effect in effects:
            # An import lists folders too, and a test may name a path in order that it be missing.
            is_excused = effect["kind"] == "listing" and not self.has_listed or (effect["absent"] or "\0") in self.text
            is_excused = is_excused or effect["kind"] == "query" and self._is_routine(effect["text"])
            is_excused = is_excused or self.is_ending and self._concerns_own_folder(effect["text"])
            if not is_excused and effect["text"] not in tolerated and not self._is_workers(effect.get("made")):
                is_reading = effect["kind"] in ("listing", "query")
                return Violation("outside_input" if is_reading else "side_effect", effect["text"])
        return None

    def _concerns_own_folder(self, effect: str) -> bool:
        folders = (re.escape(self.project.shown(folder.rstrip(os.sep))) for folder in self.own_folders)
        return any(re.match(rf"(looks for|lists|reads|deletes or moves) {own}([/,]|$)", effect) for own in folders)

    def _is_routine(self, query: str) -> bool:
        """Python looks for a compiled form of each package, and Django for collected static files. Both do without."""
        if (name := re.match(r"uses \$TMPDIR/([^/,]+)", query)) and name[1] in self.unique:
            return True
        settings = getattr(getattr(sys.modules.get("django.conf"), "settings", None), "_wrapped", None)
        static = re.escape(self.project.shown(str(getattr(settings, "STATIC_ROOT", None) or "\0")).rstrip("/"))
        return bool(re.match(rf"looks for \S*__init__\.\S*so,|(looks for|reads) {static}[/,]", query))

    def _is_workers(self, name: str | None) -> bool:
        """To the supervisor, a file that the worker wrote or put back is one that the code under test made."""
        written = {str(path) for own in self.project.written for path in (own, *own.parents)}
        return bool(name and (name in written or self.project.root / name in self.project.checked_out))

    def _watch_imports(self) -> None:
        loader: Any = importlib.machinery.SourceFileLoader
        execute = loader.exec_module

        def settle() -> None:
            for effect in take_effects():
                if effect["kind"] == "change":
                    self._note_import_effect(effect["text"])
                elif effect["kind"] == "query" and self.importing:
                    self.queries.append(effect["text"])

        def watched(own: Any, module: ModuleType) -> None:
            if self.is_watching or not self.project.owns(own.path):
                return execute(own, module)
            settle()
            self.importing.append(os.path.relpath(own.path, self.project.root))
            try:
                return execute(own, module)
            finally:
                settle()
                self.importing.pop()

        loader.exec_module = watched

    def _note_import_effect(self, text: str) -> None:
        if self.importing and not any(file in self.project.imported for file in self.importing):
            self.import_effects.append(f"imports {self.importing[-1]}, which {text}")

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("tempfile.mkstemp", "tempfile.mkdtemp"):
            self.unique.add(os.path.basename(os.fsdecode(arguments[0])))
        if event == "tempfile.mkdtemp" and self.importing:
            with RECORDER.paused():
                self.own_folders.append(_real(arguments[0]))
        if event not in WATCHED or RECORDER.is_paused or not (self.armed or self.importing and not IS_SUPERVISED):
            return
        with RECORDER.paused():
            is_projects = bool(caller(self.project))
            violation = self._violation(event, arguments) if is_projects or self.is_ending else None
        # An exit handler may be a library's function, such as `shutil.rmtree`, with none of the project's around it.
        if violation and not is_projects and violation.code != "side_effect":
            return
        if violation and self.armed:
            self._stop(violation)
        elif violation and event == "sqlite3.connect":
            self.databases.append(self._shown(arguments[0]))
        elif violation and violation.code == "side_effect" and violation.path and event not in HARMLESS_ON_IMPORT:
            self._note_import_effect(violation.text)
            # Nothing else would keep it from the real file.
            if not _real(arguments[0]).startswith(self.readable[0]):
                raise PermissionError(violation.text)

    def _stop(self, violation: Violation) -> None:
        self.violation = violation
        self.on_stop()
        raise Forbidden(violation)

    def _violation(self, event: str, arguments: tuple[Any, ...]) -> Violation | None:
        if event in FORBIDDEN:
            return Violation("side_effect", f"{FORBIDDEN[event]} ({event})")
        if event == "socket.__new__":
            # An event loop wraps a connected pair, which reaches nobody.
            return None if sys._getframe(3).f_code.co_name == "socketpair" else SOCKET
        if event in CHANGES:
            positions, folder = CHANGES[event]
            if folder < len(arguments) and arguments[folder] not in (None, -1):
                return None
            paths = [arguments[position] for position in positions]
        elif event == "open" and arguments[2] & WRITING:
            paths = [arguments[0]]
        else:
            return self._read_violation(event, arguments[0])
        may_be_log = event in ("open", "os.mkdir")
        outside = [path for path in paths if not (self._is_own(path) or may_be_log and self._is_log(path))]
        return self._change("deletes" if event in DELETING else "writes", outside[0]) if outside else None

    def _change(self, verb: str, path: Any) -> Violation:
        return Violation("side_effect", f"{verb} {self._shown(path)}, outside tmp_path", self._shown(path))

    def _input(self, verb: str, path: Any, remark: str = f", {UNTRACKED}") -> Violation:
        return Violation("outside_input", f"{verb} {self._shown(path)}{remark}", self._shown(path))

    def _read_violation(self, event: str, path: Any) -> Violation | None:
        self.has_listed |= event != "open"
        if not self.checks_reading or self._is_own(path) or _is_loading_template():
            return None
        if event != "open" or isdir(path):
            # A folder that the test itself names would be listed with whatever the project comes to hold.
            is_fixed = _real(path) not in self.readable and Path(_real(path)).name not in self.text
            is_known = is_fixed and isdir(path or ".") and _real(path).startswith(self.readable)
            return None if IS_SUPERVISED and is_known else self._input("lists", path, "")
        is_known = isfile(path) and _real(path).startswith(self.readable)
        return None if is_known else self._input("reads", path)

    def check_lookup(self, path: str) -> None:
        """Stops now what the supervisor would object to. Code that got an answer may keep it, and not ask again."""
        if self.is_watching or not IS_SUPERVISED:
            return
        if path not in self.lookups:
            take_effects()
            exists(path)
            self.lookups[path] = take_effects()
        if violation := self._worst(self.lookups[path], []):
            self._stop(violation._replace(path=self.project.shown(path)))
        # It lets a runtime look at /proc, but what the project's own code finds there differs between machines.
        if nearest("genericpath", "os") is caller(self.project) and path not in self.text:
            self._looked_up(path)

    def _looked_up(self, path: Any) -> None:
        if not self.armed or isinstance(path, int) or not caller(self.project) or _is_loading_template():
            return
        with RECORDER.paused():
            real = _real(path)
            is_on_the_way = any(folder.startswith(real) for folder in (*self.readable, self.temporary))
            is_known = is_on_the_way or self._is_own(path) or real.startswith(self.readable) and exists(path)
        if not is_known:
            self._stop(self._input("looks for", path))

    def _profile(self, frame: FrameType, event: str, function: Any) -> None:
        """Uses of what was opened on import, and native calls, which raise no audit event."""
        if event not in ("call", "c_call") or self.violation or RECORDER.is_paused:
            return
        # Nearly all calls are pytest's own.
        if is_housekeeping(frame) and not self.project.owns(frame.f_globals.get("__file__")):
            return
        violation = None
        if event == "call":
            used = map(frame.f_globals.get, frame.f_code.co_names)
            if any(value is ctypes or issubclass(type(value), NATIVE) for value in used):
                violation = CTYPES
        else:
            violation = self._handle_violation(getattr(function, "__self__", None))
        if violation and caller(self.project):
            self.violation = violation

    def _handle_violation(self, handle: Any) -> Violation | None:
        homes = {kind.__module__ for kind in type(handle).__mro__}
        if "sqlite3" in homes and self.databases:
            return Violation("unwatchable_call", f"may use {self.databases[0]}, which was opened on import")
        if "_socket" in homes and handle.family != AF_UNIX:
            return SOCKET
        if type(handle) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO) and not handle.closed:
            name = getattr(handle, "name", 0)
            with RECORDER.paused():
                is_fine = not handle.writable() or self._is_own(name) or self._is_log(name) or str(name)[0] == "<"
            return None if is_fine else self._change("writes", name)
        return None

    def _is_own(self, path: Any) -> bool:
        if isinstance(path, int) or path in (os.devnull, ":memory:"):
            return True
        folders = (self.temporary, *(self.own_folders if self.is_ending else ()))
        return _real(path).startswith(folders) or bool(re.match(r"file:.*(:memory:|mode=memory)", str(path)))

    def _is_log(self, path: Any) -> bool:
        return bool(LOG.search(_real(path)[:-1])) and Path(os.fsdecode(path)).name not in self.text

    def _shown(self, path: Any) -> str:
        return self.project.shown(os.path.abspath(os.fsdecode(path or ".")))


def _is_loading_template() -> bool:
    """A loader tries one folder of the project after another."""
    return str(nearest("genericpath").f_globals.get("__name__")).startswith(("django.template.", "jinja2.loaders"))


def _real(path: Any) -> str:
    return os.path.realpath(os.fsdecode(path or ".")).rstrip(os.sep) + os.sep
