//! Rows with exLong's full prompt, written again with less context or for another model.

use std::path::Path;

use exlong_base::{Error, Result};
use exlong_completion::dataset::{self, Row};

use super::{Mined, Prompting, Skip};
use crate::generate::method_end::{method_name, test_in_answer};
use crate::generate::prompt::Content;

/// The rows of a file, or of the folder of one of exLong's raw sets, with the prompts that are asked for.
pub(crate) fn import(source: &Path, prompting: &Prompting) -> Result<Mined> {
    if source.is_dir() {
        return super::raw::import(source, prompting);
    }
    let (rows, mut mined) = (dataset::read(source)?, Mined::default());
    if rows.is_empty() {
        return Err(Error::input(format!("{} has no rows", source.display())));
    }
    for row in rows {
        match reworded(&row, prompting) {
            Ok(row) => mined.rows.push(row),
            Err(skip) => mined.skipped.push((row.id, skip)),
        }
    }
    Ok(mined)
}

fn reworded(row: &Row, prompting: &Prompting) -> Result<Row, Skip> {
    let content = row.request().and_then(Content::of_request).ok_or(Skip::OtherWording)?;
    let fenced = row.answer().trim().strip_prefix("```java\n").and_then(|rest| rest.strip_suffix("\n```"));
    let test = fenced.map_or_else(|| test_in_answer(row.answer(), None), str::to_owned);
    let test_name = content.test_name.clone().or_else(|| method_name(&test)).filter(|_| prompting.with_name);
    let content = Content { context: prompting.context, test_name, ..content };
    let new = content.row(&test, &prompting.prompter).map_err(|_| Skip::TooLong)?;
    let Row { id, example, project_name, project, target, trace, test, .. } = row.clone();
    Ok(Row { id, example, project_name, project, target, trace, test: test.or(new.test.clone()), ..new })
}
