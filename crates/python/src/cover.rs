//! One run over the named modules: who works on each, in which order, and for how long.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use exlong_base::{Budget, Error, Progress, Result, Shard, text};
use exlong_testgen::contain::{Protection, key_of};
use exlong_testgen::jobs::{self, lock};
use exlong_testgen::strategy::{self, Turn, Writer, Writers};
use exlong_testgen::{LazyModel, RunJournal, RunKey, RunOptions, Session, Strategy};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::asking::{self, Asker, Conversation};
use crate::job::{Job, PURPOSE};
use crate::outcome::{Covered, ModuleResult, Summary, Tally};
use crate::prompt::Failure;
use crate::schedule::{LEAST_MODULE_TIME, Schedule};
use crate::scope::{Scope, Wanted};
use crate::worker::Worker;

pub(crate) const MOST_FILE_BYTES: u64 = 1 << 20;
const TASK: &str = "testing modules";
const LEAST_STAGE_TIME: Duration = Duration::from_secs(5);
/// The search usually ends long before, when it stops gaining.
const MOST_SOLVER_TIME: Duration = Duration::from_secs(300);
/// The last run of pytest includes the project's own tests if they take less than the time left, within these bounds.
const LEAST_SUITE_SECONDS: f64 = 30.0;
const MOST_SUITE_SECONDS: f64 = 600.0;
const MOST_FAILURES_NAMED: usize = 5;
/// A job's session, a fork of it and a new interpreter may each grow as large as the run of the project's tests.
const PROCESSES_PER_JOB: u64 = 3;
const LEAST_BYTES_PER_JOB: u64 = 512 << 20;

#[derive(Deserialize)]
struct Baseline {
    modules: Vec<Listed>,
    passing: usize,
    failing: Vec<Failure>,
    /// Those that fail because they are contained.
    stopped: Vec<Failure>,
    unrun: usize,
    /// What must change before pytest would run a new test.
    obstacle: String,
    /// The seconds that the user's own pytest will take.
    reserve: f64,
    /// The most memory that a process took.
    bytes: u64,
    /// For the other workers.
    packed: Vec<u8>,
}

#[derive(Deserialize)]
struct Listed {
    file: String,
    module: String,
    problem: String,
    reason_code: Option<String>,
    before: Tally,
}

