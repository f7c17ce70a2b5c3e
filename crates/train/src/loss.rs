//! The loss that training lowers, but of the model as it generates: merged with its adapter, and at its precision.

use std::path::Path;

use exlong_base::{Progress, Result};
use exlong_completion::dataset;
use exlong_engine::ModelOptions;
use exlong_engine::backend::{self, Description};
use exlong_engine::scoring::Reader;
use exlong_kernels::log_probability;
use serde::Serialize;

use crate::examples;

/// How well a model predicts the answers of a data set.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Loss {
    /// In nats for each token.
    pub loss: f64,
    /// How many were predicted.
    pub tokens: usize,
    pub model: String,
    pub device: String,
    pub precision: String,
    /// The sum for each row that has an answer and fits.
    pub rows: Vec<f64>,
}

/// Scores the rows of a file that `train` could learn from.
pub fn loss(path: &Path, options: &ModelOptions, progress: &Progress) -> Result<Loss> {
    let rows = dataset::read(&exlong_engine::batch::local_file(path, progress)?)?;
    let model = backend::fetch_model(options, progress)?;
    let mut reader = Reader::open(&model, options, progress)?;
    let (mut sums, mut tokens) = (Vec::new(), 0);
    for row in examples::encode(rows, path, &model, reader.longest(), progress)? {
        let (example, mut sum) = (row.example(&model.tokenizer)?, 0.0);
        let positions: Vec<_> = example.labels.iter().map(|label| label.position).collect();
        reader.read(&example.tokens, &positions, |index, logits| {
            let label = &example.labels[index];
            if let Some(mask) = &label.allowed {
                (0..).zip(&mut *logits).filter(|(token, _)| !mask.allows(*token)).for_each(|(_, logit)| *logit = -1e30);
            }
            sum -= log_probability(logits, label.token);
        })?;
        sums.push(sum);
        tokens += positions.len();
    }
    let (loss, Description { device, precision, .. }) =
        (sums.iter().sum::<f64>() / tokens as f64, reader.description());
    Ok(Loss {
        loss,
        tokens,
        model: model.name,
        device: device.to_string(),
        precision: precision.to_string(),
        rows: sums,
    })
}
