//! `logits`: a back end's raw output, for scripts that compare it with another implementation's.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use exlong_base::{Error, Result, storage};

use super::options::ModelArgs;
use super::{Console, Outcome};
use crate::backend::{self, BlockId, Draw, Sampling, Span, Step, TokenId};
use crate::model::Model;

#[derive(Args)]
pub(super) struct LogitsArgs {
    /// Token ids
    #[arg(long, required = true, value_delimiter = ',')]
    tokens: Vec<TokenId>,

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
    let (options, progress) = (args.model.options(), console.progress());
    let mut backend = backend::open(&Model::open(&options, &progress)?.weights, &options.backend(), &progress)?;
    let (limits, length) = (backend.limits(), args.tokens.len());
    let longest = limits.context.min(limits.blocks * limits.block_tokens);
    if args.decode >= length || length > longest || args.tokens.iter().any(|&token| token as usize >= limits.vocab) {
        let vocab = limits.vocab;
        return Err(Error::input(format!("give more tokens than --decode, at most {longest}, each below {vocab}")));
    }
    let (prompt, mut start, mut logits) = (length - args.decode, 0, Vec::new());
    while start < length {
        let end = prompt.min(start + limits.step_rows).max(start + 1);
        let blocks = (0..end.div_ceil(limits.block_tokens) as BlockId).collect();
        let draw = Draw { row: end - start - 1, sampling: Sampling::GREEDY, key: 0, mask: None, after_draft: false };
        logits.extend(backend.logits(&Step {
            copies: Vec::new(),
            tokens: args.tokens[start..end].to_vec(),
            spans: vec![Span { rows: 0..end - start, start, blocks }],
            draws: (end >= prompt).then_some(draw).into_iter().collect(),
        })?);
        start = end;
    }
    let bytes: Vec<u8> = logits.iter().flat_map(|logit| logit.to_le_bytes()).collect();
    storage::write_atomically(&args.output, |file| {
        file.write_all(&bytes).map_err(|error| Error::io("write", &args.output, error))
    })?;
    Ok(Outcome::Done)
}
