"""Functions, objects and exceptions that stand in for a caller's own."""

from __future__ import annotations

import re
import typing
from typing import TYPE_CHECKING, Any

from ...source.printer import quoted
from ..program import SIMULATED, Node, code, form
from .samples import FUNCTIONS
from .shapes import EMPTY, Shape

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
