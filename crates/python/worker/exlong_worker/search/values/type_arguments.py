"""Types as arguments, with values to match: for code that serialises, validates or inspects."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

from ..program import Call, Node, code, const, dict_of, form

UUID = '"12345678-1234-4678-9234-567812345678"'
# For each type: a value, then the forms that it has in JSON.
SIMPLE = {
    "int": ["1", "2", '"3"'],
    "str": ['"abc"', '"x"'],
    "float": ["1.5", "2"],
    "bool": ["True", "False"],
    "list": ["[1, 2]"],
    "dict": ['{"a": 1}'],
    "typing.Any": ["1", '"abc"'],
    "bytes": ['b"abc"'],
    "Color": ["Color.RED", '"red"'],
    "decimal.Decimal": ['decimal.Decimal("1.5")', '"1.5"'],
    "uuid.UUID": [f"uuid.UUID({UUID})", UUID],
    "datetime.datetime": [
        "datetime.datetime(2024, 1, 15, tzinfo=datetime.timezone.utc)",
        "1705276800",
        '"2024-01-15T00:00:00"',
    ],
    'typing.NewType("UserId", int)': ["7"],
    'typing.TypeVar("T")': ["1"],
}
# For each generic type, the container of its values. `either` holds a value of one of its arguments.
GENERIC = {
    "typing.List[{}]": "list",
    "list[{}]": "list",
    "typing.Set[{}]": "set",
    "typing.Sequence[{}]": "list",
    "typing.Tuple[{}, ...]": "tuple",
    "typing.Tuple[{}, {}]": "tuple",
    "typing.Dict[{}, {}]": "dict",
    "typing.Mapping[{}, {}]": "dict",
    "typing.Counter[{}]": "counter",
    "typing.Optional[{}]": "either",
    "typing.Union[{}, {}]": "either",
}
FIELDS = ["name", "count", "is_active"]


def any_type(random: Random, bases: Sequence[str], depth: int = 0) -> Node:
    choice = random.random() + 0.25 * depth
    if choice < 0.45:
        template = random.choice([*GENERIC, "typing.Optional[{}]", "typing.Union[{}, {}]"])
        return form(template, "type", *(any_type(random, bases, depth + 1) for _ in range(template.count("{}"))))
    if random.random() < 0.25 and depth < 3:
        return any_record(random, bases, depth + 1)
    return code(random.choice([*SIMPLE, "int", "str", "int", "str"]))


def any_record(random: Random, bases: Sequence[str], depth: int = 0, base: str = "") -> Node:
    fields = []
    for name in FIELDS[: random.choice([1, 1, 1, 2, 3])]:
        kind = any_type(random, bases, depth)
        defaults = [const(None), value_of(kind, random), code("dataclasses.field(default_factory=list)")]
        defaults.append(code("dataclasses.field(default=0, init=False)"))
        fields.append(Node("field", name, (kind, random.choice(defaults)) if random.random() < 0.3 else (kind,)))
    base = base or (random.choice(bases) if bases and random.random() < 0.4 else "")
    return Node("record", ("Part" if depth else "Item", base), tuple(sorted(fields, key=lambda own: len(own.kids))))


def value_of(kind: Node, random: Random, is_raw: bool = False) -> Node:
    """With `is_raw`, as JSON would hold it."""
    if is_raw and random.random() < 0.08:
        return const(None)
    if kind.kind == "record":
        given = [own for own in kind.kids if random.random() < (0.5 if own.kids[1:] else 1 - 0.1 * is_raw)]
        values = [value_of(own.kids[0], random, is_raw) for own in given]
        if is_raw:
            return dict_of((const(own.head), value) for own, value in zip(given, values))
        return Node("call", Call("", tuple(f"{own.head}=" for own in given)), (kind, *values))
    container = GENERIC.get(kind.head[0]) if kind.kind == "form" else None
    if not container:
        choices = SIMPLE.get(kind.head, ["1"]) if kind.kind == "code" else ["1"]
        return code(random.choice(choices) if is_raw else choices[0])
    values = [value_of(kid, random, is_raw) for kid in kind.kids]
    if container == "either":
        return random.choice(values + [const(None)] * (random.random() < 0.4))
    if container == "counter":
        return Node("dict", None, (values[0], const(2)))
    return Node("list" if is_raw and container != "dict" else container, None, tuple(values))
