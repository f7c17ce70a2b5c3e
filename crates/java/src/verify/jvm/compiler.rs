//! The worker as a plain compiler.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use exlong_base::{Budget, Error, Result};
use exlong_testgen::contain::{NoReply, Process};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::embedded::{join_class_path, worker_class_path};
use crate::analysis::symbols::CompiledClass;
use crate::verify::build::{Jdk, QUICK_START, Sources, out_of_time};

pub(super) const MAIN_CLASS: &str = "exlonggen.Worker";

/// What javac said.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct CompileError {
    pub file: String,
    /// From 1; 0 if it has none.
    pub line: u32,
    /// The bytes of the source that it is about.
    pub start: usize,
    pub end: usize,
    /// Such as `compiler.err.cant.resolve.location`.
    pub code: String,
    pub message: String,
}

impl CompileError {
    /// javac counts UTF-16 units.
    pub(super) fn located(mut self, path: &str, source: &str) -> Self {
        let byte = |units: usize| {
            let mut seen = 0;
            let mut is_past = |c: char| {
                seen += c.len_utf16();
                seen > units
            };
            source.char_indices().find(|&(_, c)| is_past(c)).map_or(source.len(), |(at, _)| at)
        };
        (self.file, self.start, self.end) = (path.into(), byte(self.start), byte(self.end.max(self.start)));
        self
    }
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.message),
            line => write!(f, "{}:{line}: {}", self.file, self.message),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Compiled {
    pub errors: Vec<CompileError>,
}

/// Compiles the user's own sources, and so is not confined.
pub(crate) struct Compiler {
    process: Process,
    budget: Budget,
}

impl Compiler {
    pub fn start(jdk: &Jdk, budget: &Budget) -> Result<Self> {
        let mut command = Command::new(jdk.java());
        let class_path = join_class_path(&worker_class_path(jdk)?)?;
        command.args(QUICK_START).args(["-Xss16m", "-cp"]).arg(class_path).arg(MAIN_CLASS);
        Ok(Self { process: Process::trusted_with_input(command)?, budget: budget.clone() })
    }

    /// The classes that `sources` already has are on the class path.
    pub fn compile(&mut self, sources: &Sources, files: &[PathBuf], output: &Path) -> Result<Vec<CompileError>> {
        std::fs::create_dir_all(output).map_err(|error| Error::io("create", output, error))?;
        if files.is_empty() { Ok(Vec::new()) } else { self.ask(&compile_request(sources, files, output)) }
    }

    /// For a request that has no reply.
    pub(super) fn tell(&mut self, request: &Value) {
        self.process.send(request);
    }

    pub(super) fn ask(&mut self, request: &Value) -> Result<Vec<CompileError>> {
        self.process.send(request);
        Ok(self.reply::<Compiled>()?.errors)
    }

    /// For a request that is answered with one class after another.
    pub(super) fn classes(&mut self, request: &Value) -> Result<Vec<CompiledClass>> {
        #[derive(Deserialize)]
        struct Next {
            class: Option<CompiledClass>,
        }
        self.process.send(request);
        std::iter::from_fn(|| self.reply::<Next>().map(|next| next.class).transpose()).collect()
    }

    fn reply<T: DeserializeOwned>(&mut self) -> Result<T> {
        match receive(&mut self.process, &self.budget)? {
            Ok(reply) => Ok(reply),
            Err(NoReply::TimedOut) => Err(out_of_time()),
            Err(no_reply) => Err(failed(&self.process, no_reply)),
        }
    }
}

pub(super) fn compile_request(sources: &Sources, files: &[PathBuf], output: &Path) -> Value {
    let class_path = texts(sources.outputs.iter().chain(&sources.class_path));
    let (files, output) = (texts(files), output.to_string_lossy());
    let encoding = if sources.is_recoded { Some("UTF-8") } else { sources.encoding.as_deref() };
    json!({"do": "compile", "class_path": class_path, "options": options(sources), "encoding": encoding,
        "files": files, "output": output})
}

/// The warnings that come of our way of compiling are off.
pub(super) fn options(sources: &Sources) -> Vec<&str> {
    sources.options.iter().map(String::as_str).chain(["-g", "-Xlint:-options,-path,-processing"]).collect()
}

pub(super) fn texts<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<String> {
    paths.into_iter().map(|path| path.to_string_lossy().into_owned()).collect()
}

/// The next reply within the budget, at whose end the process is killed. The outer error is Ctrl-C.
pub(super) fn receive<T: DeserializeOwned>(process: &mut Process, budget: &Budget) -> Result<Result<T, NoReply>> {
    let reply = process.receive(budget);
    budget.fail_if_interrupted().map(|()| reply)
}

/// For a worker that stopped with no test to blame.
pub(super) fn failed(process: &Process, no_reply: NoReply) -> Error {
    let output = process.output();
    let account: String = output.lines().take(12).flat_map(|line| ["\n  ", line]).collect();
    Error::environment(format!("the JVM that checks tests does not work: {no_reply}{account}"))
        .with_hint("look at the JDK that `exlong-gen doctor` names, and at the JVM flags of the project's tests")
}
