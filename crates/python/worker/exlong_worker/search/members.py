"""The ways to use a function, a class or an object, and how a person writes each."""

from __future__ import annotations

import inspect
from typing import Any, NamedTuple

from .program import Call, Node, is_private
from .values.shapes import Shape

CALL = Call("", ()).form
ENTER = "{0}"
WRAPPER_ATTRIBUTES = ("__func__", "fget", "func", "__wrapped__")
BUILT_INS = ["len", "str", "repr", "bool", "abs", "int", "float", "bytes", "next", "round"]
OPERATORS = {
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "add": "+", "sub": "-", "mul": "*"},
    **{"truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "and": "&", "or": "|", "xor": "^"},
    **{"lshift": "<<", "rshift": ">>", "matmul": "@"},
}
# How a person would call each special method.
FORMS = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in OPERATORS.items()},
    **{f"r{name}": f"{{1}} {sign} {{0}}" for name, sign in OPERATORS.items()},
    **{name: f"{name}({{0}})" for name in BUILT_INS},
    **{"neg": "-{0}", "pos": "+{0}", "invert": "~{0}", "iter": "list({0})", "reversed": "list(reversed({0}))"},
    **{"getitem": "{0}[{1}]", "contains": "{1} in {0}", "call": CALL, "format": "format({0}, {1})"},
    **{"hash": "{0} in {{{0}}}", "getattr": "{0}.name", "enter": ENTER, "exit": ENTER},
    **{
        "copy": "{0}.__copy__()",
        "aiter": "await collected({0})",
        "aenter": "await entered({0})",
        "aexit": "await entered({0})",
    },
}
STATEMENT_FORMS = {
    **{"setitem": "{0}[{1}] = {2}", "delitem": "del {0}[{1}]"},
    **{f"i{name}": f"{{0}} {sign}= {{1}}" for name, sign in OPERATORS.items()},
}


class Parameter(NamedTuple):
    label: str
    is_required: bool
    shape: Shape
    is_usual: bool = False
    """Whether it is mostly given, though it may be left out."""


class Member(NamedTuple):
    """A way to use a function, a class or an object."""

    subject: str
    """Its qualified name, for people."""
    key: str
    form: str = CALL
    arity: int = 0
    """How many arguments to give if the key has no signature."""
    is_statement: bool = False
    line: int = 0
    """Where it starts, if it is in the module under test."""
    layout: tuple[str, ...] = ()

    @property
    def can_prepare(self) -> bool:
        """Whether it makes sense as a statement of its own."""
        return not self.is_private and (
            self.is_statement or "{arguments}" in self.form or self.form.startswith("next(")
        )

    @property
    def is_private(self) -> bool:
        return is_private(self.subject)


class Entry(NamedTuple):
    member: Member
    receiver: str
    """What stands for `{0}`, or with `is_instance` the class of that."""
    is_instance: bool = False
    set_up: tuple[Node, ...] = ()
    """Steps that it always needs."""


def awaited(form: str, function: Any) -> str:
    return "await " * inspect.iscoroutinefunction(getattr(function, "__func__", function)) + form


def function_in(member: Any) -> Any:
    """The plain function behind descriptors and decorators, if there is one."""
    for _ in range(8):
        inner = next(filter(None, (_static(member, name) for name in WRAPPER_ATTRIBUTES)), None)
        if inner is None:
            break
        member = inner
    return member if inspect.isfunction(member) else None


def entered(callee: Any) -> Any:
    """What a call of it runs."""
    return inspect.getattr_static(callee, "__init__") if isinstance(callee, type) else callee


def _static(value: Any, name: str) -> Any:
    try:
        return None if isinstance(value, type) else object.__getattribute__(value, name)
    except Exception:
        return None


def arity_of(function: Any, bound: int) -> int:
    code = function.__code__
    required = code.co_argcount - len(function.__defaults__ or ()) - bound
    return max(required, 0) or bool(code.co_flags & inspect.CO_VARARGS)
