//! What a build says of the tests that it ran and of the steps that failed.

use std::path::{Path, PathBuf};

use exlong_testgen::contain::project_files;
use serde::Deserialize;

use super::locate::with_xml;
use crate::verify::jvm::Outcome;

/// One run of the tool. No text has a private value in it, and paths are relative to the build.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Report {
    pub tests: Vec<ReportedTest>,
    pub failures: Vec<Failure>,
    /// No check was left out because an earlier step failed.
    pub has_checked_all: bool,
    /// What each changed file held afterwards, in the order of the request. A formatter may have rewritten it.
    #[serde(skip)]
    pub sources: Vec<Vec<u8>>,
    /// Of our own extension.
    pub(super) fault: Option<String>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct ReportedTest {
    /// The module's folder.
    pub module: PathBuf,
    pub class: String,
    /// The method, and what the framework puts after it. For a class that failed as a whole it is anything.
    pub name: String,
    pub outcome: Outcome,
    pub failure: Option<String>,
}

/// A goal or a task that failed.
#[derive(Clone, Deserialize)]
pub(crate) struct Failure {
    /// It starts with the name by which users know the step.
    pub id: String,
    pub kind: StepKind,
    pub message: String,
    /// What the step printed.
    pub output: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StepKind {
    /// Fetching plugins and planning the run.
    Setup,
    Format,
    /// The test JVM itself. A test that fails does not fail this step.
    Tests,
    Check,
    /// Such as the compiler.
    Other,
}

impl ReportedTest {
    pub fn method(&self) -> &str {
        self.name.split(['(', '[', '{', ' ']).next().unwrap_or_default()
    }
}

impl Failure {
    pub fn step(&self) -> &str {
        self.id.split(' ').next().unwrap_or_default()
    }
}

/// From the `TEST-*.xml` files below `folder`.
pub(super) fn of_surefire(folder: &Path, module: &Path) -> Vec<ReportedTest> {
    let test = |case: roxmltree::Node| {
        // A test that passed only when it was run again counts as failed.
        let is_failure = |name: &str| ["failure", "error", "flakyFailure", "flakyError"].contains(&name);
        let failure = case.children().find(|child| is_failure(child.tag_name().name()));
        let described = |failure: roxmltree::Node| {
            let parts: Vec<_> = ["type", "message"].iter().filter_map(|name| failure.attribute(*name)).collect();
            parts.join(": ")
        };
        let outcome = match failure {
            Some(_) => Outcome::Failed,
            None if case.children().any(|child| child.has_tag_name("skipped")) => Outcome::Skipped,
            None => Outcome::Passed,
        };
        let [class, name] = ["classname", "name"].map(|name| case.attribute(name).unwrap_or_default().to_owned());
        ReportedTest { module: module.into(), class, name, outcome, failure: failure.map(described) }
    };
    let files = project_files(folder, |_| false).unwrap_or_default();
    let reports = files.iter().filter(|file| file.file_name().to_string_lossy().starts_with("TEST-"));
    let reports = reports.filter(|file| !file.path().iter().any(|folder| folder == "junitreports"));
    let cases = |xml: &roxmltree::Document| {
        xml.descendants().filter(|node| node.has_tag_name("testcase")).map(test).collect::<Vec<_>>()
    };
    reports.flat_map(|file| with_xml(file.path(), cases).unwrap_or_default()).collect()
}
