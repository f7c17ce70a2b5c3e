//! How well a back end predicts a text: the measure of what a precision costs.

use exlong_base::{Error, Result};
use exlong_kernels::log_probability;

use super::{Backend, BlockId, Draw, Sampling, Span, Step, TokenId};

/// Bounds the memory that logits take.
const ROWS_AT_ONCE: usize = 96;

/// The negative log-likelihood, in nats, of all of `tokens` after the first `given`, which is at least 1.
pub(crate) fn surprise(backend: &mut dyn Backend, tokens: &[TokenId], given: usize) -> Result<f64> {
    let limits = backend.limits();
    let longest = limits.context.min(limits.blocks * limits.block_tokens);
    if tokens.len() > longest {
        return Err(Error::input(format!(
            "{} tokens do not fit: the context and memory here allow {longest}",
            tokens.len()
        ))
        .with_hint("lower --prompt-tokens"));
    }
    let (mut start, mut total) = (0, 0.0);
    for inputs in tokens[..tokens.len() - 1].chunks(ROWS_AT_ONCE.min(limits.step_rows).min(limits.step_draws)) {
        let blocks = (0..(start + inputs.len()).div_ceil(limits.block_tokens) as BlockId).collect();
        let scored = (0..inputs.len()).filter(|row| start + row + 1 >= given);
        let step = Step {
            copies: Vec::new(),
            tokens: inputs.to_vec(),
            spans: vec![Span { rows: 0..inputs.len(), start, blocks }],
            draws: scored
                .map(|row| Draw { row, sampling: Sampling::GREEDY, key: 0, mask: None, after_draft: false })
                .collect(),
        };
        for (draw, logits) in step.draws.iter().zip(backend.logits(&step)?.chunks_exact(limits.vocab)) {
            total -= log_probability(logits, tokens[start + draw.row + 1]);
        }
        start += inputs.len();
    }
    Ok(total)
}
