"""A candidate test as a tree that is cheap to vary, and its source text.

| kind | head | kids |
|---|---|---|
| program | | steps; the last is the action that the test is about |
| step, enter | the variable that it binds | the expression, or the context manager |
| patch, env | the dotted target, or the variable | the value; none to unset |
| put | a name in `tmp_path` | the file's text; none for a folder |
| chdir, home | | none: `tmp_path` becomes the working folder, or the home |
| use, mark | a fixture that is wanted for what it does, or one of pytest's marks | |
| within | | a context manager around the steps that follow |
| const, code | the value, or source text | |
| list, tuple, set, dict | | items; keys and values alternate |
| call | a `Call` | the callee or receiver, then the arguments |
| form | a template, and what its kids are to it | |
| stub | its class and the attributes' names, or a `Stub` | their values |
| answers | `Answers` | what a mock gives or raises at each call |
| let, file | a variable, or a file's name | the value, or the content |
| ref | a template for the last of its kids | `let` nodes: the steps that give an id, a token or a row |
| record | a dataclass's name and base | fields |
| field | a name | the type, and perhaps a default |
"""

from __future__ import annotations

import keyword
import math
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..source.printer import quoted
from ..source.syntax import unused_name
from .layouts import Given, laid_out

Path = tuple[int, ...]
Place = tuple[str, int]
"""A module of the project, and a line."""
SET_UP = ("patch", "env", "put", "chdir", "home")
# No step of these kinds is an action.
PREAMBLE = (*SET_UP, "use", "mark", "within")
# How a `with` statement ends that holds all the statements after it.
OPEN = ":\n    ..."
# The form of a call whose arguments go into `sys.argv`.
WITH_ARGV = "{0}()"
SIMULATED = "simulated failure"


class Node(NamedTuple):
    kind: str
    head: Any = None
    kids: tuple[Node, ...] = ()


class Call(NamedTuple):
    key: str
    """An expression for the function or class, by which its signature is found. Empty if it has no name."""
    labels: tuple[str, ...]
    """For each argument its parameter, with `=` after it if it goes by keyword."""
    form: str = "{0}({arguments})"
    subject: str = ""
    is_statement: bool = False
    layout: tuple[str, ...] = ()
    """How the arguments are written, if they make a request or a command line."""


class Stub(NamedTuple):
    """Of a stub that gets each attribute when the code asks for it."""

    maker: str
    names: tuple[str, ...]
    label: str
    """For its variable."""
    places: tuple[Place | None, ...]
    """Where each attribute was first asked for."""

    def with_attribute(self, stub: Node, name: str, place: Place | None, value: Node) -> Node:
        return Node("stub", self._replace(names=(*self.names, name), places=(*self.places, place)), (*stub.kids, value))

    def with_only(self, kept: Sequence[int], kids: Sequence[Node]) -> Node:
        names, places = tuple(self.names[at] for at in kept), tuple(self.places[at] for at in kept)
        return Node("stub", self._replace(names=names, places=places), tuple(kids[at] for at in kept))


class Answers(NamedTuple):
    name: str
    places: tuple[Place, ...]
    """Where each call comes from."""
    is_async: bool = False
    key: str = ""
    """The method of a stub's spec that it stands for, and which the stub therefore has already."""

    @staticmethod
    def is_error(answer: Node) -> bool:
        return answer.kind == "form" and answer.head[1] == "error"

    @staticmethod
    def distinct(answers: Sequence[Node]) -> list[int]:
        """The first of each that matters. With only one, the mock need not count its calls."""
        matters = any(map(Answers.is_error, answers))
        firsts = {repr(own): at for at, own in reversed(list(enumerate(answers))) if matters or own != IGNORED}
        return sorted(firsts.values())


# The answer to a call whose result the code throws away.
IGNORED = Node("code", "None")
CHDIR, HOME = Node("chdir", ""), Node("home", "")
# The program needs a running event loop, though it may await nothing.
LOOP = Node("mark", "")


def const(value: Any) -> Node:
    return Node("const", value)


def code(text: str) -> Node:
    return Node("code", text)


def form(template: str, role: str, *kids: Node) -> Node:
    """The role is `same`, `item`, `result`, `text`, `type`, `fixed`, or for arrays `data` or `edge`.

    It is `parsed` for text that the code parses back into the kid, and `error` for what a mock raises.
    """
    return Node("form", (template, role), kids)


def program_of(steps: Sequence[Node]) -> Node:
    return Node("program", None, tuple(steps))


