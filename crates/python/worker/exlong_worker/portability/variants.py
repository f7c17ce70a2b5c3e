"""The environments in which tests must also pass, given what their code was seen to read."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..isolation.input_recorder import Inputs
from ..project.ignored_files import files_of_module
from ..project.private_values import PrivateValue, PrivateValues, halves
from ..project.scratch_copy import Project
from . import clock, platforms
from .config_values import ConfigGuesser
from .environment import FOLDER, Environment
from .volatile_values import with_next_version

MAX_SINGLE_VARIABLES = 6
MAX_NAMED = 3
EARLY = "; it is read on import, where no test can set it, so read it in a function or pass it as an argument"


def _listed(names: Sequence[str]) -> str:
    return " or ".join([*names[:MAX_NAMED], *["others"] * (len(names) > MAX_NAMED)])


def _with_variables(values: Mapping[str, str | None], early: Collection[str]) -> Environment:
    state = "is not set" if None in values.values() else "is set, or has another value"
    description = f"where {_listed([f'${name}' for name in values])} {state}"
    description += EARLY * all(name in early for name in values)
    parts = [dict(half) for half in halves(list(values.items()))]
    return Environment(description, variables=values, parts=lambda: [_with_variables(own, early) for own in parts])


def _variables(inputs: Inputs, guesser: ConfigGuesser, private: PrivateValues) -> Iterator[Environment]:
    early = inputs.early_variables
    given = [value.name for value in private.values if not value.span]
    direct = list(dict.fromkeys([*given, *(name for name, is_direct in inputs.variables.items() if is_direct)]))
    options = {name: guesser.values(name) for name in direct}
    others = [*inputs.variables, *(guesser.variables() if inputs.lists_variables else [])]
    options.update({name: ["1", "0"] for name in others if name not in options and name not in os.environ})
    # One at a time, so that the reason names the right one, and one does not mask another.
    for name in direct if len(options) > 1 and len(direct) <= MAX_SINGLE_VARIABLES else []:
        yield from (_with_variables({name: value}, early) for value in dict.fromkeys([options[name][0], "1"]))
    for number in range(max(map(len, options.values()), default=0)):
        yield _with_variables({name: values[number] for name, values in options.items() if values[number:]}, early)
    if unset := {name: None for name in direct if name in os.environ}:
        yield _with_variables(unset, early)


def _with_values(private: PrivateValues, values: Sequence[PrivateValue]) -> Environment:
    description = f"with other values in {_listed(sorted({value.name for value in values}))}, which Git ignores"
    sources = private.files_with(values, 1)
    return Environment(description, sources=sources, parts=lambda: [_with_values(private, v) for v in halves(values)])


def _with_files(project: Project, found: Mapping[str, str | None], may_be_empty: bool = True) -> Environment:
    def parts() -> list[Environment]:
        if len(found) > 1:
            return [_with_files(project, dict(half)) for half in halves(list(found.items()))]
        return [_with_files(project, dict.fromkeys(found, text), False) for text in ["", "{}"] * may_be_empty]

    # A search upwards looks for one name in many folders.
    nearest_last = sorted(found, key=lambda path: (project.owns(path), len(path)))
    names = {os.path.basename(path): project.shown(path) for path in nearest_last}
    return Environment(f"for a user who has {_listed(sorted(names.values()))}", found=found, parts=parts)


def _files(project: Project, inputs: Inputs, guesser: ConfigGuesser) -> Iterator[Environment]:
    present = frozenset(filter(os.path.exists, inputs.files))
    contents = {path: guesser.contents(path) for path in sorted(inputs.files - present)}
    for number in range(max(map(len, contents.values()), default=0)):
        yield _with_files(project, {path: texts[number] for path, texts in contents.items() if texts[number:]})
    if folders := {path: FOLDER for path in contents if not Path(path).suffix}:
        yield _with_files(project, folders, False)
    if present:
        yield Environment(f"on a machine without {_listed(sorted(present))}", lost=present)
    for file in (file for name in sorted(inputs.missing_modules) for file in files_of_module(project, name)[:1]):
        empty = Environment(f"for a user who has {file}", sources={file: b""})
        if file.endswith(".py"):
            yield replace(empty, sources={file: guesser.contents(file)[0].encode()}, parts=[empty].copy)


def variants_for(project: Project, inputs: Inputs, private: PrivateValues, can_fork: bool) -> Iterator[Environment]:
    """`can_fork` says whether the work sees to `later_moments` itself, which spares it an import for each."""
    guesser = ConfigGuesser(sorted(inputs.sources))
    yield from _variables(inputs, guesser, private)
    if in_files := [value for value in private.values if value.span]:
        yield _with_values(private, in_files)
    yield from _files(project, inputs, guesser)
    moments = clock.other_moments() if inputs.reads_clock else []
    later = moments[1:] if can_fork and not inputs.reads_clock_on_import else []
    for moment in moments[: len(moments) - len(later)]:
        yield Environment("at another hour or on another day", moment=moment, later_moments=later)
    if inputs.reads_locale:
        yield Environment("in another locale", has_other_locale=True)
    sources = {os.path.relpath(file, project.root): Path(file).read_bytes() for file in inputs.sources}
    for description, answers in platforms.others(b"\n".join(sources.values())):
        yield Environment(description, machine=answers)
    bumped = {name: new for name, old in sources.items() if (new := with_next_version(old)) != old}
    if bumped or inputs.versions:
        yield Environment("with the next version", sources=bumped, is_next_version=True)
