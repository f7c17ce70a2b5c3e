"""Finds the tests in a model's answer, each with the imports and helpers that it needs."""

from __future__ import annotations

import ast
import builtins
import copy
import re
from collections.abc import Iterable, Iterator
from typing import Any, Callable, Optional

from ..source.syntax import FUNCTIONS, IMPORTS, Function, bound_names, dotted, free_names, is_docstring, is_test
from .case import Case

MAX_ANSWER_LINES = 600
# Given a name and the answer's own definition of it, the import to use instead.
ImportOf = Callable[[str, Optional[ast.stmt]], Optional[str]]


def code_in(answer: str) -> tuple[ast.Module, str]:
    """As much of the answer's code as parses, and the syntax error that ended it."""
    blocks = re.findall(r"^ *```(?:python|py)?\w* *\n(.*?)(?:^ *```|\Z)", answer, re.S | re.M)
    lines = "\n".join(blocks or [answer]).replace("\0", "").split("\n")[:MAX_ANSWER_LINES]
    problem = ""
    while True:
        try:
            tree = ast.parse("\n".join(lines))
            compile(tree, "answer", "exec", dont_inherit=True)
            return tree, problem
        except SyntaxError as error:
            problem = problem or f"SyntaxError: {error.msg}\n{(error.text or '').strip()}"
            lines = lines[: max(min(error.lineno or len(lines), len(lines)) - 1, 0)]
        except (ValueError, RecursionError, MemoryError):
            return ast.Module([], []), "the code is nested too deeply"


def _header(tree: ast.Module) -> Iterator[ast.stmt]:
    """The statements that only define something, with an import of several names as several imports."""
    for node in tree.body:
        if isinstance(node, IMPORTS):
            for alias in node.names:
                single = copy.copy(node)
                single.names = [alias]
                yield single
        elif bound_names(node) and not is_test(node) and not any(map(is_test, getattr(node, "body", []))):
            yield node


def _tests(tree: ast.Module) -> Iterator[Function]:
    for node in tree.body:
        if is_test(node):
            yield node  # type: ignore[misc]
        elif isinstance(node, ast.ClassDef):
            set_up = [part for part in node.body if getattr(part, "name", "") in ("setUp", "setup_method")]
            for method in filter(is_test, node.body):
                method = copy.deepcopy(method)
                method.body[:0] = copy.deepcopy([line for part in set_up for line in part.body])  # type: ignore
                method.args.args = method.args.args[1:]  # type: ignore[attr-defined]
                yield _UnittestToPytest().visit(method)


class _UnittestToPytest(ast.NodeTransformer):
    """Turns a method of a test class into a function with plain assertions."""

    FORMS = {
        "assertEqual": "({}) == ({})",
        "assertNotEqual": "({}) != ({})",
        "assertTrue": "{}",
        "assertFalse": "not ({})",
        "assertIs": "({}) is ({})",
        "assertIsNone": "({}) is None",
        "assertIsNotNone": "({}) is not None",
        "assertIn": "({}) in ({})",
        "assertNotIn": "({}) not in ({})",
        "assertIsInstance": "isinstance({}, {})",
    }

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        call = node.value
        form = self.FORMS.get(dotted(call.func).removeprefix("self.")) if isinstance(call, ast.Call) else None
        if form and isinstance(call, ast.Call) and len(call.args) >= form.count("{}"):
            return ast.parse("assert " + form.format(*(ast.unparse(self.visit(part)) for part in call.args))).body[0]
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if dotted(node) == "self.assertRaises":
            return ast.Attribute(ast.Name("pytest", ast.Load()), "raises", ast.Load())
        return ast.Name(node.attr, node.ctx) if dotted(node.value) == "self" else self.generic_visit(node)


def _tidy(function: Function) -> Function:
    """Without docstrings, printing and assertion messages, none of which is known to be true, or stuttering."""
    for node in ast.walk(function):
        if isinstance(node, ast.Assert):
            node.msg = None
        body = getattr(node, "body", None)
        if isinstance(body, list):
            calls: list[Any] = [getattr(getattr(line, "value", None), "func", line) for line in body]
            kept = [line for line, call in zip(body, calls) if not is_docstring(line) and dotted(call) != "print"]
            texts = [ast.dump(line) if isinstance(line, ast.Assert) else id(line) for line in kept]
            unrepeated = [line for at, line in enumerate(kept) if texts[at] not in texts[max(at - 1, 0) : at]]
            body[:] = unrepeated or [ast.Pass()]
    return function


def needed(function: str, header: Iterable[ast.stmt], import_of: ImportOf) -> list[str]:
    """The statements of the header that the function needs, with imports for the names that it lacks."""
    header = list(header)
    defined = {name: node for node in header for name in bound_names(node)}
    automatic = [node for node in header if isinstance(node, FUNCTIONS) and "autouse" in ast.unparse(node)]
    chosen: dict[str, ast.stmt | str] = {}
    waiting = [function]
    while waiting:
        source = waiting.pop()
        tree = ast.parse(source).body[0]
        fixtures = {part.arg for part in tree.args.args} & defined.keys() if isinstance(tree, FUNCTIONS) else set()
        for name in sorted((free_names(source) | fixtures | {node.name for node in automatic}) - chosen.keys()):
            node = defined.get(name)
            known = import_of(name, node)
            if known and name not in fixtures:
                chosen[name] = known
            elif node:
                chosen[name] = node
                waiting.append(ast.unparse(node))
            elif not hasattr(builtins, name):
                chosen[name] = ""
    imports = [line for line in chosen.values() if isinstance(line, str) and line]
    return imports + [ast.unparse(node) for node in header if any(node is other for other in chosen.values())]


def cases_in(tree: ast.Module, import_of: ImportOf, origin: str, subject: str) -> list[Case]:
    """Each test of an answer, on its own."""
    header, cases = list(_header(tree)), []
    for function in _tests(tree):
        text = ast.unparse(ast.fix_missing_locations(_tidy(function)))
        cases.append(Case(text, needed(text, header, import_of), origin, False, subject))
    return cases
