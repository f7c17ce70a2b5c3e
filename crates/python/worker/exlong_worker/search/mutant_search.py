"""Chooses the programs that become tests, and looks for inputs and assertions that kill mutants."""

from __future__ import annotations

import ast
import heapq
import math
import re
from collections.abc import Hashable, Sequence
from time import monotonic
from typing import Callable, TypeVar

from ..execution import fork
from ..mutation.mutants import Mutant
from ..results import Reason
from ..source.syntax import DEFINITIONS, first_line, functions_of, span, words_in
from .coverage_search import Archived, Explorer, Focus, attempt
from .executor import CLEAN, CRASH, INVALID, TIMEOUT, Run
from .expectations import (
    OUTCOME,
    Expectation,
    Outcome,
    difference,
    effects_of,
    expectation_of,
    holds,
    observe_once,
    outcome_of,
)
from .preconditions import changes_nothing, empty_results, prepared
from .program import Node, script_of, subject_of
from .realism import builds_by_hand, has_negative_count, is_beside_the_point, is_private_method, oddities
from .shrinking import cost_of, shrunk, with_spies
from .variables import with_named_coroutines, with_named_steps

T = TypeVar("T")
MAX_FROM_ARCHIVE = 25
MAX_AT_ONCE = 3
MAX_WORDED = 16
MAX_ASSERTIONS = 6
MAX_TAKEN_OVER = 25
# After so many inputs that kill a mutant and make no sense, none is likely to.
MAX_CONTRIVED = 4
# A test is kept for ever, so its shrinking may outlast the fork's time by this many seconds.
GRACE = 1.5
WEAK = Reason(
    "weak_assertion", "a test could check no more than a type or its own stub, or nothing that stays the same"
)
NEGATIVE = Reason("no_test_found", "only a negative count, which the code does not expect, leads there")


def _ends_alike(run: Run, model: Run) -> bool:
    """A plainer program must not fail, be refused or give nothing where the first one did not."""
    own, other = outcome_of(run), outcome_of(model)
    is_emptied = own.subject == other.subject and own.is_empty and not other.is_empty and run.result is not False
    is_worse = is_emptied or (run.error and not model.error)
    return not is_worse and (own.status and own.status[1]) == (other.status and other.status[1])


