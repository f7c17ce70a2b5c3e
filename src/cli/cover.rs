//! `cover`: pytest tests for Python code, and repairs to failing ones.

use std::path::PathBuf;

use clap::Args;

use super::checking::{CheckArgs, OutputArgs};
use super::decoding::DecodingArgs;
use super::interrupt::Interrupt;
use super::options::ModelArgs;
use super::{Console, Outcome};
use crate::model::Model;
use crate::python::{self, Job, Models, Scope, Writer};
use crate::refine::{Budget, FileChange};
use crate::{Decoding, ModelOptions, Progress, Result, dataset};

#[derive(Args)]
pub(super) struct CoverArgs {
    /// Python files or packages to test
    #[arg(value_name = "PATH", required_unless_present = "repair")]
    paths: Vec<PathBuf>,

    /// Mend the failing tests in these files instead, and never the code under test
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
    model: ModelArgs,

    #[command(flatten)]
    decoding: DecodingArgs,

    #[command(flatten)]
    check: CheckArgs,

    /// Forget what earlier runs with these settings found
    #[arg(long, help_heading = "Checking")]
    fresh: bool,

    #[command(flatten)]
    output: OutputArgs,
}

struct Late<'a> {
    options: ModelOptions,
    decoding: &'a DecodingArgs,
    progress: &'a Progress,
    writer: Option<Writer>,
}

impl Models for Late<'_> {
    fn writer(&mut self) -> Result<&mut Writer> {
        let writer = match self.writer.take() {
            Some(writer) => writer,
            None => {
                let mut writer = Interrupt::install().at_once(|| Writer::load(&self.options, self.progress))?;
                writer.asker.decoding = self.decoding.resolve(writer.asker.decoding.clone())?.decoding;
                writer
            }
        };
        Ok(self.writer.insert(writer))
    }
}

pub(super) fn run(args: &CoverArgs, console: &Console) -> Result<Outcome> {
    let (decoding, checking) = (args.decoding.resolve(Decoding::default())?.decoding, args.check.checking());
    args.output.check()?;
    let budget = Budget::new(checking.time_limit, Interrupt::install().flag());
    let (options, progress) = (args.model.options(), console.progress());
    let job = Job {
        scope: Scope::new(if args.repair.is_empty() { &args.paths } else { &args.repair }, args.project.as_deref())?,
        python: args.python.clone(),
        seed: decoding.seed,
        settings: format!(
            "{:?} {:?} {decoding:?} {:?} {}",
            options.model, options.adapter, checking.strategy, checking.rounds
        ),
        checking,
        is_fresh: args.fresh,
        only_measures: args.measure,
    };
    let mut models = Late { options, decoding: &args.decoding, progress: &progress, writer: None };
    let (output, root) = (&args.output, &job.scope.root);
    let project = root.file_name().unwrap_or_default().to_string_lossy();
    Interrupt::install().defer();

    let outcome = if args.repair.is_empty() {
        let covered = python::cover(&job, &mut models, &budget, &progress)?;
        output.deliver(&covered.changes, root, console)?;
        covered.results.iter().filter(|_| output.json).try_for_each(|result| console.print_json(result))?;
        output.report.iter().try_for_each(|path| covered.report(&project).write(path))?;
        if let Some(path) = &output.export {
            let (settings, tokenizer) = match models.writer {
                Some(Writer { asker, .. }) => (asker.settings, Some(asker.tokenizer)),
                None => {
                    Model::outline(&models.options, &progress).map(|model| (model.settings, model.tokenizer.ok()))?
                }
            };
            dataset::write(path, &covered.rows(&project, &settings, tokenizer.as_deref())?)?;
        }
        conclude(args, &covered.summary(), &covered.changes, console)?;
        Outcome::Done
    } else {
        let repaired = python::repair(&job, &mut models, &budget, &progress)?;
        output.deliver(&repaired.changes, root, console)?;
        repaired.results.iter().filter(|_| output.json).try_for_each(|result| console.print_json(result))?;
        output.report.iter().try_for_each(|path| repaired.report(&project).write(path))?;
        conclude(args, &repaired.summary(), &repaired.changes, console)?;
        if repaired.is_whole() { Outcome::Done } else { Outcome::SomeFailed }
    };
    budget.fail_if_interrupted().map(|()| outcome)
}

/// The summary is the result where stdout has no other.
fn conclude(args: &CoverArgs, summary: &str, changes: &[FileChange], console: &Console) -> Result<()> {
    if (args.output.write || args.measure) && !args.output.json {
        console.print(&format!("{summary}\n"))?;
    } else {
        console.notice(summary);
    }
    if args.output.write {
        changes.iter().for_each(|change| console.notice(&format!("wrote {}", change.path)));
    } else if !changes.is_empty() {
        console.notice("nothing in the project has changed; --write applies this");
    }
    Ok(())
}
