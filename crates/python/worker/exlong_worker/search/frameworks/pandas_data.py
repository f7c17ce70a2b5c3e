"""Small series and frames with the columns that the code uses, and facts that compare them by value."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from random import Random
from typing import Any

import pandas

from ...source.printer import quoted
from ..catalog import Catalog
from ..observer import Observer
from ..program import Node
from ..values.builder import ValueBuilder
from ..values.samples import BY_NAME
from ..values.shapes import Shape
from . import Framework
from .numpy_data import column, data, equal_values, is_used_as, size

MAX_ROWS = 12
MAX_COLUMNS = 8
WHOLE = re.compile(r"(^|_)(id|qty|quantity|count|age|year|n|units)$")
LABELS = re.compile(r"name|label|category|group|kind|type|status|region|country|city|key|customer|user|product")
DATES = re.compile(r"date|time|(^|_)(day|at|ts)$")


def _columns(shape: Shape, depth: int = 0) -> Iterator[tuple[str, Shape]]:
    """The keys and attributes that are read of the frame, or of what is made from it."""
    for (kind, name), part in shape.merged().parts.items():
        is_attribute = kind == "attribute" and depth == 0 and not hasattr(pandas.DataFrame, name)
        if (kind == "key" and isinstance(name, str)) or is_attribute:
            yield name, part
        elif depth < 5:
            yield from ((own, Shape(own)) for own in part.merged().named_arguments)
            yield from _columns(part, depth + 1)


def _values(name: str, shape: Shape, rows: tuple[int, bool], random: Random, library: str) -> str:
    (count, is_edge), shape = rows, shape.merged()
    words = [own for own in shape.constants if isinstance(own, str)]
    is_number = bool("number" in shape.guesses or re.search(BY_NAME["number"], name) or WHOLE.search(name))
    is_number |= not {"sum", "mean", "std", "cumsum", "diff", "round"}.isdisjoint(shape.names("attribute"))
    if "dt" in shape.names("attribute") or (DATES.search(name) and random.random() < 0.8):
        days = ["2024-01-15", "2024-01-16", "2024-02-20", "2024-03-03"][:count]
        return f"{library}.to_datetime([{', '.join(map(quoted, days))}])"
    if (
        words
        or "str" in shape.names("attribute")
        or (not is_number and random.random() < (1 if LABELS.search(name) else 0.5))
    ):
        # One value comes twice, so that there is something to group.
        first, second, third = [*random.sample(words, min(len(words), 2)), "a", "b", " C d"][:3]
        texts = [first, second, first, third if "str" in shape.names("attribute") else second]
        return f"[{', '.join(map(quoted, texts[:count]))}]"
    return column(count, shape, random, is_edge and random.random() < 0.6, bool(WHOLE.search(name)))


def _plain(name: str, values: Any) -> tuple[str, list[Any]]:
    """How a test lists a series or an index, and that list."""
    is_simple = values.dtype.kind in "biuf" or all(type(own) in (str, int, float, bool, tuple) for own in values)
    return (f"{name}.tolist()", values.tolist()) if is_simple else (f"list(map(str, {name}))", list(map(str, values)))


class Pandas(Framework):
    def add_entries(self, catalog: Catalog) -> None:
        catalog.names.alias("pandas", "pd")

    def guess(self, shape: Shape, catalog: Catalog) -> type | None:
        has_columns = str in map(type, shape.names("key"))
        if is_used_as(pandas.Series, r"(^|_)series$", shape, "pandas", catalog) and not has_columns:
            return pandas.Series if "df" not in shape.name else pandas.DataFrame
        is_frame = is_used_as(pandas.DataFrame, r"(^|_)(df|frame|dataframe)(_|$)", shape, "pandas", catalog)
        return pandas.DataFrame if is_frame else None

    def build(self, kind: type, shape: Shape, builder: ValueBuilder) -> Node | None:
        if kind not in (pandas.Series, pandas.DataFrame):
            return None
        random, library, rows = builder.random, builder.names.alias("pandas", "pd"), size(builder.random)
        if kind is pandas.Series:
            is_plain = not {"str", "dt"} & set(shape.merged().names("attribute")) and random.random() < 0.9
            text = (
                column(rows[0], shape, random, rows[1])
                if is_plain
                else _values(shape.name, shape, rows, random, library)
            )
            return data(f"{library}.Series({text})", rows[1])
        columns: dict[str, Shape] = {}
        for name, use in _columns(shape):
            columns.setdefault(name, Shape(name)).link(use)
        # The code may check for a column that is missing.
        is_lacking = len(columns) > 1 and random.random() < 0.1
        names = random.sample(list(columns), len(columns) - 1) if is_lacking else list(columns) or ["x", "y"]
        texts = [
            f"{quoted(n)}: {_values(n, columns.get(n, Shape()), rows, random, library)}" for n in names[:MAX_COLUMNS]
        ]
        return data(f"{library}.DataFrame({{{', '.join(texts)}}})", rows[1] or is_lacking)

    def facts(self, name: str, value: Any, observer: Observer) -> Iterable[str] | None:
        if not isinstance(value, (pandas.Series, pandas.DataFrame, pandas.Index)):
            return None
        return self._facts(name, value, observer)

    def _facts(self, name: str, value: Any, observer: Observer) -> Iterator[str]:
        if len(value) > MAX_ROWS:
            yield f"len({name}) == {len(value)}"
            name, value = f"{name}[:4]", value[:4]
        if isinstance(value, pandas.DataFrame):
            yield from self._frame(name, value, observer)
        else:
            yield from equal_values(*_plain(name, value), observer)
        if not isinstance(value, pandas.Index) and value.index.tolist() != list(range(len(value))):
            yield from equal_values(*_plain(f"{name}.index", value.index), observer)

    @staticmethod
    def _frame(name: str, frame: Any, observer: Observer) -> Iterator[str]:
        yield from observer.facts(f"list({name}.columns)", frame.columns.tolist())
        # A column that the test did not give says most.
        keys = [key for key in frame.columns.tolist()[: 2 * MAX_COLUMNS] if type(key) in (str, int)]
        for key in sorted(keys, key=lambda key: f'"{key}":' in observer.given) if frame.columns.is_unique else []:
            text = quoted(key) if isinstance(key, str) else key
            yield from equal_values(*_plain(f"{name}[{text}]", frame[key]), observer)
