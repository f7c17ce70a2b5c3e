"""Answers requests, one JSON object a line. This process never imports the project, so its forks start clean."""

from __future__ import annotations

import copy
import gc
import json
import os
import resource
import sys
import traceback
import warnings
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from time import monotonic
from typing import Any

import coverage
import pytest

from .execution import baseline, fork
from .execution.coverage_goals import Goals
from .execution.session import warm_up
from .execution.user_pytest import UserPytest
from .generate import final_checks, handover
from .generate.case import Case, Cause
from .generate.confirmation import Confirmation
from .generate.feedback import AnswerChecker
from .generate.final_checks import FinalFile
from .generate.import_check import Unusable, source_problem
from .generate.report import report_of
from .generate.suite import Suite
from .project import fingerprint, ignored_files, manage_py
from .project.checkout import Checkout
from .project.private_values import PrivateValues
from .project.scratch_copy import SOURCE_FOLDERS, Project
from .project.style import Style
from .repair.repairer import Repairer, has_tests
from .results import Code, Reason, Result
from .search import solver
from .source import printer
from .source.module import Module, read_source

MIN_SEARCH_SECONDS = 4
SAVED_FIELDS = ["function", "prelude", "origin", "pinned", "subject", "labels", "focus", "after", "inputs"]
SAVED_FIELDS += ["causes", "effect", "title"]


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
        if find_spec("django") and (runner := manage_py.find(root)):
            project.manage_py = runner
            project.import_roots.append(str(runner.path.parent))
        self.checkout = Checkout(project)
        start = monotonic()
        warm_up()
        project.launch = max(project.launch, 4 * (monotonic() - start))
        if project.manage_py:
            project.manage_py.configure_pytest()

    def _usable(self) -> list[Module]:
        return [own for own in self.modules.values() if not self.project.is_test(own.path) and not source_problem(own)]

    def lacking(self, supplied: dict[str, list[int]]) -> list[str]:
        """Takes in these ignored files, and names more that an import may need."""
        for name, content in supplied.items():
            self.project.write(Path(name), bytes(content))
        return ignored_files.lacking(self.checkout, self._usable())

    def prepare(self, variables: list[str], formatters: dict[str, str]) -> list[str]:
        """`variables` are the names that `--env` gave. Returns the ignored files that stay in the copy."""
        project, modules = self.project, self._usable()
        needed = ignored_files.keep_needed(self.checkout, modules)
        self.private = PrivateValues(project, variables, needed)
        if self.private.values:
            failures = ignored_files.try_importing(self.checkout, modules)[0]
            self.private.replace(lambda: ignored_files.try_importing(self.checkout, modules)[0] <= failures)
        baseline.configure(project)
        self.style = Style(project, formatters)
        printer.WIDTH = self.style.width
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
            "reserve": 1
            + self.project.launch
            + 1.2 * self.baseline.start_up
            + sum(result.seconds for _, result in results),
            "unrun": self.baseline.unrun,
            "bytes": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024),
            "packed": handover.packed(self.baseline, {}),
        }

    def take_baseline(self, packed: list[int]) -> None:
        """In place of `measure`, which another worker has done."""
        self.baseline = handover.unpacked(packed, {})
        self.project.imported = self.baseline.imported

    def begin(self, file: str, seconds: float) -> dict[str, Any]:
        until = monotonic() + seconds
        self.checkout.restore()
        if runner := self.project.manage_py:
            self.project.test_folder = runner.test_folder(self.modules[file].path).relative_to(self.project.root)
        # What one module learns of the fixtures must not reach the next, which any worker may get.
        own = replace(self.baseline, fixtures=copy.deepcopy(self.baseline.fixtures))
        try:
            self.suite = Suite(self.project, self.modules[file], own, self.private)
        except Unusable as error:
            code, problem = error.args
            return {"problem": problem, "reason_code": code}
        self.suite.try_existing_tests(until)
        self.checker = AnswerChecker(self.suite)
        self.checkout.restore()
        fingerprint, source = self.fingerprint + self.suite.libraries, self.modules[file].source
        return {"reserve": final_checks.reserve(self.suite), "fingerprint": fingerprint, "source": source}

    def restore(
        self,
        cases: list[dict[str, Any]],
        reasons: dict[str, str],
        reason_codes: dict[str, Code],
        seconds: float,
    ) -> bool:
        """Checks the cases of an earlier run again. Whether they all still pass."""
        self.suite.remembered = {name: Reason(reason_codes[name], text) for name, text in reasons.items()}
        restored = [Case(**{name: case[name] for name in SAVED_FIELDS if name in case}) for case in cases]
        for case, saved in zip(restored, cases):
            case.expected_kills, case.causes = set(saved["kills"]), [Cause(*own) for own in case.causes]
        results = self.suite.admit(restored, monotonic() + seconds, final_checks.reserve(self.suite) / 3)
        return all(result.is_acceptable for result in results)

    def save(self) -> dict[str, Any]:
        def saved(case: Case) -> dict[str, Any]:
            kills = sorted({*case.expected_kills, *self.suite.kills(case)})
            return {**{name: getattr(case, name) for name in SAVED_FIELDS}, "kills": kills}

        reasons = {**self.suite.remembered, **self.suite.setbacks, **self.suite.rejections}
        return {
            "cases": list(map(saved, self.suite.cases)),
            "reasons": {name: reason.text for name, reason in reasons.items()},
            "reason_codes": {name: reason.code for name, reason in reasons.items()},
        }

    def segments(self, everything: bool) -> dict[str, Any]:
        return {"segments": self.checker.open_segments(everything)}

    def offer(self, segment: str, answers: list[str], origin: str, record: str, seconds: float) -> dict[str, Any]:
        self.checkout.restore()
        return self.checker.offer(segment, answers, origin, record, monotonic() + seconds)

    def solve(self, seconds: float) -> dict[str, Any]:
        suite, until = self.suite, monotonic() + seconds
        if suite.covered() == suite.goals.all and not suite.alive():
            return {"is_exhausted": True}
        is_exhausted, least = False, 0.0
        # Checking may take less than was set aside for it, and what it has refused may be had in another way.
        while not is_exhausted and not (least and (until - monotonic() < least or self.project.is_interrupted())):
            cases, is_exhausted = solver.solve(suite, self.checker.seeds, until)
            self.checkout.restore()
            for case, result in zip(cases, suite.admit(cases, until, final_checks.reserve(suite) * 2 / 3)):
                if not result.is_acceptable:
                    reason = {"reason": result.diagnostic, "reason_code": result.code}
                    suite.withdrawn.append({"test": case.function, **reason})
            least = MIN_SEARCH_SECONDS + 10 * suite.start_up
        return {"is_exhausted": is_exhausted}

    def finish(self, seconds: float) -> dict[str, Any]:
        self.final = final = FinalFile(self.suite, self.style, monotonic() + seconds - 3 * self.suite.start_up)
        self.checkout.restore()
        try:
            final.finish()
            return report_of(final)
        finally:
            self.project.remove(final.path)

    def hand_over(self) -> list[int]:
        """What `finish` made, for `confirm` in any worker."""
        return handover.given(self.final)

    def confirm(self, modules: list[tuple[str, list[int]]], seconds: float) -> dict[str, Any]:
        """The reports after the user's own pytest has run, and the other file that it needs, if any."""
        self.checkout.restore()
        results, files = self.baseline.results, dict[str, FinalFile]()
        for file, packed in modules:
            files[file] = handover.taken(packed, self.modules[file], self.baseline, self.private, self.style)
            files[file].put_back({other.path.name for name, other in files.items() if name != file})
            results.update((test, Result("passed", "", case.seconds)) for test, case in files[file].items.items())
        handover.reconcile(self.project, list(files.values()), monotonic() + seconds / 6)
        timeout = 120 + 5 * sum(result.seconds for result in results.values()) + 10 * self.baseline.start_up
        runner = UserPytest(self.checkout, self.private, timeout, [test for test in results if results[test].failed])
        confirmation = Confirmation(runner, self.baseline, list(files.values()), seconds)
        confirmation.confirm()
        conftest, advice = confirmation.conftest, confirmation.advice
        if confirmation.final_files:
            tested = [final.suite.module for final in confirmation.final_files]
            if needs := " and ".join(ignored_files.needs(self.checkout, tested, self.private)):
                advice.append(f"the new tests import code that starts only with {needs}; CI needs that too")
            advice += [f"{name} is not installed, so it has not seen the new tests" for name in self.style.absent]
        return {
            "summaries": {file: report_of(final) for file, final in files.items()},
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
        self.repairer = repairer = Repairer(self.project, self.private, self.style, file)
        # Repaired imports bring more failing tests to light.
        while mechanically and monotonic() < until and repairer.failing.keys() - tried:
            name = next(name for name in repairer.failing if name not in tried)
            tried.add(name)
            repairer.repair_mechanically(name)
        return {"questions": list(filter(None, map(repairer.question, repairer.failing)))}

    def offer_repair(self, name: str, answer: str) -> dict[str, Any]:
        return {"problem": self.repairer.offer(name, answer) if name in self.repairer.failing else ""}

    def finish_repair(self) -> dict[str, Any]:
        self.repairer.format()
        self.repairer.confirm(UserPytest(self.checkout, self.private, 600 + 6 * self.project.test_timeout))
        return self.repairer.report()


def main() -> None:
    # The project's code gets neither our requests nor our replies.
    requests = os.fdopen(fork.private_copy(0), encoding="utf-8")
    replies = os.fdopen(fork.private_copy(1), "w", encoding="utf-8", errors="replace")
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
        except fork.UserError as refusal:
            reply = {"refusal": dict(zip(["kind", "message", "hint"], refusal.args))}
        except Exception:
            reply = {"fault": traceback.format_exc()}
        reply = server.private.redacted(reply) if hasattr(server, "private") else reply
        print(json.dumps(reply, ensure_ascii=False), file=replies, flush=True)
