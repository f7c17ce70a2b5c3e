"""Stubs and mocks that get each attribute and each answer when the code first asks for it."""

from __future__ import annotations

import ast
import functools
import inspect
import keyword
import re
import textwrap
from typing import TYPE_CHECKING, Any

from ...source.printer import quoted
from ...source.syntax import dotted, snake_case
from ..members import function_in
from ..program import IGNORED, SIMULATED, Answers, Node, Place, Stub, code, const, form
from .evidence import classes_of
from .shapes import EMPTY, Handler, Shape, Site, joined
from .texts import content_of

if TYPE_CHECKING:
    from .builder import ValueBuilder

MAX_ATTRIBUTES = 16
MAX_ANSWERS_AT_ONE_PLACE = 3
PREDICATE = re.compile(r"_*(is|has|can|should)(_|dir|file|link|mount|atty)|.*(exists|access)$")
READS = re.compile(r"read|readline|recv")
FINDS_PROGRAM = re.compile(r"which|bin_path|executable")
EMPTIES: dict[type, Node] = {
    str: const(""),
    bytes: const(b""),
    int: const(0),
    bool: const(False),
    list: Node("list"),
    dict: Node("dict"),
}


@functools.cache
def _never_returns(function: Any) -> bool:
    try:
        body: Any = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, SyntaxError):
        return False
    is_exit = dotted(getattr(getattr(body.body[-1], "value", None), "func", body)) in ("sys.exit", "exit")
    return is_exit and not any(isinstance(node, ast.Return) for node in ast.walk(body))


def program_found(site: Site) -> str:
    """What the call gives, if it looks for a program."""
    name = next((own for own in site.arguments if type(own) is str), "tool").rpartition("/")[2]
    return f"/usr/bin/{name}" if FINDS_PROGRAM.search(site.name) and not site.name.endswith("s") else ""


