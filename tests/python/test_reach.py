"""The search on code that needs collaborators, files or the machine, with no annotations to go by."""

import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
from test_worker import Worker

HOSTS = """\
import subprocess


class RemoteHost:
    def __init__(self, address):
        subprocess.run(["ssh", address, "true"], check=True)

    def run_command(self, command):
        raise NotImplementedError


class Probe:
    def __init__(self, host):
        self.host = host

    def fetch_json(self, url):
        return subprocess.check_output(["curl", url])
"""
CODE = """\
import json
import os

from hosts import Probe


class MemoryProbe(Probe):
    def free_pages(self):
        rc, out, err = self.host.run_command("vmstat")
        for line in out.splitlines():
            if "free pages" in line:
                return int(line.split()[0])
        rc, out, err = self.host.run_command("sysctl vm.free")
        return int(out.split("=")[1])

    def owner(self):
        return self.fetch_json("https://example.test/host")["owner"]["name"].title()


def watch(loop, seen):
    def on_event(event):
        if event["kind"] == "stop":
            seen.append(event["time"])

    loop.add_listener(on_event)


def in_container():
    return "yes" if os.path.exists("/.containerenv") else "no"


def stored(folder, name):
    with open(os.path.join(folder, name + ".json")) as file:
        return json.load(file)["count"] + 1


def remember(word):
    with open(os.path.expanduser("~/.words"), "a") as file:
        file.write(word)
"""
SCRATCH = """\
import atexit, os, shutil, tempfile

FOLDER = tempfile.mkdtemp(dir=os.path.expanduser("~"))
atexit.register(shutil.rmtree, {removed}, ignore_errors=True)


def double(n):
    return n * 2
"""


@pytest.fixture(scope="module")
def solved(tmp_path_factory: pytest.TempPathFactory) -> tuple[Path, Any]:
    worker = Worker(tmp_path_factory.mktemp("reach"), CODE, "", hosts=HOSTS)
    worker.ask("begin", file="marks.py", seconds=10)
    worker.ask("solve", seconds=14)
    report = worker.ask("finish", seconds=0)
    worker.process.communicate()
    return worker.root, {**report, "source": bytes(report["file"]).decode()}


def test_every_line_is_reached(solved: tuple[Path, Any]) -> None:
    assert solved[1]["missing_lines"] == []


@pytest.mark.parametrize(
    "expected",
    [
        r"host = mock\.Mock\(spec=RemoteHost\)",
        r"host\.run_command\.return_value = \(0, ",
        r'"marks\.MemoryProbe\.fetch_json"',
        r'"os\.path\.exists"',
        r'\.json"\)\.write_text\(',
    ],
)
def test_what_the_code_needs_is_provided(solved: tuple[Path, Any], expected: str) -> None:
    assert re.search(expected, solved[1]["source"]), solved[1]["source"]


def test_the_written_tests_leave_the_home_alone(solved: tuple[Path, Any], tmp_path: Path) -> None:
    root, report = solved
    (root / "tests/test_marks.py").write_text(report["source"])
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    subprocess.run(command, cwd=root, env={"HOME": str(tmp_path)}, check=True)
    assert "remember(" in report["source"] and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("removed", "count"), [("FOLDER", 1), ('os.path.expanduser("~/notes")', 0)])
def test_an_exit_handler_may_remove_only_what_the_import_made(tmp_path: Path, removed: str, count: int) -> None:
    worker = Worker(tmp_path, SCRATCH.format(removed=removed), "")
    worker.ask("begin", file="marks.py", seconds=10)
    worker.offer("double", "assert double(2) == 4")
    assert len(worker.ask("finish", seconds=0)["tests"]) == count
    worker.process.communicate()
