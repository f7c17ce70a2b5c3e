"""Builds arguments: from annotations, from how the code uses them, from names, and from earlier results."""

from __future__ import annotations

import collections.abc
import contextlib
import enum
import functools
import inspect
import io
import re
import types
import typing
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from random import Random
from typing import Any, Callable

from ..catalog import Catalog
from ..class_index import attributes
from ..members import CALL, Entry, Member, Parameter
from ..observer import Observer
from ..program import Call, Node, code, const, dict_of, form
from . import strings, syntax_trees, texts
from .doubles import DoubleBuilder
from .evidence import EXIT_STATUS, attributes_of, classes_of, is_unknown
from .mocks import MockBuilder
from .ordinary import GENERIC, file_kind, lifelike, texts_for
from .references import References
from .samples import BY_NAME, FLOATS, INTEGERS, MAX_DEPTH, SAMPLE_VALUES
from .shapes import EMPTY, Shape, joined
from .type_arguments import any_record, any_type, value_of

UNIONS = (typing.Union, getattr(types, "UnionType", typing.Union))
WRAPPERS: dict[type, str] = {frozenset: "frozenset", collections.deque: "collections.deque"}
FOLDER = re.compile(r"(dir|directory|folder)$")
MAX_NEEDED_KEYS = 8
USUAL = {int: 3, float: 2.5, bool: True}
BUILT_IN = [str, list, dict, set, tuple, bytes, int, float, io.StringIO]


