"""Makes a program as plain as it can be while it still does what it was kept for."""

from __future__ import annotations

import re
from collections.abc import Iterator
from os.path import commonprefix
from time import monotonic
from typing import Any, Callable

from .completion import PROGRAM
from .mock_realism import cost_of_mocks, is_laid_out, with_less_mocking
from .plausibility import is_odd
from .program import (
    Node,
    action_of,
    code,
    const,
    form,
    is_private,
    layout_of,
    program_of,
    replaced,
    script_of,
    subject_of,
    substituted,
    text_of,
    walk,
    with_argument,
)
from .realism import (
    Role,
    actor,
    is_failing,
    oddities,
    person,
    places,
    rearranged,
    repeats,
    unmanaged,
    usual_values,
    with_roles,
)
from .sequences import is_client
from .values.ordinary import GENERIC, file_kind, texts_for
from .values.references import ID, MISSING_ID
from .variation import SEQUENCES, Slot, Variation

MAX_TRIES = 300
# Shorter text is no easier to read.
SHORT_TEXT = 11
WORD = const(GENERIC[0])
PLAINEST = [const(1), WORD, const(2), const(0), const(""), const(None), Node("list"), Node("dict")]
ODD_COROUTINES = [code("failing()"), code("slow_to_cancel()")]
CLUTTER = re.compile(r"[^A-Za-z0-9 ]|(?<=[a-z])[A-Z0-9]")


def _slot_cost(slot: Slot, role: Role, variation: Variation) -> int:
    """Beyond the length of its text."""
    node, value = slot.node, slot.node.head
    if node.kind == "form" and value[1] in ("data", "edge"):
        return 14 + 300 * (value[1] == "edge")
    place = node.kids[0] if node.kind == "form" and value[0] == "str({})" else node
    if place.kind == "code" and place.head.startswith("tmp_path"):
        usual = places(role, variation.catalog)
        return 14 + (20 * usual.index(place) if place in usual else 70)
    if node.kind != "const":
        # An empty argument shows little of what the code does with one.
        is_empty = node.kind in ("dict", "list") and not node.kids and len(slot.path) == 3
        return 14 + 40 * (node.kind == "stub" or node in ODD_COROUTINES or is_failing(node)) + 70 * is_empty
    if slot.shape.is_field and slot.shape.refers_to and type(value) is int:
        # Which id a new row gets is the database's affair.
        return 10 if value == MISSING_ID else 150 + (value != 1)
    value = value.decode("latin-1") if type(value) is bytes and value.decode("latin-1") in role.texts else value
    if not isinstance(value, str):
        return 12 + (value != 1)
    if value in role.texts:
        return SHORT_TEXT - len(text_of(node)) - 4 + role.texts.index(value)
    return (
        max(SHORT_TEXT - len(value), 0) + 2 * len(CLUTTER.findall(value)) + 1 + 4 * bool(value and texts_for(role.name))
    )


def _request_cost(program: Node, slots: list[tuple[Slot, Role]], variation: Variation) -> int:
    catalog, cost = variation.catalog, 0
    # A request that lacks a field is refused, or works only by luck.
    for call in (node for _, node in walk(program) if node.kind == "call" and node.head.layout):
        usual = {own.label for own in catalog.signature(call.head.key) or [] if own.is_usual}
        cost += 60 * len(usual - set(call.head.labels))
    if me := catalog.users and actor(program, catalog):
        # Whoever has logged in asks for something that is there.
        cost += 600 * sum(slot.node.kind == "const" and bool(slot.shape.refers_to) for slot, _ in slots)
        cost += 15 * (me != catalog.users[0].kids[-1])
    return cost


def cost_of(program: Node, variation: Variation) -> int:
    """Roughly what it takes to read, and to believe."""
    slots, catalog = with_roles(program, variation), variation.catalog
    cost = sum(_slot_cost(slot, role, variation) for slot, role in slots) + 2 * repeats(slots)
    cost += 200 * oddities(program, variation, slots) + 150 * is_private(subject_of(program))
    cost += _request_cost(program, slots, variation) + 60 * len(unmanaged(program, catalog))
    cost += 20 * sum(
        node.kind == "file" and node.head != file_kind(catalog.module.source).name for _, node in walk(program)
    )
    cost += 200 * any(step.head == "sys.argv" and step.kids[0].kids[:1] != (PROGRAM,) for step in program.kids)
    cost += cost_of_mocks(program, [slot for slot, _ in slots])
    return len(script_of(program).text) + cost + 10 * len(program.kids)


def with_spies(program: Node, variation: Variation) -> Node:
    """With a mock for its first callback, whose call may be all that there is to see."""
    for path, node, shape in variation.slots(program):
        if node.kind in ("code", "form") and text_of(node).startswith("lambda") and shape.name.isidentifier():
            return replaced(program, path, Node("let", shape.name, (code("mock.Mock()"),)))
    return program


