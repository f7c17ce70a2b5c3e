"""Runs tests in other environments: always in new interpreters, and with other values for whatever they read."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import monotonic
from typing import Callable, Generic, Optional, TypeVar

from ..execution import fork
from ..execution.preloading import call_and_import
from ..execution.session import RUNS, Session, with_tests
from ..execution.shortcuts import take_shortcuts
from ..isolation.guard import Guard
from ..isolation.import_effects import ImportEffectCheck
from ..isolation.input_recorder import RECORDER, Inputs
from ..project.private_values import PrivateValues
from ..project.scratch_copy import Project
from ..results import Reason, Violation
from .environment import Environment
from .variants import MAX_SINGLE_VARIABLES, variants_for

T = TypeVar("T")
INTERPRETER = "with another hash seed, time zone, locale, user or host"
MIN_SPLITS, MAX_SPLITS = 6, 60
MAX_IMPORT_CHECKS = 5
ALL = ""
FAILS = Violation("environment_dependent", "fails")


def varying_time(inputs: Inputs, start_up: float, import_check: float) -> float:
    """Roughly the seconds for the runs that an import's `inputs` call for, however short the time."""
    has_many = len(inputs.variables) > MAX_SINGLE_VARIABLES
    count = (6 + 2 * MIN_SPLITS if has_many else 3 * len(inputs.variables)) + 5 * bool(inputs.files)
    return 1.5 * start_up * count + 3 * import_check * has_many


def _within(project: Project, environment: Environment, work: Callable[[], T | None]) -> tuple[T | None, Inputs]:
    RECORDER.start(project)
    environment.enter(project)
    if environment.interpreter is None:
        take_shortcuts()
    try:
        return work(), RECORDER.finish()
    except fork.UserError:
        return None, RECORDER.finish()


@dataclass
class Rerunner(Generic[T]):
    """Runs `work`, which must pickle, and which gives `None` if the code cannot start."""

    project: Project
    private: PrivateValues
    work: Callable[[], T | None]
    timeout: float
    faults: Callable[[T], set[Hashable]]
    """What is wrong in a result. It must pickle too."""
    can_fork: bool = False
    inputs: Inputs = field(default_factory=Inputs)
    constant: set[Hashable] = field(default_factory=set)
    """The faults that every new interpreter had, for which no input is to blame."""
    seeking: list[tuple[Environment, Inputs]] = field(default_factory=list)
    """Each that made the imports look for further files, with those files."""

    def _run(self, environment: Environment) -> T | None:
        task = functools.partial(_within, self.project, replace(environment, parts=None), self.work)
        with contextlib.suppress(fork.Died), self.project.replacing(environment.sources):
            if environment.interpreter is None:
                result, inputs = fork.call(task, self.timeout * (1 + len(environment.later_moments)))
            else:
                result, inputs = fork.call_in_new_interpreter(task, self.timeout, environment.interpreter_variables())
            new = replace(inputs, sought=inputs.sought - self.inputs.sought, listed=inputs.listed - self.inputs.listed)
            if new.sought or new.listed:
                self.seeking.append((environment, new))
            self.inputs.add(inputs)
            return result
        return None

    def in_interpreters(self, count: int, until: float) -> list[tuple[str, T | None]]:
        """This comes first, since it shows what the code reads. It takes two time zones to be sure of another date."""
        numbers = (number for number in range(count) if number < 2 or monotonic() < until)
        results = [self._run(Environment(INTERPRETER, number)) for number in numbers]
        self.constant = set.intersection(*(set() if own is None else self.faults(own) for own in results))
        return [(INTERPRETER, result) for result in results]

    def variants(self) -> list[Environment]:
        return list(variants_for(self.project, self.inputs, self.private, self.can_fork))

    def with_other_inputs(
        self, until: float = math.inf, splitting_until: float = math.inf
    ) -> list[tuple[str, T | None]]:
        """In forks of this process, which must not have imported the project.

        A user for whom the code cannot start has no use for its tests either, so such an environment is passed over.
        Variables that bring a new fault together are tried apart, and the narrower outcome comes first.
        """
        waiting, splits, outcomes = self.variants(), 0, list[tuple[str, Optional[T]]]()
        wide, explained = list[tuple[str, Optional[T]]](), set(self.constant)
        # Each of these is run, whatever the time for their parts.
        required = len(waiting) + 2 * MIN_SPLITS
        while waiting and monotonic() < (until if required > 0 else min(until, splitting_until)):
            required -= 1
            environment = waiting.pop(0)
            result = self._run(environment)
            is_wide = len(environment.variables) > 1
            faults = set() if result is None else self.faults(result)
            if result is not None:
                outcome = (environment.description, result)
                wide.insert(0, outcome) if is_wide else outcomes.append(outcome)
            if (result is None or is_wide and faults - explained) and environment.parts and splits < MAX_SPLITS:
                at = max(required - 2 * MIN_SPLITS, 0)
                waiting[at:at], splits = environment.parts(), splits + 1
            explained |= set() if is_wide else faults
        return [*outcomes, *wide]


