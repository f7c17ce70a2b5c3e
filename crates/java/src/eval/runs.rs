//! What a model wrote, and which example each piece of it answers.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use exlong_base::{Error, Result, json_rows};
use exlong_completion::dataset::{Target, id_of};
use serde::Deserialize;
use serde_json::Value;

use super::examples::{Example, Examples, throw_id};
use crate::generate::method_end::test_in_answer;

/// The most ids in a message. The summary file has them all.
const MAX_LISTED: usize = 20;

pub(crate) struct Run {
    pub name: String,
    pub(super) outputs: Outputs,
}

pub(super) enum Outputs {
    /// The rows of `batch`: an id, and its texts or its error.
    Batch(Vec<(String, Result<Vec<String>, String>)>),
    /// exLong's `[id, text]`, where the text starts with the prompt. Neighbours with one id are its samples.
    Pairs(Vec<(String, String)>),
    Results(Vec<Written>),
    /// The data set's own answers.
    References,
}

/// A result of a test-writing command.
#[derive(Deserialize)]
pub(super) struct Written {
    #[serde(flatten)]
    pub target: Target,
    test: String,
    source: String,
    /// A string, so that the codes of later releases can be read.
    reason_code: Option<String>,
}

impl Written {
    /// The project had a test for its throw, so none was asked for.
    pub fn was_needless(&self) -> bool {
        self.reason_code.as_deref() == Some("already_tested")
    }
}

/// Results that were saved before they had a `reason_code` get the one that counts here.
fn with_reason_code(mut result: Value) -> Value {
    let was_tested = result["reason"].as_str().is_some_and(|reason| reason.starts_with("it already has a test"));
    if was_tested && result["reason_code"].is_null() {
        result["reason_code"] = "already_tested".into();
    }
    result
}

#[derive(Clone, Default)]
pub(super) struct Sample {
    /// The method, or the text in its place.
    pub test: String,
    /// Its whole class, where it came with one.
    pub source: Option<String>,
}

/// The ids that a run gets wrong, by what is wrong with them.
pub(super) type Faults = BTreeMap<&'static str, Vec<String>>;

impl Run {
    pub fn references() -> Self {
        Self { name: "references".into(), outputs: Outputs::References }
    }

    /// Whether a file holds the results of a test-writing command, and so names its own throws.
    pub fn holds_results(path: &Path) -> bool {
        let is_result = |row: Value| if row["status"].is_string() { Ok(()) } else { Err(String::new()) };
        path.is_file() && json_rows::read(path, is_result).is_ok_and(|rows| !rows.is_empty())
    }

    pub fn read(name: String, path: &Path) -> Result<Self> {
        let (mut batch, mut pairs, mut results) = (Vec::new(), Vec::new(), Vec::new());
        let id = |value: &Value| id_of(value).ok_or("its id is not a string or a number");
        json_rows::read(path, |row| {
            match (row.as_array().map(Vec::as_slice), row["outputs"].as_array(), row["error"].as_str()) {
                (Some([own, Value::String(text)]), ..) => pairs.push((id(own)?, text.clone())),
                (_, Some(outputs), _) => {
                    let texts =
                        outputs.iter().map(|output| output["text"].as_str().or(output.as_str()).map(String::from));
                    batch.push((id(&row["id"])?, Ok(texts.collect::<Option<_>>().ok_or("an output has no `text`")?)));
                }
                (.., Some(error)) => batch.push((id(&row["id"])?, Err(error.to_owned()))),
                _ if row["status"].is_string() => {
                    let not_java = |error| format!("it is not the result for a Java throw statement: {error}");
                    results.push(Written::deserialize(with_reason_code(row.clone())).map_err(not_java)?)
                }
                _ => return Err("it is not a row of `batch`, an [id, text] pair, or the result of a command".into()),
            }
            Ok(())
        })?;
        let outputs = match (batch.is_empty(), pairs.is_empty(), results.is_empty()) {
            (_, true, true) => Outputs::Batch(batch),
            (true, _, true) => Outputs::Pairs(pairs),
            (true, true, _) => Outputs::Results(results),
            _ => return Err(Error::input(format!("{} mixes rows of different formats", path.display()))),
        };
        Ok(Self { name, outputs })
    }

    /// The samples of each example. What is missing or has failed is an empty sample, which scores 0.
    pub(super) fn samples(&self, examples: &Examples) -> (Vec<Vec<Sample>>, Faults) {
        let mut matching = Matching { examples, samples: vec![Vec::new(); examples.all.len()], faults: Faults::new() };
        match &self.outputs {
            Outputs::Batch(rows) => {
                matching.by_prompt(rows.iter().map(|(id, texts)| (id.as_str(), texts.clone())).collect())
            }
            Outputs::Pairs(pairs) => matching.pairs(pairs),
            Outputs::Results(results) => matching.by_throw(results),
            Outputs::References => {
                for (samples, example) in matching.samples.iter_mut().zip(&examples.all) {
                    samples.extend(example.reference.clone().map(|test| Sample { test, source: None }));
                }
            }
        }
        for &place in &examples.chosen {
            if matching.samples[place].is_empty() {
                matching.fault("missing", &examples.all[place].id);
                matching.samples[place].push(Sample::default());
            }
        }
        (matching.samples, matching.faults)
    }
}

struct Matching<'a> {
    examples: &'a Examples,
    samples: Vec<Vec<Sample>>,
    faults: Faults,
}

