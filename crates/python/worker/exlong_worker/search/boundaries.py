"""The calls by which the module under test leaves its own code, and the patches that stand in for them."""

from __future__ import annotations

import functools
import inspect
import os
import pathlib
import re
import sys
import types
from collections.abc import Iterator, Sequence
from typing import Any

from ..results import Violation
from ..source.module import plain_members
from ..source.syntax import snake_case
from .home_paths import moved_constant
from .members import function_in
from .program import CHDIR, HOME, Answers, Node, const
from .tracing import Frame
from .values.builder import ValueBuilder
from .values.shapes import EMPTY, Handler, Site

# Of the standard library's functions on files, only these are patched. They change nothing, and pytest does without.
QUERIES = re.compile(
    r"exists|lexists|isfile|isdir|islink|ismount|getsize|get[acm]time|access|listdir|readlink|statvfs|i?glob|walk"
)
OUTSIDE = {"open", "Popen", "urlopen", "socket", "environ", "getenv", "stdin", "import_module", "makedirs", "mkdir"}
OUTSIDE |= {"exists", "isfile", "isdir", "listdir", "glob", "stat", "system", "check_output", "read_text", "connect"}
MAX_FOLLOWED = 80


def _names_of(body: types.CodeType) -> Iterator[str]:
    yield from body.co_names
    for constant in body.co_consts:
        yield from _names_of(constant) if isinstance(constant, types.CodeType) else ()


def _is_hook(function: Any) -> bool:
    """Whether it is there only for a subclass to replace."""
    return bool(function) and function.__code__.co_names[:1] in (("NotImplementedError",), ("NotImplemented",))


def _patch(site: Site, target: str) -> Node:
    is_async = inspect.iscoroutinefunction(function_in(site.function)) or site.result.is_awaited
    answers = Node("answers", Answers(site.name, (), is_async))
    return Node("patch", target, (Node("let", f"fake_{snake_case(site.name)}", (answers,)),))


