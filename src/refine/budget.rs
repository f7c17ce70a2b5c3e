//! When work has to stop: at a deadline, or when the user says so.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// Stands for no limit, and can still be added to an `Instant`.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

#[derive(Debug, Clone)]
pub(crate) struct Budget {
    pub deadline: Instant,
    /// Raised by Ctrl-C.
    pub interrupt: Arc<AtomicBool>,
}

impl Budget {
    /// Starts now.
    pub fn new(limit: Option<Duration>, interrupt: Arc<AtomicBool>) -> Self {
        Self { deadline: Instant::now() + limit.unwrap_or(FOREVER).min(FOREVER), interrupt }
    }

    pub fn left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// A budget for one stage, which ends no later than this one.
    pub fn at_most(&self, time: Duration) -> Self {
        Self::new(Some(time.min(self.left())), self.interrupt.clone())
    }

    /// A budget for a share of the time that is left.
    pub fn share(&self, fraction: f64) -> Self {
        self.at_most(self.left().mul_f64(fraction))
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed)
    }

    pub fn is_spent(&self) -> bool {
        self.is_interrupted() || self.left().is_zero()
    }

    pub fn fail_if_interrupted(&self) -> Result<()> {
        if self.is_interrupted() { Err(Error::interrupted()) } else { Ok(()) }
    }
}