def _shorter(text: Any) -> Iterator[Any]:
    if isinstance(text, bytes):
        yield from (part.encode("latin-1") for part in _shorter(text.decode("latin-1")))
        return
    for parts in [text.splitlines(keepends=True), re.findall(r"\w+|\s+|.", text, re.S)]:
        size = max(len(parts) // 2, 1)
        while size and len(parts) > 1:
            yield from ("".join(parts[:at] + parts[at + size :]) for at in range(0, len(parts), size))
            size //= 2
    for word in re.finditer(r"\w{5,}", text):
        yield text[: word.start()] + "word" + text[word.end() :]


def _with_record(node: Node, old: Node, new: Node) -> Node:
    """Wherever the dataclass occurs, with the arguments of the fields that it has lost taken away."""
    if node == old:
        return new
    lost = {own.head for own in old.kids} - {own.head for own in new.kids}
    for name in lost if node.kind == "call" and node.kids[0] == old else []:
        node = with_argument(node, f"{name}=", None)
    return Node(node.kind, node.head, tuple(_with_record(kid, old, new) for kid in node.kids))


def _simpler_records(program: Node, record: Node) -> Iterator[Node]:
    fields = record.kids
    options = [record._replace(kids=(*fields[:at], *fields[at + 1 :])) for at in range(len(fields) * (len(fields) > 1))]
    options.append(record._replace(head=(record.head[0], "")))
    for at, own in enumerate(fields):
        kinds = [code("int"), code("typing.Any"), *(own.kids[0].kids if own.kids[0].kind == "form" else ())]
        options += [replaced(record, (at, 0), kind) for kind in kinds]
        options.append(replaced(record, (at,), own._replace(kids=own.kids[:1])))
    return (_with_record(program, record, option) for option in options if option != record)


def _simpler(program: Node, variation: Variation) -> Iterator[Node]:
    """The largest cuts come first."""
    steps = program.kids
    yield from (program_of([*steps[:at], *steps[at + 1 :]]) for at in range(len(steps) - 1))
    # What is to be shown may be the doing of an earlier step.
    for at, step in enumerate(steps[:-1]):
        call = action_of(step) if step.kind == "step" and not is_client(step) else None
        if call and (step.head or call.head.subject):
            yield program_of([*steps[:at], step._replace(head=step.head or "result" * (not call.head.is_statement))])
    yield from rearranged(program, variation)
    yield from with_less_mocking(program)
    for path, node in walk(program):
        if node.kind == "call":
            signature = variation.catalog.signature(node.head.key) or []
            required = {own.label for own in signature if own.is_required or own.is_usual}
            optional = [label for label in node.head.labels if label and label not in required]
            yield from (replaced(program, path, with_argument(node, label, None)) for label in optional)
        elif node.kind == "form" and (mocked := re.fullmatch(r"(mock\.\w+)\(return_value=\{\}\)", node.head[0])):
            yield replaced(program, path, code(f"{mocked[1]}()"))
        elif node.kind == "form" and (failing := re.fullmatch(r"(.*side_effect=)\[(.*), \{\}\]\)", node.head[0])):
            yield replaced(program, path, code(f"{failing[1]}{failing[2]})"))
        elif node.kind == "ref":
            for at in range(len(node.kids) - 1):
                yield replaced(program, path, node._replace(kids=(*node.kids[:at], *node.kids[at + 1 :])))
        elif node.kind in (*SEQUENCES, "dict"):
            width, kids = 1 + (node.kind == "dict"), node.kids
            for at in range(0, len(kids), width):
                yield replaced(program, path, Node(node.kind, None, (*kids[:at], *kids[at + width :])))
    for record in dict.fromkeys(node for _, node in walk(program) if node.kind == "record"):
        yield from _simpler_records(program, record)
    for slot, role in with_roles(program, variation):
        path, node, shape = slot
        options, usual = [plain for plain in PLAINEST if plain != node], usual_values(slot, role, variation)
        if node.kind == "form" and node.head[1] == "data":
            continue
        # A password or a path must stay the same in both requests.
        yield from (substituted(program, node, option) for option in usual if node.head)
        yield from (replaced(program, path, option) for option in usual)
        if person(node, variation.catalog) or shape.is_field and shape.refers_to:
            options = [const(MISSING_ID)] * (shape.annotation == ID)
        elif shape.is_field and node.kind == "const" and isinstance(node.head, str):
            options = list(map(const, ["", *_shorter(node.head)])) * bool(role.texts)
        elif node.kind == "const" and type(node.head) is str and is_laid_out(slot):
            lines = node.head.split("\n")
            fewer = ["\n".join([*lines[:at], *lines[at + 1 :]]) for at in range(len(lines))]
            options = list(map(const, ["", *fewer, *(variation.builder.texts.whole(shape) for _ in range(3))]))
        elif node in ODD_COROUTINES:
            options = [form("returning({})", "result", const(1)), code("waiting()")]
        elif is_odd(slot, variation.catalog) or (node.kind == "form" and node.head[1] == "edge"):
            options = [const(True), const(False), *options, *(variation.builder.make(shape, 2) for _ in range(3))]
        elif node.kind == "form" and node.head[1] == "type":
            with_ints = [replaced(node, (at,), code("int")) for at in range(len(node.kids))]
            options = [code("int"), code("str"), *node.kids, *with_ints]
        elif node.kind == "const" and isinstance(node.head, (str, bytes)):
            options = list(map(const, ["", *_shorter(node.head)]))
        elif node.kind == "const":
            options = [own for own in options if isinstance(own.head, int)] + [const(True), WORD]
        yield from (replaced(program, path, option) for option in options)


def _change(old: str, new: str) -> str:
    start = len(commonprefix([old, new]))
    end = len(commonprefix([old[start:][::-1], new[start:][::-1]]))
    return f"{old[max(start - 20, 0) : len(old) - end]} -> {new[start : len(new) - end]}"


def shrunk(program: Node, keeps: Callable[[Node], bool], variation: Variation, until: float) -> Node:
    cost, tried, is_smaller = cost_of(program, variation), set[str](), True
    while is_smaller:
        is_smaller = False
        for candidate in _simpler(program, variation):
            if len(tried) >= MAX_TRIES or monotonic() > until:
                return program
            text = script_of(candidate).text
            # A request is too slow to try the same change again after each other one.
            text = _change(script_of(program).text, text) if layout_of(program) else text
            if text not in tried and (own := cost_of(candidate, variation)) < cost:
                tried.add(text)
                if keeps(candidate):
                    program, cost, is_smaller = candidate, own, True
                    break
    return program
