//! Runs the new tests where they will stand, among the old ones, and withdraws those that break or pollute.

use std::collections::BTreeSet;
use std::time::Duration;

use exlong_base::{Budget, Result};

use super::goal::Goal;
use super::placement::{Layout, Placement, Slot};
use crate::ReasonCode;
use crate::analysis::symbols::Class;
use crate::verify::jvm::{Baseline, ChangedSuite, Outcome, Runtime, SuiteRun, TestRun, top_level};

/// No test is handed over that has not run in its own file, even if the run's time is up.
const OVERTIME: Duration = Duration::from_secs(120);
/// A new test is blamed only if an old one fails this often with it, and passes as often without it.
pub(super) const REPEATS: usize = 3;

pub(super) struct DryRun<'a> {
    pub layout: &'a Layout<'a>,
    pub runtime: &'a Runtime,
    pub baseline: &'a Baseline,
    pub goals: &'a mut [Goal],
}

impl<'a> DryRun<'a> {
    pub fn settle(&mut self, budget: &Budget) -> Result<()> {
        let progress = &self.layout.project.progress;
        let old: BTreeSet<_> = self.baseline.tests.iter().map(|test| top_level(&test.class)).collect();
        self.leave_idle_classes()?;
        // The changed classes alone come first, since most faults show there and the whole suite is slow.
        let (mut is_with_all, mut begun) = (false, None::<ChangedSuite>);
        loop {
            let keys = self.kept();
            let placement = self.placement(&keys)?;
            let overtime = budget.extended(OVERTIME);
            let (mut suite, order) = (None, order(&placement, &old));
            let (changed, rest) = order.split_at(hosts(&placement).len());
            let run = match (is_with_all, begun.take()) {
                _ if placement.slots.is_empty() => SuiteRun::default(),
                (true, Some(mut begun)) => begun.run(Some(rest.into()), budget)?,
                (true, None) => self.run(&placement, &old, budget)?,
                (false, _) => {
                    suite.insert(self.compiled(&placement, &overtime)?).run(Some(changed.into()), &overtime)?
                }
            };
            let mut faults = self.faults(&placement, &run, is_with_all);
            if !faults.is_empty() && run.tests.iter().any(|test| test.outcome == Outcome::TimedOut) {
                // The machine may have been busy.
                let again = self.faults(&placement, &self.run(&placement, &BTreeSet::new(), &overtime)?, is_with_all);
                let is_slow = |key: usize| {
                    let mut slots = placement.slots.iter().filter(|slot| slot.key == key);
                    slots
                        .any(|slot| run.tests.iter().any(|test| test.outcome == Outcome::TimedOut && is_of(test, slot)))
                };
                faults.retain(|(key, _)| !is_slow(*key) || again.iter().any(|(other, _)| other == key));
            }
            if !faults.is_empty() && is_with_all {
                // A build runs each class once, so a test may rest on not having run before.
                let classes = if rest.is_empty() { changed } else { rest };
                let last = self.compiled(&placement, &overtime)?.run(Some(classes.into()), &overtime)?;
                let again = self.faults(&placement, &last, false);
                faults.retain(|(key, _)| again.iter().any(|(other, _)| other == key));
            }
            if !faults.is_empty() {
                faults.into_iter().for_each(|(key, fault)| self.move_or_withdraw(key, fault));
                is_with_all = false;
            } else if let Some((key, victim)) = self.polluter(&keys, &run, &overtime)? {
                self.goals[key].withdraw(ReasonCode::BreaksOtherTest, &format!("makes {victim} fail"));
            } else if is_with_all || keys.is_empty() {
                if run.classes_left > 0 || !self.baseline.pending.is_empty() && !keys.is_empty() {
                    progress.notice("the time did not allow running the new tests with all of the existing ones");
                }
                return Ok(());
            } else {
                for slot in &placement.slots {
                    let goal = &mut self.goals[slot.key];
                    let own =
                        run.tests.iter().filter(|test| (&test.class, &test.method) == (&slot.class, &slot.method));
                    let seen = own.flat_map(|test| &test.throws).find(|run| run.throw == goal.throw && run.asserted);
                    goal.stack = seen.map(|run| run.stack.clone()).unwrap_or_default();
                }
                (is_with_all, begun) = (true, suite);
            }
        }
    }

