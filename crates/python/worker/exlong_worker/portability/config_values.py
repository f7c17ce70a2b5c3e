"""Guesses from the sources what a user might have in a variable or a file of settings."""

from __future__ import annotations

import ast
import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..project.private_values import stand_in
from ..source.module import read_source
from ..source.syntax import dotted, words_in

USUAL_VALUES = ["1", "0", "true", "other", "100000"]
MAX_VALUES = 8
MAX_KEYS = 200


def _texts(nodes: Iterable[ast.AST]) -> Iterator[str]:
    parts = (part for node in nodes for part in ast.walk(node))
    return (part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str))


def _targets(node: ast.Assign | ast.AnnAssign) -> list[ast.expr]:
    return node.targets if isinstance(node, ast.Assign) else [node.target]


class ConfigGuesser:
    def __init__(self, files: Sequence[str]) -> None:
        self.nodes: list[Any] = []
        for file in files:
            with contextlib.suppress(SyntaxError, ValueError, OSError):
                self.nodes += ast.walk(ast.parse(read_source(file)))
        self.assignments = [
            ({dotted(target).rpartition(".")[2] for target in _targets(node)}, words)
            for node in self.nodes
            if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value and (words := set(words_in(node.value)))
        ]

    def texts(self) -> list[str]:
        return list(_texts(node for node in self.nodes if isinstance(node, ast.Constant)))

    def values(self, name: str) -> list[str]:
        """What the code compares the variable with, values shaped like its default, and the usual ones."""
        holders, found = {name}, list[str]()
        for _ in range(2):
            holders |= {own for targets, words in self.assignments if words & holders for own in targets if own}
        for node in self.nodes:
            is_affix = isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("startswith", "endswith")
            if (isinstance(node, ast.Compare) or is_affix) and holders.intersection(words_in(node)):
                found += _texts([node])
            elif hasattr(node, "subject") and holders.intersection(words_in(node.subject)):
                found += _texts(case.pattern for case in node.cases)
            elif isinstance(node, ast.Call) and name in _texts(node.args[:1]):
                defaults = list(_texts([*node.args[1:], *node.keywords]))
                found += [*(stand_in(text, name) for text in defaults), *(f"{text}/other" for text in defaults)]
        if os.environ.get(name):
            found += [stand_in(os.environ[name], name), f"{stand_in(os.environ[name], 1)}1"]
        own = [value for value in dict.fromkeys(found) if value != name and "\0" not in value]
        return list(dict.fromkeys([*own[:MAX_VALUES], *USUAL_VALUES]))

    def fields(self) -> list[str]:
        classes = (node for node in self.nodes if isinstance(node, ast.ClassDef) and "Settings" in str(words_in(node)))
        return [dotted(part.target) for node in classes for part in node.body if isinstance(part, ast.AnnAssign)]

    def variables(self) -> list[str]:
        """Those that code which goes through the whole environment may be looking for."""
        texts = list(dict.fromkeys(self.keys()))
        prefixes = ["", *(text.upper() for text in texts if text.endswith("_"))]
        names = [text for text in texts if re.fullmatch(r"[A-Z]+_[A-Z0-9_]*", text)]
        return [*names, *(prefix + name.upper() for prefix in prefixes for name in self.fields())][:MAX_KEYS]

    def keys(self) -> list[str]:
        """The words by which the code looks something up come first."""
        lookups = [node.slice for node in self.nodes if isinstance(node, ast.Subscript)]
        lookups += [part for node in self.nodes if isinstance(node, ast.Call) for part in node.args[:2]]
        constants = [node for node in [*lookups, *self.nodes] if isinstance(node, ast.Constant)]
        words = [text for text in _texts(constants) if re.fullmatch(r"[A-Za-z][\w-]{0,40}", text)]
        words += [name for targets, _ in self.assignments for name in sorted(targets) if name.isupper()]
        return list(dict.fromkeys(words))[:MAX_KEYS]

    def contents(self, path: str) -> list[str]:
        """Files that set everything that the code might look up, in each format that the name allows."""
        keys = self.keys()
        assigned = "".join(f'{key} = "7"\n' for key in keys if key.isidentifier())
        sections = list(dict.fromkeys(key.lower() for key in keys))
        formats = {
            ".json": json.dumps(dict.fromkeys(keys, "7")),
            ".py .toml": assigned,
            ".ini .cfg": "".join(["[DEFAULT]\n", *(f"{key} = 7\n" for key in sections), *map("[{}]\n".format, keys)]),
            ".env": "".join(f"{key}=7\n" for key in keys),
        }
        formats[".yaml .yml"] = formats[".json"]
        fitting = [text for endings, text in formats.items() if path.endswith(tuple(endings.split()))]
        return fitting or list(dict.fromkeys(formats.values()))
