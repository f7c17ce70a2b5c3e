//! What goes on the card beside the weights, and how much of it fits.

use std::sync::Arc;

use exlong_base::{Error, Result, size};
use exlong_kernels::cuda::{BLOCK_TOKENS, EXPERT_TILE};

use super::compile::Variant;
use super::driver::{Buffer, Gpu};
use super::experts::{choices, most_slots};
use super::plan::PARTIALS_PER_ROW;
use super::weights::MatrixId;
use crate::Precision;
use crate::backend::rounding::Widths;
use crate::model::config::ModelConfig;

/// For what the driver and cuBLAS allocate later: code that loads on first use, and graphs.
const RESERVE: usize = 320 << 20;
/// Where the card's memory is the host's: for a test's JVM and the build tool, which start after the model has loaded.
const HOST_RESERVE: usize = 2 << 30;
/// A precision fits if the KV cache then holds exLong's longest prompt and answer.
const LEAST_TOKENS: usize = 4096;
/// More than a batch can use, so a small model leaves the rest of the card alone.
const MOST_TOKENS: usize = 1 << 20;

/// The most that a step may hold.
#[derive(Debug, Clone, Copy)]
pub(super) struct Capacity {
    pub rows: usize,
    pub draws: usize,
    pub blocks: usize,
}

/// The bytes of one block of the KV cache, in one layer.
pub(super) fn block_bytes(config: &ModelConfig, variant: Variant) -> usize {
    config.kv_heads * 2 * BLOCK_TOKENS * config.head_dim * variant.cached_bytes()
}

/// The driver gives out memory in whole pages.
fn allocated(bytes: usize) -> usize {
    bytes.next_multiple_of(2 << 20)
}

