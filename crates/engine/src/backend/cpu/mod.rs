//! The CPU back end. A row's logits depend on its own sequence alone, to the last bit: not on the other rows
//! of its step, on how its prompt was cut into steps, on shared blocks, or on the number of threads.

mod budget;
mod calibration;
mod experts;
mod forward;
mod multiplier;
mod pack;
mod plan;
#[cfg(test)]
mod tests;

use std::path::Path;

use exlong_base::{Error, Progress, Result, memory, size};
use exlong_kernels::{BLOCK_TOKENS, BlockType, Cpu, Format, Isa, KvLayout, Layout};

use super::cache::{self, Contents};
use super::rounding::{Rounded, Widths};
use super::{Backend, BackendOptions, Description, Draw, Limits, Step};
use crate::model::TokenId;
use crate::model::config::ModelConfig;
use crate::model::weights::Weights;
use crate::{Device, Precision};
pub(super) use calibration::Calibration;
use forward::Transformer;
use plan::Plan;

/// Names the kernels to use instead of the fastest.
const KERNEL_VARIABLE: &str = "EXLONG_GEN_KERNEL";
const MAX_THREADS: usize = 1024;
/// Whole tiles, and few enough that the activations stay in the second-level cache.
const STEP_ROWS: usize = 264;
/// Logits are made for this many rows at a time, which bounds their memory.
const HEAD_ROWS: usize = 96;

pub(crate) fn open(weights: &dyn Weights, options: &BackendOptions, progress: &Progress) -> Result<Box<dyn Backend>> {
    let cache = cache::folder()?;
    let machine = Machine { isa: isa()?, memory: memory::available(), cache: &cache };
    Ok(Box::new(CpuBackend::open(weights, options, &machine, progress)?))
}

pub(super) fn check_fit(config: &ModelConfig, options: &BackendOptions) -> Result<()> {
    check_shape(config)?;
    budget::kv_blocks(config, &plan_for(config, options.precision)?, options.kv_bytes, memory::available()).map(drop)
}

/// For weights that are stored as floats.
fn plan_for(config: &ModelConfig, precision: Precision) -> Result<Plan> {
    let widths = (precision == Precision::Q4).then(|| Widths::of(config));
    Plan::new(config, precision, &|id| widths.as_ref()?.is_narrow(id).then_some((BlockType::Q4_0, 0)))
}

/// The kernels that [`open`] will use.
pub fn isa() -> Result<Isa> {
    let Some(name) = std::env::var_os(KERNEL_VARIABLE).filter(|name| !name.is_empty()) else {
        return Ok(Isa::best());
    };
    Isa::available().into_iter().find(|isa| name == isa.name()).ok_or_else(|| {
        let names: Vec<_> = Isa::available().into_iter().map(Isa::name).collect();
        Error::input(format!("{KERNEL_VARIABLE} is '{}', which this processor cannot run", name.display()))
            .with_hint(format!("unset it, or choose from: {}", names.join(", ")))
    })
}

/// Those kernels, on so many threads; by default one for each core.
pub fn kernels(threads: Option<usize>) -> Result<Cpu> {
    Ok(Cpu::new(isa()?, thread_count(threads)?))
}

fn thread_count(wanted: Option<usize>) -> Result<usize> {
    let threads = wanted.unwrap_or_else(|| Cpu::cores().min(MAX_THREADS));
    if !(1..=MAX_THREADS).contains(&threads) {
        return Err(Error::input(format!("cannot run on {threads} threads: choose from 1 to {MAX_THREADS}")));
    }
    Ok(threads)
}

/// What the back end takes from its surroundings.
struct Machine<'a> {
    isa: Isa,
    memory: u64,
    /// The folder of packed weights.
    cache: &'a Path,
}

struct CpuBackend {
    model: Transformer,
    limits: Limits,
    precision: Precision,
}

