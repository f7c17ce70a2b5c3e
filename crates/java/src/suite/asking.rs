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
use crate::generate::repair::{Checked, Examiner, Proposal, mechanical_fixes};
use crate::reason::Reason;

pub(super) const TASK: &str = "asking the model";
/// A fix may uncover the next fault, but a long chain of them leads nowhere.
const MOST_FIXES_IN_A_ROW: usize = 3;
/// Where the code loops for ever on most inputs, more candidates would take the time of all the other throws.
const MOST_HANGS: usize = 2;

impl Work<'_> {
    pub fn ask_model(&mut self, model: &mut LazyModel, examiner: &mut Examiner, budget: &Budget) -> Result<()> {
        let asker = &Asker::new(model, self.plan.context)?;
        let interviews: Vec<_> =
            self.open_to(Writer::Model).into_iter().map(|goal| Interview { goal, ..Interview::default() }).collect();
        let (total, rounds) = (interviews.len(), self.plan.job.checking.rounds);
        self.show(0, total);
        let check = |_, (proposal, _): &(Proposal, usize)| examiner.check_and_polish(proposal.clone());
        let mut author = Asking { work: self, asker, interviews, settled: 0 };
        let outcome = repair_loop::run(model.get()?, &mut author, check, (total, rounds), budget);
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

struct Asking<'w, 'a> {
    work: &'w mut Work<'a>,
    asker: &'w Asker,
    interviews: Vec<Interview>,
    settled: usize,
}

/// The model's dealings with one goal.
#[derive(Default)]
struct Interview {
    goal: usize,
    requests: usize,
    seen: HashSet<Draft>,
    /// The failed tests that it has been shown.
    shown: HashSet<String>,
    /// Why it could not be asked, or why an answer was no test.
    trouble: Option<Reason>,
}

impl Asking<'_, '_> {
    fn settle(&mut self) {
        self.settled += 1;
        self.work.show(self.settled, self.interviews.len());
    }

    fn unseen(&mut self, target: usize, proposals: Vec<Proposal>, fixes: usize) -> Vec<(Proposal, usize)> {
        let seen = &mut self.interviews[target].seen;
        proposals.into_iter().filter(|proposal| seen.insert(proposal.draft.clone())).map(|own| (own, fixes)).collect()
    }
}

impl Author for Asking<'_, '_> {
    type Question = (Form, Origin);
    /// With the number of mechanical fixes that led to it.
    type Candidate = (Proposal, usize);
    type Verdict = Checked;

    fn ask(&mut self, target: usize, round: usize) -> Result<Vec<(Self::Question, Request)>> {
        let (project, asker, interview) = (self.work.project, self.asker, &mut self.interviews[target]);
        let goal = &self.work.goals[interview.goal];
        let form = match &goal.aim {
            Some(aim) => asker
                .form(project, &aim.task)
                .map(|form| (&aim.task, form))
                .map_err(|why| ReasonCode::Unsupported.because(why)),
            None => Err(ReasonCode::NoEntry.because(NO_ENTRY)),
        };
        let Ok((task, form)) = form.map_err(|reason| interview.trouble = Some(reason)) else { return Ok(Vec::new()) };

        let prompts = asker.prompts(task);
        let is_new = |attempt: &&Checked| {
            attempt.proposal.origin != Origin::Solver && !interview.shown.contains(&attempt.class.test)
        };
        let failed = goal.attempts.iter().filter(is_new).max_by_key(|attempt| attempt.nearness());
        let failure = failed.map(|failed| (&*failed.class.test, failed.diagnostic()));
        interview.shown.extend(failed.map(|failed| failed.class.test.clone()));
        if round > 0 && failure.is_none() && asker.decoding.temperature == 0.0 {
            return Ok(Vec::new());
        }
        let count = if round == 0 { prompts.max(asker.requests_per_prompt()) } else { 1 };
        let mut requests = Vec::new();
        for number in (interview.requests..).take(count) {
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
                Err(error) => interview.trouble = Some(ReasonCode::Unsupported.because(error.to_string())),
            }
        }
        interview.requests += count;
        Ok(requests)
    }

    fn read(
        &mut self,
        target: usize,
        (form, origin): Self::Question,
        outputs: Vec<Output>,
    ) -> Result<Vec<Self::Candidate>> {
        let interview = &mut self.interviews[target];
        self.work.goals[interview.goal].was_answered = true;
        let Some(aim) = &self.work.goals[interview.goal].aim else { return Ok(Vec::new()) };
        let attempts = self.asker.attempts(self.work.project, &aim.task, &form, &outputs).into_iter();
        let candidates = attempts.filter_map(|attempt| {
            attempt.map_err(|(_, why)| interview.trouble = Some(ReasonCode::NoTestFound.because(why))).ok()
        });
        let proposals =
            candidates.map(|own| Proposal { aim: aim.clone(), origin, draft: own.draft, has_fixture: own.has_fixture });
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
        let goal = self.interviews[target].goal;
        if self.work.record(goal, checked)? {
            self.settle();
        } else if self.work.goals[goal].attempts.iter().filter(|attempt| attempt.hung()).count() >= MOST_HANGS {
            self.give_up(target)?;
        } else {
            return Ok(Decision::GoOn(self.unseen(target, fixed, fixes + 1)));
        }
        Ok(Decision::Done)
    }

    fn give_up(&mut self, target: usize) -> Result<()> {
        self.settle();
        let interview = std::mem::take(&mut self.interviews[target]);
        let attempts = self.work.goals[interview.goal].attempts.iter();
        let own: Vec<_> = attempts.filter(|attempt| attempt.proposal.origin != Origin::Solver).collect();
        let reason = match own.iter().rev().max_by_key(|attempt| attempt.nearness()) {
            Some(nearest) if own.len() == 1 => nearest.code.because(format!("its test {}", nearest.fault)),
            Some(nearest) => nearest.code.because(format!("the nearest of its {} tests {}", own.len(), nearest.fault)),
            None => interview.trouble.unwrap_or_else(|| ReasonCode::NoTestFound.because("it gave no answer")),
        };
        self.work.give_up(interview.goal, Writer::Model, reason)
    }
}
