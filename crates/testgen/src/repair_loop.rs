//! Generate, check, repair. Checking has a thread of its own, so that it overlaps with the model's work.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use exlong_base::{Budget, Result};
use exlong_completion::{Completer, Output, Request, Ticket};

/// How long a verdict or an interrupt may wait to be noticed.
const POLL: Duration = Duration::from_millis(10);
/// The model has stopped gaining when it has given this many answers since its last test, and has worked since then
/// for as long as it had before, within these bounds.
const VAIN_ANSWERS: usize = 8;
const LEAST_IDLE: Duration = Duration::from_secs(30);
const MOST_IDLE: Duration = Duration::from_secs(300);

/// Tells when the model has stopped gaining. One serves all the loops of a run, and counts only the time within them.
#[derive(Debug, Default)]
pub struct Patience {
    /// No other writer would try the targets that the model passes over, so it gives up only on repairs.
    is_alone: bool,
    worked: Duration,
    /// What `worked` was at the last gain.
    gained_at: Duration,
    vain_answers: usize,
}

impl Patience {
    pub(crate) fn new(is_alone: bool) -> Self {
        Self { is_alone, ..Self::default() }
    }

    fn note(&mut self, time: Duration, has_gained: bool) {
        self.worked += time;
        if has_gained {
            (self.gained_at, self.vain_answers) = (self.worked, 0);
        }
    }

    fn allows(&self, round: usize) -> bool {
        let is_idle = self.worked - self.gained_at >= self.gained_at.clamp(LEAST_IDLE, MOST_IDLE);
        self.vain_answers < VAIN_ANSWERS || !is_idle || self.is_alone && round == 0
    }
}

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

    /// How many tests it has kept, which renews the loop's [`Patience`].
    fn gains(&self) -> usize {
        0
    }

    /// The target's rounds are used up, it has nothing left to ask, or the model has stopped gaining.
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
    (model, patience): (&mut dyn Completer, Option<&mut Patience>),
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
            patience,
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
    patience: Option<&'a mut Patience>,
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
        let (mut last, mut gains) = (Instant::now(), 0);
        while !budget.is_spent() {
            if let Some(patience) = &mut self.patience {
                patience.note(last.elapsed(), self.author.gains() > gains);
                (last, gains) = (Instant::now(), self.author.gains());
            }
            let wait = if self.running.is_empty() && self.checking > 0 { POLL } else { Duration::ZERO };
            if let Ok(judged) = verdicts.recv_timeout(wait) {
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
            let Some((ticket, outputs)) = self.model.poll(POLL)? else { continue };
            if let Some((target, question)) = self.running.remove(&ticket) {
                self.patience.iter_mut().for_each(|patience| patience.vain_answers += 1);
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
            let requests = if self.may_ask(round) { self.author.ask(target, round)? } else { Vec::new() };
            if requests.is_empty() {
                self.author.give_up(target)?;
            }
            (self.next_round[target], self.open_work[target]) = (round + 1, requests.len());
            self.unsent.extend(requests.into_iter().map(|(question, request)| (target, question, request)));
        }
        match self.unsent.pop_front() {
            Some((target, ..)) if !self.may_ask(self.next_round[target] - 1) => self.replace_work(target, Vec::new()),
            Some((target, question, request)) => {
                drop(self.running.insert(self.model.submit(request)?, (target, question)))
            }
            None => {}
        }
        Ok(true)
    }

    fn may_ask(&self, round: usize) -> bool {
        round <= self.rounds && self.patience.as_ref().is_none_or(|patience| patience.allows(round))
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

#[cfg(test)]
mod tests {
    use exlong_completion::{Capabilities, Constraint, Prompter};

    use super::*;

    /// Answers at once, with nothing.
    struct Mute(Vec<Ticket>, u64);

    impl Completer for Mute {
        fn model_name(&self) -> &str {
            "mute"
        }

        fn prompter(&self) -> Prompter {
            Prompter::chat(100)
        }

        fn capabilities(&self) -> Capabilities {
            Capabilities::default()
        }

        fn submit(&mut self, _: Request) -> Result<Ticket> {
            self.1 += 1;
            self.0.push(Ticket(self.1));
            Ok(Ticket(self.1))
        }

        fn poll(&mut self, _: Duration) -> Result<Option<(Ticket, Vec<Output>)>> {
            Ok(self.0.pop().map(|ticket| (ticket, Vec::new())))
        }

        fn cancel(&mut self, _: Ticket) {}
    }

    /// Only the first try at `lucky` gives a test.
    struct Lottery {
        lucky: usize,
        gains: usize,
        given_up: usize,
    }

    impl Author for Lottery {
        type Question = ();
        type Candidate = ();
        type Verdict = ();

        fn ask(&mut self, _: usize, _: usize) -> Result<Vec<((), Request)>> {
            let end = Constraint::Stop(|_, _| true);
            Ok(vec![((), Request::new(String::new(), Default::default(), Default::default(), end))])
        }

        fn read(&mut self, target: usize, (): (), _: Vec<Output>) -> Result<Vec<()>> {
            self.gains += usize::from(target == self.lucky);
            Ok(Vec::from_iter((target == self.lucky).then_some(())))
        }

        fn judge(&mut self, _: usize, (): (), (): ()) -> Result<Decision<()>> {
            Ok(Decision::Done)
        }

        fn gains(&self) -> usize {
            self.gains
        }

        fn give_up(&mut self, _: usize) -> Result<()> {
            self.given_up += 1;
            Ok(())
        }
    }

    #[test]
    fn a_model_that_has_stopped_gaining_is_asked_no_more_unless_a_first_try_has_no_other_writer() {
        // The seconds that it has worked, and had at its last test; then the requests for 20 targets and one repair.
        let cases = [
            (false, 30, 0, None, 8),
            (true, 30, 0, None, 20),
            (false, 30, 0, Some(3), 39),
            (false, 0, 0, None, 40),
            (false, 300, 200, None, 40),
            (false, 1300, 1000, None, 8),
        ];
        for (is_alone, worked, gained_at, lucky, requests) in cases {
            let [worked, gained_at] = [worked, gained_at].map(Duration::from_secs);
            let mut patience = Patience { is_alone, worked, gained_at, vain_answers: 0 };
            let mut author = Lottery { lucky: lucky.unwrap_or(usize::MAX), gains: 0, given_up: 0 };
            let (mut model, budget) = (Mute(Vec::new(), 0), Budget::new(None, Default::default()));
            run((&mut model, Some(&mut patience)), &mut author, |_, ()| Ok(()), (20, 1), &budget).unwrap();
            assert_eq!((model.1, author.gains + author.given_up), (requests, 20), "{patience:?}");
        }
    }
}
