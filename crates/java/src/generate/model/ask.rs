//! What the model is asked for a test, and the candidates in its answers.

use exlong_base::{Event, Progress, Result};
use exlong_completion::{Constraint, Decoding, Finish, Output, Prompt, PromptFormat, Prompter, Rendered, Request};
use exlong_testgen::{LazyModel, Status};

use super::Candidate;
use super::answer::candidate_from_answer;
use super::fixture::preface;
use crate::generate::model::scaffold::Scaffold;
use crate::generate::prompt::{Content, Task};
use crate::{Context, Project, is_method_end};

/// Samples of a scaffold are drawn this many at a time, since the first few often do.
const SAMPLES_AT_ONCE: usize = 8;
/// Each further request adds this share of the temperature: a model that is sure of a wrong value only repeats it.
const WARMING: f32 = 0.75;
const MOST_WARMINGS: usize = 6;

/// A candidate, or the status and reason of its absence.
pub(crate) type Attempt = Result<Candidate, (Status, String)>;

/// How one model is asked.
pub(crate) struct Asker {
    pub prompter: Prompter,
    pub decoding: Decoding,
    pub context: Context,
}

/// What the answers to one task must look like.
#[derive(Clone)]
pub(crate) enum Form {
    Method,
    Scaffold { opening: String, pattern: String },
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
    /// Loads the model.
    pub fn new(model: &mut LazyModel, context: Context) -> Result<Self> {
        let completer = model.get()?;
        let mut prompter = completer.prompter();
        prompter.settings.scaffold &= completer.capabilities().patterns;
        // In a scaffold a wild draw is still valid code, and variety is what finds the right values.
        let varied = Decoding { temperature: 1.0, top_p: 1.0, samples: 4 * SAMPLES_AT_ONCE, ..Decoding::default() };
        let decoding = model.decoding(if prompter.settings.scaffold { varied } else { Decoding::default() })?;
        Ok(Self { prompter, decoding, context })
    }

    /// The error says why this model cannot be asked.
    pub fn form(&self, project: &Project, task: &Task) -> Result<Form, String> {
        if !self.prompter.settings.scaffold {
            return Ok(Form::Method);
        }
        let scaffold = Scaffold::new(project, task, self.context.shows_guard())?;
        Ok(Form::Scaffold { opening: scaffold.opening, pattern: scaffold.pattern })
    }

    /// How many different prompts a task has: one for each related test, where the prompt shows one.
    pub fn prompts(&self, task: &Task) -> usize {
        let shows_related =
            self.context != Context::MethodOnly && !(self.prompter.settings.scaffold && self.prompter.settings.brief);
        if shows_related { task.related.len().max(1) } else { 1 }
    }

    /// How many requests draw all the samples that the settings allow one prompt.
    pub fn requests_per_prompt(&self) -> usize {
        let is_split = self.prompter.settings.scaffold && self.decoding.temperature > 0.0;
        if is_split { self.decoding.samples.div_ceil(SAMPLES_AT_ONCE) } else { 1 }
    }

    pub fn request(&self, project: &Project, task: &Task, form: &Form, variation: Variation) -> Result<Request> {
        let content = Content {
            related_test: task.related.get(variation.related).map(|(_, source)| source.clone()),
            failure: variation.failure.map(|(test, diagnostic)| (test.into(), diagnostic.into())),
            ..Content::of(project, task, self.context)
        };
        let mut prompt = fitted_prompt(project, task, content, &self.prompter, variation.is_watched)?;
        let mut decoding = self.decoding.clone();
        decoding.temperature *= 1.0 + WARMING * variation.repeats.min(MOST_WARMINGS) as f32;
        let mut id = task.target.id.clone();
        if let Form::Scaffold { opening, .. } = form {
            prompt.opening += opening;
            let drawn = variation.repeats % self.requests_per_prompt() * SAMPLES_AT_ONCE;
            let is_greedy = decoding.temperature == 0.0;
            decoding.samples = if is_greedy { 1 } else { SAMPLES_AT_ONCE.min(decoding.samples - drawn) };
        }
        if matches!(form, Form::Scaffold { .. }) || variation.number > 0 {
            id += &format!(" {}", variation.number * SAMPLES_AT_ONCE);
        }
        let constraint = match form {
            Form::Method => Constraint::Stop(is_method_end),
            Form::Scaffold { pattern, .. } => Constraint::Pattern(pattern.clone()),
        };
        let mut request = Request::new(id, prompt, decoding, constraint);
        if variation.is_watched && matches!(form, Form::Method) {
            let shown = Shown(project.progress.clone());
            request.stream = Some(Box::new(move |text| shown.push(text)));
        }
        Ok(request)
    }

    /// One for each distinct output, the most promising first.
    pub fn attempts(&self, project: &Project, task: &Task, form: &Form, outputs: &[Output]) -> Vec<Attempt> {
        const CUT_OFF: &str = "it was cut off, so raise --max-new-tokens";
        let is_first = |&(at, output): &(usize, &Output)| outputs[..at].iter().all(|other| other.text != output.text);
        let outputs = outputs.iter().enumerate().filter(is_first).map(|(_, output)| output);
        let attempts: Vec<_> = match form {
            Form::Method => {
                let read = |output: &Output| {
                    candidate_from_answer(project, task, &output.text).map_err(|reason| match output.finish {
                        Finish::Length => format!("{reason}; {CUT_OFF}"),
                        _ => reason,
                    })
                };
                outputs.map(read).collect()
            }
            Form::Scaffold { .. } => {
                let scaffold = Scaffold::new(project, task, self.context.shows_guard());
                let read = |output: &Output| {
                    scaffold
                        .as_ref()?
                        .candidate((output.finish == Finish::Stop).then_some(&output.text).ok_or(CUT_OFF)?)
                };
                outputs.map(read).collect()
            }
        };
        let mut attempts: Vec<Attempt> =
            attempts.into_iter().map(|attempt| attempt.map_err(|reason| (Status::Broken, reason))).collect();
        attempts.sort_by_key(rank);
        attempts
    }
}

/// An instruct model also learns the collaborators' signatures. A wording that an adapter was trained on stays as it is.
pub(crate) fn fitted_prompt(
    project: &Project,
    task: &Task,
    content: Content,
    prompter: &Prompter,
    is_watched: bool,
) -> Result<Prompt> {
    let (mut prompter, settings) = (prompter.clone(), &prompter.settings);
    let is_free = settings.prompt_format == PromptFormat::Chat && !settings.scaffold && content.context.shows_guard();
    let preface = if is_free { preface(project, task) } else { String::new() };
    let length = Rendered { text: preface.clone(), tokens: None }.length();
    prompter.settings.prompt_tokens = settings.prompt_tokens.saturating_sub(length);
    let mut prompt = content.fit(&prompter)?.announced(&project.progress, is_watched);
    prompt.turns.iter_mut().for_each(|turns| turns.request.insert_str(0, &preface));
    Ok(prompt)
}

/// A sample on its way to the terminal. It ends its line however it ends.
struct Shown(Progress);

impl Shown {
    fn push(&self, text: &str) {
        self.0.emit(Event::Text(text));
    }
}

impl Drop for Shown {
    fn drop(&mut self) {
        self.push("\n");
    }
}

/// Less is better.
pub(crate) fn rank(attempt: &Attempt) -> impl Ord + use<> {
    attempt.as_ref().map(|candidate| candidate.reachability).map_err(drop)
}
