"""Runs tests against mutants, each mutant in a process of its own."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from time import monotonic
from typing import Callable, TypeVar

from ..execution import fork
from ..execution.preloading import call_and_import
from ..execution.session import Session, enter, file_of, in_session, with_tests
from ..execution.shortcuts import notice_deadlocks, take_shortcuts
from ..project.scratch_copy import Project
from ..source.module import Module
from .mutants import Mutant
from .patching import ImportOverride, Patcher, clear_caches

T = TypeVar("T")
# In the order in which to try them, each with the seconds that it normally takes.
Tests = Mapping[str, float]
Plan = Sequence[tuple[Mutant, Tests]]
SURVIVED = ""
NEEDS_IMPORT = "<import>"


def allowance(seconds: float) -> tuple[float, float]:
    """A test that takes this much longer than usual, by the clock or on the processor, is taken to have hung."""
    return 3 + 10 * seconds, 0.2 + 5 * seconds


def _first_failure(session: Session, tests: Tests, emit: fork.Emit) -> None:
    """Emits each test before it runs, and `SURVIVED` if all pass."""
    names = list(tests)
    for test, following in zip(names, [*names[1:], None]):
        emit(test)
        if test not in session.items or session.run(test, following, *allowance(tests[test])).failed:
            return
    emit(SURVIVED)


def _killer(work: Callable[[fork.Emit], object], tests: Tests, start_up: float = 0.0) -> str:
    return [next(iter(tests)), *fork.emitted(work, start_up + 1 + allowance(max(tests.values()))[0])][-1]


class _KillCheck:
    """A test that also fails with no mutant, as one may when it runs out of its usual order, kills nothing."""

    def __init__(self, run: Callable[[Mutant | None, Tests], str]) -> None:
        self.run = run
        self.is_sound: dict[str, bool] = {}

    def killer(self, mutant: Mutant, tests: Tests) -> str:
        while tests := {test: seconds for test, seconds in tests.items() if self.is_sound.get(test, True)}:
            killer = self.run(mutant, tests)
            if killer == SURVIVED or killer in self.is_sound:
                return killer
            failing = self.run(None, dict(list(tests.items())[: list(tests).index(killer) + 1]))
            self.is_sound[failing or killer] = failing == SURVIVED
            if failing == SURVIVED:
                return killer
        return SURVIVED


def by_patching(session: Session, module: Module, plan: Plan, until: float) -> Iterator[tuple[int, str]]:
    """Each mutant's number, with the test that kills it, `SURVIVED` or `NEEDS_IMPORT`."""

    def run(mutant: Mutant | None, tests: Tests) -> str:
        with patcher.applied(mutant) if mutant else contextlib.nullcontext():
            return _killer(functools.partial(_first_failure, session, tests), tests)

    take_shortcuts()
    notice_deadlocks()
    session.keep_database()
    with contextlib.suppress(fork.Died):
        first = list(dict.fromkeys(test for _, tests in plan for test in tests if test in session.items))[:3]
        call_and_import(session.project, lambda: len(list(session.run_all(first))), min(until - monotonic(), 5))
    patcher, control = Patcher(module), _KillCheck(run)
    clear_caches(module)
    for mutant, tests in plan:
        if monotonic() > until:
            return
        yield mutant.number, control.killer(mutant, tests) if patcher.swaps_for(mutant) else NEEDS_IMPORT


def files_of(plan: Plan) -> list[str]:
    return sorted({file_of(test) for _, tests in plan for test in tests})


def run_patched(project: Project, module: Module, plan: Plan, until: float) -> list[tuple[int, str]]:
    """`by_patching`, in a session of its own."""

    def work(emit: fork.Emit) -> None:
        with_tests(project, files_of(plan), lambda session: list(map(emit, by_patching(session, module, plan, until))))

    return fork.emitted(work, float("inf"), until + 1) if plan else []


def by_importing(project: Project, module: Module, plan: Plan, until: float) -> dict[int, str]:
    """For mutants that take effect while the module is imported. A mutant that is missing was not tried in time."""

    def with_session(body: Callable[[Session], T]) -> T:
        return in_session(project, files_of(plan), body, "--assert=plain")

    def survey(session: Session) -> tuple[bool, bool, list[str], float]:
        is_imported, start = module.name in sys.modules, monotonic()
        session.keep_database(with_views=False)
        keeps_database = module.name not in sys.modules
        session.collect()
        files = {name: getattr(loaded, "__file__", None) for name, loaded in list(sys.modules.items())}
        others = [name for name, file in files.items() if file and name not in before and not project.owns(file)]
        return is_imported, keeps_database, others, monotonic() - start

    def run(session: Session | None, mutant: Mutant | None, tests: Tests) -> str:
        def work(emit: fork.Emit) -> None:
            def body(session: Session) -> None:
                _first_failure(session.collect(), tests, emit)

            code = mutant.module_code(module) if mutant else None
            ImportOverride(lambda path: code if path == str(module.path) else None)
            with contextlib.suppress(fork.UserError):
                body(session) if session else with_session(body)

        return _killer(work, tests, 5 + 4 * seconds)

    def run_all(emit: fork.Emit, session: Session | None) -> None:
        """The imports of other packages are paid for once, and with a session so is pytest's start."""
        if not session:
            enter(project)
        for name in dependencies:
            with contextlib.suppress(Exception):
                importlib.import_module(name)
        take_shortcuts()
        notice_deadlocks()
        if session and keeps_database:
            session.keep_database(with_views=False)
        gc.freeze()
        control = _KillCheck(functools.partial(run, session))
        # If a dependency imports the module in turn, no mutant could take its place.
        for mutant, tests in plan if module.name not in sys.modules else []:
            emit((mutant.number, control.killer(mutant, tests)))

    def start(emit: fork.Emit) -> None:
        run_all(emit, None) if is_imported else with_session(functools.partial(run_all, emit))

    results, before = dict[int, str](), set(sys.modules)
    if plan and monotonic() < until:
        with contextlib.suppress(fork.Died):
            surveyed = fork.call(lambda: with_session(survey), until - monotonic())
            is_imported, keeps_database, dependencies, seconds = surveyed
            results.update(fork.stream(start, float("inf"), until))
    return results
