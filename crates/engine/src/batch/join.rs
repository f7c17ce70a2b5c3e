//! Puts the shards of a run together. It reads their journals, so a shard that has not finished counts too.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use exlong_base::{Error, Result};

use super::journal::{self, BatchJournal};
use super::record::{Header, Record};
use super::{Input, output};

/// So many gaps, and so many ids in each, are named; the rest are counted.
const MOST_NAMED: usize = 20;

pub struct Shards {
    /// Of any of them.
    header: Header,
    journals: BTreeMap<u32, PathBuf>,
}

/// What the journals hold.
pub struct Survey {
    pub rows: u64,
    pub failed: u64,
    gaps: Vec<Range<u64>>,
}

impl Survey {
    pub fn missing(&self) -> u64 {
        self.gaps.iter().map(|gap| gap.end - gap.start).sum()
    }
}

impl Shards {
    /// Each path is a shard's output or its journal. Both may be given, as a wildcard does.
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let (mut first, mut journals) = (None::<(Header, PathBuf)>, BTreeMap::new());
        for given in paths {
            let is_journal = given.to_string_lossy().ends_with(journal::SUFFIX);
            let path = if is_journal { given.clone() } else { journal::path_beside(given) };
            let journal = BatchJournal::read_only(path.clone()).map_err(|error| {
                error.with_hint("join reads the .journal file that `batch` keeps beside each output; copy those too")
            })?;
            let Some(header) = journal.header()? else { continue };
            let (expected, origin) = first.get_or_insert_with(|| (header.clone(), path.clone()));
            let mut differences = header.differences(expected);
            if header.shard.count() != expected.shard.count() {
                differences.push(format!("{} shards, not {}", header.shard.count(), expected.shard.count()));
            }
            if !differences.is_empty() {
                let (path, origin) = (path.display(), origin.display());
                return Err(Error::input(format!(
                    "{path} is not from the run of {origin}: {}",
                    differences.join("; ")
                )));
            }
            if let Some(twin) = journals.insert(header.shard.index(), path.clone())
                && !output::is_same_file(&twin, &path)
            {
                let (twin, path) = (twin.display(), path.display());
                return Err(Error::input(format!("{twin} and {path} are both shard {}", header.shard))
                    .with_hint("give one of them"));
            }
        }
        let (header, _) = first.ok_or_else(|| Error::input("none of the shards has begun"))?;
        Ok(Self { header, journals })
    }

    fn replay(&self, mut visit: impl FnMut(Record) -> Result<()>) -> Result<()> {
        self.journals.iter().try_for_each(|(&index, path)| {
            let header = Header { shard: self.header.shard.part(index), ..self.header.clone() };
            BatchJournal::read_only(path.clone())?.replay(&header, &mut visit)
        })
    }

    pub fn survey(&self) -> Result<Survey> {
        let (mut survey, mut next) = (Survey { rows: self.header.rows, failed: 0, gaps: Vec::new() }, 0);
        self.replay(|record| {
            survey.gaps.extend((next < record.row).then_some(next..record.row));
            survey.failed += u64::from(record.error.is_some());
            next = record.row + 1;
            Ok(())
        })?;
        survey.gaps.extend((next < survey.rows).then_some(next..survey.rows));
        Ok(survey)
    }

    /// A line for each run of missing rows, with its shard, and with its ids if the input is at hand.
    pub fn name_missing(&self, survey: &Survey, input: Option<&Input>) -> Result<Vec<String>> {
        if let Some(input) = input.filter(|input| input.digest != self.header.input) {
            return Err(Error::input(format!("{} is not the input of these shards", input.path().display())));
        }
        let mut rows = input.map(Input::rows).transpose()?;
        let (count, total) = (self.header.shard.count(), self.header.rows);
        let mut lines = Vec::new();
        for gap in &survey.gaps {
            let mut start = gap.start;
            while start < gap.end {
                if lines.len() == MOST_NAMED {
                    lines.push(format!("and more, from row {start} on"));
                    return Ok(lines);
                }
                let shard = self.header.shard.part((u128::from(start) * u128::from(count) / u128::from(total)) as u32);
                let end = gap.end.min(shard.rows(total).end);
                let mut line = match end - start {
                    1 => format!("shard {shard} lacks row {start}"),
                    _ => format!("shard {shard} lacks rows {start} to {}", end - 1),
                };
                if let Some(rows) = &mut rows {
                    let named = ((end - start) as usize).min(MOST_NAMED);
                    let rows = rows.skip_while(|row| row.as_ref().is_ok_and(|row| row.number < start)).take(named);
                    let ids = rows.map(|row| Ok(row?.id.get().to_owned())).collect::<Result<Vec<_>>>()?;
                    line += &format!(": {}{}", ids.join(", "), if end - start > named as u64 { ", ..." } else { "" });
                }
                lines.push(line);
                start = end;
            }
        }
        Ok(lines)
    }

    pub fn write(&self, path: &Path, input: Option<&Input>) -> Result<()> {
        let path = output::resolve(path)?;
        let is_read = |source: &Path| output::is_same_file(source, &path);
        let is_journal = path.to_string_lossy().ends_with(journal::SUFFIX);
        if is_journal || journal::path_beside(&path).exists() || input.is_some_and(|input| is_read(input.path())) {
            return Err(
                Error::input(format!("{} belongs to a batch run", path.display())).with_hint("choose another output")
            );
        }
        output::write(&path, |add| self.replay(add))
    }
}
