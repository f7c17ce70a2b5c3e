"""Runs pytest as the user would: a new process in a clean copy, with the project's own options and plugins."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..project.checkout import Checkout
from ..project.private_values import PrivateValues
from . import report_plugin

# Unlike `python -m pytest`, the script `pytest` does not put the working directory on the path.
SCRIPT = "import sys, pytest\n\nif __name__ == '__main__':\n    sys.exit(pytest.console_main())\n"
PLAIN = ()
AS_MODULE = ("-m", "pytest")
# What was red before must not keep the new tests from running.
OPTIONS = ("--maxfail=0", "--continue-on-collection-errors")
WORKERS_OWN = ("PYTHONHASHSEED", "COVERAGE_CORE")
NO_TESTS = 5
MAX_OUTPUT = 1200


@dataclass
class PytestReport:
    outcomes: dict[str, str]
    """By test, or by file if it cannot be collected: `passed`, `failed`, `skipped`, or a plugin's own word."""
    status: int | None
    """None if it ran out of time."""
    output: str

    @property
    def is_green(self) -> bool:
        return self.status in (0, NO_TESTS)

    @property
    def has_run(self) -> bool:
        return self.is_green or self.status == 1

    def failed(self) -> set[str]:
        return {test for test, outcome in self.outcomes.items() if outcome == "failed"}


@dataclass
class UserPytest:
    checkout: Checkout
    private: PrivateValues
    timeout: float
    passed_over: Sequence[str] = ()
    command: Sequence[str] = PLAIN
    arguments: Sequence[str] = ()
    path: list[str] = field(default_factory=list)

    def run(self, files: Iterable[str] | None = None) -> PytestReport:
        """It collects as usual, and then runs only the tests in `files`, if they are given."""
        project = self.checkout.project
        with tempfile.TemporaryDirectory() as name, self.private.real():
            self.checkout.restore()
            folder, module = Path(name), report_plugin.VARIABLE.lower()
            shutil.copyfile(report_plugin.__file__, folder / f"{module}.py")
            orders = {"original": project.original, "copy": project.root, "report": folder / "report"}
            chosen = {"files": None if files is None else list(files), "passed_over": list(self.passed_over)}
            (folder / "orders").write_text(json.dumps({**orders, **chosen}, default=str))
            (folder / "report").touch()
            environment = {key: value for key, value in os.environ.items() if key not in WORKERS_OWN}
            path = os.pathsep.join(filter(None, [*self.path, os.environ.get("PYTHONPATH"), name]))
            environment.update({"PYTHONPATH": path, report_plugin.VARIABLE: str(folder / "orders")})
            (folder / "pytest").write_text(SCRIPT)
            start = self.command or [str(folder / "pytest")]
            command = [sys.executable, *start, "-p", module, *OPTIONS, *self.arguments]
            with open(folder / "output", "wb") as output:
                process = subprocess.Popen(command, cwd=project.root, env=environment, stdout=output, stderr=output)
            try:
                status = process.wait(self.timeout)
            except subprocess.TimeoutExpired:
                process.kill()
                status = None
            outcomes: dict[str, str] = {}
            for test, outcome in map(json.loads, (folder / "report").read_text().split("\n")[:-1]):
                outcomes[test] = outcome if outcomes.get(test, "passed") == "passed" else outcomes[test]
            said = (folder / "output").read_text(errors="replace").replace(f"{project.root}/", "").strip()
        return PytestReport(outcomes, status, "" if self.private.values else said[-MAX_OUTPUT:])
