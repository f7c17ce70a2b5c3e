"""Answers requests, one JSON object a line. This process never imports the project, so its forks start clean."""

from __future__ import annotations

import gc
import json
import os
import sys
import traceback
import warnings
from pathlib import Path
from time import monotonic
from typing import Any

import coverage
import pytest

from . import baseline, fingerprint, finishing, forking, ignored, layout
from .cases import Case
from .checkout import Checkout
from .confirming import Confirmation
from .debugging import Debugger
from .finishing import Finisher
from .import_check import Unusable, source_problem
from .measure import Goals
from .mending import Mender, has_tests
from .module import Module, read_source
from .private import Private
from .project import SOURCE_FOLDERS, Project
from .report import report_of
from .results import Code, Reason, Result
from .running import Pytest
from .search import solver
from .sessions import warm_up
from .style import Style
from .suite import Suite

SAVED_FIELDS = ["function", "prelude", "origin", "pinned", "subject", "labels", "focus"]


class Server:
    """Each public method is a request. `seconds` is how long it may take."""

    def open(
        self, root: str, original: str, test_timeout: float, seed: int, files: list[str], absent: list[str]
    ) -> None:
        """`absent` are the user's Python files that the copy lacks."""
        self.project = project = Project(Path(root), Path(original), test_timeout, seed, ignored=absent)
        self.modules = {file: project.add_module(file) for file in files}
        if not files:
            folders = [project.root / name for name in SOURCE_FOLDERS]
            usual = [folder for folder in folders if not (folder / "__init__.py").exists()]
            project.import_roots = [str(folder) for folder in [*usual, project.root] if folder.is_dir()]
        self.checkout, self.finishers = Checkout(project), dict[str, Finisher]()
        start = monotonic()
        warm_up()
        project.launch = max(project.launch, 4 * (monotonic() - start))

    def _usable(self) -> list[Module]:
        return [own for own in self.modules.values() if not self.project.is_test(own.path) and not source_problem(own)]

    def lacking(self, supplied: dict[str, list[int]]) -> list[str]:
        """Takes in these ignored files, and names more that an import may need."""
        for name, content in supplied.items():
            self.project.write(Path(name), bytes(content))
        return ignored.lacking(self.checkout, self._usable())

    def prepare(self, variables: list[str], formatters: dict[str, str]) -> list[str]:
        """`variables` are the names that `--env` gave. Returns the ignored files that stay in the copy."""
        project, modules = self.project, self._usable()
        needed = ignored.keep_needed(self.checkout, modules)
        self.private = Private(project, variables, needed)
        if self.private.values:
            failures = ignored.try_importing(self.checkout, modules)[0]
            self.private.replace(lambda: ignored.try_importing(self.checkout, modules)[0] <= failures)
        baseline.configure(project)
        self.style = Style(project, formatters)
        layout.WIDTH = self.style.width
        self.checkout.restore()
        self.fingerprint = fingerprint.of_project(project)
        return needed

    def measure(self, seconds: float) -> dict[str, Any]:
        """Runs the project's tests, and says how much each module lacks."""
        modules = {file: module for file, module in self.modules.items() if not self.project.is_test(module.path)}
        problems = {file: source_problem(module) for file, module in modules.items()}
        usable = [module for file, module in modules.items() if not problems[file]]
        until = monotonic() + seconds
        with self.private.real():
            self.baseline = baseline.measure(self.project, usable, until) if usable else baseline.Baseline()
        self.project.imported = self.baseline.imported
        rows = []
        for file, module in modules.items():
            goals = None if problems[file] else Goals(self.project, module)
            covered = goals.reached(self.baseline.arcs[module.name]) if goals else frozenset()
            tally = goals.tally(covered) if goals else {}
            code, problem = problems[file] or (None, "")
            rows.append({"file": file, "module": module.name, "problem": problem, "reason_code": code, "before": tally})
        stopped, results = self.baseline.stopped, self.baseline.results.items()
        failing = [(test, result.diagnostic) for test, result in results if result.failed and test not in stopped]
        return {
            "modules": rows,
            "passing": len(self.baseline.passing()),
            "failing": [{"test": test, "diagnostic": self.private.without_values(why)} for test, why in failing],
            "stopped": [{"test": test, "diagnostic": cause} for test, cause in stopped.items()],
            "obstacle": self.baseline.obstacle,
            "reserve": 2 + 2 * self.baseline.start_up + sum(result.seconds for _, result in results),
            "unrun": self.baseline.unrun,
        }

    def begin(self, file: str, seconds: float) -> dict[str, Any]:
        until = monotonic() + seconds
        self.checkout.restore()
        try:
            self.suite = Suite(self.project, self.modules[file], self.baseline, self.private)
        except Unusable as error:
            code, problem = error.args
            return {"problem": problem, "reason_code": code, "has_crashed": code == "crashed"}
        self.suite.try_existing_tests(until)
        self.debugger = Debugger(self.suite)
        self.checkout.restore()
        return {"reserve": finishing.reserve(self.suite), "fingerprint": self.fingerprint + self.suite.libraries}

    def restore(
        self,
        cases: list[dict[str, Any]],
        reasons: dict[str, str],
        seconds: float,
        reason_codes: dict[str, Code] | None = None,
    ) -> bool:
        """Judges the cases of an earlier run again. Whether they all still pass."""
        codes = reason_codes or {}
        self.suite.remembered = {name: Reason(codes.get(name, "unknown"), text) for name, text in reasons.items()}
        restored = [Case(**{name: case[name] for name in SAVED_FIELDS}) for case in cases]
        for case, saved in zip(restored, cases):
            case.expected_kills = set(saved["kills"])
        results = self.suite.admit(restored, monotonic() + seconds, finishing.reserve(self.suite) / 3)
        return all(result.is_acceptable for result in results)

    def save(self) -> dict[str, Any]:
        def saved(case: Case) -> dict[str, Any]:
            kills = sorted({*case.expected_kills, *self.suite.kills(case)})
            return {**{name: getattr(case, name) for name in SAVED_FIELDS}, "kills": kills}

        reasons = {**self.suite.remembered, **self.suite.obstacles}
        return {
            "cases": list(map(saved, self.suite.cases)),
            "reasons": {name: reason.text for name, reason in reasons.items()},
            "reason_codes": {name: reason.code for name, reason in reasons.items()},
        }

    def segments(self, everything: bool) -> dict[str, Any]:
        return {"segments": self.debugger.open_segments(everything)}

    def offer(self, segment: str, answers: list[str], origin: str, record: str, seconds: float) -> dict[str, Any]:
        self.checkout.restore()
        return self.debugger.offer(segment, answers, origin, record, monotonic() + seconds)

    def solve(self, seconds: float) -> dict[str, Any]:
        suite, until = self.suite, monotonic() + seconds
        if suite.covered() == suite.goals.all and not suite.alive():
            return {"is_exhausted": True}
        cases, is_exhausted = solver.solve(suite, self.debugger.seeds, until)
        self.checkout.restore()
        for case, result in zip(cases, suite.admit(cases, until, finishing.reserve(suite) / 3)):
            if not result.is_acceptable:
                suite.withdrawn.append({"test": case.function, "reason": result.diagnostic, "reason_code": result.code})
        return {"is_exhausted": is_exhausted}

    def finish(self, seconds: float) -> dict[str, Any]:
        finisher = Finisher(self.suite, self.style, monotonic() + seconds - 3 * self.suite.start_up)
        self.checkout.restore()
        try:
            finisher.finish()
            account = report_of(finisher)
        except Exception:
            self.project.remove(finisher.path)
            raise
        self.finishers[self.suite.module.relative] = finisher
        # The next module's tests must not break these.
        for test, case in finisher.items.items():
            self.baseline.results[test] = Result("passed", "", case.seconds)
        return account

    def confirm(self, seconds: float) -> dict[str, Any]:
        """The accounts after the user's own pytest has run, and the other file that it needs, if any."""
        results = self.baseline.results
        patience = 120 + 5 * sum(result.seconds for result in results.values()) + 10 * self.baseline.start_up
        runner = Pytest(self.checkout, self.private, patience, [test for test in results if results[test].failed])
        confirmation = Confirmation(runner, self.baseline, list(self.finishers.values()), seconds)
        confirmation.confirm()
        conftest, advice = confirmation.conftest, confirmation.advice
        if confirmation.finishers:
            modules = [finisher.suite.module for finisher in confirmation.finishers]
            if needs := " and ".join(ignored.needs(self.checkout, modules, self.private)):
                advice.append(f"the new tests import code that starts only with {needs}; CI needs that too")
            advice += [f"{name} is not installed, so it has not seen the new tests" for name in self.style.absent]
        return {
            "accounts": {file: report_of(finisher) for file, finisher in self.finishers.items()},
            "conftest": conftest and {"path": conftest.as_posix(), "bytes": list(self.project.written[conftest])},
            "advice": advice,
        }

    def test_files(self, files: list[str]) -> list[str]:
        """Those in which pytest would find a test, or a mistake."""

        def is_wanted(path: Path) -> bool:
            try:
                return has_tests(read_source(path))
            except (SyntaxError, ValueError, RecursionError):
                return True

        return [file for file in files if self.project.is_test(Path(file)) and is_wanted(self.project.root / file)]

    def begin_repair(self, file: str, mechanically: bool, seconds: float) -> dict[str, Any]:
        until, tried = monotonic() + seconds, set[str]()
        self.checkout.restore()
        self.mender = mender = Mender(self.project, self.private, self.style, file)
        # Mended imports bring more failing tests to light.
        while mechanically and monotonic() < until and mender.failing.keys() - tried:
            name = next(name for name in mender.failing if name not in tried)
            tried.add(name)
            mender.mend_mechanically(name)
        return {"questions": list(filter(None, map(mender.question, mender.failing)))}

    def offer_repair(self, name: str, answer: str) -> dict[str, Any]:
        return {"problem": self.mender.offer(name, answer) if name in self.mender.failing else ""}

    def finish_repair(self) -> dict[str, Any]:
        self.mender.format()
        self.mender.confirm(Pytest(self.checkout, self.private, 600 + 6 * self.project.test_timeout))
        return self.mender.account()


def main() -> None:
    # The project's code gets neither our requests nor our replies.
    requests = os.fdopen(forking.private_copy(0), encoding="utf-8")
    replies = os.fdopen(forking.private_copy(1), "w", encoding="utf-8", errors="replace")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    warnings.simplefilter("ignore", SyntaxWarning)
    gc.freeze()
    gc.enable()
    versions = {"python": sys.version.split()[0], "pytest": pytest.__version__, "coverage": coverage.__version__}
    print(json.dumps({"versions": versions}), file=replies, flush=True)
    server = Server()
    for line in requests:
        request = json.loads(line)
        try:
            reply = {"answer": getattr(server, request.pop("request"))(**request)}
        except forking.Refusal as refusal:
            reply = {"refusal": dict(zip(["kind", "message", "hint"], refusal.args))}
        except Exception:
            reply = {"fault": traceback.format_exc()}
        reply = server.private.redacted(reply) if hasattr(server, "private") else reply
        print(json.dumps(reply, ensure_ascii=False), file=replies, flush=True)
