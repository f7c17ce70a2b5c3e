//! Asking Maven, through an extension that watches `test-compile`.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use serde::Deserialize;

use super::Module;
use super::answer::Described;
use super::jdk::QUICK_START;
use super::tool::{Question, does_not_build, write_file};
use crate::{Error, Result};

const EXTENSION: [(&str, &str); 5] = [
    ("exlonggen/MavenSpy.java", include_str!("../../../java/worker/maven/exlonggen/MavenSpy.java")),
    ("exlonggen/Reflected.java", include_str!("../../../java/worker/maven/exlonggen/Reflected.java")),
    ("exlonggen/Json.java", include_str!("../../../java/worker/exlonggen/Json.java")),
    ("META-INF/plexus/components.xml", include_str!("../../../java/worker/maven/components.xml")),
    (
        "api/org/apache/maven/eventspy/EventSpy.java",
        include_str!("../../../java/worker/maven/api/org/apache/maven/eventspy/EventSpy.java"),
    ),
];
/// Maven's advice about its own flags, which the user did not give.
const ADVICE: [&str; 3] =
    ["To see the full stack trace", "Re-run Maven using", "For more information about the errors"];

#[derive(Deserialize)]
struct Answer {
    modules: Vec<serde_json::Value>,
    fault: Option<String>,
}

/// Builds the `wanted` modules and those that they need, or else all.
pub(super) fn ask(question: &Question, wanted: &BTreeSet<String>) -> Result<Vec<Module>> {
    // ~/.mavenrc may run Maven on an older JDK than ours.
    let level = ["-source", "8", "-target", "8"].map(OsStr::new);
    let mut extension = OsString::from("-Dmaven.ext.class.path=");
    extension.push(question.jdk.compile("maven-extension", &EXTENSION, &level)?);
    let file = question.desk.join("answer.json");
    let mut output = String::new();
    for mut command in question.commands("mvnw", "mvn")? {
        command
            .args(["--batch-mode", "--quiet", "-Dstyle.color=never", "-Dmaven.build.cache.enabled=false"])
            .arg(&extension)
            .env("EXLONG_GEN_ANSWER", &file);
        if !wanted.is_empty() {
            command.args(["--also-make", "--projects", &wanted.iter().cloned().collect::<Vec<_>>().join(",")]);
        }
        if std::env::var_os("MAVEN_OPTS").is_none() {
            command.env("MAVEN_OPTS", QUICK_START[0]);
        }
        command.arg("test-compile");
        let ended = question.run(command)?;
        output = ended.output;
        match std::fs::read(&file) {
            Ok(answer) if ended.succeeded => return read(&answer, question),
            Ok(_) => break,
            // Maven itself never started.
            Err(_) => {}
        }
    }
    let output = output.replace("\u{1b}[0m", "");
    let lines = output.lines().take_while(|line| !ADVICE.iter().any(|advice| line.contains(advice)));
    // The closing summary repeats the compiler's errors.
    let summary = output.lines().position(|line| line.contains("Failed to execute goal")).unwrap_or(0);
    let lines = lines.skip(summary).map(|line| line.trim_start_matches("[ERROR]").trim_end_matches("-> [Help 1]"));
    Err(does_not_build("Maven", lines, "mend it until `mvn test-compile` passes, or give --classpath"))
}

fn read(answer: &[u8], question: &Question) -> Result<Vec<Module>> {
    let unclear = |reason: String| {
        Error::environment(format!("Maven built the project, but could not describe it: {reason}"))
            .with_hint("give --classpath the project's libraries and its test framework")
    };
    let answer: Answer = serde_json::from_slice(answer).map_err(|error| unclear(error.to_string()))?;
    if let Some(fault) = answer.fault {
        return Err(unclear(fault));
    }
    let described = answer.modules.into_iter().map(serde_json::from_value::<Described>);
    described.map(|module| module.map_err(|error| unclear(error.to_string()))?.into_module(question.jdk)).collect()
}

/// The jars that the tests of a project with these dependencies (`group:artifact:version ...`) run with.
pub(super) fn fetch(question: &Question, coordinates: &str) -> Result<Vec<PathBuf>> {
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
    write_file(&question.desk.join("pom.xml"), pom.as_bytes())?;
    let modules = ask(&Question { tree: question.desk, start: question.desk, ..*question }, &BTreeSet::new())?;
    let entries = modules.into_iter().flat_map(|module| module.run.class_path);
    Ok(entries.filter(|entry| entry.is_file()).collect())
}
