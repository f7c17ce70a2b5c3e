//! What the model is asked for a test, and the candidates in its answers.

use std::sync::Arc;

use exlong_base::{Event, Progress, Result};

use super::Candidate;
use crate::backend::TokenId;
use crate::engine::{Pattern, Request};
use crate::java::{MethodEnd, Project, Task};
use crate::model::{Settings, TextStream, Tokenizer};
use crate::{Context, Decoding, Finish, Output, Status};

/// Samples of a scaffold are drawn this many at a time, since the first few often do.
pub(crate) const SAMPLES_AT_ONCE: usize = 8;
/// Each further request adds this share of the temperature: a model that is sure of a wrong value only repeats it.
const WARMING: f32 = 0.75;
const MOST_WARMINGS: usize = 6;

/// A candidate, or the status and reason of its absence.
pub(crate) type Attempt = Result<Candidate, (Status, String)>;

/// How one model is asked.
pub(crate) struct Asker {
    pub settings: Settings,
    pub tokenizer: Arc<Tokenizer>,
    pub decoding: Decoding,
    pub context: Context,
}

/// What the answers to one task must look like.
#[derive(Clone)]
pub(crate) enum Form {
    Method,
    Scaffold { opening: String, pattern: Arc<Pattern> },
}

/// What sets one request for a task apart from its others.
#[derive(Clone, Copy, Default)]
pub(crate) struct Variation<'a> {
    /// Counts the task's requests.
    pub number: usize,
    /// How often this very prompt has been tried.
    pub repeats: usize,
    /// An index into the task's related tests.
    pub related: usize,
    /// A test that failed, and its diagnostic.
    pub failure: Option<(&'a str, &'a str)>,
    /// Somebody waits for this very request: what its prompt leaves out gets a notice, and a whole method is streamed.
    pub is_watched: bool,
}

impl Asker {
    /// The inner error says why this model cannot be asked.
    pub fn form(&self, project: &Project, task: &Task) -> Result<Result<Form, String>> {
        if !self.settings.scaffold {
            return Ok(Ok(Form::Method));
        }
        match project.scaffold(task, self.shows_guard()) {
            Ok(scaffold) => {
                let pattern = Pattern::new(&scaffold.pattern, self.tokenizer.clone())?;
                Ok(Ok(Form::Scaffold { opening: scaffold.opening, pattern }))
            }
            Err(reason) => Ok(Err(reason)),
        }
    }

    fn shows_guard(&self) -> bool {
        matches!(self.context, Context::Full | Context::NoStack)
    }

    /// How many different prompts a task has: one for each related test, where the prompt shows one.
    pub fn prompts(&self, task: &Task) -> usize {
        let shows_related = self.context != Context::MethodOnly && !(self.settings.scaffold && self.settings.brief);
        if shows_related { task.related.len().max(1) } else { 1 }
    }

    /// How many requests draw all the samples that the settings allow one prompt.
    pub fn requests_per_prompt(&self) -> usize {
        let is_split = self.settings.scaffold && self.decoding.temperature > 0.0;
        if is_split { self.decoding.samples.div_ceil(SAMPLES_AT_ONCE) } else { 1 }
    }

    pub fn request(&self, project: &Project, task: &Task, form: &Form, variation: Variation) -> Result<Request> {
        let mut prompt = project.varied_prompt(task, self, variation)?;
        let mut decoding = self.decoding.clone();
        decoding.temperature *= 1.0 + WARMING * variation.repeats.min(MOST_WARMINGS) as f32;
        let mut id = task.target.id.clone();
        if let Form::Scaffold { opening, .. } = form {
            prompt.push_text(opening);
            let drawn = variation.repeats % self.requests_per_prompt() * SAMPLES_AT_ONCE;
            let is_greedy = decoding.temperature == 0.0;
            decoding.samples = if is_greedy { 1 } else { SAMPLES_AT_ONCE.min(decoding.samples - drawn) };
        }
        if matches!(form, Form::Scaffold { .. }) || variation.number > 0 {
            id += &format!(" {}", variation.number * SAMPLES_AT_ONCE);
        }
        let guide = |_| match form {
            Form::Method => Box::new(MethodEnd::new(self.tokenizer.clone())) as _,
            Form::Scaffold { pattern, .. } => pattern.guide(),
        };
        let guides = (0..decoding.samples).map(guide).collect();
        let stream = (variation.is_watched && matches!(form, Form::Method)).then(|| {
            let mut shown = Shown { text: TextStream::default(), progress: project.progress.clone() };
            let tokenizer = self.tokenizer.clone();
            Box::new(move |sample: usize, tokens: &[TokenId]| {
                tokens.iter().filter(|_| sample == 0).for_each(|&token| shown.push(tokenizer.token_bytes(token)));
            }) as _
        });
        Ok(Request { guides, stream, ..Request::new(id, self.tokenizer.encode(&prompt), &decoding) })
    }

    /// One for each distinct output, the most promising first.
    pub fn attempts(&self, project: &Project, task: &Task, form: &Form, outputs: &[Output]) -> Vec<Attempt> {
        const CUT_OFF: &str = "it was cut off, so raise --max-new-tokens";
        let is_first = |&(at, output): &(usize, &Output)| outputs[..at].iter().all(|other| other.text != output.text);
        let outputs = outputs.iter().enumerate().filter(is_first).map(|(_, output)| output);
        let attempts: Vec<_> = match form {
            Form::Method => {
                let read = |output: &Output| {
                    project.candidate_from_answer(task, &output.text).map_err(|reason| match output.finish {
                        Finish::Length => format!("{reason}; {CUT_OFF}"),
                        _ => reason,
                    })
                };
                outputs.map(read).collect()
            }
            Form::Scaffold { pattern, .. } => {
                let scaffold = project.scaffold(task, self.shows_guard());
                let read = |output: &Output| {
                    scaffold.as_ref()?.candidate(&pattern.complete_text(&output.tokens).ok_or(CUT_OFF)?)
                };
                outputs.map(read).collect()
            }
        };
        let mut attempts: Vec<Attempt> =
            attempts.into_iter().map(|attempt| attempt.map_err(|reason| (Status::Broken, reason))).collect();
        attempts.sort_by_key(promise);
        attempts
    }
}

/// A sample on its way to the terminal. It ends its line however it ends.
struct Shown {
    text: TextStream,
    progress: Progress,
}

impl Shown {
    fn push(&mut self, bytes: &[u8]) {
        self.progress.emit(Event::Text(&self.text.push(bytes)));
    }
}

impl Drop for Shown {
    fn drop(&mut self) {
        self.progress.emit(Event::Text(&(self.text.flush() + "\n")));
    }
}

/// Less is better.
pub(crate) fn promise(attempt: &Attempt) -> impl Ord + use<> {
    attempt.as_ref().map(|candidate| candidate.prospect).map_err(drop)
}
