//! The weights as a back end sees them, whatever files they came from.

use std::borrow::Cow;
use std::ops::Deref;

use exlong_base::Result;
use exlong_kernels::Stored;
use half::{bf16, f16};
use memmap2::Mmap;

use super::config::ModelConfig;

/// One of the seven matrices of a layer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Projection {
    Query,
    Key,
    Value,
    Output,
    Gate,
    Up,
    Down,
}

impl Projection {
    pub const ALL: [Self; 7] = [Self::Query, Self::Key, Self::Value, Self::Output, Self::Gate, Self::Up, Self::Down];
}

/// Names a tensor; the numbers are layers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TensorId {
    Embedding,
    AttentionNorm(usize),
    MlpNorm(usize),
    Projection(usize, Projection),
    FinalNorm,
    /// Also valid for a tied head, where it is the embedding.
    Head,
}

impl TensorId {
    /// Every tensor that a checkpoint of this model stores, in the order of use.
    pub fn all(config: &ModelConfig) -> impl Iterator<Item = Self> + use<> {
        let layer = |layer| {
            let projections = Projection::ALL.map(|projection| Self::Projection(layer, projection));
            [Self::AttentionNorm(layer), Self::MlpNorm(layer)].into_iter().chain(projections)
        };
        let last = [Self::FinalNorm].into_iter().chain((!config.tied_head).then_some(Self::Head));
        [Self::Embedding].into_iter().chain((0..config.layers).flat_map(layer)).chain(last)
    }

    /// The module that holds it in transformers.
    pub fn module(self) -> String {
        let (layer, part) = match self {
            Self::Embedding => return "model.embed_tokens".into(),
            Self::FinalNorm => return "model.norm".into(),
            Self::Head => return "lm_head".into(),
            Self::AttentionNorm(layer) => (layer, "input_layernorm"),
            Self::MlpNorm(layer) => (layer, "post_attention_layernorm"),
            Self::Projection(layer, Projection::Query) => (layer, "self_attn.q_proj"),
            Self::Projection(layer, Projection::Key) => (layer, "self_attn.k_proj"),
            Self::Projection(layer, Projection::Value) => (layer, "self_attn.v_proj"),
            Self::Projection(layer, Projection::Output) => (layer, "self_attn.o_proj"),
            Self::Projection(layer, Projection::Gate) => (layer, "mlp.gate_proj"),
            Self::Projection(layer, Projection::Up) => (layer, "mlp.up_proj"),
            Self::Projection(layer, Projection::Down) => (layer, "mlp.down_proj"),
        };
        format!("model.layers.{layer}.{part}")
    }

    /// Its name in a checkpoint.
    pub fn name(self) -> String {
        self.module() + ".weight"
    }

    /// Its shape in a checkpoint, where a norm has one dimension.
    pub fn dimensions(self, config: &ModelConfig) -> Vec<usize> {
        let (rows, columns) = self.shape(config);
        match self {
            Self::AttentionNorm(_) | Self::MlpNorm(_) | Self::FinalNorm => vec![columns],
            _ => vec![rows, columns],
        }
    }

    /// Rows and columns; a norm is one row.
    pub fn shape(self, config: &ModelConfig) -> (usize, usize) {
        let (queries, keys) = (config.heads * config.head_dim, config.kv_heads * config.head_dim);
        match self {
            Self::Embedding | Self::Head => (config.vocab, config.hidden),
            Self::AttentionNorm(_) | Self::MlpNorm(_) | Self::FinalNorm => (1, config.hidden),
            Self::Projection(_, Projection::Query) => (queries, config.hidden),
            Self::Projection(_, Projection::Key | Projection::Value) => (keys, config.hidden),
            Self::Projection(_, Projection::Output) => (config.hidden, queries),
            Self::Projection(_, Projection::Gate | Projection::Up) => (config.ffn, config.hidden),
            Self::Projection(_, Projection::Down) => (config.hidden, config.ffn),
        }
    }
}

/// How a checkpoint stores its numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dtype {
    F32,
    F16,
    Bf16,
}

impl Dtype {
    pub fn bytes(self) -> usize {
        if self == Self::F32 { 4 } else { 2 }
    }
}

/// A tensor as stored: row-major, little-endian, and perhaps not aligned.
pub struct Tensor<'a> {
    pub dtype: Dtype,
    pub bytes: Bytes<'a>,
}

pub enum Bytes<'a> {
    Memory(Cow<'a, [u8]>),
    /// Unmapped when dropped, so that a checkpoint's pages do not stay resident.
    Mapped(Mmap),
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Memory(bytes) => bytes,
            Self::Mapped(mapping) => mapping,
        }
    }
}

impl From<Vec<u8>> for Bytes<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Memory(bytes.into())
    }
}

impl Tensor<'_> {
    pub fn from_f32(values: &[f32]) -> Self {
        Self { dtype: Dtype::F32, bytes: bytemuck::cast_slice::<f32, u8>(values).to_vec().into() }
    }

    pub fn stored(&self) -> Stored<'_> {
        match self.dtype {
            Dtype::F32 => Stored::F32(&self.bytes),
            Dtype::F16 => Stored::F16(&self.bytes),
            Dtype::Bf16 => Stored::Bf16(&self.bytes),
        }
    }

    pub fn to_f32(&self) -> Vec<f32> {
        let halves = self.bytes.as_chunks::<2>().0.iter();
        match self.dtype {
            Dtype::F32 => self.bytes.as_chunks::<4>().0.iter().map(|&word| f32::from_le_bytes(word)).collect(),
            Dtype::F16 => halves.map(|&half| f16::from_le_bytes(half).to_f32()).collect(),
            Dtype::Bf16 => halves.map(|&half| bf16::from_le_bytes(half).to_f32()).collect(),
        }
    }
}

/// A low-rank change to one matrix: `W + scale * B * A`.
#[derive(Debug, Clone)]
pub struct Lora {
    /// `[rank, columns]`
    pub a: Vec<f32>,
    /// `[rows, rank]`
    pub b: Vec<f32>,
    pub rank: usize,
    pub scale: f32,
}

impl Lora {
    /// Adds the change to the matrix that it was made for.
    pub fn add_to(&self, weights: &mut [f32]) {
        exlong_kernels::merge_lora(weights, &self.a, &self.b, self.rank, self.scale);
    }
}

/// A base model and its adapter, not yet merged. Every shape has been checked against the config.
pub trait Weights: Sync {
    fn config(&self) -> &ModelConfig;

    /// The tensor without its low-rank change. Ask for one at a time, so that a large model is never resident whole.
    fn tensor(&self, id: TensorId) -> Result<Tensor<'_>>;

    /// Only a projection has one. An adapter's other changes are already in `tensor`.
    fn lora(&self, id: TensorId) -> Result<Option<Lora>>;

    /// A hex digest that changes whenever the numbers do, and is quick to get.
    /// `None` for weights that are not worth caching.
    fn fingerprint(&self) -> Option<String>;
}
