"""What a test's variables hold: which deserve a name, and which must be closed."""

from __future__ import annotations

import asyncio
import inspect

from ..source.syntax import snake_case
from .executor import CLEAN, Executor, Run
from .namespace import COROUTINES
from .program import SIMULATED, Node, action_of, code, free_name, program_of, replaced, script_of, walk
from .realism import closing_method, unmanaged


def kind_of(value: object, executor: Executor) -> str:
    """A name for a variable that holds it, if it is of one of the project's classes or a future."""
    if isinstance(value, asyncio.Future):
        return "future"
    is_own = any(type(value) is kind for kind in executor.catalog.classes.values())
    return "_".join(snake_case(type(value).__name__).split("_")[-2:]) * is_own


def with_named_steps(program: Node, executor: Executor) -> Node:
    """What an earlier call gave, such as a job, may show the action's effect."""
    calls = {at: action_of(step) for at, step in enumerate(program.kids[:-1]) if step.kind == "step" and not step.head}
    places = [at for at, own in calls.items() if own and own.head.subject and not own.head.layout]
    places = [at for at in places if not (own := calls[at]) or not own.head.is_statement]
    if not places:
        return program
    steps = list(program.kids)
    run = executor.run(
        program_of([own._replace(head=f"_{at}") if at in places else own for at, own in enumerate(steps)])
    )
    seen = [run.namespace.get(name) for name in [*script_of(program).variables, *run.fixtures]]
    for at in places:
        value = run.namespace.get(f"_{at}")
        if (kind := kind_of(value, executor)) and not any(value is own for own in seen):
            taken = {step.head for step in steps}
            name = free_name(f"other_{kind}" if kind in taken else kind, taken, executor.names.statements)
            steps[at], seen = steps[at]._replace(head=name), [*seen, value]
    return program_of(steps)


def with_named_coroutines(run: Run) -> Node:
    """One that the action has refused is for the test to close."""
    program, last = run.program, len(run.program.kids) - 1
    for path, node in walk(program.kids[last], (last,)) if run.is_deliberate else []:
        text = node.head if node.kind == "code" else node.head[0] if node.kind == "form" else ""
        if text.partition("(")[0] in COROUTINES and SIMULATED not in str(run.error):
            return replaced(program, path, Node("let", "coroutine", (node,)))
    return program


def closings(run: Run, executor: Executor) -> list[str]:
    """The statements that close what the program has built, put to work and left open."""
    found, steps = [], run.program.kids
    for at in unmanaged(run.program, executor.catalog):
        name, kind = steps[at].head, type(run.namespace.get(steps[at].head))
        calls = [own.head.form for own in map(action_of, steps[at + 1 :]) if own and own.kids[0] == code(name)]
        method = closing_method(kind, executor.catalog)
        is_async = inspect.iscoroutinefunction(getattr(kind, method, None))
        is_closed = any(own.endswith(f"{method}({{arguments}})") or "entered(" in own for own in calls)
        is_used = any("{arguments}" in own for own in calls) and (run.script.is_async or not is_async)
        is_closed |= getattr(run.namespace.get(name), "closed", None) is True
        if method and is_used and not is_closed:
            found.append(Node("form", (f"{'await ' * is_async}{name}.{method}()", "fixed")))
    before = steps[: -1 if run.error else None]
    closed = executor.run(program_of([*before, *(Node("step", "", (own,)) for own in found)])) if found else None
    refused = [f"{name}.close()" for name in run.script.variables if inspect.iscoroutine(run.namespace.get(name))]
    return refused + [own.head[0] for own in found if closed and closed.grade == CLEAN and not closed.error]
