"""The project's own pytest, with its configuration and conftest files, under the worker's control."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import re
import sys
import tempfile
import threading
import traceback
import warnings
from collections.abc import Iterator, Sequence
from time import monotonic
from types import ModuleType
from typing import Any, Callable, TypeVar
from unittest import mock

import pytest
from _pytest.capture import CaptureIO

from ..isolation.guard import Forbidden, Guard
from ..isolation.input_recorder import RECORDER, advice_on_variables
from ..isolation.supervisor import IS_SUPERVISED
from ..project.scratch_copy import Project
from ..results import Result
from .fork import UserError
from .report_plugin import import_from_copy
from .timeouts import Timeout, time_limit

T = TypeVar("T")
MAX_DIAGNOSTIC = 1200
# How often a new test must pass: alone, and in new interpreters.
RUNS = 5


def file_of(test: str) -> str:
    return test.partition("::")[0]


def function_of(test: str) -> str:
    """With its classes, and without its parameters."""
    return test.partition("::")[2].partition("[")[0]


def options() -> list[str]:
    # A plugin may ask for a library to be rewritten that the worker has imported.
    quiet = ["--capture=sys", "--color=no", "-Wignore::pytest.PytestAssertRewriteWarning"]
    return ["-p", "no:randomly", *quiet, f"--basetemp={tempfile.gettempdir()}/pytest"]


class Session:
    """A pytest plugin that collects and runs only when it is asked to."""

    def __init__(self, project: Project, body: Callable[[Session], Any], guard: Guard | None) -> None:
        self.project, self.body, self.guard = project, body, guard
        self.items: dict[str, pytest.Item] = {}
        self.errors: dict[str, str] = {}
        self.outcome: list[Any] = []
        self.result = Result("passed")
        self.error: BaseException | None = None
        self.plugins: list[str] = []
        """Those that are installed, if they import nothing of the project."""
        self.fixture_classes: dict[str, str] = {}
        self.compared: tuple[Any, Any] | None = None
        """The two sides of the last comparison that failed an assertion."""

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any, args: list[str]) -> Iterator[None]:
        """Turns off pytest-cov and xdist. Only now is it known whether they are loaded."""
        known = early_config.known_args_namespace
        args += ["--no-cov"] * hasattr(known, "no_cov") + ["-n0"] * hasattr(known, "numprocesses")
        known.no_cov = True
        if not self.project.own_modules():
            plugins = early_config.pluginmanager.list_plugin_distinfo()
            self.plugins = [own.__name__ for own, _ in plugins if isinstance(own, ModuleType)]
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool:
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.pytest = session
        # The project's filters are for its tests, around each of which pytest sets them again.
        warnings.simplefilter("ignore")
        try:
            self.outcome = [self.body(self)]
        except Exception as error:
            self.outcome = [error]
        # With `pytest.exit`, pytest would prepare a traceback, which looks at the file of every module.
        return True

    def pytest_exception_interact(self, node: Any, call: Any) -> None:
        if call.when == "collect":
            self.error = call.excinfo.value.__cause__ or call.excinfo.value
            self.errors[self.test_id(node)] = explain(self.error, self.project)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Iterator[None]:
        # What fixtures do is left to the supervisor, if there is one.
        if self.guard:
            self.guard.armed = True
        yield
        if self.guard:
            self.guard.armed = not IS_SUPERVISED

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Iterator[None]:
        count = len(self.guard.import_effects) if self.guard else 0
        yield
        if self.guard and self.guard.import_effects[count:]:
            self.errors[self.test_id(collector)] = f"it {self.guard.import_effects[count]}"

    def pytest_pyfunc_call(self, pyfuncitem: Any) -> None:
        self.fixture_classes.update((name, type(value).__name__) for name, value in pyfuncitem.funcargs.items())

    def pytest_assertrepr_compare(self, left: Any, right: Any) -> None:
        self.compared = left, right

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.skipped and self.result.passed:
            self.result = Result("skipped", "it skips itself")
        elif report.failed and not self.result.failed:
            self.result = Result("test_error", report.longreprtext[-MAX_DIAGNOSTIC:])

    def test_id(self, node: Any) -> str:
        """Like pytest's id, but relative to the project wherever its root directory is."""
        return os.path.relpath(node.path, self.project.root) + "".join(node.nodeid.partition("::")[1:])

    def collect(self) -> Session:
        self.items = {self.test_id(item): item for item in self.pytest.perform_collect()}  # type: ignore[misc]
        # A collection in a fork would copy every page.
        gc.freeze()
        return self

    def run(self, test: str, following: str | None = None, seconds: float | None = None, busy: float = 0) -> Result:
        """Runs one test in this process. Fixtures that `following` shares are kept."""
        item, start, self.result = self.items[test], monotonic(), Result("passed")
        limit = seconds or self.project.test_timeout
        RECORDER.patched.clear()

        # Pytest's own report of a failure takes many times longer than most tests.
        def note(caught: Any, style: object = None) -> str:
            if not self.result.failed:
                self.error, self.result = caught.value, self._failure(caught.value, limit)
            return ""

        item.repr_failure = item._repr_failure_py = note  # type: ignore[method-assign,assignment]
        try:
            with self.guard.watching() if self.guard else contextlib.nullcontext(), time_limit(limit, busy):
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=self.items.get(following or ""))
        except (Timeout, Forbidden, KeyboardInterrupt, pytest.exit.Exception) as error:
            self.result = self._failure(error, limit)
        if self.guard and self.guard.violation:
            self.result = self.guard.violation.result()
        self.result.seconds = monotonic() - start
        return self.result

    def _item(self, function: Callable[..., None]) -> pytest.Item:
        files = (own.getparent(pytest.Module) for own in self.items.values())
        return pytest.Function.from_parent(next(files, self.pytest), name=function.__name__, callobj=function)

    def passes_empty_test(self) -> bool:
        def empty() -> None:
            pass

        self.items[empty.__name__] = self._item(empty)
        return self.run(empty.__name__).code not in ("test_error", "assertion_failed")

    def keep_database(self, with_views: bool = True) -> None:
        """Migrates Django's test database once for all forks, if it is in memory, where each fork has its own."""
        settings: Any = getattr(sys.modules.get("django.conf"), "settings", None)
        if not (self.pytest.config.pluginmanager.hasplugin("django") and getattr(settings, "configured", False)):
            return
        databases = list(settings.DATABASES.values())
        if len(databases) != 1 or "sqlite3" not in databases[0]["ENGINE"] or databases[0].get("TEST", {}).get("NAME"):
            return

        def load(db: object) -> None:
            if with_views and getattr(settings, "ROOT_URLCONF", None):
                importlib.import_module("django.urls").get_resolver().reverse_dict  # noqa: B018

        item = self._item(load)
        # The plugin sets up only the databases that some item asks for.
        self.pytest.items, threads = [*self.pytest.items, item], threading.active_count()
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=self.pytest)
        # A thread does not live on in a fork.
        if threading.active_count() > threads:
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)

    def items_of(self, path: object, function: str) -> list[str]:
        return [test for test in self.items if file_of(test) == str(path) and function_of(test) == function]

    def run_all(self, tests: Sequence[str]) -> Iterator[tuple[str, Result]]:
        for test, following in zip(tests, [*tests[1:], None]):
            yield test, self.run(test, following)

    def _failure(self, error: BaseException, limit: float) -> Result:
        if isinstance(error, Timeout):
            return Result("timeout", f"it did not finish in {limit:g} s")
        if isinstance(error, Forbidden):
            return error.args[0].result()
        is_expectation = isinstance(error, (AssertionError, pytest.fail.Exception))
        if isinstance(error, pytest.FixtureLookupError):
            return Result("test_error", f"there is no fixture named {error.argname!r}")
        return Result("assertion_failed" if is_expectation else "test_error", explain(error, self.project))