impl CpuBackend {
    fn open(weights: &dyn Weights, options: &BackendOptions, machine: &Machine, progress: &Progress) -> Result<Self> {
        let config = weights.config();
        check_shape(config)?;
        let threads = thread_count(options.threads)?;
        let cpu = Cpu::new(machine.isa, threads);
        let rounded = (options.precision == Precision::Q4)
            .then(|| Rounded::new(weights, Widths::of(config), &cpu).keeping_blocks());
        let weights = rounded.as_ref().map_or(weights, |rounded| rounded);
        let keeps_blocks = matches!(options.precision, Precision::Auto | Precision::Q4);
        let plan = Plan::new(config, options.precision, &|id| weights.blocks(id).filter(|_| keeps_blocks))?;
        let blocks = budget::kv_blocks(config, &plan, options.kv_bytes, machine.memory)?;
        let Plan { precision, bytes, resident, .. } = plan;
        let fill = |write: cache::Write| pack::pack(weights, &plan.sections, &cpu, progress, write);
        let contents = Contents { weights, form: &precision.to_string(), cpu: &cpu, bytes, resident, fill: &fill };
        let packed = cache::load(&contents, machine.cache, progress)?;
        drop(rounded);
        progress.detail(format!(
            "{} kernels on {threads} threads; {} of weights at {precision}; up to {} of KV cache, for {} tokens",
            machine.isa.name(),
            size::decimal(plan.bytes as u64),
            size::decimal((blocks * plan.kv.block_bytes()) as u64),
            blocks * BLOCK_TOKENS,
        ));
        let limits = Limits {
            vocab: config.vocab,
            context: config.context,
            block_tokens: BLOCK_TOKENS,
            blocks,
            step_rows: STEP_ROWS,
            step_draws: STEP_ROWS,
            cheap_rows: cheap_rows(machine.isa, &plan, config),
        };
        Ok(Self { model: Transformer::new(cpu, config.clone(), plan, packed, blocks)?, limits, precision })
    }

    /// Runs the step, then gives `take` some draws at a time, each with the logits of its row.
    fn run(&mut self, step: &Step, mut take: impl FnMut(&Cpu, &[(&Draw, &[f32])])) {
        let by_row: Vec<_> = step.draws.chunk_by(|a, b| a.row == b.row).collect();
        self.model.forward(step, &by_row.iter().map(|draws| draws[0].row).collect::<Vec<_>>());
        for (index, rows) in by_row.chunks(HEAD_ROWS).enumerate() {
            let (cpu, logits) = self.model.logits(index * HEAD_ROWS..index * HEAD_ROWS + rows.len());
            let rows = rows.iter().zip(logits.chunks_exact(self.limits.vocab));
            let draws: Vec<_> = rows.flat_map(|(draws, logits)| draws.iter().map(move |draw| (draw, logits))).collect();
            take(cpu, &draws);
        }
    }
}

impl Backend for CpuBackend {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn description(&self) -> Description {
        Description { device: Device::Cpu, precision: self.precision, kernel: self.model.cpu.isa().name().into() }
    }

    fn step(&mut self, step: &Step) -> Result<Vec<Option<TokenId>>> {
        let mut tokens = Vec::with_capacity(step.draws.len());
        self.run(step, |cpu, draws| {
            tokens.extend(cpu.draw(&Vec::from_iter(draws.iter().map(|(draw, logits)| draw.choice(logits)))));
        });
        step.verify(tokens)
    }

    fn logits(&mut self, step: &Step) -> Result<Vec<f32>> {
        let mut all = Vec::with_capacity(step.draws.len() * self.limits.vocab);
        self.run(step, |_, draws| draws.iter().for_each(|(_, logits)| all.extend_from_slice(logits)));
        Ok(all)
    }
}

/// The precision that is meant, and the format of the matrices that are not in blocks.
pub fn format_of(precision: Precision) -> Result<(Precision, Format)> {
    Ok(match precision {
        Precision::F32 => (Precision::F32, Format::F32),
        Precision::Bf16 => (Precision::Bf16, Format::Bf16),
        Precision::Auto | Precision::Stored | Precision::Q8 => (Precision::Q8, Format::Q8),
        Precision::Q4 => (Precision::Q4, Format::Q8),
        Precision::Fp8 => return Err(Error::input("the CPU does not run fp8").with_hint("pass --precision q8")),
    })
}

pub fn check_shape(config: &ModelConfig) -> Result<()> {
    let widest = config.hidden.max(config.widest_mlp()).max(config.heads * config.head_dim);
    let (head_dim, most) = (config.head_dim, KvLayout::MAX_HEAD_DIM);
    let problem = if !head_dim.is_multiple_of(2) || head_dim > most {
        format!("its head size is {head_dim}, and must be even and at most {most}")
    } else if widest > Layout::MAX_INPUTS {
        format!("it has a layer {widest} wide, and the most is {}", Layout::MAX_INPUTS)
    } else {
        return Ok(());
    };
    Err(Error::input(format!("the CPU cannot run this model: {problem}")))
}

/// About where arithmetic starts to take longer than reading the weights.
fn cheap_rows(isa: Isa, plan: &Plan, config: &ModelConfig) -> usize {
    let per_byte = isa.products_per_byte();
    match plan.format {
        // Each further row brings in experts of its own.
        _ if config.experts().is_some() => 1,
        _ if plan.has_blocks => per_byte.div_ceil(3),
        Format::Q8 | Format::F32 => per_byte,
        _ => per_byte.div_ceil(2),
    }
}
