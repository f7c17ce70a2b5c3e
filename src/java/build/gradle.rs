//! Asking Gradle, through an init script.

use super::answer::Described;
use super::tool::{Question, does_not_build};
use super::{Module, QUICK_START};
use crate::contain::unpack;
use crate::{Error, Result};

const SCRIPT: (&str, &str) = ("describe.gradle", include_str!("../../../java/worker/gradle/describe.gradle"));

/// Builds the project where the tool starts, those below it, and those that they need.
pub(super) fn ask(question: &Question) -> Result<Vec<Module>> {
    let script = unpack("gradle-script", &[SCRIPT])?.join(SCRIPT.0);
    let mut output = String::new();
    for mut command in question.commands("gradlew", "gradle")? {
        // A daemon would be killed with its process group, and a cached configuration would skip our task's reading.
        command.args([
            "--no-daemon",
            "--quiet",
            "--console=plain",
            "--warning-mode=none",
            "-Dorg.gradle.configuration-cache=false",
        ]);
        command.args(["-Dorg.gradle.unsafe.isolated-projects=false", "-Dorg.gradle.parallel=false", "--init-script"]);
        command.arg(&script).arg("exlongGenDescribe").env("EXLONG_GEN_ANSWER", question.desk);
        // Only so does the flag reach the JVM that Gradle forks.
        if std::env::var_os("JAVA_TOOL_OPTIONS").is_none() {
            command.env("JAVA_TOOL_OPTIONS", QUICK_START[0]);
        }
        let ended = question.run(command)?;
        if ended.succeeded {
            return read(question);
        }
        output = ended.output;
        // Otherwise Gradle itself never started.
        if output.contains("FAILURE: Build") {
            break;
        }
    }
    let lines =
        output.lines().take_while(|line| !line.starts_with("* Try:")).filter(|line| !line.starts_with("Picked up "));
    Err(does_not_build("Gradle", lines, "mend it until `gradle testClasses` passes, or give --classpath"))
}

fn read(question: &Question) -> Result<Vec<Module>> {
    let read_module = |file: std::io::Result<std::fs::DirEntry>| {
        let text = file
            .and_then(|file| std::fs::read(file.path()))
            .map_err(|error| Error::io("read", question.desk, error))?;
        let unclear =
            |error| Error::environment("Gradle built the project, but could not describe it").with_source(error);
        serde_json::from_slice::<Described>(&text).map_err(unclear)?.into_module(question.jdk)
    };
    let files = question.desk.read_dir().map_err(|error| Error::io("read", question.desk, error))?;
    let mut modules = files.map(read_module).collect::<Result<Vec<_>>>()?;
    modules.sort_by(|a, b| a.folder.cmp(&b.folder));
    Ok(modules)
}
