//! Verified tests for many throws or for one: who is asked and when, and what comes of it.

mod asking;
mod confirm;
mod findings;
mod goal;
mod grounds;
mod nearby;
mod placing;
mod scope;
mod since;
mod solving;
mod unchecked;
mod work;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

pub(crate) use findings::{Findings, HAS_TEST};
pub(crate) use scope::Scope;

use super::build::Build;
use super::jvm::Jvm;
use super::paths::Path;
use super::repair::Examiner;
use super::{Project, Query};
use crate::refine::{Budget, FileChange, RunKey};
use crate::{Checking, Error, Generator, Result, Strategy};
use confirm::Rehearsal;
use goal::{Excuse, Goal, Writer};
use placing::Layout;
use work::{Memory, Work};

/// Shares of the time that is left: for the existing tests, for both writers, and of that for the first of two.
const BASELINE_SHARE: f64 = 0.3;
const WRITING_SHARE: f64 = 0.8;
const FIRST_WRITER_SHARE: f64 = 0.6;
/// Somebody who asks for one test does not wait for a long suite, which only improves the prompt.
const BASELINE_FOR_ONE: Duration = Duration::from_secs(4);

const NOT_BUILT: &str = "the build does not compile the throw's file";

/// A model that is loaded when it is first needed, which may be never.
pub(crate) trait Models {
    fn generator(&mut self) -> Result<&mut Generator>;
    /// `None` until one is loaded.
    fn name(&self) -> Option<&str>;
}

/// What a run is to do.
pub(crate) struct Plan {
    query: Query,
    /// The one way to one throw that the user has asked for.
    path: Option<Path>,
    /// Indices into `Project::throws`.
    throws: Vec<usize>,
    pub checking: Checking,
    pub verifies: bool,
    /// The tests are wanted as changes to the project's files.
    pub places: bool,
    /// Those changes will be saved, so they must leave a build that works.
    pub saves: bool,
    pub seed: u64,
    /// The settings whose earlier runs this one goes on from, and whether to forget those.
    pub resumes: Option<(RunKey, bool)>,
}

impl Plan {
    pub fn names_test(&self) -> bool {
        self.query.test_name.is_some()
    }
}

pub(crate) fn no_framework(wanted: &str) -> Error {
    Error::environment("the build has no test framework, so a test would break it")
        .with_hint(format!("add {wanted} to its test dependencies"))
}

impl Project {
    pub(crate) fn write_tests(&self, plan: &Plan, models: &mut dyn Models, budget: &Budget) -> Result<Findings<'_>> {
        let mut goals: Vec<_> = plan.throws.iter().map(|&throw| Goal::new(throw)).collect();
        let build = if plan.verifies && !goals.is_empty() { self.build_for(plan, budget)? } else { None };
        let Some(build) = build else {
            let changes = self.write_unchecked(plan, &mut goals, models, budget)?;
            return Ok(Findings::new(self, goals, changes, models.name()));
        };

