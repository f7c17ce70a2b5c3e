//! Asking Maven, through an extension that watches and steers it.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use exlong_base::{Error, Result, text};
use serde::Deserialize;

use super::description::Described;
use super::tool::{BuildQuery, Ended, JVM_OPTIONS, REQUEST, does_not_build, write_file};
use super::{Module, Report};

const EXTENSION: [(&str, &str); 13] = [
    ("exlonggen/MavenSpy.java", include_str!("../../../jvm/worker/maven/exlonggen/MavenSpy.java")),
    ("exlonggen/DescribeTask.java", include_str!("../../../jvm/worker/maven/exlonggen/DescribeTask.java")),
    ("exlonggen/ModuleDescription.java", include_str!("../../../jvm/worker/maven/exlonggen/ModuleDescription.java")),
    ("exlonggen/PluginGoals.java", include_str!("../../../jvm/worker/maven/exlonggen/PluginGoals.java")),
    ("exlonggen/MavenModule.java", include_str!("../../../jvm/worker/maven/exlonggen/MavenModule.java")),
    ("exlonggen/MavenObject.java", include_str!("../../../jvm/worker/maven/exlonggen/MavenObject.java")),
    ("exlonggen/SurefireFilters.java", include_str!("../../../jvm/worker/maven/exlonggen/SurefireFilters.java")),
    ("exlonggen/SurefireRun.java", include_str!("../../../jvm/worker/maven/exlonggen/SurefireRun.java")),
    ("exlonggen/Toolchains.java", include_str!("../../../jvm/worker/maven/exlonggen/Toolchains.java")),
    ("exlonggen/VerifyTask.java", include_str!("../../../jvm/worker/maven/exlonggen/VerifyTask.java")),
    ("exlonggen/Json.java", include_str!("../../../jvm/worker/exlonggen/Json.java")),
    ("META-INF/plexus/components.xml", include_str!("../../../jvm/worker/maven/components.xml")),
    (
        "api/org/apache/maven/eventspy/EventSpy.java",
        include_str!("../../../jvm/worker/maven/api/org/apache/maven/eventspy/EventSpy.java"),
    ),
];
pub(super) const LOG: &str = "maven.log";
/// Maven's advice about its own flags, which the user did not give.
const ADVICE: [&str; 3] =
    ["To see the full stack trace", "Re-run Maven using", "For more information about the errors"];

#[derive(Deserialize)]
struct Answer {
    modules: Vec<serde_json::Value>,
    fault: Option<String>,
}

/// Builds the `wanted` modules and those that they need, or else all.
pub(super) fn ask(query: &BuildQuery, wanted: &BTreeSet<String>) -> Result<Vec<Module>> {
    match run(query, wanted, |command| {
        command.args(["--quiet", "test-compile"]);
    })? {
        (Ended { succeeded: true, .. }, Some(answer)) => read(&answer, query),
        (Ended { output, .. }, _) => Err(failed(&output)),
    }
}

/// Runs `test` in the `wanted` modules, as the request on the desk says.
pub(super) fn verify(query: &BuildQuery, wanted: &BTreeSet<String>) -> Result<Report> {
    let log = query.desk.join(LOG);
    let (ended, answer) = run(query, wanted, |command| {
        // With one thread, what the log gains during a step is that step's.
        command.args(["--fail-never", "--threads", "1", "--log-file"]).arg(&log).arg("test");
        command.arg("-Dorg.slf4j.simpleLogger.log.org.apache.maven.cli.transfer.Slf4jMavenTransferListener=warn");
        command.env("EXLONG_GEN_REQUEST", query.desk.join(REQUEST));
    })?;
    match answer.and_then(|answer| serde_json::from_slice::<Report>(&answer).ok()) {
        Some(Report { fault: Some(fault), .. }) => Err(Error::environment(format!("it could not be steered: {fault}"))),
        Some(report) if ended.succeeded => Ok(report),
        _ => {
            let log = text::decode(&std::fs::read(&log).unwrap_or_default());
            let errors: String = log.split_inclusive('\n').filter(|line| line.contains("[ERROR]")).collect();
            Err(failed(&(ended.output + &errors)))
        }
    }
}

