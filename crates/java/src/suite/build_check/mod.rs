//! The user's own build has the last word: a test stays only if the build runs it, it passes, and no check objects.

mod blame;
mod complaints;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use exlong_base::{Budget, Result};

use super::goal::Goal;
use super::placement::{Layout, Placement, Slot};
use crate::verify::build::{Build, Failure, Report, ReportedTest, Request, StepKind, Verifier};
use crate::verify::jvm::{Baseline, Outcome, top_level};
use crate::{Project, ReasonCode};
use complaints::summary;

/// Where a check names no file, each culprit takes a bisection.
const MOST_RUNS: usize = 40;

/// A module whose new tests have been through their dry run.
pub(super) struct DryRunResult<'a> {
    pub layout: Layout<'a>,
    pub baseline: Baseline,
}

pub(super) struct BuildCheck<'a> {
    pub project: &'a Project,
    pub build: &'a Build,
    pub verifier: Verifier<'a>,
    /// Those of the verifier's build.
    pub modules: BTreeMap<usize, &'a DryRunResult<'a>>,
    pub goals: &'a mut [Goal],
    pub budget: &'a Budget,
    pub runs: Cell<usize>,
}

/// Why the tests are not accepted as they stand. Each text completes "it ...".
enum Rejection {
    Faults(Vec<Fault>),
    /// These are not run, and all else is well.
    NotRun(Vec<Fault>),
    /// A check has told its line limit, and they are to be wrapped.
    LineLimit,
    NoVerdict(String),
    Error(exlong_base::Error),
}

struct Fault {
    key: usize,
    text: String,
    /// Its class is to blame, so another may do.
    is_of_class: bool,
}

impl From<exlong_base::Error> for Rejection {
    fn from(error: exlong_base::Error) -> Self {
        Self::Error(error)
    }
}

