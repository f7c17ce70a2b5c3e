"""The speed of the whole job with the solver, by the number of jobs and of cores.

The project's build and the run of its own tests are cached first. Needs Linux, and for Java what suite.py needs.
"""

import argparse
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import cover_subjects
import peers
import stripped
import suite

JAVA = {"commons-text": stripped.Source(suite.LIBRARIES[-1]), "jsoup": suite.NAMED["jsoup"]}
PYTHON = {package: name for name, package in (cover_subjects.PACKAGES | cover_subjects.HELD_OUT).items()}
COLUMNS = ["run", "tests", "seconds", "of them solving", "tests a minute", "as in the first run"]


def warm_up(command: list[str | Path], root: Path) -> None:
    """Runs it as far as the first test, by when all that can be cached is."""
    with subprocess.Popen([*command, "-v"], cwd=root, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert process.stderr
        next((line for line in process.stderr if b"is verified" in line), None)
        process.send_signal(signal.SIGINT)
        process.communicate()


def timed(command: list[str | Path], root: Path, output: Path) -> tuple[float, float]:
    """The seconds in all, and from the start of Java's solver until the tests run together."""
    start, marks = time.monotonic(), dict[bytes, float]()
    with output.open("wb") as rows, subprocess.Popen(command, cwd=root, stdout=rows, stderr=subprocess.PIPE) as process:
        assert process.stderr
        for line in process.stderr:
            marks.setdefault(line.partition(b" (")[0], time.monotonic())
    if process.returncode:
        raise SystemExit(f"{command} ended with status {process.returncode}")
    return time.monotonic() - start, marks.get(b"running the tests together", 0) - marks.get(b"solving", 0)


def tests_in(output: Path) -> list[str]:
    """The text of each that is verified."""
    rows = list(map(json.loads, output.read_text().splitlines()))
    java = [row["test"] for row in rows if row.get("status") == "verified" and "test" in row]
    return java + [test["test"] for row in rows for test in row.get("tests", [])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    peers.add_own_arguments(parser)
    parser.add_argument("project", choices=[*JAVA, *PYTHON])
    parser.add_argument("runs", nargs="*", metavar="JOBS[/CORES]", help="such as 1/1 2; 0 leaves --jobs out")
    parser.add_argument("--time-limit")
    parser.add_argument("--shard", default="0/1", metavar="I/N")
    parser.add_argument("--no-warm-up", action="store_true")
    arguments = parser.parse_args()
    binary, work = (arguments.binary or peers.build_ours()).resolve(), arguments.work.resolve()

    command: list[str | Path]
    if (name := arguments.project) in JAVA:
        root, command = stripped.project(JAVA[name], work), [binary, "suite"]
    else:
        (subject,) = cover_subjects.subjects(work, {PYTHON[name]: name}, 1)
        root = subject.fresh_project(work / "jobs" / name)
        command = [binary, "cover", name, "--project", ".", "--python", subject.python(work)]
    command += ["--strategy", "solver", "--fresh", "--json", "--shard", arguments.shard]
    if name in JAVA and not arguments.no_warm_up:
        warm_up(command, root)
    command += ["--time-limit", arguments.time_limit] if arguments.time_limit else []

    print(f"{peers.processor()}\n\n|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    first = None
    for run in arguments.runs:
        (jobs, _, cores), output = run.partition("/"), work / f"jobs-{name}-{run.replace('/', '-')}.jsonl"
        allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[: int(cores) if cores else None]))
        flags = ["--jobs", jobs] if int(jobs) else []
        seconds, solving = timed(["taskset", "-c", allowed, *command, *flags], root, output)
        tests = tests_in(output)
        first = first or set(tests)
        figures = [len(tests), seconds, solving, 60 * len(tests) / seconds, sum(test in first for test in tests)]
        print(f"| {run} |", " | ".join(f"{figure:.0f}" for figure in figures), "|", flush=True)


if __name__ == "__main__":
    main()
