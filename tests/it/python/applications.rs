//! Code that is entered through fixtures, a client or a command line, and the floor under its tests.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{cover, cover_command, environment, repository};
use crate::support::{Run, Sandbox};

static LIBRARIES: LazyLock<PathBuf> =
    LazyLock::new(|| environment("python-applications", &["flask==3.1.3", "click==8.5.1", "numpy==2.4.6"]));

/// Writes the tests of a module in `tests/data/applications`, and gives its row.
fn covered(name: &str, files: &[&str]) -> (Sandbox, Value) {
    let (sandbox, data) = (repository(&[]), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/applications"));
    let module = format!("{name}.py");
    for file in [&module, "pytest.ini"].iter().chain(files) {
        sandbox.write(&format!("app/{file}"), std::fs::read(data.join(name).join(file)).unwrap());
    }
    let mut command = cover_command(&sandbox, &[&format!("app/{module}"), "--strategy", "solver", "--write", "--json"]);
    let row = command.env("VIRTUAL_ENV", &*LIBRARIES).run().success().rows().remove(0);
    (sandbox, row)
}

fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part} is not in {text}");
    }
}

#[test]
fn routes_are_requested_in_sequences_through_the_projects_client_and_no_real_data_is_touched() {
    let (sandbox, row) = covered("notes", &["tests/conftest.py"]);
    let text = row["source"].as_str().unwrap();
    assert_eq!(row["missing_lines"], json!([]), "{row}");
    assert_holds(text, &["(client", "client.post(\"/login\")", "client.post(\"/notes\", data={\"text\": ", "401"]);
    assert!(!text.contains("real_data") && !text.contains("mock"), "{text}");
    Command::new(LIBRARIES.join("bin/pytest")).current_dir(sandbox.path("app")).run().success();
    assert!(!sandbox.path("app/instance").exists() && !sandbox.path("app/real.db").exists());
}

#[test]
fn commands_coroutines_and_arrays_are_real_and_what_is_left_has_its_reason() {
    let (_sandbox, row) = covered("tools", &[]);
    let expected = ["CliRunner().invoke(greet, ", "\"--loud\"", "doubled(returning(", "np.array(", "pytest.approx("];
    assert_holds(row["source"].as_str().unwrap(), &expected);
    let left: Vec<_> = row["left"].as_array().unwrap().iter().map(|own| [&own["subject"], &own["reason"]]).collect();
    let [[token, only_a_type], [describe, against]] = &left[..] else { panic!("{row}") };
    assert_eq!(json!([token, describe]), json!(["token", "describe"]));
    assert_holds(only_a_type.as_str().unwrap(), &["no more than a type"]);
    assert_holds(against.as_str().unwrap(), &["against the annotation of `count`"]);
    assert_eq!(row["mutants"]["untried"], 0, "{row}");
}

#[test]
fn a_project_of_test_case_classes_gets_one_that_runs_without_pytest() {
    let code = "import os\n\ndef name():\n    return os.getenv('WHO', 'x')\n\n\
        def third(n: int):\n    if n < 0:\n        raise ValueError('negative')\n    return n / 3\n";
    let old = "import unittest\n\nclass Old(unittest.TestCase):\n    def test_it(self):\n        self.assertTrue(1)\n";
    let sandbox =
        repository(&[("setup.py", ""), ("parts.py", code), ("tests/__init__.py", ""), ("tests/test_old.py", old)]);
    let row =
        cover(&sandbox, &["app/parts.py", "--strategy", "solver", "--write", "--json"]).success().rows().remove(0);
    let text = row["source"].as_str().unwrap();
    assert_holds(text, &["class TestParts(unittest.TestCase):", "self.assertRaises(ValueError)", "mock.patch.dict("]);
    let ran = Command::new("python3").args(["-S", "-m", "unittest"]).current_dir(sandbox.path("app")).run().success();
    assert_holds(&ran.stderr, &[&format!("Ran {} tests", row["tests"].as_array().unwrap().len() + 1)]);
}
