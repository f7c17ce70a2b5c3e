"""What a program was seen to do, as assertions that can be checked again."""

from __future__ import annotations

import ast
import contextlib
import os
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from time import perf_counter
from typing import NamedTuple

from ..portability.volatile_values import VolatileValue, with_expressions
from ..source.module import Module
from ..source.printer import quoted
from ..source.syntax import functions_of
from .completion import is_own_error, is_stub
from .executor import CRASH, INVALID, Executor, Run
from .layouts import REQUEST
from .namespace import compiled
from .observer import SCALARS
from .program import PREAMBLE, Node, action_of, code, layout_of, program_of, script_of, subject_of, walk
from .row_ids import ids_in, with_any_id, without_new_ids
from .values.references import resource_of
from .variables import closings, kind_of

MAX_FACTS = 80
MAX_PLAIN_FACTS = 3
LONG_FACT = 200
MAX_EFFECTS = 4
MAX_TABLES = 2
# What differs is that an exception or a warning came or went.
OUTCOME = "<outcome>"
EMPTY = (" is None", " is False", ' == ""', " == []", " == {}")


class Outcome(NamedTuple):
    """A kind of result. The search keeps a program for each."""

    subject: str
    kind: str
    is_empty: bool
    status: tuple[Hashable, str] | None
    key: str
    """Of the request or the command."""


@dataclass(eq=False)
class Expectation:
    program: Node
    features: frozenset[Hashable]
    own_features: frozenset[Hashable]
    raises: str
    warns: str
    facts: list[str]
    seconds: float
    asserted: set[str] = field(default_factory=set)
    kills: dict[int, str] = field(default_factory=dict)
    """For each mutant that it kills, the fact that fails."""
    outcome: Outcome | None = None
    hopes: set[int] = field(default_factory=set)
    """Mutants of its route's declaration, which only the last checks can try."""
    effects: list[str] = field(default_factory=list)
    """The facts that the database or a later request gives."""
    unchanged: set[str] = field(default_factory=set)
    """Those that hold without the action too."""
    kinds: dict[str, str] = field(default_factory=dict)
    """For each variable that holds one of the project's objects, a name that says so."""
    closing: list[str] = field(default_factory=list)
    """The statements that end the test."""


def outcome_of(run: Run) -> Outcome:
    result = run.error or run.result
    is_empty = type(result) in (*SCALARS, list, dict) and not result
    action = action_of(run.program.kids[-1]) if run.status else None
    return Outcome(
        subject_of(run.program), type(result).__name__, is_empty, run.status, action.head.key if action else ""
    )


def facts_of(run: Run, executor: Executor) -> Iterator[str]:
    return _portable(_observed(run, executor), run, executor)


def _portable(facts: Iterable[str], run: Run, executor: Executor) -> Iterator[str]:
    """With variables in the place of the ids that earlier steps gave."""
    variables = {name: run.namespace[name] for name in [*run.script.variables, *run.fixtures] if name in run.namespace}
    named = [run.script.hoisted.get(node.kids[-1], "") for _, node in walk(run.program) if node.kind == "ref"]
    keys = {own: VolatileValue(name, "") for name in named if type(own := variables.get(name)) is str}
    executor.observer.variables = variables
    layout = layout_of(run.program)
    makes_rows = layout[:1] == (REQUEST,) and re.search(r"\.post\(|\bsaved\(", run.script.text)
    ids = ids_in(variables) if makes_rows else {}
    for fact in facts:
        text = None if fact.partition(" == ")[0] in named else with_expressions(fact, keys, run.script.text)[0]
        for framework in executor.frameworks:
            text = text and framework.portable(text, variables)
        if text and makes_rows and re.search(r"json|Location", text):
            text = without_new_ids(text, resource_of(layout[1].partition("/{")[0]), ids, run.script.text)
        if makes_rows and text in (None, fact):
            text = with_any_id(fact, run.script.text) or text
        yield from [text] if text else []


