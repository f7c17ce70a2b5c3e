"""Other platforms, versions of Python and numbers of processors, as the project's code would see them."""

from __future__ import annotations

import importlib
import os
import platform
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..isolation.interception import SEARCHED_CODE, intercept, nearest
from ..project.scratch_copy import Project

Answers = Mapping[str, Any]
"""By dotted name, an attribute's value or a function's result."""


class Version(NamedTuple):
    major: int
    minor: int
    micro: int
    releaselevel: str = "final"
    serial: int = 0


def _system(name: str, system: str, machine: str, bits: int) -> Answers:
    return {
        "sys.platform": name,
        "os.name": "nt" if name == "win32" else "posix",
        "os.uname": os.uname_result((system, "elsewhere", "1.0", "1", machine)),
        "platform.uname": platform.uname_result(system, "elsewhere", "1.0", "1", machine),
        "platform.system": system,
        "platform.architecture": (f"{bits}bit", ""),
        "platform.libc_ver": ("", ""),
        **dict.fromkeys(["platform.machine", "platform.processor"], machine),
        **dict.fromkeys(["platform.release", "platform.version"], "1.0"),
        **dict.fromkeys(["platform.platform", "sysconfig.get_platform"], f"{system}-1.0-{machine}"),
    }


def _python(step: int) -> Answers:
    version = Version(3, sys.version_info.minor + step, sys.version_info.micro + 1)
    parts = tuple(map(str, version[:3]))
    return {
        "sys.version_info": version,
        "sys.version": f"{'.'.join(parts)} (main) [other]",
        "sys.hexversion": int.from_bytes(bytes([*version[:3], 0xF0]), "big"),
        "platform.python_version": ".".join(parts),
        "platform.python_version_tuple": parts,
        "platform.python_implementation": "PyPy" if step < 0 else "CPython",
        "sysconfig.get_python_version": ".".join(parts[:2]),
    }


def _processors(count: int) -> Answers:
    names = ["os.cpu_count", "os.process_cpu_count", "multiprocessing.cpu_count"]
    return {**dict.fromkeys(names, count), "os.sched_getaffinity": set(range(count))}


def others(sources: bytes) -> Iterator[tuple[str, Answers]]:
    """Those that the sources may ask about, each with what completes "it fails ..."."""
    if re.search(rb"platform|\buname\b|\bos\.name\b", sources):
        unix = ("linux", "Linux", "riscv64") if sys.platform == "darwin" else ("darwin", "Darwin", "arm64")
        for own in [_system(*unix, 64), _system("win32", "Windows", "x86", 32)]:
            yield "on another platform", own
    if re.search(rb"version_info|hexversion|sys\.version|sys import .*version|python_(version|impl)", sources):
        yield from (("with another version of Python", _python(step)) for step in (1, -1))
    if re.search(rb"cpu_count|sched_getaffinity", sources):
        yield from (("with another number of processors", _processors(count)) for count in (1, 96))


def imitate(project: Project, answers: Answers) -> None:
    """Only the project's own code is told so: a library would act on it. What a test patches stays patched."""

    def is_asking() -> bool:
        file = nearest().f_code.co_filename
        return file == SEARCHED_CODE or project.owns(file)

    def replace(module: Any, name: str, answer: Any) -> None:
        members, real = vars(module), vars(module).get(name)
        if callable(real):
            intercept(module, name, lambda own, *given, **named: answer if is_asking() else own(*given, **named))
        elif name in members:
            # A test that patches in the real value must not give this very object.
            members[name] = real = real.encode().decode() if type(real) is str else real
            attribute = property(
                lambda _: answer if members[name] is real and is_asking() else members[name],
                lambda _, value: members.update({name: value}),
                lambda _: members.update({name: real}),
            )
            module.__class__ = type("module", (type(module),), {name: attribute})

    for dotted, answer in answers.items():
        home, _, name = dotted.partition(".")
        replace(importlib.import_module(home), name, answer)
