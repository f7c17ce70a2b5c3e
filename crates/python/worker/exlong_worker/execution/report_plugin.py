"""A plugin for the user's own pytest, which reports each outcome. It is copied out of the package, and stands alone."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

import pytest

VARIABLE = "EXLONG_GEN_PLUGIN"


def import_from_copy(original: str, copy: str) -> None:
    """An editable install leads to the user's folder, which is not what is being tested."""

    def moved(path: str) -> str:
        new = copy + path[len(original) :] if f"{path}/".startswith(f"{original}/") else path
        return new if os.path.exists(new) or os.path.exists(f"{new}.py") else path

    sys.path[:] = map(moved, sys.path)
    tables = [
        getattr(sys.modules[name], "MAPPING", {}) for name in list(sys.modules) if name.startswith("__editable__")
    ]
    for table in [*tables, *(getattr(finder, "_redirections", {}) for finder in sys.meta_path)]:
        table.update({name: moved(path) for name, path in table.items()})


class Reporter:
    def __init__(self, config: Any, orders: dict[str, Any]) -> None:
        self.config, self.orders, self.passed_over = config, orders, set(orders["passed_over"])

    def _id(self, node: str) -> str:
        file, colons, name = node.partition("::")
        return os.path.relpath(self.config.rootpath / file, self.orders["copy"]) + colons + name

    def _write(self, node: str, outcome: str) -> None:
        # The workers of xdist hand their reports on.
        if not hasattr(self.config, "workerinput"):
            with open(self.orders["report"], "a") as report:
                print(json.dumps([self._id(node), outcome]), file=report)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        def is_wanted(test: str) -> bool:
            files = self.orders["files"]
            return test not in self.passed_over and (files is None or test.partition("::")[0] in files)

        items[:] = [item for item in items if is_wanted(self._id(item.nodeid))]

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._write(report.nodeid, "failed")

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            self._write(report.nodeid, report.outcome)


def pytest_configure(config: Any) -> None:
    config.pluginmanager.register(Reporter(config, ORDERS))


if __name__ == VARIABLE.lower():
    with open(os.environ[VARIABLE]) as file:
        ORDERS = json.load(file)
    import_from_copy(ORDERS["original"], ORDERS["copy"])
