//! The file beside the output to which each row is appended, and synced, as it finishes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use exlong_base::journal::Journal;
use exlong_base::{Error, Progress, Result};

use super::record::{Header, MAGIC, Record, VERSION};

pub(super) const SUFFIX: &str = ".journal";
const MOST_HEADER_BYTES: u64 = 1 << 16;

pub(super) fn path_beside(output: &Path) -> PathBuf {
    let mut path = output.as_os_str().to_owned();
    path.push(SUFFIX);
    path.into()
}

/// The rows that have finished. They do so nearly in order, so this stays small.
pub(super) struct Done {
    pub first_missing: u64,
    later: BTreeSet<u64>,
}

impl Done {
    pub fn none_from(first: u64) -> Self {
        Self { first_missing: first, later: BTreeSet::new() }
    }

    pub fn contains(&self, row: u64) -> bool {
        row < self.first_missing || self.later.contains(&row)
    }

    /// Whether it is new.
    pub fn insert(&mut self, row: u64) -> bool {
        let is_new = row >= self.first_missing && self.later.insert(row);
        while self.later.remove(&self.first_missing) {
            self.first_missing += 1;
        }
        is_new
    }
}

/// A header, and then a record for each row.
pub(super) struct BatchJournal(pub Journal);

impl BatchJournal {
    /// Opens or creates it for writing.
    pub fn lock(output: &Path, progress: &Progress) -> Result<Self> {
        let journal = Journal::open(path_beside(output))?;
        match journal.lock() {
            Ok(true) => {}
            Ok(false) => {
                return Err(Error::input(format!("another process is writing {}", output.display()))
                    .with_hint("wait for it, or choose another output; each shard needs its own"));
            }
            Err(error) => progress.notice(format!(
                "cannot lock {} ({error}): make sure that no other process writes this output",
                journal.path.display()
            )),
        }
        Ok(Self(journal))
    }

    pub fn read_only(path: PathBuf) -> Result<Self> {
        Journal::read_only(path).map(Self)
    }

    /// `None` if no run got as far as finishing one.
    pub fn header(&self) -> Result<Option<Header>> {
        let line = self.0.first_line(MOST_HEADER_BYTES)?;
        let is_ours = line.iter().zip(MAGIC.bytes()).all(|(&byte, magic)| byte == magic || byte == 0);
        if is_ours && !line.ends_with(b"\n") {
            return Ok(None);
        }
        match serde_json::from_slice::<Header>(&line) {
            Ok(header) if header.version == VERSION => Ok(Some(header)),
            _ => Err(Error::input(format!("{} is not a journal that this version can read", self.0.path.display()))
                .with_hint("use the version that wrote it, or start again with `batch --overwrite`")),
        }
    }

    /// Empties it for a new run.
    pub fn begin(&mut self, header: &Header) -> Result<()> {
        self.0.truncate(0)?;
        self.0.append(std::slice::from_ref(header))?;
        sync_folder_of(&self.0.path);
        Ok(())
    }

    /// Shows each sound record to `visit`, and cuts off whatever an interrupted write left after the last.
    pub fn recover(&mut self, mut visit: impl FnMut(Record)) -> Result<()> {
        let end = self.scan(|record| {
            visit(record);
            Ok(())
        })?;
        self.0.truncate(end)
    }

    /// Shows each finished row to `visit` once, in the order of the input.
    pub fn replay(&self, header: &Header, mut visit: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let (range, mut early) = (header.range(), BTreeMap::new());
        let mut next = range.start;
        self.scan(|record| {
            if (next..range.end).contains(&record.row) {
                early.entry(record.row).or_insert(record);
            }
            while let Some(record) = early.remove(&next) {
                visit(record)?;
                next += 1;
            }
            Ok(())
        })?;
        early.into_values().try_for_each(visit)
    }

    /// Gives the offset after the last sound line.
    fn scan(&self, mut visit: impl FnMut(Record) -> Result<()>) -> Result<u64> {
        let mut is_first = true;
        self.0.scan(|line| {
            let is_header = std::mem::take(&mut is_first);
            Record::parse(line).map_or(Ok(is_header), |record| visit(record).map(|()| true))
        })
    }

    /// Removes a journal that holds nothing, so that a run that never began leaves nothing behind.
    pub fn remove_if_empty(&self) {
        if self.0.bytes() == 0 {
            let _ = std::fs::remove_file(&self.0.path);
        }
    }
}

/// Makes a new file's name survive a power cut, where the system lets a folder be synced.
pub(super) fn sync_folder_of(path: &Path) {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}
