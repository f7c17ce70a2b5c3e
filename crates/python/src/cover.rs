//! One run over the named modules: who works on each, in which order, and for how long.

use std::collections::BTreeMap;
use std::time::Duration;

use exlong_base::{Budget, Error, Progress, Result, Shard, text};
use exlong_testgen::contain::key_of;
use exlong_testgen::strategy::{self, Turn, Writer, Writers};
use exlong_testgen::{LazyModel, RunJournal, RunOptions, Session, Strategy};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::asking::{self, Asker, Conversation};
use crate::job::{Job, PURPOSE};
use crate::outcome::{Covered, ModuleResult, Summary, Tally};
use crate::prompt::Failure;
use crate::scope::{Scope, Wanted};
use crate::worker::Worker;

pub(crate) const MOST_FILE_BYTES: u64 = 1 << 20;
/// With less than this a module gets no useful tests, so under a tight limit some get it and the others wait.
const LEAST_MODULE_TIME: Duration = Duration::from_secs(20);
const LEAST_STAGE_TIME: Duration = Duration::from_secs(5);
/// The search usually ends long before, when it stops gaining.
const MOST_SOLVER_TIME: Duration = Duration::from_secs(300);
/// The last run of pytest includes the project's own tests if they take less than the time left, within these bounds.
const LEAST_SUITE_SECONDS: f64 = 30.0;
const MOST_SUITE_SECONDS: f64 = 600.0;
const MOST_FAILURES_NAMED: usize = 5;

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
    let mut worker = job.start_worker(scope, &files, &model, budget)?;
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
    let mut run = Run { job, scope, only_measures, worker, model, progress };
    let mut refusals = Vec::new();
    for (index, module) in modules.iter().enumerate() {
        progress.step("testing modules", index, modules.len());
        let share = module.weight() / modules[index..].iter().map(Listed::weight).sum::<f64>();
        let own = budget.at_most(budget.left().mul_f64(share.min(1.0)).max(LEAST_MODULE_TIME));
        let skipped =
            |code: &str, reason: &str| ModuleResult::skipped(&module.file, &module.module, code, reason.into());
        let outcome = if !module.problem.is_empty() {
            Err((module.reason_code.clone().unwrap_or_default(), Error::input(&module.problem)))
        } else if budget.is_interrupted() || (index > 0 && budget.left() < LEAST_MODULE_TIME / 2) {
            Ok(skipped("no_time", "the run ended first; the same command goes on from here"))
        } else {
            run.module(module, &own)?
        };
        let result = outcome.unwrap_or_else(|(code, error)| {
            let result = skipped(&code, &error.with_causes());
            refusals.push((&module.file, error));
            result
        });
        progress.notice(result.line());
        covered.results.push(result);
    }
    progress.step("testing modules", modules.len(), modules.len());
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
        let confirmed = run.worker.ask_patiently("confirm", json!({"seconds": seconds}), whole)??;
        covered.confirm(confirmed, &scope.root, progress);
    }
    Ok(covered)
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

struct Run<'a> {
    job: &'a Job,
    worker: Worker,
    scope: &'a Scope,
    only_measures: bool,
    model: LazyModel<'a>,
    progress: &'a Progress,
}

/// What a module's stages share.
struct Work {
    journal: RunJournal<Saved>,
    result: ModuleResult,
    fingerprint: String,
}

