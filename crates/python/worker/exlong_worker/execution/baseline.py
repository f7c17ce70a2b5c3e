"""What the project's own tests cover, and which of them pass."""

from __future__ import annotations

import contextlib
import os
import unittest
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from time import monotonic

from ..isolation.input_recorder import RECORDER, Inputs, advice_on_named_variables, advice_on_variables
from ..isolation.supervisor import take_effects
from ..project.fixtures import Fixture, own_fixtures
from ..project.scratch_copy import Project
from ..results import Result
from ..source.module import Module
from . import fork
from .coverage_goals import Goal, new_coverage, traced
from .preloading import libraries_in_use, preload_more
from .session import Session, in_session, with_tests

# The user's tests may be slower than a candidate is allowed to be.
SLOWNESS = 6
MAX_RESTARTS = 5


@dataclass
class Baseline:
    results: dict[str, Result] = field(default_factory=dict)
    arcs: dict[str, list[Goal]] = field(default_factory=dict)
    """By module, what importing and the passing tests ran."""
    reaching: dict[str, dict[int, list[str]]] = field(default_factory=dict)
    """By module and line, the passing tests that ran it."""
    unrun: int = 0
    start_up: float = 0.0
    """The seconds until all tests were collected."""
    stopped: dict[str, str] = field(default_factory=dict)
    """For each failing test that containment may have stopped, what it did."""
    imported: frozenset[str] = frozenset()
    fixtures: dict[str, Fixture] = field(default_factory=dict)
    """The project's own that a new test could take."""
    is_unittest: bool = False
    """Whether all the tests are methods of `unittest.TestCase`, for which the project may have another runner."""
    obstacle: str = ""
    """What must change before pytest would run a new test."""

    def passing(self) -> list[str]:
        return [test for test, result in self.results.items() if result.passed]

    def tests_using(self, module: Module) -> set[str]:
        return {test for tests in self.reaching.get(module.name, {}).values() for test in tests}


def configure(project: Project) -> None:
    """Reads from pytest's configuration where new tests belong."""

    def read(session: Session) -> list[list[str]]:
        config = session.pytest.config
        paths = config.option.file_or_dir or config.getini("testpaths")
        libraries = libraries_in_use(project, session.plugins)
        return [paths, config.getini("python_files"), config.getini("python_functions"), libraries]

    paths, project.test_patterns, functions, libraries = fork.call(lambda: in_session(project, [], read), 120)
    preload_more(project, libraries)
    configured = [folder.relative_to(project.root) for path in paths for folder in _folders(project, path)]
    usual = [Path(name) for name in ["tests", "test", "testing"] if (project.root / name).is_dir()]
    found = [path.parent.relative_to(project.root) for path in project.root.rglob("*.py") if project.is_test(path)]
    nearest = sorted((folder for folder in found if folder.name in ("tests", "test")), key=lambda f: len(f.parts))
    named = [folder for folder in configured if "test" in folder.name]
    project.test_folder = [*named, *configured, *usual, *nearest, Path("tests")][0]
    if paths and not configured:
        project.lacking_settings.append(f"{project.test_folder} in testpaths")
    if not any(pattern.count("*") == 1 for pattern in project.test_patterns):
        project.lacking_settings.append("test_*.py in python_files")
    if not any("test_it".startswith(pattern) or fnmatch("test_it", pattern) for pattern in functions):
        project.lacking_settings.append("test_* in python_functions")


def _folders(project: Project, pattern: str) -> list[Path]:
    if pattern.startswith(("/", "..")):
        return []
    if "*" in pattern:
        return [path for path in sorted(project.root.glob(pattern)) if path.is_dir()]
    return [] if pattern.endswith(".py") or (project.root / pattern).is_file() else [project.root / pattern]


