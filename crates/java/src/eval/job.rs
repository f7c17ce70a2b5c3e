//! What to score, and reading it.

use std::path::PathBuf;
use std::time::Duration;

use exlong_base::{Budget, Cancel, Error, Progress, Result};
use exlong_testgen::{RunOptions, Variables};

use super::{Examples, Report, Run, Running, score_runs};
use crate::mine::View;

/// A data set, and the runs that answer it.
#[derive(Debug, Clone, Default)]
pub struct Job {
    /// A name and a path: rows, the folder of one of exLong's raw sets, or results, which are then a run too.
    pub data: (String, PathBuf),
    /// Each a name, and the output of `batch`, `[id, text]` rows or results.
    pub runs: Vec<(String, PathBuf)>,
    /// Score the data's own answers too.
    pub references: bool,
    /// A file with the ids to score.
    pub ids: Option<PathBuf>,
    /// By default `Developer`, where the data has answers.
    pub view: Option<View>,
    /// The project of all the examples. By default, where each row was mined.
    pub project: Option<PathBuf>,
    /// A folder with the checkout of each project.
    pub projects: Option<PathBuf>,
    pub classpath: Option<String>,
    pub env: Variables,
    /// By default, as for writing tests.
    pub test_timeout: Option<Duration>,
    /// Compile and run nothing: score only the likeness to the references.
    pub no_verify: bool,
    /// For the bootstrap.
    pub seed: u64,
}

/// An evaluation that is cancelled goes on from the tests that it has run.
pub fn evaluate(job: &Job, cancel: &Cancel, progress: &Progress) -> Result<Report> {
    let (mut examples, runs) = job.read(progress)?;
    job.view.map(|view| examples.view(view)).transpose()?;
    job.ids.as_ref().map(|file| examples.keep(file)).transpose()?;
    if let Some(folder) = job.project.iter().chain(&job.projects).find(|folder| !folder.exists()) {
        return Err(Error::input(format!("there is no folder {}", folder.display())));
    }
    let running = (!job.no_verify).then(|| Running {
        project: job.project.clone(),
        checkouts: job.projects.clone(),
        classpath: job.classpath.clone(),
        variables: job.env.clone(),
        timeout: job.test_timeout.unwrap_or(RunOptions::default().test_timeout),
        budget: Budget::new(None, cancel.clone()),
    });
    score_runs(&examples, &runs, running.as_ref(), job.seed, progress)
}

impl Job {
    fn read(&self, progress: &Progress) -> Result<(Examples, Vec<Run>)> {
        let (data, mut runs) = (&self.data.1, Vec::<Run>::new());
        let is_own_data = Run::holds_results(data);
        let given: Vec<_> = is_own_data.then_some(&self.data).into_iter().chain(&self.runs).collect();
        for (name, path) in &given {
            let is_shared = given.iter().filter(|(other, _)| other == name).count() > 1;
            let name = if is_shared { path.display().to_string() } else { name.clone() };
            if runs.iter().any(|run| run.name == name) {
                return Err(Error::input(format!("{name} is given twice")));
            }
            runs.push(Run::read(name, path)?);
        }
        let examples = if is_own_data { Examples::of_results(&runs, data, progress) } else { Examples::read(data) }?;
        runs.extend(self.references.then(Run::references));
        if runs.is_empty() {
            let hint = format!("make one with `exlong-gen batch {} -o RUN.jsonl`, or add --references", data.display());
            return Err(Error::input("no run is named").with_hint(hint));
        }
        Ok((examples, runs))
    }
}
