"""What a test asserts, in words."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..source.printer import flat
from ..source.syntax import called_name, dotted, tables_of

MAX_VALUE = 28
MAX_MESSAGE = 7
EMPTY = {"[]": "empty list", "{}": "empty dict", '""': "empty text"}
METHODS = ("get", "post", "put", "patch", "delete")
CONSUMERS = {"list": "Yields", "collected": "Yields", "itertools.islice": "", "asyncio.run": ""}


@dataclass(frozen=True)
class Behaviour:
    verb: str
    detail: str
    words: str = ""
    """For a name."""
    returned: str = ""
    """For a name that has no condition to give."""
    method: str = ""
    """Of a request."""


def _expected(node: ast.expr, function: ast.AST, assigned: dict[str, ast.expr]) -> list[ast.expr]:
    """The value that the expression stands for, in each row."""
    if isinstance(node, ast.Call) and dotted(node.func) == "pytest.approx" and node.args:
        node = node.args[0]
    for names, rows in tables_of(function):
        if dotted(node) in names and rows and all(len(cells) == len(names) for cells in rows):
            return [cells[names.index(dotted(node))] for cells in rows]
    return [assigned.get(dotted(node), node)]


def _kind(node: ast.expr) -> str:
    if isinstance(node, ast.Constant):
        return {str: "a string", bytes: "bytes", int: "an int", float: "a float"}.get(type(node.value), flat(node))
    if isinstance(node, ast.UnaryOp):
        return _kind(node.operand)
    if isinstance(node, (ast.List, ast.Dict, ast.Tuple, ast.Set)):
        return f"a {type(node).__name__.lower()}"
    maker = dotted(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""
    is_class = maker[:1].isupper() or flat(node).startswith(("datetime.", "set(", "frozenset(", "range("))
    return _an(maker) if maker and is_class else f"`{flat(node)}`" if len(flat(node)) <= MAX_VALUE else "a value"


def _value_phrase(values: Sequence[ast.expr], is_yielded: bool) -> str:
    """The values themselves if they are short, and else what kind they are."""
    texts = list(dict.fromkeys(map(flat, values)))
    if len(texts) <= 2 and len("".join(texts)) <= MAX_VALUE:
        return "nothing" if is_yielded and texts == ["[]"] else " or ".join(texts)
    kinds = list(dict.fromkeys(map(_kind, values)))
    sizes = {len(getattr(value, "elts", getattr(value, "keys", []))) for value in values}
    are_items = is_yielded and all(isinstance(value, ast.List) for value in values)
    if len(kinds) == 1 and len(sizes) == 1 and min(sizes):
        return f"{kinds[0]} of " * (not are_items) + f"{min(sizes)} item{'s' * (min(sizes) > 1)}"
    return "each row's items" if are_items else " or ".join(kinds) if len(kinds) <= 2 else "values of several types"


def _an(kind: str) -> str:
    return f"{'an' if kind[0] in 'AEIOaeio' and kind[:3] != 'One' else 'a'} {kind}"


def short_name(subject: str) -> str:
    """The name by which it is called."""
    return subject.removesuffix(".__init__").rpartition(".")[2]


def _status(codes: list[str], request: Any, function: ast.AST) -> Behaviour:
    method = next((name for own in ast.walk(request) if (name := called_name(own)) in METHODS), "")
    words = f"returns {' or '.join(codes)}" if len(codes) < 3 else "responds"
    if all(code.startswith("3") for code in codes):
        words = "redirects" + " to login" * bool(re.search(r'"Location"\] == f?"[^"?]*log-?in', flat(function)))
    return Behaviour("Answers", f"{method.upper()} with {' or '.join(codes)}".strip(), words, method=method)


def _exit(codes: list[str]) -> Behaviour:
    return Behaviour("Exits", f"with {' or '.join(codes)}", "command" + " fails" * ("0" not in codes))


def message_in(function: ast.AST) -> str:
    """The first words of a message that it expects, without markup and quoted values."""
    tests = [node.test for node in ast.walk(function) if isinstance(node, ast.Assert)]
    texts = [own.value for test in tests for own in ast.walk(test) if isinstance(own, ast.Constant)]
    for text in (own for own in texts if isinstance(own, str) and not own.startswith(("<title", "<h1"))):
        sentence = re.split(r"[.:,!\n]", re.sub(r"""<[^>]*>|'[^']*'|"[^"]*"|^Error: """, "", text).strip())[0]
        if 1 < len(sentence.split()) <= MAX_MESSAGE:
            return sentence
    return ""


