"""Answers requests, one JSON object a line. This process never imports the project, so its forks start clean."""

from __future__ import annotations

import gc
import json
import os
import sys
import tempfile
import traceback
import warnings
from pathlib import Path
from time import monotonic
from typing import Any

import coverage
import pytest

from . import baseline, finishing, forking
from .cases import Case
from .debugging import Debugger
from .measure import Goals
from .mending import Mender, has_tests
from .project import SOURCE_FOLDERS, Module, Project, read_source
from .search import solver
from .sessions import Result, in_session
from .suite import Suite, Unusable

SAVED_FIELDS = ["function", "prelude", "origin", "pinned", "subject", "labels", "focus"]


class Server:
    """Each public method is a request. `seconds` is how long it may take."""

    def open(self, root: str, test_timeout: float, seed: int, files: list[str]) -> dict[str, Any]:
        self.project = project = Project(Path(root), test_timeout, seed)
        self.modules = {file: project.add_module(file) for file in files}
        if not files:
            usual = [
                project.root / name for name in SOURCE_FOLDERS if not (project.root / name / "__init__.py").exists()
            ]
            project.import_roots = [str(folder) for folder in [*usual, project.root] if folder.is_dir()]
        baseline.configure(project)
        _warm_up()
        return {}

    def measure(self, seconds: float) -> dict[str, Any]:
        """Runs the project's tests, and says how much each module lacks."""
        modules = {file: module for file, module in self.modules.items() if not self.project.is_test(module.path)}
        problems = {file: _problem(module) for file, module in modules.items()}
        usable = [module for file, module in modules.items() if not problems[file]]
        self.baseline = baseline.measure(self.project, usable, monotonic() + seconds) if usable else baseline.Baseline()
        rows = []
        for file, module in modules.items():
            goals = None if problems[file] else Goals(self.project, module)
            covered = goals.reached(self.baseline.arcs[module.name]) if goals else frozenset()
            tally = goals.tally(covered) if goals else {}
            rows.append({"file": file, "module": module.name, "problem": problems[file], "before": tally})
        results = self.baseline.results.items()
        return {
            "modules": rows,
            "passing": len(self.baseline.passing()),
            "failing": [{"test": test, "diagnostic": result.diagnostic} for test, result in results if result.failed],
            "unrun": self.baseline.unrun,
        }

    def begin(self, file: str, seconds: float) -> dict[str, Any]:
        until = monotonic() + seconds
        try:
            self.suite = Suite(self.project, self.modules[file], self.baseline)
        except Unusable as reason:
            return {"problem": str(reason), "reserve": 0}
        self.suite.try_existing_tests(until)
        self.debugger = Debugger(self.suite)
        return {"problem": "", "reserve": finishing.reserve(self.suite)}

    def restore(self, cases: list[dict[str, Any]], seconds: float) -> bool:
        """Judges the cases of an earlier run again. Whether they all still pass."""
        restored = [Case(**{name: case[name] for name in SAVED_FIELDS}) for case in cases]
        for case, saved in zip(restored, cases):
            case.expected_kills = set(saved["kills"])
        results = self.suite.admit(restored, monotonic() + seconds, finishing.reserve(self.suite) / 3)
        return all(result.kind in ("passed", "redundant") for result in results)

    def save(self) -> dict[str, Any]:
        def saved(case: Case) -> dict[str, Any]:
            kills = sorted({*case.expected_kills, *self.suite.kills(case)})
            return {**{name: getattr(case, name) for name in SAVED_FIELDS}, "kills": kills}

        return {"cases": list(map(saved, self.suite.cases))}

    def segments(self, everything: bool) -> dict[str, Any]:
        return {"segments": self.debugger.open_segments(everything)}

    def offer(self, segment: str, answers: list[str], origin: str, record: str, seconds: float) -> dict[str, Any]:
        return self.debugger.offer(segment, answers, origin, record, monotonic() + seconds)

    def solve(self, seconds: float) -> dict[str, Any]:
        suite, until = self.suite, monotonic() + seconds
        if suite.covered() == suite.goals.all and not suite.alive():
            return {"is_exhausted": True}
        cases, is_exhausted = solver.solve(suite, self.debugger.seeds, until)
        for case, result in zip(cases, suite.admit(cases, until, finishing.reserve(suite) / 3)):
            if result.kind not in ("passed", "redundant"):
                suite.withdrawn.append({"test": case.function, "reason": result.diagnostic})
        return {"is_exhausted": is_exhausted}

    def finish(self, seconds: float) -> dict[str, Any]:
        finisher = finishing.Finisher(self.suite, monotonic() + seconds - 3 * self.suite.start_up)
        finisher.finish()
        # The next module's tests must not break these.
        self.baseline.results.update(
            {test: Result("passed", "", case.seconds) for test, case in finisher.items.items()}
        )
        return finisher.account()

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
        self.mender = mender = Mender(self.project, file)
        # Mended imports bring more failing tests to light.
        while mechanically and monotonic() < until and mender.failing.keys() - tried:
            name = next(name for name in mender.failing if name not in tried)
            tried.add(name)
            mender.mend_mechanically(name)
        return {"questions": list(filter(None, map(mender.question, mender.failing)))}

    def offer_repair(self, name: str, answer: str) -> dict[str, Any]:
        return {"problem": self.mender.offer(name, answer) if name in self.mender.failing else ""}

    def finish_repair(self) -> dict[str, Any]:
        return self.mender.account()


def _problem(module: Module) -> str:
    if not all(part.isidentifier() for part in module.name.split(".")):
        return f"a test cannot import it, since `{module.name}` is no module name"
    try:
        compile(module.tree, module.relative, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        return f"Python {sys.version_info[0]}.{sys.version_info[1]} cannot read it: {error}"
    except (RecursionError, MemoryError):
        return "it is nested too deeply"
    return ""


def _warm_up() -> None:
    """Imports pytest's own plugins, in an empty folder, so that no fork has to."""
    state = sys.stdout, sys.stderr, os.getcwd()
    with tempfile.TemporaryDirectory() as empty:
        settings = ["--noconftest", "-c", os.devnull, "-p", "no:cacheprovider"]
        before = dict(os.environ)
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        try:
            in_session(Project(Path(empty), 1, 0), [empty], lambda session: None, *settings)
        except forking.Refusal:
            pass
        finally:
            os.environ.clear()
            os.environ.update(before)
            sys.stdout, sys.stderr = state[:2]
            os.chdir(state[2])


def main(arguments: list[str]) -> None:
    # The project's code gets neither our requests nor our replies.
    requests, replies = os.fdopen(forking.private_copy(0), encoding="utf-8"), os.fdopen(forking.private_copy(1), "w")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    del sys.path[0]
    warnings.simplefilter("ignore", SyntaxWarning)
    gc.freeze()
    if arguments:
        forking.answer_afresh(arguments[0])
        return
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
        text = json.dumps(reply, ensure_ascii=False).encode(errors="replace").decode()
        replies.buffer.write(f"{text}\n".encode())
        replies.flush()
