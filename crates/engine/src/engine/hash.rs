//! The key of a sample, on which stored outputs depend: never change it.

use exlong_base::digest::{Digest, mix};

/// The key of a sample. The key of its draw at a position of the output is `mix(key, position)`.
pub(super) fn sample_key(seed: u64, id: &str, sample: usize) -> u64 {
    let digest = Digest::of([&seed.to_le_bytes(), id.as_bytes()].concat()).bytes();
    mix(u64::from_le_bytes(std::array::from_fn(|byte| digest[byte])), sample as u64)
}
