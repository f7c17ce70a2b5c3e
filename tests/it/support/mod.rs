//! What the features' tests share.

pub mod adapter;
pub mod checkpoint;
mod emulator;
pub mod endpoint;
pub mod generate;
pub mod gguf;
pub mod hub;
pub mod jars;
pub mod parrot;
pub mod proxy;
mod sandbox;
pub mod served;
pub mod tensors;
pub mod tokenizer;

pub use sandbox::{Files, Ran, Run, Sandbox};
#[cfg(target_os = "linux")]
mod uncontained;
#[cfg(target_os = "linux")]
pub use uncontained::without_containment;
