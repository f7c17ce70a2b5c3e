"""Keeps a test to what a user of a class does: get an instance where it is handed out, and call public methods."""

from __future__ import annotations

import contextlib
import re
import typing

from .catalog import Catalog
from .members import Entry, function_in


def note_producers(catalog: Catalog) -> None:
    """They are known by their annotations."""
    tested = {kind for kind in catalog.classes.values() if kind.__module__ == catalog.module.name}
    for spelling, owner in catalog.classes.items() if tested else []:
        for member in (own for own in catalog.members(owner) if own.can_prepare and own.key.endswith(":method")):
            with contextlib.suppress(Exception):
                function = function_in(catalog.names.value(member.key.partition(":")[0]))
                result = catalog.resolved(function.__annotations__["return"], function.__globals__)
                kind = typing.get_origin(result) or result
                if kind in tested and not issubclass(owner, kind) and not issubclass(kind, owner):
                    catalog.producers.setdefault(kind, []).append(Entry(member, spelling, True))


def drop_unrelated_helpers(catalog: Catalog) -> None:
    """Code that no request or command enters is prepared only by what makes something that it names."""
    if not any(own.member.layout for own in catalog.entries):
        makers = [own for kind, entries in catalog.makers.items() if is_named(kind, catalog) for own in entries]
        is_helper = re.compile(":fixture$").search
        catalog.preparations[:] = [
            own for own in catalog.preparations if own in makers or not is_helper(own.member.key)
        ]


def is_named(kind: type, catalog: Catalog) -> bool:
    return kind.__module__ != "builtins" and bool(re.search(rf"\b{kind.__name__}\b", catalog.module.source))


def drop_side_entries(catalog: Catalog) -> None:
    """Private methods and other modules' functions, in a project whose fixtures show how it is meant to be entered."""
    functions = [own for own in catalog.entries if own.member.key in catalog.functions]
    if catalog.fixtures and any(own.member.line and not own.member.is_private for own in functions):
        foreign = [own for own in functions if catalog.functions[own.member.key].__module__ != catalog.module.name]
        catalog.entries[:] = [own for own in catalog.entries if own not in foreign]
    for kind in {kind for kind in catalog.classes.values() if catalog.fixtures}:
        members = catalog.members(kind)
        private = {own for own in members if own.is_private and not own.subject.startswith("_")}
        if any(own.line for own in members if own not in private):
            catalog.member_lists[kind] = [own for own in members if own not in private]
            catalog.entries[:] = [own for own in catalog.entries if own.member not in private]
