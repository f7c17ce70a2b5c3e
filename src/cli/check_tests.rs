//! `check-tests`: the checker without a model, for the tests and the benchmark of checking.

use std::path::PathBuf;

use clap::Args;
use exlong_gen::internal::run_checks;
use exlong_gen::{Error, Project, Result};

use super::interrupt::Interrupt;
use super::{Console, Outcome};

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
    let script = std::fs::read_to_string(&args.script).map_err(|error| Error::io("read", &args.script, error))?;
    let (project, cancel) = (Project::open(&args.project, &console.progress())?, Interrupt::install().defer());
    let (classpath, variables) = (args.classpath.as_deref(), args.env.variables());
    run_checks(&project, classpath, &variables, &script, cancel, |row| console.print_json(&row)).map(|()| Outcome::Done)
}
