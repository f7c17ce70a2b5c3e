"""Gives the user's own pytest the last word on the new tests."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path

from . import forking, installing
from .baseline import Baseline
from .cases import Case
from .finishing import Finisher
from .results import Reason
from .running import AS_MODULE, PLAIN, Pytest, Report
from .sessions import file_of

MOST_ROUNDS = 4
UNSTEADY = Reason("flaky", "its file does not pass steadily in your pytest")
PASSED_OVER = "your pytest does not run it; see that testpaths, norecursedirs, --ignore, -k and -m let it through"


def _refusals(finisher: Finisher, report: Report) -> dict[Case, Reason]:
    own = {test: outcome for test, outcome in report.outcomes.items() if file_of(test) == str(finisher.path)}
    # The file itself, or a plugin's check of it.
    foreign = [test for test, outcome in own.items() if outcome == "failed" and test not in finisher.items]
    reasons: dict[Case, str] = {}
    for test, case in finisher.items.items():
        if foreign:
            reasons[case] = f"your pytest fails on {foreign[0]}"
        elif test not in own:
            reasons[case] = PASSED_OVER
        elif own[test] != "passed":
            reasons[case] = f"your pytest reports it as {own[test]}"
    return {case: Reason("rejected_by_pytest", text) for case, text in reasons.items()}


class Confirmation:
    def __init__(self, pytest: Pytest, baseline: Baseline, finishers: Sequence[Finisher], seconds: float) -> None:
        self.pytest, self.project, self.all = pytest, pytest.checkout.project, finishers
        new = {test for finisher in finishers for test in finisher.ever}
        self.old = set(baseline.passing()) - new
        self.runs_all = not baseline.unrun and sum(baseline.results[test].seconds for test in self.old) < seconds
        self.conftest: Path | None = None
        self.advice: list[str] = []

    @property
    def finishers(self) -> list[Finisher]:
        return [finisher for finisher in self.all if finisher.items]

    def _run_new(self) -> Report:
        return self.pytest.run(str(finisher.path) for finisher in self.finishers)

    def _refused(self, report: Report) -> int:
        return sum(len(_refusals(finisher, report)) for finisher in self.finishers)

    def confirm(self) -> None:
        report = self._with_code_on_path() if self.finishers else None
        for _ in range(MOST_ROUNDS):
            if not report or not self.finishers:
                break
            if not report.has_run:
                self._fail_if_broken_before()
            refusals = {finisher: _refusals(finisher, report) for finisher in self.finishers}
            if not any(refusals.values()):
                refusals = self._harmful(report)
            if not any([finisher.withdraw(reasons) for finisher, reasons in refusals.items()]):
                return
            report = self._run_new() if self.finishers else None
        for finisher in self.finishers:
            finisher.withdraw(dict.fromkeys(finisher.items.values(), UNSTEADY))
        if self.conftest:
            self.project.remove(self.conftest)
            self.conftest = None

    def _with_code_on_path(self) -> Report:
        """Being able to import the code is not enough: an older copy of it may be installed."""
        plain = self._run_new()
        if not self._refused(plain):
            return plain
        modules = [finisher.suite.module for finisher in self.finishers]
        if conftest := installing.add_conftest(self.project, self.finishers[0].style, modules):
            if self._refused(report := self._run_new()) < self._refused(plain):
                self.conftest = conftest
                return report
            self.project.remove(conftest)
        self.pytest.command = AS_MODULE
        if self._refused(report := self._run_new()) < self._refused(plain):
            self.advice.append("run the tests with `python -m pytest`: plain `pytest` does not find the code")
            return report
        self.pytest.command = PLAIN
        if not conftest and any(str(finisher.path) in plain.failed() for finisher in self.finishers):
            self.advice.append(installing.advice(self.project, modules))
        return plain

    def _without(self, finishers: Sequence[Finisher]) -> contextlib.AbstractContextManager[None]:
        paths = [finisher.path for finisher in finishers]
        paths += [self.conftest] if self.conftest and len(finishers) == len(self.finishers) else []
        return self.project.replacing(dict.fromkeys(paths))

    def _fail_if_broken_before(self) -> None:
        with self._without(self.finishers):
            report = self.pytest.run([])
        if not report.has_run:
            message = f"pytest does not run in containment with the project's own options:\n{report.output}"
            hint = "make `pytest` run first; the tests found are remembered"
            raise forking.Refusal("environment", message.strip(":\n"), hint)

    def _harmful(self, alone: Report) -> dict[Finisher, dict[Case, Reason]]:
        """The new tests pass by themselves. These fail with the others, or make a green run red."""
        if not self.runs_all:
            return {}
        report = self.pytest.run() if self.old else alone
        if report.status is None or report.is_green and not self._refused(report):
            return {}
        if report.has_run and self._refused(report):
            return {finisher: _refusals(finisher, report) for finisher in self.finishers}
        # A neighbour may only be slow or flaky.
        again = self.pytest.run()
        if again.is_green:
            return {}
        with self._without(self.finishers):
            before = self.pytest.run()
        victims = sorted((report.failed() & again.failed()) - before.failed())
        if not victims and (not before.is_green or report.failed() != again.failed()):
            return {}

        def does_harm(finisher: Finisher) -> bool:
            with self._without([other for other in self.finishers if other is not finisher]):
                own = self.pytest.run()
            return victims[0] in own.failed() if victims else not own.is_green

        harm = f"makes {victims[0]} fail" if victims else f"makes a green run end with status {again.status}"
        culprits = [finisher for finisher in self.finishers if does_harm(finisher)]
        culprits = culprits or self.finishers[-1:] * (len(self.finishers) > 1)
        reason = Reason("breaks_other_test" if victims else "rejected_by_pytest", f"in your pytest its file {harm}")
        return {own: dict.fromkeys(own.items.values(), reason) for own in culprits}
