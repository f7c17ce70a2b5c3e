"""Python's clocks, set to another time."""

from __future__ import annotations

import datetime
import time
from typing import Any, Callable

from ..isolation.interception import intercept, replace_class_method

# The month, day and hour of each other moment. Between them they fall on every weekday.
MOMENTS = [(1, 1, 0), (2, 28, 3), (3, 9, 6), (4, 15, 8), (5, 31, 9), (6, 2, 12)]
MOMENTS += [(7, 4, 13), (8, 20, 15), (9, 10, 17), (10, 27, 19), (11, 16, 22), (12, 31, 23)]
_real_time = time.time


def other_moments() -> list[datetime.datetime]:
    """Local times in years to come."""
    moments, year = [], datetime.date.today().year
    for number, (month, day, hour) in enumerate(MOMENTS):
        options = (datetime.datetime(year + 1 + later, month, day, hour, 5 * number) for later in range(28))
        moments.append(next(option for option in options if option.weekday() == number % 7))
    return moments


def control(offset: Callable[[], float]) -> None:
    """Each reading of the time of day calls `offset`, and is that many seconds later."""

    def now() -> float:
        return _real_time() + offset()

    def convert(original: Any, seconds: float | None = None) -> Any:
        return original(now() if seconds is None else seconds)

    def utc_now(kind: Any) -> Any:
        return kind.utcfromtimestamp(now())

    intercept(time, "time", lambda original: now())
    intercept(time, "time_ns", lambda original: original() + int(offset() * 1e9))
    intercept(time, "localtime gmtime ctime", convert)
    intercept(time, "asctime", lambda original, *moment: original(*moment or [time.localtime()]))
    intercept(time, "strftime", lambda original, form, *moment: original(form, *moment or [time.localtime()]))
    replace_class_method(datetime.date, "today", lambda kind: kind.fromtimestamp(now()))
    replace_class_method(datetime.datetime, "now", lambda kind, tz=None: kind.fromtimestamp(now(), tz))
    replace_class_method(datetime.datetime, "utcnow", utc_now)
