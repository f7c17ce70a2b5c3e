"""What is already tested by those of the project's tests that cannot run in containment."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterable

from ..execution.session import file_of, function_of
from ..project.scratch_copy import Project
from ..results import Reason
from ..source.module import Module, read_source
from ..source.syntax import Function, called_name, functions_of
from .assertions import assignments_read_by, checks_in


def _checked_calls(test: Function) -> set[str]:
    """The names of what it calls in an assertion, under `raises`, or for a value that it asserts."""
    checks = checks_in(test)
    blocks = [node for node in ast.walk(test) if isinstance(node, ast.With)]
    expecting = [block for block in blocks if any(item.context_expr in checks for item in block.items)]
    parts = [*checks, *expecting, *assignments_read_by(checks, test)]
    return {called_name(node) for part in parts for node in ast.walk(part)}


def tested_by(project: Project, module: Module, stopped: Iterable[str]) -> dict[str, Reason]:
    """For each such function of the module, why it gets no test."""
    subjects, found = [name for name, _ in functions_of(module.tree)], dict[str, Reason]()
    for test in stopped:
        file, name = file_of(test), function_of(test)
        with contextlib.suppress(OSError, SyntaxError, ValueError, KeyError):
            source = read_source(project.root / file)
            calls = _checked_calls(dict(functions_of(ast.parse(source)))[name.replace("::", ".")])
            for subject in subjects:
                owner, _, last = subject.rpartition(".")
                if last in calls and (owner or module.name.partition(".")[0]) in source:
                    why = f"{file}::{name} tests it already, but cannot be run here"
                    found.setdefault(subject, Reason("already_tested", why))
    return found
