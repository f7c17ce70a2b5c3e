"""click's and Typer's commands, through `CliRunner`."""

from __future__ import annotations

import enum
import importlib
import pathlib
import re
import typing
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from ..catalog import Catalog
from ..home_paths import moved_home
from ..layouts import COMMAND
from ..members import Entry, Member, Parameter, function_in
from ..observer import Observer
from ..values.references import ID
from ..values.shapes import EMPTY, Shape
from . import Framework, Source, web

TYPES = {"integer": int, "float": float, "boolean": bool, "path": pathlib.Path, "file": pathlib.Path}
TYPES.update({"integer range": int, "float range": float, "filename": pathlib.Path, "directory": pathlib.Path})
FRAME = "│╭╮╰╯─ "


def _library_of(value: Any, name: str) -> str:
    """Typer may have a click of its own, so classes are told by their names."""
    homes = [own.__module__.partition(".")[0] for own in type(value).__mro__ if own.__name__ == name]
    return next((home for home in homes if home in ("click", "typer")), "")


def _type_of(parameter: Any, use: Shape | None) -> Any:
    declared = getattr(parameter, "type", None)
    if getattr(declared, "choices", None):
        return typing.Literal[tuple(getattr(own, "name", own) for own in declared.choices)]  # type: ignore[union-attr]
    if declared is not None:
        return TYPES.get(declared.name, str)
    # Typer goes by the annotation, which may be wrapped in `Annotated`, `Optional` or `list`.
    kind = use.annotation if use else EMPTY
    while typing.get_args(kind) and typing.get_origin(kind) is not typing.Literal:
        kind = typing.get_args(kind)[0]
    if isinstance(kind, enum.EnumMeta):
        return typing.Literal[tuple(own.value for own in kind)]  # type: ignore[var-annotated]
    return kind if kind in (int, float, bool, pathlib.Path) or typing.get_args(kind) else str


def _fields(command: Any, catalog: Catalog) -> Iterator[Parameter]:
    uses = catalog.shapes(function_in(command.callback))
    for own in sorted(command.params, key=lambda own: own.param_type_name != "option"):
        use, is_option = uses.get(own.name), own.param_type_name == "option"
        if not own.expose_value or (is_option and own.is_eager):
            continue
        # A prompt has nobody to answer it.
        asks = bool(getattr(own, "prompt", None))
        if is_option and (own.is_flag or own.count):
            names = tuple(max(names, key=len) for names in (own.opts, own.secondary_opts) if names)
            if len(names) > 1:
                yield web.typed_field(f"switch:{own.name}", typing.Literal[names], asks)
            else:
                yield web.typed_field(f"flag:{names[0]}", typing.Literal[True], asks)
            continue
        kind = _type_of(own, use)
        kind = ID if kind is int and re.fullmatch(r"(\w+_)?id", own.name) else kind
        # A default path may be the user's own file.
        has_real_path = kind is pathlib.Path and isinstance(own.default, (str, pathlib.Path))
        is_required = own.required or has_real_path or asks
        is_many = (own.nargs != 1 or own.multiple) and kind is not pathlib.Path
        label = f"option:{max(own.opts, key=len)}" if is_option else f"argument:{own.name}"
        yield web.typed_field(label, list[kind] if is_many else kind, is_required, use)  # type: ignore[valid-type]


def _chains(command: Any, words: tuple[str, ...] = ()) -> Iterator[list[tuple[str, Any]]]:
    """Each command that can be run, with the groups that lead to it and the word that names each."""
    here, inner = (words[-1] if words else "", command), getattr(command, "commands", {})
    yield from [[here]] * (not inner or command.invoke_without_command)
    for name, own in inner.items() if len(words) < 4 else []:
        yield from ([here, *chain] for chain in _chains(own, (*words, name)))


