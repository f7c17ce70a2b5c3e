"""A test's name and comment. Both come from what it asserts and from the branches that it was seen to take."""

from __future__ import annotations

import ast
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from .cases import Case
from .layout import INDENT, WIDTH, flat
from .measure import Goal
from .project import Module
from .syntax import FUNCTIONS, called_name, dotted, first_line, functions_of, snake_case, span, tables_of

MOST_NAME = 76
MOST_VALUE = 28
ROOM = WIDTH - len(INDENT) - len("# ")
Outcome = Literal["holds", "true", "false", "caught"]
OPPOSITES = {ast.Eq: ast.NotEq, ast.Is: ast.IsNot, ast.In: ast.NotIn}
SIGNS = {"==": "is", "!=": "is not", "<=": "at most", ">=": "at least", "<": "below", ">": "above"}
REVERSED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
CONSUMERS = {"list": "Yields", "collected": "Yields", "itertools.islice": "", "asyncio.run": ""}
MARKS = {"-": "dash", "+": "plus", ":": "colon", ".": "dot", ",": "comma", "/": "slash", " ": "space", "\\n": "newline"}
DANGLING = {"when", "not", "is", "and", "or", "in", "catching"}
NOISE = {"self", "cls", "isinstance", "get", "typing"}


@dataclass(frozen=True)
class Decision:
    """One way out of a statement that branches."""

    line: int
    taken: bool
    function: str
    code: str
    """A condition, or what is caught."""
    outcome: Outcome
    guards_raise: bool = False
    passes_guard: bool = False
    """Whether the other way only raises, so that this one is nothing special."""

    @property
    def clause(self) -> str:
        """Such as "`size < 1`", which reads on from "when"."""
        if self.outcome == "caught":
            return f"it catches {self.code}"
        return f"`{self.code}`" if self.outcome == "holds" else f"`{self.code}` is {self.outcome}"


def _opposite(test: ast.expr) -> tuple[str, Outcome]:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return flat(test.operand), "holds" if isinstance(test.operand, (ast.Compare, ast.Call)) else "true"
    if isinstance(test, ast.Compare) and len(test.ops) == 1:
        for one, other in [*OPPOSITES.items(), *((b, a) for a, b in OPPOSITES.items())]:
            if isinstance(test.ops[0], one):
                return flat(ast.Compare(test.left, [other()], test.comparators)), "holds"
    return flat(test), "false"


class Paths:
    """The decisions that a module's code can take."""

    def __init__(self, module: Module) -> None:
        self.branches: dict[int, tuple[int, Decision, Decision]] = {}
        self.handlers: dict[int, Decision] = {}
        self.returns: dict[str, dict[int, str]] = {}
        self.spans = {name: span(function) for name, function in functions_of(module.tree)}
        for name, function in functions_of(module.tree):
            is_plain = not any(isinstance(node, FUNCTIONS) for node in ast.walk(function) if node is not function)
            for node in ast.walk(function):
                if isinstance(node, ast.If) and first_line(node.body[0]) > node.lineno:
                    is_value = isinstance(node.test, (ast.Name, ast.Attribute, ast.Subscript))
                    raises = [bool(body) and isinstance(body[-1], ast.Raise) for body in (node.body, node.orelse)]
                    self.branches[node.lineno] = (
                        first_line(node.body[0]),
                        Decision(node.lineno, True, name, flat(node.test), "true" if is_value else "holds", raises[0]),
                        Decision(node.lineno, False, name, *_opposite(node.test), raises[1], raises[0]),
                    )
                elif isinstance(node, ast.ExceptHandler):
                    kind = flat(node.type) if node.type else "an exception"
                    is_raising = isinstance(node.body[-1], ast.Raise)
                    self.handlers[node.body[0].lineno] = Decision(node.lineno, True, name, kind, "caught", is_raising)
                # A variable's name alone would tell a reader nothing.
                elif isinstance(node, ast.Return) and node.value and is_plain and not isinstance(node.value, ast.Name):
                    self.returns.setdefault(name, {})[node.lineno] = flat(node.value)

    def decisions(self, goals: Iterable[Goal]) -> set[Decision]:
        found = set()
        for line, target in goals:
            if target == 0 and line in self.handlers:
                found.add(self.handlers[line])
            elif target and line in self.branches:
                body, yes, no = self.branches[line]
                found.add(yes if target == body else no)
        return found


