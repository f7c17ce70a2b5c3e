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
fn a_plain_folder_of_tests_may_lie_inside_the_package() {
    let old = ("shop/test/old_test.py", "def test_nothing():\n    pass\n");
    let sandbox = project(&[("shop/__init__.py", ""), ("shop/tax.py", "def rate():\n    return 7\n"), old]);
    let ran = cover_command(&sandbox, &["app/shop/tax.py", "--project", "app", "--strategy", "solver"]).run().success();
    assert!(ran.stdout.contains("shop/test/test_tax.py") && ran.stdout.contains("rate() == 7"), "{ran:?}");
}

#[test]
fn a_test_that_pytest_would_not_run_is_not_written() {
    let passing_over = [
        (
            "testpaths = tests.py\npython_files = tests.py\npython_functions = it_*",
            "tests in testpaths and test_*.py in python_files and test_* in python_functions",
        ),
        ("addopts = -m unit", "change -m 'unit'"),
        ("addopts = --ignore=tests", "let pytest collect tests"),
    ];
    for (settings, advice) in passing_over {
        let sandbox = project(&[("pytest.ini", &format!("[pytest]\n{settings}\n")), ("tests.py", "")]);
        let before = sandbox.list("app");
        let ran = cover_command(&sandbox, &["app/src", "--strategy", "solver", "--write"]).run();
        ran.failure(3, &["would not run a new test", advice]);
        assert_eq!(sandbox.list("app"), before);
    }
}

#[test]
fn a_test_that_pytest_could_not_import_is_not_written() {
    let old = "from conftest import ONE\n\ndef test_one():\n    assert ONE == 1\n";
    let sandbox = project(&[("pytest.ini", ""), ("conftest.py", "ONE = 1\n"), ("tests/test_old.py", old)]);
    let summary = write_tests(&sandbox).stdout;
    assert!(summary.contains("`pythonpath = src`"), "{summary}");
    assert_eq!(sandbox.list("app/tests"), ["test_old.py"]);
}
