//! `exlong-gen drill`: the rows that our own adapter is trained on, and a model's marks. `benches/` runs it.

use std::path::PathBuf;

use clap::Args;
use exlong_base::{Budget, Result};

use super::Outcome;
use super::console::Console;
use super::decoding::DecodingArgs;
use super::options::ModelArgs;
use crate::java::Drill;
use crate::{Generator, Project};

#[derive(Args)]
pub(super) struct DrillArgs {
    /// A project in Maven's layout
    #[arg(long, value_name = "DIR")]
    project: PathBuf,

    /// Its libraries, with JUnit 4
    #[arg(long)]
    classpath: String,

    /// How many throws to take, in a fixed random order
    #[arg(long, value_name = "N")]
    throws: usize,

    /// Print the model's test for each throw and its status, instead of rows for `train`
    #[arg(long)]
    mark: bool,

    #[command(flatten)]
    model: ModelArgs,

    #[command(flatten)]
    decoding: DecodingArgs,
}

pub(super) fn run(args: &DrillArgs, console: &Console) -> Result<Outcome> {
    let (progress, unlimited) = (console.progress(), Budget::new(None, Default::default()));
    let project = Project::open(&args.project, &progress)?;
    let mut drill = Drill::start(&project, &args.classpath, args.throws, &unlimited)?;
    if args.mark {
        let mut generator = Generator::load(&args.model.options(), &progress)?;
        let chosen = args.decoding.resolve(generator.decoding_mut().clone())?;
        generator.set_context(chosen.context());
        *generator.decoding_mut() = chosen.decoding;
        drill.marks(&mut generator, &unlimited, |mark| console.print_json(&mark))?;
    } else {
        drill.rows(|row| console.print_json(&row))?;
    }
    Ok(Outcome::Done)
}
