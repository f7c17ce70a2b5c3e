"""Plays a model whose tests hold only here. The worker has no supervisor, as on a system that cannot watch it."""

import platform
import socket
import time
from collections.abc import Iterator

import pytest
from test_worker import Worker

CODE = """\
import ctypes, datetime, json, locale, logging, os, shutil, socket, sqlite3, time
import atexit, concurrent.futures, platform, sys, threading

__version__ = "2.5.1"
STARTED = datetime.datetime.now()
MODE = os.getenv("MARKS_MODE", "plain")
HOST = socket.gethostname()
HAS_TOOL = bool(shutil.which("no-such-tool"))
COLOUR = "red"
try:
    from local import COLOUR
except ImportError:
    pass
RC = os.path.expanduser("~/.marks.json")
SETTINGS = json.load(open(RC)) if os.path.exists(RC) else {}
locale.setlocale(locale.LC_ALL, "")
database = sqlite3.connect("marks.db")
libc = ctypes.CDLL(None)
logging.basicConfig(filename="marks.log")

def is_started_today(): return STARTED.year == %(year)d
def is_same_weekday(): return time.gmtime().tm_wday in %(days)r
def is_lunch_in_june(): return (STARTED.month, STARTED.hour) == (6, 12) and STARTED.year > %(year)d
def is_strict(): return MODE == "strict"
def host(): return HOST
def has_tool(): return HAS_TOOL
def colour(): return COLOUR
def size(): return SETTINGS.get("size", 3)
def half(): return locale.format_string("%%.1f", 0.5)
def major(): return int(__version__.split(".")[0])
def agent(): return "marks/" + __version__
def count(): return database.execute("select 1").fetchone()[0]
def absolute(n): return libc.abs(n)
def has_notes(): return os.path.exists("notes.db")
def machine(): return platform.machine()
def is_windows(): return sys.platform == "win32"
def is_large(): return os.cpu_count() == 96
def save(*_): open("auto.db", "w").close()
def autosave(): return threading.Timer(2, save).start()
def save_at_exit(): return atexit.register(save) is save
def keep(): return KEPT.append(Saver())
def pooled(): return POOL.submit(abs, -2).result()

KEPT, POOL = [], concurrent.futures.ThreadPoolExecutor()

class Saver:
    def __del__(self): save()

def logged(n):
    logging.getLogger().error("got %%s", n)
    return n + 1
"""


@pytest.fixture(scope="module")
def worker(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Worker]:
    now = time.gmtime()
    days = [(now.tm_wday + step) % 7 for step in (-1, 0, 1)]
    own = Worker(tmp_path_factory.mktemp("worker"), CODE % {"year": now.tm_year, "days": days}, "")
    own.ask("begin", file="marks.py", seconds=0)
    yield own
    own.process.communicate()


@pytest.mark.parametrize(
    "subject, body, reason",
    [
        ("count", "assert count() == 1", "may use marks.db, which was opened on import"),
        ("absolute", "assert absolute(-2) == 2", "calls native code through ctypes"),
        ("has_notes", "assert has_notes() is False", "looks for notes.db"),
        ("autosave", "assert autosave() is None", "leaves a thread or a timer running"),
        ("save_at_exit", "assert save_at_exit() is True", "writes auto.db, outside tmp_path, after the test"),
        ("keep", "assert keep() is None", "writes auto.db, outside tmp_path, after the test"),
    ],
)
def test_what_cannot_be_watched_is_refused(worker: Worker, subject: str, body: str, reason: str) -> None:
    verdict = worker.offer(subject, body)
    assert verdict["kept"] == 0 and reason in verdict["segment"]["failures"][0]["diagnostic"]


def test_only_what_holds_everywhere_is_kept(worker: Worker) -> None:
    unsteady = {
        "is_started_today": ("True", "another hour or on another day"),
        "is_same_weekday": ("True", "another hour or on another day"),
        "is_lunch_in_june": ("False", "another hour or on another day"),
        "is_strict": ("False", "$MARKS_MODE"),
        "host": (repr(socket.gethostname()), "user or host"),
        "has_tool": ("False", "user or host"),
        "colour": ("'red'", "who has local.py"),
        "size": ("3", "~/.marks.json"),
        "half": ("'0.5'", "another locale"),
        "major": ("2", "the next version"),
        "machine": (repr(platform.machine()), "another platform"),
        "is_windows": ("False", "another platform"),
        "is_large": ("False", "another number of processors"),
    }
    for subject, (value, _) in unsteady.items():
        assert worker.offer(subject, f"assert {subject}() == {value}")["kept"] == 1, subject
    worker.offer("agent", "assert agent() == 'marks/2.5.1'")
    worker.offer("logged", "assert logged(1) == 2")
    worker.offer("pooled", "assert pooled() == 2")
    account = worker.ask("finish", seconds=0)
    kept = [test["test"].rpartition("assert ")[2] for test in account["tests"]]
    assert kept == ['agent() == f"marks/{marks.__version__}"', "pooled() == 2", "logged(1) == 2"]
    for own in account["withdrawn"]:
        subject = next(name for name in unsteady if f" {name}()" in own["test"])
        assert unsteady[subject][1] in own["reason"] and own["reason_code"] == "environment_dependent", own
