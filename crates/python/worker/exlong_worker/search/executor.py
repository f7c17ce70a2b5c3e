"""Runs the search's programs against the instrumented project, and undoes what each did."""

from __future__ import annotations

import ast
import asyncio
import contextlib
import dis
import functools
import importlib
import inspect
import io
import os
import pathlib
import re
import resource
import shutil
import sys
import tempfile
import types
import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field
from time import process_time
from typing import Any, Callable

import pytest

from ..execution.session import Session
from ..execution.shortcuts import skip_waiting, take_shortcuts
from ..execution.timeouts import Timeout, prepare_timer, set_timer
from ..isolation.guard import Guard
from ..isolation.input_recorder import RECORDER
from ..mutation.mutants import Mutant
from ..mutation.patching import ImportOverride, Patcher
from ..project.private_values import PrivateValues
from ..project.scratch_copy import Project
from ..project.symbols import SymbolLookup, source_of
from ..results import Violation
from ..source.module import Module, read_source
from .catalog import Catalog
from .class_index import import_collaborators
from .external_calls import Effect, EffectScope
from .file_access import FileAccess
from .fixtures import Host, finish
from .frameworks import frameworks_in_use
from .global_state import Global, GlobalState
from .instrumentation import EffectMarker, ProbeInserter
from .layouts import REQUEST, is_sent_to_login
from .light_mocks import Demand, LightMocks
from .namespace import COROUTINES, Names, compiled
from .observer import Observer
from .program import HOME, OPEN, SIMULATED, Node, Place, Script, layout_of, patch_target, script_of
from .tracing import Frame, Hint, Tracer, UnmockedCall, trail_of

TIMEOUT = 0.3
# A request may compile a template or hash a password.
APPLICATION_TIME = 0.7
LONGEST_WAIT = 0.25
MORE_MEMORY = 1 << 30
RAISE = dis.opmap["RAISE_VARARGS"]
# How fit an outcome is for a test. Nobody wants one that pins the TypeError of a senseless argument.
CLEAN, DUBIOUS, CRASH, INVALID = range(4)
# Python's own protocols say that these methods raise these.
PROTOCOL_ERRORS = {"__getitem__": LookupError, "__delitem__": LookupError, "__next__": StopIteration}


class _Output(io.StringIO):
    def fileno(self) -> int:
        return 1


class Instrumentation:
    """Must exist before the project is imported."""

    def __init__(self, project: Project, module: Module, private: PrivateValues) -> None:
        self.project, self.module, self.private = project, module, private
        self.guard = Guard(project, is_searching=True)
        self.tracer, self.inserter = Tracer(), ProbeInserter()
        self.effects: dict[str, Effect] = {}
        self.codes: dict[str, types.CodeType | None] = {}
        self.scope, self.guard.on_stop = EffectScope(project, module), self.tracer.note_stop
        ImportOverride(self._code_for)

    def _code_for(self, path: str) -> types.CodeType | None:
        if not self.project.owns(path) or self.project.is_test(pathlib.Path(path)):
            return None
        if path not in self.codes and not self.scope.includes(path):
            self.codes[path] = None
        if path not in self.codes:
            name = self.project.module_name(pathlib.Path(path))
            tree = ast.parse(read_source(path), path)
            EffectMarker(tree, name, self.effects).visit(tree)
            if path == str(self.module.path):
                self.inserter.module(tree)
            self.codes[path] = compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)
        return self.codes[path]


