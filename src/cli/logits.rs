//! `logits`: a back end's raw output, for scripts that compare it with another implementation's.

use std::path::PathBuf;

use clap::Args;
use exlong_gen::{Error, Result, models};

use super::options::ModelArgs;
use super::{Console, Outcome};

#[derive(Args)]
pub(super) struct LogitsArgs {
    /// Token ids
    #[arg(long, required = true, value_delimiter = ',')]
    tokens: Vec<u32>,

    /// How many of the last tokens go in one at a time, as in decoding
    #[arg(long, default_value_t = 0)]
    decode: usize,

    /// Gets little-endian f32 logits: a row after the prompt, and one after each decoded token
    #[arg(short, long)]
    output: PathBuf,

    #[command(flatten)]
    model: ModelArgs,
}

pub(super) fn run(args: &LogitsArgs, console: &Console) -> Result<Outcome> {
    let logits = models::logits(&args.tokens, args.decode, &args.model.options(), &console.progress())?;
    let bytes: Vec<u8> = logits.iter().flat_map(|logit| logit.to_le_bytes()).collect();
    std::fs::write(&args.output, bytes).map_err(|error| Error::io("write", &args.output, error))?;
    Ok(Outcome::Done)
}
