"""What happens before a test's action: log in, then post; create, then fetch."""

from __future__ import annotations

import re
import typing
from collections.abc import Sequence
from typing import Any

from .catalog import Catalog
from .layouts import FIRST_COMMANDS, LOGGING_IN, REGISTERING, name_of
from .members import Entry
from .program import PREAMBLE, Node, action_of, code, const, program_of, replaced, walk, with_argument
from .values.builder import ValueBuilder
from .values.ordinary import lifelike
from .values.references import MISSING_KEYS
from .values.shapes import EMPTY

# The pool's key for programs that were seen to change something.
SUCCESSES = "<successes>"
# The same, for steps after which a request succeeded that had been refused.
OPENINGS = "<openings>"
MAX_SEQUELS = 5
MAX_OPENINGS = 6
MAX_MISTAKES = 16
MAX_CHOICES = 5


def in_order(steps: Sequence[Node]) -> Node:
    """The program, with its marks, patches and clients first, and each of them once."""
    early = [step for step in steps[:-1] if step.kind in PREAMBLE or step.kind == "step" and is_client(step)]
    return program_of([*dict.fromkeys(early), *(step for step in steps[:-1] if step not in early), steps[-1]])


def is_client(step: Node) -> bool:
    return bool(step.head) and step.kids[0].kind == "call" and step.kids[0].head.form == "{0}"


def _unnamed(steps: Sequence[Node]) -> list[Node]:
    return [own._replace(head="") if own.kind == "step" and own.head.startswith("result") else own for own in steps]


def with_values_of(step: Node, other: Node) -> Node:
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


def _may_fill(kind: type, catalog: Catalog) -> bool:
    is_row = hasattr(kind, "_meta") or hasattr(kind, "__mapper__") or kind in catalog.makers
    is_entered = any(own.member.layout for own in catalog.entries)
    return (
        kind is type(None)
        or is_row
        or is_entered
        and (kind in (dict, list, int, str) or kind in catalog.classes.values())
    )


