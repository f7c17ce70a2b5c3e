"""Work in a child process, so that nothing the project's code does can reach the worker."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import gc
import os
import pickle
import signal
import struct
import subprocess
import sys
import tempfile
import traceback
import warnings
from collections.abc import Iterator
from os import _exit, write
from pathlib import Path
from select import select
from time import monotonic
from typing import Any, Callable, NoReturn, TypeVar

T = TypeVar("T")
Emit = Callable[[Any], None]

HEADER = struct.Struct("<cQ")
# Code that closes a descriptor whose number it was given does not reach this high.
FIRST_PRIVATE_DESCRIPTOR = 200
PR_SET_PDEATHSIG = 1
prctl = getattr(ctypes.CDLL(None), "prctl", None)


class Died(Exception):
    """The child crashed, exited or ran out of time."""


class Crashed(Died):
    """It did not run out of time."""


class WorkerFault(Exception):
    """The worker's own code failed in the child."""


class UserError(Exception):
    """A problem for the user to fix. Its arguments are `input` or `environment`, a message and a hint."""


def private_copy(descriptor: int) -> int:
    return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, FIRST_PRIVATE_DESCRIPTOR)


def stream(work: Callable[[Emit], object], timeout: float, until: float = float("inf")) -> Iterator[Any]:
    """What `work` emits in a forked child, which may be silent for `timeout` seconds and run until `until`."""
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        os.close(reading)
        _serve(work, writing)
    os.close(writing)
    try:
        while True:
            deadline = min(monotonic() + timeout, until)
            tag, size = HEADER.unpack(_read(reading, HEADER.size, deadline))
            value = pickle.loads(_read(reading, size, deadline + 1))
            if tag == b".":
                return
            if tag == b"!":
                raise value
            yield value
    finally:
        os.close(reading)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def call(work: Callable[[], T], seconds: float) -> T:
    """The result of `work` in a forked child."""
    with contextlib.closing(stream(lambda emit: emit(work()), seconds)) as results:  # type: ignore[type-var]
        return next(results)


def emitted(work: Callable[[Emit], object], timeout: float, until: float = float("inf")) -> list[Any]:
    """All that `stream` gives before the child ends or dies."""
    values: list[Any] = []
    with contextlib.suppress(Died):
        values.extend(stream(work, timeout, until))
    return values


def _serve(work: Callable[[Emit], object], pipe: int) -> NoReturn:
    try:
        if prctl:
            prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        private, own = private_copy(pipe), os.getpid()
        os.close(pipe)

        def send(tag: bytes, value: Any, getpid: Callable[[], int] = os.getpid) -> None:
            if getpid() != own:  # The project's code forked, and its child came back here.
                _exit(0)
            body = pickle.dumps(value)
            rest = memoryview(HEADER.pack(tag, len(body)) + body)
            while rest:
                rest = rest[write(private, rest) :]

        try:
            work(lambda value: send(b"v", value))
            send(b".", None)
        except (UserError, WorkerFault, Died) as error:
            send(b"!", error)
        except Exception:
            send(b"!", WorkerFault(traceback.format_exc()))
    finally:
        _exit(0)


def _read(pipe: int, size: int, deadline: float) -> bytes:
    data = bytearray()
    while len(data) < size:
        if not select([pipe], [], [], min(max(deadline - monotonic(), 0), 1e6))[0]:
            raise Died("it did not finish in time")
        part = os.read(pipe, min(size - len(data), 1 << 20))
        if not part:
            raise Crashed("it ended the Python process")
        data += part
    return bytes(data)


def call_in_new_interpreter(work: Callable[[], T], seconds: float, environment: dict[str, str]) -> T:
    """The result of `work`, which must pickle, in a new interpreter."""
    with tempfile.NamedTemporaryFile() as file:
        pickle.dump(work, file)
        file.flush()
        command = [sys.executable, str(Path(__file__).parents[2] / "main.py"), file.name]
        try:
            subprocess.run(command, env=environment, timeout=seconds + 5, check=True)
        except subprocess.SubprocessError as error:
            raise Died("it crashed or ran out of time in a new interpreter") from error
        file.seek(0)
        result = pickle.load(file)
    if isinstance(result, Exception):
        raise result
    return result


def serve_new_interpreter(path: str) -> NoReturn:
    """The other side of `call_in_new_interpreter`."""
    warnings.simplefilter("ignore", SyntaxWarning)
    with open(path, "rb") as question:
        work = pickle.load(question)
    gc.freeze()
    gc.enable()
    try:
        result = call(work, float("inf"))
    except (UserError, WorkerFault, Died) as error:
        result = error
    with open(path, "wb") as answer:
        pickle.dump(result, answer)
    _exit(0)  # Taking pytest's modules apart would take longer than most tests.
