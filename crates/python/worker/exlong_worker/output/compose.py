"""The test file, from the cases that were kept."""

from __future__ import annotations

import ast
import itertools
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from ..execution.session import function_of
from ..generate.assertions import checks_in
from ..generate.case import Case
from ..project.symbols import SymbolLookup, is_standard
from ..source import printer
from ..source.syntax import IMPORTS, bound_names, free_names, renamed, unused_name
from .branches import Branches
from .naming import Describer, is_worth_writing
from .parametrize import grouped, merged
from .unittest_form import as_class, as_method, needs_django

PINNED = (
    "These tests pin present behaviour: {} values were recorded by running "
    "the code. A failure means that the behaviour changed, not that it was right."
)


@dataclass
class Test:
    name: str
    comment: str
    text: str
    cases: list[Case]
    assertions: int


@dataclass
class ComposedFile:
    text: str
    tests: list[Test]

    def cases_of(self, items: Iterable[str]) -> dict[str, Case]:
        """The case behind each of pytest's items, which must be given whole and in order."""
        by_name = {test.name: test for test in self.tests}
        found: dict[str, Case] = {}
        for name, group in itertools.groupby(items, function_of):
            cases = by_name[name.rpartition("::")[2]].cases
            found.update(zip(group, cases if len(cases) > 1 else itertools.repeat(cases[0])))
        return found


@cache
def _meaning(statement: str) -> tuple[str, str]:
    """The name that it binds, and to what."""
    node = ast.parse(statement).body[0]
    name = bound_names(node)[0]
    return name, f"import {name}" if isinstance(node, ast.Import) and not node.names[0].asname else ast.dump(node)


def without_clashes(case: Case, others: Iterable[Case]) -> Case:
    """The case, with new names for whatever it defines differently from the others."""
    meanings = dict(map(_meaning, {statement for other in others for statement in other.prelude}))
    for index in range(len(case.prelude)):
        name, meaning = _meaning(case.prelude[index])
        if meanings.get(name, meaning) != meaning:
            new = unused_name(name, meanings)
            prelude = [renamed(statement, name, new) for statement in case.prelude]
            case = replace(case, function=renamed(case.function, name, new), prelude=prelude)
    return case


def _imports(nodes: Sequence[ast.stmt], lookup: SymbolLookup) -> str:
    """Sorted and grouped as isort would."""
    lines: dict[tuple[int, bool, str], set[str]] = {}
    for node in nodes:
        if isinstance(node, IMPORTS):
            is_from = isinstance(node, ast.ImportFrom)
            source = getattr(node, "module", None) or node.names[0].name
            section = 2 if lookup.is_own(source) else 0 if is_standard(source) else 1
            lines.setdefault((section, is_from, source), set()).add(ast.unparse(node.names[0]))
    sections = ["", "", ""]
    for (section, is_from, source), names in sorted(lines.items()):
        ordered = sorted(names, key=lambda name: (not name.isupper(), not name[0].isupper(), name.lower()))
        line = f"from {source} import {', '.join(ordered)}\n"
        if len(line) > printer.WIDTH + 1:
            line = f"from {source} import (\n" + "".join(f"    {name},\n" for name in ordered) + ")\n"
        sections[section] += line if is_from else "".join(f"import {name}\n" for name in ordered)
    return "\n".join(filter(None, sections))


def header(tests: Sequence[Test], lookup: SymbolLookup, more: Sequence[str] = ()) -> str:
    """The imports and helpers that the tests need."""
    statements = dict.fromkeys(line for test in tests for case in test.cases for line in case.prelude)
    statements.update(dict.fromkeys(more))
    statements.pop("import pytest", None)
    if any("pytest" in free_names(textwrap.dedent(text)) for text in [*statements, *(test.text for test in tests)]):
        statements["import pytest"] = None
    nodes = [ast.parse(statement).body[0] for statement in statements]
    helpers = [printer.statement(node) for node in nodes if not isinstance(node, IMPORTS)]
    return "\n\n\n".join([_imports(nodes, lookup).rstrip(), *dict.fromkeys(helpers)])


def _unique(name: str, taken: set[str]) -> str:
    name = unused_name(name, taken)
    taken.add(name)
    return name


def can_be_method(case: Case) -> bool:
    return bool(as_method(case.tree())) and "pytest." not in "".join(case.prelude)


def compose(cases: Sequence[Case], paths: Branches, lookup: SymbolLookup, is_unittest: bool = False) -> ComposedFile:
    """With `is_unittest` they are the methods of a class, if each of them can be one."""
    is_unittest = is_unittest and all(map(can_be_method, cases))
    describer, taken, tests = Describer(paths, cases), set[str](), []

    def place(case: Case) -> tuple[int, bool, int]:
        start = paths.spans.get(case.subject.partition(":")[0], range(10**9, 0)).start
        return start, "pytest.raises" in case.function, len(case.function)

    ordered = sorted(cases, key=place)
    for group in [[case] for case in ordered] if is_unittest else grouped(ordered):
        function = merged(group, describer.ids(group))
        names, comment = describer.describe(group, function)
        function.name = _unique(next((name for name in names if name not in taken), names[0]), taken)
        method = as_method(function) if is_unittest else None
        text = printer.statement(method or function, printer.INDENT * is_unittest, comment * is_worth_writing(comment))
        tests.append(Test(function.name, comment, text, group, len(checks_in(function)) * len(group)))
    docstring = f"Tests for {lookup.module.name}."
    if any(case.pinned for case in cases):
        notice = PINNED.format("the expected" if all(case.pinned for case in cases) else "some")
        docstring += f"\n\n{textwrap.fill(notice, min(printer.WIDTH, 79))}\n"
    texts, imports = [test.text for test in tests], list[str]()
    if is_unittest:
        text, imports = as_class(lookup.module.name, texts, any(needs_django(case.tree()) for case in cases))
        texts = [text]
    parts = [f'"""{docstring}"""\n\n{header(tests, lookup, imports)}', *texts]
    return ComposedFile("\n\n\n".join(parts) + "\n", tests)
