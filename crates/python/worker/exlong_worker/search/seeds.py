"""Programs taken from code that somebody wrote: examples in docstrings, a model's answers, the project's tests."""

from __future__ import annotations

import ast
import doctest
import re
from collections.abc import Iterator
from urllib.parse import parse_qsl

from ..source.module import Module
from ..source.printer import flat
from ..source.syntax import DEFINITIONS, FUNCTIONS, dotted, tables_of
from .catalog import Catalog
from .layouts import PLACEHOLDER, REQUEST
from .members import CALL, Entry
from .observer import SCALARS
from .program import Call, Node, code, const, dict_of, free_name, program_of

MAX_STEPS = 8
MAX_ROWS = 4
CONTAINERS = {ast.List: "list", ast.Tuple: "tuple", ast.Set: "set"}


def docstrings(module: Module) -> list[str]:
    holders = [node for node in ast.walk(module.tree) if isinstance(node, (*DEFINITIONS, ast.Module))]
    return [text for holder in holders if (text := ast.get_docstring(holder))]


def examples(module: Module) -> Iterator[str]:
    for docstring in docstrings(module):
        try:
            yield "".join(example.source for example in doctest.DocTestParser().get_examples(docstring))
        except ValueError:
            yield "\n".join(re.findall(r">>> (.*)", docstring))


def quotations(module: Module) -> list[str]:
    """Text that the documentation quotes, and its shorter docstrings, for code that works on prose."""
    texts = docstrings(module)
    quoted = [match[2] for text in texts for match in re.finditer(r"""(``|["'])([^\s"'`][^\n"'`]{1,50})\1""", text)]
    return list(dict.fromkeys(quoted))[:40] + [text for text in texts if "\n" in text and len(text) < 200][:6]


