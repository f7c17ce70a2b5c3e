"""What a function's body reveals about the values that it is given."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any, Callable, Optional

from ...source.syntax import FUNCTIONS, Function, called_name, dotted, first_line, is_docstring, names_in
from .shapes import EMPTY, Handler, Shape, Site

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
LOOKS_LIKE_REGEX = re.compile(r"\(\?|\\[dswb.]|\][+*]|\.[+*]")
SPECIFIER = re.compile(r"%[-+ #0-9.]*([a-zA-Z])")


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
        self.sites: dict[int, list[Site]] = {}
        """By line, the calls that span it, the innermost first."""
        self.reads: dict[tuple[int, str], Shape | None] = {}
        """By line and name, the attributes that are read there."""
        self.touched: dict[int, list[Shape]] = {}
        """By line, the values that it uses. A statement's first line has those of its other lines too."""
        self.settings: dict[str, Shape] = {}
        """By the dotted name of a global."""
        self.calls_in: dict[str, list[Site]] = {}
        """By the name of the function that makes them."""
        self.own_calls: list[Site] = []
        self.returns: dict[int, Shape] = {}
        """By the function's first line."""
        self.returned, self.statement = Shape(), ast.stmt()
        self.handlers: tuple[Handler, ...] = ()
        self.instances: dict[str, Shape] = {}
        self.variables: dict[str, Shape] = {}
        self.tokens: list[str] = []
        self.owner: Any = None
        self._definitions(tree, None)
        # What a function does not catch, its caller may.
        for site, handlers in [(own, list(own.handlers)) for sites in self.calls_in.values() for own in sites]:
            for inner in self.calls_in.get(site.name, []) if site.spelt.count(".") == site.spelt.count("self.") else []:
                inner.handlers.extend(own for own in handlers if own not in inner.handlers)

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
        outer, around = self.variables, (self.returned, self.handlers, self.own_calls)
        self.own_calls = self.calls_in.setdefault(function.name, [])
        self.returned, self.handlers = self.returns.setdefault(first_line(function), Shape()), ()
        # A class may hold a pattern that its base applies, as `URL_PATTERN` to `url`.
        for name, value in getattr(self.owner, "__dict__", {}).items():
            if type(value) is str and name.isupper() and LOOKS_LIKE_REGEX.search(value):
                self._note_pattern(value, [own[word] for word in name.lower().split("_") if word in own])
        self.variables = {**outer, **own, **({"self": instance} if instance and "self" in names else {})}
        # A global `request` is a proxy, through which each function reads another request.
        if "request" in own or ("request" in names_in(function) and "request" not in self.namespace):
            self.variables["request"] = self.requests[first_line(function)] = own.get("request") or Shape(
                "request", self.tokens
            )
        for statement in function.body:
            self._visit(statement)
        self.variables, (self.returned, self.handlers, self.own_calls) = outer, around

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
            value, is_mangled = self.owner, rest[0].startswith("__") and not rest[0].endswith("__")
            rest[0] = f"_{getattr(value, '__name__', '').lstrip('_')}" * is_mangled + rest[0]
        else:
            value = EMPTY if first in self.variables else self.namespace.get(first, getattr(builtins, first, EMPTY))
        for name in rest if value is not EMPTY else []:
            value = inspect.getattr_static(value, name, EMPTY)
        return value

    def _bind(self, target: ast.expr, shape: Shape | None) -> None:
        if isinstance(target, ast.Name) and shape:
            old, shape.name = self.variables.get(target.id), shape.name or target.id
            # In `text = tidied(text)` the new value is much like the old.
            if old and old in shape.origins and not any(shape is own for own in old.parts.values()):
                old.link(shape)
            self.variables[target.id] = shape
        elif isinstance(target, (ast.Tuple, ast.List)) and shape:
            shape.is_unpacked = True
            for index, part in enumerate(target.elts):
                self._bind(part, shape.part("key", index))
        elif isinstance(target, ast.Attribute) and shape and dotted(target.value) == "self":
            shape.link(self._visit(target))
            shape.stored_as.append(target.attr)
        elif isinstance(target, ast.Attribute):
            holder = self._visit(target.value)
            if holder and shape:
                shape.links.append(functools.partial(holder.parts.get, ("attribute", target.attr)))
        elif isinstance(target, ast.Subscript):
            holder, key = self._visit(target.value), self._value(target.slice)
            self._guess(holder, "mapping")
            if holder and shape and type(key) is str:
                shape.links.append(functools.partial(holder.parts.get, ("key", key)))

    def _guess(self, shape: Shape | None, guess: str) -> None:
        if shape:
            shape.guesses.append(guess)

    def _visit(self, node: ast.AST) -> Shape | None:
        handler = getattr(self, f"_on_{type(node).__name__.removeprefix('Async').lower()}", None)
        self.statement = node if isinstance(node, ast.stmt) else self.statement
        if handler:
            shape: Shape | None = handler(node)
            for line in {node.lineno, self.statement.lineno} if shape and isinstance(node, ast.expr) else ():
                self.touched.setdefault(line, []).extend([shape] if shape else [])
            return shape
        # A comprehension's variables are bound before its element uses them.
        for child in sorted(ast.iter_child_nodes(node), key=lambda child: not isinstance(child, ast.comprehension)):
            self._visit(child)
        return None

    def _on_functiondef(self, node: Function) -> None:
        self._function(node, None)

    def _on_name(self, node: ast.Name) -> Shape | None:
        return self.variables.get(node.id) or self._setting(node)

    def _on_attribute(self, node: ast.Attribute) -> Shape | None:
        return self._setting(node) or self._read(node, self._visit(node.value))

    def _setting(self, node: ast.Name | ast.Attribute) -> Shape | None:
        """For a global that says how the program was configured or what is installed, and so could be otherwise."""
        name, value = dotted(node), self._value(node)
        if not name or name.startswith(("self.", "cls.")) or name.partition(".")[0] not in self.namespace:
            return None
        is_empty = issubclass(type(value), Mapping) and not any(
            vars(value).values() if hasattr(value, "__dict__") else value
        )
        if not (value is None or type(value) is bool or "." in name and (type(value) in (int, str) or is_empty)):
            return None
        return self.settings.setdefault(name, Shape(name.rpartition(".")[2].lower(), self.tokens))

    def _read(self, node: ast.Attribute, owner: Shape | None) -> Shape | None:
        shape = owner and owner.part("attribute", node.attr)
        for line in (node.lineno, node.end_lineno or 0):
            self.reads[line, node.attr] = shape
        return shape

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
        if not isinstance(key, (str, int)):
            owner.is_indexed = True
            return owner.part("item")
        owner.part("key", key).is_required |= isinstance(node.ctx, ast.Load)
        return owner.part("key", key)

    def _on_dict(self, node: ast.Dict | ast.List) -> None:
        for shape in filter(None, map(self._visit, ast.iter_child_nodes(node))):
            shape.is_passed = True

    _on_list = _on_dict

    def _on_await(self, node: ast.Await) -> Shape | None:
        shape = self._visit(node.value)
        if shape:
            shape.is_awaited = True
        return shape

    def _on_assign(self, node: ast.Assign) -> None:
        shape = self._visit(node.value)
        for target in node.targets:
            self._bind(target, shape)
            if not shape and isinstance(target, ast.Name) and target.id not in self.variables:
                self.variables[target.id] = Shape(target.id, self.tokens, self.touched.get(node.lineno, []))
            elif shape and isinstance(target, ast.Subscript):
                shape.is_passed = True

    def _on_return(self, node: ast.Return) -> None:
        parts = node.value.elts if isinstance(node.value, ast.Tuple) else []
        for index, part in enumerate(parts or filter(None, [node.value])):
            if shape := self._visit(part):
                shape.link(self.returned.part("key", index) if parts else self.returned)
                self.returned.origins.append(shape)
                shape.is_returned, shape.is_passed = not parts, True

    def _either(self, *blocks: Sequence[ast.AST]) -> None:
        """Any one of the blocks may have run, so what each has bound may reach the uses that follow."""
        before, ends = self.variables, []
        for block in blocks:
            self.variables = dict(before)
            for child in block:
                self._visit(child)
            ends += [] if block and isinstance(block[-1], (ast.Return, ast.Raise)) else [self.variables]
        self.variables = before
        for name in dict.fromkeys(name for end in ends for name in end if end[name] is not before.get(name)):
            shapes = list(dict.fromkeys(end[name] for end in ends if name in end))
            before[name] = Shape(name, self.tokens, shapes) if shapes[1:] else shapes[0]
            for shape in shapes:
                shape.link(before[name])

    def _on_try(self, node: ast.Try) -> None:
        outer = self.handlers
        self.handlers = (*(own for clause in node.handlers for own in self._handlers(clause)), *outer)
        self._either(node.body, [])
        self.handlers = outer
        self._either(node.orelse, *(clause.body for clause in node.handlers))
        self._either(node.finalbody)

    def _handlers(self, clause: ast.ExceptHandler) -> list[Handler]:
        caught, parts = self._value(clause.type) if clause.type else Exception, list(ast.walk(clause))
        numbers = tuple(name for name in map(dotted, parts) if re.fullmatch(r"errno\.E[A-Z]+", name))
        compared = (self._value(own.comparators[0]) for own in parts if isinstance(own, ast.Compare))
        numbers += tuple(str(own) for own in compared if type(own) is int and own >= 100)
        sought = [own.left for own in parts if isinstance(own, ast.Compare) and type(own.ops[0]) in (ast.In, ast.NotIn)]
        words = tuple(own for own in map(self._value, sought) if type(own) is str)
        kinds = caught if isinstance(caught, tuple) else [caught]
        return [Handler(kind, numbers, words) for kind in kinds if isinstance(kind, type) and kind is not EMPTY]

    def _on_annassign(self, node: ast.AnnAssign | ast.NamedExpr) -> Shape | None:
        shape = self._visit(node.value) if node.value else None
        self._bind(node.target, shape)
        return shape

    _on_namedexpr = _on_annassign

    def _on_for(self, node: ast.For | ast.comprehension) -> None:
        shape = self._visit(node.iter)
        self._bind(node.target, shape and shape.part("item"))
        for condition in getattr(node, "ifs", []):
            self._tested(condition)
        self._either(getattr(node, "body", []), [])
        self._either(getattr(node, "orelse", []))

    _on_comprehension = _on_for

    def _on_withitem(self, node: ast.withitem) -> None:
        shape = self._visit(node.context_expr)
        entered = shape and shape.part("attribute", "__enter__").part("result")
        if node.optional_vars:
            self._bind(node.optional_vars, entered)

    def _on_if(self, node: ast.If | ast.While) -> None:
        self._tested(node.test)
        self._either(node.body, node.orelse)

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
        self._tested(node.test)
        return next(filter(None, [self._visit(node.body), self._visit(node.orelse)]), None)

    def _on_binop(self, node: ast.BinOp | ast.AugAssign) -> None:
        sides = (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)
        template = self._value(sides[0]) if isinstance(node.op, ast.Mod) else None
        if isinstance(template, str):
            letters = [*SPECIFIER.findall(template), *"s" * 20]
            for part, letter in zip(getattr(sides[1], "elts", sides[1:]), letters):
                self._guess(self._visit(part), "number" if letter in "dfixg" else "text")
            return
        is_text = any(map(self._is_text, sides))
        for side in sides:
            self._guess(self._visit(side), "text" if is_text else "number")

    def _is_text(self, node: ast.expr) -> bool:
        if isinstance(node, ast.BinOp):
            return self._is_text(node.left) or self._is_text(node.right)
        return isinstance(node, ast.JoinedStr) or isinstance(self._value(node), str)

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
                right.part("key", left_value).is_sought = True
                right.guesses += ["text"] * (not left_value.isidentifier())
            else:
                self._guess(right, "items")

    def _on_call(self, node: ast.Call) -> Shape | None:
        receiver = self._visit(node.func.value) if isinstance(node.func, ast.Attribute) else None
        callee = self._read(node.func, receiver) if isinstance(node.func, ast.Attribute) else self._visit(node.func)
        function, bound = self._callee(node.func)
        arguments = [self._visit(argument) for argument in node.args]
        keywords = {keyword.arg: self._visit(keyword.value) for keyword in node.keywords}
        name, values = called_name(node), [*map(self._value, node.args), EMPTY, EMPTY]
        first, passed = arguments[0] if arguments else None, list(filter(None, [*arguments, *keywords.values()]))
        result = Shape("", self.tokens, [*filter(None, [callee]), *passed])
        self._note_site(node, function, result, values[:-2])
        for place, shape in [*enumerate(arguments[bound:]), *keywords.items()]:
            if shape:
                shape.is_passed |= name not in ("isinstance", "hasattr", "bool")
            if shape and place is not None and function is not EMPTY:
                self._link_to_parameter(shape, function, place, result)
        # A helper may apply the pattern that it is given.
        for own in values[0] if isinstance(values[0], tuple) else values[:1]:
            if name not in REGEX_METHODS and type(own) is str and LOOKS_LIKE_REGEX.search(own):
                self._note_pattern(own, arguments[1:])
        pattern = self._value(node.func.value) if isinstance(node.func, ast.Attribute) else EMPTY
        if name in REGEX_METHODS and arguments and (pattern is re or isinstance(pattern, re.Pattern)):
            subjects = arguments[(pattern is re) + name.startswith("sub") :]
            self._note_pattern(values[0] if pattern is re else pattern, subjects)
        elif first and name == "isinstance":
            first.is_checked = True
            first.types += values[1] if isinstance(values[1], tuple) else [values[1]] * (values[1] is not EMPTY)
        elif first and name in ("hasattr", "getattr") and isinstance(values[1], str):
            first.is_checked |= name == "hasattr"
            first.part("attribute", values[1]).is_sought = True
            return first.part("attribute", values[1])
        elif first and name == "loads" and (first.name in ("body", "data") or "json" in dotted(node.func)):
            self._guess(first, GUESSES[name])
            return first.part("parsed")
        elif first and dotted(node.func) == "json.load":
            return first.part("attribute", "read").part("result").part("parsed")
        elif first and name in ("iteritems", "itervalues") and not callee:
            return first.part("attribute", name.removeprefix("iter")).part("result")
        elif first and name == "enumerate" and not callee:
            self._guess(first, "items")
            first.part("item").link(result.part("item").part("key", 1))
        elif first and name == "open" and not callee:
            self._guess(first, "path")
            first.part("opened").link(result)
        elif first and not callee and isinstance(getter := node.args[-1 if len(node.args) < 3 else 1], ast.Lambda):
            self._apply(getter, first, result)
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
        elif name == "map" and (values[0] is int or values[0] is float) and arguments[1:] and arguments[1]:
            self._guess(arguments[1].part("item"), "number")
            return arguments[1]
        elif name in ("map", "filter", "reduce") and first:
            first.part("result")
        elif name in GUESSES and not callee:
            self._guess(first, GUESSES[name])
        if receiver and callee and name in ("get", "pop", "setdefault") and isinstance(values[0], str):
            receiver.part("key", values[0]).constants += [values[1]] * (values[1] is not EMPTY)
            callee.part("result").link(receiver.part("key", values[0]))
            # A request's fields are text, whatever the code does with them.
            if "request" not in names_in(node.func):
                receiver.part("key", values[0]).link(result)
        if (receiver and name in PRESERVING_METHODS) or (first and name in PRESERVING and not callee):
            return receiver or first
        if callee:
            callee.arity = len(node.args) if not node.keywords and ast.Starred not in map(type, node.args) else -1
        if callee and name in BY_COLUMN:
            given = [*values[:1], *(self._value(own.value) for own in node.keywords if own.arg in COLUMN_KEYWORDS)]
            given = [own for value in given for own in (value if isinstance(value, tuple) else [value])]
            callee.named_arguments += [own for own in given if isinstance(own, str)]
        if callee:
            callee.part("result").link(result)
            callee.calls.append((values[0], result))
        self.parsed_arguments += [result] * (name == "parse_args")
        self.results[node.end_lineno or 0, node.end_col_offset or 0] = result
        return result

    def _callee(self, node: ast.expr) -> tuple[Any, int]:
        """What is called, and how many of the arguments stand for `self`."""
        if not isinstance(node, ast.Attribute):
            return self._value(node), 0
        if called_name(node.value) == "super":
            bases = getattr(self.owner, "__mro__", ())[1:]
            return next((vars(base)[node.attr] for base in bases if node.attr in vars(base)), EMPTY), 0
        if kind := self._class_of(node.value):
            return inspect.getattr_static(kind, node.attr, EMPTY), 0
        function, holder = self._value(node), self._value(node.value)
        is_unbound = isinstance(holder, type) and holder is not EMPTY and inspect.isfunction(function)
        return function, int(is_unbound)

    def _class_of(self, node: ast.AST) -> type | None:
        """Of a variable that holds a new instance, if Python code defines its methods."""
        kind = self.variables[node.id].instance_of if isinstance(node, ast.Name) and node.id in self.variables else None
        return kind if kind and inspect.isfunction(inspect.getattr_static(kind, "__init__")) else None

    def _note_site(self, node: ast.Call, function: Any, result: Shape, values: list[Any]) -> None:
        is_super = isinstance(node.func, ast.Attribute) and called_name(node.func.value) == "super"
        spelt = f"super.{called_name(node)}" if is_super else dotted(node.func)
        spelt = "" if spelt.partition(".")[0] in self.variables.keys() - {"self", "cls"} else spelt
        result.instance_of = function if isinstance(function, type) and function is not EMPTY else None
        kind = self._class_of(node.func.value) if isinstance(node.func, ast.Attribute) else None
        spelt, owner = (f"self.{called_name(node)}", kind) if kind else (spelt, self.owner)
        whole = getattr(self.statement, "value", None) if isinstance(self.statement, ast.Expr) else None
        is_ignored = node is (whole.value if isinstance(whole, ast.Await) else whole)
        site = Site(called_name(node), spelt, function, owner, result, tuple(values), list(self.handlers), is_ignored)
        self.own_calls.append(site)
        for line in range(node.lineno, (node.end_lineno or 0) + 1):
            self.sites.setdefault(line, []).append(site)
        function = (
            getattr(function, "__func__", function) if type(function) in (classmethod, staticmethod) else function
        )
        if inspect.isfunction(function) and function.__module__ == self.namespace.get("__name__"):
            returned = self.returns.setdefault(function.__code__.co_firstlineno, Shape())
            returned.link(result)
            result.origins.append(returned)

    def _link_to_parameter(self, shape: Shape, function: Any, place: int | str, result: Shape) -> None:
        def passed_through() -> Shape | None:
            parameter = self.parameter_of(function, place)
            return result if parameter and parameter.is_returned else None

        shape.links += [lambda: self.parameter_of(function, place), passed_through]

    def _apply(self, getter: ast.Lambda, shape: Shape, result: Shape) -> None:
        """For a helper that applies a function to its first argument."""
        outer = self.variables
        self.variables = {**outer, **{own.arg: shape for own in getter.args.args[:1]}}
        if part := self._visit(getter.body):
            part.link(result)
        self.variables = outer

    def _note_pattern(self, pattern: Any, subjects: Sequence[Shape | None]) -> None:
        if subjects and subjects[0] and isinstance(pattern, (str, re.Pattern)):
            with contextlib.suppress(re.error):
                subjects[0].patterns.append(re.compile(pattern))
