//! The user's own build has the last word on a test, and gets nothing of the user's that it does not need.

mod checks;
mod filters;
mod gradle;
mod neighbours;
mod privacy;

use std::process::Command;

use serde_json::Value;

use crate::checking::builds::{coordinates, plugin, pom};
use crate::support::{Ran, Run, Sandbox};

const JUPITER: &str = "org.junit.jupiter:junit-jupiter:5.11.4";
const JUNIT4: &str = "junit:junit:4.13.2";

fn project(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new().with_shared_workers();
    files.iter().for_each(|(path, text)| sandbox.write(&format!("project/{path}"), text));
    sandbox
}

fn read(sandbox: &Sandbox, path: &str) -> String {
    std::fs::read_to_string(sandbox.path(&format!("project/{path}"))).unwrap()
}

fn commit(sandbox: &Sandbox) {
    for line in ["init -q", "add -A", "commit -qm work"] {
        let identity = ["-C", "project", "-c", "user.name=test", "-c", "user.email=test@localhost"];
        sandbox.program("git").args(identity).args(line.split(' ')).run().success();
    }
}

/// A `<build>` with the compiler, Surefire with these settings, and other plugins.
fn build(surefire: &str, others: &str) -> String {
    let compiler = plugin("maven-compiler-plugin:3.13.0", "<release>11</release>");
    format!("<build><plugins>{compiler}{}{others}</plugins></build>", plugin("maven-surefire-plugin:3.5.2", surefire))
}

/// A plugin with one execution.
fn bound(artifact: &str, execution: &str, configuration: &str) -> String {
    let name = coordinates(artifact);
    let executions = format!("<executions><execution>{execution}</execution></executions>");
    format!("<plugin>{name}{executions}<configuration>{configuration}</configuration></plugin>")
}

/// A class of the package `shop` that refuses a negative number.
fn guarded(name: &str) -> String {
    format!(
        "package shop;\npublic class {name} {{\n  public static void set(int count) {{\n    \
         if (count < 0) throw new IllegalArgumentException(\"negative\");\n  }}\n}}\n"
    )
}

fn suite(sandbox: &Sandbox) -> Command {
    sandbox.command(&["suite", "--project", "project", "--strategy", "solver", "--write", "--json", "-v"])
}

/// The one result for a class under test.
#[track_caller]
fn result(ran: &Ran, class: &str) -> Value {
    let is_own = |row: &Value| row["file"].as_str().unwrap().ends_with(&format!("/{class}.java"));
    ran.rows().into_iter().find(is_own).unwrap()
}

#[track_caller]
fn assert_written(ran: &Ran, class: &str, file: &str) {
    let row = result(ran, class);
    let is_there = row["test_file"].as_str().is_some_and(|own| own.ends_with(file));
    assert!(row["status"] == "verified" && is_there, "{row}\n{}", ran.stderr);
}

#[track_caller]
fn assert_left(ran: &Ran, class: &str, words: &[&str]) {
    let row = result(ran, class);
    let has_words = words.iter().all(|own| row["reason"].as_str().is_some_and(|reason| reason.contains(own)));
    assert!(row["status"] != "verified" && row["test_file"].is_null() && has_words, "{row}\n{}", ran.stderr);
}

/// The files of the cache that have the text in them.
fn holders(sandbox: &Sandbox, text: &str) -> Vec<String> {
    let holds = |file: &String| {
        let bytes = std::fs::read(sandbox.path(&format!("cache/{file}"))).unwrap_or_default();
        String::from_utf8_lossy(&bytes).contains(text)
    };
    sandbox.list("cache").into_iter().filter(holds).collect()
}
