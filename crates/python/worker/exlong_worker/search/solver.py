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

from ..execution import fork
from ..execution.candidates import trial_files
from ..execution.preloading import call_and_import, preload
from ..execution.session import Session, file_of, in_session, warm_up
from ..generate.case import Case
from ..portability import reruns
from ..portability.volatile_values import is_version_name
from ..project.private_values import PrivateValues
from ..project.scratch_copy import Project
from ..results import Reason
from ..source.module import Module, read_source
from ..source.syntax import first_line, functions_of, span
from . import seeds
from .coverage_search import Explorer, State, attempt
from .executor import CLEAN, CRASH, Executor, Instrumentation
from .expectations import OUTCOME, Expectation, differences, expectation_of
from .fixtures import host_file
from .mutant_search import MutantKiller
from .program import Node, code, const, program_of, script_of, subject_of
from .rendering import case_of
from .survey import Survey

if TYPE_CHECKING:
    from ..generate.suite import Suite

T = TypeVar("T")
BRANCHING = (ast.If, ast.For, ast.AsyncFor, ast.While)
EPOCH = 1.5
# A stage ends when this many runs for each open goal have gained nothing, or as many as its last gain took.
STALL_RUNS = 700
MAX_STALL_RUNS = 40_000
MAX_IDLE_SECONDS = 25
OTHER_INTERPRETERS = 2
RUNS_TO_COME = 30
MUCH_UNREACHED = 0.08
MAX_RECORDED = 12
MAX_EARLY_SEEDS = 30
MIN_RERUN_SECONDS = 5


def with_executor(suite: Suite, path: object, body: Callable[[Executor], T], until: float) -> T:
    """Inside pytest, so that the project's conftest has prepared whatever importing needs."""
    instrumentation = Instrumentation(suite.project, suite.module, suite.private)

    def work(session: Session) -> T:
        executor = Executor(instrumentation, session)
        Survey(executor).run(monotonic() + max((until - monotonic()) / 3, 2))
        return body(executor)

    return in_session(suite.project, [path], work)


def _covered_probes(suite: Suite, executor: Executor) -> set[int]:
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

    return {number for number, probe in enumerate(executor.probes) if is_covered(probe.line, probe.kind)}


def _has_fixtures(suite: Suite) -> bool:
    return not (suite.baseline.is_unittest or suite.project.manage_py)


def _failing(expectation: Expectation, executor: Executor) -> list[str]:
    program, expectation.seconds = expectation.program, 0.1
    # This names the libraries that the test mentions.
    texts = [script_of(program).text, *expectation.facts, expectation.raises, expectation.warns]
    executor.names.prelude("\n".join(texts))
    # A side effect is left to the checks that follow, which can name it.
    return differences(expectation, executor)


def _unportable_facts(
    project: Project,
    module: Module,
    private: PrivateValues,
    path: object,
    statements: dict[str, str],
    is_always_hosted: bool,
    chosen: list[Expectation],
) -> list[list[str]] | None:
    """For each expectation, the facts that do not hold in this environment."""
    instrumentation = Instrumentation(project, module, private)

    def check(session: Session) -> list[list[str]] | None:
        try:
            executor = Executor(instrumentation, session)
        except (Exception, SystemExit):
            return None
        executor.names.adopt(statements)
        executor.host.is_always_needed = is_always_hosted
        return [_failing(expectation, executor) for expectation in chosen]

    return in_session(project, [path], check)


def _faults(failures: list[list[str]]) -> set[Hashable]:
    return {(number, fact) for number, facts in enumerate(failures) for fact in facts}


def _with_other_inputs(rerunner: reruns.Rerunner[T], until: float) -> list[tuple[str, T | None]]:
    warm_up()
    preload(rerunner.project)
    return rerunner.with_other_inputs(until)


