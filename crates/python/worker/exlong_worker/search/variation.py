"""New programs: from the catalog, from chance changes to old ones, and from what their runs compared."""

from __future__ import annotations

import builtins
import inspect
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..source.syntax import snake_case
from .completion import ProgramCompleter
from .executor import Run
from .layouts import name_of
from .members import CALL, ENTER, Entry, Member, arity_of
from .observer import SCALARS
from .program import (
    IGNORED,
    PREAMBLE,
    SET_UP,
    Node,
    Path,
    Stub,
    code,
    const,
    free_name,
    layout_of,
    patch_target,
    program_of,
    replaced,
    text_of,
    walk,
    with_argument,
    with_key,
)
from .sequences import Sequences
from .tracing import Hint
from .values import strings, type_arguments
from .values.shapes import EMPTY, Shape
from .values.texts import content_of

MAX_STEPS = 6
MANY_MEMBERS = 15
SEQUENCES = ("list", "tuple", "set")


class Slot(NamedTuple):
    """A value of a program that can be replaced."""

    path: Path
    node: Node
    shape: Shape


def _constants(slots: Sequence[Slot], kind: type) -> list[Slot]:
    return [slot for slot in slots if slot.node.kind == "const" and type(slot.node.head) is kind]


def _size(node: Node) -> int | None:
    is_text = node.kind == "const" and isinstance(node.head, (str, bytes))
    return len(node.head) if is_text else len(node.kids) if node.kind in SEQUENCES else None


