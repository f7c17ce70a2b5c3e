"""Runs other code than what is in a file: in the functions of an imported module, or on import."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, Callable

from ..source.module import Module
from .mutants import Mutant


class Patcher:
    """Puts a mutant's code into the functions of a module that is already imported."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.live: dict[tuple[str, int], list[FunctionType]] = defaultdict(list)
        gc.unfreeze()
        everything = gc.get_objects()
        gc.freeze()
        for function in everything:
            if type(function) is FunctionType and function.__code__.co_filename == str(module.path):
                self.live[function.__code__.co_name, function.__code__.co_firstlineno].append(function)
        self.swaps: dict[int, list[tuple[FunctionType, CodeType]] | None] = {}

    def swaps_for(self, mutant: Mutant) -> list[tuple[FunctionType, CodeType]] | None:
        """`None` if the mutant needs a new import."""
        if mutant.number not in self.swaps:
            pairs = [
                (function, code)
                for code in (_all_code(mutant.function_code(self.module)) if mutant.owners else [])
                for function in self.live.get((code.co_name, code.co_firstlineno), [])
                if code.co_name != "<lambda>"
            ]
            fits = all(function.__code__.co_freevars == code.co_freevars for function, code in pairs)
            self.swaps[mutant.number] = pairs if pairs and fits else None
        return self.swaps[mutant.number]

    @contextlib.contextmanager
    def applied(self, mutant: Mutant) -> Iterator[None]:
        swaps = self.swaps_for(mutant) or []
        originals = [(function, function.__code__) for function, _ in swaps]
        try:
            for function, code in swaps:
                function.__code__ = code
            yield
        finally:
            for function, code in originals:
                function.__code__ = code


def _all_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _all_code(constant)


class ImportOverride(importlib.abc.MetaPathFinder):
    """Makes imports run other code than what is in a file. `code_for` returns `None` for a file to leave alone."""

    def __init__(self, code_for: Callable[[str], CodeType | None]) -> None:
        self.code_for = code_for
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if not spec or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return None
        code = self.code_for(spec.loader.path)
        if code is None:
            return None
        spec.loader.get_code = lambda fullname: code  # type: ignore[method-assign]
        return spec


def clear_caches(module: Module) -> None:
    """A result that was cached on import would hide a mutant."""
    for value in list(vars(sys.modules.get(module.name, functools)).values()):
        for member in [value, *(vars(value).values() if type(value) is type else [])]:
            if type(member) is functools._lru_cache_wrapper:
                member.cache_clear()
