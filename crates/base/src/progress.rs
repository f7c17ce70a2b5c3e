//! How the library tells its caller what is going on, since it never prints.

use std::fmt;
use std::sync::Arc;

/// Something that a user who is waiting would like to know.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// One line that the user should see, such as a fallback to the CPU.
    Notice(&'a str),
    /// One line for those who asked for detail.
    Detail(&'a str),
    /// A long task has handled `done` of its `total` bytes; it has ended when the two are equal.
    #[non_exhaustive]
    Bytes { task: &'a str, done: u64, total: u64 },
    /// A stage has handled `done` of its `total` items; it has ended when the two are equal.
    #[non_exhaustive]
    Step { task: &'a str, done: u64, total: u64 },
    /// More of the text that the model is writing.
    Text(&'a str),
}

type Listener = dyn Fn(Event<'_>) + Send + Sync;

/// A callback for [`Event`]s. The default ignores them.
#[derive(Clone, Default)]
pub struct Progress(Option<Arc<Listener>>);

impl Progress {
    /// Calls `listener` for each event, from any thread.
    pub fn new(listener: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    pub fn emit(&self, event: Event<'_>) {
        if let Some(listener) = &self.0 {
            listener(event);
        }
    }

    pub fn notice(&self, line: impl AsRef<str>) {
        self.emit(Event::Notice(line.as_ref()));
    }

    pub fn detail(&self, line: impl AsRef<str>) {
        self.emit(Event::Detail(line.as_ref()));
    }

    pub fn step(&self, task: &str, done: usize, total: usize) {
        self.emit(Event::Step { task, done: done as u64, total: total as u64 });
    }

    pub fn bytes(&self, task: &str, done: u64, total: u64) {
        self.emit(Event::Bytes { task, done, total });
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Progress").finish_non_exhaustive()
    }
}
