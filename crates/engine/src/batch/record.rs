//! The lines of a journal: a header, then a record for each row in the order in which they finished.

use std::collections::BTreeMap;
use std::ops::Range;

use exlong_base::Shard;
use exlong_base::digest::Digest;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub(super) const VERSION: u32 = 1;
/// How every header begins, whatever its version.
pub(super) const MAGIC: &str = r#"{"exlong_gen_journal":"#;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Header {
    #[serde(rename = "exlong_gen_journal")]
    pub version: u32,
    /// For messages only: one model goes by several names, and `weights` tells models apart.
    pub model: String,
    pub weights: String,
    /// The digest and the number of the whole input's rows.
    pub input: String,
    pub rows: u64,
    pub shard: Shard,
    /// All else that decides the output's bytes, by the names of the flags.
    pub settings: BTreeMap<String, String>,
}

impl Header {
    pub fn range(&self) -> Range<u64> {
        self.shard.rows(self.rows)
    }

    /// What was otherwise in the run of `self`, apart from the shard.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let mut differences = Vec::new();
        if self.input != other.input {
            differences.push(format!("other input ({} rows)", self.rows));
        }
        if self.weights != other.weights {
            differences.push(format!("other weights ({})", self.model));
        }
        for (flag, value) in &self.settings {
            if let Some(wanted) = other.settings.get(flag).filter(|wanted| *wanted != value) {
                differences.push(format!("--{flag} {value}, not {wanted}"));
            }
        }
        differences
    }
}

/// One finished row.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub row: u64,
    /// Its lines of the output.
    pub lines: Vec<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// After a power cut, a line can be whole in form and still hold stale bytes.
    check: String,
}

impl Record {
    pub fn new(row: u64, lines: Vec<Box<RawValue>>, error: Option<String>) -> Self {
        let record = Self { row, lines, error, check: String::new() };
        Self { check: record.checksum(), ..record }
    }

    /// `None` for a damaged line.
    pub fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(line).ok().filter(|record| record.check == record.checksum())
    }

    fn checksum(&self) -> String {
        let mut digest = Digest::of(self.row.to_le_bytes());
        self.lines.iter().map(|line| line.get()).chain(self.error.as_deref()).for_each(|part| digest.add(part));
        digest.short_hex(16)
    }
}
