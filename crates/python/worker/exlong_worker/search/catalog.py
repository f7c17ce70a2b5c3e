"""What can be called in the imported project, and with what."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import enum
import functools
import inspect
import re
import sys
import types
import typing
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Callable

from ..source.module import plain_members, read_source
from ..source.syntax import top_level
from .class_index import ClassIndex
from .members import CALL, FORMS, STATEMENT_FORMS, Entry, Member, Parameter, arity_of, awaited, entered, function_in
from .namespace import Names
from .program import Node, Place
from .values.shapes import EMPTY, Shape, joined
from .values.texts import content_of
from .values.usage import UsageAnalysis, tokens_in

if TYPE_CHECKING:
    from .frameworks import Framework

Kind = inspect.Parameter
MAX_TABLE_ITEMS = 20
MAX_SUBCLASSES = 8
FEW_MEMBERS = 15


class Catalog:
    def __init__(self, names: Names, frameworks: Sequence[Framework], run: Callable[[Node], object]) -> None:
        self.frameworks, self.run = frameworks, run
        self.fixtures: dict[str, type] = {}
        """Those that a test may take, each with the class that its value was seen to have."""
        self.header_fixtures: list[str] = []
        """Those that hold a user's credentials, as the headers of a request."""
        self.users: list[Node] = []
        """References to users that a test may create, the most ordinary first."""
        self.written: set[str] = set()
        """The strings that people wrote in the project's tests and examples."""
        self.unusable: dict[str, str] = {}
        """What each of the others does that no test may."""
        self.makers: dict[type, list[Entry]] = {}
        """The project's own ways to get an instance."""
        self.producers: dict[type, list[Entry]] = {}
        """The methods of other classes from which users get an instance, as they get a job from a scheduler."""
        self.preparations: list[Entry] = []
        """What may come before an action, and change its outcome."""
        self.prerequisites: list[Entry] = []
        """The requests among those that may give an id or a token that the code under test needs."""
        self.inspections: list[Entry] = []
        """What may come after one, and show its effect."""
        self.names, self.project, self.module = names, names.project, names.module
        self.target = sys.modules[self.module.name]
        self.usages: dict[str, UsageAnalysis] = {}
        self.signatures: dict[str, list[Parameter] | None] = {}
        self.member_lists: dict[type, list[Member]] = {}
        values = {spelling: names.value(spelling) for spelling in list(names.spellings.values())}
        classes = {name: value for name, value in values.items() if isinstance(value, type)}
        self.classes = {name: kind for name, kind in classes.items() if not name.startswith("Frozen")}
        self.functions = {name: value for name, value in values.items() if not isinstance(value, type)}
        self.tokens = tokens_in(self.module.tree)
        self.patterns = [value for value in plain_members(self.target).values() if isinstance(value, re.Pattern)]
        members = (value for module in names.modules for value in vars(module).values())
        self.knows_records = any(own is dataclasses.fields or own is dataclasses.is_dataclass for own in members)
        self.index, self.answer_shapes = (
            ClassIndex(self.classes.values(), self.module),
            dict[tuple[str, str, Place], Shape](),
        )
        self.reached: dict[Member, set[int]] = {}
        """For a method, where the module's methods start that it may call."""
        self.entries = list(self._entries())

    def usage(self, module: str) -> UsageAnalysis | None:
        own = sys.modules.get(module)
        if module not in self.usages and own and self.project.owns(getattr(own, "__file__", None)):
            tree = ast.parse(read_source(own.__file__ or ""))
            self.usages[module] = UsageAnalysis(tree, plain_members(own), self._parameter_of)
        return self.usages.get(module)

    def _parameter_of(self, function: Any, place: int | str) -> Shape | None:
        function = entered(function)
        shapes = self.shapes(function_in(function))
        names = [name for name in shapes if name != "self" and (name != "cls" or not isinstance(function, classmethod))]
        return shapes.get(place if isinstance(place, str) else names[place] if place < len(names) else "")

    def shapes(self, function: Any) -> dict[str, Shape]:
        """By parameter, with their annotations."""
        usage = self.usage(function.__globals__.get("__name__", "")) if function else None
        shapes = usage.parameters.get(function.__code__.co_firstlineno, {}) if usage else {}
        for name, shape in shapes.items():
            if shape.annotation is EMPTY:
                shape.annotation = self.resolved(self.annotations(function).get(name, EMPTY), function.__globals__)
        return shapes

    @staticmethod
    def annotations(value: Any) -> dict[str, Any]:
        try:
            return dict(value.__annotations__)
        except Exception:
            return {}

    def resolved(self, annotation: Any, namespace: dict[str, Any] | None = None) -> Any:
        """An annotation that was given as text may name what is imported only for type checkers."""
        annotation = getattr(annotation, "__forward_arg__", annotation)
        if not isinstance(annotation, str):
            return annotation
        scope = {**vars(typing), **{value.__name__: value for value in self.classes.values()}, **(namespace or {})}
        for text in [annotation, f"Union[{annotation.replace(' | ', ', ')}]"]:
            try:
                return eval(text, scope)
            except Exception:
                continue
        return EMPTY

    def signature(self, key: str) -> list[Parameter] | None:
        if key not in self.signatures:
            try:
                self.signatures[key] = self._signature(key) if key else None
            except (ValueError, TypeError, AttributeError, KeyError):
                self.signatures[key] = None
        return self.signatures[key]

    def _signature(self, key: str) -> list[Parameter]:
        spelling, _, role = key.partition(":")
        if role == "closure":
            (line, arity), usage = map(int, spelling.split()), self.usage(self.module.name)
            shapes = list(usage.parameters[line].items() if usage else [])
            return [Parameter(name, True, shape) for name, shape in shapes[:arity]]
        if role == "attribute":
            owner, _, name = spelling.rpartition(".")
            return [Parameter(name, True, self.attribute_shape(self.names.value(owner), name))]
        if role == "pattern":
            shape = Shape("text")
            shape.annotation, shape.patterns = type(self.names.value(spelling).pattern), [self.names.value(spelling)]
            return [Parameter("string", True, shape)]
        value = self.names.value(spelling)
        return self._parameters(value.fset if role == "setter" else value, bool(role))

    def describe(self, key: str, function: Any) -> None:
        """For one that has no name of its own, such as a fixture's value."""
        with contextlib.suppress(ValueError, TypeError):
            self.signatures[key] = self._parameters(function, False)

    def _parameters(self, value: Any, skips_first: bool) -> list[Parameter]:
        parameters = list(inspect.signature(value).parameters.values())[skips_first:]
        function = function_in(entered(value))
        found = [self._parameter(parameter, value, function) for parameter in parameters]
        if not parameters or parameters[-1].kind is not Kind.VAR_KEYWORD:
            return found
        keywords = found.pop().shape.merged()
        names = [name for name in keywords.names("key") if str(name).isidentifier()]
        found += [Parameter(f"{name}=", False, keywords.known("key", name)) for name in names]
        bases = [base for base in getattr(value, "__mro__", ()) if "__init__" in vars(base)][1:2]
        inherited = [own for base in bases for own in self.signature(self.names.spelling(base) or "") or []]
        given = {own.label.rstrip("=") for own in found}
        extra = [own for own in inherited if own.label.rstrip("=") not in given and own.label[0] != "*"]
        return found + [Parameter(own.label.rstrip("=") + "=", False, own.shape) for own in extra]

    def _parameter(self, parameter: inspect.Parameter, owner: Any, function: Any) -> Parameter:
        name, default = parameter.name, parameter.default
        shape = Shape(name, self.tokens if not self.shapes(function) else ())
        own = self.shapes(function).get(name)
        shape.link(own.part("item") if own and parameter.kind is Kind.VAR_POSITIONAL else own)
        home = sys.modules.get(getattr(owner, "__module__", ""))
        shape.annotation = self.resolved(parameter.annotation, getattr(home, "__dict__", {}))
        # A name that is imported only for type checkers may be `None` otherwise.
        if parameter.annotation is None:
            shape.annotation = next((own for own in self.classes.values() if own.__name__.lower() == name), EMPTY)
        usage = self.usage(owner.__module__) if isinstance(owner, type) and not own else None
        if usage and owner.__name__ in usage.instances:
            shape.link(usage.instances[owner.__name__].parts.get(("attribute", name)))
        # A base class stores what its subclasses use.
        if isinstance(owner, type):
            for attribute in dict.fromkeys(own.merged().stored_as if own else []):
                shape.links.insert(0, functools.partial(self.attribute_shape, owner, attribute))
        if default is not EMPTY and default is not None:
            shape.types += [] if type(default) is object or type(default).__name__[0] == "_" else [type(default)] * 3
            shape.constants += [not default] if isinstance(default, bool) else []
        if parameter.kind is Kind.VAR_POSITIONAL:
            return Parameter(f"*{name}", False, shape)
        is_named = parameter.kind is Kind.KEYWORD_ONLY or default is not EMPTY
        label = name + "=" * (is_named and parameter.kind is not Kind.POSITIONAL_ONLY)
        return Parameter(label, default is EMPTY, shape)

    @functools.cache  # noqa: B019
    def attribute_shape(self, kind: type, name: str) -> Shape:
        """From the methods of the class and of its bases."""
        usages = [(self.usage(base.__module__), base.__name__) for base in kind.__mro__]
        shapes = [usage.instances[own] for usage, own in usages if usage and own in usage.instances]
        return joined(name, *(shape.parts.get(("attribute", name)) for shape in shapes))

    @functools.cache  # noqa: B019
    def state_of(self, kind: type) -> dict[str, Shape]:
        """The attributes of an instance that the module reads, and that a test can set."""
        usage, found = self.usage(self.module.name), {}
        bases = [own.__name__ for own in kind.__mro__ if own.__module__ == self.module.name]
        for shape in [usage.instances[own] for own in bases if own in usage.instances] if usage else []:
            for name in shape.names("attribute"):
                member = inspect.getattr_static(kind, name, None)
                is_fixed = function_in(member) and not getattr(member, "fset", None) or inspect.isroutine(member)
                found.update({} if is_fixed or name.isupper() else {name: shape.parts["attribute", name]})
        return found

    @functools.cached_property
    def settings(self) -> dict[str, Shape]:
        """By what `monkeypatch` is given, the project's globals on which the module's conditions depend."""
        usage, found = self.usage(self.module.name), {}
        for name, shape in usage.settings.items() if usage else []:
            holder, *rest = [self.target, *name.split(".")]
            for part in rest[:-1]:
                holder = inspect.getattr_static(holder, part, None)
            is_module = isinstance(holder, types.ModuleType)
            home = holder if is_module else sys.modules.get(getattr(holder, "__module__", ""))
            value, whole = inspect.getattr_static(holder, rest[-1], None), shape.merged()
            is_asked = whole.is_tested or whole.constants or whole.names("key")
            if is_asked and not isinstance(holder, type) and self.project.owns(getattr(home, "__file__", None)):
                kind = EMPTY if value is None else type(value) if type(value) in (bool, int, str) else dict
                found[f"{holder.__name__}.{rest[-1]}" if is_module else f"{self.module.name}.{name}"] = shape.typed(
                    kind
                )
        return found

    @functools.cached_property
    def file_content(self) -> Shape:
        """What the module does with the text of any file."""
        usage = self.usage(self.module.name)
        sites = [site for own in usage.sites.values() for site in own] if usage else []
        shapes = [content_of(site.result) for site in sites if "open" in site.name]
        return joined("content", *shapes, *(own.result for own in sites if own.name in ("read", "read_text"))).typed(
            str
        )

    def line_of(self, function: Any) -> int:
        return function.__code__.co_firstlineno if function.__code__.co_filename == str(self.module.path) else 0

    def members(self, kind: type) -> list[Member]:
        """What can be done with an instance, as far as the project's code or a public base class provides it."""
        if kind not in self.member_lists:
            spelling, found = self.names.spelling(kind), dict[str, list[Member]]()
            is_ours = kind.__module__ == self.module.name
            for owner in (own for own in reversed(kind.__mro__) if own.__module__ != "enum"):
                for name, member in vars(owner).items():
                    function = function_in(member)
                    is_owned = function and self.project.owns(function.__code__.co_filename)
                    is_public = is_owned and name.endswith("__") or (is_owned or is_ours) and name[0] != "_"
                    is_wanted = function and (self.line_of(function) or is_public)
                    found[name] = list(self._uses(spelling, owner, name, member, function)) if is_wanted else []
            self.member_lists[kind] = [member for own in found.values() for member in own]
        return self.member_lists[kind]

    def _uses(self, spelling: str | None, owner: type, name: str, member: Any, function: Any) -> Iterator[Member]:
        subject, line, key = (
            f"{owner.__name__}.{name}",
            self.line_of(function),
            f"{spelling}.{name}" if spelling else "",
        )
        arity = arity_of(function, not isinstance(member, staticmethod))
        method = awaited(f"{{0}}.{name}({{arguments}})", member)
        if isinstance(member, (classmethod, staticmethod)):
            if not name.endswith("__"):
                yield Member(subject, key, method, arity, line=line)
        elif name.startswith("__") and name.endswith("__"):
            template = FORMS.get(name[2:-2]) or STATEMENT_FORMS.get(name[2:-2])
            needs = template and sum(f"{{{n}}}" in template for n in (1, 2))
            key = key and f"{key}:method" if template == CALL or needs == arity else ""
            if template:
                count = arity if template == CALL else needs or 0
                yield Member(subject, key, template, count, name[2:-2] in STATEMENT_FORMS, line)
        elif callable(member):
            yield Member(subject, key and f"{key}:method", method, arity, line=line)
        else:
            yield Member(subject, "", f"{{0}}.{name}", line=line)
            if getattr(member, "fset", None):
                yield Member(subject, key and f"{key}:setter", f"{{0}}.{name} = {{1}}", 1, True, line)
            if getattr(member, "fdel", None):
                yield Member(subject, "", f"del {{0}}.{name}", 0, True, line)

    def _entries(self) -> Iterator[Entry]:
        for spelling, value in self.functions.items():
            function = function_in(value)
            if value.__module__ == self.module.name:
                line = self.line_of(function) if function else 0
                subject = value.__name__ if line else spelling.rpartition(".")[2]
                yield Entry(Member(subject, spelling, awaited(CALL, value), line=line), spelling)
            elif function and spelling[0] != "_" and self._calls_into_module(function):
                yield Entry(Member(value.__name__, spelling), spelling)
        ours = [
            kind for kind in self.classes.values() if any(own.__module__ == self.module.name for own in kind.__mro__)
        ]
        spare = sorted((own for own in ours if own.__module__ != self.module.name), key=lambda own: len(vars(own)))
        homes = {own.__name__ for own in self.names.modules if any(map(self._is_ours, vars(own).values()))}
        for spelling, kind in self.classes.items():
            is_ours = kind in ours
            if (
                kind in spare[MAX_SUBCLASSES:]
                or not is_ours
                and homes.isdisjoint(own.__module__ for own in kind.__mro__)
            ):
                continue
            calling = (own for own in self.members(kind) if self._calls_into_module(self._function_of(own)))
            members = self.relevant_members(kind) if is_ours else list(calling)
            if is_ours and not inspect.isabstract(kind) and not issubclass(kind, enum.Enum):
                line = self.line_of(maker) if (maker := function_in(entered(kind))) else 0
                yield Entry(Member(f"{kind.__name__}.__init__", spelling, line=line), spelling)
            for member in members:
                is_static = "{arguments}" in member.form and bool(member.key) and ":" not in member.key
                yield Entry(member, spelling, not is_static)
        for name, spelling, value in self._constants():
            if isinstance(value, re.Pattern) and name[0] != "_":
                yield Entry(Member(name, f"{spelling}:pattern", "{0}.search({arguments})"), spelling)
            elif name[0] != "_" and inspect.isfunction(value):
                yield Entry(Member(name, spelling), spelling)
            elif name[0] != "_" and not isinstance(value, type) and not self._is_plain_instance(name, value):
                members = [member for member in self.members(type(value)) if not member.is_statement]
                yield from (Entry(member._replace(subject=name), spelling) for member in members)

    def _is_plain_instance(self, name: str, value: Any) -> bool:
        """Whether the module has no part in what it does, as with `display = Display()`."""
        call = getattr(top_level(self.module.tree.body).get(name), "value", None)
        is_bare = isinstance(call, ast.Call) and not (call.args or call.keywords)
        return is_bare and all(own.__module__ != self.module.name for own in type(value).__mro__)

    def _is_ours(self, value: Any) -> bool:
        return type(value) is types.FunctionType and bool(self.line_of(value))

    @functools.cache  # noqa: B019
    def relevant_members(self, kind: type) -> list[Member]:
        """Of many that it inherits, those that may lead to the module's code or read its constants."""
        functions = {name: function_in(own) for base in reversed(kind.__mro__) for name, own in vars(base).items()}
        ours = {name for base in kind.__mro__ if base.__module__ == self.module.name for name in vars(base)}
        members, kept = self.members(kind), []
        for member in members:
            start = functions.get(member.subject.rpartition(".")[2])
            called = [start] if start else []
            for function in called:
                found = filter(None, (functions.get(name) for name in function.__code__.co_names if name != "__init__"))
                called += [own for own in found if own not in called]
            self.reached[member] = set(map(self.line_of, called)) - {0}
            is_own = start and self.project.owns(start.__code__.co_filename)
            if not is_own or self.reached[member] or {"getattr", *ours} & set(called[0].__code__.co_names):
                kept.append(member)
        return kept if len(members) - len(kept) > FEW_MEMBERS else members

    def enter_through(self, entries: Sequence[Entry], lines: Sequence[int] = ()) -> None:
        """These take the place of plain calls to their functions, and to those that start on the `lines`."""
        taken = {*lines, *(entry.member.line for entry in entries)} - {0}
        self.entries[:] = [
            *(own for own in self.entries if own.member.layout or own.member.line not in taken),
            *entries,
        ]

    def keep_own_members(self, spelling: str, *passed_over: str) -> None:
        """For a class whose base is a library's, with many methods that are not the project's to test."""
        kind = self.classes[spelling]
        names = tuple(f"{kind.__name__}.{name}" for name in passed_over)
        inherited = {own for own in self.members(kind) if not self.project.owns(self._file_of(own))}
        gone = inherited | {own for own in self.members(kind) if own.subject.startswith(names)}
        self.member_lists[kind] = [own for own in self.members(kind) if own not in gone]
        self.entries[:] = [own for own in self.entries if own.receiver != spelling or own.member not in gone]

    def _file_of(self, member: Member) -> str:
        function = None if member.line else self._function_of(member)
        return function.__code__.co_filename if function else str(self.module.path) * bool(member.line)

    def is_used_by(self, function: Any) -> bool:
        """Whether the function is in the module under test, or names something of it."""
        used = [function.__globals__.get(name) for name in function.__code__.co_names]
        homes = [own.__module__ for own in used if type(own) is types.FunctionType or issubclass(type(own), type)]
        return bool(self.line_of(function)) or self.module.name in homes or any(own is self.target for own in used)

    def requests(self, function: Any) -> list[Shape]:
        """What it reads of a web framework's request, or what its class does."""
        usage = self.usage(function.__globals__.get("__name__", ""))
        owner = usage.instances.get(function.__qualname__.partition(".")[0]) if usage else None
        own = usage.requests.get(function.__code__.co_firstlineno) if usage else None
        return [*filter(None, [own, owner and owner.known("attribute", "request")])]

    def _constants(self) -> Iterator[tuple[str, str, Any]]:
        """Module-level values and what their tables hold, each with its variable and its spelling."""
        for spelling, value in self.names.constants.items():
            name = spelling.rpartition(".")[2]
            yield name, spelling, value
            for key, item in list(value.items())[:MAX_TABLE_ITEMS] if type(value) is dict else []:
                if type(key) is str and key.isidentifier() and id(item) not in self.names.spellings:
                    yield name, f'{spelling}["{key}"]', item

    def _function_of(self, member: Member) -> Any:
        return function_in(self.names.value(member.key.partition(":")[0])) if member.key else None

    def _calls_into_module(self, function: Any) -> bool:
        """Whether a function of another module uses this one's private code, which is best tested through it."""
        if not function:
            return False
        used = [function.__globals__.get(name) for name in function.__code__.co_names]
        return any(map(self._is_ours, used))

    @functools.cache  # noqa: B019
    def subclasses(self, kind: type) -> list[str]:
        """The project's classes that can stand for `kind`."""
        try:
            return [name for name, own in self.classes.items() if issubclass(own, kind) and not inspect.isabstract(own)]
        except TypeError:
            return []

    @functools.cache  # noqa: B019
    def factories(self, kind: type) -> list[Member]:
        """Its public class methods and static methods."""
        members = [member for member in self.members(kind) if not member.is_private and member.key]
        return [member for member in members if ":" not in member.key and "{arguments}" in member.form]