def _observed(run: Run, executor: Executor) -> Iterator[str]:
    observer, last = executor.observer, run.program.kids[-1]
    observer.seen = []
    observer.local = {id(run.namespace[name]): name for name in run.script.classes if name in run.namespace}
    if run.error and isinstance(run.error, SystemExit):
        yield from observer.facts("error.value.code", run.error.code)
    elif run.error and run.is_deliberate and not is_own_error(run):
        facts = observer.facts("error.value", run.error)
        useful = (fact for fact in facts if fact != 'str(error.value) == ""')
        yield from (fact for fact in useful if not fact.startswith(("isinstance(error.value,", "type(error.value)")))
    elif not run.error and last.head:
        yield from _result_facts(run, last.head, executor)
    if run.warning:
        yield from observer.facts("str(caught[0].message)", str(run.warning))
    if executor.output.tell():
        yield from islice(observer.text_facts("capsys.readouterr().out", executor.output.getvalue()), 1)
    yield from _file_facts(run, executor) if "tmp_path" in run.script.text or run.fixtures else []
    for name in [*run.script.variables, *(own for own in run.fixtures if _is_observable(run.namespace[own], executor))]:
        if name != last.head and name in run.namespace:
            facts = observer.facts(name, run.namespace[name])
            yield from (fact for fact in facts if not fact.startswith(f"isinstance({name},"))
    for step in run.program.kids:
        module, _, name = str(step.head).rpartition(".")
        is_constant = step.kind == "patch" and step.kids[0].kind == "const"
        if is_constant and any(own.__name__ == module for own in executor.names.modules):
            spelling = f"{executor.names.of_module(module)}.{name}"
            run.namespace.setdefault(spelling.partition(".")[0], executor.names.value(spelling.partition(".")[0]))
            yield from observer.facts(spelling, executor.names.value(spelling))
    observer.local = {}


def _result_facts(run: Run, name: str, executor: Executor) -> Iterator[str]:
    # What the test put into its own stub says nothing about the code.
    is_own = is_stub(run.result) and any(node.kind == "stub" for _, node in walk(run.program))
    others = [own for own in [*run.script.variables, *run.fixtures] if own != name]
    same = [own for own in others if run.namespace.get(own) is run.result]
    if same and not executor.observer.literal(run.result):
        yield f"{name} is {same[0]}"
    elif not is_own:
        yield from executor.observer.facts(name, run.result)


def _is_observable(fixture: object, executor: Executor) -> bool:
    return type(fixture) in (list, dict, set) or type(fixture) in executor.catalog.classes.values()


def _is_procedure(subject: str, module: Module) -> bool:
    """Whether it gives `None` whatever happens. That a check lets its input pass is worth a test."""
    function = dict(functions_of(module.tree)).get(subject)
    if re.search("check|valid|ensure|assert|verify|require", subject):
        return False
    if not function:
        # That a method of another module gives `None` says nothing about this one.
        return "." in subject and f"class {subject.partition('.')[0]}" not in module.source
    nodes = list(ast.walk(function))
    results = {ast.unparse(own.value) for own in nodes if isinstance(own, ast.Return) and own.value}
    return results <= {"None"} and not any(isinstance(own, ast.Raise) for own in nodes)


def _is_telling(facts: set[str]) -> bool:
    """Types alone are no behaviour. Neither is their number, or a mock that nothing called."""
    types = {fact for fact in facts if fact.startswith(("isinstance(", "type("))}
    counted = [f"len({found[1]}) ==" for fact in types if (found := re.match(r"\w+\((\w+)\[0\]", fact))]
    return any(not fact.startswith(tuple(counted)) and not fact.endswith(".call_count == 0") for fact in facts - types)


def _is_binary(content: bytes) -> bool:
    """The bytes of a database or an archive depend on the version of the library that wrote them."""
    return b"\0" in content or "\ufffd" in content.decode(errors="replace")


