//! Generate, check, repair. Each checker has a thread of its own, so that checks overlap with the model's work.

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use exlong_base::{Budget, Result};
use exlong_completion::{Completer, Output, Request, Ticket};

use crate::jobs;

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
///
/// Targets are checked side by side. A target's own candidates are judged one at a time, in the order of its requests,
/// so that what it gets rests neither on the number of `checkers` nor on which answer comes first.
pub fn run<A: Author, C: FnMut(usize, &A::Candidate) -> Result<A::Verdict> + Send>(
    (model, patience): (&mut dyn Completer, Option<&mut Patience>),
    author: &mut A,
    checkers: impl IntoIterator<Item = C>,
    (targets, rounds): (usize, usize),
    budget: &Budget,
) -> Result<()> {
    let (judged, verdicts) = channel();
    std::thread::scope(|scope| {
        let start = |(checker, mut check): (usize, C)| {
            let (judged, (to_check, candidates)) = (judged.clone(), channel());
            jobs::spawn(scope, move || {
                for (target, candidate) in candidates {
                    let verdict = check(target, &candidate);
                    judged.send(Judged { checker, target, candidate, verdict }).ok();
                }
            });
            to_check
        };
        let checkers: Vec<_> = checkers.into_iter().enumerate().map(start).collect();
        drop(judged);
        let mut state = Loop {
            model,
            patience,
            author,
            rounds,
            targets: (0..targets).map(|_| Target::default()).collect(),
            waiting: (0..targets).collect(),
            unsent: VecDeque::new(),
            running: HashMap::new(),
            unchecked: VecDeque::new(),
            idle: (0..checkers.len()).rev().collect(),
            checkers,
        };
        let result = state.drive(&verdicts, budget);
        state.running.keys().for_each(|&ticket| state.model.cancel(ticket));
        drop(state.checkers);
        result?;
        // A check that was under way may have succeeded.
        verdicts.iter().try_for_each(|Judged { target, candidate, verdict, .. }| match verdict {
            Ok(verdict) => state.author.judge(target, candidate, verdict).map(drop),
            Err(_) => Ok(()),
        })
    })
}

struct Judged<C, V> {
    checker: usize,
    target: usize,
    candidate: C,
    verdict: Result<V>,
}

/// A question, and what the model wrote for it.
type Answered<Q> = (Q, Vec<Output>);

/// Where one target's round stands.
struct Target<A: Author> {
    next_round: usize,
    /// By the number of its request within the round, each answer that has yet to be read. `None` if it was not asked.
    answers: HashMap<usize, Option<Answered<A::Question>>>,
    /// The numbers of the requests that have yet to be read.
    unread: std::ops::Range<usize>,
    candidates: VecDeque<A::Candidate>,
    /// It waits for a checker, or has one.
    is_checking: bool,
}

impl<A: Author> Default for Target<A> {
    fn default() -> Self {
        Self { next_round: 0, answers: HashMap::new(), unread: 0..0, candidates: VecDeque::new(), is_checking: false }
    }
}

/// A request's target, and its number within the round.
type Place = (usize, usize);

struct Loop<'a, A: Author> {
    model: &'a mut dyn Completer,
    patience: Option<&'a mut Patience>,
    author: &'a mut A,
    rounds: usize,
    targets: Vec<Target<A>>,
    /// Targets that are ready for their next round.
    waiting: VecDeque<usize>,
    unsent: VecDeque<(Place, A::Question, Request)>,
    running: HashMap<Ticket, (Place, A::Question)>,
    /// The candidates that wait for a checker, each with its target.
    unchecked: VecDeque<(usize, A::Candidate)>,
    checkers: Vec<Sender<(usize, A::Candidate)>>,
    /// The last is used first, so that no checker has to warm up while a warm one is free.
    idle: Vec<usize>,
}

