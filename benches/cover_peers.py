"""Runs the other test generators. Each leaves its tests in the project's tests/ folder."""

import subprocess
from pathlib import Path

from cover_subjects import Subject, environment, sandbox


def pynguin(subject: Subject, project: Path, work: Path, seconds: int) -> None:
    """DynaMOSA with type tracing and private functions, which both raise its coverage, and mutation-led assertions."""
    python = environment(work / "pynguin", "pynguin[fandango-faker]==0.48.0")
    options = {
        "--project-path": project,
        "--module-name": subject.name,
        "--output-path": project / "tests",
        "--report-dir": "/tmp/report",
        "--seed": 1,
        "--element-visibility": "ALL",
        "--type-tracing": 0.05,
        "--no-xfail": True,
        "--maximum-search-time": seconds * 4 // 5,
        "--maximum-mutation-time": seconds // 8,
    }
    settings = ["env", "PYNGUIN_DANGER_AWARE=1", "PYTHONHASHSEED=0"]
    # It writes nothing until it has finished, so it may overrun.
    limit = ["timeout", "-s", "KILL", str(seconds * 3 // 2)]
    command = [*settings, *limit, python, "-m", "pynguin", "-v", "--no-rich"]
    command += [str(part) for option in options.items() for part in option]
    with (project / "log.txt").open("w") as log:
        subprocess.run([*sandbox(project), *command], stdout=log, stderr=log, check=False)