def _failures(project: Project, path: Path, function: str, timeout: float) -> dict[str, Violation] | None:
    def run(session: Session) -> dict[str, Violation] | None:
        if guard.import_effects:
            return {ALL: Violation("import_side_effect", guard.import_effects[0])}
        tests = [test for test in session.items if test.partition("[")[0].endswith(f"::{function}") or not function]
        failed = (test for test, result in session.run_all(tests) if not result.passed)
        failures = None if session.errors else {test: guard.violation or FAILS for test in failed}
        # Where a fixture of the conftest fails every test, the user's own fail too.
        if failures and len(failures) == len(tests) and not session.passes_empty_test():
            return None
        late = guard.late_violation() if tests and failures == {} else None
        return {ALL: late} if late else failures

    def run_later(session: Session, offset: float) -> dict[str, Violation] | None:
        RECORDER.clock_offset = offset
        return run(session)

    def run_at_each_moment(session: Session) -> dict[str, Violation] | None:
        found: dict[str, Violation] = {}
        if RECORDER.later_offsets:
            session.keep_database()
        for offset in RECORDER.later_offsets:
            with contextlib.suppress(fork.Died):
                own = call_and_import(project, functools.partial(run_later, session, offset), timeout)
                found.update(own or {})
        failures = run(session)
        return {**found, **(failures or {})} if found else failures

    guard = Guard(project)
    return with_tests(project, [path], run_at_each_moment, guard=guard)


def _faults(failures: dict[str, Violation]) -> set[Hashable]:
    return set(failures.items())


def _loads(project: Project, path: Path, environment: Environment) -> bool:
    load = functools.partial(with_tests, project, [path], lambda session: not session.errors)
    return bool(_within(project, environment, load)[0])


def portability_failures(
    project: Project, private: PrivateValues, path: Path, function: str, timeout: float, until: float
) -> dict[str, Reason]:
    """Why the file's tests, or one function's, do not hold everywhere. The key `ALL` stands for all of them."""
    work = functools.partial(_failures, project, path, function, timeout)
    rerunner = Rerunner(project, private, work, timeout, _faults, can_fork=True)
    outcomes, reasons = rerunner.in_interpreters(RUNS, until), dict[str, Reason]()
    # The more specific reason comes first.
    outcomes[:0] = rerunner.with_other_inputs(splitting_until=(monotonic() + until) / 2)
    for environment, inputs in rerunner.seeking[:MAX_IMPORT_CHECKS]:
        load = functools.partial(_loads, project, path, environment)
        with project.replacing(environment.sources):
            side_effect = ImportEffectCheck(project, load, timeout).side_effect(inputs, rerunner.inputs)
        if side_effect:
            where = f", {environment.description}" * (environment.interpreter is None)
            return {ALL: Reason("import_side_effect", f"it {side_effect}{where}")}
    for description, failures in outcomes:
        for test, fault in ({ALL: FAILS} if failures is None else failures).items():
            is_constant = (test, fault) in rerunner.constant
            if fault.code == FAILS.code:
                where = f" {INTERPRETER if is_constant else description}"
            else:
                where = "" if is_constant else f", {description}"
            reasons.setdefault(test, Reason(fault.code, f"it {fault.text}{where}"))
    return reasons
