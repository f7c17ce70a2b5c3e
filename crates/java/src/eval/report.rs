//! The scores of several runs, as JSON and as tables.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use exlong_base::storage::write_atomically;
use exlong_base::{Error, Result, json_rows};
use serde::Serialize;

use super::metrics::{Aggregate, Estimate, Metric};
use super::runs::{Faults, listed};
use crate::mine::View;

const VERSION: u32 = 1;

pub(super) type Scores = BTreeMap<Metric, f64>;

#[derive(Serialize)]
pub struct ScoredSample {
    pub test: String,
    #[serde(flatten)]
    pub scores: Scores,
    /// Why it does not cover its throw, or why it was not run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Serialize)]
pub struct ScoredExample {
    version: u32,
    run: String,
    id: String,
    #[serde(flatten)]
    aggregates: BTreeMap<Aggregate, Scores>,
    samples: Vec<ScoredSample>,
}

#[derive(Serialize)]
pub struct Summary {
    version: u32,
    pub(super) run: String,
    view: View,
    examples: usize,
    #[serde(flatten)]
    pub(super) estimates: BTreeMap<Aggregate, BTreeMap<Metric, Estimate>>,
    /// This run less the first.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    difference: BTreeMap<Aggregate, BTreeMap<Metric, Estimate>>,
    faults: Faults,
}

/// The scores of each example and each run.
pub struct Report {
    /// Run by run, each in the order of the data.
    pub examples: Vec<Vec<ScoredExample>>,
    pub summaries: Vec<Summary>,
    /// What was wrong with the ids, and what could not be run.
    pub problems: Vec<String>,
    pub(super) view: View,
}

impl ScoredExample {
    pub(super) fn new(run: &str, id: &str, samples: Vec<ScoredSample>) -> Self {
        let scores = |aggregate: Aggregate| {
            let values = |metric| Vec::from_iter(samples.iter().map(|sample| sample.scores.get(&metric).copied()));
            Metric::ALL.into_iter().filter_map(|metric| Some((metric, aggregate.of(&values(metric))?))).collect()
        };
        let aggregates = Aggregate::ALL.map(|aggregate| (aggregate, scores(aggregate))).into();
        Self { version: VERSION, run: run.to_owned(), id: id.to_owned(), aggregates, samples }
    }
}

impl Report {
    pub(super) fn new(view: View, problems: Vec<String>) -> Self {
        Self { examples: Vec::new(), summaries: Vec::new(), problems, view }
    }

    pub(super) fn add(&mut self, run: &str, examples: Vec<ScoredExample>, faults: Faults, seed: u64) {
        let column = |examples: &[ScoredExample], aggregate, metric| -> Vec<_> {
            examples.iter().map(|example| example.aggregates[&aggregate].get(&metric).copied()).collect()
        };
        let table = |estimate: &dyn Fn(Aggregate, Metric) -> Option<Estimate>| {
            let row = |aggregate| Metric::ALL.into_iter().filter_map(move |m| Some((m, estimate(aggregate, m)?)));
            BTreeMap::from(Aggregate::ALL.map(|aggregate| (aggregate, row(aggregate).collect())))
        };
        let estimates = table(&|aggregate, metric| Estimate::of(&column(&examples, aggregate, metric), seed));
        let difference = self.examples.first().map_or_else(BTreeMap::new, |first| {
            table(&|a, m| Estimate::of_difference(&column(&examples, a, m), &column(first, a, m), seed))
        });
        self.problems.extend(faults.iter().map(|(kind, ids)| format!("{run}: {} {kind}: {}", ids.len(), listed(ids))));
        let (run, view) = (run.to_owned(), self.view);
        self.summaries.push(Summary {
            version: VERSION,
            run,
            view,
            examples: examples.len(),
            estimates,
            difference,
            faults,
        });
        self.examples.push(examples);
    }

    /// With one sample for each example, the four are one.
    pub(super) fn aggregates(&self) -> &'static [Aggregate] {
        let has_several = self.examples.iter().flatten().any(|example| example.samples.len() > 1);
        &Aggregate::ALL[..if has_several { 4 } else { 1 }]
    }

    pub(super) fn metrics(&self) -> Vec<Metric> {
        let has =
            |metric: &Metric| self.summaries.iter().any(|run| run.estimates[&Aggregate::Max].contains_key(metric));
        Metric::ALL.into_iter().filter(has).collect()
    }

    pub(super) fn heading(&self) -> String {
        let (view, unit) = if self.view == View::Developer { ("Developer", "examples") } else { ("Machine", "throws") };
        format!("{view} view, {} {unit}; percent, with 95% bootstrap intervals", self.examples[0].len())
    }

    /// In Markdown, with a column for each run.
    pub fn tables(&self) -> String {
        let mut text = format!("{}.\n", self.heading());
        let (first, others) = (&self.summaries[0], &self.summaries[1..]);
        for &aggregate in self.aggregates() {
            let cell = |own: &Estimate| {
                let count =
                    if own.examples == first.examples { String::new() } else { format!(" of {}", own.examples) };
                format!("{:.2} ({:.1} to {:.1}){count}", own.value, own.low, own.high)
            };
            let columns = self.summaries.iter().map(|run| (run.run.clone(), &run.estimates[&aggregate]));
            text += &self.table(aggregate.title(), columns.collect(), cell);
            if !others.is_empty() {
                let cell = |own: &Estimate| format!("{:+.2} ({:+.1} to {:+.1})", own.value, own.low, own.high);
                let columns = others.iter().map(|run| (run.run.clone(), &run.difference[&aggregate]));
                text += &self.table(&format!("{}, less {}", aggregate.title(), first.run), columns.collect(), cell);
            }
        }
        text
    }

    fn table(
        &self,
        title: &str,
        runs: Vec<(String, &BTreeMap<Metric, Estimate>)>,
        cell: impl Fn(&Estimate) -> String,
    ) -> String {
        let metrics = self.metrics();
        let labels = [title].into_iter().chain(metrics.iter().map(|metric| metric.title())).map(String::from);
        let cells = runs.into_iter().map(|(name, estimates)| {
            [name]
                .into_iter()
                .chain(metrics.iter().map(|metric| estimates.get(metric).map_or("-".into(), &cell)))
                .collect()
        });
        let mut columns: Vec<Vec<String>> = [labels.collect()].into_iter().chain(cells).collect();
        for column in &mut columns {
            column[0] = column[0].replace('|', "\\|");
            let width = column.iter().map(|text| text.chars().count()).max().unwrap_or(0);
            column.iter_mut().for_each(|text| *text = format!("{text:width$}"));
            column.insert(1, "-".repeat(width));
        }
        let line = |row: usize| columns.iter().map(|column| format!("| {} ", column[row])).collect::<String>() + "|\n";
        "\n".to_owned() + &(0..metrics.len() + 2).map(line).collect::<String>()
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        json_rows::write(&folder.join("examples.jsonl"), self.examples.iter().flatten())?;
        json_rows::write(&folder.join("summary.jsonl"), &self.summaries)?;
        let problems: String = self.problems.iter().map(|problem| format!("\n- {problem}\n")).collect();
        for (name, text) in [("table.md", self.tables() + &problems), ("plot.svg", self.plot())] {
            let path = folder.join(name);
            write_atomically(&path, |file| {
                file.write_all(text.as_bytes()).map_err(|error| Error::io("write", &path, error))
            })?;
        }
        Ok(())
    }
}
