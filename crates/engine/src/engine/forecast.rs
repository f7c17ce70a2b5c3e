//! What running and waiting sequences are expected to need, learnt from those that came before.

use super::branch::Branch;
use crate::backend::Limits;

/// Rows of a paced step come in multiples of this, which is a whole number of tiles for any matrix kernel.
const ROW_TILE: usize = 128;

/// Memory is set aside for no more of an output's next tokens than this. A client that sets no cap gets the whole
/// context as its cap, and would otherwise keep all others waiting.
const MOST_FORESEEN: usize = 1024;

pub(super) struct Forecast {
    /// Outputs use this share of their token cap, and take this many steps for each token of the cap.
    cap_used: f32,
    steps_per_cap: f32,
    /// Of lately admitted prompts, once there has been one.
    usual: Option<Admission>,
}

#[derive(Debug, Clone, Copy)]
struct Admission {
    prefill_rows: f32,
    blocks: f32,
    most_new: f32,
}

fn drift(mean: &mut f32, value: f32) {
    *mean += (value - *mean) / 16.0;
}

impl Forecast {
    pub fn new() -> Self {
        Self { cap_used: 1.0, steps_per_cap: 1.0, usual: None }
    }

    pub fn admitted(&mut self, branch: &Branch, blocks: usize) {
        let new = Admission {
            prefill_rows: branch.pending() as f32,
            blocks: blocks as f32,
            most_new: branch.terms.most_new as f32,
        };
        let usual = self.usual.get_or_insert(new);
        drift(&mut usual.prefill_rows, new.prefill_rows);
        drift(&mut usual.blocks, new.blocks);
        drift(&mut usual.most_new, new.most_new);
    }

    pub fn finished(&mut self, branch: &Branch, written: usize) {
        drift(&mut self.cap_used, written as f32 / branch.terms.most_new as f32);
        drift(&mut self.steps_per_cap, branch.steps as f32 / branch.terms.most_new as f32);
    }

    /// The blocks that a branch with `held` blocks is likely to take before it ends, should its samples part now.
    pub fn growth(&self, branch: &Branch, held: usize, block_tokens: usize) -> usize {
        let likely = (branch.terms.most_new as f32 * self.cap_used * 1.25) as usize;
        let more = likely.saturating_sub(branch.written()).max(block_tokens).min(branch.room()).min(MOST_FORESEEN);
        let end = (branch.tokens.len() + more).div_ceil(block_tokens);
        let for_each_fork = end - branch.tokens.len() / block_tokens;
        end.saturating_sub(held) + (branch.samples.len() - 1) * for_each_fork
    }

    /// The most rows for a step that has `decodes`, while `waiting` prompts compete for `spare` blocks.
    ///
    /// Filling the cache at full speed makes a convoy: its sequences decode together with no prefill to share the
    /// reading of the weights, and end together. So prompts enter at the rate at which a full cache lets them out.
    pub fn step_rows(&self, decodes: usize, waiting: usize, spare: usize, limits: &Limits) -> usize {
        let Some(usual) = self.usual.filter(|usual| decodes > 0 && waiting as f32 * usual.blocks > spare as f32) else {
            return limits.step_rows;
        };
        let residents = limits.blocks as f32 / usual.blocks;
        let pace = (residents - 1.0) * usual.prefill_rows / (usual.most_new * self.steps_per_cap).max(1.0);
        let tiled = (decodes + pace as usize) / ROW_TILE * ROW_TILE;
        tiled.max((decodes + limits.cheap_rows.max(ROW_TILE / 2)).next_multiple_of(ROW_TILE)).min(limits.step_rows)
    }
}
