"""Passes a module's finished tests to the worker that runs those of all modules. Each worker has its own copy."""

from __future__ import annotations

import io
import pickle
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from ..execution import fork
from ..execution.baseline import Baseline
from ..execution.coverage_goals import Goals
from ..execution.session import Session, with_tests
from ..isolation import order_dependence
from ..mutation.mutants import mutants_of
from ..output.branches import Branches
from ..project.private_values import PrivateValues
from ..project.scratch_copy import Project
from ..project.style import Style
from ..project.symbols import SymbolLookup
from ..results import Reason
from ..source.module import Module
from .final_checks import FinalFile


def packed(value: object, local: Mapping[str, object]) -> list[int]:
    """Of the `local` objects, which belong to this copy of the project, it holds only the names."""
    names, data = {id(own): name for name, own in local.items()}, io.BytesIO()

    class Packer(pickle.Pickler):
        def persistent_id(self, part: object) -> str | None:
            return names.get(id(part))

    Packer(data).dump(value)
    return list(zlib.compress(data.getvalue()))


def unpacked(data: Sequence[int], local: Mapping[str, object]) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, name: str) -> object:
            return local[name]

    return Unpacker(io.BytesIO(zlib.decompress(bytes(data)))).load()


def given(final: FinalFile) -> list[int]:
    suite = final.suite
    local = {
        name: getattr(suite, name)
        for name in ["project", "baseline", "private", "module", "goals", "lookup", "mutants"]
    }
    return packed(final, {**local, "style": final.style, "paths": final.paths})


def taken(data: Sequence[int], module: Module, baseline: Baseline, private: PrivateValues, style: Style) -> FinalFile:
    project = private.project
    local = dict(project=project, baseline=baseline, private=private, module=module, style=style)
    local.update(goals=Goals(project, module), lookup=SymbolLookup(project, module))
    return unpacked(data, {**local, "mutants": mutants_of(module), "paths": Branches(module)})


def reconcile(project: Project, files: Sequence[FinalFile], until: float) -> None:
    """Withdraws the tests that do not get along with those of another module."""
    owners = {test: final for final in files for test in final.items}

    def find(session: Session) -> list[tuple[str, Reason]]:
        return list(
            order_dependence.to_withdraw(session, [test for test in owners if test in session.items], [], until)
        )

    paths = [final.path for final in files if final.items]
    found = fork.call(lambda: with_tests(project, paths, find), float("inf")) if len(paths) > 1 else []
    for final in files:
        final.withdraw({final.items[test]: reason for test, reason in found if owners[test] is final})
