//! The main job: from a throw statement to a test for it.

use std::path::PathBuf;
use std::time::Duration;

use exlong_base::{Budget, Progress, Result};
use serde::Serialize;

use crate::engine::Request;
use crate::java::{
    Asker, Attempt, Findings, Models, Plan, Prospect, SAMPLES_AT_ONCE, Scope, Task, Variation, no_framework, promise,
};
use crate::model::Model;
use crate::refine::{FileChange, diff};
use crate::{Checking, Context, Decoding, Engine, ModelOptions, Origin, Output, Project, Query, Status, Target};

/// The outcome for one throw statement.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GeneratedTest {
    #[serde(flatten)]
    pub target: Target,
    pub status: Status,
    pub origin: Origin,
    /// The model of the run that made it; `none` if that needed none.
    pub model: String,
    /// The test method; empty if there is none.
    pub test: String,
    /// A whole class with that method; empty if there is none.
    pub source: String,
    /// The file that it goes into, relative to the project, where tests are put into files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_file: Option<String>,
    /// Why it is not verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// Tests for the throws of a project that had none, as changes to its files. Nothing has been written yet.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Suite {
    /// One for each throw statement. A throw that already had a test is `Skipped`.
    pub tests: Vec<GeneratedTest>,
    changes: Vec<FileChange>,
    root: PathBuf,
    lacking_framework: Option<String>,
}

impl Suite {
    /// A patch for `git apply`, in the encodings of the files.
    pub fn diff(&self) -> Vec<u8> {
        diff(&self.changes, &self.root)
    }

    /// Puts the verified tests into the project. Nothing is written if one of the files has changed meanwhile,
    /// or if the build has no test framework.
    pub fn write(&self) -> Result<()> {
        if let Some(wanted) = &self.lacking_framework {
            return Err(no_framework(wanted));
        }
        FileChange::write_all(&self.changes, &self.root)
    }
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

    /// Writes a test for the throw that the query picks, and neither compiles nor runs it.
    /// Nothing in the project changes.
    pub fn write(&mut self, project: &Project, query: &Query) -> Result<GeneratedTest> {
        let mut plan = project.plan_for_one(query, Checking::default())?;
        plan.verifies = false;
        Ok(self.run(project, plan)?.results.remove(0))
    }

    /// As [`write`](Self::write), but builds a copy of the project, and checks and repairs the test until it is
    /// [`Verified`](Status::Verified). With no JDK or no build it is [`Unchecked`](Status::Unchecked).
    pub fn write_verified(&mut self, project: &Project, query: &Query, checking: &Checking) -> Result<GeneratedTest> {
        Ok(self.run(project, project.plan_for_one(query, checking.clone())?)?.results.remove(0))
    }

    /// Writes a verified test for each throw that matches the query and has none; the default query matches all.
    pub fn write_suite(&mut self, project: &Project, query: &Query, checking: &Checking) -> Result<Suite> {
        let findings = self.run(project, project.plan_for_suite(query, &Scope::default(), checking.clone())?)?;
        let Findings { results: tests, changes, lacking_framework, .. } = findings;
        Ok(Suite { tests, changes, root: project.root().into(), lacking_framework })
    }

    fn run<'p>(&mut self, project: &'p Project, mut plan: Plan) -> Result<Findings<'p>> {
        plan.seed = self.asker.decoding.seed;
        project.write_tests(&plan, self, &Budget::new(plan.checking.time_limit, Default::default()))
    }

    /// Judged by its literals alone. If it `is_watched`, its text is streamed.
    pub(crate) fn most_promising(
        &mut self,
        project: &Project,
        task: &Task,
        is_watched: bool,
        budget: &Budget,
    ) -> Result<Attempt> {
        self.asker.decoding.check()?;
        let form = match self.asker.form(project, task)? {
            Ok(form) => form,
            Err(reason) => return Ok(Err((Status::Skipped, reason))),
        };
        let mut attempts = Vec::new();
        for number in 0..self.asker.requests_per_prompt() {
            let variation =
                Variation { number, repeats: number, is_watched: is_watched && number == 0, ..Variation::default() };
            let request = self.asker.request(project, task, &form, variation)?;
            let outputs = self.outputs(request, budget)?;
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
        Ok(best.unwrap_or_else(|| Err((Status::Broken, "the time ran out before it had answered".into()))))
    }

    /// There are none if the budget ends first.
    fn outputs(&mut self, request: Request, budget: &Budget) -> Result<Vec<Output>> {
        self.engine.submit_request(request)?;
        while !budget.is_spent() {
            if let Some(done) = self.engine.next_result_within(Duration::from_millis(50))? {
                return Ok(done.outputs);
            }
        }
        self.engine.cancel_all();
        Ok(Vec::new())
    }
}

impl Models for Generator {
    fn generator(&mut self) -> Result<&mut Generator> {
        Ok(self)
    }

    fn name(&self) -> Option<&str> {
        Some(self.engine.model_name())
    }
}
