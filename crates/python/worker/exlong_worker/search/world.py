"""The imported project with its probes, in which programs run."""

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

from ..guard import Forbidden, Guard
from ..inputs import RECORDER
from ..lookup import Lookup, source_of
from ..module import Module, read_source
from ..mutants import Mutant
from ..patching import Patcher, Substitutes
from ..private import Private
from ..project import Project
from ..results import Violation
from ..timers import Timeout, prepare_timer, set_timer
from .catalog import Catalog
from .effects import Effect
from .facts import Observer
from .names import Names, compiled
from .nodes import SIMULATED, Node, Script, patch_target, script_of
from .probes import EffectMarker, Prober
from .tracing import Hint, Needs, Recorder

PATIENCE = 0.3
MORE_MEMORY = 1 << 30
RAISE = dis.opmap["RAISE_VARARGS"]
# How fit an outcome is for a test. Nobody wants one that pins the TypeError of a senseless argument.
SOUND, DUBIOUS, CRASH, VOID = range(4)
TOLERABLE = (ValueError, LookupError, OSError, ArithmeticError, StopIteration)


class _Output(io.StringIO):
    def fileno(self) -> int:
        return 1


class Instruments:
    """Must exist before the project is imported."""

    def __init__(self, project: Project, module: Module, private: Private) -> None:
        self.project, self.module, self.private = project, module, private
        self.guard = Guard(project, is_searching=True)
        self.recorder, self.prober = Recorder(), Prober()
        self.effects: dict[str, Effect] = {}
        self.codes: dict[str, types.CodeType | None] = {}
        Substitutes(self._code_for)

    def _code_for(self, path: str) -> types.CodeType | None:
        if not self.project.owns(path) or self.project.is_test(pathlib.Path(path)):
            return None
        if path not in self.codes:
            name = self.project.module_name(pathlib.Path(path))
            tree = ast.parse(read_source(path), path)
            EffectMarker(tree, name, self.effects).visit(tree)
            if path == str(self.module.path):
                self.prober.module(tree)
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
    grade: int = SOUND
    is_deliberate: bool = False
    """Whether a `raise` of the project's made the error."""
    warning: Warning | None = None
    hints: list[Hint] = field(default_factory=list)
    optional: tuple[str, ...] = ()
    changed: list[Global] = field(default_factory=list)
    offence: Violation | None = None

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


class World:
    def __init__(self, instruments: Instruments) -> None:
        self.instruments, self.project, self.module = instruments, instruments.project, instruments.module
        self.recorder, self.probes, self.effects = instruments.recorder, instruments.prober.probes, instruments.effects
        importlib.import_module(self.module.name)
        self._import_lazy_modules()
        self.names = Names(self.project, self.module)
        self.namespace = self.names.namespace
        self.catalog, self.patcher = Catalog(self.names), Patcher(self.module)
        self.tmp_path = pathlib.Path(tempfile.mkdtemp()).resolve()
        self.observer = Observer(self.names, self.tmp_path)
        self.output, self.warning = _Output(), list[Warning]()
        self.guard, self.holds_secret = instruments.guard, instruments.private.is_in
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
        lookup = Lookup(self.project, self.module)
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
        """Spoils this process: from now on programs run against the mutant."""
        self.instruments.codes[str(self.module.path)] = mutant.module_code(self.module)
        self.namespace = self.names.reimported()
        self._find_state()

    def run(
        self,
        program: Node,
        then: Callable[[Run], object] | None = None,
        hints: bool = False,
        patience: float = PATIENCE,
    ) -> Run:
        """`then` looks at the values while the program's patches are still in force."""
        script, recorder = script_of(program, self.names.statements), self.recorder
        run, text = Run(program, script, self.namespace.copy()), script.text
        patches = pytest.MonkeyPatch() if "monkeypatch" in text else None
        run.namespace.update(monkeypatch=patches, tmp_path=self.tmp_path, capsys=self)
        for cache in self.caches:
            cache.cache_clear()
        self.output.seek(0)
        self.output.truncate()
        recorder.features.clear()
        recorder.earlier.clear()
        recorder.optional.clear()
        recorder.hints = run.hints if hints else None
        recorder.replaced = set(map(patch_target, program.kids))
        self.guard.armed, self.guard.offence, self.guard.text = True, None, text
        RECORDER.on_variable = self._variable_read
        RECORDER.patched.clear()
        try:
            set_timer(patience + 0.7, patience)
            try:
                self._execute(run)
                if then and run.grade < VOID:
                    then(run)
            finally:
                set_timer(0)
        except (Timeout, Forbidden, Needs, Exception) as error:
            run.error, run.grade = error, VOID
        self.guard.armed, RECORDER.on_variable, run.offence = False, None, self.guard.offence
        run.grade = VOID if run.offence else run.grade
        self._clean_up(run, patches, "tmp_path" in text)
        return run

    def offence_of(self, program: Node) -> Violation | None:
        """Runs it under full watch, which also sees native code and what was opened on import."""
        with self.guard.judging():
            self.run(program, patience=1.0)
        return self.guard.offence

    def _variable_read(self, name: str) -> None:
        """Also one whose name is not spelt out where it is read."""
        self.effects.setdefault(f"${name}", Effect(f"${name}", "os.environ", []))
        self.recorder.effect(f"${name}", False)

    def _clean_up(self, run: Run, patches: pytest.MonkeyPatch | None, has_files: bool) -> None:
        if patches:
            patches.undo()
        run.changed = [own for own in self.globals if own.restore()]
        variables: Any = os.environ._data  # type: ignore[attr-defined]
        if variables != self.environment:
            name = os.fsdecode(min(variables.items() ^ self.environment.items())[0])
            run.grade, run.offence = VOID, Violation("leaked_state", f"leaves ${name} changed")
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
        step, recorder, script = -1, self.recorder, run.script
        try:
            for step, statement in script.statements:
                recorder.ready()
                if script.action and step == len(run.program.kids) - 1:
                    statement, recorder.is_ready = script.action, False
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
        run.own_features, run.optional = frozenset(self.recorder.features), tuple(sorted(self.recorder.optional))
        run.features = run.own_features | recorder.earlier
        self.recorder.hints = None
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
            run.grade = VOID
        elif run.step < 0 or not self.recorder.is_ready or (code.co_filename == "<test>" and not is_simulated):
            run.grade = CRASH
        elif is_simulated:
            # An error that only passes through shows nothing but the mock.
            run.grade = CRASH if self.instruments.prober.handling.isdisjoint(self.recorder.features) else SOUND
        elif not (run.is_deliberate or isinstance(error, SystemExit)):
            is_foreign = type(error).__module__ != "builtins"
            run.grade = DUBIOUS if isinstance(error, TOLERABLE) or is_foreign else CRASH


def _limit_memory() -> None:
    with contextlib.suppress(OSError, ValueError):
        used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + MORE_MEMORY, resource.getrlimit(resource.RLIMIT_AS)[1]))
