"""Makes one test of those that differ only in values."""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence
from typing import Any

from ..generate.case import Case
from ..source.printer import flat
from ..source.syntax import Function, called_name, dotted, free_names, names_in, snake_case, tables_of, unused_name
from .behaviour import mocked_call

HOLE = "__value__"
# By function, what its arguments are.
LABELS = {
    "approx": "expected",
    "invoke": "arguments",
    "write_text": "content",
    "array": "values",
    "Series": "values",
    "DataFrame": "columns",
}
# Values made with these can be built while pytest collects, without running the project's code.
VALUE_MAKERS = {"datetime", "decimal", "uuid", "ipaddress", "fractions", "float", "set", "frozenset", "bytearray"}
VALUE_MAKERS |= {"int", "str", "bool", "list", "dict", "tuple", "bytes", "len"}


def is_value(node: ast.AST) -> bool:
    if not isinstance(node, (ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.UnaryOp, ast.Call, ast.Lambda)):
        return False
    return isinstance(getattr(node, "ctx", ast.Load()), ast.Load) and free_names(ast.unparse(node)) <= VALUE_MAKERS


def _skeleton(function: Function) -> str:
    """The same for tests that only name their variables differently."""
    function = copy.deepcopy(function)
    names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
    stored = list(dict.fromkeys(node.id for node in names if isinstance(node.ctx, ast.Store)))
    for node in names:
        node.id = str(stored.index(node.id)) if node.id in stored else node.id
    return ast.dump(function)


class Template:
    """A test with holes for its arguments, assigned values and expectations."""

    def __init__(self, case: Case) -> None:
        self.case, self.function = case, case.tree()
        self.function.name = "test"
        self.values: list[ast.expr] = []
        self.labels: list[str] = []
        self.holes: list[ast.Name] = []
        if not any(tables_of(self.function)):
            for statement in self.function.body:
                self._visit(statement)
        self.key = (_skeleton(self.function), case.subject, case.after, case.effect)

    def _hole(self, node: ast.expr, label: str) -> ast.expr:
        if not is_value(node):
            self._visit(node)
            return node
        self.values.append(node)
        self.labels.append(label or self.case.labels.get(flat(node), "value"))
        self.holes.append(ast.Name(HOLE, ast.Load()))
        return self.holes[-1]

    def _visit(self, node: ast.AST) -> None:
        if isinstance(node, ast.Call) and dotted(node.func) == "monkeypatch.setattr":
            node.args[-1] = self._hole(node.args[-1], "replacement")
        elif isinstance(node, ast.Call):
            self._visit(node.func)
            label = LABELS.get(called_name(node), "")
            label = (
                "path" if node.args and flat(node.args[0]).startswith('"/') and "client" in flat(node.func) else label
            )
            node.args = [self._hole(argument, label) for argument in node.args]
            for keyword in node.keywords:
                keyword.value = self._hole(keyword.value, keyword.arg or "options")
        elif isinstance(node, ast.Assign):
            mocked = mocked_call(node)
            label = f"{mocked}_result" if mocked else f"initial_{flat(node.targets[0])}"
            node.value = self._hole(node.value, snake_case(label))
        elif isinstance(node, ast.Compare) and getattr(node.left, "attr", "") in ("status_code", "exit_code"):
            # A success and a refusal are two tests.
            self._visit(node.left)
        elif isinstance(node, ast.Compare) and len(node.ops) == 1:
            node.left = self._hole(node.left, "text" * isinstance(node.ops[0], ast.In))
            is_message = flat(node.left).startswith("str(error")
            detail = getattr(node.left, "attr", "")
            label = "message" if is_message else f"expected_{detail}" if detail else "expected"
            node.comparators = [self._hole(node.comparators[0], label)]
        elif not isinstance(node, (ast.Lambda, ast.ClassDef, ast.JoinedStr)):
            for child in ast.iter_child_nodes(node):
                self._visit(child)


def grouped(cases: Sequence[Case]) -> list[list[Case]]:
    groups: dict[Any, list[Case]] = {}
    for case in cases:
        groups.setdefault(case if case.is_repeated else Template(case).key, []).append(case)
    return list(groups.values())


def merged(cases: Sequence[Case], ids: Sequence[str]) -> Function:
    """One function for cases of one group, with a row for each."""
    templates = [Template(case) for case in cases]
    if len({tuple(map(flat, template.values)) for template in templates}) == 1:
        return cases[0].tree()
    first = templates[0]
    parameters = {part.arg for part in first.function.args.args}
    taken = names_in(first.function) | parameters | VALUE_MAKERS | {"request", "pytest"}
    names: dict[tuple[str, ...], str] = {}
    columns, constants = [], {}
    for index, hole in enumerate(first.holes):
        column = tuple(flat(template.values[index]) for template in templates)
        if len(set(column)) == 1:
            constants[hole] = first.values[index]
            continue
        # An expectation that happens to equal an argument is still a column of its own.
        key = (*column, first.labels[index])
        if key not in names:
            labels = (own.labels[index].strip("_*") or "value" for own in templates)
            label = max(labels, key=lambda name: name != "value")
            names[key] = unused_name(f"other_{label}" if label in names.values() else label, taken)
            taken.add(names[key])
            columns.append(index)
        hole.id = names[key]

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.AST:
            return constants.get(node, node)

    function = Filler().visit(first.function)
    rows: list[ast.expr] = []
    for template, name in zip(templates, ids):
        values = [copy.deepcopy(template.values[index]) for index in columns]
        plain = values[0] if len(values) == 1 else ast.Tuple(values, ast.Load())
        rows.append(_call("pytest.param", values, [ast.keyword("id", ast.Constant(name))]) if name else plain)
    listed = ast.Constant(", ".join(names.values()))
    function.decorator_list.append(_call("pytest.mark.parametrize", [listed, ast.List(rows, ast.Load())], []))
    function.args.args += [ast.arg(name) for name in names.values()]
    return ast.fix_missing_locations(function)


def _call(name: str, arguments: list[Any], keywords: list[ast.keyword]) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), arguments, keywords)
