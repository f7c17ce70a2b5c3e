//! What is asked for: the examples of a data set, each with its reference and its throw where it has them.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use exlong_base::text::{decode, read_at_most};
use exlong_base::{Error, Progress, Result};
use exlong_completion::dataset::{self, Language, Row, Target, TestClass, id_of};
use serde_json::Value;

use super::runs::{Outputs, Run, listed};
use crate::generate::method_end::test_in_answer;
use crate::mine::{View, raw_examples};

const MOST_ID_BYTES: u64 = 64 << 20;
/// The answer in exLong's rows for the machine view.
const NO_REFERENCE: &str = "None";

#[derive(Default)]
pub(super) struct Example {
    pub id: String,
    pub project_name: String,
    pub project: Option<String>,
    pub target: Option<Target>,
    pub class: Option<TestClass>,
    pub reference: Option<String>,
    /// The rows that ask for it.
    pub prompts: Vec<Prompt>,
}

pub(super) struct Prompt {
    pub id: String,
    /// Empty in a raw set, from which any number of prompts may have been made.
    pub request: String,
}

pub(crate) struct Examples {
    pub(super) all: Vec<Example>,
    /// Indices into `all`, of those that are scored.
    pub(super) chosen: Vec<usize>,
    /// Faults in the ids of the data or of the subset.
    pub(super) problems: Vec<String>,
    pub(super) view: View,
}

impl Examples {
    /// A file of rows, or the folder of one of exLong's raw sets.
    pub fn read(source: &Path) -> Result<Self> {
        let rows = if source.is_dir() { raw_examples(source)? } else { dataset::read(source)? };
        if rows.iter().any(|row| row.language != Language::Java) {
            return Err(Error::input(format!("{} has Python rows, and these metrics are Java's", source.display())));
        }
        let (mut all, mut places, mut repeated) = (Vec::<Example>::new(), HashMap::new(), Vec::new());
        for row in rows {
            let place = *places.entry(row.example().to_owned()).or_insert(all.len());
            let (example, prompt) = Example::of_row(row);
            match all.get_mut(place) {
                // exLong repeats an id for each related test, but never with another answer.
                Some(first) if (&first.reference, &first.target) != (&example.reference, &example.target) => {
                    repeated.push(example.id)
                }
                Some(first) => first.prompts.push(prompt),
                None => all.push(Example { prompts: vec![prompt], ..example }),
            }
        }
        if !repeated.is_empty() {
            return Err(Error::input(format!(
                "{} uses one id for different examples: {}",
                source.display(),
                listed(&repeated)
            ))
            .with_hint("give each example an id of its own"));
        }
        Self::new(all, source)
    }

    /// The throws that the results of test-writing commands speak of. One that needed no test is not scored.
    pub fn of_results(runs: &[Run], source: &Path, progress: &Progress) -> Result<Self> {
        let results = runs.iter().flat_map(|run| match &run.outputs {
            Outputs::Results(results) => results.as_slice(),
            _ => &[],
        });
        let needless = results.clone().filter(|result| result.was_needless());
        let needless: HashSet<_> = needless.map(|result| throw_id(&result.target)).collect();
        let mut seen = HashSet::new();
        let targets = results.map(|result| &result.target).filter(|target| seen.insert(throw_id(target)));
        let example = |target: &Target| Example {
            id: throw_id(target).to_owned(),
            project: Some(".".into()),
            target: Some(target.clone()),
            ..Example::default()
        };
        let mut examples = Self::new(targets.map(example).collect(), source)?;
        examples.chosen.retain(|&place| !needless.contains(examples.all[place].id.as_str()));
        if examples.chosen.is_empty() {
            return Err(Error::input(format!("every throw in {} had a test already", source.display()))
                .with_hint("take the results of a run before --write"));
        } else if !needless.is_empty() {
            progress.notice(format!("leaving out {} throws that had a test already", needless.len()));
        }
        Ok(examples)
    }

    fn new(all: Vec<Example>, source: &Path) -> Result<Self> {
        if all.is_empty() {
            return Err(Error::input(format!("{} has no rows", source.display())));
        }
        let view = if all.iter().any(|example| example.reference.is_some()) { View::Developer } else { View::Machine };
        Ok(Self { chosen: (0..all.len()).collect(), all, problems: Vec::new(), view })
    }

