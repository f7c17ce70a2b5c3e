//! Verified tests for many throws or for one: who is asked and when, and what comes of it.

mod added;
mod build_check;
mod check;
mod dry_run;
mod existing;
mod fingerprint;
mod goal;
mod model_stage;
mod observed;
mod placement;
mod plan;
mod results;
mod sarif;
mod since;
mod solver_stage;
mod unchecked;
mod work;

use std::collections::BTreeMap;
use std::time::Duration;

use exlong_base::{Budget, Error, Result};
use exlong_testgen::strategy::{self, Turn, Writer, Writers};
use exlong_testgen::{Changes, FileChange, LazyModel, Strategy};

use crate::generate::repair::Checker;
use crate::generate::solver::Hosts;
use crate::verify::build::{Build, Verifier};
use crate::verify::jvm::Jvm;
use crate::{Context, Job, Project, ReasonCode};
use build_check::{BuildCheck, DryRunResult};
use dry_run::DryRun;
use goal::Goal;
use placement::{Layout, Placement};
use plan::Plan;
use results::Findings;
pub use results::{GeneratedTest, Suite};
use work::{EarlierRuns, Work};

#[cfg(feature = "training-rows")]
pub(crate) use unchecked::best_attempts;

/// Shares of the time that is left: for the existing tests, for both writers, and of that for the first of two.
const BASELINE_SHARE: f64 = 0.3;
const WRITING_SHARE: f64 = 0.8;
const FIRST_WRITER_SHARE: f64 = 0.6;
/// Somebody who asks for one test does not wait for a long suite, which only improves the prompt.
const BASELINE_FOR_ONE: Duration = Duration::from_secs(4);
/// What the build's own run gets beyond the time limit, besides some multiples of the time that building took.
const OVERTIME: Duration = Duration::from_secs(120);

const NOT_BUILT: &str = "the build does not compile the throw's file";

fn no_framework(wanted: &str) -> Error {
    Error::environment("the build has no test framework, so a test would break it")
        .with_hint(format!("add {wanted} to its test dependencies"))
}

pub(crate) fn write_tests(
    project: &Project,
    job: &Job,
    context: Context,
    model: &mut LazyModel,
    budget: &Budget,
) -> Result<Suite> {
    let goals = |plan: &Plan| plan.throws.iter().map(|&throw| Goal::new(throw)).collect::<Vec<_>>();
    let plan = Plan::new(project, job, context);
    let build = match &plan {
        _ if job.no_verify => None,
        Ok(plan) if !plan.throws.is_empty() => build_for(project, plan, budget)?,
        // The sources show no target, but the libraries may.
        Ok(plan) if job.check && check::needs_build(project, job)? => build_for(project, plan, budget)?,
        _ if check::needs_build(project, job)? => {
            let build = Build::discover(project, job.checking.classpath.as_deref(), &job.checking.env, budget);
            budget.fail_if_interrupted()?;
            build
                .inspect_err(|error| project.progress.detail(format!("its libraries are not read: {error}")))
                .ok()
                .flatten()
        }
        _ => None,
    };
    let Some(build) = build else {
        let plan = plan?;
        let mut goals = goals(&plan);
        let changes = Changes::new(&project.root, unchecked::write(project, &plan, &mut goals, model, budget)?, None);
        return Ok(Findings::new(project, goals, Vec::new(), model.name()).into_suite(changes, context));
    };
    let reread = project.as_built(&build, budget)?;
    let plan = &reread.as_ref().map_or(plan, |project| Plan::new(project, job, context))?;
    let project = reread.as_ref().unwrap_or(project);
    check::refuse_unread_files(project, job, &build)?;

    let (mut by_module, mut done, mut dry_runs) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), BTreeMap::new());
    let missing_framework = |goal: &Goal| {
        module_of(project, &build, goal.throw).map(|module| build.modules[module].missing_framework.as_ref())
    };
    // One module with no test framework must not keep the others from getting their tests.
    let skips_bare = plan.places && goals(plan).iter().any(|goal| missing_framework(goal) == Some(None));
    for mut goal in goals(plan) {
        let skipped = match (module_of(project, &build, goal.throw), missing_framework(&goal).flatten()) {
            (None, _) => ReasonCode::NotBuilt.because(NOT_BUILT),
            (_, Some(framework)) if skips_bare => {
                let remedy = format!("add {framework} to its test dependencies");
                ReasonCode::NoFramework.because(format!("its module has no test framework; {remedy}"))
            }
            (Some(module), _) => {
                by_module.entry(module).or_default().push(Goal { module, ..goal });
                continue;
            }
        };
        goal.skipped = Some(skipped);
        done.push(goal);
    }
    let mut earlier =
        (plan.path.is_none() && !job.check).then(|| EarlierRuns::open(project, plan, &model.key)).transpose()?;
    let mut crashes = Vec::new();
    let lacking = by_module.keys().find_map(|&module| build.modules[module].missing_framework.clone());
    let resumes = earlier.is_some();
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
            project,
            plan,
            build: &build,
            module,
            goals: &mut goals,
            earlier: &mut earlier,
            crashes: &mut crashes,
        };
        let outcome = work.run(project, model, &budget).and_then(|own| budget.fail_if_interrupted().map(|()| own));
        dry_runs.extend(outcome.map_err(with_hint)?.map(|own| (module, own)));
        done.extend(goals);
    }
    let changes = accept(project, &build, &dry_runs, &mut done, budget).map_err(with_hint)?;
    done.sort_by_key(|goal| goal.throw);
    let changes = Changes::new(&project.root, changes, lacking.as_deref().map(no_framework));
    Ok(Findings::new(project, done, crashes, model.name()).into_suite(changes, plan.context))
}

