//! The solver's stage: each of its finds becomes a test, and is checked like any other.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use exlong_base::{Budget, Result};
use exlong_testgen::jobs::{self, lock};
use exlong_testgen::strategy::Writer;
use exlong_testgen::{Origin, Status};

use super::goal::Goal;
use super::work::Work;
use crate::generate::repair::{Checked, Checker, Proposal};
use crate::generate::solver::{Effort, Hosts, Solution, Solver};
use crate::reason::Reason;
use crate::{Project, ReasonCode};

const TASK: &str = "solving";
/// How often the solver is asked for another solution to a throw whose last one failed its check.
const MOST_PASSES: usize = 4;
/// The most throws that are searched for together. They learn from each other's runs, but one job has them all.
const LARGEST_GROUP: usize = 24;
/// Each has to be compiled again.
const MOST_NEAR_MISSES: usize = 3;
/// Whoever asks for one test is waiting for it.
const LONGEST_FOR_ONE: Duration = Duration::from_secs(30);
/// The faults that a test may lose by asserting less.
const MAY_ASSERT_TOO_MUCH: [ReasonCode; 4] =
    [ReasonCode::AssertionFailed, ReasonCode::DoesNotCompile, ReasonCode::Flaky, ReasonCode::EnvironmentDependent];

/// The best of a model's tests that ran and missed, each as the name of its class and its source.
fn near_misses(goal: &Goal) -> Vec<(String, String)> {
    let ran = |attempt: &&Checked| attempt.proposal.origin != Origin::Solver && attempt.status != Status::Broken;
    let mut attempts: Vec<_> = goal.attempts.iter().filter(ran).collect();
    attempts.sort_by_key(|attempt| std::cmp::Reverse(attempt.nearness()));
    let named = |own: &Checked| (own.proposal.spec.task.destination.free_name.clone(), own.class.source.clone());
    attempts.into_iter().take(MOST_NEAR_MISSES).map(named).collect()
}

impl Work<'_> {
    /// Gives back to the solver what it has left, where the model has come near. Whether there is any such goal.
    pub fn hand_over_near_misses(&mut self) -> bool {
        let mut is_any = false;
        for goal in self.goals.iter_mut().filter(|goal| goal.is_open() && !near_misses(goal).is_empty()) {
            goal.exhausted.retain(|&(writer, _)| writer != Writer::Solver);
            is_any = true;
        }
        is_any
    }

    /// Every throw gets a quick search before any gets a thorough one, so that a short time is spent on the easy ones.
    pub fn ask_solver(&mut self, seed: u64, hosts: &Hosts, checkers: &mut [Checker], budget: &Budget) -> Result<()> {
        let (project, plan, total) = (self.project, self.plan, self.open_to(Writer::Solver).len());
        project.progress.step(TASK, 0, total);
        checkers[0].jvm.runtime.solver_classes()?;
        // Only now, since the first run compiles the solver.
        let budget = &if plan.path.is_some() { budget.at_most(LONGEST_FOR_ONE) } else { budget.clone() };
        let entry = plan.path.as_ref().filter(|_| plan.job.query.method.is_some()).map(|path| path.entry());
        let solver = |checker: &Checker| Solver::new(checker.jvm.runtime.clone(), hosts.clone(), entry);
        let mut workers: Vec<_> = checkers.iter_mut().map(|checker| (solver(checker), checker)).collect();
        let state = Mutex::new(State { work: self, solved: 0, unfinished: BTreeMap::new() });
        let stage = Stage { project, state, seed, total, budget };
        for effort in [Effort::Quick, Effort::Thorough] {
            let groups = lock(&stage.state).work.groups();
            jobs::for_each(&mut workers, groups, |(solver, checker), group| {
                stage.solve(group, effort, solver, checker)
            })?;
        }
        if lock(&stage.state).solved < total {
            project.progress.step(TASK, total, total);
        }
        Ok(())
    }

    /// The goals that are open to the solver, by source file. The number of jobs has no part in this.
    fn groups(&self) -> Vec<Vec<usize>> {
        let (open, target) = (self.open_to(Writer::Solver), |goal: usize| &self.project.throws[self.goals[goal].throw]);
        let files = open.chunk_by(|&one, &other| target(one).file == target(other).file);
        let parts = files.flat_map(|file| file.chunks(file.len().div_ceil(file.len().div_ceil(LARGEST_GROUP))));
        let mut groups: Vec<_> = parts.map(Vec::from).collect();
        // With the largest first, the jobs end at about the same time.
        groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
        groups
    }
}

/// What the jobs share.
struct Stage<'s, 'w> {
    project: &'s Project,
    state: Mutex<State<'s, 'w>>,
    seed: u64,
    total: usize,
    budget: &'s Budget,
}

struct State<'s, 'w> {
    work: &'s mut Work<'w>,
    solved: usize,
    /// By goal, why the quick search left it.
    unfinished: BTreeMap<usize, Reason>,
}