class Search:
    def __init__(self, suite: Suite, executor: Executor, path: object, until: float) -> None:
        self.suite, self.executor, self.path, self.until = suite, executor, path, until
        self.state = State(_covered_probes(suite, executor), {m.number for m in suite.mutants} - suite.killers.keys())
        self.running = mmap.mmap(-1, 4)
        self.epochs = len(suite.cases) * 1000
        self.checked: set[Node] = set()

    def _killer(self) -> MutantKiller:
        self.epochs += 1
        explorer = Explorer(self.executor, self.state, Random(f"{self.suite.project.seed} {self.epochs}"))
        return MutantKiller(explorer, self.suite.mutants, lambda number: struct.pack_into("i", self.running, 0, number))

    def _epoch(self, work: Callable[[MutantKiller, float], T], until: float) -> T | None:
        # A fork begins with an application's caches cold.
        length = EPOCH * (3 if self.executor.host.items else 1)
        killer, end = self._killer(), min(monotonic() + length, until)
        killer.mark(-1)
        known, catalog = self.executor.names.statements, self.executor.catalog
        try:
            result, self.state, names, analysed = call_and_import(
                self.suite.project,
                lambda: (work(killer, end), killer.state, known, list(catalog.usages)),
                length + 6,
            )
        except fork.Died:
            self.state.alive.discard(struct.unpack_from("i", self.running)[0])
            return None
        self.executor.names.adopt(names)
        for module in analysed:
            catalog.usage(module)
        return result

    def _until_done(self, work: Callable[[MutantKiller, float], bool], until: float) -> None:
        deaths = 0
        while monotonic() < until and deaths < 4:
            until = min(until, monotonic() + EPOCH) if self.suite.project.is_interrupted() else until
            is_done = self._epoch(work, until)
            if is_done:
                return
            deaths += is_done is None

    def _while_gaining(self, work: Callable[[MutantKiller, float], int], until: float, patience: float = 1) -> bool:
        """`work` returns how many goals are open. Whether the gains ended before the time did.

        It makes way for the next stage if it has gained nothing for the share `patience` of its time.
        """
        pause = max(patience * (until - monotonic()), EPOCH)
        start, last, when = self.state.runs, self.state.runs, monotonic()
        while monotonic() < until and not self.suite.project.is_interrupted():
            gains, left = self.state.gains, self._epoch(work, until)
            if self.state.gains > gains:
                last, when = self.state.runs, monotonic()
            stall = min(max(STALL_RUNS * (2 + (left or 0)), last - start), MAX_STALL_RUNS)
            if left == 0 or self.state.runs - last > stall or monotonic() - when > MAX_IDLE_SECONDS:
                return True
            if monotonic() - when > pause:
                break
        return False

    def prepare(self, sources: Sequence[str], until: float) -> None:
        """Works out here what every fork would otherwise work out again, and runs the seeds and each entry."""
        catalog, reader = self.executor.catalog, seeds.SeedReader(self.executor.catalog)
        for key in [key for entry in catalog.entries for key in (entry.receiver, entry.member.key)][:600]:
            for parameter in catalog.signature(key) or []:
                parameter.shape.merged()
        self.state.pool["str"] = list(
            map(const, [*seeds.quotations(self.executor.module), *self.executor.host.words()])
        )
        catalog.written.update(self.executor.host.words())
        programs = [program for source in sources for program in attempt(reader.programs, source) or []]
        # One of them may need what another gives.
        plain = [*catalog.prerequisites, *(entry for entry in catalog.entries if entry.member.layout)]
        tasks: list[Callable[[Explorer], object]] = [
            *(functools.partial(Explorer.consider, program=program) for program in programs[:MAX_EARLY_SEEDS]),
            *(functools.partial(Explorer.enter_plainly, entry=entry) for entry in plain),
            *(functools.partial(Explorer.consider, program=program) for program in programs[MAX_EARLY_SEEDS:]),
            *(functools.partial(Explorer.sample, entry=entry) for entry in catalog.entries),
        ]
        gc.freeze()

        def run_seeds(killer: MutantKiller, end: float) -> bool:
            tries = killer.state.tries
            while monotonic() < end and tries["seeds"] < len(tasks):
                tries["seeds"] += 1
                tasks[tries["seeds"] - 1](killer.explorer)
            return monotonic() < end

        self._until_done(run_seeds, until)

    @staticmethod
    def _explore(killer: MutantKiller, end: float) -> int:
        explorer, least = killer.explorer, monotonic() + 0.3
        while monotonic() < end and (explorer.open_probes() or monotonic() < least):
            for _ in explorer.step():
                if monotonic() > end:
                    break
        return len(explorer.open_probes())

    @staticmethod
    def _fuzz(killer: MutantKiller, end: float) -> int:
        survivors = killer.patchable()
        while monotonic() < end and any(mutant.number in killer.state.alive for mutant in survivors):
            killer.step(survivors, end)
        return len(killer.patchable())

    def _on_import(self, killer: MutantKiller, end: float) -> bool:
        # Fixtures would go on using the module that they imported. The last checks try these mutants.
        for number in sorted(killer.state.alive & self.suite.needing_import) if not self._is_hosted() else []:
            if monotonic() > end:
                return False
            killer.on_import(self.suite.mutants[number])
        return True

    def _is_hosted(self) -> bool:
        scripts = (script_of(own.program) for own in self.state.chosen)
        return any(script.marks or self.executor.host.used_by(script) for script in scripts)

    def setbacks(self, is_exhausted: bool) -> dict[str, Reason]:
        """For each function, what stands in the way of covering the rest of it."""
        state, probes, found = self.state, self.executor.probes, {}
        unusable = [
            f"; `{name}` cannot be used, since it {why}" for name, why in self.executor.catalog.unusable.items()
        ]
        for name, function in functions_of(self.suite.module.tree):
            own = [number for number, probe in enumerate(probes) if probe.line in span(function)]
            reached = [(probes[n].line, state.archive[n].fault) for n in own if n in state.archive]
            line, fault = next((pair for pair in reached if pair[1]), (0, ""))
            if name in state.setbacks:
                reason = state.setbacks[name]
            elif fault:
                reason = Reason("test_error", f"every call found that runs line {line} {fault}")
            elif not is_exhausted:
                reason = Reason("no_time", "the time ran out before an input was found")
            else:
                reason = (
                    Reason("no_test_found", "no input was found")
                    if reached
                    else Reason("no_entry", "no call leads to it")
                )
            found[name] = reason._replace(text=reason.text + "".join(unusable[: reason.code != "no_time"]))
        return found

    def _select_tests(self, until: float) -> None:
        self._until_done(lambda killer, end: killer.choose(end), until)
        self._until_done(lambda killer, end: killer.choose_answers(end), (monotonic() + until) / 2)
        self._until_done(lambda killer, end: killer.try_known_programs(end), until)

    def _drop_unportable(self) -> bool:
        """Drops what depends on the environment. Whether there was any."""
        state, suite, is_changed = self.state, self.suite, False
        fresh = [expectation for expectation in state.chosen if expectation.program not in self.checked]
        self.checked.update(expectation.program for expectation in fresh)
        learnt = self.executor.names.statements, self.executor.host.is_always_needed
        work = functools.partial(
            _unportable_facts, suite.project, suite.module, suite.private, self.path, *learnt, fresh
        )
        rerunner = reruns.Rerunner(suite.project, suite.private, work, 20 + 5 * suite.start_up, _faults)
        for description, failures in self._rerun(rerunner) if fresh else []:
            for number, (expectation, failing) in enumerate(zip(fresh, failures or [])):
                if lost := {(number, fact) for fact in failing if fact == OUTCOME or fact in expectation.asserted}:
                    is_changed = True
                    where = reruns.INTERPRETER if lost <= rerunner.constant else description
                    reason = Reason("environment_dependent", f"it fails {where}")
                    state.rejections.setdefault(subject_of(expectation.program), reason)
                self._weaken(expectation, set(failing))
        return is_changed

    def _rerun(self, rerunner: reruns.Rerunner[T]) -> list[tuple[str, T | None]]:
        outcomes = rerunner.in_interpreters(1 if self._is_hosted() else OTHER_INTERPRETERS, self.until)
        # An application starts too slowly to be run in each of these twice, and the last checks must.
        if rerunner.variants() and not self._is_hosted():
            # This process has imported the project, so another does the forking.
            until = max(self.until, monotonic() + MIN_RERUN_SECONDS)
            with contextlib.suppress(fork.Died):
                others = functools.partial(_with_other_inputs, rerunner, until)
                seconds = until - monotonic() + rerunner.timeout
                outcomes[:0] = fork.call_in_new_interpreter(others, seconds, dict(os.environ))
        return outcomes

    def _weaken(self, expectation: Expectation, failing: set[str]) -> None:
        state = self.state
        expectation.facts = [fact for fact in expectation.facts if fact not in failing]
        expectation.asserted = expectation.asserted - failing
        if failing and not expectation.asserted:
            # Another fact about the result may hold everywhere.
            result = expectation.program.kids[-1].head
            values = [own for own in expectation.facts if result and own.startswith(result) and " == " in own]
            expectation.asserted = set(values[:2])
        is_lost = OUTCOME in failing or not (expectation.asserted or expectation.raises)
        for number in [number for number, fact in expectation.kills.items() if is_lost or fact in failing]:
            del expectation.kills[number]
            state.alive.add(number)
            state.examined = {pair for pair in state.examined if pair[0] != number}
        if is_lost and expectation in state.chosen:
            state.chosen.remove(expectation)
            self._killer().ban(expectation.program)

    def _unreached_share(self) -> float:
        reached = {*self.state.covered, *(own for own, item in self.state.archive.items() if item.grade < CRASH)}
        goals = [number for number, probe in enumerate(self.executor.probes) if probe.kind != "condition"]
        return sum(number not in reached for number in goals) / max(len(goals), 1)

    def _time_to_check(self) -> float:
        """A test that sets an application up is slow, and each is yet to run many times."""
        seconds = [own.seconds for own in self.state.chosen] or [0.0]
        return sum(seconds) * (RUNS_TO_COME + 3 * len(self.suite.mutants) / len(seconds))

    def run(self, sources: Sequence[str]) -> tuple[list[Case], bool]:
        def share(fraction: float) -> float:
            return monotonic() + fraction * (end() - monotonic())

        def end() -> float:
            return latest - min(self._time_to_check(), 0.3 * (latest - start))

        # Checking in other interpreters comes last, and may be needed twice.
        checking = (2 + OTHER_INTERPRETERS) * (self.suite.project.launch + self.suite.start_up)
        checking += self.suite.varying / 2
        start, latest = monotonic(), self.until - min(checking, 0.2 * (self.until - monotonic()))
        self.prepare(sources, share(0.35))
        is_exhausted = self._while_gaining(self._explore, share(0.5), 0.4)
        # Mutants count only in code that is covered.
        if not is_exhausted and self._unreached_share() > MUCH_UNREACHED:
            is_exhausted = self._while_gaining(self._explore, share(0.45), 0.7)
        self._select_tests(share(0.7))
        self._until_done(self._on_import, share(0.3))
        is_exhausted &= self._while_gaining(self._fuzz, share(0.6 if not is_exhausted else 0.85))
        while not is_exhausted and end() > monotonic() + 2 * EPOCH and not self.suite.project.is_interrupted():
            is_exhausted = self._while_gaining(self._explore, share(0.4))
            self._select_tests(share(0.5))
            is_exhausted &= self._while_gaining(self._fuzz, share(0.6))
        # What was reached must become a test, even if that leaves it less plain.
        hurried = max(end(), monotonic() + 0.1 * (latest - start))
        self._until_done(lambda killer, until: killer.choose(until, EPOCH / 3), hurried)
        self._select_tests(end())
        self._until_done(self._on_import, end())
        self.until -= min(self._time_to_check() / 2, 0.2 * (latest - start))
        if self._drop_unportable() and monotonic() < self.until:
            self._select_tests((monotonic() + self.until) / 2)
            self._drop_unportable()
        chosen = self.state.chosen or self._constants()
        variation = self._killer().explorer.variation
        return [
            case_of(expectation, variation, "solver", _has_fixtures(self.suite)) for expectation in chosen
        ], is_exhausted

    def _constants(self) -> list[Expectation]:
        """All that can be said of a module with nothing to call."""
        if self.suite.covered() or self.executor.probes:
            return []
        names = [name for name in self.executor.names.constants if not is_version_name(name.rpartition(".")[2])]
        programs = [program_of([Node("step", "result", (code(name),))]) for name in names]
        return [own for program in programs[:MAX_RECORDED] if (own := expectation_of(program, self.executor))]


