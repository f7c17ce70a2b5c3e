"""Asks the process that contains the worker what system calls it has seen. Some systems have none."""

from __future__ import annotations

import json
from os import readlink
from typing import Any

RECORD = "/.exlong-gen/effects"


def take_effects() -> list[dict[str, Any]]:
    """What the supervisor has seen since it was last asked, each with its `kind` and `text`."""
    return json.loads(readlink(RECORD)) if IS_SUPERVISED else []


def _is_supervised() -> bool:
    try:
        return bool(readlink(RECORD))
    except OSError:
        return False


IS_SUPERVISED = _is_supervised()
