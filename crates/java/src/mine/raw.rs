//! exLong's raw sets, such as rq1-eval, rq2 and netest-diversity: a file for each field, with a line for each example.

use std::path::{Path, PathBuf};

use exlong_base::text::{decode, read_at_most};
use exlong_base::{Error, Result};
use exlong_completion::dataset::{Frame, Row, Target, TargetKind, TestClass, Trace, id_of};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Mined, Prompting};
use crate::Framework;
use crate::analysis::testing::bare_class;
use crate::generate::prompt::{Content, SourceFrame};

const MOST_COLUMN_BYTES: u64 = 2 << 30;
const REQUIRED: [&str; 6] = ["id", "project", "mut_key", "mut", "etype", "e_stack_trace"];
const OPTIONAL: [&str; 6] = ["condition", "test_e", "test_e_key", "test_ne", "test_context", "test_method"];

#[derive(Deserialize)]
struct Raw {
    project: String,
    /// `demo.Counting#factorial#(I)J`
    mut_key: String,
    #[serde(rename = "mut")]
    source: String,
    etype: String,
    /// The machine view has a list of stacks, and as many conditions and contexts.
    e_stack_trace: Option<OneOrMore<Vec<(Method, i64)>>>,
    condition: Option<OneOrMore<String>>,
    test_context: Option<OneOrMore<String>>,
    test_e: Option<String>,
    test_e_key: Option<String>,
    test_ne: Option<Vec<String>>,
    test_method: Option<TestMethod>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OneOrMore<T> {
    One(T),
    More(Vec<T>),
}

/// In a stack, it comes with the offset of its executed line.
#[derive(Deserialize)]
struct Method {
    method: String,
    method_node: String,
    #[serde(rename = "startLine")]
    start_line: i64,
}

#[derive(Serialize, Deserialize)]
struct TestMethod {
    cname: Option<String>,
    ccontext: Option<String>,
}

fn first<T>(field: &Option<OneOrMore<T>>) -> Option<&T> {
    match field.as_ref()? {
        OneOrMore::One(value) => Some(value),
        OneOrMore::More(values) => values.first(),
    }
}

/// The rows of a raw set as examples to score. They have no prompt.
pub(crate) fn raw_examples(folder: &Path) -> Result<Vec<Row>> {
    let row = |(id, raw): (String, Raw)| {
        let output = raw.test_e.as_ref().map(|test| format!("```java\n{test}\n```\n")).unwrap_or_default();
        raw.placed(Row { id, output, ..Row::default() })
    };
    Ok(read(folder)?.into_iter().map(row).collect())
}

/// The rows of a raw set, with prompts.
pub(super) fn import(folder: &Path, prompting: &Prompting) -> Result<Mined> {
    let mut mined = Mined::default();
    for (id, raw) in read(folder)? {
        let (related, test) = (raw.test_ne.as_deref().unwrap_or_default(), raw.test_e.as_deref().unwrap_or_default());
        match prompting.rows(&id, raw.content(prompting), related, test) {
            Ok(rows) => mined.rows.extend(rows.into_iter().map(|row| raw.placed(row))),
            Err(skip) => mined.skipped.push((id, skip)),
        }
    }
    Ok(mined)
}

fn read(folder: &Path) -> Result<Vec<(String, Raw)>> {
    let folder = located(folder)?;
    let mut records = Vec::<Map<String, Value>>::new();
    for field in REQUIRED.into_iter().chain(OPTIONAL) {
        let file = folder.join(format!("{field}.jsonl"));
        if OPTIONAL.contains(&field) && !file.exists() {
            continue;
        }
        let values = column(&file)?;
        if field == "id" {
            records.resize(values.len(), Map::new());
        } else if values.len() != records.len() {
            let (count, wanted) = (values.len(), records.len());
            return Err(Error::input(format!("{} has {count} lines, and id.jsonl has {wanted}", file.display()))
                .with_hint("unpack the set again"));
        }
        records.iter_mut().zip(values).for_each(|(record, value)| drop(record.insert(field.into(), value)));
    }
    let example = |(number, record): (usize, Map<String, Value>)| {
        let failed = || Error::input(format!("cannot use example {} of {}", number + 1, folder.display()));
        let id = id_of(&record["id"]).ok_or_else(|| failed().with_source("its id is not a string or a number"))?;
        Ok((id, Raw::deserialize(Value::Object(record)).map_err(|error| failed().with_source(error))?))
    };
    records.into_iter().enumerate().map(example).collect()
}

/// A line may be any JSON value, so a list is never taken for a list of rows.
fn column(file: &Path) -> Result<Vec<Value>> {
    let text = decode(&read_at_most(file, MOST_COLUMN_BYTES)?);
    let value = |(number, line): (usize, &str)| {
        let failed =
            |error| Error::input(format!("cannot use line {} of {}", number + 1, file.display())).with_source(error);
        match file.ends_with("test_method.jsonl") {
            // Its syntax tree is larger than all the rest, and may be nested too deeply to be held.
            true => serde_json::from_str::<Option<TestMethod>>(line).and_then(serde_json::to_value),
            false => serde_json::from_str(line),
        }
        .map_err(failed)
    };
    text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()).map(value).collect()
}

