"""Which id a new row gets is the database's affair, so an expected value names the step that gave it."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from typing import Any

from ..source.printer import flat
from .values.references import singular

KEY = re.compile(r"(?:(\w+)_)?(?:id|pk)")
MENTION = re.compile(r"([A-Za-z]+)\W{1,2}(?:id )?(\d+)\b")


def ids_in(variables: Mapping[str, Any]) -> dict[str, tuple[str, int]]:
    """By the kind of row, an expression for its id, and the id."""
    found = {}
    for name, value in variables.items():
        if type(value) is int and (key := KEY.fullmatch(name)):
            found[singular(key[1] or "")] = name, value
        elif hasattr(type(value), "__mapper__") and (known := vars(value)["_sa_instance_state"].identity):
            found.update({singular(name): (f"{name}.id", known[0])} if hasattr(type(value), "id") else {})
    return found


def without_new_ids(fact: str, resource: str, ids: Mapping[str, tuple[str, int]], given: str) -> str | None:
    """`resource` is what the answer is about. An id that the test has `given` itself stays."""

    def named(node: ast.expr, kind: str) -> ast.expr:
        if not isinstance(node, ast.Constant) or type(node.value) is not int:
            return node
        expression, value = ids.get(kind, ("", None))
        if value != node.value and re.search(rf"(?<![\w.]){node.value}\b", given):
            return node
        return ast.parse(expression if value == node.value else "mock.ANY", mode="eval").body

    def in_text(text: str) -> ast.expr | None:
        for found in MENTION.finditer(text):
            expression, value = ids.get(singular(found[1]), ("", None))
            if value == int(found[2]):
                hole = ast.FormattedValue(ast.parse(expression, mode="eval").body, -1, None)
                return ast.JoinedStr([ast.Constant(text[: found.start(2)]), hole, ast.Constant(text[found.end() :])])
        return None

    def visit(node: ast.expr, key: str, kind: str) -> ast.expr:
        if (found := KEY.fullmatch(key)) and isinstance(node, ast.Constant):
            return named(node, singular(found[1] or kind))
        if isinstance(node, ast.Dict):
            inner = singular(key) if key not in ("", "data", "items", "results") else kind
            node.values = [visit(own, str(getattr(k, "value", "")), inner) for k, own in zip(node.keys, node.values)]
        elif isinstance(node, ast.List):
            node.elts = [visit(own, key, kind) for own in node.elts]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            return in_text(node.value) or node
        return node

    tree = ast.parse(fact, mode="eval").body
    if not (isinstance(tree, ast.Compare) and isinstance(tree.ops[0], ast.Eq)):
        return fact
    before, (*_, outer, last) = flat(tree), ["", "", *re.findall(r"""\["(\w+)"\]""", flat(tree.left))]
    tree.comparators = [visit(tree.comparators[0], last, singular(outer) or resource)]
    return None if flat(tree.comparators[0]) == "mock.ANY" else fact if flat(tree) == before else flat(tree)


def with_any_id(fact: str, given: str) -> str | None:
    """For a redirect to a row that the action has created, a pattern of the address."""
    found = re.fullmatch(r'(\w+\.headers\["Location"\]) == "([\w/-]*/)(\d+)([\w/-]*)"', fact)
    is_new = found and not re.search(rf"(?<![\w.]){found[3]}\b", given)
    return f're.fullmatch("{found[2]}[0-9]+{found[4]}", {found[1]})' if found and is_new else None
