"""How far a program is from what a person would write, and the changes that bring it closer."""

from __future__ import annotations

import functools
import inspect
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..source.printer import quoted
from ..source.syntax import snake_case
from .catalog import Catalog
from .layouts import LOGGING_IN
from .mock_realism import usual_texts
from .plausibility import is_odd
from .program import Call, Node, action_of, code, const, form, program_of, replaced, subject_of, substituted, walk
from .values.ordinary import FREE_TEXT, GENERIC, KEYS, PLAIN_KEYS, TEXT_FILE, file_kind, keys_for, lifelike, texts_for
from .values.shapes import EMPTY, Shape
from .values.strings import samples_for
from .variation import Slot, Variation

COUNT = re.compile(r"(^|_)(limit|count|size|length|width|timeout|retries|attempts|workers|quantity|age)(_|$)")
FOLDER = re.compile(r"(?i)dir|folder|root|home|cwd")
UNSPECIFIC = ("value", "text", "string", "s", "input_string", "raw")
NOTATION = re.compile(r"(?<![a-z])(url|email|ip|datetime|date|time|uuid|json|version)(?![a-z])")
NAMES = (*GENERIC, "folder/example")
CLOSING = ("aclose", "close", "shutdown", "disconnect")


class Role(NamedTuple):
    """What a value is to the code."""

    name: str
    texts: tuple[str, ...] = ()
    """Those that a person would pick, the likeliest first."""
    is_strict: bool = False
    """Whether other text is nonsense there, unless the code or its tests name it."""


def _role(slot: Slot, holder: str, inherited: Role, catalog: Catalog) -> Role:
    """`holder` is the kind of the node that it is in, and `inherited` the role of the value around it."""
    name, shape, place = slot.shape.name, slot.shape, slot.path[-1]
    if (usual := usual_texts(slot)) is not None:
        return Role(name, usual)
    if holder == "dict" and place % 2 == 0:
        return Role("", keys_for(inherited.name), keys_for(inherited.name) != PLAIN_KEYS)
    if holder == "file":
        kind = file_kind(catalog.module.source)
        return Role("", tuple(kind.contents), kind is not TEXT_FILE)
    if holder in ("list", "tuple", "set") or (slot.node.kind == "dict" and name in ("", "args", "arg")):
        return inherited
    kind = next(iter(getattr(shape.annotation, "__args__", ())), shape.annotation)
    if shape.is_field:
        is_free = kind in (str, EMPTY)
        texts = lifelike(name) * is_free
        return Role(name, texts[1::-1] if shape.is_update else texts, is_free and not shape.merged().patterns)
    known = NAMES if texts_for(name)[:1] == ("Example",) else texts_for(name)
    samples = tuple(own for own in samples_for(name)[:1] if " " not in own)
    is_strict = bool(known) and not FREE_TEXT.search(name) and not shape.merged().patterns
    return Role(name, known or (*samples, *GENERIC), is_strict)


def with_roles(program: Node, variation: Variation) -> list[tuple[Slot, Role]]:
    found: list[tuple[Slot, Role]] = []
    for slot in variation.slots(program):
        around = (role for own, role in reversed(found) if slot.path[: len(own.path)] == own.path)
        holder = functools.reduce(lambda node, at: node.kids[at], slot.path[:-1], program)
        key = holder.kids[slot.path[-1] - 1].head if holder.kind == "dict" and slot.path[-1] % 2 else None
        is_named = type(key) is str and texts_for(key) and key != slot.shape.name and not slot.shape.is_field
        role = _role(
            slot._replace(shape=Shape(key)) if is_named and key else slot,
            holder.kind,
            next(around, Role("")),
            variation.catalog,
        )
        # What a parser of dates calls its value is a date.
        if holder.kind == "call" and role.name in UNSPECIFIC and not slot.shape.is_field:
            kinds = NOTATION.findall(snake_case(holder.head.subject).replace("date_time", "datetime"))
            role = role._replace(texts=(*samples_for(" ".join(kinds)), *role.texts))
        found.append((slot, role))
    return found


def _spec_of(node: Node) -> Node | None:
    return node.kids[0] if node.kind == "stub" and node.head[1][:1] == ("spec",) else None


