//! The CUDA back end: cuBLAS for the large products, and the kernels in `kernels/cuda` for all else.

mod blas;
mod check;
mod compile;
mod driver;
mod experts;
mod forward;
mod kernels;
mod libraries;
mod memory;
mod plan;
mod products;
mod runner;
mod weights;

use exlong_base::{Error, Progress, Result, size};
use exlong_kernels::cuda::{BLOCK_TOKENS, SCALE_GROUP};

use super::rounding::{Rounded, Widths};
use super::{Backend, BackendOptions, Description, Limits, Step, cache, cpu};
use crate::model::TokenId;
use crate::model::config::ModelConfig;
use crate::model::weights::Weights;
use crate::{Device, Precision};
use blas::Blas;
pub use check::Finding;
pub use compile::Variant;
use driver::Gpu;
pub use driver::count_cards;
use kernels::Kernels;
pub use libraries::has_driver;
use libraries::spelled;
use memory::Capacity;
use runner::Runner;

/// A card that is ready for a model of one shape, but holds no weights yet.
pub(crate) struct Card {
    kernels: Kernels,
    pub precision: Precision,
    capacity: Capacity,
    /// For rounding to 4 bits.
    threads: Option<usize>,
}

impl Card {
    /// Fails if the card, its libraries or its memory will not do, or if its kernels fail their check.
    pub fn open(ordinal: usize, config: &ModelConfig, options: &BackendOptions, progress: &Progress) -> Result<Self> {
        let gpu = Gpu::open(ordinal)?;
        refuse_unsupported(config, options.precision)?;
        let blas = Blas::new(&gpu)?;
        let (precision, variant, capacity) =
            memory::fit(config, options.precision, options.kv_bytes, gpu.free_bytes()?, gpu.shares_host_memory)?;
        let mut kernels = Kernels::load(&gpu, Some(blas), variant)?;
        check::ensure(&mut kernels, progress)?;
        Ok(Self { kernels, precision, capacity, threads: options.threads })
    }

    pub fn load(self, weights: &dyn Weights, progress: &Progress) -> Result<Box<dyn Backend>> {
        let Self { kernels, precision, capacity, threads } = self;
        kernels.gpu.bind()?;
        let runner = if precision == Precision::Q4 {
            let cpu = cpu::kernels(threads)?;
            let rounded =
                Rounded::new(weights, Widths::of(weights.config()), &cpu).saved(&cache::folder()?, progress)?;
            Runner::new(&kernels, &rounded, capacity, progress)?
        } else {
            Runner::new(&kernels, weights, capacity, progress)?
        };
        let (name, tokens) = (&kernels.gpu.name, capacity.blocks * BLOCK_TOKENS);
        let bytes = size::binary(runner.model.scratch.cache.bytes as u64);
        progress
            .detail(format!("the {name} runs the model at {precision}, with a KV cache of {tokens} tokens ({bytes})"));
        Ok(Box::new(CudaBackend { runner, kernels, precision }))
    }
}

fn refuse_unsupported(config: &ModelConfig, precision: Precision) -> Result<()> {
    if precision == Precision::Fp8 && config.layers.iter().any(|spec| spec.qkv_bias) {
        return Err(Error::input(
            "this model's keys have a bias, beside which fp8 would round away what tells them apart",
        )
        .with_hint("pass --precision bf16"));
    }
    Variant::of(config, precision)?;
    let limit = if config.hidden > 8192 {
        "a hidden size of at most 8192"
    } else if precision == Precision::Fp8 && 2 * config.widest_mlp() > kernels::MOST_SHARED_BYTES {
        "an FFN size of at most 50,176, at fp8"
    } else if !config.hidden.is_multiple_of(SCALE_GROUP)
        || (0..config.layers.len()).any(|layer| !config.ffn_of(layer).is_multiple_of(SCALE_GROUP))
    {
        "hidden and FFN sizes that are multiples of 32"
    } else {
        return Ok(());
    };
    Err(Error::environment(format!("the GPU kernels need a model with {limit}")))
}

/// A line about the card, if it and the libraries are usable.
pub fn describe(ordinal: usize) -> Result<String> {
    let gpu = Gpu::open(ordinal)?;
    let nvrtc = spelled(libraries::load_nvrtc(gpu.driver_version, gpu.capability)?.1);
    let cublas = spelled(libraries::load_cublas(gpu.driver_version, gpu.capability)?.1);
    let (free, driver) = (size::binary(gpu.free_bytes()? as u64), spelled(gpu.driver_version));
    Ok(format!(
        "{}, sm_{}, {free} free, driver for CUDA {driver}, NVRTC {nvrtc}, cuBLAS {cublas}",
        gpu.name, gpu.capability
    ))
}

/// 10 × major + minor.
pub fn capability(ordinal: usize) -> Result<i32> {
    Ok(Gpu::open(ordinal)?.capability)
}

/// Compares every kernel that a model with such heads would use with its reference, whatever an earlier check found.
/// Without cuBLAS only our own kernels run on the card, one stage at a time.
pub fn check_kernels(ordinal: usize, variant: Variant, with_cublas: bool) -> Result<Vec<Finding>> {
    let gpu = Gpu::open(ordinal)?;
    check::run(&mut Kernels::load(&gpu, with_cublas.then(|| Blas::new(&gpu)).transpose()?, variant)?)
}

/// Compiles the kernels with no card at hand, and gives the size of their code.
pub fn compile_kernels(variant: Variant, capability: i32) -> Result<usize> {
    Ok(compile::cubins(variant, capability, libraries::NEWEST_CUDA)?.iter().map(Vec::len).sum())
}

struct CudaBackend {
    runner: Runner,
    kernels: Kernels,
    precision: Precision,
}

impl Backend for CudaBackend {
    fn limits(&self) -> Limits {
        let (config, capacity) = (&self.runner.model.weights.config, self.runner.model.capacity);
        Limits {
            vocab: config.vocab,
            context: config.context,
            block_tokens: BLOCK_TOKENS,
            blocks: capacity.blocks,
            step_rows: capacity.rows,
            step_draws: capacity.draws,
            cheap_rows: if matches!(self.precision, Precision::Bf16 | Precision::Fp8) && config.experts().is_none() {
                128
            } else {
                8
            },
        }
    }

    fn description(&self) -> Description {
        let gpu = &self.kernels.gpu;
        let kernel = format!("cuda-sm_{}{}", gpu.capability, if self.kernels.plain { "-plain" } else { "" });
        Description { device: Device::Cuda(Some(gpu.ordinal)), precision: self.precision, kernel }
    }

    fn step(&mut self, step: &Step) -> Result<Vec<Option<TokenId>>> {
        self.kernels.gpu.bind()?;
        self.runner.step(&self.kernels, step)
    }

    fn logits(&mut self, step: &Step) -> Result<Vec<f32>> {
        self.kernels.gpu.bind()?;
        self.runner.logits(&self.kernels, step)
    }
}