    /// Tests move out of a class whose name the build passes over, if it takes the name of the class apart.
    fn leave_idle_classes(&mut self) -> Result<()> {
        let patterns = self.runtime.module.run.patterns();
        // A suite class may run it.
        let is_in_suite =
            |slot: &Slot| self.baseline.tests.iter().any(|test| test.class == slot.class && test.suite.is_some());
        let idle = |placement: Placement| {
            let slots = placement.slots.into_iter();
            slots
                .filter(|slot| !patterns.suits(&slot.class) && !is_in_suite(slot))
                .map(|slot| slot.key)
                .collect::<Vec<_>>()
        };
        let mut moving = idle(self.placement(&self.kept())?);
        moving.retain(|&key| self.layout.can_move(&self.goals[key]));
        moving.iter().for_each(|&key| self.goals[key].is_apart = true);
        idle(self.placement(&moving)?).into_iter().for_each(|key| self.goals[key].is_apart = false);
        Ok(())
    }

    fn kept(&self) -> Vec<usize> {
        (0..self.goals.len()).filter(|&key| self.goals[key].kept.is_some()).collect()
    }

    fn placement(&self, keys: &[usize]) -> Result<Placement> {
        self.layout.place_kept(self.goals, keys)
    }

    fn run(&self, placement: &Placement, others: &BTreeSet<&str>, budget: &Budget) -> Result<SuiteRun> {
        self.compiled(placement, budget)?.run(Some(order(placement, others)), budget)
    }

