"""Finds new tests that make other tests fail, or that fail after them."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from time import monotonic

from ..execution import fork
from ..execution.baseline import SLOWNESS
from ..execution.session import Session
from ..results import Reason

REPEATS = 3
FLAKY = Reason("flaky", "it passes only sometimes")


def _first_failure(session: Session, order: Sequence[str], until: float) -> int | None:
    def work(emit: fork.Emit) -> None:
        for index, (test, following) in enumerate(zip(order, [*order[1:], None])):
            if monotonic() > until:
                break
            emit(index)
            if session.run(test, following, limit).failed:
                return
        emit(None)

    limit = SLOWNESS * session.project.test_timeout
    return [None, *fork.emitted(work, limit + 5)][-1]


def _culprit(session: Session, order: Sequence[str], new: set[str]) -> tuple[str, Reason]:
    """For an order that ends in a failing test: which test to blame, and why."""
    victim, suspects = order[-1], [test for test in order[:-1] if test in new]

    def fails_after(count: int) -> bool:
        absent = set(suspects[count:])
        return _first_failure(session, [test for test in order if test not in absent], float("inf")) is not None

    if fails_after(0):
        return victim, Reason("order_dependent", "it fails after the project's own tests")
    if not fails_after(len(suspects)):
        return victim, FLAKY
    low, high = 0, len(suspects)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if fails_after(middle) else (middle, high)
    # A test that is only slow or flaky must not cost another its place.
    if fails_after(low) or not all(fails_after(high) for _ in range(REPEATS)):
        return victim, FLAKY
    return suspects[low], Reason("breaks_other_test", f"it makes {victim.partition('::')[2]} fail")


def to_withdraw(session: Session, new: Sequence[str], old: Sequence[str], until: float) -> Iterator[tuple[str, Reason]]:
    """Runs the new tests with the suite in five orders. The project's own keep theirs."""
    shuffled = [random.Random(seed).sample(list(new), len(new)) for seed in (1, 2)]
    half = len(old) // 2
    orders = [[*new, *old], [*old, *reversed(new)], [*old, *new], [*shuffled[0], *old]]
    orders.append([*old[:half], *shuffled[1], *old[half:]])
    gone: set[str] = set()
    for number, order in enumerate(orders):
        while True:
            order = [test for test in order if test not in gone]
            # The first order is always seen through the new tests, and as far into the suite as time allows.
            failure = _first_failure(session, order, max(until, monotonic() + 5) if number == 0 else until)
            if failure is None:
                break
            test, reason = _culprit(session, order[: failure + 1], set(new))
            gone.add(test)
            if test in new:
                yield test, reason
