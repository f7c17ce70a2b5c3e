//! The main job: from a throw statement to a test for it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use serde::Serialize;

use crate::engine::{Pattern, Request};
use crate::java::{Candidate, MethodEnd, Prospect, Task};
use crate::model::{Model, Settings, TextStream};
use crate::{
    Context, Decoding, Engine, Event, Finish, ModelOptions, Origin, Output, Progress, Project, Query, Result, Status,
    Target,
};

/// Samples of a scaffold are drawn this many at a time, until one is seen to reach the throw.
const ROUND: usize = 8;
/// Each further round adds this share of the temperature: a model that is sure of a wrong value only repeats it.
const WARMING: f32 = 0.75;

/// The outcome for one throw statement.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GeneratedTest {
    #[serde(flatten)]
    pub target: Target,
    pub status: Status,
    pub origin: Origin,
    /// The model that made it.
    pub model: String,
    /// The test method; empty if there is none.
    pub test: String,
    /// A whole class with that method; empty if there is none.
    pub source: String,
    /// Why it is not verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A loaded model that writes exceptional-behaviour tests.
#[derive(Debug)]
pub struct Generator {
    engine: Engine,
    settings: Settings,
    progress: Progress,
    decoding: Decoding,
    context: Context,
}

/// A candidate, or the status and reason of its absence.
type Attempt = std::result::Result<Candidate, (Status, String)>;

impl Generator {
    /// Loads the model, downloading it if need be. If the options name none and the default cannot be had,
    /// this says why in a notice and loads the `small` preset.
    pub fn load(options: &ModelOptions, progress: &Progress) -> Result<Self> {
        Model::start_or_fall_back(options, progress, |model| {
            let engine = Engine::from_model(&model, options, progress)?;
            // In a scaffold a wild draw is still valid code, and variety is what finds the right values.
            let varied = Decoding { temperature: 1.0, top_p: 1.0, samples: 4 * ROUND, ..Decoding::default() };
            let decoding = if model.settings.scaffold { varied } else { Decoding::default() };
            Ok(Self { engine, settings: model.settings, progress: progress.clone(), decoding, context: Context::Full })
        })
    }

    /// The settings for later tests. They start as those that suit the model.
    pub fn decoding_mut(&mut self) -> &mut Decoding {
        &mut self.decoding
    }

    /// Chooses what later prompts show.
    pub fn set_context(&mut self, context: Context) {
        self.context = context;
    }

    /// Writes a test for the throw that the query picks. Nothing in the project changes.
    pub fn write(&mut self, project: &Project, query: &Query) -> Result<GeneratedTest> {
        self.write_task(project, &project.task(query)?)
    }

    pub(crate) fn write_task(&mut self, project: &Project, task: &Task) -> Result<GeneratedTest> {
        self.decoding.check()?;
        let attempt =
            if self.settings.scaffold { self.fill_scaffold(project, task)? } else { self.ask(project, task)? };
        let (status, test, source, reason) = match attempt {
            Ok(Candidate { test, source, prospect }) => {
                let doubt =
                    if prospect == Prospect::Misses { ", and its values do not seem to reach the throw" } else { "" };
                (Status::Unchecked, test, source, format!("it has not been compiled or run{doubt}"))
            }
            Err((status, reason)) => (status, String::new(), String::new(), reason),
        };
        let (target, model) = (task.target.clone(), self.engine.model_name().to_owned());
        Ok(GeneratedTest { target, status, origin: Origin::Model, model, test, source, reason: Some(reason) })
    }

    fn outputs(&mut self, request: Request) -> Result<Vec<Output>> {
        self.engine.submit_request(request)?;
        Ok(self.engine.next_result()?.map(|done| done.outputs).unwrap_or_default())
    }

    /// The model writes the whole method.
    fn ask(&mut self, project: &Project, task: &Task) -> Result<Attempt> {
        let tokenizer = self.engine.tokenizer().clone();
        let prompt = project.prompt(task, self.context, &self.settings, Some(&tokenizer))?;
        let mut request = Request::new(&task.target.id, tokenizer.encode(&prompt), &self.decoding);
        request.guides = (0..self.decoding.samples).map(|_| Box::new(MethodEnd::new(tokenizer.clone())) as _).collect();
        let text = Arc::new(Mutex::new(TextStream::default()));
        let (progress, streaming) = (self.progress.clone(), text.clone());
        request.stream = Some(Box::new(move |sample, tokens| {
            let Ok(mut text) = streaming.lock() else { return };
            for &token in tokens.iter().filter(|_| sample == 0) {
                progress.emit(Event::Text(&text.push(tokenizer.token_bytes(token))));
            }
        }));
        let outputs = self.outputs(request)?;
        let rest = text.lock().map(|mut text| text.flush()).unwrap_or_default();
        self.progress.emit(Event::Text(&(rest + "\n")));
        let attempts = outputs.iter().map(|output| {
            let advice =
                if output.finish == Finish::Length { "; it was cut off, so raise --max-new-tokens" } else { "" };
            project.candidate_from_answer(task, &output.text).map_err(|reason| (Status::Broken, reason + advice))
        });
        Ok(best_of(attempts))
    }

    /// We write the frame, and the model the values.
    fn fill_scaffold(&mut self, project: &Project, task: &Task) -> Result<Attempt> {
        let scaffold = match project.scaffold(task, matches!(self.context, Context::Full | Context::NoStack)) {
            Ok(scaffold) => scaffold,
            Err(reason) => return Ok(Err((Status::Skipped, reason))),
        };
        let tokenizer = self.engine.tokenizer().clone();
        let mut prompt = project.prompt(task, self.context, &self.settings, Some(&tokenizer))?;
        let prompt = tokenizer.encode(prompt.push_text(&scaffold.opening));
        let pattern = Pattern::new(&scaffold.pattern, tokenizer)?;
        let wanted = if self.decoding.temperature == 0.0 { 1 } else { self.decoding.samples };
        let (mut attempts, mut seen): (Vec<Attempt>, _) = (Vec::new(), HashSet::new());
        for drawn in (0..wanted).step_by(ROUND) {
            let temperature = self.decoding.temperature * (1.0 + WARMING * (drawn / ROUND).min(6) as f32);
            let decoding = Decoding { temperature, samples: ROUND.min(wanted - drawn), ..self.decoding.clone() };
            let mut request = Request::new(format!("{} {drawn}", task.target.id), prompt.clone(), &decoding);
            request.guides = (0..decoding.samples).map(|_| pattern.guide()).collect();
            let samples = self.outputs(request)?.into_iter().filter_map(|output| pattern.complete_text(&output.tokens));
            for sample in samples.filter(|sample| seen.insert(sample.clone())) {
                let attempt = scaffold.candidate(&sample).map_err(|reason| (Status::Broken, reason));
                if let Ok(candidate) = &attempt {
                    self.progress.detail(format!(
                        "{:?}: {}",
                        candidate.prospect,
                        sample.split_whitespace().collect::<Vec<_>>().join(" ")
                    ));
                }
                attempts.push(attempt);
            }
            if attempts.iter().flatten().any(|candidate| candidate.prospect == Prospect::Reaches) {
                break;
            }
        }
        Ok(best_of(attempts))
    }
}

/// The most promising candidate, and of those the first drawn.
fn best_of(attempts: impl IntoIterator<Item = Attempt>) -> Attempt {
    let best =
        attempts.into_iter().min_by_key(|attempt| attempt.as_ref().map(|candidate| candidate.prospect).map_err(drop));
    best.unwrap_or_else(|| Err((Status::Broken, "every sample was cut off, so raise --max-new-tokens".into())))
}
