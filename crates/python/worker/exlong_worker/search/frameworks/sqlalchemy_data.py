"""Rows of SQLAlchemy's and SQLModel's tables, saved in the session that the project's fixture gives."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy.orm

from ..catalog import Catalog
from ..executor import Run
from ..members import Entry, Member, Parameter
from ..observer import Observer
from ..values.references import singular
from . import Framework, Source, web

MAX_TABLES = 8


def _columns(model: Any) -> dict[str, Any]:
    return {own.key: own.columns[0] for own in model.__mapper__.column_attrs if hasattr(own.columns[0], "nullable")}


def _fields(model: Any, catalog: Catalog) -> Iterator[Parameter]:
    usage = catalog.usage(model.__module__)
    uses = usage.instances.get(model.__name__) if usage else None
    for name, column in _columns(model).items():
        kind: Any = str
        with contextlib.suppress(NotImplementedError):
            kind = getattr(column.type, "impl_instance", column.type).python_type
        has_default = column.nullable or column.default is not None or column.server_default is not None
        field = web.typed_field(f"{name}=", kind, not has_default, uses and uses.known("attribute", name))
        field.shape.refers_to = tuple(singular(key.column.table.name) for key in column.foreign_keys)
        if column.foreign_keys or not column.primary_key or (kind is str and not has_default):
            yield field


class SqlAlchemy(Framework):
    def __init__(self) -> None:
        self.session = ""
        self.tables: list[str] = []

    def notice(self, source: Source, value: Any, catalog: Catalog) -> None:
        if source.is_fixture and isinstance(value, (sqlalchemy.orm.Session, sqlalchemy.orm.scoped_session)):
            self.session = self.session or source.spell()
        elif type(value).__module__.startswith("flask_sqlalchemy") and hasattr(value, "session") and catalog.fixtures:
            self.session = self.session or f"{source.spell()}.session"

    def add_entries(self, catalog: Catalog) -> None:
        self.select = catalog.names.imported("sqlalchemy", "select")
        for spelling, kind in catalog.classes.items():
            if self.session and hasattr(kind, "__mapper__"):
                catalog.signatures[key := f"{spelling}:save"] = list(_fields(kind, catalog))
                entry = Entry(Member("", key, f"saved({self.session}, {{0}}({{arguments}}))"), spelling)
                catalog.makers.setdefault(kind, []).append(entry)
                catalog.keep_own_members(spelling)
                catalog.entries[:] = [own for own in catalog.entries if own.member.key != spelling or own.member.line]
                if re.search(rf"\b{kind.__name__}\b", catalog.module.source):
                    catalog.preparations.append(entry)
                    self.tables.append(spelling)

    def inspections(self, run: Run, catalog: Catalog) -> Iterable[str]:
        is_at_hand = self.session in run.fixtures or (self.session and self.session in run.script.text)
        return [f"{self.session}.scalars({self.select}({own})).all()" for own in self.tables[:MAX_TABLES] if is_at_hand]

    def facts(self, name: str, value: Any, observer: Observer) -> Iterable[str] | None:
        if hasattr(type(value), "__mapper__"):
            return self._row(name, value, observer)
        return [] if isinstance(value, (sqlalchemy.orm.Session, sqlalchemy.orm.scoped_session)) else None

    @staticmethod
    def _row(name: str, row: Any, observer: Observer) -> Iterator[str]:
        # A deleted row cannot be loaded again.
        with contextlib.suppress(sqlalchemy.exc.SQLAlchemyError):
            for field, column in _columns(type(row)).items():
                if not (column.primary_key or column.foreign_keys):
                    yield from observer.facts(f"{name}.{field}", getattr(row, field), 1)
            for own in type(row).__mapper__.relationships:
                if own.uselist and hasattr(related := getattr(row, own.key), "__len__"):
                    yield f"len({name}.{own.key}) == {len(related)}"