class SeedReader:
    """Gives a program for each use of the project, with the statements that lead up to it."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog, self.names = catalog, catalog.names
        self.own = {**catalog.functions, **catalog.classes, **self.names.constants}
        self.steps: list[Node] = []
        self.variables: dict[str, tuple[Node, str]] = {}
        """What stands for each variable, and the class of its value if that is known."""

    def programs(self, source: str) -> list[Node]:
        try:
            tree = ast.parse(source)
        except (SyntaxError, ValueError, RecursionError):
            return []
        found: list[Node] = []
        texts = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
        self.catalog.written.update(own for own in texts if isinstance(own, str))
        for holder in [tree, *(node for node in ast.walk(tree) if isinstance(node, FUNCTIONS))]:
            tables = [[dict(zip(names, row)) for row in rows[:MAX_ROWS]] for names, rows in tables_of(holder)]
            for row in next(filter(None, tables), [{}]):
                self._start(holder, row)
                found += self._block(holder.body)  # type: ignore[attr-defined]
        return list(dict.fromkeys(found))

    def _start(self, holder: ast.AST, row: dict[str, ast.expr]) -> None:
        """With a test's fixtures and marks, and one row of its table."""
        self.steps, self.variables = [], {}
        self.variables.update({name: (self._node(cell), "") for name, cell in row.items()})
        for name in [own.arg for own in holder.args.args] if isinstance(holder, FUNCTIONS) else []:
            if name in self.catalog.fixtures:
                self.variables[name] = code(name), self.names.spelling(self.catalog.fixtures[name]) or ""
                self.steps.append(Node("use", name))
        if any("django_db" in ast.unparse(own) for own in getattr(holder, "decorator_list", [])):
            self.steps.append(Node("mark", "django_db"))

    def _block(self, body: list[ast.stmt]) -> Iterator[Node]:
        for node in body:
            if isinstance(node, (ast.With, ast.Try)):
                yield from self._block(node.body)
            elif isinstance(node, (ast.Assign, ast.Expr, ast.Assert)):
                value = node.test if isinstance(node, ast.Assert) else node.value
                for use in self._uses(value):
                    yield program_of([*self.steps[:MAX_STEPS], Node("step", "result", (self._node(use),))])
                value = value.value if isinstance(value, ast.Await) else value
                if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                    self._assign(node.targets[0].id, value)
                elif isinstance(node, ast.Expr) and self._is_use(value) and self._owner(value) in self.variables:
                    self.steps.append(Node("step", "", (self._node(value),)))

    def _assign(self, name: str, value: ast.expr) -> None:
        node = self._node(value)
        if not any(self._uses(value)):
            self.variables[name] = node, ""
            return
        taken = {step.head for step in self.steps}
        own = free_name("value" if name == "result" else name, self.names.statements, taken)
        self.steps.append(Node("step", own, (node,)))
        self.variables[name] = code(own), node.head.key.partition(".")[0] if node.kind == "call" else ""

    @staticmethod
    def _owner(node: ast.expr) -> str:
        return dotted(getattr(node, "func", node)).partition(".")[0]

    def _spelling(self, node: ast.expr) -> str:
        """Of the project's function, class or constant that the name ends in."""
        name = dotted(node)
        if not name or name.partition(".")[0] in self.variables:
            return ""
        last = name.rpartition(".")[2]
        is_qualified = "." not in name or name.split(".")[-2] in self.catalog.module.name.split(".")
        return next((own for own in self.own if own.rpartition(".")[2] == last), "") if is_qualified else ""

    def _is_use(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Call):
            return False
        owner = node.func.value if isinstance(node.func, ast.Attribute) else node.func
        is_variable = dotted(owner) in self.variables and self.variables[dotted(owner)][0].kind == "code"
        return bool(self._spelling(node.func) or self._spelling(owner) or is_variable or self._is_use(owner))

    def _uses(self, node: ast.AST) -> Iterator[ast.expr]:
        if isinstance(node, ast.Call) and self._is_use(node):
            yield node
        elif not isinstance(node, ast.Lambda):
            for child in ast.iter_child_nodes(node):
                yield from self._uses(child)

    def _node(self, node: ast.expr) -> Node:
        if isinstance(node, ast.Constant) and type(node.value) in SCALARS:
            return const(node.value)
        if isinstance(node, ast.UnaryOp) and type(getattr(node.operand, "value", None)) in (int, float):
            return const(ast.literal_eval(node)) if isinstance(node.op, ast.USub) else code(flat(node))
        if type(node) in CONTAINERS:
            return Node(CONTAINERS[type(node)], None, tuple(map(self._node, getattr(node, "elts", []))))
        if isinstance(node, ast.Dict) and all(node.keys):
            return dict_of((self._node(key), self._node(value)) for key, value in zip(node.keys, node.values) if key)
        if isinstance(node, ast.Await):
            return self._node(node.value)
        if isinstance(node, ast.Call) and all(keyword.arg for keyword in node.keywords):
            return self._call(node)
        if dotted(node) in self.variables:
            return self.variables[dotted(node)][0]
        return code(self._spelling(node) or flat(node))

    def _request(self, node: ast.Call, entry: Entry) -> Node | None:
        """The call as one of that route, whose fields can then be varied."""
        member, url = entry.member, self._node(node.args[0]).head
        if member.layout[:1] != (REQUEST,) or not isinstance(url, str) or not isinstance(node.func, ast.Attribute):
            return None
        path, _, query = url.partition("?")
        parts = PLACEHOLDER.split(member.layout[1])
        pattern = "".join(f"(?P<{own}>[^/]+)" if at % 2 else re.escape(own) for at, own in enumerate(parts))
        match = re.fullmatch(pattern, path) if member.form == f"{{0}}.{node.func.attr}({{arguments}})" else None
        texts = {f"path:{name}": text for name, text in match.groupdict().items()} if match else {}
        texts.update((f"query:{name}", text) for name, text in parse_qsl(query))
        given = {label: const(int(text) if text.isdecimal() else text) for label, text in texts.items()}
        for keyword in node.keywords:
            fields = self._node(keyword.value)
            if keyword.arg not in ("data", "json", "headers") or fields.kind != "dict":
                return None
            given.update((f"{keyword.arg}:{key.head}", own) for key, own in zip(fields.kids[::2], fields.kids[1::2]))
        head = Call(member.key, tuple(given), member.form, member.subject, False, member.layout)
        return Node("call", head, (self._node(node.func.value), *given.values())) if match else None

    def _call(self, node: ast.Call) -> Node:
        routes = [*self.catalog.inspections, *self.catalog.preparations] if len(node.args) == 1 else []
        if request := next(filter(None, (self._request(node, entry) for entry in routes)), None):
            return request
        key = self._spelling(node.func)
        receiver, template = self._node(node.func), CALL
        subject = key.rpartition(".")[2] + ".__init__" * (key in self.catalog.classes)
        if not key and isinstance(node.func, ast.Attribute):
            receiver, template = self._node(node.func.value), f"{{0}}.{node.func.attr}({{arguments}})"
            made = receiver.head.key.partition(".")[0] if receiver.kind == "call" else self._spelling(node.func.value)
            kind = self.catalog.classes.get(self.variables.get(dotted(node.func.value), (None, made))[1])
            members = [own for own in (self.catalog.members(kind) if kind else []) if own.form.endswith(template)]
            template = members[0].form if members else template
            constant = made * (made in self.names.constants)
            key, subject = (members[0].key, members[0].subject) if members else ("", constant)
        names = [own.label.rstrip("=") for own in self.catalog.signature(key) or []]
        labels = [names[at] if at < len(names) else "" for at in range(len(node.args))]
        labels += [f"{keyword.arg}=" for keyword in node.keywords]
        kids = map(self._node, [*node.args, *(keyword.value for keyword in node.keywords)])
        return Node("call", Call(key, tuple(labels), template, subject), (receiver, *kids))
