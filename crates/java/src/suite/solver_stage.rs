//! The solver's stage: each of its finds becomes a test, and is checked like any other.

use std::time::Duration;

use exlong_base::{Budget, Result};
use exlong_testgen::strategy::Writer;
use exlong_testgen::{Origin, Status};

use super::goal::Goal;
use super::work::Work;
use crate::ReasonCode;
use crate::generate::repair::{Checked, Checker, Proposal};
use crate::generate::solver::{Hosts, Solution, Solver};
use crate::reason::Reason;

const TASK: &str = "solving";
/// How often the solver is asked for another solution to a throw whose last one failed its check.
const MOST_PASSES: usize = 4;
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

    pub fn ask_solver(&mut self, seed: u64, hosts: Hosts, checker: &mut Checker, budget: &Budget) -> Result<()> {
        let (project, plan, mut open) = (self.project, self.plan, self.open_to(Writer::Solver));
        let (total, mut solved) = (open.len(), 0);
        project.progress.step(TASK, 0, total);
        let mut solver = Solver::start(project, self.build, self.module, hosts, seed, budget)?;
        // Only now, since the first start compiles the solver.
        let budget = &if plan.path.is_some() { budget.at_most(LONGEST_FOR_ONE) } else { budget.clone() };
        solver.entry = plan.path.as_ref().filter(|_| plan.job.query.method.is_some()).map(|path| path.entry());
        let goals = open.iter().map(|&goal| &self.goals[goal]);
        solver.near_misses = goals.map(|goal| (goal.throw, near_misses(goal))).collect();
        let mut refusals: Vec<(usize, Reason)> = Vec::new();
        for pass in 1..=MOST_PASSES {
            let throws: Vec<_> = open.iter().map(|&goal| self.goals[goal].throw).collect();
            let goal_of = |throw: usize| throws.iter().position(|&own| own == throw).map(|at| open[at]);
            let mut faults = Vec::new();
            let unsolved = solver.solve(project, &throws, budget, |solution| {
                let Some(goal) = goal_of(solution.find.throw) else { return Ok(()) };
                match self.try_solution(goal, solution, checker)? {
                    Some(Reason { code, text }) => faults.push((goal, code.because(format!("its test {text}")))),
                    None => {
                        solved += 1;
                        project.progress.step(TASK, solved, total);
                    }
                }
                Ok(())
            })?;
            self.crashes.append(&mut solver.crashes);
            let left =
                unsolved.into_iter().filter_map(|left| Some((goal_of(left.throw)?, left.code.because(left.reason))));
            // Why its last test was refused says more than that there was no other.
            let refusal = |goal: usize| refusals.iter().find(|(own, _)| *own == goal).map(|(_, fault)| fault.clone());
            let left = left.map(|(goal, reason)| (goal, refusal(goal).unwrap_or(reason)));
            let last_faults = faults.iter().filter(|_| pass == MOST_PASSES || budget.is_spent()).cloned();
            for (goal, reason) in left.chain(last_faults).collect::<Vec<_>>() {
                // With more time it may yet succeed, so a later run should try again.
                match budget.is_spent() {
                    true => self.goals[goal].exhausted.push((Writer::Solver, ReasonCode::NoTime.because(reason.text))),
                    false => self.give_up(goal, Writer::Solver, reason)?,
                }
            }
            open = faults.iter().map(|&(goal, _)| goal).collect();
            refusals = faults;
            if open.is_empty() || budget.is_spent() {
                break;
            }
        }
        if solved < total {
            project.progress.step(TASK, total, total);
        }
        Ok(())
    }

    /// What is wrong with its test, if anything.
    fn try_solution(&mut self, goal: usize, solution: Solution, checker: &mut Checker) -> Result<Option<Reason>> {
        if self
            .plan
            .path
            .as_ref()
            .is_some_and(|path| path.entry() != solution.entry && self.plan.job.query.method.is_some())
        {
            return Ok(Some(ReasonCode::NoTestFound.because(format!(
                "calls {}, not the method that was asked for",
                self.project.symbols.signature(solution.entry)
            ))));
        }
        let class = solution.find.test_class.as_deref();
        let spec = self.spec_through(goal, solution.entry, &solution.find.package, class)?;
        let mut drafts = solution.drafts(self.project, &spec, self.module()).into_iter().peekable();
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
            if checker.jvm.has_secrets() && !checked.is_verified() { checked.without_text() } else { checked };
        let fault = checked.code.because(&checked.fault);
        Ok((!self.record(goal, checked)?).then_some(fault))
    }
}
