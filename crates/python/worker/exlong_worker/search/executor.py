"""Runs the search's programs against the instrumented project, and undoes what each did."""

from __future__ import annotations

import ast
import contextlib
import copy
import dis
import functools
import importlib
import io
import os
import pathlib
import resource
import shutil
import sys
import tempfile
import types
import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Callable

import pytest

from ..execution.timeouts import Timeout, prepare_timer, set_timer
from ..isolation.guard import Forbidden, Guard
from ..isolation.input_recorder import RECORDER
from ..mutation.mutants import Mutant
from ..mutation.patching import ImportOverride, Patcher
from ..project.private_values import PrivateValues
from ..project.scratch_copy import Project
from ..project.symbols import SymbolLookup, source_of
from ..results import Violation
from ..source.module import Module, read_source
from .catalog import Catalog
from .external_calls import Effect
from .instrumentation import EffectMarker, ProbeInserter
from .namespace import Names, compiled
from .observer import Observer
from .program import SIMULATED, Node, Script, patch_target, script_of
from .tracing import Hint, Tracer, UnmockedCall

TIMEOUT = 0.3
MORE_MEMORY = 1 << 30
RAISE = dis.opmap["RAISE_VARARGS"]
# How fit an outcome is for a test. Nobody wants one that pins the TypeError of a senseless argument.
CLEAN, DUBIOUS, CRASH, INVALID = range(4)
TOLERABLE = (ValueError, LookupError, OSError, ArithmeticError, StopIteration)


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
        ImportOverride(self._code_for)

    def _code_for(self, path: str) -> types.CodeType | None:
        if not self.project.owns(path) or self.project.is_test(pathlib.Path(path)):
            return None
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

    @property
    def result(self) -> Any:
        return self.namespace.get(self.program.kids[-1].head)


@dataclass
class Global:
    """A variable of a module or a class that running the code may change."""

    owner: Any
    name: str
    value: Any
    content: Any

    @property
    def target(self) -> str:
        if isinstance(self.owner, types.ModuleType):
            return f"{self.owner.__name__}.{self.name}"
        return f"{self.owner.__module__}.{self.owner.__qualname__}.{self.name}"

    def restore(self) -> bool:
        """Whether it had changed."""
        with contextlib.suppress(Exception):
            if vars(self.owner).get(self.name) is self.value and (self.content is None or self.value == self.content):
                return False
        setattr(self.owner, self.name, self.value)
        if self.content is not None:
            self.value.clear()
            (self.value.extend if isinstance(self.value, list) else self.value.update)(copy.copy(self.content))
        return True


