"""The new tests of one module: which are kept, what they cover, and which mutants they kill."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from time import monotonic
from typing import Any

from ..execution import fork
from ..execution.baseline import Baseline
from ..execution.candidates import run_repeatedly, trial_files
from ..execution.coverage_goals import Goal, Goals, new_coverage
from ..execution.session import RUNS, Session, in_session
from ..execution.shortcuts import take_shortcuts
from ..execution.timeouts import time_limit
from ..isolation.guard import Guard
from ..mutation import mutant_runs
from ..mutation.mutants import Mutant, mutants_of
from ..mutation.patching import clear_caches
from ..output.compose import can_be_method, without_clashes
from ..portability.volatile_values import with_expressions
from ..project.fixtures import safeguards
from ..project.local_fixtures import local_fixtures
from ..project.private_values import PrivateValues
from ..project.scratch_copy import Project
from ..project.symbols import SymbolLookup
from ..results import Reason, Result
from ..source.module import Module
from ..source.syntax import FUNCTIONS, dotted
from .assertions import private_import_in, weakness_of
from .blocked_tests import tested_by
from .case import Case
from .import_check import check_import

MAX_EXISTING_TESTS = 200
NO_GAIN = "it passes, but covers nothing new and kills no mutant"


def _quickest(tests: dict[str, float]) -> dict[str, float]:
    return dict(sorted(tests.items(), key=lambda pair: pair[1])[:MAX_EXISTING_TESTS])


class Suite:
    def __init__(self, project: Project, module: Module, baseline: Baseline, private: PrivateValues) -> None:
        self.project, self.module, self.baseline, self.private = project, module, baseline, private
        self.lookup, self.goals = SymbolLookup(project, module), Goals(project, module)
        self.mutants = mutants_of(module)
        self.before = self.goals.reached(baseline.arcs.get(module.name, []))
        (arcs, self.volatiles, self.libraries, _), self.start_up, self.varying = check_import(project, module)
        self.on_import = self.goals.reached(arcs)
        project.local_fixtures = local_fixtures(project, baseline.tests_using(module))
        self.cases: list[Case] = []
        self.killers: dict[int, Case | str] = {}
        """For each dead mutant, the new test or the id of the project's own test that kills it."""
        self.tried: set[int] = set()
        self.needing_import = {m.number for m in self.mutants if not m.owners or self.goal_of(m) in self.on_import}
        self.mutants_at: dict[Goal, list[int]] = {}
        for mutant in self.mutants:
            self.mutants_at.setdefault(self.goal_of(mutant), []).append(mutant.number)
        self.withdrawn: list[dict[str, str]] = []
        self.seen: dict[str, Result] = {}
        self.tested_elsewhere = tested_by(project, module, baseline.stopped)
        self.rejections = dict(self.tested_elsewhere)
        """By subject, why a test of it was not kept."""
        self.remembered: dict[str, Reason] = {}
        """The same, from an earlier run."""
        self.setbacks: dict[str, Reason] = {}
        """By function, why the search got no further."""

    def goal_of(self, mutant: Mutant) -> Goal:
        return self.goals.statement_at(mutant.statement), 0

    def covered(self, cases: Iterable[Case] | None = None) -> frozenset[Goal]:
        cases = list(self.cases if cases is None else cases)
        return self.before.union(self.on_import if cases else (), *(case.goals for case in cases))

    def tests_more(self, case: Case, others: Iterable[Case]) -> bool:
        """Whether it is about a line that the others run at most to prepare themselves."""
        known = {line for line, _ in self.before | self.on_import}.union(*(own.tested_lines() for own in others))
        return bool(case.focus and case.tested_lines() - known)

    def alive(self, covered: frozenset[Goal] | None = None) -> list[Mutant]:
        """The mutants in covered code that no test is known to kill."""
        covered = covered or self.covered()
        return [m for m in self.mutants if m.number not in self.killers and self.goal_of(m) in covered]

    def related_tests(self) -> dict[str, float]:
        """The project's own that may notice a change in what importing the module does."""
        passing, using = self.baseline.passing(), self.baseline.tests_using(self.module)
        related = [test for test in passing if test in using or self.module.path.stem.strip("_") in test]
        return _quickest({test: self.baseline.results[test].seconds for test in related or passing})

    def try_existing_tests(self, until: float) -> None:
        """A new test is of no use for a mutant that the project's own already kill."""
        reaching: dict[int, dict[str, float]] = {}
        for line, tests in self.baseline.reaching.get(self.module.name, {}).items():
            times = {test: self.baseline.results[test].seconds for test in tests}
            reaching.setdefault(self.goals.statement_at(line), {}).update(times)
        related = self.related_tests()
        plan = [(m, _quickest(reaching.get(self.goal_of(m)[0], {}))) for m in self.alive() if m.owners]
        self.record(mutant_runs.run_patched(self.project, self.module, [entry for entry in plan if entry[1]], until))
        plan = [(m, related) for m in self.alive() if m.number in self.needing_import and related]
        self.record(mutant_runs.by_importing(self.project, self.module, plan, until).items())

    def record(self, outcomes: Iterable[tuple[int, str]], cases: dict[str, Case] | None = None) -> None:
        for number, killer in outcomes:
            if killer == mutant_runs.NEEDS_IMPORT:
                self.needing_import.add(number)
                continue
            self.tried.add(number)
            if killer != mutant_runs.SURVIVED:
                self.killers[number] = (cases or {}).get(killer, killer)

    def plan(self, mutants: Iterable[Mutant], items: dict[str, Case], everywhere: bool = False) -> mutant_runs.Plan:
        """Each mutant with the items that reach it, the likeliest killers first."""
        plan = []
        for mutant in mutants:
            goal = self.goal_of(mutant)
            tests = [test for test, case in items.items() if everywhere or goal in case.goals]
            tests.sort(key=lambda test: mutant.number not in items[test].expected_kills)
            plan.append((mutant, {test: items[test].seconds for test in tests}))
        # If time runs out, it is the likely survivors that were not tried.
        expected = {number for case in items.values() for number in case.expected_kills}
        return sorted((entry for entry in plan if entry[1]), key=lambda entry: entry[0].number not in expected)

    def admit(self, cases: Sequence[Case], until: float, grace: float = 0) -> list[Result]:
        """Keeps each case that passes every time and adds coverage or kills a mutant.

        Running them may take `grace` seconds more. Mutants for which there is no time are left for the finish.
        """
        results: list[Result | None] = []
        fresh: dict[int, Case] = {}
        keys: dict[int, str] = {}
        for index, case in enumerate(cases):
            case = self._with_safeguards(self._with_volatiles(case))
            function = case.tree()
            function.name = "test"
            fault = weakness_of(function, self.lookup.own_names(ast.parse(case.text()).body[:-1] + function.body))
            key = "\n".join([*case.prelude, ast.unparse(function)])
            results.append(Result("weak_assertion", fault) if fault else self._refusal(case) or self.seen.get(key))
            if results[-1] is None:
                self.seen[key] = Result("no_gain", NO_GAIN)
                fresh[index], keys[index] = without_clashes(case, [*self.cases, *fresh.values()]), key
        items = self._run(fresh, results, until, grace) if fresh else {}
        covered = set(self.covered())
        for index, case in fresh.items():
            result = results[index] or Result("no_time", "there was no time to run it")
            if result.passed:
                is_hopeful = case.expected_kills - (self.tried - self.needing_import) - self.killers.keys()
                covers_more = (case.goals | self.on_import) - covered or self.tests_more(case, self.cases)
                if case in items.values() and (covers_more or is_hopeful or self.kills(case)):
                    self.cases.append(case)
                    self.tried -= self.needing_import - self.killers.keys()
                    covered |= case.goals | self.on_import
                else:
                    result = Result("no_gain", NO_GAIN)
            results[index] = result
            if not result.passed:
                self.seen[keys[index]] = result
            if result.is_forbidden:
                self.rejections.setdefault(case.subject, result.reason)
        return [result or Result("skipped") for result in results]

    def _with_safeguards(self, case: Case) -> Case:
        fixtures = filter(None, [*self.baseline.fixtures, *self.project.local_fixtures])
        takes_fixture = any(re.search(rf"\b{name}\b", case.function) for name in fixtures)
        needed = safeguards(self.project, None if takes_fixture else self.module)
        return replace(case, prelude=list(dict.fromkeys(["import pytest", *case.prelude, *needed]))) if needed else case

    def _with_volatiles(self, case: Case) -> Case:
        function, modules = with_expressions(case.function, self.volatiles)
        # Both the module and its class are imported as `datetime`.
        if not modules or "datetime" in modules and "from datetime import datetime" in case.prelude:
            return case
        imports = [f"import {name}" for name in sorted(modules)]
        return replace(case, function=function, prelude=list(dict.fromkeys([*imports, *case.prelude])))

    def _refusal(self, case: Case) -> Result | None:
        """What can be said against it without running it."""
        if case.subject in self.tested_elsewhere:
            return Result(*self.tested_elsewhere[case.subject])
        if self.private.is_in(case.text()):
            return Result("private_value", "it holds the value of an --env variable or of a file that Git ignores")
        if self.project.manage_py and not can_be_method(case):
            return Result(
                "test_error", "it needs pytest, and `manage.py test` runs your tests", remedy="plain assertions"
            )
        # What runs while pytest collects is no part of any test's record.
        tree = ast.parse(case.text())
        if private := private_import_in(tree, self.lookup.is_own):
            return Result(
                "test_error", f"it imports {private}, which is private to its library", remedy="a public name"
            )
        own, early = self.lookup.own_names(tree.body[:-1]), list[ast.AST]()
        for node in tree.body:
            early += [*node.decorator_list, node.args] if isinstance(node, FUNCTIONS) else []
            early += [node] * isinstance(node, (ast.Assign, ast.AnnAssign))
        calls = [part for node in early for part in ast.walk(node) if isinstance(part, ast.Call)]
        if any(dotted(call.func).partition(".")[0] in {*own, "open", "os", "shutil", "subprocess"} for call in calls):
            return Result("call_at_collection", "it calls code outside its test function", remedy="a fixture instead")
        return None

    def kills(self, case: Case) -> list[int]:
        return [number for number, killer in self.killers.items() if killer is case]

    def _run(self, cases: dict[int, Case], results: list[Result | None], until: float, grace: float) -> dict[str, Case]:
        """Fills in the results, and records the kills. Returns the items that pass."""
        items: dict[str, Case] = {}

        def note(index: int, result: Result, arcs: list[Goal], tests: list[str]) -> None:
            results[index] = result
            cases[index].goals, cases[index].seconds = self.goals.reached(arcs), result.seconds
            cases[index].is_repeated = len(tests) > 1
            if result.passed:
                items.update(dict.fromkeys(tests, cases[index]))
                self.tried -= {number for goal in cases[index].goals for number in self.mutants_at.get(goal, [])}

        def run(session: Session, emit: fork.Emit) -> None:
            with time_limit(3 * self.start_up + self.project.test_timeout + len(cases) / 10):
                session.collect()
            take_shortcuts()
            session.keep_database()
            clear_caches(self.module)
            tracer = new_coverage(self.project, [self.module])
            tracer.start()
            tracer.stop()
            for index, path in zip(cases, paths):
                tests = [test for test in session.items if test.startswith(f"{path}::")]
                if not tests or str(path) in session.errors:
                    problem = session.errors.get(str(path), "pytest finds no test in it")
                    outcome: Any = (index, Result("test_error", problem), [], [])
                elif monotonic() < until + grace or not items:
                    # The search has run its own several times already, in other interpreters too.
                    runs = 2 if cases[index].origin == "solver" else RUNS
                    outcome = (index, *run_repeatedly(session, tests, (tracer, self.module), runs), tests)
                else:
                    continue
                note(*outcome)
                emit(outcome)
            session.guard = None
            mutants = [mutant for mutant in self.mutants if mutant.number not in self.killers and mutant.owners]
            for kill in mutant_runs.by_patching(session, self.module, self.plan(mutants, items), until):
                emit(kill)

        def work(emit: fork.Emit) -> None:
            in_session(self.project, paths, lambda session: run(session, emit), guard=Guard(self.project))

        with trial_files(self.project, [case.text() for case in cases.values()]) as paths:
            end = max(until + grace, monotonic() + 2 * self.start_up) + 1
            for message in fork.emitted(work, float("inf"), end):
                self.record([message], items) if len(message) == 2 else note(*message)
        return items

    def withdraw(self, cases: Iterable[Case]) -> None:
        gone = set(cases)
        self.cases = [case for case in self.cases if case not in gone]
        for number in [number for number, killer in self.killers.items() if killer in gone]:
            del self.killers[number]
            self.tried.discard(number)
