"""Completes a program by what its run shows: mocks for its effects, and whatever its result needs to take effect."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import re
import sys
import types
from collections.abc import Iterator
from unittest import mock

from ..source.printer import quoted
from ..source.syntax import snake_case
from .boundaries import Boundaries
from .executor import CRASH, INVALID, Executor, Run
from .external_calls import Effect
from .global_state import Global
from .light_mocks import MAX_ANSWERS, LightMock, LightStub
from .observer import SCALARS
from .program import (
    LOOP,
    PREAMBLE,
    RAISE_INSIDE,
    SIMULATED,
    Answers,
    Node,
    code,
    const,
    form,
    free_name,
    program_of,
    replaced,
    script_of,
    substituted,
    walk,
)
from .tracing import UnmockedCall
from .values import strings
from .values.builder import ValueBuilder
from .values.shapes import EMPTY, Shape
from .values.texts import is_regular

MAX_ITEMS = 30
MAX_COMPLETIONS = 10
MAX_DEMANDS = 50
# With more than these, it is plainer to replace the call that reads them.
MAX_VARIABLES = 2
PROGRAM = const("program")
SOME = f"list(itertools.islice({{}}, {MAX_ITEMS}))"


class ProgramCompleter:
    def __init__(self, executor: Executor, builder: ValueBuilder) -> None:
        self.executor, self.builder, self.random = executor, builder, builder.random
        self.boundaries, self.shapes = Boundaries(builder), dict[str, Shape]()

    def run_completed(self, program: Node, timeout: float) -> Run:
        completions = demands = 0
        while completions < MAX_COMPLETIONS and demands < MAX_DEMANDS:
            run = self.executor.run(program, timeout=timeout, is_lenient=True)
            following = self._supplied(run) if run.demand else self._completed(run)
            if not following:
                return self._settled(run)
            program, completions, demands = following, completions + (not run.demand), demands + bool(run.demand)
        run.grade = INVALID
        return run

    def _supplied(self, run: Run) -> Node | None:
        assert run.demand
        (node, name, place), doubles = run.demand, self.builder.doubles
        new = doubles.with_attribute(node, name, place) if name else doubles.with_answer(node, place)
        return new and substituted(run.program, node, new)

    def _settled(self, run: Run) -> Run:
        if run.script.mocks and run.grade < INVALID:
            run.program = self.executor.light.settled(run.program, run.grade < CRASH)
            run.script = script_of(run.program, self.executor.names.statements)
            if any(node.kind == "answers" and len(node.kids) > MAX_ANSWERS for _, node in walk(run.program)):
                run.grade = INVALID
        return run

    def _mocking(self, run: Run, effect: Effect) -> Node:
        """What happens deep in other code is mostly better replaced where the module calls that."""
        steps, is_variable = run.program.kids, effect.target.startswith("$")
        is_deep = bool(run.trail) and all(module != self.executor.module.name for module, _ in effect.sites)
        if is_variable:
            is_deep = run.trail[-1:] != [] and sum(step.kind == "env" for step in steps) >= MAX_VARIABLES
        is_better = is_deep and not effect.choices and self.random.random() < 0.75
        return is_better and self.boundaries.around(run.trail, steps, is_forced=True) or self.replacement(effect)

    def _completed(self, run: Run) -> Node | None:
        steps = run.program.kids
        if isinstance(run.error, UnmockedCall):
            return program_of([self._mocking(run, self.executor.effects[run.error.args[0]]), *steps])
        path = run.violation.path if run.violation else ""
        # A path that the search made up belongs in `tmp_path`, and is worth no patch.
        if path and any(node == const(path) for _, node in walk(run.program)):
            place = form("str({})", "same", code(f"tmp_path / {quoted(path)}"))
            return substituted(run.program, const(path), place) if is_regular(path) else None
        if run.violation and (step := self.boundaries.instead_of(run.violation, run.trail, steps)):
            return program_of([step, *steps])
        if run.grade == INVALID:
            return None
        # A command's runner keeps the exception.
        error = getattr(run.result, "exception", None) if run.status else run.error
        if error and (remedy := self._remedy(error)) and remedy not in steps:
            at = sum(step.kind in PREAMBLE for step in steps) if remedy.kind == "within" else 0
            return program_of([*steps[:at], remedy, *steps[at:]])
        if run.error and 0 <= run.step < len(steps) - 1 and steps[run.step].kind in ("step", "enter"):
            return program_of(steps[: run.step + 1])
        resets = [self._reset(own) for own in run.changed if all(step.head != own.target for step in steps)]
        if run.grade < CRASH and any(resets):
            return program_of([*filter(None, resets), *steps])
        last = self._consuming(run, steps[-1]) if steps[-1].kind == "step" else None
        return program_of([*steps[:-1], last]) if last else None

    def _remedy(self, error: BaseException) -> Node | None:
        """For an error that says only that the test lacks something."""
        if not isinstance(error, RuntimeError):
            return None
        remedies = (own.remedy(error, self.executor.catalog) for own in self.executor.frameworks)
        return LOOP if re.search("no (running|current) event loop", str(error)) else next(filter(None, remedies), None)

    def _consuming(self, run: Run, step: Node) -> Node | None:
        """The step, made to run the generator, coroutine or context manager that it gives."""
        value, (action,) = run.result if not run.error else None, step.kids
        if not step.head and not (action.kind == "call" and action.head.is_statement):
            return step._replace(head=free_name("result", run.script.steps))
        if action.kind == "form" and action.head[0] == SOME:
            is_endless = isinstance(value, list) and len(value) == MAX_ITEMS
            action = form("list(itertools.islice({}, 4))" if is_endless else "list({})", "fixed", *action.kids)
        elif isinstance(value, types.CoroutineType):
            value.close()
            action = form("await {}", "fixed", action)
        elif isinstance(value, asyncio.Future) and not isinstance(value, asyncio.Task):
            action = form("await {}", "fixed", action)
        elif isinstance(value, types.AsyncGeneratorType):
            action = form("await collected({})", "fixed", action)
        elif isinstance(value, contextlib._AsyncGeneratorContextManager):
            action = form("await entered({})", "fixed", action)
        elif isinstance(value, contextlib._GeneratorContextManager):
            return Node("enter", step.head if self.random.random() < 0.7 else "", (action,))
        elif isinstance(value, Iterator) and type(value).__module__ in ("builtins", "itertools"):
            action = form(SOME, "fixed", action)
        else:
            return None
        return Node("step", step.head, (action,))

    def _reset(self, variable: Global) -> Node | None:
        """Gives the test its own copy of a global variable, which pytest restores."""
        initial = self.executor.observer.literal(variable.value)
        if not initial and variable.content is not None and inspect.ismodule(variable.owner):
            initial = code(f"{self.executor.names.of_module(variable.owner.__name__)}.{variable.name}.copy()")
        if initial and variable.content is not None:
            initial = Node("let", snake_case(variable.name), (initial,))
        return Node("patch", variable.target, (initial,)) if initial else None

    def shape_of(self, effect: Effect) -> Shape:
        """What the code does with the effect's result."""
        if effect.target in self.shapes:
            return self.shapes[effect.target]
        shape = Shape(effect.target.rpartition(".")[2].lower())
        shape.annotation = str if effect.target.startswith("$") else EMPTY
        for module, place in effect.sites:
            usage = self.executor.catalog.usage(module)
            shape.link(usage.results.get(place) if usage else None)
        return self.shapes.setdefault(effect.target, shape.merged())

    def replacement(self, effect: Effect) -> Node:
        builder, shape, pick = self.builder, self.shape_of(effect), self.random.choice
        if effect.target.startswith("$"):
            values = [builder.text(shape), pick(["1", "0", "true", "abc"])]
            setting = const(pick(values).replace("\0", ""))
            return Node("env", effect.target[1:], () if self.random.random() < 0.4 else (setting,))
        if effect.target == "sys.argv":
            words = [*self.executor.catalog.tokens, *strings.WORDS[:3], "1", "2"]
            options = [word for word in words if word.startswith("-")] * 3
            arguments = [const(pick(words + options)) for _ in range(pick([0, 1, 2, 3]))]
            return Node("patch", effect.target, (Node("list", None, (PROGRAM, *arguments)),))
        value = code(pick(effect.choices)) if effect.choices else self._mock(effect, shape)
        is_watched = "mock." in (value.head if value.kind == "code" else "mock.")
        name = snake_case(effect.called.rpartition(".")[2])
        return Node("patch", effect.target, (Node("let", f"fake_{name}", (value,)) if is_watched else value,))

    def _mock(self, effect: Effect, shape: Shape) -> Node:
        builder, kind = self.builder, "mock.AsyncMock" if shape.is_awaited else "mock.Mock"
        errors = [*filter(None, (self._exception(*caught) for caught in effect.caught))]
        if effect.is_optional or self.random.random() < (0.25 if errors else 0.05):
            return builder.mocks.failing(self.random.choice(errors or ["OSError"]), kind)
        if effect.called in ("input", "getpass.getpass"):
            answers = tuple(const(builder.text(shape)) for _ in range(self.random.choice([1, 2, 3])))
            return form("mock.Mock(side_effect={})", "fixed", Node("list", None, answers))
        return Node("answers", Answers(effect.called.rpartition(".")[2], (), shape.is_awaited))

    def _exception(self, module: str, name: str) -> str | None:
        try:
            kind = eval(name, vars(sys.modules[module]))
        except Exception:
            return None
        return "RuntimeError" if kind in (Exception, BaseException) else self.executor.names.spelling(kind)

    def observable(self, run: Run) -> Node:
        """With names for the arguments that the action may have changed or called, since it returns little."""
        program, last = run.program, len(run.program.kids) - 1
        # A callback works on what the call that made it was given.
        last -= 2 * (last > 1 and "call_args" in repr(program.kids[last - 1].kids[:1]))
        action = program.kids[last].kids[0]
        is_quiet = not run.error and type(run.result) in SCALARS[:2]
        arguments = zip(action.head.labels, action.kids[1:]) if action.kind == "call" and not action.head.layout else []
        for index, (label, kid) in enumerate(arguments, 1):
            is_spy = kid.kind == "stub" and (
                is_stub(run.result) or any("mock." in str(own.head) for _, own in walk(kid))
            )
            is_data, is_named = kid.kind == "form" and kid.head[1] == "data", kid in run.script.hoisted
            if not is_named and (
                is_spy or is_quiet and (is_data or kid.kind in ("list", "dict", "set", "stub", "call"))
            ):
                name = free_name(label.strip("*=_") or "argument", self.executor.names.statements)
                program = replaced(program, (last, 0, index), Node("let", name, (kid,)))
        return program


def is_stub(value: object) -> bool:
    return isinstance(value, (types.SimpleNamespace, mock.NonCallableMock, LightStub, LightMock))


def is_own_error(run: Run) -> bool:
    """Whether the exception is one that the test itself supplied."""
    is_simulated = bool(run.error and SIMULATED in run.error.args)
    return is_simulated and (RAISE_INSIDE in run.script.text or not run.is_deliberate)
