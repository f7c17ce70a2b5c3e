//! The sources of the CUDA kernels, which NVRTC compiles at run time, and their plain references.

pub mod reference;

use half::{bf16, f16};

use crate::BlockType;

/// A file of `kernels/cuda`.
#[derive(Debug, Clone, Copy)]
pub struct Source {
    pub name: &'static str,
    pub text: &'static str,
    /// The macros that it needs defined, its headers' included.
    pub macros: &'static [&'static str],
}

macro_rules! source {
    ($name:literal $(, $macro:literal)*) => {
        Source { name: $name, text: include_str!(concat!("../../cuda/", $name)), macros: &[$($macro),*] }
    };
}

pub const HEADERS: [Source; 3] = [source!("ptx.cuh"), source!("common.cuh"), source!("layer.cuh")];

/// Each is compiled on its own. Only mixed layers need the last.
pub const MODULES: [Source; 6] = [
    source!("weights.cu", "FP8"),
    source!("rows.cu", "HEAD_DIM", "GROUP", "MIXED_LAYERS", "FP8"),
    source!("product.cu", "HEAD_DIM", "GROUP", "MIXED_LAYERS", "FP8", "BITS"),
    source!("attention.cu", "HEAD_DIM", "GROUP", "MIXED_LAYERS", "FP8"),
    source!("sample.cu"),
    source!("experts.cu", "HEAD_DIM", "GROUP"),
];

/// Positions in a block of the KV cache.
pub const BLOCK_TOKENS: usize = 16;

/// Rows that go to one expert are sorted into tiles of so many.
pub const EXPERT_TILE: usize = 16;

/// Consecutive quantised weights of one row that share a bf16 scale.
pub const SCALE_GROUP: usize = 32;

/// Lays out ggml's Q4_0 blocks as `widen` in common.cuh reads them, with 16 bytes of levels and a scale for each.
pub fn split_q4_0(blocks: &[u8], levels: &mut [u8], scales: &mut [u8]) {
    let blocks = blocks.as_chunks::<{ BlockType::Q4_0.bytes() }>().0;
    for ((block, levels), scale) in blocks.iter().zip(levels.as_chunks_mut::<16>().0).zip(scales.as_chunks_mut().0) {
        *scale = bf16::from_f32(f16::from_le_bytes([block[0], block[1]]).to_f32()).to_le_bytes();
        let level = |at: usize| block[2 + at % 16] >> (at / 16 * 4) & 15;
        *levels = std::array::from_fn(|byte| {
            let first = byte / 4 * 8 + byte % 2 * 4 + byte / 2 % 2;
            level(first) | level(first + 2) << 4
        });
    }
}
