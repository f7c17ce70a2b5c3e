"""Plays the model: gives the worker answers of each kind, and looks at what it keeps and what it says."""

import json
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

SOURCES = Path(__file__).parents[2] / "crates/python/worker"
CODE = """\
LIMIT = 10
seen = []


def double(n):
    return n * 2


def grade(n):
    if n > LIMIT:
        return double(n)
    return 0


def remember(word):
    seen.append(word)
    return word.upper()


def letters():
    return list(set("abcdefgh"))


import datetime, os, tempfile

AT_IMPORT = {"user": os.environ.get("USER"), "day": datetime.date.today().day, "year": datetime.date.today().year}


def cache():
    return os.path.join(tempfile.gettempdir(), "marks")


def user():
    return AT_IMPORT["user"]


def day():
    return AT_IMPORT["day"]


def in_git():
    return os.path.isdir(".git")


class Box:
    def __init__(self, side=1):
        self.side = side

    def area(self, scale=1):
        return scale * self.side**2


def footer():
    return f"Copyright {AT_IMPORT['year']}"


def region():
    return os.getenv("MARKS_REGION")


def table(n):
    rows = {f"row number {at}": at for at in range(n)}
    return rows
"""
EXISTING = "import marks\n\ndef test_nothing_is_remembered():\n    assert marks.seen == []\n"


class Worker:
    def __init__(self, folder: Path, code: str = CODE, existing: str = EXISTING, **others: str) -> None:
        self.root = root = folder / "copy/project"
        (root / "tests").mkdir(parents=True)
        (folder / "tmp").mkdir()
        (folder / "home").mkdir()
        modules = {f"{name}.py": text for name, text in {"marks": code, **others}.items()}
        for name, text in modules.items():
            (root / name).write_text(text)
        (root / "tests/test_old.py").write_text(existing)
        environment = {**os.environ, "TMPDIR": str(folder / "tmp"), "HOME": str(folder / "home"), "PYTHONHASHSEED": "0"}
        # As in a real run, each interpreter reuses the bytecode of a scratch copy of the worker.
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        main = shutil.copytree(SOURCES, folder / "worker") / "main.py"
        command, pipe = [sys.executable, str(main)], subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, text=True)
        self.ask(
            "open",
            root=str(root),
            original=str(folder / "original"),
            test_timeout=1,
            seed=0,
            files=list(modules),
            absent=["local.py"],
        )
        self.ask("prepare", variables=[], formatters={})
        self.ask("measure", seconds=60)

    def ask(self, request: str, **arguments: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps({"request": request, **arguments}), file=self.process.stdin, flush=True)
        reply = next(reply for reply in map(json.loads, self.process.stdout) if "versions" not in reply)
        assert "answer" in reply, reply
        return reply["answer"]

    def offer(self, segment: str, *bodies: str, record: str = "") -> Any:
        tests = "".join(f"def test_{n}(monkeypatch):\n    {body}\n\n" for n, body in enumerate(bodies))
        answer = f"Here you are:\n```python\nfrom your_module import {segment}\n\n{tests}```\nGood luck!"
        return self.ask("offer", segment=segment, answers=[answer], origin="model", record=record, seconds=60)


@pytest.fixture(scope="module")
def started(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Worker]:
    worker = Worker(tmp_path_factory.mktemp("worker"))
    yield worker
    worker.process.communicate()


@pytest.fixture
def worker(started: Worker) -> Worker:
    started.ask("begin", file="marks.py", seconds=0)
    return started


