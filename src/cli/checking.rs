//! The flags that say how tests are checked, and where they go.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;

use super::Console;
use crate::refine::{FileChange, diff};
use crate::{Checking, Error, Result, Strategy};

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Checking")]
pub(super) struct CheckArgs {
    /// Who writes the tests
    #[arg(long, value_enum, default_value_t)]
    strategy: Strategy,

    /// The most times that the model repairs its tests for one target
    #[arg(long, value_name = "N", default_value_t = Checking::default().rounds, allow_negative_numbers = true)]
    rounds: usize,

    /// End the whole run within this time, keeping what was verified
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    time_limit: Option<Duration>,

    /// Stop a candidate after this time [default: 10]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    test_timeout: Option<Duration>,
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    const YEAR: f64 = 365.0 * 24.0 * 3600.0;
    let number = text.parse().ok().filter(|number: &f64| *number > 0.0);
    number.map(|number| Duration::from_secs_f64(number.min(YEAR))).ok_or("give a number of seconds above 0")
}

impl CheckArgs {
    pub fn checking(&self) -> Checking {
        let (Self { strategy, rounds, time_limit, test_timeout }, defaults) = (*self, Checking::default());
        Checking {
            strategy,
            rounds,
            time_limit,
            test_timeout: test_timeout.unwrap_or(defaults.test_timeout),
            ..defaults
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub(super) struct OutputArgs {
    /// Put the tests into the project
    #[arg(long)]
    pub write: bool,

    /// Print each result as a JSON line
    #[arg(long)]
    pub json: bool,

    /// Write a page with each target's source, test and attempts
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,

    /// Write the verified tests as rows that `train` reads
    #[arg(long, value_name = "FILE.jsonl")]
    pub export: Option<PathBuf>,
}

impl OutputArgs {
    /// A file that cannot be written should not come to light only at the end of a long run.
    pub fn check(&self) -> Result<()> {
        for path in self.report.iter().chain(&self.export) {
            let folder = std::path::absolute(path).map_err(|error| Error::io("write", path, error))?;
            let folder = folder.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(Path::new("."));
            if path.is_dir() {
                return Err(Error::input(format!("{} is a folder", path.display())).with_hint("name a file in it"));
            }
            tempfile::tempfile_in(folder).map_err(|error| Error::io("write", path, error))?;
        }
        Ok(())
    }

    /// Writes the changes with `--write`; else prints them as a diff, unless stdout is for JSON.
    pub fn deliver(&self, changes: &[FileChange], root: &Path, console: &Console) -> Result<()> {
        match (self.write, self.json) {
            (true, _) => FileChange::write_all(changes, root),
            (false, false) => console.print_bytes(&diff(changes, root)),
            (false, true) => Ok(()),
        }
    }
}
