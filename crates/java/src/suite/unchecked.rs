//! Tests that nothing compiles or runs: for each throw, the model's most promising one.

use std::sync::Arc;

use exlong_base::{Budget, Result};
use exlong_completion::{Output, Request};
use exlong_testgen::repair_loop::{self, Author, Decision};
use exlong_testgen::strategy::Writer;
use exlong_testgen::{FileChange, LazyModel, Origin, Status};

use super::Plan;
use super::goal::{Goal, NO_ENTRY};
use super::model_stage::TASK;
use super::placement::{Layout, NewTest};
use crate::analysis::guard::Reachability;
use crate::generate::model::{Asker, Attempt, Candidate, Form, Variation, rank};
use crate::generate::prompt::Task;
use crate::generate::repair::{Checked, Proposal, TestSpec};
use crate::{Context, Project, ReasonCode};

pub(super) fn write(
    project: &Project,
    plan: &Plan,
    goals: &mut [Goal],
    model: &mut LazyModel,
    budget: &Budget,
) -> Result<Vec<FileChange>> {
    let mut open = Vec::new();
    for (key, goal) in goals.iter_mut().enumerate() {
        let nearest = || project.pool.install(|| project.nearest_paths(goal.throw)).into_iter().next();
        match plan.path.clone().or_else(nearest) {
            Some(path) => open
                .push((key, goal.spec.insert(Arc::new(TestSpec::new(project, path, &plan.job.query, None)?)).clone())),
            None => goal.skipped = Some(ReasonCode::NoEntry.because(NO_ENTRY)),
        }
    }
    let tasks: Vec<_> = open.iter().map(|(_, spec)| &spec.task).collect();
    let best = best_attempts(project, &tasks, plan.context, model, budget)?;
    for ((key, spec), attempt) in open.into_iter().zip(best) {
        let goal = &mut goals[key];
        match attempt {
            Some(Ok(Candidate { draft, has_fixture, class, reachability })) => {
                let doubt =
                    (reachability == Reachability::Misses).then_some(", and its values do not seem to reach the throw");
                let fault = format!("has not been compiled or run{}", doubt.unwrap_or_default());
                let proposal = Proposal { spec, origin: Origin::Model, draft, has_fixture };
                goal.kept = Some(Checked {
                    proposal,
                    class,
                    status: Status::Unchecked,
                    fault,
                    code: ReasonCode::Unchecked,
                    verdict: None,
                });
            }
            Some(Err((Status::Skipped, reason))) => goal.skipped = Some(ReasonCode::Unsupported.because(reason)),
            Some(Err((_, reason))) => {
                (goal.was_answered, goal.exhausted) =
                    (true, vec![(Writer::Model, ReasonCode::NoTestFound.because(reason))])
            }
            None => {}
        }
    }
    budget.fail_if_interrupted()?;
    let kept = goals.iter().enumerate().filter_map(|(key, goal)| Some((key, goal.kept.as_ref()?)));
    let new_tests =
        kept.filter(|_| plan.places).map(|(key, kept)| NewTest { key, proposal: &kept.proposal, is_apart: false });
    let placement = Layout::new(project, plan, None).place(&new_tests.collect::<Vec<_>>())?;
    placement.refused.iter().for_each(|(_, reason)| project.progress.notice(format!("a test {reason}")));
    Ok(placement.close(goals))
}

/// For each task the model's most promising answer, judged by its literals alone; `None` if the time ran out first.
pub(crate) fn best_attempts(
    project: &Project,
    tasks: &[&Task],
    context: Context,
    model: &mut LazyModel,
    budget: &Budget,
) -> Result<Vec<Option<Attempt>>> {
    let mut best = tasks.iter().map(|_| None).collect::<Vec<_>>();
    if !tasks.is_empty() && !budget.is_spent() {
        let asker = &Asker::new(model, context)?;
        let mut author = Sampling { project, tasks, asker, best: &mut best, settled: 0 };
        author.show(0);
        let extent = (tasks.len(), asker.requests_per_prompt() - 1);
        repair_loop::run((model.get()?, None), &mut author, [|_, (): &()| Ok(())], extent, budget)?;
        if author.settled < tasks.len() {
            author.show(tasks.len());
        }
    }
    Ok(best)
}

/// Draws more samples in each round, until one seems to reach its throw. It has nothing to check.
struct Sampling<'a> {
    project: &'a Project,
    tasks: &'a [&'a Task],
    asker: &'a Asker,
    best: &'a mut [Option<Attempt>],
    settled: usize,
}

impl Sampling<'_> {
    /// For one test a bar would only be in the way of the answer, which is streamed.
    fn show(&self, done: usize) {
        if self.tasks.len() > 1 {
            self.project.progress.step(TASK, done, self.tasks.len());
        }
    }
}

impl Author for Sampling<'_> {
    type Question = Form;
    type Candidate = ();
    type Verdict = ();

    fn ask(&mut self, target: usize, round: usize) -> Result<Vec<(Form, Request)>> {
        let (task, best) = (self.tasks[target], &mut self.best[target]);
        if matches!(best, Some(Ok(Candidate { reachability: Reachability::Reaches, .. }))) {
            return Ok(Vec::new());
        }
        let form = self.asker.form(self.project, task).map_err(|reason| *best = Some(Err((Status::Skipped, reason))));
        let Ok(form) = form else { return Ok(Vec::new()) };
        let is_watched = self.tasks.len() == 1 && round == 0;
        let variation = Variation { number: round, repeats: round, is_watched, ..Variation::default() };
        self.asker.request(self.project, task, &form, variation).map(|request| vec![(form, request)])
    }

    fn read(&mut self, target: usize, form: Form, outputs: Vec<Output>) -> Result<Vec<()>> {
        let drawn = self.asker.attempts(self.project, self.tasks[target], &form, &outputs);
        for candidate in drawn.iter().flatten() {
            let words: Vec<_> = candidate.class.test.split_whitespace().collect();
            self.project.progress.detail(format!("{:?}: {}", candidate.reachability, words.join(" ")));
        }
        self.best[target] = self.best[target].take().into_iter().chain(drawn).min_by_key(rank);
        Ok(Vec::new())
    }

    fn judge(&mut self, _: usize, (): (), (): ()) -> Result<Decision<()>> {
        Ok(Decision::Done)
    }

    fn give_up(&mut self, _: usize) -> Result<()> {
        self.settled += 1;
        self.show(self.settled);
        Ok(())
    }
}