def _is_nonsense(slot: Slot, role: Role, catalog: Catalog) -> bool:
    value = slot.node.head if slot.node.kind == "const" else None
    if slot.node.kind == "form" and slot.node.head[1] == "edge":
        return True
    if spec := _spec_of(slot.node):
        kind = catalog.names.value(spec.head)
        given = zip(slot.node.head[1], slot.node.kids)
        return any(own.kind == "const" and inspect.isfunction(getattr(kind, name, None)) for name, own in given)
    if type(value) in (int, float) and value < 0 and COUNT.search(role.name):  # type: ignore[operator]
        return not any(type(own) in (int, float) and own <= 0 for own in slot.shape.merged().constants)
    if value == "" and role.texts in KEYS.values():
        return True
    if type(value) is not str or not role.is_strict or not value or value in role.texts:
        return False
    named = [*slot.shape.merged().constants, *samples_for(role.name), *catalog.written]
    named += catalog.tokens * (not role.name)
    return value not in named


def person(node: Node, catalog: Catalog) -> Node | None:
    """The step that creates the user whom the value stands for."""
    is_user = node.kind == "ref" and any(own.kids == node.kids[-1:] for own in catalog.users)
    return node.kids[-1] if is_user else None


def actor(program: Node, catalog: Catalog) -> Node | None:
    """The same, for whoever is logged in at the end."""
    logins = [own for _, own in walk(program) if own.kind == "call" and LOGGING_IN.search(own.head.form)]
    return person(logins[-1].kids[-1], catalog) if logins else None


def _double_roles(program: Node, catalog: Catalog) -> int:
    """A user seldom writes to themselves, or is both ends of a row."""
    count, me = 0, actor(program, catalog)
    for call in {node for _, node in walk(program) if node.kind == "call"}:
        people = [own.head for kid in call.kids if (own := person(kid, catalog))]
        if me and call.head.layout:
            paths = [kid for label, kid in zip(call.head.labels, call.kids[1:]) if label.startswith("path:")]
            people += [me.head, *(kid.head for kid in paths if kid == const(me.head))]
        count += len(people) - len(set(people))
    return count


def builds_by_hand(program: Node, catalog: Catalog) -> bool:
    """Whether it builds what users have handed out to them."""
    made = (node for path, node in walk(program) if node.kind == "call" and path != (len(program.kids) - 1, 0))
    return bool(catalog.fixtures) and any(catalog.classes.get(own.head.key) in catalog.producers for own in made)


def oddities(program: Node, variation: Variation, slots: Sequence[tuple[Slot, Role]] | None = None) -> int:
    """How many things in it a reviewer would call contrived."""
    catalog, slots = variation.catalog, with_roles(program, variation) if slots is None else slots
    values = sum(is_odd(slot, catalog) or _is_nonsense(slot, role, catalog) for slot, role in slots)
    values += builds_by_hand(program, catalog)
    return values + (_double_roles(program, catalog) if catalog.users else 0)


def has_negative_count(program: Node, variation: Variation) -> bool:
    numbers = (pair for pair in with_roles(program, variation) if type(pair[0].node.head) in (int, float))
    return any(_is_nonsense(slot, role, variation.catalog) for slot, role in numbers)


def is_private_method(program: Node) -> bool:
    return bool(re.search(r"\._(?!_.*__$)", subject_of(program)))


def is_beside_the_point(program: Node, catalog: Catalog) -> bool:
    """Whether its action is another class's, takes input of its own, and only lets what came before run on."""
    action = action_of(program.kids[-1])
    owner = action and catalog.classes.get(action.head.key.rpartition(".")[0])
    if not (action and owner and catalog.fixtures) or any(
        own.__module__ == catalog.module.name for own in owner.__mro__
    ):
        return False
    is_producer = any(own.member.key == action.head.key for entries in catalog.producers.values() for own in entries)
    return not is_producer and len(program.kids) > 1 and any(not own.endswith("=") for own in action.head.labels)


def repeats(slots: Sequence[tuple[Slot, Role]]) -> int:
    """Parameters that have the same text, and so could be swapped unseen."""
    pairs = {(slot.node.head, role.name) for slot, role in slots if slot.node.kind == "const" and role.name}
    return sum(count - 1 for text, count in Counter(text for text, _ in pairs).items() if text in GENERIC)


