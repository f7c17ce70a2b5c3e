//! A written test harms nothing and leaks nothing, and what is remembered is not trusted too far.

use std::process::Command;

use serde_json::Value;

use super::{ENVIRONMENT, cover, cover_command, repository};
use crate::support::{Run, Sandbox};

const SETTINGS: (&str, &str) = ("pytest.ini", "[pytest]\npythonpath = .\n");
const SHOP: &str = r#"
import atexit, datetime, importlib.metadata, logging, os, pkgutil, socket, sqlite3, sys, tempfile, weakref
from pathlib import Path

from keys import SIGNING_KEY

__version__ = "3.1.4"
TOKEN = os.environ["SHOP_TOKEN"]
REGION = os.getenv("SHOP_REGION", "north")
YEAR = datetime.date.today().year
PLUGINS = [own.name for own in pkgutil.iter_modules([os.path.dirname(__file__)])]
IS_TERMINAL = os.isatty(sys.stdout.fileno())
connection = sqlite3.connect(Path(__file__).with_name("dev.db"))
atexit.register(connection.close)
logging.basicConfig(filename="shop.log")

class _Unbound:
    def __getattr__(self, name):
        raise RuntimeError("outside of a request")

request = _Unbound()

def purge():
    connection.execute("create table if not exists users(name)")
    return connection.execute("delete from users").rowcount

def has_interfaces():
    try:
        return bool(socket.if_nameindex())
    except OSError:
        return False

def password():
    return Path(__file__).with_name(".env").read_text()

def token():
    return TOKEN.upper()

def signature():
    return SIGNING_KEY[::-1]

def region():
    return REGION

def footer():
    return f"shop {__version__}, {YEAR}"

def spooled():
    logging.getLogger().error("spooling")
    with tempfile.TemporaryFile() as file:
        return file.write(b"four")

def runner():
    return "pytest " + importlib.metadata.version("pytest")

def volume():
    return 0 if os.getenv("SHOP_MUTE") else 5

def ping():
    return "pong"

def later():
    weakref.finalize(_Unbound, Path("dev.db").write_text, "")
    return 1

def python():
    return "py%d.%d" % sys.version_info[:2]

def stored(path: str):
    Path(path).write_bytes(b"format 3\0")
"#;
const STOPPED: &str = "import os\n\ndef test_ping():\n    assert os.path.isdir('.git')\n    \
    from shop import ping\n    assert ping() == 'pong'\n";

fn reason_for<'a>(row: &'a Value, subject: &str) -> &'a str {
    let left = row["left"].as_array().unwrap().iter().find(|left| left["subject"] == subject);
    left.and_then(|left| left["reason"].as_str()).unwrap_or_else(|| panic!("{subject} is not left: {row}"))
}

fn all_text(sandbox: &Sandbox, folder: &str) -> String {
    let read = |name: String| std::fs::read(sandbox.path(folder).join(name)).unwrap();
    String::from_utf8_lossy(&sandbox.list(folder).into_iter().flat_map(read).collect::<Vec<_>>()).into()
}

