"""Turns pytest's functions into the methods of a `unittest.TestCase`, which then needs no pytest."""

from __future__ import annotations

import ast
import copy
import textwrap
from collections.abc import Sequence
from typing import Any

from ..source import printer
from ..source.syntax import Function, dotted, names_in, snake_case

COMPARISONS = {
    **{ast.Eq: "Equal", ast.NotEq: "NotEqual", ast.Is: "Is", ast.IsNot: "IsNot", ast.In: "In", ast.NotIn: "NotIn"},
    **{ast.Lt: "Less", ast.LtE: "LessEqual", ast.Gt: "Greater", ast.GtE: "GreaterEqual"},
}
# What stands in for each of pytest's fixtures, as a method's first statement.
FIXTURES = {
    "tmp_path": "tmp_path = pathlib.Path(self.enter(tempfile.TemporaryDirectory())).resolve()",
    "capsys": "stdout = self.enter(contextlib.redirect_stdout(io.StringIO()))",
    "monkeypatch": "",
    # The class has a client, and a test database.
    "client": "",
    "rf": "rf = RequestFactory()",
}
PATCHES = {
    "monkeypatch.setenv": "self.enter(mock.patch.dict(os.environ, {{{0}: {1}}}))",
    "monkeypatch.delenv": "self.enter(mock.patch.dict(os.environ))\nos.environ.pop({0}, None)",
    "monkeypatch.chdir": "self.addCleanup(os.chdir, os.getcwd())\nos.chdir({0})",
    "monkeypatch.setattr": "self.enter(mock.patch({0}, {1}{create}))",
}
# `enterContext` came with Python 3.11.
ENTER = '''def enter(self, manager):
    """Stays inside the context manager until the test ends."""
    stack = contextlib.ExitStack()
    self.addCleanup(stack.close)
    return stack.enter_context(manager)'''
IMPORTS = {name: f"import {name}" for name in ["contextlib", "io", "os", "pathlib", "tempfile", "unittest"]}
IMPORTS["mock"] = "from unittest import mock"
IMPORTS.update({name: f"from django.test import {name}" for name in ["RequestFactory", "TestCase"]})
DATABASE = "pytest.mark.django_db"


def _check(name: str, *arguments: ast.expr, **keywords: ast.expr) -> ast.stmt:
    method = ast.Attribute(ast.Name("self", ast.Load()), f"assert{name}", ast.Load())
    return ast.Expr(ast.Call(method, list(arguments), [ast.keyword(key, own) for key, own in keywords.items()]))


class _Converter(ast.NodeTransformer):
    def __init__(self, fixtures: Sequence[str]) -> None:
        self.errors: set[str] = set()
        self.fixtures = fixtures

    def visit_Name(self, node: ast.Name) -> ast.AST:
        is_client = node.id == "client" and node.id in self.fixtures
        return ast.Attribute(ast.Name("self", ast.Load()), node.id, ast.Load()) if is_client else node

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        test = self.visit(node.test)
        if isinstance(test, ast.Compare) and len(test.ops) == 1:
            left, right, name = test.left, test.comparators[0], COMPARISONS[type(test.ops[0])]
            is_approximate = (
                isinstance(right, ast.Call) and dotted(right.func) == "pytest.approx" and not right.keywords
            )
            if is_approximate and name == "Equal" and isinstance(right.args[0], (ast.Constant, ast.UnaryOp)):  # type: ignore
                value = right.args[0]  # type: ignore[attr-defined]
                delta = float(f"{max(abs(ast.literal_eval(value)) * 1e-6, 1e-12):.0e}")
                return _check("AlmostEqual", left, value, delta=ast.Constant(delta))
            is_none = name in ("Is", "IsNot") and ast.unparse(right) == "None"
            return _check(f"{name}None", left) if is_none else _check(name, left, right)
        if isinstance(test, ast.Call) and dotted(test.func) == "isinstance":
            return _check("IsInstance", *test.args)
        is_negated = isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)
        return _check("False", test.operand) if is_negated else _check("True", test)

    def visit_withitem(self, node: ast.withitem) -> ast.AST:
        call: Any = node.context_expr
        if isinstance(call, ast.Call) and dotted(call.func) in ("pytest.raises", "pytest.warns"):
            name = dotted(call.func).partition(".")[2].title() + "Regex" * bool(call.keywords)
            node.context_expr = _check(name, *call.args, *(own.value for own in call.keywords)).value  # type: ignore
            self.errors.update(names_in(node.optional_vars) if node.optional_vars else [])
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        text = ast.unparse(node)
        new = {"capsys.readouterr().out": "stdout.getvalue()"}
        for name in self.errors:
            new.update({f"{name}.value": f"{name}.exception", f"{name}[0].message": f"{name}.warning"})
        return ast.parse(new[text], mode="eval").body if text in new else self.generic_visit(node)

    def visit_Expr(self, node: ast.Expr) -> Any:
        call = self.generic_visit(node).value  # type: ignore[attr-defined]
        template = PATCHES.get(dotted(call.func)) if isinstance(call, ast.Call) else None
        if not template or len(call.args) != 1 + ("{1}" in template):
            return node
        create = ", create=True" * bool(call.keywords)
        return ast.parse(template.format(*map(ast.unparse, call.args), create=create)).body


def as_method(function: Function) -> Function | None:
    """`None` if it needs what only pytest has."""
    fixtures = [own.arg for own in function.args.args]
    marks = set(map(ast.unparse, function.decorator_list)) - {DATABASE}
    if marks or isinstance(function, ast.AsyncFunctionDef) or set(fixtures) - FIXTURES.keys():
        return None
    method = _Converter(fixtures).visit(copy.deepcopy(function))
    method.args.args, method.decorator_list = [ast.arg("self")], []
    method.body[:0] = ast.parse("\n".join(FIXTURES[name] for name in fixtures)).body
    is_free = not names_in(method) & {"pytest", "monkeypatch", "capsys"}
    return ast.fix_missing_locations(method) if is_free else None


def needs_django(function: Function) -> bool:
    return bool(function.decorator_list or {"client", "rf"} & {own.arg for own in function.args.args})


def as_class(module: str, methods: Sequence[str], is_django: bool) -> tuple[str, list[str]]:
    """The class, and the imports that its form needs."""
    name = "".join(word.title() for word in snake_case(module.rpartition(".")[2]).split("_"))
    helpers = [textwrap.indent(ENTER, printer.INDENT)] * any("self.enter(" in text for text in methods)
    text = f"class Test{name}({'TestCase' if is_django else 'unittest.TestCase'}):\n" + "\n\n".join(
        [*helpers, *methods]
    )
    used = names_in(ast.parse(text))
    return text, [statement for own, statement in IMPORTS.items() if own in used]
