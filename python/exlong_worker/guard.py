"""Notices when a new test reaches outside itself.

The worker is contained, but the user's pytest is not: a test that only the container stopped must not be kept.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from signal import setitimer
from typing import Any

NETWORK = "uses the network"
PROCESS = "starts or signals a process"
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
WATCHED = {*FORBIDDEN, *CHANGES, "open", "os.listdir", "os.scandir", "socket.__new__"}
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class Forbidden(BaseException):
    """Stops the action. It is no `Exception`, so that the code under test does not take it for its own."""


class Timeout(BaseException):
    """Raised in code that has run too long."""


class Guard:
    """Watches while `armed`. It cannot be removed from the process."""

    def __init__(self, readable: tuple[str, ...] | None = None) -> None:
        """If `readable` is given, reading outside those folders is forbidden too."""
        self.armed = False
        self.offence = ""
        self.temporary = os.path.realpath(tempfile.gettempdir()) + os.sep
        self.readable = readable
        sys.addaudithook(self._hear)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self.armed or event not in WATCHED or sys._getframe(1).f_code.co_filename.startswith("<frozen importl"):
            return
        self.armed = False
        try:
            offence = self._offence(event, arguments)
        finally:
            self.armed = True
        if offence:
            self.offence = offence
            raise Forbidden(offence)

    def _offence(self, event: str, arguments: tuple[Any, ...]) -> str:
        if event in FORBIDDEN:
            return FORBIDDEN[event]
        if event == "socket.__new__":
            # An event loop wraps a connected pair, which reaches nobody.
            return "" if sys._getframe(3).f_code.co_name == "socketpair" else NETWORK
        if event in CHANGES:
            positions, folder = CHANGES[event]
            if folder < len(arguments) and arguments[folder] not in (None, -1):
                return ""
            paths = [arguments[position] for position in positions]
        elif event == "open" and arguments[2] & WRITING:
            paths = [arguments[0]]
        else:
            return self._reading_offence(event, arguments[0])
        outside = [path for path in paths if not self._is_own(path)]
        return f"writes {outside[0]!s}, outside tmp_path" if outside else ""

    def _reading_offence(self, event: str, path: Any) -> str:
        if self.readable is None or self._is_own(path):
            return ""
        is_known = (
            event == "open" and os.path.isfile(path) and os.path.realpath(os.fsdecode(path)).startswith(self.readable)
        )
        return "" if is_known else "depends on this machine's files"

    def _is_own(self, path: Any) -> bool:
        if isinstance(path, int) or path in (os.devnull, ":memory:"):
            return True
        return (os.path.realpath(os.fsdecode(path or ".")) + os.sep).startswith(self.temporary)


def _expire(*_: object) -> None:
    raise Timeout


def prepare_timer() -> None:
    signal.signal(signal.SIGALRM, _expire)
    signal.signal(signal.SIGPROF, _expire)


def set_timer(seconds: float, busy: float = 0) -> None:
    """Raises `Timeout` after `seconds`, or after `busy` seconds of processor time, which load does not use up.

    It is raised again and again, in case it is swallowed. Zero turns a timer off.
    """
    setitimer(signal.ITIMER_REAL, seconds, 0.25)
    setitimer(signal.ITIMER_PROF, busy, 0.25)


@contextlib.contextmanager
def time_limit(seconds: float, busy: float = 0) -> Iterator[None]:
    prepare_timer()
    set_timer(seconds, busy)
    try:
        yield
    finally:
        set_timer(0)