class Click(Framework):
    def __init__(self) -> None:
        self.runners: dict[str, str] = {}
        self.roots: dict[int, tuple[str, Any, str]] = {}
        self.of_flask: list[tuple[str, Any]] = []

    def notice(self, source: Source, value: Any, catalog: Catalog) -> None:
        if source.is_fixture and (library := _library_of(value, "CliRunner")):
            if hasattr(value, "app"):
                self.of_flask.append((source.spell(), value.app.cli))
            else:
                self.runners.setdefault(library, source.spell())
        elif not source.is_fixture and _library_of(value, "Typer"):
            command = importlib.import_module("typer.main").get_command(value)
            self.roots.setdefault(id(value), (source.spell(), command, "typer"))
        elif not source.is_fixture and _library_of(value, "Command"):
            self.roots.setdefault(id(value), (source.spell(), value, "click"))

    def add_entries(self, catalog: Catalog) -> None:
        ways = [(runner, "{0}.invoke(args=[{arguments}]{keywords})", command) for runner, command in self.of_flask[:1]]
        for spelling, command, library in self.roots.values():
            runner = self.runners.get(library) or f"{catalog.names.imported(f'{library}.testing', 'CliRunner')}()"
            ways.append((runner, f"{{0}}.invoke({spelling}, [{{arguments}}]{{keywords}})", command))
        chains = [(runner, form, chain) for runner, form, command in ways for chain in _chains(command)]
        # A user reaches a command through all the groups above it.
        entries: dict[Any, Entry] = {}
        for runner, form, chain in sorted(chains, key=lambda way: -len(way[2])):
            functions = [function_in(command.callback) for _, command in chain]
            if functions[-1] and any(own and catalog.is_used_by(own) for own in functions):
                entries.setdefault(functions[-1], self._entry(runner, form, chain, catalog))
        groups = [function_in(command.callback) for _, _, chain in chains for _, command in chain]
        catalog.enter_through(list(entries.values()), [catalog.line_of(own) for own in groups if own])
        catalog.preparations += list(entries.values()) * (len(entries) > 1)
        catalog.inspections += list(entries.values()) * (len(entries) > 1)

    @staticmethod
    def _entry(runner: str, form: str, chain: list[tuple[str, Any]], catalog: Catalog) -> Entry:
        order, fields = [COMMAND], dict[str, Parameter]()
        for word, command in chain:
            own = {field.label: field for field in _fields(command, catalog) if field.label not in fields}
            order += [f"word:{word}"] * bool(word) + list(own)
            fields.update(own)
        function, key = function_in(chain[-1][1].callback), f"{form} {order}:command"
        names = {name for own in web.functions_behind(function, catalog) for name in own.__code__.co_names}
        answers = [web.typed_field("keyword:input", typing.Literal["y\n", "n\n"], False)] * ("confirm" in names)
        catalog.signatures[key] = [*fields.values(), *answers]
        member = Member(function.__name__, key, form, line=catalog.line_of(function), layout=tuple(order))
        return Entry(member, runner, set_up=moved_home(catalog.names))

    def facts(self, name: str, value: Any, observer: Observer) -> Iterable[str] | None:
        if _library_of(value, "Result"):
            return self._result(name, value, observer)
        return [] if _library_of(value, "CliRunner") else None

    @staticmethod
    def _result(name: str, result: Any, observer: Observer) -> Iterator[str]:
        yield f"{name}.exit_code == {result.exit_code}"
        if result.output.lstrip().startswith("Usage:"):
            # Only the last line is the project's.
            lines = [line.strip(FRAME) for line in result.output.split("\n")]
            last = [line for line in lines if line][-1]
            own = [part.strip(" '\"") for part in web.messages_of(observer) if part in last]
            whole = [last] * (observer.tmp_path not in last)
            start = last.partition(observer.tmp_path)[0].rstrip(" '\"")
            yield from web.line_facts(f"{name}.output", whole or own[-1:] or [start], observer)
        else:
            yield from observer.text_facts(f"{name}.output", result.output)

    def status(self, value: Any) -> tuple[Hashable, str] | None:
        if not _library_of(value, "Result"):
            return None
        is_crash = value.exception is not None and not isinstance(value.exception, SystemExit)
        # Nobody has answered its prompt.
        is_crash |= bool(re.search(r"\[[yYnN/]+\]: \s*Aborted", value.output))
        return value.exit_code, "crash" if is_crash else "refusal" if value.exit_code else "success"
