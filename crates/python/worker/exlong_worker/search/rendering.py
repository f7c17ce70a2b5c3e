"""An expectation as the test that a person would write."""

from __future__ import annotations

import ast
import builtins
import re
import textwrap
from dataclasses import replace

from ..generate.case import Case
from ..project.local_fixtures import AUTOMATIC
from ..source.printer import flat
from ..source.syntax import free_names, names_in, renamed
from .circumstances import causes_of, earlier, effect_of
from .executor import Executor
from .expectations import Expectation, is_construction
from .home_paths import as_fixture, moved_home
from .layouts import REQUEST, name_of
from .namespace import FIXTURES, Names
from .program import OPEN, Node, action_of, free_name, layout_of, program_of, script_of, subject_of, text_of, walk
from .variation import Variation

CALLS = re.compile(r"(.+)\.call_args_list == \[mock\.call(\(.*\))\]")
ENTERED = re.compile(r"(?:(\w+) = )?await entered\((.*)\)")


def _assertion(fact: str) -> str:
    once = CALLS.fullmatch(fact)
    if once and "), mock.call(" not in once[2]:
        return f"{once[1]}.assert_called_once_with{once[2]}"
    spy, _, count = fact.rpartition(".call_count == ")
    method = {"0": "assert_not_called", "1": "assert_called_once"}.get(count)
    return f"{spy}.{method}()" if spy and method else f"assert {fact}"


def _uses(name: str, lines: list[str]) -> int:
    return sum(isinstance(node, ast.Name) and node.id == name for line in lines for node in ast.walk(ast.parse(line)))


def _without_idle_names(node: Node, facts: list[str], steps: tuple[Node, ...]) -> Node:
    """A value that has a name only so that it could be observed goes back to its place, unless it is."""
    if node.kind == "ref":
        return node
    kids = tuple(_without_idle_names(kid, facts, steps) for kid in node.kids)
    is_idle = node.kind == "let" and not any(re.search(rf"\b{node.head}(_\d+)?\b", fact) for fact in facts)
    is_single = is_idle and sum(part == node for step in steps for _, part in walk(step)) == 1
    return kids[0] if is_single else Node(node.kind, node.head, kids)


def _inlined(call: str, claim: str) -> str:
    """An assertion about the call itself, which needs no variable."""
    node = ast.parse(call, mode="eval").body
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In) and claim in (" is True", " is False"):
        node.ops = [ast.In() if claim == " is True" else ast.NotIn()]
        return f"assert {flat(node)}"
    is_operation = isinstance(node, (ast.Compare, ast.BinOp, ast.UnaryOp))
    is_operation |= call.startswith("await ") and not claim.startswith(" ")
    return f"assert {f'({call})' if is_operation else call}{claim}"


def _as_statement(line: str) -> str:
    """The search enters an asynchronous context manager through a helper."""
    start, _, last = line.rpartition("\n")
    found, indent = ENTERED.fullmatch(last.lstrip()), last[: len(last) - len(last.lstrip())]
    if not found:
        return line
    text = f"async with {found[2]}{f' as {found[1]}' * bool(found[1])}:\n    pass"
    return f"{start}\n{textwrap.indent(text, indent)}".lstrip("\n")


def _body(expectation: Expectation, names: Names) -> list[str]:
    facts = [fact for fact in expectation.facts if fact in expectation.asserted]
    steps = expectation.program.kids
    plain = program_of([_without_idle_names(step, [*facts, *expectation.closing], steps) for step in steps])
    # Two variables of one name are numbered, which taking one away would change.
    lets = {node for _, node in walk(expectation.program) if node.kind == "let"}
    program = plain if len({node.head for node in lets}) == len(lets) else expectation.program
    script = script_of(program, names.statements)
    *set_up, action = [text for _, text in script.statements]
    for path, place in (own.split(" = ") for own in set_up if re.fullmatch(r'\w+ = tmp_path / "[^"]*"', own)):
        facts = [fact.replace(f"({place}).", f"{path}.") for fact in facts]
    result, checks = steps[-1].head, list(map(_assertion, facts))
    is_simple = steps[-1].kind == "step" and result
    call = action.removeprefix(f"{result} = ")
    is_alone = len(checks) == 1 and _uses(result or "_", checks) == 1 and not expectation.warns and len(call) < 100
    is_alone &= not layout_of(program) and not ENTERED.fullmatch(call)
    if is_simple and is_alone and re.match(rf"assert {result}\b", checks[0]):
        action, checks = _inlined(call, checks[0].removeprefix(f"assert {result}")), []
    elif result and not _uses(result, checks):
        action = call if is_simple else action.replace(f" as {result}:\n", ":\n")
    for kind, expected, name in [("warns", expectation.warns, "caught"), ("raises", expectation.raises, "error")]:
        if expected:
            binding = f" as {name}" * bool(_uses(name, checks))
            action = f"with pytest.{kind}({expected}){binding}:\n{textwrap.indent(action, '    ')}"
    lines = [*set_up, action, *checks, *expectation.closing]
    for at, step in enumerate(set_up):
        name = step.partition(" = ")[0]
        if name.isidentifier() and _uses(name, lines) == 1:
            lines[at] = step.partition(" = ")[2]
    return list(map(_as_statement, lines))


