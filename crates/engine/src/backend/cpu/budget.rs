//! Shares the free memory between the weights and the KV cache.

use exlong_base::{Error, Result, size};
use exlong_kernels::{BLOCK_TOKENS, Format};

use super::plan::Plan;
use super::{HEAD_ROWS, STEP_ROWS};
use crate::model::config::ModelConfig;

/// The cache must hold at least one prompt and its answer.
const LEAST_TOKENS: usize = 2048;
/// Enough for the fullest step that pays on a CPU. More would only hoard old prefixes.
const AMPLE_TOKENS: usize = 65_536;
/// For the rest of the process: the tokenizer, the queue, the threads.
const OTHER_BYTES: u64 = 60_000_000;

/// How many blocks the KV cache gets: `asked` bytes' worth, or by default half of what the weights leave,
/// so that a compiler can run beside us. It takes more only to fit one sequence of the full context.
pub(super) fn kv_blocks(config: &ModelConfig, plan: &Plan, asked: Option<u64>, available: u64) -> Result<usize> {
    let block_bytes = plan.kv.block_bytes() as u64;
    let bytes_for = |tokens: usize| tokens.div_ceil(BLOCK_TOKENS) as u64 * block_bytes;
    let least = asked.map_or(bytes_for(config.context.min(LEAST_TOKENS)), |_| block_bytes);
    let fixed = plan.bytes as u64 + working_bytes(config, plan);
    let Some(room) = available.checked_sub(fixed).filter(|&room| room >= least) else {
        let (needed, available) = (size::decimal(fixed + least), size::decimal(available));
        let remedy = match plan.format {
            Format::F32 | Format::Bf16 => "use --precision q8",
            Format::Q8 if !plan.has_blocks => "use --precision q4",
            _ => "choose a smaller model",
        };
        return Err(Error::environment(format!("the model needs {needed} of memory, but {available} is available"))
            .with_hint(format!("free some memory, or {remedy}")));
    };
    let share = (room / 2).min(bytes_for(AMPLE_TOKENS)).max(bytes_for(config.context).min(room / 5 * 4));
    Ok((asked.unwrap_or(share).clamp(least, room) / block_bytes) as usize)
}

/// The activations and logits of the fullest step, and the rest of the process.
fn working_bytes(config: &ModelConfig, plan: &Plan) -> u64 {
    let row = config.hidden + plan.kv.qkv_width() + config.heads * config.head_dim + 2 * config.widest_mlp();
    (size_of::<f32>() * (STEP_ROWS * row + HEAD_ROWS * config.vocab)) as u64 + OTHER_BYTES
}
