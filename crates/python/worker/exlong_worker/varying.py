"""Runs tests in other surroundings: always in new interpreters, and with other values for whatever they read."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import monotonic
from typing import Callable, Generic, Optional, TypeVar

from . import forking
from .decoys import Decoys
from .guard import Guard
from .inputs import RECORDER, Inputs
from .private import Private
from .project import Project
from .results import Reason, Violation
from .sessions import RUNS, Session, in_session
from .surroundings import Surroundings
from .variants import variants_for

T = TypeVar("T")
INTERPRETER = "with another hash seed, time zone, locale, user or host"
MOST_SPLITS = 60
MOST_SEEKING = 5
ALL = ""
FAILS = Violation("environment_dependent", "fails")


def _within(project: Project, surroundings: Surroundings, work: Callable[[], T | None]) -> tuple[T | None, Inputs]:
    RECORDER.start(project)
    surroundings.enter(project)
    try:
        return work(), RECORDER.finish()
    except forking.Refusal:
        return None, RECORDER.finish()


@dataclass
class Varier(Generic[T]):
    """Runs `work`, which must pickle, and which gives `None` if the code cannot start."""

    project: Project
    private: Private
    work: Callable[[], T | None]
    patience: float
    faults: Callable[[T], set[Hashable]]
    """What is wrong in a result. It must pickle too."""
    inputs: Inputs = field(default_factory=Inputs)
    constant: set[Hashable] = field(default_factory=set)
    """The faults that every new interpreter had, for which no input is to blame."""
    seeking: list[tuple[Surroundings, Inputs]] = field(default_factory=list)
    """Each that made the imports look for further files."""

    def _run(self, surroundings: Surroundings) -> T | None:
        task = functools.partial(_within, self.project, replace(surroundings, parts=None), self.work)
        with contextlib.suppress(forking.Died), self.project.replacing(surroundings.sources):
            if surroundings.interpreter is None:
                result, inputs = forking.call(task, self.patience)
            else:
                result, inputs = forking.call_afresh(task, self.patience, surroundings.environment())
            if inputs.sought - self.inputs.sought or inputs.listed - self.inputs.listed:
                self.seeking.append((surroundings, inputs))
            self.inputs.add(inputs)
            return result
        return None

    def in_interpreters(self, count: int, until: float) -> list[tuple[str, T | None]]:
        """This comes first, since it shows what the code reads. It takes two time zones to be sure of another date."""
        numbers = (number for number in range(count) if number < 2 or monotonic() < until)
        results = [self._run(Surroundings(INTERPRETER, number)) for number in numbers]
        self.constant = set.intersection(*(set() if own is None else self.faults(own) for own in results))
        return [(INTERPRETER, result) for result in results]

    def called_for(self) -> list[Surroundings]:
        return list(variants_for(self.project, self.inputs, self.private))

    def with_other_inputs(self, until: float = math.inf) -> list[tuple[str, T | None]]:
        """In forks of this process, which must not have imported the project.

        A user for whom the code cannot start has no use for its tests either, so such surroundings are passed over.
        Variables that bring a new fault together are tried apart, and the narrower outcome comes first.
        """
        waiting, splits, outcomes = self.called_for(), 0, list[tuple[str, Optional[T]]]()
        wide, explained = list[tuple[str, Optional[T]]](), set(self.constant)
        while waiting and monotonic() < until:
            surroundings = waiting.pop(0)
            result = self._run(surroundings)
            is_wide = len(surroundings.variables) > 1
            faults = set() if result is None else self.faults(result)
            if result is not None:
                outcome = (surroundings.description, result)
                wide.insert(0, outcome) if is_wide else outcomes.append(outcome)
            if (result is None or is_wide and faults - explained) and surroundings.parts and splits < MOST_SPLITS:
                waiting[:0], splits = surroundings.parts(), splits + 1
            explained |= set() if is_wide else faults
        return [*outcomes, *wide]


def _failures(project: Project, path: Path, function: str) -> dict[str, Violation] | None:
    def run(session: Session) -> dict[str, Violation] | None:
        session.collect()
        if guard.harms:
            return {ALL: Violation("import_side_effect", guard.harms[0])}
        tests = [test for test in session.items if test.partition("[")[0].endswith(f"::{function}") or not function]
        failed = (test for test, result in session.run_all(tests) if not result.passed)
        failures = None if session.errors else {test: guard.offence or FAILS for test in failed}
        late = guard.late_offence() if tests and failures == {} else None
        return {ALL: late} if late else failures

    guard = Guard(project)
    return in_session(project, [path], run, guard=guard)


def _faults(failures: dict[str, Violation]) -> set[Hashable]:
    return set(failures.items())


def _loads(project: Project, path: Path, surroundings: Surroundings) -> bool:
    def collect(session: Session) -> bool:
        session.collect()
        return not session.errors

    return bool(_within(project, surroundings, lambda: in_session(project, [path], collect))[0])


def unstable(
    project: Project, private: Private, path: Path, function: str, patience: float, until: float
) -> dict[str, Reason]:
    """Why the file's tests, or one function's, do not hold everywhere. The key `ALL` stands for all of them."""
    varier = Varier(project, private, functools.partial(_failures, project, path, function), patience, _faults)
    outcomes, reasons = varier.in_interpreters(RUNS, until), dict[str, Reason]()
    # The more specific reason comes first.
    outcomes[:0] = varier.with_other_inputs()
    for surroundings, inputs in varier.seeking[:MOST_SEEKING]:
        with project.replacing(surroundings.sources):
            harm = Decoys(project, functools.partial(_loads, project, path, surroundings), patience).harm(inputs)
        if harm:
            where = f", {surroundings.description}" * (surroundings.interpreter is None)
            return {ALL: Reason("import_side_effect", f"it {harm}{where}")}
    for description, failures in outcomes:
        for test, fault in ({ALL: FAILS} if failures is None else failures).items():
            is_constant = (test, fault) in varier.constant
            if fault.code == FAILS.code:
                where = f" {INTERPRETER if is_constant else description}"
            else:
                where = "" if is_constant else f", {description}"
            reasons.setdefault(test, Reason(fault.code, f"it {fault.text}{where}"))
    return reasons