/// With our extension, whose answer is `None` if Maven itself never started.
fn run(query: &BuildQuery, wanted: &BTreeSet<String>, task: impl Fn(&mut Command)) -> Result<(Ended, Option<Vec<u8>>)> {
    // ~/.mavenrc may run Maven on an older JDK than ours.
    let level = ["-source", "8", "-target", "8"].map(OsStr::new);
    let mut extension = OsString::from("-Dmaven.ext.class.path=");
    extension.push(query.jdk.compile("maven-extension", &EXTENSION, &level)?);
    let (file, mut ended) = (query.desk.join("answer.json"), Ended::default());
    for mut command in query.commands("mvnw", "mvn")? {
        command.args(["--batch-mode", "-Dstyle.color=never", "-Dmaven.build.cache.enabled=false"]);
        command.arg(&extension).env("EXLONG_GEN_ANSWER", &file);
        if !wanted.is_empty() {
            command.args(["--also-make", "--projects", &wanted.iter().cloned().collect::<Vec<_>>().join(",")]);
        }
        if std::env::var_os("MAVEN_OPTS").is_none() {
            command.env("MAVEN_OPTS", JVM_OPTIONS);
        }
        task(&mut command);
        ended = query.run(command)?;
        if let Ok(answer) = std::fs::read(&file) {
            return Ok((ended, Some(answer)));
        }
    }
    Ok((ended, None))
}

fn failed(output: &str) -> Error {
    let output = output.replace("\u{1b}[0m", "");
    let lines = output.lines().take_while(|line| !ADVICE.iter().any(|advice| line.contains(advice)));
    // The closing summary repeats the compiler's errors.
    let summary = output.lines().position(|line| line.contains("Failed to execute goal")).unwrap_or(0);
    let lines = lines.skip(summary).map(|line| line.trim_start_matches("[ERROR]").trim_end_matches("-> [Help 1]"));
    does_not_build("Maven", lines, "mend it until `mvn test-compile` passes, or give --classpath")
}

fn read(answer: &[u8], query: &BuildQuery) -> Result<Vec<Module>> {
    let unclear = |reason: String| {
        Error::environment(format!("Maven built the project, but could not describe it: {reason}"))
            .with_hint("give --classpath the project's libraries and its test framework")
    };
    let answer: Answer = serde_json::from_slice(answer).map_err(|error| unclear(error.to_string()))?;
    if let Some(fault) = answer.fault {
        return Err(unclear(fault));
    }
    let described = answer.modules.into_iter().map(serde_json::from_value::<Described>);
    described.map(|module| module.map_err(|error| unclear(error.to_string()))?.into_module(query.jdk)).collect()
}

/// The jars that the tests of a project with these dependencies (`group:artifact:version ...`) run with.
pub(super) fn fetch(query: &BuildQuery, coordinates: &str) -> Result<Vec<PathBuf>> {
    let element = |(name, value): (&str, &str)| format!("<{name}>{value}</{name}>");
    let named = |one: &str| {
        ["groupId", "artifactId", "version"].into_iter().zip(one.split(':')).map(element).collect::<String>()
    };
    let dependencies: String =
        coordinates.split(' ').map(|one| format!("<dependency>{}</dependency>", named(one))).collect();
    let own = named("exlong-gen:libraries:1");
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion>{own}<dependencies>{dependencies}</dependencies></project>"
    );
    write_file(&query.desk.join("pom.xml"), pom.as_bytes())?;
    let modules = ask(&BuildQuery { tree: query.desk, start: query.desk, ..*query }, &BTreeSet::new())?;
    let entries = modules.into_iter().flat_map(|module| module.run.class_path);
    Ok(entries.filter(|entry| entry.is_file()).collect())
}
