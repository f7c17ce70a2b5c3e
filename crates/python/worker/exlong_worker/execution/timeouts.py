"""Time limits for code that runs in this process."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Iterator
from signal import setitimer


class Timeout(BaseException):
    """Raised in code that has run too long."""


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
