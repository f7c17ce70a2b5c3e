"""What a function's body reveals about the values that it is given."""

from __future__ import annotations

import ast
import builtins
import contextlib
import inspect
import re
from collections.abc import Iterable
from typing import Any, Callable, Optional

from ...source.syntax import FUNCTIONS, Function, called_name, dotted, first_line, is_docstring, names_in

MAX_LINKED = 30
KEY = re.compile(r"(\w+)_(id|pk|uuid|slug)")
EMPTY = inspect.Parameter.empty
# These give back something much like their argument.
PRESERVING = {"list", "tuple", "set", "frozenset", "sorted", "reversed", "iter"}
PRESERVING |= {"copy", "deepcopy", "cleandoc", "dedent"}
PRESERVING_METHODS = {"strip", "lstrip", "rstrip", "lower", "upper", "casefold", "copy", "replace", "expandtabs"}
GUESSES = {
    **dict.fromkeys(["int", "float", "range", "abs", "round", "divmod", "sqrt", "floor", "ceil", "sleep"], "number"),
    **dict.fromkeys(["len", "sum", "min", "max", "any", "all", "enumerate", "zip", "join", "list", "sorted"], "items"),
    **dict.fromkeys(["open", "Path", "exists", "isfile", "isdir", "listdir", "makedirs", "remove", "walk"], "path"),
    **dict.fromkeys(["issubclass", "get_origin", "get_args"], "type"),
    **dict.fromkeys(["fields", "is_dataclass", "asdict", "get_type_hints"], "record"),
    **{"loads": "json", "urlparse": "url", "urlsplit": "url", "fromisoformat": "datetime", "compile": "pattern"},
    **{"UUID": "uuid", "ip_address": "ip", "Decimal": "number", "b64decode": "base64", "dict": "mapping"},
}
BY_COLUMN = {
    "groupby",
    "sort_values",
    "set_index",
    "merge",
    "pivot",
    "pivot_table",
    "drop",
    "drop_duplicates",
    "dropna",
}
COLUMN_KEYWORDS = {"by", "on", "subset", "columns", "index", "values"}
REGEX_METHODS = {"match", "search", "fullmatch", "findall", "finditer", "split", "sub", "subn"}


class Shape:
    def __init__(self, name: str = "", tokens: Iterable[str] = ()) -> None:
        self.name = name
        self.annotation: Any = EMPTY
        self.constants: list[Any] = []
        self.types: list[Any] = []
        """Those that the code checks for."""
        self.guesses: list[str] = []
        self.patterns: list[re.Pattern[Any]] = []
        self.tokens = list(tokens)
        self.parts: dict[tuple[str, Any], Shape] = {}
        """By `("attribute", name)`, `("key", key)`, or `item`, `result` or `parsed` with `None`."""
        self.arity: int | None = None
        self.is_awaited = False
        self.is_tested = False
        self.is_checked = False
        """Whether the code asks what class it has."""
        self.named_arguments: list[str] = []
        """The strings that it is called with, which may name columns."""
        self.is_field = False
        """Whether it is a field of a request, a command or a row, for which a person would pick a lifelike value."""
        self.is_update = False
        """Whether it replaces a stored value, which shows only if it differs."""
        self.refers_to: tuple[str, ...] = ()
        """The kinds of thing of which it may be the key, such as `post`."""
        if key := KEY.fullmatch(name):
            self.refers_to = (key[1],)
        self.links: list[Callable[[], Shape | None]] = []
        """What it is passed on as."""
        self._merged: Shape | None = None

    def part(self, kind: str, name: Any = None) -> Shape:
        if (kind, name) not in self.parts:
            label = name if isinstance(name, str) else self.name.removesuffix("s") if kind == "item" else ""
            self.parts[kind, name] = Shape(label, self.tokens)
        return self.parts[kind, name]

    def known(self, kind: str, name: Any = None) -> Shape:
        """Like `part`, but asking leaves no evidence."""
        found = self.merged().parts.get((kind, name))
        return found or Shape(name if isinstance(name, str) else "", self.tokens)

    def names(self, kind: str) -> list[Any]:
        return [name for own, name in self.parts if own == kind]

    def is_flag(self) -> bool:
        """Whether the code only asks if it is true."""
        whole = self.merged()
        is_plain = not (whole.parts or whole.guesses or whole.patterns) and set(map(type, whole.constants)) <= {bool}
        return is_plain and all(kind is bool for kind in whole.types) and bool(whole.is_tested or whole.types)

    def link(self, other: Shape | None) -> None:
        if other and other is not self:
            self.links.append(lambda: other)

    def typed(self, annotation: Any) -> Shape:
        shape = Shape(self.name, self.tokens)
        shape.annotation = annotation
        shape.link(self)
        return shape

    def merged(self) -> Shape:
        """With all that is known of the places that it is passed on to."""
        if self._merged:
            return self._merged
        related = [self]
        for shape in related:
            for other in (link() for link in shape.links if len(related) < MAX_LINKED):
                related += [other] if other and other not in related else []
        whole = self._merged = Shape(self.name, dict.fromkeys(token for shape in related for token in shape.tokens))
        whole._merged, whole.annotation = whole, self.annotation
        whole.is_field, whole.refers_to, whole.is_update = self.is_field, self.refers_to, self.is_update
        for shape in related:
            whole.constants += shape.constants
            whole.types += shape.types + [shape.annotation] * (shape is not self and shape.annotation is not EMPTY)
            whole.guesses += shape.guesses
            whole.patterns += shape.patterns
            whole.arity = shape.arity if whole.arity is None else whole.arity
            whole.is_awaited |= shape.is_awaited
            whole.is_tested |= shape.is_tested
            whole.is_checked |= shape.is_checked
            whole.named_arguments += shape.named_arguments
            for (kind, name), part in shape.parts.items():
                whole.part(kind, name).link(part)
        return whole


