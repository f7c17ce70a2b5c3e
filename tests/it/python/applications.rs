//! Code that is entered through fixtures, a client or a command line, and the floor under its tests.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{cover, cover_command, environment, repository};
use crate::support::{Run, Sandbox};

static LIBRARIES: LazyLock<PathBuf> = LazyLock::new(|| {
    let packages = "flask==3.1.3 click==8.5.1 numpy==2.4.6 fastapi==0.170.7 httpx==0.28.1";
    environment("python-frameworks", &packages.split(' ').collect::<Vec<_>>())
});

/// A copy of a project in `tests/data/applications`.
fn application(name: &str) -> Sandbox {
    let (sandbox, data) = (repository(&[]), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/applications"));
    for file in ignore::Walk::new(data.join(name)).flatten().filter(|entry| entry.path().is_file()) {
        let path = file.path().strip_prefix(data.join(name)).unwrap();
        sandbox.write(&format!("app/{}", path.display()), std::fs::read(file.path()).unwrap());
    }
    sandbox
}

/// Writes the tests of the project's module of the same name, and gives its row.
fn covered(name: &str) -> (Sandbox, Value) {
    let sandbox = application(name);
    let mut command =
        cover_command(&sandbox, &[&format!("app/{name}.py"), "--strategy", "solver", "--write", "--json"]);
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
    let (sandbox, row) = covered("notes");
    let text = row["source"].as_str().unwrap();
    assert_eq!(row["missing_lines"], json!([]), "{row}");
    assert_holds(text, &["(client", "client.post(\"/login\")", "client.post(\"/notes\", data={\"text\": ", "401"]);
    assert!(!text.contains("real_data") && !text.contains("mock"), "{text}");
    Command::new(LIBRARIES.join("bin/pytest")).current_dir(sandbox.path("app")).run().success();
    assert!(!sandbox.path("app/instance").exists() && !sandbox.path("app/real.db").exists());
}

#[test]
fn commands_coroutines_and_arrays_are_real_and_what_is_left_has_its_reason() {
    let (_sandbox, row) = covered("tools");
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

#[test]
fn a_token_and_an_id_go_from_one_request_to_the_next_and_a_test_files_fixture_is_copied() {
    let (_sandbox, row) = covered("lists");
    let text = row["source"].as_str().unwrap();
    assert_eq!(row["missing_lines"], json!([]), "{row}");
    assert_holds(
        text,
        &["def client_with_an_empty_store", "f\"Bearer {token}\"", "f\"/items/{item_id}\"", "\"id\": item_id"],
    );
    assert!(!text.contains("7001"), "{text}");
}

#[test]
fn a_django_project_with_neither_pytest_nor_coverage_py_gets_a_test_case_that_manage_py_runs() {
    let (sandbox, folder) = (application("polls"), Path::new(env!("CARGO_TARGET_TMPDIR")).join("python-django"));
    if !folder.join("bin/django-admin").exists() {
        Command::new("python3").args(["-m", "venv"]).arg(&folder).run().success();
        Command::new(folder.join("bin/pip"))
            .args(["install", "-q", "Django==5.2.7", "factory-boy==3.3.3"])
            .run()
            .success();
    }
    let arguments = ["app/polls/views.py", "--project", "app", "--strategy", "solver", "--write", "--json"];
    let row = cover_command(&sandbox, &arguments).env("VIRTUAL_ENV", &folder).run().success().rows().remove(0);
    assert_eq!(row["missing_lines"], json!([]), "{row}");
    assert_holds(
        row["source"].as_str().unwrap(),
        &["(TestCase):", "PollFactory()", "self.client.post(f\"/polls/{poll.pk}/\")"],
    );
    let mut manage = Command::new(folder.join("bin/python"));
    let ran = manage.args(["manage.py", "test"]).current_dir(sandbox.path("app")).run().success();
    assert_holds(&ran.stderr, &[&format!("Ran {} tests", row["tests"].as_array().unwrap().len())]);
    assert!(!sandbox.path("app/real.db").exists() && !folder.join("bin/pytest").exists());
}
