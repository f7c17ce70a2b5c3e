//! The [`Completer`]: each request is a task on a thread of the model's own.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use exlong_base::digest::Digest;
use exlong_base::{Error, Progress, Result};
use exlong_completion::{
    Capabilities, Completer, Constraint, Finish, Output, Prompt, PromptFormat, Prompter, Rendered, Reply, Request,
    Template, Ticket,
};
use tokio::task::AbortHandle;

use crate::Endpoint;
use crate::ask::{Answers, Asker, Question};
use crate::client::Client;
use crate::dialect::{Api, Dialect};
use crate::failure::Failure;
use crate::listing::Listing;

const MOST_CONCURRENCY: usize = 512;

type Outcome = (Ticket, Result<Answers, Failure>);

pub(crate) struct RemoteModel {
    name: String,
    listing: Listing,
    concurrency: usize,
    asker: Arc<Asker>,
    progress: Progress,
    runtime: Runtime,
    next_ticket: Ticket,
    running: HashMap<Ticket, AbortHandle>,
    outcomes: (Sender<Outcome>, Receiver<Outcome>),
    has_answered: bool,
}

impl RemoteModel {
    pub fn connect(endpoint: &Endpoint, api: Api, progress: &Progress) -> Result<Self> {
        let (name, concurrency) = (endpoint.model.clone(), endpoint.concurrency);
        if !(1..=MOST_CONCURRENCY).contains(&concurrency) {
            return Err(Error::input(format!(
                "the concurrency must be from 1 to {MOST_CONCURRENCY}, not {concurrency}"
            )));
        }
        let (runtime, client) = (Runtime::new()?, Client::new(endpoint, progress)?);
        let (asker, listing) = runtime.block_on(async {
            let listing = Listing::fetch(&client, &name, progress).await?;
            let dialect = Dialect::new(endpoint.context.or(listing.context));
            let asker = Asker::new(client, name.clone(), dialect, concurrency, progress.clone());
            asker.try_out(api).await.map_err(|failure| failure.into_error(endpoint.url(), &listing.names))?;
            Ok::<_, Error>((Arc::new(asker), listing))
        })?;
        Ok(Self {
            name,
            listing,
            concurrency,
            asker,
            progress: progress.clone(),
            runtime,
            next_ticket: Ticket(0),
            running: HashMap::new(),
            outcomes: channel(),
            has_answered: false,
        })
    }

    fn next(&mut self, patience: Duration) -> Option<Outcome> {
        let began = Instant::now();
        while !self.running.is_empty() {
            let outcome = self.outcomes.1.recv_timeout(patience.saturating_sub(began.elapsed())).ok()?;
            if self.running.remove(&outcome.0).is_some() {
                self.has_answered |= outcome.1.is_ok();
                return Some(outcome);
            }
        }
        None
    }

    fn error(&self, failure: Failure) -> Error {
        failure.into_error(&self.asker.client.url, &self.listing.names)
    }
}

impl Completer for RemoteModel {
    fn model_name(&self) -> &str {
        &self.name
    }

    /// The URL is no part of it, since the shards of a batch may each have a server.
    fn digest(&self) -> String {
        Digest::of_parts([&self.name, self.listing.served.as_ref().unwrap_or(&self.name)]).short_hex(32)
    }

    fn prompter(&self) -> Prompter {
        let budget = self.asker.dialect().prompt_tokens;
        Prompter { template: Some(Arc::new(Estimate { asker: self.asker.clone(), budget })), ..Prompter::chat(budget) }
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.concurrency = self.concurrency;
        capabilities
    }

    fn submit(&mut self, Request { id, prompt, decoding, constraint, stream, .. }: Request) -> Result<Ticket> {
        decoding.check()?;
        let (Constraint::Stop(rule), true) = (constraint, prompt.turns.is_none() || prompt.opening.is_empty()) else {
            return Err(Error::input("a remote model cannot follow a pattern, or go on with an answer that is begun"));
        };
        let stream = Mutex::new(stream);
        let show = Box::new(move |text: &str| {
            stream.lock().unwrap_or_else(PoisonError::into_inner).iter_mut().for_each(|show| show(text));
        });
        let (ticket, asker, outcomes) = (self.next_ticket, self.asker.clone(), self.outcomes.0.clone());
        self.next_ticket.0 += 1;
        let task = self.runtime.get().spawn(async move {
            let _ = outcomes.send((ticket, asker.answer(Question { id, prompt, decoding, rule, show }).await));
        });
        self.running.insert(ticket, task.abort_handle());
        Ok(ticket)
    }

    /// A prompt that the server does not take gives an empty output, so that its target can be asked for again.
    fn poll(&mut self, patience: Duration) -> Result<Option<(Ticket, Vec<Output>)>> {
        let Some((ticket, outcome)) = self.next(patience) else { return Ok(None) };
        self.progress.notice(match outcome {
            Ok(answers) => return Ok(Some((ticket, answers.outputs))),
            Err(Failure::TooLong { message, .. }) => {
                format!("a prompt was too long for the server's context, so later ones are shorter: {message}")
            }
            Err(Failure::Refused(message)) if self.has_answered => format!("the server refused a prompt: {message}"),
            Err(failure) => return Err(self.error(failure)),
        });
        Ok(Some((ticket, vec![Output::new(String::new(), Vec::new(), Finish::Eos)])))
    }

    fn poll_reply(&mut self, patience: Duration) -> Result<Option<(Ticket, Reply)>> {
        let Some((ticket, outcome)) = self.next(patience) else { return Ok(None) };
        let reply = match outcome {
            Ok(Answers { outputs, prompt_tokens }) => Reply::Answered { outputs, prompt_tokens },
            Err(Failure::TooLong { message, .. } | Failure::Refused(message)) => Reply::Refused(message),
            Err(failure) => return Err(self.error(failure)),
        };
        Ok(Some((ticket, reply)))
    }

    /// Hanging up is how a server is told.
    fn cancel(&mut self, ticket: Ticket) {
        self.running.remove(&ticket).iter().for_each(AbortHandle::abort);
    }
}

/// Lengths without a tokenizer. A prompter's budget is fixed, so when the server's context proves shorter, prompts
/// count as longer by that ratio.
struct Estimate {
    asker: Arc<Asker>,
    budget: usize,
}

impl Template for Estimate {
    fn render(&self, prompt: &Prompt, _: PromptFormat) -> Result<Rendered> {
        let (rendered, fitting) = (Prompter::chat(self.budget).render(prompt)?, self.asker.dialect().prompt_tokens);
        let tokens = (fitting < self.budget).then(|| rendered.length() * self.budget / fitting);
        Ok(Rendered { tokens, ..rendered })
    }

    fn count(&self, text: &str) -> usize {
        text.len().div_ceil(3)
    }
}

/// One that may be used and dropped inside the caller's own, where tokio's would panic. Dropping it ends its tasks.
struct Runtime(Option<tokio::runtime::Runtime>);

impl Runtime {
    fn new() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        Ok(Self(Some(runtime.map_err(|error| Error::environment("cannot start a thread").with_source(error))?)))
    }

    fn get(&self) -> &tokio::runtime::Runtime {
        self.0.as_ref().expect("it is taken only when dropped")
    }

    fn block_on<F: Future<Output: Send> + Send>(&self, future: F) -> F::Output {
        std::thread::scope(|scope| scope.spawn(|| self.get().block_on(future)).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    }
}
