"""A test's name and comment: what it calls, what is seen to come of that, and under which circumstances."""

from __future__ import annotations

import ast
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from ..execution.coverage_goals import Goal
from ..generate.case import Case
from ..source.printer import INDENT, WIDTH, flat
from ..source.syntax import called_name, snake_case
from .behaviour import Behaviour, behaviour_of, message_in, mocked_call, short_name
from .branches import Branches, Decision, phrase_of

MAX_NAME = 76
MAX_ID = 36
# A cause of this rank or less explains the outcome, and one beyond the next only tells two tests apart.
DECISIVE, NOTABLE = 1.6, 3
# A name has the method of its request anyway, and a test does not choose its platform.
UNNAMED = ("request.method", "sys.version_info", "sys.platform")
ROOM = WIDTH - len(INDENT) - len("# ")
DANGLING = {
    "when",
    "not",
    "is",
    "and",
    "or",
    "in",
    "on",
    "of",
    "with",
    "after",
    "for",
    "without",
    "that",
    "to",
    "a",
    "saying",
}
VALUES = {'""': "empty", 'b""': "empty", "[]": "empty", "{}": "empty", "()": "empty", "set()": "empty", '" "': "blank"}
CONTEXT_MANAGER = re.compile(r"\.__a?(enter|exit)__$")


def _own_goals(case: Case) -> list[Goal]:
    lines = set(case.focus)
    return [goal for goal in case.goals if not lines or goal[0] in lines]


def _value_words(name: str, text: str) -> str:
    """Nothing for a value that takes many words."""
    if re.fullmatch(r"-?[\d.]{1,8}", text):
        return f"{name} of " + text.replace("-", "minus ").replace(".", " point ").removesuffix(" point 0")
    if text in VALUES:
        return f"{VALUES[text]} {name}"
    return f"{name} {text}" if re.fullmatch(r'"[A-Za-z][\w ]{0,15}"|True|False|None', text) else ""


def _kind_words(name: str, text: str) -> str:
    """For a value that does."""
    kinds = {'"': "text", "'": "text", "[": "list", "{": "dict", "(": "tuple", "lambda": "function"}
    kind = next((kind for start, kind in kinds.items() if text.startswith(start)), text.partition("(")[0])
    kind = "several lines" if kind == "text" and "\\n" in text else kind
    return f"{kind.rpartition('.')[2]} as {name}"


def _input_words(case: Case, others: Sequence[Case]) -> list[str]:
    """The arguments in which it differs from the others, those that fewest of them share first."""
    pairs = sorted(case.inputs.items(), key=lambda pair: sum(own.inputs.get(pair[0]) == pair[1] for own in others))
    pairs = [pair for pair in pairs if any(own.inputs.get(pair[0]) != pair[1] for own in others)]

    def is_own_kind(name: str, text: str) -> bool:
        return all(_kind_words(name, own.inputs.get(name, "")) != _kind_words(name, text) for own in others)

    found = [_value_words(*pair) or _kind_words(*pair) * is_own_kind(*pair) for pair in pairs]
    return [f"with {words}" for words in found if words]


def _content_words(case: Case, others: Sequence[Case]) -> list[str]:
    """Words inside its arguments that the others lack."""
    known = {word for own in others for text in own.inputs.values() for word in re.findall(r"\w+", text)}
    found = [(name, re.findall(r"[A-Za-z]\w{2,}", text.replace("\\n", " "))) for name, text in case.inputs.items()]
    return [f"with {word} in {name}" for name, words in found for word in words if word not in known][:2]


