"""One test function, with the imports and helpers that it needs."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import NamedTuple

from ..execution.coverage_goals import Goal
from ..source.syntax import Function


class Cause(NamedTuple):
    """Something special about a test's input."""

    rank: float
    """The lower, the more it explains."""
    words: str
    """Such as `with empty title`."""


@dataclass(eq=False)
class Case:
    function: str
    prelude: list[str]
    """Imports, each of one name, then helpers and fixtures."""
    origin: str
    pinned: bool
    """Whether its expected values were recorded from a run."""
    subject: str
    """The qualified name of what it tests."""
    labels: dict[str, str] = field(default_factory=dict)
    """For the text of an argument, its parameter's name."""
    expected_kills: set[int] = field(default_factory=set)
    """Mutants that it was seen to kill outside pytest, on which it is tried first."""
    focus: list[int] = field(default_factory=list)
    """The lines that the call under test ran, if they are known apart from those of the set-up."""
    after: str = ""
    """What its set-up does last, such as `login`."""
    causes: list[Cause] = field(default_factory=list)
    effect: str = ""
    """What its action is seen to do, such as `writes file`."""
    title: str = ""
    """The subject as its caller knows it, if that is a command, or a method of a base class."""
    inputs: dict[str, str] = field(default_factory=dict)
    """The text of each argument, by its parameter's name."""
    goals: frozenset[Goal] = frozenset()
    seconds: float = 0.0
    is_repeated: bool = False
    """Whether pytest runs it several times, for its own rows or for the parameters of a fixture."""

    def tested_lines(self) -> set[int]:
        """Those that its action runs. What it only needs for its set-up deserves a test of its own."""
        return {line for line, target in self.goals if not target and (not self.focus or line in self.focus)}

    def text(self) -> str:
        return "\n".join([*self.prelude, self.function]) + "\n"

    def tree(self) -> Function:
        return ast.parse(self.function).body[0]  # type: ignore[return-value]
