//! A task and its answer as a row.

use exlong_base::Result;

use crate::Context;
use crate::dataset::{Row, Skip, TestClass, Trace, Turns};
use crate::java::method_end::method_name;
use crate::java::prompt::{Content, SYSTEM};
use crate::java::testing::bare_class;
use crate::java::{Project, Task};
use crate::model::{Settings, Tokenizer};

/// How the prompts of a data set are written.
pub(crate) struct Prompting<'a> {
    pub context: Context,
    /// The prompt names the test.
    pub with_name: bool,
    /// The most rows for one example, each with another related test.
    pub related: usize,
    /// As many rows, but all with the first related test.
    pub same_related: bool,
    pub settings: &'a Settings,
    pub tokenizer: Option<&'a Tokenizer>,
}

impl Prompting<'_> {
    /// The rows of the example `id`.
    pub(super) fn rows(&self, id: &str, content: Content, related: &[String], test: &str) -> Result<Vec<Row>, Skip> {
        let count = related.len().clamp(1, self.related);
        let row = |number: usize| {
            let related_test = related.get(if self.same_related { 0 } else { number }).cloned();
            let row = Content { related_test, ..content.clone() }.row(test, self.settings, self.tokenizer);
            let (id, example) = match self.related {
                1 => (id.to_owned(), None),
                _ => (format!("{id}~{}", number + 1), Some(id.to_owned())),
            };
            Ok(Row { id, example, ..row.map_err(|_| Skip::TooLong)? })
        };
        (0..count).map(row).collect()
    }
}

impl Project {
    /// `test` is the method that answers the task, from column 0, or empty where there is none.
    pub(crate) fn dataset_row(
        &self,
        task: &Task,
        test: &str,
        context: Context,
        settings: &Settings,
        tokenizer: Option<&Tokenizer>,
    ) -> Result<Row> {
        let row = self.placed(self.content(task, context).row(test, settings, tokenizer)?, task);
        Ok(Row { id: format!("{}/{}", self.name(), task.target.id), trace: Some(Trace::Static), ..row })
    }

    /// The name of its folder.
    pub(crate) fn name(&self) -> String {
        self.root.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(super) fn placed(&self, mut row: Row, task: &Task) -> Row {
        // A test has no way to import its assertions into a class that does not exist yet.
        if let Some(test) = row.test.as_mut().filter(|_| task.destination.class.is_none()) {
            test.context = bare_class(&test.class, task.destination.style.framework, true);
        }
        let project = self.root.to_str().map(str::to_owned);
        Row { project_name: self.name(), project, target: Some(task.target.clone()), ..row }
    }
}

impl Content {
    /// A row with no id, project or target.
    pub(super) fn row(self, test: &str, settings: &Settings, tokenizer: Option<&Tokenizer>) -> Result<Row> {
        let class =
            TestClass { class: self.test_class.clone(), method: method_name(test), context: self.test_context.clone() };
        // A row holds the whole request, so that is what has to fit.
        let settings = &Settings { brief: false, ..settings.clone() };
        let turns = Turns { system: SYSTEM.into(), request: self.fit(settings, tokenizer)?.request };
        let answer = if test.is_empty() { String::new() } else { format!("```java\n{test}\n```\n") };
        let row = Row::new(String::new(), String::new(), turns, &answer, settings.prompt_format, tokenizer)?;
        Ok(Row { test: Some(class), ..row })
    }
}
