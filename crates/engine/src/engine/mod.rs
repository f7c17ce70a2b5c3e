//! Turns prompts into continuations. It knows no programming language and no tensor.

mod blocks;
mod branch;
mod draft;
mod forecast;
mod guide;
mod hash;
mod job;
mod pattern;
mod reader;
mod replica;
mod runner;
mod scheduler;
mod scores;
mod speed;
mod statistics;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use exlong_base::{Error, Progress, Result};
use exlong_completion::{Decoding, Output, Settings, Ticket};

use crate::ModelOptions;
use crate::backend::{self, Description};
use crate::model::identity::model_digest;
use crate::model::{TokenId, Tokenizer};
pub use guide::{Guide, Next, Stop};
pub use job::{Request, Update};
pub use pattern::Pattern;
pub use reader::Reader;
use runner::Runner;
pub use scores::Score;
pub use speed::{Speed, Workload};
pub use statistics::Statistics;

/// Far more than any model's context holds. Tokenizing takes a hundred times the text's memory.
const MOST_PROMPT_BYTES: usize = 1 << 20;

/// Refuses what no model could take, before it is tokenized.
pub fn check_prompt(prompt: &str) -> Result<()> {
    match prompt.len() {
        0 => Err(Error::input("the prompt is empty")),
        1..=MOST_PROMPT_BYTES => Ok(()),
        bytes => Err(Error::input(format!("the prompt is too long: it has {bytes} bytes, over 1 MiB"))),
    }
}

/// The result of one prompt.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Completion {
    pub ticket: Ticket,
    /// The id that the prompt was submitted with.
    pub id: String,
    pub prompt_tokens: usize,
    /// One for each sample, in order.
    pub outputs: Vec<Output>,
}

/// A loaded model that continues many prompts at once, on threads of its own.
///
/// On the CPU an output depends on the prompt, its id and the [`Decoding`] alone, whatever else is running.
pub struct Engine {
    runner: Runner,
    name: String,
    pub digest: String,
    pub settings: Settings,
    tokenizer: Arc<Tokenizer>,
}

impl Engine {
    /// Loads the model, downloading it if need be. With several GPUs and none named, each gets a replica.
    pub fn load(options: &ModelOptions, progress: &Progress) -> Result<Self> {
        Self::load_on(usize::MAX, options, progress)
    }

    /// As [`load`](Self::load), but on one card at the most.
    pub fn load_on_one_device(options: &ModelOptions, progress: &Progress) -> Result<Self> {
        Self::load_on(1, options, progress)
    }

    fn load_on(most_cards: usize, options: &ModelOptions, progress: &Progress) -> Result<Self> {
        let model = &backend::fetch_model(options, progress)?;
        let backends = backend::open_up_to(most_cards, &model.weights, &options.into(), progress)?;
        Ok(Self {
            runner: Runner::new(backends, &model.eos)?,
            name: model.name.clone(),
            digest: model_digest(model)?,
            settings: model.settings.clone(),
            tokenizer: Arc::clone(&model.tokenizer),
        })
    }

    /// The model, as results name it.
    pub fn model_name(&self) -> &str {
        &self.name
    }

    /// Starts on a prompt, which is sent as it stands: no template is applied, and control tokens written in it
    /// count as such. With the seed, `id` fixes the random draws.
    pub fn submit(&mut self, id: &str, prompt: &str, decoding: &Decoding) -> Result<Ticket> {
        self.submit_request(self.request(id, prompt, decoding)?)
    }

    /// As [`submit`](Self::submit) for each `(id, prompt)`, but faster: prompts that begin alike run together.
    /// A prompt that is refused does not stop the others.
    #[must_use = "a refused prompt gives no result, only its error here"]
    pub fn submit_all(
        &mut self,
        prompts: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
        decoding: &Decoding,
    ) -> Vec<Result<Ticket>> {
        let requests = prompts.into_iter().map(|(id, prompt)| self.request(id.as_ref(), prompt.as_ref(), decoding));
        self.submit_requests(requests.collect())
    }

    /// Waits for the next prompt to finish, in no fixed order. `None` when none is unfinished.
    /// An error means that the device failed; every unfinished prompt is lost with it.
    pub fn next_result(&mut self) -> Result<Option<Completion>> {
        self.receive(None)
    }

    /// As [`next_result`](Self::next_result), but also `None` if nothing finishes within `patience`.
    pub fn next_result_within(&mut self, patience: Duration) -> Result<Option<Completion>> {
        self.receive(Some(patience))
    }

    /// How many prompts have been neither returned nor cancelled.
    pub fn unfinished(&self) -> usize {
        self.runner.unfinished.len()
    }

    /// Stops work on a prompt, which then gives no result.
    pub fn cancel(&mut self, ticket: Ticket) {
        self.runner.cancel(ticket);
    }

    /// Cancels every unfinished prompt.
    pub fn cancel_all(&mut self) {
        self.runner.cancel_all();
    }

    pub fn statistics(&self) -> Statistics {
        self.runner.statistics()
    }

    /// The request for a raw prompt.
    pub fn request(&self, id: &str, prompt: &str, decoding: &Decoding) -> Result<Request> {
        check_prompt(prompt)?;
        Ok(Request::new(id, self.tokenizer.encode_raw(prompt), decoding))
    }

    pub fn submit_request(&mut self, request: Request) -> Result<Ticket> {
        self.submit_requests(vec![Ok(request)]).remove(0)
    }

    pub(crate) fn submit_requests(&mut self, requests: Vec<Result<Request>>) -> Vec<Result<Ticket>> {
        self.runner.submit(requests)
    }

    /// Of each sequence after its first `given` tokens, which all have in common and which are read once.
    pub(crate) fn log_probabilities(&self, sequences: Vec<Vec<TokenId>>, given: usize) -> Result<Vec<f64>> {
        self.runner.log_probabilities(sequences, given)
    }

    pub fn tokenizer(&self) -> &Arc<Tokenizer> {
        &self.tokenizer
    }

    /// What is doing the work.
    pub fn description(&self) -> &Description {
        &self.runner.description
    }

    /// The most tokens in a prompt and its answer, for this model in this memory.
    pub fn context(&self) -> usize {
        self.runner.limits.context.min(scheduler::cache_tokens(&self.runner.limits))
    }

    /// How many devices hold a copy of the model.
    pub fn replicas(&self) -> usize {
        self.runner.replicas()
    }

    fn receive(&mut self, patience: Option<Duration>) -> Result<Option<Completion>> {
        let Some((id, finished)) = self.runner.next(patience)? else { return Ok(None) };
        let output = |(tokens, finish): (Vec<u32>, _)| Output::new(self.tokenizer.decode(&tokens), tokens, finish);
        Ok(Some(Completion {
            ticket: finished.ticket,
            outputs: finished.outputs.into_iter().map(output).collect(),
            id,
            prompt_tokens: finished.prompt_tokens,
        }))
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine")
            .field("model", &self.name)
            .field("unfinished", &self.unfinished())
            .finish_non_exhaustive()
    }
}
