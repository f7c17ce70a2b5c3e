//! What a run is asked to do, and the worker that does it.

use std::path::PathBuf;

use exlong_base::{Budget, Progress, Result, Shard};
use exlong_completion::Purpose;
use exlong_testgen::contain::Protection;
use exlong_testgen::{Exclusions, RunOptions};

use crate::interpreter;
use crate::scope::Scope;
use crate::worker::Worker;

pub(crate) const PURPOSE: Purpose = Purpose { task: "python", names_test: false, is_bulk: true };

/// Which Python code to work on, and how.
#[derive(Debug, Clone, Default)]
pub struct Job {
    /// Files or packages to test; for [`repair`](crate::repair), files or folders of tests.
    pub paths: Vec<PathBuf>,
    /// The folder in which pytest runs. By default, the nearest around the first path with a `pyproject.toml` or its like.
    pub project: Option<PathBuf>,
    /// An interpreter or a virtual environment. By default the active one, else the project's, else `python3`.
    pub python: Option<PathBuf>,
    /// Files to leave out. Generated ones are left out too, unless a path names them.
    pub exclude: Exclusions,
    /// Only this part of the files.
    pub shard: Option<Shard>,
    pub options: RunOptions,
}

impl Job {
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// The project's folder, which is where its settings are looked for.
    pub fn root(&self) -> Result<PathBuf> {
        crate::scope::locate(self).map(|(root, _)| root)
    }

    pub(crate) fn shard(&self) -> Shard {
        self.shard.unwrap_or(Shard::WHOLE)
    }

    /// `files` are the modules to test.
    pub(crate) fn start_worker(
        &self,
        scope: &Scope,
        files: &[String],
        seed: u64,
        progress: &Progress,
        budget: &Budget,
    ) -> Result<Worker> {
        let python = interpreter::find(self.python.as_deref(), &scope.root)?;
        let mut worker = Worker::start(&python, Some(scope), &self.options.env)?;
        progress.detail(format!("using {}", worker.description));
        if !Protection::available().is_complete() {
            progress.notice(format!("tests run with {}", Protection::available()));
        }
        for file in worker.open(files, &self.options, seed, budget)? {
            progress.notice(format!("Git ignores {file}, but an import needs it; no test will hold a value from it"));
        }
        Ok(worker)
    }
}