    fn compiled(&self, placement: &Placement, budget: &Budget) -> Result<ChangedSuite<'a>> {
        let files: Vec<_> =
            placement.changes.iter().map(|change| (change.path.as_str(), change.after.as_slice())).collect();
        self.runtime.with_changes(&files, budget)
    }

    /// The new tests that are not verified where they stand. Each fault completes "the test ...".
    fn faults(&self, placement: &Placement, run: &SuiteRun, has_run_before: bool) -> Vec<(usize, String)> {
        let error_in =
            |slot: &Slot| run.errors.iter().find(|error| error.file == slot.file && slot.lines.contains(&error.line));
        let is_any_within = placement.slots.iter().any(|slot| error_in(slot).is_some());
        let is_any_beside = |slot: &Slot| run.errors.iter().any(|error| error.file == slot.file);
        let is_elsewhere = !placement.slots.iter().any(is_any_beside);
        let fault = |slot: &Slot| {
            if let Some(first) = run.errors.first() {
                // An error outside every new method is put down to all that may have caused it.
                let blamed = !is_any_within && (is_elsewhere || is_any_beside(slot));
                let message = &error_in(slot).or(blamed.then_some(first))?.message;
                return Some(format!(
                    "does not compile in {}: {}",
                    slot.file,
                    message.lines().next().unwrap_or_default()
                ));
            }
            // A subclass runs the test too.
            let runs = run
                .tests
                .iter()
                .filter(|test| test.method == slot.method && test.class == slot.class || self.inherits(test, slot));
            let throw = self.goals[slot.key].throw;
            let mut faults = runs.map(|test| match (test.outcome, &test.failure) {
                (Outcome::Passed, _) if test.throws.iter().any(|run| run.throw == throw && run.asserted) => None,
                (Outcome::Passed, _) => Some(format!("gets its exception from another statement in {}", test.class)),
                (_, failure) => {
                    Some(format!("fails in {}: {}", test.class, failure.as_deref().unwrap_or("it is skipped")))
                }
            });
            match faults.next() {
                // A set-up that is slow says nothing against the test.
                None if run.tests.iter().any(|test| test.outcome == Outcome::TimedOut && is_of(test, slot)) => None,
                None => (!has_run_before).then(|| format!("is not run in {}", slot.class)),
                Some(first) => first.or_else(|| faults.flatten().next()),
            }
        };
        let faults = placement.slots.iter().filter_map(|slot| Some((slot.key, fault(slot)?)));
        faults.chain(placement.refused.iter().cloned()).collect()
    }

    fn inherits(&self, test: &TestRun, slot: &Slot) -> bool {
        let symbols = &self.layout.project.symbols;
        let is_heir = |class: &Class| {
            class.binary_name == test.class && class.ancestors.iter().any(|&own| symbols[own].binary_name == slot.class)
        };
        test.method == slot.method && symbols.classes.iter().any(is_heir)
    }

    /// A new test that makes an old one fail, and that old one.
    fn polluter(&self, keys: &[usize], run: &SuiteRun, budget: &Budget) -> Result<Option<(usize, String)>> {
        let name = |test: &TestRun| format!("{}.{}", test.class, test.method).trim_end_matches('.').to_owned();
        let failed = run.regressions(self.baseline);
        let classes: BTreeSet<_> = failed.iter().map(|test| top_level(&test.class)).collect();
        if classes.is_empty() {
            return Ok(None);
        }
        // The classes stay the same however few tests are added, so that only those tests make the difference.
        let placement = self.placement(keys)?;
        let is_old = |class: &&str| self.baseline.tests.iter().any(|test| top_level(&test.class) == *class);
        let hosts = placement.slots.iter().map(|slot| slot.class.as_str()).filter(is_old);
        let classes: BTreeSet<_> = hosts.chain(classes).collect();
        let victims = |count: usize| -> Result<BTreeSet<String>> {
            let run = self.run(&self.placement(&keys[..count])?, &classes, budget)?;
            Ok(run.regressions(self.baseline).into_iter().map(name).collect())
        };
        let is_cause = |count: usize, victim: &String| -> Result<bool> {
            for _ in 1..REPEATS {
                if !victims(count)?.contains(victim) || victims(count - 1)?.contains(victim) {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        let anyway = victims(0)?;
        for victim in victims(keys.len())?.difference(&anyway) {
            let count = first_harmful(keys.len(), |count| victims(count).map(|own| own.contains(victim)))?;
            if count > 0 && is_cause(count, victim)? {
                return Ok(Some((keys[count - 1], victim.clone())));
            }
        }
        let first = name(failed[0]);
        let line = format!("{first} failed in one run and not in another, and no new test is the cause");
        self.layout.project.progress.notice(line);
        Ok(None)
    }

    fn move_or_withdraw(&mut self, key: usize, fault: String) {
        if self.layout.can_move(&self.goals[key]) {
            self.goals[key].is_apart = true;
            self.layout.project.progress.detail(format!("a test {fault}, so it goes into a class apart"));
        } else {
            self.goals[key].withdraw(ReasonCode::FailsInClass, &fault);
        }
    }
}

fn hosts(placement: &Placement) -> BTreeSet<&str> {
    placement.slots.iter().map(|slot| slot.class.as_str()).collect()
}

/// The changed classes run before the others and after them, since a build may choose either order.
fn order(placement: &Placement, others: &BTreeSet<&str>) -> Vec<String> {
    let changed = hosts(placement);
    let again = changed.iter().filter(|_| !others.is_empty());
    changed.iter().chain(others.difference(&changed)).chain(again).map(|&class| class.to_owned()).collect()
}

/// Whether it is the slot's test, or the set-up of its class.
fn is_of(test: &TestRun, slot: &Slot) -> bool {
    test.class == slot.class && (test.method.is_empty() || test.method == slot.method)
}

/// The least number of tests, from the first on, that does the harm which all `count` do and none does not.
pub(super) fn first_harmful<E>(count: usize, mut does_harm: impl FnMut(usize) -> Result<bool, E>) -> Result<usize, E> {
    let (mut harmless, mut harmful) = (0, count);
    while harmful - harmless > 1 {
        let middle = harmless.midpoint(harmful);
        *(if does_harm(middle)? { &mut harmful } else { &mut harmless }) = middle;
    }
    Ok(harmful)
}