def test_each_round_is_about_the_weakest_score_and_passing_tests_stay(worker: Worker) -> None:
    (first,) = [
        segment for segment in worker.ask("segments", everything=False)["segments"] if segment["name"] == "grade"
    ]
    assert (first["state"], first["missing_lines"]) == ("coverage_gap", [10, 11, 12])
    assert first["definitions"] == ["# in marks\nLIMIT = 10", "# in marks\ndef double(n):\n    return n * 2"]

    segment = worker.offer("grade", "assert grade() == 0")["segment"]
    assert segment["state"] == "error" and "TypeError: grade() missing" in segment["failures"][0]["diagnostic"]

    verdict = worker.offer("grade", "assert grade(20) == 41", "assert grade(30) == 61", "assert grade(1) == 0")
    assert (verdict["kept"], verdict["segment"]["state"]) == (1, "failure")
    assert "assert 40 == 41" in verdict["segment"]["failures"][0]["diagnostic"]

    segment = worker.offer("grade", "assert grade(2) == 0")["segment"]
    assert (segment["state"], segment["missing_lines"]) == ("coverage_gap", [11])

    segment = worker.offer("grade", "assert grade(20) == 40")["segment"]
    assert segment["state"] == "surviving_mutants"
    assert [(own["before"], own["after"]) for own in segment["survivors"]] == [("n > LIMIT", "n >= LIMIT")]

    assert worker.offer("grade", "# I think that this is 20.\n    assert grade(10) == 0")["segment"]["state"] == "done"
    (test,) = worker.ask("finish", seconds=120)["tests"]
    assert (test["origin"], test["pinned"], len(test["cases"])) == ("model", False, 3)
    assert "parametrize" in test["test"] and "I think" not in test["test"]


@pytest.mark.parametrize(
    "body, reason",
    [
        ("grade(20)", "no assertion"),
        ("assert grade(20) is not None", "almost any result"),
        ("assert isinstance(grade(20), int)", "only a type"),
        ("from _pytest import outcomes\n    assert grade(20) == 40", "_pytest.outcomes, which is private"),
        ("grade(20)\n    two = 2\n    assert two == 2", "do not involve"),
        ("grade(20)\n    own = Mock(return_value=3)\n    assert own() == 3", "only its own mock"),
        ("try:\n        assert grade(20) == 1\n    except Exception:\n        pass", "no assertion"),
        ("os.environ['MARKS'] = '1'\n    assert grade(20) == 40", "leaves $MARKS changed"),
        ("open('notes.txt', 'w').close()\n    assert grade(20) == 40", "writes notes.txt"),
        ("import marks\n    assert marks.region() is None", "reads $MARKS_REGION, and neither sets nor unsets it"),
        ("while grade(20):\n        pass\n    assert grade(1) == 0", "did not finish"),
        ("os._exit(grade(1))\n    assert grade(1) == 0", "ended the Python process"),
    ],
)
def test_a_worthless_or_harmful_test_is_refused(worker: Worker, body: str, reason: str) -> None:
    verdict = worker.offer("grade", body)
    assert verdict["kept"] == 0
    assert reason in verdict["segment"]["failures"][0]["diagnostic"]


def test_what_is_left_has_a_code_that_is_remembered(worker: Worker) -> None:
    def left() -> list[tuple[str, str, bool]]:
        return [
            (own["reason_code"], own["reason"], own["remembered"]) for own in worker.ask("finish", seconds=0)["left"]
        ]

    worker.offer("double", "open('notes.txt', 'w').close()\n    assert double(2) == 4")
    reason, saved = "it writes notes.txt, outside tmp_path", worker.ask("save")
    assert left() == [("side_effect", reason, False)]
    worker.ask("begin", file="marks.py", seconds=0)
    worker.ask("restore", **saved, seconds=60)
    assert left() == [("side_effect", reason, True)]


def test_a_test_that_hides_its_use_of_the_network_is_refused(worker: Worker) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"__import__('socket').create_connection({server.getsockname()!r})"
        verdict = worker.offer("grade", f"try:\n        {connect}\n    except: pass\n    assert grade(20) == 40")
        assert verdict["kept"] == 0 and "uses the network" in verdict["segment"]["failures"][0]["diagnostic"]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("record", ["values", "calls"])
def test_a_wrong_value_is_recorded_and_the_test_says_so(worker: Worker, record: str) -> None:
    assert worker.offer("double", "expected = 9\n    assert double(4) == expected", record=record)["kept"] == 1
    (case,) = worker.ask("save")["cases"]
    assert (case["origin"], case["pinned"]) == ("repair", True)
    assert "double(4)" in case["function"] and "8" in case["function"] and "9" not in case["function"]


