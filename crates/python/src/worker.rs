//! The contained Python process, which works in a scratch copy of the project.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use exlong_base::{Budget, Error, Result};
use exlong_testgen::RunOptions;
use exlong_testgen::contain::{Access, Process, Scratch, Variables, find_program, limited};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::copy::ProjectCopy;
use crate::interpreter::Installation;
use crate::scope::Scope;
use crate::tools::Tool;

pub(crate) const START_UP: Duration = Duration::from_secs(120);
/// The worker keeps to the time that it is given. This is for when it cannot.
const OVERRUN: Duration = Duration::from_secs(600);

macro_rules! sources {
    ($($name:literal)*) => { &[$((concat!($name, ".py"), include_str!(concat!("../worker/", $name, ".py")))),*] };
}

#[rustfmt::skip]
const SOURCES: &[(&str, &str)] = sources!(
    "exlong_worker/__init__" "exlong_worker/execution/__init__" "exlong_worker/execution/baseline"
    "exlong_worker/execution/candidates" "exlong_worker/execution/coverage_goals" "exlong_worker/execution/fork"
    "exlong_worker/execution/preloading"
    "exlong_worker/execution/report_plugin" "exlong_worker/execution/session" "exlong_worker/execution/shortcuts"
    "exlong_worker/execution/timeouts" "exlong_worker/execution/user_pytest" "exlong_worker/generate/__init__"
    "exlong_worker/generate/answers" "exlong_worker/generate/assertions" "exlong_worker/generate/blocked_tests"
    "exlong_worker/generate/case" "exlong_worker/generate/confirmation" "exlong_worker/generate/feedback"
    "exlong_worker/generate/handover"
    "exlong_worker/generate/final_checks" "exlong_worker/generate/import_check" "exlong_worker/generate/report"
    "exlong_worker/generate/segments" "exlong_worker/generate/suite" "exlong_worker/isolation/__init__"
    "exlong_worker/isolation/deferred_effects" "exlong_worker/isolation/guard" "exlong_worker/isolation/import_effects"
    "exlong_worker/isolation/input_recorder" "exlong_worker/isolation/interception"
    "exlong_worker/isolation/order_dependence" "exlong_worker/isolation/supervisor" "exlong_worker/mutation/__init__"
    "exlong_worker/mutation/mutant_runs" "exlong_worker/mutation/mutants" "exlong_worker/mutation/patching"
    "exlong_worker/output/__init__" "exlong_worker/output/behaviour" "exlong_worker/output/branches"
    "exlong_worker/output/compose" "exlong_worker/output/naming" "exlong_worker/output/parametrize"
    "exlong_worker/output/unittest_form" "exlong_worker/portability/__init__" "exlong_worker/portability/clock"
    "exlong_worker/portability/config_values" "exlong_worker/portability/environment"
    "exlong_worker/portability/platforms" "exlong_worker/portability/reruns" "exlong_worker/portability/variants"
    "exlong_worker/portability/volatile_values" "exlong_worker/project/__init__" "exlong_worker/project/checkout"
    "exlong_worker/project/fingerprint" "exlong_worker/project/fixtures" "exlong_worker/project/ignored_files"
    "exlong_worker/project/import_path" "exlong_worker/project/local_fixtures"
    "exlong_worker/project/manage_py" "exlong_worker/project/private_values"
    "exlong_worker/project/scratch_copy" "exlong_worker/project/style" "exlong_worker/project/symbols"
    "exlong_worker/repair/__init__" "exlong_worker/repair/edits" "exlong_worker/repair/imports"
    "exlong_worker/repair/repairer" "exlong_worker/repair/suggestions" "exlong_worker/results"
    "exlong_worker/search/__init__" "exlong_worker/search/catalog" "exlong_worker/search/completion"
    "exlong_worker/search/coverage_search" "exlong_worker/search/executor" "exlong_worker/search/expectations"
    "exlong_worker/search/external_calls" "exlong_worker/search/fixtures" "exlong_worker/search/frameworks/__init__"
    "exlong_worker/search/frameworks/argparse_app" "exlong_worker/search/frameworks/click_app"
    "exlong_worker/search/frameworks/django_app" "exlong_worker/search/frameworks/factory_boy"
    "exlong_worker/search/frameworks/flask_app" "exlong_worker/search/frameworks/numpy_data"
    "exlong_worker/search/frameworks/pandas_data" "exlong_worker/search/frameworks/pydantic_data"
    "exlong_worker/search/frameworks/sqlalchemy_data" "exlong_worker/search/frameworks/starlette_app"
    "exlong_worker/search/frameworks/web" "exlong_worker/search/instrumentation" "exlong_worker/search/layouts"
    "exlong_worker/search/mutant_search" "exlong_worker/search/namespace" "exlong_worker/search/observer"
    "exlong_worker/search/plausibility" "exlong_worker/search/program" "exlong_worker/search/rendering"
    "exlong_worker/search/row_ids" "exlong_worker/search/circumstances" "exlong_worker/search/preconditions"
    "exlong_worker/search/realism" "exlong_worker/search/variables" "exlong_worker/search/values/ordinary"
    "exlong_worker/search/home_paths" "exlong_worker/search/public_ways" "exlong_worker/search/members"
    "exlong_worker/search/seeds" "exlong_worker/search/sequences" "exlong_worker/search/shrinking"
    "exlong_worker/search/solver" "exlong_worker/search/survey" "exlong_worker/search/tracing"
    "exlong_worker/search/values/__init__" "exlong_worker/search/values/builder" "exlong_worker/search/values/mocks"
    "exlong_worker/search/values/references" "exlong_worker/search/values/samples" "exlong_worker/search/values/strings"
    "exlong_worker/search/values/type_arguments" "exlong_worker/search/values/usage" "exlong_worker/search/variation"
    "exlong_worker/search/boundaries" "exlong_worker/search/class_index" "exlong_worker/search/file_access"
    "exlong_worker/search/global_state" "exlong_worker/search/light_mocks" "exlong_worker/search/steering"
    "exlong_worker/search/values/doubles" "exlong_worker/search/values/evidence" "exlong_worker/search/values/shapes"
    "exlong_worker/search/values/syntax_trees" "exlong_worker/search/values/texts" "exlong_worker/search/mock_realism"
    "exlong_worker/server" "exlong_worker/source/__init__" "exlong_worker/source/encoding" "exlong_worker/source/module"
    "exlong_worker/source/ignore_comments" "exlong_worker/source/printer" "exlong_worker/source/syntax" "main"
);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Greeting {
    Versions { python: String, pytest: String, coverage: String },
    Missing(Vec<String>),
    Needs(Vec<Tool>),
    Unusable(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply {
    Answer(Value),
    Refusal { kind: String, message: String, hint: String },
    Fault(String),
}

pub(crate) struct Worker {
    process: Process,
    /// The interpreter and its packages, for people.
    pub description: String,
    copy: ProjectCopy,
    scratch: Scratch,
}

impl Worker {
    pub fn start(python: &Path, scope: Option<&Scope>, variables: &Variables) -> Result<Self> {
        let scratch = Scratch::new()?;
        // Here, unlike in the cache, the interpreter may keep what it compiles.
        for (name, text) in SOURCES {
            let path = scratch.path().join("worker").join(name);
            let written = std::fs::create_dir_all(path.with_file_name("")).and_then(|()| std::fs::write(&path, text));
            written.map_err(|error| Error::io("write", &path, error))?;
        }
        let path =
            scratch.path().join("copy").join(scope.and_then(|own| own.root.file_name()).unwrap_or("project".as_ref()));
        let installation = Installation::of(python, scope.map_or(Path::new("."), |own| &own.root))?;
        let copy = match scope {
            Some(scope) => ProjectCopy::new(&scope.root, path, &scope.files)?,
            None => ProjectCopy::empty(path),
        };
        let launch = |tools: &[PathBuf]| {
            let mut command = limited(&installation.executable);
            command.current_dir(if scope.is_some() { &copy.path } else { scratch.path() });
            command.envs(installation.user_base.iter().map(|folder| ("PYTHONUSERBASE", folder)));
            command.arg(scratch.path().join("worker/main.py"));
            command.envs([("PYTHONHASHSEED", "0"), ("COVERAGE_CORE", "ctrace")]);
            // Threads do not survive a fork, and macOS forbids one after its frameworks have started.
            command.envs([
                ("OMP_NUM_THREADS", "1"),
                ("OPENBLAS_NUM_THREADS", "1"),
                ("OBJC_DISABLE_INITIALIZE_FORK_SAFETY", "YES"),
            ]);
            if !tools.is_empty() {
                let users = std::env::var_os("PYTHONPATH").filter(|path| !path.is_empty());
                let all =
                    std::env::join_paths(tools.iter().cloned().chain(users.iter().flat_map(std::env::split_paths)));
                command.env("PYTHONPATH", all.map_err(|error| Error::environment(format!("the cache's {error}")))?);
            }
            let mut access = Access::new(&copy.original, &copy.path, variables);
            access.dependencies = [&installation.dependencies(&access.original), tools].concat();
            access.outputs = copy.outputs.clone();
            let mut process = Process::confined(command, &scratch, &access)?;
            Ok::<_, Error>((process.receive(&Budget::of(START_UP)), process))
        };
        let (mut greeting, mut process) = launch(&[])?;
        if let Ok(Greeting::Needs(tools)) = &greeting {
            let folders: Result<Vec<_>> = tools.iter().map(|tool| tool.folder(&installation)).collect();
            (greeting, process) = launch(&folders?)?;
        }
        let shown = python.display();
        let description = match greeting {
            Ok(Greeting::Versions { python, pytest, coverage }) => {
                format!("Python {python} at {shown}, with pytest {pytest} and coverage {coverage}")
            }
            Ok(Greeting::Missing(names)) => {
                let root = scope.map_or(Path::new("."), |own| &own.root);
                let install = crate::manager::install_command(python, root, &names);
                return Err(Error::environment(format!("{shown} lacks {}", names.join(" and ")))
                    .with_hint(format!("run `{install}`, or name another with --python")));
            }
            Ok(Greeting::Needs(_)) => {
                return Err(Error::environment(format!("{shown} cannot import the packages in exlong-gen's cache"))
                    .with_hint("install coverage.py 7 in its environment, and pytest-django for a Django project"));
            }
            Ok(Greeting::Unusable(reason)) => {
                return Err(Error::environment(format!("cannot use {shown}: {reason}"))
                    .with_hint("use --python to name Python 3.9 or later, on Linux, macOS or WSL"));
            }
            Err(no_reply) => {
                return Err(Error::environment(format!("{shown} does not work as a Python interpreter: {no_reply}"))
                    .with_source(process.output().trim().to_owned())
                    .with_hint("name the project's interpreter with --python"));
            }
        };
        Ok(Self { process, description, copy, scratch })
    }

    /// `files` are the modules to test, if any. Returns the ignored files without which an import fails.
    pub fn open(&mut self, files: &[String], options: &RunOptions, seed: u64, budget: &Budget) -> Result<Vec<String>> {
        let arguments = json!({
            "root": self.copy.path, "original": self.copy.original, "absent": self.copy.absent_sources(),
            "test_timeout": options.test_timeout.as_secs_f64(), "seed": seed, "files": files,
        });
        self.ask::<()>("open", arguments, budget)?;
        let (mut supplied, mut known) = (BTreeMap::new(), HashSet::new());
        // Each file may let an import go on to the next that it lacks.
        while self.copy.lacks_files() {
            let wanted: Vec<String> = self.ask("lacking", json!({"supplied": supplied}), budget)?;
            let fresh = wanted.into_iter().filter(|name| known.insert(name.clone()));
            supplied = fresh.filter_map(|name| self.copy.supply(&name).map(|bytes| (name, bytes))).collect();
            if supplied.is_empty() {
                break;
            }
        }
        let formatters: BTreeMap<_, _> =
            ["black", "ruff"].into_iter().filter_map(|name| Some((name, find_program(name)?))).collect();
        let variables: Vec<_> = options.env.names().collect();
        self.ask("prepare", json!({"variables": variables, "formatters": formatters}), budget)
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
        let patience = Budget::new(Some(allowed + OVERRUN), budget.cancel.clone());
        arguments["request"] = request.into();
        self.process.send(&arguments);
        let reply = match self.process.poll(&patience).transpose() {
            Some(reply) => reply,
            None if budget.is_interrupted() && !is_patient => return Err(Error::interrupted()),
            None => {
                std::fs::write(self.scratch.path().join("interrupted"), "").ok();
                self.process.receive(&Budget::of(patience.left()))
            }
        };
        let stopped = |no_reply| Error::environment(format!("the Python worker stopped: {no_reply}"));
        let reply = reply.map_err(|no_reply| stopped(no_reply).with_source(self.process.output()))?;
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
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("worker");
        let files = ignore::Walk::new(&folder).flatten().map(ignore::DirEntry::into_path);
        for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "py")) {
            assert!(SOURCES.iter().any(|(name, _)| folder.join(name) == file), "{file:?}");
        }
    }
}
