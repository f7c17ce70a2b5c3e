//! Projects whose own `pytest` differs from ours.

use super::{cover_command, tool};
use crate::support::{Ran, Run, Sandbox};

/// A project with `src/side.py`, and these other files.
fn project(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("app/src/side.py", "def side():\n    return 1\n");
    files.iter().for_each(|(name, text)| sandbox.write(&format!("app/{name}"), text));
    sandbox
}

fn write_tests(sandbox: &Sandbox) -> Ran {
    cover_command(sandbox, &["app/src", "--strategy", "solver", "--write"]).run().success()
}

#[test]
fn the_tests_run_against_the_project_and_not_an_installed_copy() {
    let settings = ("pytest.ini", "[pytest]\npython_functions = test_*\n");
    let installs = ("conftest.py", "import sys\nsys.path.append('site')\n");
    let sandbox = project(&[settings, installs, ("site/side.py", "def side():\n    return 0\n")]);
    write_tests(&sandbox);
    let ran = tool(&sandbox, "app", "pytest", &["-q"]).success();
    assert!(ran.stdout.contains("1 passed"), "{}", ran.stdout);
}

#[test]
fn what_only_the_user_can_set_is_named() {
    let settings = "[pytest]\ntestpaths = tests.py\npython_files = tests.py\npython_functions = it_*\n";
    let old = "from conftest import ONE\n\ndef it_is_one():\n    assert ONE == 1\n";
    let sandbox = project(&[("pytest.ini", settings), ("conftest.py", "ONE = 1\n"), ("tests.py", old)]);
    let summary = write_tests(&sandbox).stdout;
    for advice in ["PYTHONPATH=src", "tests in testpaths and test_*.py in python_files and test_* in python_functions"]
    {
        assert!(summary.contains(advice), "{summary}");
    }
    assert_eq!(sandbox.list("app/tests"), ["test_side.py"]);
}
