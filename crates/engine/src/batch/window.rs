//! The rows that are with the model. It may reorder them, but only within a bounded stretch of the input.

use std::collections::HashMap;
use std::ops::Range;

use exlong_base::{Cancel, Error, Result};
use exlong_completion::{Reply, Ticket};

use super::Options;
use super::format::Place;
use super::input::Row;
use super::journal::Done;
use super::model::Model;
use super::record::Record;

/// Rows are submitted, and so sorted, in groups of this many rows or tokens for each replica.
const GROUP_ROWS: usize = 512;
const GROUP_TOKENS: usize = 2 << 20;
/// No row starts further than this many groups after the first that is unfinished.
const GROUPS_AHEAD: usize = 4;

pub(super) struct Window<'a, R> {
    rows: R,
    /// Those that have not been read yet.
    unread: Range<u64>,
    options: &'a Options,
    group_rows: usize,
    group_tokens: usize,
    /// Once no more than this many are running, the next group is due.
    last_group: usize,
    running: HashMap<Ticket, Place>,
}

impl<'a, R: Iterator<Item = Result<Row>>> Window<'a, R> {
    pub fn new(rows: R, wanted: Range<u64>, options: &'a Options, replicas: usize) -> Self {
        let (group_rows, group_tokens) = (GROUP_ROWS * replicas, GROUP_TOKENS * replicas);
        Self { rows, unread: wanted, options, group_rows, group_tokens, last_group: 0, running: HashMap::new() }
    }

    /// Submits the next group if it is due, and gives the records of its rows that cannot run.
    pub fn fill(&mut self, model: &mut impl Model, done: &Done, stop: &Cancel) -> Result<Vec<Record>> {
        let reach = (done.first_missing + (self.group_rows * (GROUPS_AHEAD - 1)) as u64).min(self.unread.end);
        if self.running.len() > self.last_group || self.unread.start >= reach {
            return Ok(Vec::new());
        }
        self.unread.start = self.unread.start.max(done.first_missing);
        let end = (self.unread.start + self.group_rows as u64).min(self.unread.end);
        let (mut rows, mut requests, mut tokens) = (Vec::new(), Vec::new(), 0);
        while self.unread.start < end && tokens < self.group_tokens && !stop.is_cancelled() {
            let row = self.read()?;
            if done.contains(row.number) {
                continue;
            }
            let id = row.key();
            let request = row.prompt.map_err(Error::input).and_then(|prompt| model.request(&id, prompt, self.options));
            tokens += request.as_ref().map_or(0, |(_, tokens)| *tokens);
            rows.push(Place { number: row.number, line: row.line, id: row.id });
            requests.push(request.map(|(request, _)| request));
        }

        self.last_group = rows.len();
        let mut failed = Vec::new();
        for (place, ticket) in rows.into_iter().zip(model.submit(requests, self.options.format)) {
            match ticket {
                Ok(ticket) => drop(self.running.insert(ticket, place)),
                Err(error) => failed.push(self.failed(&place, &error.with_causes())),
            }
        }
        Ok(failed)
    }

    pub fn finish(&mut self, ticket: Ticket, reply: Reply) -> Option<Record> {
        let place = self.running.remove(&ticket)?;
        Some(match reply {
            Reply::Answered { outputs, prompt_tokens } => self.options.format.answered(&place, &outputs, prompt_tokens),
            Reply::Refused(cause) => self.failed(&place, &cause),
        })
    }

    fn failed(&self, place: &Place, cause: &str) -> Record {
        self.options.format.failed(place, cause, self.options.decoding.samples)
    }

    fn read(&mut self) -> Result<Row> {
        let wanted = self.unread.start;
        self.unread.start += 1;
        let row = self.rows.find(|row| row.as_ref().map_or(true, |row| row.number == wanted));
        row.unwrap_or_else(|| Err(Error::input("the input has lost rows since the run began")))
    }
}
