//! The user's own pytest, with its plugins, decides; and their formatter has its way.

use std::process::Command;

use super::{cover, environment, repository};
use crate::support::Run;

const SETTINGS: &str = r#"
[tool.pytest.ini_options]
pythonpath = ["."]
addopts = "-n 1 --reruns 1 --cov=. --cov-fail-under=100 -x"

[tool.ruff]
line-length = 60
format.quote-style = "single"
lint.select = ["E", "F", "I", "PT", "S"]
"#;
const CODE: &str = "import sys


def is_distributed():
    return getattr(sys, 'is_distributed', False)


def greeting(name: str):
    return f'Good morning to you, {name}, and to all who are with you on this fine day'
";
/// Only under xdist is there a `workerinput`.
const CONFTEST: &str = "import sys

def pytest_configure(config):
    sys.is_distributed = hasattr(config, 'workerinput')
";
/// One is red already, one has a server of its own, and one fails the first time that it runs under xdist.
const OLD: &str = "import os, pathlib, socket, sys, pytest

def test_red():
    assert 1 == 2

def test_server():
    with socket.create_server(('127.0.0.1', 0)) as server:
        socket.create_connection(server.getsockname()).close()

@pytest.mark.flaky(reruns=0)
def test_flaky():
    mark = pathlib.Path.home() / 'has run'
    if sys.is_distributed and not mark.exists():
        mark.touch()
        pytest.fail('too slow this time')
";

#[test]
fn what_fails_with_the_users_options_is_withdrawn_and_the_rest_is_formatted() {
    let packages = ["pytest-xdist==3.8.0", "pytest-rerunfailures==16.1", "pytest-cov==7.0.0", "ruff==0.17.8"];
    let folder = environment("python-plugins", &packages);
    let files =
        [("pyproject.toml", SETTINGS), ("hello.py", CODE), ("conftest.py", CONFTEST), ("tests/test_old.py", OLD)];
    let sandbox = repository(&files);
    let arguments = ["app/hello.py", "--strategy", "solver", "--write", "--json", "--python", folder.to_str().unwrap()];
    let ran = cover(&sandbox, &arguments).success();
    assert!(ran.stderr.contains("the project's tests: 2 pass, 1 fail"), "{}", ran.stderr);
    let row = &ran.rows()[0];
    assert_eq!(row["left"][0]["subject"], "is_distributed", "{row}");
    assert!(row["left"][0]["reason"].as_str().unwrap().contains("your pytest"), "{row}");
    assert_eq!(row["left"][0]["reason_code"], "rejected_by_pytest");
    assert!(row["source"].as_str().unwrap().contains("'Good morning"), "{row}");
    for check in [&["format", "--check"][..], &["check"]] {
        let mut ruff = Command::new(folder.join("bin/ruff"));
        ruff.args(check).arg("tests/test_hello.py").current_dir(sandbox.path("app")).run().success();
    }
}

#[test]
fn a_file_that_turns_a_green_run_red_is_not_written() {
    let judge = "import os, sys\n\ndef pytest_sessionfinish(session):\n    \
        if 'banned' in sys.modules:\n        session.exitstatus = 1\n";
    let sandbox = repository(&[
        ("pytest.ini", "[pytest]\npythonpath = .\n"),
        (".flake8", "[flake8]\nmax-line-length = 50\n"),
        ("conftest.py", judge),
        ("banned.py", "def one():\n    return 1\n"),
        ("fine.py", "def motto():\n    return 'as long as a line may be, and then a good deal longer'\n"),
    ]);
    let rows = cover(&sandbox, &["app", "--strategy", "solver", "--write", "--json"]).success().rows();
    assert!(rows[0]["reason"].as_str().unwrap().contains("makes a green run end with status 1"), "{}", rows[0]);
    assert_eq!(sandbox.list("app/tests"), ["test_fine.py"]);
    assert!(rows[1]["source"].as_str().unwrap().lines().all(|line| line.len() <= 50), "{}", rows[1]);
}
