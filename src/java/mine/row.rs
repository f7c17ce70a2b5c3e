//! A task and its answer as a row.

use crate::dataset::{Row, TestClass, Trace, Turns};
use crate::java::prompt::{Content, SYSTEM};
use crate::java::syntax::NodeExt;
use crate::java::write::parse_method;
use crate::java::{Project, Task};
use crate::model::{Settings, Tokenizer};
use crate::{Context, Result};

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
        let project_name = self.root.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let row = self.content(task, context).row(test, settings, tokenizer)?;
        Ok(Row {
            id: format!("{project_name}/{}", task.target.id),
            project_name,
            project: self.root.to_str().map(str::to_owned),
            target: Some(task.target.clone()),
            trace: Some(Trace::Static),
            ..row
        })
    }
}

impl Content {
    /// A row with no id, project or target.
    pub(super) fn row(self, test: &str, settings: &Settings, tokenizer: Option<&Tokenizer>) -> Result<Row> {
        let class =
            TestClass { class: self.test_class.clone(), method: method_name(test), context: self.test_context.clone() };
        let turns = Turns { system: SYSTEM.into(), request: self.fit(settings, tokenizer)?.request };
        let answer = if test.is_empty() { String::new() } else { format!("```java\n{test}\n```\n") };
        let row = Row::new(String::new(), String::new(), turns, &answer, settings.prompt_format, tokenizer)?;
        Ok(Row { test: Some(class), ..row })
    }
}

fn method_name(method: &str) -> Option<String> {
    let syntax = parse_method(method).ok()?;
    let declaration = syntax.node(syntax.classes.first()?).members().pop()?;
    Some(syntax.field_text(declaration, "name").to_owned())
}
