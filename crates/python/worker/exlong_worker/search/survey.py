"""Runs the project's fixtures to learn what they give, and lets each framework find its ways into the code."""

from __future__ import annotations

import contextlib
import inspect
import re
import threading
from random import Random
from time import monotonic
from typing import Any, Callable

from ..execution import fork
from ..source.module import plain_members
from .executor import CLEAN, Executor, Run
from .frameworks import Source
from .members import CALL, Entry, Member, arity_of, awaited
from .program import LOOP, Node, code, program_of
from .public_ways import drop_side_entries, drop_unrelated_helpers, note_producers
from .values.builder import ValueBuilder

MAX_FIXTURES = 40
FACTORY_TRIES = 4
APP_FACTORIES = ("create_app", "make_app", "get_app", "build_app", "create_application", "get_application")


def _program(value: Node, *set_up: Node) -> Node:
    return program_of([*set_up, Node("step", "result", (value,))])


class Survey:
    def __init__(self, executor: Executor) -> None:
        self.executor, self.catalog, self.host = executor, executor.catalog, executor.host
        self.builder = ValueBuilder(self.catalog, executor.observer, Random(0), {})

    def _fault(self, value: Node) -> str:
        program = _program(value)
        violation = self.executor.violation_of(program, self.executor.project.test_timeout)
        return violation.text if violation else "" if self.executor.run(program).grade == CLEAN else "fails"

    def _usable(self, expressions: list[str], until: float) -> list[str]:
        """Each runs first in a fork and under watch, since it may do what no test may, or end the process."""

        def work(emit: fork.Emit) -> None:
            for text in expressions:
                emit((text, self._fault(code(text))))

        faults = dict(fork.emitted(work, 3 * self.executor.project.test_timeout, until)) if expressions else {}
        self.catalog.unusable.update((text, fault) for text, fault in faults.items() if fault not in ("", "fails"))
        return [text for text, fault in faults.items() if not fault]

    def _look_at(self, value: Node, look: Callable[[Any], object], *set_up: Node) -> Run:
        return self.executor.run(_program(value, *set_up), lambda run: run.error or look(run.result), timeout=5)

    def _offer(self, source: Source, value: Any) -> None:
        for framework in self.executor.frameworks:
            # A project can subclass and proxy anything, and what trips one framework must not stop the search.
            with contextlib.suppress(Exception):
                framework.notice(source, value, self.catalog)

    def _fixture(self, name: str, value: Any) -> None:
        catalog = self.catalog
        catalog.fixtures[name] = type(value)
        self._offer(Source(lambda: name, True), value)
        if isinstance(value, dict) and any(
            re.fullmatch("(?i)authorization|x-.*(key|token)", str(key)) for key in value
        ):
            catalog.header_fixtures.append(name)
        if inspect.isfunction(value):
            catalog.describe(f"{name}:fixture", value)
            catalog.preparations.append(Entry(Member("", f"{name}:fixture", awaited(CALL, value)), name))
            return
        # A helper of the tests' own, such as one that logs in.
        for method, function in vars(type(value)).items() if not catalog.names.spelling(type(value)) else []:
            is_own = inspect.isfunction(function) and catalog.project.owns(function.__code__.co_filename)
            if is_own and method[0] != "_":
                key, form = f"{name}.{method}:fixture", awaited(f"{{0}}.{method}({{arguments}})", function)
                catalog.describe(key, getattr(value, method))
                catalog.preparations.append(Entry(Member("", key, form, arity_of(function, 1)), name))

    def _factory(self, entry: Entry) -> None:
        """Learns what a fixture makes, if it is a function."""
        kinds: list[type] = []
        for _ in range(FACTORY_TRIES):
            if not kinds:
                call = self.builder.call(entry.member, code(entry.receiver), 3)
                self._look_at(call, lambda made: kinds.append(type(made)))
        if kinds and kinds[0].__module__ != "builtins":
            self.catalog.makers.setdefault(kinds[0], []).append(entry)

    def _module_values(self) -> None:
        names = self.executor.names
        for module in names.modules:
            for name, value in plain_members(module).items():
                if type(value).__module__ != "builtins":
                    self._offer(Source(lambda: names.add(module, name, value), False), value)  # noqa: B023

    def run(self, until: float) -> None:
        executor, catalog, threads = self.executor, self.catalog, threading.active_count()
        if self.host.is_always_needed and not self._usable(["None"], until):
            # The checks of each test will say what is wrong with the fixtures that it gets unasked.
            self.host.is_always_needed, self.host.names = False, []
        makers = [
            f"{spelling}()"
            for spelling, value in catalog.functions.items()
            if inspect.isfunction(value) and value.__name__ in APP_FACTORIES and not arity_of(value, 0)
        ]
        for text in self._usable([*self.host.names[:MAX_FIXTURES], *makers], until):
            if monotonic() > until:
                break
            if text in makers:
                self._look_at(code(text), lambda value: self._offer(Source(lambda: text, False), value))  # noqa: B023
            else:
                loop = [LOOP] * ("anyio" in (self.host.async_marks or []))
                self._look_at(code(text), lambda value: self._fixture(text, value), *loop)  # noqa: B023
        for entry in catalog.preparations:
            if entry.member.form.endswith(CALL) and monotonic() < until:
                self._factory(entry)
        self._module_values()
        for framework in executor.frameworks:
            with contextlib.suppress(Exception):
                framework.add_entries(catalog)
        note_producers(catalog)
        drop_side_entries(catalog)
        drop_unrelated_helpers(catalog)
        # A thread does not live on in a fork.
        if self.host.items and threading.active_count() > threads:
            self.host.tear_down()