def dict_of(pairs: Iterable[tuple[Node, Node]]) -> Node:
    return Node("dict", None, tuple([part for pair in pairs for part in pair]))


def patch_target(step: Node) -> str:
    """What a step of the set-up replaces: a dotted path, or an environment variable after `$`."""
    return str(step.head) if step.kind == "patch" else f"${step.head}"


def walk(node: Node, path: Path = ()) -> Iterator[tuple[Path, Node]]:
    yield path, node
    for index, kid in enumerate(node.kids):
        yield from walk(kid, (*path, index))


def action_of(step: Node) -> Node | None:
    """Its outermost call."""
    return next((node for _, node in walk(step) if node.kind == "call"), None)


def _replaced(node: Node, path: Path, new: Node) -> Node:
    if not path:
        return new
    index, kids = path[0], node.kids
    return Node(node.kind, node.head, (*kids[:index], _replaced(kids[index], path[1:], new), *kids[index + 1 :]))


def substituted(node: Node, old: Node, new: Node) -> Node:
    return new if node == old else node._replace(kids=tuple(substituted(kid, old, new) for kid in node.kids))


def replaced(node: Node, path: Path, new: Node) -> Node:
    """A step that several references share changes for all of them."""
    shared, inner = None, node
    for depth, index in enumerate(path[:-1], 1):
        shared, inner = (inner.kids[index], depth) if inner.kind == "ref" else shared, inner.kids[index]
    if shared:
        return substituted(node, shared[0], _replaced(shared[0], path[shared[1] :], new))
    return _replaced(node, path, new)


def reference(template: str, name: str, value: Node, *before: Node) -> Node:
    """The value gets a statement of its own, after those of `before`."""
    return Node("ref", template, (*(Node("let", "response", (own,)) for own in before), Node("let", name, (value,))))


def with_argument(call: Node, label: str, value: Node | None) -> Node:
    """The call with that argument set, added or, for `None`, removed."""
    pairs = list(zip(call.head.labels, call.kids[1:]))
    index = next((at for at, (own, _) in enumerate(pairs) if own.rstrip("=") == label.rstrip("=")), len(pairs))
    pairs[index : index + 1] = [(pairs[index][0] if index < len(pairs) else label, value)] if value else []
    head = call.head._replace(labels=tuple(own for own, _ in pairs))
    return Node("call", head, (call.kids[0], *(kid for _, kid in pairs)))


def with_key(mapping: Node, key: Node, value: Node) -> Node:
    pairs = dict(zip(mapping.kids[::2], mapping.kids[1::2]))
    pairs[key] = value
    return dict_of(pairs.items())


def constant_text(value: Any) -> str:
    if isinstance(value, (str, bytes)):
        return quoted(value)
    return f'float("{value}")' if isinstance(value, float) and not math.isfinite(value) else repr(value)


def free_name(wanted: str, *taken: Container[str], joint: str = "_") -> str:
    return unused_name(wanted if wanted.isidentifier() else "value", keyword.kwlist, *taken, joint=joint)


