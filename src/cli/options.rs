//! The flags that choose a model, shared by the commands that use one.

use std::num::NonZeroUsize;

use clap::Args;
use exlong_gen::{Device, ModelOptions, Precision};

/// Which weights.
#[derive(Args)]
#[command(next_help_heading = "Model")]
pub(super) struct WeightsArgs {
    /// A preset (`exlong-gen models` lists them), a hub id, a folder or a GGUF file [default: exlong-7b; for
    /// suite and cover, small unless exlong-7b is cached]
    #[arg(long, value_name = "PRESET|HUB_ID[@REV][:QUANT]|PATH")]
    model: Option<String>,

    /// A PEFT LoRA adapter, or the built-in small-java [default: the preset's]
    #[arg(long, value_name = "HUB_ID[@REV]|DIR|none")]
    adapter: Option<String>,
}

impl WeightsArgs {
    pub fn options(&self) -> ModelOptions {
        ModelOptions { model: self.model.clone(), adapter: self.adapter.clone(), ..ModelOptions::default() }
    }
}

/// Which weights, and how they run.
#[derive(Args)]
#[command(next_help_heading = "Model")]
pub(super) struct ModelArgs {
    #[command(flatten)]
    weights: WeightsArgs,

    /// Where the model runs
    #[arg(long, default_value_t, value_name = "auto|cpu|cuda[:N]")]
    device: Device,

    /// How the weights are held; on the CPU auto is q8, or the 4 to 6 bits of a GGUF file
    #[arg(long, default_value_t, value_name = "auto|f32|bf16|fp8|q8|q4")]
    precision: Precision,

    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl ModelArgs {
    pub fn options(&self) -> ModelOptions {
        let threads = self.threads.map(NonZeroUsize::get);
        ModelOptions { device: self.device, precision: self.precision, threads, ..self.weights.options() }
    }
}
