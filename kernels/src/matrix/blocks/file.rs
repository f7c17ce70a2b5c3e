//! ggml's quantised blocks, as a GGUF file stores them.

use std::array::from_fn;

use half::f16;

use super::GROUP;

/// A way to store runs of a row's weights as small whole numbers and their scales.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BlockType {
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q8_0,
    Q8_1,
    Q4K,
    Q5K,
    Q6K,
}

impl BlockType {
    /// How many a block holds.
    pub const fn weights(self) -> usize {
        if self.has_group_scales() { 8 * GROUP } else { GROUP }
    }

    pub const fn bytes(self) -> usize {
        let factors = if self.has_minimum() || matches!(self, Self::Q8_1) { 4 } else { 2 };
        let group_scales = match self {
            Self::Q4K | Self::Q5K => 12,
            Self::Q6K => 16,
            _ => 0,
        };
        factors + group_scales + self.weights() * self.bits() / 8
    }

    /// Of a level.
    pub const fn bits(self) -> usize {
        match self {
            Self::Q4_0 | Self::Q4_1 | Self::Q4K => 4,
            Self::Q5_0 | Self::Q5_1 | Self::Q5K => 5,
            Self::Q6K => 6,
            Self::Q8_0 | Self::Q8_1 => 8,
        }
    }

    /// Without one, the middle level stands for zero.
    pub(super) const fn has_minimum(self) -> bool {
        matches!(self, Self::Q4_1 | Self::Q5_1 | Self::Q4K | Self::Q5K)
    }

    pub(super) const fn has_group_scales(self) -> bool {
        matches!(self, Self::Q4K | Self::Q5K | Self::Q6K)
    }

    pub(super) const fn middle_level(self) -> f32 {
        (1 << (self.bits() - 1)) as f32
    }

    /// Fills `out` with the weights from `first` on. Both are whole blocks.
    pub(crate) fn widen(self, bytes: &[u8], first: usize, out: &mut [f32]) {
        assert!(first.is_multiple_of(self.weights()) && out.len().is_multiple_of(self.weights()));
        let stored = &bytes[first / self.weights() * self.bytes()..][..out.len() / self.weights() * self.bytes()];
        let mut block = Block::default();
        for (stored, out) in stored.chunks_exact(self.bytes()).zip(out.chunks_exact_mut(self.weights())) {
            block.read(self, stored);
            let halves = block.levels.as_flattened().chunks_exact(GROUP / 2).zip(out.chunks_exact_mut(GROUP / 2));
            for (half, (levels, out)) in halves.enumerate() {
                let (step, lowest) = block.grid(self, half);
                out.iter_mut().zip(levels).for_each(|(out, &level)| *out = f32::from(level) * step + lowest);
            }
        }
    }
}

/// One block of any type, with a byte for each number.
#[derive(Default)]
pub(super) struct Block {
    /// Of the steps, and of the minimums.
    pub factors: [f16; 2],
    /// For each group, its step and its minimum; in Q6_K, the signed steps of its two halves.
    pub group_scales: [u8; 16],
    pub levels: [[u8; GROUP]; 8],
}

impl Block {
    pub fn read(&mut self, kind: BlockType, stored: &[u8]) {
        let factor = |at: usize| f16::from_le_bytes([stored[at], stored[at + 1]]);
        self.factors = [factor(if kind == BlockType::Q6K { 208 } else { 0 }), factor(2)];
        match kind {
            BlockType::Q8_0 | BlockType::Q8_1 => {
                let signed = &stored[stored.len() - GROUP..];
                self.levels[0] = from_fn(|at| signed[at] ^ 0x80);
            }
            BlockType::Q4K | BlockType::Q5K => self.read_k(stored),
            BlockType::Q6K => self.read_q6_k(stored),
            _ => {
                let (head, nibbles) = stored.split_last_chunk::<16>().expect("a block ends with its nibbles");
                let fifths = head.last_chunk().filter(|_| kind.bits() == 5).map_or(0, |&bits| u32::from_le_bytes(bits));
                self.levels[0] =
                    from_fn(|at| nibbles[at % 16] >> (at / 16 * 4) & 15 | (((fifths >> at) as u8 & 1) << 4));
            }
        }
    }

    fn read_k(&mut self, stored: &[u8]) {
        let (six_bits, (fifths, nibbles)) = (&stored[4..16], stored[16..].split_at(stored.len() - 16 - 128));
        for (group, levels) in self.levels.iter_mut().enumerate() {
            for part in 0..2 {
                let own = six_bits[group % 4 + 4 * part];
                self.group_scales[2 * group + part] =
                    if group < 4 { own & 63 } else { six_bits[group + 4] >> (4 * part) & 15 | (own >> 6 << 4) };
            }
            let nibbles = &nibbles[group / 2 * GROUP..][..GROUP];
            *levels = from_fn(|at| nibbles[at] >> (group % 2 * 4) & 15);
            levels.iter_mut().zip(fifths).for_each(|(level, fifths)| *level |= (fifths >> group & 1) << 4);
        }
    }

    fn read_q6_k(&mut self, stored: &[u8]) {
        self.group_scales.copy_from_slice(&stored[192..208]);
        for (group, levels) in self.levels.iter_mut().enumerate() {
            let (half, quarter) = (group / 4, group % 4);
            let nibbles = &stored[(2 * half + quarter % 2) * GROUP..][..GROUP];
            let tops = &stored[128 + half * GROUP..][..GROUP];
            *levels = from_fn(|at| nibbles[at] >> (quarter / 2 * 4) & 15 | ((tops[at] >> (2 * quarter) & 3) << 4));
        }
    }

    /// The step between levels, and the value of the lowest, in this run of 16 weights.
    fn grid(&self, kind: BlockType, half: usize) -> (f32, f32) {
        let [step, minimum] = self.factors.map(f16::to_f32);
        let scale = |at: usize| f32::from(self.group_scales[at] as i8);
        match (kind.has_group_scales(), kind.has_minimum()) {
            (false, true) => (step, minimum),
            (false, false) => (step, -step * kind.middle_level()),
            (true, true) => (step * scale(half & !1), -minimum * scale(half | 1)),
            (true, false) => (step * scale(half), -step * scale(half) * kind.middle_level()),
        }
    }
}