def measure(project: Project, modules: Sequence[Module], until: float) -> Baseline:
    """Runs the suite once, and again without any test that takes the process down."""
    crashed: dict[str, Result] = {}
    limit = SLOWNESS * project.test_timeout

    def work(emit: fork.Emit) -> None:
        tracer, start = new_coverage(project, modules), monotonic()
        tracer.start()

        def run(session: Session) -> Baseline:
            errors = {name: Result("test_error", why) for name, why in session.errors.items()}
            baseline = Baseline({**crashed, **errors})
            baseline.start_up = monotonic() - start
            tests = [test for test in session.items if test not in crashed and not test.startswith(f"{probe}::")]
            baseline.obstacle = "" if f"{probe}::test_it" in session.items else _obstacle(session)
            if not baseline.obstacle:
                baseline.fixtures = own_fixtures(session.items[f"{probe}::test_it"], project)
            kinds = [getattr(session.items[test], "cls", None) for test in tests]
            are_classes = all(kind and issubclass(kind, unittest.TestCase) for kind in kinds)
            baseline.is_unittest = bool(project.manage_py or kinds and are_classes and not baseline.fixtures)
            for file, why in session.errors.items():
                if advice := advice_on_variables(RECORDER.inputs, why):
                    baseline.stopped[file] = advice
            for number, (test, following) in enumerate(zip(tests, [*tests[1:], None])):
                if monotonic() > until:
                    baseline.unrun = len(tests) - number
                    break
                emit(test)
                tracer.switch_context(str(number))
                RECORDER.inputs = Inputs()
                take_effects()
                result = session.run(test, following, min(limit, max(until - monotonic(), 1)))
                baseline.results[test] = result
                if result.failed and (cause := _cause_of_stop(result)):
                    baseline.stopped[test] = cause
            emit("")
            for name in baseline.fixtures.keys() & session.fixture_classes.keys():
                baseline.fixtures[name].kind = session.fixture_classes[name]
            baseline.imported = frozenset(os.path.relpath(file, project.root) for file in RECORDER.finish().sources)
            tracer.stop()
            passing = set(baseline.passing())
            failing = [str(number) for number, test in enumerate(tests) if test not in passing]
            data = tracer.get_data()
            data.set_query_contexts([f"^(?!(?:{'|'.join(failing)})$)"] if failing else None)
            for module in modules:
                baseline.arcs[module.name] = traced(tracer, module)
                contexts = data.contexts_by_lineno(str(module.path)).items()
                baseline.reaching[module.name] = {line: [tests[int(n)] for n in ns if n] for line, ns in contexts}
            return baseline

        emit(with_tests(project, [], run))

    probe = project.test_file("exlong_probe")
    for _ in range(MAX_RESTARTS):
        running = ""
        with contextlib.suppress(fork.Died), project.replacing({probe: "def test_it():\n    pass\n"}):
            for running in fork.stream(work, max(2 * limit, 120), until + 10):
                if isinstance(running, Baseline):
                    return running
        if not running:
            break
        crashed[running] = Result("crashed", "it hangs or ends the Python process")
    raise fork.UserError("environment", "the project's tests crash or hang pytest", "make `pytest` run first")


def _cause_of_stop(result: Result) -> str:
    # A test that only writes in the copy did what it does for the user.
    hindered = [effect for effect in take_effects() if effect["is_refused"] or effect["kind"] == "query"]
    return f"it {hindered[0]['text']}" if hindered else advice_on_named_variables(RECORDER.inputs, result.diagnostic)


def _obstacle(session: Session) -> str:
    options, project = session.pytest.config.option, session.project
    filters = [f"{flag} {value!r}" for flag, value in [("-m", options.markexpr), ("-k", options.keyword)] if value]
    if project.lacking_settings:
        return f"give pytest's settings {' and '.join(project.lacking_settings)}"
    if filters:
        return f"change {' and '.join(filters)} in pytest's addopts, so that it lets a plain test through"
    return f"see that norecursedirs, --ignore and collect_ignore let pytest collect {project.test_folder}"