impl BuildCheck<'_> {
    /// The tests that are left, as they are to be written.
    pub fn settle(&mut self) -> Result<Placement> {
        loop {
            let mut placement = self.placement(&self.kept())?;
            let verdict = self.judge(&mut placement);
            let is_otherwise_well = matches!(verdict, Err(Rejection::NotRun(_)));
            let faults = match verdict {
                Ok(()) => return Ok(placement),
                Err(Rejection::Error(error)) => return Err(error),
                Err(Rejection::LineLimit) => continue,
                Err(Rejection::Faults(faults) | Rejection::NotRun(faults)) => faults,
                Err(Rejection::NoVerdict(why)) => self.without_verdict(&Vec::from_iter(&placement.slots), &why),
            };
            let mut seen = BTreeSet::new();
            for Fault { key, text, is_of_class } in faults.into_iter().filter(|fault| seen.insert(fault.key)) {
                let (layout, goal) = (&self.modules[&self.goals[key].module].layout, &mut self.goals[key]);
                let file = placement.slots.iter().find(|slot| slot.key == key).map(|slot| &slot.file);
                let is_new = placement.changes.iter().any(|own| Some(&own.path) == file && own.before.is_none());
                if is_of_class && !is_new && layout.can_move(goal) {
                    goal.is_apart = true;
                    self.project.progress.detail(format!("a test {text}, so it goes into a class apart"));
                } else {
                    goal.withdraw(ReasonCode::RejectedByBuild, &text);
                }
            }
            // Where whole files go and no test moves, the run has shown all that another would.
            let (staying, gone): (Vec<_>, Vec<_>) =
                placement.slots.into_iter().partition(|slot| !seen.contains(&slot.key));
            let has_file = |slots: &[Slot], file: &str| slots.iter().any(|slot| slot.file == file);
            let is_clean = |slot: &Slot| self.goals[slot.key].kept.is_none() && !has_file(&staying, &slot.file);
            if is_otherwise_well && gone.iter().all(is_clean) {
                placement.changes.retain(|change| has_file(&staying, &change.path));
                return Ok(Placement { slots: staying, ..placement });
            }
        }
    }

    fn kept(&self) -> Vec<usize> {
        let is_ours = |goal: &Goal| goal.kept.is_some() && self.modules.contains_key(&goal.module);
        (0..self.goals.len()).filter(|&key| is_ours(&self.goals[key])).collect()
    }

    fn placement(&self, keys: &[usize]) -> Result<Placement> {
        let mut placement = Placement::default();
        for (&module, dry_runs) in &self.modules {
            let own: Vec<_> = keys.iter().copied().filter(|&key| self.goals[key].module == module).collect();
            placement.extend(dry_runs.layout.place_kept(self.goals, &own)?);
        }
        Ok(placement)
    }

    /// It takes one run if all is well. A step that fails is run without our changes too, and if it finds no more with
    /// them, it is left out so that the steps behind it can run.
    fn judge(&self, placement: &mut Placement) -> Result<(), Rejection> {
        reject(placement.refused.iter().map(|(key, text)| Fault { key: *key, text: text.clone(), is_of_class: true }))?;
        if placement.slots.is_empty() {
            return Ok(());
        }
        let (mut report, formats) = self.format_and_run(placement)?;
        let (placement, mut tests) = (&*placement, Vec::new());
        let mut request = Request { formats, ..self.request(placement) };
        loop {
            tests.append(&mut report.tests.clone());
            self.reject_own_faults(placement, &report)?;
            self.reject_harm(placement, &request, &report)?;
            let has_passed = |slot: &&Slot| self.runs_of(slot, &tests).any(|test| test.outcome == Outcome::Passed);
            let lacking: Vec<_> = placement.slots.iter().filter(|slot| !has_passed(slot)).collect();
            if lacking.is_empty() && report.has_checked_all {
                return Ok(());
            }
            let can_skip =
                |failure: &&Failure| lacking.is_empty() || matches!(failure.kind, StepKind::Check | StepKind::Setup);
            let skipped = request.skip.len();
            request.skip.extend(report.failures.iter().filter(can_skip).map(|failure| failure.id.clone()));
            if request.skip.len() == skipped {
                return match report.failures.first() {
                    Some(failure) => {
                        let why = format!("{} fails even without the new tests: {}", failure.step(), summary(failure));
                        let slots = if lacking.is_empty() { placement.slots.iter().collect() } else { lacking };
                        Err(Rejection::Faults(self.without_verdict(&slots, &why)))
                    }
                    None if lacking.is_empty() => Err(Rejection::NoVerdict("it did not run all its checks".into())),
                    None => Err(Rejection::NotRun(lacking.iter().map(|slot| self.not_run(slot, &tests)).collect())),
                };
            }
            if lacking.is_empty() {
                request.classes.clear();
            }
            report = self.run(&request)?;
        }
    }

    /// The formatters run in the same run as the tests. That run counts if they changed no old line of these files.
    fn format_and_run(&self, placement: &mut Placement) -> Result<(Report, bool), Rejection> {
        let report = self.run(&Request { formats: true, ..self.request(placement) })?;
        let mut is_exact = !report.failures.iter().any(|own| matches!(own.kind, StepKind::Format | StepKind::Setup));
        for (change, formatted) in placement.changes.iter_mut().zip(&report.sources) {
            let Some(slot) = placement.slots.iter().find(|slot| slot.file == change.path) else { continue };
            self.modules[&self.goals[slot.key].module].layout.reformat(change, &mut placement.slots, formatted);
            is_exact &= change.after == *formatted;
        }
        Ok(if is_exact { (report, true) } else { (self.run(&self.request(placement))?, false) })
    }

    /// With the classes that inherit the new tests, and the suite classes that run them.
    fn request<'s>(&self, placement: &'s Placement) -> Request<'s> {
        let mut classes = BTreeMap::<_, BTreeSet<_>>::new();
        for slot in &placement.slots {
            let old = &self.modules[&self.goals[slot.key].module].baseline.tests;
            let suites = old.iter().filter(|test| test.class == slot.class).filter_map(|test| test.suite.clone());
            classes.entry(self.module_of(slot)).or_default().extend(self.hosts(slot).into_iter().chain(suites));
        }
        let files = placement.changes.iter().map(|change| (change.path.as_str(), Some(&change.after[..]))).collect();
        Request { files, classes, ..Request::default() }
    }

    fn run(&self, request: &Request) -> Result<Report, Rejection> {
        let tool = self.verifier.tool();
        match self.runs.replace(self.runs.get() + 1) {
            0 => self.project.progress.notice(format!("running the new tests with {tool}, in a clean copy")),
            MOST_RUNS.. => return Err(Rejection::NoVerdict(format!("it still failed after {MOST_RUNS} runs"))),
            _ => self.project.progress.detail(format!("running {tool} again")),
        }
        let report = self.verifier.run(request, self.budget)?.map_err(Rejection::NoVerdict)?;
        for failure in &report.failures {
            self.project.progress.detail(format!("{} fails: {}\n{}", failure.step(), failure.message, failure.output));
        }
        Ok(report)
    }

    /// Where an old test hangs or ends the JVM, only the tests in its class need give way.
    fn without_verdict(&self, slots: &[&Slot], why: &str) -> Vec<Fault> {
        let has_bad_host = |slot: &&&Slot| {
            let old = &self.modules[&self.goals[slot.key].module].baseline.tests;
            !self.budget.is_spent() && old.iter().any(|test| test.class == slot.class && test.outcome > Outcome::Failed)
        };
        let is_of_class = slots.iter().any(|slot| has_bad_host(&slot));
        let text = format!("got no verdict from {}: {why}", self.verifier.tool());
        let affected = slots.iter().filter(|slot| !is_of_class || has_bad_host(slot));
        affected.map(|slot| Fault { key: slot.key, text: text.clone(), is_of_class }).collect()
    }

    fn not_run(&self, slot: &Slot, tests: &[ReportedTest]) -> Fault {
        let (tool, module) = (self.verifier.tool(), &self.build.modules[self.module_of(slot)]);
        let framework =
            self.goals[slot.key].kept.as_ref().map(|kept| kept.proposal.spec.task.destination.style.framework);
        let is_set_up = |test: &&ReportedTest| test.class == slot.class && test.outcome == Outcome::Failed;
        let text = match tests.iter().find(is_set_up) {
            Some(test) => {
                format!("is in a class that fails under {tool}: {}", test.failure.as_deref().unwrap_or_default())
            }
            None if self.runs_of(slot, tests).next().is_some() => format!("is skipped under {tool}, in {}", slot.class),
            None => format!("is not run by {tool}, in {}: {}", slot.class, module.run.remedy(&slot.class, framework)),
        };
        Fault { key: slot.key, text, is_of_class: true }
    }

    /// The user may have named a file of another module.
    fn module_of(&self, slot: &Slot) -> usize {
        self.build.module_of(&slot.file).unwrap_or(self.goals[slot.key].module)
    }

    /// The top-level classes that have the test: its own, and those that inherit it.
    fn hosts(&self, slot: &Slot) -> BTreeSet<String> {
        let symbols = &self.project.symbols;
        let heirs = symbols
            .classes
            .iter()
            .filter(|class| class.ancestors.iter().any(|&own| symbols[own].binary_name == slot.class));
        heirs.map(|class| top_level(&class.binary_name).to_owned()).chain([slot.class.clone()]).collect()
    }

    fn runs_of<'t>(&self, slot: &'t Slot, tests: &'t [ReportedTest]) -> impl Iterator<Item = &'t ReportedTest> {
        let (hosts, folder) = (self.hosts(slot), self.build.modules[self.module_of(slot)].folder.clone());
        tests.iter().filter(move |test| {
            test.method() == slot.method && test.module == folder && hosts.contains(top_level(&test.class))
        })
    }
}

fn reject(faults: impl IntoIterator<Item = Fault>) -> Result<(), Rejection> {
    let faults: Vec<_> = faults.into_iter().collect();
    if faults.is_empty() { Ok(()) } else { Err(Rejection::Faults(faults)) }
}