class DoubleBuilder:
    def __init__(self, builder: ValueBuilder) -> None:
        self.builder, self.catalog, self.random = builder, builder.catalog, builder.random

    def stub(self, shape: Shape, depth: int, spec: type | None = None) -> Node:
        """It starts with some of the attributes that the code can do without, since it will not insist on those."""
        shape, spelling = shape.merged(), spec and self.catalog.names.spelling(spec)
        if ("attribute", "__enter__") in shape.parts:
            entered = joined(shape.name, shape.known("attribute", "__enter__").known("result"))
            return form("contextlib.nullcontext({})", "same", self.stub(entered, depth + 1, spec))
        label = shape.name.strip("_") or snake_case(spec.__name__ if spec else "stub")
        head = (
            Stub("mock.Mock", ("spec",), label, (None,)) if spelling else Stub("types.SimpleNamespace", (), label, ())
        )
        node = Node("stub", head, (code(spelling),) if spelling else ())
        for name in shape.names("attribute")[:MAX_ATTRIBUTES]:
            part = shape.known("attribute", name).merged()
            is_free = name.isidentifier() and not keyword.iskeyword(name) and name != "spec"
            is_free = is_free and (not name.startswith("__") or name == "__name__")
            if part.is_sought and is_free and depth < 3 and self.random.random() < 0.6:
                node = node.head.with_attribute(node, name, None, self._attribute(node, name, part, depth))
        return node

    def _attribute(self, stub: Node, name: str, shape: Shape, depth: int) -> Node:
        spelling = stub.kids[0].head if stub.head.names[:1] == ("spec",) else ""
        member = inspect.getattr_static(self.catalog.names.value(spelling), name, None) if spelling else None
        is_method = inspect.isfunction(member) or isinstance(member, (classmethod, staticmethod))
        if is_method or ("result", None) in shape.merged().parts:
            is_async = inspect.iscoroutinefunction(member) if is_method else shape.known("result").merged().is_awaited
            is_member = is_method or inspect.ismethoddescriptor(member) and not is_async
            return Node("answers", Answers(name, (), is_async, f"{spelling}.{name}" * is_member))
        with self.builder.carefully():
            return self.builder.make(shape, depth + 1)

    def attribute_shape(self, stub: Node, at: int, outer: Shape) -> Shape:
        name, place = stub.head.names[at], stub.head.places[at]
        usage = place and self.catalog.usage(place[0])
        return usage and usage.reads.get((place[1], name)) or outer.known("attribute", name)

    def with_attribute(self, stub: Node, name: str, place: Place) -> Node | None:
        if len(stub.kids) >= MAX_ATTRIBUTES or name == "spec":
            return None
        usage = self.catalog.usage(place[0])
        shape = usage and usage.reads.get((place[1], name)) or Shape(name)
        site = self.site_at(place, name)
        if site and site.name == name and ("result", None) not in shape.merged().parts:
            shape = Shape(name)
            shape.part("result").link(site.result)
        value = self._attribute(stub, name, shape, 0)
        if value.kind == "answers" and site and site.name == name:
            value = self.with_answer(value, place) or value
        return stub.head.with_attribute(stub, name, place, value)  # type: ignore[no-any-return]

    def site_at(self, place: Place, name: str) -> Site | None:
        """A function that the code has under another name is one that it got as a value."""
        usage = self.catalog.usage(place[0])
        sites = usage.sites.get(place[1], []) if usage else []
        return next((own for own in sites if own.name == name), None) or next((s for s in sites if not s.spelt), None)

    def answer_shape(self, head: Answers, place: Place) -> Shape:
        known = self.catalog.answer_shapes
        if (head.name, head.key, place) not in known:
            site = self.site_at(place, head.name) or Site(head.name, "", EMPTY, None, Shape(), (), [], False)
            site = site._replace(function=self.catalog.names.value(head.key)) if head.key else site
            shape = joined(site.result.name or re.sub(r"^_*(get|read|find|load|fetch)_", "", head.name), site.result)
            shape.site, function = site, function_in(site.function)
            if function:
                annotation = self.catalog.annotations(function).get("return", EMPTY)
                shape.annotation = self.catalog.resolved(annotation, function.__globals__)
            if shape.annotation is EMPTY and PREDICATE.match(site.name) and not shape.merged().parts:
                shape.annotation = shape.merged().annotation = bool
            known[head.name, head.key, place] = shape
        return known[head.name, head.key, place]

    def with_answer(self, node: Node, place: Place, answer: Node | None = None) -> Node | None:
        head, site = node.head, self.site_at(place, node.head.name)
        # Which line of a long call Python reports is known only from a run.
        alike = [own for own in head.places if own != place and site and self.site_at(own, head.name) is site]
        if alike:
            return node._replace(head=head._replace(places=tuple(place if p in alike else p for p in head.places)))
        if head.places.count(place) >= MAX_ANSWERS_AT_ONE_PLACE:
            return None
        answer = answer or self.answer(self.answer_shape(head, place), 0.5 if place in head.places else 0.06)
        return Node("answers", head._replace(places=(*head.places, place)), (*node.kids, answer))

    def answer(self, shape: Shape, unusual: float = 0.25) -> Node:
        """`unusual` is the chance of a failure, and of an empty result."""
        site, builder, shape = shape.site, self.builder, shape.merged()
        assert site
        if site.handlers and self.random.random() < unusual and (error := self.error(site)):
            return error
        if (function := function_in(site.function)) and _never_returns(function):
            return form("SystemExit(1)", "error")
        if site.is_ignored:
            return IGNORED
        if site.function is open:
            return builder.stream(content_of(shape), "b" in str(site.arguments[1:2]))
        if isinstance(site.function, type) and site.function is not EMPTY:
            return self.stub(shape, 0, site.function)
        if shape.annotation is not EMPTY:
            return builder.of_type(shape.annotation, shape, 1)
        kinds = classes_of(shape)
        if READS.fullmatch(site.name) and set(kinds) <= {list}:
            kinds = [self.random.choice([bytes, str])]
            # The second answer of a stream is mostly its end.
            return const(kinds[0]()) if self.random.random() < 1.6 * unusual else builder.of_type(kinds[0], shape, 1)
        if (shape.is_tested or any(own is None for own in shape.constants)) and self.random.random() < unusual:
            return EMPTIES.get(kinds[0], const(None)) if kinds and shape.is_tested else const(None)
        if set(kinds) <= {str, bool} and (path := program_found(site)):
            return const(path)
        with builder.carefully():
            return builder.inferred(shape, 0)

    def error(self, site: Site, handler: Handler | None = None) -> Node | None:
        """One that the code around the call handles."""
        kind, numbers, words = handler or self.random.choice(site.handlers)
        spelling = "RuntimeError" if kind in (Exception, BaseException) else self.catalog.names.spelling(kind)
        if not spelling or not issubclass(kind, (Exception, SystemExit)) and kind is not BaseException:
            return None
        text, is_plain = self.builder.mocks.error(spelling), self.random.random() < 0.3
        number = self.random.choice(numbers or [""])
        if number.isdigit() and not is_plain:
            text = re.sub(r"(?<=[( ])1(?=[,)])", number, text, count=1)
        elif number and issubclass(kind, OSError) and not is_plain:
            text = f"{spelling}({number}, {quoted(SIMULATED)})"
        elif words and not is_plain:
            text = text.replace(quoted(SIMULATED), quoted(self.random.choice(words)), 1)
        return form(text.replace("{", "{{").replace("}", "}}"), "error")
