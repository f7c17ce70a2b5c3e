"""The class that a value without an annotation must have, to judge by its use and its name."""

from __future__ import annotations

import collections.abc
import functools
import re

from .samples import BY_NAME
from .shapes import TEXT_NAME, Shape

EXIT_STATUS = re.compile(r"^(rc|returncode|return_code|exit_code|exit_status)$")
NUMBER_NAME = re.compile(r"(^|_)(rc|returncode|pid|status_code|bytes)$")
TEXT_METHODS = frozenset([*dir(str), *dir(bytes)])
CONTAINERS: list[type] = [dict, list, set]
BY_GUESS: dict[str, type] = {"number": int, "text": str, "json": str, "url": str, "mapping": dict, "items": list}
# Of a library's helper, which takes anything.
INTROSPECTION = {"__class__", "__name__", "__dict__"}


def attributes_of(shape: Shape) -> frozenset[str]:
    """Those that the code takes for granted."""
    parts = shape.merged().parts.items()
    wanted = (name for (kind, name), part in parts if kind == "attribute" and not part.merged().is_sought)
    return frozenset(wanted) - INTROSPECTION


def _by_attributes(shape: Shape, attributes: frozenset[str]) -> list[type]:
    is_called = any(("result", None) in shape.parts["attribute", name].merged().parts for name in attributes)
    if attributes <= TEXT_METHODS and is_called and not attributes <= {"index", "count"}:
        return [bytes if "decode" in attributes and not shape.is_checked else str]
    return [next((kind for kind in CONTAINERS if attributes <= set(dir(kind))), object)]


@functools.lru_cache(maxsize=10_000)
def classes_of(shape: Shape) -> list[type]:
    """Those that fit a merged shape. `object` stands for one with attributes of its own."""
    keys, is_named_text = shape.names("key"), TEXT_NAME.search(shape.name.lower())
    if ("result", None) in shape.parts:
        return [collections.abc.Callable]  # type: ignore[list-item]
    if attributes := attributes_of(shape):
        return _by_attributes(shape, attributes)
    if shape.patterns or ("parsed", None) in shape.parts:
        return [str]
    if words := [shape.parts["key", key].merged() for key in keys if isinstance(key, str)]:
        if any(own.is_required or not own.is_sought for own in words):
            return [dict]
        return [str] if is_named_text or "text" in shape.guesses else [dict, list, str]
    if keys:
        return [tuple if shape.is_unpacked else list]
    if ("item", None) in shape.parts:
        return [dict, list] if shape.is_indexed else [list]
    known = [type(own) for own in shape.constants if type(own) in (str, int, float, bool, bytes)]
    guessed = [BY_GUESS[own] for own in shape.guesses if own in BY_GUESS]
    if known or guessed:
        return [str] if is_named_text and not known and int not in guessed else known or guessed
    if is_named_text:
        return [str]
    return [int] if NUMBER_NAME.search(shape.name) else [bool] * shape.is_flag()


def is_unknown(shape: Shape) -> bool:
    """Whether neither its use nor its name says anything."""
    is_named = any(re.search(names, shape.name.lower()) for names in BY_NAME.values())
    return not (classes_of(shape) or shape.types or shape.guesses or is_named)
