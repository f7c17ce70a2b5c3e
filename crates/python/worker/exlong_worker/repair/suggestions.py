"""The smallest edit of a failing test that its failure suggests."""

from __future__ import annotations

import ast
import difflib
import re
import sys
import traceback
from pathlib import Path
from types import FrameType
from typing import Any

from ..execution import fork
from ..execution.session import Session, with_tests
from ..isolation.input_recorder import RECORDER
from ..output.parametrize import is_value
from ..portability.environment import local_paths
from ..portability.volatile_values import VolatileValue, volatiles, with_expressions
from ..project.scratch_copy import Project
from ..source.module import Module, read_source
from ..source.printer import flat, quoted
from ..source.syntax import FUNCTIONS, dotted, span, tables_of
from .edits import Edit

MAX_LITERAL = 600
MAX_SEARCHED = 50_000


def _literal(value: Any, project: Project) -> str | None:
    try:
        text = repr(value)
        node = ast.parse(text, mode="eval").body
        is_faithful = ast.literal_eval(node) == value and len(text) <= MAX_LITERAL
    except Exception:
        return None
    if not is_faithful or " at 0x" in text or re.search(local_paths(project), text):
        return None
    if isinstance(node, ast.Set):
        node.elts.sort(key=flat)
    return flat(node)


def _origin(node: ast.expr, function: ast.AST, frame: FrameType) -> ast.expr | None:
    """The literal behind an expectation: itself, the one assigned to its name, or its cell in a parametrised row."""
    if isinstance(node, ast.Call) and dotted(node.func).endswith("approx") and node.args:
        return _origin(node.args[0], function, frame)
    if not isinstance(node, ast.Name):
        return node if is_value(node) else None
    stores = [own for own in ast.walk(function) if isinstance(own, ast.Assign) and dotted(own.targets[0]) == node.id]
    if stores:
        return stores[0].value if len(stores) == 1 and is_value(stores[0].value) else None
    for names, rows in tables_of(function):
        for cells in rows if node.id in names else []:
            if len(cells) == len(names) and all(map(_holds, cells, (frame.f_locals.get(n) for n in names))):
                return cells[names.index(node.id)] if is_value(cells[names.index(node.id)]) else None
    return None


def _holds(cell: ast.expr, value: Any) -> bool:
    """Whether this may be the cell that the value came from."""
    try:
        return repr(ast.literal_eval(cell)) == repr(value)
    except ValueError:
        return True


def _with_volatiles(literal: str, function: ast.AST, frame: FrameType, project: Project) -> str:
    """With the version or the year as an expression, if the test's file imports what that needs."""
    module = Module(Path(frame.f_code.co_filename), "", "")
    known = {}
    for text, (expression, home) in volatiles(project, module, RECORDER.inputs).items():
        names = [name for name, value in frame.f_globals.items() if value is sys.modules[home] and name[0] != "@"]
        if names:
            known[text] = VolatileValue(names[0] + expression.removeprefix(home), home)
    return with_expressions(f"_ == {literal}", known, ast.unparse(function))[0].removeprefix("_ == ")


def _for_comparison(
    sides: list[ast.expr], values: Any, function: ast.AST, frame: FrameType, project: Project
) -> Edit | None:
    for expected, actual in [(sides[1], values[0]), (sides[0], values[1])]:
        target = _origin(expected, function, frame)
        text = _literal(actual, project) if target else None
        if target and text:
            return Edit.of(target, _with_volatiles(text, function, frame, project))
    return None


def _closest(wanted: Any, whole: Any) -> Any:
    """What stands in `whole` where `wanted` did. It has no fewer words, so that it checks no less."""
    if isinstance(wanted, bytes) and isinstance(whole, bytes):
        found = _closest(wanted.decode(errors="replace"), whole.decode(errors="replace"))
        return found and found.encode()
    if not isinstance(wanted, str) or not isinstance(whole, (str, list, tuple, set, frozenset, dict)):
        return None
    options = sorted(own for own in whole if isinstance(own, str)) if not isinstance(whole, str) else []
    count = max(len(wanted.split()), 1)
    for line in re.split(r"<[^<>]*>|\n", whole[:MAX_SEARCHED]) if isinstance(whole, str) else []:
        words = list(re.finditer(r"\S+", line))
        for size in range(count, count + 3):
            options += [line[first.start() : last.end()] for first, last in zip(words, words[size - 1 :])]
    return next(iter(difflib.get_close_matches(wanted, options, 1, 0.55)), None)


def _for_membership(part: ast.expr, values: Any, function: ast.AST, frame: FrameType, project: Project) -> Edit | None:
    target, found = _origin(part, function, frame), _closest(*values)
    text = _literal(found, project) if target and found else None
    return Edit.of(target, text) if target and text else None


