//! SHA-256, for the keys of caches, checksums and seeds. Stored files depend on every byte that goes in.

use sha2::{Digest as _, Sha256};

#[derive(Clone, Default)]
pub struct Digest(Sha256);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::new_with_prefix(bytes))
    }

    pub fn of_parts(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut digest = Self::default();
        parts.into_iter().for_each(|part| digest.add_part(part));
        digest
    }

    pub fn add(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.update(bytes);
    }

    /// With its length, so that no two lists of parts read alike.
    pub fn add_part(&mut self, part: impl AsRef<[u8]>) {
        self.add((part.as_ref().len() as u64).to_le_bytes());
        self.add(part);
    }

    /// Gives the number of bytes that it read.
    pub fn add_all(&mut self, mut reader: impl std::io::Read) -> std::io::Result<u64> {
        std::io::copy(&mut reader, &mut self.0)
    }

    pub fn bytes(self) -> [u8; 32] {
        self.0.finalize().into()
    }

    pub fn hex(self) -> String {
        self.short_hex(64)
    }

    pub fn short_hex(self, digits: usize) -> String {
        format!("{:.digits$x}", self.0.finalize())
    }
}

/// Stirs `value` into `state`, with SplitMix64's finaliser. Stored outputs depend on it: never change it.
pub fn mix(state: u64, value: u64) -> u64 {
    let mut bits = state ^ value.wrapping_add(1).wrapping_mul(0xd6e8_feb8_6659_fd93);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_sha256_and_parts_keep_their_bounds() {
        assert_eq!(Digest::of("abc").hex(), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
        assert_eq!(Digest::of("abc").short_hex(6), "ba7816");
        assert_eq!(Digest::of_parts(["a"]).bytes(), Digest::of(b"\x01\0\0\0\0\0\0\0a").bytes());
        assert_ne!(Digest::of_parts(["a", "bc"]).hex(), Digest::of_parts(["ab", "c"]).hex());
    }
}
