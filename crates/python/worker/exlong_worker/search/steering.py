"""Changes aimed at one place in the code: at the values that reach a failing line, or that decide a condition."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from .executor import Run
from .members import Member
from .program import (
    CHDIR,
    PREAMBLE,
    Node,
    Path,
    Place,
    code,
    const,
    program_of,
    replaced,
    walk,
    with_argument,
    with_key,
)
from .values import texts
from .values.shapes import EMPTY, Shape, joined, sources_of
from .variation import Slot, Variation

Option = tuple[float, Callable[[], "Node | None"]]
MISSING_ATTRIBUTE = re.compile(r"'(\w+)' object has no attribute '(\w+)'")
# What an error says that a value should have been.
WANTED = {
    r"not iterable|has no len|unpack non-iterable|is not subscriptable": "items",
    r"not callable": "function",
    r"expected str|must be str|concatenate str|string or bytes-like|string argument|string pattern": "text",
    r"bytes-like object is required|to bytes|bytes pattern|must be bytes": "bytes",
    r"invalid literal for int|convert string to float": "number",
    r"real number|as an integer|unsupported operand|not supported between": "number",
    r"indices must be integers|dictionary update|must be a mapping|item assignment": "mapping",
}
MAX_SETTINGS = 5
# With any `need` the search may use mocks and set attributes, and with this much private ones.
PRIVATE_STATE = 2


class Steering:
    def __init__(self, variation: Variation) -> None:
        self.variation, self.builder, self.random = variation, variation.builder, variation.random
        self.catalog, self.boundaries = variation.catalog, variation.completer.boundaries
        self.module = self.catalog.module.name

    def mended(self, run: Run, slots: Sequence[Slot], need: int) -> Node | None:
        """A program that may get past the error."""
        error, program, choice = run.error, run.program, self.random.random()
        places = [(own.module, own.line) for own in run.trail if self.catalog.usage(own.module)]
        ours = [place for place in places if place[0] == self.module][-1:]
        is_key = isinstance(error, KeyError) and choice < 0.9
        if is_key and error and error.args and (child := self._with_key(program, slots, error.args[0])):
            return child
        if run.missing and choice < (0.9 if isinstance(error, OSError) else 0.15):
            return self._with_file(run)
        missing = MISSING_ATTRIBUTE.match(str(error)) if isinstance(error, AttributeError) else None
        owners = [name for name in self._objects(run) if missing and type(run.namespace[name]).__name__ == missing[1]]
        if missing and owners and need and choice < 0.8:
            return self._with_setting(run, owners[0], missing[2])
        if need and self.random.random() < 0.3 and (step := self.boundaries.around(run.trail, program.kids)):
            return program_of([step, *program.kids])
        inner = self.random.choice([places[-1:], places[-1:], self.random.sample(places, min(len(places), 1))])
        with self.builder.carefully():
            if self.random.random() < 0.4 and (child := self._retyped(run, slots, [*ours, *inner])):
                return child
            return self._changed(run, slots, [*ours, *inner], need, missing[2] if missing else "")

    def _sources(self, places: list[Place]) -> dict[Shape, int]:
        usages = ((self.catalog.usage(module), line) for module, line in places)
        return sources_of(shape for usage, line in usages if usage for shape in usage.touched.get(line, []))

    def _retyped(self, run: Run, slots: Sequence[Slot], places: list[Place]) -> Node | None:
        """The error may say what no analysis could see, as when a library uses the value."""
        text, sources, wanted = str(run.error), self._sources(places), Shape()
        if missing := MISSING_ATTRIBUTE.match(text):
            wanted.part("attribute", missing[2])
        guess = next((own for sign, own in WANTED.items() if re.search(sign, text)), "")
        words = set(re.findall(r"\w+", text))
        kinds = ((own, type(own.node.head).__name__ if own.node.kind == "const" else own.node.kind) for own in slots)
        suspects = [
            own
            for own, kind in kinds
            if own.shape.annotation is EMPTY and (kind in words or str(own.node.head) in words)
        ]
        near = [own for own in suspects if any(shape in sources for shape in own.shape.merged().related)]
        if not (suspects and (missing or guess)):
            return None
        path, _, shape = self.random.choice(near or suspects)
        whole = joined(shape.merged().name, shape, wanted)
        if guess == "bytes":
            return replaced(run.program, path, self.builder.of_type(bytes, whole, 1))
        value = self.builder.guessed(guess, whole, 1) if guess else self.builder.with_attributes(whole, 1)
        return replaced(run.program, path, value)

    def toward(self, run: Run, slots: Sequence[Slot], lines: Sequence[int], need: int) -> Node | None:
        """A program in which something else reaches these lines of the module."""
        if run.missing and self.random.random() < 0.2:
            return self._with_file(run)
        return self._changed(run, slots, [(self.module, line) for line in lines], need)

    def failing(self, run: Run, slots: Sequence[Slot], lines: range, need: int) -> Node | None:
        """A program in which a call on these lines raises what a handler there catches."""
        sites = [(site, line) for line in lines for site in self.boundaries.sites(line) if site.handlers]
        handlers = {own for site, _ in sites for own in site.handlers}
        mocked = [own for own in slots if own.shape.site and handlers.intersection(own.shape.site.handlers)]
        if mocked and self.random.random() < 0.8:
            path, _, shape = self.random.choice(mocked)
            error = shape.site and self.builder.doubles.error(shape.site)
            return error and replaced(run.program, path, error)
        for site, line in self.random.sample(sites, len(sites)) if need else []:
            if step := self.boundaries.failing(site, line, self.random.choice(site.handlers), run.program.kids):
                return program_of([step, *run.program.kids])
        return None

    def _changed(
        self, run: Run, slots: Sequence[Slot], places: list[Place], need: int, wanted: str = ""
    ) -> Node | None:
        """`wanted` is an attribute that the value to blame lacks."""
        sources = self._sources(places)

        def nearness(shape: Shape) -> float:
            whole = shape.merged()
            distances = [sources[own] for own in sources.keys() & whole.related]
            is_blamed = ("attribute", wanted) in whole.parts
            return (1 + 9 * is_blamed) / (1 + min(distances)) ** 2 if distances else 3.0 * is_blamed

        program = run.program
        # A whole that is made anew loses what was right in it.
        options: list[Option] = [
            (nearness(own.shape) / (1 + len(own.node.kids) / 2), partial(self._renewed, program, own)) for own in slots
        ]
        options += [(nearness(own[3]), partial(self._given, program, *own)) for own in self._left_out(program, slots)]
        options += self._last_resorts(run, sources, nearness, need) if need else []
        weights = [weight for weight, _ in options]
        return self.random.choices(options, weights)[0][1]() if any(weights) else None

    def _renewed(self, program: Node, slot: Slot) -> Node:
        is_tweak = self.random.random() < (0.2 if self.builder.is_careful else 0.5)
        new = self.variation.tweaked(slot, ()) if is_tweak else None
        return replaced(program, slot.path, new or self.builder.make(slot.shape, 1))

    def _left_out(self, program: Node, slots: Sequence[Slot]) -> Iterator[tuple[Path, Node, str, Shape]]:
        """The arguments and the keys that the program does not give."""
        for path, node in walk(program):
            for own in self.catalog.signature(node.head.key) or [] if node.kind == "call" else []:
                yield from [(path, node, own.label, own.shape)] * (own.label not in node.head.labels)
        for path, node, shape in slots:
            for key in shape.merged().names("key") if node.kind == "dict" else []:
                yield from [(path, node, key, shape.known("key", key))] * (const(key) not in node.kids[::2])

    def _given(self, program: Node, path: Path, node: Node, label: str, shape: Shape) -> Node:
        value = self.builder.make(shape, 1)
        new = with_key(node, const(label), value) if node.kind == "dict" else with_argument(node, label, value)
        return replaced(program, path, new)

    def _with_key(self, program: Node, slots: Sequence[Slot], key: object) -> Node | None:
        lacking = [own for own in self._left_out(program, slots) if own[1].kind == "dict" and own[2] == key]
        # It may have got there in a way that the analysis cannot follow.
        mappings = [own for own in slots if own.node.kind == "dict" and const(key) not in own.node.kids[::2]]
        if not lacking and type(key) is str and self.random.random() < 0.5:
            lacking = [(own.path, own.node, key, Shape(key)) for own in mappings]
        with self.builder.carefully():
            return self._given(program, *self.random.choice(lacking)) if lacking else None

    def _with_file(self, run: Run) -> Node | None:
        name, steps = self.random.choice(run.missing), run.program.kids
        if not texts.is_regular(name) or any(step.head == name for step in steps):
            return None
        is_folder = "." not in name and self.random.random() < 0.3
        with self.builder.carefully():
            content = () if is_folder else (self.builder.of_type(str, self.catalog.file_content, 1),)
        is_relative = CHDIR not in steps and (
            run.error or "tmp_path" not in run.script.text or self.random.random() < 0.5
        )
        return program_of([*[CHDIR] * bool(is_relative), Node("put", name, content), *steps])

    def _objects(self, run: Run) -> list[str]:
        """The variables of the set-up that hold an instance of one of the project's classes."""
        # The maintainers of a project with fixtures would not have its objects tampered with.
        steps = () if self.catalog.fixtures else run.program.kids[:-1]
        names = [step.head for step in steps if step.kind == "step" and step.head in run.namespace]
        return [
            name for name in names if self.catalog.names.spelling(type(run.namespace[name])) in self.catalog.classes
        ]

    def _last_resorts(
        self, run: Run, sources: dict[Shape, int], nearness: Callable[[Shape], float], need: int
    ) -> Iterator[Option]:
        steps, usage = run.program.kids, self.catalog.usage(self.module)
        # A project with fixtures has shown how it is meant to be entered.
        need = min(need, PRIVATE_STATE - 1) if self.catalog.fixtures else need
        for name in self._objects(run):
            kind: type = type(run.namespace[name])
            for attribute, shape in self.catalog.state_of(kind).items():
                if attribute[0] != "_" or need >= PRIVATE_STATE:
                    yield nearness(shape) / 2, partial(self._with_setting, run, name, attribute)
        for target, shape in self.catalog.settings.items():
            if all(step.head != target for step in steps):
                yield nearness(shape), partial(self._with_global, steps, target, shape)
        sites = {site.result: site for own in usage.sites.values() for site in own} if usage else {}
        for site in (sites[shape] for shape in sources if shape in sites):
            step = (
                self.boundaries.patch(site, steps)
                if self.boundaries.reaches_outside(site) or need >= PRIVATE_STATE and self.boundaries.is_query(site)
                else None
            )
            if step and not site.is_ignored:
                yield 0.5 / (1 + sources[site.result]) ** 2, partial(program_of, [step, *steps])

    def _with_global(self, steps: Sequence[Node], target: str, shape: Shape) -> Node:
        with self.builder.carefully():
            return program_of([Node("patch", target, (self.builder.of_type(shape.annotation, shape, 1),)), *steps])

    def _with_setting(self, run: Run, name: str, attribute: str) -> Node | None:
        """With the attribute set as soon as the object is there."""
        steps, kind = list(run.program.kids), type(run.namespace[name])
        member = Member(
            "", f"{self.catalog.names.spelling(kind)}.{attribute}:attribute", f"{{0}}.{attribute} = {{1}}", 1, True
        )
        settings = [step.kids[0].head.key for step in steps if step.kind not in PREAMBLE and is_setting(step.kids[0])]
        if member.key in settings or len(settings) >= MAX_SETTINGS or attribute.startswith("__"):
            return None
        (parameter,), usual = (
            self.catalog.signature(member.key) or [],
            inspect.getattr_static(run.namespace[name], attribute, None),
        )
        with self.builder.carefully():
            call = self.builder.call(member, code(name))
            # What it holds now shows what it may hold.
            if type(usual) in (bool, int, float, str, list, dict, set):
                call = with_argument(call, parameter.label, self.builder.of_type(type(usual), parameter.shape, 1))
        steps.insert(1 + [step.head for step in steps].index(name), Node("step", "", (call,)))
        return program_of(steps)


def is_setting(node: Node) -> bool:
    return node.kind == "call" and node.head.key.endswith(":attribute")
