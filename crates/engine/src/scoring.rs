//! How well a model predicts a text, which measures what a precision costs, and its raw logits.

use std::path::Path;

use exlong_base::{Error, Progress, Result, text};
use exlong_kernels::log_probability;
use serde::Serialize;

use crate::ModelOptions;
use crate::backend::{self, Backend, BlockId, Description, Draw, Limits, Sampling, Span, Step};
use crate::model::{Model, TokenId};

/// Bounds the memory that logits take.
const ROWS_AT_ONCE: usize = 96;
const MAX_TEXT_BYTES: u64 = 16_000_000;

/// How well a model predicts a text.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Perplexity {
    pub perplexity: f64,
    /// How many were predicted.
    pub tokens: usize,
    pub kernel: String,
    pub model: String,
    pub device: String,
    pub precision: String,
    /// The negative log-likelihood of each window, in nats.
    pub windows: Vec<f64>,
}

/// The text of a file is cut into windows of `window` tokens, and each is read as a prompt of its own.
/// Its first `unscored` tokens are only read.
pub fn perplexity(
    path: &Path,
    window: usize,
    unscored: usize,
    options: &ModelOptions,
    progress: &Progress,
) -> Result<Perplexity> {
    let bytes = text::read_at_most(path, MAX_TEXT_BYTES)?;
    let (text, _, false) = encoding_rs::UTF_8.decode(&bytes) else {
        return Err(Error::input(format!("{} is not UTF-8", path.display())).with_hint("save it as UTF-8"));
    };
    let text = text::with_newlines(&text);
    let model = backend::fetch_model(options, progress)?;
    let (start, tokens) = (model.tokenizer.encode_raw(""), model.tokenizer.encode_text(&text));
    let given = start.len().saturating_add(unscored).max(1);
    let windows = tokens.chunks(window.max(1)).map(|tokens| [&start, tokens].concat());
    let windows: Vec<_> = windows.filter(|window| window.len() > given).collect();
    if windows.is_empty() {
        return Err(Error::input(format!("{} leaves no token to predict", path.display()))
            .with_hint("give a longer text, and --prompt-tokens of at least 2, and above --unscored"));
    }

    let mut backend = backend::open(&model.weights, &options.into(), progress)?;
    let tokens: usize = windows.iter().map(|window| window.len() - given).sum();
    let (length, count) = (text.len() as u64, windows.len() as u64);
    let (blocks, longest) = all_blocks(backend.limits());
    if let Some(length) = windows.iter().map(Vec::len).find(|&length| length > longest) {
        return Err(Error::input(format!("{length} tokens do not fit: the context and memory here allow {longest}"))
            .with_hint("lower --prompt-tokens"));
    }
    let score = |(done, window): (u64, &Vec<_>)| {
        surprise(&mut *backend, &blocks, window, 0, given)
            .inspect(|_| progress.bytes("scoring the text", length * done / count, length))
    };
    let windows = (1..).zip(&windows).map(score).collect::<Result<Vec<_>>>()?;
    let perplexity = (windows.iter().sum::<f64>() / tokens as f64).exp();
    let Description { device, precision, kernel } = backend.description();
    let (device, precision) = (device.to_string(), precision.to_string());
    Ok(Perplexity { perplexity, tokens, kernel, model: model.name, device, precision, windows })
}

/// A row of logits after the prompt, and one after each of the last `decoded` tokens, which go in one at a time.
pub fn logits(tokens: &[TokenId], decoded: usize, options: &ModelOptions, progress: &Progress) -> Result<Vec<f32>> {
    let mut backend = backend::open(&backend::fetch_model(options, progress)?.weights, &options.into(), progress)?;
    let (limits, length) = (backend.limits(), tokens.len());
    let ((blocks, longest), vocab) = (all_blocks(limits), limits.vocab);
    if decoded >= length || length > longest || tokens.iter().any(|&token| token as usize >= vocab) {
        return Err(Error::input(format!("give more tokens than --decode, at most {longest}, each below {vocab}")));
    }
    let (prompt, mut start, mut logits) = (length - decoded, 0, Vec::new());
    while start < length {
        let end = prompt.min(start + limits.step_rows).max(start + 1);
        let wanted = (end >= prompt).then_some(end - start - 1);
        logits.extend(backend.logits(&step(
            &tokens[start..end],
            start,
            &blocks[..end.div_ceil(limits.block_tokens)],
            wanted,
        ))?);
        start = end;
    }
    Ok(logits)
}