class Sequences:
    def __init__(self, builder: ValueBuilder) -> None:
        self.builder, self.catalog, self.random = builder, builder.catalog, builder.random
        # A fixture that is only asked for must fill a store. A server or a client would just take time.
        stores = [name for name, kind in self.catalog.fixtures.items() if _may_fill(kind, self.catalog)]
        self.fillers, self.is_possible = stores, bool(self.catalog.preparations or stores)

    def steps_of(self, entry: Entry, name: str = "") -> list[Node]:
        return [*entry.set_up, Node("step", name, (self.builder.call(entry.member, code(entry.receiver)),))]

    def plain_steps(self, entry: Entry, name: str = "", is_other: bool = False) -> list[Node]:
        with self.builder.plainly(is_other):
            return self.steps_of(entry, name)

    def _named(self, pattern: re.Pattern[str]) -> list[Entry]:
        """The tests' own helpers come first."""
        names = {own: f"{own.receiver} {own.member.form} {own.member.layout[1:2]}" for own in self.catalog.preparations}
        return sorted((own for own in names if pattern.search(names[own])), key=lambda own: own.member.subject)

    def as_stranger(self, program: Node) -> Node | None:
        """The program, with another user logged in before its action."""
        entries = [*self._named(REGISTERING)[-1:], *self._named(LOGGING_IN)[-1:]]
        steps = [step for own in entries for step in self.plain_steps(own, is_other=True)]
        *before, action = program.kids
        return in_order([*before, *steps, action]) if steps and before else None

    def openings(self) -> list[list[Node]]:
        """What may have to come before a request, the likeliest first."""
        known = [list(own.kids) for own in dict.fromkeys(self.builder.pool.get(OPENINGS, []))]
        logins = self._named(LOGGING_IN)
        found, helped = [self.plain_steps(own) for own in logins[:1]], any(not own.member.subject for own in logins)
        signing_up = [self.plain_steps(own) for own in self._named(REGISTERING)[:1]]
        found[:0] = [[*first, *self.plain_steps(own)] for first in signing_up for own in logins[-1:]] * (not helped)
        found += signing_up
        steps: list[Node] = []
        for word in FIRST_COMMANDS:
            for entry in [own for own in self.catalog.preparations if any(map(word.match, own.member.layout))][:1]:
                steps = list(in_order([*steps, *self.plain_steps(entry)]).kids)
                found.append(steps)
        # Such a fixture gives nothing, and fills the database.
        fillers = [[Node("use", name)] for name, kind in self.catalog.fixtures.items() if kind is type(None)][:2]
        found += [[*first, *second] for first in fillers for second in found[:1] or [[]]]
        return list(map(list, dict.fromkeys(map(tuple, [[], *known, *found]))))[:MAX_OPENINGS]

    def plain(self, entry: Entry, opening: Sequence[Node]) -> Node:
        return in_order([*opening, *self.plain_steps(entry, "result")])

    def mistakes(self, program: Node) -> list[Node]:
        """The program with one field of its action empty, missing or wrong, or with that action made twice."""
        *before, step = program.kids
        path, call = next((pair for pair in walk(step) if pair[1].kind == "call"), ((), None))
        if not call or not call.head.layout:
            return []
        given, changes = dict(zip(call.head.labels, call.kids[1:])), list[tuple[str, Any]]()
        for own in self.catalog.signature(call.head.key) or []:
            value, shape = given.get(own.label), own.shape
            if shape.refers_to and shape.name != "headers":
                changes += [(own.label, const(key)) for key in MISSING_KEYS.get(shape.annotation, ["missing"])]
            elif value and value.kind == "const" and type(value.head) is str and shape.annotation in (str, EMPTY):
                changes += [(own.label, const(text)) for text in ["", lifelike(shape.name)[not shape.is_update]]]
            elif typing.get_origin(shape.annotation) is typing.Literal:
                options = map(const, typing.get_args(shape.annotation)[:MAX_CHOICES])
                changes += [(own.label, option) for option in options if option != value]
            elif not value:
                with self.builder.plainly():
                    changes.append((own.label, self.builder.make(shape)))
            changes += [(own.label, None)] * bool(value and not own.is_required)
        changes = changes if len(changes) <= MAX_MISTAKES else self.random.sample(changes, MAX_MISTAKES)
        steps = [replaced(step, path, with_argument(call, *change)) for change in changes]
        twice = [in_order([*before, *_unnamed([step]), step])] * (".get(" not in call.head.form)
        return [*twice, *(in_order([*before, own]) for own in steps)]

    def with_opening(self, program: Node) -> Node:
        openings = self.builder.pool.get(OPENINGS)
        is_wanted = openings and self.random.random() < 0.75
        return in_order([*self.random.choice(openings).kids, *program.kids]) if openings and is_wanted else program

    def with_preparation(self, program: Node) -> Node:
        *before, action = program.kids
        pick, catalog, choice = self.random.choice, self.catalog, self.random.random()
        successes, is_aligned = self.builder.pool.get(SUCCESSES, []), self.random.random() < 0.8
        helpers = [entry for entry in catalog.preparations if not entry.member.subject]
        if self.fillers and (choice < 0.1 or not catalog.preparations):
            added = [Node("use", pick(self.fillers))]
        elif successes and choice < 0.4:
            # What led up to a success, such as logging in, may do so again.
            added = _unnamed(pick(successes).kids)[: -1 if choice < 0.25 else None]
            action = with_values_of(action, added[-1]) if is_aligned and added else action
        else:
            near = catalog.prerequisites if self.random.random() < 0.6 else []
            added = self.steps_of(pick(helpers if helpers and choice < 0.8 else near or catalog.preparations))
            added[-1] = with_values_of(added[-1], action) if is_aligned and choice > 0.7 else added[-1]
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
            found.append(in_order([*set_up, *_unnamed(program.kids), with_values_of(step, program.kids[-1])]))
        return found
