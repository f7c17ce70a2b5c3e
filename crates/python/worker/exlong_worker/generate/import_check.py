"""Imports a module once, to see whether a test of it could run and would do no harm."""

from __future__ import annotations

import contextlib
import importlib
import sys
from time import monotonic
from typing import NamedTuple

from ..execution import fork
from ..execution.candidates import trial_files
from ..execution.coverage_goals import Goal, new_coverage, traced
from ..execution.preloading import libraries_in_use, preload_more
from ..execution.session import Session, explain, with_tests
from ..execution.timeouts import time_limit
from ..isolation.guard import BUSY, Guard
from ..isolation.import_effects import ImportEffectCheck
from ..isolation.input_recorder import RECORDER, Inputs, advice_on_variables
from ..portability.reruns import varying_time
from ..portability.volatile_values import VolatileValue, volatiles
from ..project import fingerprint
from ..project.scratch_copy import Project
from ..results import Reason
from ..source.module import Module, module_files


class Imported(NamedTuple):
    arcs: list[Goal]
    volatiles: dict[str, VolatileValue]
    libraries: str
    """Their fingerprint."""
    preloadable: list[str]


class Unusable(Exception):
    """The module cannot be tested. The arguments are those of a `Reason`."""


def check_import(project: Project, module: Module) -> tuple[Imported, float, float]:
    """What importing the module covers, the seconds that it takes, and those that varying what it reads will take."""

    def work() -> tuple[Imported, Inputs] | Reason:
        def load(session: Session) -> tuple[Imported, Inputs] | Reason:
            try:
                with time_limit(max(project.test_timeout, 30)):
                    found = importlib.import_module(module.name).__file__
            except BaseException as error:
                why = explain(error, project)
                lacking = [f"it {query}" for query in guard.queries[-1:]]
                notes = list(filter(None, [advice_on_variables(RECORDER.inputs, why)])) or lacking
                return Reason("import_failed", "\n".join(["it cannot be imported:", why, *notes]))
            tracer.stop()
            if guard.import_effects:
                return Reason("import_side_effect", f"a test of it would do harm: it {guard.import_effects[0]}")
            if guard.deferred.has_busy_thread():
                return Reason("import_side_effect", f"a test of it may do harm: it {BUSY.text}, on import")
            if found != str(module.path):
                return Reason("shadowed_module", f"`import {module.name}` finds {found}")
            libraries = (file for _, file in module_files() if not file.startswith(str(project.scratch)))
            known = volatiles(project, module, RECORDER.inputs)
            imported = Imported(
                traced(tracer, module),
                known,
                fingerprint.of_libraries(libraries),
                libraries_in_use(project, session.plugins),
            )
            return imported, RECORDER.finish()

        tracer, guard = new_coverage(project, [module]), Guard(project)
        tracer.start()
        return with_tests(project, paths, load)

    def starts(session: Session) -> bool:
        try:
            return bool(importlib.import_module(module.name))
        except BaseException:
            return False

    start, timeout = monotonic(), max(project.test_timeout, 30) + 30
    with trial_files(project, [""]) as paths:
        try:
            imported = fork.call(work, timeout)
        except fork.Crashed as crash:
            raise Unusable("crashed", "importing it ends the Python process") from crash
        except fork.Died as death:
            imported = Reason("import_failed", f"it cannot be imported: {death}")
        if isinstance(imported, Reason):
            raise Unusable(*imported)
        (found, inputs), seconds = imported, monotonic() - start
        check = ImportEffectCheck(project, lambda: with_tests(project, paths, starts), timeout)
        if side_effect := check.side_effect(inputs):
            raise Unusable("import_side_effect", f"a test of it would do harm: it {side_effect}")
        checking = monotonic() - start - seconds
        if preload_more(project, found.preloadable):
            start = monotonic()
            with contextlib.suppress(fork.Died):
                fork.call(lambda: with_tests(project, paths, starts), timeout)
                seconds = monotonic() - start
    return found, seconds, varying_time(inputs, seconds, checking)


def source_problem(module: Module) -> Reason | None:
    """What rules the module out before anything runs."""
    if not all(part.isidentifier() for part in module.name.split(".")):
        return Reason("bad_module_name", f"a test cannot import it, since `{module.name}` is no module name")
    try:
        compile(module.tree, module.relative, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        return Reason("syntax_error", f"Python {sys.version_info[0]}.{sys.version_info[1]} cannot read it: {error}")
    except (RecursionError, MemoryError):
        return Reason("syntax_error", "it is nested too deeply")
    return None
