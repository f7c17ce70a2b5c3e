"""Lines and branches, as coverage.py counts them."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence

import coverage
from coverage.python import PythonFileReporter

from ..project.scratch_copy import Project
from ..source.ignore_comments import ignored_lines
from ..source.module import Module

# A branch from one line to another, or to a negative number for leaving the function. `(line, 0)` is the line itself.
Goal = tuple[int, int]


def new_coverage(project: Project, modules: Sequence[Module]) -> coverage.Coverage:
    """It keeps the project's exclusions, but traces only these modules and writes no file."""
    tracer = coverage.Coverage(data_file=None, branch=True, config_file=False)
    for name in [".coveragerc", "setup.cfg", "tox.ini", "pyproject.toml"]:
        path = project.root / name
        if path.is_file() and (name == ".coveragerc" or b"coverage" in path.read_bytes()):
            try:
                theirs = coverage.Coverage(data_file=None, config_file=str(path))
            except coverage.CoverageException:
                continue
            for option in ["report:exclude_lines", "report:partial_branches"]:
                tracer.set_option(option, theirs.get_option(option))
            break
    escaped = ["".join(f"[{c}]" if c in "*?[" else c for c in str(module.path)) for module in modules]
    tracer.set_option("run:include", escaped)
    tracer.set_option("run:disable_warnings", ["no-data-collected", "already-imported", "no-ctracer"])
    return tracer


def traced(tracer: coverage.Coverage, module: Module) -> list[Goal]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return tracer.get_data().arcs(str(module.path)) or []


class Goals:
    """All that there is to cover in a module."""

    def __init__(self, project: Project, module: Module) -> None:
        tracer = new_coverage(project, [module])
        tracer.get_exclude_list()  # The exclusions are set up only when they are first used.
        self.reporter = PythonFileReporter(str(module.path), tracer)
        ignored = ignored_lines(module)
        lines, exits = self.reporter.lines() - ignored, self.reporter.exit_counts()
        branching = {line for line in lines if exits.get(line, 0) > 1} - self.reporter.no_branch_lines()
        excluded = self.reporter.excluded_lines() | ignored
        branches = {arc for arc in self.reporter.arcs() if arc[0] in branching and arc[1] not in excluded}
        self.all = frozenset({(line, 0) for line in lines} | branches)

    def reached(self, arcs: Iterable[Goal]) -> frozenset[Goal]:
        arcs = list(arcs)
        lines = self.reporter.translate_lines({line for arc in arcs for line in arc if line > 0})
        return self.all & {*((line, 0) for line in lines), *self.reporter.translate_arcs(arcs)}

    def statement_at(self, line: int) -> int:
        """The line on which the statement that holds `line` is counted."""
        return min(self.reporter.translate_lines([line]), default=line)

    def tally(self, covered: Iterable[Goal]) -> dict[str, int]:
        covered = set(covered)
        lines, covered_lines = (sum(target == 0 for _, target in goals) for goals in (self.all, covered))
        branches, covered_branches = len(self.all) - lines, len(covered) - covered_lines
        return dict(lines=lines, covered_lines=covered_lines, branches=branches, covered_branches=covered_branches)
