//! The shape of a Llama-family model.

use super::weights::TensorId;

/// What a back end needs to know of `config.json`.
#[derive(Debug, Clone, PartialEq)]
pub struct ModelConfig {
    pub vocab: usize,
    pub hidden: usize,
    pub ffn: usize,
    pub layers: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_dim: usize,
    /// The most tokens that a sequence may hold.
    pub context: usize,
    pub norm_eps: f32,
    /// The head is the embedding matrix.
    pub tied_head: bool,
    /// The angle per position of each pair of dimensions `(i, i + head_dim / 2)`, with any scaling applied.
    pub rope_frequencies: Vec<f32>,
}

impl ModelConfig {
    pub fn parameters(&self) -> u64 {
        TensorId::all(self).map(|id| id.shape(self)).map(|(rows, columns)| rows as u64 * columns as u64).sum()
    }
}

/// RoPE frequencies without scaling, rounded as transformers rounds them.
pub fn rope_frequencies(theta: f32, head_dim: usize) -> Vec<f32> {
    (0..head_dim / 2).map(|pair| 1.0 / theta.powf((2 * pair) as f32 / head_dim as f32)).collect()
}
