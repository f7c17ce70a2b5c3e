//! How hard to try for a test.

use std::num::NonZeroUsize;
use std::time::Duration;

use crate::{Strategy, Variables};

/// How tests are found, checked and repaired, in any language.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunOptions {
    pub strategy: Strategy,
    /// The most times that the model is asked to repair its tests for one target.
    pub rounds: usize,
    /// For the whole run.
    pub time_limit: Option<Duration>,
    /// For one candidate.
    pub test_timeout: Duration,
    /// How many candidates are searched for and checked at once, as far as the memory allows. By default, one for each
    /// core. It changes no test, unless a time limit cuts in.
    pub jobs: Option<NonZeroUsize>,
    /// The variables that the code under test needs.
    pub env: Variables,
    /// Forget what earlier runs with these settings found, and what they gave up on.
    pub fresh: bool,
}

impl Default for RunOptions {
    fn default() -> Self {
        let (test_timeout, env) = (Duration::from_secs(10), Variables::default());
        Self { strategy: Strategy::Auto, rounds: 5, time_limit: None, test_timeout, jobs: None, env, fresh: false }
    }
}
