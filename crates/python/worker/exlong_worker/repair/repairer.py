"""Repairs the failing tests of a user's file. Nothing else is ever edited."""

from __future__ import annotations

import ast
import contextlib
import math
import os
import re
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..execution import fork
from ..execution.candidates import run_repeatedly
from ..execution.session import Session, function_of, with_tests
from ..execution.user_pytest import AS_MODULE, PLAIN, UserPytest
from ..generate.answers import code_in
from ..generate.assertions import weakening_of
from ..generate.segments import definitions_for
from ..isolation.guard import Guard
from ..isolation.input_recorder import RECORDER
from ..portability.reruns import portability_failures
from ..project.private_values import PrivateValues
from ..project.scratch_copy import Project
from ..project.style import Style
from ..project.symbols import SymbolLookup
from ..results import Reason, Result
from ..source.encoding import encoding_of, saved_like
from ..source.module import Module, read_source
from ..source.syntax import (
    FUNCTIONS,
    IMPORTS,
    Function,
    bound_names,
    free_names,
    functions_of,
    is_test,
    span,
    top_level,
)
from .edits import changed_expectations, with_function
from .imports import import_edit, import_for, insertion
from .suggestions import suggested_edit

# Stands for a test's name when the file cannot be collected.
WHOLE_FILE = "<imports>"
MAX_EDITS = 20
ONLY_REAL = "it fails only with the value of an --env variable or of a file that Git ignores"
UNSHOWN = "the message is left out, since it rests on an --env variable or on a file that Git ignores"
ADDRESS = re.compile(r"0x[0-9a-f]+")
LEAKING = "it would hold the value of an --env variable or of a file that Git ignores"


def has_tests(source: str) -> bool:
    return any(map(is_test, ast.walk(ast.parse(source))))


