//! The thread that keeps one back end busy, so that its caller can tokenize and write files meanwhile.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

use exlong_base::{Error, Result};
use exlong_completion::Ticket;

use super::job::{Backlog, Finished};
use super::scheduler::Scheduler;
use super::statistics::Statistics;
use crate::backend::Backend;
use crate::model::TokenId;

/// What the replicas of an engine have in common.
#[derive(Default)]
pub(super) struct Shared {
    pub backlog: Backlog,
    pub statistics: Mutex<Statistics>,
}

#[derive(Clone)]
pub(super) enum Command {
    /// The backlog has grown.
    Wake,
    Cancel(Ticket),
    CancelBefore(Ticket),
    Score {
        sequences: Vec<Vec<TokenId>>,
        given: usize,
        reply: Sender<Result<Vec<f64>>>,
    },
    Quit,
}

pub(super) struct Replica {
    commands: Sender<Command>,
    thread: Option<JoinHandle<()>>,
}

impl Replica {
    pub fn start(
        mut backend: Box<dyn Backend>,
        eos: &[TokenId],
        shared: Arc<Shared>,
        results: Sender<Result<Finished>>,
    ) -> Result<Self> {
        let (commands, inbox) = channel();
        let scheduler = Scheduler::new(&*backend, eos);
        let work = move || {
            let served = catch_unwind(AssertUnwindSafe(|| serve(scheduler, &mut *backend, &shared, &inbox, &results)));
            if let Err(error) =
                served.unwrap_or_else(|_| Err(Error::environment("the engine stopped on an internal error")))
            {
                let _ = results.send(Err(error));
            }
        };
        let thread = std::thread::Builder::new().name("engine".into()).spawn(work);
        let thread =
            thread.map_err(|error| Error::environment("cannot start the engine's thread").with_source(error))?;
        Ok(Self { commands, thread: Some(thread) })
    }

    /// A replica that has failed ignores this; its error is among the results.
    pub fn send(&self, command: Command) {
        let _ = self.commands.send(command);
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.send(Command::Quit);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

fn serve(
    mut scheduler: Scheduler,
    backend: &mut dyn Backend,
    shared: &Shared,
    inbox: &Receiver<Command>,
    results: &Sender<Result<Finished>>,
) -> Result<()> {
    loop {
        let was_busy = scheduler.advance(backend, &shared.backlog)?;
        let statistics = std::mem::take(&mut scheduler.statistics);
        shared.statistics.lock().unwrap_or_else(PoisonError::into_inner).add(&statistics);
        for finished in scheduler.finished.drain(..) {
            let _ = results.send(Ok(finished));
        }

        let mut command = if was_busy { inbox.try_recv() } else { inbox.recv().map_err(TryRecvError::from) };
        loop {
            match command {
                Ok(Command::Wake) => {}
                Ok(Command::Cancel(cancelled)) => scheduler.cancel(|ticket| ticket == cancelled),
                Ok(Command::CancelBefore(next)) => scheduler.cancel(|ticket| ticket < next),
                Ok(Command::Score { sequences, given, reply }) => {
                    let _ = reply.send(scheduler.log_probabilities(backend, &sequences, given));
                }
                Ok(Command::Quit) | Err(TryRecvError::Disconnected) => return Ok(()),
                Err(TryRecvError::Empty) => break,
            }
            command = inbox.try_recv();
        }
    }
}
