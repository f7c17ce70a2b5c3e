"""Tells a test that checks the project from one that cannot fail, or that checks only itself."""

from __future__ import annotations

import ast
import builtins
import re
from typing import Callable

from ..source.syntax import FUNCTIONS, IMPORTS, Function, called_name, dotted, names_in, tables_of

MOCK_MAKER = re.compile(r"(.*\.)?(Mock|MagicMock|AsyncMock|create_autospec|mock_open)|(.*mock\w*\.)?patch(\.object)?")
EXPECTING = {"raises", "warns", "deprecated_call", "assertRaises", "assertRaisesRegex", "assertWarns"}
PYTESTS_OWN = {"monkeypatch", "tmp_path", "tmpdir", "capsys", "capfd", "caplog", "recwarn", "request", "mocker", "self"}
TOO_BROAD = {"Exception", "BaseException", "NameError"}


def checks_in(function: ast.AST) -> list[ast.AST]:
    """Its `assert` statements, and its calls that assert."""

    def asserts(node: ast.AST) -> bool:
        name = called_name(node)
        return isinstance(node, ast.Assert) or name.startswith("assert") or name in EXPECTING

    return [node for node in ast.walk(function) if asserts(node)]


def assignments_read_by(checks: list[ast.AST], function: ast.AST) -> list[ast.AST]:
    read = names_in(*checks)
    return [node for node in ast.walk(function) if isinstance(node, ast.Assign) and dotted(node.targets[0]) in read]


def _root(node: ast.AST) -> str:
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call, ast.Await)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return dotted(node)


def _says_nothing(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp):
        return (all if isinstance(test.op, ast.And) else any)(map(_says_nothing, test.values))
    if isinstance(test, ast.UnaryOp) and isinstance(test.operand, ast.Compare):
        return ast.unparse(test.operand).endswith((" is None", " == None"))
    if isinstance(test, ast.Compare):
        text, sides = ast.unparse(test), [ast.dump(side) for side in [test.left, *test.comparators]]
        is_bound = text.startswith("len(") and text.endswith((") >= 0", ") > -1"))
        is_reflexive = len(set(sides)) == 1 and "Call(" not in sides[0]
        return text.endswith((" is not None", " != None")) or is_reflexive or is_bound
    if isinstance(test, ast.Call):
        name = dotted(test.func)
        return name in ("callable", "hasattr") or (name == "isinstance" and dotted(test.args[-1]) == "object")
    return isinstance(test, (ast.Constant, ast.Tuple, ast.Lambda, ast.JoinedStr))


def _is_about_type(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp):
        return all(_is_about_type(own) or _says_nothing(own) for own in test.values)
    return bool(re.fullmatch(r"isinstance\(.*\)|type\(.*\)(\.__name__)? (is|==) .*", ast.unparse(test)))


def private_import_in(tree: ast.AST, is_own: Callable[[str], bool]) -> str:
    """A path of a library that may be gone in its next version."""
    for node in (own for own in ast.walk(tree) if isinstance(own, IMPORTS)):
        for alias in node.names:
            path = ".".join(filter(None, [getattr(node, "module", None), alias.name]))
            if re.search(r"(^|\.)_[A-Za-z]", path) and not is_own(path):
                return path
    return ""


def _swallowed(function: Function) -> set[ast.AST]:
    """The nodes whose failure an `except` would hide."""
    hidden: set[ast.AST] = set()
    for node in ast.walk(function):
        for handler in getattr(node, "handlers", []):
            if not handler.type or names_in(handler.type) & {"AssertionError", *TOO_BROAD}:
                hidden.update(part for line in node.body for part in ast.walk(line))  # type: ignore[attr-defined]
    return hidden


def weakness_of(function: Function, own: set[str], is_new: bool = True) -> str:
    """Why the test is worthless, or nothing. `own` holds the names that stand for the project's code."""
    hidden = _swallowed(function)
    checks = [check for check in checks_in(function) if check not in hidden]
    if not checks:
        return "it has no assertion that can fail"
    mocks = {part.arg for part in function.args.args if "mock" in part.arg}
    bindings: list[tuple[set[str], ast.AST]] = []
    for node in ast.walk(function):
        if isinstance(node, ast.Assign):
            bindings.append(({_root(part) for t in node.targets for part in getattr(t, "elts", [t])}, node.value))
        elif isinstance(node, ast.withitem) and node.optional_vars:
            bindings.append((names_in(node.optional_vars), node.context_expr))
        elif isinstance(node, (ast.For, ast.AsyncFor, ast.comprehension)):
            bindings.append((names_in(node.target), node.iter))
        elif isinstance(node, (*FUNCTIONS, ast.ClassDef)) and node is not function:
            bindings.append(({node.name}, node))
    for names, value in bindings:
        if isinstance(value, ast.Call) and MOCK_MAKER.fullmatch(dotted(value.func)):
            mocks |= names
    # One of the project's fixtures leads to its code as an import does.
    cells = {name for names, _ in tables_of(function) for name in names}
    real = own | ({part.arg for part in function.args.args} - PYTESTS_OWN - mocks - cells)
    for _ in range(len(bindings) + 1):
        real |= {name for names, value in bindings if names_in(value) & real for name in names - mocks}
    calls = [node for node in ast.walk(function) if isinstance(node, ast.Call)]
    self_called = {_root(call) for call in calls if not getattr(call.func, "attr", "").startswith("assert")} & mocks
    # The code may have changed whatever was handed to it, or to a fixture.
    in_checks = {part for check in checks for part in ast.walk(check)}
    shared = {name for call in calls if call not in in_checks for name in names_in(call)} - set(dir(builtins))
    shared |= {part.arg for part in function.args.args}
    for _ in range(len(bindings)):
        shared |= {name for names, value in bindings if names_in(value) & shared for name in names}

    def weakness(check: ast.AST) -> str:
        if isinstance(check, ast.Call) and dotted(check.func).rpartition(".")[2] in EXPECTING:
            is_broad = check.args and dotted(check.args[0]) in TOO_BROAD and not check.keywords
            return "it expects any exception at all" if is_broad else ""
        if isinstance(check, ast.Assert) and _says_nothing(check.test):
            return "its assertions hold for almost any result"
        if is_new and isinstance(check, ast.Assert) and _is_about_type(check.test):
            return "it checks only a type"
        names = names_in(check)
        is_about_calls = "call" in ast.unparse(check) or isinstance(check, ast.Call)
        if names & mocks and not names & real and (names & self_called or not is_about_calls):
            return "it checks only its own mock"
        return "" if names & (real | mocks | shared) else "its assertions do not involve the code under test"

    if not names_in(function) & real:
        return "it does not use the code under test"
    reasons = [weakness(check) for check in checks]
    return "" if "" in reasons else reasons[0]


def weakening_of(old: Function, new: Function, own: set[str]) -> str:
    """How a new version of a test checks less than the old, or nothing."""
    old_rows, new_rows = (sum(len(rows) for _, rows in tables_of(function)) for function in (old, new))
    if len(checks_in(new)) < len(checks_in(old)) or new_rows < old_rows:
        return "it checks less than the test did; keep every assertion"
    lost = names_in(old) & own - names_in(new)
    return f"it no longer uses {min(lost)}" if lost else weakness_of(new, own, is_new=False)
