//! What a run has achieved so far, kept in the cache so that the same command goes on from there.

use std::cell::LazyCell;
use std::marker::PhantomData;

use exlong_base::journal::Journal;
use exlong_base::{Result, caches};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::RunKey;

/// Lines of JSON. Whoever hands over a test from here checks it again, so a stale entry costs time and never trust.
pub struct RunJournal<T> {
    journal: Journal,
    key: RunKey,
    entry: PhantomData<fn(T)>,
}

#[derive(Serialize, Deserialize)]
struct Line<T> {
    /// The stamp of the model, if it had been loaded.
    model: Option<String>,
    entry: T,
}

impl<T: Serialize + DeserializeOwned> RunJournal<T> {
    /// The journal of the runs with this key, and its entries, less those that other weights had a part in.
    /// `subject` starts with the name and version of `T`, and says what is worked on.
    pub fn open(key: &RunKey, subject: &str) -> Result<(Self, Vec<T>)> {
        let folder = caches::RUNS.open()?;
        let path = folder.join(key.digest(subject) + ".jsonl");
        let (mut journal, mut entries) = (Journal::in_cache(path)?, Vec::new());
        if key.is_fresh {
            journal.truncate(0)?;
        }
        let present = LazyCell::new(|| key.model_on_disk());
        let is_current = |line: &Line<T>| line.model.is_none() || line.model == *present;
        journal.scan(|line| {
            entries.extend(serde_json::from_slice(line).ok().filter(is_current).map(|line| line.entry));
            Ok(true)
        })?;
        Ok((Self { journal, key: key.clone(), entry: PhantomData }, entries))
    }

    /// For a run that has ended, and whose entries nobody would check again.
    pub fn discard(self) {
        std::fs::remove_file(self.journal.path).ok();
    }

    /// Returns once the entry is on the disk.
    pub fn append(&mut self, entry: &T) -> Result<()> {
        self.journal.append(&[Line { model: self.key.loaded.get().cloned(), entry }])
    }
}