impl Matching<'_> {
    fn fault(&mut self, kind: &'static str, id: &str) {
        self.faults.entry(kind).or_default().push(id.to_owned());
    }

    /// Each row answers one prompt. Samples keep the order of the prompts, whatever that of the rows.
    fn by_prompt(&mut self, rows: Vec<(&str, Result<Vec<String>, String>)>) {
        let (examples, mut by_id) = (self.examples, HashMap::<_, Vec<_>>::new());
        let places = examples.places();
        for (id, texts) in rows {
            match places.contains_key(id) {
                true => by_id.entry(id).or_default().push(texts),
                false => self.fault("unknown", id),
            }
        }
        for &place in &examples.chosen {
            let example = &examples.all[place];
            let is_answered = example.prompts.iter().any(|prompt| by_id.contains_key(prompt.id.as_str()));
            for same_id in example.prompts.chunk_by(|a, b| a.id == b.id).filter(|_| is_answered) {
                let (id, request) = (same_id[0].id.as_str(), &same_id[0].request);
                let mut rows = by_id.remove(id).unwrap_or_default();
                let wanted = if request.is_empty() { rows.len() } else { same_id.len() };
                if rows.len() != wanted {
                    self.fault(if rows.len() > wanted { "repeated" } else { "missing" }, id);
                    rows.resize(wanted, Ok(Vec::new()));
                }
                for texts in rows {
                    let texts = texts.inspect_err(|_| self.fault("failed", id)).unwrap_or_default();
                    self.samples[place].extend(texts.is_empty().then(Sample::default));
                    self.samples[place].extend(texts.iter().map(|text| Sample::of(text, example)));
                }
            }
            // Rows under the example's id, where its prompts have ids of their own.
            if by_id.remove(example.id.as_str()).is_some() {
                self.fault("unknown", &example.id);
            }
        }
    }

    /// Cuts each run of neighbours into the answers to single prompts, by the usual number of samples.
    fn pairs(&mut self, pairs: &[(String, String)]) {
        let (examples, places) = (self.examples, self.examples.places());
        let prompts = |id: &str| -> Vec<_> {
            let all = places.get(id).map_or(&[][..], |&place| &examples.all[place].prompts);
            all.iter().filter(|prompt| prompt.id == id && !prompt.request.is_empty()).collect()
        };
        let groups: Vec<_> = pairs.chunk_by(|a, b| a.0 == b.0).map(|group| (group, prompts(&group[0].0))).collect();
        let mut counts = BTreeMap::new();
        for (group, prompts) in groups.iter().filter(|(_, prompts)| !prompts.is_empty()) {
            *counts.entry(group.len().div_ceil(prompts.len())).or_insert(0) += 1;
        }
        let usual = counts.into_iter().rev().max_by_key(|&(_, count)| count).map_or(1, |(samples, _)| samples);
        let (mut rows, mut seen) = (Vec::new(), HashSet::new());
        for (group, prompts) in groups {
            let id = group[0].0.as_str();
            if !seen.insert(id) && prompts.is_empty() {
                self.fault("repeated", id);
                continue;
            }
            let answer = |(_, text): &(String, String)| {
                let after_request =
                    prompts.iter().find_map(|prompt| text.split_once(&prompt.request)).map(|(_, rest)| rest);
                let rest = after_request.unwrap_or(text);
                let is_frame = |&(before, _): &(&str, &str)| after_request.is_none() || before.trim().is_empty();
                rest.split_once("[/INST]").filter(is_frame).map_or(rest, |(_, answer)| answer).to_owned()
            };
            let size = if prompts.is_empty() { group.len() } else { usual };
            if group.len() % size != 0 && group.len() < size * prompts.len() {
                self.fault("short of samples", id);
            }
            rows.extend(group.chunks(size).map(|samples| (id, Ok(samples.iter().map(answer).collect()))));
        }
        self.by_prompt(rows);
    }

    /// A result names no row, so it answers every example on its throw.
    fn by_throw(&mut self, results: &[Written]) {
        let (examples, mut seen) = (self.examples, HashSet::new());
        for Written { target, test, source, .. } in results {
            let on = |is_same: &dyn Fn(&Target) -> bool| -> Vec<_> {
                (0..examples.all.len()).filter(|&at| examples.all[at].target.as_ref().is_some_and(is_same)).collect()
            };
            let mut places = on(&|own| throw_id(own) == throw_id(target));
            if places.is_empty() {
                // A raw set knows only the end of a file's path.
                places = on(&|own| {
                    own.signature.is_none() && own.line == target.line && Path::new(&target.file).ends_with(&own.file)
                });
            }
            if places.is_empty() {
                self.fault("unknown", &target.id);
            } else if !seen.insert(&target.id) {
                self.fault("repeated", &target.id);
            } else {
                let sample =
                    Sample { test: test.clone(), source: Some(source.clone()).filter(|text| !text.is_empty()) };
                places.into_iter().for_each(|place| self.samples[place].push(sample.clone()));
            }
        }
    }
}

impl Sample {
    fn of(answer: &str, example: &Example) -> Self {
        let name = example.class.as_ref().and_then(|class| class.method.as_deref());
        Self { test: test_in_answer(answer, name), source: None }
    }
}

pub(super) fn listed(ids: &[String]) -> String {
    let more = ids.len().checked_sub(MAX_LISTED).filter(|&more| more > 0).map(|more| format!("and {more} more"));
    ids.iter().take(MAX_LISTED).cloned().chain(more).collect::<Vec<_>>().join(", ")
}
