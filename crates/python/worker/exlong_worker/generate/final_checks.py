"""The last checks of a module's new tests, as one file: order, mutants, redundancy and portability."""

from __future__ import annotations

import ast
import textwrap
from time import monotonic

from ..execution import fork
from ..execution.coverage_goals import Goal, new_coverage, traced
from ..execution.session import RUNS, Session, file_of, function_of, with_tests
from ..isolation import order_dependence
from ..mutation import mutant_runs
from ..output.branches import Branches
from ..output.compose import ComposedFile, compose
from ..portability import reruns
from ..project.style import Style
from ..results import Reason
from ..source.syntax import functions_of, span
from .case import Case
from .suite import Suite


def reserve(suite: Suite) -> float:
    """The seconds that these checks are likely to need."""
    existing = sum(result.seconds for result in suite.baseline.results.values())
    imports = len(suite.needing_import - suite.killers.keys())
    return 2 + RUNS * (suite.project.launch + existing) + suite.start_up * (15 + 0.4 * imports) + suite.varying


class FinalFile:
    def __init__(self, suite: Suite, style: Style, until: float) -> None:
        self.suite, self.project, self.style, self.until = suite, suite.project, style, until
        self.paths, self.path = Branches(suite.module), suite.project.new_test_file(suite.module)
        self.file = ComposedFile("", [])
        self.items: dict[str, Case] = {}
        self.ever: set[str] = set()
        """The items that the file has had."""
        self.covered: frozenset[Goal] | None = None
        self.timeout = 60 + 10 * suite.start_up

    def finish(self) -> None:
        suite = self.suite
        self._write()
        self.withdraw(self._polluters(monotonic() + (self.until - monotonic()) / 3))
        rerunning = RUNS * (self.project.launch + suite.start_up) + 5 * suite.start_up + suite.varying
        self._run_mutants(self.until - 1 - rerunning)
        self._drop_redundant()
        while self.withdraw(self._unportable()):
            self._run_mutants(self.until - rerunning)
        # The delivered file may cover more than its cases did one by one, and the estimate above may have been high.
        self._run_mutants(self.until, self.coverage())

    def put_back(self, taken: set[str]) -> None:
        """Into the copy, under another name if the file of another module has `taken` its own."""
        if self.items and self.path.name in taken:
            self.project.test_folder = self.path.parent
            self.path = self.project.new_test_file(self.suite.module)
            self._write()
        elif self.items:
            self.project.write(self.path, self.file.text)

    def _write(self) -> None:
        self.project.remove(self.path)
        self.file, self.items, self.covered = ComposedFile("", []), {}, None
        if not self.suite.cases:
            return
        self.file = compose(self.suite.cases, self.paths, self.suite.lookup, self.suite.baseline.is_unittest)
        self.file.text = self.style.new_file(self.path, self.file.text)
        lines, tests = self.file.text.split("\n"), {test.name: test for test in self.file.tests}
        for _, node in functions_of(ast.parse(self.file.text)):
            if test := tests.get(node.name):
                test.text = textwrap.dedent("\n".join(lines[number - 1] for number in span(node)))
        self.project.write(self.path, self.file.text)

        def collect(session: Session) -> list[str]:
            if session.errors:
                raise fork.WorkerFault("the tests do not load as one file:\n" + "\n".join(session.errors.values()))
            return [
                test
                for test in session.items
                if file_of(test) == str(self.path) and function_of(test).rpartition("::")[2] in tests
            ]

        items = fork.call(lambda: with_tests(self.project, [self.path], collect), self.timeout)
        self.items = self.file.cases_of(items)
        self.ever.update(items)

    def withdraw(self, reasons: dict[Case, Reason]) -> bool:
        if reasons:
            self.suite.withdrawn += [{"test": case.function, **reason.as_json()} for case, reason in reasons.items()]
            self.suite.rejections.update({case.subject: reason for case, reason in reasons.items()})
            self.suite.withdraw(reasons)
            self._write()
        return bool(reasons)

    def _polluters(self, until: float) -> dict[Case, Reason]:
        old = self.suite.baseline.passing()
        # If there is no time for all of the suite, the tests that use the module matter most.
        using = self.suite.baseline.tests_using(self.suite.module)
        if sum(self.suite.baseline.results[test].seconds for test in old) > until - monotonic():
            old.sort(key=lambda test: test not in using)

        def find(session: Session) -> list[tuple[str, Reason]]:
            present = [test for test in old if test in session.items]
            return list(order_dependence.to_withdraw(session, list(self.items), present, until))

        files = [self.path, *sorted({file_of(test) for test in old})]
        found = fork.call(lambda: with_tests(self.project, files, find), float("inf")) if self.items else []
        return {self.items[test]: reason for test, reason in found}

    def _run_mutants(self, until: float, covered: frozenset[Goal] | None = None) -> None:
        suite = self.suite
        untried = [mutant for mutant in suite.alive(covered) if mutant.number not in suite.tried]
        plan = suite.plan([mutant for mutant in untried if mutant.owners], self.items)
        suite.record(mutant_runs.run_patched(self.project, suite.module, plan, until), self.items)
        # What no single test is seen to run was run by an import, or by a fixture that tests share.
        reached = {mutant.number for mutant, _ in plan} - suite.needing_import
        rest = [mutant for mutant in suite.alive(covered) if mutant.number not in reached | suite.tried]
        plan = suite.plan(rest, self.items, everywhere=True)
        if not self.items and covered:
            plan = [(mutant, tests) for mutant in rest if (tests := suite.related_tests())]
        suite.record(mutant_runs.by_importing(self.project, suite.module, plan, until).items(), self.items)

    def _drop_redundant(self) -> None:
        suite, count = self.suite, len(self.suite.cases)
        # A case stays while there has been no time for a mutant that it should kill.
        judged = {own.number for own in suite.mutants} - ({own.number for own in suite.alive()} - suite.tried)
        for case in sorted(suite.cases, key=lambda case: (case.origin != "solver", -len(case.function))):
            others = [other for other in suite.cases if other is not case]
            is_covered = suite.covered(others) == suite.covered() and not suite.tests_more(case, others)
            if not suite.kills(case) and case.expected_kills <= judged and is_covered:
                suite.withdraw([case])
        if len(suite.cases) < count:
            self._write()

    def _unportable(self) -> dict[Case, Reason]:
        """The cases that do not hold in other environments."""
        if not self.items:
            return {}
        found = reruns.portability_failures(self.project, self.suite.private, self.path, "", self.timeout, self.until)
        reasons = {case: found.get(test, found.get(reruns.ALL)) for test, case in self.items.items()}
        reasons.update({self.items[test]: reason for test, reason in found.items() if test in self.items})
        return {case: reason for case, reason in reasons.items() if reason}

    def coverage(self) -> frozenset[Goal]:
        """Measured on the file as it will be delivered."""

        def run(session: Session) -> None:
            list(session.run_all([test for test in session.items if test in self.items]))

        def work() -> list[Goal]:
            tracer = new_coverage(self.project, [self.suite.module])
            tracer.start()
            with_tests(self.project, [self.path], run)
            tracer.stop()
            return traced(tracer, self.suite.module)

        if self.covered is None:
            arcs = fork.call(work, self.timeout) if self.items else []
            self.covered = self.suite.before | self.suite.goals.reached(arcs)
        return self.covered
