//! What mining gives, and what it has to leave.

use std::collections::BTreeMap;

use exlong_completion::dataset::{Row, Trace};
use serde::Serialize;

/// What an example stands for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum View {
    /// Each exceptional test that the project has, with that test as the answer
    #[default]
    Developer,
    /// Each throw statement, with no answer
    Machine,
}

/// Why a test or a throw has no row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Skip {
    NoThrow,
    Unclear,
    NoEntry,
    Parameters,
    OtherClass,
    OtherTests,
    Disabled,
    Fails,
    Duplicate,
    Leak,
    TooLong,
    Unreadable,
    OtherWording,
}

impl Skip {
    pub fn reason(self) -> &'static str {
        match self {
            Self::NoThrow => "no throw or check of the project is seen to raise the exception",
            Self::Unclear => "the sources do not tell which throw is meant",
            Self::NoEntry => "no method that a test can call leads there",
            Self::Parameters => "the test takes parameters",
            Self::OtherClass => "the test needs a subclass, or a class that the prompt does not show",
            Self::OtherTests => "the test depends on other tests",
            Self::Disabled => "the test is disabled",
            Self::Fails => "the test fails here",
            Self::OtherWording => "its prompt is not in exLong's full wording",
            Self::Duplicate => "it repeats another",
            Self::Leak => "the prompt would give the answer away",
            Self::TooLong => "the prompt cannot be made to fit",
            Self::Unreadable => "the test class cannot be used",
        }
    }
}

#[derive(Default)]
pub(crate) struct Mined {
    pub rows: Vec<Row>,
    /// Each with the name of its test or throw.
    pub skipped: Vec<(String, Skip)>,
}

impl Mined {
    /// The count of rows, then a line for each reason to leave something out.
    pub fn summary(&self) -> String {
        let real = self.rows.iter().filter(|row| row.trace == Some(Trace::Real)).count();
        let mut counts = BTreeMap::new();
        self.skipped.iter().for_each(|(_, skip)| *counts.entry(skip).or_insert(0) += 1);
        let lines: String =
            counts.iter().map(|(skip, count)| format!("\n  {count} left out: {}", skip.reason())).collect();
        format!("rows: {}; with a real trace: {real}{lines}", self.rows.len())
    }
}
