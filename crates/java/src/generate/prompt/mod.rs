//! The prompt for one target, within a model's token budget.

mod brief;
mod reading;
mod wording;

use exlong_base::{Error, Progress, Result};
use exlong_completion::dataset::Target;
use exlong_completion::{Prompt, Prompter, Turns};

use crate::analysis::paths::Path;
use crate::analysis::symbols::MethodId;
use crate::analysis::syntax::{NodeExt, dedented};
use crate::analysis::testing::Destination;
use crate::generate::model::fitted_prompt;
use crate::generate::model::scaffold::Scaffold;
use crate::{Context, Project, Query};
pub(crate) use wording::{Content, SYSTEM, SourceFrame};

/// A target, with what the project's tests say about a test for it.
pub(crate) struct Task {
    pub target: Target,
    pub(crate) path: Path,
    pub(crate) destination: Destination,
    pub(crate) related: Vec<(MethodId, String)>,
    pub(crate) test_name: Option<String>,
}

impl Task {
    pub(crate) fn picked(project: &Project, query: &Query) -> Result<Self> {
        project.pool.install(|| Self::new(project, project.select(query)?, query))
    }

    /// Of the query, only what it says of the test counts.
    pub(crate) fn new(project: &Project, path: Path, query: &Query) -> Result<Self> {
        let destination = project.destination(path.entry(), query)?;
        let related = project.related_tests(&path, &destination);
        let (target, test_name) = (project.target(path.throw, Some(&path)), query.test_name.clone());
        Ok(Self { target, path, destination, related, test_name })
    }
}

impl Project {
    /// The target that a query picks, and exactly what a model would be asked for it.
    pub fn prompt(&self, query: &Query, context: Context, prompter: &Prompter) -> Result<(Target, String)> {
        let (task, settings) = (Task::picked(self, query)?, &prompter.settings);
        let mut prompt = fitted_prompt(self, &task, Content::of(self, &task, context), prompter, true)?;
        if settings.scaffold && settings.brief {
            // Its guard is in the frame of the test.
            prompt.opening.extend(Scaffold::new(self, &task, context.shows_guard()).map(|scaffold| scaffold.opening));
        }
        Ok((task.target, prompter.render(&prompt)?.text))
    }
}

fn source_frame(project: &Project, method: MethodId, line: u32) -> SourceFrame {
    let (own, class) = (&project.symbols[method], project.symbols[method].class);
    let (source, first_line) = match own.span.as_ref().zip(project.symbols.file_of(class)) {
        Some((span, file)) => (dedented(&file.syntax.text, span), file.syntax.node(span).position().line),
        None if !own.null_checks.is_empty() => return generated_frame(project, method, line),
        None => (project.symbols.signature(method).replace("<init>", &project.symbols[class].name) + " {\n}", line),
    };
    SourceFrame { method: own.name.to_string(), source, line_offset: line.saturating_sub(first_line) as usize }
}

/// A method of Lombok's, with its null checks written out. `line` is that of the annotation whose check fails.
fn generated_frame(project: &Project, method: MethodId, line: u32) -> SourceFrame {
    let (symbols, own) = (&project.symbols, &project.symbols[method]);
    let exception = symbols.file_of(own.class).map_or("", |file| file.lombok.exception());
    let parameters = own.parameters.iter().map(|p| format!("{} {}", symbols.simple_name(&p.ty), p.name));
    let head = match own.is_constructor() {
        true => symbols[own.class].name.to_string(),
        false => format!("{} {}", symbols.simple_name(&own.result), own.name),
    };
    let mut source = format!("{head}({}) {{\n", parameters.collect::<Vec<_>>().join(", "));
    for name in own.null_checks.iter().map(|&(index, _)| &own.parameters[index].name) {
        source +=
            &format!("    if ({name} == null) throw new {exception}(\"{name} is marked non-null but is null\");\n");
    }
    let line_offset = own.null_checks.iter().position(|(_, at)| at.line == line).map_or(0, |index| index + 1);
    SourceFrame { method: own.name.to_string(), source: source + "}", line_offset }
}

/// A prompt within its budget.
pub(crate) struct Fitted {
    pub request: String,
    prompt: Prompt,
    tokens: usize,
    budget: usize,
    /// What had to be left out.
    dropped: Vec<&'static str>,
}

impl Fitted {
    /// The prompt. What it leaves out is said in a notice if `aloud`, and else in a detail.
    pub fn announced(self, progress: &Progress, aloud: bool) -> Prompt {
        if !self.dropped.is_empty() {
            let line = format!("to fit {} tokens, the prompt leaves out {}", self.budget, self.dropped.join("; "));
            if aloud { progress.notice(line) } else { progress.detail(line) }
        }
        progress.detail(format!("the prompt has {} tokens", self.tokens));
        self.prompt
    }
}

impl Content {
    pub(crate) fn of(project: &Project, task: &Task, context: Context) -> Self {
        // The call of a project's own check says little without that check's code.
        let helper = project.throws[task.path.throw].helper().map(|helper| {
            let inner = project.throws.iter().find(|inner| inner.methods.contains(&helper));
            (helper, inner.map_or(project.symbols[helper].line, |inner| inner.at.line))
        });
        let frames = task.path.frames.iter().copied().chain(helper);
        Self {
            context,
            class: task.target.class.clone(),
            exception: task.target.exception.clone(),
            stack: frames.map(|(method, line)| source_frame(project, method, line)).collect(),
            guard: task.target.guard.clone(),
            related_test: task.related.first().map(|(_, source)| source.clone()),
            test_name: task.test_name.clone(),
            test_class: task.destination.qualified_name(),
            test_context: task.destination.context.clone(),
            bare_test_context: task.destination.bare_context.clone(),
            failure: None,
        }
    }

    /// Drops the least useful context until the prompt fits.
    pub fn fit(mut self, prompter: &Prompter) -> Result<Fitted> {
        let settings = &prompter.settings;
        let (budget, mut dropped, mut cuts) = (settings.prompt_tokens, Vec::new(), Cut::IN_ORDER.into_iter());
        loop {
            let request = self.request();
            let prompt = match settings.scaffold && settings.brief {
                true => Prompt { turns: None, opening: self.brief() },
                false => Turns { system: SYSTEM.into(), request: request.clone() }.into(),
            };
            let tokens = prompter.render(&prompt)?.length();
            if tokens <= budget {
                dropped.dedup();
                return Ok(Fitted { request, prompt, tokens, budget, dropped });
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
