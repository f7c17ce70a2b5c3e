//! Offline generation from a file of prompts to a file of outputs, in a way that survives being stopped.

mod format;
mod input;
mod join;
mod journal;
mod model;
mod output;
mod record;
mod window;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use exlong_base::{Cancel, Error, Progress, Result, Shard};
use exlong_completion::{Completer, Decoding, StopRule};

use crate::Engine;
pub use format::Format;
pub use input::{Input, local_file};
pub use join::{Shards, Survey};
use journal::{BatchJournal, Done};
use model::{Local, Model, Other};
use record::{Header, Record};
use window::Window;

/// How long to wait for a row before looking whether to stop.
const PATIENCE: Duration = Duration::from_millis(100);

pub struct Options {
    pub decoding: Decoding,
    pub format: Format,
    pub shard: Shard,
    /// Its journal calls this `stop-at-method-end`.
    pub stop: Option<StopRule>,
    /// Start again, whatever the output and its journal hold.
    pub overwrite: bool,
}

/// Counts of this shard's rows.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub rows: u64,
    /// Both include the failed rows.
    pub finished: u64,
    pub from_earlier_runs: u64,
    pub failed: u64,
    /// The errors of the first few that failed.
    pub errors: Vec<String>,
}

impl Tally {
    fn count(&mut self, record: &Record) {
        self.finished += 1;
        self.failed += u64::from(record.error.is_some());
        if self.errors.len() < 10 {
            self.errors.extend(record.error.clone());
        }
    }
}

/// A run that holds the lock on its output.
pub struct Batch {
    input: Input,
    output: PathBuf,
    journal: BatchJournal,
    options: Options,
}

impl Batch {
    /// Makes every check that needs no model, since loading one can take minutes.
    pub fn claim(input: Input, output: &Path, options: Options, progress: &Progress) -> Result<Self> {
        let output = output::resolve(output)?;
        if [&output, &journal::path_beside(&output)].iter().any(|path| output::is_same_file(path, input.path())) {
            return Err(Error::input("the output would replace the input").with_hint("choose another output"));
        }
        let batch = Self { journal: BatchJournal::lock(&output, progress)?, input, output, options };
        match batch.earlier_header()? {
            Some(earlier) => batch.check(&earlier, &Header { weights: earlier.weights.clone(), ..batch.header() })?,
            None if output::holds_data(&batch.output) && !batch.options.overwrite => {
                return Err(Error::input(format!(
                    "{} exists, and has no journal to go on from",
                    batch.output.display()
                ))
                .with_hint("choose another output, or replace it with --overwrite"));
            }
            None => {}
        }
        Ok(batch)
    }

    /// Generates the rows that the journal lacks, then writes the output. `observe` is called several times a second.
    pub fn run(self, engine: &mut Engine, cancel: &Cancel, mut observe: impl FnMut(&Tally, &Engine)) -> Result<Tally> {
        let mut header = self.header();
        (header.model, header.weights) = (engine.model_name().into(), engine.digest.clone());
        header
            .settings
            .insert("device".into(), engine.description().device.to_string().replace(|c: char| !c.is_alphabetic(), ""));
        header.settings.insert("precision".into(), engine.description().precision.to_string());
        self.generate(header, Local { engine, prompts: HashMap::new() }, cancel, |tally, model| {
            observe(tally, model.engine)
        })
    }

    /// As [`run`](Self::run), with another model than our engine.
    pub fn run_with(
        self,
        completer: &mut dyn Completer,
        cancel: &Cancel,
        mut observe: impl FnMut(&Tally),
    ) -> Result<Tally> {
        let header = Header { model: completer.model_name().into(), weights: completer.digest(), ..self.header() };
        self.generate(header, Other { completer, prompts: HashMap::new() }, cancel, |tally, _| observe(tally))
    }

