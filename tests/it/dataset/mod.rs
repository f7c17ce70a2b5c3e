//! From a project's tests to rows, and from answers to scores.

mod experiments;
mod importing;
mod mining;
mod scoring;

use std::path::Path;

use serde_json::Value;

use crate::support::checkpoint::Checkpoint;
use crate::support::jars::JUNIT4;
use crate::support::{Ran, Sandbox};

const ACCOUNT: &str = include_str!("../../data/mining/src/main/java/bank/Account.java");
const ACCOUNT_TEST: &str = include_str!("../../data/mining/src/test/java/bank/AccountTest.java");
const TEST_FILE: &str = "src/test/java/bank/AccountTest.java";

/// Has the project `bank`, and a miniature model.
fn bank() -> Sandbox {
    let sandbox = Sandbox::new().with_shared_workers();
    write_bank(&sandbox, "bank", ACCOUNT_TEST);
    sandbox.write_folder("model", &Checkpoint::tiny().files());
    sandbox
}

fn write_bank(sandbox: &Sandbox, folder: &str, tests: &str) {
    sandbox.write(&format!("{folder}/src/main/java/bank/Account.java"), ACCOUNT);
    sandbox.write(&format!("{folder}/{TEST_FILE}"), tests);
}

/// Runs a command line whose arguments hold no spaces. `JUNIT` stands for its class path.
fn run(sandbox: &Sandbox, line: &str) -> Ran {
    sandbox.run(&line.split(' ').map(|word| if word == "JUNIT" { JUNIT4.as_str() } else { word }).collect::<Vec<_>>())
}

fn text<'a>(row: &'a Value, key: &str) -> &'a str {
    row[key].as_str().unwrap_or("-")
}

fn read_rows(path: &Path) -> Vec<Value> {
    std::fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn write_rows(sandbox: &Sandbox, name: &str, rows: impl IntoIterator<Item = Value>) {
    sandbox.write(name, rows.into_iter().map(|row| format!("{row}\n")).collect::<String>());
}

/// The last run's line of `eval --json`.
fn summary(ran: &Ran) -> Value {
    ran.rows().pop().unwrap_or_else(|| panic!("{}", ran.stderr))
}

fn line_of(message: &str) -> usize {
    ACCOUNT.lines().position(|line| line.contains(&format!("(\"{message}"))).unwrap() + 1
}
