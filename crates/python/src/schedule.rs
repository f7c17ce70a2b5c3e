//! How a run's time is shared out among its modules, several of which may be at work.

use std::collections::HashMap;
use std::time::Duration;

use exlong_base::Budget;

/// With less than this a module gets no useful tests, so under a tight limit some get it and the others wait.
pub(crate) const LEAST_MODULE_TIME: Duration = Duration::from_secs(20);

pub(crate) struct Schedule {
    budget: Budget,
    jobs: usize,
    /// The sum of the weights of the modules that have yet to begin.
    waiting: f64,
    /// By module, the budget of each that is at work.
    running: HashMap<usize, Budget>,
}

impl Schedule {
    pub fn new(budget: Budget, jobs: usize, weight: f64) -> Self {
        Self { budget, jobs, waiting: weight, running: HashMap::new() }
    }

    /// Its share of the time that all the jobs have left, beyond what is promised to others.
    pub fn begin(&mut self, module: usize, weight: f64) -> Budget {
        let promised: Duration = self.running.values().map(Budget::left).sum();
        let free = self.budget.left().as_secs_f64() * self.jobs as f64 - promised.as_secs_f64();
        let share = (free * weight / self.waiting.max(weight)).clamp(0.0, self.budget.left().as_secs_f64());
        let own = self.budget.at_most(Duration::from_secs_f64(share).max(LEAST_MODULE_TIME));
        self.waiting -= weight;
        self.running.insert(module, own.clone());
        own
    }

    pub fn end(&mut self, module: usize) {
        self.running.remove(&module);
    }

    pub fn at_work(&self) -> usize {
        self.running.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modules_share_the_time_of_all_jobs_and_none_gets_more_than_the_run_has() {
        let hours = |budget: Budget| (budget.left().as_secs_f64() / 3600.0).round();
        for (jobs, expected) in [(1, [6.0, 4.0, 2.0]), (2, [12.0, 8.0, 4.0]), (4, [12.0, 12.0, 12.0])] {
            let mut schedule = Schedule::new(Budget::of(Duration::from_secs(12 * 3600)), jobs, 6.0);
            assert_eq!([(0, 3.0), (1, 2.0), (2, 1.0)].map(|(at, own)| hours(schedule.begin(at, own))), expected);
        }
    }
}