class Repairer:
    def __init__(self, project: Project, private: PrivateValues, style: Style, relative: str) -> None:
        self.project, self.private, self.style, self.path = project, private, style, Path(relative)
        try:
            self.text = read_source(project.root / relative)
            is_tested = has_tests(self.text)
        except (SyntaxError, ValueError, RecursionError) as error:
            raise fork.UserError("input", f"cannot read {relative}: {error}", "mend its syntax first") from error
        if not is_tested:
            raise fork.UserError("input", f"{relative} holds no test", "give --repair a file of tests")
        self.saved, self.first_text = (project.root / relative).read_bytes(), self.text
        self.repairs: dict[str, dict[str, Any]] = {}
        self.refusals: dict[str, Reason] = {}
        self.failing = self._failures()
        project.imported |= self._imported()
        self.at_first = dict(self.failing)

    def _lookup(self) -> SymbolLookup:
        module = Module(self.project.root / self.path, str(self.path), self.path.stem)
        return SymbolLookup(self.project, module)

    def _save(self) -> None:
        self.project.write(self.path, saved_like(self.saved, self.text))

    def _in_session(self, body: Any, is_guarded: bool = False) -> Any:
        def work() -> Any:
            return with_tests(self.project, [self.path], body, Guard(self.project) if is_guarded else None)

        self._save()
        return fork.call(work, 600 + 6 * self.project.test_timeout)

    def _failures(self) -> dict[str, Result]:
        """What fails with the real private values, and how it fails with their stand-ins."""
        if not self.private.replaced:
            return self._failures_now()
        with self.private.real():
            real = self._failures_now()
        shown = self._failures_now() if real else {}
        for name, result in shown.items():
            if name in real and ADDRESS.sub("", result.diagnostic) != ADDRESS.sub("", real[name].diagnostic):
                result.text = f"{self.private.without_values(result.diagnostic)}: {UNSHOWN}"
        return {name: shown.get(name, Result("private_value", ONLY_REAL)) for name in real}

    def _failures_now(self) -> dict[str, Result]:
        """By test function, run in the file's order."""

        def run(session: Session) -> dict[str, Result]:
            failures = {WHOLE_FILE: Result("test_error", "\n".join(session.errors.values()))} if session.errors else {}
            for item, result in session.run_all(list(session.items)):
                if result.failed:
                    failures.setdefault(function_of(item), result)
            return failures

        try:
            return self._in_session(run)
        except fork.Died as death:
            return {WHOLE_FILE: Result("crashed", f"a test of this file stops pytest: {death}")}

    def _imported(self) -> frozenset[str]:
        """What the file imports already is not the doing of a repair."""

        with contextlib.suppress(fork.Died):
            files = self._in_session(lambda session: RECORDER.finish().sources)
            return frozenset(os.path.relpath(file, self.project.root) for file in files)
        return frozenset()

    def _function(self, name: str) -> Function | None:
        return _function_in(self.text, name) if name != WHOLE_FILE else None

    def _source(self, function: Function) -> str:
        lines = span(function)
        return "\n".join(self.text.split("\n")[lines.start - 1 : lines.stop - 1])

    def _problem(self, name: str) -> Result | None:
        """Why the file as it now stands is no repair of the test."""

        def run(session: Session) -> Result:
            items = session.items_of(self.path, name)
            missing = Result("test_error", "\n".join(session.errors.values()) or "the test is gone")
            return run_repeatedly(session, items)[0] if items else missing

        result = self._in_session(run, True) if name != WHOLE_FILE else Result("passed")
        if not result.passed:
            return result
        failing = self._failures()
        broken = [other for other in failing if other == name or other not in self.failing and name != WHOLE_FILE]
        if broken == [name] and failing[name].code == "private_value":
            return Result("private_value", "its result would rest on an --env variable or on a file that Git ignores")
        if broken:
            code = failing[name].code if broken[0] == name else "breaks_other_test"
            return Result(code, f"{broken[0]} fails with it:\n{failing[broken[0]].diagnostic}")
        if name != WHOLE_FILE:
            for reason in portability_failures(self.project, self.private, self.path, name, 600, math.inf).values():
                return Result(*reason)
        self.failing = failing
        self.at_first.update({other: result for other, result in failing.items() if other not in self.at_first})
        return None

    def _accept(self, name: str, before: str, origin: str, changes: list[dict[str, Any]]) -> Result | None:
        is_leaking = self.private.is_in(self.text) and not self.private.is_in(before)
        problem = Result("private_value", LEAKING) if is_leaking else self._problem(name)
        if problem:
            self.text, self.refusals[name] = before, problem.reason
            self._save()
        else:
            self.repairs[name] = {"origin": origin, "changed_expectations": changes}
        return problem

    def repair_mechanically(self, name: str) -> None:
        before, changes = self.text, []
        diagnostic = self.failing[name].diagnostic
        for _ in range(MAX_EDITS):
            self._save()
            edit = import_edit(self.text, self._lookup(), diagnostic) or suggested_edit(self.project, self.path, name)
            if not edit or edit.apply(self.text) == self.text:
                break
            if edit.is_expectation:
                changes.append({"line": edit.start[0], "before": edit.replaced(self.text), "after": edit.text})
            self.text = edit.apply(self.text)
            diagnostic = self._failures().get(name, Result("passed")).diagnostic
        if self.text != before:
            self._accept(name, before, "solver", changes)

    def question(self, name: str) -> dict[str, Any] | None:
        function = self._function(name)
        if not function:
            return None
        imports = [ast.unparse(node) for node in ast.parse(self.text).body if isinstance(node, IMPORTS)]
        return {
            "name": name,
            "test": textwrap.dedent(self._source(function)),
            "imports": imports,
            "diagnostic": self.failing[name].diagnostic,
            "definitions": definitions_for(function, self._lookup()),
        }

    def offer(self, name: str, answer: str) -> str:
        """Puts the answer's version of the test in its place. Returns why it is no repair, or nothing."""
        old, (tree, problem) = self._function(name), code_in(answer)
        tests = [node for node in ast.walk(tree) if isinstance(node, FUNCTIONS) and is_test(node)]
        if not old or not tests:
            return problem or "the answer holds no test function"
        new = next((test for test in tests if test.name == old.name), tests[0])
        new.name = old.name
        own = self._lookup().own_names(ast.parse(self.text).body + tree.body) | {"self"}
        own |= {part.arg for part in old.args.args}
        if weakening := weakening_of(old, new, own):
            return weakening
        before = self.text
        self.text = with_function(self.text, old, new)
        imports = [node for node in tree.body if hasattr(node, "names")]
        given = {bound: ast.unparse(node) for node in imports for bound in bound_names(node)}
        for lacking in sorted(free_names(ast.unparse(new)) - top_level(ast.parse(self.text).body).keys()):
            statement = import_for(lacking, self.text, self._lookup()) or given.get(lacking)
            self.text = insertion(statement, self.text).apply(self.text) if statement else self.text
        refusal = self._accept(name, before, "repair", changed_expectations(old, new))
        return refusal.diagnostic if refusal else ""

    def format(self) -> None:
        """If the formatter has nothing to say of the old lines, it changes only the new."""
        is_utf8 = encoding_of(self.saved).startswith("utf-8")
        if self.repairs and is_utf8 and self.style.formatted(self.path, self.first_text) == self.first_text:
            self.text = self.style.formatted(self.path, self.text)
        self._save()

    def confirm(self, pytest: UserPytest) -> None:
        """Takes back each repair that does not pass in the user's own pytest."""
        while repaired := [name for name in self.at_first if name not in self.failing and name != WHOLE_FILE]:
            refused = self._refused(pytest, repaired)
            for name in refused:
                self._take_back(name, Reason("rejected_by_pytest", "your pytest does not report it as passed"))
            if not refused:
                return
        if not self.repairs.keys() & {WHOLE_FILE}:
            self.text = self.first_text

    def _refused(self, pytest: UserPytest, repaired: list[str]) -> list[str]:
        """The user runs this file somehow, so each usual way is tried."""
        best = repaired
        for command, path in [(PLAIN, []), (AS_MODULE, []), (PLAIN, self.project.import_roots)]:
            runner = replace(pytest, command=command, path=path, arguments=[str(self.path)])
            outcomes = runner.run([str(self.path)]).outcomes
            found = [(function_of(test), outcome) for test, outcome in outcomes.items()]
            passed = {name for name, outcome in found if outcome == "passed"}
            passed -= {name for name, outcome in found if outcome not in ("passed", "skipped")}
            best = min(best, [name for name in repaired if name not in passed], key=len)
            if not best:
                break
        return best

    def _take_back(self, name: str, reason: Reason) -> None:
        new, old = self._function(name), _function_in(self.first_text, name)
        if new and old:
            lines, first = self.text.split("\n"), self.first_text.split("\n")
            lines[span(new).start - 1 : span(new).stop - 1] = first[span(old).start - 1 : span(old).stop - 1]
            self.text = "\n".join(lines)
            self._save()
        self.repairs.pop(name, None)
        self.failing[name], self.refusals[name] = self.at_first[name], reason

    def report(self) -> dict[str, Any]:
        tests = []
        for name, result in self.at_first.items():
            function = self._function(name) if WHOLE_FILE not in self.failing else None
            refusal = self.refusals.get(name) if name in self.failing else None
            row = {
                "name": name,
                "status": "broken" if name in self.failing else "verified",
                "diagnostic": result.diagnostic,
                "test": textwrap.dedent(self._source(function)) if function else "",
                **(refusal.as_json() if refusal else {"reason": None, "reason_code": None}),
            }
            tests.append({**row, **self.repairs.get(name, {"origin": None, "changed_expectations": []})})
        return {"file": list(saved_like(self.saved, self.text)), "tests": tests}


def _function_in(source: str, name: str) -> Function | None:
    return dict(functions_of(ast.parse(source))).get(name.replace("::", "."))
