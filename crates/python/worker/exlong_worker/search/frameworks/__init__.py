"""What the search knows of libraries. Each has a module, which is imported only if the project has imported it."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Callable, NamedTuple

if TYPE_CHECKING:
    from ..catalog import Catalog
    from ..executor import Executor, Run
    from ..observer import Observer
    from ..program import Node
    from ..values.builder import ValueBuilder
    from ..values.shapes import Shape

# The module here, its class, and the libraries of which one must be there.
KNOWN = [
    ("flask_app", "Flask", ["flask"]),
    ("starlette_app", "Starlette", ["starlette.applications"]),
    ("django_app", "Django", ["django.db.models"]),
    ("sqlalchemy_data", "SqlAlchemy", ["sqlalchemy.orm"]),
    ("factory_boy", "FactoryBoy", ["factory.base"]),
    ("click_app", "Click", ["click", "typer"]),
    ("argparse_app", "Argparse", ["argparse"]),
    ("pandas_data", "Pandas", ["pandas"]),
    ("numpy_data", "Numpy", ["numpy"]),
    ("pydantic_data", "Pydantic", ["pydantic.main"]),
]


class Source(NamedTuple):
    """Where a test gets a value from."""

    spell: Callable[[], str]
    """Gives the expression. It may add an import, so it is called only for a value that is of use."""
    is_fixture: bool


class Framework:
    """Each method gives `None`, or does nothing, for what is not this framework's."""

    def notice(self, source: Source, value: Any, catalog: Catalog) -> None:
        """Is shown each fixture's value while that is set up, then each module-level value."""

    def add_entries(self, catalog: Catalog) -> None:
        """Adds the ways in that it has found."""

    def build(self, kind: type, shape: Shape, builder: ValueBuilder) -> Node | None:
        """A value of the class."""
        return None

    def guess(self, shape: Shape, catalog: Catalog) -> type | None:
        """The class of a parameter that has no annotation."""
        return None

    def facts(self, name: str, value: Any, observer: Observer) -> Iterable[str] | None:
        return None

    def status(self, value: Any) -> tuple[Hashable, str] | None:
        """Of a response or a command's result: its code, and `success`, `refusal` or `crash`."""
        return None

    def body(self, value: Any) -> tuple[Any, str] | None:
        """The JSON in a response, and a template by which a test gets it."""
        return None

    def inspections(self, run: Run, catalog: Catalog) -> Iterable[str]:
        """Expressions whose values may show what the program's action has changed."""
        return ()

    def portable(self, text: str, variables: Mapping[str, Any]) -> str | None:
        """The source text without what holds only in this run, or `None` if that cannot be taken out."""
        return text

    def reset(self) -> None:
        """Forgets what an earlier program has left in the library."""

    def preamble(self, executor: Executor) -> tuple[list[str], list[str]]:
        """What a test needs for the same: lines of its file, and its own first statements."""
        return [], []

    def remedy(self, error: BaseException, catalog: Catalog) -> Node | None:
        """A step without which the code cannot run."""
        return None


def frameworks_in_use() -> list[Framework]:
    used = [(module, name) for module, name, libraries in KNOWN if sys.modules.keys() & libraries]
    return [getattr(importlib.import_module(f"{__name__}.{module}"), name)() for module, name in used]