        let (mut by_module, mut done, mut changes) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), Vec::new());
        let lent = |goal: &Goal| self.module_of(&build, goal.throw).map(|module| build.modules[module].lent.as_ref());
        // One module with no test framework must not keep the others from getting their tests.
        let skips_bare = plan.places && goals.iter().any(|goal| lent(goal) == Some(None));
        for mut goal in goals {
            let excuse = match (self.module_of(&build, goal.throw), lent(&goal).flatten()) {
                (None, _) => NOT_BUILT.into(),
                (_, Some(framework)) if skips_bare => {
                    format!("its module has no test framework; add {framework} to its test dependencies")
                }
                (Some(module), _) => {
                    by_module.entry(module).or_default().push(goal);
                    continue;
                }
            };
            goal.excuse = Some(Excuse::Untestable(excuse));
            done.push(goal);
        }
        let mut memory =
            plan.resumes.as_ref().map(|(key, afresh)| Memory::open(self, plan, key, *afresh)).transpose()?;
        let mut crashes = Vec::new();
        let lacking = by_module.keys().find_map(|&module| build.modules[module].lent.clone());
        for (module, mut goals) in by_module {
            let budget = budget.share(goals.len() as f64 / (plan.throws.len() - done.len()) as f64);
            let mut work = Work {
                project: self,
                plan,
                build: &build,
                module,
                goals: &mut goals,
                memory: &mut memory,
                crashes: &mut crashes,
            };
            let outcome = work.run(models, &budget).and_then(|changes| budget.fail_if_interrupted().map(|()| changes));
            changes.extend(outcome.map_err(|error| match budget.is_interrupted() && memory.is_some() {
                true => {
                    Error::interrupted().with_hint("every verified test is kept; the same command goes on from here")
                }
                false => error,
            })?);
            done.extend(goals);
        }
        done.sort_by_key(|goal| goal.throw);
        let mut findings = Findings::new(self, done, changes, models.name());
        findings.lacking_framework = lacking;
        findings.crashes = crashes;
        Ok(findings)
    }

    /// `None` where one test is wanted, and can be had unchecked.
    fn build_for(&self, plan: &Plan, budget: &Budget) -> Result<Option<Build>> {
        let why = match (
            Build::discover(self, plan.checking.classpath.as_deref(), &plan.checking.env, budget)?,
            &plan.path,
        ) {
            (Some(build), Some(path)) if self.module_of(&build, path.throw).is_none() => {
                Error::environment(NOT_BUILT).with_hint("give --classpath to compile it without the build")
            }
            (Some(build), path) => {
                let joined = path.as_ref().and_then(|path| {
                    let caller = self.symbols.file_of(self.symbols[path.entry()].class)?;
                    build.joined(&caller.path, &self.symbols[self.throws[path.throw].file].path)
                });
                return Ok(Some(joined.unwrap_or(build)));
            }
            (None, _) => Build::why_none(self),
        };
        if plan.path.is_none() || plan.checking.strategy == Strategy::Solver {
            return Err(why);
        }
        self.progress.notice(format!("the test cannot be checked: {why}; {}", why.hint().unwrap_or_default()));
        Ok(None)
    }

    fn module_of(&self, build: &Build, throw: usize) -> Option<usize> {
        build.module_of(&self.symbols[self.throws[throw].file].path)
    }
}

impl Work<'_> {
    fn run(&mut self, models: &mut dyn Models, budget: &Budget) -> Result<Vec<FileChange>> {
        let (project, plan) = (self.project, self.plan);
        if let Some(framework) = &self.module().lent {
            if plan.saves {
                return Err(no_framework(framework));
            }
            project.progress.notice(format!(
                "the build has no test framework; to keep a test, add {framework} to its test dependencies"
            ));
        }
        let jvm = Jvm::start(project, self.build, self.module, budget)?;
        let for_baseline = if plan.places {
            budget.share(BASELINE_SHARE)
        } else {
            budget.share(BASELINE_SHARE).at_most(BASELINE_FOR_ONE)
        };
        let baseline = jvm.baseline(&for_baseline)?;
        if baseline.classes_left > 0 && plan.path.is_none() {
            let left = baseline.classes_left;
            project
                .progress
                .notice(format!("the time did not reach {left} test classes, which may test some throws already"));
        }
        self.take_aim(&baseline)?;

        let mut examiner = Examiner { jvm, timeout: plan.checking.test_timeout };
        let writing = budget.share(if plan.places { WRITING_SHARE } else { 1.0 });
        self.resume(&mut examiner, budget)?;
        let writers: &[_] = match plan.checking.strategy {
            Strategy::Best => &[Writer::Model, Writer::Solver],
            Strategy::Fast => &[Writer::Solver, Writer::Model],
            Strategy::Model => &[Writer::Model],
            Strategy::Solver => &[Writer::Solver],
        };
        for (at, &writer) in writers.iter().enumerate() {
            let own = writing.share(if at + 1 < writers.len() { FIRST_WRITER_SHARE } else { 1.0 });
            match writer {
                _ if own.is_spent() || self.open_to(writer).is_empty() => {}
                Writer::Solver => self.ask_solver(&mut examiner, &own)?,
                Writer::Model => self.ask_model(models.generator()?, &mut examiner, &own)?,
            }
        }
        budget.fail_if_interrupted()?;
        if !plan.places {
            return Ok(Vec::new());
        }

        let layout = &Layout::new(project, plan, Some((self.build, self.module)));
        let (jvm, baseline, apart) = (&examiner.jvm, &baseline, HashSet::new());
        let seating = Rehearsal { layout, jvm, baseline, goals: self.goals, apart }.settle(budget)?;
        self.take_real_paths()?;
        Ok(seating.close(self.goals))
    }
}