impl Listed {
    /// Its share of the time. Covered code still has mutants.
    fn weight(&self) -> f64 {
        let Tally { lines, branches, covered_lines, covered_branches } = self.before;
        20.0 + f64::from(lines + branches) - 0.7 * f64::from(covered_lines + covered_branches)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Started {
    problem: String,
    reason_code: String,
    /// The module's text, as Python reads it.
    source: String,
    /// The seconds that finishing will take.
    reserve: f64,
    /// Of the project's code and data, the interpreter and its packages.
    fingerprint: String,
}

#[derive(Deserialize)]
struct Solved {
    is_exhausted: bool,
}

/// The tests of one module so far. The worker judges them again when it is given them.
#[derive(Serialize, Deserialize)]
struct Saved {
    cases: Vec<Value>,
    /// By function, why a test of it was not kept.
    reasons: BTreeMap<String, String>,
    reason_codes: BTreeMap<String, String>,
    /// Whether more time would find no more. Like the reasons, this holds only while the fingerprint does.
    #[serde(default)]
    is_complete: bool,
    #[serde(default)]
    fingerprint: String,
    #[serde(default)]
    model: Option<String>,
}

fn seconds(budget: &Budget) -> f64 {
    budget.left().as_secs_f64()
}

/// Writes pytest tests that raise coverage and kill mutants. Nothing in the project changes. A run goes on from earlier
/// ones with the same settings, and one that is cancelled gives what it has found.
pub fn cover(session: &mut Session, job: &Job) -> Result<Covered> {
    run(session, job, false)
}

/// The coverage and the mutation score of the tests that the project has. It writes none, and loads no model.
pub fn measure(session: &mut Session, job: &Job) -> Result<Covered> {
    let mut job = job.clone();
    job.options.strategy = Strategy::Solver;
    run(session, &job, true)
}

fn run(session: &mut Session, job: &Job, only_measures: bool) -> Result<Covered> {
    let (model, budget) = session.start(PURPOSE, &job.options)?;
    let scope = &Scope::new(job, Wanted::Code, &model.progress)?;
    let (budget, progress) = (&budget, &model.progress.clone());
    let mut covered = Covered::new(scope.name(), only_measures);
    let mut files = Vec::new();
    for file in job.shard().dealt(&scope.files) {
        match text::read_at_most(&scope.root.join(file), MOST_FILE_BYTES) {
            Ok(_) => files.push(file.clone()),
            Err(error) if scope.files.len() == 1 => return Err(error),
            Err(error) => covered.results.push(ModuleResult::skipped(file, "", "unreadable_file", error.with_causes())),
        }
    }
    let mut worker = job.start_worker(scope, &files, model.seed, progress, budget)?;
    let baseline = baseline(&mut worker, budget, progress)?;
    let is_empty = |module: &Listed| module.problem.is_empty() && module.before.lines == 0;
    let modules: Vec<_> = baseline.modules.into_iter().filter(|module| !is_empty(module)).collect();
    if modules.is_empty() && job.shard() != Shard::WHOLE {
        progress.notice(format!("shard {} has no code to test", job.shard()));
        return Ok(covered);
    } else if modules.is_empty() {
        let hint = "name the code under test; to mend failing tests, use --repair";
        return Err(Error::input("the named files are empty or ignored, or are tests themselves").with_hint(hint));
    }
    if !baseline.obstacle.is_empty() && !only_measures {
        return Err(Error::environment("your pytest would not run a new test").with_hint(baseline.obstacle));
    }
    (covered.failing, covered.stopped) = (baseline.failing, baseline.stopped);
    let final_run = Duration::from_secs_f64(baseline.reserve).min(budget.left().mul_f64(0.2));
    let (whole, budget) = (budget, &budget.at_most(budget.left().saturating_sub(final_run)));
    let count = job_count(&model, baseline.bytes).min(modules.len());
    let schedule = Mutex::new(Schedule::new(budget.clone(), count, modules.iter().map(Listed::weight).sum()));
    let (key, seed, strategy, model) = (model.key.clone(), model.seed, model.strategy, Mutex::new(model));
    let run = Run { job, scope, only_measures, key, strategy, model, schedule, progress };
    let start_another = || {
        let mut worker = job.start_worker(scope, &files, seed, &Progress::default(), whole)?;
        worker.ask::<()>("take_baseline", json!({"packed": baseline.packed}), whole).map(|()| worker)
    };
    let mut workers: Vec<_> = [Some(worker)].into_iter().chain((1..count).map(|_| None)).collect();
    let mut refusals = Vec::new();
    let mut finished = Vec::new();
    for (module, outcome) in modules.iter().zip(run.modules(&modules, &mut workers, start_another, budget)?) {
        covered.results.push(outcome.result);
        refusals.extend(outcome.refusal.map(|error| (&module.file, error)));
        finished.extend(outcome.packed.map(|packed| (&module.file, packed)));
    }
    let mut worker = workers.into_iter().flatten().next().expect("the first has been started");
    if refusals.len() == modules.len() {
        let (file, cause) = refusals.swap_remove(0);
        let message = format!("cannot test {file}");
        return Err(match cause.kind() {
            exlong_base::ErrorKind::Input => Error::input(message),
            exlong_base::ErrorKind::Interrupted => Error::interrupted(),
            _ => Error::environment(message).with_hint("use --python to name an interpreter that has its dependencies"),
        }
        .with_source(cause));
    }
    if !only_measures {
        progress.detail("running your own pytest");
        let seconds =
            seconds(whole).clamp(LEAST_SUITE_SECONDS, MOST_SUITE_SECONDS) * f64::from(!whole.is_interrupted());
        let confirmed = worker.ask_patiently("confirm", json!({"modules": finished, "seconds": seconds}), whole)??;
        covered.confirm(confirmed, &scope.root, progress);
    }
    Ok(covered)
}

/// Each job runs the project's own tests, so there is only one where those could meet at a file or a port.
fn job_count(model: &LazyModel, bytes: u64) -> usize {
    let Protection { writes, network, .. } = Protection::available();
    if writes && network {
        return model.jobs.count((PROCESSES_PER_JOB * bytes).max(LEAST_BYTES_PER_JOB), &model.progress);
    }
    model.progress.detail("using one job, since this system cannot keep several apart");
    1
}

fn baseline(worker: &mut Worker, budget: &Budget, progress: &Progress) -> Result<Baseline> {
    let baseline: Baseline = worker.ask("measure", json!({"seconds": seconds(&budget.share(0.3))}), budget)?;
    let Baseline { modules, passing, failing, stopped, unrun, .. } = &baseline;
    // They are not run for code that cannot be tested.
    if modules.iter().any(|module| module.problem.is_empty()) {
        let stopped = if stopped.is_empty() { String::new() } else { format!(", {} cannot run here", stopped.len()) };
        progress.notice(format!("the project's tests: {passing} pass, {} fail{stopped}", failing.len()));
    }
    for Failure { test, diagnostic } in failing.iter().take(MOST_FAILURES_NAMED) {
        let cause = diagnostic.lines().find(|line| line.contains("Error")).or(diagnostic.lines().last());
        progress.notice(format!("passing over {test}, which fails already: {}", cause.unwrap_or_default()));
    }
    if *unrun > 0 {
        progress.notice(format!("there was no time to run {unrun} of them, so what they cover counts as uncovered"));
    }
    Ok(baseline)
}

/// What the jobs share. Each has a worker, with its own copy of the project.
struct Run<'a, 'm> {
    job: &'a Job,
    scope: &'a Scope,
    only_measures: bool,
    key: RunKey,
    strategy: Strategy,
    model: Mutex<LazyModel<'m>>,
    schedule: Mutex<Schedule>,
    progress: &'a Progress,
}

/// What became of one module.
struct Outcome {
    result: ModuleResult,
    /// Why it cannot be tested.
    refusal: Option<Error>,
    /// Its tests, for the worker that runs those of all modules.
    packed: Option<Vec<u8>>,
}

impl Outcome {
    fn of(result: ModuleResult) -> Self {
        Self { result, refusal: None, packed: None }
    }

    fn refused(module: &Listed, code: &str, error: Error) -> Self {
        let result = ModuleResult::skipped(&module.file, &module.module, code, error.with_causes());
        Self { result, refusal: Some(error), packed: None }
    }

    fn crashed(module: &Listed, error: &Error) -> Self {
        Self::of(ModuleResult::crashed(&module.file, &module.module, error))
    }
}

/// What a module's stages share.
struct Work<'a> {
    worker: &'a mut Worker,
    journal: RunJournal<Saved>,
    result: ModuleResult,
    fingerprint: String,
}

impl Run<'_, '_> {
    /// The outcome of each, in their order. A worker that is `None` is started when there is a module for it.
    fn modules(
        &self,
        modules: &[Listed],
        workers: &mut [Option<Worker>],
        start: impl Fn() -> Result<Worker> + Sync,
        budget: &Budget,
    ) -> Result<Vec<Outcome>> {
        let (mut tasks, outcomes) = (Vec::from_iter(modules.iter().enumerate()), Mutex::new(BTreeMap::new()));
        if workers.len() > 1 {
            // With the largest first, the jobs end at about the same time.
            tasks.sort_by(|(_, one), (_, other)| other.weight().total_cmp(&one.weight()));
        }
        let first = tasks[0].0;
        self.progress.step(TASK, 0, modules.len());
        jobs::for_each(workers, tasks, |worker, (index, module)| {
            let own = lock(&self.schedule).begin(index, module.weight());
            let is_late = || budget.is_interrupted() || (index != first && budget.left() < LEAST_MODULE_TIME / 2);
            if worker.is_none() && module.problem.is_empty() && !is_late() {
                *worker =
                    start().map(Some).or_else(|error| if budget.is_interrupted() { Ok(None) } else { Err(error) })?;
            }
            let outcome = match worker {
                _ if !module.problem.is_empty() => Outcome::refused(
                    module,
                    module.reason_code.as_deref().unwrap_or_default(),
                    Error::input(&module.problem),
                ),
                Some(worker) if !is_late() => self.module(worker, module, &own)?,
                _ => {
                    let reason = "the run ended first; the same command goes on from here";
                    Outcome::of(ModuleResult::skipped(&module.file, &module.module, "no_time", reason.into()))
                }
            };
            lock(&self.schedule).end(index);
            let mut outcomes = lock(&outcomes);
            self.progress.notice(outcome.result.line());
            outcomes.insert(index, outcome);
            self.progress.step(TASK, outcomes.len(), modules.len());
            Ok(())
        })?;
        Ok(std::mem::take(&mut *lock(&outcomes)).into_values().collect())
    }

