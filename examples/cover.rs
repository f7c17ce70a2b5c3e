//! Writes pytest tests for Python code, and prints them as a diff: `cargo run --release --example cover -- src/pkg`.

use std::io::Write;
use std::time::Duration;

use exlong_gen::python::{self, Job};
use exlong_gen::{Event, ModelOptions, Progress, Session, Strategy};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let progress = Progress::new(|event| {
        if let Event::Notice(line) = event {
            eprintln!("{line}");
        }
    });
    let mut session = Session::new(ModelOptions::new("small"), &progress);
    let mut job = Job::new(std::env::args_os().skip(1));
    job.options.strategy = Strategy::Fast;
    job.options.time_limit = Some(Duration::from_secs(120));

    let covered = python::cover(&mut session, &job)?;
    eprintln!("{}", covered.summary());
    // `covered.changes.write()` would put the tests into the project.
    std::io::stdout().write_all(&covered.changes.diff())?;
    Ok(covered.fail_if_crashed()?)
}
