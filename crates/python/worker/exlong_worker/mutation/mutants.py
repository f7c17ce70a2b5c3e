"""Small changes to a module, made in memory."""

from __future__ import annotations
import __future__

import ast
import contextlib
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

from ..source.module import Module
from ..source.syntax import FUNCTIONS, Function, dotted, is_docstring

SWAPS = {ast.Lt: ast.LtE, ast.Gt: ast.GtE, ast.Eq: ast.NotEq, ast.Is: ast.IsNot, ast.In: ast.NotIn}
COMPARISONS = {**SWAPS, **{new: old for old, new in SWAPS.items()}}
ARITHMETIC = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Div,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Div,
    ast.Mod: ast.FloorDiv,
    ast.Pow: ast.Mult,
    ast.BitOr: ast.BitAnd,
    ast.BitAnd: ast.BitOr,
    ast.BitXor: ast.BitAnd,
    ast.LShift: ast.RShift,
    ast.RShift: ast.LShift,
}
# These say nothing about behaviour.
UNMUTATED_FIELDS = {"annotation", "returns", "type_params", "pattern", "format_spec"}
UNMUTATED_CALLS = {"TypeVar", "NewType", "ParamSpec"}
# Any use would notice the loss of these, or none.
UNMUTATED_DECORATORS = {"property", "setter", "deleter", "cached_property", "classmethod", "staticmethod", "dataclass"}
UNMUTATED_DECORATORS |= {"contextmanager", "asynccontextmanager", "wraps", "overload", "abstractmethod", "final"}
UNMUTATED_DECORATORS |= {"override", "cache", "lru_cache"}


@dataclass
class Mutant:
    number: int
    kind: str
    line: int
    statement: int
    """The first line of the statement that holds it."""
    original: ast.AST
    replacement: ast.AST
    place: tuple[ast.AST, str, int | None]
    owners: tuple[ast.ClassDef | Function, ...]
    """The classes around it, then the outermost function whose body holds it. Empty if importing runs it."""

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        self._put(self.replacement)
        try:
            yield
        finally:
            self._put(self.original)

    def _put(self, node: ast.AST) -> None:
        parent, name, index = self.place
        if index is None:
            setattr(parent, name, node)
        else:
            getattr(parent, name)[index] = node

    def module_code(self, module: Module) -> CodeType:
        with self.applied():
            return compile(module.tree, str(module.path), "exec", dont_inherit=True)

    def function_code(self, module: Module) -> CodeType:
        """Only its function, within empty copies of its classes, which compiles much faster."""
        node: ast.stmt = self.owners[-1]
        for owner in reversed(self.owners[:-1]):
            node, inner = copy.copy(owner), node
            node.body = [inner]
        is_postponed = any(getattr(part, "module", "") == "__future__" for part in module.tree.body[:3])
        flags = __future__.annotations.compiler_flag * is_postponed
        with self.applied():
            return compile(ast.Module([node], []), str(module.path), "exec", flags, dont_inherit=True)

    def describe(self) -> dict[str, Any]:
        before, after = (" ".join(ast.unparse(node).split())[:160] for node in (self.original, self.replacement))
        return {"line": self.line, "kind": self.kind, "before": before, "after": after}


def mutants_of(module: Module) -> list[Mutant]:
    found: list[Mutant] = []

    def visit(parent: ast.AST, classes: tuple[Any, ...], owners: tuple[Any, ...], line: int, bound: set[str]) -> None:
        for name, value in ast.iter_fields(parent):
            inner, known = owners, bound
            if isinstance(parent, FUNCTIONS) and name == "body":
                inner = owners or (*classes, parent)
                known = {part.arg for part in ast.walk(parent.args) if isinstance(part, ast.arg)}
            for index, node in enumerate(value) if isinstance(value, list) else [(None, value)]:
                if not isinstance(node, ast.AST) or name in UNMUTATED_FIELDS or _is_inert(node, parent, index):
                    continue
                statement = node.lineno if isinstance(node, (ast.stmt, ast.excepthandler)) else line
                for kind, new in _changes(node, name, bool(inner), known):
                    at = getattr(node, "lineno", line)
                    if "no mutate" not in module.lines[at - 1]:
                        ast.fix_missing_locations(ast.copy_location(new, node))
                        found.append(Mutant(len(found), kind, at, statement, node, new, (parent, name, index), inner))
                visit(node, (*classes, node) if isinstance(node, ast.ClassDef) else classes, inner, statement, known)
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    known.add(node.id)

    visit(module.tree, (), (), 0, set())
    return found