impl Stage<'_, '_> {
    fn solve(&self, mut open: Vec<usize>, effort: Effort, solver: &mut Solver, checker: &mut Checker) -> Result<()> {
        let throw_of = |goal: usize| lock(&self.state).work.goals[goal].throw;
        let starts = open.iter().map(|&goal| (throw_of(goal), near_misses(&lock(&self.state).work.goals[goal])));
        solver.begin(self.seed.wrapping_add((effort as u64) << 16), starts.collect());
        let mut refusals: Vec<(usize, Reason)> = Vec::new();
        for pass in 1..=MOST_PASSES {
            // Only this search knows what was refused, so it sees those throws through.
            let effort = if pass == 1 { effort } else { Effort::Thorough };
            let throws: Vec<_> = open.iter().map(|&goal| throw_of(goal)).collect();
            let goal_of = |throw: usize| throws.iter().position(|&own| own == throw).map(|at| open[at]);
            let mut faults = Vec::new();
            let unsolved = solver.solve(self.project, &throws, effort, self.budget, |solution| {
                let Some(goal) = goal_of(solution.find.throw) else { return Ok(()) };
                let fault = self.try_solution(goal, solution, checker)?;
                faults.extend(fault.map(|Reason { code, text }| (goal, code.because(format!("its test {text}")))));
                Ok(())
            })?;
            let state = &mut *lock(&self.state);
            state.work.crashes.append(&mut solver.crashes);
            let left =
                unsolved.into_iter().filter_map(|left| Some((goal_of(left.throw)?, left.code.because(left.reason))));
            // Why its last test was refused says more than that there was no other.
            let refusal = |goal: usize| refusals.iter().find(|(own, _)| *own == goal).map(|(_, fault)| fault.clone());
            let left = left.map(|(goal, reason)| (goal, refusal(goal).unwrap_or(reason)));
            let is_late = self.budget.is_spent();
            let last_faults = faults.iter().filter(|_| pass == MOST_PASSES || is_late).cloned();
            left.chain(last_faults).try_for_each(|(goal, reason)| state.leave(goal, reason, effort, is_late))?;
            open = faults.iter().map(|&(goal, _)| goal).collect();
            refusals = faults;
            if open.is_empty() || is_late {
                break;
            }
        }
        Ok(())
    }

    /// What is wrong with its test, if anything.
    fn try_solution(&self, goal: usize, solution: Solution, checker: &mut Checker) -> Result<Option<Reason>> {
        let (state, class) = (lock(&self.state), solution.find.test_class.as_deref());
        let plan = state.work.plan;
        if plan.path.as_ref().is_some_and(|path| path.entry() != solution.entry && plan.job.query.method.is_some()) {
            let called = self.project.symbols.signature(solution.entry);
            return Ok(Some(
                ReasonCode::NoTestFound.because(format!("calls {called}, not the method that was asked for")),
            ));
        }
        let spec = state.work.spec_through(goal, solution.entry, &solution.find.package, class)?;
        drop(state);
        let mut drafts = solution.drafts(self.project, &spec, &checker.jvm.runtime.module).into_iter().peekable();
        let checked = loop {
            let draft = drafts.next().expect("there is one, or one more");
            let proposal = Proposal { draft, spec: spec.clone(), origin: Origin::Solver, has_fixture: class.is_some() };
            let checked = checker.check(proposal)?;
            if checked.is_verified() || drafts.peek().is_none() || !MAY_ASSERT_TOO_MUCH.contains(&checked.code) {
                break checked;
            }
        };
        // The solver copies what the code compares with. Only a verified test is known to owe nothing to a secret.
        let checked =
            if !checked.is_verified() && checker.jvm.has_secrets()? { checked.without_text() } else { checked };
        let (fault, mut state) = (checked.code.because(&checked.fault), lock(&self.state));
        if !state.work.record(goal, checked)? {
            return Ok(Some(fault));
        }
        state.solved += 1;
        self.project.progress.step(TASK, state.solved, self.total);
        Ok(None)
    }
}

impl State<'_, '_> {
    /// For a goal that a search has ended without.
    fn leave(&mut self, goal: usize, reason: Reason, effort: Effort, is_late: bool) -> Result<()> {
        if is_late {
            let earlier = self.unfinished.remove(&goal).map(|own| format!("{}, and the time ran out", own.text));
            // With more time it may yet succeed, so a later run should try again.
            let reason = ReasonCode::NoTime.because(earlier.unwrap_or(reason.text));
            self.work.goals[goal].exhausted.push((Writer::Solver, reason));
        } else if effort == Effort::Quick && reason.code == ReasonCode::NoTestFound {
            self.unfinished.insert(goal, reason);
        } else {
            self.work.give_up(goal, Writer::Solver, reason)?;
        }
        Ok(())
    }
}
