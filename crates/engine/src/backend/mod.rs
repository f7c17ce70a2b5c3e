//! What runs a model. The scheduler moves ids and counts; a back end owns the device and every tensor.

mod cache;
mod choose;
pub mod cpu;
pub mod cuda;
pub mod reference;
pub mod rounding;
mod step;

use exlong_base::Result;

use crate::model::TokenId;
use crate::{Device, ModelOptions, Precision};
pub use cache::reserve;
pub use choose::fetch_model;
pub(crate) use choose::{open, open_up_to};
pub use step::{BlockId, Draw, Sampling, Span, Step, TokenMask};

/// What a back end is opened with.
#[derive(Debug, Clone, Default)]
pub(crate) struct BackendOptions {
    pub device: Device,
    pub precision: Precision,
    /// CPU threads; by default one for each core that this process may use.
    pub threads: Option<usize>,
    /// The most memory for the KV cache; by default a share of what is free.
    pub kv_bytes: Option<u64>,
}

impl From<&ModelOptions> for BackendOptions {
    fn from(options: &ModelOptions) -> Self {
        let precision = if options.precision == Precision::Stored { Precision::Auto } else { options.precision };
        Self { device: options.device, precision, threads: options.threads, kv_bytes: None }
    }
}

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
pub struct Description {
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