def _is_inert(node: ast.AST, parent: ast.AST, index: int | None) -> bool:
    if isinstance(node, ast.Assign):
        return dotted(node.targets[0]).startswith("__")
    if isinstance(node, ast.Call):
        return dotted(node.func).rpartition(".")[2] in UNMUTATED_CALLS
    if isinstance(parent, ast.Call) and dotted(parent.func) in ("cast", "typing.cast"):
        return index == 0
    if isinstance(node, ast.Compare):
        return dotted(node.left) == "__name__"
    return is_docstring(node) or (isinstance(parent, ast.JoinedStr) and isinstance(node, ast.Constant))


def _changed(node: ast.AST, **fields: Any) -> ast.AST:
    node = copy.copy(node)
    node.__dict__.update(fields)
    return node


def _changes(node: ast.AST, role: str, in_function: bool, bound: set[str]) -> Iterator[tuple[str, ast.AST]]:
    if role == "decorator_list":
        if dotted(getattr(node, "func", node)).rpartition(".")[2] not in UNMUTATED_DECORATORS:
            yield "dropped decorator", ast.parse("lambda f: f", mode="eval").body
    elif isinstance(node, ast.Compare):
        for index, operator in enumerate(node.ops):
            changed = [*node.ops[:index], COMPARISONS[type(operator)](), *node.ops[index + 1 :]]
            yield "comparison", _changed(node, ops=changed)
    elif isinstance(node, (ast.BinOp, ast.AugAssign)) and type(node.op) in ARITHMETIC:
        yield "arithmetic", _changed(node, op=ARITHMETIC[type(node.op)]())
    elif isinstance(node, ast.BoolOp):
        yield "boolean", _changed(node, op=ast.Or() if isinstance(node.op, ast.And) else ast.And())
    elif isinstance(node, ast.UnaryOp) and not isinstance(node.op, ast.UAdd):
        yield "boolean" if isinstance(node.op, ast.Not) else "arithmetic", copy.copy(node.operand)
    elif isinstance(node, ast.Constant):
        if isinstance(node.value, bool):
            yield "boolean", ast.Constant(not node.value)
        elif isinstance(node.value, (int, float)):
            yield "constant", ast.Constant(node.value + 1)
        elif isinstance(node.value, str):
            yield "constant", ast.Constant(f"XX{node.value}XX")
        elif isinstance(node.value, bytes):
            yield "constant", ast.Constant(b"XX" + node.value + b"XX")
    elif role == "test" and isinstance(node, ast.expr) and not dotted(node).endswith("TYPE_CHECKING"):
        yield "boolean", ast.UnaryOp(ast.Not(), node)
    elif isinstance(node, ast.Return) and node.value and getattr(node.value, "value", 0) is not None:
        yield "return", ast.Return(ast.Constant(None))
    if in_function and _is_droppable(node, bound):
        yield "dropped statement", ast.Pass()


def _is_droppable(node: ast.AST, bound: set[str]) -> bool:
    """Dropping a name's first assignment only gives a NameError, which any test would notice."""
    if isinstance(node, (ast.Assign, ast.AnnAssign)):
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        is_stored = isinstance(target, (ast.Attribute, ast.Subscript)) or dotted(target) in bound
        return is_stored and node.value is not None
    return isinstance(node, (ast.Expr, ast.AugAssign, ast.Raise, ast.Delete, ast.Break, ast.Continue))
