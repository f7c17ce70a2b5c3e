"""Makes a program as plain as it can be while it still does what it was kept for."""

from __future__ import annotations

import collections.abc
import pkgutil
import re
import typing
from collections.abc import Iterator
from time import monotonic
from typing import Any, Callable

from .completion import PROGRAM
from .program import Node, code, const, is_private, program_of, replaced, script_of, subject_of, walk, with_argument
from .values.builder import UNIONS
from .values.samples import BY_NAME, SAMPLE_VALUES
from .values.strings import samples_for
from .values.usage import EMPTY
from .variation import SEQUENCES, Slot, Variation

MAX_TRIES = 300
# Shorter text is no easier to read.
SHORT_TEXT = 11
LITERALS = {"list": list, "tuple": tuple, "set": set, "dict": dict}
PLAINEST = [const(1), const("abc"), const(2), const(0), const(""), const(None), Node("list"), Node("dict")]
# By what comes before the arguments.
SAMPLE_CLASSES = {
    text.partition("(")[0]: pkgutil.resolve_name(name)
    for name, texts in SAMPLE_VALUES.items()
    if "." in name
    for text in texts
}
CLUTTER = re.compile(r"[^A-Za-z0-9 ]|(?<=[a-z])[A-Z0-9]")


def _fits(kind: type, annotation: Any) -> bool:
    origin = typing.get_origin(annotation) or annotation
    if origin in UNIONS:
        return any(_fits(kind, own) for own in typing.get_args(annotation))
    if origin is None or not isinstance(origin, type) or origin in (EMPTY, Any, typing.Annotated):
        return origin is not None or kind is type(None)
    if kind is bool and origin is int:
        return False
    try:
        return issubclass(kind, origin) or (kind, origin) == (int, float)
    except TypeError:
        return kind is dict


def _is_odd(slot: Slot) -> bool:
    """Whether it contradicts its annotation or its default."""
    node, shape = slot.node, slot.shape
    kind = type(node.head) if node.kind == "const" else LITERALS.get(node.kind)
    if node.kind in ("code", "form") and str(node.head).lstrip("('").startswith("lambda"):
        kind = type(_fits)
    if kind and shape.annotation is EMPTY:
        attributes = shape.merged().names("attribute")
        is_misused = attributes and not any(hasattr(kind, name) for name in attributes) and kind is not type(None)
        is_no_type = re.search(BY_NAME["type"], shape.name) and kind is not str
        is_only_looped = ("item", None) in shape.merged().parts and not (attributes or shape.merged().patterns)
        is_misused = is_misused or (kind is str and is_only_looped and not re.search(BY_NAME["text"], shape.name))
        return bool(is_misused or is_no_type or (shape.is_flag() and kind is not bool))
    if shape.annotation is EMPTY:
        return shape.is_flag()
    maker = (node.head[0] if node.kind == "form" else node.head if node.kind == "code" else "").partition("(")[0]
    if maker in SAMPLE_CLASSES and isinstance(shape.annotation, type):
        return not _fits(SAMPLE_CLASSES[maker], shape.annotation)
    if not kind:
        is_number = shape.annotation in (int, bool, float)
        return is_number and node.kind != "let" or shape.annotation is str and node.kind != "form"
    return not _fits(kind, shape.annotation) and not (kind is str and shape.annotation is collections.abc.Sequence)


def _slot_cost(slot: Slot) -> int:
    """Beyond the length of its text."""
    value = slot.node.head
    if slot.node.kind != "const":
        return 14
    if not isinstance(value, str):
        return 12 + (value != 1)
    if value in samples_for(slot.shape.name)[:1] and " " not in value:
        return SHORT_TEXT - len(value) - 1
    return max(SHORT_TEXT - len(value), 0) + 2 * len(CLUTTER.findall(value)) + (value not in ("abc", ""))


def cost_of(program: Node, variation: Variation) -> int:
    """Roughly what it takes to read."""
    slots, private = variation.slots(program), 150 * is_private(subject_of(program))
    values = sum(_slot_cost(slot) + 200 * _is_odd(slot) for slot in slots)
    values += 200 * any(step.head == "sys.argv" and step.kids[0].kids[:1] != (PROGRAM,) for step in program.kids)
    return len(script_of(program).text) + values + private + 10 * len(program.kids)


def _shorter(text: Any) -> Iterator[Any]:
    if isinstance(text, bytes):
        yield from (part.encode("latin-1") for part in _shorter(text.decode("latin-1")))
        return
    for parts in [text.splitlines(keepends=True), re.findall(r"\w+|\s+|.", text, re.S)]:
        size = max(len(parts) // 2, 1)
        while size and len(parts) > 1:
            yield from ("".join(parts[:at] + parts[at + size :]) for at in range(0, len(parts), size))
            size //= 2
    for word in re.finditer(r"\w{4,}", text):
        yield text[: word.start()] + "abc" + text[word.end() :]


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
    for path, node in walk(program):
        if node.kind == "call":
            required = {own.label for own in variation.catalog.signature(node.head.key) or [] if own.is_required}
            optional = [label for label in node.head.labels if label and label not in required]
            yield from (replaced(program, path, with_argument(node, label, None)) for label in optional)
        elif node.kind in (*SEQUENCES, "dict"):
            width, kids = 1 + (node.kind == "dict"), node.kids
            for at in range(0, len(kids), width):
                yield replaced(program, path, Node(node.kind, None, (*kids[:at], *kids[at + width :])))
    for record in dict.fromkeys(node for _, node in walk(program) if node.kind == "record"):
        yield from _simpler_records(program, record)
    for slot in variation.slots(program):
        path, node, shape = slot
        options = [plain for plain in PLAINEST if plain != node]
        if _is_odd(slot):
            options = [const(True), const(False), *options, *(variation.builder.make(shape, 2) for _ in range(3))]
        elif node.kind == "form" and node.head[1] == "type":
            with_ints = [replaced(node, (at,), code("int")) for at in range(len(node.kids))]
            options = [code("int"), code("str"), *node.kids, *with_ints]
        elif node.kind == "const" and isinstance(node.head, (str, bytes)):
            options = list(map(const, [*samples_for(shape.name)[:1], "abc", "", *_shorter(node.head)]))
        elif node.kind == "const":
            options = [own for own in options if isinstance(own.head, int)] + [const(True), const("abc")]
        yield from (replaced(program, path, option) for option in options)


def shrunk(program: Node, keeps: Callable[[Node], bool], variation: Variation, until: float) -> Node:
    cost, tried, is_smaller = cost_of(program, variation), set[str](), True
    while is_smaller:
        is_smaller = False
        for candidate in _simpler(program, variation):
            if len(tried) >= MAX_TRIES or monotonic() > until:
                return program
            text = script_of(candidate).text
            if text not in tried and (own := cost_of(candidate, variation)) < cost:
                tried.add(text)
                if keeps(candidate):
                    program, cost, is_smaller = candidate, own, True
                    break
    return program