impl Run<'_> {
    /// The inner error, which has a reason code, concerns this module alone.
    fn module(&mut self, module: &Listed, budget: &Budget) -> Result<Result<ModuleResult, (String, Error)>> {
        let existing =
            if self.only_measures { budget.share(0.9) } else { budget.share(0.25).at_most(MOST_SOLVER_TIME) };
        let begin = json!({"file": module.file, "seconds": seconds(&existing)});
        let started = match self.worker.ask::<Started>("begin", begin, budget) {
            Ok(started) if started.problem.is_empty() => started,
            Ok(started) if started.reason_code == "crashed" => {
                return Ok(Ok(ModuleResult::crashed(
                    &module.file,
                    &module.module,
                    &Error::environment(started.problem),
                )));
            }
            Ok(started) => return Ok(Err((started.reason_code, Error::environment(started.problem)))),
            Err(error) if error.kind() == exlong_base::ErrorKind::Interrupted => {
                return Ok(Err(("no_time".into(), error)));
            }
            Err(error) => return Ok(Ok(ModuleResult::crashed(&module.file, &module.module, &error))),
        };
        let reserve = Duration::from_secs_f64(started.reserve).min(budget.left().mul_f64(0.4));
        let mut result = ModuleResult::skipped(&module.file, &module.module, "", String::new());
        let source = text::read_at_most(&self.scope.root.join(&module.file), MOST_FILE_BYTES)?;
        result.code = started.source;
        if !self.only_measures {
            result.segments = asking::segments(&mut self.worker, true, budget)?;
            let (root, before) = (self.scope.root.display(), module.before);
            let subject = format!("python tests 4 {root} {} {} {before:?}", module.file, key_of([source]));
            let (journal, mut saved) = RunJournal::open(&self.model.key, &subject)?;
            let mut work = Work { journal, result, fingerprint: started.fingerprint };
            self.write_tests(&mut work, saved.pop(), &budget.at_most(budget.left().saturating_sub(reserve)))?;
            result = work.result;
        }
        let time = if budget.is_interrupted() { reserve / 2 } else { budget.left() };
        let summary = self.worker.ask_patiently::<Summary>("finish", json!({"seconds": time.as_secs_f64()}), budget)?;
        Ok(Ok(match summary {
            Ok(summary) => {
                result.finish(summary, self.only_measures);
                result
            }
            Err(error) => ModuleResult::crashed(&module.file, &module.module, &error),
        }))
    }

    fn write_tests(&mut self, work: &mut Work, saved: Option<Saved>, budget: &Budget) -> Result<()> {
        if let Some(Saved { cases, reasons, reason_codes, is_complete, fingerprint, model }) = saved {
            self.progress.notice(format!("{}: checking {} cases from an earlier run", work.result.file, cases.len()));
            let is_current = fingerprint == work.fingerprint;
            let (reasons, codes) = if is_current { (reasons, reason_codes) } else { Default::default() };
            let request =
                json!({"cases": cases, "reasons": reasons, "reason_codes": codes, "seconds": seconds(budget)});
            let all_pass: bool = self.worker.ask_patiently("restore", request, budget)??;
            work.result.model = model;
            if is_complete && is_current && all_pass {
                work.result.is_remembered = true;
                return Ok(());
            }
        }
        let mut stages = Stages { run: self, work, is_warm_up: false };
        let is_complete = strategy::run(stages.run.model.strategy, &mut stages, budget)?;
        self.save(work, is_complete && !budget.is_interrupted(), budget)
    }

    /// How many tests the model added, and whether it got through all its rounds.
    fn ask(&mut self, work: &mut Work, budget: &Budget) -> Result<(usize, bool)> {
        if asking::segments(&mut self.worker, false, budget)?.is_empty() {
            return Ok((0, true));
        }
        if budget.is_spent() || !self.model.is_available()? {
            return Ok((0, false));
        }
        let (asker, ModuleResult { file, attempts, model, .. }) = (Asker::new(&mut self.model)?, &mut work.result);
        let RunOptions { rounds, test_timeout, .. } = &self.job.options;
        let name = model.insert(self.model.get()?.model_name().to_owned());
        self.progress.detail(format!("{file}: asking {name}"));
        let mut conversation =
            Conversation { file, rounds: *rounds, test_timeout: *test_timeout, progress: self.progress, attempts };
        let (kept, is_through) =
            (conversation.hold(&mut self.model, &asker, &mut self.worker, budget)?, !budget.is_spent());
        self.save(work, false, budget).map(|()| (kept, is_through))
    }

    /// Whether the search ran out of ideas before it ran out of time.
    fn solve(&mut self, work: &mut Work, budget: &Budget) -> Result<bool> {
        let has_tried = work.result.has_searched || !work.result.attempts.is_empty();
        if budget.is_interrupted() || (has_tried && budget.left() < LEAST_STAGE_TIME / 2) {
            return Ok(false);
        }
        work.result.has_searched = true;
        self.progress.detail(format!("{}: searching", work.result.file));
        let request = json!({"seconds": budget.left().clamp(LEAST_STAGE_TIME, MOST_SOLVER_TIME).as_secs_f64()});
        match self.worker.ask_patiently::<Solved>("solve", request, budget)? {
            Ok(solved) => self.save(work, false, budget).map(|()| solved.is_exhausted),
            Err(error) => {
                self.progress.notice(format!("{}: the search stopped: {}", work.result.file, error.with_causes()));
                work.result.note_crash(&error);
                Ok(false)
            }
        }
    }

    fn save(&mut self, work: &mut Work, is_complete: bool, budget: &Budget) -> Result<()> {
        let saved: Saved = self.worker.ask_patiently("save", json!({}), budget)??;
        let (model, fingerprint) = (work.result.model.clone(), work.fingerprint.clone());
        work.journal.append(&Saved { is_complete, model, fingerprint, ..saved })
    }
}

/// The two writers of one module.
struct Stages<'s, 'r> {
    run: &'s mut Run<'r>,
    work: &'s mut Work,
    /// A small model goes first. Its calls are mostly of use as a start for the search.
    is_warm_up: bool,
}

impl Writers for Stages<'_, '_> {
    fn share(&mut self, writer: Writer, is_first: bool, budget: &Budget) -> Result<f64> {
        Ok(match (writer, is_first) {
            (Writer::Solver, true) => 0.7,
            (Writer::Solver, false) => 1.0,
            (Writer::Model, false) => 0.6,
            (Writer::Model, true) => {
                let Run { worker, model, .. } = self.run;
                let is_idle = budget.is_spent() || asking::segments(worker, false, budget)?.is_empty();
                self.is_warm_up = is_idle || model.is_available()? && model.get()?.prompter().settings.scaffold;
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
