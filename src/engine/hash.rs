//! Hashes that are the same in every build. Stored outputs depend on `sample_key` and `mix`: never change them.

use crate::digest::Digest;

/// Stirs `value` into `state`, with SplitMix64's finaliser.
pub(crate) fn mix(state: u64, value: u64) -> u64 {
    let mut bits = state ^ value.wrapping_add(1).wrapping_mul(0xd6e8_feb8_6659_fd93);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// The key of a sample. The key of its draw at a position of the output is `mix(key, position)`.
pub(super) fn sample_key(seed: u64, id: &str, sample: usize) -> u64 {
    let digest = Digest::of([&seed.to_le_bytes(), id.as_bytes()].concat()).bytes();
    mix(u64::from_le_bytes(std::array::from_fn(|byte| digest[byte])), sample as u64)
}
