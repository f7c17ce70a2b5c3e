//! When work has to stop: at a deadline, or when the user says so.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// Stands for no limit, and can still be added to an `Instant`.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Asks work to stop, from any thread. Finished work is kept, and the call that was running gives an
/// [`Interrupted`](crate::ErrorKind::Interrupted) error. Clones share one request.
#[derive(Debug, Clone, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// The time that work may take, and the request that ends it sooner.
#[derive(Debug, Clone)]
pub struct Budget {
    pub deadline: Instant,
    pub cancel: Cancel,
}

impl Budget {
    /// Starts now.
    pub fn new(limit: Option<Duration>, cancel: Cancel) -> Self {
        Self { deadline: Instant::now() + limit.unwrap_or(FOREVER).min(FOREVER), cancel }
    }

    /// One that starts now, and that nobody can cancel.
    pub fn of(time: Duration) -> Self {
        Self::new(Some(time), Cancel::default())
    }

    pub fn left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// A budget for one stage, which ends no later than this one.
    pub fn at_most(&self, time: Duration) -> Self {
        Self::new(Some(time.min(self.left())), self.cancel.clone())
    }

    /// One that ends so much later than this one, or than now.
    pub fn extended(&self, time: Duration) -> Self {
        Self::new(Some(self.left() + time), self.cancel.clone())
    }

    /// A budget for a share of the time that is left.
    pub fn share(&self, fraction: f64) -> Self {
        self.at_most(self.left().mul_f64(fraction))
    }

    pub fn is_interrupted(&self) -> bool {
        self.cancel.is_cancelled()
    }

    pub fn is_spent(&self) -> bool {
        self.is_interrupted() || self.left().is_zero()
    }

    pub fn fail_if_interrupted(&self) -> Result<()> {
        if self.is_interrupted() { Err(Error::interrupted()) } else { Ok(()) }
    }
}
