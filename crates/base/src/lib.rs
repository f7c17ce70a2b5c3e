//! What every part of exlong-gen needs, and that knows neither a model nor a programming language.

mod api_key;
mod budget;
pub mod caches;
pub mod checksum;
pub mod digest;
mod error;
pub mod journal;
pub mod json_rows;
pub mod lock;
pub mod memory;
mod progress;
mod shard;
pub mod size;
pub mod storage;
pub mod text;

pub use api_key::ApiKey;
pub use budget::{Budget, Cancel};
pub use error::{Error, ErrorKind, Result};
pub use progress::{Event, Progress};
pub use shard::Shard;