impl<A: Author> Loop<'_, A> {
    fn drive(&mut self, verdicts: &Receiver<Judged<A::Candidate, A::Verdict>>, budget: &Budget) -> Result<()> {
        let width = self.model.capabilities().concurrency.max(1);
        let (mut last, mut gains) = (Instant::now(), 0);
        while !budget.is_spent() {
            if let Some(patience) = &mut self.patience {
                patience.note(last.elapsed(), self.author.gains() > gains);
                (last, gains) = (Instant::now(), self.author.gains());
            }
            self.start_checks();
            let wait = if self.running.is_empty() && self.checking() > 0 { POLL } else { Duration::ZERO };
            if let Ok(judged) = verdicts.recv_timeout(wait) {
                self.take_verdict(judged)?;
                continue;
            }
            // The model waits when the checkers fall behind.
            while self.running.len() < width && self.unchecked.len() < 4 * width && self.submit_next()? {}
            match (self.running.len(), self.checking()) {
                (0, 0) => break,
                (0, _) => continue,
                _ => {}
            }
            let Some((ticket, outputs)) = self.model.poll(POLL)? else { continue };
            if let Some((place, question)) = self.running.remove(&ticket) {
                self.patience.iter_mut().for_each(|patience| patience.vain_answers += 1);
                self.take_answer(place, Some((question, outputs)))?;
            }
        }
        Ok(())
    }

    /// How many targets wait for a verdict.
    fn checking(&self) -> usize {
        self.unchecked.len() + self.checkers.len() - self.idle.len()
    }

    fn start_checks(&mut self) {
        for candidate in self.unchecked.drain(..self.unchecked.len().min(self.idle.len())) {
            let checker = self.idle.pop().expect("they were counted");
            self.checkers[checker].send(candidate).expect("a checker's thread outlives the loop");
        }
    }

    /// Whether there was anything to submit.
    fn submit_next(&mut self) -> Result<bool> {
        while self.unsent.is_empty() {
            let Some(target) = self.waiting.pop_front() else { return Ok(false) };
            let round = self.targets[target].next_round;
            let requests = if self.may_ask(round) { self.author.ask(target, round)? } else { Vec::new() };
            if requests.is_empty() {
                self.author.give_up(target)?;
            }
            (self.targets[target].next_round, self.targets[target].unread) = (round + 1, 0..requests.len());
            let numbered = requests.into_iter().enumerate();
            self.unsent.extend(numbered.map(|(number, (question, request))| ((target, number), question, request)));
        }
        match self.unsent.pop_front() {
            Some((place, ..)) if !self.may_ask(self.targets[place.0].next_round - 1) => {
                self.take_answer(place, None)?
            }
            Some((place, question, request)) => {
                drop(self.running.insert(self.model.submit(request)?, (place, question)))
            }
            None => {}
        }
        Ok(true)
    }

    fn may_ask(&self, round: usize) -> bool {
        round <= self.rounds && self.patience.as_ref().is_none_or(|patience| patience.allows(round))
    }

    fn take_answer(&mut self, (target, number): Place, answer: Option<(A::Question, Vec<Output>)>) -> Result<()> {
        self.targets[target].answers.insert(number, answer);
        if self.targets[target].is_checking { Ok(()) } else { self.advance(target) }
    }

    fn take_verdict(&mut self, judged: Judged<A::Candidate, A::Verdict>) -> Result<()> {
        let Judged { checker, target, candidate, verdict } = judged;
        self.idle.push(checker);
        self.targets[target].is_checking = false;
        match self.author.judge(target, candidate, verdict?)? {
            Decision::GoOn(fixes) => {
                self.targets[target].candidates.extend(fixes);
                self.advance(target)?;
            }
            Decision::Done => {
                self.targets[target] = Target::default();
                self.unsent.retain(|(place, ..)| place.0 != target);
                for (ticket, _) in self.running.extract_if(|_, (place, _)| place.0 == target) {
                    self.model.cancel(ticket);
                }
            }
        }
        Ok(())
    }

    /// Has the target's next candidate checked, if that has come. After the last, the target waits for its next round.
    fn advance(&mut self, index: usize) -> Result<()> {
        let target = &mut self.targets[index];
        while target.candidates.is_empty()
            && let Some(answer) = target.answers.remove(&target.unread.start)
        {
            target.unread.start += 1;
            if let Some((question, outputs)) = answer {
                target.candidates.extend(self.author.read(index, question, outputs)?);
            }
        }
        if let Some(candidate) = target.candidates.pop_front() {
            target.is_checking = true;
            self.unchecked.push_back((index, candidate));
        } else if target.unread.is_empty() {
            self.waiting.push_back(index);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use exlong_completion::{Capabilities, Constraint, Prompter};

    use super::*;

    /// Takes so many requests at a time, and answers the last first, with nothing.
    struct Mute(Vec<Ticket>, u64, usize);

    impl Completer for Mute {
        fn model_name(&self) -> &str {
            "mute"
        }

        fn prompter(&self) -> Prompter {
            Prompter::chat(100)
        }

        fn capabilities(&self) -> Capabilities {
            let mut capabilities = Capabilities::default();
            capabilities.concurrency = self.2;
            capabilities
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
            let (mut model, budget) = (Mute(Vec::new(), 0, 1), Budget::new(None, Default::default()));
            run((&mut model, Some(&mut patience)), &mut author, [|_, (): &()| Ok(())], (20, 1), &budget).unwrap();
            assert_eq!((model.1, author.gains + author.given_up), (requests, 20), "{patience:?}");
        }
    }

    /// Each target has three requests, of which the last two would give a test.
    struct FirstFit(Vec<(usize, usize)>);

    impl Author for FirstFit {
        type Question = usize;
        type Candidate = usize;
        type Verdict = bool;

        fn ask(&mut self, _: usize, _: usize) -> Result<Vec<(usize, Request)>> {
            let request =
                || Request::new(String::new(), Default::default(), Default::default(), Constraint::Stop(|_, _| true));
            Ok((0..3).map(|number| (number, request())).collect())
        }

        fn read(&mut self, _: usize, number: usize, _: Vec<Output>) -> Result<Vec<usize>> {
            Ok(vec![number])
        }

        fn judge(&mut self, target: usize, number: usize, is_good: bool) -> Result<Decision<usize>> {
            self.0.extend(is_good.then_some((target, number)));
            Ok(if is_good { Decision::Done } else { Decision::GoOn(Vec::new()) })
        }
    }

    #[test]
    fn a_hanging_check_holds_up_no_other_target_and_the_order_of_answers_changes_nothing() {
        let (release, released) = channel();
        let released = std::sync::Mutex::new(released);
        let check = |target, &number: &usize| {
            match (target, number) {
                (0, 0) => (1..4).for_each(|_| jobs::lock(&released).recv().unwrap()),
                (1.., 1) => release.send(()).unwrap(),
                _ => {}
            }
            Ok(number > 0)
        };
        let (mut author, budget) = (FirstFit(Vec::new()), Budget::new(None, Default::default()));
        run((&mut Mute(Vec::new(), 0, 12), None), &mut author, [check; 2], (4, 0), &budget).unwrap();
        author.0.sort();
        assert_eq!(author.0, [(0, 1), (1, 1), (2, 1), (3, 1)]);
    }
}
