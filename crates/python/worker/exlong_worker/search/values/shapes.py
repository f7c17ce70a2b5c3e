"""What is known of a value from the code that uses it, and of a call from the place that makes it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable
from typing import Any, Callable, NamedTuple

MAX_LINKED = 60
KEY = re.compile(r"(\w+)_(id|pk|uuid|slug)")
EMPTY = inspect.Parameter.empty
TEXT_NAME = re.compile(
    r"(^|_)(out|output|stdout|err|stderr|line|content|text|page|webpage|html|script|msg|message|name|url|title|label"
    r"|description)$"
)
LISTS = ("constants", "guesses", "patterns", "named_arguments", "calls", "stored_as")
FLAGS = ("is_awaited", "is_tested", "is_checked", "is_passed", "is_unpacked", "is_indexed", "is_required", "is_sought")


class Handler(NamedTuple):
    """An exception that is caught, with the error numbers and the words that the handler looks for in it."""

    kind: type
    numbers: tuple[str, ...] = ()
    words: tuple[str, ...] = ()


class Site(NamedTuple):
    """A call in the project's code."""

    name: str
    spelt: str
    """As a dotted name that starts with a global name, `self`, `cls` or `super`, if it can be."""
    function: Any
    owner: Any
    """The class of `self`, which also stands for a variable that holds a new instance."""
    result: Shape
    arguments: tuple[Any, ...]
    """`EMPTY` for one that is no constant."""
    handlers: list[Handler]
    is_ignored: bool
    """Whether its result is thrown away."""


