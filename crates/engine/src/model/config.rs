//! The shape of a model, and all that differs between the architectures.

use super::weights::TensorId;

/// What a back end needs to know of `config.json`.
#[derive(Debug, Clone, PartialEq)]
pub struct ModelConfig {
    pub vocab: usize,
    pub hidden: usize,
    /// The width of a dense MLP.
    pub ffn: usize,
    pub layers: Vec<LayerSpec>,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_dim: usize,
    /// The most tokens that a sequence may hold.
    pub context: usize,
    pub norm_eps: f32,
    /// The head is the embedding matrix.
    pub tied_head: bool,
    pub rope: Rope,
}

/// The rotary embedding, with any scaling applied.
#[derive(Debug, Clone, PartialEq)]
pub struct Rope {
    /// The angle per position of each pair of dimensions `(i, i + head_dim / 2)`.
    pub frequencies: Vec<f32>,
    /// Multiplies every query and key. It is 1 without YaRN.
    pub scale: f32,
}

/// What a layer has beyond Llama's, which is the default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LayerSpec {
    /// The projections to queries, keys and values have biases.
    pub qkv_bias: bool,
    /// Each query and key head has an RMS norm before RoPE.
    pub qk_norm: bool,
    /// A query sees only so many positions, its own included.
    pub window: Option<usize>,
    /// In place of a dense MLP.
    pub experts: Option<Experts>,
}

/// Small MLPs, of which a router picks a few for each token.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Experts {
    pub count: usize,
    pub active: usize,
    /// The width of each.
    pub ffn: usize,
    /// The shares of the chosen ones are scaled to sum to 1.
    pub renormalised: bool,
}

impl LayerSpec {
    /// `window` as the kernels take it.
    pub fn reach(self) -> usize {
        self.window.unwrap_or(usize::MAX)
    }
}

impl ModelConfig {
    pub fn parameters(&self) -> u64 {
        TensorId::all(self).map(|id| id.shape(self)).map(|(rows, columns)| rows as u64 * columns as u64).sum()
    }

    pub fn has_llama_layers(&self) -> bool {
        self.layers.iter().all(|spec| *spec == LayerSpec::default())
    }

    /// Those of any layer that has some. All such layers have the same.
    pub fn experts(&self) -> Option<Experts> {
        self.layers.iter().find_map(|spec| spec.experts)
    }

    /// The width of the MLP of this layer, or of each of its experts.
    pub fn ffn_of(&self, layer: usize) -> usize {
        self.layers[layer].experts.map_or(self.ffn, |experts| experts.ffn)
    }

    pub fn widest_mlp(&self) -> usize {
        (0..self.layers.len()).map(|layer| self.ffn_of(layer)).max().unwrap_or(0)
    }

    /// Tells configs apart. Training checkpoints hold a digest of it, so a model's text must never change.
    pub(super) fn identity(&self) -> String {
        let Self { vocab, hidden, ffn, layers, heads, kv_heads, head_dim, context, norm_eps, tied_head, rope } = self;
        format!(
            "ModelConfig {{ vocab: {vocab}, hidden: {hidden}, ffn: {ffn}, layers: {}, heads: {heads}, \
             kv_heads: {kv_heads}, head_dim: {head_dim}, context: {context}, norm_eps: {norm_eps:?}, \
             tied_head: {tied_head}, rope_frequencies: {:?} }}{}",
            layers.len(),
            rope.frequencies,
            self.beyond_llama()
        )
    }

    /// The part of the identity that is empty for a Llama. Journals hold a digest of it.
    pub(super) fn beyond_llama(&self) -> String {
        if self.has_llama_layers() && self.rope.scale == 1.0 {
            return String::new();
        }
        let layers = self.layers.iter().map(|&LayerSpec { qkv_bias, qk_norm, window, experts }| {
            let experts = experts.map(|own| (own.count, own.active, own.ffn, own.renormalised));
            format!(" {qkv_bias} {qk_norm} {window:?} {experts:?}")
        });
        format!(" {:.4}{}", self.rope.scale, layers.collect::<String>())
    }
}

impl Rope {
    /// Without scaling, and rounded as transformers rounds it.
    pub fn plain(theta: f32, head_dim: usize) -> Self {
        let frequency = |pair: usize| 1.0 / theta.powf((2 * pair) as f32 / head_dim as f32);
        Self { frequencies: (0..head_dim / 2).map(frequency).collect(), scale: 1.0 }
    }
}
