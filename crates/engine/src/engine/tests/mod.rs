//! Helpers for the engine's tests, which run the scheduler on a fake back end and on the real CPU one.

mod determinism;
mod fake;
mod policy;
mod real;
mod replicas;

use std::collections::BTreeMap;

use exlong_base::digest::mix;
use exlong_completion::{Decoding, Finish, Ticket};

use super::job::{Backlog, Job};
use super::scheduler::Scheduler;
use super::{Request, Statistics};
use crate::backend::Backend;
use crate::model::TokenId;

type Outputs = Vec<(Vec<TokenId>, Finish)>;

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = mix(self.0, 0);
        (self.0 >> 8) as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Never the end-of-sequence token.
    fn tokens(&mut self, count: usize) -> Vec<TokenId> {
        (0..count).map(|_| 1 + self.below(fake::VOCAB - 1) as TokenId).collect()
    }
}

/// Outputs of exactly `max_new_tokens`, with no drafting.
fn fixed_length(max_new_tokens: usize, samples: usize) -> Decoding {
    let mut decoding = Decoding { max_new_tokens, samples, ignore_eos: true, ..Decoding::default() };
    decoding.techniques.drafting = false;
    decoding
}

fn backlog_of(requests: impl IntoIterator<Item = Request>) -> Backlog {
    let backlog = Backlog::default();
    backlog.add((0..).zip(requests).map(|(number, request)| Job { ticket: Ticket(number), request }).collect());
    backlog
}

/// Runs everything, and gives the outputs in the order of the requests.
fn run(backend: &mut dyn Backend, requests: impl IntoIterator<Item = Request>) -> (Vec<Outputs>, Statistics) {
    let backlog = backlog_of(requests);
    let mut scheduler = Scheduler::new(backend, &[fake::EOS]);
    while scheduler.advance(backend, &backlog).unwrap() {}
    assert!(backlog.len() == 0 && scheduler.holds_nothing());
    let by_ticket: BTreeMap<_, _> = scheduler.finished.into_iter().map(|job| (job.ticket, job.outputs)).collect();
    (by_ticket.into_values().collect(), scheduler.statistics)
}
