//! The one ragged batch that a back end gets for each step.

use std::ops::Range;
use std::sync::Arc;

use exlong_base::{Error, Result};
use exlong_kernels::Choice;

use crate::model::TokenId;

pub use exlong_kernels::Sampling;

/// A block of the KV cache, which holds `Limits::block_tokens` consecutive positions in every layer.
pub type BlockId = u32;

/// Prefill chunks, decodes and drafts together.
///
/// Within a layer every span's keys and values are written before any span attends. So a span may
/// read a block that another span of the same step fills.
#[derive(Debug, Clone, Default)]
pub struct Step {
    /// Whole blocks to copy before anything else, as `(from, to)`. No block is both read and written.
    pub copies: Vec<(BlockId, BlockId)>,
    /// The new tokens of every span, in the order of the spans. An index into this is a row.
    pub tokens: Vec<TokenId>,
    /// Spans that share leading blocks are neighbours, so that a back end can read those blocks once.
    pub spans: Vec<Span>,
    /// In the order of their rows. Several may name one row: the samples of one prompt.
    pub draws: Vec<Draw>,
}

impl Step {
    /// Takes what each draw gave, and drops those that follow a rejected draft. Any other must be a token.
    pub(crate) fn verify(&self, mut tokens: Vec<Option<TokenId>>) -> Result<Vec<Option<TokenId>>> {
        let mut previous = None;
        for (draw, token) in self.draws.iter().zip(&mut tokens) {
            if draw.after_draft && previous != Some(self.tokens[draw.row]) {
                *token = None;
            } else if token.is_none() {
                return Err(Error::input("the model's logits are not numbers")
                    .with_hint("check the weights and the adapter for NaN or infinite values"));
            }
            previous = *token;
        }
        Ok(tokens)
    }
}

/// Consecutive new tokens of one sequence.
#[derive(Debug, Clone)]
pub struct Span {
    pub rows: Range<usize>,
    /// The position of the first of them. All earlier positions are in the cache.
    pub start: usize,
    /// The blocks of positions `0..self.end()`.
    pub blocks: Vec<BlockId>,
}

impl Span {
    pub fn end(&self) -> usize {
        self.start + self.rows.len()
    }
}

/// A request for the token that follows a row.
#[derive(Debug, Clone)]
pub struct Draw {
    pub row: usize,
    pub sampling: Sampling,
    /// All the randomness of this draw; see `exlong_kernels::gumbel_noise`.
    pub key: u64,
    pub mask: Option<Arc<TokenMask>>,
    /// The row's token is a draft: this draw counts only if the draw before it counted and gave that token.
    pub after_draft: bool,
}

impl Draw {
    pub(crate) fn choice<'a>(&'a self, logits: &'a [f32]) -> Choice<'a> {
        Choice { logits, sampling: self.sampling, key: self.key, mask: self.mask.as_ref().map(|mask| mask.words()) }
    }
}

/// The tokens that a draw may give, at least one: bit `t % 32` of word `t / 32` for token `t`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TokenMask(Vec<u32>);

impl TokenMask {
    pub fn new(vocab: usize, allowed: impl IntoIterator<Item = TokenId>) -> Self {
        let mut words = vec![0; vocab.div_ceil(32)];
        for token in allowed {
            words[token as usize / 32] |= 1 << (token % 32);
        }
        Self(words)
    }

    pub fn allows(&self, token: TokenId) -> bool {
        self.0[token as usize / 32] >> (token % 32) & 1 == 1
    }

    pub fn forbid(&mut self, token: TokenId) {
        self.0[token as usize / 32] &= !(1 << (token % 32));
    }

    pub fn words(&self) -> &[u32] {
        &self.0
    }
}
