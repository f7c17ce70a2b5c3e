"""What is already tested by those of the project's tests that cannot run in containment."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterable

from .project import Function, Module, Project, dotted, functions_of, read_source
from .results import Reason
from .vacuity import checks_in


def _checked_calls(test: Function) -> set[str]:
    """The names of what it calls in an assertion, under `raises`, or for a value that it asserts."""
    checks = checks_in(test)
    read = {node.id for check in checks for node in ast.walk(check) if isinstance(node, ast.Name)}
    for node in list(ast.walk(test)):
        is_expecting = isinstance(node, ast.With) and any(item.context_expr in checks for item in node.items)
        checks += [node] * (is_expecting or isinstance(node, ast.Assign) and dotted(node.targets[0]) in read)
    calls = (node.func for check in checks for node in ast.walk(check) if isinstance(node, ast.Call))
    return {getattr(call, "attr", dotted(call)) for call in calls}


def tested_by(project: Project, module: Module, stopped: Iterable[str]) -> dict[str, Reason]:
    """For each such function of the module, why it gets no test."""
    subjects, found = [name for name, _ in functions_of(module.tree)], dict[str, Reason]()
    for test in stopped:
        file, _, name = test.partition("[")[0].partition("::")
        with contextlib.suppress(OSError, SyntaxError, ValueError, KeyError):
            source = read_source(project.root / file)
            calls = _checked_calls(dict(functions_of(ast.parse(source)))[name.replace("::", ".")])
            for subject in subjects:
                owner, _, last = subject.rpartition(".")
                if last in calls and (owner or module.name.partition(".")[0]) in source:
                    why = f"{file}::{name} tests it already, but cannot be run here"
                    found.setdefault(subject, Reason("already_tested", why))
    return found