@dataclass
class Script:
    """A program's statements. Each is paired with the number of its step, or -1 if it only prepares a value."""

    reserved: Container[str] = ()
    statements: list[tuple[int, str]] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    hoisted: dict[Node, str] = field(default_factory=dict)
    steps: set[str] = field(default_factory=set)
    action: str = ""
    """The last statement as it is run, which reports when its arguments are ready."""
    fixtures: list[str] = field(default_factory=list)
    """Those that no statement names."""
    marks: list[str] = field(default_factory=list)
    is_async: bool = False
    sets_arguments: bool = False
    mocks: list[Node] = field(default_factory=list)
    """The stubs and answers for which there are light stand-ins."""
    is_light: bool = False
    """Whether it is written with those."""

    @property
    def text(self) -> str:
        return "\n".join(text for _, text in self.statements)

    def _hoist(self, node: Node, wanted: str, joint: str = "_") -> str:
        if node.kind in ("let", "stub") and wanted in self.hoisted.values():
            wanted = f"other_{wanted}"
        self.hoisted[node] = free_name(wanted, self.reserved, self.steps, self.hoisted.values(), joint=joint)
        return self.hoisted[node]

    def expression(self, node: Node) -> str:
        kind, head, kids = node
        if kind == "const":
            return constant_text(head)
        if kind == "code":
            return str(head)
        if kind in ("let", "file", "record"):
            return self.hoisted.get(node) or self._prepare(node)
        if kind == "answers" or isinstance(head, Stub):
            return self.hoisted.get(node) or (self._answers(node) if kind == "answers" else self._stub(node))
        parts = [self.expression(kid) for kid in kids]
        if kind in ("call", "form"):
            self.is_async |= "await " in (head.form if kind == "call" else head[0])
        if kind == "call" and head.layout:
            return self._laid_out(node, parts)
        if kind == "call":
            pairs = list(zip(head.labels, parts[1:]))
            arguments = [text for label, text in pairs if not label.endswith("=")]
            arguments += [label + text for label, text in pairs if label.endswith("=")]
            if "{arguments}" not in head.form:
                parts = [f"({part})" if part.startswith(("lambda", "-", "await ")) else part for part in parts]
            return str(head.form.format(*parts, arguments=", ".join(arguments)))
        if kind == "form":
            return str(head[0].format(*parts))
        if kind == "ref":
            return str(head.format(parts[-1]))
        if kind == "stub":
            return f"{head[0]}({', '.join(f'{name}={part}' for name, part in zip(head[1], parts))})"
        if kind == "dict":
            return "{" + ", ".join(f"{key}: {value}" for key, value in zip(parts[::2], parts[1::2])) + "}"
        items = ", ".join(parts)
        if kind == "set":
            return f"{{{items}}}" if parts else "set()"
        return f"[{items}]" if kind == "list" else f"({items}{',' * (len(parts) == 1)})"

    def _number(self, node: Node) -> int:
        self.mocks.append(node)
        return len(self.mocks) - 1

    def _answering(self, node: Node) -> tuple[str, str]:
        """The mock's setting and its value, if it needs one."""
        parts, distinct = [self.expression(kid) for kid in node.kids], Answers.distinct(node.kids)
        if len(distinct) > 1:
            return "side_effect", f"[{', '.join(parts)}]"
        if not distinct:
            return "", ""
        return "side_effect" if Answers.is_error(node.kids[distinct[0]]) else "return_value", parts[distinct[0]]

    def _answers(self, node: Node) -> str:
        number = self._number(node)
        if self.is_light:
            return f"_exlong_mock({number}, [{', '.join([self.expression(kid) for kid in node.kids])}])"
        return f"mock.{'Async' * node.head.is_async}Mock({'='.join(filter(None, self._answering(node)))})"

    def _stub(self, node: Node) -> str:
        """One that has a spec or a method gets a variable, so that its calls can be asserted."""
        number, values, lines = self._number(node), dict(zip(node.head.names, node.kids)), []
        spec = values.pop("spec", None)
        if self.is_light:
            pairs = [f"{quoted(name)}: {self.expression(kid)}" for name, kid in values.items()]
            text = f"_exlong_stub({number}, {spec and spec.head}, {{{', '.join(pairs)}}})"
        elif spec:
            text = f"mock.Mock(spec={spec.head})"
            for name, kid in values.items():
                is_there = kid.kind == "answers" and kid.head.key
                setting, value = self._answering(kid) if is_there else ("", self.expression(kid))
                lines += [f"{name}{'.' * bool(setting)}{setting} = {value}"] * bool(value)
        else:
            pairs = [f"{name}={self.expression(kid)}" for name, kid in values.items()]
            text = f"types.SimpleNamespace({', '.join(pairs)})"
        if not spec and not any(kid.kind == "answers" for kid in node.kids):
            return text
        variable = self._hoist(node, node.head.label)
        self.variables.append(variable)
        self.statements += [(-1, f"{variable} = {text}"), *((-1, f"{variable}.{line}") for line in lines)]
        return variable

    def _laid_out(self, call: Node, parts: list[str]) -> str:
        def constants(node: Node) -> list[Any] | None:
            items = node.kids if node.kind in ("list", "tuple", "set") else (node,)
            is_plain = all(own.kind == "const" for own in items)
            return [own.head for own in items if own.head is not None] if is_plain else None

        given = map(Given, parts[1:], map(constants, call.kids[1:]))
        texts = laid_out(call.head.layout, dict(zip(call.head.labels, given)))
        self.sets_arguments |= call.head.form in (WITH_ARGV, "{0}([{arguments}])")
        if call.head.form == WITH_ARGV:
            self.statements.append((-1, f'monkeypatch.setattr("sys.argv", ["program", {texts["arguments"]}])'))
        return str(call.head.form.format(parts[0], **texts))

    def _prepare(self, node: Node) -> str:
        if node.kind == "record":
            fields = [(kid.head, [self.expression(part) for part in kid.kids]) for kid in node.kids]
            body = "".join(f"\n    {name}: {' = '.join(parts)}" for name, parts in fields) or "\n    pass"
            name, base = self._hoist(node, node.head[0], ""), f"({node.head[1]})" if node.head[1] else ""
            self.statements.append((-1, f"@dataclasses.dataclass\nclass {name}{base}:{body}"))
            self.classes.append(name)
            return name
        value = self.expression(node.kids[0])
        name = self._hoist(node, node.head if node.kind == "let" else "path")
        if node.kind == "let":
            self.variables.append(name)
            self.statements.append((-1, f"{name} = {value}"))
        else:
            method = f"write_bytes({value})" if value.startswith("b") else f'write_text({value}, encoding="utf-8")'
            number = sum(own.kind == "file" and own.head == node.head for own in self.hoisted)
            file = node.head if number == 1 else node.head.replace(".", f"{number}.", 1)
            self.statements += [(-1, f"{name} = tmp_path / {quoted(file)}"), (-1, f"{name}.{method}")]
        return name

    def add(self, number: int, step: Node) -> None:
        value = self.expression(step.kids[0]) if step.kids else ""
        if step.kind in ("use", "mark"):
            (self.fixtures if step.kind == "use" else self.marks).extend(filter(None, [step.head]))
            self.is_async |= step == LOOP
            return
        if step.kind == "within":
            text = f"with {value}{OPEN}"
        elif step.kind == "patch":
            lenient = ", raising=False" * step.head.endswith((".open", ".input"))
            text = f"monkeypatch.setattr({quoted(step.head)}, {value}{lenient})"
        elif step.kind == "env":
            name = quoted(step.head)
            text = f"monkeypatch.setenv({name}, {value})" if value else f"monkeypatch.delenv({name}, raising=False)"
        elif step.kind == "chdir":
            text = "monkeypatch.chdir(tmp_path)"
        elif step.kind == "home":
            # Windows takes the home from another variable.
            self.statements.append((-1, 'monkeypatch.setenv("HOME", str(tmp_path))'))
            text = 'monkeypatch.setenv("USERPROFILE", str(tmp_path))'
        elif step.kind == "put":
            path, folder = f"(tmp_path / {quoted(step.head)})", step.head.rpartition("/")[0]
            if folder and value:
                self.statements.append((-1, f"(tmp_path / {quoted(folder)}).mkdir(parents=True, exist_ok=True)"))
            text = f'{path}.write_text({value}, encoding="utf-8")' if value else f"{path}.mkdir(parents=True)"
        elif step.kind == "enter":
            text = f"with {value} as {step.head}:\n    pass" if step.head else f"with {value}:\n    {RAISE_INSIDE}"
        else:
            text = f"{step.head} = {value}" if step.head else value
        self.statements.append((number, text))
        if step.head and step.kind not in SET_UP:
            self.variables.append(step.head)