@dataclass
class Run:
    program: Node
    script: Script
    namespace: dict[str, Any]
    features: frozenset[Hashable] = frozenset()
    own_features: frozenset[Hashable] = frozenset()
    """Those of the action alone. A test earns nothing by what its set-up happens to run."""
    error: BaseException | None = None
    step: int = -1
    """The one that raised."""
    grade: int = CLEAN
    is_deliberate: bool = False
    """Whether a `raise` of the project's made the error."""
    warning: Warning | None = None
    hints: list[Hint] = field(default_factory=list)
    optional: tuple[str, ...] = ()
    changed: list[Global] = field(default_factory=list)
    violation: Violation | None = None
    fixtures: list[str] = field(default_factory=list)
    status: tuple[Hashable, str] | None = None
    """Of a response, or of a command's result."""
    fault: str = ""
    """Why it is no test, if it has no error to show that. It completes "it ..."."""
    trail: list[Frame] = field(default_factory=list)
    """The calls that led to its error or its violation."""
    demand: Demand | None = None
    """What its mocks lacked."""
    missing: list[str] = field(default_factory=list)
    """The files that it looked for in vain, and that a test could provide."""
    callbacks: list[tuple[Node, Any]] = field(default_factory=list)
    """The module's inner functions that it gave to its mocks, each with the expression for it."""
    seconds: float = 0

    @property
    def result(self) -> Any:
        return self.namespace.get(self.program.kids[-1].head)