def behaviour_of(function: ast.AST, subject: str) -> Behaviour:
    """Claims that the subject returns something only where the assertion is about its call."""
    for node in ast.walk(function):
        name = dotted(node.func) if isinstance(node, ast.Call) and node.args else ""
        if isinstance(node, ast.Call) and name in ("pytest.raises", "pytest.warns"):
            verb, kind = name.removeprefix("pytest."), flat(node.args[0]).rpartition(".")[2]
            return Behaviour(verb.title(), kind, "exits" if kind == "SystemExit" else f"{verb} {kind}")
    last = short_name(subject)
    assigned = {dotted(node.targets[0]): node.value for node in ast.walk(function) if isinstance(node, ast.Assign)}

    def verb_for(node: ast.expr) -> str:
        node = assigned.get(dotted(node), node)
        node = node.value if isinstance(node, ast.Await) else node
        if called_name(node) in ("tolist", "model_dump") and verb_for(node.func.value):  # type: ignore[attr-defined]
            return "Returns"
        callee = node.func if isinstance(node, ast.Call) else node
        if getattr(callee, "attr", dotted(callee)) == last:
            return "Builds" if subject.endswith(".__init__") else "Returns"
        if isinstance(node, ast.Call) and node.args and dotted(callee) in CONSUMERS and verb_for(node.args[0]):
            return CONSUMERS[dotted(callee)] or verb_for(node.args[0])
        if last in ("__eq__", "__ne__") and not isinstance(node, ast.Compare):
            return ""
        return "Gives" if last.endswith("__") and last != "__init__" and not isinstance(node, ast.Attribute) else ""

    tests = [node.test for node in ast.walk(function) if isinstance(node, ast.Assert)]
    for test in tests:
        if isinstance(test, ast.Compare) and getattr(test.left, "attr", "") in ("status_code", "exit_code"):
            request = assigned.get(dotted(test.left.value), test.left.value)  # type: ignore[attr-defined]
            codes = list(dict.fromkeys(map(flat, _expected(test.comparators[0], function, assigned))))
            return _status(codes, request, function) if "status" in flat(test.left) else _exit(codes)
        if isinstance(test, ast.Call) and dotted(test.func) == "isinstance" and verb_for(test.args[0]):
            kind, verb = flat(test.args[1]).rpartition(".")[2], verb_for(test.args[0])
            return Behaviour(verb, _an(kind), returned=kind * (verb == "Returns"))
        if isinstance(test, ast.Call) and isinstance(test.func, ast.Attribute) and test.func.attr == "startswith":
            verb, start = verb_for(test.func.value), ", ".join(map(flat, test.args))
            if verb:
                return Behaviour(verb, f"text that starts {f'with {start}' if len(start) <= MAX_VALUE else 'as shown'}")
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Eq, ast.Is)) and verb_for(test.left):
            verb = verb_for(test.left)
            value = _value_phrase(_expected(test.comparators[0], function, assigned), verb == "Yields")
            returned = EMPTY.get(value, value * (value in ("None", "True", "False")))
            return Behaviour(verb, value, returned=returned * (verb != "Builds"))
    checked = [flat(test.left) for test in tests if isinstance(test, ast.Compare)]
    searches = [node for node in ast.walk(function) if isinstance(node, ast.Call) and called_name(node) == "search"]
    if searches and last in flat(searches[0].func) and any(".group()" in text for text in checked):
        return Behaviour("Finds", "a match", "matches")
    if any("capsys" in text for text in checked):
        return Behaviour("Prints", "to stdout", "prints")
    shown = [f"`{text}`" for text in checked if len(text) <= MAX_VALUE and text != "result"]
    return Behaviour("Checks", shown[0] if shown else "the outcome")


def mocked_call(assignment: ast.Assign) -> str:
    """The function whose mock it gives a `return_value`, or nothing."""
    *owners, last = dotted(assignment.targets[0]).split(".")
    return owners[-1] if owners and last == "return_value" else ""