def _causes(cases: Sequence[Case], least: float, most: float) -> list[str]:
    """Those that all the cases have."""
    shared = (own for own in cases[0].causes if all(own in case.causes for case in cases))
    return [own.words for own in shared if least < own.rank <= most]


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

    def _conditions(self, cases: Sequence[Case], others: Sequence[Case]) -> list[str]:
        """Decisions of the subject that a caller can bring about, and that some of the others do not take."""
        common = set.intersection(*(self.decisions[case] for case in cases))
        own = [one for one in common if one.function == cases[0].subject and (one.taken or not one.passes_guard)]
        own = [one for one in own if not any(other.line == one.line and other != one for other in common)]
        shares = {one: sum(one in self.decisions[other] for other in others) for one in own}
        own = [one for one in own if shares[one] < len(others) or one.guards_raise or one.outcome == "caught"]
        ranked = sorted(own, key=lambda one: (not one.guards_raise, shares[one], not one.taken, -one.line))
        return list(filter(None, map(phrase_of, ranked)))

    def ids(self, cases: Sequence[Case]) -> list[str]:
        """Names each row after what only it has. Unless all get a name none does, and pytest shows their values."""
        found: list[str] = []
        for case in cases:
            others = [other for other in cases if other is not case]
            causes = [own.words for own in case.causes if not all(own in other.causes for other in others)]
            lacked = [own.words for own in others[0].causes if own not in case.causes] if len(others) == 1 else []
            lacked = [own.replace("with", "without", 1) for own in lacked if re.fullmatch(r"with \w+ ?", own)]
            said = [message_in(case.tree())] * ("pytest.raises" in case.function)
            conditions = [own for own in self._conditions([case], others) if not own.startswith("on ")]
            options = list(filter(None, [*causes, *lacked, *conditions[:1], *said, *_input_words(case, others)]))
            options += [" ".join(pair) for pair in itertools.combinations(options[:3], 2)]
            names = [identifier([re.sub("^(with|for|when) ", "", own)], MAX_ID) for own in options]
            found.append(next((name for name in names if name not in found), ""))
        return found if all(found) else [""] * len(cases)

    def _comment(self, cases: Sequence[Case], does: Behaviour) -> str:
        subject = cases[0].subject.partition(":")[0]
        sentence, decision = f"{does.verb} {does.detail}", self.most_distinctive(cases, does.verb == "Raises")
        if decision:
            place = f" in `{decision.function.rpartition('.')[2]}`" * (
                decision.function != subject and subject in self.paths.spans
            )
            start = f" when {decision.clause}"[: ROOM - len(sentence) - 20]
            shortened = start + "...`" * (start.count("`") % 2) + " is false" * (decision.outcome == "false")
            paths = [f" when {decision.clause}{place}", f" when {decision.clause}", shortened]
            paths = paths * (not decision.is_internal)
        elif cases[0].after and does.verb in ("Answers", "Exits"):
            paths = [f" after `{cases[0].after}`"]
        elif len({frozenset(self.decisions[case]) for case in cases}) > 1:
            paths = [", on another path for each row"]
        else:
            returns = self.paths.returns.get(subject, {}).items()
            taken = [text for line, text in returns if all((line, 0) in case.goals for case in cases)]
            is_return, is_check = does.verb == "Returns", does.verb == "Checks"
            paths = [f", from `{text}`" for text in taken[:1] if is_return and not does.detail.endswith(text)]
            paths += [f" after `{subject.removesuffix('.__init__')}`"] * (is_check and subject != "<module>")
        return next((sentence + path for path in paths if len(sentence + path) < ROOM), sentence) + "."

    def _start(self, cases: Sequence[Case], does: Behaviour) -> list[str]:
        """The action and its outcome."""
        first, subject = cases[0], cases[0].subject.partition(":")[0]
        effect = first.effect * (len({case.effect for case in cases}) == 1)
        if does.verb == "Answers":
            methods = {behaviour_of(own.tree(), subject).method for own in self.cases if own.subject == first.subject}
            return ["test", subject, does.method * (len(methods - {""}) > 1), effect or does.words]
        if does.verb == "Exits":
            return [
                "test",
                (first.title or subject).removesuffix("_command"),
                does.words,
                effect * ("fails" not in does.words),
            ]
        effect *= effect.partition(" ")[2] not in subject
        action = CONTEXT_MANAGER.sub(" as context manager", first.title or subject)
        returned = f"returns {does.returned}" * bool(does.returned)
        has_result = does.verb == "Returns" and does.returned != "None" and not effect.startswith("returns")
        return ["test", action, does.words or effect * (not has_result) or returned]

    def describe(self, cases: Sequence[Case], function: ast.AST) -> tuple[list[str], str]:
        """Names for the test that holds these cases, the best first, and its comment."""
        first = cases[0]
        does = behaviour_of(function, first.subject.partition(":")[0])
        others = [case for case in self.cases if case.subject == first.subject and case not in cases]
        is_entry, is_single = does.verb in ("Answers", "Exits"), len(cases) == 1
        start, after = self._start(cases, does), [f"after {first.after}"] * bool(first.after)
        is_failure = does.verb == "Raises" or bool(re.search(r"fails|shows error|returns 4", " ".join(start[2:])))
        said = [f"saying {own}" for own in [message_in(function)] if own and is_failure]
        conditions = self._conditions(cases, others)
        # What a request or a command does when all goes well needs no condition.
        usual = [*_causes(cases, -9, 1), *said * is_entry, *_causes(cases, 1, DECISIVE)]
        # That a required argument is given, or an optional one left out, goes without saying.
        conditions.sort(key=lambda own: own.removeprefix("with ") in first.inputs)
        notable = [own for own in conditions if is_failure or not own.startswith("without ") or own[8:] in first.inputs]
        notable = [own for own in notable if own.removeprefix("with ") not in first.inputs]
        usual += notable[:1] * (is_failure or not is_entry)
        usual += [] if is_entry else [*after, *_causes(cases, DECISIVE, NOTABLE), *_keywords(first)]
        usual += ["with invalid input"] * (is_failure and not is_single and is_entry)
        more = [*_causes(cases, DECISIVE, NOTABLE), *after, *conditions, *said, *_causes(cases, NOTABLE, 9)]
        more += _input_words(first, others) * is_single
        more += [*_content_words(first, others) * is_single, *_answers(function), *_checked(function)]
        more += [f"giving {does.detail}"] * (does.verb in ("Returns", "Gives") and not does.returned)
        more += [phrase_of(own, is_forced=True) for own in [self.most_distinctive(cases)] if own]
        rest = list(dict.fromkeys([*usual, *more]))[len(usual[:1]) :]
        endings = [usual[:1], *([*usual[:1], own] for own in rest), *([own] for own in rest)]
        endings += [[*usual[:1], *pair] for pair in itertools.combinations(rest[:5], 2)]
        names = [identifier([*start, *_joined(ending)], 999) for ending in endings]
        whole = [name for name in names if len(name) <= MAX_NAME]
        whole[:0] = [identifier(start)] * (len(names[0]) > MAX_NAME)
        return [*whole, *(identifier([name]) for name in names)], self._comment(cases, does)


