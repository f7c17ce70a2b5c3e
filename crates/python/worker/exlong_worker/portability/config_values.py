"""Guesses from the sources what a user might have in a variable or a file of settings."""

from __future__ import annotations

import ast
import contextlib
import functools
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..project.private_values import stand_in
from ..source.module import read_source
from ..source.syntax import dotted, words_in

USUAL_VALUES = ["1", "0", "true", "other", "100000"]
MAX_VALUES = 8
MAX_KEYS = 200
KEPT = (ast.Assign, ast.AnnAssign, ast.Call, ast.ClassDef, ast.Compare, ast.Constant, ast.Subscript)


def _texts(nodes: Iterable[ast.AST]) -> Iterator[str]:
    parts = (part for node in nodes for part in ast.walk(node))
    return (part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str))


def _targets(node: ast.Assign | ast.AnnAssign) -> list[ast.expr]:
    return node.targets if isinstance(node, ast.Assign) else [node.target]


class Use(NamedTuple):
    """Texts that something is compared with or, if it `is_default`, that stand in for it."""

    words: frozenset[str]
    texts: list[str]
    is_default: bool = False


class Facts(NamedTuple):
    nodes: list[Any]
    assignments: list[tuple[set[str], set[str]]]
    uses: list[Use]


def _use(node: Any) -> Use | None:
    is_affix = isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("startswith", "endswith")
    if isinstance(node, ast.Compare) or is_affix:
        return Use(frozenset(words_in(node)), list(_texts([node])))
    if hasattr(node, "subject"):
        return Use(frozenset(words_in(node.subject)), list(_texts(case.pattern for case in node.cases)))
    if isinstance(node, ast.Call) and node.args[1:] + node.keywords:  # type: ignore[operator]
        return Use(frozenset(_texts(node.args[:1])), list(_texts([*node.args[1:], *node.keywords])), True)
    return None


@functools.lru_cache(maxsize=2000)
def _facts(source: str) -> Facts:
    """Worked out once, since a large project may read hundreds of variables."""
    nodes = [own for own in ast.walk(ast.parse(source)) if isinstance(own, KEPT) or hasattr(own, "subject")]
    assignments = [
        ({dotted(target).rpartition(".")[2] for target in _targets(node)}, words)
        for node in nodes
        if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value and (words := set(words_in(node.value)))
    ]
    return Facts(nodes, assignments, [use for use in map(_use, nodes) if use and use.words and use.texts])


class ConfigGuesser:
    def __init__(self, files: Sequence[str]) -> None:
        facts = []
        for file in files:
            with contextlib.suppress(SyntaxError, ValueError, OSError):
                facts.append(_facts(read_source(file)))
        self.nodes = [node for own in facts for node in own.nodes]
        self.assignments = [pair for own in facts for pair in own.assignments]
        self.uses = [use for own in facts for use in own.uses]

    def texts(self) -> list[str]:
        return list(_texts(node for node in self.nodes if isinstance(node, ast.Constant)))

    def values(self, name: str) -> list[str]:
        """What the code compares the variable with, values shaped like its default, and the usual ones."""
        holders, found = {name}, list[str]()
        for _ in range(2):
            holders |= {
                own for targets, words in self.assignments if not holders.isdisjoint(words) for own in targets if own
            }
        for words, texts, is_default in self.uses:
            if is_default and name in words:
                found += [*(stand_in(text, name) for text in texts), *(f"{text}/other" for text in texts)]
            elif not is_default and not holders.isdisjoint(words):
                found += texts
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
