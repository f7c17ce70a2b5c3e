//! Verified tests for many throws or for one: who is asked and when, and what comes of it.

mod acceptance;
mod asking;
mod confirm;
mod existing;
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

use std::collections::BTreeMap;
use std::time::Duration;

use exlong_base::{Budget, Error, Result};

use super::build::{Build, Verifier};
use super::jvm::Jvm;
use super::paths::Path;
use super::repair::Examiner;
use super::{Project, Query};
use crate::refine::{FileChange, RunKey};
use crate::{Checking, Generator, Strategy};
use acceptance::{Acceptance, Rehearsed};
use confirm::Rehearsal;
pub(crate) use findings::{Findings, HAS_TEST};
use goal::{Excuse, Goal, Writer};
use placing::{Layout, Seating};
pub(crate) use scope::Scope;
use work::{Memory, Work};

/// Shares of the time that is left: for the existing tests, for both writers, and of that for the first of two.
const BASELINE_SHARE: f64 = 0.3;
const WRITING_SHARE: f64 = 0.8;
const FIRST_WRITER_SHARE: f64 = 0.6;
/// Somebody who asks for one test does not wait for a long suite, which only improves the prompt.
const BASELINE_FOR_ONE: Duration = Duration::from_secs(4);
/// What the build's own run gets beyond the time limit, besides some multiples of the time that building took.
const OVERTIME: Duration = Duration::from_secs(120);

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

        let (mut by_module, mut done, mut rehearsed) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), BTreeMap::new());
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
                    by_module.entry(module).or_default().push(Goal { module, ..goal });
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
        let resumes = memory.is_some();
        let with_hint = |error| match budget.is_interrupted() && resumes {
            true => Error::interrupted().with_hint("every verified test is kept; the same command goes on from here"),
            false => error,
        };
        let copies = by_module.keys().map(|&module| &build.modules[module].copy).filter(|copy| copy.has_tool());
        let build_time = copies.map(|copy| copy.build_time).max().filter(|_| plan.places).unwrap_or_default();
        let working = budget.at_most(budget.left() - (2 * build_time).min(budget.left() / 4));
        for (module, mut goals) in by_module {
            let budget = working.share(goals.len() as f64 / (plan.throws.len() - done.len()) as f64);
            let mut work = Work {
                project: self,
                plan,
                build: &build,
                module,
                goals: &mut goals,
                memory: &mut memory,
                crashes: &mut crashes,
            };
            let outcome = work.run(self, models, &budget).and_then(|own| budget.fail_if_interrupted().map(|()| own));
            rehearsed.extend(outcome.map_err(with_hint)?.map(|own| (module, own)));
            done.extend(goals);
        }
        let changes = self.accept(&build, &rehearsed, &mut done, budget).map_err(with_hint)?;
        done.sort_by_key(|goal| goal.throw);
        let mut findings = Findings::new(self, done, changes, models.name());
        findings.lacking_framework = lacking;
        findings.crashes = crashes;
        Ok(findings)
    }

    /// Asks each build about the tests of all its modules at once.
    fn accept(
        &self,
        build: &Build,
        rehearsed: &BTreeMap<usize, Rehearsed>,
        goals: &mut [Goal],
        budget: &Budget,
    ) -> Result<Vec<FileChange>> {
        let (mut seating, mut by_build) = (Seating::default(), BTreeMap::<_, BTreeMap<_, _>>::new());
        for (&index, own) in rehearsed {
            let module = &build.modules[index];
            let keys = (0..goals.len()).filter(|&key| goals[key].module == index && goals[key].kept.is_some());
            let keys: Vec<_> = keys.collect();
            match &module.lent {
                _ if keys.is_empty() || !module.copy.has_tool() => seating.extend(own.layout.seat_kept(goals, &keys)?),
                Some(framework) => {
                    let fault = format!("cannot be compiled by the build; add {framework} to its test dependencies");
                    keys.iter().for_each(|&key| goals[key].withdraw(&fault));
                }
                None => drop(by_build.entry(&module.copy.tree).or_default().insert(index, own)),
            }
        }
        for modules in by_build.into_values() {
            let Some(&first) = modules.keys().next() else { continue };
            let Some(verifier) = Verifier::new(build, first)? else { continue };
            let overtime = OVERTIME + 4 * build.modules[first].copy.build_time;
            let budget = &Budget::new(Some(budget.left() + overtime), budget.cancel.clone());
            seating.extend(
                Acceptance { project: self, build, verifier, modules, goals, budget, runs: 0.into() }.settle()?,
            );
        }
        Ok(seating.close(goals))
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
    /// `None` if the tests are not to be put into files.
    fn run<'p>(
        &mut self,
        project: &'p Project,
        models: &mut dyn Models,
        budget: &Budget,
    ) -> Result<Option<Rehearsed<'p>>> {
        let plan = self.plan;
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
        let mut baseline = jvm.baseline(&for_baseline)?;
        if !baseline.pending.is_empty() && plan.path.is_none() {
            let left = baseline.pending.len();
            project
                .progress
                .notice(format!("the time did not reach {left} test classes, which may test some throws already"));
        }
        if plan.path.is_none() {
            self.discount_idle_tests(&mut baseline, &budget.share(BASELINE_SHARE))?;
        }
        self.take_aim(&baseline)?;
        if plan.path.is_none() {
            self.respect_unrun_tests(&baseline);
        }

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
            return Ok(None);
        }

        let layout = Layout::new(project, plan, Some((self.build, self.module)));
        Rehearsal { layout: &layout, jvm: &examiner.jvm, baseline: &baseline, goals: self.goals }.settle(budget)?;
        self.take_real_paths()?;
        Ok(Some(Rehearsed { layout, baseline }))
    }
}
