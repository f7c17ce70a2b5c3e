//! A strip of blocks times rows of activations. Each group of weights is expanded once, and stays in registers while
//! the rows pass over it.

use bytemuck::{cast_ref, cast_slice};

use super::{BlockType, GROUP, Group, Line, QUADS};
use crate::isa::compiled;
use crate::prefetch::{BURST_BYTES, Prefetch};
use crate::simd::{LANES, Lanes, Simd};

/// So many rows' sums stay in the first-level cache.
pub(in crate::matrix) const MOST_ROWS: usize = 96;

/// How many times [`Rows::multiply`] reads its strip.
pub(in crate::matrix) const fn readings<S: Simd>() -> usize {
    if S::SUMS >= 2 * QUADS { 1 } else { 2 }
}

/// Some neighbouring rows of activations, and their sums.
pub(in crate::matrix) struct Rows<'a> {
    /// From the first group of the first row on.
    pub groups: &'a [Group],
    /// From one group of a row to its next.
    pub stride: usize,
    pub sums: &'a mut [[Lanes; 2]],
}

impl Rows<'_> {
    /// Adds the products to the sums.
    #[inline(always)]
    pub fn multiply<S: Simd>(&mut self, simd: S, kind: BlockType, strip: &[u8], prefetch: &mut Prefetch) {
        let (strip, has_halves) = (cast_slice(strip), kind == BlockType::Q6K);
        if const { readings::<S>() == 1 } {
            match has_halves {
                true => compiled!(simd, self.columns::<S, 2, 2>(simd, kind, strip, 0, prefetch)),
                false => compiled!(simd, self.columns::<S, 2, 1>(simd, kind, strip, 0, prefetch)),
            }
        } else {
            for vector in 0..2 {
                match has_halves {
                    true => compiled!(simd, self.columns::<S, 1, 2>(simd, kind, strip, vector, prefetch)),
                    false => compiled!(simd, self.columns::<S, 1, 1>(simd, kind, strip, vector, prefetch)),
                }
            }
        }
    }

    /// Handles `VECTORS` vectors of outputs from `first`. A group of weights has `PARTS` scales.
    #[inline(always)]
    fn columns<S: Simd, const VECTORS: usize, const PARTS: usize>(
        &mut self,
        simd: S,
        kind: BlockType,
        strip: &[Line],
        first: usize,
        fetching: &mut Prefetch,
    ) {
        assert!(first <= 2 - VECTORS);
        let (bits, zero, mut prefetch) = (kind.bits(), simd.splat(0.0), *fetching);
        let group_bytes = kind.lines() * size_of::<Line>() / (kind.weights() / GROUP);
        let (mut start, mut unfetched) = (0, 0);
        for block in strip.chunks_exact(kind.lines()) {
            let (scales, groups) = block.split_at(kind.scale_lines());
            for (group, lines) in groups.chunks_exact(2 * bits).enumerate() {
                unfetched += group_bytes;
                while unfetched >= BURST_BYTES {
                    prefetch.burst(simd);
                    unfetched -= BURST_BYTES;
                }
                let mut levels = [[simd.splat_i32(0); QUADS]; VECTORS];
                let mut grids = [[Grid { step: zero, lowest: zero }; PARTS]; VECTORS];
                for index in 0..VECTORS {
                    levels[index] = expand(simd, &lines[(first + index) * bits..][..bits]);
                    for (part, grid) in grids[index].iter_mut().enumerate() {
                        *grid = Grid::load(simd, kind, scales, first + index, 2 * group + part);
                    }
                }
                for (left, sums) in self.groups[start..][..self.sums.len()].iter().zip(&mut *self.sums) {
                    let mut dots = [[simd.splat_i32(0); PARTS]; VECTORS];
                    for (quad, &bytes) in left.quads.iter().enumerate() {
                        for (dots, levels) in dots.iter_mut().zip(&levels) {
                            // Here the levels are the side that has no sign.
                            let dot = &mut dots[quad * PARTS / QUADS];
                            *dot = simd.dot(*dot, levels[quad], simd.splat_i32(bytes));
                        }
                    }
                    for index in 0..VECTORS {
                        let (mut sum, mut steps) = (simd.load(&sums[first + index]), zero);
                        for (part, grid) in grids[index].iter().enumerate() {
                            let dot = simd.i32_to_float(dots[index][part]);
                            steps =
                                if part == 0 { simd.mul(dot, grid.step) } else { simd.mul_add(dot, grid.step, steps) };
                            let total = if PARTS == 1 { left.sum } else { left.half_sums[part] };
                            sum = simd.mul_add(grid.lowest, simd.splat(total), sum);
                        }
                        sums[first + index] = simd.lanes(simd.mul_add(steps, simd.splat(left.scale), sum));
                    }
                }
                start += self.stride;
            }
        }
        *fetching = prefetch;
    }
}

