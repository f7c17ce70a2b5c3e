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
    missing = []
    for name, least in [("pytest", 7), ("coverage", 6)]:
        try:
            if int(__import__(name).__version__.split(".")[0]) < least:
                missing.append(name + ">=" + str(least))
        except ImportError:
            missing.append(name)
    if missing:
        print(json.dumps({"missing": missing}))
        return
    from exlong_worker import server

    del sys.path[0]
    server.main()


main()
