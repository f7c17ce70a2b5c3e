"""Runs the search: coverage first, then mutants, until neither gains or the time is up.

The project's code runs in short-lived forks, each of which hands the state on. So a crash loses a second's work, and
whatever a program did to the process is soon forgotten.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import gc
import mmap
import os
import struct
from collections.abc import Hashable, Sequence
from random import Random
from time import monotonic
from typing import TYPE_CHECKING, Callable, TypeVar

from .. import forking, varying
from ..cases import Case
from ..module import Module, read_source
from ..private import Private
from ..project import Project
from ..relative import is_version_name
from ..results import Reason
from ..sessions import Session, file_of, in_session, warm_up
from ..syntax import first_line
from ..trials import trial_files
from . import seeds
from .expectations import OUTCOME, Expectation, difference, expectation_of, holds
from .exploring import Explorer, State, attempt
from .killing import Hunter
from .nodes import Node, code, const, program_of, script_of, subject_of
from .world import SOUND, Instruments, World
from .writing import case_of

if TYPE_CHECKING:
    from ..suite import Suite

T = TypeVar("T")
BRANCHING = (ast.If, ast.For, ast.AsyncFor, ast.While)
EPOCH = 1.5
# A stage ends when this many runs for each open goal have gained nothing, or as many as its last gain took.
PATIENCE = 700
MOST_PATIENCE = 40_000
MOST_IDLE_SECONDS = 25
OTHER_INTERPRETERS = 3
MOST_RECORDED = 12
LEAST_VARYING = 5


def in_world(project: Project, module: Module, private: Private, path: object, body: Callable[[World], T]) -> T:
    """Inside pytest, so that the project's conftest has prepared whatever importing needs."""
    instruments = Instruments(project, module, private)
    return in_session(project, [path], lambda session: body(World(instruments)))


def _covered_probes(suite: Suite, world: World) -> set[int]:
    covered = suite.covered()
    branching = [node for node in ast.walk(suite.module.tree) if isinstance(node, BRANCHING)]
    bodies = {node.lineno: first_line(node.body[0]) for node in branching}
    missing = suite.goals.all - covered
    lacking = {line for line, target in missing if target and target != bodies.get(line)}
    incomplete = {line for line, _ in missing}

    def is_covered(line: int, kind: str) -> bool:
        if kind == "condition":
            return suite.goals.statement_at(line) not in incomplete and (suite.goals.statement_at(line), 0) in covered
        return line not in lacking if kind == "otherwise" else (line, 0) not in missing

    return {number for number, probe in enumerate(world.probes) if is_covered(probe.line, probe.kind)}


def _failing(expectation: Expectation, world: World) -> list[str]:
    facts, expectation.facts, expectation.seconds = expectation.facts, [], 0.1
    # This names the libraries that the test mentions.
    world.names.prelude("\n".join([script_of(expectation.program).text, *facts, expectation.raises, expectation.warns]))
    failing = [OUTCOME] * bool(difference(expectation, world) or world.offence_of(expectation.program))
    world.run(expectation.program, lambda run: failing.extend(fact for fact in facts if not holds(fact, run, world)))
    return failing


def _unsteady(
    project: Project, module: Module, private: Private, path: object, chosen: list[Expectation]
) -> list[list[str]] | None:
    """For each expectation, the facts that do not hold in these surroundings."""
    instruments = Instruments(project, module, private)

    def check(session: Session) -> list[list[str]] | None:
        try:
            world = World(instruments)
        except (Exception, SystemExit):
            return None
        return [_failing(expectation, world) for expectation in chosen]

    return in_session(project, [path], check)


def _faults(failures: list[list[str]]) -> set[Hashable]:
    return {(number, fact) for number, facts in enumerate(failures) for fact in facts}


def _with_other_inputs(varier: varying.Varier[T], until: float) -> list[tuple[str, T | None]]:
    warm_up()
    return varier.with_other_inputs(until)


