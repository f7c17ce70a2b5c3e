//! Which part of the input one process runs.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Part `index` of `count`, from 0. It is made from text such as `"0/4"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    pub fn index(self) -> u32 {
        self.index
    }

    pub fn count(self) -> u32 {
        self.count
    }

    /// Another part of the same whole.
    pub fn part(self, index: u32) -> Self {
        Self { index, ..self }
    }

    /// Consecutive rows, since neighbours in a data set are the likeliest to share a prefix.
    pub fn rows(self, total: u64) -> Range<u64> {
        let start = |index: u32| (u128::from(total) * u128::from(index)).div_ceil(self.count.into()) as u64;
        start(self.index)..start(self.index + 1)
    }

    /// Every N-th, since neighbouring files are often alike in size.
    pub fn dealt<T>(self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        items.into_iter().skip(self.index as usize).step_by(self.count as usize).collect()
    }

    /// The shard of this task of a Slurm job array, if it is one.
    pub fn from_slurm(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let text = |name| variable(&format!("SLURM_ARRAY_TASK_{name}")).filter(|value| !value.is_empty());
        if text("ID").is_none() {
            return Ok(None);
        }
        let number = |name| text(name).and_then(|value| value.parse::<u32>().ok());
        let (first, step) = (number("MIN").unwrap_or(0), number("STEP").unwrap_or(1));
        let place = |id: u32| id.checked_sub(first).filter(|offset| offset.is_multiple_of(step))?.checked_div(step);
        let spanned = number("MAX").and_then(place).and_then(|last| last.checked_add(1));
        match (number("ID").and_then(place), number("COUNT").or(spanned)) {
            (Some(index), Some(count)) if index < count && spanned.is_none_or(|spanned| spanned == count) => {
                Ok(Some(Self { index, count }))
            }
            _ => Err(Error::input("the SLURM_ARRAY_TASK_* variables do not describe an evenly spaced job array")
                .with_hint("give --shard I/N; 0/1 is the whole input")),
        }
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.split_once('/').and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
        match parts {
            Some((index, count)) if index < count => Ok(Self { index, count }),
            _ => Err(Error::input("a shard is I/N with I from 0 to N-1, such as 0/4")),
        }
    }
}

impl TryFrom<String> for Shard {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_cover_every_row_once() {
        for (total, count) in [(0, 3), (2, 5), (10, 3), (12, 4)] {
            assert!((0..count).flat_map(|index| Shard { index, count }.rows(total)).eq(0..total));
            let mut dealt: Vec<_> = (0..count).flat_map(|index| Shard { index, count }.dealt(0..total)).collect();
            dealt.sort();
            assert!(dealt.into_iter().eq(0..total));
        }
    }

    #[test]
    fn slurm_arrays_of_any_start_and_step_are_understood() {
        let cases = [
            ("", Ok(None)),
            ("ID=2 COUNT=4", Ok(Some("2/4"))),
            ("ID=4 COUNT=4 MIN=1 MAX=4 STEP=1", Ok(Some("3/4"))),
            ("ID=20 MIN=10 MAX=30 STEP=10", Ok(Some("1/3"))),
            ("ID=3 COUNT=2 MIN=3 MAX=7 STEP=1", Err(())),
            ("ID=4 COUNT=4", Err(())),
            ("ID=0 COUNT=1 STEP=0", Err(())),
            ("ID=1", Err(())),
        ];
        for (variables, expected) in cases {
            let variable = |name: &str| {
                let prefix = format!("{}=", name.strip_prefix("SLURM_ARRAY_TASK_")?);
                variables.split(' ').find_map(|pair| Some(pair.strip_prefix(&prefix)?.to_owned()))
            };
            let shard = Shard::from_slurm(variable).map(|shard| shard.map(String::from)).map_err(drop);
            assert_eq!(shard, expected.map(|shard| shard.map(String::from)), "{variables}");
        }
    }
}
