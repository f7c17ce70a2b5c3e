//! The model's stage: Java's side of the loop that generates, checks and repairs.

use std::collections::HashSet;

use exlong_base::{Budget, Result};
use exlong_completion::{Output, Request};
use exlong_testgen::repair_loop::{self, Author, Decision};
use exlong_testgen::strategy::Writer;
use exlong_testgen::{LazyModel, Origin};

use super::goal::NO_ENTRY;
use super::work::Work;
use crate::ReasonCode;
use crate::generate::edit::Draft;
use crate::generate::model::{Asker, Form, Variation};
use crate::generate::repair::{Checked, Checker, Proposal, mechanical_fixes};
use crate::reason::Reason;

pub(super) const TASK: &str = "asking the model";
const STOPPED: &str = "it was not asked, since it had stopped gaining; --strategy model asks about every target";
/// A fix may uncover the next fault, but a long chain of them leads nowhere.
const MOST_FIXES_IN_A_ROW: usize = 3;
/// Where the code loops for ever on most inputs, more candidates would take the time of all the other throws.
const MOST_HANGS: usize = 2;

impl Work<'_> {
    pub fn ask_model(&mut self, model: &mut LazyModel, checkers: &mut [Checker], budget: &Budget) -> Result<()> {
        // These are no reason to load a model.
        for goal in self.open_to(Writer::Model) {
            if self.goals[goal].spec.is_none() {
                self.give_up(goal, Writer::Model, ReasonCode::NoEntry.because(NO_ENTRY))?;
            }
        }
        if self.open_to(Writer::Model).is_empty() || !model.is_available()? {
            return Ok(());
        }
        let asker = &Asker::new(model, self.plan.context)?;
        let states: Vec<_> =
            self.open_to(Writer::Model).into_iter().map(|goal| ModelState { goal, ..ModelState::default() }).collect();
        let (total, rounds) = (states.len(), self.plan.job.checking.rounds);
        self.show(0, total);
        let checks = checkers
            .iter_mut()
            .map(|checker| |_, (proposal, _): &(Proposal, usize)| checker.check_and_polish(proposal.clone()));
        let mut author = ModelStage { work: self, asker, states, settled: 0, verified: 0 };
        let outcome = repair_loop::run(model.with_patience()?, &mut author, checks, (total, rounds), budget);
        if author.settled < total {
            for goal in self.open_to(Writer::Model) {
                // This is not journalled, so that a later run asks again.
                self.goals[goal].exhausted.push((Writer::Model, ReasonCode::NoTime.because("the time ran out")));
            }
            self.show(total, total);
        }
        outcome
    }

    /// For one test a bar would only be in the way of the answer, which is streamed.
    fn show(&self, done: usize, total: usize) {
        if self.plan.path.is_none() {
            self.project.progress.step(TASK, done, total);
        }
    }
}

struct ModelStage<'w, 'a> {
    work: &'w mut Work<'a>,
    asker: &'w Asker,
    states: Vec<ModelState>,
    settled: usize,
    verified: usize,
}

/// The model's dealings with one goal.
#[derive(Default)]
struct ModelState {
    goal: usize,
    requests: usize,
    seen: HashSet<Draft>,
    /// The failed tests that it has been shown.
    shown: HashSet<String>,
    /// Why it could not be asked, or why an answer was no test.
    trouble: Option<Reason>,
}

impl ModelStage<'_, '_> {
    fn settle(&mut self) {
        self.settled += 1;
        self.work.show(self.settled, self.states.len());
    }

    fn unseen(&mut self, target: usize, proposals: Vec<Proposal>, fixes: usize) -> Vec<(Proposal, usize)> {
        let seen = &mut self.states[target].seen;
        proposals.into_iter().filter(|proposal| seen.insert(proposal.draft.clone())).map(|own| (own, fixes)).collect()
    }
}

impl Author for ModelStage<'_, '_> {
    type Question = (Form, Origin);
    /// With the number of mechanical fixes that led to it.
    type Candidate = (Proposal, usize);
    type Verdict = Checked;