/// The folder itself, or its one folder that holds a set.
fn located(folder: &Path) -> Result<PathBuf> {
    let is_set = |folder: &PathBuf| folder.join("id.jsonl").is_file();
    let inner =
        folder.read_dir().map_err(|error| Error::io("read", folder, error))?.flatten().map(|entry| entry.path());
    match (Some(folder.to_owned()).filter(is_set), inner.filter(is_set).collect::<Vec<_>>().as_slice()) {
        (Some(own), _) => Ok(own),
        (None, [only]) => Ok(only.clone()),
        _ => Err(Error::input(format!(
            "{} is a folder, but not one of exLong's raw sets: it has no id.jsonl",
            folder.display()
        ))
        .with_hint("give a file of rows, or a folder such as rq1-eval")),
    }
}

/// `demo.Counting` and `factorial`, from a key that may spell the package with slashes.
fn class_and_method(key: &str) -> (String, String) {
    let mut parts = key.split('#');
    (parts.next().unwrap_or_default().replace('/', "."), parts.next().unwrap_or_default().to_owned())
}

/// exLong renames a test class, and marks the place of the test.
fn restored(context: &str) -> String {
    context.replace("adhoc_", "").replace("/*TEST PLACEHOLDER*/", "").replace("\r\n", "\n")
}

impl Raw {
    fn stack(&self) -> &[(Method, i64)] {
        first(&self.e_stack_trace).map_or(&[], Vec::as_slice)
    }

    fn exception(&self) -> String {
        self.etype.rsplit(['.', '$', '/']).next().unwrap_or_default().to_owned()
    }

    fn test_class(&self) -> TestClass {
        let (key_class, method) = self.test_e_key.as_deref().map(class_and_method).unzip();
        let own = self.test_method.as_ref();
        let subject = class_and_method(&self.mut_key).0.split('$').next().unwrap_or_default().to_owned();
        let class = own.and_then(|own| own.cname.clone()).or(key_class).unwrap_or(subject + "Test");
        let context = own.and_then(|own| own.ccontext.as_ref()).or(first(&self.test_context));
        let context = context.map_or_else(|| bare_class(&class, Framework::Junit4, true), |text| restored(text));
        TestClass { class: class.replace("adhoc_", ""), method: method.filter(|_| self.test_e.is_some()), context }
    }

    fn content(&self, prompting: &Prompting) -> Content {
        let ((class, method), test) = (class_and_method(&self.mut_key), self.test_class());
        let frame = |(own, offset): &(Method, i64)| SourceFrame {
            method: class_and_method(&own.method).1,
            source: own.method_node.replace("\r\n", "\n"),
            line_offset: usize::try_from(*offset).unwrap_or(0),
        };
        let line_offset = self.stack().first().map_or(0, |own| frame(own).line_offset);
        let entry = SourceFrame { method, source: self.source.replace("\r\n", "\n"), line_offset };
        Content {
            context: prompting.context,
            class,
            exception: self.exception(),
            stack: [entry].into_iter().chain(self.stack().iter().skip(1).map(frame)).collect(),
            guard: first(&self.condition).cloned().unwrap_or_default(),
            related_test: None,
            failure: None,
            test_name: test.method.filter(|_| prompting.with_name),
            test_context: first(&self.test_context).map_or(test.context, |text| restored(text)),
            bare_test_context: bare_class(&test.class, Framework::Junit4, false),
            test_class: test.class,
        }
    }

    fn placed(&self, row: Row) -> Row {
        let frame = |(own, offset): &(Method, i64)| {
            let (class, method) = class_and_method(&own.method);
            let file = class.split('$').next().unwrap_or_default().replace('.', "/") + ".java";
            Frame { class, method, file, line: u32::try_from(own.start_line.saturating_add(*offset)).unwrap_or(0) }
        };
        let (stack, (class, method)) =
            (Vec::from_iter(self.stack().iter().map(frame)), class_and_method(&self.mut_key));
        let target = stack.last().cloned().map(|Frame { file, line, .. }| Target {
            kind: TargetKind::Throw,
            id: format!("{file}:{line}"),
            file,
            line,
            exception: self.exception(),
            class,
            method: Some(method),
            signature: None,
            stack,
            guard: first(&self.condition).cloned().unwrap_or_default(),
        });
        Row {
            project_name: self.project.clone(),
            target,
            trace: Some(Trace::Real),
            test: Some(self.test_class()),
            ..row
        }
    }
}
