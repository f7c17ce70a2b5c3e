//! `bench --perplexity`: how well the model predicts a text file, at the chosen precision.

use std::path::Path;

use exlong_base::{Error, Result, text};
use serde::Serialize;

use super::Outcome;
use super::console::Console;
use crate::backend::perplexity::surprise;
use crate::model::Model;
use crate::{ModelOptions, backend};

const MAX_TEXT_BYTES: u64 = 16_000_000;

#[derive(Serialize)]
struct Report<'a> {
    perplexity: f64,
    /// How many were predicted.
    tokens: usize,
    kernel: String,
    model: &'a str,
    device: String,
    precision: String,
    /// The negative log-likelihood of each window, in nats.
    windows: Vec<f64>,
}

/// The text is cut into windows of `window` tokens, and each is read as a prompt of its own.
pub(super) fn run(
    path: &Path,
    window: usize,
    json: bool,
    options: &ModelOptions,
    console: &Console,
) -> Result<Outcome> {
    let (text, progress) = (read(path)?, console.progress());
    let model = Model::open(options, &progress)?;
    let (start, tokens) = (model.tokenizer.encode_raw(""), model.tokenizer.encode_text(&text));
    let given = start.len().max(1);
    let windows = tokens.chunks(window).map(|tokens| [&start, tokens].concat()).filter(|window| window.len() > given);
    let windows: Vec<_> = windows.collect();
    if windows.is_empty() {
        return Err(Error::input(format!("{} leaves no token to predict", path.display()))
            .with_hint("give a longer text, and --prompt-tokens of at least 2"));
    }

    let mut backend = backend::open(&model.weights, &options.backend(), &progress)?;
    let tokens: usize = windows.iter().map(|window| window.len() - given).sum();
    let (length, count) = (text.len() as u64, windows.len() as u64);
    let score = |(done, window): (u64, &Vec<_>)| {
        surprise(&mut *backend, window, given)
            .inspect(|_| progress.bytes("scoring the text", length * done / count, length))
    };
    let windows = (1..).zip(&windows).map(score).collect::<Result<Vec<_>>>()?;
    let perplexity = (windows.iter().sum::<f64>() / tokens as f64).exp();

    let description = backend.description();
    let (name, device, precision) = (&model.name, description.device.to_string(), description.precision.to_string());
    if json {
        let kernel = description.kernel;
        console.print_json(&Report { perplexity, tokens, kernel, model: name, device, precision, windows })?;
    } else {
        console
            .print(&format!("{name} at {precision} on {device}: perplexity {perplexity:.4} over {tokens} tokens\n"))?;
    }
    Ok(Outcome::Done)
}

fn read(path: &Path) -> Result<String> {
    Ok(text::decode(&text::read_at_most(path, MAX_TEXT_BYTES)?))
}
