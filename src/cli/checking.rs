//! The flags that say how tests are checked, and where they go.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use exlong_gen::completer::Prompter;
use exlong_gen::dataset::{self, Row};
use exlong_gen::{Changes, Error, Report, Result, RunOptions, Session, Strategy, Variables};
use serde::Serialize;

use super::{Console, choices};

#[derive(Args, Clone)]
#[command(next_help_heading = "Checking")]
pub(super) struct CheckArgs {
    /// Who writes the tests
    #[arg(long, value_parser = choices::strategy(), default_value = "auto")]
    strategy: Strategy,

    /// The most times that the model repairs its tests for one target
    #[arg(long, value_name = "N", default_value_t = RunOptions::default().rounds)]
    rounds: usize,

    /// End the whole run within this time, keeping what was verified
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time_limit: Option<Duration>,

    /// Stop a candidate after this time [default: 10]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    test_timeout: Option<Duration>,

    /// How many candidates are searched for and checked at once [default: by the cores and the memory]
    #[arg(long, short, env = "EXLONG_GEN_JOBS", value_name = "N", value_parser = jobs)]
    jobs: Option<NonZeroUsize>,

    #[command(flatten)]
    env: EnvArgs,
}

#[derive(Args, Clone)]
pub(super) struct EnvArgs {
    /// Hand a variable to the code under test, which gets no others; its value is never written anywhere
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variable, help_heading = "Checking")]
    env: Vec<(String, String)>,
}

impl EnvArgs {
    pub fn variables(&self) -> Variables {
        self.env.iter().cloned().collect()
    }
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some(("", _)) => Err("give the variable's name before the ="),
        Some((name, value)) => Ok((name.into(), value.into())),
        None => {
            std::env::var(text).map(|value| (text.into(), value)).or(Err("it is not set; set it, or give NAME=VALUE"))
        }
    }
}

fn jobs(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().or(Err("give a whole number of at least 1"))
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    const YEAR: f64 = 365.0 * 24.0 * 3600.0;
    let number = text.parse().ok().filter(|number: &f64| *number > 0.0);
    number.map(|number| Duration::from_secs_f64(number.min(YEAR))).ok_or("give a number of seconds above 0")
}

impl CheckArgs {
    pub fn options(&self, fresh: bool) -> RunOptions {
        let mut options = RunOptions::default();
        (options.strategy, options.rounds, options.time_limit) = (self.strategy, self.rounds, self.time_limit);
        options.test_timeout = self.test_timeout.unwrap_or(options.test_timeout);
        (options.jobs, options.env, options.fresh) = (self.jobs, self.env.variables(), fresh);
        options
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
    pub fn check(&self) -> Result<()> {
        self.report.iter().chain(&self.export).try_for_each(|path| check_writable(path))
    }

    /// Writes the changes with `--write`; else prints them as a diff, unless stdout is for JSON.
    pub fn deliver(
        &self,
        changes: &Changes,
        results: &[impl Serialize],
        report: &Report,
        console: &Console,
    ) -> Result<()> {
        if self.write {
            changes.write()?;
        }
        if self.json {
            results.iter().try_for_each(|result| console.print_json(result))?;
        } else if !self.write {
            console.print_bytes(&changes.diff())?;
        }
        self.report.as_ref().map_or(Ok(()), |path| report.write(path))
    }

    pub fn export(&self, session: &Session, rows: impl FnOnce(&Prompter) -> Result<Vec<Row>>) -> Result<()> {
        self.export.as_ref().map_or(Ok(()), |path| dataset::write(path, &rows(&session.prompter()?)?))
    }

    /// The closing lines. The summary is the result where stdout has no other.
    pub fn conclude(&self, summary: &str, changes: &Changes, console: &Console) -> Result<()> {
        if self.write && !self.json {
            console.print(&format!("{}\n", summary.trim_start()))?;
        } else {
            console.notice(summary);
        }
        if self.write {
            changes.paths().iter().for_each(|path| console.notice(&format!("wrote {path}")));
        } else if !changes.paths().is_empty() {
            console.notice("nothing in the project has changed; --write applies this");
        }
        Ok(())
    }
}

/// A file that cannot be written should not come to light only at the end of a long run.
pub(super) fn check_writable(path: &Path) -> Result<()> {
    let folder = std::path::absolute(path).map_err(|error| Error::io("write", path, error))?;
    let folder = folder.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(Path::new("."));
    if path.is_dir() {
        return Err(Error::input(format!("{} is a folder", path.display())).with_hint("name a file in it"));
    }
    tempfile::tempfile_in(folder).map(drop).map_err(|error| Error::io("write", path, error))
}
