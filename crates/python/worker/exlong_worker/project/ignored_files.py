"""Finds the files that Git ignores and without which the project cannot be imported. The copy gets no others."""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

from ..execution import fork
from ..execution.session import Session, explain, in_session
from ..execution.timeouts import time_limit
from ..isolation.input_recorder import RECORDER, Inputs
from ..source.module import Module
from .checkout import Checkout
from .private_values import PrivateValues
from .scratch_copy import Project

TIMEOUT = 180
# It may hold values, which differ from one try to the next.
MESSAGE = re.compile(r"(?s)(\w*(Error|Exception)): .*")
# A module's name, a file of tests or nothing, and the error.
Failure = tuple[str, str]


def files_of_module(project: Project, name: str) -> list[str]:
    """The ignored sources that `import name` would find."""
    stems = [os.path.relpath(Path(root, *name.split(".")), project.root) for root in project.import_roots]
    packages = tuple(f"{stem}/" for stem in stems)
    found = [file for file in project.ignored if file.removesuffix(".py") in stems or file.startswith(packages)]
    return [file for file in found if file.endswith("/__init__.py") and file[:-11] in packages] or found


def try_importing(checkout: Checkout, modules: Sequence[Module]) -> tuple[set[Failure], Inputs]:
    """Where importing the modules and the project's tests fails, and what was looked for."""
    project = checkout.project

    def load(session: Session) -> list[Failure]:
        failures = []
        for module in modules:
            try:
                with time_limit(30):
                    importlib.import_module(module.name)
            except BaseException as error:
                failures.append((module.name, explain(error, project)))
        session.collect()
        return [*failures, *session.errors.items()]

    def work() -> tuple[set[Failure], Inputs]:
        try:
            failures = in_session(project, [], load)
        except fork.UserError as refusal:
            failures = [("", refusal.args[1])]
        return {(place, MESSAGE.sub(r"\1", why)) for place, why in failures}, RECORDER.finish()

    try:
        return fork.call(work, TIMEOUT)
    except fork.Died:
        return {("", "it crashes")}, Inputs()
    finally:
        checkout.restore()


def lacking(checkout: Checkout, modules: Sequence[Module]) -> list[str]:
    """If an import fails, the files that it may have wanted."""
    project, (failures, inputs) = checkout.project, try_importing(checkout, modules)
    files = [os.path.relpath(path, project.root) for path in inputs.missing_files]
    files += [file for name in inputs.missing_modules for file in files_of_module(project, name)]
    return sorted(set(files)) if failures else []


def needs(checkout: Checkout, modules: Sequence[Module], private: PrivateValues) -> list[str]:
    """The ignored files and `--env` variables without which one of the modules cannot be imported."""
    project, found = checkout.project, []
    variables = [value.name for value in private.values if not value.span]

    def failures() -> set[Failure]:
        return {own for own in try_importing(checkout, modules)[0] if not own[0].endswith(".py")}

    with_all = failures() if variables or private.contents else set()
    for name in private.contents:
        with project.replacing({name: None}):
            found += [f"{name} (which Git ignores)"] * bool(failures() - with_all)
    for name in variables:
        with mock.patch.dict(os.environ):
            del os.environ[name]
            found += [f"${name}"] * bool(failures() - with_all)
    return found


def keep_needed(checkout: Checkout, modules: Sequence[Module]) -> list[str]:
    """Of the files that were supplied, takes out again each that makes no difference to what can be imported."""
    project = checkout.project
    with_all = try_importing(checkout, modules)[0] if project.written else set()
    for file, content in list(project.written.items()):
        project.remove(file)
        if not try_importing(checkout, modules)[0] <= with_all:
            project.write(file, content)
    return list(map(str, project.written))
