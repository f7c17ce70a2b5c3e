//! A model, as the code that writes tests sees it: text in, text out.

use std::time::Duration;

use exlong_base::digest::Digest;
use exlong_base::{Error, Progress, Result};

use crate::{Decoding, Output, Prompt, Prompter, Reply, Ticket};

/// A model that works on several requests at once. Our engine is one, and a remote server another; a program may bring its own.
pub trait Completer: Send {
    /// The model, as results name it.
    fn model_name(&self) -> &str;

    fn prompter(&self) -> Prompter;

    fn capabilities(&self) -> Capabilities;

    /// Starts on a request, and does not wait for it.
    fn submit(&mut self, request: Request) -> Result<Ticket>;

    /// The outputs of a request that has finished: one for each sample, or fewer if it cannot draw several.
    /// `None` if none finishes within `patience`.
    fn poll(&mut self, patience: Duration) -> Result<Option<(Ticket, Vec<Output>)>>;

    /// As [`poll`](Self::poll), with what a batch records besides.
    fn poll_reply(&mut self, patience: Duration) -> Result<Option<(Ticket, Reply)>> {
        Ok(self.poll(patience)?.map(|(ticket, outputs)| (ticket, Reply::Answered { outputs, prompt_tokens: None })))
    }

    /// Tells models apart in a batch's journal.
    fn digest(&self) -> String {
        Digest::of(self.model_name()).short_hex(32)
    }

    /// Stops work on a request, which then gives no outputs.
    fn cancel(&mut self, ticket: Ticket);

    /// For each text, the natural logarithm of the probability that the answer goes on with it. `None` if it cannot tell.
    fn log_probabilities(&mut self, _prompt: &Prompt, _texts: &[&str]) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }
}

/// What a [`Completer`] can do. The default claims the least.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// It keeps to a [`Constraint::Pattern`]. If not, it is never sent one.
    pub patterns: bool,
    /// How many requests it takes to keep it busy.
    pub concurrency: usize,
}

impl Default for Capabilities {
    fn default() -> Self {
        Self { patterns: false, concurrency: 1 }
    }
}

type Stream = Box<dyn FnMut(&str) + Send>;

/// A prompt, and how to continue it.
#[non_exhaustive]
pub struct Request {
    /// With the seed, this fixes the random draws.
    pub id: String,
    pub prompt: Prompt,
    pub decoding: Decoding,
    pub constraint: Constraint,
    /// Gets the text of the first sample as it is written, from any thread.
    pub stream: Option<Stream>,
}

impl Request {
    pub fn new(id: String, prompt: Prompt, decoding: Decoding, constraint: Constraint) -> Self {
        Self { id, prompt, decoding, constraint, stream: None }
    }
}

/// Where a sample ends.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Constraint {
    /// As soon as the rule holds. Going on past that only wastes time.
    Stop(StopRule),
    /// The whole text matches this regular expression, and then finishes with [`Stop`](crate::Finish::Stop).
    Pattern(String),
}

/// Whether a sample is complete, given its text so far and the end of that which is new.
pub type StopRule = fn(text: &str, added: &str) -> bool;

/// What a model is wanted for. A preset may have an adapter for just that.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Purpose {
    /// A key of a preset's `task_adapters`.
    pub task: &'static str,
    /// Prompts name the test to write.
    pub names_test: bool,
    /// Many tests are wanted, most of which the solver will write. That does not justify a large download.
    pub is_bulk: bool,
}

/// A model that has not been loaded.
pub trait ModelSource: Send + Sync + 'static {
    /// All that decides what the model writes, apart from the bytes of its files. It finds the mistakes that take no
    /// network to find.
    fn identity(&self, purpose: Purpose) -> Result<String>;

    /// Changes when those bytes do. It asks no hub.
    fn stamp(&self, purpose: Purpose) -> String;

    /// Fetches no weights.
    fn outline(&self, purpose: Purpose, progress: &Progress) -> Result<Outline>;

    fn load(&self, purpose: Purpose, progress: &Progress) -> Result<Box<dyn Completer>>;

    /// The user has named no model, so a run that has the solver can do without this one.
    fn is_default(&self) -> bool {
        false
    }

    /// Then it is slow, and by default the solver goes first.
    fn runs_on_cpu(&self) -> bool {
        false
    }
}

/// Enough of a model to write its prompts.
pub struct Outline {
    pub prompter: Prompter,
    /// Why the prompter has no template, if it has none.
    pub lack: Option<Error>,
}