RAISE_INSIDE = f'raise ValueError("{SIMULATED}")'


def script_of(program: Node, reserved: Container[str] = (), is_light: bool = False) -> Script:
    script = Script(reserved, steps={step.head for step in program.kids}, is_light=is_light)
    for number, step in enumerate(program.kids):
        script.add(number, step)
    path, call = next((pair for pair in walk(step) if pair[1].kind == "call"), ((), step))
    labels = call.head.labels if call.kind == "call" else ()
    if any(kid.kids or kid.kind == "stub" for kid in call.kids) and call.kind == "call" and not call.head.layout:
        # Keywords are written last.
        last = max(range(len(labels) + 1), key=lambda at: (at > 0 and labels[at - 1].endswith("="), at))
        script.add(number, replaced(step, (*path, last), form("_exlong_ready({})", "fixed", call.kids[last])))
        script.action = script.statements.pop()[1]
        script.variables = list(dict.fromkeys(script.variables))
    return script


def text_of(node: Node) -> str:
    return Script().expression(node)


def layout_of(program: Node) -> tuple[str, ...]:
    action = action_of(program.kids[-1])
    return action.head.layout if action else ()


def subject_of(program: Node) -> str:
    """What the action calls, or failing that what gave the thing that it calls."""
    calls = (node for step in reversed(program.kids) for _, node in walk(step) if node.kind == "call")
    return next((node.head.subject for node in calls if node.head.subject), "<module>")


def is_private(subject: str) -> bool:
    return any(part.startswith("_") and not part.endswith("__") for part in subject.split("."))
