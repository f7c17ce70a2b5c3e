"""Small arrays with varied values, and facts that compare arrays by value."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from random import Random
from typing import Any

import numpy

from ..catalog import Catalog
from ..observer import Observer
from ..program import Node, const, constant_text, form, text_of
from ..values.builder import ValueBuilder
from ..values.shapes import Shape
from . import Framework

MAX_CELLS = 40
# No sum, product or ratio of two of them is likely to equal another.
FLOATS = [2.0, 3.5, 5.0, 8.0, 12.5, 20.0, 1.5, 40.0]
INTEGERS = [2, 3, 5, 7, 11, 20]
ORDINARY = (str, list, dict, int, float)


def numbers(count: int, shape: Shape, random: Random, is_whole: bool = False) -> list[Any]:
    """All different, and sometimes with one at a limit that the code names."""
    values: list[Any] = random.sample(INTEGERS if is_whole else FLOATS, count)
    known = [own for own in shape.merged().constants if type(own) in (int, float)]
    if values and random.random() < (0.6 if known else 0.2):
        limit = random.choice(known or [0, -2]) + random.choice([0, 0, 1, -1])
        values[random.randrange(count)] = limit if is_whole else float(limit)
    return values


def column(count: int, shape: Shape, random: Random, is_edge: bool, is_whole: bool = False) -> str:
    values = numbers(count, shape, random, is_whole)
    if is_edge and values:
        values = random.choice([values[:1] * count, [0.0] * count, [float("nan"), *values[1:]]])
    return f"[{', '.join(map(constant_text, values))}]"


def data(text: str, is_edge: bool) -> Node:
    """It is never made smaller, since a formula shows only on several different values."""
    return form(text.replace("{", "{{").replace("}", "}}"), "edge" if is_edge else "data")


def size(random: Random) -> tuple[int, bool]:
    """A number of rows, and whether the values are to be an edge case."""
    return (random.choice([0, 1, 3, 3]), True) if random.random() < 0.2 else (4, False)


def is_used_as(kind: type, names: str, shape: Shape, library: str, catalog: Catalog) -> bool:
    wanted = set(shape.names("attribute"))
    is_particular = wanted <= set(dir(kind)) and not any(wanted <= set(dir(own)) for own in ORDINARY)
    return library in catalog.module.source and (is_particular or bool(re.search(names, shape.name)))


def _rounded(value: Any) -> Any:
    if isinstance(value, (list, dict)):
        return list(map(_rounded, value)) if isinstance(value, list) else {k: _rounded(v) for k, v in value.items()}
    return float(f"{value:.8g}") if isinstance(value, float) else value


def equal_values(name: str, values: Any, observer: Observer, wrapper: str = "{}") -> Iterator[str]:
    """For a list or a dictionary of Python's own values. The last digits of a float differ between machines."""
    node = observer.literal(_rounded(values))
    if node and re.search(r"\d\.\d|nan|inf", text := text_of(node)):
        yield f"{name} == pytest.approx({wrapper.format(text)}{', nan_ok=True' * ('nan' in text)})"
    elif node:
        yield f"{name if wrapper == '{}' else f'{name}.tolist()'} == {text}"


class Numpy(Framework):
    def add_entries(self, catalog: Catalog) -> None:
        catalog.names.alias("numpy", "np")

    def guess(self, shape: Shape, catalog: Catalog) -> type | None:
        is_array = is_used_as(numpy.ndarray, r"(^|_)(arr|array|matrix|vector)$", shape, "numpy", catalog)
        return numpy.ndarray if is_array or "array" in shape.guesses else None

    def build(self, kind: type, shape: Shape, builder: ValueBuilder) -> Node | None:
        random, (count, is_edge) = builder.random, size(builder.random)
        if issubclass(kind, numpy.generic):
            return const(random.choice(FLOATS))
        if kind is not numpy.ndarray:
            return None
        is_flat = not {"T", "ndim", "shape"} & set(shape.merged().names("attribute")) and "matrix" not in shape.name
        if random.random() < (0.8 if is_flat else 0.3):
            text = column(count, shape, random, is_edge)
        else:
            width = random.choice([2, 2, 3])
            text = f"[{', '.join(column(width, shape, random, is_edge) for _ in range(2))}]"
        return data(f"{builder.names.alias('numpy', 'np')}.array({text})", is_edge)

    def facts(self, name: str, value: Any, observer: Observer) -> Iterable[str] | None:
        if isinstance(value, numpy.bool_):
            return [name if value else f"not {name}"]
        if isinstance(value, numpy.number):
            return equal_values(name, value.item(), observer)
        return self._array(name, value, observer) if isinstance(value, numpy.ndarray) else None

    @staticmethod
    def _array(name: str, array: Any, observer: Observer) -> Iterator[str]:
        if array.size > MAX_CELLS:
            yield f"{name}.shape == {array.shape}"
            yield from equal_values(f"{name}.ravel()[:8].tolist()", array.ravel()[:8].tolist(), observer)
        elif array.ndim > 1:
            yield from equal_values(
                name, array.tolist(), observer, f"{observer.names.alias('numpy', 'np')}.array({{}})"
            )
        else:
            yield from equal_values(f"{name}.tolist()", array.tolist(), observer)
