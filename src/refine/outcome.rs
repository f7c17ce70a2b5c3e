//! How hard to try for a test, and what can be said of it afterwards.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Variables;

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
    pub(crate) fn name(self) -> &'static str {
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
    pub(crate) const ALL: [Self; 3] = [Self::Model, Self::Repair, Self::Solver];

    /// As JSON spells it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Repair => "repair",
            Self::Solver => "solver",
        }
    }
}

/// Who gets to write a test, and in which order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, clap::ValueEnum)]
#[non_exhaustive]
pub enum Strategy {
    /// The model, with repairs; then the solver
    #[default]
    Best,
    /// The solver; then the model, for what is left
    Fast,
    /// The model alone
    Model,
    /// The solver alone, which loads no model
    Solver,
}

/// How tests are checked and repaired.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checking {
    pub strategy: Strategy,
    /// The most times that the model is asked to repair its tests for one target.
    pub rounds: usize,
    /// For the whole run.
    pub time_limit: Option<Duration>,
    /// For one candidate.
    pub test_timeout: Duration,
    /// Java's class path for the tests, in place of the build tool's.
    pub classpath: Option<String>,
    /// The variables that the code under test needs.
    pub env: Variables,
}

impl Default for Checking {
    fn default() -> Self {
        let test_timeout = Duration::from_secs(10);
        let env = Variables::default();
        Self { strategy: Strategy::Best, rounds: 5, time_limit: None, test_timeout, classpath: None, env }
    }
}