def _file_facts(run: Run, executor: Executor) -> Iterator[str]:
    given = {node.head for node in run.script.hoisted if node.kind == "file"}
    given.update(step.head for step in run.program.kids if step.kind == "put")
    for path in sorted({*islice(executor.tmp_path.rglob("*"), 6), *(executor.tmp_path / name for name in given)}):
        name = f"(tmp_path / {quoted(path.relative_to(executor.tmp_path).as_posix())})"
        if path.name.endswith(("-journal", "-wal", "-shm")):
            continue
        if not path.is_file():
            # What is in a folder shows that it is there.
            is_empty = path.is_dir() and not any(path.iterdir())
            yield from [f"{name}.is_dir()"] * is_empty if path.is_dir() else [f"not {name}.exists()"]
        elif _is_binary(path.read_bytes()):
            yield f"{name}.is_file()"
        elif path.read_bytes().isascii():
            yield from executor.observer.text_facts(f"{name}.read_text()", path.read_text())
        else:
            yield from executor.observer.facts(f"{name}.read_bytes()", path.read_bytes())


def holds(fact: str, run: Run, executor: Executor) -> bool:
    try:
        return bool(eval(compiled(fact, "eval"), run.namespace))
    except NameError as error:
        # Observing may have named a library's class that was not imported when the run began.
        name = re.findall(r"'(\w+)'", str(error))[:1]
        if not name or name[0] in run.namespace or name[0] not in executor.names.namespace:
            return False
        run.namespace[name[0]] = executor.names.namespace[name[0]]
        return holds(fact, run, executor)
    except Exception:
        return False


def observe_once(program: Node, executor: Executor, timeout: float) -> tuple[Run, list[str]]:
    """A run and its facts, which are not checked."""
    facts: list[str] = []
    run = executor.run(program, lambda run: facts.extend(islice(facts_of(run, executor), MAX_FACTS)), timeout=timeout)
    return run, facts


def _spelling(executor: Executor, error: object) -> str:
    spellings = (executor.names.spelling(kind) for kind in type(error).__mro__) if error else iter([""])
    return next(spelling for spelling in spellings if spelling is not None)


def expectation_of(program: Node, executor: Executor) -> Expectation | None:
    """What holds in two runs, if that is enough for a test."""
    first, facts = observe_once(program, executor, 1.0)
    if first.grade >= CRASH or (first.error and first.step < len(program.kids) - 1):
        return None
    if executor.violation_of(program) or executor.holds_secret(first.script.text):
        return None
    changes = effects_of(first, executor)
    effects = [fact for facts in changes for fact in facts]
    public = [fact for fact in [*facts, *effects] if not executor.holds_secret(fact)]
    facts = list(dict.fromkeys(executor.observer.with_expressions(fact, first.script.text) for fact in public))
    steady: list[str] = []

    def keep_steady(run: Run) -> None:
        steady.extend(fact for fact in facts if holds(fact, run, executor))

    start = perf_counter()
    # The numbers of file descriptors differ from one process to the next, so here they differ too.
    with open(os.devnull), open(os.devnull), open(os.devnull):
        second = executor.run(program, keep_steady, timeout=1.0)
    seconds, raises = perf_counter() - start, _spelling(executor, first.error)
    if second.grade >= CRASH or type(second.error) is not type(first.error) or not (steady or raises):
        return None
    # The test will run with each parameter of its fixtures.
    for variant in range(1, executor.host.variants):
        executor.host.variant, facts, steady = variant, steady, []
        other = executor.run(program, keep_steady, timeout=1.0)
        executor.host.variant = 0
        if other.grade >= CRASH or type(other.error) is not type(first.error):
            return None
    if raises in ("Exception", "BaseException") and not steady:
        return None
    warns = _spelling(executor, first.warning)
    effects = [fact for fact in effects if fact in steady]
    own = [fact for fact in steady if fact not in effects]
    expectation = Expectation(program, first.features, first.own_features, raises, warns, own, seconds)
    expectation.outcome = outcome_of(first)
    expectation.asserted = set(_plain_facts(expectation, executor))
    expectation.facts += effects
    expectation.effects, expectation.closing = effects, closings(first, executor)
    expectation.kinds = {name: kind_of(first.namespace.get(name), executor) for name in first.script.variables}
    firsts = [fact for facts in changes for fact in [own for own in facts if own in effects][:1]]
    news = [] if _is_echoed(expectation.asserted, first) else firsts
    expectation.asserted.update([fact for fact in news if _claim(fact) not in map(_claim, expectation.asserted)])
    idle = {f"{program.kids[-1].head} is None"} if _is_procedure(subject_of(program), executor.module) else set()
    return expectation if raises or warns or _is_telling(expectation.asserted - idle) else None


