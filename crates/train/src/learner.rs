//! What works out a loss and its gradient: our kernels on the CPU, or candle's graph.

use exlong_base::{Error, Progress, Result};
use exlong_engine::backend::reference;
use exlong_engine::model::config::ModelConfig;
use exlong_engine::model::weights::Weights;
use exlong_engine::{Device, ModelOptions};

use crate::examples::Example;
use crate::parameters::Branches;
use crate::random::Dropout;
use crate::{cpu, graph};

pub(crate) trait Learner {
    /// The device and the precision, for a notice.
    fn description(&self) -> String;

    /// Also clears the gradient.
    fn set_parameters(&mut self, parameters: &[f32]) -> Result<()>;

    /// The sum over the labels. With backpropagation there is dropout, and the gradient is accumulated.
    fn loss(&mut self, example: &Example, backprop: Option<Backprop>) -> Result<f64>;

    fn gradient(&mut self) -> Result<&[f32]>;
}

#[derive(Clone, Copy)]
pub(crate) struct Backprop {
    /// Of each label's loss in the gradient.
    pub weight: f32,
    pub dropout_key: u64,
}

pub(crate) struct Setup<'a> {
    pub weights: &'a dyn Weights,
    pub options: &'a ModelOptions,
    pub branches: Branches,
    pub dropout: Dropout,
    /// No example has more tokens.
    pub longest: usize,
    pub gradient_checkpointing: Option<bool>,
}

pub(crate) fn open(setup: Setup, progress: &Progress) -> Result<Box<dyn Learner>> {
    match card(setup.options.device, progress)? {
        Some(card) => graph::open(setup, card),
        None if reference::is_requested()? => graph::open(setup, candle_core::Device::Cpu),
        None => cpu::open(setup),
    }
}

/// The GPU to train on, if any.
pub(crate) fn card(device: Device, progress: &Progress) -> Result<Option<candle_core::Device>> {
    let open = |ordinal| {
        if !cfg!(feature = "cuda") {
            return Err(Error::environment("this build trains on the CPU only")
                .with_hint("for a GPU, install with `--features train-cuda`, as docs/training.md says"));
        }
        candle_core::Device::new_cuda(ordinal).map_err(|error| {
            Error::environment(format!("cannot open cuda:{ordinal}")).with_source(error).with_hint("use --device cpu")
        })
    };
    match device {
        Device::Cpu => Ok(None),
        Device::Cuda(ordinal) => open(ordinal.unwrap_or(0)).map(Some),
        _ => Ok(open(0)
            .inspect_err(|error| {
                if exlong_engine::backend::cuda::has_driver() {
                    progress.notice(format!("{}; using the CPU", error.with_causes()));
                }
            })
            .ok()),
    }
}

/// For each position, the cosines and then the sines of RoPE.
pub(crate) fn angles(config: &ModelConfig, positions: usize) -> Vec<f32> {
    let row = |position: usize| {
        let angles = config.rope.frequencies.iter().map(move |frequency| position as f32 * frequency);
        angles.clone().map(f32::cos).chain(angles.map(f32::sin)).map(|part| part * config.rope.scale)
    };
    (0..positions).flat_map(row).collect()
}
