"""Tells arguments that a caller might pass from nonsense."""

from __future__ import annotations

import collections.abc
import pathlib
import pkgutil
import re
import types
import typing
from collections.abc import Sequence
from typing import Any

from .catalog import Catalog
from .executor import Run
from .mock_realism import is_unlikely
from .program import Node
from .values.builder import UNIONS
from .values.samples import BY_NAME, SAMPLE_VALUES
from .values.shapes import EMPTY
from .variation import Slot

LITERALS = {"list": list, "tuple": tuple, "set": set, "dict": dict, "file": pathlib.PosixPath}
# By what comes before the arguments.
SAMPLE_CLASSES = {
    text.partition("(")[0]: pkgutil.resolve_name(name)
    for name, texts in SAMPLE_VALUES.items()
    if "." in name and name != "enum.Enum"
    for text in texts
} | {"slice": slice, "range": range}


def _fits(kind: type, annotation: Any) -> bool:
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin in UNIONS or origin is typing.Annotated:
        return any(_fits(kind, own) for own in (arguments if origin in UNIONS else arguments[:1]))
    if origin is typing.Literal:
        return kind in map(type, arguments)
    if origin is None or not isinstance(origin, type) or origin in (EMPTY, Any):
        return origin is not None or kind is type(None)
    if kind is bool and origin is int:
        return False
    if kind is types.SimpleNamespace:
        return origin is object or origin.__module__ not in ("builtins", "collections.abc")
    try:
        return issubclass(kind, origin) or (kind, origin) == (int, float)
    except TypeError:
        # A typed dictionary, or a protocol that cannot be checked.
        return kind is dict or (not issubclass(origin, dict) and kind not in (int, float, bool, str, type(None)))


def _class_of(node: Node, catalog: Catalog) -> type | None:
    """Of the node's value, where that is plain to see."""
    if node.kind == "let":
        return _class_of(node.kids[0], catalog)
    if node.kind == "call":
        return catalog.classes.get(node.head.key)
    if node.kind in ("code", "form"):
        text = node.head if node.kind == "code" else node.head[0]
        starts = {"lambda": types.FunctionType, "tmp_path": pathlib.PosixPath, "str(": str}
        if text in catalog.fixtures and catalog.fixtures[text] in catalog.classes.values():
            return catalog.fixtures[text]
        found = next((kind for start, kind in starts.items() if text.startswith(start)), None)
        return found or SAMPLE_CLASSES.get(text.partition("(")[0])
    if node.kind == "stub":
        return types.SimpleNamespace if node.head[0] == "types.SimpleNamespace" else None
    return type(node.head) if node.kind == "const" else LITERALS.get(node.kind)


def _contradicts(slot: Slot, catalog: Catalog) -> bool:
    kind, annotation = _class_of(slot.node, catalog), slot.shape.annotation
    return kind is not None and annotation is not EMPTY and not _fits(kind, annotation)


def is_odd(slot: Slot, catalog: Catalog) -> bool:
    """Whether it goes against its annotation, its default or its use."""
    node, shape, kind = slot.node, slot.shape, _class_of(slot.node, catalog)
    if node.kind == "ref" or (shape.refers_to and node.kind == "code"):
        return False
    if is_unlikely(slot):
        return True
    if (
        node.kind == "const"
        and kind is str
        and re.search(BY_NAME["path"], shape.name)
        and "Path" in str(shape.annotation)
    ):
        return True
    if typing.get_origin(shape.annotation) is typing.Literal and node.kind == "const" and not shape.refers_to:
        return node.head not in typing.get_args(shape.annotation)
    if shape.annotation is not EMPTY:
        is_scalar = shape.annotation in (int, bool, float, str)
        is_text_for_items = kind is str and typing.get_origin(shape.annotation) is collections.abc.Sequence
        return (_contradicts(slot, catalog) or is_text_for_items) if kind else is_scalar and node.kind != "let"
    if not kind or kind.__module__ != "builtins":
        return shape.is_flag()
    attributes = shape.merged().names("attribute")
    is_misused = attributes and not any(hasattr(kind, name) for name in attributes) and kind is not type(None)
    is_no_type = re.search(BY_NAME["type"], shape.name) and kind is not str
    is_misused = is_misused or (
        kind is str and not attributes and shape.name.rpartition("_")[2] == "id" and not shape.is_field
    )
    is_only_looped = ("item", None) in shape.merged().parts and not (attributes or shape.merged().patterns)
    is_misused = is_misused or (kind is str and is_only_looped and not re.search(BY_NAME["text"], shape.name))
    return bool(is_misused or is_no_type or (shape.is_flag() and kind is not bool))


def contradicted(run: Run, slots: Sequence[Slot], catalog: Catalog) -> str | None:
    """The parameter whose annotation the program goes against, though the code does not check for that."""
    if run.is_deliberate and isinstance(run.error, TypeError):
        return None
    for slot in (own for own in slots if own.node.kind == "form" and own.node.head[0] == "returning({})"):
        # An object that a coroutine merely hands back is a detour to it.
        wanted = [own for own in typing.get_args(slot.shape.annotation) if own in catalog.classes.values()]
        if slot.node.kids[0].kind == "call" and slot.shape.annotation is not EMPTY and not wanted:
            return slot.shape.name
    for slot in (own for own in slots if _contradicts(own, catalog)):
        shape, is_none = slot.shape.merged(), slot.node == Node("const", None)
        if not (shape.is_checked or is_none and any(value is None for value in shape.constants)):
            return slot.shape.name
    return None
