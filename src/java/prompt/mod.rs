//! The prompt for one target, within a model's token budget.

mod brief;
mod reading;
mod wording;

use exlong_base::{Error, Result};

use super::paths::Path;
use super::symbols::MethodId;
use super::syntax::{NodeExt, dedented};
use super::testing::Destination;
use super::{Asker, Project, Query, Target, Variation};
use crate::Context;
use crate::model::{Prompt, Settings, Tokenizer};
pub(super) use wording::{Content, SYSTEM, SourceFrame};

/// Fewer than any tokenizer needs for ordinary Java, so that an estimate errs on the long side.
const BYTES_PER_TOKEN: usize = 3;

/// A target, with what the project's tests say about a test for it.
pub(crate) struct Task {
    pub target: Target,
    pub(super) path: Path,
    pub(super) destination: Destination,
    pub(super) related: Vec<(MethodId, String)>,
    pub(super) test_name: Option<String>,
}

impl Project {
    pub(crate) fn task(&self, query: &Query) -> Result<Task> {
        self.pool.install(|| self.task_on(self.select(query)?, query))
    }

    /// Of the query, only what it says of the test counts.
    pub(super) fn task_on(&self, path: Path, query: &Query) -> Result<Task> {
        let destination = self.destination(path.entry(), query)?;
        let related = self.related_tests(&path, &destination);
        let (target, test_name) = (self.target(path.throw, Some(&path)), query.test_name.clone());
        Ok(Task { target, path, destination, related, test_name })
    }

    /// Drops the least useful context until the prompt fits, and says so. With no tokenizer, lengths are estimated.
    pub(crate) fn prompt(
        &self,
        task: &Task,
        context: Context,
        settings: &Settings,
        tokenizer: Option<&Tokenizer>,
    ) -> Result<Prompt> {
        Ok(self.announced(self.content(task, context).fit(settings, tokenizer)?, settings, true))
    }

    pub(super) fn varied_prompt(&self, task: &Task, asker: &Asker, variation: Variation) -> Result<Prompt> {
        let content = Content {
            related_test: task.related.get(variation.related).map(|(_, source)| source.clone()),
            failure: variation.failure.map(|(test, diagnostic)| (test.into(), diagnostic.into())),
            ..self.content(task, asker.context)
        };
        let fitted = content.fit(&asker.settings, Some(&asker.tokenizer))?;
        Ok(self.announced(fitted, &asker.settings, variation.is_watched))
    }

    fn announced(&self, Fitted { prompt, tokens, dropped, .. }: Fitted, settings: &Settings, aloud: bool) -> Prompt {
        if !dropped.is_empty() {
            let line =
                format!("to fit {} tokens, the prompt leaves out {}", settings.prompt_tokens, dropped.join("; "));
            if aloud { self.progress.notice(line) } else { self.progress.detail(line) }
        }
        self.progress.detail(format!("the prompt has {tokens} tokens"));
        prompt
    }

    pub(super) fn content(&self, task: &Task, context: Context) -> Content {
        Content {
            context,
            class: task.target.class.clone(),
            exception: task.target.exception.clone(),
            stack: task.path.frames.iter().map(|&(method, line)| self.source_frame(method, line)).collect(),
            guard: task.target.guard.clone(),
            related_test: task.related.first().map(|(_, source)| source.clone()),
            test_name: task.test_name.clone(),
            test_class: task.destination.qualified_name(),
            test_context: task.destination.context.clone(),
            bare_test_context: task.destination.bare_context.clone(),
            failure: None,
        }
    }

    fn source_frame(&self, method: MethodId, line: u32) -> SourceFrame {
        let (own, class) = (&self.symbols[method], self.symbols[method].class);
        let (source, first_line) = match own.span.as_ref().zip(self.symbols.file_of(class)) {
            Some((span, file)) => (dedented(&file.syntax.text, span), file.syntax.node(span).position().line),
            None => (self.symbols.signature(method).replace("<init>", &self.symbols[class].name) + " {\n}", line),
        };
        SourceFrame { method: own.name.to_string(), source, line_offset: line.saturating_sub(first_line) as usize }
    }
}