class Search:
    def __init__(self, suite: Suite, world: World, path: object, until: float) -> None:
        self.suite, self.world, self.path, self.until = suite, world, path, until
        self.state = State(_covered_probes(suite, world), {m.number for m in suite.mutants} - suite.killers.keys())
        self.running = mmap.mmap(-1, 4)
        self.epochs = len(suite.cases) * 1000
        self.checked: set[Node] = set()

    def _hunter(self) -> Hunter:
        self.epochs += 1
        explorer = Explorer(self.world, self.state, Random(f"{self.suite.project.seed} {self.epochs}"))
        return Hunter(explorer, self.suite.mutants, lambda number: struct.pack_into("i", self.running, 0, number))

    def _epoch(self, work: Callable[[Hunter, float], T], until: float) -> T | None:
        hunter, end = self._hunter(), min(monotonic() + EPOCH, until)
        hunter.mark(-1)
        known = self.world.names.statements
        try:
            result, self.state, names = forking.call(lambda: (work(hunter, end), hunter.state, list(known)), EPOCH + 6)
        except forking.Died:
            self.state.alive.discard(struct.unpack_from("i", self.running)[0])
            return None
        for name in names[len(known) :]:
            with contextlib.suppress(ImportError):
                self.world.names.imports(name)
        return result

    def _through(self, work: Callable[[Hunter, float], bool], until: float) -> None:
        deaths = 0
        while monotonic() < until and deaths < 4:
            until = min(until, monotonic() + EPOCH) if self.suite.project.is_interrupted() else until
            is_done = self._epoch(work, until)
            if is_done:
                return
            deaths += is_done is None

    def _while_gaining(self, work: Callable[[Hunter, float], int], until: float) -> bool:
        """`work` returns how many goals are open. Whether the gains ended before the time did."""
        start, last, when = self.state.runs, self.state.runs, monotonic()
        while monotonic() < until and not self.suite.project.is_interrupted():
            gains, left = self.state.gains, self._epoch(work, until)
            if self.state.gains > gains:
                last, when = self.state.runs, monotonic()
            patience = min(max(PATIENCE * (2 + (left or 0)), last - start), MOST_PATIENCE)
            if left == 0 or self.state.runs - last > patience or monotonic() - when > MOST_IDLE_SECONDS:
                return True
        return False

    def prepare(self, sources: Sequence[str], until: float) -> None:
        """Works out here what every fork would otherwise work out again, and runs the seeds and each entry."""
        catalog, reader = self.world.catalog, seeds.Reader(self.world.catalog)
        for key in [*catalog.classes, *(entry.member.key for entry in catalog.entries)][:600]:
            for parameter in catalog.signature(key) or []:
                parameter.shape.merged()
        self.state.pool["str"] = list(map(const, seeds.quotations(self.world.module)))
        programs = [program for source in sources for program in attempt(reader.programs, source) or []]
        gc.freeze()

        def sow(hunter: Hunter, end: float) -> bool:
            explorer, tries = hunter.explorer, hunter.state.tries
            while monotonic() < end and tries["seeds"] < len(programs) + len(catalog.entries):
                at = tries["seeds"]
                tries["seeds"] += 1
                if at < len(programs):
                    explorer.consider(programs[at])
                else:
                    list(explorer.fresh(catalog.entries[at - len(programs)], 6))
            return monotonic() < end

        self._through(sow, until)

    @staticmethod
    def _explore(hunter: Hunter, end: float) -> int:
        explorer, least = hunter.explorer, monotonic() + 0.3
        while monotonic() < end and (explorer.open_probes() or monotonic() < least):
            for _ in explorer.step():
                if monotonic() > end:
                    break
        return len(explorer.open_probes())

    @staticmethod
    def _fuzz(hunter: Hunter, end: float) -> int:
        survivors = hunter.patchable()
        while monotonic() < end and any(mutant.number in hunter.state.alive for mutant in survivors):
            hunter.step(survivors, end)
        return len(hunter.patchable())

    def _on_import(self, hunter: Hunter, end: float) -> bool:
        for number in sorted(hunter.state.alive & self.suite.needing_import):
            if monotonic() > end:
                return False
            hunter.on_import(self.suite.mutants[number])
        return True

    def _harvest(self, until: float) -> None:
        self._through(lambda hunter, end: hunter.choose(end), until)
        self._through(lambda hunter, end: hunter.sweep(end), until)

    def _steady(self) -> bool:
        """Drops what depends on the interpreter's surroundings. Whether there was any."""
        state, suite, is_changed = self.state, self.suite, False
        fresh = [expectation for expectation in state.chosen if expectation.program not in self.checked]
        self.checked.update(expectation.program for expectation in fresh)
        work = functools.partial(_unsteady, suite.project, suite.module, suite.private, self.path, fresh)
        varier = varying.Varier(suite.project, suite.private, work, 20 + 5 * suite.start_up, _faults)
        for description, failures in self._vary(varier) if fresh else []:
            for number, (expectation, failing) in enumerate(zip(fresh, failures or [])):
                if lost := {(number, fact) for fact in failing if fact == OUTCOME or fact in expectation.asserted}:
                    is_changed = True
                    where = varying.INTERPRETER if lost <= varier.constant else description
                    reason = Reason("environment_dependent", f"it fails {where}")
                    state.obstacles.setdefault(subject_of(expectation.program), reason)
                self._weaken(expectation, set(failing))
        return is_changed

    def _vary(self, varier: varying.Varier[T]) -> list[tuple[str, T | None]]:
        outcomes = varier.in_interpreters(OTHER_INTERPRETERS, self.until)
        if varier.called_for():
            # This process has imported the project, so another does the forking.
            until = max(self.until, monotonic() + LEAST_VARYING)
            with contextlib.suppress(forking.Died):
                others = functools.partial(_with_other_inputs, varier, until)
                outcomes[:0] = forking.call_afresh(others, until - monotonic() + varier.patience, dict(os.environ))
        return outcomes

    def _weaken(self, expectation: Expectation, failing: set[str]) -> None:
        state = self.state
        expectation.facts = [fact for fact in expectation.facts if fact not in failing]
        expectation.asserted = expectation.asserted - failing
        is_lost = OUTCOME in failing or not (expectation.asserted or expectation.raises)
        for number in [number for number, fact in expectation.kills.items() if is_lost or fact in failing]:
            del expectation.kills[number]
            state.alive.add(number)
            state.examined = {pair for pair in state.examined if pair[0] != number}
        if is_lost and expectation in state.chosen:
            state.chosen.remove(expectation)
            self._hunter().ban(expectation.program)

    def run(self, sources: Sequence[str]) -> tuple[list[Case], bool]:
        def share(fraction: float) -> float:
            return monotonic() + fraction * (end - monotonic())

        # Checking in other interpreters comes last, and may be needed twice.
        checking = 2 * OTHER_INTERPRETERS * (self.suite.project.launch + self.suite.start_up)
        end = self.until - min(checking, 0.3 * (self.until - monotonic()))
        self.prepare(sources, share(0.25))
        is_exhausted = self._while_gaining(self._explore, share(0.45))
        self._harvest(share(0.7))
        self._through(self._on_import, share(0.3))
        is_exhausted &= self._while_gaining(self._fuzz, share(0.6 if not is_exhausted else 0.85))
        if not is_exhausted:
            self._while_gaining(self._explore, share(0.4))
            self._harvest(share(0.5))
            self._while_gaining(self._fuzz, share(0.7))
        self._harvest(end)
        self._through(self._on_import, end)
        if self._steady() and monotonic() < self.until:
            self._harvest((monotonic() + self.until) / 2)
            self._steady()
        chosen = self.state.chosen or self._constants()
        return [case_of(expectation, self.world, "solver") for expectation in chosen], is_exhausted

    def _constants(self) -> list[Expectation]:
        """All that can be said of a module with nothing to call."""
        if self.suite.covered() or self.world.probes:
            return []
        names = [name for name in self.world.names.constants if not is_version_name(name.rpartition(".")[2])]
        programs = [program_of([Node("step", "result", (code(name),))]) for name in names]
        return [own for program in programs[:MOST_RECORDED] if (own := expectation_of(program, self.world))]