@dataclass(frozen=True)
class Behaviour:
    verb: str
    detail: str
    words: str = ""
    """For a name."""
    returned: str = ""
    """For a name that has no condition to give."""


def _expected(node: ast.expr, function: ast.AST, assigned: dict[str, ast.expr]) -> list[ast.expr]:
    """The value that the expression stands for, in each row."""
    if isinstance(node, ast.Call) and dotted(node.func) == "pytest.approx" and node.args:
        node = node.args[0]
    for names, rows in tables_of(function):
        if dotted(node) in names and rows and all(len(cells) == len(names) for cells in rows):
            return [cells[names.index(dotted(node))] for cells in rows]
    return [assigned.get(dotted(node), node)]


def _kind(node: ast.expr) -> str:
    if isinstance(node, ast.Constant):
        return {str: "a string", bytes: "bytes", int: "an int", float: "a float"}.get(type(node.value), flat(node))
    if isinstance(node, ast.UnaryOp):
        return _kind(node.operand)
    if isinstance(node, (ast.List, ast.Dict, ast.Tuple, ast.Set)):
        return f"a {type(node).__name__.lower()}"
    maker = dotted(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""
    is_class = maker[:1].isupper() or flat(node).startswith(("datetime.", "set(", "frozenset(", "range("))
    return _an(maker) if maker and is_class else f"`{flat(node)}`" if len(flat(node)) <= MOST_VALUE else "a value"


def _value_phrase(values: Sequence[ast.expr], is_yielded: bool) -> str:
    """The values themselves if they are short, and else what kind they are."""
    texts = list(dict.fromkeys(map(flat, values)))
    if len(texts) <= 2 and len("".join(texts)) <= MOST_VALUE:
        return "nothing" if is_yielded and texts == ["[]"] else " or ".join(texts)
    kinds = list(dict.fromkeys(map(_kind, values)))
    sizes = {len(getattr(value, "elts", getattr(value, "keys", []))) for value in values}
    are_items = is_yielded and all(isinstance(value, ast.List) for value in values)
    if len(kinds) == 1 and len(sizes) == 1 and min(sizes):
        return f"{kinds[0]} of " * (not are_items) + f"{min(sizes)} item{'s' * (min(sizes) > 1)}"
    return "each row's items" if are_items else " or ".join(kinds) if len(kinds) <= 2 else "values of several types"


def _an(kind: str) -> str:
    return f"{'an' if kind[0] in 'AEIOaeio' and kind[:3] != 'One' else 'a'} {kind}"


def _short_name(subject: str) -> str:
    """The name by which it is called."""
    return subject.removesuffix(".__init__").rpartition(".")[2]


def behaviour(function: ast.AST, subject: str) -> Behaviour:
    """Claims that the subject returns something only where the assertion is about its call."""
    for node in ast.walk(function):
        name = dotted(node.func) if isinstance(node, ast.Call) and node.args else ""
        if isinstance(node, ast.Call) and name in ("pytest.raises", "pytest.warns"):
            verb, kind = name.removeprefix("pytest."), flat(node.args[0]).rpartition(".")[2]
            return Behaviour(verb.title(), kind, f"{verb} {kind}")
    last = _short_name(subject)
    assigned = {dotted(node.targets[0]): node.value for node in ast.walk(function) if isinstance(node, ast.Assign)}

    def verb_for(node: ast.expr) -> str:
        node = assigned.get(dotted(node), node)
        callee = node.func if isinstance(node, ast.Call) else node
        if getattr(callee, "attr", dotted(callee)) == last:
            return "Builds" if subject.endswith(".__init__") else "Returns"
        if isinstance(node, ast.Call) and node.args and dotted(callee) in CONSUMERS and verb_for(node.args[0]):
            return CONSUMERS[dotted(callee)] or verb_for(node.args[0])
        if last in ("__eq__", "__ne__") and not isinstance(node, ast.Compare):
            return ""
        return "Gives" if last.endswith("__") and last != "__init__" and not isinstance(node, ast.Attribute) else ""

    tests = [node.test for node in ast.walk(function) if isinstance(node, ast.Assert)]
    for test in tests:
        if isinstance(test, ast.Call) and dotted(test.func) == "isinstance" and verb_for(test.args[0]):
            kind, verb = flat(test.args[1]).rpartition(".")[2], verb_for(test.args[0])
            return Behaviour(verb, _an(kind), returned=kind * (verb == "Returns"))
        if isinstance(test, ast.Call) and isinstance(test.func, ast.Attribute) and test.func.attr == "startswith":
            verb, start = verb_for(test.func.value), ", ".join(map(flat, test.args))
            if verb:
                return Behaviour(
                    verb, f"text that starts {f'with {start}' if len(start) <= MOST_VALUE else 'as shown'}"
                )
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Eq, ast.Is)) and verb_for(test.left):
            verb = verb_for(test.left)
            value = _value_phrase(_expected(test.comparators[0], function, assigned), verb == "Yields")
            return Behaviour(verb, value, returned=value * (value in ("None", "True", "False")))
    checked = [flat(test.left) for test in tests if isinstance(test, ast.Compare)]
    searches = [node for node in ast.walk(function) if isinstance(node, ast.Call) and called_name(node) == "search"]
    if searches and last in flat(searches[0].func) and any(".group()" in text for text in checked):
        return Behaviour("Finds", "a match", "matches")
    if any("capsys" in text for text in checked):
        return Behaviour("Prints", "to stdout", "prints")
    shown = [f"`{text}`" for text in checked if len(text) <= MOST_VALUE and text != "result"]
    return Behaviour("Checks", shown[0] if shown else "the outcome")