def _claim(fact: str) -> str:
    """Without the way by which the test gets at the body or the row."""
    return found[0] if (found := re.search(r" == \{.*|(?<=\))\.\w+ (==|is) .*", fact)) else fact


def _without_action(program: Node, executor: Executor) -> Node:
    action = program.kids[-1].kids[0]
    arguments = Node("list", None, action.kids[1:] if action.kind == "call" else ())
    fixtures = [Node("use", name) for name in executor.host.used_by(script_of(program))]
    return program_of(
        [*fixtures, *program.kids[:-1], Node("step", "", (arguments,)), Node("step", "", (code("None"),))]
    )


def _inspected(program: Node, expressions: list[str], executor: Executor) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}

    def look(run: Run) -> None:
        executor.observer.seen = []
        for text in expressions:
            with contextlib.suppress(Exception):
                facts = executor.observer.facts(text, eval(compiled(text, "eval"), run.namespace))
                found[text] = list(islice(_portable(facts, run, executor), MAX_FACTS))

    return found if executor.run(program, look, timeout=1.0).grade < CRASH else {}


def effects_of(run: Run, executor: Executor) -> list[list[str]]:
    """What each table, or the next request, shows after the action and did not show before."""
    asked = (own.inspections(run, executor.catalog) for own in executor.frameworks if not run.error)
    expressions = list(dict.fromkeys(text for texts in asked for text in texts))
    after = _inspected(run.program, expressions, executor) if expressions else {}
    before = _inspected(_without_action(run.program, executor), list(after), executor) if after else {}
    changes = []
    # The page of a new row was not there before.
    before.update({text: facts[:1] for text, facts in after.items() if '.headers["Location"]' in text})
    for text, old in before.items():
        new = [fact for fact in after[text] if fact not in old]
        gone = [fact.replace(f" in {text}", f" not in {text}") for fact in old if fact not in after[text]]
        if facts := [*new, *(fact for fact in gone if f" not in {text}" in fact)]:
            # A fact about a whole makes those about its parts idle.
            whole = facts[0].partition(" == ")[0]
            changes.append(sorted(facts[:MAX_EFFECTS], key=lambda fact: fact.startswith(f"{whole}[")))
            if not text.endswith(".all()"):
                break
    return sorted(changes, key=lambda facts: facts[0].startswith("not "))[:MAX_TABLES]


def _is_echoed(asserted: set[str], run: Run) -> bool:
    """A result that repeats what the test gave shows the effect well enough."""
    action = action_of(run.program.kids[-1])
    texts = (
        [quoted(own.head) for own in action.kids[1:] if own.kind == "const" and type(own.head) is str] if action else []
    )
    return any(text in fact for text in texts for fact in asserted)