def _existing_tests(suite: Suite) -> list[str]:
    files = sorted(set(map(file_of, suite.baseline.tests_using(suite.module))))
    return [read_source(suite.project.root / file) for file in files[:10] if file.endswith(".py")]


def solve(suite: Suite, sources: Sequence[str], until: float) -> tuple[list[Case], bool]:
    """The cases that it finds, and whether more time would be wasted. Part of the time is left for judging them."""
    judging = min(2 + suite.start_up * (6 + 0.06 * len(suite.mutants)), 0.4 * (until - monotonic()))
    sources = [*sources, *seeds.examples(suite.module), *_existing_tests(suite)]
    with trial_files(suite.project, [""]) as (path,):

        def search(world: World) -> tuple[list[Case], bool, dict[str, Reason]]:
            entries = world.catalog.entries
            entries[:] = [entry for entry in entries if entry.member.subject not in suite.tested_elsewhere]
            own = Search(suite, world, path, until - judging)
            return (*own.run(sources), own.state.obstacles)

        cases, is_exhausted, obstacles = forking.call(
            lambda: in_world(suite.project, suite.module, suite.private, path, search), until - monotonic() + 120
        )
    suite.obstacles = {**obstacles, **suite.obstacles}
    return cases, is_exhausted


def record(suite: Suite, sources: Sequence[str], until: float) -> list[Case]:
    """The calls that a model wrote, each with what it is seen to do as its assertion."""

    def observe(world: World) -> list[Case]:
        state, reader = State(_covered_probes(suite, world), set()), seeds.Reader(world.catalog)
        cases: dict[object, Case] = {}
        explorer = Explorer(world, state, Random(suite.project.seed))
        for program in (program for source in sources for program in attempt(reader.programs, source) or []):
            run = explorer.consider(program)
            is_fit = run and run.grade == SOUND and run.features
            expectation = expectation_of(explorer.settler.observable(run), world) if run and is_fit else None
            if expectation:
                cases.setdefault(expectation.features, case_of(expectation, world, "repair"))
        return list(cases.values())[:MOST_RECORDED]

    with trial_files(suite.project, [""]) as (path,), contextlib.suppress(forking.Died):
        patience = min(max(until - monotonic(), 2), suite.project.test_timeout + 3 * suite.start_up)
        return forking.call(lambda: in_world(suite.project, suite.module, suite.private, path, observe), patience)
    return []
