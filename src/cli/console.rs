//! All printing: data to stdout, everything else to stderr.

use std::collections::HashSet;
use std::error::Error as _;
use std::io::{ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use exlong_gen::{Error, Event, Progress, Result};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use serde::Serialize;

/// Where there is no terminal for a bar, as in a CI or Slurm log, progress is a line this often.
pub(super) const LOG_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(super) struct Console {
    pub verbose: bool,
    pub quiet: bool,
}

impl Console {
    pub fn new(verbose: bool, quiet: bool) -> Self {
        Self { verbose, quiet }
    }

    /// Writes data as it stands. A reader that has gone away, as `head` does, is no error.
    pub fn print(&self, text: &str) -> Result<()> {
        self.print_bytes(text.as_bytes())
    }

    pub fn print_bytes(&self, bytes: &[u8]) -> Result<()> {
        let mut stdout = std::io::stdout().lock();
        match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(Error::io("write", Path::new("standard output"), error))
            }
            _ => Ok(()),
        }
    }

    pub fn print_json(&self, row: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(row).map_err(|error| Error::input("cannot write JSON").with_source(error))?;
        self.print(&(line + "\n"))
    }

    pub fn notice(&self, line: &str) {
        if !self.quiet {
            to_stderr(&format!("{line}\n"));
        }
    }

    pub fn error(&self, error: &Error) {
        let mut text = format!("error: {error}\n");
        for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
            text += &format!("  because: {}\n", cause.to_string().trim_end());
        }
        if let Some(hint) = error.hint() {
            text += &format!("hint: {hint}\n");
        }
        to_stderr(&text);
    }

    /// Whether bars and streamed text are wanted.
    pub fn is_interactive(&self) -> bool {
        !self.quiet && std::io::stderr().is_terminal()
    }

    /// Shows the library's events.
    pub fn progress(&self) -> Progress {
        let console = *self;
        let tasks = Mutex::new(Tasks::default());
        Progress::new(move |event| {
            let Ok(mut tasks) = tasks.lock() else { return };
            let above_bar = |line: &str| match &tasks.running {
                Some(running) => running.bar.suspend(|| console.notice(line)),
                None => console.notice(line),
            };
            match event {
                Event::Notice(line) => above_bar(line),
                Event::Detail(line) if console.verbose => above_bar(line),
                Event::Text(text) if console.verbose || console.is_interactive() => to_stderr(text),
                Event::Bytes { task, done, total, .. } => console.show(&mut tasks, task, Unit::Bytes, done, total),
                Event::Step { task, done, total, .. } => console.show(&mut tasks, task, Unit::Items, done, total),
                _ => {}
            }
        })
    }

    fn show(&self, tasks: &mut Tasks, task: &str, unit: Unit, done: u64, total: u64) {
        let (is_new, running) = (tasks.note(task, done >= total), &mut tasks.running);
        running.take_if(|running| running.bar.message() != task);
        let Running { bar, logged } = running.get_or_insert_with(|| {
            let (size, template) = match unit {
                Unit::Bytes => {
                    (HumanBytes(total).to_string(), "{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}")
                }
                Unit::Items => (total.to_string(), "{msg} {wide_bar} {pos}/{len} {elapsed}"),
            };
            let bar = if self.is_interactive() {
                ProgressBar::new(total)
            } else {
                if is_new {
                    self.notice(&format!("{task} ({size})"));
                }
                ProgressBar::hidden()
            };
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            let bar = bar.with_style(style).with_message(task.to_owned()).with_position(done);
            if unit == Unit::Items && self.is_interactive() {
                bar.enable_steady_tick(Duration::from_secs(1));
            }
            Running { bar, logged: Instant::now() }
        });
        bar.set_length(total);
        bar.set_position(done);
        if done >= total {
            bar.finish_and_clear();
            *running = None;
        } else if unit == Unit::Items && !self.is_interactive() && logged.elapsed() >= LOG_INTERVAL {
            self.notice(&format!("{task}: {done} of {total}"));
            *logged = Instant::now();
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Bytes,
    Items,
}

#[derive(Default)]
struct Tasks {
    running: Option<Running>,
    /// Also those that wait for another, as a search waits for a model to load.
    unfinished: HashSet<String>,
}

impl Tasks {
    /// Whether the task has only just begun.
    fn note(&mut self, task: &str, has_ended: bool) -> bool {
        if has_ended { !self.unfinished.remove(task) } else { self.unfinished.insert(task.to_owned()) }
    }
}

/// The task whose progress is on show.
struct Running {
    bar: ProgressBar,
    logged: Instant,
}

/// Unlike `eprint!`, this does not panic when stderr is closed or full.
fn to_stderr(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}
