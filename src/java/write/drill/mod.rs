//! Practice for a model that fills scaffolds: fillings that a search found and the JVM verified, as rows for `train`,
//! and the marks that a model gets on the same kind of task.

mod fillings;
mod search;

use std::time::Duration;

use serde::Serialize;

use super::{Attempt, Candidate};
use crate::dataset::Row;
use crate::engine::mix;
use crate::java::build::Build;
use crate::java::jvm::{Jvm, Trial, Verdict};
use crate::java::{Project, Task};
use crate::refine::Budget;
use crate::{Context, Error, Framework, Generator, Query, Result, Status, Target};

const TIMEOUT: Duration = Duration::from_secs(2);

/// How a model did on one throw.
#[derive(Serialize)]
pub(crate) struct Mark {
    #[serde(flatten)]
    target: Target,
    status: Status,
    test: String,
    reason: Option<String>,
}

pub(crate) struct Drill<'a> {
    project: &'a Project,
    jvm: Jvm,
    /// In a seeded order.
    throws: Vec<usize>,
}

impl<'a> Drill<'a> {
    /// On at most `count` of the throws of a project in Maven's layout. The class path holds JUnit 4.
    pub fn start(project: &'a Project, class_path: &str, count: usize, budget: &Budget) -> Result<Self> {
        // Its tests may be shown in a prompt, but a scaffold needs neither them nor their libraries.
        let main = Project::open(project.root.join("src/main/java"), &project.progress)?;
        if main.throws.len() != project.throws.len() {
            return Err(Error::input("the project has sources outside src/main/java and src/test/java"));
        }
        let build = Build::discover(&main, Some(class_path), budget)?.ok_or_else(|| Build::why_none(&main))?;
        let mut throws: Vec<_> = (0..project.throws.len()).collect();
        throws.sort_by_key(|&throw| mix(0, throw as u64));
        throws.truncate(count);
        Ok(Self { project, jvm: Jvm::start(&main, &build, 0, budget)?, throws })
    }

    /// From its nearest entry, if it has one.
    fn task(&self, throw: usize) -> Result<Option<Task>> {
        let (project, query) = (self.project, Query { framework: Some(Framework::Junit4), ..Query::default() });
        let task = || project.nearest_paths(throw).into_iter().next().map(|path| project.task_on(path, &query));
        project.pool.install(task).transpose()
    }

    /// A row for each throw that the search reaches.
    pub fn rows(&mut self, mut each: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let project = self.project;
        let name = project.root.file_name().unwrap_or_default().to_string_lossy();
        for throw in self.throws.clone() {
            let Some(task) = self.task(throw)? else { continue };
            let Ok(scaffold) = project.scaffold(&task, true) else { continue };
            let instruction = project.content(&task, Context::Full).brief() + &scaffold.opening;
            let Some(output) = search::first_to_throw(&mut self.jvm, &scaffold, &instruction)? else { continue };
            let candidate = scaffold.candidate(&output).map_err(Error::input)?;
            if self.check(&task, &candidate, 1)?.is_verified() {
                let (id, pattern) = (format!("{name}/{}", task.target.id), Some(scaffold.pattern));
                each(Row {
                    version: 1,
                    id,
                    project_name: name.to_string(),
                    instruction,
                    output,
                    pattern,
                    ..Row::default()
                })?;
            }
        }
        Ok(())
    }

    /// The test that the default command would print unchecked, checked once and never repaired.
    pub fn marks(&mut self, generator: &mut Generator, mut each: impl FnMut(Mark) -> Result<()>) -> Result<()> {
        for throw in self.throws.clone() {
            let Some(task) = self.task(throw)? else {
                let (target, reason) = (self.project.target(throw, None), Some("it has no entry".into()));
                each(Mark { target, status: Status::Skipped, test: String::new(), reason })?;
                continue;
            };
            let attempt: Attempt = generator.most_promising(self.project, &task)?;
            let (status, test, reason) = match attempt {
                Err((status, reason)) => (status, String::new(), Some(reason)),
                Ok(candidate) => {
                    let verdict = self.check(&task, &candidate, Trial::RUNS)?;
                    (status_of(&verdict), candidate.class.test, verdict.defect.map(|defect| defect.to_string()))
                }
            };
            each(Mark { target: task.target, status, test, reason })?;
        }
        Ok(())
    }

    fn check(&mut self, task: &Task, candidate: &Candidate, runs: usize) -> Result<Verdict> {
        let (class, own) = (&qualified(task, &task.destination.free_name), &candidate.class);
        self.jvm.check(&Trial {
            class,
            source: &own.source,
            method: &own.name,
            throw: task.path.throw,
            timeout: TIMEOUT,
            runs,
        })
    }
}

fn status_of(verdict: &Verdict) -> Status {
    match verdict {
        _ if verdict.is_verified() => Status::Verified,
        _ if verdict.passed => Status::Passes,
        _ if verdict.compiles() => Status::Compiles,
        _ => Status::Broken,
    }
}

fn qualified(task: &Task, class: &str) -> String {
    format!("{}.{class}", task.destination.package).trim_start_matches('.').to_owned()
}
