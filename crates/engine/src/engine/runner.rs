//! The engine below the tokenizer: requests go to whichever replica has room, and results come back as they finish.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use exlong_base::{Error, Result};
use exlong_completion::Ticket;

use super::job::{Finished, Job, Request};
use super::replica::{Command, Replica, Shared};
use super::scheduler::cache_tokens;
use super::statistics::Statistics;
use crate::backend::{Backend, Description, Limits};
use crate::model::TokenId;

pub(super) struct Runner {
    replicas: Vec<Replica>,
    shared: Arc<Shared>,
    results: Receiver<Result<Finished>>,
    /// Of the replica with the smallest cache.
    pub limits: Limits,
    pub description: Description,
    next_ticket: Ticket,
    /// Each with the id of its request.
    pub unfinished: HashMap<Ticket, String>,
    has_failed: bool,
}

impl Runner {
    pub fn new(backends: Vec<Box<dyn Backend>>, eos: &[TokenId]) -> Result<Self> {
        let smallest = backends.iter().min_by_key(|backend| cache_tokens(&backend.limits()));
        let smallest = smallest.ok_or_else(|| Error::environment("there is no device to run the model on"))?;
        let (limits, description) = (smallest.limits(), smallest.description());
        let (shared, (sender, results)) = (Arc::<Shared>::default(), channel());
        let start = |backend| Replica::start(backend, eos, Arc::clone(&shared), sender.clone());
        let replicas = backends.into_iter().map(start).collect::<Result<_>>()?;
        let (next_ticket, unfinished) = (Ticket(0), HashMap::new());
        Ok(Self { replicas, shared, results, limits, description, next_ticket, unfinished, has_failed: false })
    }

    pub fn replicas(&self) -> usize {
        self.replicas.len()
    }

    /// Gives each request a ticket, or the reason that it cannot run.
    pub fn submit(&mut self, requests: impl IntoIterator<Item = Result<Request>>) -> Vec<Result<Ticket>> {
        let mut jobs = Vec::new();
        let accept = |request: Result<Request>| {
            let (request, ticket) = (request?, self.next_ticket);
            self.check(&request)?;
            self.next_ticket.0 += 1;
            self.unfinished.insert(ticket, request.id.clone());
            jobs.push(Job { ticket, request });
            Ok(ticket)
        };
        let tickets = requests.into_iter().map(accept).collect();
        self.shared.backlog.add(jobs);
        self.tell_all(Command::Wake);
        tickets
    }

    fn check(&self, request: &Request) -> Result<()> {
        request.decoding.check()?;
        let (tokens, context, cache) = (request.prompt.len(), self.limits.context, cache_tokens(&self.limits));
        if tokens == 0 {
            Err(Error::input("the prompt is empty"))
        } else if tokens >= context {
            let message =
                format!("the prompt is too long: it has {tokens} tokens, and the model's context is {context}");
            Err(Error::input(message).with_hint("shorten it, leaving room for the answer"))
        } else if tokens > cache {
            let message = format!("the prompt is too long: it has {tokens} tokens, and there is memory for {cache}");
            Err(Error::environment(message).with_hint("free some memory, or choose a smaller --precision"))
        } else if let Some(token) = request.prompt.iter().find(|&&token| token as usize >= self.limits.vocab) {
            Err(Error::input(format!("the prompt holds token {token}, which the tokenizer has and the model lacks")))
        } else {
            Ok(())
        }
    }

    /// `None` when nothing is unfinished, or when `patience` has run out.
    pub fn next(&mut self, patience: Option<Duration>) -> Result<Option<(String, Finished)>> {
        let deadline = patience.and_then(|patience| Instant::now().checked_add(patience));
        if self.unfinished.is_empty() && !self.has_failed {
            // Jobs that were cancelled as they finished would otherwise pile up.
            if let Some(error) = self.results.try_iter().find_map(Result::err) {
                self.has_failed = true;
                return Err(error);
            }
        }
        while !self.unfinished.is_empty() {
            let received = match deadline {
                _ if self.has_failed => Err(RecvTimeoutError::Disconnected),
                Some(deadline) => self.results.recv_timeout(deadline.saturating_duration_since(Instant::now())),
                None => self.results.recv().map_err(RecvTimeoutError::from),
            };
            let error = match received {
                Ok(Ok(finished)) => match self.unfinished.remove(&finished.ticket) {
                    Some(id) => return Ok(Some((id, finished))),
                    None => continue,
                },
                Err(RecvTimeoutError::Timeout) => break,
                Ok(Err(error)) => error,
                Err(RecvTimeoutError::Disconnected) => Error::environment("the engine stopped after an earlier error"),
            };
            self.has_failed = true;
            self.cancel_all();
            return Err(error);
        }
        Ok(None)
    }

    pub fn cancel(&mut self, ticket: Ticket) {
        if self.unfinished.remove(&ticket).is_some() {
            self.shared.backlog.cancel(ticket);
            self.tell_all(Command::Cancel(ticket));
        }
    }

    pub fn cancel_all(&mut self) {
        self.unfinished.clear();
        self.shared.backlog.clear();
        self.tell_all(Command::CancelBefore(self.next_ticket));
    }

    pub fn log_probabilities(&self, sequences: Vec<Vec<TokenId>>, given: usize) -> Result<Vec<f64>> {
        sequences.iter().try_for_each(|tokens| self.check(&Request::new("", tokens.clone(), &Default::default())))?;
        let (reply, scores) = channel();
        self.replicas[0].send(Command::Score { sequences, given, reply });
        scores.recv().unwrap_or_else(|_| Err(Error::environment("the engine stopped after an earlier error")))
    }

    pub fn statistics(&self) -> Statistics {
        self.shared.statistics.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn tell_all(&self, command: Command) {
        self.replicas.iter().for_each(|replica| replica.send(command.clone()));
    }
}