def _joined(phrases: Sequence[str]) -> list[str]:
    """Two that start alike become "with this and that"."""
    starts = [own.partition(" ")[0] for own in phrases]
    return [
        f"and {own.partition(' ')[2]}" if at and starts[at - 1] == starts[at] else own for at, own in enumerate(phrases)
    ]


def _keywords(case: Case) -> list[str]:
    """Those of a call that a model wrote."""
    tree = case.tree()
    sides = [node.comparators[0] for node in ast.walk(tree) if isinstance(node, ast.Compare)]
    expected = {node for side in sides for node in ast.walk(side)}
    calls = [node for node in ast.walk(tree) if node not in expected and called_name(node) == short_name(case.subject)]
    names = [keyword.arg for call in calls for keyword in getattr(call, "keywords", [])]
    return [f"with {name}" for name in names if name in case.labels.values() and not case.causes]


def _answers(function: ast.AST) -> list[str]:
    """What its mocks return, where one word says it."""
    answers = [(mocked_call(node), flat(node.value)) for node in ast.walk(function) if isinstance(node, ast.Assign)]
    words = {**VALUES, "None": "none", "True": "true", "False": "false"}
    return [f"when {name} gives {words[text]}" for name, text in answers if name and text in words]


def _checked(function: ast.AST) -> list[str]:
    """The attribute that its last assertion is about."""
    tests = [node.test for node in ast.walk(function) if isinstance(node, ast.Assert)]
    name = getattr(getattr(tests[-1], "left", None), "attr", "") if tests else ""
    return [f"and its {name}"] * (name not in ("", "call_args_list"))


def is_worth_writing(comment: str) -> bool:
    """Only if it names, whole, the comparison in the function itself that leads to a result."""
    return bool(
        re.match(r"(Returns|Raises|Warns|Yields|Prints) .* when `[^`]*([<>=]| in )", comment)
    ) and not re.search(r"\.\.\.`| in `\w+`\.$", comment)


def identifier(parts: Iterable[str], most: int = MAX_NAME) -> str:
    words = snake_case(" ".join(parts)).split("_")
    while len(words) > 2 and (len("_".join(words)) > most or words[-1] in DANGLING):
        words.pop()
    return "_".join(words)