    fn ask(&mut self, target: usize, round: usize) -> Result<Vec<(Self::Question, Request)>> {
        let (project, asker, state) = (self.work.project, self.asker, &mut self.states[target]);
        let goal = &self.work.goals[state.goal];
        let Some(task) = goal.spec.as_ref().map(|spec| &spec.task) else { return Ok(Vec::new()) };
        let form = asker.form(project, task).map_err(|why| state.trouble = Some(ReasonCode::Unsupported.because(why)));
        let Ok(form) = form else { return Ok(Vec::new()) };
        let prompts = asker.prompts(task);
        let is_new = |attempt: &&Checked| {
            attempt.proposal.origin != Origin::Solver && !state.shown.contains(&attempt.class.test)
        };
        let failed = goal.attempts.iter().filter(is_new).max_by_key(|attempt| attempt.nearness());
        let failure = failed.map(|failed| (&*failed.class.test, failed.diagnostic()));
        state.shown.extend(failed.map(|failed| failed.class.test.clone()));
        if round > 0 && failure.is_none() && asker.decoding.temperature == 0.0 {
            return Ok(Vec::new());
        }
        let count = if round == 0 { prompts.max(asker.requests_per_prompt()) } else { 1 };
        let mut requests = Vec::new();
        for number in (state.requests..).take(count) {
            let variation = Variation {
                number,
                repeats: if round == 0 { number / prompts } else { round },
                // A repair keeps to the first prompt, whose beginning the engine may still hold.
                related: if round == 0 { number % prompts } else { 0 },
                failure: failure.as_ref().map(|(test, diagnostic)| (*test, diagnostic.as_str())),
                is_watched: number == 0 && self.work.plan.path.is_some(),
            };
            match asker.request(project, task, &form, variation) {
                Ok(request) => {
                    requests.push(((form.clone(), if round == 0 { Origin::Model } else { Origin::Repair }), request))
                }
                Err(error) => state.trouble = Some(ReasonCode::Unsupported.because(error.to_string())),
            }
        }
        state.requests += count;
        Ok(requests)
    }

    fn read(
        &mut self,
        target: usize,
        (form, origin): Self::Question,
        outputs: Vec<Output>,
    ) -> Result<Vec<Self::Candidate>> {
        let state = &mut self.states[target];
        self.work.goals[state.goal].was_answered = true;
        let Some(spec) = &self.work.goals[state.goal].spec else { return Ok(Vec::new()) };
        let attempts = self.asker.attempts(self.work.project, &spec.task, &form, &outputs).into_iter();
        let candidates = attempts.filter_map(|attempt| {
            attempt.map_err(|(_, why)| state.trouble = Some(ReasonCode::NoTestFound.because(why))).ok()
        });
        let proposals = candidates.map(|own| Proposal {
            spec: spec.clone(),
            origin,
            draft: own.draft,
            has_fixture: own.has_fixture,
        });
        let proposals = proposals.collect();
        Ok(self.unseen(target, proposals, 0))
    }

    fn judge(
        &mut self,
        target: usize,
        (_, fixes): Self::Candidate,
        checked: Checked,
    ) -> Result<Decision<Self::Candidate>> {
        let may_fix = fixes < MOST_FIXES_IN_A_ROW && self.work.plan.job.checking.rounds > 0;
        let fixed = if may_fix { mechanical_fixes(self.work.project, &checked) } else { Vec::new() };
        let goal = self.states[target].goal;
        if self.work.record(goal, checked)? {
            self.verified += 1;
            self.settle();
        } else if self.work.goals[goal].attempts.iter().filter(|attempt| attempt.hung()).count() >= MOST_HANGS {
            self.give_up(target)?;
        } else {
            return Ok(Decision::GoOn(self.unseen(target, fixed, fixes + 1)));
        }
        Ok(Decision::Done)
    }

    fn gains(&self) -> usize {
        self.verified
    }

    fn give_up(&mut self, target: usize) -> Result<()> {
        self.settle();
        let state = std::mem::take(&mut self.states[target]);
        let attempts = self.work.goals[state.goal].attempts.iter();
        let own: Vec<_> = attempts.filter(|attempt| attempt.proposal.origin != Origin::Solver).collect();
        let reason = match own.iter().rev().max_by_key(|attempt| attempt.nearness()) {
            Some(nearest) if own.len() == 1 => nearest.code.because(format!("its test {}", nearest.fault)),
            Some(nearest) => nearest.code.because(format!("the nearest of its {} tests {}", own.len(), nearest.fault)),
            None => state.trouble.unwrap_or_else(|| {
                ReasonCode::NoTestFound.because(if state.requests == 0 { STOPPED } else { "it gave no answer" })
            }),
        };
        self.work.give_up(state.goal, Writer::Model, reason)
    }
}
