//! What the engine has done so far.

use std::time::Duration;

/// Totals over every replica since the engine was loaded.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Tokens of the prompts that have started, each prompt counted once.
    pub prompt_tokens: u64,
    /// Those of them that another prompt had already computed.
    pub prefix_hits: u64,
    /// Tokens written, over all samples.
    pub output_tokens: u64,
    /// Tokens that were guessed and run.
    pub drafted: u64,
    /// Those of them that the model then drew.
    pub accepted: u64,
    /// How often a sequence gave up its KV blocks, to compute them again later.
    pub preemptions: u64,
    pub steps: u64,
    /// Steps that held both prefill and decode rows.
    pub mixed_steps: u64,
    pub rows: u64,
    /// Time spent outside the back end.
    pub scheduling: Duration,
}

impl Statistics {
    pub(super) fn add(&mut self, other: &Self) {
        self.prompt_tokens += other.prompt_tokens;
        self.prefix_hits += other.prefix_hits;
        self.output_tokens += other.output_tokens;
        self.drafted += other.drafted;
        self.accepted += other.accepted;
        self.preemptions += other.preemptions;
        self.steps += other.steps;
        self.mixed_steps += other.mixed_steps;
        self.rows += other.rows;
        self.scheduling += other.scheduling;
    }
}
