//! `check-gpu`: compares every CUDA kernel with its reference.

use clap::Args;
use exlong_gen::models::{self, Variant};
use exlong_gen::{Device, Error, Precision, Result};
use serde_json::json;

use super::{Console, Outcome};

#[derive(Args)]
pub(super) struct CheckGpuArgs {
    /// The card to check
    #[arg(long, default_value = "cuda", value_name = "cuda[:N]")]
    device: Device,

    /// The heads to check for: their size, the query heads for each KV head, and + for layers with more than Llama's.
    /// CodeLlama has 128x1; SmolLM2 has 64x3, or 64x1 at 1.7B; Qwen3-Coder-30B has 128x8+
    #[arg(long, value_name = "SIZExGROUP[+]", value_delimiter = ',', default_value = "128x1,64x3,64x1,128x8+", value_parser = parse_heads)]
    heads: Vec<(usize, usize, bool)>,

    /// The precisions to check [default: all that the card runs]
    #[arg(long, value_delimiter = ',')]
    precision: Vec<Precision>,

    /// Only compile the kernels, for these compute capabilities (such as 80,90). This needs NVRTC, but no card
    #[arg(long, value_name = "CAPABILITY", value_delimiter = ',', conflicts_with = "device")]
    compile_for: Vec<i32>,

    /// Run only our own kernels on the card, one stage at a time, as compute-sanitizer's racecheck may need
    #[arg(long, conflicts_with = "compile_for")]
    without_cublas: bool,

    /// Print JSON Lines
    #[arg(long)]
    json: bool,
}

fn parse_heads(text: &str) -> Result<(usize, usize, bool), &'static str> {
    let numbers = text.strip_suffix('+').unwrap_or(text).split_once('x');
    let heads = numbers.and_then(|(size, group)| Some((size.parse().ok()?, group.parse().ok()?, text.ends_with('+'))));
    heads.ok_or("expected two numbers such as 128x1")
}

pub(super) fn run(args: &CheckGpuArgs, console: &Console) -> Result<Outcome> {
    let card = match args.device {
        Device::Cpu => return Err(Error::input("check-gpu checks a GPU").with_hint("pass --device cuda or cuda:N")),
        Device::Cuda(Some(card)) => card,
        _ => 0,
    };
    let oldest = args.compile_for.iter().copied().min().map_or_else(|| models::capability(card), Ok)?;
    let all = [Precision::Bf16, Precision::Fp8, Precision::Q8, Precision::Q4];
    let mut outcome = Outcome::Done;
    for &(size, group, mixed_layers) in &args.heads {
        for &precision in if args.precision.is_empty() { &all[..] } else { &args.precision } {
            let mut variant = Variant::new(size, group, precision)?;
            variant.mixed_layers = mixed_layers;
            if args.precision.is_empty() && !variant.runs_on(oldest) {
                continue;
            }
            let heads = format!("{size}x{group}{}", if mixed_layers { "+" } else { "" });
            let report = |mut row: serde_json::Value, line: String| {
                (row["heads"], row["precision"]) = (json!(heads), json!(precision.to_string()));
                if args.json {
                    console.print_json(&row)
                } else {
                    console.print(&format!("{heads:<6} {:<5} {line}\n", precision.to_string()))
                }
            };
            for &capability in &args.compile_for {
                let bytes = models::compile_kernels(variant, capability)?;
                report(json!({"capability": capability, "bytes": bytes}), format!("sm_{capability}: {bytes} bytes"))?;
            }
            if !args.compile_for.is_empty() {
                continue;
            }
            for finding in models::check_kernels(card, variant, !args.without_cublas)? {
                let verdict = if finding.passed { "ok" } else { "FAILED" };
                let line = format!(
                    "{:<46} error {:.4} of {:.4} allowed  {verdict}",
                    finding.kernel, finding.error, finding.tolerance
                );
                report(json!(finding), line)?;
                if !finding.passed {
                    outcome = Outcome::SomeFailed;
                }
            }
        }
    }
    Ok(outcome)
}
