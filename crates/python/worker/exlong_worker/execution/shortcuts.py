"""Spares the search and the runs of mutants what an application's tests spend most time on. The checks do without."""

from __future__ import annotations

import functools
import hashlib
import sys
from typing import Any


def _remembered(function: Any) -> Any:
    cached = functools.lru_cache(maxsize=1000)(function)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        is_hashable = all(type(own) in (bytes, str, int, type(None)) for own in (*arguments, *keywords.values()))
        return (cached if is_hashable else function)(*arguments, **keywords)

    return call


def cheapen_password_hashes() -> None:
    """A salted hash is new each time, so no test can hold it, and it names its own cost, so it is checked alike."""
    for name in ("pbkdf2_hmac", "scrypt"):
        if hasattr(hashlib, name):
            setattr(hashlib, name, _remembered(getattr(hashlib, name)))
    if werkzeug := sys.modules.get("werkzeug.security"):
        generate = werkzeug.generate_password_hash
        generate.__defaults__ = ("pbkdf2:sha256:1", *generate.__defaults__[1:])
    if django := sys.modules.get("django.contrib.auth.hashers"):
        django.PBKDF2PasswordHasher.iterations = 1
    if bcrypt := sys.modules.get("bcrypt"):
        salt = bcrypt.gensalt
        vars(bcrypt)["gensalt"] = lambda rounds=4, prefix=b"2b": salt(4, prefix)
