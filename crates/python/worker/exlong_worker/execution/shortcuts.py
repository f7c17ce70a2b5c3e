"""Spares forks what an application's tests spend most time on. New interpreters and the user's pytest do without."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from asyncio.selector_events import BaseSelectorEventLoop
from time import monotonic
from types import ModuleType
from typing import Any, Callable

from .timeouts import Timeout

TICK = 1e-4


def _remembered(function: Any) -> Any:
    cached = functools.lru_cache(maxsize=1000)(function)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        is_hashable = all(type(own) in (bytes, str, int, type(None)) for own in (*arguments, *keywords.values()))
        return (cached if is_hashable else function)(*arguments, **keywords)

    return call


def _hashlib(module: Any) -> None:
    for name in filter(functools.partial(hasattr, module), ("pbkdf2_hmac", "scrypt")):
        setattr(module, name, _remembered(getattr(module, name)))


def _werkzeug_hashes(module: Any) -> None:
    generate = module.generate_password_hash
    generate.__defaults__ = ("pbkdf2:sha256:1", *generate.__defaults__[1:])


def _django_hashes(module: Any) -> None:
    module.PBKDF2PasswordHasher.iterations = 1


def _argon2(module: Any) -> None:
    make, cheap = module.hash_secret, {"time_cost": 1, "memory_cost": 8, "parallelism": 1}
    module.hash_secret = lambda *arguments, **keywords: make(*arguments, **{**keywords, **cheap})


def _bcrypt(module: Any) -> None:
    salt = module.gensalt
    module.gensalt = lambda rounds=4, prefix=b"2b": salt(4, prefix)


def _templates(module: Any) -> None:
    compile_template, known = module.Environment.compile, dict[Any, Any]()

    def compiled(environment: Any, source: Any, *arguments: Any, **keywords: Any) -> Any:
        settings = [own for own in vars(environment).values() if type(own) in (str, bool)]
        escapes = getattr(environment.autoescape, "__qualname__", None)
        key = (type(environment), escapes, *settings, *environment.extensions, source, *arguments)
        if keywords or key not in known:
            known[key] = compile_template(environment, source, *arguments, **keywords)
        return known[key]

    module.Environment.compile = compiled


def _routes(module: Any) -> None:
    builder = module.Rule._compile_builder
    module.Rule._compile_builder = lambda rule, *how: lambda *given, **named: builder(rule, *how)(*given, **named)


SHORTCUTS: dict[str, Callable[[ModuleType], None]] = {
    # A salted hash is new each time, so no test can hold it, and it names its own cost, so it is checked alike.
    "hashlib": _hashlib,
    "werkzeug.security": _werkzeug_hashes,
    "django.contrib.auth.hashers": _django_hashes,
    "argon2._password_hasher": _argon2,
    "bcrypt": _bcrypt,
    # A fixture that makes a new Flask application compiles each template and route again.
    "jinja2": _templates,
    "werkzeug.routing": _routes,
}


def _refuse_deadlock(selector: Any, seconds: float | None, select: Callable[[float], Any]) -> None:
    # A loop's own pipe is always registered.
    if seconds is None and threading.active_count() == len(selector.get_map()) == 1 and not select(0):
        raise Timeout


def notice_deadlocks() -> None:
    """From now on an event loop that nothing could wake raises `Timeout` at once."""
    start = BaseSelectorEventLoop.__init__

    def watched(loop: Any, *arguments: Any, **keywords: Any) -> None:
        start(loop, *arguments, **keywords)
        selector, select = loop._selector, loop._selector.select

        def checked(seconds: float | None = None) -> Any:
            _refuse_deadlock(selector, seconds, select)
            return select(seconds)

        selector.select = checked

    BaseSelectorEventLoop.__init__ = watched  # type: ignore[method-assign,assignment]


def skip_waiting(loop: Any) -> None:
    """From now on the event loop's clock leaps to the next timer whenever there is nothing else to do."""
    if not hasattr(loop, "_selector") or "time" in vars(loop):
        return
    now, select = [loop.time()], loop._selector.select

    def leap(seconds: float | None = None) -> Any:
        _refuse_deadlock(loop._selector, seconds, select)
        if seconds is None or threading.active_count() > 1:
            start, events = monotonic(), select(seconds)
            now[0] += monotonic() - start
            return events
        events = select(0)
        # Code may spin until a timer is due.
        now[0] += TICK if events or not seconds else seconds
        return events

    loop.time, loop._selector.select = lambda: now[0], leap


def take_shortcuts() -> None:
    """In the libraries that have been imported. It cannot be undone."""
    for name in SHORTCUTS.keys() & sys.modules.keys():
        # Another version of the library may lack the name.
        with contextlib.suppress(AttributeError):
            SHORTCUTS.pop(name)(sys.modules[name])