class Boundaries:
    def __init__(self, builder: ValueBuilder) -> None:
        self.doubles, self.catalog, self.random = builder.doubles, builder.catalog, builder.random
        self.project, self.module = self.catalog.project, self.catalog.module.name

    def sites(self, line: int) -> list[Site]:
        usage = self.catalog.usage(self.module)
        return usage.sites.get(line, []) if usage else []

    def instead_of(self, violation: Violation, trail: Sequence[Frame], steps: Sequence[Node]) -> Node | None:
        """A step that keeps the code from doing it. The run that follows shows whether it does."""
        path = violation.path
        if violation.code == "leaked_state":
            # Pytest restores a variable that the test has set, and not one that it has only found unset.
            step = Node("env", path.removeprefix("$"), (const(""),))
            return None if step in steps or not step.head.isidentifier() else step
        is_home, is_relative = path.startswith("~/"), bool(path) and not path.startswith(("/", "~", "$", "../", "your"))
        moves = [*self._moved_constants(path), *[HOME] * is_home, *[CHDIR] * is_relative]
        moves = [step for step in moves if step not in steps]
        if moves and (is_relative or self.random.random() < 0.8):
            return moves[0]
        is_reading = violation.code == "outside_input"
        patch = self.around(trail, steps, is_forced=True, of_library=is_reading or not path)
        return patch or next(iter(moves), None) or (self._inherited_query(trail, steps) if is_reading else None)

    def _inherited_query(self, trail: Sequence[Frame], steps: Sequence[Node]) -> Node | None:
        """For a base class of the module's that looks at the machine as it is built."""
        owners = trail[0].owner.__mro__ if trail and trail[0].owner else ()
        if all(own.__module__ != self.module for own in owners):
            return None
        usage, line = next(((own, f.line) for f in reversed(trail) if (own := self.catalog.usage(f.module))), (None, 0))
        for site in filter(self.is_query, usage.sites.get(line, []) if usage else []):
            if all(step.head != site.spelt for step in steps):
                return _patch(site, site.spelt)
        return None

    def _moved_constants(self, shown: str) -> Iterator[Node]:
        for name, value in plain_members(self.catalog.target).items() if shown else ():
            is_path = (
                isinstance(value, pathlib.Path) or type(value) is str and re.fullmatch(r"[\w.~-]*[/.][\w./-]+", value)
            )
            own = self.project.shown(os.path.abspath(os.path.expanduser(value))) if is_path else None
            if own and not name.startswith("__") and (shown == own or shown.startswith(f"{own}/")):
                yield moved_constant(f"{self.module}.{name}", value, os.path.basename(own) if shown == own else "")

    def around(
        self, trail: Sequence[Frame], steps: Sequence[Node], is_forced: bool = False, of_library: bool = False
    ) -> Node | None:
        """A patch for the last call by which the run left the module. Unless it `is_forced`, some are not worth one."""
        for at in reversed([at for at, frame in enumerate(trail) if frame.module == self.module]):
            inner = trail[at + 1] if at + 1 < len(trail) else None
            for site in self._candidates(trail[at].line, inner):
                site = self._resolved(site, inner)
                function = function_in(site.function)
                is_fit = is_forced or site.spelt.startswith(("self.", "super.")) or self.reaches_outside(site)
                if self._is_foreign(site.function) and not (is_forced and self._may_patch_foreign(site, of_library)):
                    continue
                if (is_fit or _is_hook(function)) and (step := self.patch(site, steps, inner)):
                    return step
        return None

    def _candidates(self, line: int, inner: Frame | None) -> list[Site]:
        """A decorator's wrapper has another name than what was called, and a built-in function leaves no frame."""
        sites = self.sites(line)
        is_new = inner and inner.name in ("__init__", "__new__", "__call__")
        named = [own for own in sites if inner and own.name == inner.name]
        made = [own for own in sites if is_new and isinstance(own.function, type) and own.function is not EMPTY]
        return named or made or [own for own in reversed(sites) if own.function is not EMPTY]

    @staticmethod
    def _resolved(site: Site, inner: Frame | None) -> Site:
        """The run shows what a method of some other object was."""
        is_known = site.function is EMPTY and inner and inner.owner and inner.name == site.name
        return (
            site._replace(function=inspect.getattr_static(inner.owner, site.name, EMPTY))
            if inner and is_known
            else site
        )

    def _is_foreign(self, function: Any) -> bool:
        home = sys.modules.get(getattr(function_in(function) or function, "__module__", ""))
        return not self.project.owns(getattr(home, "__file__", None))

    @staticmethod
    def _may_patch_foreign(site: Site, of_library: bool) -> bool:
        if site.function is open:
            return not re.search("[wax+]", str(site.arguments[1:2])) and of_library
        home = getattr(site.function, "__module__", None) or ""
        is_files = re.match(r"(os|posix|genericpath|posixpath|shutil|pathlib|glob|io|builtins|tempfile)\b", home)
        is_query = QUERIES.fullmatch(site.name) or home == "posix" and re.match("fork|exec|spawn|kill|wait", site.name)
        return bool(of_library and (is_query or not is_files) and site.spelt and not site.spelt.startswith("self."))

    def _target(self, site: Site, inner: Frame | None) -> str:
        first, *rest = site.spelt.split(".")
        function = function_in(site.function)
        if function and self.catalog.line_of(function) and not _is_hook(function) or site.name.startswith("__"):
            return ""
        if isinstance(site.function, type) and site.function.__module__ == self.module:
            return ""
        if first in ("self", "cls", "super") and len(rest) == 1 and isinstance(site.owner, type):
            bases = site.owner.__mro__[first == "super" :]
            holder: Any = next((own for own in bases if first != "super" or site.name in vars(own)), None)
        elif first in vars(self.catalog.target) or site.function is open:
            holder = self.catalog.target
            for name in [first, *rest][:-1]:
                holder = inspect.getattr_static(holder, name, None)
        else:
            holder = inner and inner.name == site.name and inner.owner
        if isinstance(holder, types.ModuleType):
            return f"{'os.path' if holder is os.path else holder.__name__}.{site.name}"
        kind = holder if isinstance(holder, type) else type(holder)
        is_named = not self._is_foreign(kind) and "<" not in kind.__qualname__ and hasattr(kind, site.name)
        return f"{kind.__module__}.{kind.__qualname__}.{site.name}" if is_named else ""

    def patch(self, site: Site, steps: Sequence[Node], inner: Frame | None = None) -> Node | None:
        target = self._target(site, inner)
        if not target or any(step.head == target for step in steps):
            return None
        return _patch(site, target)

    def failing(self, site: Site, line: int, handler: Handler, steps: Sequence[Node]) -> Node | None:
        """A patch that raises. A plain function fails for its input, which is what a test should give it."""
        is_special = handler.kind.__module__ != "builtins" and not self._is_foreign(site.function)
        step = self.patch(site, steps) if is_special or self.reaches_outside(site) else None
        error = self.doubles.error(site, handler)
        if not (step and error):
            return None
        let = step.kids[0]
        answers = self.doubles.with_answer(let.kids[0], (self.module, line), error)
        return answers and step._replace(kids=(let._replace(kids=(answers,)),))

    def is_query(self, site: Site) -> bool:
        return bool(QUERIES.fullmatch(site.name)) and site.spelt.startswith(("os.", "glob."))

    def reaches_outside(self, site: Site) -> bool:
        """Whether it is the project's, and its result may depend on more than its arguments."""
        if site.function is EMPTY or self._is_foreign(site.function):
            return False
        return _reaches_outside(site.function, site.owner, self.project.owns)


@functools.lru_cache(maxsize=2000)
def _followed(function: Any, owner: Any) -> tuple[frozenset[str], list[tuple[Any, Any]]]:
    """The names that it uses, and the functions that these may stand for, each with its class."""
    names = frozenset(_names_of(function.__code__))
    values = [function.__globals__[name] for name in sorted(names) if name in function.__globals__]
    values += [vars(own).get(name) for own in values if type(own) is types.ModuleType for name in sorted(names)]
    kinds = [owner, *(own if isinstance(own, type) else type(own) for own in values)]
    kinds = [own for own in dict.fromkeys(kinds) if isinstance(own, type) and own.__module__ != "builtins"]
    methods = [(inspect.getattr_static(own, name, None), own) for own in kinds for name in ["__init__", *sorted(names)]]
    pairs = [*((own, None) for own in values), *methods]
    return names, [(found, kind) for own, kind in pairs if (found := function_in(own))]


def _reaches_outside(callee: Any, owner: Any, is_own: Any) -> bool:
    start = (inspect.getattr_static(callee, "__init__"), callee) if isinstance(callee, type) else (callee, owner)
    waiting = [(function, start[1]) for function in [function_in(start[0])] if function]
    for pair in waiting:
        names, following = _followed(*pair)
        if names & OUTSIDE:
            return True
        new = [own for own in dict.fromkeys(following) if own not in waiting and is_own(own[0].__code__.co_filename)]
        waiting += new[: MAX_FOLLOWED - len(waiting)]
    return False
