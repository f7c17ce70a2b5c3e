"""The search for coverage: keeps the plainest program for each feature, and works at the edge of what is reached."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Callable, NamedTuple, TypeVar

from ..execution.timeouts import Timeout
from ..results import Reason, Violation
from ..source.syntax import first_line, functions_of, span
from .completion import ProgramCompleter
from .executor import CLEAN, CRASH, INVALID, TIMEOUT, Executor, Run
from .expectations import Expectation, has_action, outcome_of
from .members import Entry
from .mock_realism import is_absurd
from .plausibility import contradicted
from .program import Node, action_of, const, layout_of, program_of, replaced, subject_of, walk
from .sequences import OPENINGS, SUCCESSES, is_client
from .shrinking import cost_of
from .steering import Steering
from .values.builder import ValueBuilder
from .values.shapes import Shape
from .variation import Slot, Variation

T = TypeVar("T")
MAX_TEXT = 900
# Each thing that a mock answers takes a line.
MAX_TEXT_WITH_MOCKS = 2200
MAX_MENDS = 10
MAX_STEPS_WITH_PATCHES = 12
# After so many rounds at a probe, or failures at a line, the search may use mocks, and then set private attributes.
ROUNDS, FAILURES = (2, 6), (12, 60)
SLOW = 0.015
MAX_PREREQUISITE_TRIES = 12
MAX_POOLED = 40
CHILDREN = 16
MIN_TIMEOUT = 0.01


@dataclass(frozen=True, eq=False)
class Archived:
    program: Node
    features: frozenset[Hashable]
    own_features: frozenset[Hashable]
    grade: int
    cost: int
    length: int
    fault: str
    """Why it is no test, if it is none."""


class Focus(NamedTuple):
    """The code that variations should have an effect on."""

    lines: tuple[int, ...] = ()
    words: tuple[str, ...] = ()
    text: str = ""
    """A string that it looks for."""
    need: int = 0
    """How many kinds of last resort may be used to get there."""
    is_handler: bool = False


@dataclass
class State:
    """All that the search knows. It is plain data, since it passes from one process to the next."""

    covered: set[int]
    """The probes that other tests reach."""
    alive: set[int]
    archive: dict[Hashable, Archived] = field(default_factory=dict)
    pool: dict[str, list[Node]] = field(default_factory=dict)
    tries: Counter[Hashable] = field(default_factory=Counter)
    chosen: list[Expectation] = field(default_factory=list)
    examined: set[tuple[int, int]] = field(default_factory=set)
    """Pairs of a mutant and the hash of a program that does not kill it."""
    drafts: dict[Node, Node] = field(default_factory=dict)
    """For a program whose shrinking the end of a fork has cut short, how far it got."""
    banned: set[Node] = field(default_factory=set)
    rejections: dict[str, Reason] = field(default_factory=dict)
    """By subject, what kept a program of it from becoming a test."""
    setbacks: dict[str, Reason] = field(default_factory=dict)
    """The same, where no rule of safety was the cause."""
    gains: int = 0
    runs: int = 0


def attempt(make: Callable[..., T], *arguments: object) -> T | None:
    """The project's values and annotations can be anything, and one that trips a builder costs only that try."""
    with contextlib.suppress(Exception):
        return make(*arguments)
    return None


