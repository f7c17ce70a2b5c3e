//! The contained Python process, which works in a scratch copy of the project.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::scope::is_environment_or_cache;
use crate::contain::{Access, Process, Scratch, copy_project, limited};
use crate::refine::Budget;
use crate::{Error, Result};

const START_UP: Duration = Duration::from_secs(120);
/// The worker keeps to the time that it is given. This is for when it cannot.
const OVERRUN: Duration = Duration::from_secs(600);
const PATIENCE: Duration = Duration::from_millis(50);

macro_rules! sources {
    ($($name:literal)*) => { &[$((concat!($name, ".py"), include_str!(concat!("../../python/", $name, ".py")))),*] };
}

#[rustfmt::skip]
const SOURCES: &[(&str, &str)] = sources!(
    "exlong_worker/__init__" "exlong_worker/baseline" "exlong_worker/cases" "exlong_worker/composing"
    "exlong_worker/debugging" "exlong_worker/describing" "exlong_worker/finishing" "exlong_worker/forking"
    "exlong_worker/guard" "exlong_worker/hunting" "exlong_worker/installing" "exlong_worker/layout"
    "exlong_worker/lookup" "exlong_worker/measure" "exlong_worker/mending" "exlong_worker/mutants"
    "exlong_worker/parametrising" "exlong_worker/pinning" "exlong_worker/pollution" "exlong_worker/portability"
    "exlong_worker/project" "exlong_worker/search/__init__" "exlong_worker/search/catalog"
    "exlong_worker/search/doubles" "exlong_worker/search/effects" "exlong_worker/search/expectations"
    "exlong_worker/search/exploring" "exlong_worker/search/facts" "exlong_worker/search/killing"
    "exlong_worker/search/names" "exlong_worker/search/nodes" "exlong_worker/search/probes" "exlong_worker/search/seeds"
    "exlong_worker/search/settling" "exlong_worker/search/shapes" "exlong_worker/search/shrinking"
    "exlong_worker/search/solver" "exlong_worker/search/stock" "exlong_worker/search/texts" "exlong_worker/search/typed"
    "exlong_worker/search/values" "exlong_worker/search/variation" "exlong_worker/search/world"
    "exlong_worker/search/writing" "exlong_worker/segments" "exlong_worker/server" "exlong_worker/sessions"
    "exlong_worker/suite" "exlong_worker/trials" "exlong_worker/vacuity" "main"
);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Greeting {
    Versions { python: String, pytest: String, coverage: String },
    Missing(Vec<String>),
    Unusable(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply {
    Answer(Value),
    Refusal { kind: String, message: String, hint: String },
    Fault(String),
}

pub(super) struct Worker {
    process: Process,
    /// The interpreter and its packages, for people.
    pub description: String,
    copy: PathBuf,
    scratch: Scratch,
}

impl Worker {
    pub fn start(python: &Path, root: Option<&Path>) -> Result<Self> {
        let scratch = Scratch::new()?;
        // Here, unlike in the cache, the interpreter may keep what it compiles.
        for (name, text) in SOURCES {
            let path = scratch.path().join("worker").join(name);
            let written = std::fs::create_dir_all(path.with_file_name("")).and_then(|()| std::fs::write(&path, text));
            written.map_err(|error| Error::io("write", &path, error))?;
        }
        let copy = scratch.path().join("copy").join(root.and_then(Path::file_name).unwrap_or("project".as_ref()));
        let mut command = limited(python);
        if let Some(root) = root {
            copy_project(root, &copy, is_environment_or_cache)?;
            command.current_dir(&copy);
        }
        command.arg(scratch.path().join("worker/main.py"));
        for name in
            ["PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX", "PYTHONSAFEPATH", "PYTHONOPTIMIZE", "PYTHONINSPECT"]
        {
            command.env_remove(name);
        }
        command.envs([("PYTHONHASHSEED", "0"), ("COVERAGE_CORE", "ctrace")]).env_remove("COVERAGE_PROCESS_START");
        // Threads do not survive a fork, and macOS forbids one after its frameworks have started.
        command.envs([
            ("OMP_NUM_THREADS", "1"),
            ("OPENBLAS_NUM_THREADS", "1"),
            ("OBJC_DISABLE_INITIALIZE_FORK_SAFETY", "YES"),
        ]);
        let mut access = Access::new(root.unwrap_or(&copy), &copy, &Default::default());
        let prefixes = [python.to_owned(), python.canonicalize().unwrap_or_default()];
        access.dependencies.extend(prefixes.iter().filter_map(|path| Some(path.ancestors().nth(2)?.to_owned())));
        let mut process = Process::confined(command, &scratch, &access)?;
        let shown = python.display();
        let description = match process.receive(Instant::now() + START_UP) {
            Ok(Greeting::Versions { python, pytest, coverage }) => {
                format!("Python {python} at {shown}, with pytest {pytest} and coverage {coverage}")
            }
            Ok(Greeting::Missing(names)) => {
                let quoted =
                    names.iter().map(|name| if name.contains('>') { format!("'{name}'") } else { name.clone() });
                let install = quoted.collect::<Vec<_>>().join(" ");
                return Err(Error::environment(format!("{shown} lacks {}", names.join(" and ")))
                    .with_hint(format!("run `{shown} -m pip install {install}`, or name another with --python")));
            }
            Ok(Greeting::Unusable(reason)) => {
                return Err(Error::environment(format!("cannot use {shown}: {reason}"))
                    .with_hint("use --python to name Python 3.9 or later, on Linux, macOS or WSL"));
            }
            Err(silence) => {
                return Err(Error::environment(format!("{shown} does not work as a Python interpreter: {silence}"))
                    .with_source(process.output().trim().to_owned())
                    .with_hint("name the project's interpreter with --python"));
            }
        };
        Ok(Self { process, description, copy, scratch })
    }

    /// `files` are the modules to test, if any.
    pub fn open(&mut self, files: &[String], test_timeout: Duration, seed: u64, budget: &Budget) -> Result<()> {
        let arguments =
            json!({"root": self.copy, "test_timeout": test_timeout.as_secs_f64(), "seed": seed, "files": files});
        self.ask::<Value>("open", arguments, budget).map(drop)
    }

    /// Calls a method of `server.py`. An interrupt ends the wait, and with it the worker's use.
    pub fn ask<T: DeserializeOwned>(&mut self, request: &str, arguments: Value, budget: &Budget) -> Result<T> {
        self.exchange(request, arguments, budget, false)?
    }

    /// As [`ask`](Self::ask), but an interrupt only makes the worker hurry. The inner error leaves it usable.
    pub fn ask_patiently<T: DeserializeOwned>(
        &mut self,
        request: &str,
        arguments: Value,
        budget: &Budget,
    ) -> Result<Result<T>> {
        self.exchange(request, arguments, budget, true)
    }

    fn exchange<T: DeserializeOwned>(
        &mut self,
        request: &str,
        mut arguments: Value,
        budget: &Budget,
        is_patient: bool,
    ) -> Result<Result<T>> {
        let allowed = arguments["seconds"].as_f64().map_or(budget.left(), Duration::from_secs_f64);
        let deadline = Instant::now() + allowed + OVERRUN;
        arguments["request"] = request.into();
        self.process.send(&arguments);
        let reply = loop {
            if budget.is_interrupted() && !is_patient {
                return Err(Error::interrupted());
            } else if budget.is_interrupted() {
                std::fs::write(self.scratch.path().join("interrupted"), "").ok();
            }
            let reply = match Instant::now() {
                now if now < deadline => self.process.poll(now + PATIENCE),
                now => self.process.receive(now).map(Some),
            };
            let stopped = |silence| Error::environment(format!("the Python worker stopped: {silence}"));
            if let Some(reply) = reply.map_err(|silence| stopped(silence).with_source(self.process.output()))? {
                break reply;
            }
        };
        let fault = |cause: String| Error::environment("the Python worker failed").with_source(cause.trim().to_owned());
        Ok(match reply {
            Reply::Answer(answer) => serde_json::from_value(answer).map_err(|error| fault(error.to_string())),
            Reply::Refusal { kind, message, hint } if kind == "input" => Err(Error::input(message).with_hint(hint)),
            Reply::Refusal { message, hint, .. } => Err(Error::environment(message).with_hint(hint)),
            Reply::Fault(traceback) => Err(fault(traceback)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_source_is_embedded() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("python");
        let files = ignore::Walk::new(&folder).flatten().map(ignore::DirEntry::into_path);
        for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "py")) {
            assert!(SOURCES.iter().any(|(name, _)| folder.join(name) == file), "{file:?}");
        }
    }
}
