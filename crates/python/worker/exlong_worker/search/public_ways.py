"""Keeps a test to what a user of a class does: get an instance where it is handed out, and call public methods."""

from __future__ import annotations

import contextlib
import typing

from .catalog import Catalog, Entry, function_in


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


def drop_private_methods(catalog: Catalog) -> None:
    """In a project with fixtures, whose maintainers have shown how they want it entered."""
    for kind in {kind for kind in catalog.classes.values() if catalog.fixtures}:
        members = catalog.members(kind)
        private = {own for own in members if own.is_private and not own.subject.startswith("_")}
        if any(own.line for own in members if own not in private):
            catalog.member_lists[kind] = [own for own in members if own not in private]
            catalog.entries[:] = [own for own in catalog.entries if own.member not in private]
