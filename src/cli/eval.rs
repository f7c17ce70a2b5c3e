//! `eval`: exLong's metrics for one run or several.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use exlong_base::{Budget, Error, Progress, Result};
use serde::Serialize;

use super::checking::seconds;
use super::interrupt::Interrupt;
use super::{Console, Outcome};
use crate::dataset::View;
use crate::eval::{Examples, Report, Run, Running, evaluate};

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
    #[arg(long, value_enum, help_heading = "What")]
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
    let (mut examples, runs) = args.read(&progress)?;
    args.view.map(|view| examples.view(view)).transpose()?;
    args.ids.as_ref().map(|file| examples.keep(file)).transpose()?;
    if let Some(folder) = args.project.iter().chain(&args.projects).find(|folder| !folder.exists()) {
        return Err(Error::input(format!("there is no folder {}", folder.display())));
    }
    // A folder that cannot be written should not come to light only after every test has run.
    if let Some(folder) = &args.output {
        let tried = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
        tried.map_err(|error| Error::input(format!("cannot write into {}", folder.display())).with_source(error))?;
    }
    let running = (!args.no_verify).then(|| Running {
        project: args.project.clone(),
        checkouts: args.projects.clone(),
        classpath: args.classpath.clone(),
        variables: args.env.variables(),
        timeout: args.test_timeout,
        budget: Budget::new(None, Interrupt::install().defer().clone()),
    });
    let report = evaluate(&examples, &runs, running.as_ref(), args.seed, &progress)?;
    args.output.as_ref().map(|folder| report.write(folder)).transpose()?;
    if args.json {
        print_json(&report, console)?
    } else {
        console.print(&report.tables())?
    }
    report.problems.iter().for_each(|problem| console.error(&Error::input(problem)));
    Ok(if report.problems.is_empty() { Outcome::Done } else { Outcome::SomeFailed })
}

impl EvalArgs {
    fn read(&self, progress: &Progress) -> Result<(Examples, Vec<Run>)> {
        let is_own_data = Run::holds_results(named(&self.data).1);
        let given: Vec<_> =
            is_own_data.then_some(&self.data).into_iter().chain(&self.runs).map(|run| named(run)).collect();
        let mut runs = Vec::<Run>::new();
        for (name, path) in &given {
            let is_shared = given.iter().filter(|(other, _)| other == name).count() > 1;
            let name = if is_shared { path.display().to_string() } else { name.clone() };
            if runs.iter().any(|run| run.name == name) {
                return Err(Error::input(format!("{name} is given twice")));
            }
            runs.push(Run::read(name, path, progress)?);
        }
        let examples = if is_own_data {
            Examples::of_results(&runs, &self.data, progress)
        } else {
            Examples::read(&self.data, progress)
        }?;
        runs.extend(self.references.then(Run::references));
        if runs.is_empty() {
            let data = self.data.display();
            return Err(Error::input("no run is named")
                .with_hint(format!("make one with `exlong-gen batch {data} -o RUN.jsonl`, or add --references")));
        }
        Ok((examples, runs))
    }
}

/// `NAME=FILE`, or a file that is named by its stem.
fn named(run: &Path) -> (String, &Path) {
    match run.to_str().and_then(|text| text.split_once('=')).filter(|_| !run.exists()) {
        Some((name, path)) => (name.to_owned(), Path::new(path)),
        None => (run.file_stem().unwrap_or_default().to_string_lossy().into_owned(), run),
    }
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
