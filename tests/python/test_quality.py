"""Runs the solver on small modules, and reads its tests as their reviewer would."""

import re
from pathlib import Path

import pytest
from test_worker import Worker

CODE = """\
import json


class Pool:
    def __init__(self, limit=4):
        self.limit, self.closed, self._items = limit, False, []

    def add(self, name: str):
        count = len(self._items)
        if count >= self.limit or self.closed:
            raise RuntimeError("no room left")
        self._items.append(name)
        return count

    def names(self):
        return list(self._items)

    def close(self):
        self.closed = True


def greeting(username: str, host: str):
    assert username != host
    return f"{username}@{host}"


def load(path: str):
    try:
        with open(path) as file:
            return json.dumps(json.load(file), indent=2)
    except OSError as error:
        raise LookupError(f"cannot read the settings: {error}") from error
"""
ASKING = """\
def version(host):
    text = host.run()
    if text is None:
        host.close()
    elif "b" in text:
        return "beta"
    elif text:
        return "final"
    return None
"""


@pytest.fixture(scope="module")
def tests(tmp_path_factory: pytest.TempPathFactory) -> dict[str, str]:
    worker = Worker(tmp_path_factory.mktemp("quality"), CODE, "def test_nothing():\n    pass\n")
    worker.ask("begin", file="marks.py", seconds=0)
    worker.ask("solve", seconds=15)
    source = bytes(worker.ask("finish", seconds=0)["file"]).decode()
    worker.process.communicate()
    return {part.partition("(")[0]: part for part in re.split(r"\ndef (?=test_)", source)[1:]}


def about(tests: dict[str, str], start: str) -> str:
    found = "".join(text for name, text in tests.items() if name.startswith(start))
    assert found, tests
    return found


def test_a_value_fits_the_name_of_its_parameter(tests: dict[str, str]) -> None:
    assert 'greeting("alice", "example.test") == "alice@example.test"' in about(tests, "test_greeting")
    assert "limit=-" not in about(tests, "test_pool")


def test_a_name_holds_no_local_variable_and_no_number(tests: dict[str, str]) -> None:
    assert not [name for name in tests if re.search(r"count|(?<!of)_\d+$", name)]
    assert any(re.match("test_load_raises_lookup_error_(with_missing|when_path_is_a_dir)", name) for name in tests)


def test_no_bare_assert_and_no_text_of_the_system_is_pinned(tests: dict[str, str]) -> None:
    assert not re.search("AssertionError|Errno", about(tests, "test_"))
    assert '.startswith("cannot read the settings:")' in about(tests, "test_load_raises")


def test_a_listing_has_something_to_list(tests: dict[str, str]) -> None:
    assert re.search(r'pool\.names\(\) == \["\w+"', about(tests, "test_pool_names"))


def test_what_a_test_puts_to_work_is_closed(tests: dict[str, str]) -> None:
    used = [text for text in tests.values() if "pool.add(" in text]
    assert used
    assert all("pool.close()" in text for text in used)


def test_what_a_mock_returns_names_its_column_and_tells_two_tests_apart(tmp_path: Path) -> None:
    worker = Worker(tmp_path, ASKING, "")
    worker.ask("begin", file="marks.py", seconds=0)
    body = "host = mock.Mock(); host.run.return_value = {}; assert version(host) {}"
    rows = [
        ('"1b"', '== "beta"'),
        ('"1"', '== "final"'),
        ('""', "is None"),
        ("None", "is None; host.close.assert_called()"),
    ]
    worker.offer("version", *(body.format(*row) for row in rows))
    source = bytes(worker.ask("finish", seconds=0)["file"]).decode()
    worker.process.communicate()
    assert '"run_result, expected"' in source, source
    assert re.search("returns_none_when_run_gives_(empty|none)", source), source