def _for_assertion(node: ast.Assert, session: Session, function: ast.AST, frame: FrameType) -> Edit | None:
    test = node.test
    if isinstance(test, ast.Compare) and len(test.ops) == 1 and session.compared:
        is_singleton = session.compared[0] is None or isinstance(session.compared[0], bool)
        if isinstance(test.ops[0], ast.Eq) or (isinstance(test.ops[0], ast.Is) and is_singleton):
            return _for_comparison([test.left, *test.comparators], session.compared, function, frame, session.project)
        if isinstance(test.ops[0], ast.In):
            return _for_membership(test.left, session.compared, function, frame, session.project)
    elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return Edit.of(test, flat(test.operand))
    elif isinstance(test, ast.Call) and dotted(test.func) not in ("isinstance", "all", "any"):
        return Edit.of(test, f"not {flat(test)}")
    return None


def _is_deliberate(error: BaseException, project: Project, path: str) -> bool:
    last = traceback.extract_tb(error.__traceback__)[-1]
    return project.owns(last.filename) and last.filename != path and (last.line or "").startswith("raise")


def _for_raises(call: ast.Call, error: BaseException, frame: FrameType, project: Project) -> Edit | None:
    pattern = next((keyword.value for keyword in call.keywords if keyword.arg == "match"), None)
    if isinstance(error, AssertionError) and error.__context__ and pattern and is_value(pattern):
        message = str(error.__context__).partition("\n")[0]
        return Edit.of(pattern, quoted(re.sub(r"([][(){}.*+?^$|\\])", r"\\\1", message))) if message else None
    name = type(error).__name__
    is_known = {**frame.f_builtins, **frame.f_globals}.get(name) is type(error)
    is_raised = is_known and _is_deliberate(error, project, frame.f_code.co_filename)
    return Edit.of(call.args[0], name) if is_raised else None


def _for_renaming(error: BaseException, line: int, tree: ast.AST) -> Edit | None:
    """An attribute that has a new name much like its old one."""
    name, owner = getattr(error, "name", None), getattr(error, "obj", None)
    close = difflib.get_close_matches(name, dir(owner), 2, 0.8) if name and owner is not None else []
    for node in ast.walk(tree) if len(close) == 1 else []:
        if isinstance(node, ast.Attribute) and node.attr == name and line in span(node):
            end = (node.end_lineno or 0, node.end_col_offset or 0)
            return Edit((end[0], end[1] - len(node.attr.encode())), end, close[0], False)
    return None


def _edit_for(session: Session, path: str) -> Edit | None:
    error = session.error
    frames = list(traceback.walk_tb(error.__traceback__)) if error else []
    own = [(frame, line) for frame, line in frames if frame.f_code.co_filename == path]
    if not error or not own:
        return None
    (frame, line), tree = own[-1], ast.parse(read_source(path))
    around: list[Any] = [node for node in ast.walk(tree) if isinstance(node, ast.stmt) and line in span(node)]
    function = next((node for node in reversed(around) if isinstance(node, FUNCTIONS)), tree)
    call = getattr(around[-1], "value", None)
    if isinstance(error, AttributeError) and frames[-1][0] is frame:
        return _for_renaming(error, line, tree)
    if isinstance(error, AssertionError) and isinstance(around[-1], ast.Assert):
        return _for_assertion(around[-1], session, function, frame)
    if isinstance(error, AssertionError) and isinstance(call, ast.Call) and dotted(call.func) == "self.assertEqual":
        given = next((inner.f_locals for inner, _ in frames if inner.f_code.co_name == "assertEqual"), None)
        values = given and call.args[1:] and (given["first"], given["second"])
        return _for_comparison(call.args, values, function, frame, session.project) if values else None
    if isinstance(error, AssertionError) and isinstance(call, ast.Call) and dotted(call.func) == "self.assertIn":
        given = next((inner.f_locals for inner, _ in frames if inner.f_code.co_name == "assertIn"), None)
        values = given and call.args and (given["member"], given["container"])
        return _for_membership(call.args[0], values, function, frame, session.project) if values else None
    for item in (item for node in reversed(around) for item in getattr(node, "items", [])):
        call = item.context_expr
        if isinstance(call, ast.Call) and dotted(call.func).endswith(("raises", "assertRaises")) and call.args:
            return _for_raises(call, error, frame, session.project)
    return None


def suggested_edit(project: Project, path: Path, function: str) -> Edit | None:
    """For the first item of the test function that fails."""

    def run(session: Session) -> Edit | None:
        for _, result in session.run_all(session.items_of(path, function)):
            if result.failed:
                return _edit_for(session, str(project.root / path))
        return None

    try:
        return fork.call(lambda: with_tests(project, [path], run), 3 * project.test_timeout + 30)
    except fork.Died:
        return None
