"""Python source as a formatter would leave it: double quotes, and long lines broken at their brackets."""

from __future__ import annotations

import ast
import copy
import re
import textwrap
from collections.abc import Sequence

from .syntax import DEFINITIONS, FUNCTIONS, dotted

# The server sets the project's own.
WIDTH = 88
INDENT = "    "


def quoted(value: str | bytes) -> str:
    text = repr(value)
    prefix, body = ("b", text[1:]) if isinstance(value, bytes) else ("", text)
    if body[0] == "'" and '"' not in body:
        return f'{prefix}"{body[1:-1]}"'
    return text


class _Quotes(ast.NodeTransformer):
    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return ast.Name(quoted(node.value), ast.Load()) if isinstance(node.value, (str, bytes)) else node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        text = ast.unparse(node)
        is_plain = text.startswith("f'") and text.count("'") == 2 and '"' not in text
        return ast.Name(f'f"{text[2:-1]}"', ast.Load()) if is_plain else node


def flat(node: ast.AST) -> str:
    return ast.unparse(_Quotes().visit(copy.deepcopy(node)))


def _operand(node: ast.expr, indent: str, used: int, after: int = 0) -> str:
    is_loose = isinstance(node, (ast.Compare, ast.BoolOp, ast.IfExp, ast.Lambda, ast.NamedExpr, ast.UnaryOp))
    return flat(ast.Attribute(node, "", ast.Load()))[:-1] if is_loose else expression(node, indent, used, after)


def expression(node: ast.expr, indent: str, used: int, after: int = 0) -> str:
    """The expression, on a line of which `used` columns are taken before it and `after` behind it."""
    text = flat(node)
    if used + len(text) + after <= WIDTH:
        return text
    if isinstance(node, ast.Await):
        return f"await {_operand(node.value, indent, used + len('await '), after)}"
    if isinstance(node, ast.Call):
        items: list[tuple[str, ast.expr]] = [("", argument) for argument in node.args]
        items += [(f"{keyword.arg}=" if keyword.arg else "**", keyword.value) for keyword in node.keywords]
        if not items:
            return f"{_operand(node.func, indent, used, 2 + after)}()"
        return _bracketed(f"{_operand(node.func, indent, used)}(", items, ")", indent)
    if isinstance(node, ast.Subscript) and isinstance(node.value, (ast.Call, ast.Subscript)):
        key = text[len(flat(node.value)) :]
        return expression(node.value, indent, used, len(key) + after) + key
    if isinstance(node, ast.Attribute) and isinstance(node.value, (ast.Call, ast.Attribute)):
        return f"{expression(node.value, indent, used, len(node.attr) + 1 + after)}.{node.attr}"
    if isinstance(node, (ast.List, ast.Tuple, ast.Set)) and node.elts:
        return _bracketed(text[0], [("", item) for item in node.elts], text[-1], indent, joined=False)
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Tuple) and dotted(node.value):
        return _bracketed(f"{flat(node.value)}[", [("", item) for item in node.slice.elts], "]", indent)
    if isinstance(node, ast.Dict) and node.keys:
        pairs = [(f"{flat(key)}: " if key else "**", value) for key, value in zip(node.keys, node.values)]
        return _bracketed("{", pairs, "}", indent, joined=False)
    if isinstance(node, ast.Compare) and len(node.ops) == 1:
        sign = flat(ast.Compare(ast.Name("", ast.Load()), node.ops, [ast.Name("", ast.Load())]))
        left = _operand(node.left, indent, used, len(sign) + 1)
        column = len(left.rpartition("\n")[2]) + (0 if "\n" in left else used)
        return left + sign + _operand(node.comparators[0], indent, column + len(sign), after)
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and len(text) > 12:
        return "(\n" + "".join(f"{indent}{INDENT}{part}\n" for part in _pieces(node.value, indent)) + f"{indent})"
    return text


def _pieces(value: str, indent: str) -> list[str]:
    """A long string as several literals, broken after line ends and spaces."""
    room, pieces = max(WIDTH - len(indent) - len(INDENT), 30), [""]
    for word in re.findall(r"[^ \n]{1,50} ?\n*|[ \n]", value):
        if pieces[-1] and (len(quoted(pieces[-1] + word)) > room or pieces[-1].endswith("\n")):
            pieces.append("")
        pieces[-1] += word
    return [quoted(piece) for piece in pieces]


def _bracketed(start: str, items: Sequence[tuple[str, ast.expr]], end: str, indent: str, joined: bool = True) -> str:
    inner = indent + INDENT
    line = ", ".join(label + flat(value) for label, value in items)
    if joined and len(inner) + len(line) <= WIDTH:
        return f"{start}\n{inner}{line}\n{indent}{end}"
    lines = [f"{inner}{label}{expression(value, inner, len(inner) + len(label), 1)},\n" for label, value in items]
    return f"{start}\n{''.join(lines)}{indent}{end}"


def statement(node: ast.stmt, indent: str = "", comment: str = "") -> str:
    """With no final line end. `comment` opens a function's body."""
    inner = indent + INDENT
    if isinstance(node, (*DEFINITIONS, ast.With, ast.AsyncWith)):
        bare = copy.copy(node)
        bare.body = [ast.Pass()]
        decorators = getattr(node, "decorator_list", [])
        bare.decorator_list = []  # type: ignore[union-attr]
        lines = [f"{indent}@{expression(decorator, indent, len(indent) + 1)}" for decorator in decorators]
        header = flat(bare).strip().rpartition("\n")[0]
        if len(indent + header) > WIDTH:
            header = _broken_header(node, header, indent)
        start = f"{inner}# "
        lines += [indent + header, *textwrap.wrap(comment, WIDTH, initial_indent=start, subsequent_indent=start)]
        for previous, child in zip([None, *node.body], node.body):
            is_apart = previous and (isinstance(child, DEFINITIONS) or isinstance(previous, DEFINITIONS))
            lines += [*[""] * bool(is_apart), statement(child, inner)]
        return "\n".join(lines)
    if isinstance(node, ast.Assert) and not node.msg:
        return f"{indent}assert {expression(node.test, indent, len(indent) + 7)}"
    if isinstance(node, ast.Expr) and re.fullmatch(r'"[^"\\]+"', text := flat(node.value)):
        return f'{indent}""{text}""'
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Yield):
        value = node.value.value
        return f"{indent}yield" + (f" {expression(value, indent, len(indent) + 6)}" if value else "")
    if isinstance(node, ast.Expr):
        return indent + expression(node.value, indent, len(indent))
    if isinstance(node, ast.Assign):
        start = indent + "".join(f"{flat(target)} = " for target in node.targets)
        return start + expression(node.value, indent, len(start))
    return "\n".join(line and indent + line for line in flat(node).strip().split("\n"))


def _broken_header(node: ast.stmt, header: str, indent: str) -> str:
    if isinstance(node, FUNCTIONS) and not node.returns and node.args.args:
        parameters = flat(node.args) + "," * (len(node.args.args) == 1)
        return f"{header.partition('(')[0]}(\n{indent}{INDENT}{parameters}\n{indent}):"
    if isinstance(node, ast.With) and len(node.items) == 1:
        item = node.items[0]
        name = f" as {flat(item.optional_vars)}" if item.optional_vars else ""
        return f"with {expression(item.context_expr, indent, len(indent) + 5, len(name) + 1)}{name}:"
    return header
