//! Runs Llama, Mistral and Qwen models with LoRA adapters, on a CUDA GPU or the CPU. It knows no programming language.

pub mod backend;
pub mod batch;
mod completer;
mod device;
pub mod engine;
pub mod model;
pub mod scoring;

pub use device::{Device, Precision};
pub use engine::{Completion, Engine, Statistics};
pub use model::ModelOptions;
