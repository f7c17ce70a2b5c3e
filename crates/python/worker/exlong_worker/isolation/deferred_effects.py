"""What the project's code leaves to happen after a test: threads, exit handlers, finalisers and unwritten buffers."""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
import io
import os
import sys
import threading
import weakref
from time import monotonic, sleep
from typing import Any, Callable

from ..project.scratch_copy import Project
from .interception import caller, intercept, is_imported_anyway

MAX_WAIT = 0.3
POOLS = ("concurrent.futures.thread", "multiprocessing.pool")
FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def _is_idle(thread: threading.Thread) -> bool:
    """Whether it has ended, or waits for work that only another call could give it."""
    frame = sys._current_frames().get(thread.ident or 0)
    if not frame or not thread.is_alive():
        return True
    while frame.f_back and frame.f_globals.get("__name__") in ("selectors", "multiprocessing.connection"):
        frame = frame.f_back
    home = frame.f_globals.get("__name__")
    if home in POOLS:
        return frame.f_code.co_name != "run"
    is_waiting = home == "threading" and frame.f_code.co_name == "wait" and frame.f_locals.get("timeout") is None
    # Any other would keep pytest from ending.
    return is_waiting and thread.daemon


class DeferredEffects:
    """Made before the project is imported. What the project's own tests leave by importing is not noted."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.threads: list[threading.Thread] = []
        self.handlers: list[functools.partial[Any]] = []
        intercept(atexit, "register", self._register)
        intercept(atexit, "unregister", self._unregister)
        self._after(threading.Thread, "start", self.threads.append)
        self._after(weakref.finalize, "__init__", lambda own: self.handlers.append(functools.partial(own)))

    def _is_new(self) -> bool:
        return bool(caller(self.project)) and not is_imported_anyway(self.project)

    def _after(self, kind: type, name: str, note: Callable[[Any], None]) -> None:
        original = getattr(kind, name)

        @functools.wraps(original)
        def method(own: Any, /, *arguments: Any, **keywords: Any) -> None:
            original(own, *arguments, **keywords)
            if self._is_new():
                note(own)

        setattr(kind, name, method)

    def _register(self, original: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        result = original(function, *arguments, **keywords)
        # The first finaliser registers one handler for all, pytest's too.
        if self._is_new() and getattr(function, "__self__", None) is not weakref.finalize:
            self.handlers.append(functools.partial(function, *arguments, **keywords))
        return result

    def _unregister(self, original: Any, function: Any) -> None:
        original(function)
        self.handlers = [handler for handler in self.handlers if handler.func != function]

    def has_busy_thread(self) -> bool:
        """It waits briefly. A pool looks idle just before it takes up work, so it must do so twice."""
        until, calm = monotonic() + MAX_WAIT, 0
        while calm < 2 and any(thread.is_alive() for thread in self.threads):
            sleep(0.005)
            calm = calm + 1 if all(map(_is_idle, self.threads)) else 0
            if not calm and monotonic() > until:
                return True
        return False

    def run_early(self) -> None:
        """Does what the end of the process would. No test can run in it afterwards."""
        gc.collect()
        while self.handlers:
            with contextlib.suppress(Exception, SystemExit):
                self.handlers.pop()()
        for action in self._last_actions():
            with contextlib.suppress(Exception, SystemExit):
                action()

    def _last_actions(self) -> list[Callable[[], object]]:
        modules = self.project.own_modules()
        members = [(str(module.__file__), value) for module in modules for value in list(vars(module).values())]
        kinds = [
            value
            for _, value in members
            if issubclass(type(value), type) and hasattr(own := vars(value).get("__del__"), "__code__")
            if self.project.owns(own.__code__.co_filename)
        ]
        finalisers = set(map(_finaliser, kinds))
        files = {os.path.relpath(code.co_filename, self.project.root) for code in finalisers}
        # The objects that imports made are frozen.
        if files - self.project.imported:
            gc.unfreeze()
        for kind in kinds:
            kinds += type.__subclasses__(kind)
        # An instance refers to its class. Looking at every object here would take longer than most tests.
        instances = [own for own in (gc.get_referrers(*kinds) if kinds else []) if _finaliser(type(own)) in finalisers]
        return [*(own.__del__ for own in instances), *(value.flush for _, value in members if type(value) in FILES)]


def _finaliser(kind: type) -> Any:
    return next((getattr(vars(own)["__del__"], "__code__", 0) for own in kind.__mro__ if "__del__" in vars(own)), None)
