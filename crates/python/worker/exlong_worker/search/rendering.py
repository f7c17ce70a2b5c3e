"""An expectation as the test that a person would write."""

from __future__ import annotations

import ast
import re
import textwrap

from ..generate.case import Case
from ..project.local_fixtures import AUTOMATIC
from ..source.syntax import free_names, names_in, renamed
from .executor import Executor
from .expectations import Expectation
from .layouts import LOGGING_IN, REQUEST, is_sent_to_login, name_of
from .namespace import FIXTURES, Names
from .program import OPEN, Node, action_of, layout_of, program_of, script_of, subject_of, text_of, walk
from .values.references import CREDENTIALS, MISSING_ID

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
    if node.kind == "ref":
        return node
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
    if is_simple and is_alone and not layout_of(program) and re.match(rf"assert {result}\b", checks[0]):
        is_operation = isinstance(ast.parse(call, mode="eval").body, (ast.Compare, ast.BinOp, ast.UnaryOp))
        is_operation |= call.startswith("await ") and not checks[0].startswith(f"assert {result} ")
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
    if len(waits) != 1 or sum(step.kind not in ("patch", "env") for step in program.kids) > 1 or "asyncio." in body:
        return f"async def scenario():\n{_indented(body)}\nasyncio.run(scenario())"

    class Runner(ast.NodeTransformer):
        def visit_Await(self, node: ast.Await) -> ast.AST:
            return ast.Call(ast.Name("asyncio.run", ast.Load()), [node.value], [])

    return ast.unparse(Runner().visit(tree))


def _function(expectation: Expectation, executor: Executor) -> str:
    program, host = expectation.program, executor.host
    body, script = _nested(_body(expectation, executor.names)), script_of(program)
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
    is_response = layout_of(program)[:1] == (REQUEST,) and "response" not in names_in(ast.parse(function))
    return renamed(function, "result", "response") if is_response else function


def _earlier(program: Node) -> str:
    """The last thing that the set-up does only for its effect."""
    calls = [action_of(step) for step in program.kids[:-1] if step.kind == "step" and not step.head]
    head = next((call.head for call in reversed(calls) if call), None)
    method = re.search(r"\.(\w+)\(", head.form) if head else None
    return (head.subject.rpartition(".")[2] or (method[1] if method else "")) if head else ""


def _cause(expectation: Expectation, executor: Executor) -> str:
    """What a person would say is special about the request or the command."""
    *before, step = expectation.program.kids
    call, status = action_of(step), expectation.outcome and expectation.outcome.status
    if not call or not call.head.layout or not status:
        return ""
    given, earlier = dict(zip(call.head.labels, call.kids[1:])), list(map(action_of, before))
    code = status[0][0] if isinstance(status[0], tuple) else status[0]
    is_anonymous = "headers:" not in given and not any(LOGGING_IN.search(text_of(own)) for own in filter(None, earlier))
    is_guard = code in (401, 403) and not expectation.own_features or is_sent_to_login(status[0], call.head.layout)
    if is_guard and is_anonymous:
        return "when anonymous"
    causes: list[tuple[int, str]] = [(2, "when repeated")] * (call in earlier) + [(0, "for other user")] * (code == 403)
    for own in executor.catalog.signature(call.head.key) or []:
        value, name, kinds = given.get(own.label), name_of(own.label), own.shape.refers_to
        if value is None:
            causes += [(1, f"without {name}")] * own.is_usual
        elif kinds == (CREDENTIALS,):
            causes += [(0, "with invalid token")] * (value.kind in ("dict", "const"))
        elif kinds and value.kind == "const" and (value.head == MISSING_ID or code == 404):
            causes.append((0, f"for unknown {kinds[0] or name}"))
        elif value.kind == "const" and value.head == "":
            causes.append((1, f"with empty {name}"))
        elif not (own.is_required or own.is_usual):
            choice = value.head if str(value.head).isidentifier() and own.shape.annotation is not str else ""
            causes.append((3, f"with {name} {choice if isinstance(choice, str) else ''}"))
    return min(causes, key=lambda own: own[0], default=(0, ""))[1]


def case_of(expectation: Expectation, executor: Executor, origin: str) -> Case:
    program, function = expectation.program, _function(expectation, executor)
    calls = [node for _, node in walk(program) if node.kind == "call"]
    arguments = [pair for call in calls for pair in zip(call.head.labels, call.kids[1:])]
    labels = {text_of(kid): name_of(label) for label, kid in arguments if name_of(label)}
    focus = sorted({0, *(executor.probes[number].line for number in expectation.own_features if type(number) is int)})
    local = executor.project.local_fixtures
    used = [AUTOMATIC, *executor.host.used_by(script_of(program)), *names_in(ast.parse(function))]
    copied = [line for name, lines in local.items() if name in used for line in lines]
    prelude = list(dict.fromkeys([*copied, *executor.names.prelude(function)]))
    case = Case(function, prelude, origin, True, subject_of(program), labels)
    case.expected_kills, case.focus, case.after = {*expectation.kills, *expectation.hopes}, focus, _earlier(program)
    action = action_of(program.kids[-1])
    given = zip(action.head.labels, action.kids[1:]) if action else []
    case.inputs = {name_of(label): text_of(kid) for label, kid in given if name_of(label)}
    case.cause = _cause(expectation, executor)
    return case
