"""Values as source text, and facts: the expressions that are true of a value, which become assertions."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import inspect
import io
import ipaddress
import itertools
import json
import pathlib
import re
import sys
import types
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Callable, TypeVar
from unittest import mock

from ..isolation.input_recorder import RECORDER
from ..portability.environment import local_paths
from ..portability.volatile_values import METADATA, VolatileValue, installed_versions, volatiles, with_expressions
from ..source.printer import quoted
from .namespace import TEST_MODULE, Names
from .program import Node, code, const, dict_of, form, text_of

if TYPE_CHECKING:
    from .frameworks import Framework

T = TypeVar("T")
MAX_TEXT = 300
MAX_ITEMS = 6
MAX_DEPTH = 3
SCALARS = (type(None), bool, int, float, str, bytes)
BY_TEXT = (decimal.Decimal, uuid.UUID, fractions.Fraction, ipaddress.IPv4Address, ipaddress.IPv6Address)
BY_REPR = (datetime.datetime, datetime.date, datetime.time, datetime.timedelta, datetime.timezone, complex, range)
ANYTHING = re.compile(r"mock\.call\(mock\.ANY(, mock\.ANY)*\)")
MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter, types.MappingProxyType)
SEQUENCES: dict[type, str] = {list: "list", tuple: "tuple", set: "set", frozenset: "set"}


class NoLiteral(Exception):
    pass


class Observer:
    def __init__(self, names: Names, tmp_path: pathlib.Path, frameworks: Sequence[Framework]) -> None:
        self.frameworks, self.memory = frameworks, dict[str, Any]()
        self.variables: dict[str, Any] = {}
        self.given = ""
        """The text of the program that is observed."""
        self.names, self.tmp_path = names, str(tmp_path)
        marks = map(re.escape, [" at 0x", "<locals>", "Mock ", "<test>", TEST_MODULE, tmp_path.name, "[Errno "])
        year = str(datetime.date.today().year)
        self.today = datetime.date.today().toordinal()
        self.year = re.compile("(?!)" if year in names.module.source else rf"(?<![\d.]){year}")
        self.volatiles = volatiles(names.project, names.module, RECORDER.inputs)
        # A year that stands alone can be written as an expression, if Python's clock gave it. A whole date cannot.
        dated = rf"{self.year.pattern}(?=[-/.]?\d)|(?<=\d[-/.]){self.year.pattern}|(?<=\d\.){year}"
        self.is_year_relative = year in self.volatiles
        dated = dated if self.is_year_relative else self.year.pattern
        self.unportable = re.compile("|".join([*marks, local_paths(names.project), dated]))
        # A name that one fork gave a module would be unknown to the next.
        for module in sorted({METADATA, *(own.module for own in self.volatiles.values())} - {"datetime"}):
            names.of_module(module)
        self.seen: list[object] = []
        self.local: dict[int, str] = {}
        """The names of the classes that the test defines itself."""

    def _spelling(self, value: Any) -> str | None:
        return self.local.get(id(value)) or self.names.spelling(value)

    def remembered(self, key: str, work_out: Callable[[], T]) -> T:
        if key not in self.memory:
            self.memory[key] = work_out()
        return self.memory[key]  # type: ignore[no-any-return]

    def whole_or_parts(self, name: str, value: Any) -> Iterator[str]:
        """A part of it may differ from run to run, and then the facts about the other parts remain."""
        yield from self.facts(name, value)
        if type(value) in (list, dict) and value and self.literal(value):
            for key in list(value if type(value) is dict else range(len(value)))[: 2 * MAX_ITEMS]:
                part = self.literal(key)
                yield from self.whole_or_parts(f"{name}[{text_of(part)}]", value[key]) if part else []

    def text_facts(self, name: str, text: str) -> Iterator[str]:
        """How JSON is indented is no behaviour."""
        value = None
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(text) if "\n" in text.strip() else None
        return self.whole_or_parts(f"json.loads({name})", value) if value else self.facts(name, text)

    def with_expressions(self, fact: str, given: str) -> str:
        """The fact, with an expression for each version or year in it."""
        # A function may have asked for a version since the import.
        known = {**installed_versions(RECORDER.inputs), **self.volatiles}
        known = {text: own for text, own in known.items() if text in fact}
        for text, (expression, module) in known.items():
            spelling = module if module == "datetime" else self.names.of_module(module)
            known[text] = VolatileValue(spelling + expression.removeprefix(module), module)
        return with_expressions(fact, known, given)[0] if known else fact

    def literal(self, value: Any) -> Node | None:
        """An expression that equals the value wherever it runs."""
        try:
            return self._literal(value, iter(range(80)))
        except (NoLiteral, StopIteration):
            return None

    def _literal(self, value: Any, allowance: Iterator[int]) -> Node:
        next(allowance)
        kind = type(value)
        if isinstance(value, (str, pathlib.PurePath)) and f"{value}/".startswith(f"{self.tmp_path}/"):
            rest = str(value)[len(self.tmp_path) + 1 :]
            path = f"tmp_path / {quoted(rest)}" if rest else "tmp_path"
            return code(f"str({path})" if isinstance(value, str) else path)
        if (
            isinstance(value, str)
            and kind is not str
            and kind.__eq__ is str.__eq__
            and not isinstance(value, enum.Enum)
        ):
            return self._literal(str.__getitem__(value, slice(None)), allowance)
        if kind in SCALARS:
            if kind in (str, bytes) and (len(value) > MAX_TEXT or self.unportable.search(str(value))):
                raise NoLiteral
            if kind is int and (abs(value) > 1e30 or self.year.fullmatch(str(value)) and not self.is_year_relative):
                raise NoLiteral
            return const(value)
        if isinstance(value, tuple) and hasattr(kind, "_fields") and self._spelling(kind):
            return self._built(value, kind._fields, allowance)
        if kind in SEQUENCES:
            items = [self._literal(item, allowance) for item in value]
            return Node(SEQUENCES[kind], None, tuple(sorted(items, key=text_of) if SEQUENCES[kind] == "set" else items))
        if kind in MAPPINGS:
            return dict_of([(self._literal(k, allowance), self._literal(v, allowance)) for k, v in value.items()])
        if kind in BY_TEXT or isinstance(value, pathlib.PurePath):
            maker = "pathlib.Path" if isinstance(value, pathlib.Path) else self._spelling(kind)
            return form(f"{maker}({{}})", "fixed", self._literal(str(value), allowance))
        # Around New Year, another time zone has another year.
        if isinstance(value, datetime.date) and abs(value.toordinal() - self.today) < 2:
            raise NoLiteral
        if isinstance(value, BY_REPR):
            text = re.sub(r"^Frozen(\w+)", lambda name: f"datetime.{name[1].lower()}", repr(value))
            is_local = re.search(rf"['<]|zoneinfo|{self.year.pattern}", text)
            if re.match(r"datetime\.|range|[\d(-]", text) and not is_local:
                return code(text)
        elif isinstance(value, (type, enum.Enum, types.FunctionType)) and self._spelling(value):
            return code(self._spelling(value) or "")
        elif dataclasses.is_dataclass(kind) and kind.__dataclass_params__.eq and self._spelling(kind):  # type: ignore
            fields = dataclasses.fields(value)
            if all(field.init for field in fields) and len(fields) <= MAX_ITEMS:
                return self._built(value, [field.name for field in fields], allowance)
        raise NoLiteral

    def _built(self, value: Any, fields: Any, allowance: Iterator[int]) -> Node:
        kids = tuple([self._literal(getattr(value, name), allowance) for name in fields])
        return Node("stub", (self._spelling(type(value)), tuple(fields)), kids)

    def facts(self, name: str, value: Any, depth: int = 0) -> Iterator[str]:
        """Expressions that are true of the value that `name` evaluates to, the most telling first."""
        for framework in self.frameworks if type(value).__module__ != "builtins" else []:
            if (known := framework.facts(name, value, self)) is not None:
                yield from known
                return
        node = self.literal(value)
        text = text_of(node) if node else ""
        if text and (len(text) <= MAX_TEXT or isinstance(value, (str, bytes))):
            if isinstance(value, float) and round(value, 6) != value:
                yield f"{name} == pytest.approx({text}{', nan_ok=True' * (value != value)})"
            else:
                is_unique = value is None or isinstance(value, (bool, type, enum.Enum, types.FunctionType))
                yield f"{name} {'is' if is_unique else '=='} {text}"
        elif isinstance(value, mock.NonCallableMock):
            yield from self._calls(name, value, depth) if self._is_new(value) else []
        elif isinstance(value, asyncio.Future):
            yield from self._future(name, value)
        elif isinstance(value, re.Match):
            yield from self.facts(f"{name}.group()", value.group())
            yield from self.facts(f"{name}.groups()", value.groups()) if value.re.groups else []
        elif isinstance(value, re.Pattern):
            yield from self.facts(f"{name}.pattern", value.pattern)
        elif isinstance(value, (io.StringIO, io.BytesIO)):
            yield from self.facts(f"{name}.getvalue()", value.getvalue()) if not value.closed else [f"{name}.closed"]
        elif isinstance(value, (str, bytes)):
            yield from self._long_text(name, value)
        elif not inspect.isroutine(value) and not inspect.ismodule(value) and depth <= MAX_DEPTH:
            yield from self._parts(name, value, depth)

    def _future(self, name: str, value: asyncio.Future[Any]) -> Iterator[str]:
        if value.cancelled() or not value.done():
            yield f"{name}.cancelled()" if value.cancelled() else f"not {name}.done()"
        elif value.exception():
            yield from self.facts(f"str({name}.exception())", str(value.exception()))
        else:
            yield from itertools.islice(self.facts(f"{name}.result()", value.result(), MAX_DEPTH), 1)

    def _is_new(self, value: object) -> bool:
        """One object may be in several attributes, and is described once."""
        is_new = not any(value is own for own in self.seen)
        self.seen.append(value)
        return is_new

    def _long_text(self, name: str, value: Any) -> Iterator[str]:
        mark = self.unportable.search(value if isinstance(value, str) else value.decode("latin-1"))
        start = value[: min(mark.start(), 80) if mark else 80]
        start = start.rstrip(" '\"") if mark and isinstance(start, str) else start
        if len(start) > 3:
            yield f"{name}.startswith({quoted(start)})"
        if not mark:
            yield from [f"{name}.endswith({quoted(value[-40:])})", f"len({name}) == {len(value)}"]

    def _calls(self, name: str, value: Any, depth: int) -> Iterator[str]:
        calls = []
        for arguments, keywords in value.call_args_list[: MAX_ITEMS + 1]:
            pairs = [*(("", part) for part in arguments), *((f"{key}=", part) for key, part in keywords.items())]
            texts = [label + text_of(self.literal(part) or code("mock.ANY")) for label, part in pairs]
            calls.append(f"mock.call({', '.join(texts)})")
        listed = ", ".join(calls)
        if calls and len(calls) <= MAX_ITEMS and len(listed) <= MAX_TEXT and not ANYTHING.fullmatch(listed):
            yield f"{name}.call_args_list == [{listed}]"
        if calls or not value._mock_children:
            yield f"{name}.call_count == {value.call_count}"
        for index, argument in enumerate(value.call_args.args[:2] if calls and depth < MAX_DEPTH else []):
            text, is_partial = f"{name}.call_args.args[{index}]", type(argument) is dict and not self.literal(argument)
            for key in [own for own in argument if self.literal([own, argument[own]])][:1] if is_partial else []:
                yield from self.facts(f"{text}[{text_of(const(key))}]", argument[key], MAX_DEPTH)
            yield from itertools.islice(self.facts(text, argument, MAX_DEPTH), 1)
        for key, argument in value.call_args.kwargs.items() if calls else []:
            # Of a large mapping, such as the environment, the test knows only what it gave.
            is_large = type(argument) is dict and not self.literal(argument)
            given = (
                [own for own in argument if type(own) is str and re.search(rf'"{re.escape(own)}["=]', self.given)]
                if is_large
                else []
            )
            for own in given[:1]:
                yield from self.facts(
                    f"{name}.call_args.kwargs[{quoted(key)}][{quoted(own)}]", argument[own], MAX_DEPTH
                )
        children = [("return_value", value.return_value)] * bool(calls and not value.side_effect)
        children += sorted(value._mock_children.items())
        idle = f"{name}.return_value.call_count == 0"
        for child, inner in children if depth < MAX_DEPTH else []:
            if isinstance(inner, (mock.NonCallableMock, types.SimpleNamespace)) and not child.startswith("_"):
                facts = self.facts(f"{name}.{child}", inner, depth + 1)
                yield from (fact for fact in facts if ".call_" in fact and fact != idle)

    def _parts(self, name: str, value: Any, depth: int) -> Iterator[str]:
        kind, inner = type(value), []
        if isinstance(value, type):
            yield from self.facts(f"{name}.__name__", value.__name__)
            return
        if depth and kind.__name__.startswith("_") and id(kind) not in self.names.spellings:
            return
        if depth and isinstance(value, Mapping) and not self._is_new(value):
            return
        if kind not in (*SEQUENCES, dict, types.SimpleNamespace):
            spelling = self._spelling(kind)
            yield f"isinstance({name}, {spelling})" if spelling else f"type({name}).__name__ == {quoted(kind.__name__)}"
        if isinstance(value, BaseException):
            inner.append((f"str({name})", str(value)))
        elif isinstance(value, (dict, types.MappingProxyType)) or (isinstance(value, Mapping) and depth < 2):
            keys = {key: node for key in itertools.islice(value.keys(), 3 * MAX_ITEMS) if (node := self.literal(key))}
            is_whole = len(keys) == len(value)
            if not value:
                yield f"len({name}) == 0"
            elif is_whole and kind is not dict and self.literal(items := {key: value[key] for key in keys}):
                yield from self.facts(f"dict({name})", items)
                keys = {}
            else:
                yield from self.facts(f"set({name})", set(value)) if is_whole else [f"len({name}) == {len(value)}"]
            inner += [(f"{name}[{text_of(node)}]", value[key]) for key, node in keys.items()]
        elif isinstance(value, (list, tuple, collections.deque, set, frozenset)):
            yield f"len({name}) == {len(value)}"
            ordered = [] if isinstance(value, (set, frozenset)) else itertools.islice(value, MAX_ITEMS)
            inner += [(f"{name}[{index}]", item) for index, item in enumerate(ordered)]
        inner += [(f"{name}.{attribute}", part) for attribute, part in self._attributes(value)]
        if not inner and not depth:
            inner += self._shown(name, value)
        # What is set says more than what is empty.
        inner.sort(key=lambda pair: pair[1] is None or (type(pair[1]) in (bool, str, list, dict) and not pair[1]))
        for path, part in inner:
            is_plain_method = kind is types.SimpleNamespace and callable(part) and not hasattr(part, "called")
            is_object = type(part).__module__ != "builtins" and not isinstance(part, pathlib.PurePath)
            given = [own for own, known in self.variables.items() if known is part and is_object and own != "result"]
            if given and part is not value and not self.literal(part):
                yield f"{path} is {given[0]}"
            elif part is not value and not is_plain_method:
                yield from self.facts(path, part, depth + 1)

    def _shown(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        """What the project's special methods say of an object that has nothing public."""
        for function in (len, str, repr):
            body = getattr(getattr(type(value), f"__{function.__name__}__", None), "__code__", None)
            if body and self.names.project.owns(body.co_filename):
                with contextlib.suppress(Exception):
                    yield f"{function.__name__}({name})", function(value)

    def _attributes(self, value: Any) -> Iterator[tuple[str, Any]]:
        names = list(getattr(value, "__dict__", ()))
        for owner in type(value).__mro__:
            if self.names.project.owns(getattr(sys.modules.get(owner.__module__), "__file__", None)):
                readable = (property, functools.cached_property, types.MemberDescriptorType)
                names += [name for name, member in vars(owner).items() if isinstance(member, readable)]
        for name in list(dict.fromkeys(name for name in names if str(name).isidentifier() and name[0] != "_"))[:24]:
            try:
                yield name, getattr(value, name)
            except Exception:
                continue
