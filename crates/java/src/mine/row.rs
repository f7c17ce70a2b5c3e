//! A task and its answer as a row.

use exlong_base::Result;
use exlong_completion::dataset::{Row, Target, TestClass, Trace};
use exlong_completion::{Prompter, Turns};

use super::Skip;
use crate::analysis::testing::bare_class;
use crate::generate::method_end::method_name;
use crate::generate::prompt::{Content, SYSTEM, Task};
use crate::{Context, Project};

/// How the prompts of a data set are written.
pub(crate) struct Prompting {
    pub context: Context,
    /// The prompt names the test.
    pub with_name: bool,
    /// The most rows for one example, each with another related test.
    pub related: usize,
    /// As many rows, but all with the first related test.
    pub same_related: bool,
    pub prompter: Prompter,
}

impl Prompting {
    /// The rows of the example `id`.
    pub(super) fn rows(&self, id: &str, content: Content, related: &[String], test: &str) -> Result<Vec<Row>, Skip> {
        let count = related.len().clamp(1, self.related);
        let row = |number: usize| {
            let related_test = related.get(if self.same_related { 0 } else { number }).cloned();
            let row = Content { related_test, ..content.clone() }.row(test, &self.prompter);
            let (id, example) = match self.related {
                1 => (id.to_owned(), None),
                _ => (format!("{id}~{}", number + 1), Some(id.to_owned())),
            };
            Ok(Row { id, example, ..row.map_err(|_| Skip::TooLong)? })
        };
        (0..count).map(row).collect()
    }
}

/// What a row says of a task beside its prompt.
#[derive(Clone)]
pub(crate) struct RowSource {
    project_name: String,
    project: Option<String>,
    target: Target,
    /// A test has no way to import its assertions into a class that does not exist yet.
    new_class: Option<String>,
}

impl RowSource {
    pub fn new(project: &Project, task: &Task) -> Self {
        let destination = &task.destination;
        let bare = || bare_class(&destination.qualified_name(), destination.style.framework, true);
        Self {
            project_name: project.name(),
            project: project.root.to_str().map(str::to_owned),
            target: task.target.clone(),
            new_class: destination.class.is_none().then(bare),
        }
    }

    pub fn apply(&self, mut row: Row, trace: Trace) -> Row {
        let Self { project_name, project, target, new_class } = self.clone();
        if let Some((test, context)) = row.test.as_mut().zip(new_class) {
            test.context = context;
        }
        Row { project_name, project, target: Some(target), trace: Some(trace), ..row }
    }
}

impl Content {
    /// A row with no id, project or target.
    pub fn row(self, test: &str, prompter: &Prompter) -> Result<Row> {
        let class =
            TestClass { class: self.test_class.clone(), method: method_name(test), context: self.test_context.clone() };
        // A row holds the whole request, so that is what has to fit.
        let mut prompter = prompter.clone();
        prompter.settings.brief = false;
        let turns = Turns { system: SYSTEM.into(), request: self.fit(&prompter)?.request };
        let answer = if test.is_empty() { String::new() } else { format!("```java\n{test}\n```\n") };
        let row = Row::new(String::new(), String::new(), turns, &answer, &prompter)?;
        Ok(Row { test: Some(class), ..row })
    }
}