def resized(node: Node, size: int) -> Node:
    if node.kind == "const":
        filler = "abcdefghij" if isinstance(node.head, str) else b"abcdefghij"
        return const((node.head + filler * (size // 10 + 1))[:size])
    return Node(node.kind, None, (node.kids * size or (const(1),) * size)[:size])


class Variation:
    def __init__(self, completer: ProgramCompleter) -> None:
        self.completer, self.builder, self.random = completer, completer.builder, completer.random
        self.executor, self.catalog = completer.executor, completer.executor.catalog
        self.unknown = Shape("", self.catalog.tokens)
        self.sequences = Sequences(self.builder)

    def slots(self, program: Node) -> list[Slot]:
        found: list[Slot] = []
        for index, step in enumerate(program.kids):
            effect = self.executor.effects.get(patch_target(step))
            shape = self.completer.shape_of(effect) if effect and step.kind in SET_UP else self.unknown
            shape = self.catalog.file_content if step.kind == "put" else self.catalog.settings.get(step.head, shape)
            is_free = step.kind in ("env", "put") or index < len(program.kids) - 1 and step.kind == "step"
            for kid in step.kids:
                found += self._slots(kid, (index, 0), shape, is_free)
        return found

    def _slots(self, node: Node, path: Path, shape: Shape, is_free: bool = True) -> Iterator[Slot]:
        if is_free and (len(path) > 2 or node.kind != "call"):
            yield Slot(path, node, shape)
        for index, own, is_own_free in self._kids(node, shape):
            yield from self._slots(node.kids[index], (*path, index), own, is_own_free)

    def _kids(self, node: Node, shape: Shape) -> Iterator[tuple[int, Shape, bool]]:
        if node.kind == "call":
            known = {own.label.rstrip("="): own.shape for own in self.catalog.signature(node.head.key) or []}
            yield 0, self.unknown, False
            for at, label in enumerate(node.head.labels, 1):
                own = known.get(label.rstrip("="), self.unknown)
                yield (
                    at,
                    self.builder.argument_shape(own, shape) if node.head.key in self.catalog.classes else own,
                    True,
                )
        elif node.kind == "dict":
            for at in range(0, len(node.kids), 2):
                key = node.kids[at].head if node.kids[at].kind == "const" else None
                is_named = ("key", key) in shape.merged().parts or not self.builder.value_shape(shape).merged().parts
                own = shape.known("key", key) if is_named else self.builder.value_shape(shape)
                yield from [(at, self.unknown, True), (at + 1, own, True)]
        elif node.kind in SEQUENCES:
            parts, item = shape.merged().parts if shape.annotation is EMPTY else {}, self.builder.item_shape(shape)
            yield from ((at, parts.get(("key", at), item), True) for at in range(len(node.kids)))
        elif node.kind == "answers":
            for at, place in enumerate(node.head.places):
                own = self.builder.doubles.answer_shape(node.head, place)
                yield at, own, node.kids[at] != IGNORED or bool(own.site and own.site.handlers)
        elif isinstance(node.head, Stub):
            for at, name in enumerate(node.head.names):
                is_free = name != "spec" and node.kids[at].kind != "answers"
                yield at, self.builder.doubles.attribute_shape(node, at, shape), is_free
        elif node.kind == "stub":
            for at, name in enumerate(node.head[1]):
                yield at, shape.known("attribute", name), name != "spec" and node.kids[at].kind != "answers"
        elif node.kind == "form" and node.head[1] != "type":
            role = node.head[1]
            own = shape if role == "same" else shape.known(role) if role in ("result", "parsed") else self.unknown
            own = content_of(shape) if role == "text" and "StringIO" in node.head[0] else own
            yield from (
                (at, own, role in ("result", "parsed") or kid.kind == "const") for at, kid in enumerate(node.kids)
            )
        elif node.kind == "let":
            yield 0, shape, False
        elif node.kind == "ref":
            yield from ((at, self.unknown, False) for at in range(len(node.kids)))
        elif node.kind == "file":
            opened = shape.merged().parts.get(("opened", None))
            yield 0, content_of(opened) if opened else Shape("text", shape.merged().tokens).typed(str), True

    def _step(self, member: Member, receiver: Node, program: Sequence[Node] = ()) -> Node:
        call = self.builder.call(member, receiver)
        if member.form == ENTER and self.random.random() < 0.3:
            return Node("enter", "", (call,))
        name = "" if member.is_statement else free_name("result", {step.head for step in program})
        return Node("enter" if member.form == ENTER else "step", name, (call,))

    def variable_for(self, kind: str, program: Sequence[Node]) -> str:
        words = snake_case(kind.rpartition(".")[2]).split("_")
        options = ["_".join(words[-3:]), "instance"]
        taken = {*self.executor.names.statements, *(step.head for step in program), *vars(builtins)}
        return free_name(next(name for name in options if name == "instance" or free_name(name, taken) == name), taken)

    def fresh(self, entry: Entry) -> Node:
        self.builder.context = []
        steps, receiver, others = [*entry.set_up], code(entry.receiver), []
        if entry.is_instance:
            kind, name = self.executor.names.value(entry.receiver), self.variable_for(entry.receiver, [])
            receiver = self.builder.instance(kind, self.unknown, -1, exactly=True)
            if kind in self.catalog.producers and (self.catalog.fixtures or self.random.random() < 0.8):
                steps, receiver = self._produced(kind, steps, name)
            if receiver.head not in self.catalog.fixtures:
                steps, receiver = [*steps, Node("step", name, (receiver,))], code(name)
            others = [member for member in self.catalog.members(kind) if member.can_prepare]
            others = (
                [member for member in others if member in self.catalog.relevant_members(kind)]
                if len(others) > MANY_MEMBERS
                else others
            )
        # Asynchronous objects mostly hold work that an earlier call has started.
        share = 0.5 if any("await " in member.form for member in others) else 0.2
        while others and len(steps) < 4 and self.random.random() < share:
            steps.append(self._step(self.random.choice(others), receiver)._replace(head=""))
        program = program_of([*steps, self._step(entry.member, receiver)])
        program = self.sequences.with_opening(program) if entry.member.layout else program
        share = self.sequences.is_possible * (0.45 if entry.member.layout else 0.3)
        while self.random.random() < share:
            program, share = self.sequences.with_preparation(program), share / 3
        return program

    def _produced(self, kind: type, steps: list[Node], name: str) -> tuple[list[Node], Node]:
        """The steps that give the object which hands one out, and the call that does."""
        entry = self.random.choice(self.catalog.producers[kind])
        owner = self.builder.instance(self.executor.names.value(entry.receiver), self.unknown, -1, exactly=True)
        if owner.head not in self.catalog.fixtures:
            variable = self.variable_for(entry.receiver, [Node("step", name)])
            steps, owner = [*steps, Node("step", variable, (owner,))], code(variable)
        return steps, self.builder.call(entry.member, owner)

    def uses_of(self, value: Any) -> list[Member]:
        """What can be done with a result."""
        if inspect.isfunction(value) or inspect.ismethod(value):
            arity, body = arity_of(value, inspect.ismethod(value)), value.__code__
            is_ours = body.co_filename == str(self.executor.module.path)
            is_known = is_ours and body.co_argcount and inspect.isfunction(value)
            key = f"{body.co_firstlineno} {arity}:closure" if is_known else ""
            return [Member("", key, CALL, arity + (self.random.random() < 0.1))]
        if isinstance(value, type):
            return [Member("", "", CALL, self.random.choice([0, 0, 1]))]
        members = self.catalog.members(type(value)) if type(value) not in SCALARS else []
        usable = [member for member in members if member.line or not member.is_private]
        return usable or [Member("", "", CALL, 1)] * callable(value)

    def followed(self, run: Run, wanted: range = range(0)) -> Node | None:
        """With one more use of one of its values, if possible by a member that starts on one of the `wanted` lines."""
        steps = list(run.program.kids[: -1 if run.error else None])
        bound = [(at, step.head) for at, step in enumerate(steps) if step.head in run.script.variables]
        choices = [(at, member) for at, name in bound for member in self.uses_of(run.namespace.get(name))]
        if layout_of(run.program) and not run.error and len(steps) < MAX_STEPS:
            return next(iter(sorted(self.sequences.sequels(run.program), key=lambda _: self.random.random())), None)
        if run.callbacks and not run.error and (not choices or self.random.random() < 0.8):
            getter, function = self.random.choice(run.callbacks)
            steps[-1] = steps[-1]._replace(head="") if steps[-1].kind == "step" else steps[-1]
            name = free_name(function.__name__, self.executor.names.statements, run.script.variables)
            steps.append(Node("step", name, (getter,)))
            return program_of([*steps, self._step(self.uses_of(function)[0], code(name), steps)])
        if not choices or sum(step.kind not in SET_UP for step in steps) >= MAX_STEPS:
            return None
        at, member = self.random.choice([pair for pair in choices if pair[1].line in wanted] or choices)
        self._note_types(run.program)
        if steps[at].head.startswith("result"):
            value = run.namespace[steps[at].head]
            kind = value.__code__.co_name if inspect.isfunction(value) else type(value).__name__
            steps[at] = steps[at]._replace(head=self.variable_for(kind, steps))
        if steps[-1].kind not in PREAMBLE and steps[-1].head.startswith("result"):
            steps[-1] = steps[-1]._replace(head="") if steps[-1].kind == "step" else steps[-1]
        return program_of([*steps, self._step(member, code(steps[at].head), steps)])

    def _note_types(self, program: Node) -> None:
        nodes = (node for _, node in walk(program))
        types = [node for node in nodes if node.kind == "record" or node.kind == "form" and node.head[1] == "type"]
        self.builder.context = types[:2]

    def _prepared(self, run: Run) -> Node | None:
        """With another call before the action, which may be the action itself."""
        steps = run.program.kids
        named = [step.head for step in steps[:-1] if step.kind == "step" and step.head]
        named += [name for name in run.fixtures if type(run.namespace.get(name)) in self.catalog.classes.values()]
        uses = [(name, own) for name in named for own in self.uses_of(run.namespace.get(name)) if own.can_prepare]
        if len(steps) >= MAX_STEPS or steps[-1].kind != "step":
            return None
        name, member = self.random.choice(uses) if uses and self.random.random() < 0.7 else ("", None)
        extra = self._step(member, code(name)) if member else steps[-1]
        return program_of([*steps[:-1], extra._replace(head=""), steps[-1]])

    def varied(self, run: Run, slots: Sequence[Slot], others: Sequence[Node], words: Sequence[str]) -> Node | None:
        """`words` are the names in a condition that it should turn."""
        program, choice = run.program, self.random.random()
        self._note_types(program)
        patches = [at for at, step in enumerate(program.kids) if step.kind in SET_UP]
        if choice < 0.15 and run.optional:
            failing = self.executor.effects[self.random.choice(run.optional)]
            return program_of([self.completer.replacement(failing), *program.kids])
        if choice < 0.3 and patches:
            at = self.random.choice(patches)
            if effect := self.executor.effects.get(patch_target(program.kids[at])):
                return replaced(program, (at,), self.completer.replacement(effect))
        if layout_of(program) and self.random.random() < 0.2 and (mistakes := self.sequences.mistakes(program)):
            return self.random.choice(mistakes)
        share = self.sequences.is_possible * (0.25 if layout_of(program) else 0.1)
        if self.random.random() < share and len(program.kids) < MAX_STEPS:
            return self.sequences.with_preparation(program)
        choice = self.random.random() / (3 if run.script.is_async and self.random.random() < 0.5 else 1)
        if choice < 0.1:
            return self.followed(run) if choice < 0.04 else self._prepared(run)
        if choice < 0.35 or not slots:
            return self._with_other_argument(program, words)
        named = [slot for slot in slots if slot.shape.name in words]
        slot = self.random.choice(named if named and choice < 0.55 else slots)
        if choice > 0.93 and others:
            donors = [own for own in self.slots(self.random.choice(others)) if own.shape.name == slot.shape.name]
            new = self._crossed(slot.node, self.random.choice(donors).node) if donors else None
        else:
            new = self.tweaked(slot, words) if self.random.random() < 0.65 else None
        return replaced(program, slot.path, new or self.builder.make(slot.shape, min(max(len(slot.path) - 3, 0), 3)))

    def with_word(self, program: Node, word: str) -> Node | None:
        """With a string of the code's as a key of one of its dictionaries, or in one of its strings."""
        slots = self.slots(program)
        mappings = [slot for slot in slots if slot.node.kind == "dict"]
        texts = [slot for slot in slots if slot.node.kind == "const" and isinstance(slot.node.head, str)]
        keyed = [slot for slot in mappings if ("key", word) in slot.shape.merged().parts]
        choice = self.random.random()
        if mappings and (not texts or choice < (0.85 if keyed else 0.4)):
            path, node, shape = self.random.choice(keyed or mappings)
            value = self.builder.make(shape.known("key", word), 2)
            return replaced(program, path, with_key(node if choice < 0.6 else Node("dict"), const(word), value))
        if not texts:
            return None
        path, node, _ = self.random.choice(texts)
        words = re.findall(r"\w+", node.head) or [node.head]
        swapped = node.head.replace(self.random.choice(words), word, 1)
        options = [word, swapped, strings.inserted(node.head, word, self.random)]
        return replaced(program, path, const(self.random.choice(options)))

    def _crossed(self, own: Node, other: Node) -> Node:
        if own.kind == other.kind == "const" and isinstance(own.head, str) and isinstance(other.head, str):
            return const(strings.inserted(own.head, other.head, self.random)[: strings.MAX_LENGTH])
        return Node(own.kind, None, own.kids + other.kids) if own.kind == other.kind in ("list", "dict") else other

    def _with_other_argument(self, program: Node, words: Sequence[str]) -> Node | None:
        calls = [(path, node) for path, node in walk(program) if node.kind == "call"]
        options = [(path, node, own) for path, node in calls for own in self.catalog.signature(node.head.key) or []]
        named = [option for option in options if name_of(option[2].label) in words]
        if not options:
            return None
        path, call, parameter = self.random.choice(named if named and self.random.random() < 0.7 else options)
        is_dropped = not parameter.is_required and parameter.label in call.head.labels and self.random.random() < 0.3
        value = None if is_dropped else self.builder.make(parameter.shape, max(len(path) - 2, 0))
        return replaced(program, path, with_argument(call, parameter.label, value))

    def tweaked(self, slot: Slot, words: Sequence[str]) -> Node | None:
        node, shape, pick = slot.node, slot.shape.merged(), self.random.choice
        value = node.head if node.kind == "const" else None
        if isinstance(value, bool):
            return const(not value)
        if isinstance(value, (int, float)):
            return const(pick([value + 1, value - 1, value + 1, value - 1, value * 2, -value, value // 2, value + 10]))
        if isinstance(value, (str, bytes)):
            text = value if isinstance(value, str) else value.decode(errors="replace")
            text = strings.varied(text, self.builder.piece(shape), self.random)
            return const(text if isinstance(value, str) else text.encode(errors="replace"))
        if node.kind not in (*SEQUENCES, "dict"):
            return None
        width, kids = 1 + (node.kind == "dict"), list(node.kids)
        if kids and self.random.random() < 0.3:
            at = self.random.randrange(0, len(kids), width)
            return Node(node.kind, None, (*kids[:at], *kids[at + width :]))
        if node.kind == "dict":
            keys = [key for key in shape.names("key") if isinstance(key, str)]
            key = pick([key for key in keys if key in words] or keys or ["a", "b", "name"])
            return with_key(node, const(key), self.builder.make(shape.known("key", key), 2))
        at, is_repeat = self.random.randint(0, len(kids)), kids and self.random.random() < 0.3
        kids.insert(at, pick(kids) if is_repeat else self.builder.make(self.builder.item_shape(shape), 2))
        return Node(node.kind, None, tuple(kids))

    def _holders(self, slots: Sequence[Slot], value: Any) -> list[Slot]:
        """The slots that the value most likely came from."""
        if type(value) in SCALARS:
            return [slot for slot in _constants(slots, type(value)) if slot.node.head == value]
        if type(value) is dict:
            keys = {const(key) for key in value if type(key) in SCALARS}
            return [slot for slot in slots if slot.node.kind == "dict" and set(slot.node.kids[::2]) == keys]
        if type(value) in (list, tuple, set):
            return [slot for slot in slots if slot.node.kind in SEQUENCES and len(slot.node.kids) == len(value)]
        spelling = self.executor.names.spelling(type(value)) or "<none>"
        return [own for own in slots if own.node.kind in ("call", "code") and text_of(own.node).startswith(spelling)]

    def hinted(self, program: Node, slots: Sequence[Slot], hint: Hint) -> Node | None:
        """With the value that the code looked at moved toward what it looked for."""
        kind, subject, wanted, pick = hint.kind, hint.subject, hint.wanted, self.random.choice
        self._note_types(program)
        if kind == "in" and isinstance(wanted, str):
            is_found = self.random.random() < 0.8 or not wanted
            kind, subject, wanted = ("find", wanted, subject) if is_found else ("equal", subject, pick(wanted))
        elif kind == "in":
            containers = [slot for slot in self._holders(slots, wanted) if slot.node.kind in (*SEQUENCES, "dict")]
            item = self.executor.observer.literal(subject)
            if containers and item and (self.random.random() < 0.8 or not wanted):
                path, node, shape = pick(containers)
                value = self.builder.make(shape.known("key", subject if type(subject) in SCALARS else None), 2)
                if node.kind == "dict":
                    return replaced(program, path, with_key(node, item, value))
                return replaced(program, path, Node(node.kind, None, (*node.kids, item)))
            if not isinstance(wanted, (dict, list, tuple, set, frozenset)) or not wanted:
                return None
            is_unordered = isinstance(wanted, (set, frozenset))
            kind, wanted = "equal", pick(sorted(wanted, key=str) if is_unordered else list(wanted))
        holders = self._holders(slots, subject)
        if isinstance(subject, (str, bytes)) and kind not in ("isinstance", "issubclass", "hasattr"):
            text = self._toward(kind, subject, wanted)
            if text is not None:
                return self._with_text(program, slots, subject, text)
        may_be_length = kind == "equal" and type(subject) is int and type(wanted) is int and 0 <= wanted < 100
        if may_be_length and (not holders or self.random.random() < 0.3):
            sized = [slot for slot in slots if _size(slot.node) == subject]
            if sized:
                slot = pick(sized)
                return replaced(program, slot.path, resized(slot.node, max(wanted + pick([0, 0, 1, -1]), 0)))
        if not slots:
            return None
        slot = pick(holders or [own for own in slots if type(own.node.head) is type(subject)] or slots)
        return replaced(program, slot.path, self._satisfying(kind, subject, wanted, slot))

    def _satisfying(self, kind: str, subject: Any, wanted: Any, slot: Slot) -> Node:
        if kind in ("isinstance", "issubclass") and wanted != ():
            wanted = self.random.choice(wanted) if isinstance(wanted, tuple) else wanted
            if kind == "isinstance":
                return self.builder.of_type(wanted, slot.shape, 1)
            return self.executor.observer.literal(wanted) or type_arguments.any_type(self.random, [])
        if kind == "hasattr" and isinstance(wanted, str):
            shape = Shape()
            shape.part("attribute", wanted)
            return self.builder.with_attributes(shape, 1)
        own = slot.node.head
        # The code may have added to the number before it compared it.
        if all(type(value) in (int, float) for value in (subject, wanted, own)) and own != subject:
            wanted = own + (wanted - subject) * self.random.choice([1, -1])
        return self.builder.near(wanted, slot.shape, 1)

    def _toward(self, kind: str, subject: Any, wanted: Any) -> Any:
        if kind == "regex" and isinstance(wanted, (re.Pattern, str, bytes)):
            sample = strings.matching(re.compile(wanted), self.random)
            if isinstance(subject, bytes):
                return sample.encode(errors="replace")
            return sample if self.random.random() < 0.4 else strings.inserted(subject, sample, self.random)
        wanted = self.random.choice(wanted) if isinstance(wanted, tuple) and wanted else wanted
        if type(wanted) is not type(subject):
            return None
        if kind in ("equal", "startswith", "endswith"):
            return {"equal": wanted, "startswith": wanted + subject, "endswith": subject + wanted}[kind]
        is_text = isinstance(subject, str)
        return strings.inserted(subject, wanted, self.random) if is_text else subject + wanted + subject

    def _with_text(self, program: Node, slots: Sequence[Slot], old: Any, new: Any) -> Node | None:
        """The text that the code saw may be a part of an argument, without its indentation or in another case."""
        texts = _constants(slots, type(old))
        exact = [slot for slot in texts if slot.node.head == old]
        holding = exact or [slot for slot in texts if old and old.lower() in slot.node.head.lower()]
        if not texts:
            return None
        slot = self.random.choice(holding or texts)
        text = slot.node.head
        if holding:
            at = self.random.choice([text.lower().find, text.lower().rfind])(old.lower())
            text = text[:at] + new + text[at + len(old) :]
        else:
            is_kept = isinstance(text, str) and self.random.random() < 0.7
            text = strings.inserted(text, new, self.random) if is_kept else new
        return replaced(program, slot.path, const(text[: strings.MAX_LENGTH]))
