"""Runs tests against mutants, each mutant in a process of its own."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from time import monotonic
from typing import Any

from . import forking
from .mutants import Mutant, Patcher
from .project import Module, Project, Substitutes
from .sessions import Session, in_session

# A mutant, and the tests to try on it in order, each with the seconds that it normally takes.
Plan = Sequence[tuple[Mutant, Mapping[str, float]]]
SURVIVED = ""
NEEDS_IMPORT = "<import>"


def allowance(seconds: float) -> tuple[float, float]:
    """A test that takes this much longer than usual, by the clock or on the processor, is taken to have hung."""
    return 3 + 10 * seconds, 0.2 + 5 * seconds


def clear_caches(module: Module) -> None:
    """A result that was cached on import would hide a mutant."""
    for value in list(vars(sys.modules.get(module.name, functools)).values()):
        for member in [value, *(vars(value).values() if type(value) is type else [])]:
            if type(member) is functools._lru_cache_wrapper:
                member.cache_clear()


def _first_failure(session: Session, tests: Mapping[str, float], emit: forking.Emit) -> None:
    """Emits each test before it runs, and `SURVIVED` if all pass."""
    names = list(tests)
    for test, following in zip(names, [*names[1:], None]):
        emit(test)
        if test not in session.items or session.run(test, following, *allowance(tests[test])).failed:
            return
    emit(SURVIVED)


def _killer(work: Any, tests: Mapping[str, float], start_up: float = 0.0) -> str:
    last = next(iter(tests))
    with contextlib.suppress(forking.Died):
        for last in forking.stream(work, start_up + 1 + allowance(max(tests.values()))[0]):  # noqa: B007
            pass
    return last


def by_patching(session: Session, module: Module, plan: Plan, until: float) -> Iterator[tuple[int, str]]:
    """Each mutant's number, with the test that kills it, `SURVIVED` or `NEEDS_IMPORT`."""
    patcher = Patcher(module)
    clear_caches(module)
    for mutant, tests in plan:
        if monotonic() > until:
            return
        if patcher.swaps_for(mutant) is None:
            yield mutant.number, NEEDS_IMPORT
            continue
        with patcher.applied(mutant):
            killer = _killer(functools.partial(_first_failure, session, tests), tests)
        yield mutant.number, killer


def files_of(plan: Plan) -> list[str]:
    return sorted({test.partition("::")[0] for _, tests in plan for test in tests})


def by_importing(project: Project, module: Module, plan: Plan, until: float) -> dict[int, str]:
    """For mutants that take effect while the module is imported. A mutant that is missing was not tried in time."""
    paths, results = files_of(plan), {}

    def substitute(mutant: Mutant) -> None:
        code = mutant.module_code(module)
        Substitutes(lambda path: code if path == str(module.path) else None)

    def collect_and_run(tests: Mapping[str, float], emit: forking.Emit, session: Session) -> None:
        session.collect()
        _first_failure(session, tests, emit)

    def survey(session: Session) -> tuple[bool, list[str], float]:
        is_imported, before, start = module.name in sys.modules, set(sys.modules), monotonic()
        session.collect()
        files = {name: getattr(loaded, "__file__", None) for name, loaded in list(sys.modules.items())}
        others = [name for name, file in files.items() if file and name not in before and not project.owns(file)]
        return is_imported, others, monotonic() - start

    def hunt(emit: forking.Emit, session: Session | None) -> None:
        for name in dependencies if session else []:
            with contextlib.suppress(Exception):
                importlib.import_module(name)
        # A dependency may import the project in turn.
        if session and module.name in sys.modules:
            session = None
        for mutant, tests in plan:

            def work(emit: forking.Emit, mutant: Mutant = mutant, tests: Mapping[str, float] = tests) -> None:
                substitute(mutant)
                body = functools.partial(collect_and_run, tests, emit)
                with contextlib.suppress(forking.Refusal):
                    body(session) if session else in_session(project, paths, body, "--assert=plain")

            emit((mutant.number, _killer(work, tests, 3 + 4 * seconds)))

    def start(emit: forking.Emit) -> None:
        if is_imported:
            hunt(emit, None)
        else:
            in_session(project, paths, functools.partial(hunt, emit), "--assert=plain")

    if plan and monotonic() < until:
        with contextlib.suppress(forking.Died):
            surveyed = forking.call(lambda: in_session(project, paths, survey, "--assert=plain"), until - monotonic())
            is_imported, dependencies, seconds = surveyed
            for number, killer in forking.stream(start, float("inf"), until):
                results[number] = killer
    return results
