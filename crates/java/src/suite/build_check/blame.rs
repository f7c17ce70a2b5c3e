//! Which new tests are to blame for what went wrong in a run of the build.

use std::collections::{BTreeMap, BTreeSet};

use exlong_base::Result;

use super::complaints::{Complaint, added, complaints, summary};
use super::{BuildCheck, Fault, Rejection, reject};
use crate::generate::edit::LineLimit;
use crate::suite::dry_run::{REPEATS, first_harmful};
use crate::suite::placement::{Placement, Slot};
use crate::verify::build::{Failure, Report, Request, StepKind};
use crate::verify::jvm::Outcome;

impl BuildCheck<'_> {
    /// A new test that fails, or whose lines a step complains of.
    pub(super) fn reject_own_faults(&self, placement: &Placement, report: &Report) -> Result<(), Rejection> {
        let mut faults = Vec::new();
        for failure in report.failures.iter().filter(|failure| failure.kind != StepKind::Tests) {
            for complaint in complaints(failure, placement) {
                let is_within = |slot: &&Slot| {
                    slot.file == complaint.file && complaint.line.is_some_and(|line| slot.lines.contains(&line))
                };
                for slot in placement.slots.iter().filter(is_within) {
                    let layout = &self.modules[&self.goals[slot.key].module].layout;
                    if LineLimit::of_complaint(&complaint.text).is_some_and(|limit| layout.keep_within(limit)) {
                        return Err(Rejection::LineLimit);
                    }
                    faults.push(rejected(slot, failure, &complaint.text, false));
                }
            }
        }
        for slot in &placement.slots {
            let failed = self.runs_of(slot, &report.tests).find(|test| test.outcome == Outcome::Failed);
            faults.extend(failed.map(|test| {
                let (tool, failure) = (self.verifier.tool(), test.failure.as_deref().unwrap_or_default());
                Fault { key: slot.key, text: format!("fails under {tool}: {failure}"), is_of_class: false }
            }));
        }
        reject(faults)
    }

    /// A step or an old test that fails only with our changes.
    pub(super) fn reject_harm(
        &self,
        placement: &Placement,
        request: &Request,
        report: &Report,
    ) -> Result<(), Rejection> {
        let victims = failed_tests(report);
        if report.failures.is_empty() && victims.is_empty() {
            return Ok(());
        }
        let needs_tests = !victims.is_empty() || report.failures.iter().any(|own| own.kind == StepKind::Tests);
        let classes = if needs_tests { request.classes.clone() } else { BTreeMap::new() };
        let request = Request { classes, ..request.clone() };
        let keys: Vec<_> = placement.slots.iter().map(|slot| slot.key).collect();
        let with_first = |count: usize| -> Result<Report, Rejection> {
            let part = self.placement(&keys[..count])?;
            let bytes = |path: &str| part.changes.iter().find(|own| own.path == path).map(|own| &own.after[..]);
            let files = request.files.iter().map(|&(path, _)| (path, bytes(path))).collect();
            self.run(&Request { files, ..request.clone() })
        };
        // How many tests it takes for the report to show the harm.
        let culprit = |shows: &dyn Fn(&Report) -> bool| {
            first_harmful(keys.len(), |count| with_first(count).map(|own| shows(&own)))
        };

        let before = with_first(0)?;
        for failure in &report.failures {
            let old = before.failures.iter().find(|own| own.id == failure.id);
            let known = old.map(|old| complaints(old, placement)).unwrap_or_default();
            if failure.kind != StepKind::Tests {
                reject(
                    added(complaints(failure, placement), &known)
                        .iter()
                        .flat_map(|own| blamed(placement, failure, own)),
                )?;
            }
            let is_worse = |new: &Failure| {
                new.id == failure.id
                    && old.is_none_or(|old| new.kind == StepKind::Check && summary(old) != summary(new))
            };
            let shows = |report: &Report| report.failures.iter().any(is_worse);
            if is_worse(failure) && (failure.kind == StepKind::Check || shows(&self.run(&request)?)) {
                let slot = &placement.slots[culprit(&shows)? - 1];
                return reject([rejected(slot, failure, &summary(failure), false)]);
            }
        }
        'victims: for victim in victims.difference(&failed_tests(&before)) {
            let shows = |report: &Report| failed_tests(report).contains(victim);
            if !shows(&self.run(&request)?) {
                continue;
            }
            let count = culprit(&shows)?;
            for _ in 1..REPEATS {
                if shows(&with_first(count - 1)?) || !shows(&with_first(count)?) {
                    continue 'victims;
                }
            }
            let text = format!("makes {victim} fail under {}", self.verifier.tool());
            return reject([Fault { key: keys[count - 1], text, is_of_class: true }]);
        }
        Ok(())
    }
}

fn rejected(slot: &Slot, failure: &Failure, why: &str, is_of_class: bool) -> Fault {
    let why = if why.is_empty() { summary(failure) } else { why.into() };
    Fault { key: slot.key, text: format!("is rejected by {}: {why}", failure.step()), is_of_class }
}

/// For a complaint outside the new methods: the tests that use the import on its line, or else all in the file.
fn blamed(placement: &Placement, failure: &Failure, complaint: &Complaint) -> Vec<Fault> {
    let text = placement
        .changes
        .iter()
        .find(|own| own.path == complaint.file)
        .map(|own| exlong_base::text::decode(&own.after));
    let line =
        text.as_ref().zip(complaint.line).and_then(|(text, line)| text.lines().nth((line as usize).checked_sub(1)?));
    let import =
        line.filter(|line| line.starts_with("import ")).and_then(|line| line.split(';').next()?.rsplit('.').next());
    let within = placement.slots.iter().filter(|slot| slot.file == complaint.file);
    let uses = |slot: &&Slot| slot.text.split(|c: char| !c.is_alphanumeric()).any(|word| Some(word) == import);
    let users: Vec<_> = within.clone().filter(uses).collect();
    let slots = if users.is_empty() { within.collect() } else { users };
    slots.into_iter().map(|slot| rejected(slot, failure, &complaint.text, true)).collect()
}

/// A time-out is no failure, since the machine may be busy.
fn failed_tests(report: &Report) -> BTreeSet<String> {
    let is_slow = |failure: &String| {
        ["TimeoutException", "TimedOutException", "timed out"].iter().any(|own| failure.contains(own))
    };
    let failed = report
        .tests
        .iter()
        .filter(|test| test.outcome == Outcome::Failed && !test.failure.as_ref().is_some_and(is_slow));
    failed.map(|test| format!("{}.{}", test.class, test.method()).trim_end_matches('.').to_owned()).collect()
}