    /// The machine view scores each throw once, by all the tests written for it, and compares with no reference.
    pub fn view(&mut self, view: View) -> Result<()> {
        if (self.view, view) == (View::Machine, View::Developer) {
            return Err(Error::input("the developer view needs reference tests, and the data has none"));
        }
        self.view = view;
        Ok(())
    }

    /// Keeps the examples that a file lists: as a JSON array, or one on each line.
    pub fn keep(&mut self, file: &Path) -> Result<()> {
        let text = decode(&read_at_most(file, MOST_ID_BYTES)?);
        let unquoted =
            |line: &str| serde_json::from_str(line).ok().and_then(|id| id_of(&id)).unwrap_or(line.to_owned());
        let ids: Option<Vec<_>> = match serde_json::from_str::<Vec<Value>>(&text) {
            Ok(ids) => ids.iter().map(id_of).collect(),
            Err(error) if text.trim_start().starts_with('[') => {
                return Err(Error::input(format!("{} is not valid JSON", file.display())).with_source(error));
            }
            Err(_) => Some(text.lines().map(str::trim).filter(|line| !line.is_empty()).map(unquoted).collect()),
        };
        let ids = ids.ok_or_else(|| Error::input(format!("{} is not a list of strings or numbers", file.display())))?;
        let (places, mut chosen) = (self.places(), HashSet::new());
        let (mut seen, mut unknown, mut repeated) = (HashSet::new(), Vec::new(), Vec::new());
        for id in &ids {
            match places.get(id.as_str()) {
                _ if !seen.insert(id) => repeated.push(id.clone()),
                Some(&place) => drop(chosen.insert(place)),
                None => unknown.push(id.clone()),
            }
        }
        if chosen.is_empty() {
            return Err(Error::input(format!("no id in {} is in the data", file.display()))
                .with_hint(format!("its ids look like {}", self.all[0].id)));
        }
        for (what, ids) in [("unknown", unknown), ("repeated", repeated)].into_iter().filter(|(_, ids)| !ids.is_empty())
        {
            self.problems.push(format!("{}: {} {what}: {}", file.display(), ids.len(), ids.join(", ")));
        }
        self.chosen.retain(|place| chosen.contains(place));
        Ok(())
    }

    /// The example that each id stands for, be it its own or a prompt's.
    pub(super) fn places(&self) -> HashMap<&str, usize> {
        let ids = self.all.iter().enumerate().flat_map(|(place, example)| {
            example.prompts.iter().map(|prompt| &prompt.id).chain([&example.id]).map(move |id| (id.as_str(), place))
        });
        ids.collect()
    }

    /// What is scored as one: each unit's id, and its examples.
    pub(super) fn units(&self) -> Vec<(String, Vec<usize>)> {
        let (mut units, mut throws) = (Vec::<(String, Vec<usize>)>::new(), HashMap::new());
        for &place in &self.chosen {
            let example = &self.all[place];
            let merges = self.view == View::Machine && example.reference.is_some();
            let throw = example.target.as_ref().filter(|_| merges);
            let id =
                throw.map_or(example.id.clone(), |target| format!("{}/{}", example.project_name, throw_id(target)));
            match *throws.entry(id.clone()).or_insert(units.len()) {
                unit if unit < units.len() => units[unit].1.push(place),
                _ => units.push((id, vec![place])),
            }
        }
        units
    }
}

impl Example {
    fn of_row(row: Row) -> (Self, Prompt) {
        let name = row.test.as_ref().and_then(|class| class.method.as_deref());
        let reference =
            Some(test_in_answer(row.answer(), name)).filter(|test| !test.is_empty() && test != NO_REFERENCE);
        let prompt =
            Prompt { id: row.id.clone(), request: row.request().unwrap_or(&row.instruction).trim().to_owned() };
        let (id, Row { project_name, project, target, test: class, .. }) = (row.example().to_owned(), row);
        (Self { id, project_name, project, target, class, reference, prompts: Vec::new() }, prompt)
    }
}

/// A target's id without its entry method.
pub(super) fn throw_id(target: &Target) -> &str {
    target.id.rsplit_once('@').filter(|_| target.signature.is_some()).map_or(&target.id, |(throw, _)| throw)
}