# Given a function and an argument's position or keyword, the parameter's shape.
ParameterOf = Callable[[Any, Any], Optional[Shape]]


def tokens_in(node: ast.AST) -> list[str]:
    """Short string constants, apart from documentation and messages."""
    found, waiting = [], [node]
    for part in waiting:
        if isinstance(part, ast.Constant) and isinstance(part.value, str) and 0 < len(part.value) <= 24:
            found.append(part.value)
        elif not is_docstring(part) and not isinstance(part, (ast.Raise, ast.arg)):
            is_export = isinstance(part, ast.Assign) and dotted(part.targets[0]) == "__all__"
            waiting += [] if is_export else ast.iter_child_nodes(part)
    return list(dict.fromkeys(found))


class UsageAnalysis:
    """The shapes of the parameters, and of the results of calls, in one module."""

    def __init__(self, tree: ast.Module, namespace: dict[str, Any], parameter_of: ParameterOf) -> None:
        self.namespace, self.parameter_of = namespace, parameter_of
        self.parameters: dict[int, dict[str, Shape]] = {}
        """By the function's first line."""
        self.results: dict[tuple[int, int], Shape] = {}
        """By where the call ends."""
        self.requests: dict[int, Shape] = {}
        """By the first line of a function that reads a web framework's `request`."""
        self.parsed_arguments: list[Shape] = []
        """The results of `parse_args`."""
        self.instances: dict[str, Shape] = {}
        self.variables: dict[str, Shape] = {}
        self.tokens: list[str] = []
        self.owner: Any = None
        self._definitions(tree, None)

    def _definitions(self, node: ast.AST, instance: Shape | None) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.ClassDef):
                outer, self.owner = self.owner, self.namespace.get(child.name)
                self._definitions(child, self.instances.setdefault(child.name, Shape()))
                self.owner = outer
            elif isinstance(child, FUNCTIONS):
                self.variables, self.tokens = {}, tokens_in(child)
                self._function(child, instance)
            elif not isinstance(child, ast.expr):
                self._definitions(child, instance)

    def _function(self, function: Function, instance: Shape | None) -> None:
        names = [part.arg for part in ast.walk(function.args) if isinstance(part, ast.arg)]
        own = self.parameters[first_line(function)] = {name: Shape(name, self.tokens) for name in names}
        outer = self.variables
        self.variables = {**outer, **own, **({"self": instance} if instance and "self" in names else {})}
        # A global `request` is a proxy, through which each function reads another request.
        if "request" in own or ("request" in names_in(function) and "request" not in self.namespace):
            self.variables["request"] = self.requests[first_line(function)] = own.get("request") or Shape(
                "request", self.tokens
            )
        for statement in function.body:
            self._visit(statement)
        self.variables = outer

    def _value(self, node: ast.AST) -> Any:
        """What a constant or a global name stands for, or `EMPTY`."""
        if isinstance(node, (ast.Tuple, ast.List, ast.Set)):
            return tuple(value for value in map(self._value, node.elts) if value is not EMPTY)
        if isinstance(node, (ast.Constant, ast.UnaryOp)):
            try:
                return ast.literal_eval(node)
            except (ValueError, TypeError):
                return EMPTY
        first, *rest = dotted(node).split(".")
        if first in ("self", "cls") and rest:
            value = self.owner
        else:
            value = EMPTY if first in self.variables else self.namespace.get(first, getattr(builtins, first, EMPTY))
        for name in rest if value is not EMPTY else []:
            value = inspect.getattr_static(value, name, EMPTY)
        return value

    def _bind(self, target: ast.expr, shape: Shape | None) -> None:
        if isinstance(target, ast.Name) and shape:
            if target.id in self.variables and self.variables[target.id] is not shape:
                # Either value may reach the uses that follow.
                joined = Shape(target.id, self.tokens)
                self.variables[target.id].link(joined)
                shape.link(joined)
                shape = joined
            self.variables[target.id] = shape
        elif isinstance(target, (ast.Tuple, ast.List)) and shape:
            for index, part in enumerate(target.elts):
                self._bind(part, shape.part("key", index))
        elif isinstance(target, ast.Attribute) and shape and dotted(target.value) == "self":
            shape.link(self._visit(target))
        elif isinstance(target, ast.Subscript):
            self._guess(self._visit(target.value), "mapping")

    def _guess(self, shape: Shape | None, guess: str) -> None:
        if shape:
            shape.guesses.append(guess)

    def _visit(self, node: ast.AST) -> Shape | None:
        handler = getattr(self, f"_on_{type(node).__name__.removeprefix('Async').lower()}", None)
        if handler:
            return handler(node)  # type: ignore[no-any-return]
        # A comprehension's variables are bound before its element uses them.
        for child in sorted(ast.iter_child_nodes(node), key=lambda child: not isinstance(child, ast.comprehension)):
            self._visit(child)
        return None

    def _on_functiondef(self, node: Function) -> None:
        self._function(node, None)

    def _on_name(self, node: ast.Name) -> Shape | None:
        return self.variables.get(node.id)

    def _on_attribute(self, node: ast.Attribute) -> Shape | None:
        owner = self._visit(node.value)
        return owner and owner.part("attribute", node.attr)

    def _on_subscript(self, node: ast.Subscript) -> Shape | None:
        owner, index = self._visit(node.value), self._visit(node.slice)
        key, table = self._value(node.slice), self._value(node.value)
        if index and isinstance(table, dict):
            index.constants += list(table)[:30]
        if owner and isinstance(node.slice, ast.List):
            owner.part("item").named_arguments += [own for own in key if isinstance(own, str)]
        if not owner or isinstance(node.slice, ast.Slice):
            self._guess(owner, "items")
            return owner
        return owner.part("key", key) if isinstance(key, (str, int)) else owner.part("item")

    def _on_await(self, node: ast.Await) -> Shape | None:
        shape = self._visit(node.value)
        if shape:
            shape.is_awaited = True
        return shape

    def _on_assign(self, node: ast.Assign) -> None:
        shape = self._visit(node.value)
        for target in node.targets:
            self._bind(target, shape)

    def _on_annassign(self, node: ast.AnnAssign | ast.NamedExpr) -> Shape | None:
        shape = self._visit(node.value) if node.value else None
        self._bind(node.target, shape)
        return shape

    _on_namedexpr = _on_annassign

    def _on_for(self, node: ast.For | ast.comprehension) -> None:
        shape = self._visit(node.iter)
        self._bind(node.target, shape and shape.part("item"))
        for name in ["ifs", "body", "orelse"]:
            for child in getattr(node, name, []):
                self._visit(child)

    _on_comprehension = _on_for

    def _on_withitem(self, node: ast.withitem) -> None:
        shape = self._visit(node.context_expr)
        entered = shape and shape.part("attribute", "__enter__").part("result")
        if node.optional_vars:
            self._bind(node.optional_vars, entered)

    def _on_if(self, node: ast.If | ast.While) -> None:
        self._tested(node.test)
        for child in [*node.body, *node.orelse]:
            self._visit(child)

    _on_while = _on_if

    def _tested(self, node: ast.expr) -> None:
        if isinstance(node, (ast.BoolOp, ast.UnaryOp)):
            for part in node.values if isinstance(node, ast.BoolOp) else [node.operand]:
                self._tested(part)
        elif shape := self._visit(node):
            shape.is_tested = True

    def _on_boolop(self, node: ast.BoolOp) -> Shape | None:
        return next(filter(None, [self._visit(value) for value in node.values]), None)

    def _on_ifexp(self, node: ast.IfExp) -> Shape | None:
        return next(filter(None, [self._visit(part) for part in (node.test, node.body, node.orelse)][1:]), None)

    def _on_binop(self, node: ast.BinOp | ast.AugAssign) -> None:
        sides = (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)
        is_text = any(isinstance(self._value(side), str) or isinstance(side, ast.JoinedStr) for side in sides)
        for side in sides:
            self._guess(self._visit(side), "text" if is_text else "number")

    _on_augassign = _on_binop

    def _on_compare(self, node: ast.Compare) -> None:
        sides = [node.left, *node.comparators]
        pairs = [(self._visit(side), self._value(side)) for side in sides]
        for operator, (left, left_value), (right, right_value) in zip(node.ops, pairs, pairs[1:]):
            if not isinstance(operator, (ast.In, ast.NotIn)):
                for shape, value in [(left, right_value), (right, left_value)]:
                    if shape and value is not EMPTY:
                        shape.constants.append(value)
                    if isinstance(operator, (ast.Lt, ast.LtE, ast.Gt, ast.GtE)):
                        self._guess(shape, "number")
            elif left and isinstance(right_value, (tuple, list, set, frozenset, dict, str)):
                left.constants += sorted(right_value, key=repr)[:30]
            elif right and isinstance(left_value, str):
                right.part("key", left_value)
                right.guesses += ["text"] * (not left_value.isidentifier())
            else:
                self._guess(right, "items")

    def _on_call(self, node: ast.Call) -> Shape | None:
        receiver = self._visit(node.func.value) if isinstance(node.func, ast.Attribute) else None
        if isinstance(node.func, ast.Attribute):
            callee = receiver and receiver.part("attribute", node.func.attr)
        else:
            callee = self._visit(node.func)
        function = self._value(node.func)
        arguments = [self._visit(argument) for argument in node.args]
        keywords = {keyword.arg: self._visit(keyword.value) for keyword in node.keywords}
        name, values = called_name(node), [*map(self._value, node.args), EMPTY, EMPTY]
        first = arguments[0] if arguments else None
        if isinstance(node.func, ast.Attribute) and ast.unparse(node.func.value) == "super()":
            bases = getattr(self.owner, "__mro__", ())[1:]
            function = next((vars(base)[name] for base in bases if name in vars(base)), EMPTY)
        for place, shape in [*enumerate(arguments), *keywords.items()] if function is not EMPTY else []:
            if shape and place is not None:
                shape.links.append(lambda place=place: self.parameter_of(function, place))  # type: ignore[misc]
        pattern = self._value(node.func.value) if isinstance(node.func, ast.Attribute) else EMPTY
        if name in REGEX_METHODS and arguments and (pattern is re or isinstance(pattern, re.Pattern)):
            subjects = arguments[(pattern is re) + name.startswith("sub") :]
            self._note_pattern(values[0] if pattern is re else pattern, subjects)
        elif first and name == "isinstance":
            first.is_checked = True
            first.types += values[1] if isinstance(values[1], tuple) else [values[1]] * (values[1] is not EMPTY)
        elif first and name in ("hasattr", "getattr") and isinstance(values[1], str):
            first.is_checked |= name == "hasattr"
            return first.part("attribute", values[1])
        elif first and name == "loads" and first.name in ("body", "data"):
            self._guess(first, GUESSES[name])
            return first.part("parsed")
        elif first and name in ("type", "callable") and not callee:
            first.is_checked = True
            if name == "callable":
                first.part("result")
        elif first and name in ("create_task", "ensure_future", "wait_for", "shield"):
            first.is_awaited = True
        elif first and dotted(node.func).startswith(("np.", "numpy.")):
            self._guess(first, "array")
        elif name == "cast" and len(arguments) == 2:
            return arguments[1]
        elif name in ("map", "filter", "reduce") and first:
            first.part("result")
        elif name in GUESSES and not callee:
            self._guess(first, GUESSES[name])
        if receiver and callee and name in ("get", "pop", "setdefault") and isinstance(values[0], str):
            receiver.part("key", values[0]).constants += [values[1]] * (values[1] is not EMPTY)
            callee.part("result").link(receiver.part("key", values[0]))
        if (receiver and name in PRESERVING_METHODS) or (first and name in PRESERVING and not callee):
            return receiver or first
        if callee:
            callee.arity = len(node.args) if not node.keywords and ast.Starred not in map(type, node.args) else -1
        if callee and name in BY_COLUMN:
            given = [*values[:1], *(self._value(own.value) for own in node.keywords if own.arg in COLUMN_KEYWORDS)]
            given = [own for value in given for own in (value if isinstance(value, tuple) else [value])]
            callee.named_arguments += [own for own in given if isinstance(own, str)]
        result = callee.part("result") if callee else Shape("", self.tokens)
        self.parsed_arguments += [result] * (name == "parse_args")
        self.results[node.end_lineno or 0, node.end_col_offset or 0] = result
        return result

    def _note_pattern(self, pattern: Any, subjects: list[Shape | None]) -> None:
        if subjects and subjects[0] and isinstance(pattern, (str, re.Pattern)):
            with contextlib.suppress(re.error):
                subjects[0].patterns.append(re.compile(pattern))
