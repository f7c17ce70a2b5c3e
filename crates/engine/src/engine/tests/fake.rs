//! A back end whose draws are a hash of the tokens that it really finds in the KV blocks, so that any slip in
//! sharing, copying or evicting a block changes the text.

use std::collections::HashSet;

use exlong_base::digest::mix;
use exlong_base::{Error, Result};

use crate::backend::{Backend, Description, Draw, Limits, Step, TokenMask};
use crate::model::TokenId;
use crate::{Device, Precision};

pub const VOCAB: usize = 64;
pub const EOS: TokenId = 0;

/// Mostly it copies what followed the last pair of tokens before, as real models do, so that drafts are often
/// right. Otherwise it depends on the whole history, and at a temperature sometimes on the key.
pub fn model(history: &[TokenId], temperature: f32, key: u64, mask: Option<&TokenMask>) -> TokenId {
    let hash = history.iter().fold(0, |hash, &token| mix(hash, token.into()));
    let pair = &history[history.len().saturating_sub(2)..];
    let copied = history.windows(3).rev().find(|window| window[..2] == *pair).map(|window| window[2]);
    let token = match copied {
        _ if temperature > 0.0 && key.is_multiple_of(12) => (mix(hash, key) % VOCAB as u64) as TokenId,
        Some(token) if !hash.is_multiple_of(12) => token,
        _ if !hash.is_multiple_of(5) => history[(hash >> 8) as usize % history.len()],
        _ => ((hash >> 8) % VOCAB as u64) as TokenId,
    };
    let allows = |&token: &TokenId| mask.is_none_or(|mask| mask.words()[token as usize / 32] >> (token % 32) & 1 == 1);
    (token..VOCAB as TokenId).chain(0..token).find(allows).expect("a mask allows a token")
}

pub struct Fake {
    pub limits: Limits,
    pub device: Device,
    /// Tests of the policy alone skip the cache, and draw noise.
    pub reads_cache: bool,
    pub steps_until_failure: usize,
    /// The token and the position in each slot of each block that has been written.
    cache: Vec<Vec<Option<(TokenId, usize)>>>,
}

impl Fake {
    pub fn new(blocks: usize, block_tokens: usize, step_rows: usize, step_draws: usize) -> Self {
        let limits =
            Limits { vocab: VOCAB, context: 4096, block_tokens, blocks, step_rows, step_draws, cheap_rows: 16 };
        Self { limits, device: Device::Cpu, reads_cache: true, steps_until_failure: usize::MAX, cache: Vec::new() }
    }

    pub fn blocks_written(&self) -> usize {
        self.cache.len()
    }

    fn block(&mut self, id: u32) -> &mut Vec<Option<(TokenId, usize)>> {
        assert!((id as usize) < self.limits.blocks);
        if self.cache.len() <= id as usize {
            self.cache.resize(id as usize + 1, vec![None; self.limits.block_tokens]);
        }
        &mut self.cache[id as usize]
    }

    fn check_shape(&self, step: &Step) {
        assert!(step.tokens.len() <= self.limits.step_rows && step.draws.len() <= self.limits.step_draws);
        assert!(step.draws.is_sorted_by_key(|draw| draw.row));
        let mut next_row = 0;
        for span in &step.spans {
            assert!(span.rows.start == next_row && !span.rows.is_empty() && span.end() <= self.limits.context);
            assert_eq!(span.blocks.len(), span.end().div_ceil(self.limits.block_tokens));
            next_row = span.rows.end;
        }
        assert_eq!(next_row, step.tokens.len());
        let targets: HashSet<_> = step.copies.iter().map(|copy| copy.1).collect();
        assert!(targets.len() == step.copies.len() && step.copies.iter().all(|copy| !targets.contains(&copy.0)));
    }

    fn write(&mut self, step: &Step) {
        for &(from, to) in &step.copies {
            *self.block(to) = self.block(from).clone();
        }
        let (size, mut written) = (self.limits.block_tokens, HashSet::new());
        for span in &step.spans {
            for (position, row) in (span.start..).zip(span.rows.clone()) {
                let (block, slot) = (span.blocks[position / size], position % size);
                assert!(written.insert((block, slot)), "two rows of a step write one slot");
                self.block(block)[slot] = Some((step.tokens[row], position));
            }
        }
    }

    fn draw(&self, step: &Step, draw: &Draw) -> TokenId {
        if !self.reads_cache {
            return (draw.key % VOCAB as u64) as TokenId;
        }
        let span = step.spans.iter().find(|span| span.rows.contains(&draw.row)).expect("a draw names a row");
        let size = self.limits.block_tokens;
        let read = |position: usize| {
            let slot = self.cache[span.blocks[position / size] as usize][position % size];
            slot.filter(|slot| slot.1 == position).expect("the slot was written for this position").0
        };
        let history: Vec<_> = (0..=span.start + draw.row - span.rows.start).map(read).collect();
        model(&history, draw.sampling.temperature, draw.key, draw.mask.as_deref())
    }
}

impl Backend for Fake {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn description(&self) -> Description {
        Description { device: self.device, precision: Precision::F32, kernel: "fake".into() }
    }

    fn step(&mut self, step: &Step) -> Result<Vec<Option<TokenId>>> {
        self.steps_until_failure =
            self.steps_until_failure.checked_sub(1).ok_or(Error::environment("the card fell out"))?;
        self.check_shape(step);
        if self.reads_cache {
            self.write(step);
        }
        let mut drawn: Vec<Option<TokenId>> = Vec::new();
        for draw in &step.draws {
            let counts = !draw.after_draft || drawn.last() == Some(&Some(step.tokens[draw.row]));
            drawn.push(counts.then(|| self.draw(step, draw)));
        }
        Ok(drawn)
    }

    fn logits(&mut self, _: &Step) -> Result<Vec<f32>> {
        unreachable!("the scheduler only draws")
    }
}
