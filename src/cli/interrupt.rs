//! Ctrl-C, and the SIGTERM that Slurm sends before it kills a task.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use exlong_gen::Cancel;

#[derive(Default)]
pub(super) struct Interrupt {
    /// Whether there may be finished work to save first.
    is_deferred: AtomicBool,
    cancel: Cancel,
}

impl Interrupt {
    /// From now on a signal ends the process with 130.
    pub fn install() -> &'static Self {
        static STATE: LazyLock<Interrupt> = LazyLock::new(Interrupt::default);
        // Without a handler the signal ends the process at once, which a journal survives too.
        let _ = ctrlc::set_handler(|| {
            if STATE.cancel.is_cancelled() || !STATE.is_deferred.load(Ordering::Relaxed) {
                std::process::exit(130);
            }
            STATE.cancel.cancel();
        });
        &STATE
    }

    /// From now on the first signal only cancels this.
    pub fn defer(&self) -> &Cancel {
        self.is_deferred.store(true, Ordering::Relaxed);
        &self.cancel
    }
}
