//! The arithmetic of exlong-gen: CPU kernels chosen at run time, and the sources of the CUDA kernels.
//! Nothing here knows what a model is.

mod attention;
mod buffer;
mod cpu;
pub mod cuda;
mod draw;
mod isa;
mod lora;
mod matrix;
mod pool;
mod prefetch;
mod sampler;
mod simd;
#[cfg(test)]
mod testing;
mod tile;
mod train;

pub use attention::{BLOCK_TOKENS, KvLayout, Place, Projected, Rope};
pub use buffer::Buffer;
pub use cpu::Cpu;
pub use draw::{Sampling, gumbel_noise};
pub use isa::Isa;
pub use lora::{LowRank, merge_lora};
pub use matrix::{
    Activations, Arrangement, BlockType, Encoding, Feedback, Format, Layout, Matrix, Norm, Output, PACKING_VERSION,
    Source, Stored,
};
pub use sampler::{Choice, log_probability};
pub use train::{AdamW, Columns, Factors, Heads, squared_length, transpose};
