//! A prompt on its way through the engine, as token ids.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use exlong_completion::{Decoding, Finish, Ticket};

use super::guide::Guide;
use super::scores::Score;
use crate::model::TokenId;

/// What a step has added to one sample.
#[derive(Debug)]
pub struct Update<'a> {
    pub sample: usize,
    /// Empty only at the end.
    pub tokens: &'a [TokenId],
    /// One for each token, if the request asks for them.
    pub scores: Vec<Score>,
    pub finish: Option<Finish>,
}

/// Called from the engine's thread, which waits for it.
pub(crate) type TokenStream = Box<dyn FnMut(Update) + Send>;

/// A prompt, and how to continue it.
pub struct Request {
    /// With the seed, this fixes the random draws.
    pub id: String,
    pub prompt: Vec<TokenId>,
    pub decoding: Decoding,
    /// One for each sample, or none at all.
    pub guides: Vec<Box<dyn Guide>>,
    pub stream: Option<TokenStream>,
    /// The stream gets each token's [`Score`], with this many of the likeliest. No guide may then force a token.
    pub scores: Option<usize>,
}

impl Request {
    pub fn new(id: impl Into<String>, prompt: Vec<TokenId>, decoding: &Decoding) -> Self {
        Self { id: id.into(), prompt, decoding: decoding.clone(), guides: Vec::new(), stream: None, scores: None }
    }
}

/// A request that has passed the engine's checks.
pub(super) struct Job {
    pub ticket: Ticket,
    pub request: Request,
}

/// The outputs of a job, in the order of its samples.
#[derive(Debug, PartialEq)]
pub(super) struct Finished {
    pub ticket: Ticket,
    pub prompt_tokens: usize,
    pub outputs: Vec<(Vec<TokenId>, Finish)>,
}

/// The jobs that no replica has taken yet.
#[derive(Default)]
pub(super) struct Backlog(Mutex<VecDeque<Job>>);

impl Backlog {
    /// Few enough that the other replicas are not left idle.
    const MOST_NEIGHBOURS: usize = 8;

    fn jobs(&self) -> MutexGuard<'_, VecDeque<Job>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sorted prompts walk the prefix tree depth first, so each shared prefix is needed once, for a short while.
    pub fn add(&self, mut jobs: Vec<Job>) {
        if jobs.iter().all(|job| job.request.decoding.techniques.ordering) {
            jobs.sort_by(|a, b| a.request.prompt.cmp(&b.request.prompt));
        }
        self.jobs().extend(jobs);
    }

    pub fn len(&self) -> usize {
        self.jobs().len()
    }

    pub fn cancel(&self, ticket: Ticket) {
        self.jobs().retain(|job| job.ticket != ticket);
    }

    pub fn clear(&self) {
        self.jobs().clear();
    }

    /// The next job, and those after it that share half of its prompt and so belong on the same replica.
    pub fn take(&self) -> Vec<Job> {
        let mut jobs = self.jobs();
        let Some(first) = jobs.front() else { return Vec::new() };
        let half = &first.request.prompt[..first.request.prompt.len().div_ceil(2)];
        let count =
            jobs.iter().take(Self::MOST_NEIGHBOURS).take_while(|job| job.request.prompt.starts_with(half)).count();
        jobs.drain(..count).collect()
    }
}