    fn module(&self, worker: &mut Worker, module: &Listed, budget: &Budget) -> Result<Outcome> {
        let existing =
            if self.only_measures { budget.share(0.9) } else { budget.share(0.12).at_most(MOST_SOLVER_TIME) };
        let begin = json!({"file": module.file, "seconds": seconds(&existing)});
        let started = match worker.ask::<Started>("begin", begin, budget) {
            Ok(started) if started.problem.is_empty() => started,
            Ok(started) if started.reason_code == "crashed" => {
                return Ok(Outcome::crashed(module, &Error::environment(started.problem)));
            }
            Ok(started) => {
                return Ok(Outcome::refused(module, &started.reason_code, Error::environment(started.problem)));
            }
            Err(error) if error.kind() == exlong_base::ErrorKind::Interrupted => {
                return Ok(Outcome::refused(module, "no_time", error));
            }
            Err(error) => return Ok(Outcome::crashed(module, &error)),
        };
        let reserve = Duration::from_secs_f64(started.reserve).min(budget.left().mul_f64(0.3));
        let mut result = ModuleResult::skipped(&module.file, &module.module, "", String::new());
        let source = text::read_at_most(&self.scope.root.join(&module.file), MOST_FILE_BYTES)?;
        result.code = started.source;
        if !self.only_measures {
            result.segments = asking::segments(worker, true, budget)?;
            let (root, before) = (self.scope.root.display(), module.before);
            let subject = format!("python tests 4 {root} {} {} {before:?}", module.file, key_of([source]));
            let (journal, mut saved) = RunJournal::open(&self.key, &subject)?;
            let mut work = Work { worker, journal, result, fingerprint: started.fingerprint };
            self.write_tests(&mut work, saved.pop(), &budget.at_most(budget.left().saturating_sub(reserve)))?;
            result = work.result;
        }
        let time = if budget.is_interrupted() { reserve / 2 } else { budget.left() };
        let summary = worker.ask_patiently::<Summary>("finish", json!({"seconds": time.as_secs_f64()}), budget)?;
        match summary {
            Ok(summary) => result.finish(summary, self.only_measures),
            Err(error) => return Ok(Outcome::crashed(module, &error)),
        }
        let packed =
            (!self.only_measures).then(|| worker.ask_patiently("hand_over", json!({}), budget)?).transpose()?;
        Ok(Outcome { packed, ..Outcome::of(result) })
    }

