"""An expectation as the test that a person would write."""

from __future__ import annotations

import ast
import re
import textwrap

from ..generate.case import Case
from ..source.syntax import free_names
from .executor import Executor
from .expectations import Expectation
from .namespace import FIXTURES, Names
from .program import Node, program_of, script_of, subject_of, text_of, walk

CALLS = re.compile(r"(.+)\.call_args_list == \[mock\.call(\(.*\))\]")


def _assertion(fact: str) -> str:
    once = CALLS.fullmatch(fact)
    if once and "), mock.call(" not in once[2]:
        return f"{once[1]}.assert_called_once_with{once[2]}"
    spy = fact.removesuffix(".call_count == 0")
    return f"assert {fact}" if spy == fact else f"{spy}.assert_not_called()"


def _uses(name: str, lines: list[str]) -> int:
    return sum(isinstance(node, ast.Name) and node.id == name for line in lines for node in ast.walk(ast.parse(line)))


def _without_idle_names(node: Node, facts: list[str], steps: tuple[Node, ...]) -> Node:
    """A value that has a name only so that it could be observed goes back to its place, unless it is."""
    kids = tuple(_without_idle_names(kid, facts, steps) for kid in node.kids)
    is_idle = node.kind == "let" and not any(re.search(rf"\b{node.head}(_\d+)?\b", fact) for fact in facts)
    is_single = is_idle and sum(part == node for step in steps for _, part in walk(step)) == 1
    return kids[0] if is_single else Node(node.kind, node.head, kids)


def _body(expectation: Expectation, names: Names) -> list[str]:
    facts = [fact for fact in expectation.facts if fact in expectation.asserted]
    steps = expectation.program.kids
    plain = program_of([_without_idle_names(step, facts, steps) for step in steps])
    # Two variables of one name are numbered, which taking one away would change.
    lets = {node for _, node in walk(expectation.program) if node.kind == "let"}
    program = plain if len({node.head for node in lets}) == len(lets) else expectation.program
    *set_up, action = [text for _, text in script_of(program, names.statements).statements]
    result, checks = steps[-1].head, list(map(_assertion, facts))
    is_simple = steps[-1].kind == "step" and result
    call = action.removeprefix(f"{result} = ")
    is_alone = len(checks) == 1 and _uses(result or "_", checks) == 1 and not expectation.warns and len(call) < 100
    if is_simple and is_alone and re.match(rf"assert {result}\b", checks[0]):
        is_operation = isinstance(ast.parse(call, mode="eval").body, (ast.Compare, ast.BinOp, ast.UnaryOp))
        return [*set_up, f"assert {f'({call})' if is_operation else call}{checks[0].removeprefix(f'assert {result}')}"]
    if result and not _uses(result, checks):
        action = call if is_simple else action.replace(f" as {result}:\n", ":\n")
    for kind, expected, name in [("warns", expectation.warns, "caught"), ("raises", expectation.raises, "error")]:
        if expected:
            binding = f" as {name}" * bool(_uses(name, checks))
            action = f"with pytest.{kind}({expected}){binding}:\n{textwrap.indent(action, '    ')}"
    lines = [*set_up, action, *checks]
    for at, step in enumerate(set_up):
        name = step.partition(" = ")[0]
        if name.isidentifier() and _uses(name, lines) == 1:
            lines[at] = step.partition(" = ")[2]
    return lines


def case_of(expectation: Expectation, executor: Executor, origin: str) -> Case:
    names = executor.names
    body = "\n".join(_body(expectation, names))
    fixtures = [name for name in FIXTURES if name in free_names(body)]
    # Many projects have pytest look for `test_*` alone.
    function = f"def test_it({', '.join(fixtures)}):\n{textwrap.indent(body, '    ')}"
    calls = [node for _, node in walk(expectation.program) if node.kind == "call"]
    arguments = [pair for call in calls for pair in zip(call.head.labels, call.kids[1:])]
    labels = {text_of(kid): label.strip("*=") for label, kid in arguments if label}
    subject = subject_of(expectation.program)
    focus = sorted({0, *(executor.probes[number].line for number in expectation.own_features if type(number) is int)})
    return Case(function, names.prelude(function), origin, True, subject, labels, set(expectation.kills), focus)
