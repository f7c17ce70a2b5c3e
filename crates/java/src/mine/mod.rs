//! Projects' own exceptional tests as rows of a data set.

mod examples;
mod found;
mod inferred;
mod leak;
mod mined;
mod observed;
mod raw;
mod reword;
mod row;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use exlong_base::storage::canonical;
use exlong_base::{Budget, Cancel, Error, ErrorKind, Progress, Result};
use exlong_completion::dataset::{Row, Trace};
use exlong_completion::{ModelSource, Outline, PromptFormat, Purpose};
use exlong_testgen::Variables;

use crate::analysis::paths::Path;
use crate::{Context, Project};
use examples::Miner;
pub(crate) use inferred::expected_throws;
pub use mined::View;
use mined::{Mined, Skip};
use observed::Observations;
pub(crate) use raw::raw_examples;
use row::Prompting;
pub(crate) use row::RowSource;

/// What to mine, and how to write the prompts.
#[derive(Debug, Clone, Default)]
pub struct Job {
    /// Their folders, which must have different names.
    pub projects: Vec<PathBuf>,
    /// Rows, or one of exLong's raw sets, whose prompts are to be written again.
    pub import: Option<PathBuf>,
    pub view: View,
    pub context: Context,
    /// The prompt names the test.
    pub with_name: bool,
    /// The most rows for one example, each with another related test. 0 counts as 1.
    pub related: usize,
    /// As many rows, but all with the first related test.
    pub same_related: bool,
    /// By default, the model's budget.
    pub prompt_tokens: Option<usize>,
    /// Build and run nothing: take every trace from the call graph.
    pub no_verify: bool,
    pub classpath: Option<String>,
    pub env: Variables,
    /// For the tests of each project.
    pub time_limit: Option<Duration>,
}

/// The rows of a [`Job`].
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Rows {
    pub rows: Vec<Row>,
    /// Why the first project that could not be built could not. Its traces come from the call graph.
    pub failure: Option<Error>,
}

/// The way from a test to the throw that it is about.
struct Route {
    path: Path,
    /// As the test names it.
    exception: String,
    trace: Trace,
}

/// The rows are in the model's template, for which its weights are not needed.
pub fn mine(job: &Job, model: &impl ModelSource, cancel: &Cancel, progress: &Progress) -> Result<Rows> {
    job.check_names()?;
    let Outline { mut prompter, lack } = model.outline(Purpose::default(), progress)?;
    match lack {
        // Without its template the rows would suit no model.
        Some(error) if prompter.settings.prompt_format == PromptFormat::Chat => return Err(error),
        Some(error) => progress
            .notice(format!("lengths are estimated, since the tokenizer cannot be had: {}", error.with_causes())),
        None => {}
    }
    prompter.settings.prompt_tokens = job.prompt_tokens.unwrap_or(prompter.settings.prompt_tokens);
    let Job { context, with_name, same_related, .. } = *job;
    let prompting = &Prompting { context, with_name, related: job.related.max(1), same_related, prompter };

    let (mut rows, mut seen, mut failure) = (Vec::new(), HashSet::new(), None);
    let mut add = |name: &str, mined: Mined| {
        mined.skipped.iter().for_each(|(name, skip)| progress.detail(format!("leaving out {name}: {}", skip.reason())));
        progress.notice(format!("{name}: {}", mined.summary()));
        rows.extend(mined.rows);
    };
    if let Some(source) = &job.import {
        add(&source.display().to_string(), reword::import(source, prompting)?);
    }
    for folder in &job.projects {
        let (project, budget) = (&mut Project::open(folder, progress)?, Budget::new(job.time_limit, cancel.clone()));
        let observe = || Observations::of(project, job.classpath.as_deref(), &job.env, &budget);
        // One project that does not build should not cost the rows of the others.
        let observations = &match (!job.no_verify).then(observe).transpose() {
            Err(error) if error.kind() == ErrorKind::Environment => {
                progress.notice(format!("{}: taking traces from the call graph, since {error}", project.name()));
                failure.get_or_insert(error);
                Observations::default()
            }
            outcome => outcome?.unwrap_or_default(),
        };
        add(&project.name(), Miner { project, observations, prompting }.mine(job.view, &mut seen));
        budget.fail_if_interrupted()?;
    }
    Ok(Rows { rows, failure })
}

impl Job {
    fn check_names(&self) -> Result<()> {
        let mut names = HashSet::new();
        for folder in &self.projects {
            let full = canonical(folder).map_err(|error| Error::io("open the project", folder, error))?;
            let name = full.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if !names.insert(name.clone()) {
                return Err(Error::input(format!("two projects are called {name}"))
                    .with_hint("rows name a project by its folder, so rename one"));
            }
        }
        Ok(())
    }
}
