"""Nodes of Python's syntax trees, for code that inspects or rewrites Python. They are parsed, as they are in use."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from typing import Any

STATEMENTS = [
    *["x = 1", "x = y", "x += 1", "x: int = 1", "x: int", "a, *b = items", "del x", "pass", "assert x, 'message'"],
    *["print(x)", "print(x, end='')", "run(*args, **options)", "super().run()", "item.name", "items[0]", "items[1:2]"],
    *["[1, *rest]", "(1, 2)", "{1, 2}", "{'a': 1, **rest}", "'text'", "f'{x!r} and {y}'", "x + 1", "-x", "x and y"],
    *["x < 1", "x if y else None", "lambda x: x", "[x for x in items if x]", "{x: 1 for x in items}"],
    *["import os", "import os.path as path", "from os import path", "from os import *", "from . import other"],
    *["def run(x, y=1):\n    return x", "def run(x: int) -> int:\n    return x", "async def run():\n    await other()"],
    *["def run():\n    yield 1\n    return 2", "def run():\n    x = yield from items", "def run():\n    global x"],
    *["class Box:\n    pass", "class Box(Base, metaclass=Meta):\n    def run(self):\n        super().run()"],
    *["if x:\n    y = 1\nelse:\n    y = 2", "for x in items:\n    continue", "while x:\n    break"],
    *["try:\n    run()\nexcept ValueError as error:\n    raise", "with open(path) as file:\n    pass"],
]


def parser_of(kind: type) -> Any:
    """The module that parses source text into this class, if it is a node's."""
    if not any(base.__name__ == "AST" for base in kind.__mro__):
        return None
    homes = (own for name, own in list(sys.modules.items()) if name.rpartition(".")[2].startswith("ast"))
    return next((own for own in homes if vars(own).get(kind.__name__) is kind and "parse" in vars(own)), None)


def _nodes(node: Any, path: str) -> Iterator[tuple[Any, str]]:
    yield node, path
    for name in node._fields:
        value = getattr(node, name, None)
        for at, own in enumerate(value) if isinstance(value, list) else [(None, value)]:
            if hasattr(own, "_fields"):
                yield from _nodes(own, f"{path}.{name}" + f"[{at}]" * (at is not None))


@functools.cache
def _parsed(parser: Any) -> list[tuple[str, list[tuple[Any, str]]]]:
    return [(source, list(_nodes(parser.parse(source), ""))) for source in STATEMENTS]


def examples(kind: type, parser: Any) -> list[tuple[str, str]]:
    """Each is source text, and the way from its tree to such a node."""
    paths = ((source, [path for node, path in nodes if isinstance(node, kind)]) for source, nodes in _parsed(parser))
    return [(source, own[0]) for source, own in paths if own]