/// Asks each build about the tests of all its modules at once.
fn accept(
    project: &Project,
    build: &Build,
    dry_runs: &BTreeMap<usize, DryRunResult>,
    goals: &mut [Goal],
    budget: &Budget,
) -> Result<Vec<FileChange>> {
    let (mut placement, mut by_build) = (Placement::default(), BTreeMap::<_, BTreeMap<_, _>>::new());
    for (&index, own) in dry_runs {
        let module = &build.modules[index];
        let keys = (0..goals.len()).filter(|&key| goals[key].module == index && goals[key].kept.is_some());
        let keys: Vec<_> = keys.collect();
        match &module.missing_framework {
            _ if keys.is_empty() || !module.copy.has_tool() => placement.extend(own.layout.place_kept(goals, &keys)?),
            Some(framework) => {
                let fault = format!("cannot be compiled by the build; add {framework} to its test dependencies");
                keys.iter().for_each(|&key| goals[key].withdraw(ReasonCode::NoFramework, &fault));
            }
            None => drop(by_build.entry(&module.copy.tree).or_default().insert(index, own)),
        }
    }
    for modules in by_build.into_values() {
        let Some(&first) = modules.keys().next() else { continue };
        let Some(verifier) = Verifier::new(build, first)? else { continue };
        let overtime = OVERTIME + 4 * build.modules[first].copy.build_time;
        let budget = &budget.extended(overtime);
        placement.extend(BuildCheck { project, build, verifier, modules, goals, budget, runs: 0.into() }.settle()?);
    }
    Ok(placement.close(goals))
}

/// `None` where one test is wanted, and can be had unchecked.
fn build_for(project: &Project, plan: &Plan, budget: &Budget) -> Result<Option<Build>> {
    let why = match (
        Build::discover(project, plan.job.checking.classpath.as_deref(), &plan.job.checking.env, budget)?,
        &plan.path,
    ) {
        (Some(build), Some(path)) if module_of(project, &build, path.throw).is_none() => {
            Error::environment(NOT_BUILT).with_hint("give --classpath to compile it without the build")
        }
        (Some(build), path) => {
            let joined = path.as_ref().and_then(|path| {
                let caller = project.symbols.file_of(project.symbols[path.entry()].class)?;
                build.joined(&caller.path, &project.symbols[project.throws[path.throw].file].path)
            });
            return Ok(Some(joined.unwrap_or(build)));
        }
        (None, _) => Build::why_none(project),
    };
    if plan.path.is_none() || plan.job.checking.strategy == Strategy::Solver {
        return Err(why);
    }
    project.progress.notice(format!("the test cannot be checked: {why}; {}", why.hint().unwrap_or_default()));
    Ok(None)
}

