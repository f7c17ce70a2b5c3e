"""The decisions that a module's code can take, and each in words."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from ..execution.coverage_goals import Goal
from ..source.module import Module
from ..source.printer import flat
from ..source.syntax import FUNCTIONS, called_name, first_line, functions_of, names_in, snake_case, span

Outcome = Literal["holds", "true", "false", "caught"]
OPPOSITES = {ast.Eq: ast.NotEq, ast.Is: ast.IsNot, ast.In: ast.NotIn}
SIGNS = {"==": "is", "!=": "is not", "<=": "at most", ">=": "at least", "<": "below", ">": "above"}
REVERSED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
MARKS = {"-": "dash", "+": "plus", ":": "colon", ".": "dot", ",": "comma", "/": "slash", " ": "space", "\\n": "newline"}
MAX_WORDS = 6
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

    is_internal: bool = False
    """Whether it is about a local variable or a private attribute, of which a caller knows nothing."""

    @property
    def clause(self) -> str:
        """Such as "`size < 1`", which reads on from "when"."""
        if self.outcome == "caught":
            return f"it catches {self.code}"
        return f"`{self.code}`" if self.outcome == "holds" else f"`{self.code}` is {self.outcome}"


def _refuses(node: ast.stmt) -> bool:
    return isinstance(node, ast.Raise) or called_name(getattr(node, "value", node)) in ("abort", "exit")


def _opposite(test: ast.expr) -> tuple[str, Outcome]:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return flat(test.operand), "holds" if isinstance(test.operand, (ast.Compare, ast.Call)) else "true"
    if isinstance(test, ast.Compare) and len(test.ops) == 1:
        for one, other in [*OPPOSITES.items(), *((b, a) for a, b in OPPOSITES.items())]:
            if isinstance(test.ops[0], one):
                return flat(ast.Compare(test.left, [other()], test.comparators)), "holds"
    return flat(test), "false"


class Branches:
    """The decisions that a module's code can take."""

    def __init__(self, module: Module) -> None:
        self.branches: dict[int, tuple[int, Decision, Decision]] = {}
        self.handlers: dict[int, Decision] = {}
        self.returns: dict[str, dict[int, str]] = {}
        self.spans = {name: span(function) for name, function in functions_of(module.tree)}
        self.spans.update((node.name, span(node)) for node in module.tree.body if isinstance(node, ast.ClassDef))
        for name, function in functions_of(module.tree):
            is_plain = not any(isinstance(node, FUNCTIONS) for node in ast.walk(function) if node is not function)
            names = (own for own in ast.walk(function) if isinstance(own, ast.Name))
            variables = {own.id for own in names if isinstance(own.ctx, ast.Store)}
            variables |= {own.arg for own in ast.walk(function) if isinstance(own, ast.arg)}
            variables -= {own.arg for own in ast.walk(function.args) if isinstance(own, ast.arg)}
            for node in ast.walk(function):
                if isinstance(node, ast.If) and first_line(node.body[0]) > node.lineno:
                    is_value = isinstance(node.test, (ast.Name, ast.Attribute, ast.Subscript))
                    raises = [bool(body) and _refuses(body[-1]) for body in (node.body, node.orelse)]
                    yes = Decision(node.lineno, True, name, flat(node.test), "true" if is_value else "holds", raises[0])
                    no = Decision(node.lineno, False, name, *_opposite(node.test), raises[1], raises[0])
                    # A private attribute may be behind a property of the same name.
                    owner, private = name.rpartition(".")[0], re.findall(r"\._([a-z]\w*)", yes.code)
                    is_hidden = any(f"{owner}.{own}" not in self.spans for own in private)
                    is_internal = bool(names_in(node.test) & variables) or is_hidden
                    yes, no = (replace(own, is_internal=is_internal) for own in (yes, no))
                    self.branches[node.lineno] = (first_line(node.body[0]), yes, no)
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


def phrase_of(decision: Decision, is_forced: bool = False) -> str:
    """For a test's name, such as "without timeout". Unless it is forced, nothing for what only the source explains."""
    if decision.outcome == "caught":
        return "on " + re.split(r"[,)]", decision.code)[0].rpartition(".")[2].removeprefix("an ")
    text, is_negated = decision.code.replace("`", ""), decision.outcome == "false"
    if found := re.fullmatch(r"(not )?(self\.)?(\w+)(?: is (not )?None)?", text):
        is_absent = is_negated ^ bool(found[1]) ^ (text.endswith("None") and not found[4])
        is_state = re.search(r"^_?(is|has)_|ed$", found[3])
        name = re.sub("^_?is_", "", found[3])
        phrase = f"when {'not ' * is_absent}{name}" if is_state else f"{'without' if is_absent else 'with'} {name}"
        return phrase * (is_forced or not decision.is_internal)
    if found := re.fullmatch(r"(not )?_?is_(\w+)\(\w+\)", text):
        return f"when {'not ' * (is_negated ^ bool(found[1]))}{found[2]}" * (is_forced or not decision.is_internal)
    is_compound = bool(re.search(r"(?<![\w.])(?!len|isinstance)\w+\(", text))
    is_compound |= bool(re.search(r" (and|or|if|for) |\[| in [({]|\w\.\w+\.\w", text.replace("self.", "")))
    text = re.sub(r'"(\\n|\W)"', lambda mark: f" {MARKS.get(mark[1], 'mark')} ", text)
    text = re.sub(r"len\(([\w.]+)\)", r"\1 length", re.sub(r"(?<![\w)] )-(?=\d)", "minus ", text))
    if found := re.fullmatch(r"(not )?isinstance\(([\w.]+), (.*)\)", text):
        text, is_negated = f"{found[2]} is {'not ' * (is_negated ^ bool(found[1]))}{found[3]}", False
    if is_negated:
        is_order = len(re.findall(r" [<>]=? | and | or ", text)) == 1 and re.search(r" [<>]=? ", text)
        text = re.sub(r"[<>]=?", lambda sign: REVERSED[sign[0]], text) if is_order else f"not {text}"
    text = re.sub(r"[=!<>]=|[<>]", lambda sign: SIGNS[sign[0]], text).replace('""', "empty")
    words = [word for word in snake_case(text).split("_") if word not in NOISE]
    is_plain = not (decision.is_internal or is_compound or text.startswith("not ")) and len(words) <= MAX_WORDS
    return f"when {' '.join(words)}" * bool(words and (is_plain or is_forced))