    fn write_tests(&self, work: &mut Work, saved: Option<Saved>, budget: &Budget) -> Result<()> {
        if let Some(Saved { cases, reasons, reason_codes, is_complete, fingerprint, model }) = saved {
            self.progress.notice(format!("{}: checking {} cases from an earlier run", work.result.file, cases.len()));
            let is_current = fingerprint == work.fingerprint;
            let (reasons, codes) = if is_current { (reasons, reason_codes) } else { Default::default() };
            let request =
                json!({"cases": cases, "reasons": reasons, "reason_codes": codes, "seconds": seconds(budget)});
            let all_pass: bool = work.worker.ask_patiently("restore", request, budget)??;
            work.result.model = model;
            if is_complete && is_current && all_pass {
                work.result.is_remembered = true;
                return Ok(());
            }
        }
        let mut stages = Stages { run: self, work, is_warm_up: false };
        let is_complete = strategy::run(self.strategy, &mut stages, budget)?;
        self.save(work, is_complete && !budget.is_interrupted(), budget)
    }

    /// How many tests the model added, and whether it got through all its rounds.
    fn ask(&self, work: &mut Work, budget: &Budget) -> Result<(usize, bool)> {
        if asking::segments(work.worker, false, budget)?.is_empty() {
            return Ok((0, true));
        }
        // The modules that are at work take turns.
        let turn = budget.left() / lock(&self.schedule).at_work().max(1) as u32;
        let shared = &mut *lock(&self.model);
        if budget.is_spent() || !shared.is_available()? {
            return Ok((0, false));
        }
        let (asker, ModuleResult { file, attempts, model, .. }) = (Asker::new(shared)?, &mut work.result);
        let budget = &budget.at_most(turn);
        let RunOptions { rounds, test_timeout, .. } = &self.job.options;
        let name = model.insert(shared.get()?.model_name().to_owned());
        self.progress.detail(format!("{file}: asking {name}"));
        let mut conversation =
            Conversation { file, rounds: *rounds, test_timeout: *test_timeout, progress: self.progress, attempts };
        let (kept, is_through) = (conversation.hold(shared, &asker, work.worker, budget)?, !budget.is_spent());
        self.save(work, false, budget).map(|()| (kept, is_through))
    }