def closing_method(kind: object, catalog: Catalog) -> str:
    """The project's own, which needs no argument."""
    for name in CLOSING if isinstance(kind, type) else ():
        method = inspect.getattr_static(kind, name, None)
        if inspect.isfunction(method) and catalog.project.owns(method.__code__.co_filename):
            return name * (method.__code__.co_argcount - len(method.__defaults__ or ()) == 1)
    return ""


def unmanaged(program: Node, catalog: Catalog) -> list[int]:
    """The steps of its set-up that build something which must be closed, and that no fixture knows of."""
    calls = ((at, step.kids[0]) for at, step in enumerate(program.kids[:-1]) if step.kind == "step" and step.head)
    built = ((at, own.head.key) for at, own in calls if own.kind == "call" and own.kids[0] == code(own.head.key))
    return [at for at, key in built if closing_method(catalog.classes.get(key), catalog)]


def places(role: Role, catalog: Catalog) -> list[Node]:
    """Paths at which nothing is yet, or a folder for a folder."""
    name = file_kind(catalog.module.source).name
    if FOLDER.search(role.name):
        return [code("tmp_path"), code('tmp_path / "missing"')]
    return [code(f'tmp_path / "{name}"'), code(f'tmp_path / "missing" / "{name}"'), code("tmp_path")]


def _from_fixtures(program: Node, catalog: Catalog) -> Iterator[Node]:
    """With an object that the project's fixture gives, and closes."""
    steps = program.kids
    for at, step in enumerate(steps[:-1]):
        call = action_of(step) if step.kind == "step" and step.head else None
        if not call:
            continue
        kinds = [catalog.classes.get(call.head.key), catalog.fixtures.get(call.kids[0].head)]
        kinds += [kind for kind, own in catalog.makers.items() if call.kids[0].head in [e.receiver for e in own]]
        for name in [
            name for name, kind in catalog.fixtures.items() if kind in kinds and kind.__module__ != "builtins"
        ]:
            yield substituted(program_of([*steps[:at], *steps[at + 1 :]]), code(step.head), code(name))
        for maker in catalog.makers.get(kinds[0], []) if kinds[0] and at in unmanaged(program, catalog) else []:
            head = call.head._replace(form=maker.member.form, subject="")
            yield replaced(program, (at, 0), Node("call", head, (code(maker.receiver), *call.kids[1:])))


def _from_producers(program: Node, catalog: Catalog) -> Iterator[Node]:
    """With an object that a fixture's method hands out, for the arguments that built it."""
    for path, call in (pair for pair in walk(program) if pair[1].kind == "call"):
        given = dict(zip(call.head.labels, call.kids[1:]))
        for entry in catalog.producers.get(catalog.classes.get(call.head.key, object), []):
            member, owner = entry.member, catalog.classes[entry.receiver]
            labels = tuple(own.label for own in catalog.signature(member.key) or [] if own.label in given)
            for name in (name for name, kind in catalog.fixtures.items() if kind is owner):
                head = Call(member.key, labels, member.form, member.subject)
                yield replaced(program, path, Node("call", head, (code(name), *map(given.__getitem__, labels))))


def _through_public_method(program: Node, catalog: Catalog) -> Iterator[Node]:
    path, call = next((pair for pair in walk(program.kids[-1]) if pair[1].kind == "call"), ((), None))
    kind = call and is_private_method(program) and catalog.classes.get(call.head.key.rpartition(".")[0])
    for member in catalog.members(kind) if kind else []:
        required = tuple(own.label for own in catalog.signature(member.key) or [] if own.is_required)
        if call and member.can_prepare and required == call.head.labels and not member.is_statement:
            head = call.head._replace(key=member.key, form=member.form, subject=member.subject)
            yield replaced(program, (len(program.kids) - 1, *path), call._replace(head=head))


def _recast(program: Node, catalog: Catalog) -> Iterator[Node]:
    """With ordinary users, the first of whom acts."""
    if not catalog.users:
        return
    first, second, admin = (own.kids[-1] for own in catalog.users)
    present, spare = {node for _, node in walk(program)}, Node("let", "")
    yield from [substituted(program, admin, own) for own in (first, second) if own not in present and admin in present][
        :1
    ]
    if second in present:
        yield substituted(substituted(substituted(program, first, spare), second, first), spare, second)


def _with_usual_texts(program: Node, variation: Variation) -> Node:
    for slot, role in with_roles(program, variation):
        text = slot.node.head if slot.node.kind == "const" else None
        if type(text) is str and text and role.texts and text not in role.texts:
            program = replaced(program, slot.path, const(role.texts[:2][-(text == GENERIC[1])]))
    return program


