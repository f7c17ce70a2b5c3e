"""Runs the new tests in the user's own pytest, and withdraws those that it does not accept."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path

from ..execution import fork
from ..execution.baseline import Baseline
from ..execution.session import file_of
from ..execution.user_pytest import AS_MODULE, PLAIN, PytestReport, UserPytest
from ..project import import_path
from ..results import Reason
from .case import Case
from .final_checks import FinalFile

MAX_ROUNDS = 4
UNSTEADY = Reason("flaky", "its file does not pass steadily in your pytest")
PASSED_OVER = "your pytest does not run it; see that testpaths, norecursedirs, --ignore, -k and -m let it through"


def _refusals(final: FinalFile, report: PytestReport) -> dict[Case, Reason]:
    own = {test: outcome for test, outcome in report.outcomes.items() if file_of(test) == str(final.path)}
    # The file itself, or a plugin's check of it.
    foreign = [test for test, outcome in own.items() if outcome == "failed" and test not in final.items]
    reasons: dict[Case, str] = {}
    for test, case in final.items.items():
        if foreign:
            reasons[case] = f"your pytest fails on {foreign[0]}"
        elif test not in own:
            reasons[case] = PASSED_OVER
        elif own[test] != "passed":
            reasons[case] = f"your pytest reports it as {own[test]}"
    return {case: Reason("rejected_by_pytest", text) for case, text in reasons.items()}


class Confirmation:
    def __init__(self, pytest: UserPytest, baseline: Baseline, files: Sequence[FinalFile], seconds: float) -> None:
        self.pytest, self.project, self.all = pytest, pytest.checkout.project, files
        new = {test for final in files for test in final.ever}
        self.old = set(baseline.passing()) - new
        self.runs_all = not baseline.unrun and sum(baseline.results[test].seconds for test in self.old) < seconds
        self.conftest: Path | None = None
        self.advice: list[str] = []

    @property
    def final_files(self) -> list[FinalFile]:
        return [final for final in self.all if final.items]

    def _run_new(self) -> PytestReport:
        return self.pytest.run(str(final.path) for final in self.final_files)

    def _refused(self, report: PytestReport) -> int:
        return sum(len(_refusals(final, report)) for final in self.final_files)

    def confirm(self) -> None:
        report = self._with_code_on_path() if self.final_files else None
        for _ in range(MAX_ROUNDS):
            if not report or not self.final_files:
                break
            if not report.has_run:
                self._fail_if_broken_before()
            refusals = {final: _refusals(final, report) for final in self.final_files}
            if not any(refusals.values()):
                refusals = self._harmful(report)
            if not any([final.withdraw(reasons) for final, reasons in refusals.items()]):
                return
            report = self._run_new() if self.final_files else None
        for final in self.final_files:
            final.withdraw(dict.fromkeys(final.items.values(), UNSTEADY))
        if self.conftest:
            self.project.remove(self.conftest)
            self.conftest = None

    def _with_code_on_path(self) -> PytestReport:
        """Being able to import the code is not enough: an older copy of it may be installed."""
        plain = self._run_new()
        if not self._refused(plain):
            return plain
        modules = [final.suite.module for final in self.final_files]
        if conftest := import_path.add_conftest(self.project, self.final_files[0].style, modules):
            if self._refused(report := self._run_new()) < self._refused(plain):
                self.conftest = conftest
                return report
            self.project.remove(conftest)
        self.pytest.command = AS_MODULE
        if self._refused(report := self._run_new()) < self._refused(plain):
            self.advice.append("run the tests with `python -m pytest`: plain `pytest` does not find the code")
            return report
        self.pytest.command = PLAIN
        if not conftest and any(str(final.path) in plain.failed() for final in self.final_files):
            self.advice.append(import_path.advice(self.project, modules))
        return plain

    def _without(self, final_files: Sequence[FinalFile]) -> contextlib.AbstractContextManager[None]:
        paths = [final.path for final in final_files]
        paths += [self.conftest] if self.conftest and len(final_files) == len(self.final_files) else []
        return self.project.replacing(dict.fromkeys(paths))

    def _fail_if_broken_before(self) -> None:
        with self._without(self.final_files):
            report = self.pytest.run([])
        if not report.has_run:
            message = f"pytest does not run in containment with the project's own options:\n{report.output}"
            hint = "make `pytest` run first; the tests found are remembered"
            raise fork.UserError("environment", message.strip(":\n"), hint)

    def _harmful(self, alone: PytestReport) -> dict[FinalFile, dict[Case, Reason]]:
        """The new tests pass by themselves. These fail with the others, or make a green run red."""
        if not self.runs_all:
            return {}
        report = self.pytest.run() if self.old else alone
        if report.status is None or report.is_green and not self._refused(report):
            return {}
        if report.has_run and self._refused(report):
            return {final: _refusals(final, report) for final in self.final_files}
        # A neighbour may only be slow or flaky.
        again = self.pytest.run()
        if again.is_green:
            return {}
        with self._without(self.final_files):
            before = self.pytest.run()
        victims = sorted((report.failed() & again.failed()) - before.failed())
        if not victims and (not before.is_green or report.failed() != again.failed()):
            return {}

        def does_harm(final: FinalFile) -> bool:
            with self._without([other for other in self.final_files if other is not final]):
                own = self.pytest.run()
            return victims[0] in own.failed() if victims else not own.is_green

        harm = f"makes {victims[0]} fail" if victims else f"makes a green run end with status {again.status}"
        culprits = [final for final in self.final_files if does_harm(final)]
        culprits = culprits or self.final_files[-1:] * (len(self.final_files) > 1)
        reason = Reason("breaks_other_test" if victims else "rejected_by_pytest", f"in your pytest its file {harm}")
        return {own: dict.fromkeys(own.items.values(), reason) for own in culprits}