    fn generate<M: Model>(
        mut self,
        header: Header,
        mut model: M,
        cancel: &Cancel,
        mut observe: impl FnMut(&Tally, &M),
    ) -> Result<Tally> {
        let (mut done, mut tally) = self.resume(&header)?;
        let mut window = Window::new(self.input.rows()?, header.range(), &self.options, model.replicas());
        while tally.finished < tally.rows {
            observe(&tally, &model);
            let mut records = window.fill(&mut model, &done, cancel)?;
            let mut patience = if records.is_empty() { PATIENCE } else { Duration::ZERO };
            let is_stopping = cancel.is_cancelled();
            // Rows that finish together share one sync; those that finished before a failure are kept.
            let received = loop {
                match model.next(std::mem::take(&mut patience)) {
                    Ok(Some((ticket, reply))) => records.extend(window.finish(ticket, reply)),
                    other => break other,
                }
            };
            if !records.is_empty() {
                self.journal.0.append(&records)?;
            }
            records.iter().filter(|record| done.insert(record.row)).for_each(|record| tally.count(record));
            received?;
            if is_stopping && tally.finished < tally.rows {
                let (kept, journal) =
                    (format!("{} of {} rows", tally.finished, tally.rows), self.journal.0.path.display());
                return Err(Error::interrupted()
                    .with_hint(format!("{kept} are in {journal}; the same command goes on from there")));
            }
        }
        output::write(&self.output, |add| self.journal.replay(&header, add))?;
        Ok(tally)
    }

    /// All of it but the model.
    fn header(&self) -> Header {
        let Options { decoding, format, shard, stop, .. } = &self.options;
        let settings = [
            ("temperature", decoding.temperature.to_string()),
            ("top-k", decoding.top_k.to_string()),
            ("top-p", decoding.top_p.to_string()),
            ("max-new-tokens", decoding.max_new_tokens.to_string()),
            ("samples", decoding.samples.to_string()),
            ("seed", decoding.seed.to_string()),
            ("stop-at-method-end", if stop.is_some() { "on" } else { "off" }.into()),
            ("format", format.name().into()),
        ];
        Header {
            version: record::VERSION,
            model: String::new(),
            weights: String::new(),
            input: self.input.digest.clone(),
            rows: self.input.count,
            shard: *shard,
            settings: settings.into_iter().map(|(flag, value)| (flag.to_owned(), value)).collect(),
        }
    }

    fn earlier_header(&self) -> Result<Option<Header>> {
        if self.options.overwrite { Ok(None) } else { self.journal.header() }
    }

    fn check(&self, earlier: &Header, wanted: &Header) -> Result<()> {
        let mut differences = earlier.differences(wanted);
        if earlier.shard != wanted.shard {
            differences.push(format!("--shard {}, not {}", earlier.shard, wanted.shard));
        }
        if differences.is_empty() {
            return Ok(());
        }
        Err(Error::input(format!(
            "{} was begun with other settings: {}",
            self.output.display(),
            differences.join("; ")
        ))
        .with_hint("repeat those to go on, choose another output, or start again with --overwrite"))
    }

    fn resume(&mut self, header: &Header) -> Result<(Done, Tally)> {
        let range = header.range();
        let (mut done, mut tally) =
            (Done::none_from(range.start), Tally { rows: range.end - range.start, ..Tally::default() });
        if let Some(earlier) = self.earlier_header()? {
            self.check(&earlier, header)?;
            self.journal.recover(|record| {
                if range.contains(&record.row) && done.insert(record.row) {
                    tally.count(&record);
                }
            })?;
            tally.from_earlier_runs = tally.finished;
        } else {
            // An old output beside the new journal would pass for this run's.
            if output::holds_data(&self.output) {
                std::fs::remove_file(&self.output).map_err(|error| Error::io("replace", &self.output, error))?;
            }
            self.journal.begin(header)?;
        }
        Ok((done, tally))
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.journal.remove_if_empty();
    }
}
