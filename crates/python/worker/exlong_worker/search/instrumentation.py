"""Rewrites the project's code as it is imported, so that a run reports where it went and what it compared."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Any

from ..source.syntax import FUNCTIONS, called_name, dotted, is_docstring, words_in
from .external_calls import Effect, EffectFinder
from .values.usage import REGEX_METHODS

OPERATORS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
TEXT_METHODS = {"startswith", "endswith", "partition", "rpartition", "rsplit", "replace"}
TEXT_METHODS |= {"find", "rfind", "index", "count"}
REFUSING = {"abort", "fail", "error", "raise_for_status"}
WATCHED_METHODS = {*REGEX_METHODS, *TEXT_METHODS, "get", "pop"}


@dataclass
class Probe:
    line: int
    kind: str
    """`statement`, `otherwise` (a missing else) or `condition` (one outcome of one)."""
    neighbour: int | None
    """A probe that is reached on the way to this one, or instead of it."""
    words: tuple[str, ...] = ()
    """The names and strings of the condition that decides it."""


def _call(name: str, *arguments: Any) -> ast.expr:
    nodes = [part if isinstance(part, ast.AST) else ast.Constant(part) for part in arguments]
    return ast.Call(ast.Name(f"_exlong_{name}", ast.Load()), nodes, [])  # type: ignore[arg-type]


class EffectMarker(ast.NodeTransformer):
    """Announces each effect in a function before it happens."""

    def __init__(self, tree: ast.Module, module: str, effects: dict[str, Effect]) -> None:
        self.finder = EffectFinder(tree, module, effects)
        self.handlers: list[ast.ExceptHandler] = []
        self.depth = 0

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, (ast.Constant, ast.Name)):
            return node
        effect = self.finder.effect_of(node, self.handlers) if self.depth and isinstance(node, ast.expr) else None
        outer, is_function = self.handlers, isinstance(node, (*FUNCTIONS, ast.Lambda))
        self.handlers = outer + node.handlers if isinstance(node, ast.Try) else outer
        self.depth += is_function
        self.generic_visit(node)
        self.handlers, self.depth = outer, self.depth - is_function
        if not effect or not isinstance(node, ast.expr):
            return node
        return ast.copy_location(ast.BoolOp(ast.Or(), [_call("effect", effect.target, effect.is_optional), node]), node)


class ProbeInserter(ast.NodeTransformer):
    """Adds probes to the functions of the module under test."""

    def __init__(self) -> None:
        self.probes: list[Probe] = []
        self.handling: set[int] = set()
        """The probes in `except` and `finally` blocks."""
        self.raising: set[int] = set()
        """Those of `raise` statements, and of calls that stand for one."""
        self.sites = 0
        self.assigned: dict[str, tuple[str, ...]] = {}
        self.current: int | None = None

    def module(self, node: ast.AST) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, FUNCTIONS):
                self.assigned = {}
                child.body = self._block(child.body, None)
            elif not isinstance(child, ast.expr):
                self.module(child)

    def _probe(self, line: int, kind: str, neighbour: int | None, words: tuple[str, ...] = ()) -> ast.expr:
        self.probes.append(Probe(line, kind, neighbour, words))
        return _call("hit", len(self.probes) - 1)

    def _words(self, node: ast.AST) -> tuple[str, ...]:
        """With those that its variables were made from. A private attribute is mostly named after a parameter."""
        words = [own for word in words_in(node) for own in (word, word.lstrip("_"), *self.assigned.get(word, ()))]
        return tuple(dict.fromkeys(words))

    def _site(self) -> int:
        self.sites += 1
        return self.sites

    def _block(self, body: list[ast.stmt], neighbour: int | None, words: tuple[str, ...] = ()) -> list[ast.stmt]:
        probed: list[ast.stmt] = []
        for node in body:
            if not is_docstring(node) and not isinstance(node, (ast.Global, ast.Nonlocal)):
                probe = self._probe(node.lineno, "statement", neighbour, words)
                probed.append(ast.copy_location(ast.Expr(probe), node))
                neighbour = self.current = len(self.probes) - 1
                is_refusal = isinstance(node, ast.Expr) and called_name(node.value) in REFUSING
                self.raising.update([neighbour] * (isinstance(node, ast.Raise) or is_refusal))
                words = self._statement(node, neighbour)
            probed.append(node)
        return probed

    def _statement(self, node: Any, own: int) -> tuple[str, ...]:
        decider = getattr(node, "test", getattr(node, "iter", None))
        words = self._words(decider) if decider else ()
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            self.assigned[node.targets[0].id] = self._words(node.value)
        if isinstance(node, ast.ClassDef):
            self.module(node)
            return ()
        for name, value in ast.iter_fields(node):
            first = len(self.probes)
            if name == "test":
                node.test = self._condition(value)
            elif name in ("body", "orelse", "finalbody") and value:
                setattr(node, name, self._block(value, own, words))
            elif name == "orelse" and not hasattr(node, "handlers"):
                node.orelse = [ast.copy_location(ast.Expr(self._probe(node.lineno, "otherwise", own, words)), node)]
            elif name in ("handlers", "cases"):
                for clause in value:
                    clause.body = self._block(clause.body, own)
            elif name in ("value", "iter", "exc") and value:
                setattr(node, name, self.visit(value))
            self.handling.update(range(first, len(self.probes)) if name in ("handlers", "finalbody") else ())
        return words

    def _condition(self, node: ast.expr) -> ast.expr:
        # An effect with its announcement is one condition.
        if isinstance(node, ast.BoolOp) and dotted(getattr(node.values[0], "func", node)) != "_exlong_effect":
            node.values = [self._condition(value) for value in node.values]
            return node
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            node.operand = self._condition(node.operand)
            return node
        if isinstance(node, ast.Constant):
            return node
        words, line = self._words(node), node.lineno
        tested = self.visit(node) if isinstance(node, ast.Compare) else _call("truth", line, self.visit(node))
        first = len(self.probes)
        yes, no = self._probe(line, "condition", first + 1, words), self._probe(line, "condition", first, words)
        return ast.copy_location(ast.IfExp(tested, ast.UnaryOp(ast.Not(), yes), no), node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        node.test, node.body, node.orelse = self._condition(node.test), self.visit(node.body), self.visit(node.orelse)
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        node.iter, node.ifs = self.visit(node.iter), [self._condition(test) for test in node.ifs]
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        neighbour, words, line = self.current, words_in(node), getattr(node, "lineno", 0)
        self.generic_visit(node)
        later = [ast.BoolOp(ast.Or(), [self._probe(line, "condition", neighbour, words), v]) for v in node.values[1:]]
        node.values[1:] = later
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        is_table = dotted(node.comparators[0]).isupper() or hasattr(node.comparators[0], "elts")
        self.generic_visit(node)
        kind, sides = type(node.ops[0]), [node.left, *node.comparators]
        if len(sides) == 2 and kind in (ast.In, ast.NotIn):
            found = _call("contains", self._site() if is_table else -1, node.lineno, *sides)
            return ast.copy_location(found if kind is ast.In else ast.UnaryOp(ast.Not(), found), node)
        # The middle of a chain is evaluated twice, which only a name can bear.
        if all(type(part) in OPERATORS for part in node.ops) and all(map(dotted, sides[1:-1])):
            triples = zip(node.ops, sides, sides[1:])
            links = [_call("compare", self._site(), node.lineno, OPERATORS[type(op)], a, b) for op, a, b in triples]
            return ast.copy_location(links[0] if len(links) == 1 else ast.BoolOp(ast.And(), links), node)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load) or isinstance(node.slice, (ast.Slice, ast.Tuple, ast.Starred)):
            return node
        return ast.copy_location(_call("item", node.lineno, node.value, node.slice), node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        is_check = dotted(node.func) in ("isinstance", "issubclass", "hasattr")
        if is_check and len(node.args) == 2 and not any(isinstance(part, ast.Starred) for part in node.args):
            return ast.copy_location(_call("check", node.lineno, node.func, *node.args), node)
        if isinstance(node.func, ast.Attribute) and node.func.attr in WATCHED_METHODS:
            node.func = _call("method", self._site(), node.lineno, node.func.value, node.func.attr)
        return node
