//! A thread pool for jobs that last microseconds.
//!
//! Each thread has a run of consecutive tasks, so that it streams through memory, and then takes what the
//! others have left. The caller works too, and waits only for threads that joined the job: a worker that
//! the system has not scheduled delays nobody.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// A waiting thread spins for this long, and then offers its core to others.
const SPIN: Duration = Duration::from_micros(30);
/// An idle worker sleeps after this long.
const STAY_AWAKE: Duration = Duration::from_millis(2);

// The parts of `Shared::state`.
const INSIDE: u64 = OPEN - 1;
const OPEN: u64 = 1 << 20;
const JOB_NUMBER: u64 = OPEN << 1;

struct Job<'a> {
    tasks: usize,
    work: &'a (dyn Fn(usize) + Sync),
    panic: Mutex<Option<Box<dyn std::any::Any + Send>>>,
}

#[derive(Default)]
#[repr(align(128))]
struct WorkerSlot {
    /// How many tasks of this thread's run have been taken.
    taken: AtomicUsize,
    asleep: AtomicBool,
}

struct Shared {
    /// The job's number, whether workers may still join it, and how many are inside it.
    state: AtomicU64,
    job: AtomicPtr<()>,
    stop: AtomicBool,
    slots: Vec<WorkerSlot>,
}

pub(crate) struct Pool {
    shared: Arc<Shared>,
    /// Locked for the length of a job.
    workers: Mutex<Vec<JoinHandle<()>>>,
}

impl Pool {
    /// `threads` counts the caller. If the system refuses a thread, the others take its tasks.
    pub fn new(threads: usize) -> Self {
        let slots = (0..threads.max(1)).map(|_| WorkerSlot::default()).collect();
        let shared = Arc::new(Shared { state: 0.into(), job: AtomicPtr::default(), stop: false.into(), slots });
        let spawn = |slot| {
            let shared = Arc::clone(&shared);
            thread::Builder::new().name(format!("kernels-{slot}")).spawn(move || shared.serve(slot)).ok()
        };
        let workers = Mutex::new((1..threads).map_while(spawn).collect());
        Self { shared, workers }
    }

    pub fn threads(&self) -> usize {
        self.shared.slots.len()
    }

    /// Calls `work` once for each of `0..tasks`. `work` must not use the pool.
    pub fn run(&self, tasks: usize, work: &(dyn Fn(usize) + Sync)) {
        if tasks <= 1 || self.threads() == 1 {
            return (0..tasks).for_each(work);
        }
        let workers = self.workers.lock().unwrap_or_else(PoisonError::into_inner);
        let shared = &*self.shared;
        let job = Job { tasks, work, panic: Mutex::new(None) };
        shared.slots.iter().for_each(|slot| slot.taken.store(0, Relaxed));
        shared.job.store(std::ptr::from_ref(&job).cast_mut().cast(), Relaxed);
        shared.state.fetch_add(JOB_NUMBER + OPEN, SeqCst);
        for (worker, slot) in workers.iter().zip(&shared.slots[1..]).take(tasks - 1) {
            if slot.asleep.load(SeqCst) {
                worker.thread().unpark();
            }
        }
        shared.take_tasks(0, &job);
        shared.state.fetch_sub(OPEN, SeqCst);
        let finished = || shared.state.load(Acquire) & INSIDE == 0;
        while !wait_awake(finished) {
            thread::sleep(SPIN);
        }
        if let Some(panic) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            resume_unwind(panic);
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.stop.store(true, SeqCst);
        for worker in self.workers.get_mut().unwrap_or_else(PoisonError::into_inner).drain(..) {
            worker.thread().unpark();
            // A worker catches every panic, so there is no error to report.
            let _ = worker.join();
        }
    }
}

impl Shared {
    fn serve(&self, slot: usize) {
        let mut last_job = 0;
        while !self.stop.load(SeqCst) {
            let joinable = |state: u64| state & OPEN != 0 && state / JOB_NUMBER != last_job;
            let called = || joinable(self.state.load(SeqCst)) || self.stop.load(SeqCst);
            if !wait_awake(called) {
                self.slots[slot].asleep.store(true, SeqCst);
                if !called() {
                    thread::park();
                }
                self.slots[slot].asleep.store(false, SeqCst);
            }
            if let Ok(state) = self.state.fetch_update(SeqCst, SeqCst, |state| joinable(state).then_some(state + 1)) {
                last_job = state / JOB_NUMBER;
                // SAFETY: the pointer was set before the job opened, and `run` keeps the job alive until
                // every worker that joined it has left.
                self.take_tasks(slot, unsafe { &*self.job.load(Relaxed).cast::<Job>() });
                self.state.fetch_sub(1, Release);
            }
        }
    }

    fn take_tasks(&self, own: usize, job: &Job) {
        let slots = self.slots.len();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for slot in (own..slots).chain(0..own) {
                let (first, end) = (job.tasks * slot / slots, job.tasks * (slot + 1) / slots);
                let taken = &self.slots[slot].taken;
                while first + taken.load(Relaxed) < end {
                    // Taking tasks waits for the stores of the last, so it takes several while many are left.
                    let count = (end.saturating_sub(first + taken.load(Relaxed)) / 4).max(1);
                    let task = first + taken.fetch_add(count, Relaxed);
                    (task..end.min(task + count)).for_each(job.work);
                }
            }
        }));
        if let Err(panic) = outcome {
            *job.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }
    }
}

/// Waits for `ready` without sleeping, and gives up after [`STAY_AWAKE`].
fn wait_awake(ready: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..32 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        match start.get_or_insert_with(Instant::now).elapsed() {
            waited if waited > STAY_AWAKE => return false,
            waited if waited > SPIN => thread::yield_now(),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_even_with_more_threads_than_cores() {
        for threads in [1, 2, 9] {
            let pool = Pool::new(threads);
            for tasks in (0..40).chain([1000]) {
                let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
                pool.run(tasks, &|task| _ = runs[task].fetch_add(1, Relaxed));
                assert!(runs.iter().all(|count| count.load(Relaxed) == 1), "{tasks} tasks on {threads} threads");
            }
        }
    }

    #[test]
    fn sleeping_workers_wake_for_a_job() {
        let pool = Pool::new(3);
        while !pool.shared.slots[1..].iter().all(|slot| slot.asleep.load(SeqCst)) {
            thread::sleep(STAY_AWAKE);
        }
        let (arrived, start) = (AtomicUsize::new(0), Instant::now());
        pool.run(3, &|_| {
            arrived.fetch_add(1, SeqCst);
            while arrived.load(SeqCst) < 3 {
                assert!(start.elapsed() < Duration::from_secs(300), "a worker stayed asleep");
                thread::yield_now();
            }
        });
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_pool_goes_on() {
        let pool = Pool::new(3);
        assert!(catch_unwind(AssertUnwindSafe(|| pool.run(30, &|task| assert_ne!(task, 25)))).is_err());
        let sum = AtomicUsize::new(0);
        pool.run(10, &|task| _ = sum.fetch_add(task, Relaxed));
        assert_eq!(sum.into_inner(), 45);
    }
}