class Executor:
    def __init__(self, instrumentation: Instrumentation) -> None:
        self.instrumentation, self.tracer = instrumentation, instrumentation.tracer
        self.project, self.module = instrumentation.project, instrumentation.module
        self.probes, self.effects = instrumentation.inserter.probes, instrumentation.effects
        importlib.import_module(self.module.name)
        self._import_lazy_modules()
        self.names = Names(self.project, self.module)
        self.namespace = self.names.namespace
        self.catalog, self.patcher = Catalog(self.names), Patcher(self.module)
        self.tmp_path = pathlib.Path(tempfile.mkdtemp()).resolve()
        self.observer = Observer(self.names, self.tmp_path)
        self.output, self.warning = _Output(), list[Warning]()
        self.guard, self.holds_secret = instrumentation.guard, instrumentation.private.is_in
        self.environment = dict(os.environ._data)  # type: ignore[attr-defined]
        self._find_state()
        # A name that one fork gave a module would be unknown to the next.
        for owner in dict.fromkeys(own.owner for own in self.globals if isinstance(own.owner, types.ModuleType)):
            self.names.of_module(owner.__name__)
        sys.stdout, sys.stderr = self.output, open(os.devnull, "w", errors="replace")  # noqa: SIM115
        warnings.simplefilter("always")
        warnings.showwarning = self._warned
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

    def _find_state(self) -> None:
        self.globals: list[Global] = []
        self.caches: list[Any] = []
        for module in self.project.own_modules():
            source = read_source(module.__file__ or "") if str(module.__file__).endswith(".py") else ""
            nodes = ast.walk(ast.parse(source)) if "global " in source else []
            rebound = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
            classes = [own for own in vars(module).values() if type(own) is type and own.__module__ == module.__name__]
            for owner in [module, *classes]:
                for name, value in vars(owner).items():
                    is_container = type(value) in (list, dict, set) and len(value) < 500
                    is_counter = owner is not module and type(value) in (int, type(None))
                    if type(value) is functools._lru_cache_wrapper:
                        self.caches.append(value)
                    elif not name.startswith("__") and (is_container or name in rebound or is_counter):
                        self.globals.append(Global(owner, name, value, copy.copy(value) if is_container else None))

    def _warned(self, message: Any, *details: Any, **more: Any) -> None:
        if self.project.owns(sys._getframe(2).f_code.co_filename):
            self.warning.append(message)

    def reimport(self, mutant: Mutant) -> None:
        """From now on the programs of this process run against the mutant."""
        self.instrumentation.codes[str(self.module.path)] = mutant.module_code(self.module)
        self.namespace = self.names.reimported()
        self._find_state()

    def run(
        self, program: Node, then: Callable[[Run], object] | None = None, hints: bool = False, timeout: float = TIMEOUT
    ) -> Run:
        """`then` looks at the values while the program's patches are still in force."""
        script, tracer = script_of(program, self.names.statements), self.tracer
        run, text = Run(program, script, self.namespace.copy()), script.text
        patches = pytest.MonkeyPatch() if "monkeypatch" in text else None
        run.namespace.update(monkeypatch=patches, tmp_path=self.tmp_path, capsys=self)
        for cache in self.caches:
            cache.cache_clear()
        self.output.seek(0)
        self.output.truncate()
        tracer.features.clear()
        tracer.earlier.clear()
        tracer.optional.clear()
        tracer.hints = run.hints if hints else None
        tracer.replaced = set(map(patch_target, program.kids))
        self.guard.armed, self.guard.violation, self.guard.text = True, None, text
        RECORDER.on_variable = self._variable_read
        RECORDER.patched.clear()
        try:
            set_timer(timeout + 0.7, timeout)
            try:
                self._execute(run)
                if then and run.grade < INVALID:
                    then(run)
            finally:
                set_timer(0)
        except (Timeout, Forbidden, UnmockedCall, Exception) as error:
            run.error, run.grade = error, INVALID
        self.guard.armed, RECORDER.on_variable, run.violation = False, None, self.guard.violation
        run.grade = INVALID if run.violation else run.grade
        self._clean_up(run, patches, "tmp_path" in text)
        return run

    def violation_of(self, program: Node) -> Violation | None:
        """Runs it under full watch, which also sees native code and what was opened on import."""
        with self.guard.watching():
            self.run(program, timeout=1.0)
        return self.guard.violation

    def _variable_read(self, name: str) -> None:
        """Also one whose name is not spelt out where it is read."""
        self.effects.setdefault(f"${name}", Effect(f"${name}", "os.environ", []))
        self.tracer.effect(f"${name}", False)

    def _clean_up(self, run: Run, patches: pytest.MonkeyPatch | None, has_files: bool) -> None:
        if patches:
            patches.undo()
        run.changed = [own for own in self.globals if own.restore()]
        variables: Any = os.environ._data  # type: ignore[attr-defined]
        if variables != self.environment:
            name = os.fsdecode(min(variables.items() ^ self.environment.items())[0])
            run.grade, run.violation = INVALID, Violation("leaked_state", f"leaves ${name} changed")
            os.environ.clear()
            os.environb.update(self.environment)
        if self.output.closed:
            self.output = _Output()
        sys.stdout = self.output
        if has_files:
            os.chdir(self.project.root)
            shutil.rmtree(self.tmp_path, ignore_errors=True)
            self.tmp_path.mkdir(exist_ok=True)

    def readouterr(self) -> Any:
        """Stands in for `capsys`."""
        return types.SimpleNamespace(out=self.output.getvalue())

    def _execute(self, run: Run) -> None:
        step, tracer, script = -1, self.tracer, run.script
        try:
            for step, statement in script.statements:
                tracer.ready()
                if script.action and step == len(run.program.kids) - 1:
                    statement, tracer.is_ready = script.action, False
                self.warning.clear()
                exec(compiled(statement), run.namespace)
                if statement[0] == "@":
                    # In a test the class is local, and text that shows it could not be asserted.
                    for name in set(run.script.classes) & run.namespace.keys():
                        run.namespace[name].__qualname__ = f"<locals>.{name}"
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            run.error, run.step = error, step
            self._grade(run, error)
            run.namespace["error"] = types.SimpleNamespace(value=error)
        run.own_features, run.optional = frozenset(self.tracer.features), tuple(sorted(self.tracer.optional))
        run.features = run.own_features | tracer.earlier
        self.tracer.hints = None
        run.warning = self.warning[0] if self.warning else None
        run.namespace["caught"] = [types.SimpleNamespace(message=run.warning)]

    def _grade(self, run: Run, error: BaseException) -> None:
        trace: Any = error.__traceback__
        while trace.tb_next:
            trace = trace.tb_next
        code = trace.tb_frame.f_code
        run.is_deliberate = self.project.owns(code.co_filename) and code.co_code[trace.tb_lasti] == RAISE
        is_simulated = SIMULATED in error.args and not run.is_deliberate
        if isinstance(error, (MemoryError, RecursionError, KeyboardInterrupt, SyntaxError)) and not run.is_deliberate:
            run.grade = INVALID
        elif run.step < 0 or not self.tracer.is_ready or (code.co_filename == "<test>" and not is_simulated):
            run.grade = CRASH
        elif is_simulated:
            # An error that only passes through shows nothing but the mock.
            run.grade = CRASH if self.instrumentation.inserter.handling.isdisjoint(self.tracer.features) else CLEAN
        elif not (run.is_deliberate or isinstance(error, SystemExit)):
            is_foreign = type(error).__module__ != "builtins"
            run.grade = DUBIOUS if isinstance(error, TOLERABLE) or is_foreign else CRASH


def _limit_memory() -> None:
    with contextlib.suppress(OSError, ValueError):
        used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + MORE_MEMORY, resource.getrlimit(resource.RLIMIT_AS)[1]))
