//! What runs a model. The scheduler moves ids and counts; a back end owns the device and every tensor.

mod choose;
pub(crate) mod cpu;
pub(crate) mod cuda;
mod options;
pub(crate) mod perplexity;
pub(crate) mod reference;
mod step;

use exlong_base::Result;

pub(crate) use choose::{check_fit, open, open_replicas};
pub(crate) use options::BackendOptions;
pub use options::{Device, Precision};
pub(crate) use step::{BlockId, Draw, Sampling, Span, Step, TokenId, TokenMask};

/// What the scheduler must know to fill a step well.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub vocab: usize,
    /// The most tokens in one sequence that the model allows.
    pub context: usize,
    pub block_tokens: usize,
    /// Block ids are `0..blocks`. On the CPU a block takes memory only once it has been written.
    pub blocks: usize,
    /// The most rows in a step.
    pub step_rows: usize,
    /// The most draws in a step.
    pub step_draws: usize,
    /// Up to about this many rows, a step costs little more than one row does: reading the weights dominates.
    pub cheap_rows: usize,
}

/// What is doing the work, for reports.
#[derive(Debug, Clone)]
pub(crate) struct Description {
    /// `Cpu` or `Cuda`, never `Auto`.
    pub device: Device,
    /// Never `Auto`.
    pub precision: Precision,
    /// The family of kernels, such as `avx2` or `cuda-sm_90`.
    pub kernel: String,
}

pub(crate) trait Backend: Send {
    fn limits(&self) -> Limits;

    fn description(&self) -> Description;

    /// Runs the step, and gives each draw's token: `None` for a draw after a rejected draft.
    fn step(&mut self, step: &Step) -> Result<Vec<Option<TokenId>>>;

    /// Runs the step, and gives `vocab` logits for each draw's row instead of drawing.
    fn logits(&mut self, step: &Step) -> Result<Vec<f32>>;
}