class Shape:
    def __init__(self, name: str = "", tokens: Iterable[str] = (), origins: Iterable[Shape] = ()) -> None:
        self.name = name
        self.annotation: Any = EMPTY
        self.constants: list[Any] = []
        self.types: list[Any] = []
        """Those that the code checks for."""
        self.guesses: list[str] = []
        self.patterns: list[re.Pattern[Any]] = []
        self.tokens = list(tokens)
        self.parts: dict[tuple[str, Any], Shape] = {}
        """By `("attribute", name)`, `("key", key)`, or `item`, `result`, `parsed` or `opened` with `None`."""
        self.origins = list(origins)
        """What it is a part of, or was worked out from."""
        self.instance_of: type | None = None
        """The class whose call gave it."""
        self.arity: int | None = None
        self.calls: list[tuple[Any, Shape]] = []
        """The first argument and the result of each call to it."""
        self.stored_as: list[str] = []
        """The attributes of `self` that it is assigned to."""
        self.is_awaited = self.is_tested = self.is_passed = self.is_returned = self.is_unpacked = False
        self.is_indexed = False
        """Whether it is subscripted by a variable."""
        self.is_required = self.is_sought = False
        """Whether the code takes this part for granted, and whether it asks if it is there."""
        self.is_checked = False
        """Whether the code asks what class it has."""
        self.named_arguments: list[str] = []
        """The strings that it is called with, which may name columns."""
        self.is_field = False
        """Whether it is a field of a request, a command or a row, for which a person would pick a lifelike value."""
        self.is_update = False
        """Whether it replaces a stored value, which shows only if it differs."""
        self.site: Site | None = None
        """The call that gives it, if it is the answer of a mock."""
        self.refers_to: tuple[str, ...] = ()
        """The kinds of thing of which it may be the key, such as `post`."""
        if key := KEY.fullmatch(name):
            self.refers_to = (key[1],)
        self.links: list[Callable[[], Shape | None]] = []
        """What it is passed on as."""
        self.related: list[Shape] = []
        """Those that it was merged from."""
        self.is_in_answer = self.is_view = False
        """Whether it is only a part of a merged shape, with no evidence of its own."""
        self._merged: Shape | None = None
        self._linked: list[Shape | None] = []

    def part(self, kind: str, name: Any = None) -> Shape:
        if (kind, name) not in self.parts:
            label = name if isinstance(name, str) else self.name.removesuffix("s") if kind == "item" else ""
            self.parts[kind, name] = Shape(label, self.tokens, [self])
        return self.parts[kind, name]

    def known(self, kind: str, name: Any = None) -> Shape:
        """Like `part`, but asking leaves no evidence."""
        found = self.merged().parts.get((kind, name))
        return found or Shape(name if isinstance(name, str) else "", self.tokens)

    def names(self, kind: str) -> list[Any]:
        return [name for own, name in self.parts if own == kind]

    def is_flag(self) -> bool:
        """Whether the code only asks if it is true."""
        whole = self.merged()
        is_plain = not (whole.parts or whole.guesses or whole.patterns) and set(map(type, whole.constants)) <= {bool}
        # What a call gives and the code hands on is a thing or `None`.
        is_thing = whole.is_passed and not whole.types and bool(whole.is_answer() or TEXT_NAME.search(whole.name))
        is_plain = is_plain and not is_thing
        return is_plain and all(kind is bool for kind in whole.types) and bool(whole.is_tested or whole.types)

    def is_answer(self) -> bool:
        """Whether it is what a mock gives, or a part of that."""
        return self.merged().is_in_answer

    def link(self, other: Shape | None) -> None:
        if other and other is not self:
            self.links.append(lambda: other)

    def typed(self, annotation: Any) -> Shape:
        shape = joined(self.name, self)
        shape.annotation = annotation
        return shape

    def merged(self) -> Shape:
        """With all that is known of the places that it is passed on to."""
        if self._merged:
            return self._merged
        related = self._closure()
        # The parts of a recursive structure would otherwise be merged anew at every depth.
        key = self.name, self.is_in_answer, frozenset(related[1:])
        if self.is_view and key in MERGED_VIEWS:
            self._merged = MERGED_VIEWS[key]
            return self._merged
        name = self.name or next((shape.name for shape in related if shape.name), "")
        whole = self._merged = Shape(name, dict.fromkeys(token for shape in related for token in shape.tokens))
        whole._merged, whole.annotation, whole.site = whole, self.annotation, self.site
        whole.is_field, whole.refers_to, whole.is_update = self.is_field, self.refers_to, self.is_update
        whole.related = [own for shape in related for own in shape.related or [shape]]
        for name in LISTS:
            setattr(whole, name, [item for shape in related for item in getattr(shape, name)])
        for name in FLAGS:
            setattr(whole, name, any(getattr(shape, name) for shape in related))
        for shape in related:
            whole.types += shape.types + [shape.annotation] * (shape is not self and shape.annotation is not EMPTY)
            whole.arity = shape.arity if whole.arity is None else whole.arity
            for (kind, name), part in shape.parts.items():
                whole.part(kind, name).link(part)
        whole.is_in_answer = self.is_in_answer or bool(self.site)
        for part in whole.parts.values():
            part.is_view, part.is_in_answer = True, whole.is_in_answer
        if self.is_view:
            MERGED_VIEWS[key] = whole
        return whole

    def _closure(self) -> list[Shape]:
        related, seen = [self], {self, None}
        for shape in related:
            if len(shape._linked) < len(shape.links):
                shape._linked = [link() for link in shape.links]
            for other in shape._linked if len(related) < MAX_LINKED else ():
                if other and other not in seen:
                    related.append(other)
                    seen.add(other)
        return related


MERGED_VIEWS: dict[tuple[str, bool, frozenset[Shape]], Shape] = {}


def joined(name: str, *shapes: Shape | None) -> Shape:
    """Of a value that is used as each of these is."""
    whole = Shape(name)
    for shape in filter(None, shapes):
        whole.tokens = whole.tokens or shape.tokens
        whole.link(shape)
    return whole


def sources_of(shapes: Iterable[Shape], most: int = 80) -> dict[Shape, int]:
    """These and what they were worked out from, each with its distance."""
    found = dict.fromkeys(shapes, 0)
    waiting = list(found)
    for shape in waiting:
        for origin in shape.origins if len(found) < most else ():
            if origin not in found:
                found[origin] = found[shape] + 1
                waiting.append(origin)
    return found
