"""What a mock may answer for a reader to believe it, and what each mock or patch costs a test."""

from __future__ import annotations

from collections.abc import Iterator

from .program import IGNORED, Answers, Node, Stub, const, replaced, walk
from .steering import is_setting
from .values.doubles import program_found
from .values.evidence import EXIT_STATUS, attributes_of, classes_of
from .values.shapes import EMPTY
from .values.texts import has_layout
from .variation import Slot

LITERALS: dict[str, type] = {"list": list, "tuple": tuple, "set": set, "dict": dict}
ALIKE: list[set[type]] = [{int, float}, {list, tuple, set}]


def _literal_class(node: Node) -> type | None:
    return type(node.head) if node.kind == "const" else LITERALS.get(node.kind)


def is_absurd(slot: Slot) -> bool:
    """Whether it works only by accident, as three letters do for three results, or a mock for any object."""
    node, shape, kind = slot.node, slot.shape.merged(), _literal_class(slot.node)
    if shape.annotation is not EMPTY or shape.is_checked:
        return False
    if node.kind in ("let", "code", "form") and "mock.Mock(" in str(
        (node.kids[0] if node.kind == "let" else node).head
    ):
        return bool(attributes_of(shape)) and ("result", None) not in shape.parts
    if not (kind and shape.is_answer()) or kind is type(None):
        return False
    if shape.is_unpacked and not shape.names("attribute"):
        return kind not in (tuple, list) or not node.kids and not shape.is_tested
    return classes_of(shape) == [object]


def is_unlikely(slot: Slot) -> bool:
    """For part of a mock's answer: whether it has another class than the code seems to expect."""
    shape, kind = slot.shape.merged(), _literal_class(slot.node)
    if not (kind and shape.is_answer()) or shape.annotation is not EMPTY or shape.is_checked:
        return False
    if kind is type(None):
        return not (shape.is_tested or slot.shape.site or any(own is None for own in shape.constants))
    likely = set(classes_of(shape)) or {str, dict, list, bool if slot.shape.site and not shape.is_passed else str}
    likely |= {str, bytes} if "items" in shape.guesses and not shape.parts else set()
    likely |= {str} if int in likely and not EXIT_STATUS.search(shape.name) else set()
    return kind not in likely.union(*(own for own in ALIKE if own & likely))


def usual_texts(slot: Slot) -> tuple[str, ...] | None:
    """For part of a mock's answer, if the name of a parameter would be no guide."""
    shape = slot.shape.merged()
    if shape.site and (path := program_found(shape.site)):
        return (path,)
    if shape.is_answer() and shape.name in ("err", "stderr"):
        return ("",)
    if shape.is_answer() and shape.name in ("out", "stdout", "output") and not is_laid_out(slot):
        return ("example", "")
    return () if is_laid_out(slot) else None


def is_laid_out(slot: Slot) -> bool:
    """Such text is no plainer for having lost the spaces between its fields."""
    shape = slot.shape.merged()
    return shape.is_answer() and bool(shape.patterns or has_layout(shape))


def cost_of_mocks(program: Node, slots: list[Slot]) -> int:
    """Each shows less of the real code than the real thing would."""
    cost = 0
    for step in program.kids:
        value = step.kids[0] if step.kids else step
        cost += 150 * (step.kind == "patch" and value.kind != "code") + 40 * (step.kind in ("chdir", "home"))
        cost += (150 + 250 * ("}._" in value.head.form)) if is_setting(value) else 0
    statuses = [slot.node for slot in slots if EXIT_STATUS.search(slot.shape.merged().name)]
    return (
        cost + 5 * sum(own != const(0) for own in statuses) + 30 * sum(isinstance(own.node.head, Stub) for own in slots)
    )


def with_less_mocking(program: Node) -> Iterator[Node]:
    for path, node in walk(program):
        places = range(len(node.kids))
        if isinstance(node.head, Stub):
            for at in (at for at in places if node.head.names[at] != "spec"):
                yield replaced(program, path, node.head.with_only([own for own in places if own != at], node.kids))
        elif node.kind == "answers" and len(distinct := Answers.distinct(node.kids)) > 1:
            for at in distinct[:3]:
                alike = tuple(own if own == IGNORED else node.kids[at] for own in node.kids)
                yield replaced(program, path, node._replace(kids=alike))
            for at in reversed(places):
                head = node.head._replace(places=(*node.head.places[:at], *node.head.places[at + 1 :]))
                yield replaced(program, path, Node(node.kind, head, (*node.kids[:at], *node.kids[at + 1 :])))
