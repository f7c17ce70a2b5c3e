//! What can be said of a test.

use serde::{Deserialize, Serialize};

/// How far a test is known to work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It has been neither compiled nor run.
    Unchecked,
    /// It does not compile, or nothing was written that could be a test.
    Broken,
    /// No attempt was made.
    Skipped,
    /// It compiles, and does not pass every time.
    Compiles,
    /// It passes, but is not shown to test its target.
    Passes,
    /// It compiles, passes, and the exception that it asserts was thrown by the target statement.
    Verified,
}

impl Status {
    /// As JSON spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unchecked => "unchecked",
            Self::Broken => "broken",
            Self::Skipped => "skipped",
            Self::Compiles => "compiles",
            Self::Passes => "passes",
            Self::Verified => "verified",
        }
    }
}

/// What wrote a test.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// The model, at its first try.
    Model,
    /// The model, after a mechanical fix or after it was shown a diagnostic.
    Repair,
    /// The search that needs no model.
    Solver,
}

impl Origin {
    pub const ALL: [Self; 3] = [Self::Model, Self::Repair, Self::Solver];

    /// As JSON spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Repair => "repair",
            Self::Solver => "solver",
        }
    }
}
