//! Asking Gradle, through init scripts.

use std::process::Command;

use exlong_base::{Error, Result};
use exlong_testgen::contain::unpack;

use super::description::Described;
use super::tool::{BuildQuery, Ended, JVM_OPTIONS, REQUEST, does_not_build};
use super::{Module, Report};

const DESCRIBE: (&str, &str) = ("describe.gradle", include_str!("../../../jvm/worker/gradle/describe.gradle"));
const VERIFY: (&str, &str) = ("verify.gradle", include_str!("../../../jvm/worker/gradle/verify.gradle"));

/// Builds the project where the tool starts, those below it, and those that they need.
pub(super) fn ask(query: &BuildQuery) -> Result<Vec<Module>> {
    let ended = run(query, DESCRIBE, |command| {
        command.args(["--quiet", "exlongGenDescribe"]).env("EXLONG_GEN_ANSWER", query.desk);
    })?;
    if ended.succeeded { read(query) } else { Err(failed(&ended.output)) }
}

/// Runs tests and checks, as the request on the desk says.
pub(super) fn verify(query: &BuildQuery) -> Result<Report> {
    let file = query.desk.join("answer.json");
    let ended = run(query, VERIFY, |command| {
        // With one worker, what is printed during a task is that task's.
        command.args(["--continue", "--max-workers=1", ":exlongGenVerify"]);
        command.env("EXLONG_GEN_ANSWER", &file).env("EXLONG_GEN_REQUEST", query.desk.join(REQUEST));
    })?;
    let answer = std::fs::read(&file).ok().and_then(|answer| serde_json::from_slice(&answer).ok());
    answer.ok_or_else(|| failed(&ended.output))
}

fn run(query: &BuildQuery, script: (&str, &str), task: impl Fn(&mut Command)) -> Result<Ended> {
    let (script, mut ended) = (unpack("gradle-script", &[script])?.join(script.0), Ended::default());
    for mut command in query.commands("gradlew", "gradle")? {
        // A daemon would be killed with its process group, and a cache would skip our tasks or keep what they made.
        command.args(["--no-daemon", "--no-build-cache", "-Dorg.gradle.configuration-cache=false"]);
        // That cache, and the isolation that implies it, have each had two names.
        command.args(["-Dorg.gradle.unsafe.configuration-cache=false", "-Dorg.gradle.unsafe.isolated-projects=false"]);
        command.args(["-Dorg.gradle.isolated-projects=false", "-Dorg.gradle.parallel=false"]);
        command.args(["--no-configure-on-demand", "--console=plain", "--warning-mode=none", "--init-script"]);
        // Only so does the flag reach the JVM that Gradle forks.
        if std::env::var_os("JAVA_TOOL_OPTIONS").is_none() {
            command.env("JAVA_TOOL_OPTIONS", JVM_OPTIONS);
        }
        task(command.arg(&script));
        ended = query.run(command)?;
        // Otherwise Gradle itself never started.
        if ended.succeeded || ended.output.contains("FAILURE: Build") {
            break;
        }
    }
    Ok(ended)
}

fn failed(output: &str) -> Error {
    let lines =
        output.lines().take_while(|line| !line.starts_with("* Try:")).filter(|line| !line.starts_with("Picked up "));
    does_not_build("Gradle", lines, "mend it until `gradle testClasses` passes, or give --classpath")
}

fn read(query: &BuildQuery) -> Result<Vec<Module>> {
    let read_module = |file: std::io::Result<std::fs::DirEntry>| {
        let text =
            file.and_then(|file| std::fs::read(file.path())).map_err(|error| Error::io("read", query.desk, error))?;
        let unclear =
            |error| Error::environment("Gradle built the project, but could not describe it").with_source(error);
        serde_json::from_slice::<Described>(&text).map_err(unclear)?.into_module(query.jdk)
    };
    let files = query.desk.read_dir().map_err(|error| Error::io("read", query.desk, error))?;
    let mut modules = files.map(read_module).collect::<Result<Vec<_>>>()?;
    modules.sort_by(|a, b| a.folder.cmp(&b.folder));
    Ok(modules)
}