class Explorer:
    def __init__(self, executor: Executor, state: State, random: Random) -> None:
        self.executor, self.state, self.random = executor, state, random
        builder = ValueBuilder(executor.catalog, executor.observer, random, state.pool, state.tries)
        self.completer = ProgramCompleter(executor, builder)
        self.variation = Variation(self.completer)
        self.steering = Steering(self.variation)
        self.spans = {first_line(function): span(function) for _, function in functions_of(executor.module.tree)}

    def archived(self) -> list[Archived]:
        return list(dict.fromkeys(self.state.archive.values()))

    def is_sensible(self, run: Run) -> bool:
        """If it is not, its grade says so from now on."""
        slots = self.variation.slots(run.program) if run.grade < CRASH else []
        if (name := contradicted(run, slots, self.executor.catalog)) is not None:
            run.grade, run.fault = CRASH, f"goes against the annotation of `{name or 'an item'}`"
        elif any(map(is_absurd, slots)):
            run.grade, run.fault = CRASH, "works only by an accident of nonsense input"
        return run.grade < CRASH

    def consider(self, program: Node | None) -> Run | None:
        """Runs it, and keeps it for whatever it does better than the archive."""
        if not program or not has_action(program):
            return None
        # Code that often loops for ever gets ever less time to show that it does not.
        state, hangs, program = self.state, ("hangs", subject_of(program)), self._without_slow_classes(program)
        run = attempt(self.completer.run_completed, program, max(TIMEOUT / (1 + state.tries[hangs]) ** 2, MIN_TIMEOUT))
        if not run:
            return None
        self._note_classes(run)
        state.tries.update([hangs] * isinstance(run.error, Timeout))
        state.runs += 1
        length = len(run.script.text)
        if run.violation:
            self._note_rejection(run, run.violation)
        if (
            run.grade == INVALID
            or length > (MAX_TEXT_WITH_MOCKS if run.script.mocks else MAX_TEXT)
            or run.program in state.banned
        ):
            return None
        if any(own.portable(run.script.text, {}) is None for own in self.executor.frameworks):
            return None
        self._note_success(run)
        state.tries["works", subject_of(program)] += run.grade < CRASH and subject_of(run.program) == subject_of(
            program
        )
        features, better, rivals = self._compared(run, length)
        is_wanted = bool(better or (rivals and self.random.random() < 0.3))
        if is_wanted and run.grade < CRASH and not self.is_sensible(run):
            features, better, rivals = self._compared(run, length)
        if is_wanted and (better or rivals):
            # Asking the supervisor takes longer than most runs, so only what would be kept is put to it.
            if violation := self.executor.violation_of(run.program):
                self._note_rejection(run, violation)
                return None
            cost = cost_of(run.program, self.variation)
            item = Archived(run.program, run.features, features, run.grade, cost, length, self._fault(run))
            cheaper = [feature for feature, old in rivals if item.cost < old.cost]
            state.archive.update(dict.fromkeys(better + cheaper, item))
            is_gain = any(type(feature) is int and feature not in state.covered for feature in better)
            state.gains += is_gain or not state.gains
            if better:
                self._pool(run)
        return run

    def _note_classes(self, run: Run) -> None:
        """One that is hard or slow to build is better mocked."""
        first, tries = run.trail[0] if run.trail and run.grade >= CRASH else None, self.state.tries
        if first and first.name == "__init__":
            tries["unbuilt", self.executor.names.spelling(first.owner)] += 1
        elif first and first.module != self.executor.module.name:
            calls = (node.head for _, node in walk(run.program) if node.kind == "call")
            tries.update(("unbuilt", own.key) for own in calls if own.key.endswith(f".{first.name}"))
        elif run.grade < INVALID:
            keys = {node.head.key for _, node in walk(run.program) if node.kind == "call"}
            outcome = "slow" if run.seconds > SLOW and not run.fixtures and not layout_of(run.program) else "built"
            tries.update((outcome, key) for key in keys if key and ":" not in key)

    def _without_slow_classes(self, program: Node) -> Node:
        """With a mock for an argument whose class is another module's, and nearly always makes a run slow."""
        tries, catalog = self.state.tries, self.executor.catalog
        for path, node in walk(program):
            kind = catalog.classes.get(node.head.key) if node.kind == "call" and len(path) > 2 else None
            is_slow = kind and tries["slow", node.head.key] > 2 + 3 * tries["built", node.head.key]
            if is_slow and kind.__module__ != catalog.module.name:
                stub = self.variation.builder.doubles.stub(Shape(), 0, kind)
                return self._without_slow_classes(replaced(program, path, stub))
        return program

    def _compared(
        self, run: Run, length: int
    ) -> tuple[frozenset[Hashable], list[Hashable], list[tuple[Hashable, Archived]]]:
        """Its features, those that it reaches best, and those that it may reach more plainly."""
        features = run.own_features | {outcome_of(run)} if run.grade < CRASH else run.own_features
        known = [(feature, self.state.archive.get(feature)) for feature in features]
        better = [feature for feature, old in known if not old or run.grade < old.grade]
        equals = [(feature, old) for feature, old in known if old and run.grade == old.grade]
        return features, better, [(feature, old) for feature, old in equals if length < old.cost - old.length // 2]

    @staticmethod
    def _fault(run: Run) -> str:
        """Without the error's message, which could hold a secret."""
        return run.fault or (f"ends in an accidental {type(run.error).__name__}" if run.grade == CRASH else "")

    def _note_rejection(self, run: Run, violation: Violation) -> None:
        """A path that the search made up says less than one of the code's own."""
        # An earlier request or command may be to blame.
        is_alone = sum(node.kind == "call" and bool(node.head.layout) for _, node in walk(run.program)) < 2
        texts = [run.script.text, *(str(node.head) for _, node in walk(run.program) if node.kind == "const")]
        is_made_up = violation.path and any(violation.path in text for text in texts)
        if is_alone and not is_made_up:
            self.state.rejections.setdefault(subject_of(run.program), violation.result().reason)

    def _note_success(self, run: Run) -> None:
        """What a request has created, a later one can refer to."""
        action = action_of(run.program.kids[-1])
        if not (action and run.status and run.status[1] == "success" and ".post(" in action.head.form):
            return
        self.state.tries["successes", action.head.key] += 1
        body, spelling = next(filter(None, (own.body(run.result) for own in self.executor.frameworks)), (None, ""))
        steps = [step for step in run.program.kids if step.kind == "step" and not is_client(step)]
        if isinstance(body, dict) and not any(step.head for step in steps[:-1]):
            calls = [step.kids[0] for step in steps]
            self.variation.builder.references.note(action.head.layout[1], calls, body, spelling)

    def prerequisites(self) -> list[Entry]:
        """Those that have yet to succeed a few times."""
        tries, entries = self.state.tries, self.executor.catalog.prerequisites
        return [
            own for own in entries if tries["successes", own.member.key] < 3 and tries[own] < MAX_PREREQUISITE_TRIES
        ]

    def _pool(self, run: Run) -> None:
        """Remembers how to get a value of this class, and the text that the program took or gave."""
        steps, entries = run.program.kids, []
        if run.grade == CLEAN and not run.error:
            spelling, action = self.executor.names.spelling(type(run.result)), action_of(steps[-1])
            changing = [own.member.key for own in self.executor.catalog.preparations]
            if run.status and run.status[1] == "success" and action and action.head.key in changing:
                entries.append((SUCCESSES, run.program))
            if len(steps) == 1 and steps[0].kind == "step" and spelling in self.executor.catalog.classes:
                entries.append((spelling, steps[0].kids[0]))
            texts = [slot.node.head for slot in self.variation.slots(run.program) if slot.node.kind == "const"]
            entries += [
                ("str", const(text))
                for text in [*texts, run.result]
                if type(text) is str and 3 < len(text) < 200 and self.executor.observer.literal(text) == const(text)
            ]
        for key, node in entries:
            own = self.state.pool.setdefault(key or "", [])
            if node not in own:
                own.append(node)
                del own[: -MAX_POOLED * (3 if key == "str" else 1)]

    def open_probes(self) -> list[int]:
        archive, covered = self.state.archive, self.state.covered
        uncovered = (n for n in range(len(self.executor.probes)) if n not in covered)
        return [n for n in uncovered if n not in archive or archive[n].grade > CLEAN]

    def _least_tried(self, options: list[T], weights: list[float] | None = None) -> T:
        tries = self.state.tries
        weights = [weight / (4 + tries[option]) for option, weight in zip(options, weights or [1.0] * len(options))]
        option = self.random.choices(options, weights)[0]
        tries[option] += 1
        return option

    def fresh(self, entry: Entry, count: int) -> Iterator[Run]:
        for _ in range(count):
            builder = self.variation.builder
            with builder.carefully() if self.random.random() < 0.3 else contextlib.nullcontext():
                program = attempt(self.variation.fresh, entry)
            run = self.consider(program)
            if run:
                yield run
                yield from self._mended(run)
                # What a function returns may hold the code that is sought, as a closure does.
                for _ in range(2):
                    is_worth = (
                        run and not run.error and (callable(run.result) or run.callbacks or self.random.random() < 0.1)
                    )
                    run = self.consider(attempt(self.variation.followed, run)) if is_worth else None
                    yield from [run] if run else []

    def _failure(self, run: Run) -> Hashable:
        ours = [own.line for own in run.trail if own.module == self.executor.module.name]
        return "fails", ours[-1] if ours else subject_of(run.program)

    def _mend(self, run: Run, slots: Sequence[Slot], need: int = 0) -> Node | None:
        self.state.tries[self._failure(run)] += 1
        need = max(need, sum(self.state.tries[self._failure(run)] > count for count in FAILURES))
        return self._stuck(need, self.steering.mended, run, slots)

    def _stuck(self, need: int, change: Callable[..., Node | None], *arguments: object) -> Node | None:
        self.variation.builder.is_stuck = bool(need)
        child = attempt(change, *arguments, need)
        self.variation.builder.is_stuck = False
        return child

    def _mended(self, run: Run) -> Iterator[Run]:
        """A run that crashes after it got somewhere new is a few right values away from being a test."""
        if run.grade != CRASH or not run.error:
            return
        archive, probes = self.state.archive, {own for own in run.features if type(own) is int}
        new = {own for own in probes - self.state.covered if own not in archive or archive[own].grade >= CRASH}
        is_shut_out = not probes and not self.state.tries["works", subject_of(run.program)]
        if not (new or is_shut_out) or self.random.random() > 0.05 + 100 / (100 + self.state.tries[self._failure(run)]):
            return
        slots, patience = self.variation.slots(run.program), MAX_MENDS
        while patience > 0:
            child, patience = self.consider(self._mend(run, slots)), patience - 1
            yield from [child] if child else []
            if child and new <= child.features:
                if child.grade < CRASH or not child.error:
                    return
                is_further = bool(child.features - run.features)
                if is_further or len(child.features) >= len(run.features) and str(child.error) != str(run.error):
                    patience += min(is_further * 3, MAX_MENDS - patience) * (len(child.features) > len(run.features))
                    run, slots = child, self.variation.slots(child.program)

    def sample(self, entry: Entry) -> None:
        list(self.fresh(entry, 2 if entry.member.layout else 6))

    def enter_plainly(self, entry: Entry) -> None:
        """As a person would at first: with usual values, logged in if need be, and then with one thing wrong."""
        sequences = self.variation.sequences
        for opening in [] if self.state.tries["entered", entry] else sequences.openings():
            run = self.consider(attempt(sequences.plain, entry, opening))
            if run and run.grade == CLEAN and (not run.status or run.status[1] == "success"):
                self.state.pool.setdefault(OPENINGS, []).extend([program_of(opening)] * bool(opening))
                self.state.tries["entered", entry] += 1
                is_open = not self.open_lines().isdisjoint(self.spans.get(entry.member.line, ()))
                self.consider(attempt(sequences.as_stranger, run.program) if opening else None)
                for mistake in sequences.mistakes(run.program) if is_open else []:
                    self.consider(mistake)
                return

    def open_lines(self) -> set[int]:
        return {self.executor.probes[number].line for number in self.open_probes()}

    def step(self) -> Iterator[Run]:
        """One round of work on something that is not covered."""
        archive, probes, entries = self.state.archive, self.executor.probes, self.executor.catalog.entries
        waiting = self.open_probes()
        edge = [number for number in waiting if number in archive or probes[number].neighbour in archive]
        choice = self.random.random()
        if self.executor.catalog.prerequisites and self.random.random() < 0.2 and self.prerequisites():
            yield from self.fresh(self._least_tried(self.prerequisites()), CHILDREN // 4)
        elif entries and (choice < 0.3 or not archive):
            lines = self.open_lines()
            open_starts = {start for start, own in self.spans.items() if not lines.isdisjoint(own)}
            reached = self.executor.catalog.reached
            weights = [
                6.0 if own.member.line in open_starts else 3.0 if open_starts & reached.get(own.member, set()) else 1.0
                for own in entries
            ]
            # Many classes may inherit one method.
            heirs = Counter(own.member.subject for own in entries if own.is_instance)
            weights = [weight / max(heirs[own.member.subject], 1) ** 0.7 for weight, own in zip(weights, entries)]
            yield from self.fresh(self._least_tried(entries, weights), CHILDREN // 2)
        elif edge and choice < 0.9:
            weights = [0.3 if probes[number].kind == "condition" and number not in archive else 1.0 for number in edge]
            yield from self.around(self._least_tried(edge, weights))
        elif archive:
            yield from self._children(self.random.choice(self.archived()).program, Focus(), None)

    def around(self, number: int, focus: Focus | None = None) -> Iterator[Run]:
        """Variations of a program that reaches the probe, or comes closest to it."""
        near = number if number in self.state.archive else self.executor.probes[number].neighbour
        parents = [item for item in self.archived() if near in item.features]
        if parents:
            pair = self.random.choices(parents, k=2)
            parent = min(pair, key=lambda item: (item.grade >= CRASH, self.random.random()))
            yield from self._children(parent.program, focus or self._focus(number, near), near)

    def _focus(self, number: int, near: int | None) -> Focus:
        probes = self.executor.probes
        item, is_handler = self.state.archive.get(number), number in self.executor.instrumentation.inserter.handling
        is_goal = probes[number].kind != "condition" and (not item or item.grade >= CRASH)
        need = sum(self.state.tries[number] > count for count in ROUNDS) * is_goal
        lines = tuple(probes[own].line for own in (number, near) if own is not None)
        return Focus(lines, probes[number].words, "", need, is_handler and not item)

    def _children(self, program: Node, focus: Focus, near: int | None) -> Iterator[Run]:
        variation, (lines, words, text, need, is_handler) = self.variation, focus
        others = [item.program for item in self.random.choices(self.archived(), k=3)]
        wanted = next((own for own in self.spans.values() if lines and max(lines) in own), range(0))
        parent = None
        for _ in range(CHILDREN):
            if not parent:
                parent, slots = self.executor.run(program, hints=True), variation.slots(program)
                close = [hint for hint in parent.hints if any(0 <= hint.line - line <= 8 for line in lines)]
                exact = [hint for hint in close if hint.line in lines]
            choice = self.random.random()
            hints = exact if choice < 0.25 else close if choice < 0.35 else parent.hints if choice < 0.5 else []
            aim = self.random.random()
            if parent.error and aim < (0.7 if parent.grade == CRASH else 0.15 * bool(need)):
                child = self._mend(parent, slots, need)
            elif parent.callbacks and aim < 0.15 and len(program.kids) < MAX_STEPS_WITH_PATCHES:
                child = attempt(variation.followed, parent, wanted)
            elif is_handler and aim < 0.3:
                child = self._stuck(need, self.steering.failing, parent, slots, range(min(lines), max(lines)))
            elif lines and aim > 0.7:
                child = self._stuck(need, self.steering.toward, parent, slots, lines[-1:] if aim > 0.75 else lines)
            elif text and self.random.random() < 0.35:
                child = attempt(variation.with_word, program, text)
            elif hints:
                child = attempt(variation.hinted, program, slots, self.random.choice(hints))
            elif choice > 0.96:
                child = attempt(variation.followed, parent, wanted)
            else:
                child = attempt(variation.varied, parent, slots, others, words)
            run = self.consider(child)
            if run:
                yield run
                yield from self._mended(run) if run.features - parent.features else []
                # Some conditions need several changes, of which the first shows no gain.
                is_on_course = (near is None or near in run.features) and run.grade <= parent.grade
                if is_on_course and self.random.random() < 0.25:
                    program, parent = run.program, None
