//! Tells models apart by their contents, so that a run can go on, or be joined, from another copy of the files.

use exlong_base::Result;
use exlong_base::digest::Digest;

use crate::model::Model;
use crate::model::weights::{Projection, TensorId, Weights};

/// Training changes nearly every number of a matrix, so a few from each part of the model are enough.
const SAMPLED: usize = 1024;

/// A digest of samples of the weights, of the adapter, and of the tokenizer. Journals store it.
pub fn model_digest(model: &Model) -> Result<String> {
    let (weights, mut digest) = (&model.weights, Digest::default());
    let config = weights.config();
    for (layer, spec) in config.layers.iter().enumerate() {
        for id in [TensorId::AttentionNorm(layer), TensorId::Projection(layer, Projection::Value)] {
            let tensor = weights.tensor(id)?;
            digest.add(&tensor.bytes[..tensor.bytes.len().min(SAMPLED)]);
        }
        let first_expert = Projection::MLP.map(|own| TensorId::Expert(layer, 0, own));
        let projections = Projection::ALL.map(|own| TensorId::Projection(layer, own));
        for id in projections.into_iter().chain(first_expert.into_iter().filter(|_| spec.experts.is_some())) {
            let Some(lora) = weights.lora(id)? else { continue };
            let numbers = lora.a.iter().take(SAMPLED).chain(lora.b.iter().take(SAMPLED)).chain([&lora.scale]);
            numbers.for_each(|number| digest.add(number.to_le_bytes()));
        }
    }
    // Rounded, since the last bits of a power differ between C libraries.
    let slowest = config.rope.frequencies.last().copied().unwrap_or_default();
    let probe = model.tokenizer.encode_raw("<s> int x;\n");
    digest.add(format!("{slowest:.2e} {} {:?} {probe:?}{}", config.context, model.eos, config.beyond_llama()));
    Ok(digest.short_hex(32))
}
