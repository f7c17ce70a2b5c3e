"""What happens before a test's action: log in, then post; create, then fetch."""

from __future__ import annotations

from collections.abc import Sequence

from .catalog import Entry
from .layouts import name_of
from .program import PREAMBLE, Node, action_of, code, program_of, replaced, walk, with_argument
from .values.builder import ValueBuilder

# The pool's key for programs that were seen to change something.
SUCCESSES = "<successes>"
MAX_SEQUELS = 5


def in_order(steps: Sequence[Node]) -> Node:
    """The program, with its marks, patches and clients first, and each of them once."""
    early = [step for step in steps[:-1] if step.kind in PREAMBLE or step.kind == "step" and is_client(step)]
    return program_of([*dict.fromkeys(early), *(step for step in steps[:-1] if step not in early), steps[-1]])


def is_client(step: Node) -> bool:
    return bool(step.head) and step.kids[0].kind == "call" and step.kids[0].head.form == "{0}"


def _unnamed(steps: Sequence[Node]) -> list[Node]:
    return [own._replace(head="") if own.kind == "step" and own.head.startswith("result") else own for own in steps]


def _with_values_of(step: Node, other: Node) -> Node:
    """Each argument gets the value of its namesake in the other step."""
    donor = action_of(other)
    path, call = next((pair for pair in walk(step) if pair[1].kind == "call"), ((), None))
    if not donor or not call:
        return step
    values = {name_of(label): kid for label, kid in zip(donor.head.labels, donor.kids[1:])}
    # OAuth2's form calls it a username, whatever it is.
    values.setdefault("username", values["email"]) if "email" in values else None
    for label in call.head.labels:
        call = with_argument(call, label, values[name_of(label)]) if name_of(label) in values else call
    return replaced(step, path, call)


class Sequences:
    def __init__(self, builder: ValueBuilder) -> None:
        self.builder, self.catalog, self.random = builder, builder.catalog, builder.random
        self.is_possible = bool(self.catalog.preparations or self.catalog.fixtures)

    def steps_of(self, entry: Entry, name: str = "") -> list[Node]:
        return [*entry.set_up, Node("step", name, (self.builder.call(entry.member, code(entry.receiver)),))]

    def with_preparation(self, program: Node) -> Node:
        *before, action = program.kids
        pick, catalog, choice = self.random.choice, self.catalog, self.random.random()
        successes, is_aligned = self.builder.pool.get(SUCCESSES, []), self.random.random() < 0.8
        helpers = [entry for entry in catalog.preparations if not entry.member.subject]
        if catalog.fixtures and (choice < 0.1 or not catalog.preparations):
            added = [Node("use", pick(list(catalog.fixtures)))]
        elif successes and choice < 0.4:
            # What led up to a success, such as logging in, may do so again.
            added = _unnamed(pick(successes).kids)[: -1 if choice < 0.25 else None]
            action = _with_values_of(action, added[-1]) if is_aligned and added else action
        else:
            near = catalog.prerequisites if self.random.random() < 0.6 else []
            added = self.steps_of(pick(helpers if helpers and choice < 0.8 else near or catalog.preparations))
            added[-1] = _with_values_of(added[-1], action) if is_aligned and choice > 0.7 else added[-1]
        return in_order([*before, *added, action] if self.random.random() < 0.7 else [*added, *before, action])

    def sequels(self, program: Node) -> list[Node]:
        """The program followed by a request or a command that shows what it has changed."""
        action = action_of(program.kids[-1])
        if not action or not action.head.layout:
            return []
        kind, found = action.head.layout[0], []
        entries = [own for own in self.catalog.inspections if own.member.layout[0] == kind]
        entries.sort(key=lambda own: not own.member.line)
        for entry in entries[:MAX_SEQUELS]:
            *set_up, step = self.steps_of(entry, "result")
            found.append(in_order([*set_up, *_unnamed(program.kids), _with_values_of(step, program.kids[-1])]))
        return found
