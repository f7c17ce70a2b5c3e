"""Starts the worker. An interpreter that is too old must get as far as saying so, so this file is plain."""

import gc
import json
import os
import sys


def lack():  # type: () -> str
    if sys.version_info < (3, 9):  # noqa: UP036
        return "it is Python " + sys.version.split()[0] + ", and 3.9 or later is needed"
    if not hasattr(os, "fork"):
        return "it cannot fork on this system"
    return ""


def major_version(name):  # type: (str) -> int
    try:
        return int(__import__(name).__version__.split(".")[0])
    except ImportError:
        return 0


def main():  # type: () -> None
    if lack():
        print(json.dumps({"unusable": lack()}))
        return
    # Imports leave little garbage, and looking for it slows them. It is turned on again after them.
    gc.disable()
    if sys.argv[1:]:
        from exlong_worker.execution import fork

        del sys.path[0]
        fork.serve_new_interpreter(sys.argv[1])
    from importlib.util import find_spec

    from exlong_worker.project import manage_py

    uses_manage_py = bool(manage_py.find(os.getcwd())) and bool(find_spec("django"))
    if major_version("pytest") < 7 and not uses_manage_py:
        print(json.dumps({"missing": ["pytest>=7" if major_version("pytest") else "pytest"]}))
        return
    needs = ["coverage"] * (major_version("coverage") < 7)
    needs += ["pytest-django"] * (uses_manage_py and (major_version("pytest") < 7 or not find_spec("pytest_django")))
    if needs:
        print(json.dumps({"needs": needs}))
        return
    from exlong_worker import server

    del sys.path[0]
    server.main()


main()
