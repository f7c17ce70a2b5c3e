//! `exlong-gen merge`

use std::path::PathBuf;

use clap::Args;
use exlong_gen::{ModelOptions, Precision, Result, models};

use super::Outcome;
use super::console::Console;
use super::options::WeightsArgs;

#[derive(Args)]
pub(super) struct MergeArgs {
    /// A new or empty folder for the checkpoint
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    #[command(flatten)]
    weights: WeightsArgs,

    /// How the weights are written; auto is as the base model stores them
    #[arg(long, default_value_t, value_name = "auto|f32|bf16")]
    precision: Precision,
}

pub(super) fn run(args: &MergeArgs, console: &Console) -> Result<Outcome> {
    let options = ModelOptions { precision: args.precision, ..args.weights.options() };
    let name = models::merge(&options, &args.output, &console.progress())?;
    console.notice(&format!("wrote {name} to {}", args.output.display()));
    Ok(Outcome::Done)
}