def explain(error: BaseException, project: Project) -> str:
    """The project's frames of the traceback, and the message."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if project.owns(frame.filename)]
    lines = []
    for frame in frames[:1] + frames[1:][-3:]:
        place = os.path.relpath(frame.filename, project.root)
        lines.append(f"{frame.name if 'exlong_trial' in place else f'{place}:{frame.lineno}'}: {frame.line}")
    message = "".join(traceback.format_exception_only(type(error), error)).strip()
    message = message.replace(f"{project.root}/", "").encode(errors="backslashreplace").decode()
    return "\n".join([*lines, message[:MAX_DIAGNOSTIC]])


def warm_up() -> None:
    """Imports pytest's own plugins, in an empty folder, so that no fork has to."""
    with tempfile.TemporaryDirectory() as empty:
        settings = ["--noconftest", "-c", os.devnull, "-p", "no:cacheprovider"]
        with mock.patch.dict(os.environ, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="", PYTEST_PLUGINS=""):
            pytest.main([*settings, "--capture=sys", empty])


def enter(project: Project) -> CaptureIO:
    """Makes this process one that runs the project. Returns what pytest will print."""
    os.chdir(project.root)
    import_from_copy(str(project.original), str(project.root))
    sys.path[:0] = project.import_roots
    sys.argv = ["pytest"]
    RECORDER.start(project)
    # Code may ask for a stream's descriptor. Capturing descriptors, as pytest does by default, is slow under watch.
    CaptureIO.fileno = lambda self: 1  # type: ignore[method-assign]
    # Pytest would compile all of each plugin's package in every session, since it cannot store the result there.
    pytest.Config._mark_plugins_for_rewrite = lambda *_, **__: None  # type: ignore[method-assign]
    sys.stdout = sys.stderr = output = CaptureIO()
    return output


def in_session(
    project: Project, paths: Sequence[object], body: Callable[[Session], T], *more: str, guard: Guard | None = None
) -> T:
    """Calls `body` once pytest is configured for `paths`. It changes the process for good, so call it in a fork."""
    output = enter(project)
    session = Session(project, body, guard)
    try:
        pytest.main([*options(), *more, *map(str, paths)], plugins=[session])
    except Exception as error:
        # Pytest does not catch what a plugin raises as it loads the project's settings.
        output.write(explain(error, project))
    if not session.outcome:
        # The frames of pytest's own traceback say nothing about the project.
        said = re.sub(r"(?m)^INTERNALERROR> (  .*\n|Traceback.*\n)?", "", output.getvalue())
        reason = said.replace(f"{project.root}/", "").strip()[-MAX_DIAGNOSTIC:]
        hint = advice_on_variables(RECORDER.inputs, reason) or "make `pytest` run first"
        raise UserError("environment", f"pytest does not start in this project:\n{reason}", hint)
    if isinstance(session.outcome[0], Exception):
        raise session.outcome[0]
    return session.outcome[0]


def with_tests(
    project: Project, paths: Sequence[object], body: Callable[[Session], T], guard: Guard | None = None
) -> T:
    """The same, once the tests are collected."""
    return in_session(project, paths, lambda session: body(session.collect()), guard=guard)
