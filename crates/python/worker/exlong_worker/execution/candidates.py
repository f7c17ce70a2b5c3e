"""Runs candidates under pytest, each in a fork of one warm session."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import coverage

from ..isolation.input_recorder import RECORDER
from ..project.scratch_copy import Project
from ..results import Result
from ..source.module import Module, read_source
from . import fork
from .coverage_goals import Goal, traced
from .preloading import call_and_import
from .session import RUNS, Session, file_of

Tracing = tuple[coverage.Coverage, Module]
_numbers = itertools.count()


@contextlib.contextmanager
def trial_files(project: Project, texts: Sequence[str]) -> Iterator[list[Path]]:
    """Files beside the project's tests, where its conftest applies."""
    paths = [project.test_folder / f"test_exlong_trial_{next(_numbers)}.py" for _ in texts]
    with project.replacing(dict(zip(paths, texts))):
        yield paths


def _shared_state(project: Project) -> dict[str, Any]:
    """What a test commonly changes and forgets to restore."""
    # pytest repeats an entry of the path when it sets up a package that lies round the tests.
    state: dict[str, Any] = {"the working directory": os.getcwd(), "sys.path": set(map(str, sys.path))}
    state.update((f"${name}", value) for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST")
    for module in project.own_modules():
        for name, value in vars(module).items():
            if callable(value) or type(value) is type(os):
                state[f"{module.__name__}.{name}"] = id(value)
    return state


def _leak(before: dict[str, Any], after: dict[str, Any]) -> str:
    changed = [name for name in before if before[name] != after.get(name)]
    changed += [name for name in after if name.startswith("$") and name not in before]
    return changed[0] if changed else ""


def run_alone(session: Session, tests: Sequence[str], traced_by: Tracing | None = None) -> tuple[Result, list[Goal]]:
    """Runs the items of one test function in a fork, with nothing before them."""

    def work() -> tuple[Result, list[Goal]]:
        before, environment, unset = _shared_state(session.project) if traced_by else {}, dict(os.environ), []

        def note(name: str) -> None:
            with RECORDER.paused():
                unset.extend([name] * (name not in text and os.environ.get(name) == environment.get(name)))

        if session.guard:
            session.guard.text = text
        if traced_by:
            RECORDER.on_variable = note
            traced_by[0].start()
        results = [result for _, result in session.run_all(tests)]
        result = next((result for result in results if not result.passed), max(results, key=lambda r: r.seconds))
        # A timeout may have struck inside the tracer, while it held its lock.
        if result.code == "timeout":
            return result, []
        if traced_by:
            traced_by[0].stop()
        RECORDER.on_variable = None
        leak = _leak(before, _shared_state(session.project)) if traced_by and result.passed else ""
        late = session.guard.late_violation() if session.guard and result.passed else None
        if leak:
            result = Result("leaked_state", f"it leaves {leak} changed for other tests", remedy="monkeypatch instead")
        elif unset and result.passed:
            why = f"it reads ${unset[0]}, and neither sets nor unsets it"
            result = Result("unpatched_variable", why, remedy="monkeypatch")
        elif late:
            result = late.result()
        return result, traced(*traced_by) if traced_by else []

    text = read_source(session.project.root / file_of(tests[0]))
    try:
        return call_and_import(session.project, work, session.project.test_timeout * min(len(tests), 3) + 2)
    except fork.Died as death:
        return Result("crashed" if isinstance(death, fork.Crashed) else "timeout", str(death)), []


def run_repeatedly(
    session: Session, tests: Sequence[str], traced_by: Tracing | None = None, runs: int = RUNS
) -> tuple[Result, list[Goal]]:
    first, arcs = run_alone(session, tests, traced_by)
    for _ in range(runs - 1 if first.passed else 0):
        again, _arcs = run_alone(session, tests)
        if not again.passed:
            return Result("flaky", f"it passes only sometimes:\n{again.diagnostic}"), arcs
        first.seconds = min(first.seconds, again.seconds)
    return first, arcs