    /// Whether the search ran out of ideas before it ran out of time.
    fn solve(&self, work: &mut Work, budget: &Budget) -> Result<bool> {
        let has_tried = work.result.has_searched || !work.result.attempts.is_empty();
        if budget.is_interrupted() || (has_tried && budget.left() < LEAST_STAGE_TIME / 2) {
            return Ok(false);
        }
        work.result.has_searched = true;
        self.progress.detail(format!("{}: searching", work.result.file));
        let request = json!({"seconds": budget.left().clamp(LEAST_STAGE_TIME, MOST_SOLVER_TIME).as_secs_f64()});
        match work.worker.ask_patiently::<Solved>("solve", request, budget)? {
            Ok(solved) => self.save(work, false, budget).map(|()| solved.is_exhausted),
            Err(error) => {
                self.progress.notice(format!("{}: the search stopped: {}", work.result.file, error.with_causes()));
                work.result.note_crash(&error);
                Ok(false)
            }
        }
    }

    fn save(&self, work: &mut Work, is_complete: bool, budget: &Budget) -> Result<()> {
        let saved: Saved = work.worker.ask_patiently("save", json!({}), budget)??;
        let (model, fingerprint) = (work.result.model.clone(), work.fingerprint.clone());
        work.journal.append(&Saved { is_complete, model, fingerprint, ..saved })
    }
}

/// The two writers of one module.
struct Stages<'s, 'm, 'w> {
    run: &'s Run<'s, 'm>,
    work: &'s mut Work<'w>,
    /// A small model goes first. Its calls are mostly of use as a start for the search.
    is_warm_up: bool,
}

impl Writers for Stages<'_, '_, '_> {
    fn share(&mut self, writer: Writer, is_first: bool, budget: &Budget) -> Result<f64> {
        Ok(match (writer, is_first) {
            (Writer::Solver, true) => 0.7,
            (Writer::Solver, false) => 1.0,
            (Writer::Model, false) => 0.6,
            (Writer::Model, true) => {
                let is_idle = budget.is_spent() || asking::segments(self.work.worker, false, budget)?.is_empty();
                self.is_warm_up = is_idle || {
                    let mut model = lock(&self.run.model);
                    model.is_available()? && model.get()?.prompter().settings.scaffold
                };
                if self.is_warm_up { 0.25 } else { 0.65 }
            }
        })
    }

    fn take_turn(&mut self, writer: Writer, budget: &Budget) -> Result<Turn> {
        if writer == Writer::Solver {
            return Ok(Turn { is_finished: self.run.solve(self.work, budget)?, left_seeds: false });
        }
        let (kept, is_through) = self.run.ask(self.work, budget)?;
        Ok(Turn { is_finished: is_through || self.is_warm_up, left_seeds: kept > 0 })
    }
}
