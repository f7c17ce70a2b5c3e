"""Imports libraries before a fork, so that each fork does not. The new interpreters of the last checks do without."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import inspect
import sys
import warnings
from collections.abc import Iterable, Sequence
from time import monotonic
from typing import Callable, TypeVar

from ..isolation.input_recorder import RECORDER
from ..project.scratch_copy import Project
from . import fork

T = TypeVar("T")
# Importing these reads nothing that a conftest would set. Each counts as used if its package is.
LIBRARIES = """click.testing typer jinja2 werkzeug.security flask.testing requests httpx pydantic.main email_validator
    anyio._backends._asyncio starlette.applications fastapi sqlalchemy.orm sqlalchemy.dialects.sqlite sqlmodel
    django.db.migrations.executor django.test django.views.generic django.contrib.auth.hashers argon2 bcrypt
    faker numpy pandas"""


def libraries_in_use(project: Project, plugins: Iterable[str]) -> list[str]:
    """Asked in a process that has imported the project. Pytest imports its plugins before any conftest anyway."""
    names = [*LIBRARIES.split(), *plugins]
    files = {name: getattr(sys.modules.get(name.partition(".")[0]), "__file__", None) for name in names}
    is_patched = bool(sys.modules.keys() & {"gevent", "eventlet"})
    return [] if is_patched or any(map(project.owns, files.values())) else [name for name in files if files[name]]


def _import_all(names: Iterable[str]) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in names:
            with contextlib.suppress(Exception):
                importlib.import_module(name)
    gc.freeze()


def preload(project: Project) -> None:
    """For a process that runs none of the project's code itself."""
    # A library may keep a reference to the clock, which must be the one that the checks can set.
    RECORDER.start(project)
    RECORDER.is_paused = True
    _import_all(project.libraries)
    # Faker's plugin lists the same folders in every session.
    if (factory := sys.modules.get("faker.factory")) and inspect.isfunction(getattr(factory, "list_module", None)):
        vars(factory)["list_module"] = functools.cache(factory.list_module)
        sys.modules["faker"].Faker()


def preload_more(project: Project, names: Sequence[str]) -> bool:
    """Whether any was new. Only a new interpreter pays for them from now on."""
    start, is_new = monotonic(), bool(set(names) - set(project.libraries))
    if is_new:
        project.libraries = list(dict.fromkeys([*project.libraries, *names]))
        preload(project)
        project.launch += monotonic() - start
    return is_new


def call_and_import(project: Project, work: Callable[[], T], seconds: float) -> T:
    """As `fork.call`. What libraries imported of themselves only as they ran, the next fork has from the start."""

    def lazy_imports() -> list[str]:
        new = {name: own for name, own in list(sys.modules.items()) if name not in known}
        files = {name: getattr(own, "__dict__", {}).get("__file__") for name, own in new.items()}
        return [
            name for name in new if name.partition(".")[0] in known and files[name] and not project.owns(files[name])
        ]

    known = set(sys.modules)
    result, names = fork.call(lambda: (work(), lazy_imports()), seconds)
    if names:
        _import_all(names)
    return result