def rearranged(program: Node, variation: Variation) -> Iterator[Node]:
    """Changes that are about more than one value."""
    catalog = variation.catalog
    # What is usual under a key depends on the key.
    yield _with_usual_texts(_with_usual_texts(program, variation), variation)
    yield from _recast(program, catalog)
    yield from _from_fixtures(program, catalog)
    yield from _from_producers(program, catalog)
    yield from _through_public_method(program, catalog)
    name = file_kind(catalog.module.source).name
    for step in (own for own in program.kids if own.kind == "put" and own.kids):
        rest = program_of([own for own in program.kids if own != step])
        yield substituted(rest, place_of(step.head), Node("file", name, step.kids))
    for file in dict.fromkeys(node for _, node in walk(program) if node.kind == "file"):
        yield substituted(program, file, file._replace(head=name))


def _usual_mappings(node: Node, shape: Shape, role: Role) -> list[Node]:
    """A key and its value change together."""
    pairs = [(const(key), const((texts_for(key) or GENERIC)[0])) for key in keys_for(role.name)]
    if not node.kids:
        return [Node("dict", None, pairs[0])] * (not shape.merged().names("key"))
    unused = [pair for pair in pairs if pair[0] not in node.kids[::2]][:1]
    places = range(0, len(node.kids), 2)
    return [Node("dict", None, (*node.kids[:at], *pair, *node.kids[at + 2 :])) for at in places for pair in unused]


def usual_values(slot: Slot, role: Role, variation: Variation) -> list[Node]:
    """What a person might have written in its place."""
    node, shape, catalog = slot.node, slot.shape, variation.catalog
    if person(node, catalog):
        return [node._replace(kids=own.kids) for own in catalog.users[:-1]]
    if node.kind == "form" and node.head[1] == "same" and node.kids[0].kind == "dict":
        return [node._replace(kids=(own,)) for own in _usual_mappings(node.kids[0], shape, role)]
    if node.kind == "dict":
        return _usual_mappings(node, shape, role)
    if spec := _spec_of(node.kids[0] if node.kind == "let" else node):
        given = [name for name, own in catalog.fixtures.items() if catalog.classes.get(spec.head) in own.__mro__]
        return list(map(code, [*given, f"{spec.head}()"]))
    if node.kind == "call" and (kind := catalog.classes.get(node.head.key)):
        kind = (
            shape.annotation if isinstance(shape.annotation, type) and shape.annotation in kind.__mro__[:-1] else kind
        )
        return [code(name) for name, own in catalog.fixtures.items() if kind in own.__mro__]
    if is_failing(node) and shape.name.isidentifier():
        return [Node("let", shape.name, (code("mock.Mock()"),))]
    is_text = node.kind == "const" and type(node.head) is str
    if is_place(node) or is_text and "Path" in str(shape.annotation):
        return places(role, catalog)
    if node.kind == "form" and node.head[0] == "str({})" and is_place(node.kids[0]):
        plain = places(role, catalog) * ("Path" in str(shape.annotation))
        return [*plain, *(form("str({})", "same", own) for own in places(role, catalog))]
    if node.kind == "const" and shape.is_field and shape.refers_to:
        with variation.builder.plainly():
            key = variation.builder.references.make(shape, 0)
        if key:
            return [key._replace(kids=own.kids) for own in catalog.users[:-1]] if person(key, catalog) else [key]
    if node.kind == "const" and type(node.head) is bytes:
        return [const(own) for text in role.texts for own in (text, text.encode())]
    may_be_text = shape.annotation in (EMPTY, Any) or str in getattr(shape.annotation, "__args__", ())
    is_for_text = node.kind == "const" and may_be_text and role.texts[:1] != GENERIC[:1]
    return list(map(const, role.texts)) if is_text or is_for_text and not role.name.endswith("id") else []


def is_failing(node: Node) -> bool:
    return node.kind == "code" and node.head.startswith("mock.Mock(side_effect=")


def place_of(name: str) -> Node:
    return code(" / ".join(["tmp_path", *map(quoted, name.split("/"))]))


def is_place(node: Node) -> bool:
    return node.kind == "file" or node.kind == "code" and node.head.startswith("tmp_path")
