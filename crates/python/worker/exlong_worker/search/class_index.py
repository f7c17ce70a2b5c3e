"""Which of the project's classes an untyped value is likely to have, from the attributes that the code uses."""

from __future__ import annotations

import ast
import contextlib
import dis
import functools
import importlib
import re
import sys
import types
from collections.abc import Collection, Iterator
from pathlib import Path

from ..execution import fork
from ..isolation.guard import Guard
from ..project.scratch_copy import Project
from ..source.module import Module, plain_members, read_source
from ..source.syntax import dotted, snake_case

STORE = dis.opmap["STORE_ATTR"]
BUILT_IN = frozenset(name for kind in (str, bytes, dict, list, set, int) for name in dir(kind))
DEFINITION = re.compile(rb"(?m)^class (\w+)|^[ \t]+(?:(?:async )?def (\w+)|(?:self\.)?(\w+) = )")
MAX_CANDIDATES = 8
MAX_IMPORTS = 4
MANY = 150


def _is_named(kind: str, name: str) -> bool:
    """As `DataLoader` is by `loader`, and `Task` by `original_task`."""
    words, own = snake_case(kind).split("_"), snake_case(name).split("_")
    return len(name) > 2 and (words[-len(own) :] == own or own[-len(words) :] == words)


@functools.cache
def _own_attributes(kind: type) -> frozenset[str]:
    fields = vars(kind).get("__annotations__")
    names = {*vars(kind), *(fields if type(fields) is dict else ())}
    for code in (own.__code__ for own in vars(kind).values() if type(own) is types.FunctionType):
        pairs = zip(code.co_code[::2], code.co_code[1::2]) if STORE in code.co_code else ()
        names.update(code.co_names[at] for operation, at in pairs if operation == STORE and at < len(code.co_names))
    return frozenset(names)


@functools.cache
def attributes(kind: type) -> frozenset[str]:
    """Those of the class, and those that its methods set."""
    return frozenset().union(*map(_own_attributes, kind.__mro__))


class ClassIndex:
    def __init__(self, classes: Collection[type], module: Module) -> None:
        self.classes = list(classes)
        members = plain_members(sys.modules[module.name]).values()
        homes = {module.name, *(getattr(own, "__module__", None) for own in members if callable(own))}
        self.near = [own for own in classes if len(classes) < MANY or own.__module__ in homes] or self.classes
        """Those that the module under test may well be given."""
        for kind in classes:
            attributes(kind)

    @functools.cache  # noqa: B019
    def having(self, wanted: frozenset[str], name: str = "") -> list[type]:
        """Those with most of these attributes, the likeliest first."""
        shares = {kind: len(wanted & attributes(kind)) / len(wanted) for kind in self.classes if wanted}
        least = max((0.6 if len(self.classes) < MANY else 0.85) * max(shares.values(), default=0), 0.4)
        found = [kind for kind, share in shares.items() if share >= least]
        if len(found) > MAX_CANDIDATES:
            found = [kind for kind in found if kind in self.near or shares.get(kind.__base__, 0) < shares[kind]]  # type: ignore[arg-type]
        found.sort(key=lambda kind: (-shares[kind] - self._likeness(kind, name), len(kind.__mro__)))
        named = [kind for kind in found if _is_named(kind.__name__, name)]
        return found if len(self.classes) < MANY else (named or found)[:MAX_CANDIDATES]

    @staticmethod
    def _likeness(kind: type, name: str) -> float:
        return 0.4 * _is_named(kind.__name__, name) + 0.1 * (snake_case(kind.__name__) == snake_case(name))

    @functools.cache  # noqa: B019
    def named(self, name: str) -> list[type]:
        found = [
            kind for kind in self.classes if _is_named(kind.__name__, name) and not issubclass(kind, BaseException)
        ]
        return sorted(found, key=lambda kind: -self._likeness(kind, name))[:2]

    def spec_for(self, wanted: frozenset[str], name: str) -> type | None:
        """The class that the value is sure enough to have for a mock to take it as its spec."""
        found = self.having(wanted, name) if wanted else self.named(name)
        if not found or not wanted:
            return next(iter(found), None)
        share = len(wanted & attributes(found[0])) / len(wanted)
        is_telling = len(wanted) > 1 or "_" in min(wanted).strip("_")
        return found[0] if _is_named(found[0].__name__, name) or (share >= 0.75 and is_telling) else None

    @functools.cache  # noqa: B019
    def may_have(self, kind: type, name: str) -> bool:
        family = [kind, *(own for own in self.classes if kind in own.__mro__)]
        return any(name in attributes(own) or "__getattr__" in attributes(own) for own in family)


