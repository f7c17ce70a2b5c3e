"""The environments in which tests must also pass, given what their code was seen to read."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from . import clock, machines
from .ignored import files_of_module
from .inputs import Inputs
from .private import Private, Value, halves
from .project import Project
from .relative import with_next_version
from .settings import Settings
from .surroundings import FOLDER, Surroundings

MOST_SINGLE_VARIABLES = 6
MOST_NAMED = 3
EARLY = "; it is read on import, where no test can set it, so read it in a function or pass it as an argument"


def _listed(names: Sequence[str]) -> str:
    return " or ".join([*names[:MOST_NAMED], *["others"] * (len(names) > MOST_NAMED)])


def _with_variables(values: Mapping[str, str | None], early: Collection[str]) -> Surroundings:
    state = "is not set" if None in values.values() else "is set, or has another value"
    description = f"where {_listed([f'${name}' for name in values])} {state}"
    description += EARLY * all(name in early for name in values)
    parts = [dict(half) for half in halves(list(values.items()))]
    return Surroundings(description, variables=values, parts=lambda: [_with_variables(own, early) for own in parts])


def _variables(inputs: Inputs, settings: Settings, private: Private) -> Iterator[Surroundings]:
    early = inputs.early_variables
    given = [value.name for value in private.values if not value.span]
    direct = list(dict.fromkeys([*given, *(name for name, is_direct in inputs.variables.items() if is_direct)]))
    options = {name: settings.values(name) for name in direct}
    others = [*inputs.variables, *(settings.variables() if inputs.lists_variables else [])]
    options.update({name: ["1", "0"] for name in others if name not in options and name not in os.environ})
    # One at a time, so that the reason names the right one, and one does not mask another.
    for name in direct if len(options) > 1 and len(direct) <= MOST_SINGLE_VARIABLES else []:
        yield from (_with_variables({name: value}, early) for value in dict.fromkeys([options[name][0], "1"]))
    for number in range(max(map(len, options.values()), default=0)):
        yield _with_variables({name: values[number] for name, values in options.items() if values[number:]}, early)
    if unset := {name: None for name in direct if name in os.environ}:
        yield _with_variables(unset, early)


def _with_values(private: Private, values: Sequence[Value]) -> Surroundings:
    description = f"with other values in {_listed(sorted({value.name for value in values}))}, which Git ignores"
    sources = private.files_with(values, 1)
    return Surroundings(description, sources=sources, parts=lambda: [_with_values(private, v) for v in halves(values)])


def _with_files(project: Project, found: Mapping[str, str | None], may_be_empty: bool = True) -> Surroundings:
    def parts() -> list[Surroundings]:
        if len(found) > 1:
            return [_with_files(project, dict(half)) for half in halves(list(found.items()))]
        return [_with_files(project, dict.fromkeys(found, text), False) for text in ["", "{}"] * may_be_empty]

    # A search upwards looks for one name in many folders.
    nearest_last = sorted(found, key=lambda path: (project.owns(path), len(path)))
    names = {os.path.basename(path): project.shown(path) for path in nearest_last}
    return Surroundings(f"for a user who has {_listed(sorted(names.values()))}", found=found, parts=parts)


def _files(project: Project, inputs: Inputs, settings: Settings) -> Iterator[Surroundings]:
    present = frozenset(filter(os.path.exists, inputs.files))
    contents = {path: settings.contents(path) for path in sorted(inputs.files - present)}
    for number in range(max(map(len, contents.values()), default=0)):
        yield _with_files(project, {path: texts[number] for path, texts in contents.items() if texts[number:]})
    if folders := {path: FOLDER for path in contents if not Path(path).suffix}:
        yield _with_files(project, folders, False)
    if present:
        yield Surroundings(f"on a machine without {_listed(sorted(present))}", lost=present)
    for file in (file for name in sorted(inputs.missing_modules) for file in files_of_module(project, name)[:1]):
        empty = Surroundings(f"for a user who has {file}", sources={file: b""})
        if file.endswith(".py"):
            yield replace(empty, sources={file: settings.contents(file)[0].encode()}, parts=[empty].copy)


def variants_for(project: Project, inputs: Inputs, private: Private) -> Iterator[Surroundings]:
    settings = Settings(sorted(inputs.sources))
    yield from _variables(inputs, settings, private)
    if in_files := [value for value in private.values if value.span]:
        yield _with_values(private, in_files)
    yield from _files(project, inputs, settings)
    for moment in clock.other_moments() if inputs.reads_clock else []:
        yield Surroundings("at another hour or on another day", moment=moment)
    if inputs.reads_locale:
        yield Surroundings("in another locale", is_foreign=True)
    sources = {os.path.relpath(file, project.root): Path(file).read_bytes() for file in inputs.sources}
    for description, answers in machines.others(b"\n".join(sources.values())):
        yield Surroundings(description, machine=answers)
    bumped = {name: new for name, old in sources.items() if (new := with_next_version(old)) != old}
    if bumped or inputs.versions:
        yield Surroundings("with the next version", sources=bumped, is_next_version=True)
