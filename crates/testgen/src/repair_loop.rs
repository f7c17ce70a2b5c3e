//! Generate, check, repair. Checking has a thread of its own, so that it overlaps with the model's work.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use exlong_base::{Budget, Result};
use exlong_completion::{Completer, Output, Request, Ticket};

/// How long a verdict or an interrupt may wait to be noticed.
const PATIENCE: Duration = Duration::from_millis(10);

/// The side of the loop that knows a language. Targets are numbered from 0.
pub trait Author {
    /// What is remembered about a request until its outputs arrive.
    type Question;
    type Candidate: Send;
    type Verdict: Send;

    /// What to ask in a round: 0 is the first try, and the rest repair. A round starts when all of the last one's
    /// candidates have been judged. Asking nothing gives the target up.
    fn ask(&mut self, target: usize, round: usize) -> Result<Vec<(Self::Question, Request)>>;

    /// The candidates in a request's outputs, best first.
    fn read(&mut self, target: usize, question: Self::Question, outputs: Vec<Output>) -> Result<Vec<Self::Candidate>>;

    fn judge(
        &mut self,
        target: usize,
        candidate: Self::Candidate,
        verdict: Self::Verdict,
    ) -> Result<Decision<Self::Candidate>>;

    /// The target's rounds are used up, or it has nothing left to ask.
    fn give_up(&mut self, _target: usize) -> Result<()> {
        Ok(())
    }
}

pub enum Decision<C> {
    /// The target's other work is cancelled.
    Done,
    /// The target goes on, and these mechanical fixes are checked too.
    GoOn(Vec<C>),
}

/// Gives every target a round before any gets the next, so that a short budget is spent on first tries.
/// Returns when no target is open or the budget is spent; `rounds` counts those after the first.
pub fn run<A: Author>(
    model: &mut dyn Completer,
    author: &mut A,
    mut check: impl FnMut(usize, &A::Candidate) -> Result<A::Verdict> + Send,
    (targets, rounds): (usize, usize),
    budget: &Budget,
) -> Result<()> {
    let closed: Vec<_> = (0..targets).map(|_| AtomicBool::new(false)).collect();
    let ((to_check, candidates), (judged, verdicts)) = (channel::<(usize, A::Candidate)>(), channel());
    std::thread::scope(|scope| {
        let closed = closed.as_slice();
        scope.spawn(move || {
            for (target, candidate) in candidates {
                let is_wanted = !closed[target].load(Ordering::Relaxed) && !budget.is_spent();
                let verdict = is_wanted.then(|| check(target, &candidate));
                if judged.send((target, candidate, verdict)).is_err() {
                    break;
                }
            }
        });
        let mut state = Loop {
            model,
            author,
            rounds,
            closed,
            waiting: (0..targets).collect(),
            next_round: vec![0; targets],
            open_work: vec![0; targets],
            unsent: VecDeque::new(),
            running: HashMap::new(),
            checking: 0,
            to_check,
        };
        let result = state.drive(&verdicts, budget);
        state.running.keys().for_each(|&ticket| state.model.cancel(ticket));
        let was_done: Vec<_> = closed.iter().map(|flag| flag.swap(true, Ordering::Relaxed)).collect();
        drop(state.to_check);
        result?;
        // A check that was under way may have succeeded.
        verdicts.into_iter().try_for_each(|(target, candidate, verdict)| match verdict {
            Some(Ok(verdict)) if !was_done[target] => state.author.judge(target, candidate, verdict).map(drop),
            _ => Ok(()),
        })
    })
}

type Judged<A> = (usize, <A as Author>::Candidate, Option<Result<<A as Author>::Verdict>>);

struct Loop<'a, A: Author> {
    model: &'a mut dyn Completer,
    author: &'a mut A,
    rounds: usize,
    closed: &'a [AtomicBool],
    /// Targets that are ready for their next round.
    waiting: VecDeque<usize>,
    next_round: Vec<usize>,
    /// By target: its requests and candidates that have no answer yet.
    open_work: Vec<usize>,
    unsent: VecDeque<(usize, A::Question, Request)>,
    running: HashMap<Ticket, (usize, A::Question)>,
    checking: usize,
    to_check: Sender<(usize, A::Candidate)>,
}

impl<A: Author> Loop<'_, A> {
    fn drive(&mut self, verdicts: &Receiver<Judged<A>>, budget: &Budget) -> Result<()> {
        let width = self.model.capabilities().concurrency.max(1);
        while !budget.is_spent() {
            let patience = if self.running.is_empty() && self.checking > 0 { PATIENCE } else { Duration::ZERO };
            if let Ok(judged) = verdicts.recv_timeout(patience) {
                self.take_verdict(judged)?;
                continue;
            }
            // The model waits when the checker falls behind.
            while self.running.len() < width && self.checking < 8 * width && self.submit_next()? {}
            match (self.running.len(), self.checking) {
                (0, 0) => break,
                (0, _) => continue,
                _ => {}
            }
            let Some((ticket, outputs)) = self.model.poll(PATIENCE)? else { continue };
            if let Some((target, question)) = self.running.remove(&ticket) {
                let candidates = self.author.read(target, question, outputs)?;
                self.replace_work(target, candidates);
            }
        }
        Ok(())
    }

    /// Whether there was anything to submit.
    fn submit_next(&mut self) -> Result<bool> {
        while self.unsent.is_empty() {
            let Some(target) = self.waiting.pop_front() else { return Ok(false) };
            let round = self.next_round[target];
            let requests = if round <= self.rounds { self.author.ask(target, round)? } else { Vec::new() };
            if requests.is_empty() {
                self.author.give_up(target)?;
            }
            (self.next_round[target], self.open_work[target]) = (round + 1, requests.len());
            self.unsent.extend(requests.into_iter().map(|(question, request)| (target, question, request)));
        }
        if let Some((target, question, request)) = self.unsent.pop_front() {
            self.running.insert(self.model.submit(request)?, (target, question));
        }
        Ok(true)
    }

    fn take_verdict(&mut self, (target, candidate, verdict): Judged<A>) -> Result<()> {
        self.checking -= 1;
        let Some(verdict) = verdict.filter(|_| !self.closed[target].load(Ordering::Relaxed)) else { return Ok(()) };
        match self.author.judge(target, candidate, verdict?)? {
            Decision::GoOn(fixes) => self.replace_work(target, fixes),
            Decision::Done => {
                self.closed[target].store(true, Ordering::Relaxed);
                self.unsent.retain(|(own, ..)| *own != target);
                for (ticket, _) in self.running.extract_if(|_, (own, _)| *own == target) {
                    self.model.cancel(ticket);
                }
            }
        }
        Ok(())
    }

    /// One piece of the target's work is over, and has led to these candidates.
    fn replace_work(&mut self, target: usize, candidates: Vec<A::Candidate>) {
        self.open_work[target] = self.open_work[target] + candidates.len() - 1;
        self.checking += candidates.len();
        for candidate in candidates {
            self.to_check.send((target, candidate)).expect("the checking thread outlives the loop");
        }
        if self.open_work[target] == 0 {
            self.waiting.push_back(target);
        }
    }
}