macro_rules! scratch {
    (|$config:ident, $variant:ident, $capacity:ident| $($(#[$doc:meta])* $name:ident: $bytes:expr,)*) => {
        /// The working buffers of a step.
        pub(super) struct Scratch { $($(#[$doc])* pub $name: Buffer),* }

        impl Scratch {
            fn bytes($config: &ModelConfig, $variant: Variant, $capacity: Capacity) -> usize {
                [$(allocated($bytes)),*].iter().sum()
            }

            pub fn new(gpu: &Arc<Gpu>, $config: &ModelConfig, $variant: Variant, $capacity: Capacity) -> Result<Self> {
                Ok(Self { $($name: gpu.allocate($bytes)?),* })
            }
        }
    };
}

scratch! { |config, variant, capacity|
    cache: capacity.blocks * config.layers.len() * block_bytes(config, variant),
    /// f32
    residual: capacity.rows * config.hidden * 4,
    normed: capacity.rows * config.hidden * 2,
    /// The shares of each row's sum of squares that the fused products leave.
    squares: capacity.rows * config.hidden / 16 * 4,
    /// f32: what each row of fp8 was divided by.
    row_scales: usize::from(variant.fp8) * capacity.rows * 4,
    turns: capacity.rows * config.head_dim * 4,
    /// What cuBLAS writes.
    product: capacity.rows * (2 * config.widest_mlp()).max((config.heads + 2 * config.kv_heads) * config.head_dim).max(config.hidden) * 2,
    queries: capacity.rows * config.heads * config.head_dim * 2,
    attended: capacity.rows * config.heads * config.head_dim * 2,
    partials: PARTIALS_PER_ROW * capacity.rows * config.heads * config.head_dim * 4,
    log_totals: PARTIALS_PER_ROW * capacity.rows * config.heads * 4,
    activated: capacity.rows.max(most_slots(config, capacity.rows)) * config.widest_mlp() * 2,
    /// f32
    router_logits: config.experts().map_or(0, |experts| capacity.rows * experts.count.next_multiple_of(16) * 4),
    /// For each choice of each row: its expert, its f32 share and its slot.
    chosen: choices(config, capacity.rows) * 4,
    shares: choices(config, capacity.rows) * 4,
    slots: choices(config, capacity.rows) * 4,
    expert_tiles: most_slots(config, capacity.rows) / EXPERT_TILE * 8,
    /// By slot, the experts' inputs and then their results.
    expert_rows: most_slots(config, capacity.rows) * config.hidden * 2,
    /// The rows that go on through the last layer.
    kept_residual: capacity.draws * config.hidden * 4,
    kept_attended: capacity.draws * config.heads * config.head_dim * 2,
    logits: capacity.draws * config.vocab.next_multiple_of(16) * 4,
    drawn: capacity.draws * 4,
    verified: capacity.draws * 4,
    /// One quantised matrix as bf16, for cuBLAS.
    unpacked: MatrixId::all(config)
        .filter(|id| !id.holds_experts(config))
        .map(|id| id.format(config, variant, &|_| true))
        .map(|format| if format.has_groups() { format.rows * format.columns * 2 } else { 0 })
        .fold(0, usize::max),
}

/// Chooses the precision, if it is `Auto`, and gives the KV cache what the weights leave of `free`; or half of that,
/// if the host lives on the same memory.
pub(super) fn fit(
    config: &ModelConfig,
    precision: Precision,
    kv_bytes: Option<u64>,
    free: usize,
    shares_host_memory: bool,
) -> Result<(Precision, Variant, Capacity)> {
    let free = if shares_host_memory { free.saturating_sub(HOST_RESERVE) } else { free };
    let block = config.layers.len() * block_bytes(config, Variant::of(config, precision)?);
    let wanted_blocks = kv_bytes.map_or(MOST_TOKENS / BLOCK_TOKENS, |bytes| (bytes as usize / block).max(1));
    let least_blocks = LEAST_TOKENS.min(config.context).div_ceil(BLOCK_TOKENS).min(wanted_blocks);
    let (rows, draws) = if free >= 20 << 30 { (2048, 512) } else { (1024, 256) };
    let (widths, mut choices) = (Widths::of(config), Vec::new());
    // fp8 loses more than q8, so it is used only when asked for.
    let asked = (precision == Precision::Fp8).then_some(precision);
    for precision in [Precision::Bf16, Precision::Q8, Precision::Q4].into_iter().chain(asked) {
        let variant = Variant::of(config, precision)?;
        let own = MatrixId::all(config).filter(|id| !id.shares_head(config, variant));
        let formats = own.map(|id| id.format(config, variant, &|id| widths.is_narrow(id)));
        let weights: usize = formats.map(|format| allocated(format.bytes())).sum();
        let scratch = Scratch::bytes(config, variant, Capacity { rows, draws, blocks: 0 });
        choices.push((precision, variant, weights + scratch + RESERVE));
    }
    let needed = |variant, fixed: usize| fixed + least_blocks * config.layers.len() * block_bytes(config, variant);
    let mut fitting = choices.iter().filter(|&&(_, variant, fixed)| needed(variant, fixed) <= free);
    if let Some(&(precision, variant, fixed)) =
        fitting.clone().find(|choice| [choice.0, Precision::Auto].contains(&precision))
    {
        let room = (free - fixed) / block;
        let share = if shares_host_memory && kv_bytes.is_none() { least_blocks.max(room / 2) } else { room };
        return Ok((precision, variant, Capacity { rows, draws, blocks: wanted_blocks.min(share) }));
    }
    let &(refused, variant, fixed) = choices.iter().find(|choice| choice.0 == precision).unwrap_or(&choices[2]);
    let (needed, free) = (size::binary(needed(variant, fixed) as u64), size::binary(free as u64));
    let remedy =
        fitting.next().map_or("choose a smaller model".into(), |choice| format!("pass --precision {}", choice.0));
    Err(Error::environment(format!("at {refused} this model needs {needed} of GPU memory, and {free} is free"))
        .with_hint(format!("stop other programs on the card, or {remedy}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit_7b(precision: Precision, free_mib: usize) -> Result<(Precision, usize)> {
        fit_7b_where(false, precision, free_mib)
    }

    fn fit_7b_where(shares_host_memory: bool, precision: Precision, free_mib: usize) -> Result<(Precision, usize)> {
        let config = ModelConfig {
            vocab: 32016,
            hidden: 4096,
            ffn: 11008,
            layers: vec![Default::default(); 32],
            heads: 32,
            kv_heads: 32,
            head_dim: 128,
            context: 16384,
            norm_eps: 1e-5,
            tied_head: false,
            rope: crate::model::config::Rope::plain(1e6, 128),
        };
        fit(&config, precision, None, free_mib << 20, shares_host_memory)
            .map(|(precision, _, capacity)| (precision, capacity.blocks * BLOCK_TOKENS))
    }

    #[test]
    fn codellama_7b_fits_cards_of_8_12_and_24_gb_with_room_for_a_whole_prompt() {
        // What is free once the driver and a desktop have taken theirs.
        for (free_mib, expected) in [(7300, Precision::Q4), (11_300, Precision::Q8), (23_300, Precision::Bf16)] {
            let (precision, tokens) = fit_7b(Precision::Auto, free_mib).unwrap();
            assert_eq!(precision, expected);
            assert!(tokens >= 4096, "{tokens} tokens at {precision}");
        }
    }

    #[test]
    fn a_card_on_the_hosts_memory_leaves_room_for_a_jvm() {
        let fitted = |is_shared, free_mib| fit_7b_where(is_shared, Precision::Auto, free_mib).unwrap();
        // A token takes half a MiB.
        let left_mib = (fitted(false, 120_000).1 - fitted(true, 120_000).1) / 2;
        assert!(left_mib > 50_000, "{left_mib}");
        assert_eq!([false, true].map(|is_shared| fitted(is_shared, 17_000).0), [Precision::Bf16, Precision::Q8]);
    }

    #[test]
    fn a_precision_that_does_not_fit_is_refused_with_one_that_does() {
        let error = fit_7b(Precision::Bf16, 11_300).unwrap_err();
        assert!(error.to_string().starts_with("at bf16 this model needs 15."), "{error}");
        assert!(error.hint().unwrap().ends_with("pass --precision q8"));
        assert!(fit_7b(Precision::Auto, 4000).unwrap_err().hint().unwrap().ends_with("choose a smaller model"));
    }
}
