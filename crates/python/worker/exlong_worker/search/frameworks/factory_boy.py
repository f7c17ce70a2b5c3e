"""The project's factory_boy factories, which take the place of any other way to make their models."""

from __future__ import annotations

from typing import Any

from factory.base import BaseFactory

from ..catalog import Catalog
from ..members import Entry, Member
from . import Framework


class FactoryBoy(Framework):
    def add_entries(self, catalog: Catalog) -> None:
        factories: dict[str, Any] = {name: own for name, own in catalog.classes.items() if issubclass(own, BaseFactory)}
        for spelling, kind in factories.items():
            model = None if kind._meta.abstract else kind._meta.get_model_class()
            if not isinstance(model, type):
                continue
            plain = [own for own in catalog.makers.get(model, []) if catalog.classes.get(own.receiver) is model]
            fields = catalog.signature(plain[0].member.key if plain else catalog.names.spelling(model) or "") or []
            named = [own._replace(label=own.label.rstrip("=") + "=") for own in fields if own.label[0] != "*"]
            catalog.signatures[key := f"{spelling}:factory"] = [
                own._replace(is_required=False, is_usual=False) for own in named
            ]
            entry = Entry(Member("", key), spelling, set_up=plain[0].set_up if plain else ())
            catalog.makers[model] = [*(own for own in catalog.makers.get(model, []) if own not in plain), entry]
            catalog.preparations[:] = [entry if own in plain else own for own in catalog.preparations]
        catalog.entries[:] = [own for own in catalog.entries if own.receiver not in factories]
