"""Set-up that gives an action something to work on: a row to list or to delete, an item to find."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice, permutations

from .executor import Run
from .expectations import Expectation
from .layouts import LOGGING_IN, REQUEST
from .members import Entry
from .program import (
    Node,
    action_of,
    code,
    const,
    layout_of,
    program_of,
    replaced,
    subject_of,
    text_of,
    walk,
    with_argument,
)
from .realism import actor, person, usual_values, with_roles
from .sequences import in_order, with_values_of
from .variation import Variation

MAX_ENTRIES = 3
MAX_CALLS = 8
NOTHING = re.compile(r"( == (\[\]|\{\}|set\(\)|\(\))|^len\(.*\) == 0)$")
MEMBERSHIP = "{1} in {0}"


def empty_results(expectation: Expectation) -> list[str]:
    """The facts which say that the action found nothing, or did nothing."""
    program = expectation.program
    name, action = program.kids[-1].head, action_of(program.kids[-1])
    about = [fact for fact in expectation.facts if name and re.match(rf"(\w+\()?{name}\b", fact)]
    if layout_of(program)[:1] == (REQUEST,):
        return [fact for fact in about if NOTHING.search(fact) or '"results": []' in fact]
    is_search = action and action.head.form == MEMBERSHIP
    # Text that comes back as it went in shows as little.
    echoes = [
        f"{name} == {text_of(own)}"
        for own in (action.kids[1:] if action else ())
        if type(own.head) is str and own.kind == "const"
    ]
    return [
        fact for fact in about[:2] if NOTHING.search(fact) or fact in echoes or is_search and fact.endswith(" is False")
    ]


def changes_nothing(expectation: Expectation) -> bool:
    """Whether it is a request that is there to change something, and only redirects."""
    action, status = action_of(expectation.program.kids[-1]), expectation.outcome and expectation.outcome.status
    if not (action and status and status[1] == "success" and action.head.layout[:1] == (REQUEST,)):
        return False
    is_meant = ".get(" not in action.head.form or re.search("(?i)(log|sign).?out", action.head.layout[1])
    return bool(is_meant) and not expectation.effects and isinstance(status[0], tuple) and status[0][0] >= 204


def _castings(call: Node, program: Node, variation: Variation) -> Iterator[Node]:
    """With the users who are already there in its roles."""
    catalog = variation.catalog
    roles = [label for label, kid in zip(call.head.labels, call.kids[1:]) if kid in catalog.users]
    me = actor(program, catalog)
    people = sorted(catalog.users[:-1] if not me else catalog.users, key=lambda own: person(own, catalog) != me)
    for cast in islice(permutations(people[:2], len(roles)), 2):
        for label, user in zip(roles, cast):
            call = with_argument(call, label, user)
        yield call


def _before_request(program: Node, variation: Variation) -> Iterator[Node]:
    *before, action = program.kids
    subject, path = subject_of(program), layout_of(program)[1]
    own = action_of(action)
    for slot, role in with_roles(program, variation):
        if slot.node.kind == "const" and slot.shape.refers_to:
            yield from (replaced(program, slot.path, key) for key in usual_values(slot, role, variation)[:1])

    def likeness(entry: Entry) -> float:
        text = entry.member.layout[1] if entry.member.layout else entry.receiver.lower()
        is_undone = "out" in path and LOGGING_IN.search(entry.member.form + text)
        return bool(is_undone) + max(SequenceMatcher(None, text, name).ratio() for name in (subject.lower(), path))

    entries = [
        entry for entry in dict.fromkeys(variation.catalog.preparations) if own and entry.member.key != own.head.key
    ]
    rows = [entry for entry in entries if not entry.member.layout]
    requests = [entry for entry in entries if ".post(" in entry.member.form and entry.member.layout]
    for user in (own.kids[-1] for own in variation.catalog.users[:1] if "user" in subject.lower()):
        is_new = all(node != user for _, node in walk(program))
        yield from [in_order([*before, Node("step", user.head, user.kids), action])] * is_new
    for entry in [own for group in (rows, requests) for own in sorted(group, key=likeness, reverse=True)[:MAX_ENTRIES]]:
        *set_up, step = variation.sequences.plain_steps(entry)
        step = with_values_of(step, action) if entry.member.layout else step
        for call in _castings(step.kids[0], program, variation):
            # A row comes before whoever logs in, and has a name by which to look for it.
            kind = variation.catalog.classes.get(entry.receiver)
            is_row = kind and not entry.member.layout
            made = Node("step", variation.variable_for(entry.receiver, program.kids) if is_row else "", (call,))
            yield in_order([*set_up, *before, made, action])


def _before_call(run: Run, variation: Variation) -> Iterator[Node]:
    *before, step = run.program.kids
    action = step.kids[0]
    for slot, role in with_roles(run.program, variation):
        if slot.path[:-1] == (len(before), 0) and slot.node.kind == "const" and slot.node.head in role.texts:
            yield from (replaced(run.program, slot.path, const(text)) for text in role.texts[2:])
    receiver = action.kids[0].head if action.kind == "call" and action.kids[0].kind == "code" else ""
    members = (
        [own for own in variation.uses_of(run.namespace[receiver]) if own.can_prepare]
        if receiver in run.namespace
        else []
    )
    members.sort(key=lambda own: not re.search("add|append|put|set|update|insert|push|spawn|register", own.subject))
    for member in (members[:MAX_ENTRIES] * MAX_CALLS)[:MAX_CALLS]:
        call = variation.builder.call(member, code(receiver))
        prepared = [*before, Node("step", "", (call,))]
        if action.head.form != MEMBERSHIP:
            yield program_of([*prepared, step])
            continue
        # What is looked for was either given to the earlier call, or came from it.
        yield from (program_of([*prepared, replaced(step, (0, 1), own)]) for own in call.kids[1:2])
        if not member.is_statement:
            yield program_of([*before, Node("step", "instance", (call,)), replaced(step, (0, 1), code("instance"))])


def prepared(run: Run, variation: Variation) -> Iterator[Node]:
    is_request = layout_of(run.program)[:1] == (REQUEST,)
    return _before_request(run.program, variation) if is_request else _before_call(run, variation)
