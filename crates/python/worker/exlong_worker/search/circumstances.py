"""What a person would say is special about a test's input, and what its action does. Both go into its name."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..generate.case import Cause
from .expectations import Expectation
from .layouts import LOGGING_IN, is_sent_to_login, name_of
from .plausibility import is_odd
from .program import Node, action_of, const, text_of, walk
from .realism import FOLDER, Role, is_place, person, place_of, with_roles
from .values.ordinary import file_kind
from .values.references import CREDENTIALS, MISSING_ID
from .variation import Slot, Variation

COROUTINES = {"failing()": "with failing coroutine", "slow_to_cancel()": "with coroutine that is slow to cancel"}
PLATFORMS = {"win32": "on windows", "darwin": "on macos", "linux": "on linux"}
STORED = re.compile(r"(\w+)\.\w+\.get\(pk=")
ERROR_SHOWN = re.compile(r"""(?i)class=\\?"[^"]*(flash|error|alert|invalid)|\["errors?"\] == \[?["f]|\.errors == """)


def earlier(program: Node) -> str:
    """The last thing that the set-up does for its effect."""
    steps = [step for step in program.kids[:-1] if step.kind == "step"]
    calls = [(step.head, call.head) for step in steps if (call := action_of(step))]
    is_method = re.compile(r"\.(?!__init__)").search
    receiver = (action_of(program.kids[-1]) or program).kids[0].head
    head = next((own for name, own in reversed(calls) if not name or name != receiver and is_method(own.subject)), None)
    method = re.search(r"\.(\w+)\(", head.form) if head else None
    words = (head.subject.rpartition(".")[2] or (method[1] if method else "")) if head else ""
    return "exit" if words in ("__aenter__", "__aexit__") else "login" if LOGGING_IN.search(words) else words


def _of_request(expectation: Expectation, variation: Variation) -> Iterator[Cause]:
    *before, step = expectation.program.kids
    call, status = action_of(step), expectation.outcome and expectation.outcome.status
    if not call or not call.head.layout or not status:
        return
    given, others = dict(zip(call.head.labels, call.kids[1:])), [own for own in map(action_of, before) if own]
    code = status[0][0] if isinstance(status[0], tuple) else status[0]
    is_anonymous = "headers:" not in given and not any(LOGGING_IN.search(text_of(own)) for own in others)
    if is_anonymous and (code in (401, 403) or is_sent_to_login(status[0], call.head.layout)):
        yield Cause(-1, "when anonymous")
        return
    yield from [Cause(1, "when repeated")] * (call in others) + [Cause(0, "without permission")] * (code == 403)
    is_refused = status[1] != "success" or any(map(ERROR_SHOWN.search, expectation.asserted))
    stored = {name_of(label): kid for own in others for label, kid in zip(own.head.labels, own.kids[1:])}
    for own in variation.catalog.signature(call.head.key) or []:
        value, name, kinds = given.get(own.label), name_of(own.label), own.shape.refers_to
        if value is None:
            yield from [Cause(1, f"without {name}")] * own.is_usual
        elif kinds == (CREDENTIALS,):
            yield from [Cause(0, "with invalid token")] * (value.kind in ("dict", "const"))
        elif kinds and value.kind == "const" and (value.head == MISSING_ID or code == 404):
            is_why = code == 404 or any(re.search(rf"(?i){MISSING_ID}|[\W_]id\b", own) for own in expectation.asserted)
            yield Cause(0 if is_refused and is_why else 4, f"for unknown {kinds[0] or name}")
        elif kinds and code == 404 and len({person(own, variation.catalog) for _, own in walk(value)} - {None}) > 1:
            yield Cause(1.2, "for wrong user")
        elif value.kind == "const" and value.head == "":
            yield Cause(0, f"with empty {name}")
        elif is_refused and value.kind == "const" and stored.get(name, value) != value:
            yield Cause(1, f"with wrong {name}")
        elif own.label == "keyword:input":
            yield Cause(1.5, "when confirmed" if value.head == "y\n" else "when declined")
        elif is_refused and value.kind == "const" and name == "key":
            yield Cause(1, "for unknown key")
        elif not (own.is_required or own.is_usual) or own.label.startswith("switch:"):
            choice = value.head if str(value.head).isidentifier() and own.shape.annotation is not str else ""
            name = str(value.head).strip("-") if own.label.startswith("switch:") else name
            is_option = own.label.startswith(("option:", "flag:", "switch:", "query:")) or is_refused
            yield Cause(1.5 if is_option else 4, f"with {name} {choice if isinstance(choice, str) else ''}")


def _of_place(place: Node, role: Role, is_failure: bool, variation: Variation) -> Iterator[Cause]:
    name, is_folder = role.name or "path", bool(FOLDER.search(role.name))
    if place.kind == "file":
        content = place.kids[0].head
        contents = file_kind(variation.catalog.module.source).contents
        label, rank = (
            contents.get(content, "" if content else "empty file"),
            4 if content == next(iter(contents)) else 1.6 - 0.7 * is_failure,
        )
        yield from [Cause(1, f"when {name} is a file")] * is_folder + [Cause(rank, f"with {label}")] * bool(label)
    elif place.head == "tmp_path":
        yield from [Cause(0.5 if is_failure else 4, f"when {name} is a directory")] * (not is_folder)
    else:
        yield Cause(0.5 if is_failure else 4, f"with missing {'folder' if 'missing' in place.head else name}")


def _of_argument(slot: Slot, label: str, is_own: bool, variation: Variation) -> Iterator[Cause]:
    """`is_own` says that it is the action's."""
    node, name, rank = slot.node, name_of(label), 2 if is_own else 2.5
    value = node.head if node.kind == "const" else ...
    if type(value) is bool and name.startswith("is_"):
        yield Cause(rank, f"when {'not ' * (not value)}{name.removeprefix('is_')}")
    elif node.kind == "code" and (member := re.fullmatch(r"[\w.]+\.([A-Z_]+)", node.head)):
        yield Cause(rank, f"with {name} {member[1]}")
    elif value is None or value is False:
        yield Cause(rank, f"without {name}")
    elif value == "" or node.kind in ("list", "dict", "tuple", "set") and not node.kids:
        yield Cause(rank, f"with empty {name}")
    elif label.endswith("=") and name:
        is_choice = type(value) is str and value.isidentifier() and value in variation.catalog.tokens
        number = {0: "of zero", 1: "of one"}.get(value, "") if type(value) is int else ""
        yield Cause(rank, f"with {name} {value if is_choice else number}")


def _of_values(expectation: Expectation, variation: Variation) -> Iterator[Cause]:
    program, outcome, catalog = expectation.program, expectation.outcome, variation.catalog
    is_failure = bool(expectation.raises or outcome and outcome.status and outcome.status[1] != "success")
    calls = {path: node for path, node in walk(program) if node.kind == "call"}
    seen = [place_of(step.head) for step in program.kids if step.kind == "put"]

    def is_blamed(name: str) -> bool:
        messages = (fact.partition("==")[2] for fact in expectation.asserted if fact.startswith("str(error"))
        return any(re.search(rf"\b{re.escape(name)}\b", own) for own in messages)

    for slot, role in with_roles(program, variation):
        node, call, is_own = slot.node, calls.get(slot.path[:-1]), slot.path[0] == len(program.kids) - 1
        place = node.kids[0] if node.kind == "form" and node.head[0] == "str({})" else node
        if is_place(place) and place not in seen:
            seen.append(place)
            yield from (
                _of_place(place, role, is_failure and is_own, variation) if is_own or place.kind == "file" else []
            )
        elif node.kind == "code" and node.head in COROUTINES:
            yield Cause(1 if is_own else 1.5, COROUTINES[node.head])
        elif expectation.raises and is_own and role.name and (is_odd(slot, catalog) or is_blamed(role.name)):
            yield Cause(1, f"with {'empty' if node == const('') else 'invalid'} {role.name}")
        elif (items := (node.kids[0] if node.kind == "form" and node.kids else node)).kind == "dict":
            keys = [own.head for own in items.kids[::2] if own.head in catalog.tokens and own.head not in role.texts]
            yield from [Cause(3, f"with {' and '.join(map(str, keys[:2]))}")] * bool(keys)
            yield from [Cause(2, "with none value")] * (Node("const", None) in items.kids[1::2])
        if call and not call.head.layout and (call.head.subject or call.head.key in catalog.classes):
            yield from _of_argument(slot, call.head.labels[slot.path[-1] - 1], is_own, variation)


def _of_surroundings(program: Node) -> Iterator[Cause]:
    for step in program.kids:
        value = text_of(step.kids[0].kids[0] if step.kids[0].kind == "let" else step.kids[0]) if step.kids else ""
        if step.kind == "env":
            yield Cause(2, f"with {step.head} set" if step.kids else f"without {step.head}")
        elif step.kind == "patch" and step.head == "sys.platform":
            yield Cause(1.5 if "win32" in value else 4, PLATFORMS.get(value.strip('"'), "on another platform"))
        elif step.kind == "patch" and re.search(r"side_effect=\[?[\w.]+\(|return_value=\((None|False),", value):
            yield Cause(0.4, f"when {step.head.rpartition('.')[2]} fails")


def causes_of(expectation: Expectation, variation: Variation) -> list[Cause]:
    """The most telling first."""
    found = [*_of_request(expectation, variation), *_of_values(expectation, variation)]
    return sorted(dict.fromkeys([*found, *_of_surroundings(expectation.program)]), key=lambda own: own.rank)


def _change_in(fact: str, expectation: Expectation, receiver: str) -> str:
    if stored := STORED.match(fact):
        return f"updates {stored[1]}"
    if fact in expectation.effects:
        table = re.match(r"(not )?(\w+)\.\w+\.(exists|filter|get|count)\(", fact)
        is_counted = table and any(
            own.startswith(f"{table[2]}.") and "count() ==" in own for own in expectation.effects
        )
        return f"{'deletes' if table[1] else 'creates' if is_counted else 'updates'} {table[2]}" if table else ""
    if found := re.match(r"(?:fake_)?([\w.]+?)\.call_(args|count == [1-9])", fact):
        return f"calls {found[1].removesuffix('.return_value').rpartition('.')[2]}"
    if "tmp_path /" in fact.partition(" == ")[0]:
        return "removes file" if fact.startswith("not ") else "creates folder" if "is_dir" in fact else "writes file"
    if found := re.fullmatch(r"(\w+)\.cancelled\(\)", fact):
        return f"cancels {found[1]}"
    if found := re.match(r"(?:\w+\()?(\w+)\.(\w+)\b(?!\()( is True)?", fact):
        owner = expectation.kinds.get(found[1]) or found[1]
        if found[3]:
            return f"sets {found[2]}" if found[1] == receiver else f"leaves {owner} {found[2]}"
        return f"updates {found[2]}"
    return ""


def effect_of(expectation: Expectation) -> str:
    """What the test shows that its action has done, apart from giving a result."""
    step = expectation.program.kids[-1]
    action, result = action_of(step), re.compile(rf"(\w+\()*({step.head or 'error'}|error|caught|capsys)\b")
    facts = [fact for fact in expectation.facts if fact in expectation.asserted - expectation.unchanged]
    if action and action.head.layout:
        if any(map(ERROR_SHOWN.search, facts)):
            return "shows error"
        listed = (re.search(r'context\["(\w+)"\]\)? == [\[{]\w', fact) for fact in facts)
        if found := next(filter(None, listed), None):
            return f"lists {'objects' if found[1] == 'object_list' else found[1]}"
        facts = [
            fact
            for fact in facts
            if fact in expectation.effects or STORED.match(fact) or "tmp_path" in fact or ".call_" in fact
        ]
    states = [found[1] for fact in facts if (found := re.fullmatch(rf"{step.head}\.(\w+) is True", fact))]
    is_method = action and action.head.key.endswith(":method")
    if states and is_method and (kind := expectation.kinds.get(step.head)):
        return f"returns {states[0].removeprefix('is_')} {kind}"
    changes = [
        _change_in(fact, expectation, action.kids[0].head if action else "") for fact in facts if not result.match(fact)
    ]
    return min(filter(None, changes), key=lambda own: own.startswith("updates"), default="")
