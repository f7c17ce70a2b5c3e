//! Weights in ggml's blocks of 4 to 6 bits. They keep every level and scale, and only change places.
//!
//! They cannot be rotated, so each group of 32 activations has a scale of its own. For each block of inputs, a strip
//! holds these lines of 64 bytes:
//!
//! | lines | hold |
//! |---|---|
//! | 1, or 2 with a minimum | an f16 factor for each output |
//! | 8, in the K types | `[two groups][half of the strip]`: four of [`Block::group_scales`] for each output |
//! | 2 for each bit of each group | `[half of the strip]`: four lines of nibbles, then those of the higher bits |

mod file;
pub(super) mod product;

use bytemuck::{Pod, Zeroable, cast_slice_mut};

use super::STRIP;
use crate::simd::{LANES, Simd, vectors};
use file::Block;
pub use file::BlockType;

/// Neighbouring inputs that share a scale.
pub(super) const GROUP: usize = 32;
const QUADS: usize = GROUP / 4;

type Line = [u8; 64];

/// One group of one row of activations.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Group {
    /// Signed bytes.
    quads: [i32; QUADS],
    scale: f32,
    /// Of the values that the bytes stand for, to multiply the weights' lowest level by.
    sum: f32,
    half_sums: [f32; 2],
}

impl Group {
    /// A NaN reaches the product through the sums.
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, values: &[f32]) -> Self {
        let halves = [simd.load(&vectors(values)[0]), simd.load(&vectors(values)[1])];
        let largest = simd.lanes(simd.max_across(simd.max(simd.abs(halves[0]), simd.abs(halves[1]))))[0];
        let (scale, inverse) = (largest / 127.0, if largest > 1e-30 { 127.0 / largest } else { 0.0 });
        let (mut bytes, mut half_sums) = ([[0; LANES]; 2], [0.0; 2]);
        for half in 0..2 {
            let rounded = simd.round(simd.mul(halves[half], simd.splat(inverse)));
            bytes[half] = simd.narrow_i8(rounded);
            half_sums[half] = simd.lanes(simd.sum_across(rounded))[0] * scale;
        }
        Self { quads: bytemuck::cast(bytes), scale, sum: half_sums[0] + half_sums[1], half_sums }
    }
}

impl BlockType {
    const fn factor_lines(self) -> usize {
        if self.has_minimum() { 2 } else { 1 }
    }

    const fn scale_lines(self) -> usize {
        self.factor_lines() + if self.has_group_scales() { 8 } else { 0 }
    }

    /// Of one block of each output of a strip.
    const fn lines(self) -> usize {
        self.scale_lines() + self.weights() / GROUP * 2 * self.bits()
    }

    pub(super) fn strip_bytes(self, inputs: usize) -> usize {
        assert!(self.bits() < 8 && inputs.is_multiple_of(self.weights()));
        inputs / self.weights() * self.lines() * size_of::<Line>()
    }

    /// Puts a row of stored blocks into `strip` as this one of its outputs.
    pub(super) fn place_row(self, row: &[u8], output: usize, strip: &mut [u8]) {
        assert!(output < STRIP);
        let (half, lane, bits, mut block) = (output / LANES, output % LANES, self.bits(), Block::default());
        let strip: &mut [[u32; LANES]] = cast_slice_mut(strip);
        for (stored, lines) in row.chunks_exact(self.bytes()).zip(strip.chunks_exact_mut(self.lines())) {
            block.read(self, stored);
            let (scales, groups) = lines.split_at_mut(self.scale_lines());
            let (factors, group_scales) = scales.split_at_mut(self.factor_lines());
            for (line, factor) in factors.iter_mut().zip(block.factors) {
                cast_slice_mut::<_, u16>(line)[output] = factor.to_bits();
            }
            for (lines, &four) in group_scales.chunks_exact_mut(2).zip(block.group_scales.as_chunks().0) {
                lines[half][lane] = u32::from_le_bytes(four);
            }
            for (lines, levels) in groups.chunks_exact_mut(2 * bits).zip(block.levels) {
                let (quads, mut words) = (bytemuck::cast::<_, [u32; QUADS]>(levels), [0; 6]);
                for (number, quad) in quads.into_iter().enumerate() {
                    words[number / 2] |= (quad & 0x0f0f_0f0f) << (number % 2 * 4);
                    let at = number * (bits - 4);
                    words[4 + at / 8] |= (quad >> 4 & 0x0f0f_0f0f) << (at % 8);
                }
                lines[half * bits..][..bits].iter_mut().zip(words).for_each(|(line, word)| line[lane] = word);
            }
        }
    }
}
