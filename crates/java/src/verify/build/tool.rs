//! Running Maven or Gradle.

use std::path::Path;
use std::process::Command;

use exlong_base::{Budget, Error, Result};
use exlong_testgen::contain::{Access, Process, Scratch, find_program};

use super::Jdk;
use super::environment::Environment;

/// Lent to a project that has no test framework. The first of each is the one that a user would declare.
pub(super) const JUNIT5: &str =
    "org.junit.jupiter:junit-jupiter:5.11.4 org.junit.platform:junit-platform-launcher:1.11.4 junit:junit:4.13.2";
const JUNIT4: &str = "junit:junit:4.13.2";
/// For the tool's own JVM, unless the user has options for it. The quick compiler's code needs more stack.
pub(super) const JVM_OPTIONS: &str = "-XX:TieredStopAtLevel=1 -Xss4m";
/// The file on the desk that says which tests to run, and how.
pub(super) const REQUEST: &str = "request.json";
const MAX_ERROR_LINES: usize = 40;

/// What a tool is asked about.
pub(super) struct BuildQuery<'a> {
    /// The copy of the project, and the folder in it where the tool starts.
    pub tree: &'a Path,
    pub start: &'a Path,
    /// An empty folder for the answer.
    pub desk: &'a Path,
    pub jdk: &'a Jdk,
    pub environment: &'a Environment,
    /// For a run that starts tests.
    pub containment: Option<(&'a Scratch, &'a Access)>,
    pub budget: &'a Budget,
}

#[derive(Default)]
pub(super) struct Ended {
    pub succeeded: bool,
    pub output: String,
}

impl BuildQuery<'_> {
    /// The project's wrapper, and then the installed tool, which serves if the wrapper cannot fetch its own.
    pub fn commands(&self, wrapper: &str, installed: &str) -> Result<Vec<Command>> {
        let names =
            if cfg!(windows) { vec![format!("{wrapper}.cmd"), format!("{wrapper}.bat")] } else { vec![wrapper.into()] };
        let folders = self.start.ancestors().take_while(|folder| folder.starts_with(self.tree));
        let script = folders.flat_map(|folder| names.iter().map(|name| folder.join(name))).find(|path| path.is_file());
        let mut commands: Vec<_> = script
            .map(|script| runnable(&script))
            .into_iter()
            .chain(find_program(installed).map(Command::new))
            .collect();
        if commands.is_empty() {
            return Err(Error::environment(format!("the project has no {wrapper}, and {installed} was not found"))
                .with_hint(format!("install it and put {installed} on PATH, or give --classpath")));
        }
        commands.iter_mut().for_each(|command| self.environment.apply(command));
        Ok(commands)
    }

    pub fn run(&self, mut command: Command) -> Result<Ended> {
        command.current_dir(self.start).env("JAVA_HOME", &self.jdk.home);
        command.env("EXLONG_GEN_JUNIT4", JUNIT4).env("EXLONG_GEN_JUNIT5", JUNIT5);
        let mut process = match self.containment {
            Some((scratch, access)) => Process::build(command, scratch, access)?,
            None => Process::trusted(command)?,
        };
        let status = process.wait(self.budget);
        self.budget.fail_if_interrupted()?;
        Ok(Ended { succeeded: status.ok_or_else(out_of_time)?.success(), output: process.output() })
    }
}

pub(crate) fn out_of_time() -> Error {
    Error::environment("the time ran out while the project was being built").with_hint("raise --time-limit")
}

/// A wrapper that was checked out on Windows, or unpacked from a zip, has the wrong line ends or mode.
#[cfg(unix)]
fn runnable(script: &Path) -> Command {
    let mut bytes = std::fs::read(script).unwrap_or_default();
    bytes.retain(|&byte| byte != b'\r');
    write_file(script, &bytes).ok();
    let is_bash = bytes.split(|&byte| byte == b'\n').next().is_some_and(|line| line.ends_with(b"bash"));
    let mut command = Command::new(if is_bash { "bash" } else { "/bin/sh" });
    command.arg(script);
    command
}

#[cfg(not(unix))]
fn runnable(script: &Path) -> Command {
    Command::new(script)
}

/// Replaces a file of a copy, which may be a link to the user's own.
pub(crate) fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    std::fs::remove_file(path).ok();
    let written = path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(path, bytes));
    written.map_err(|error| Error::io("write", path, error))
}

/// `lines` are the tool's own account.
pub(super) fn does_not_build<'a>(tool: &str, lines: impl Iterator<Item = &'a str>, remedy: &str) -> Error {
    let mut lines: Vec<_> = lines.filter(|line| !line.trim().is_empty()).collect();
    if lines.len() > MAX_ERROR_LINES {
        lines.splice(MAX_ERROR_LINES / 2..lines.len() - MAX_ERROR_LINES / 2, ["..."]);
    }
    let account: String = lines.iter().flat_map(|line| ["\n  ", line.trim_end()]).collect();
    Error::environment(format!("the project does not build. {tool} says:{account}")).with_hint(remedy)
}