def test_polluters_and_tests_that_depend_on_the_hash_seed_are_withdrawn(worker: Worker) -> None:
    assert worker.offer("remember", "assert remember('a') == 'A'")["kept"] == 1
    assert worker.offer("letters", "assert letters() == []", record="values")["kept"] >= 1
    assert worker.offer("double", "assert double(4) == 8")["kept"] == 1
    account = worker.ask("finish", seconds=120)
    assert [test["subject"] for test in account["tests"]] == ["double"]
    assert [(own["reason_code"], own["reason"]) for own in account["withdrawn"]] == [
        ("breaks_other_test", "it makes test_nothing_is_remembered fail"),
        ("environment_dependent", "it fails with another hash seed, time zone, locale, user or host"),
    ]


def test_a_test_that_breaks_one_of_another_module_is_withdrawn(tmp_path: Path) -> None:
    counts = "import marks\n\n\ndef count():\n    return len(marks.seen)\n"
    worker, finished = Worker(tmp_path, existing="def test_nothing():\n    pass\n", counts=counts), []
    for file, name, check in [("marks.py", "remember", "remember('a') == 'A'"), ("counts.py", "count", "count() == 0")]:
        worker.ask("begin", file=file, seconds=0)
        assert worker.offer(name, f"assert {check}")["kept"] == 1
        assert len(worker.ask("finish", seconds=0)["tests"]) == 1
        finished.append((file, worker.ask("hand_over")))
    summaries = worker.ask("confirm", modules=finished, seconds=60)["summaries"]
    worker.process.communicate()
    assert [own["reason_code"] for own in summaries["marks.py"]["withdrawn"]] == ["breaks_other_test"]
    assert [len(own["tests"]) for own in summaries.values()] == [0, 1]


@pytest.mark.parametrize("subject", ["cache", "user", "day"])
def test_no_test_pins_what_is_true_only_of_this_run(worker: Worker, subject: str) -> None:
    worker.offer(subject, f"assert {subject}() == 'x'", record="values")
    assert worker.ask("finish", seconds=0)["tests"] == []


def test_a_year_that_was_read_on_import_is_recorded_as_relative(worker: Worker) -> None:
    worker.offer("footer", "assert footer() == 'x'", record="calls")
    (case,) = worker.ask("save")["cases"]
    assert case["function"].endswith('== f"Copyright {datetime.date.today().year}"')


def test_a_comment_says_what_is_returned(worker: Worker) -> None:
    worker.offer("double", "assert double(0) == 0")
    worker.offer("double", "assert double(4) == 8")
    worker.offer("table", "assert table(2) == {'row number 0': 0, 'row number 1': 1}")
    comments = [test["comment"] for test in worker.ask("finish", seconds=0)["tests"]]
    assert comments == ["Returns 0 or 8, from `n * 2`.", "Returns a dict of 2 items."]


def test_a_name_gives_an_option_of_the_call_and_none_of_the_set_up(worker: Worker) -> None:
    answer = "def test_it():\n    box = Box(side=3)\n    assert box.area(scale=2) == 0\n"
    worker.ask("offer", segment="Box.area", answers=[answer], origin="model", record="calls", seconds=60)
    names = [test["name"] for test in worker.ask("finish", seconds=0)["tests"]]
    assert names == ["test_box_init_with_side", "test_box_area_with_scale"]


def test_a_repair_may_not_check_less(tmp_path: Path) -> None:
    text = "from marks import grade\n\ndef test_it():\n    # Kept.\n    assert grade(1) == 0\n"
    text += "    assert grade(20, 1) == 41\n"
    worker = Worker(tmp_path, existing=text)
    (question,) = worker.ask("begin_repair", file="tests/test_old.py", mechanically=True, seconds=60)["questions"]
    assert "def grade(n)" in question["definitions"][0]
    shorter = "def test_it():\n    assert grade(1) == 0\n"
    assert "checks less" in worker.ask("offer_repair", name="test_it", answer=shorter)["problem"]
    assert not worker.ask("offer_repair", name="test_it", answer=shorter + "    assert grade(20) == 40")["problem"]
    account = worker.ask("finish_repair")
    assert bytes(account["file"]).decode() == text.replace("20, 1) == 41", "20) == 40")
    changed = {"line": 6, "before": "assert grade(20, 1) == 41", "after": "assert grade(20) == 40"}
    assert account["tests"][0]["changed_expectations"] == [changed]
    worker.process.communicate()
