//! The weights as a back end sees them, whatever files they came from.

use std::borrow::Cow;
use std::fs::File;
use std::ops::Deref;
use std::path::Path;

use exlong_base::{Error, Result};
use exlong_kernels::{BlockType, LowRank, Stored};
use memmap2::{Mmap, MmapOptions};

use super::TokenId;
use super::config::ModelConfig;
pub use super::tensor_id::{Projection, TensorId};

/// How a checkpoint stores its numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dtype {
    F32,
    F16,
    Bf16,
    Blocks(BlockType),
}

impl Dtype {
    /// Of so many numbers, which are whole blocks.
    pub fn bytes(self, count: usize) -> usize {
        match self {
            Self::F32 => 4 * count,
            Self::F16 | Self::Bf16 => 2 * count,
            Self::Blocks(kind) => count / kind.weights() * kind.bytes(),
        }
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

impl Bytes<'_> {
    /// Maps part of a file. Each tensor has a mapping of its own, so its pages leave this process when it is dropped.
    pub(super) fn map(file: &File, path: &Path, start: u64, length: usize) -> Result<Self> {
        // SAFETY: callers check the range against the file's length, and the mapping is read-only. Like every reader
        // of such files we rely on nobody rewriting a model in place while it loads; the hub's cache and `merge` only
        // ever rename whole files.
        let mapping = unsafe { MmapOptions::new().offset(start).len(length).populate().map(file) };
        mapping.map(Self::Mapped).map_err(|error| Error::io("map", path, error))
    }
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
            Dtype::Blocks(kind) => Stored::Blocks(kind, &self.bytes),
        }
    }

    pub fn to_f32(&self) -> Vec<f32> {
        self.stored().to_f32()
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
    pub fn change(&self) -> LowRank<'_> {
        LowRank { a: &self.a, b: &self.b, rank: self.rank, scale: self.scale }
    }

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

    /// The type of `tensor`'s blocks, if it has them, and the rank of `lora` or 0. It reads neither.
    fn blocks(&self, _id: TensorId) -> Option<(BlockType, usize)> {
        None
    }

    /// Only a projection has one. An adapter's other changes are already in `tensor`.
    fn lora(&self, id: TensorId) -> Result<Option<Lora>>;

    /// Passages like those that the model will read, by which its weights are rounded to 4 bits.
    fn calibration_text(&self) -> Vec<Vec<TokenId>> {
        Vec::new()
    }

    /// A text that changes whenever the numbers do, and is quick to get.
    /// `None` for weights that are not worth caching.
    fn fingerprint(&self) -> Option<String>;
}
