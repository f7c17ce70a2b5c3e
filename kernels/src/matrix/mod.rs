//! Packed weight matrices, and their products with rows of activations.
//!
//! A matrix is stored in strips of 32 outputs, so that a product reads it from start to end with one
//! output in each lane. Inputs are padded with zeros to whole chunks of 64.
//!
//! | format | a strip holds |
//! |---|---|
//! | f32, bf16 | `[input][32 outputs]` |
//! | q8 | a [`StripHeader`], then `[input / 4][32 outputs][4 inputs]` of `i8`, or as in [`row_pairs`] |
//! | blocks | levels of 4 to 6 bits and their scales, as [`blocks`] lays them out |
//!
//! q8 first turns weights and activations by the same [`rotation`]. That spreads outliers
//! so evenly that one scale for each output and one for each token are enough, and a whole dot product
//! is an exact integer sum.

mod activations;
mod blocks;
mod multiply;
mod pack;
mod rotation;
mod rounding;
mod row_pairs;
#[cfg(test)]
mod tests;

pub use activations::{Activations, Norm};
pub use blocks::BlockType;
pub use multiply::Output;
pub use pack::{Arrangement, Source, Stored};
pub use rounding::Feedback;

use crate::simd::{LANES, Lanes};
use crate::tile::TILE_COLUMNS;

/// Changes whenever packed bytes come to mean something else.
pub const PACKING_VERSION: u32 = 2;

const STRIP: usize = TILE_COLUMNS;
const CHUNK: usize = 64;

/// How a matrix holds its weights.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    F32,
    Bf16,
    Q8,
    /// Of a type with fewer than 8 bits. It is packed from those very blocks, and takes no change.
    Blocks(BlockType),
}

/// The form that activations must have to meet a matrix.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Floats,
    /// Bytes, with one scale for the row.
    Rotated,
    /// Bytes, with a scale for each group.
    Groups,
}

impl Format {
    pub fn encoding(self) -> Encoding {
        match self {
            Self::F32 | Self::Bf16 => Encoding::Floats,
            Self::Q8 => Encoding::Rotated,
            Self::Blocks(_) => Encoding::Groups,
        }
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct StripHeader {
    scales: [Lanes; 2],
    /// -128 times the sum of each output's weights, which undoes the offset of unsigned activations.
    corrections: [[i32; LANES]; 2],
}

/// The shape and format of a packed matrix.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    pub format: Format,
    pub outputs: usize,
    pub inputs: usize,
}

impl Layout {
    /// The most inputs for which an integer sum cannot overflow.
    pub const MAX_INPUTS: usize = 1 << 16;

    pub fn strips(self) -> usize {
        self.outputs.div_ceil(STRIP)
    }

    /// A multiple of 64.
    pub fn strip_bytes(self) -> usize {
        let (header, chunk) = match self.format {
            Format::F32 => (0, 4 * STRIP * CHUNK),
            Format::Bf16 => (0, 2 * STRIP * CHUNK),
            Format::Q8 => (size_of::<StripHeader>(), STRIP * CHUNK),
            Format::Blocks(kind) => return kind.strip_bytes(self.inputs),
        };
        header + self.chunks() * chunk
    }

    pub fn bytes(self) -> usize {
        self.strips() * self.strip_bytes()
    }

    fn chunks(self) -> usize {
        self.inputs.div_ceil(CHUNK)
    }
}

/// A packed matrix. Its bytes should start on a cache line.
#[derive(Debug, Clone, Copy)]
pub struct Matrix<'a> {
    pub layout: Layout,
    pub bytes: &'a [u8],
}
