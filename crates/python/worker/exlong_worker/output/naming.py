"""A test's name and comment. Both come from what it asserts and from the branches that it was seen to take."""

from __future__ import annotations

import ast
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..execution.coverage_goals import Goal
from ..generate.case import Case
from ..source.printer import INDENT, WIDTH
from ..source.syntax import called_name, snake_case
from .behaviour import Behaviour, behaviour_of, short_name
from .branches import Branches, Decision, words_of

MAX_NAME = 76
MAX_ID = 36
# A name has the method of its request anyway, and a test does not choose its platform.
UNNAMED = ("request.method", "sys.version_info", "sys.platform")
LOGIN = re.compile("log_?in")
ROOM = WIDTH - len(INDENT) - len("# ")
DANGLING = {"when", "not", "is", "and", "or", "in", "catching", "with", "after", "unless", "for", "without"}
VALUES = {'""': "empty", 'b""': "empty", "[]": "empty", "{}": "empty", "()": "empty", "set()": "empty", '" "': "blank"}


def _own_goals(case: Case) -> list[Goal]:
    lines = set(case.focus)
    return [goal for goal in case.goals if not lines or goal[0] in lines]


def _value_words(text: str) -> str:
    """Nothing for a value that takes many words."""
    if re.fullmatch(r"-?[\d.]{1,8}", text):
        return text.replace("-", "minus ").replace(".", " point ").removesuffix(" point 0")
    return VALUES.get(text) or (text if re.fullmatch(r'"[A-Za-z][\w ]{0,15}"|True|False|None', text) else "")


def _input_words(case: Case, others: Sequence[Case]) -> list[str]:
    """Its arguments, those that fewest of the others have first."""
    pairs = sorted(case.inputs.items(), key=lambda pair: sum(own.inputs.get(pair[0]) == pair[1] for own in others))
    pairs = [pair for pair in pairs if not others or any(own.inputs.get(pair[0]) != pair[1] for own in others)]
    return [f"{name} {words}" for name, text in pairs if (words := _value_words(text))]


class Describer:
    def __init__(self, paths: Branches, cases: Sequence[Case]) -> None:
        self.paths, self.cases = paths, cases
        self.decisions = {
            case: {own for own in paths.decisions(_own_goals(case)) if not own.code.startswith(UNNAMED)}
            for case in cases
        }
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

    def ids(self, cases: Sequence[Case]) -> list[str]:
        """Names each row after the path that only it takes, or else after its arguments."""
        shared, found = set.intersection(*(self.decisions[case] for case in cases)), list[str]()
        for case in cases:
            own, others = self.decisions[case] - shared, [other for other in cases if other is not case]
            ranked = sorted(
                own, key=lambda one: (sum(one in self.decisions[o] for o in others), not one.taken, one.line)
            )
            inputs = _input_words(case, others)
            is_shared = any(other.cause == case.cause for other in others)
            cause = [[re.sub("^(with|for|when) ", "", case.cause)]] * (not is_shared)
            options = [*cause, *([words_of(one)] for one in ranked[:1]), inputs[:1], inputs[:2]]
            names = [name for parts in options if (name := identifier(parts, MAX_ID))] or ["plain"]
            # With no id, pytest shows the row's values.
            found.append(next((name for name in names if name not in found), ""))
        return found if set(found) - {"plain", ""} else [""] * len(cases)

    def describe(self, cases: Sequence[Case], function: ast.AST) -> tuple[list[str], str]:
        """Names for the test that holds these cases, the best first, and its comment."""
        subject = cases[0].subject.partition(":")[0]
        does = behaviour_of(function, subject)
        sentence, decision = f"{does.verb} {does.detail}", self.most_distinctive(cases, does.verb == "Raises")
        if decision:
            place = f" in `{decision.function.rpartition('.')[2]}`" * (
                decision.function != subject and subject in self.paths.spans
            )
            start = f" when {decision.clause}"[: ROOM - len(sentence) - 20]
            shortened = start + "...`" * (start.count("`") % 2) + " is false" * (decision.outcome == "false")
            paths = [f" when {decision.clause}{place}", f" when {decision.clause}", shortened]
            paths = paths * (not decision.is_internal or does.verb in ("Raises", "Answers", "Exits"))
        elif cases[0].after and does.verb in ("Answers", "Exits"):
            paths = [f" after `{cases[0].after}`"]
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
        if decision and decision.outcome == "false" and re.search(" (and|or) ", decision.code):
            condition = f"unless {words_of(replace(decision, outcome='holds'))}"
        words = f"returns {does.returned}" if does.returned and not decision else does.words
        after = f"after {cases[0].after}" * bool(cases[0].after)
        others = [case for case in self.cases if case.subject == cases[0].subject and case not in cases]
        inputs = [f"with {own}" for own in _input_words(cases[0], others)[:2]] * (len(cases) == 1)
        if does.verb in ("Answers", "Exits"):
            return self._names_of_entry(cases, does, [condition, after, *inputs]), comment + "."
        # What the test does says more than a condition deep in the code.
        is_obscure = decision and (decision.is_internal or decision.function != subject) and does.verb != "Raises"
        visible = after or next(iter([*(f"with {own}" for own in options), *inputs]), "")
        endings = [
            [visible if is_obscure else condition or after],
            [condition or after],
            [condition, after],
            *([condition, own] for own in inputs),
            [after, *inputs[:1]],
            [condition or after, *inputs],
            [condition or after, f"giving {does.detail}" * (does.verb in ("Returns", "Gives") and len(cases) == 1)],
        ]
        return [identifier(["test", subject, words, *ending]) for ending in endings], comment + "."

    def _names_of_entry(self, cases: Sequence[Case], does: Behaviour, details: list[str]) -> list[str]:
        """A request or a command is named by what its user did, and only then by the code's conditions."""
        subject, first = cases[0].subject.partition(":")[0], cases[0]
        methods = {behaviour_of(own.tree(), subject).method for own in self.cases if own.subject == first.subject}
        is_needed = len(methods - {""}) > 1
        start = ["test", subject, does.method * is_needed, does.words]
        cause = first.cause if len({case.cause for case in cases}) == 1 else ""
        condition, after, *inputs = details
        cause = cause or "with invalid form" * all('["form"].errors' in case.function for case in cases)
        said = re.search(r""">([A-Z][\w ]+)[.!]<[^\n]* in response""", first.function) if len(cases) == 1 else None
        cause = cause or (f"saying {said[1]}" if said else "")
        is_usual = bool(re.search(r"returns 2|redirects|command$", does.words))
        is_prepared = not is_usual and not LOGIN.search(first.after)
        best = cause or ("" if is_usual else condition if len(condition) < MAX_ID else after * is_prepared)
        endings = [[best], [cause, after], [cause, condition], *([cause, own] for own in inputs), [after, condition]]
        return [identifier([*start, *ending]) for ending in endings]


def is_worth_writing(comment: str) -> bool:
    """Only if it names, whole, the condition in the function itself that leads to a result."""
    return bool(re.match(r"(Returns|Raises|Warns|Yields|Prints) .* when ", comment)) and not re.search(
        r"\.\.\.`| in `\w+`\.$", comment
    )


def identifier(parts: Iterable[str], most: int = MAX_NAME) -> str:
    words = snake_case(" ".join(parts)).split("_")
    while len(words) > 2 and (len("_".join(words)) > most or words[-1] in DANGLING):
        words.pop()
    return "_".join(words)
