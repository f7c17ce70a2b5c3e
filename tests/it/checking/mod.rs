//! Real builds, and the checking of tests in a contained JVM.

pub mod builds;
#[cfg(target_os = "linux")]
mod effects;
mod suites;
mod verdicts;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::jars::JUNIT4;
use crate::support::{Ran, Run, Sandbox};

const SUBJECT: &str = include_str!("../../data/checking/Subject.java");
const SUBJECT_FILE: &str = "src/main/java/demo/Subject.java";
const JUNIT5_CASES: &str = include_str!("../../data/checking/Junit5Cases.java");
/// Its name needs quoting everywhere.
const PROJECT: &str = "a project's";

fn project(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new().with_shared_workers();
    files.iter().for_each(|(path, text)| write(&sandbox, path, text));
    sandbox
}

fn write(sandbox: &Sandbox, path: &str, content: impl AsRef<[u8]>) {
    sandbox.write(&format!("{PROJECT}/{path}"), content);
}

/// The checker, run on the project or on a `part` of it.
fn checker(sandbox: &Sandbox, part: &str, steps: &[Value]) -> Command {
    sandbox.write("steps.jsonl", steps.iter().map(|step| format!("{step}\n")).collect::<String>());
    sandbox.command(&["check-tests", "steps.jsonl", "--project", &format!("{PROJECT}/{part}")])
}

fn with_junit4(sandbox: &Sandbox, steps: &[Value]) -> Ran {
    checker(sandbox, "", steps).args(["--classpath", &JUNIT4]).run()
}

/// The id of the throw that a comment of `SUBJECT` names, where `twice.2` is the second on its line.
fn throw(name: &str) -> String {
    let (name, which) = name.split_at(name.find('.').unwrap_or(name.len()));
    let line = SUBJECT.lines().position(|line| line.ends_with(&format!("// {name}"))).unwrap() + 1;
    format!("{SUBJECT_FILE}:{line}{which}")
}

fn check(throw: &str, source: &str, method: &str) -> Value {
    let word_after = |word| source.split(word).nth(1).unwrap().split([' ', ';']).next().unwrap();
    let class = format!("{}.{}", word_after("package "), word_after("class "));
    let seconds = if method == "spins" { 0.2 } else { 60.0 };
    json!({"check": {"throw": throw, "class": class, "method": method, "source": source, "seconds": seconds}})
}

/// The steps for a file of cases, and the words that each verdict must hold. `module` is where `SUBJECT` is.
fn cases(module: &str, source: &'static str) -> (Vec<Value>, Vec<&'static str>) {
    let case = |text: &'static str| {
        let (name, rest) = text.split_once(": ").unwrap();
        let method = rest.split("void ").nth(1).unwrap().split('(').next().unwrap();
        (check(&format!("{module}{}", throw(name)), source, method), rest.lines().next().unwrap())
    };
    source.split("    // ").skip(1).map(case).unzip()
}

#[track_caller]
fn assert_verdicts(rows: &[Value], expected: &[&str]) {
    assert_eq!(rows.len(), expected.len());
    let is_wrong = |(row, words): &(&Value, &&str)| !row["defect"].as_str().unwrap_or("verified").contains(**words);
    let wrong: Vec<_> =
        rows.iter().zip(expected).filter(is_wrong).map(|(row, words)| format!("{row}, not {words}")).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
