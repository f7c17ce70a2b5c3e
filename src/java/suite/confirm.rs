//! Runs the new tests where they will stand, among the old ones, and withdraws those that break or pollute.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use super::goal::Goal;
use super::placing::{Guest, Layout, Seat, Seating};
use crate::java::jvm::{Baseline, Jvm, Outcome, SuiteRun, TestRun, top_level};
use crate::java::symbols::Class;
use crate::java::syntax::NodeExt;
use crate::refine::Budget;
use crate::{Result, Status};

/// No test is handed over that has not run in its own file, even if the run's time is up.
const OVERTIME: Duration = Duration::from_secs(120);

pub(super) struct Rehearsal<'a> {
    pub layout: &'a Layout<'a>,
    pub jvm: &'a Jvm,
    pub baseline: &'a Baseline,
    pub goals: &'a mut [Goal],
    /// The goals whose tests go into a class apart.
    pub apart: HashSet<usize>,
}

impl Rehearsal<'_> {
    pub fn settle(&mut self, budget: &Budget) -> Result<Seating> {
        let progress = &self.layout.project.progress;
        let old: BTreeSet<_> = self.baseline.tests.iter().map(|test| top_level(&test.class)).collect();
        self.leave_idle_classes()?;
        // The changed classes alone come first, since most faults show there and the whole suite is slow.
        let mut is_with_all = false;
        loop {
            let keys = self.kept();
            let seating = self.seating(&keys)?;
            let overtime = Budget::new(Some(budget.left() + OVERTIME), budget.interrupt.clone());
            let run = match is_with_all {
                _ if seating.seats.is_empty() => SuiteRun::default(),
                true => self.run(&seating, &old, budget)?,
                false => self.run(&seating, &BTreeSet::new(), &overtime)?,
            };
            let faults = self.faults(&seating, &run, is_with_all);
            if !faults.is_empty() {
                faults.into_iter().for_each(|(key, fault)| self.move_or_withdraw(key, fault));
                is_with_all = false;
            } else if let Some((key, victim)) = self.polluter(&keys, &run, &overtime)? {
                self.withdraw(key, format!("makes {victim} fail"));
            } else if is_with_all || keys.is_empty() {
                if run.classes_left > 0 || self.baseline.classes_left > 0 && !keys.is_empty() {
                    progress.notice("the time did not allow running the new tests with all of the existing ones");
                }
                self.name_idle_classes(&seating);
                return Ok(seating);
            } else {
                for seat in &seating.seats {
                    let goal = &mut self.goals[seat.key];
                    let own =
                        run.tests.iter().filter(|test| (&test.class, &test.method) == (&seat.class, &seat.method));
                    let seen = own.flat_map(|test| &test.throws).find(|run| run.throw == goal.throw && run.asserted);
                    goal.stack = seen.map(|run| run.stack.clone()).unwrap_or_default();
                }
                is_with_all = true;
            }
        }
    }

    /// Tests move out of a class that the build passes over, if it runs the class apart.
    fn leave_idle_classes(&mut self) -> Result<()> {
        let idle = |own: &Self, keys: &[usize]| -> Result<Vec<usize>> {
            let seats = own.seating(keys)?.seats;
            Ok(seats.iter().filter(|seat| own.obstacle(seat).is_some()).map(|seat| seat.key).collect())
        };
        let moving: Vec<_> = idle(self, &self.kept())?.into_iter().filter(|&key| self.can_move(key)).collect();
        self.apart.extend(&moving);
        for key in idle(self, &moving)? {
            self.apart.remove(&key);
        }
        Ok(())
    }

    fn name_idle_classes(&self, seating: &Seating) {
        let mut by_obstacle = BTreeMap::<_, BTreeSet<_>>::new();
        for (obstacle, seat) in seating.seats.iter().filter_map(|seat| Some((self.obstacle(seat)?, seat))) {
            by_obstacle.entry(obstacle).or_default().insert(seat.class.as_str());
        }
        for (obstacle, classes) in by_obstacle {
            let classes = Vec::from_iter(classes).join(", ");
            self.layout
                .project
                .progress
                .notice(format!("your build will not run the new tests in {classes}: {obstacle}"));
        }
    }

    fn obstacle(&self, seat: &Seat) -> Option<String> {
        let symbols = &self.layout.project.symbols;
        let framework = self.goals[seat.key].kept.as_ref()?.proposal.aim.task.destination.style.framework;
        let is_seen = self.baseline.tests.iter().any(|test| test.class == seat.class);
        let own = symbols.class_ids().filter(|&class| symbols[class].binary_name == seat.class);
        let marks = own.flat_map(|class| symbols[class].ancestors.iter().copied().chain([class])).filter_map(|class| {
            let syntax = &symbols.file_of(class)?.syntax;
            Some(syntax.text_of(syntax.node(&symbols[class].span).part("modifiers")?))
        });
        self.jvm.runtime.module.run.obstacle(&seat.class, framework, is_seen, &marks.collect::<String>())
    }

    fn kept(&self) -> Vec<usize> {
        (0..self.goals.len()).filter(|&key| self.goals[key].kept.is_some()).collect()
    }

    fn seating(&self, keys: &[usize]) -> Result<Seating> {
        let guest = |&key: &usize| {
            Some(Guest { key, proposal: &self.goals[key].kept.as_ref()?.proposal, is_apart: self.apart.contains(&key) })
        };
        self.layout.seat(&keys.iter().filter_map(guest).collect::<Vec<_>>())
    }

    /// The changed classes run before the others and after them, since a build may choose either order.
    fn run(&self, seating: &Seating, others: &BTreeSet<&str>, budget: &Budget) -> Result<SuiteRun> {
        let changed: BTreeSet<_> = seating.seats.iter().map(|seat| seat.class.as_str()).collect();
        let again = changed.iter().filter(|_| !others.is_empty());
        let classes = changed.iter().chain(others.difference(&changed)).chain(again).map(|&class| class.to_owned());
        let files: Vec<_> =
            seating.changes.iter().map(|change| (change.path.as_str(), change.after.as_slice())).collect();
        self.jvm.run_suite(&files, Some(&classes.collect::<Vec<_>>()), budget)
    }

    /// The new tests that are not verified where they stand. Each fault completes "the test ...".
    fn faults(&self, seating: &Seating, run: &SuiteRun, has_run_before: bool) -> Vec<(usize, String)> {
        let error_in =
            |seat: &Seat| run.errors.iter().find(|error| error.file == seat.file && seat.lines.contains(&error.line));
        let is_any_within = seating.seats.iter().any(|seat| error_in(seat).is_some());
        let is_any_beside = |seat: &Seat| run.errors.iter().any(|error| error.file == seat.file);
        let is_elsewhere = !seating.seats.iter().any(is_any_beside);
        let fault = |seat: &Seat| {
            if let Some(first) = run.errors.first() {
                // An error outside every new method is put down to all that may have caused it.
                let blamed = !is_any_within && (is_elsewhere || is_any_beside(seat));
                let message = &error_in(seat).or(blamed.then_some(first))?.message;
                return Some(format!(
                    "does not compile in {}: {}",
                    seat.file,
                    message.lines().next().unwrap_or_default()
                ));
            }
            // A subclass runs the test too.
            let runs = run
                .tests
                .iter()
                .filter(|test| test.method == seat.method && test.class == seat.class || self.inherits(test, seat));
            let throw = self.goals[seat.key].throw;
            let mut faults = runs.map(|test| match (test.outcome, &test.failure) {
                (Outcome::Passed, _) if test.throws.iter().any(|run| run.throw == throw && run.asserted) => None,
                (Outcome::Passed, _) => Some(format!("gets its exception from another statement in {}", test.class)),
                (_, failure) => {
                    Some(format!("fails in {}: {}", test.class, failure.as_deref().unwrap_or("it is skipped")))
                }
            });
            match faults.next() {
                None => (!has_run_before).then(|| format!("is not run in {}", seat.class)),
                Some(first) => first.or_else(|| faults.flatten().next()),
            }
        };
        let faults = seating.seats.iter().filter_map(|seat| Some((seat.key, fault(seat)?)));
        faults.chain(seating.refused.iter().cloned()).collect()
    }

    fn inherits(&self, test: &TestRun, seat: &Seat) -> bool {
        let symbols = &self.layout.project.symbols;
        let is_heir = |class: &Class| {
            class.binary_name == test.class && class.ancestors.iter().any(|&own| symbols[own].binary_name == seat.class)
        };
        test.method == seat.method && symbols.classes.iter().any(is_heir)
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
        let seating = self.seating(keys)?;
        let is_old = |class: &&str| self.baseline.tests.iter().any(|test| top_level(&test.class) == *class);
        let hosts = seating.seats.iter().map(|seat| seat.class.as_str()).filter(is_old);
        let classes: BTreeSet<_> = hosts.chain(classes).collect();
        let victims = |count: usize| -> Result<BTreeSet<String>> {
            let run = self.run(&self.seating(&keys[..count])?, &classes, budget)?;
            Ok(run.regressions(self.baseline).into_iter().map(name).collect())
        };
        let anyway = victims(0)?;
        let Some(victim) = victims(keys.len())?.difference(&anyway).next().cloned() else {
            let first = name(failed[0]);
            let line = format!("{first} failed in one run and not in another, and no new test is the cause");
            self.layout.project.progress.notice(line);
            return Ok(None);
        };
        let (mut harmless, mut harmful) = (0, keys.len());
        while harmful - harmless > 1 {
            let middle = harmless.midpoint(harmful);
            *(if victims(middle)?.contains(&victim) { &mut harmful } else { &mut harmless }) = middle;
        }
        Ok(Some((keys[harmful - 1], victim)))
    }

    fn can_move(&self, key: usize) -> bool {
        self.layout.named.is_none() && self.goals[key].kept.as_ref().is_some_and(|kept| !kept.proposal.has_fixture)
    }

    fn move_or_withdraw(&mut self, key: usize, fault: String) {
        if self.can_move(key) && self.apart.insert(key) {
            self.layout.project.progress.detail(format!("a test {fault}, so it goes into a class apart"));
        } else {
            self.withdraw(key, fault);
        }
    }

    fn withdraw(&mut self, key: usize, fault: String) {
        let goal = &mut self.goals[key];
        let Some(mut kept) = goal.kept.take() else { return };
        (kept.status, kept.fault) = (Status::Passes, format!("passes alone, but was withdrawn: it {fault}"));
        goal.withdrawn = Some(kept);
    }
}