class MutantKiller:
    def __init__(self, explorer: Explorer, mutants: Sequence[Mutant], mark: Callable[[int], None]) -> None:
        """`mark` is told which mutant is running, or -1, in case it takes the process down."""
        self.explorer, self.executor, self.state = explorer, explorer.executor, explorer.state
        self.mutants, self.mark = mutants, mark
        self.functions = [(own.name, span(own)) for _, own in functions_of(self.executor.module.tree)]
        probes = reversed(list(enumerate(self.executor.probes)))
        self.statements = {probe.line: number for number, probe in probes if probe.kind == "statement"}

    def probe_of(self, mutant: Mutant) -> int | None:
        return self.statements.get(mutant.statement) if mutant.owners else None

    def _is_plain(self, program: Node, grade: int, then: Callable[[Run], object] | None = None) -> Run | None:
        run = self.executor.run(program, then, timeout=TIMEOUT / 3)
        is_whole = not run.error or run.step == len(program.kids) - 1
        is_plain = run.grade <= grade and is_whole and not run.changed and program not in self.state.banned
        return run if is_plain and self.explorer.is_sensible(run) else None

    def _observed(self, program: Node) -> Expectation | None:
        for option in dict.fromkeys([program, with_spies(program, self.explorer.variation)]):
            run = self.executor.run(with_named_steps(option, self.executor))
            run.program = with_named_coroutines(run)
            if run.grade < CRASH and (own := expectation_of(self.explorer.completer.observable(run), self.executor)):
                return own
        return None

    def _prepared(self, expectation: Expectation, keeps: Callable[[Run], bool], until: float) -> Expectation:
        """If its action finds or changes nothing, the same with a set-up after which it does."""
        empty, variation = empty_results(expectation), self.explorer.variation
        if not (empty or changes_nothing(expectation)):
            return expectation

        def is_better(program: Node) -> bool:
            found: list[bool] = []
            run = self._is_plain(
                program, CLEAN, lambda run: found.extend(not holds(own, run, self.executor) for own in empty)
            )
            if (
                not run
                or not keeps(run)
                or outcome_of(run).status != (expectation.outcome and expectation.outcome.status)
            ):
                return False
            return not run.error and any(found) if empty else bool(effects_of(run, self.executor))

        for program in attempt(lambda: list(prepared(self.executor.run(expectation.program), variation))) or []:
            if monotonic() < until and is_better(program):
                program = shrunk(program, is_better, variation, until + GRACE)
                if oddities(program, variation) <= oddities(expectation.program, variation):
                    return self._observed(program) or expectation
        return expectation

    def _adopt(self, program: Node, keeps: Callable[[Run], bool] | None = None, until: float = 0) -> Expectation | None:
        """With `keeps` it may be given more set-up, as long as that holds."""
        if builds_by_hand(program, self.executor.catalog):
            self.ban(program)
            return None
        expectation = self._observed(program)
        is_senseless = expectation and not expectation.raises and has_negative_count(program, self.explorer.variation)
        if not expectation or is_senseless:
            self.state.setbacks.setdefault(subject_of(program), NEGATIVE if is_senseless else WEAK)
            self.ban(program)
            return None
        self.state.chosen.append(self._prepared(expectation, keeps, until) if keeps else expectation)
        return self.state.chosen[-1]

    def ban(self, program: Node) -> None:
        state = self.state
        state.banned.add(program)
        state.archive = {feature: item for feature, item in state.archive.items() if item.program != program}

    def choose(self, until: float, patience: float = math.inf) -> bool:
        """Adds tests until all that the archive covers is covered. Whether it got that far.

        `patience` is the most seconds that making one of them plainer may take.
        """
        state = self.state
        goals = {n for n, probe in enumerate(self.executor.probes) if probe.kind != "condition"} - state.covered
        # A module of constants and patterns has no probes, but needs a test to be imported.
        usable = {feature for feature, item in state.archive.items() if item.grade < CRASH}
        wanted = {feature for feature in usable if feature in goals or not self.executor.probes}
        wanted.difference_update(*(expectation.own_features for expectation in state.chosen))
        if not self.executor.probes:
            taken = [own.program for own in state.chosen]
            untried = (own for own in wanted if not state.tries["chosen", own])
            wanted = {own for own in untried if state.archive[own].program not in taken}
        odd: dict[Archived, bool] = {}
        while wanted and monotonic() < until:
            archived = dict.fromkeys(state.archive[own] for own in sorted(wanted, key=str) if own in state.archive)
            if not archived:
                break
            # What is contrived comes last, for the lines that nothing else reaches.
            odd.update(
                {own: bool(oddities(own.program, self.explorer.variation)) for own in archived if own not in odd}
            )
            best = min(
                archived,
                key=lambda own: (own.grade, odd[own], (own.cost + 100) / len(own.own_features & wanted) ** 0.5),
            )
            required = best.own_features & wanted & goals
            adopted = self._adopt_plainest(best, required, until, patience)
            if adopted is None:
                return False
            wanted -= best.own_features if adopted else {feature for feature in wanted if feature not in state.archive}
            state.tries.update(("chosen", feature) for feature in best.own_features if not required)
        return monotonic() < until

    def _adopt_plainest(
        self, item: Archived, required: frozenset[Hashable], until: float, patience: float
    ) -> bool | None:
        """Whether its features are seen to, or `None` if the next fork should go on with it."""
        model, variation = self.executor.run(item.program), self.explorer.variation

        def keeps(run: Run | None) -> bool:
            return bool(run and required <= run.own_features and _ends_alike(run, model))

        def is_kept(program: Node) -> bool:
            return keeps(self._is_plain(program, item.grade))

        end, draft = min(until + GRACE, monotonic() + patience), self.state.drafts.get(item.program, item.program)
        program = self.state.drafts[item.program] = shrunk(draft, is_kept, variation, end) if required else draft
        if monotonic() > end and patience == math.inf and program != draft:
            return None
        # With no time to make its test sensible, an application's line is better left.
        if monotonic() > end and self.executor.catalog.fixtures and oddities(program, variation):
            return True
        end = monotonic() + min(GRACE, patience)
        if self._adopt(program, keeps, end):
            return True
        if program != item.program:
            # Shrinking took away what there was to see.
            program = shrunk(
                item.program, lambda own: is_kept(own) and bool(self._observed(own)), variation, end + GRACE
            )
            if self._adopt(program):
                return True
        self.ban(item.program)
        return False

    def choose_answers(self, until: float) -> bool:
        """Adds a test for each kind of answer that a route gives, if its declaration has living mutants."""
        state, waiting = self.state, []
        lines = {own.member.key: own.member.line for own in self.executor.catalog.entries if own.member.layout}
        spans = {
            first_line(own): span(own) for own in ast.walk(self.executor.module.tree) if isinstance(own, DEFINITIONS)
        }
        for outcome, item in state.archive.items():
            if isinstance(outcome, Outcome) and outcome.status and item.grade == CLEAN:
                place = spans.get(lines.get(outcome.key, 0), range(0))
                hopes = {n for n in state.alive if not self.mutants[n].owners and self.mutants[n].line in place}
                is_guard = isinstance(code := outcome.status[0], tuple) and code[0] in (302, 303, 401, 403)
                if hopes and (outcome.status[1] == "success" or is_guard):
                    waiting.append((outcome.status[1] != "success", outcome, item.program, hopes))
        for is_guard, outcome, program, hopes in sorted(waiting, key=lambda own: own[0]):
            size = -1 if is_guard else None
            # One refusal shows that a view is guarded, whatever the method.
            alike = (own for own in state.chosen if own.outcome and own.outcome[:size] == outcome[:size])
            known = next(alike, None)
            if monotonic() > until:
                return False
            if not known and not state.tries["answer", outcome]:
                state.tries["answer", outcome] += 1

                def keeps(run: Run | None, outcome: Outcome = outcome) -> bool:
                    return bool(run and outcome_of(run) == outcome)

                variation = self.explorer.variation
                program = shrunk(program, lambda own: keeps(self._is_plain(own, CLEAN)), variation, until + GRACE)
                known = None if oddities(program, variation) else self._adopt(program, keeps, monotonic() + GRACE)
            if known:
                known.hopes = hopes
        return True

    def _mutated(self, mutant: Mutant, work: Callable[[], T]) -> T:
        self.mark(mutant.number)
        with self.executor.patcher.applied(mutant):
            result = work()
        self.mark(-1)
        return result

    def _difference_under(self, mutant: Mutant, expectation: Expectation) -> str | None:
        return self._mutated(mutant, lambda: difference(expectation, self.executor))

    def _record_kill(self, mutant: Mutant, expectation: Expectation, fact: str) -> None:
        expectation.kills[mutant.number] = fact
        expectation.asserted |= {fact} - {OUTCOME}
        self.state.alive.discard(mutant.number)

    def patchable(self) -> list[Mutant]:
        """The living mutants that some program reaches."""
        archive = self.state.archive
        reached = [self.mutants[n] for n in sorted(self.state.alive) if self.probe_of(self.mutants[n]) in archive]
        return [m for m in reached if archive[self.probe_of(m)].grade < CRASH and self.executor.patcher.swaps_for(m)]

    def _is_new(self, mutant: Mutant, program: Node) -> bool:
        pair = (mutant.number, hash(program))
        is_new = pair not in self.state.examined
        self.state.examined.add(pair)
        return is_new and mutant.number in self.state.alive

    def _belongs(self, fact: str, mutant: Mutant, expectation: Expectation) -> bool:
        """Not if it is about the set-up, or about an attribute that the action merely reads."""
        names = "|".join(self._names_of(mutant))
        # Elsewhere only the mutated property is passed over, since that an attribute stays as it was can be the point.
        attribute = r"^\w+\.(\w+) " if self.executor.catalog.fixtures else rf"\.({names})\b"
        is_read = fact in expectation.unchanged and re.search(attribute, fact)
        return self.probe_of(mutant) in expectation.own_features and not is_read

    def _names_of(self, mutant: Mutant) -> list[str]:
        """Of the functions that it is in."""
        return [name for name, lines in self.functions if mutant.line in lines]

    def _try_chosen(self, mutant: Mutant, chosen: Sequence[Expectation]) -> None:
        """An assertion that a test has anyway is better than one more."""
        probe, spare = self.probe_of(mutant), []
        for expectation in chosen:
            # What a fixture runs is no feature of the test.
            is_built = "__init__" in self._names_of(mutant) and self.executor.host.used_by(
                script_of(expectation.program)
            )
            is_worth = (probe in expectation.features or is_built) and self._is_new(mutant, expectation.program)
            fact = self._difference_under(mutant, expectation) if is_worth else None
            if fact == OUTCOME or fact in expectation.asserted:
                return self._record_kill(mutant, expectation, fact or "")
            has_room = len(expectation.asserted) < MAX_ASSERTIONS or subject_of(expectation.program).endswith(
                "__init__"
            )
            spare += [(expectation, fact)] if fact and has_room and self._belongs(fact, mutant, expectation) else []
        if spare:
            self._record_kill(mutant, *min(spare, key=lambda pair: len(pair[0].asserted)))

    def try_known_programs(self, until: float) -> bool:
        """Tries what is at hand on each mutant. Whether it got through them all."""
        for mutant in self.patchable():
            self._try_chosen(mutant, self.state.chosen)
            if monotonic() > until:
                return False
        archived = [item for item in self.explorer.archived() if item.grade == CLEAN]
        for mutant in self.patchable():
            reaching = (item for item in archived if self.probe_of(mutant) in item.features)
            for item in heapq.nsmallest(MAX_FROM_ARCHIVE, reaching, key=lambda item: item.cost):
                if self._is_new(mutant, item.program):
                    self._try_program([mutant], item.program, until)
            for expectation in [own for own in self.state.chosen if self.probe_of(mutant) in own.own_features][:2]:
                self._try_sequels(mutant, expectation.program, until)
            if monotonic() > until:
                return False
        return True

    def _try_sequels(self, mutant: Mutant, program: Node, until: float) -> None:
        """What a request stores shows only in the next one."""
        if self._is_new(mutant, Node("sequels", None, (program,))):
            for sequel in attempt(self.explorer.variation.sequences.sequels, program) or []:
                if mutant.number in self.state.alive:
                    self._try_program([mutant], sequel, until + GRACE)

    def _differs(self, mutant: Mutant, run: Run, facts: list[str]) -> bool:
        other, other_facts = self._mutated(mutant, lambda: observe_once(run.program, self.executor, 0.05))
        ends_otherwise = other.grade == INVALID or type(other.error) is not type(run.error)
        if ends_otherwise or (run.warning and not other.warning):
            return True
        # A new id or the time differs with no mutant too.
        lost = set(facts) - set(other_facts)
        return bool(lost and (not run.fixtures or lost.intersection(observe_once(run.program, self.executor, 0.05)[1])))

    def _try_program(self, mutants: Sequence[Mutant], program: Node, until: float) -> None:
        run, facts = observe_once(program, self.executor, 0.05)
        for mutant in mutants if run.grade == CLEAN else []:
            is_worth = (
                mutant.number in self.state.alive and self.state.tries["contrived", mutant.number] < MAX_CONTRIVED
            )
            if is_worth and self._differs(mutant, run, facts):
                self._adopt_killer(mutant, program, until)

    def _adopt_killer(self, mutant: Mutant, program: Node, until: float) -> None:
        """A test that is there only for a mutant must be one that a person might have written."""
        probe, variation = self.probe_of(mutant), self.explorer.variation

        def keeps(candidate: Node) -> bool:
            run = self._is_plain(candidate, CLEAN)
            reaches = bool(run and (probe in run.features or run.fixtures and "__init__" in self._names_of(mutant)))
            return reaches and self._differs(mutant, *observe_once(candidate, self.executor, 0.05))

        expectation = expectation_of(program, self.executor)
        if not expectation or not self._difference_under(mutant, expectation) or not self._is_plain(program, CLEAN):
            return
        program = shrunk(program, keeps, variation, min(until, monotonic()) + 2 * GRACE)
        # An action that runs none of the code is there only to make a test of its set-up.
        is_idle = not self.executor.run(program).own_features or is_beside_the_point(program, self.executor.catalog)
        is_contrived = is_idle or oddities(program, variation) or is_private_method(program)
        expectation = None if is_contrived else self._observed(program)
        fact = self._difference_under(mutant, expectation) if expectation else None
        # If it is the set-up that breaks, the action has no part in it.
        is_early = expectation and probe not in expectation.own_features and self.executor.catalog.fixtures
        fact = None if fact == OUTCOME and is_early else fact
        if (
            not expectation
            or not fact
            or (fact in expectation.unchanged and not self._belongs(fact, mutant, expectation))
        ):
            self.state.tries["mutant", mutant.number] += 3
            self.state.tries["contrived", mutant.number] += 1
            return
        self.state.chosen.append(expectation)
        self._record_kill(mutant, expectation, fact)
        self.state.gains += 1
        for other in self.patchable():
            self._try_chosen(other, [expectation])
        for old in self.state.chosen[:-1]:
            self._take_over(expectation, old)

    def _take_over(self, new: Expectation, old: Expectation) -> None:
        """Of two tests that take one path with other values, one is enough if it can kill the mutants of both."""
        is_alike = new.outcome == old.outcome and old.own_features <= new.own_features
        if not is_alike or old.hopes or len(old.kills) > MAX_TAKEN_OVER:
            return
        facts: dict[int, str] = {}
        for mutant in (self.mutants[number] for number in old.kills):
            fact = self._difference_under(mutant, new) if self.executor.patcher.swaps_for(mutant) else None
            if not fact or len({*new.asserted, *facts.values(), fact} - {OUTCOME}) > MAX_ASSERTIONS:
                return
            facts[mutant.number] = fact
        self.state.chosen.remove(old)
        for number, fact in facts.items():
            self._record_kill(self.mutants[number], new, fact)

    def step(self, survivors: Sequence[Mutant], until: float) -> None:
        """One round of variations around a survivor, each tried on it and on others that it reaches."""
        random, tries = self.explorer.random, self.state.tries
        survivors = [mutant for mutant in survivors if mutant.number in self.state.alive]
        if not survivors:
            return
        mutant = random.choices(survivors, [1 / (1 + tries["mutant", own.number]) ** 2 for own in survivors])[0]
        tries["mutant", mutant.number] += 1
        for run in self.explorer.around(self.probe_of(mutant) or 0, self._focus(mutant)):
            reached = [own for own in survivors if self.probe_of(own) in run.features]
            if run.grade == CLEAN and reached:
                others = random.sample(reached, min(len(reached), MAX_AT_ONCE - 1))
                self._try_program([mutant] * (mutant in reached) + others, run.program, until)
            if mutant.number not in self.state.alive or monotonic() > until:
                return

    def _focus(self, mutant: Mutant) -> Focus:
        value = getattr(mutant.original, "value", None)
        words = {*words_in(mutant.original), *re.findall(r"\w+", self.executor.module.lines[mutant.line - 1])}
        text = value if isinstance(value, str) and len(value) < 30 else ""
        return Focus((mutant.statement, mutant.line), tuple(sorted(words)), text)

    def _programs_using(self, mutant: Mutant, archived: Sequence[Archived]) -> list[Node]:
        """Programs that use a string of a table, or the module-level value that the mutant is in."""
        explorer, text = self.explorer, self._focus(mutant).text
        parents = explorer.random.choices(archived, k=MAX_WORDED) if text and archived else []
        runs = [explorer.consider(attempt(explorer.variation.with_word, item.program, text)) for item in parents]
        variable = self.executor.module.lines[mutant.statement - 1].partition("=")[0].partition(":")[0].strip()
        entries = [entry for entry in self.executor.catalog.entries if entry.member.subject == variable]
        for entry in entries * (MAX_WORDED // len(entries) + 1) if entries else []:
            runs.append(explorer.consider(attempt(explorer.variation.fresh, entry)))
        clean = [run for run in runs if run and run.grade == CLEAN and not run.changed]
        return [run.program for run in clean if explorer.is_sensible(run)]

    def on_import(self, mutant: Mutant) -> None:
        """For a mutant that takes effect only when the module is imported anew, which needs a process of its own."""
        word, clean = self._focus(mutant).text, [item for item in self.explorer.archived() if item.grade == CLEAN]
        chosen = [own for own in self.state.chosen if self._is_new(mutant, own.program)]
        archived = [own for own in clean if word and word in script_of(own.program).text or not self.executor.probes]
        programs = [item.program for item in heapq.nsmallest(8, archived, key=lambda item: item.cost)]
        programs = [own for own in programs + self._programs_using(mutant, clean) if self._is_new(mutant, own)]
        programs = [own for own in programs if not oddities(own, self.explorer.variation)]
        programs.sort(key=lambda program: cost_of(program, self.explorer.variation))
        spare = [own for program in programs if (own := expectation_of(program, self.executor))]

        def work() -> tuple[int, str] | None:
            try:
                self.executor.reimport(mutant)
            except Exception:
                return 0, OUTCOME
            found = ((at, difference(own, self.executor)) for at, own in enumerate(chosen + spare))
            return next(((at, fact) for at, fact in found if fact), None)

        try:
            found = fork.call(work, 10) if chosen or spare else None
        except fork.Died:
            found = 0, OUTCOME
        if found:
            expectation = (chosen + spare)[found[0]]
            self.state.chosen += [expectation] * (expectation in spare)
            self._record_kill(mutant, expectation, found[1])
