"""A test's name and comment. Both come from what it asserts and from the branches that it was seen to take."""

from __future__ import annotations

import ast
import math
from collections import Counter
from collections.abc import Iterable, Sequence

from ..execution.coverage_goals import Goal
from ..generate.case import Case
from ..source.printer import INDENT, WIDTH
from ..source.syntax import called_name, snake_case
from .behaviour import behaviour_of, short_name
from .branches import Branches, Decision, words_of

MAX_NAME = 76
ROOM = WIDTH - len(INDENT) - len("# ")
DANGLING = {"when", "not", "is", "and", "or", "in", "catching"}


def _own_goals(case: Case) -> list[Goal]:
    lines = set(case.focus)
    return [goal for goal in case.goals if not lines or goal[0] in lines]


class Describer:
    def __init__(self, paths: Branches, cases: Sequence[Case]) -> None:
        self.paths = paths
        self.decisions = {case: paths.decisions(_own_goals(case)) for case in cases}
        self.frequency = Counter(decision for taken in self.decisions.values() for decision in taken)

    def most_distinctive(self, cases: Sequence[Case], raises: bool = False) -> Decision | None:
        """Of the decisions that all the cases take, the one that sets them apart best."""
        common = set.intersection(*(self.decisions[case] for case in cases))

        def rank(decision: Decision) -> tuple[bool, float, int]:
            is_both = any(other.line == decision.line and other != decision for other in common)
            weights = [(not decision.taken, 1.5), (is_both, 2), (len(decision.clause) > 50, 2)]
            weights.append((decision.function != cases[0].subject, 2.5))
            rarity = self.frequency[decision] * math.prod(weight for applies, weight in weights if applies)
            return not (raises and decision.guards_raise), rarity, -decision.line

        # Rows that take different paths are not described by a check that they merely all get past.
        is_mixed = any(self.decisions[case] != common for case in cases)
        return min((own for own in common if own.taken or not (is_mixed or own.passes_guard)), key=rank, default=None)

    def describe(self, cases: Sequence[Case], function: ast.AST) -> tuple[str, str]:
        """The name and the comment of the test that holds these cases."""
        subject = cases[0].subject.partition(":")[0]
        does = behaviour_of(function, subject)
        sentence, decision = f"{does.verb} {does.detail}", self.most_distinctive(cases, does.verb == "Raises")
        if decision:
            place = f" in `{decision.function.rpartition('.')[2]}`" * (decision.function != subject)
            start = f" when {decision.clause}"[: ROOM - len(sentence) - 20]
            shortened = start + "...`" * (start.count("`") % 2) + " is false" * (decision.outcome == "false")
            paths = [f" when {decision.clause}{place}", f" when {decision.clause}", shortened]
        elif len({frozenset(self.decisions[case]) for case in cases}) > 1:
            paths = [", on the path that each row's id names"]
        else:
            returns = self.paths.returns.get(subject, {}).items()
            taken = [text for line, text in returns if all((line, 0) in case.goals for case in cases)]
            is_return, is_check = does.verb == "Returns", does.verb == "Checks"
            paths = [f", from `{text}`" for text in taken[:1] if is_return and not does.detail.endswith(text)]
            paths += [f" after `{subject.removesuffix('.__init__')}`"] * (is_check and subject != "<module>")
        comment = next((sentence + path for path in paths if len(sentence + path) < ROOM), sentence)
        tree = cases[0].tree()
        sides = [node.comparators[0] for node in ast.walk(tree) if isinstance(node, ast.Compare)]
        expected = {node for side in sides for node in ast.walk(side)}
        calls = [node for node in ast.walk(tree) if node not in expected and called_name(node) == short_name(subject)]
        keywords = [keyword.arg for call in calls for keyword in getattr(call, "keywords", [])]
        options = [name for name in keywords if name in cases[0].labels.values()]
        condition = f"when {words_of(decision)}" if decision else f"with {options[0]}" if options else ""
        words = f"returns {does.returned}" if does.returned and not decision else does.words
        return identifier(["test", subject, words, condition]), comment + "."


def identifier(parts: Iterable[str], most: int = MAX_NAME) -> str:
    words = snake_case(" ".join(parts)).split("_")
    while len(words) > 2 and (len("_".join(words)) > most or words[-1] in DANGLING):
        words.pop()
    return "_".join(words)
