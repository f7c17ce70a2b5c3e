//! The user's own build has the last word: a test stays only if the build runs it, it passes, and no check objects.

mod blame;
mod complaints;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use exlong_base::{Budget, Result};

use super::goal::Goal;
use super::placing::{Layout, Seat, Seating};
use crate::verify::build::{Build, Failure, Report, ReportedTest, Request, StepKind, Verifier};
use crate::verify::jvm::{Baseline, Outcome, top_level};
use crate::{Project, ReasonCode};
use complaints::summary;

/// Where a check names no file, each culprit takes a bisection.
const MOST_RUNS: usize = 40;

/// A module whose new tests have been through their rehearsal.
pub(super) struct Rehearsed<'a> {
    pub layout: Layout<'a>,
    pub baseline: Baseline,
}

pub(super) struct Acceptance<'a> {
    pub project: &'a Project,
    pub build: &'a Build,
    pub verifier: Verifier<'a>,
    /// Those of the verifier's build.
    pub modules: BTreeMap<usize, &'a Rehearsed<'a>>,
    pub goals: &'a mut [Goal],
    pub budget: &'a Budget,
    pub runs: Cell<usize>,
}

/// Why the tests are not accepted as they stand. Each text completes "it ...".
enum Objection {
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

impl From<exlong_base::Error> for Objection {
    fn from(error: exlong_base::Error) -> Self {
        Self::Error(error)
    }
}

impl Acceptance<'_> {
    /// The tests that are left, as they are to be written.
    pub fn settle(&mut self) -> Result<Seating> {
        loop {
            let mut seating = self.seating(&self.kept())?;
            let verdict = self.judge(&mut seating);
            let is_otherwise_well = matches!(verdict, Err(Objection::NotRun(_)));
            let faults = match verdict {
                Ok(()) => return Ok(seating),
                Err(Objection::Error(error)) => return Err(error),
                Err(Objection::LineLimit) => continue,
                Err(Objection::Faults(faults) | Objection::NotRun(faults)) => faults,
                Err(Objection::NoVerdict(why)) => self.without_verdict(&Vec::from_iter(&seating.seats), &why),
            };
            let mut seen = BTreeSet::new();
            for Fault { key, text, is_of_class } in faults.into_iter().filter(|fault| seen.insert(fault.key)) {
                let (layout, goal) = (&self.modules[&self.goals[key].module].layout, &mut self.goals[key]);
                let file = seating.seats.iter().find(|seat| seat.key == key).map(|seat| &seat.file);
                let is_new = seating.changes.iter().any(|own| Some(&own.path) == file && own.before.is_none());
                if is_of_class && !is_new && layout.can_move(goal) {
                    goal.is_apart = true;
                    self.project.progress.detail(format!("a test {text}, so it goes into a class apart"));
                } else {
                    goal.withdraw(ReasonCode::RejectedByBuild, &text);
                }
            }
            // Where whole files go and no test moves, the run has shown all that another would.
            let (staying, gone): (Vec<_>, Vec<_>) =
                seating.seats.into_iter().partition(|seat| !seen.contains(&seat.key));
            let has_file = |seats: &[Seat], file: &str| seats.iter().any(|seat| seat.file == file);
            let is_clean = |seat: &Seat| self.goals[seat.key].kept.is_none() && !has_file(&staying, &seat.file);
            if is_otherwise_well && gone.iter().all(is_clean) {
                seating.changes.retain(|change| has_file(&staying, &change.path));
                return Ok(Seating { seats: staying, ..seating });
            }
        }
    }

    fn kept(&self) -> Vec<usize> {
        let is_ours = |goal: &Goal| goal.kept.is_some() && self.modules.contains_key(&goal.module);
        (0..self.goals.len()).filter(|&key| is_ours(&self.goals[key])).collect()
    }

    fn seating(&self, keys: &[usize]) -> Result<Seating> {
        let mut seating = Seating::default();
        for (&module, rehearsed) in &self.modules {
            let own: Vec<_> = keys.iter().copied().filter(|&key| self.goals[key].module == module).collect();
            seating.extend(rehearsed.layout.seat_kept(self.goals, &own)?);
        }
        Ok(seating)
    }

