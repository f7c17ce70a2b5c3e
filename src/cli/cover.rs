//! `cover`: pytest tests for Python code, and repairs to failing ones.

use std::path::PathBuf;

use clap::Args;
use exlong_gen::python::{self, Job};
use exlong_gen::{Error, ProjectSettings, Result, Shard};

use super::checking::{CheckArgs, OutputArgs};
use super::decoding::DecodingArgs;
use super::endpoint::AnyModelArgs;
use super::interrupt::Interrupt;
use super::settings::{ExcludeArgs, SettingsArgs};
use super::{Console, Outcome};

#[derive(Args)]
#[command(mut_arg("context", |arg| arg.hide(true)))]
#[command(mut_arg("max_new_tokens", |arg| arg.help("The most tokens in one output [default: 1024]")))]
pub(super) struct CoverArgs {
    /// Python files or packages to test
    #[arg(value_name = "PATH", required_unless_present = "repair")]
    paths: Vec<PathBuf>,

    /// Mend the failing tests in these files or folders instead, and never the code under test
    #[arg(long, value_name = "TEST_FILE", num_args = 1.., conflicts_with_all = ["export", "measure"], help_heading = "What")]
    repair: Vec<PathBuf>,

    /// Write no test: give the coverage and mutation score of those that the project has
    #[arg(long, conflicts_with_all = ["write", "export"], help_heading = "What")]
    measure: bool,

    /// The folder in which pytest runs [default: the nearest around PATH with a pyproject.toml or its like]
    #[arg(long, value_name = "DIR", help_heading = "What")]
    project: Option<PathBuf>,

    /// The project's interpreter or virtual environment [default: the active one, else the project's, else python3]
    #[arg(long, value_name = "PATH", help_heading = "What")]
    python: Option<PathBuf>,

    #[command(flatten)]
    exclude: ExcludeArgs,

    #[command(flatten)]
    _settings: SettingsArgs,

    /// Only part I of N of the files, counted from 0
    #[arg(long, value_name = "I/N", help_heading = "What")]
    shard: Option<Shard>,

    #[command(flatten)]
    model: AnyModelArgs,

    #[command(flatten)]
    decoding: DecodingArgs,

    #[command(flatten)]
    check: CheckArgs,

    /// Refused, with the reason
    #[arg(long, hide = true)]
    no_verify: bool,

    /// Forget what earlier runs with these settings found
    #[arg(long, help_heading = "Checking")]
    fresh: bool,

    #[command(flatten)]
    output: OutputArgs,
}

pub(super) fn run(args: &CoverArgs, settings: Option<&ProjectSettings>, console: &Console) -> Result<Outcome> {
    if args.no_verify {
        return Err(Error::input("cover has to run the code, to learn what lacks tests and what they should expect")
            .with_hint("drop --no-verify; the code runs in a scratch copy, and nothing changes without --write"));
    }
    let (config, output, repairs) = (args.decoding.resolve()?, &args.output, !args.repair.is_empty());
    output.check()?;
    if config.context.is_some() {
        console.notice("the context setting has no effect here: it shapes the prompts of Java tests");
    }
    if repairs && !args.paths.is_empty() {
        console.notice(&format!("passing over {}: --repair writes no new tests", args.paths[0].display()));
    }
    let job = Job {
        paths: if repairs { &args.repair } else { &args.paths }.clone(),
        project: args.project.clone(),
        python: args.python.clone(),
        exclude: args.exclude.after(settings),
        shard: args.shard,
        options: args.check.options(args.fresh),
    };
    let mut session = args.model.session(&console.progress())?;
    (session.decoding, session.cancel) = (config.decoding, Interrupt::install().defer().clone());

    let outcome = if repairs {
        let repaired = python::repair(&mut session, &job)?;
        output.deliver(&repaired.changes, &repaired.results, &repaired.report(), console)?;
        output.conclude(&repaired.summary(), &repaired.changes, console)?;
        Ok(if repaired.is_whole() { Outcome::Done } else { Outcome::SomeFailed })
    } else {
        let covered = if args.measure { python::measure } else { python::cover }(&mut session, &job)?;
        output.deliver(&covered.changes, &covered.results, &covered.report(), console)?;
        output.export(&session, |prompter| covered.rows(prompter))?;
        if args.measure && !output.json {
            console.print(&(covered.summary() + "\n"))?;
        } else {
            output.conclude(&covered.summary(), &covered.changes, console)?;
        }
        covered.fail_if_crashed().map(|()| Outcome::Done)
    };
    if session.cancel.is_cancelled() { Err(Error::interrupted()) } else { outcome }
}