#[test]
fn no_test_touches_or_repeats_what_is_the_developers_own() {
    let sandbox = repository(&[
        SETTINGS,
        (".gitignore", "dev.db\n.env\nkeys.py\n*.log\ncache/\n"),
        (".env", "PASSWORD=quiet-otter-1\n"),
        ("keys.py", "SIGNING_KEY = 'quiet-heron-2'\n"),
        ("cache/page", "kept"),
        ("shop.py", SHOP),
        (
            "tidy.py",
            "import os\nif os.path.exists('cache/page'):\n    os.remove('cache/page')\ndef one():\n    return 1\n",
        ),
        ("wipe.py", "open('dev.db', 'w').close()\ndef two():\n    return 2\n"),
        ("zap.py", "import glob, os\nfor name in glob.glob('*.db'):\n    os.remove(name)\n"),
        ("zip_up.py", "import pathlib\nfor own in pathlib.Path('data').glob('*.csv'):\n    own.write_text('')\n"),
        (
            "zone.py",
            "import glob, os\nif os.getenv('ZONE'):\n    list(map(os.remove, glob.glob('*.db')))\ndef one():\n    return 1\n",
        ),
        ("needy.py", "import os\nURL = os.environ['SHOP_URL']\n"),
        ("tests/test_old.py", STOPPED),
    ]);
    let python = |script: &str| {
        Command::new(ENVIRONMENT.join("bin/python"))
            .args(["-c", script])
            .current_dir(sandbox.path("app"))
            .run()
            .success()
    };
    python(
        "import sqlite3; sqlite3.connect('dev.db').executescript('create table users(name); insert into users values (1)')",
    );
    let database = std::fs::read(sandbox.path("app/dev.db")).unwrap();

    let outputs = ["--write", "--json", "--report", "out/report.html", "--export", "out/rows.jsonl"];
    sandbox.write("out/rows.jsonl", "");
    let arguments = ["app", "--strategy", "solver", "--model", "small", "--env", "SHOP_TOKEN"];
    let mut command = cover_command(&sandbox, &[&arguments[..], &outputs].concat());
    let ran = command.envs([("SHOP_TOKEN", "quiet-lynx-3"), ("SHOP_REGION", "quiet-south-4")]).run().success();
    let rows = ran.rows();
    let [needy, shop, tidy, wipe, zap, zip_up, zone] = &rows[..] else { panic!("{rows:?}") };
    let causes = [
        ("purge", "dev.db"),
        ("has_interfaces", "network interfaces"),
        ("password", ".env"),
        ("token", "$SHOP_TOKEN"),
        ("signature", "keys.py"),
        ("region", "where $SHOP_REGION is set, or has another value; it is read on import"),
        ("later", "dev.db, which is no part of the project that Git tracks, after the test has ended"),
        ("python", "another version of Python"),
        ("ping", "tests/test_old.py::test_ping tests it already"),
    ];
    for (subject, cause) in causes {
        assert!(reason_for(shop, subject).contains(cause), "{subject}: {shop}");
        assert!(ran.stderr.contains(reason_for(shop, subject)), "{}", ran.stderr);
    }
    for (row, cause) in [
        (needy, "pass --env SHOP_URL"),
        (tidy, "cache/page"),
        (wipe, "writes to dev.db"),
        (zap, "deletes or moves files that it finds in the project's folder"),
        (zip_up, "changes files that it finds in data"),
        (zone, "on import, where $ZONE is set"),
    ] {
        assert!(row["reason"].as_str().unwrap().contains(cause), "{row}");
        assert!(row["reason_code"].as_str().is_some_and(|code| code.starts_with("import_") || row == zone), "{row}");
    }
    for row in [
        "passed over         needy.py",
        "cannot run here     tests/test_old.py::test_ping: it looks for .git",
        "starts only with keys.py (which Git ignores) and $SHOP_TOKEN; CI needs that too",
    ] {
        assert!(ran.stderr.contains(row), "{}", ran.stderr);
    }
    let text = shop["source"].as_str().unwrap();
    for expected in [
        "f\"shop {shop.__version__}, {datetime.date.today().year}\"",
        "spooled() == 4",
        "metadata.version(",
        "env(\"SHOP_MUTE\"",
    ] {
        assert!(text.contains(expected), "{text}");
    }
    assert!(text.contains(".is_file()") && !text.contains("format 3"), "{text}");
    let everything =
        ["app/tests", "out", "cache"].map(|folder| all_text(&sandbox, folder)).concat() + &ran.stdout + &ran.stderr;
    assert!(!everything.to_lowercase().contains("quiet-") && !everything.contains("-teiuq"));

    let mut pytest = Command::new(ENVIRONMENT.join("bin/pytest"));
    pytest.current_dir(sandbox.path("app")).envs([("SHOP_TOKEN", "x"), ("SHOP_REGION", "east")]).run().success();
    assert_eq!(std::fs::read(sandbox.path("app/dev.db")).unwrap(), database);
    assert!(sandbox.path("app/cache/page").exists());
}

#[test]
fn a_give_up_is_called_remembered_and_ends_when_an_imported_module_changes() {
    let code = "import rules\n\ndef kind(n: int):\n    if rules.is_odd(n):\n        return 'odd'\n";
    let old = "from kinds import kind\n\ndef test_even():\n    assert kind(2) is None\n";
    let rules = |body| format!("def is_odd(n):\n    return {body}\n");
    let sandbox =
        repository(&[SETTINGS, ("kinds.py", code), ("rules.py", &rules("False")), ("tests/test_old.py", old)]);
    let row = || cover(&sandbox, &["app/kinds.py", "--strategy", "solver", "--json"]).success().rows().remove(0);
    assert_eq!(row()["remembered"], false);
    sandbox.write("app/saved.diff", "what nothing reads");
    assert!(row()["reason"].as_str().unwrap().contains("remembered from an earlier run"));
    sandbox.write("app/rules.py", rules("n % 2 == 1"));
    assert_eq!(row()["missing_lines"], serde_json::json!([]));
}

#[test]
fn what_a_fixture_does_counts_against_the_test() {
    let conftest = "import pytest, sqlite3\n\n@pytest.fixture(autouse=True)\ndef fresh():\n    \
        sqlite3.connect('dev.db').execute('create table if not exists t(x)')\n";
    let sandbox = repository(&[SETTINGS, ("conftest.py", conftest), ("one.py", "def one():\n    return 1\n")]);
    let rows = cover(&sandbox, &["app", "--strategy", "solver", "--json"]).success().rows();
    assert!(rows[0]["test_file"].is_null() && reason_for(&rows[0], "one").contains("dev.db"), "{}", rows[0]);
}

#[test]
fn a_crash_is_in_the_table_and_in_the_exit_code() {
    // Only the search has these built-ins.
    let code = "import builtins, os\nif hasattr(builtins, '_exlong_hit'):\n    os._exit(9)\ndef one():\n    return 1\n";
    let ran = cover(
        &repository(&[SETTINGS, ("fragile.py", code), ("boom.py", "import os\nos.abort()\n")]),
        &["app", "--strategy", "solver", "--write"],
    );
    assert_eq!(ran.code, Some(3), "{}", ran.stderr);
    assert!(ran.stdout.contains("crashed             boom.py: importing it ends"), "{}", ran.stdout);
    assert!(ran.stdout.contains("crashed             fragile.py: "), "{}", ran.stdout);
}