def _existing_tests(suite: Suite) -> list[str]:
    files = sorted(set(map(file_of, suite.baseline.tests_using(suite.module))))
    return [read_source(suite.project.root / file) for file in files[:10] if file.endswith(".py")]


def solve(suite: Suite, sources: Sequence[str], until: float) -> tuple[list[Case], bool]:
    """The cases that it finds, and whether more time would be wasted. Part of the time is left for checking them."""
    checking = min(2 + suite.start_up * (6 + 0.06 * len(suite.mutants)), 0.25 * (until - monotonic()))
    sources = [*sources, *seeds.examples(suite.module), *_existing_tests(suite)]
    with trial_files(suite.project, [host_file(suite.project)]) as (path,):

        def search(executor: Executor) -> tuple[list[Case], bool, dict[str, Reason], dict[str, Reason], dict[str, str]]:
            entries = executor.catalog.entries
            entries[:] = [entry for entry in entries if entry.member.subject not in suite.tested_elsewhere]
            own = Search(suite, executor, path, until - checking)
            cases, is_exhausted = own.run(sources)
            kinds = {name: kind.__name__ for name, kind in executor.catalog.fixtures.items()}
            return cases, is_exhausted, own.state.rejections, own.setbacks(is_exhausted), kinds

        cases, is_exhausted, rejections, suite.setbacks, kinds = fork.call(
            lambda: with_executor(suite, path, search, until), until - monotonic() + 120
        )
    suite.rejections = {**rejections, **suite.rejections}
    for name in kinds.keys() & suite.baseline.fixtures.keys():
        suite.baseline.fixtures[name].kind = kinds[name]
    return cases, is_exhausted


def record(suite: Suite, sources: Sequence[str], until: float) -> list[Case]:
    """The calls that a model wrote, each with what it is seen to do as its assertion."""

    def observe(executor: Executor) -> list[Case]:
        state, reader = State(_covered_probes(suite, executor), set()), seeds.SeedReader(executor.catalog)
        cases: dict[object, Case] = {}
        explorer = Explorer(executor, state, Random(suite.project.seed))
        for program in (program for source in sources for program in attempt(reader.programs, source) or []):
            run = explorer.consider(program)
            is_fit = run and run.grade == CLEAN and run.features and explorer.is_sensible(run)
            expectation = expectation_of(explorer.completer.observable(run), executor) if run and is_fit else None
            if expectation:
                cases.setdefault(
                    expectation.features, case_of(expectation, explorer.variation, "repair", _has_fixtures(suite))
                )
        return list(cases.values())[:MAX_RECORDED]

    with trial_files(suite.project, [host_file(suite.project)]) as (path,), contextlib.suppress(fork.Died):
        timeout = min(max(until - monotonic(), 2), suite.project.test_timeout + 3 * suite.start_up)
        return fork.call(lambda: with_executor(suite, path, observe, until), timeout)
    return []