    /// It takes one run if all is well. A step that fails is run without our changes too, and if it finds no more with
    /// them, it is left out so that the steps behind it can run.
    fn judge(&self, seating: &mut Seating) -> Result<(), Objection> {
        object(seating.refused.iter().map(|(key, text)| Fault { key: *key, text: text.clone(), is_of_class: true }))?;
        if seating.seats.is_empty() {
            return Ok(());
        }
        let (mut report, formats) = self.format_and_run(seating)?;
        let (seating, mut tests) = (&*seating, Vec::new());
        let mut request = Request { formats, ..self.request(seating) };
        loop {
            tests.append(&mut report.tests.clone());
            self.object_to_own_faults(seating, &report)?;
            self.object_to_harm(seating, &request, &report)?;
            let has_passed = |seat: &&Seat| self.runs_of(seat, &tests).any(|test| test.outcome == Outcome::Passed);
            let lacking: Vec<_> = seating.seats.iter().filter(|seat| !has_passed(seat)).collect();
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
                        let seats = if lacking.is_empty() { seating.seats.iter().collect() } else { lacking };
                        Err(Objection::Faults(self.without_verdict(&seats, &why)))
                    }
                    None if lacking.is_empty() => Err(Objection::NoVerdict("it did not run all its checks".into())),
                    None => Err(Objection::NotRun(lacking.iter().map(|seat| self.not_run(seat, &tests)).collect())),
                };
            }
            if lacking.is_empty() {
                request.classes.clear();
            }
            report = self.run(&request)?;
        }
    }

    /// The formatters run in the same run as the tests. That run counts if they changed no old line of these files.
    fn format_and_run(&self, seating: &mut Seating) -> Result<(Report, bool), Objection> {
        let report = self.run(&Request { formats: true, ..self.request(seating) })?;
        let mut is_exact = !report.failures.iter().any(|own| matches!(own.kind, StepKind::Format | StepKind::Setup));
        for (change, formatted) in seating.changes.iter_mut().zip(&report.sources) {
            let Some(seat) = seating.seats.iter().find(|seat| seat.file == change.path) else { continue };
            self.modules[&self.goals[seat.key].module].layout.reformat(change, &mut seating.seats, formatted);
            is_exact &= change.after == *formatted;
        }
        Ok(if is_exact { (report, true) } else { (self.run(&self.request(seating))?, false) })
    }

    /// With the classes that inherit the new tests, and the suite classes that run them.
    fn request<'s>(&self, seating: &'s Seating) -> Request<'s> {
        let mut classes = BTreeMap::<_, BTreeSet<_>>::new();
        for seat in &seating.seats {
            let old = &self.modules[&self.goals[seat.key].module].baseline.tests;
            let suites = old.iter().filter(|test| test.class == seat.class).filter_map(|test| test.suite.clone());
            classes.entry(self.module_of(seat)).or_default().extend(self.hosts(seat).into_iter().chain(suites));
        }
        let files = seating.changes.iter().map(|change| (change.path.as_str(), Some(&change.after[..]))).collect();
        Request { files, classes, ..Request::default() }
    }

    fn run(&self, request: &Request) -> Result<Report, Objection> {
        let tool = self.verifier.tool();
        match self.runs.replace(self.runs.get() + 1) {
            0 => self.project.progress.notice(format!("running the new tests with {tool}, in a clean copy")),
            MOST_RUNS.. => return Err(Objection::NoVerdict(format!("it still failed after {MOST_RUNS} runs"))),
            _ => self.project.progress.detail(format!("running {tool} again")),
        }
        let report = self.verifier.run(request, self.budget)?.map_err(Objection::NoVerdict)?;
        for failure in &report.failures {
            self.project.progress.detail(format!("{} fails: {}\n{}", failure.step(), failure.message, failure.output));
        }
        Ok(report)
    }

    /// Where an old test hangs or ends the JVM, only the tests in its class need give way.
    fn without_verdict(&self, seats: &[&Seat], why: &str) -> Vec<Fault> {
        let has_bad_host = |seat: &&&Seat| {
            let old = &self.modules[&self.goals[seat.key].module].baseline.tests;
            !self.budget.is_spent() && old.iter().any(|test| test.class == seat.class && test.outcome > Outcome::Failed)
        };
        let is_of_class = seats.iter().any(|seat| has_bad_host(&seat));
        let text = format!("got no verdict from {}: {why}", self.verifier.tool());
        let affected = seats.iter().filter(|seat| !is_of_class || has_bad_host(seat));
        affected.map(|seat| Fault { key: seat.key, text: text.clone(), is_of_class }).collect()
    }

    fn not_run(&self, seat: &Seat, tests: &[ReportedTest]) -> Fault {
        let (tool, module) = (self.verifier.tool(), &self.build.modules[self.module_of(seat)]);
        let framework =
            self.goals[seat.key].kept.as_ref().map(|kept| kept.proposal.aim.task.destination.style.framework);
        let is_set_up = |test: &&ReportedTest| test.class == seat.class && test.outcome == Outcome::Failed;
        let text = match tests.iter().find(is_set_up) {
            Some(test) => {
                format!("is in a class that fails under {tool}: {}", test.failure.as_deref().unwrap_or_default())
            }
            None if self.runs_of(seat, tests).next().is_some() => format!("is skipped under {tool}, in {}", seat.class),
            None => format!("is not run by {tool}, in {}: {}", seat.class, module.run.remedy(&seat.class, framework)),
        };
        Fault { key: seat.key, text, is_of_class: true }
    }

    /// The user may have named a file of another module.
    fn module_of(&self, seat: &Seat) -> usize {
        self.build.module_of(&seat.file).unwrap_or(self.goals[seat.key].module)
    }

    /// The top-level classes that have the test: its own, and those that inherit it.
    fn hosts(&self, seat: &Seat) -> BTreeSet<String> {
        let symbols = &self.project.symbols;
        let heirs = symbols
            .classes
            .iter()
            .filter(|class| class.ancestors.iter().any(|&own| symbols[own].binary_name == seat.class));
        heirs.map(|class| top_level(&class.binary_name).to_owned()).chain([seat.class.clone()]).collect()
    }

    fn runs_of<'t>(&self, seat: &'t Seat, tests: &'t [ReportedTest]) -> impl Iterator<Item = &'t ReportedTest> {
        let (hosts, folder) = (self.hosts(seat), self.build.modules[self.module_of(seat)].folder.clone());
        tests.iter().filter(move |test| {
            test.method() == seat.method && test.module == folder && hosts.contains(top_level(&test.class))
        })
    }
}

fn object(faults: impl IntoIterator<Item = Fault>) -> Result<(), Objection> {
    let faults: Vec<_> = faults.into_iter().collect();
    if faults.is_empty() { Ok(()) } else { Err(Objection::Faults(faults)) }
}
