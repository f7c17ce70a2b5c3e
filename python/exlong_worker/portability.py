"""What differs between the scratch copy and wherever a test will run, so that no test comes to depend on it."""

from __future__ import annotations

import ast
import contextlib
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator

from .project import Module, Project

# The first two are more than a day apart, so they never agree on the date.
ZONES = ["AAA-13:45", "BBB+11:30", "UTC0", "CCC-5:30", "DDD+8"]
OTHER_USER = {
    **dict.fromkeys(["USER", "LOGNAME"], "somebody"),
    "HOSTNAME": "elsewhere",
    "SHELL": "/bin/./sh",
    "TERM": "vt100",
    # The worker itself runs with 1, which the user has not chosen.
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "2"),
}
# Folders that a checkout often has, and the scratch copy never.
LEFT_OUT = {".git", ".hg", ".svn", ".venv", "venv", ".tox", "node_modules"}
DEPENDENT = "it fails with another hash seed, time zone, user or folder"


def other_environment(variant: int) -> dict[str, str]:
    """`HOME` and unknown variables stay, since the project may need them to start at all."""
    return {
        **os.environ,
        **(OTHER_USER if variant % 2 == 0 else {}),
        **dict.fromkeys(["TMPDIR", "TEMP", "TMP"], tempfile.mkdtemp()),
        "PYTHONHASHSEED": str(variant + 1),
        "TZ": ZONES[variant % len(ZONES)],
    }


@contextlib.contextmanager
def with_left_out(project: Project, module: Module) -> Iterator[None]:
    """Gives the copy those folders, empty, for which the module may look."""
    named = {node.value for node in ast.walk(module.tree) if isinstance(node, ast.Constant)} & LEFT_OUT
    folders = [project.root / str(name) for name in named if not os.path.lexists(project.root / str(name))]
    try:
        for folder in folders:
            folder.mkdir()
        yield
    finally:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)


def local_paths(project: Project) -> str:
    """A pattern for text that names a folder of this run or of this machine."""
    folders = [str(project.scratch), sys.prefix, sys.base_prefix, os.path.expanduser("~")]
    return "|".join(rf"{re.escape(folder)}(?![\w.-])" for folder in folders if len(folder) > 1)


def this_year(module: Module) -> str:
    """A pattern for it, unless the module spells it out. A test cannot replace a clock that is read on import."""
    year = time.strftime("%Y")
    return "(?!)" if year in module.source else rf"(?<![\d.]){year}"
