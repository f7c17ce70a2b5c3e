"""Runs `exlong-gen cover` and its peers on real modules, from no tests, and scores each tool's tests in one way.

Coverage is lines plus branches, from coverage.py over a plain pytest run. The mutation score is that of
`exlong-gen cover --measure`. It needs bubblewrap. A run that is in the work folder is not repeated, so it can be made
in pieces. Give it the cores that the figures should be for, with taskset.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import cover_applications
import cover_peers
from cover_subjects import HELD_OUT, PACKAGES, Subject, sandbox, subjects
from peers import Peers, add_arguments, build_ours

STRATEGIES = ["best", "fast", "model", "solver"]


def cover(binary: Path, subject: Subject, project: Path, python: Path, *flags: str) -> dict[str, Any]:
    """The module's row from `exlong-gen cover --json`."""
    command = [binary, "cover", subject.file, "--project", ".", "--python", python, "--json", *flags]
    ran = subprocess.run([str(part) for part in command], cwd=project, stdout=subprocess.PIPE, check=False)
    # A module that cannot be tested has no row, and counts with no coverage.
    return {"mutants": {"total": 0, "killed": 0}, **json.loads(ran.stdout or "{}")}


def judge(subject: Subject, project: Path, python: Path) -> dict[str, Any]:
    """What failing tests cover counts too."""

    def coverage(*arguments: str | Path) -> str:
        # Some projects write to the home on import.
        start = [*sandbox(project), "env", "PYTHONPATH=src", "HOME=/tmp", "timeout", "300"]
        command = [*start, python, "-m", "coverage", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    report = project / "coverage.json"
    report.unlink(missing_ok=True)
    output = coverage("run", "--branch", f"--include={subject.file}", "-m", "pytest", "-q", "--tb=no", *subject.tests)
    coverage("json", "-o", report)
    # A project's own `source` setting overrides `--include`.
    files = json.loads(report.read_text())["files"] if report.exists() else {}
    percent = files[str(subject.file)]["summary"]["percent_covered"] if str(subject.file) in files else 0.0
    return {"coverage": percent, "pytest": output.strip().rpartition("\n")[2].partition(" in ")[0]}


def processor_seconds() -> float:
    """Of the children that have ended. On shared cores it shows how much of its time a tool really had."""
    return sum(os.times()[2:4])


def result(tool: str, subject: Subject, arguments: argparse.Namespace) -> dict[str, Any]:
    """Generates and judges, unless that was done before."""
    work, project = arguments.work, arguments.work / "runs" / tool / subject.name
    record, python = project.with_name(f"{subject.name}.json"), subject.python(work)
    found = json.loads(record.read_text()) if record.exists() else {}
    if not found:
        subject.fresh_project(project)
        start, busy = time.monotonic(), processor_seconds()
        if tool == "pynguin":
            cover_peers.pynguin(subject, project, work, arguments.seconds)
        elif tool == "coverup":
            cover_peers.coverup(subject, project, Peers.from_arguments(arguments), arguments.seconds)
        else:
            flags = ["--strategy", tool, "--model", "small", "--threads", str(arguments.threads), "--write", "--fresh"]
            found["own"] = cover(
                arguments.binary, subject, project, python, *flags, f"--time-limit={arguments.seconds}"
            )
        found.update(seconds=time.monotonic() - start, busy=processor_seconds() - busy)
        record.write_text(json.dumps(found))
    if "coverage" not in found and not arguments.no_judging:
        found.update(judge(subject, project, python))
        own = found.get("own", {}).get("mutants")
        is_whole = own and not own.get("untried")
        measured = {} if is_whole else cover(arguments.binary, subject, project, python, "--measure", "-q")
        found["mutants"] = measured.get("mutants", own)
        record.write_text(json.dumps(found))
    if "mutmut" not in found and arguments.mutmut:
        # It needs coverage.py's report.
        found.update({} if "coverage" in found else {"judged": judge(subject, project, python)})
        found["mutmut"] = cover_peers.mutmut(subject, project, work, arguments.mutmut)
        record.write_text(json.dumps(found))
    return found


def as_reported(found: dict[str, Any]) -> dict[str, Any]:
    """With the figures that `cover` gives for its own tests."""
    tally = found["own"].get("after", {"lines": 1, "branches": 0, "covered_lines": 0, "covered_branches": 0})
    share = (tally["covered_lines"] + tally["covered_branches"]) / (tally["lines"] + tally["branches"])
    return {**found, "coverage": 100 * share, "mutants": found["own"]["mutants"]}


def figures(found: dict[str, Any]) -> dict[str, float]:
    """Shares are in percent. A run with no mutant in covered code has no mutation score."""
    row, mutants = {"coverage": found["coverage"]}, found["mutants"]
    if mutants["total"]:
        row["killed"] = 100 * mutants["killed"] / mutants["total"]
    if found.get("own", {}).get("model"):
        own, tally = found["own"], found["own"]["by_model"]
        reached = tally["covered_lines"] + tally["covered_branches"]
        row["model's coverage"] = 100 * reached / (tally["lines"] + tally["branches"])
        row["model's kills"] = 100 * own["mutants"]["killed_by_model"] / max(own["mutants"]["total"], 1)
    if found.get("mutmut", {}).get("total"):
        row["killed of mutmut's"] = 100 * found["mutmut"]["killed"] / found["mutmut"]["total"]
    return {**row, "seconds": found["seconds"], "processor seconds": found["busy"]}


def print_table(tool: str, results: dict[str, dict[str, Any]]) -> None:
    """Each module, then the medians and the pooled mutation score."""
    rows = {name: figures(found) for name, found in results.items()}
    columns = sorted((list(row) for row in rows.values()), key=len)[-1]
    rows["median"] = {key: statistics.median(row[key] for row in rows.values() if key in row) for key in columns}
    print(f"\n| {tool} | {' | '.join(columns)} | pytest |\n|{'---|' * (len(columns) + 2)}")
    for name, row in rows.items():
        cells = [f"{row[key]:.0f}" if key in row else "-" for key in columns]
        print(f"| {name} | {' | '.join(cells)} | {results.get(name, {}).get('pytest', '')} |")
    killed, total = (sum(found["mutants"][key] for found in results.values()) for key in ("killed", "total"))
    print(f"\n{killed} of all {total} mutants in covered code were killed")


def main() -> None:
    """Prints a table for each tool."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument("tools", nargs="+", choices=[*STRATEGIES, "pynguin", "coverup"], help="a strategy, or a peer")
    parser.add_argument("--seconds", type=int, default=180, help="for each module")
    parser.add_argument("--held-out", action="store_true", help="other packages, on which nothing was tuned")
    parser.add_argument("--applications", action="store_true", help="modules of applications, with their conftest")
    parser.add_argument("--draw", action="store_true", help="ten modules of CoverUp's benchmark, held out")
    parser.add_argument("--development", action="store_true", help="ten others, on which the solver was developed")
    parser.add_argument("--only", nargs="+", metavar="MODULE")
    parser.add_argument("--no-judging", action="store_true", help="only generate, and print what cover reports")
    parser.add_argument("--mutmut", type=int, metavar="N", help="also try so many of mutmut's mutants in each module")
    arguments = parser.parse_args()
    arguments.work, arguments.binary = arguments.work.resolve(), (arguments.binary or build_ours()).resolve()
    if arguments.applications:
        chosen = cover_applications.applications(arguments.work, arguments.only)
    elif arguments.draw or arguments.development:
        draw = cover_applications.DRAW if arguments.draw else cover_applications.DEVELOPMENT
        chosen = cover_applications.drawn(draw, arguments.work, arguments.only)
    else:
        chosen = subjects(arguments.work, *((HELD_OUT, 1) if arguments.held_out else (PACKAGES, 2)))
    chosen = [subject for subject in chosen if subject.name in (arguments.only or [subject.name])]
    for tool in arguments.tools:
        results = {subject.name: result(tool, subject, arguments) for subject in chosen}
        if not arguments.no_judging:
            print_table(tool, results)
        elif tool in STRATEGIES:
            print_table(tool, {name: as_reported(found) for name, found in results.items()})


if __name__ == "__main__":
    main()
