"""A `main` that uses argparse, through the arguments that its parser declares."""

from __future__ import annotations

import argparse
import contextlib
import pathlib
import re
import typing
from collections.abc import Iterable, Iterator
from typing import Any
from unittest import mock

from ..catalog import Catalog
from ..home_paths import moved_home
from ..layouts import COMMAND
from ..members import Entry, Member, Parameter, arity_of, function_in
from ..observer import Observer
from ..program import WITH_ARGV, Node, code, program_of
from ..values.samples import BY_NAME
from ..values.shapes import Shape
from . import Framework, web


class _Reached(BaseException):
    """The code has built its parser, and goes no further."""


def _parser_of(call: str, catalog: Catalog) -> Any:
    parsers = []

    def stop(parser: Any, *arguments: Any, **keywords: Any) -> None:
        parsers.append(parser)
        raise _Reached

    patch = Node("patch", "sys.argv", (code('["program"]'),))
    with mock.patch.multiple(argparse.ArgumentParser, parse_args=stop, parse_known_args=stop):
        catalog.run(program_of([patch, Node("step", "result", (code(call),))]))
    return parsers[0] if parsers else None


def _field(action: Any, options: Shape) -> Parameter:
    name, use = max(action.option_strings, key=len, default=""), options.known("attribute", action.dest)
    if name and action.nargs == 0:
        return web.typed_field(f"flag:{name}", typing.Literal[True], False)
    is_path = action.type is pathlib.Path or isinstance(action.type, argparse.FileType)
    is_path = is_path or bool(action.type is None and re.search(BY_NAME["path"], action.dest))
    kind: Any = pathlib.Path if is_path else action.type if action.type in (int, float) else str
    kind = typing.Literal[tuple(action.choices)] if action.choices else kind
    kind = list[kind] if not name and action.nargs in ("*", "+") and not is_path else kind
    # A default path may be the user's own file.
    is_required = action.required or (is_path and isinstance(action.default, (str, pathlib.Path)))
    return web.typed_field(f"option:{name}" if name else f"argument:{action.dest}", kind, is_required, use)


def _commands(parser: Any, options: Shape) -> Iterator[list[Parameter | str]]:
    """For each subcommand, its fields and words in their order."""
    idle = (argparse._HelpAction, argparse._VersionAction, argparse._SubParsersAction)
    own: list[Parameter | str] = [_field(action, options) for action in parser._actions if not isinstance(action, idle)]
    groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    yield from [own] * (not groups or not groups[0].required)
    for word, inner in groups[0].choices.items() if groups else []:
        yield from ([*own, f"word:{word}", *rest] for rest in _commands(inner, options))


class Argparse(Framework):
    def add_entries(self, catalog: Catalog) -> None:
        usage, entries = catalog.usage(catalog.module.name), []
        if not usage or not re.search(r"parse_(known_)?args|argparse", catalog.module.source):
            return
        options = Shape()
        for shape in usage.parsed_arguments:
            options.link(shape)
        for spelling, value in catalog.functions.items():
            function = function_in(value)
            if not function or not catalog.line_of(function):
                continue
            names = [name for own in web.functions_behind(function, catalog) for name in own.__code__.co_names]
            takes_list = function.__code__.co_varnames[: function.__code__.co_argcount][:1] in [("argv",), ("args",)]
            if {"parse_args", "parse_known_args"} & set(names) and arity_of(function, 0) <= takes_list:
                with contextlib.suppress(Exception):
                    parser = _parser_of(f"{spelling}({'[]' * takes_list})", catalog)
                    form = "{0}([{arguments}])" if takes_list else WITH_ARGV
                    for parts in _commands(parser, options):
                        order = (COMMAND, *dict.fromkeys(getattr(part, "label", str(part)) for part in parts))
                        key = f"{spelling} {order}:command"
                        catalog.signatures[key] = [part for part in parts if isinstance(part, Parameter)]
                        member = Member(function.__name__, key, form, line=catalog.line_of(function), layout=order)
                        entries.append(Entry(member, spelling, set_up=moved_home(catalog.names)))
        catalog.enter_through(entries)
        catalog.preparations += entries * (len(entries) > 1)

    def facts(self, name: str, value: Any, observer: Observer) -> Iterable[str] | None:
        return [] if isinstance(value, argparse.ArgumentParser) else None
