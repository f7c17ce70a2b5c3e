//! The sources of the CUDA kernels, which NVRTC compiles at run time, and their plain references.

pub mod reference;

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
    source!("weights.cu"),
    source!("rows.cu", "HEAD_DIM", "GROUP", "MIXED_LAYERS"),
    source!("product.cu", "HEAD_DIM", "GROUP", "MIXED_LAYERS", "BITS", "HEAD_BITS"),
    source!("attention.cu", "HEAD_DIM", "GROUP", "MIXED_LAYERS"),
    source!("sample.cu"),
    source!("experts.cu", "HEAD_DIM", "GROUP"),
];

/// Positions in a block of the KV cache.
pub const BLOCK_TOKENS: usize = 16;

/// Rows that go to one expert are sorted into tiles of so many.
pub const EXPERT_TILE: usize = 16;

/// Consecutive quantised weights of one row that share a bf16 scale.
pub const SCALE_GROUP: usize = 32;