def _nested(lines: list[str]) -> str:
    at = next((at for at, line in enumerate(lines) if line.endswith(OPEN)), None)
    if at is None:
        return "\n".join(lines)
    return "\n".join([*lines[:at], f"{lines[at].removesuffix(OPEN)}:", _indented(_nested(lines[at + 1 :]))])


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")


def _with_own_loop(body: str, program: Node) -> str:
    """For a project that has no plugin for `async def` tests."""
    tree = ast.parse(body)
    waits = [node for node in ast.walk(tree) if isinstance(node, ast.Await)]
    steps = [step for step in program.kids if step.kind not in ("patch", "env")]
    if len(waits) != 1 or len(steps) > 1 or "asyncio." in body or "async with" in body:
        return f"async def scenario():\n{_indented(body)}\nasyncio.run(scenario())"

    class Runner(ast.NodeTransformer):
        def visit_Await(self, node: ast.Await) -> ast.AST:
            return ast.Call(ast.Name("asyncio.run", ast.Load()), [node.value], [])

    return ast.unparse(Runner().visit(tree))


def _function(expectation: Expectation, executor: Executor, first: list[str]) -> str:
    program, host = expectation.program, executor.host
    body, script = _nested([*first, *_body(expectation, executor.names)]), script_of(program)
    is_async, marks = script.is_async and host.async_marks is not None, script.marks
    if script.is_async and not is_async:
        body = _with_own_loop(body, program)
    used = free_names(body)
    fixtures = [name for name in [*host.names, *FIXTURES] if name in used]
    if idle := [f'"{name}"' for name in script.fixtures if name not in used]:
        marks = [*marks, f"usefixtures({', '.join(idle)})"]
    head = "".join(f"@pytest.mark.{mark}\n" for mark in [*marks, *(host.async_marks or []) * is_async])
    # Many projects have pytest look for `test_*` alone.
    function = f"{head}{'async ' * is_async}def test_it({', '.join(fixtures)}):\n{_indented(body)}"
    better = {name: kind for name, kind in expectation.kinds.items() if re.match("instance|result|existing_", name)}
    better.update({"result": "response"} if layout_of(program)[:1] == (REQUEST,) else {})
    for old, new in better.items():
        if new and free_name(new, names_in(ast.parse(function)), fixtures, vars(builtins)) == new:
            function = renamed(function, old, new)
    return function


def _title(expectation: Expectation, executor: Executor) -> str:
    action, (owner, _, method) = action_of(expectation.program.kids[-1]), subject_of(expectation.program).partition(".")
    if words := [own[len("word:") :] for own in layout_of(expectation.program) if own.startswith("word:")]:
        return " ".join(words)
    if not method and is_construction(expectation.program, executor):
        return f"{owner}.__init__"
    kind = action.head.key.partition(":")[0].rpartition(".")[0].rpartition(".")[2] if action and method else ""
    return f"{kind}.{method}" if kind and f"class {owner}" not in executor.module.source else ""


def case_of(expectation: Expectation, variation: Variation, origin: str, has_fixtures: bool) -> Case:
    """`has_fixtures` says that the file will be in pytest's form."""
    executor = variation.executor
    preambles = [own.preamble(executor) for own in executor.frameworks]
    program, home = expectation.program, moved_home(executor.names)
    if has_fixtures and any(step in home for step in program.kids):
        program = program_of([step for step in program.kids if step not in home])
        expectation = replace(expectation, program=program)
        preambles.append((["import pytest", as_fixture(home)], []))
    function = _function(expectation, executor, [line for _, lines in preambles for line in lines])
    calls = [node for _, node in walk(program) if node.kind == "call"]
    arguments = [pair for call in calls for pair in zip(call.head.labels, call.kids[1:])]
    arguments += [(label, kid.kids[0]) for label, kid in arguments if kid.kind == "form" and len(kid.kids) == 1]
    labels = {text_of(kid): name_of(label) for label, kid in arguments if name_of(label)}
    focus = sorted({0, *(executor.probes[number].line for number in expectation.own_features if type(number) is int)})
    local = executor.project.local_fixtures
    used = [AUTOMATIC, *executor.host.used_by(script_of(program)), *names_in(ast.parse(function))]
    copied = [line for name, lines in local.items() if name in used for line in lines]
    prelude = [*copied, *executor.names.prelude(function), *(line for lines, _ in preambles for line in lines)]
    case = Case(function, list(dict.fromkeys(prelude)), origin, True, subject_of(program), labels)
    case.expected_kills, case.focus, case.after = {*expectation.kills, *expectation.hopes}, focus, earlier(program)
    action = action_of(program.kids[-1])
    given = zip(action.head.labels, action.kids[1:]) if action else []
    case.inputs = {name_of(label): text_of(kid) for label, kid in given if name_of(label)}
    case.causes, case.effect = causes_of(expectation, variation), effect_of(expectation)
    case.title = _title(expectation, executor)
    return case
