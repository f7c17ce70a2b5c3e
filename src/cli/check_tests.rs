//! `check-tests`: the checker without a model, for the tests and the benchmark of checking.

use std::path::PathBuf;

use clap::Args;
use exlong_base::{Budget, Error, Result, text};

use super::interrupt::Interrupt;
use super::{Console, Outcome};
use crate::Project;

const MAX_SCRIPT_BYTES: u64 = 256 << 20;

#[derive(Args)]
pub(super) struct CheckTestsArgs {
    /// A step a line, as JSON
    script: PathBuf,

    #[arg(long, default_value = ".")]
    project: PathBuf,

    #[arg(long)]
    classpath: Option<String>,

    #[command(flatten)]
    env: super::checking::EnvArgs,
}

pub(super) fn run(args: &CheckTestsArgs, console: &Console) -> Result<Outcome> {
    let script = text::decode(&text::read_at_most(&args.script, MAX_SCRIPT_BYTES)?);
    let steps: Result<Vec<_>, _> = serde_json::Deserializer::from_str(&script).into_iter().collect();
    let steps =
        steps.map_err(|error| Error::input(format!("cannot read {}", args.script.display())).with_source(error))?;
    let project = Project::open(&args.project, &console.progress())?;
    let budget = Budget::new(None, Interrupt::install().defer().clone());
    project.run_checks(args.classpath.as_deref(), &args.env.variables(), &steps, &budget, |row| {
        console.print_json(&row)
    })?;
    Ok(Outcome::Done)
}
