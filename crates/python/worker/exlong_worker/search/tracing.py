"""What instrumented code calls as it runs: where it went, and what it compared."""

from __future__ import annotations

import builtins
import operator
import re
import sys
import traceback
from collections.abc import Hashable, Iterable
from types import FrameType
from typing import Any, NamedTuple

MAX_HINTS = 400
MAX_TRAIL = 60
NUMBERS = (int, float)


class Hint(NamedTuple):
    """The code looked at `subject` for `wanted`."""

    line: int
    kind: str
    subject: Any
    wanted: Any


class Frame(NamedTuple):
    module: str
    line: int
    name: str
    owner: type | None
    """The class of its `self`."""


def _trail(frames: Iterable[tuple[FrameType, int]]) -> list[Frame]:
    """Less the frames of the test, of what runs it, and of the worker."""
    trail: list[Frame] = []
    for frame, line in frames:
        body, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if body.co_filename == "<test>" and body.co_name == "<module>":
            trail = []
        elif not module.startswith("exlong_"):
            is_method = body.co_varnames[:1] == ("self",) and len(trail) < MAX_TRAIL
            trail.append(
                Frame(module, line or 0, body.co_name, type(frame.f_locals.get("self")) if is_method else None)
            )
    return trail[:MAX_TRAIL]


def trail_of(error: BaseException) -> list[Frame]:
    """The calls that led to it, the outermost first."""
    return _trail(traceback.walk_tb(error.__traceback__))


def trail_here(frame: FrameType) -> list[Frame]:
    """The same, from the stack: an exception that is swallowed never shows who called."""
    frames = []
    for own, line in traceback.walk_stack(frame):
        if own.f_code.co_filename == "<test>" and own.f_code.co_name == "<module>":
            break
        frames.append((own, line))
    return _trail(reversed(frames))


class UnmockedCall(BaseException):
    """The program reached an effect that it does not replace."""


class Tracer:
    """What the rewritten code calls. Its functions are built-ins, so that they leave no trace in a module."""

    def __init__(self) -> None:
        self.features: set[Hashable] = set()
        self.earlier: set[Hashable] = set()
        """The features of the set-up."""
        self.is_ready = False
        self.hints: list[Hint] | None = None
        self.replaced: set[str] | None = None
        self.optional: set[str] = set()
        self.unmocked = ""
        """The effect that stopped the run. A framework may swallow the exception, or wrap it."""
        self.stopped_at: list[Frame] = []
        for name in ["compare", "contains", "check", "method", "item", "effect", "ready", "truth"]:
            setattr(builtins, f"_exlong_{name}", getattr(self, name))
        builtins._exlong_hit = self.features.add  # type: ignore[attr-defined]

    def ready(self, last_argument: Any = None) -> Any:
        self.earlier |= self.features
        self.features.clear()
        self.is_ready = True
        return last_argument

    def _hint(self, line: int, kind: str, subject: Any, wanted: Any) -> None:
        if self.hints is not None and len(self.hints) < MAX_HINTS:
            self.hints.append(Hint(line, kind, subject, wanted))

    def compare(self, site: int, line: int, name: str, left: Any, right: Any) -> Any:
        if type(left) in NUMBERS and type(right) in NUMBERS and -1e18 < left < 1e18 and -1e18 < right < 1e18:
            distance = min(int(abs(left - right) + 0.999).bit_length(), 3)
            self.features.add((site, distance if left > right else -distance))
        if self.hints is not None:
            self._hint(line, "equal", left, right)
            self._hint(line, "equal", right, left)
        return getattr(operator, name)(left, right)

    def contains(self, site: int, line: int, item: Any, container: Any) -> bool:
        self._hint(line, "in", item, container)
        found = item in container
        if found and site >= 0 and type(item) is str and type(container) is not str:
            self.features.add((site, item))
        return found

    def truth(self, line: int, value: Any) -> Any:
        if self.hints is not None and type(value) in (str, int, list, dict, tuple) and value:
            self._hint(line, "equal", value, type(value)())
        return value

    def check(self, line: int, function: Any, subject: Any, wanted: Any) -> Any:
        self._hint(line, getattr(function, "__name__", ""), subject, wanted)
        return function(subject, wanted)

    def item(self, line: int, container: Any, key: Any) -> Any:
        if self.hints is not None and isinstance(container, dict):
            self._hint(line, "in", key, container)
        return container[key]

    def method(self, site: int, line: int, receiver: Any, name: str) -> Any:
        function = getattr(receiver, name)
        is_regex = receiver is re or type(receiver) is re.Pattern
        if not is_regex and (self.hints is None or type(receiver) not in (str, dict)):
            return function

        def watched(*arguments: Any, **keywords: Any) -> Any:
            subjects = arguments[(receiver is re) + name.startswith("sub") :]
            if is_regex and subjects:
                self._hint(line, "regex", subjects[0], arguments[0] if receiver is re else receiver)
            elif arguments:
                pair = (arguments[0], receiver) if type(receiver) is dict else (receiver, arguments[0])
                self._hint(line, "in" if type(receiver) is dict else name, *pair)
            result = function(*arguments, **keywords)
            if type(result) is re.Match:
                self.features.update((site, "group", n) for n, group in enumerate(result.groups()[:30]) if group)
            return result

        return watched

    def note_stop(self) -> None:
        self.stopped_at = self.stopped_at or trail_here(sys._getframe())

    def effect(self, target: str, is_optional: bool) -> None:
        if is_optional:
            self.optional.add(target)
        elif self.replaced is not None and target not in self.replaced:
            self.unmocked = target
            self.note_stop()
            raise UnmockedCall(target)