fn module_of(project: &Project, build: &Build, throw: usize) -> Option<usize> {
    build.module_of(&project.symbols[project.throws[throw].file].path)
}

impl Work<'_> {
    /// `None` if the tests are not to be put into files.
    fn run<'p>(
        &mut self,
        project: &'p Project,
        model: &mut LazyModel,
        budget: &Budget,
    ) -> Result<Option<DryRunResult<'p>>> {
        let plan = self.plan;
        if let Some(framework) = &self.module().missing_framework {
            if plan.job.will_write {
                return Err(no_framework(framework));
            }
            project.progress.notice(format!(
                "the build has no test framework; to keep a test, add {framework} to its test dependencies"
            ));
        }
        let jvm = Jvm::start(project, self.build, self.module, budget)?;
        let for_baseline = if plan.job.check {
            budget.share(1.0)
        } else if plan.places {
            budget.share(BASELINE_SHARE)
        } else {
            budget.share(BASELINE_SHARE).at_most(BASELINE_FOR_ONE)
        };
        let mut baseline = jvm.runtime.baseline(&for_baseline)?;
        if !baseline.pending.is_empty() && plan.path.is_none() {
            let left = baseline.pending.len();
            project
                .progress
                .notice(format!("the time did not reach {left} test classes, which may test some throws already"));
        }
        if plan.path.is_none() {
            self.discount_idle_tests(&mut baseline, &budget.share(BASELINE_SHARE))?;
        }
        self.choose_paths(&baseline)?;
        if plan.path.is_none() {
            self.respect_unrun_tests(&baseline);
        }
        if plan.job.check {
            self.mark_untested(&jvm.runtime);
            return Ok(None);
        }

        let runtime = jvm.runtime.clone();
        let others = (1..model.jobs.count(runtime.bytes_per_job(), &project.progress))
            .map(|_| Jvm::new(runtime.clone(), budget));
        let timeout = plan.job.checking.test_timeout;
        let mut checkers: Vec<_> = [jvm].into_iter().chain(others).map(|jvm| Checker { jvm, timeout }).collect();
        let writing = budget.share(if plan.places { WRITING_SHARE } else { 1.0 });
        self.resume(&mut checkers, budget)?;
        let hosts = Hosts::new(project, self.build, self.module, &plan.job.query, &baseline);
        strategy::run(model.strategy, &mut Stages { work: self, model, checkers: &mut checkers, hosts }, &writing)?;
        drop(checkers);
        budget.fail_if_interrupted()?;
        if !plan.places {
            return Ok(None);
        }

        let layout = Layout::new(project, plan, Some((self.build, self.module)));
        DryRun { layout: &layout, runtime: &runtime, baseline: &baseline, goals: self.goals }.settle(budget)?;
        self.take_real_paths()?;
        Ok(Some(DryRunResult { layout, baseline }))
    }
}

/// The two writers of one module.
struct Stages<'s, 'w, 'm> {
    work: &'s mut Work<'w>,
    model: &'s mut LazyModel<'m>,
    checkers: &'s mut [Checker],
    hosts: Hosts,
}

impl Writers for Stages<'_, '_, '_> {
    fn share(&mut self, _: Writer, is_first: bool, _: &Budget) -> Result<f64> {
        Ok(if is_first { FIRST_WRITER_SHARE } else { 1.0 })
    }

    /// Each writer settles every goal that is open to it, if only as out of time.
    fn take_turn(&mut self, writer: Writer, budget: &Budget) -> Result<Turn> {
        match writer {
            _ if budget.is_spent() || self.work.open_to(writer).is_empty() => {}
            Writer::Solver => self.work.ask_solver(self.model.seed, &self.hosts, self.checkers, budget)?,
            Writer::Model => self.work.ask_model(self.model, self.checkers, budget)?,
        }
        Ok(Turn { left_seeds: writer == Writer::Model && self.work.hand_over_near_misses(), ..Turn::FINISHED })
    }
}
