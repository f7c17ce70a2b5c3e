"""Runs tests in other surroundings: always in new interpreters, and with other values for whatever they read."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import monotonic
from typing import Callable, Generic, Optional, TypeVar

from . import clock, forking, machines
from .decoys import Decoys
from .guard import Guard
from .ignored import files_of_module
from .inputs import RECORDER, Inputs
from .private import Private, Value, halves
from .project import Project
from .relative import with_next_version
from .results import Reason, Violation
from .sessions import RUNS, Session, in_session
from .settings import Settings
from .surroundings import FOLDER, Surroundings

T = TypeVar("T")
INTERPRETER = "with another hash seed, time zone, locale, user or host"
MOST_SINGLE_VARIABLES = 6
MOST_NAMED = 3
MOST_SPLITS = 60
MOST_SEEKING = 5
ALL = ""
FAILS = Violation("environment_dependent", "fails")
EARLY = "; it is read on import, where no test can set it, so read it in a function or pass it as an argument"


def _listed(names: Sequence[str]) -> str:
    return " or ".join([*names[:MOST_NAMED], *["others"] * (len(names) > MOST_NAMED)])


def _with_variables(values: Mapping[str, str | None], early: Collection[str]) -> Surroundings:
    state = "is not set" if None in values.values() else "is set, or has another value"
    description = f"where {_listed([f'${name}' for name in values])} {state}"
    description += EARLY * all(name in early for name in values)
    parts = [dict(half) for half in halves(list(values.items()))]
    return Surroundings(description, variables=values, parts=lambda: [_with_variables(own, early) for own in parts])


def _variables(inputs: Inputs, settings: Settings, private: Private) -> Iterator[Surroundings]:
    early = inputs.early_variables
    given = [value.name for value in private.values if not value.span]
    direct = list(dict.fromkeys([*given, *(name for name, is_direct in inputs.variables.items() if is_direct)]))
    options = {name: settings.values(name) for name in direct}
    others = [*inputs.variables, *(settings.variables() if inputs.lists_variables else [])]
    options.update({name: ["1", "0"] for name in others if name not in options and name not in os.environ})
    # One at a time, so that the reason names the right one, and one does not mask another.
    for name in direct if len(options) > 1 and len(direct) <= MOST_SINGLE_VARIABLES else []:
        yield from (_with_variables({name: value}, early) for value in dict.fromkeys([options[name][0], "1"]))
    for number in range(max(map(len, options.values()), default=0)):
        yield _with_variables({name: values[number] for name, values in options.items() if values[number:]}, early)
    if unset := {name: None for name in direct if name in os.environ}:
        yield _with_variables(unset, early)


def _with_values(private: Private, values: Sequence[Value]) -> Surroundings:
    description = f"with other values in {_listed(sorted({value.name for value in values}))}, which Git ignores"
    sources = private.files_with(values, 1)
    return Surroundings(description, sources=sources, parts=lambda: [_with_values(private, v) for v in halves(values)])


def _with_files(project: Project, found: Mapping[str, str | None], may_be_empty: bool = True) -> Surroundings:
    def parts() -> list[Surroundings]:
        if len(found) > 1:
            return [_with_files(project, dict(half)) for half in halves(list(found.items()))]
        return [_with_files(project, dict.fromkeys(found, text), False) for text in ["", "{}"] * may_be_empty]

    # A search upwards looks for one name in many folders.
    nearest_last = sorted(found, key=lambda path: (project.owns(path), len(path)))
    names = {os.path.basename(path): project.shown(path) for path in nearest_last}
    return Surroundings(f"for a user who has {_listed(sorted(names.values()))}", found=found, parts=parts)


def _files(project: Project, inputs: Inputs, settings: Settings) -> Iterator[Surroundings]:
    present = frozenset(filter(os.path.exists, inputs.files))
    contents = {path: settings.contents(path) for path in sorted(inputs.files - present)}
    for number in range(max(map(len, contents.values()), default=0)):
        yield _with_files(project, {path: texts[number] for path, texts in contents.items() if texts[number:]})
    if folders := {path: FOLDER for path in contents if not Path(path).suffix}:
        yield _with_files(project, folders, False)
    if present:
        yield Surroundings(f"on a machine without {_listed(sorted(present))}", lost=present)
    for file in (file for name in sorted(inputs.missing_modules) for file in files_of_module(project, name)[:1]):
        empty = Surroundings(f"for a user who has {file}", sources={file: b""})
        if file.endswith(".py"):
            yield replace(empty, sources={file: settings.contents(file)[0].encode()}, parts=[empty].copy)


def _called_for(project: Project, inputs: Inputs, private: Private) -> Iterator[Surroundings]:
    settings = Settings(sorted(inputs.sources))
    yield from _variables(inputs, settings, private)
    if in_files := [value for value in private.values if value.span]:
        yield _with_values(private, in_files)
    yield from _files(project, inputs, settings)
    for moment in clock.other_moments() if inputs.reads_clock else []:
        yield Surroundings("at another hour or on another day", moment=moment)
    if inputs.reads_locale:
        yield Surroundings("in another locale", is_foreign=True)
    sources = {os.path.relpath(file, project.root): Path(file).read_bytes() for file in inputs.sources}
    for description, answers in machines.others(b"\n".join(sources.values())):
        yield Surroundings(description, machine=answers)
    bumped = {name: new for name, old in sources.items() if (new := with_next_version(old)) != old}
    if bumped or inputs.versions:
        yield Surroundings("with the next version", sources=bumped, is_next_version=True)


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
        return list(_called_for(self.project, self.inputs, self.private))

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