def _own_goals(case: Case) -> list[Goal]:
    lines = set(case.focus)
    return [goal for goal in case.goals if not lines or goal[0] in lines]


class Describer:
    def __init__(self, paths: Paths, cases: Sequence[Case]) -> None:
        self.paths = paths
        self.decisions = {case: paths.decisions(_own_goals(case)) for case in cases}
        self.frequency = Counter(decision for taken in self.decisions.values() for decision in taken)

    def telling(self, cases: Sequence[Case], raises: bool = False) -> Decision | None:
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
        does = behaviour(function, subject)
        sentence, decision = f"{does.verb} {does.detail}", self.telling(cases, does.verb == "Raises")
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
            paths = [
                f", from `{text}`" for text in taken[:1] if does.verb == "Returns" and not does.detail.endswith(text)
            ]
            paths += [f" after `{subject.removesuffix('.__init__')}`"] * (
                does.verb == "Checks" and subject != "<module>"
            )
        comment = next((sentence + path for path in paths if len(sentence + path) < ROOM), sentence)
        tree = cases[0].tree()
        sides = [node.comparators[0] for node in ast.walk(tree) if isinstance(node, ast.Compare)]
        expected = {node for side in sides for node in ast.walk(side)}
        calls = [node for node in ast.walk(tree) if node not in expected and called_name(node) == _short_name(subject)]
        keywords = [keyword.arg for call in calls for keyword in getattr(call, "keywords", [])]
        options = [name for name in keywords if name in cases[0].labels.values()]
        condition = f"when {words_of(decision)}" if decision else f"with {options[0]}" if options else ""
        words = f"returns {does.returned}" if does.returned and not decision else does.words
        return identifier(["test", subject, words, condition]), comment + "."


def words_of(decision: Decision) -> str:
    text = "catching " * (decision.outcome == "caught") + decision.code.replace("`", "")
    text = re.sub(r'"(\\n|\W)"', lambda mark: f" {MARKS.get(mark[1], 'mark')} ", text)
    if decision.outcome == "false":
        is_order = len(re.findall(r" [<>]=? | and | or ", text)) == 1 and re.search(r" [<>]=? ", text)
        text = re.sub(r"[<>]=?", lambda sign: REVERSED[sign[0]], text) if is_order else f"not {text}"
    text = re.sub(r"isinstance\(([\w.]+), ", r"\1 is ", text)
    text = re.sub(r"[=!<>]=|[<>]", lambda sign: SIGNS[sign[0]], text).replace('""', "empty")
    return " ".join(word for word in snake_case(text).split("_") if word not in NOISE) or f"line {decision.line}"


def identifier(parts: Iterable[str], most: int = MOST_NAME) -> str:
    words = snake_case(" ".join(parts)).split("_")
    while len(words) > 2 and (len("_".join(words)) > most or words[-1] in DANGLING):
        words.pop()
    return "_".join(words)
