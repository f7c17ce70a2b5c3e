"""Cheap stand-ins for a program's mocks, for runs whose values nobody looks at. They report what the code wanted."""

from __future__ import annotations

import sys
import types
from collections.abc import Sequence
from typing import Any, Callable, NamedTuple, NoReturn

from .program import Answers, Node, Place, Script, Stub, code, form

# A loop that asks this often waits for another answer.
MAX_REPEATS = 40
MAX_ANSWERS = 14


class Demand(NamedTuple):
    """The code wanted an attribute of a stub or, with no name, an answer of a mock."""

    node: Node
    name: str
    place: Place


class Unanswered(BaseException):
    """It is no `Exception`, which the code under test would catch."""


def _caller(depth: int) -> Place:
    frame = sys._getframe(depth + 1)
    return str(frame.f_globals.get("__name__")), frame.f_lineno


class LightStub:
    __slots__ = ("__dict__", "_exlong")
    _exlong: tuple[LightMocks, Node, type | None, dict[str, Any]]

    def __getattr__(self, name: str) -> Any:
        mocks, node, spec, values = self._exlong
        if name in values:
            mocks.read.setdefault(node, set()).add(name)
            return values[name]
        if not name.startswith("__") and mocks.is_wanted(spec, name, place := _caller(1)):
            mocks.stop(Demand(node, name, place))
        raise AttributeError(f"a stub has no attribute '{name}'")

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._exlong[2] or types.SimpleNamespace


class LightMock:
    def __init__(self, mocks: LightMocks, node: Node, values: list[Any]) -> None:
        self._mocks, self._node, self._values, self._given = mocks, node, values, list[int]()

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        place = _caller(1)
        at = self._by_place(place) if self._mocks.is_lenient else self._in_order()
        if at is None:
            self._mocks.stop(Demand(self._node, "", place))
        self._given.append(at)
        self.call_args = types.SimpleNamespace(args=arguments, kwargs=keywords)
        given: list[tuple[int | str, Any]] = [*enumerate(arguments), *keywords.items()]
        for key, value in given:
            if type(value) is types.FunctionType and "<locals>" in value.__qualname__:
                self._mocks.callbacks[self._node, key] = value
        self._mocks.given.setdefault(self._node, self._given)
        return self._later(at) if self._node.head.is_async else self._answer(at)

    def _by_place(self, place: Place) -> int | None:
        own = [at for at, known in enumerate(self._node.head.places) if known == place]
        count = sum(map(self._given.count, own))
        return own[min(count, len(own) - 1)] if own and count < MAX_REPEATS else None

    def _in_order(self) -> int | None:
        """As the real mock does."""
        distinct = self._node.head.distinct(self._node.kids)
        if len(distinct) <= 1 and self._values:
            return distinct[0] if distinct else 0
        return len(self._given) if len(self._given) < len(self._values) else None

    def _answer(self, at: int) -> Any:
        if Answers.is_error(self._node.kids[at]):
            raise self._values[at]
        return self._values[at]

    async def _later(self, at: int) -> Any:
        return self._answer(at)


class LightMocks:
    def __init__(self, is_wanted: Callable[[type | None, str, Place], bool]) -> None:
        """`is_wanted` says whether a stub of that class must have the attribute that is asked for there."""
        self.is_wanted = is_wanted
        self.begin([], False)

    def begin(self, nodes: Sequence[Node], is_lenient: bool) -> None:
        """A lenient mock answers by the place of the call, so one answer can change and the others still fit."""
        self.nodes, self.is_lenient = nodes, is_lenient
        self.demand: Demand | None = None
        self.read: dict[Node, set[str]] = {}
        self.given: dict[Node, list[int]] = {}
        self.callbacks: dict[tuple[Node, int | str], Any] = {}
        """The inner functions that a mock was given, by the mock and the argument."""

    def stop(self, demand: Demand) -> NoReturn:
        self.demand = self.demand or demand
        raise Unanswered

    def stub(self, number: int, spec: type | None, values: dict[str, Any]) -> LightStub:
        stub = LightStub()
        stub._exlong = (self, self.nodes[number], spec, values)
        return stub

    def mock(self, number: int, values: list[Any]) -> LightMock:
        return LightMock(self, self.nodes[number], values)

    def handed_over(self, script: Script, file: str) -> list[tuple[Node, Any]]:
        """The inner functions of that file which a mock with a name was given, each with how a test gets at it."""
        found = []
        for (answers, key), function in self.callbacks.items():
            way = f"call_args.args[{key}]" if isinstance(key, int) else f'call_args.kwargs["{key}"]'
            holders = [own for own in script.hoisted if answers in own.kids and function.__code__.co_filename == file]
            for holder in holders[:1]:
                is_stub = holder.kind == "stub"
                getter = code(f"{script.hoisted[holder]}.{answers.head.name}.{way}")
                found.append((getter if is_stub else form(f"{{}}.{way}", "fixed", holder), function))
        return found

    def settled(self, node: Node, is_whole: bool) -> Node:
        """So that real mocks do as these did. If the run `is_whole`, what it did not use is left out."""
        kids = tuple([self.settled(kid, is_whole) for kid in node.kids])
        if node.kind == "answers":
            order = self.given.get(node, [])
            order = order + [at for at in range(len(kids)) if at not in order] * (not is_whole)
            if len(order) > MAX_ANSWERS and len(node.head.distinct([kids[at] for at in order])) <= 1:
                order = list(dict.fromkeys(order))
            head = node.head._replace(places=tuple(node.head.places[at] for at in order))
            return Node(node.kind, head, tuple(kids[at] for at in order))
        if is_whole and isinstance(node.head, Stub):
            kept = [at for at, name in enumerate(node.head.names) if name in self.read.get(node, ()) or name == "spec"]
            return node.head.with_only(kept, kids)
        return Node(node.kind, node.head, kids) if kids else node