def _plain_facts(expectation: Expectation, executor: Executor) -> list[str]:
    """Those that a person would assert in any case: about the result, and about what the action changed."""
    steps = expectation.program.kids
    about = re.compile(rf"\b(?:error\.value|{steps[-1].head or 'error'})\b")
    of_result = [fact for fact in expectation.facts if about.search(re.sub(r'"[^"]*"', "", fact))]
    others = [fact for fact in expectation.facts if fact not in of_result]
    # A fact about a whole makes those about its parts idle.
    wholes = tuple(f"{fact.partition(' == ')[0]}[" for fact in expectation.facts if re.search(r" == [\[{]", fact))
    of_result, others = ([fact for fact in own if not fact.startswith(wholes)] for own in (of_result, others))
    if others:
        executor.run(
            _without_action(expectation.program, executor),
            lambda run: expectation.unchanged.update(fact for fact in others if holds(fact, run, executor)),
            timeout=1.0,
        )
        idle = re.compile(r"^isinstance\(|\.call_count == 0$")
        others = [fact for fact in others if fact not in expectation.unchanged and not idle.search(fact)]
        # Of the facts about one mock, the first says all.
        mocks = [
            fact.partition(".call_")[0] if ".call_" in fact and not re.search(r'args\[.*"\] ==', fact) else fact
            for fact in others
        ]
        others = _in_turns([fact for at, fact in enumerate(others) if mocks[at] not in mocks[:at]])
        expectation.facts.sort(key=lambda fact: fact in expectation.unchanged)
    is_built, subject = is_construction(expectation.program, executor), subject_of(expectation.program)
    # That a class makes its own instances goes without saying.
    of_result = [fact for fact in of_result if not (is_built and fact.startswith("isinstance("))]
    of_result = of_result[: 1 if expectation.raises else None]
    of_result[2:] = [fact for fact in of_result[2:] if not fact.endswith(EMPTY) or "context[" in fact]
    # Of a page, only the headings and what the test gave are worth pinning unasked.
    given = [own.head for _, own in walk(expectation.program) if own.kind == "const" and type(own.head) is str]
    is_wanted = re.compile("|".join(["^[^\"']", "<title", "<h1", *map(re.escape, filter(None, given))])).search
    of_result[2:] = filter(is_wanted, of_result[2:])
    is_quiet = any("call_" not in fact for fact in others) or others and _is_procedure(subject, executor.module)
    of_result = [] if is_quiet and of_result == [f"{steps[-1].head} is None"] else of_result
    # What a refused command had written by then is beside the point.
    is_refused = expectation.outcome and expectation.outcome.status and expectation.outcome.status[1] == "refusal"
    others = [fact for fact in others if not (is_refused and "tmp_path /" in fact)]
    others = others[:1] if others and len(others[0]) > LONG_FACT else others
    return of_result[:MAX_PLAIN_FACTS] + others[: 2 if of_result else MAX_PLAIN_FACTS]


def is_construction(program: Node, executor: Executor) -> bool:
    return subject_of(program).endswith("__init__") or subject_of(program) in executor.catalog.classes


def _in_turns(facts: list[str]) -> list[str]:
    """The first about each variable, then the second about each."""
    counts, ranks = Counter[str](), {}
    for fact in facts:
        owner = re.sub(r"^(not |\w+\()*(\w*).*", r"\2", fact, flags=re.S)
        ranks[fact] = counts[owner]
        counts[owner] += 1
    return sorted(facts, key=ranks.__getitem__)


def difference(expectation: Expectation, executor: Executor) -> str | None:
    """The fact that fails when the program runs now, `OUTCOME`, or `None` if the test would pass."""
    return next(iter(differences(expectation, executor, 1)), None)


def differences(expectation: Expectation, executor: Executor, most: int | None = None) -> list[str]:
    failing: list[str] = []

    def check(run: Run) -> None:
        def is_as_expected(value: object, spelling: str) -> bool:
            return isinstance(value, eval(spelling, {**executor.names.namespace, **run.namespace}))

        raises, is_late = expectation.raises, run.step == len(expectation.program.kids) - 1
        raises_alike = is_as_expected(run.error, raises) and is_late if raises else not run.error
        if not raises_alike or (expectation.warns and not is_as_expected(run.warning, expectation.warns)):
            failing.append(OUTCOME)
            return
        facts = sorted(expectation.facts, key=lambda fact: fact not in expectation.asserted)
        failing.extend(islice((fact for fact in facts if not holds(fact, run, executor)), most))

    run = executor.run(expectation.program, check, timeout=0.05 + 10 * expectation.seconds)
    return [OUTCOME] if run.grade == INVALID else failing


def has_action(program: Node) -> bool:
    return bool(program.kids) and program.kids[-1].kind not in PREAMBLE
