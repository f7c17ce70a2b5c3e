//! For the tool that makes the built-in adapter: scaffold fillings that a search found and the JVM verified, as rows
//! for `train`, and a model's scores on the same kind of task.

mod fillings;
mod search;

use std::sync::Arc;
use std::time::Duration;

use exlong_base::digest::mix;
use exlong_base::{Budget, Error, Result};
use exlong_completion::dataset::{Row, Target};
use exlong_testgen::{Origin, RunOptions, Status};
use serde::Serialize;

use crate::generate::model::Candidate;
use crate::generate::model::scaffold::Scaffold;
use crate::generate::prompt::Content;
use crate::generate::repair::{Checked, Checker, Proposal, TestSpec};
use crate::generator::PURPOSE;
use crate::suite::best_attempts;
use crate::verify::build::Build;
use crate::verify::jvm::Jvm;
use crate::{Context, Framework, Generator, Project, Query};

const TIMEOUT: Duration = Duration::from_secs(2);

/// How a model did on one throw.
#[derive(Serialize)]
pub struct Score {
    #[serde(flatten)]
    target: Target,
    status: Status,
    test: String,
    reason: String,
}

/// Some of the throws of a project, and a JVM to try tests for them.
pub struct Sample<'a> {
    project: &'a Project,
    checker: Checker,
    /// In a seeded order.
    throws: Vec<usize>,
}

impl<'a> Sample<'a> {
    /// On at most `count` of the throws of a project in Maven's layout. The class path holds JUnit 4.
    pub fn start(project: &'a Project, class_path: &str, count: usize) -> Result<Self> {
        let budget = &Budget::new(None, Default::default());
        // Its tests may be shown in a prompt, but a scaffold needs neither them nor their libraries.
        let main = Project::open(project.root.join("src/main/java"), &project.progress)?;
        if main.throws.len() != project.throws.len() {
            return Err(Error::input("the project has sources outside src/main/java and src/test/java"));
        }
        let build = Build::discover(&main, Some(class_path), &Default::default(), budget)?
            .ok_or_else(|| Build::why_none(&main))?;
        let mut throws: Vec<_> = (0..project.throws.len()).collect();
        throws.sort_by_key(|&throw| mix(0, throw as u64));
        throws.truncate(count);
        Ok(Self { project, checker: Checker { jvm: Jvm::start(&main, &build, 0, budget)?, timeout: TIMEOUT }, throws })
    }

    /// From its nearest entry, if it has one.
    fn spec(&self, throw: usize) -> Result<Option<Arc<TestSpec>>> {
        let (project, query) = (self.project, Query { framework: Some(Framework::Junit4), ..Query::default() });
        let path = project.pool.install(|| project.nearest_paths(throw)).into_iter().next();
        path.map(|path| TestSpec::new(project, path, &query, None).map(Arc::new)).transpose()
    }

    /// A row for each throw that the search reaches.
    pub fn rows(&mut self, mut each: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let project = self.project;
        let name = project.root.file_name().unwrap_or_default().to_string_lossy();
        for throw in self.throws.clone() {
            let Some(spec) = self.spec(throw)? else { continue };
            let Ok(scaffold) = Scaffold::with_fixture(project, &spec.task, true, Default::default()) else { continue };
            let instruction = Content::of(project, &spec.task, Context::Full).brief() + &scaffold.opening;
            let Some((output, alternatives)) = search::example(&mut self.checker.jvm, &scaffold, &instruction)? else {
                continue;
            };
            if self.check(&spec, scaffold.candidate(&output).map_err(Error::input)?)?.is_verified() {
                let (id, project_name) = (format!("{name}/{}", spec.task.target.id), name.to_string());
                let row = Row { version: 1, id, project_name, instruction, output, ..Row::default() };
                each(Row { pattern: Some(scaffold.pattern), alternatives, ..row })?;
            }
        }
        Ok(())
    }

    /// The test that the default command would print unchecked, checked once and never repaired.
    pub fn scores(&mut self, generator: &mut Generator, mut each: impl FnMut(Score) -> Result<()>) -> Result<()> {
        let (mut model, budget) = generator.session.start(PURPOSE, &RunOptions::default())?;
        for throw in self.throws.clone() {
            let Some(spec) = self.spec(throw)? else {
                let (target, reason) = (self.project.target(throw, None), "it has no entry".into());
                each(Score { target, status: Status::Skipped, test: String::new(), reason })?;
                continue;
            };
            let best = best_attempts(self.project, &[&spec.task], generator.context, &mut model, &budget)?.remove(0);
            let (status, test, reason) = match best.ok_or_else(Error::interrupted)? {
                Err((status, reason)) => (status, String::new(), reason),
                Ok(candidate) => self.check(&spec, candidate).map(|own| (own.status, own.class.test, own.fault))?,
            };
            each(Score { target: spec.task.target.clone(), status, test, reason })?;
        }
        Ok(())
    }

    fn check(&mut self, spec: &Arc<TestSpec>, Candidate { draft, has_fixture, .. }: Candidate) -> Result<Checked> {
        self.checker.check(Proposal { spec: spec.clone(), origin: Origin::Model, draft, has_fixture })
    }
}