/// A prompt within its budget.
pub(super) struct Fitted {
    pub request: String,
    prompt: Prompt,
    tokens: usize,
    /// What had to be left out.
    dropped: Vec<&'static str>,
}

impl Content {
    pub fn fit(mut self, settings: &Settings, tokenizer: Option<&Tokenizer>) -> Result<Fitted> {
        let (budget, mut dropped, mut cuts) = (settings.prompt_tokens, Vec::new(), Cut::IN_ORDER.into_iter());
        loop {
            let request = self.request();
            let prompt = match settings.scaffold && settings.brief {
                true => Prompt::default().push_text(&self.brief()).clone(),
                false => settings.prompt_format.prompt(SYSTEM, &request, tokenizer)?,
            };
            let tokens = tokenizer
                .map_or(prompt.text().len().div_ceil(BYTES_PER_TOKEN), |tokenizer| tokenizer.encode(&prompt).len());
            if tokens <= budget {
                dropped.dedup();
                return Ok(Fitted { request, prompt, tokens, dropped });
            }
            let mut changes = |cut: &Cut| {
                cut.apply(&mut self);
                self.request() != request
            };
            let cut = cuts.find(&mut changes).ok_or_else(|| {
                Error::input(format!("the prompt needs {tokens} tokens at the least, and this model takes {budget}"))
                    .with_hint("break up the method's longest lines")
            })?;
            dropped.push(cut.what());
        }
    }
}

/// A way to shorten a prompt.
#[derive(Clone, Copy)]
enum Cut {
    /// One so long that it would crowd out everything else.
    LongRelatedTest,
    TestContext,
    RelatedTest,
    /// All but so many lines before the executed one, in the callees or in every method.
    Callees(usize),
    Methods(usize),
    Stack,
    Guard,
    Failure,
}

impl Cut {
    const IN_ORDER: [Self; 10] = [
        Self::LongRelatedTest,
        Self::TestContext,
        Self::Callees(20),
        Self::RelatedTest,
        Self::Methods(60),
        Self::Stack,
        Self::Methods(15),
        Self::Failure,
        Self::Guard,
        Self::Methods(0),
    ];

    fn what(self) -> &'static str {
        match self {
            Self::TestContext => "the members of the test class",
            Self::LongRelatedTest | Self::RelatedTest => "the related test",
            Self::Callees(_) | Self::Methods(_) => "lines far from the executed ones",
            Self::Stack => "the call stack",
            Self::Guard => "the guard",
            Self::Failure => "the failed test",
        }
    }

    fn apply(self, content: &mut Content) {
        match self {
            Self::LongRelatedTest => drop(content.related_test.take_if(|test| test.len() > 4000)),
            Self::TestContext => content.test_context = content.bare_test_context.clone(),
            Self::RelatedTest => content.related_test = None,
            Self::Callees(lines) => content.stack[1..].iter_mut().for_each(|frame| shorten(frame, lines)),
            Self::Methods(lines) => content.stack.iter_mut().for_each(|frame| shorten(frame, lines)),
            Self::Stack if content.context == Context::Full && content.stack.len() > 1 => {
                content.context = Context::NoStack
            }
            Self::Stack => {}
            Self::Failure => content.failure = None,
            Self::Guard => content.guard.clear(),
        }
    }
}

/// Keeps the signature, the executed line with `before` lines above and a few below, and the closing brace.
fn shorten(frame: &mut SourceFrame, before: usize) {
    let lines: Vec<_> = frame.source.split('\n').collect();
    let signature = lines.iter().position(|line| line.trim_end().ends_with('{')).unwrap_or(0).min(8);
    let near = frame.line_offset.saturating_sub(before)..=frame.line_offset + before.min(3);
    let (mut kept, mut line_offset) = (Vec::new(), 0);
    for (index, &line) in lines.iter().enumerate() {
        if index == frame.line_offset {
            line_offset = kept.len();
        }
        let line =
            if index <= signature || near.contains(&index) || index + 1 == lines.len() { line } else { "    // ..." };
        if line != "    // ..." || kept.last() != Some(&line) {
            kept.push(line);
        }
    }
    (frame.source, frame.line_offset) = (kept.join("\n"), line_offset);
}
