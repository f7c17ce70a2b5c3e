//! The main job: from a throw statement to a test for it.

use std::sync::{Arc, Mutex};

use serde::Serialize;

use crate::engine::Request;
use crate::java::{Asker, Attempt, Form, Prospect, SAMPLES_AT_ONCE, Task, Variation, promise};
use crate::model::{Model, TextStream};
use crate::{
    Context, Decoding, Engine, Event, ModelOptions, Origin, Output, Progress, Project, Query, Result, Status, Target,
};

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
pub struct Generator {
    pub(crate) engine: Engine,
    pub(crate) asker: Asker,
    progress: Progress,
}

impl std::fmt::Debug for Generator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Generator").field("engine", &self.engine).finish_non_exhaustive()
    }
}

impl Generator {
    /// Loads the model, downloading it if need be. If the options name none and the default cannot be had,
    /// this says why in a notice and loads the `small` preset.
    pub fn load(options: &ModelOptions, progress: &Progress) -> Result<Self> {
        let options = &ModelOptions { writes_java: true, ..options.clone() };
        Model::start_or_fall_back(options, progress, |model| {
            let engine = Engine::from_model(&model, options, progress)?;
            // In a scaffold a wild draw is still valid code, and variety is what finds the right values.
            let varied = Decoding { temperature: 1.0, top_p: 1.0, samples: 4 * SAMPLES_AT_ONCE, ..Decoding::default() };
            let decoding = if model.settings.scaffold { varied } else { Decoding::default() };
            let (settings, tokenizer) = (model.settings, model.tokenizer);
            let asker = Asker { settings, tokenizer, decoding, context: Context::Full };
            Ok(Self { engine, asker, progress: progress.clone() })
        })
    }

    /// The settings for later tests. They start as those that suit the model.
    pub fn decoding_mut(&mut self) -> &mut Decoding {
        &mut self.asker.decoding
    }

    /// Chooses what later prompts show.
    pub fn set_context(&mut self, context: Context) {
        self.asker.context = context;
    }

    /// Writes a test for the throw that the query picks. Nothing in the project changes.
    pub fn write(&mut self, project: &Project, query: &Query) -> Result<GeneratedTest> {
        self.write_task(project, &project.task(query)?)
    }

    pub(crate) fn write_task(&mut self, project: &Project, task: &Task) -> Result<GeneratedTest> {
        let (status, test, source, reason) = match self.most_promising(project, task)? {
            Ok(candidate) => {
                let (test, source, prospect) = (candidate.class.test, candidate.class.source, candidate.prospect);
                let doubt =
                    if prospect == Prospect::Misses { ", and its values do not seem to reach the throw" } else { "" };
                (Status::Unchecked, test, source, format!("it has not been compiled or run{doubt}"))
            }
            Err((status, reason)) => (status, String::new(), String::new(), reason),
        };
        let (target, model) = (task.target.clone(), self.engine.model_name().to_owned());
        Ok(GeneratedTest { target, status, origin: Origin::Model, model, test, source, reason: Some(reason) })
    }

    /// Judged by its literals alone.
    pub(crate) fn most_promising(&mut self, project: &Project, task: &Task) -> Result<Attempt> {
        self.asker.decoding.check()?;
        let form = match self.asker.form(project, task)? {
            Ok(form) => form,
            Err(reason) => return Ok(Err((Status::Skipped, reason))),
        };
        let mut attempts = Vec::new();
        for number in 0..self.asker.requests_per_prompt() {
            let variation = Variation { number, repeats: number, is_announced: number == 0, ..Variation::default() };
            let request = self.asker.request(project, task, &form, variation)?;
            let outputs = if matches!(form, Form::Method) { self.streamed(request)? } else { self.outputs(request)? };
            let drawn = self.asker.attempts(project, task, &form, &outputs);
            for candidate in drawn.iter().flatten() {
                let words: Vec<_> = candidate.class.test.split_whitespace().collect();
                self.progress.detail(format!("{:?}: {}", candidate.prospect, words.join(" ")));
            }
            attempts.extend(drawn);
            if attempts.iter().flatten().any(|candidate| candidate.prospect == Prospect::Reaches) {
                break;
            }
        }
        let best = attempts.into_iter().min_by_key(promise);
        Ok(best.unwrap_or_else(|| Err((Status::Broken, "the model gave no answer".into()))))
    }

    fn outputs(&mut self, request: Request) -> Result<Vec<Output>> {
        self.engine.submit_request(request)?;
        Ok(self.engine.next_result()?.map(|done| done.outputs).unwrap_or_default())
    }

    /// Shows the first sample as it is written.
    fn streamed(&mut self, mut request: Request) -> Result<Vec<Output>> {
        let text = Arc::new(Mutex::new(TextStream::default()));
        let (progress, streaming, tokenizer) = (self.progress.clone(), text.clone(), self.asker.tokenizer.clone());
        request.stream = Some(Box::new(move |sample, tokens| {
            let Ok(mut text) = streaming.lock() else { return };
            for &token in tokens.iter().filter(|_| sample == 0) {
                progress.emit(Event::Text(&text.push(tokenizer.token_bytes(token))));
            }
        }));
        let outputs = self.outputs(request)?;
        let rest = text.lock().map(|mut text| text.flush()).unwrap_or_default();
        self.progress.emit(Event::Text(&(rest + "\n")));
        Ok(outputs)
    }
}
