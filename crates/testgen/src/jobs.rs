//! How many workers a run has, and how tasks are shared out among them.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use exlong_base::{Progress, Result, memory, size};

/// The shares of the free memory that workers may fill. A model on the CPU needs the rest.
const SHARE_ALONE: f64 = 0.8;
const SHARE_BESIDE_MODEL: f64 = 0.4;
/// As the main thread's, since a worker walks syntax trees too.
const STACK_BYTES: usize = 8 << 20;

/// What bounds the number of workers.
#[derive(Debug, Clone, Copy)]
pub struct Jobs {
    asked: Option<NonZeroUsize>,
    cores: usize,
    memory: u64,
}

impl Jobs {
    pub(crate) fn new(asked: Option<NonZeroUsize>, has_model_on_cpu: bool) -> Self {
        let share = if has_model_on_cpu { SHARE_BESIDE_MODEL } else { SHARE_ALONE };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { asked, cores, memory: (memory::available() as f64 * share) as u64 }
    }

    /// The number of workers, each of which may take so many bytes. There is always one.
    pub fn count(&self, bytes_each: u64, progress: &Progress) -> usize {
        let fitting = usize::try_from(self.memory / bytes_each.max(1)).unwrap_or(usize::MAX).max(1);
        if let Some(asked) = self.asked.filter(|asked| asked.get() > fitting) {
            let (each, all) = (size::decimal(bytes_each), size::decimal(self.memory));
            progress.notice(format!("using --jobs {fitting}, not {asked}: a job may take {each}, and they have {all}"));
        }
        self.asked.map_or(self.cores, usize::from).min(fitting)
    }
}

/// Gives each task, in order, to the next worker that is free. No task starts after one has failed.
pub fn for_each<W: Send, T: Send>(
    workers: &mut [W],
    tasks: Vec<T>,
    run: impl Fn(&mut W, T) -> Result<()> + Sync,
) -> Result<()> {
    let count = workers.len().min(tasks.len());
    let Some((first, others)) = workers[..count].split_first_mut() else { return Ok(()) };
    let (tasks, has_failed) = (Mutex::new(tasks.into_iter()), AtomicBool::new(false));
    let next = || lock(&tasks).next().filter(|_| !has_failed.load(Ordering::Relaxed));
    let work = &|worker: &mut W| {
        let outcome = std::iter::from_fn(next).try_for_each(|task| run(worker, task));
        outcome.inspect_err(|_| has_failed.store(true, Ordering::Relaxed))
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = others.iter_mut().map(|worker| spawn(scope, move || work(worker))).collect();
        threads.into_iter().fold(work(first), |outcome, thread| outcome.and(join(thread)))
    })
}

/// A worker's panic is passed on when its thread is joined.
pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn spawn<'s, T: Send + 's>(
    scope: &'s std::thread::Scope<'s, '_>,
    work: impl FnOnce() -> T + Send + 's,
) -> std::thread::ScopedJoinHandle<'s, T> {
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).expect("a thread can be started")
}

fn join<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use exlong_base::Error;

    use super::*;

    #[test]
    fn the_cores_give_the_default_and_the_memory_bounds_any_number() {
        let cases = [(None, 100, 8), (None, 35, 3), (Some(2), 100, 2), (Some(20), 100, 10), (Some(4), 1, 1)];
        for (asked, memory, expected) in cases {
            let jobs = Jobs { asked: asked.and_then(NonZeroUsize::new), cores: 8, memory };
            assert_eq!(jobs.count(10, &Progress::default()), expected, "{jobs:?}");
        }
    }

    #[test]
    fn a_task_that_hangs_holds_up_no_other() {
        let (release, released) = channel();
        let (released, mut workers) = (Mutex::new(released), [Vec::new(), Vec::new()]);
        let run = |done: &mut Vec<_>, task| {
            match task {
                0 => lock(&released).recv().unwrap(),
                4 => release.send(()).unwrap(),
                _ => {}
            }
            done.push(task);
            Ok(())
        };
        for_each(&mut workers, (0..5).collect(), run).unwrap();
        workers.sort();
        assert_eq!(workers, [vec![0], vec![1, 2, 3, 4]]);
    }

    #[test]
    fn no_task_starts_after_a_failure() {
        let mut started = [0];
        let run = |started: &mut i32, ()| {
            *started += 1;
            Err(Error::interrupted())
        };
        assert!(for_each(&mut started, vec![(); 3], run).is_err());
        assert_eq!(started, [1]);
    }
}