/// Gives a model's logits at chosen places of one sequence after another.
pub struct Reader(Box<dyn Backend>);

impl Reader {
    pub fn open(model: &Model, options: &ModelOptions, progress: &Progress) -> Result<Self> {
        backend::open(&model.weights, &options.into(), progress).map(Self)
    }

    pub fn description(&self) -> Description {
        self.0.description()
    }

    /// The most tokens of a sequence.
    pub fn longest(&self) -> usize {
        all_blocks(self.0.limits()).1
    }

    /// Calls `take` with the index of each of `positions`, which ascend, and the logits that follow it.
    pub fn read(&mut self, tokens: &[TokenId], positions: &[usize], take: impl FnMut(usize, &mut [f32])) -> Result<()> {
        let (blocks, longest) = all_blocks(self.0.limits());
        if tokens.len() > longest {
            return Err(Error::input(format!(
                "{} tokens do not fit: the context and memory here allow {longest}",
                tokens.len()
            )));
        }
        read_at(&mut *self.0, &blocks, tokens, 0, positions, take)
    }
}

/// As [`Reader::read`]. `blocks` hold the first `start` tokens already, and no position is among those.
fn read_at(
    backend: &mut dyn Backend,
    blocks: &[BlockId],
    tokens: &[TokenId],
    start: usize,
    positions: &[usize],
    mut take: impl FnMut(usize, &mut [f32]),
) -> Result<()> {
    let (limits, mut done) = (backend.limits(), 0);
    let size = ROWS_AT_ONCE.min(limits.step_rows).min(limits.step_draws);
    for (start, inputs) in (start..).step_by(size).zip(tokens[start..].chunks(size)) {
        let end = start + inputs.len();
        let wanted = positions[done..].iter().take_while(|&&position| position < end).map(|position| position - start);
        let step = step(inputs, start, &blocks[..end.div_ceil(limits.block_tokens)], wanted);
        for logits in backend.logits(&step)?.chunks_exact_mut(limits.vocab) {
            take(done, logits);
            done += 1;
        }
    }
    Ok(())
}

/// For a single sequence that has the cache to itself, with the most tokens that it may then have.
fn all_blocks(limits: Limits) -> (Vec<BlockId>, usize) {
    ((0..limits.blocks as BlockId).collect(), limits.context.min(limits.blocks * limits.block_tokens))
}

/// Of a single sequence.
fn step(tokens: &[TokenId], start: usize, blocks: &[BlockId], wanted: impl IntoIterator<Item = usize>) -> Step {
    let draw = |row| Draw { row, sampling: Sampling::GREEDY, key: 0, mask: None, after_draft: false };
    Step {
        copies: Vec::new(),
        tokens: tokens.to_vec(),
        spans: vec![Span { rows: 0..tokens.len(), start, blocks: blocks.to_vec() }],
        draws: wanted.into_iter().map(draw).collect(),
    }
}

/// The negative log-likelihood, in nats, of all of `tokens` after the first `given`, which is at least 1.
/// `blocks` hold the first `start` tokens already.
pub(crate) fn surprise(
    backend: &mut dyn Backend,
    blocks: &[BlockId],
    tokens: &[TokenId],
    start: usize,
    given: usize,
) -> Result<f64> {
    let (inputs, mut total) = (&tokens[..tokens.len() - 1], 0.0);
    let positions: Vec<_> = (start.max(given - 1)..inputs.len()).collect();
    read_at(backend, blocks, inputs, start, &positions, |index, logits| {
        total -= log_probability(logits, tokens[positions[index] + 1]);
    })?;
    Ok(total)
}
