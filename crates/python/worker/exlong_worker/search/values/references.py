"""Keys that an earlier step gives: the id of a row or of what a request created, and the token of a login."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, Literal, get_args

from ...source.printer import quoted
from ...source.syntax import snake_case
from ..layouts import PLACEHOLDER
from ..program import Node, code, form, reference
from .shapes import KEY, Shape

if TYPE_CHECKING:
    from .builder import ValueBuilder

# What the headers of a request that must be authorised refer to.
CREDENTIALS = "token"
BEARER = '{{"Authorization": f"Bearer {{{}}}"}}'
KEYS = re.compile(r"(\w+_)?(id|pk|uuid|slug|key|code)")
TOKENS = re.compile(r"(?i)access|jwt|(access_?|auth_?)?token")
# No row of a test's database has this id.
MISSING_ID = 999
ID: Any = Literal[1, 2, 999]
UUID: Any = Literal["12345678-1234-4678-9234-567812345678"]
# By a field's type, keys that name another row or none.
MISSING_KEYS: dict[Any, list[Any]] = {ID: [MISSING_ID, 2], int: [MISSING_ID], UUID: list(get_args(UUID))}
CREATED_ID = "created_id({})"
MAX_POOLED = 3


def singular(word: str) -> str:
    word = re.sub(r"[\W_]", "", word.lower())
    return (
        re.sub(r"ies$", "y", word)
        if word.endswith("ies")
        else re.sub(r"((?<=[ox])|(?<=[cs]h|ss))es$|(?<!s)s$", "", word)
    )


def resource_of(path: str) -> str:
    """What `/posts/`, `/posts/create` or `/posts/{id}` is about."""
    words = [own for own in PLACEHOLDER.sub("", path).split("/") if own and own not in ("create", "new", "add")]
    return singular(words[-1]) if words else ""


class References:
    def __init__(self, builder: ValueBuilder) -> None:
        self.builder, self.catalog, self.random = builder, builder.catalog, builder.random

    def note(self, path: str, calls: list[Node], body: Any, spelling: str) -> None:
        """Remembers the keys in the JSON `body` that the last of the calls gave."""
        # An answer may wrap what it has created.
        inner = [(f"[{quoted(str(name))}]", own) for name, own in body.items() if isinstance(own, dict)]
        for place, fields in [("", body), *inner[:2]]:
            for key in (key for key, value in fields.items() if type(value) in (int, str)):
                resource = CREDENTIALS if TOKENS.fullmatch(key) else resource_of(path)
                if resource == CREDENTIALS or KEYS.fullmatch(key) and singular(KEY.sub(r"\1", key)) in (key, resource):
                    word = CREDENTIALS if resource == CREDENTIALS else key.rpartition("_")[2]
                    template = spelling if spelling == CREATED_ID else f"{spelling}{place}[{quoted(key)}]"
                    value = form(template, "fixed", calls[-1])
                    name = word if resource == word else f"{resource}_{word}"
                    self._keep(f"<{resource} {word}>", reference("{}", name, value, *calls[:-1]))

    def _keep(self, name: str, node: Node) -> None:
        """The first are the plainest."""
        self.builder.pool[name] = list(dict.fromkeys([*self.builder.pool.get(name, []), node]))[:MAX_POOLED]

    def make(self, shape: Shape, depth: int) -> Node | None:
        if shape.refers_to == (CREDENTIALS,):
            return self._credentials(shape)
        key = shape.name.rpartition("_")[2]
        key = key if key in ("slug", "uuid", "key", "code", "username", "name", "email") else "id"
        resources = set(map(singular, shape.refers_to))
        given = [own for name in sorted(resources) for own in self.builder.pool.get(f"<{name} {key}>", [])]
        kinds = [
            own
            for own in [*self.catalog.makers, *self.catalog.fixtures.values()]
            if singular(own.__name__) in resources
        ]
        if kinds and depth < 3 and (not given or not self.builder.is_plain and self.random.random() < 0.3):
            kind = self.random.choice(kinds)
            return self._key_of(kind, "pk" if key == "id" and hasattr(kind, "pk") else key, depth)
        return self._mostly_first(given)

    def _mostly_first(self, options: list[Node]) -> Node | None:
        """Two uses of the same one name the same thing."""
        options = options[:1] if self.builder.is_plain else options
        return self.random.choice(options[:1] * len(options) + options) if options else None

    def _key_of(self, kind: type, attribute: str, depth: int) -> Node:
        # Only a row that is saved has a key.
        given = self.builder.of_project(kind, depth + 1)
        row = self.random.choice(given)() if given else self.builder.of_type(kind, Shape(), depth + 1)
        if row.kind == "code":
            return code(f"{row.head}.{attribute}")
        name = snake_case(kind.__name__)
        name = f"existing_{name}" if name in self.catalog.names.statements else name
        named = row if row.kind == "ref" else reference("{}", name, row)
        return named._replace(head=f"{{}}.{attribute}")

    def _credentials(self, shape: Shape) -> Node | None:
        names = [name for name, kind in self.catalog.fixtures.items() if kind is str and "token" in name]
        tokens = [*map(code, names), *self.builder.pool.get(f"<{CREDENTIALS} {CREDENTIALS}>", [])]
        if shape.name != "headers":
            return self._mostly_first(tokens)
        built = [reference("{}", "headers", form(BEARER, "fixed", own)) for own in tokens]
        if self.catalog.header_fixtures:
            # An administrator gets furthest.
            fixtures = sorted(self.catalog.header_fixtures, key=lambda name: not re.search("admin|super", name))
            return self._mostly_first(list(map(code, fixtures)))
        return self._mostly_first(built)