class Executor:
    def __init__(self, instrumentation: Instrumentation, session: Session) -> None:
        self.instrumentation, self.tracer = instrumentation, instrumentation.tracer
        self.project, self.module = instrumentation.project, instrumentation.module
        self.probes, self.effects = instrumentation.inserter.probes, instrumentation.effects
        importlib.import_module(self.module.name)
        self._import_lazy_modules()
        self._import_factories()
        import_collaborators(self.project, self.module, instrumentation.guard)
        take_shortcuts()
        self.tmp_path = pathlib.Path(tempfile.mkdtemp()).resolve()
        self.host, self.was_hosted = Host(session, self.module, self.tmp_path), False
        self.names, self.frameworks = Names(self.project, self.module, self.host.names), frameworks_in_use()
        self.namespace, self.coroutines = self.names.namespace, list[Any]()
        self.catalog, self.patcher = Catalog(self.names, self.frameworks, self.run), Patcher(self.module)
        self.observer = Observer(self.names, self.tmp_path, self.frameworks)
        self.output, self.warning = _Output(), list[Warning]()
        self.guard, self.holds_secret = instrumentation.guard, instrumentation.private.is_in
        self.light, self.files = LightMocks(self._is_wanted), FileAccess(self.guard, str(self.tmp_path))
        self.environment = dict(os.environ._data)  # type: ignore[attr-defined]
        self.globals = GlobalState(self.project)
        # A name that one fork gave a module would be unknown to the next.
        for owner in dict.fromkeys(
            own.owner for own in self.globals.variables if isinstance(own.owner, types.ModuleType)
        ):
            self.names.of_module(owner.__name__)
        sys.stdout, sys.stderr = self.output, open(os.devnull, "w", errors="replace")  # noqa: SIM115
        self._watch_warnings()
        sys.unraisablehook = lambda _: None
        prepare_timer()
        _limit_memory()

    def _import_lazy_modules(self) -> None:
        """Those of the project that its functions import, whose classes a test should be able to name."""
        lookup = SymbolLookup(self.project, self.module)
        for node in ast.walk(self.module.tree):
            if isinstance(node, ast.ImportFrom) and lookup.open(source_of(node, self.module)):
                with contextlib.suppress(Exception, SystemExit):
                    importlib.import_module(source_of(node, self.module))

    def _import_factories(self) -> None:
        for path in self.project.sources():
            is_named = re.fullmatch(r"\w*factor(y|ies)", path.stem) or path.parent.name == "factories"
            if is_named and re.search(rb"(?m)^(import|from) factory\b", path.read_bytes()):
                with contextlib.suppress(Exception, SystemExit):
                    importlib.import_module(self.project.module_name(path))

    def _is_wanted(self, spec: type | None, name: str, place: Place) -> bool:
        """A mock has all that its spec has. For the rest, code that only asks, as with `hasattr`, is told no."""
        if spec and hasattr(spec, name):
            return True
        with RECORDER.paused():
            usage = self.catalog.usage(place[0])
        is_read = bool(usage and (place[1], name) in usage.reads)
        return is_read and (not spec or self.catalog.index.may_have(spec, name))

    def _watch_warnings(self) -> None:
        warnings.simplefilter("always")
        warnings.showwarning = self._warned

    def _warned(self, message: Any, *details: Any, **more: Any) -> None:
        if self.project.owns(sys._getframe(2).f_code.co_filename):
            self.warning.append(message)

    def reimport(self, mutant: Mutant) -> None:
        """From now on the programs of this process run against the mutant."""
        self.instrumentation.codes[str(self.module.path)] = mutant.module_code(self.module)
        self.namespace = self.names.reimported()
        self.globals = GlobalState(self.project)

    def run(
        self,
        program: Node,
        then: Callable[[Run], object] | None = None,
        hints: bool = False,
        timeout: float = TIMEOUT,
        is_lenient: bool = False,
    ) -> Run:
        """`then` looks at the values while the program's patches are still in force. Only for it are the mocks real."""
        script = script_of(program, self.names.statements)
        run = Run(program, script, self.namespace.copy(), fixtures=self.host.used_by(script))
        is_hosted = bool(run.fixtures or script.marks or self.host.is_always_needed)
        run.grade, self.tracer.replaced, self.tracer.hints, self.host.variants = INVALID, None, None, 1
        self.running = script_of(program, self.names.statements, True) if script.mocks and not then else script
        self.light.begin(self.running.mocks, is_lenient)
        self.files.missing = []

        async def body(fixtures: dict[str, Any]) -> None:
            run.namespace.update(fixtures)
            await self._perform(run, then, hints, timeout, is_hosted)

        try:
            if not is_hosted:
                asyncio.run(body({})) if script.is_async else finish(body({}))
            elif not self.host.run(script, run.fixtures, body).passed:
                run.grade = INVALID
        except (Timeout, Exception) as error:
            run.error, run.grade = error, INVALID
        finally:
            set_timer(0)
        sys.stdout = self.output
        if is_hosted or "tmp_path" in script.text:
            os.chdir(self.project.root)
            self._empty_folder()
        self._close_coroutines(run)
        return run

    def _empty_folder(self) -> None:
        # Each call on a file waits for the supervisor, and these are the fewest.
        with RECORDER.paused(), contextlib.suppress(OSError):
            for name in os.listdir(self.tmp_path):
                os.unlink(self.tmp_path / name)
            return
        shutil.rmtree(self.tmp_path, ignore_errors=True)
        self.tmp_path.mkdir(exist_ok=True)

    def _begin(self, run: Run, hints: bool, is_hosted: bool) -> None:
        tracer, text = self.tracer, run.script.text
        if is_hosted or self.was_hosted:
            # What a fixture has changed is not the program's doing.
            self.globals.renew()
            self.was_hosted = is_hosted
            self.environment = dict(os.environ._data)  # type: ignore[attr-defined]
            sys.stdout = self.output
            self._watch_warnings()
        patches = pytest.MonkeyPatch() if "monkeypatch" in text else None
        run.namespace.update(monkeypatch=patches, tmp_path=self.tmp_path, capsys=self)
        run.namespace.update(_exlong_stub=self.light.stub, _exlong_mock=self.light.mock)
        for name in (name for name in COROUTINES if f"{name}(" in text and self.names.statements[name]):
            run.namespace[name] = functools.partial(self._noted, run.namespace[name])
        for cache in self.globals.caches:
            cache.cache_clear()
        for framework in self.frameworks:
            framework.reset()
        self.output.seek(0)
        self.output.truncate()
        tracer.features.clear()
        tracer.earlier.clear()
        tracer.optional.clear()
        run.grade, tracer.unmocked, tracer.hints = CLEAN, "", run.hints if hints else None
        tracer.replaced = {*map(patch_target, run.program.kids), *["sys.argv"] * run.script.sets_arguments}
        tracer.replaced.update(["$HOME", "$USERPROFILE"] if HOME in run.program.kids else [])
        tracer.stopped_at, RECORDER.on_path, run.seconds = [], self.files.note, process_time()
        self.guard.armed, self.guard.violation, self.guard.text = True, None, text
        self.observer.given, RECORDER.on_variable = text, self._variable_read
        RECORDER.patched.clear()

    async def _perform(
        self, run: Run, then: Callable[[Run], object] | None, hints: bool, timeout: float, is_hosted: bool
    ) -> None:
        task: Any = asyncio.current_task() if run.script.is_async else None
        # Waiting for what never comes takes no processor time, and would take all the time there is.
        if task:
            skip_waiting(task.get_loop())
        watchdog = task and task.get_loop().call_later(LONGEST_WAIT, task.cancel)
        timeout += APPLICATION_TIME * bool(run.fixtures or layout_of(run.program))
        self._begin(run, hints, is_hosted)
        try:
            set_timer(timeout + 0.7, timeout)
            try:
                with contextlib.ExitStack() as contexts:
                    await self._execute(run, contexts)
                    if then and run.grade < INVALID and not self.tracer.unmocked:
                        then(run)
            finally:
                # Fixtures and tasks are yet to end.
                set_timer(2 * bool(is_hosted or task))
        except BaseException as error:
            run.trail = trail_of(error) if isinstance(error, Timeout) else []
            run.error, run.grade = Timeout() if isinstance(error, asyncio.CancelledError) else error, INVALID
        if watchdog:
            watchdog.cancel()
        if self.tracer.unmocked:
            run.error, run.grade = UnmockedCall(self.tracer.unmocked), INVALID
        self.guard.armed, RECORDER.on_variable, run.violation = False, None, self.guard.violation
        run.demand, run.missing, run.trail = self.light.demand, self.files.missing, self.tracer.stopped_at or run.trail
        run.grade, self.tracer.replaced = INVALID if run.violation or run.demand else run.grade, None
        run.seconds = process_time() - run.seconds
        run.callbacks = self.light.handed_over(run.script, str(self.module.path))
        self._clean_up(run)

    def _noted(self, helper: Callable[..., Any], *arguments: Any) -> Any:
        self.coroutines.append(helper(*arguments))
        return self.coroutines[-1]

    def _close_coroutines(self, run: Run) -> None:
        for coroutine in self.coroutines:
            if inspect.getcoroutinestate(coroutine) == inspect.CORO_CREATED:
                coroutine.close()
                # If the action refuses it, the test closes it.
                if not (run.is_deliberate and run.step == len(run.program.kids) - 1):
                    run.grade, run.fault = max(run.grade, CRASH), "leaves a coroutine that is never awaited"
        self.coroutines.clear()

    def violation_of(self, program: Node, timeout: float = 1.0) -> Violation | None:
        """Runs it under full watch, which also sees native code, fixtures and what was opened on import."""
        with self.guard.watching():
            self.run(program, timeout=timeout)
        return self.guard.violation

    def _variable_read(self, name: str) -> None:
        """Also one whose name is not spelt out where it is read."""
        self.effects.setdefault(f"${name}", Effect(f"${name}", "os.environ", []))
        self.tracer.effect(f"${name}", False)

    def _clean_up(self, run: Run) -> None:
        if patches := run.namespace["monkeypatch"]:
            patches.undo()
        run.changed = self.globals.restore()
        variables: Any = os.environ._data  # type: ignore[attr-defined]
        if variables != self.environment:
            name = os.fsdecode(min(variables.items() ^ self.environment.items())[0])
            run.grade, run.violation = INVALID, Violation("leaked_state", f"leaves ${name} changed", f"${name}")
            for key in variables.keys() - self.environment.keys():
                del os.environb[key]
            os.environb.update(self.environment.items() - variables.items())
        if self.output.closed:
            self.output = _Output()

    def readouterr(self) -> Any:
        """Stands in for `capsys`."""
        return types.SimpleNamespace(out=self.output.getvalue())

    async def _execute(self, run: Run, contexts: contextlib.ExitStack) -> None:
        step, tracer, script = -1, self.tracer, self.running
        try:
            for step, statement in script.statements:
                tracer.ready()
                if script.action and step == len(run.program.kids) - 1:
                    statement, tracer.is_ready = script.action, False
                self.warning.clear()
                if statement.endswith(OPEN):
                    contexts.enter_context(eval(compiled(statement[len("with ") : -len(OPEN)], "eval"), run.namespace))
                elif (pending := eval(compiled(statement), run.namespace)) is not None:
                    await pending
                if statement[0] == "@":
                    # In a test the class is local, and text that shows it could not be asserted.
                    for name in set(run.script.classes) & run.namespace.keys():
                        run.namespace[name].__qualname__ = f"<locals>.{name}"
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            run.error, run.step, run.trail = error, step, trail_of(error)
            self._grade(run, error)
            run.namespace["error"] = types.SimpleNamespace(value=error)
        if not run.error and type(run.result).__module__ != "builtins":
            run.status = next(filter(None, (own.status(run.result) for own in self.frameworks)), None)
        if run.status and is_sent_to_login(run.status[0], layout_of(run.program)):
            run.status = run.status[0], "refusal"
        if run.status and run.status[1] == "crash":
            run.grade, run.fault = CRASH, "ends in an exception that the application does not handle"
        run.own_features, run.optional = frozenset(self.tracer.features), tuple(sorted(self.tracer.optional))
        run.features = run.own_features | tracer.earlier
        self.tracer.hints = None
        run.warning = self.warning[0] if self.warning else None
        if type(run.warning) is RuntimeWarning and " encountered in " in str(run.warning):
            run.grade, run.fault = max(run.grade, CRASH), "computes with numbers for which NumPy warns"
        run.namespace["caught"] = [types.SimpleNamespace(message=run.warning)]

    def _grade(self, run: Run, error: BaseException) -> None:
        trace: Any = error.__traceback__
        codes = [trace.tb_frame.f_code]
        while trace.tb_next:
            trace = trace.tb_next
            codes.append(trace.tb_frame.f_code)
        code, inserter = codes[-1], self.instrumentation.inserter
        run.is_deliberate = self.project.owns(code.co_filename) and code.co_code[trace.tb_lasti] == RAISE
        # A bare `assert` guards against the code's own mistakes, and is gone under -O.
        run.is_deliberate &= type(error) is not AssertionError or bool(error.args)
        # A library may raise on the code's behalf, as `abort` does, or wrap what the code raised.
        is_foreign = type(error).__module__ != "builtins"
        run.is_deliberate |= is_foreign and not inserter.raising.isdisjoint(self.tracer.features)
        is_simulated = SIMULATED in error.args and not run.is_deliberate
        is_tests_own = code.co_filename == "<test>" and not is_simulated
        # A user of the application would see an error page.
        is_unhandled = layout_of(run.program)[:1] == (REQUEST,) and not _is_refusal(error)
        if isinstance(error, (MemoryError, RecursionError, KeyboardInterrupt, SyntaxError)) and not run.is_deliberate:
            run.grade = INVALID
        elif run.step < 0 or not self.tracer.is_ready or is_tests_own or is_unhandled:
            run.grade = CRASH
        elif is_simulated:
            # An error that only passes through shows nothing but the mock, unless a task has carried it.
            passing = DUBIOUS if "failing()" in run.script.text else CRASH
            run.grade = passing if inserter.handling.isdisjoint(self.tracer.features) else CLEAN
        elif not (run.is_deliberate or isinstance(error, SystemExit)):
            own = [code for code in codes if self.project.owns(code.co_filename)]
            is_documented = any(type(error).__name__ in str(code.co_consts[:1]) for code in own)
            is_protocol = any(isinstance(error, PROTOCOL_ERRORS.get(code.co_name, ())) for code in own[:1])
            is_passed_on = not inserter.raising.isdisjoint(inserter.handling & self.tracer.features)
            run.grade = DUBIOUS if is_documented or is_protocol or is_passed_on or _is_refusal(error) else CRASH


def _is_refusal(error: BaseException) -> bool:
    """A web framework turns these into responses."""
    return any(kind.__name__ in ("HTTPException", "Http404") for kind in type(error).__mro__)


def _limit_memory() -> None:
    with contextlib.suppress(OSError, ValueError):
        used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + MORE_MEMORY, resource.getrlimit(resource.RLIMIT_AS)[1]))
