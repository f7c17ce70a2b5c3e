"""Functions, objects and exceptions that stand in for a caller's own."""

from __future__ import annotations

import keyword
import re
import typing
from typing import TYPE_CHECKING, Any

from ...source.printer import quoted
from ..program import SIMULATED, Node, code, form
from .samples import FUNCTIONS, MAX_DEPTH
from .usage import EMPTY, Shape

if TYPE_CHECKING:
    from .builder import ValueBuilder


class MockBuilder:
    def __init__(self, builder: ValueBuilder) -> None:
        self.builder, self.random = builder, builder.random

    def function(self, shape: Shape, depth: int, arity: int | None = None, returns: Any = EMPTY) -> Node:
        shape = shape.merged()
        arity = next(count for count in (arity, shape.arity, self.random.choice([0, 1, 1, 1, 2])) if count is not None)
        result = shape.known("result")
        if result.merged().is_awaited:
            return form("mock.AsyncMock(return_value={})", "result", self.builder.of_type(returns, result, depth + 1))
        parameters = {0: "", 1: " x", 2: " a, b"}.get(arity, " *args, **kwargs")
        is_specific = returns not in (EMPTY, Any) and not isinstance(returns, typing.TypeVar) or result.merged().parts

        def returning(template: str) -> Node:
            return form(template, "result", self.builder.of_type(returns, result, depth + 1))

        sample_weight = 4 * (arity in FUNCTIONS) / (1 + 3 * bool(is_specific))
        return self.builder.one_of(
            (sample_weight, lambda: code(self.random.choice(FUNCTIONS[arity or 0]))),
            (2, lambda: returning(f"lambda{parameters}: {{}}")),
            (2 * (arity not in FUNCTIONS), lambda: code("lambda *args, **kwargs: args")),
            (0.5, lambda: Node("let", shape.name or "callback", (returning("mock.Mock(return_value={})"),))),
            (0.5, lambda: self.failing(self.random.choice(["ValueError", "KeyError", "OSError", "TypeError"]))),
        )

    def coroutine(self, shape: Shape, depth: int, returns: Any = EMPTY) -> Node:
        value = self.builder.of_type(int if returns in (EMPTY, Any) else returns, Shape("value"), depth + 1)
        others = map(code, ["waiting()", "waiting()", "failing()", "failing()", "slow_to_cancel()"])
        return self.random.choice([*[form("returning({})", "result", value)] * 4, *others])

    def failing(self, exception: str, kind: str = "mock.Mock") -> Node:
        return code(f"{kind}(side_effect={self.error(exception)})")

    def error(self, spelling: str) -> str:
        """An instance of the exception."""
        required = [own for own in self.builder.catalog.signature(spelling) or [] if own.is_required]
        numeric = re.compile(r"code|pos|errno|timeout|start|end")
        message = quoted(SIMULATED)
        arguments = ["1" if numeric.search(own.label) else message for own in required]
        return f"{spelling}({', '.join(arguments or [message])})"

    def stub(self, shape: Shape, depth: int, kind: str = "types.SimpleNamespace", spec: str = "") -> Node:
        """An object with just what the code uses. Its methods are mocks, whose calls can be asserted.

        With `spec` it has only what that class has.
        """
        shape = shape.merged()
        if ("attribute", "__enter__") in shape.parts:
            entered = Shape()
            entered.link(shape.known("attribute", "__enter__").known("result"))
            return form("contextlib.nullcontext({})", "same", self.stub(entered, depth + 1, kind, spec))
        names = [name for name in shape.names("attribute") if not name.startswith("__") and not keyword.iskeyword(name)]
        names, values = [name for name in names[:10] if name.isidentifier()], []
        for part in (shape.known("attribute", name).merged() for name in names):
            if ("result", None) in part.parts and depth < MAX_DEPTH:
                values.append(self.method(part.known("result"), depth))
            else:
                values.append(self.builder.make(part, depth + 1))
        if spec:
            return Node("stub", ("mock.Mock", ("spec", *names)), (code(spec), *values))
        return Node("stub", (kind, tuple(names)), tuple(values))

    def method(self, result: Shape, depth: int) -> Node:
        result = result.merged()
        kind = "mock.AsyncMock" if result.is_awaited else "mock.Mock"
        if self.random.random() < 0.08:
            return self.failing(self.random.choice(["OSError", "ValueError"]), kind)
        if not (result.parts or result.constants or result.guesses or result.types) and self.random.random() < 0.4:
            return code(f"{kind}(return_value=None)")
        return form(f"{kind}(return_value={{}})", "result", self.builder.make(result, depth + 1))
