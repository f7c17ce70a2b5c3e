//! `bench`: how fast the model runs here.

use clap::Args;
use clap::builder::RangedU64ValueParser;
use exlong_gen::models::{self, Perplexity, Speed, Workload};
use exlong_gen::train::{self, Loss};
use exlong_gen::{Engine, Result};
use serde::Serialize;

use super::Outcome;
use super::console::Console;
use super::options::ModelArgs;

#[derive(Args)]
pub(super) struct BenchArgs {
    /// Random tokens in each prompt
    #[arg(long, value_name = "N", default_value_t = 512, value_parser = up_to(1 << 20))]
    prompt_tokens: usize,

    /// Tokens to write for each sample
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = up_to(1 << 20))]
    new_tokens: usize,

    /// Unrelated prompts, submitted together
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = up_to(1 << 14))]
    prompts: usize,

    /// Samples for each prompt
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = up_to(1024))]
    samples: usize,

    /// Timed runs, of which the median is reported
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = up_to(1000))]
    repeats: usize,

    /// Chooses the prompts' tokens
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Measure perplexity on this text instead, in windows of --prompt-tokens
    #[arg(long, value_name = "FILE", conflicts_with_all = ["new_tokens", "prompts", "samples", "repeats", "seed"])]
    perplexity: Option<std::path::PathBuf>,

    /// Leave so many tokens at the start of each window out of the perplexity
    #[arg(long, value_name = "N", default_value_t = 0, requires = "perplexity")]
    unscored: usize,

    /// Measure the loss on the answers of this data set instead
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["prompt_tokens", "new_tokens", "prompts", "samples", "repeats", "seed", "perplexity"])]
    loss: Option<std::path::PathBuf>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    model: ModelArgs,
}

fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

#[derive(Serialize)]
struct Report<'a> {
    prefill_tps: f64,
    decode_tps: Option<f64>,
    output_tps: f64,
    kernel: &'a str,
    model: &'a str,
    device: String,
    precision: String,
    #[serde(flatten)]
    workload: Workload,
    runs: &'a [Speed],
}

pub(super) fn run(args: &BenchArgs, console: &Console) -> Result<Outcome> {
    let (options, progress) = (args.model.options(), console.progress());
    if let Some(text) = &args.perplexity {
        let scored = models::perplexity(text, args.prompt_tokens, args.unscored, &options, &progress)?;
        let Perplexity { model, precision, device, perplexity, tokens, .. } = &scored;
        let line = format!("{model} at {precision} on {device}: perplexity {perplexity:.4} over {tokens} tokens\n");
        return if args.json { console.print_json(&scored) } else { console.print(&line) }.map(|()| Outcome::Done);
    }
    if let Some(rows) = &args.loss {
        let scored = train::loss(rows, &options, &progress)?;
        let Loss { model, precision, device, loss, tokens, .. } = &scored;
        let line = format!("{model} at {precision} on {device}: loss {loss:.4} over {tokens} tokens\n");
        return if args.json { console.print_json(&scored) } else { console.print(&line) }.map(|()| Outcome::Done);
    }
    let mut engine = Engine::load_on_one_device(&options, &progress)?;
    let &BenchArgs { prompt_tokens, new_tokens, prompts, samples, .. } = args;
    let workload = Workload { prompt_tokens, new_tokens, prompts, samples };
    let runs = engine.measure(workload, args.repeats, args.seed)?;

    let description = engine.description();
    let report = Report {
        prefill_tps: median(runs.iter().map(|run| run.prefill_tps)).unwrap_or_default(),
        decode_tps: median(runs.iter().filter_map(|run| run.decode_tps)),
        output_tps: median(runs.iter().map(|run| run.output_tps)).unwrap_or_default(),
        kernel: &description.kernel,
        model: engine.model_name(),
        device: description.device.to_string(),
        precision: description.precision.to_string(),
        workload,
        runs: &runs,
    };
    if args.json { console.print_json(&report) } else { console.print(&report.text()) }.map(|()| Outcome::Done)
}

impl Report<'_> {
    fn text(&self) -> String {
        let Workload { prompt_tokens, new_tokens, prompts, samples } = self.workload;
        let mut text = format!("{} at {} on {} ({})\n", self.model, self.precision, self.device, self.kernel);
        text += &format!("prefill  {:>9.1} tokens/s  ({prompts} x {prompt_tokens} tokens)\n", self.prefill_tps);
        if let Some(decode) = self.decode_tps {
            text += &format!("decode   {decode:>9.1} tokens/s  ({} x {new_tokens} tokens)\n", prompts * samples);
        }
        text + &format!("output   {:>9.1} tokens/s  (over the whole run)\n", self.output_tps)
    }
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}