class ValueBuilder:
    def __init__(
        self,
        catalog: Catalog,
        observer: Observer,
        random: Random,
        pool: dict[str, list[Node]],
        tries: Counter[Hashable] | None = None,
    ) -> None:
        self.catalog, self.names, self.observer, self.random = catalog, catalog.names, observer, random
        self.mocks, self.references = MockBuilder(self), References(self)
        self.pool = pool
        """Expressions that were seen to give a value, by the spelling of its class."""
        self.context: list[Node] = []
        """The types among the arguments made so far, which later arguments are likely to be values of."""
        self.mixins = [name for name in catalog.classes if name.endswith("Mixin") and catalog.knows_records]
        self.is_plain = self.is_other = self.is_careful = False
        self.doubles, self.texts = DoubleBuilder(self), texts.TextBuilder(random)
        self.tries = Counter[Hashable]() if tries is None else tries
        self.is_stuck = False
        """Whether real objects have got the search no further, so that mocks may stand in for them."""

    @contextlib.contextmanager
    def carefully(self) -> Iterator[None]:
        """Meanwhile values are nearly always what the code seems to want. Many must be right at once."""
        before, self.is_careful = self.is_careful, True
        try:
            yield
        finally:
            self.is_careful = before

    def reliability(self, maker: type | str) -> float:
        """How often calling a class or one of its factories has worked."""
        key = maker if isinstance(maker, str) else self.names.spelling(maker)
        built, failed = self.tries["built", key], self.tries["unbuilt", key]
        return (1 + built) / (1 + built + 2 * failed)

    @contextlib.contextmanager
    def plainly(self, is_other: bool = False) -> Iterator[None]:
        """Meanwhile a call gets only what it needs, and each field its most usual value, or another user's."""
        self.is_plain, self.is_other = True, is_other
        try:
            yield
        finally:
            self.is_plain = False

    def _usual(self, shape: Shape, depth: int) -> Node | None:
        if shape.refers_to and (key := self.references.make(shape, depth)):
            return key
        kind = shape.annotation
        if typing.get_origin(kind) is typing.Literal:
            return self.observer.literal(typing.get_args(kind)[0])
        is_text = kind is str or kind is EMPTY and not (shape.parts or "number" in shape.guesses)
        if is_text and not shape.patterns and not re.search(BY_NAME["path"], shape.name):
            return const(lifelike(shape.name)[self.is_other or shape.is_update])
        return const(USUAL[kind]) if kind in (int, float, bool) else None

    def one_of(self, *options: tuple[float, Callable[[], Node]]) -> Node:
        weights = [float(weight) for weight, _ in options]
        return self.random.choices(options, weights)[0][1]()

    def make(self, shape: Shape, depth: int = 0) -> Node:
        if shape.site:
            return self.doubles.answer(shape)
        shape = shape.merged()
        if self.is_plain and shape.is_field and (usual := self._usual(shape, depth)):
            return usual
        if shape.refers_to and self.random.random() < 0.8 and (key := self.references.make(shape, depth)):
            return key
        if shape.is_field and shape.annotation in (str, EMPTY) and self.random.random() < 0.7:
            first, second, *_ = lifelike(shape.name)
            is_known = any(isinstance(own, str) for own in shape.constants) or shape.patterns or "path" in shape.guesses
            if not (is_known or re.search(BY_NAME["path"], shape.name)) and (
                shape.annotation is str or texts_for(shape.name)
            ):
                return const(self.random.choice([first] * 6 + [second, ""]))
        if shape.name in self.catalog.fixtures and self.random.random() < 0.6 and self._may_be(shape.name, shape):
            return code(shape.name)
        if shape.annotation is EMPTY:
            guesses = filter(None, (own.guess(shape, self.catalog) for own in self.catalog.frameworks))
            kind = next(guesses, None) if self.random.random() < 0.8 else None
            return self.of_type(kind, shape, depth) if kind else self.inferred(shape, depth)
        # The code may check its arguments.
        if self.random.random() < (0.15 if shape.is_checked else 0.02 * (not shape.is_field)):
            return self.inferred(shape, depth) if self.random.random() < 0.6 else self.anything(shape, depth)
        return self.of_type(shape.annotation, shape, depth)

    def _may_be(self, fixture: str, shape: Shape) -> bool:
        kind, declared = self.catalog.fixtures[fixture], typing.get_origin(shape.annotation) or shape.annotation
        with contextlib.suppress(TypeError):
            return kind is not type(None) and (declared is EMPTY or issubclass(kind, declared))
        return False

    def of_project(self, kind: type, depth: int) -> list[Callable[[], Node]]:
        """The fixtures and factories that give one."""

        def made(entry: Entry) -> Node:
            return self.call(entry.member, code(entry.receiver), depth + 1)

        catalog = self.catalog
        makers = [entry for own, entries in catalog.makers.items() if kind in own.__mro__ for entry in entries]
        names = [name for name, own in catalog.fixtures.items() if kind in own.__mro__]
        return [functools.partial(code, name) for name in names] + [functools.partial(made, own) for own in makers]

    def inferred(self, shape: Shape, depth: int) -> Node:
        shape, pick = shape.merged(), self.random.choice
        members, keys = shape.names("attribute"), shape.names("key")
        named = [guess for guess, names in BY_NAME.items() if re.search(names, shape.name.lower())]
        named += ["sample"] * bool(strings.samples_for(shape.name))
        is_open = depth < MAX_DEPTH
        care = 0.95 if self.is_careful else 0.25 if shape.is_checked else 0.5
        # Code that inspects classes uses them in ways that say little about what they must be.
        care *= 0.2 if self.context or {"type", "record"} & {*shape.guesses, *named} else 1
        if self.random.random() < care and not shape.is_awaited and (evident := self._evident(shape, depth)):
            return evident
        return self.one_of(
            (3 * bool(shape.constants), lambda: self.near(pick(shape.constants), shape, depth)),
            (4 * bool(shape.types) * is_open, lambda: self.of_type(pick(shape.types), shape, depth + 1)),
            (6 * bool(keys) * is_open, lambda: self._with_keys(shape, depth)),
            (8 * bool(members) * is_open, lambda: self.with_attributes(shape, depth)),
            (10 * (("result", None) in shape.parts), lambda: self.mocks.function(shape, depth)),
            (4 * (("item", None) in shape.parts) * is_open, lambda: self.sequence("list", shape, depth)),
            (6 * bool(shape.patterns), lambda: const(self.text(shape))),
            (4 * bool(shape.guesses) * is_open, lambda: self.guessed(pick(shape.guesses), shape, depth)),
            (4 * bool(named) * is_open, lambda: self.guessed(pick(named), shape, depth)),
            (8 * bool(self.context) * (not named or "mapping" in named), self._of_context),
            (20 * (shape.is_awaited or shape.name.startswith("coro")), lambda: self.mocks.coroutine(shape, depth)),
            (20 * shape.is_flag(), lambda: const(pick([True, False]))),
            (1.5, lambda: self.anything(shape, depth)),
        )

    def _evident(self, shape: Shape, depth: int) -> Node | None:
        kinds, pick = classes_of(shape), self.random.choice
        if shape.types and (not kinds or self.random.random() < 0.4):
            return self.of_type(pick(shape.types), shape, depth + 1) if depth < MAX_DEPTH else None
        if kinds == [object]:
            is_absent = shape.is_tested and self.random.random() < 0.15
            return const(None) if is_absent else self.with_attributes(shape, depth) if depth < MAX_DEPTH else None
        if kinds and not (kinds[0] is int and f"datetime.{shape.name}" in SAMPLE_VALUES):
            return self.of_type(pick(kinds), shape, depth)
        if not (kinds or is_unknown(shape)) or self.context:
            return None
        if samples := [own for name, own in SAMPLE_VALUES.items() if name.lower().endswith(f".{shape.name}")]:
            return code(pick(samples[0]))
        if depth < 2 and (named := self.catalog.index.named(shape.name)) and self.random.random() < 0.7:
            return self.instance(pick(named), shape, depth + 1)
        is_none = any(own is None for own in shape.constants) and self.random.random() < 0.3
        return const(None if is_none else self.text(shape)) if self.is_careful else None

    def _with_keys(self, shape: Shape, depth: int) -> Node:
        is_mapping = str in map(type, shape.names("key"))
        return self.mapping(shape, depth) if is_mapping else self.sequence("tuple", shape, depth)

    def _of_context(self) -> Node:
        return value_of(self.random.choice(self.context), self.random, self.random.random() < 0.6)

    def anything(self, shape: Shape, depth: int) -> Node:
        pick, is_open = self.random.choice, depth < 2
        return self.one_of(
            (4, lambda: const(pick(INTEGERS))),
            (4, lambda: const(self.text(shape))),
            (1.5, lambda: const(pick([None, None, True, False]))),
            (0.7, lambda: const(pick([*FLOATS, b"abc"]))),
            (1.5 * is_open, lambda: self.sequence(pick(["list", "list", "tuple", "set"]), shape, depth + 1)),
            (1.2 * is_open, lambda: self.mapping(shape, depth + 1)),
            (0.7 * is_open, lambda: self.instance(pick(self.catalog.index.near), shape, depth + 1)),
            (0.4, lambda: self.mocks.function(shape, depth + 1)),
            (0.5, lambda: code(pick(pick(list(SAMPLE_VALUES.values()))))),
            (2 * self.catalog.knows_records * is_open, lambda: value_of(self._type("record"), self.random)),
        )

    def near(self, value: Any, shape: Shape, depth: int) -> Node:
        if type(value) in (int, float):
            value += self.random.choice([0, 0, 1, -1])
        return self.observer.literal(value) or self.anything(shape, depth)

    def _type(self, guess: str) -> Node:
        is_record = guess == "record" or (self.catalog.knows_records and self.random.random() < 0.3)
        self.context.append((any_record if is_record else any_type)(self.random, self.mixins))
        return self.context[-1]

    def guessed(self, guess: str, shape: Shape, depth: int) -> Node:
        if guess in ("type", "record"):
            if guess == "type" and self.random.random() < 0.15:
                return code(self.names.spelling(self.random.choice(self.catalog.index.near)) or "object")
            is_instance = guess == "record" and not re.search(BY_NAME["type"], shape.name)
            return value_of(self._type(guess), self.random) if is_instance else self._type(guess)
        if guess == "path":
            return (
                form("str({})", "same", self.path(shape))
                if self.random.random() < 0.5 + 0.4 * self.is_careful
                else self.path(shape)
            )
        kinds = {"flag": bool, "number": int, "function": collections.abc.Callable, "items": list, "mapping": dict}
        if guess in kinds:
            return self.of_type(kinds[guess], shape, depth)
        return const(self.random.choice(strings.samples_for(guess) or [self.text(shape)]))

    def path(self, shape: Shape) -> Node:
        if FOLDER.search(shape.name) and self.random.random() < (1 if self.is_careful else 0.7):
            return code("tmp_path")
        # A file takes long to make, and the search provides one that the code turns out to need.
        if self.is_careful and ("opened", None) not in shape.merged().parts and self.random.random() < 0.7:
            return code('tmp_path / "new.txt"')
        suffixes = [token for token in shape.tokens if re.fullmatch(r"\.\w{1,5}", token)]
        name = "data" + self.random.choice([".txt", *suffixes])
        contents = [self.text(shape), self.text(shape) + "\n", '{"a": 1}', "a=1\nb=2\n", "a,b\n1,2\n"]
        content = self.random.choice([*contents, *file_kind(self.catalog.module.source).contents])
        places = [code("tmp_path"), code(f'tmp_path / "new{name[4:]}"'), code('tmp_path / "new" / "inner"')]
        is_read = ("opened", None) in shape.merged().parts and self.random.random() < 0.6
        text = self.of_type(str, texts.content_of(shape.known("opened")), 1) if is_read else const(content)
        return self.random.choice([Node("file", name, (text,))] * 4 + places)

    def stream(self, content: Shape, is_binary: bool) -> Node:
        text = self.of_type(bytes if is_binary else str, content, 1)
        return form("io.BytesIO({})" if is_binary else "io.StringIO({})", "text", text)

    def piece(self, shape: Shape) -> str:
        """A short string that the code may look for."""
        pick, choice = self.random.choice, self.random.random()
        if texts.has_layout(shape.merged()) and self.random.random() < 0.35:
            return self.texts.piece(shape.merged())
        if choice < 0.3 and (shape.patterns or self.catalog.patterns):
            return strings.matching(pick(shape.patterns or self.catalog.patterns), self.random)
        if choice < 0.65 and (shape.tokens or self.catalog.tokens):
            return pick(shape.tokens if shape.tokens and choice < 0.5 else self.catalog.tokens or shape.tokens)
        return pick(strings.WORDS if choice < 0.9 else strings.ODD)

    def text(self, shape: Shape) -> str:
        shape, pick = shape.merged(), self.random.choice
        known = [value for value in shape.constants if isinstance(value, str)]
        samples = [sample for name in [shape.name, *shape.guesses] for sample in strings.samples_for(name)]
        earlier, is_described = self.pool.get("str", []), known or shape.patterns or texts.has_layout(shape)
        if self.random.random() < (0.85 if self.is_careful else 0.3 * texts.has_layout(shape)):
            return (
                self.texts.whole(shape) if is_described else pick([*texts_for(shape.name)[:2], *samples[:1]] or GENERIC)
            )
        node = self.one_of(
            (4 * bool(known), lambda: const(pick(known))),
            (6 * bool(shape.patterns), lambda: const(strings.matching(pick(shape.patterns), self.random))),
            (4 * bool(samples), lambda: const(pick(samples))),
            (2 * bool(earlier), lambda: pick(earlier)),
            (3, lambda: const(pick(strings.WORDS))),
            (1, lambda: const(pick(strings.ODD))),
            (1.5 * bool(shape.tokens), lambda: const(f"{pick(shape.tokens[:4])} {self.piece(shape)}")),
            (0.5, lambda: const(pick(pick(list(strings.SAMPLES.values()))))),
            (2, lambda: const(strings.joined([self.piece(shape) for _ in range(pick([1, 1, 2, 3, 5]))], self.random))),
        )
        return str(node.head)

    def sequence(self, kind: str, shape: Shape, depth: int, annotation: Any = EMPTY) -> Node:
        shape = shape.merged()
        places = [key for key in shape.names("key") if type(key) is int and 0 <= key < 6]
        counts = [0, 1, 1, 1, 1, 2, 2] if self.is_careful else [0, 1, 1, 2, 2, 3, 4]
        is_exact = places and (self.is_careful or self.random.random() < 0.8)
        count = (max(places) + 1 if is_exact else self.random.choice(counts)) * (depth < MAX_DEPTH)
        shapes = [shape.known("key", at) if at in places else shape.known("item") for at in range(count)]
        items = [self.of_type(annotation, own, depth + 1) for own in shapes]
        # Items of one kind can be sorted and summed.
        if items and items[0].kind == "const" and annotation is EMPTY and not places and self.random.random() < 0.8:
            items[1:] = [self.of_type(type(items[0].head), own, depth + 1) for own in shapes[1:]]
        return Node(kind, None, tuple(items))

    def mapping(self, shape: Shape, depth: int, annotations: Sequence[Any] = (EMPTY, EMPTY)) -> Node:
        shape = shape.merged()
        keys = [key for key in shape.names("key") if isinstance(key, str)] * (depth < MAX_DEPTH)
        share = self.random.choice([1.0, 0.7, 0.4]) if len(keys) < 7 else self.random.choice([1, 2, 3]) / len(keys)
        share *= self.random.choice([0, 0.5, 1]) if self.is_careful else 1
        pairs = {const(key): shape.known("key", key) for key in keys if self.random.random() < share}
        if self.is_careful:
            uses = {key: shape.known("key", key).merged() for key in keys}
            needed = [key for key, own in uses.items() if own.is_required and not own.is_sought][:MAX_NEEDED_KEYS]
            pairs.update({const(key): shape.known("key", key) for key in needed})
        for _ in range(0 if keys or depth >= MAX_DEPTH else self.random.choice([0, 1, 1, 2])):
            if annotations[0] in (EMPTY, str, Any):
                names = shape.known("attribute", "items").known("result").known("item").known("key", 0).merged()
                is_described = (names.constants or texts.has_layout(names)) and self.random.random() < 0.7
                key = const(
                    self.text(names) if is_described else self.random.choice([*"ab", "name", self.piece(shape)])
                )
            else:
                key = self.of_type(annotations[0], Shape(), depth + 1)
            pairs[key] = self.value_shape(shape)
        return dict_of((key, self.of_type(annotations[1], own, depth + 1)) for key, own in pairs.items())

    @staticmethod
    @functools.lru_cache(maxsize=5000)
    def value_shape(shape: Shape) -> Shape:
        """What is known of a mapping's values, from loops over it."""
        found = Shape("", shape.tokens)
        found.link(shape.known("attribute", "items").known("result").known("item").known("key", 1))
        found.link(shape.known("attribute", "values").known("result").known("item"))
        found.link(shape.parts.get(("item", None)))
        return found

    def with_attributes(self, shape: Shape, depth: int) -> Node:
        shape = shape.merged()
        wanted = attributes_of(shape) or frozenset(shape.names("attribute"))
        library = map(self.names.value, [*SAMPLE_VALUES, "pathlib.Path"])
        standard = [kind for kind in [*BUILT_IN, *library] if wanted & attributes(kind)]
        whole = [kind for kind in standard if wanted <= attributes(kind)]
        own, pick = self.catalog.index.having(wanted, shape.name), self.random.choice
        spec, rate = self.catalog.index.spec_for(wanted, shape.name), max(map(self.reliability, own[:3]), default=0)
        mocking = 0 if whole else 8 * (1 - rate) ** 2 + 5 * self.is_stuck
        given = [*self.catalog.fixtures.values(), *self.catalog.makers]
        given = [kind for kind in given if kind.__module__ != "builtins" and wanted <= set(dir(kind))]
        return self.one_of(
            (20 * bool(given), lambda: pick(self.of_project(pick(given), depth))()),
            (10 * bool(whole), lambda: self.of_type(pick(whole[:1] + whole), shape, depth)),
            (2 * bool(standard) * (not self.is_careful), lambda: self.of_type(pick(standard), shape, depth)),
            (6 * rate * bool(own), lambda: self.instance(pick(own[:1] * len(own) + own), shape, depth + 1)),
            (0 if given else 0.3 + mocking, lambda: self.doubles.stub(shape, depth, spec)),
        )

    def of_type(self, annotation: Any, shape: Shape, depth: int) -> Node:
        annotation, pick = self.catalog.resolved(annotation), self.random.choice
        annotation = getattr(annotation, "__supertype__", None) or annotation
        origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
        if isinstance(annotation, typing.TypeVar):
            limits = [*annotation.__constraints__, *filter(None, [annotation.__bound__])]
            return self.of_type(pick(limits), shape, depth) if limits else self.inferred(shape, depth)
        if origin in UNIONS and arguments:
            real = [own for own in arguments if own is not type(None)]
            return self.of_type(pick([*real, *real, *arguments]), shape, depth)
        if origin is typing.Literal:
            return self.observer.literal(pick(arguments)) or const(None)
        if origin is None or origin is type(None):
            return const(None)
        if not isinstance(origin, type) or origin in (object, EMPTY, Any):
            is_wrapper = origin is typing.Annotated or str(origin) in ("typing.Final", "typing.ClassVar")
            return self.of_type(arguments[0], shape, depth) if is_wrapper and arguments else self.inferred(shape, depth)
        if origin is typing.Annotated:  # type: ignore[comparison-overlap]
            return self.of_type(arguments[0], shape, depth)
        if origin in (collections.abc.Coroutine, collections.abc.Awaitable):
            return self.mocks.coroutine(shape, depth, arguments[-1] if arguments else EMPTY)
        if origin.__name__ in ("Future", "Task") and "asyncio" in origin.__module__:
            return form("asyncio.create_task({})", "fixed", self.mocks.coroutine(shape, depth))
        for framework in self.catalog.frameworks if origin.__module__ != "builtins" else []:
            if node := framework.build(origin, shape, self):
                return node
        built_in = self._scalar(origin, shape.merged()) or self._container(origin, arguments, shape, depth)
        return built_in or self.instance(origin, shape, depth)

    def _scalar(self, kind: type, shape: Shape) -> Node | None:
        pick = self.random.choice
        if kind is bool:
            return const(pick([True, False]))
        if kind is int and EXIT_STATUS.search(shape.name) and self.random.random() < 0.9:
            return const(pick([0, 0, 0, 1]))
        if kind is str and ("parsed", None) in shape.parts and not shape.is_field and self.random.random() < 0.75:
            with self.carefully():
                return form("json.dumps({})", "parsed", self.inferred(shape.known("parsed"), 0))
        if kind in (int, float) or kind.__module__ == "numbers":
            known = [value + step for value in shape.constants if type(value) in (int, float) for step in (0, 1, -1)]
            return const(pick(known if known and self.random.random() < 0.4 else FLOATS if kind is float else INTEGERS))
        is_path = kind is str and ("path" in shape.guesses or re.search(BY_NAME["path"], shape.name))
        if kind is str and self.random.random() < 0.7 and is_path:
            return form("str({})", "same", self.path(shape))
        if kind in (str, bytes):
            return const(self.text(shape) if kind is str else self.text(shape).encode(errors="replace"))
        if kind.__name__ in ("Path", "PurePath", "PosixPath", "PathLike"):
            return self.path(shape)
        if issubclass(kind, (io.IOBase, typing.IO)):
            is_binary = issubclass(kind, (io.BytesIO, typing.BinaryIO, io.BufferedIOBase))
            return Node("let", "stream", (self.stream(texts.content_of(shape), is_binary),))
        if issubclass(kind, BaseException) and kind.__module__ == "builtins":
            return code(self.mocks.error("ValueError" if kind in (Exception, BaseException) else kind.__name__))
        if (parser := syntax_trees.parser_of(kind)) and (examples := syntax_trees.examples(kind, parser)):
            source, path = pick(examples)
            # The code may look for a name of its own.
            names, word = (
                re.findall(r"\b(?:x|print|run|os|path|item)\b", source),
                pick(shape.tokens or self.catalog.tokens or ["x"]),
            )
            source = (
                source.replace(pick(names), word)
                if names and word.isidentifier() and self.random.random() < 0.4
                else source
            )
            return form(f"{self.names.of_module(parser.__name__)}.parse({{}}){path}", "fixed", const(source))
        known_values = SAMPLE_VALUES.get(self.names.spelling(kind) or "")
        return code(pick(known_values)) if known_values else None

    def _container(self, kind: type, arguments: tuple[Any, ...], shape: Shape, depth: int) -> Node | None:
        first = arguments[0] if arguments else EMPTY
        if kind is collections.abc.Callable or kind is types.FunctionType:  # type: ignore[comparison-overlap]
            arity = len(first) if isinstance(first, list) else None
            return self.mocks.function(shape, depth, arity, arguments[-1] if arguments else EMPTY)
        if kind is type:
            own = self.catalog.subclasses(first) if isinstance(first, type) else []
            if own:
                return code(self.random.choice(own))
            guesses = ["type", *(guess for guess in shape.merged().guesses if guess == "record")]
            return self.guessed(self.random.choice(guesses), Shape("cls"), depth)
        if issubclass(kind, dict) and hasattr(kind, "__total__"):
            fields = kind.__annotations__.items()
            return dict_of((const(key), self.of_type(own, shape.known("key", key), depth + 1)) for key, own in fields)
        if kind.__module__ not in ("builtins", "collections", "collections.abc", "typing"):
            return None
        if issubclass(kind, collections.abc.Mapping):
            mapping = self.mapping(shape, depth, arguments if len(arguments) == 2 else (EMPTY, EMPTY))
            is_special = kind.__name__ in ("OrderedDict", "Counter")
            return form(f"collections.{kind.__name__}({{}})", "same", mapping) if is_special else mapping
        if kind is tuple and arguments and ... not in arguments:
            kids = [self.of_type(own, shape.known("key", at), depth + 1) for at, own in enumerate(arguments)]
            return Node("tuple", None, tuple(kids))
        if not issubclass(kind, (collections.abc.Iterable, collections.abc.Sized)):
            return None
        if inspect.isabstract(kind) and first is EMPTY and issubclass(str, kind) and self.random.random() < 0.35:
            return const(self.text(shape))
        literal = "tuple" if kind is tuple else "set" if issubclass(kind, collections.abc.Set) else "list"
        items = self.sequence(literal, shape, depth, first)
        wrapper = "iter" if issubclass(kind, collections.abc.Iterator) else WRAPPERS.get(kind)
        return form(f"{wrapper}({{}})", "same", items) if wrapper else items

    def instance(self, kind: type, shape: Shape, depth: int, exactly: bool = False) -> Node:
        pick, own = self.random.choice, self.names.spelling(kind)
        if issubclass(kind, enum.Enum) and len(kind):
            return self.observer.literal(pick(list(kind))) or const(None)
        if own in self.mixins:
            self.context.append(any_record(self.random, self.mixins, base=own or ""))
            return value_of(self.context[-1], self.random)
        related, given = self.catalog.subclasses(kind), self.of_project(kind, depth) if depth <= MAX_DEPTH else []
        # A library's base class may want a database or a request, which only the project's way gives it.
        is_plain = all(base.__module__ == kind.__module__ for base in kind.__mro__[:-1]) or hasattr(
            kind, "__class_getitem__"
        )
        if given and (not related or self.random.random() < (0.5 if is_plain else 1)):
            return pick(given)()
        is_foreign = own not in self.catalog.classes and not related
        spelling = own if own and (exactly and own in related or is_foreign) else pick(related) if related else None
        is_unbuildable = getattr(kind, "_is_protocol", False) or depth > MAX_DEPTH + 1
        if not spelling or is_unbuildable or (is_foreign and self.random.random() < 0.6):
            return self.doubles.stub(shape, depth, kind) if depth <= MAX_DEPTH else const(None)
        is_other = not exactly and kind.__module__ != self.catalog.module.name
        if (
            is_other
            and self.random.random() < (1 - self.reliability(self.names.value(spelling))) ** 3 + 0.2 * self.is_stuck
        ):
            return self.doubles.stub(shape, depth, kind)
        kind, earlier = self.names.value(spelling), self.pool.get(spelling, [])
        # Such as a class for headers, which takes what `dict` takes.
        if issubclass(kind, collections.abc.Mapping) and not inspect.isfunction(kind.__init__) and not exactly:
            return form(f"{spelling}({{}})", "same", self.mapping(shape, depth, (str, str)))
        factories = [own for own in self.catalog.factories(kind) if self.random.random() < self.reliability(own.key)]
        return self.one_of(
            (
                4,
                lambda: self.call(
                    Member(spelling or "", spelling or "", CALL, 1), code(spelling or ""), depth + 1, shape
                ),
            ),
            (2 * bool(factories), lambda: self.call(pick(factories), code(spelling or ""), depth + 1)),
            (5 * bool(earlier), lambda: pick(earlier)),
        )

    @staticmethod
    @functools.lru_cache(maxsize=5000)
    def argument_shape(shape: Shape, built: Shape | None) -> Shape:
        """Of a constructor's parameter, with what the code does with that part of the object that is `built`."""
        parts = built.merged().parts if built else {}
        if not (built and shape.name and built.merged().names("attribute")):
            return shape
        whole = joined(
            shape.name, built.known("attribute", shape.name), built.known("attribute", f"_{shape.name}"), shape
        )
        whole.annotation, whole.is_field, whole.refers_to = shape.annotation, shape.is_field, shape.refers_to
        # `text_lines` or `text_parts` is likely to be `text` split up.
        for ending, separator in [("lines", "\n"), ("parts", " "), ("words", " ")]:
            if pieces := parts.get(("attribute", f"{shape.name}_{ending}")):
                whole.part("attribute", "split").calls.append((separator, pieces))
        return whole

    def call(self, member: Member, receiver: Node, depth: int = 0, built: Shape | None = None) -> Node:
        signature = self.catalog.signature(member.key)
        if signature is None:
            signature = [Parameter("", True, Shape("", self.catalog.tokens))] * member.arity
        optional = sum(not own.is_required for own in signature) or 1
        share = self.random.choice([0, 0.5, 1, 2.5]) / max(optional, 2) / (1 + depth / 2)
        share *= 0.3 if self.is_careful and depth else 1
        pairs = []
        for parameter in signature:
            if self.is_plain:
                count = int(parameter.is_required or parameter.is_usual)
            elif parameter.label.startswith("*"):
                count = self.random.choice([0, 1, 2])
            else:
                count = parameter.is_required or self.random.random() < (0.93 if parameter.is_usual else share)
            shape = self.argument_shape(parameter.shape, built)
            pairs += [(parameter.label, self.make(shape, depth)) for _ in range(count)]
        # Two objects are mostly compared or combined with their like.
        is_binary = member.form.count("{") == 2 and " {1}" in member.form and "=" not in member.form.split()
        if is_binary and pairs and self.random.random() < 0.7:
            with contextlib.suppress(Exception):
                kind = self.names.value(member.key.rpartition(".")[0])
                pairs[0] = pairs[0][0], self.instance(kind, Shape(), depth + 1)
        labels = tuple(label for label, _ in pairs)
        head = Call(member.key, labels, member.form, member.subject, member.is_statement, member.layout)
        return Node("call", head, (receiver, *(node for _, node in pairs)))

    def item_shape(self, shape: Shape) -> Shape:
        """Of a container's items, with the type that its annotation gives them."""
        item, waiting = shape.known("item"), [shape.annotation]
        for annotation in waiting:
            arguments = typing.get_args(annotation)
            if typing.get_origin(annotation) in UNIONS:
                waiting += arguments
            elif len(arguments) == 1 or arguments[1:] == (...,):
                return item.typed(arguments[0])
        return item
