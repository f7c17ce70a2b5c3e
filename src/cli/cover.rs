//! `cover`: pytest tests for Python code, and repairs to failing ones.

use std::path::PathBuf;

use clap::Args;
use exlong_base::{Budget, Error, Result, Shard};

use super::checking::{CheckArgs, OutputArgs};
use super::decoding::DecodingArgs;
use super::interrupt::Interrupt;
use super::late::Late;
use super::options::ModelArgs;
use super::{Console, Outcome};
use crate::Decoding;
use crate::python::{self, Job, Scope, Wanted, Writer};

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

    /// Only part I of N of the files, counted from 0
    #[arg(long, value_name = "I/N", help_heading = "What")]
    shard: Option<Shard>,

    #[command(flatten)]
    model: ModelArgs,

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

pub(super) fn run(args: &CoverArgs, console: &Console) -> Result<Outcome> {
    if args.no_verify {
        return Err(Error::input("cover has to run the code, to learn what lacks tests and what they should expect")
            .with_hint("drop --no-verify; the code runs in a scratch copy, and nothing changes without --write"));
    }
    let (chosen, checking) = (args.decoding.resolve(Decoding::default())?, args.check.checking());
    args.output.check()?;
    if chosen.context.is_some() {
        console.notice("the context setting has no effect here: it shapes the prompts of Java tests");
    }
    let (decoding, repairs) = (chosen.decoding, !args.repair.is_empty());
    if repairs && !args.paths.is_empty() {
        console.notice(&format!("passing over {}: --repair writes no new tests", args.paths[0].display()));
    }
    let budget = Budget::new(checking.time_limit, Interrupt::install().flag());
    let (options, progress) = (args.model.options(), console.progress());
    let (paths, wanted) = if repairs { (&args.repair, Wanted::Tests) } else { (&args.paths, Wanted::Code) };
    let scope = Scope::new(paths, args.project.as_deref(), wanted)?;
    let may_be_asked = args.check.may_ask_model() && !args.measure;
    let mut models = Late::<Writer>::new(options, &args.decoding, &progress, may_be_asked)?;
    let job = Job {
        scope,
        shard: args.shard.unwrap_or(Shard::WHOLE),
        python: args.python.clone(),
        seed: decoding.seed,
        key: models.key(&checking)?,
        checking,
        is_fresh: args.fresh,
        only_measures: args.measure,
    };
    let (output, root) = (&args.output, &job.scope.root);
    let project = root.file_name().unwrap_or_default().to_string_lossy();
    Interrupt::install().defer();

    let outcome = if repairs {
        let repaired = python::repair(&job, &mut models, &budget, &progress)?;
        output.deliver((&repaired.changes, root), &repaired.results, || repaired.report(&project), console)?;
        output.conclude(&repaired.summary(), &repaired.changes, console)?;
        if repaired.is_whole() { Outcome::Done } else { Outcome::SomeFailed }
    } else {
        let covered = python::cover(&job, &mut models, &budget, &progress)?;
        output.deliver((&covered.changes, root), &covered.results, || covered.report(&project), console)?;
        models.export(output.export.as_deref(), |settings, tokenizer| covered.rows(&project, settings, tokenizer))?;
        if args.measure && !output.json {
            console.print(&(covered.summary() + "\n"))?;
        } else {
            output.conclude(&covered.summary(), &covered.changes, console)?;
        }
        budget.fail_if_interrupted()?;
        covered.fail_if_crashed()?;
        Outcome::Done
    };
    budget.fail_if_interrupted().map(|()| outcome)
}