/// The levels of one group, for 16 outputs: a line for each of their bits becomes a vector for each four inputs.
#[inline(always)]
fn expand<S: Simd>(simd: S, lines: &[Line]) -> [S::Ints; QUADS] {
    let (mut levels, nibble) = ([simd.splat_i32(0); QUADS], simd.splat_i32(0x0f0f_0f0f));
    for pair in 0..QUADS / 2 {
        let both = simd.load_bytes(&lines[pair]);
        levels[2 * pair] = simd.and(both, nibble);
        levels[2 * pair + 1] = simd.and(simd.shift_right_4_u16(both), nibble);
    }
    match lines.len() {
        5 => add_high_bits::<S, 1>(simd, &mut levels, &lines[4..]),
        6 => add_high_bits::<S, 2>(simd, &mut levels, &lines[4..]),
        _ => {}
    }
    levels
}

#[inline(always)]
fn add_high_bits<S: Simd, const BITS: usize>(simd: S, levels: &mut [S::Ints; QUADS], lines: &[Line]) {
    let mask = simd.splat_i32(((1 << BITS) - 1) * 0x1010_1010);
    for (quad, levels) in levels.iter_mut().enumerate() {
        let (mut all, mut at) = (simd.load_bytes(&lines[quad * BITS / 8]), quad * BITS % 8);
        if at > 4 {
            (all, at) = (simd.shift_right_4_u16(all), at - 4);
        }
        let moved = simd.mul_u16(all, simd.splat_i32(0x0001_0001 << (4 - at)));
        *levels = simd.add_bytes(*levels, simd.and(moved, mask));
    }
}

/// A weight is `level * step + lowest`.
#[derive(Clone, Copy)]
struct Grid<S: Simd> {
    step: S::Floats,
    lowest: S::Floats,
}

impl<S: Simd> Grid<S> {
    /// `half` counts runs of 16 inputs in the block.
    #[inline(always)]
    fn load(simd: S, kind: BlockType, scales: &[Line], vector: usize, half: usize) -> Self {
        let mut step = factor(simd, &scales[0], vector);
        if kind.has_group_scales() {
            let line = &scales[kind.factor_lines() + half / 4 * 2 + vector];
            step = simd.mul(step, byte(simd, line, half % 4, 1));
            if kind.has_minimum() {
                let lowest = simd.mul(factor(simd, &scales[1], vector), byte(simd, line, half % 4 + 1, -1));
                return Self { step, lowest };
            }
        }
        match kind.has_minimum() {
            true => Self { step, lowest: factor(simd, &scales[1], vector) },
            false => Self { step, lowest: simd.mul(step, simd.splat(-kind.middle_level())) },
        }
    }
}

#[inline(always)]
fn factor<S: Simd>(simd: S, line: &Line, vector: usize) -> S::Floats {
    simd.widen_f16(&cast_ref::<_, [[u16; LANES]; 2]>(line)[vector])
}

/// This signed byte of each lane; or with a `sign` of -1, the negative of an unsigned one.
#[inline(always)]
fn byte<S: Simd>(simd: S, line: &Line, index: usize, sign: i8) -> S::Floats {
    let (zero, bytes, chooser) = (simd.splat_i32(0), simd.load_bytes(line), i32::from(sign as u8) << (8 * index));
    let chooser = simd.splat_i32(chooser);
    simd.i32_to_float(if sign > 0 { simd.dot(zero, chooser, bytes) } else { simd.dot(zero, bytes, chooser) })
}
