//! `eval`: exLong's metrics for one run or several.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use exlong_gen::batch::local_file;
use exlong_gen::eval::{Job, Report, evaluate};
use exlong_gen::mine::View;
use exlong_gen::{Error, Progress, Result};
use serde::Serialize;

use super::checking::seconds;
use super::interrupt::Interrupt;
use super::{Console, Outcome, choices};

#[derive(Args)]
pub(super) struct EvalArgs {
    /// Rows from `mine` or exLong, the folder of one of exLong's raw sets, or the --json results of a command
    data: PathBuf,

    /// What was written for the data: the output of `batch`, [id, text] rows, or the --json results of a command
    #[arg(value_name = "[NAME=]RUN")]
    runs: Vec<PathBuf>,

    /// Score the data's own answers too, which shows the most that a run can get
    #[arg(long, help_heading = "What")]
    references: bool,

    /// Score only the ids in this file: a JSON array, or one on each line
    #[arg(long, value_name = "FILE", help_heading = "What")]
    ids: Option<PathBuf>,

    /// What is scored as one [default: developer where the data has answers]
    #[arg(long, value_parser = choices::view(), help_heading = "What")]
    view: Option<View>,

    /// The project of all the examples [default: where each row was mined]
    #[arg(long, value_name = "DIR", help_heading = "Checking")]
    project: Option<PathBuf>,

    /// A folder with the checkout of each project, under the name that the rows give it
    #[arg(long, value_name = "DIR", conflicts_with = "project", help_heading = "Checking")]
    projects: Option<PathBuf>,

    /// Compile and run against these jars and folders, instead of asking Maven or Gradle
    #[arg(long, help_heading = "Checking")]
    classpath: Option<String>,

    #[command(flatten)]
    env: super::checking::EnvArgs,

    /// Stop a test after this time
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "10", help_heading = "Checking")]
    test_timeout: Duration,

    /// Compile and run nothing: score only the likeness to the references
    #[arg(long, help_heading = "Checking")]
    no_verify: bool,

    /// Write table.md, examples.jsonl, summary.jsonl and plot.svg into this folder
    #[arg(short, long, value_name = "DIR", help_heading = "Output")]
    output: Option<PathBuf>,

    /// Print a JSON line for each example and then one for each run, instead of the tables
    #[arg(long, help_heading = "Output")]
    json: bool,

    /// Seeds the bootstrap
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Output")]
    seed: u64,
}

pub(super) fn run(args: &EvalArgs, console: &Console) -> Result<Outcome> {
    let progress = console.progress();
    // A folder that cannot be written should not come to light only after every test has run.
    if let Some(folder) = &args.output {
        let tried = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
        tried.map_err(|error| Error::input(format!("cannot write into {}", folder.display())).with_source(error))?;
    }
    let job = Job {
        data: named(&args.data, &progress)?,
        runs: args.runs.iter().map(|run| named(run, &progress)).collect::<Result<_>>()?,
        references: args.references,
        ids: args.ids.clone(),
        view: args.view,
        project: args.project.clone(),
        projects: args.projects.clone(),
        classpath: args.classpath.clone(),
        env: args.env.variables(),
        test_timeout: Some(args.test_timeout),
        no_verify: args.no_verify,
        seed: args.seed,
    };
    let report = evaluate(&job, Interrupt::install().defer(), &progress)?;
    args.output.as_ref().map(|folder| report.write(folder)).transpose()?;
    if args.json {
        print_json(&report, console)?
    } else {
        console.print(&report.tables())?
    }
    report.problems.iter().for_each(|problem| console.error(&Error::input(problem)));
    Ok(if report.problems.is_empty() { Outcome::Done } else { Outcome::SomeFailed })
}

/// `NAME=FILE`, or a file that is named by its stem.
fn named(run: &Path, progress: &Progress) -> Result<(String, PathBuf)> {
    let (name, path) = match run.to_str().and_then(|text| text.split_once('=')).filter(|_| !run.exists()) {
        Some((name, path)) => (name.to_owned(), Path::new(path)),
        None => (run.file_stem().unwrap_or_default().to_string_lossy().into_owned(), run),
    };
    Ok((name, local_file(path, progress)?))
}

fn print_json(report: &Report, console: &Console) -> Result<()> {
    #[derive(Serialize)]
    struct Line<T> {
        kind: &'static str,
        #[serde(flatten)]
        fields: T,
    }
    report.examples.iter().flatten().try_for_each(|fields| console.print_json(&Line { kind: "example", fields }))?;
    report.summaries.iter().try_for_each(|fields| console.print_json(&Line { kind: "summary", fields }))
}