def _uses(project: Project, module: Module) -> dict[str, set[str]]:
    """By the name of a variable or of an attribute of `self`, the attributes that no built-in class has."""
    found: dict[str, set[str]] = {}
    known = {"self", "cls", *vars(sys.modules[module.name])}
    for node in ast.walk(module.tree):
        if isinstance(node, ast.Attribute) and node.attr not in BUILT_IN and (holder := dotted(node.value)):
            name = holder.removeprefix("self.")
            if "." not in name and holder not in known:
                found.setdefault(name.strip("_"), set()).add(node.attr)
    ours = [own for own in plain_members(sys.modules[module.name]).values() if isinstance(own, type)]
    homes = [base.__module__ for own in ours if own.__module__ == module.name for base in own.__mro__]
    for file in (
        getattr(sys.modules.get(home), "__file__", "") for home in dict.fromkeys(homes) if home != module.name
    ):
        inherited = re.findall(r"\bself\._*(\w+)\.(\w+)\(", read_source(file)) if project.owns(file) else []
        for name, method in (pair for pair in inherited if pair[1] not in BUILT_IN):
            found.setdefault(name, set()).add(method)
    return found


def _definitions(path: Path) -> Iterator[tuple[str, set[str]]]:
    name, members = "", set[str]()
    for kind, method, attribute in [*DEFINITION.findall(path.read_bytes()), (b"end", b"", b"")]:
        if kind:
            yield from [(name, members)] * bool(name)
            name, members = kind.decode(), set()
        members.add((method or attribute).decode())


def _collaborators(project: Project, module: Module) -> list[str]:
    """The modules of its package that define what it is given, if nothing that is imported does."""
    loaded = project.own_modules()
    classes = [own for home in loaded for own in plain_members(home).values() if isinstance(own, type)]

    def fit(kind: str, members: Collection[str], name: str, wanted: set[str]) -> float:
        count, is_named = sum(own in members for own in wanted), _is_named(kind, name)
        is_likely = count >= 0.5 * len(wanted) if is_named else count >= max(0.75 * len(wanted), 2)
        return is_likely * (count / len(wanted) + 0.4 * is_named)

    uses = _uses(project, module)
    best = {
        name: (max((fit(own.__name__, attributes(own), name, wanted) for own in classes), default=0.0), "")
        for name, wanted in uses.items()
    }
    lacking = [name for name in uses if best[name][0] < 1]
    package = project.import_root(module.path) / module.name.partition(".")[0]
    files = {str(own.__file__) for own in loaded}
    for path in sorted(package.rglob("*.py")) if lacking else []:
        is_apart = re.search(r"(^|/)(tests?|migrations|_?vendor|__main__\.py)(/|$)", str(path.relative_to(package)))
        for kind, members in [] if is_apart or str(path) in files or project.is_test(path) else _definitions(path):
            for name in lacking:
                if (own := fit(kind, members, name, uses[name])) > best[name][0]:
                    best[name] = own, project.module_name(path)
    ranked = sorted(best, key=lambda name: -len(uses[name]))
    return list(dict.fromkeys(best[name][1] for name in ranked if best[name][1]))[:MAX_IMPORTS]


def import_collaborators(project: Project, module: Module, guard: Guard) -> None:
    """Each is first tried in a fork, since importing it may fail, or do what no test may."""

    def try_each(emit: fork.Emit) -> None:
        for name in names:
            count = len(guard.import_effects)
            with contextlib.suppress(Exception, SystemExit):
                importlib.import_module(name)
                if guard.import_effects[count:] or guard.deferred.has_busy_thread():
                    return
                emit(name)

    names = _collaborators(project, module)
    for name in fork.emitted(try_each, project.test_timeout) if names else []:
        with contextlib.suppress(Exception, SystemExit):
            importlib.import_module(name)
