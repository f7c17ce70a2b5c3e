"""Checks a model's answers about a segment, and says what it should fix next."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace
from time import monotonic
from typing import Any

from ..execution.candidates import trial_files
from ..repair.suggestions import suggested_edit
from ..results import Result
from ..search import solver
from .answers import cases_in, code_in
from .case import Case
from .segments import Segment, present, segments_of
from .suite import Suite

MAX_TESTS = 24
MAX_PINS = 6
MAX_SHOWN = 3
MAX_FIXTURES = 12
# A test with any other outcome is at fault for more than its expectations.
FAILURES = {"assertion_failed", "flaky", "skipped", "no_time"}


class AnswerChecker:
    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.segments = {segment.name: segment for segment in segments_of(suite.module)}
        self.seeds: list[str] = []
        """The code of every answer, whose calls the solver starts from."""

    def status(self, segment: Segment, failed: Sequence[tuple[str, Result]] = (), passed: int = 0) -> dict[str, Any]:
        """The segment's three scores, and the class of problem that the weakest stands for."""
        suite = self.suite
        goals, covered = segment.goals_in(suite.goals.all), suite.covered()
        judged = suite.tried | suite.killers.keys()
        mutants = [mutant for mutant in suite.mutants if mutant.line in segment.lines and mutant.number in judged]
        survivors = [mutant for mutant in mutants if mutant.number not in suite.killers]
        scores = {
            "passing": passed / (passed + len(failed)) if failed else 1.0,
            "coverage": len(goals & covered) / len(goals) if goals else 1.0,
            "mutation": 1 - len(survivors) / len(mutants) if mutants else 1.0,
        }
        weakest = min(scores, key=lambda name: scores[name])
        if scores["coverage"] == scores["mutation"] == 1:
            state = "done"
        elif weakest == "passing":
            state = "error" if any(result.code not in FAILURES for _, result in failed) else "failure"
        else:
            state = "coverage_gap" if weakest == "coverage" else "surviving_mutants"
        shown = [pair for pair in failed if (pair[1].code not in FAILURES) == (state == "error")][:MAX_SHOWN]
        return {
            **present(segment, goals - covered, suite.lookup),
            "fixtures": [fixture.shown() for fixture in list(suite.baseline.fixtures.values())[:MAX_FIXTURES]],
            "state": state,
            "scores": scores,
            "failures": [{"test": text, "diagnostic": result.diagnostic} for text, result in shown],
            "survivors": [mutant.describe() for mutant in survivors[: 2 * MAX_SHOWN]],
            "passing": [case.function for case in suite.cases if case.subject == segment.name][-2:],
        }

    def open_segments(self, everything: bool) -> list[dict[str, Any]]:
        """Public code with the most left to cover comes first."""
        missing = self.suite.goals.all - self.suite.covered() - self.suite.on_import

        def priority(segment: Segment) -> tuple[bool, int]:
            name = segment.name.rpartition(".")[2]
            return name.startswith("_") and not name.startswith("__"), -len(segment.goals_in(missing))

        statuses = map(self.status, sorted(self.segments.values(), key=priority))
        return [status for status in statuses if everything or status["state"] != "done"]

    def offer(self, name: str, answers: Sequence[str], origin: str, record: str, until: float) -> dict[str, Any]:
        """`record` says what becomes of a test with wrong expectations.

        With `calls` its calls are run and asserted afresh, with `values` it is repaired in place, else it is left.
        """
        suite, count = self.suite, len(self.suite.cases)
        cases: list[Case] = []
        failed: list[tuple[str, Result]] = []
        for answer in answers:
            tree, problem = code_in(answer)
            own = cases_in(tree, suite.lookup.import_of, origin, name)
            if problem or not own:
                failed.append(("", Result("test_error", problem or "the answer holds no test function")))
            cases += own
        cases = list({case.text(): case for case in cases}.values())[:MAX_TESTS]
        self.seeds += [case.text() for case in cases]
        results = suite.admit(cases, until)
        wrong = [(case, result) for case, result in zip(cases, results) if not result.is_acceptable]
        failed += [(case.function, result) for case, result in wrong]
        repaired: list[Case] = []
        if record == "values":
            repaired = [pinned for case, _ in wrong if monotonic() < until for pinned in self._pinned(case)]
        if record and wrong and monotonic() < until:
            repaired += solver.record(suite, [case.text() for case, _ in wrong], until)
        suite.admit(repaired, until)
        for case in suite.cases[count:]:
            case.subject = self._true_subject(case)
        status = self.status(self.segments[name], failed, len(cases) - len(wrong))
        return {"kept": len(suite.cases) - count, "segment": status}

    def _true_subject(self, case: Case) -> str:
        """A model may test something else than it was asked to."""
        asked = self.segments.get(case.subject)
        if not asked or asked.goals_in(case.goals):
            return case.subject
        called = {getattr(node, "attr", getattr(node, "id", "")) for node in ast.walk(case.tree())}

        def fit(segment: Segment) -> tuple[bool, int]:
            reached = len(segment.goals_in(case.goals))
            return reached > 0 and segment.name.rpartition(".")[2] in called, reached

        return max(reversed(self.segments.values()), key=fit).name

    def _pinned(self, case: Case) -> list[Case]:
        text, project = case.text(), self.suite.project
        with trial_files(project, [text]) as (path,):
            for _ in range(MAX_PINS):
                if not (edit := suggested_edit(project, path, case.tree().name)):
                    break
                text = edit.apply(text)
                project.write(path, text)
        function = ast.unparse(ast.parse(text).body[-1])
        return [replace(case, function=function, origin="repair", pinned=True)] if text != case.text() else []
