//! Rounds weights to ggml's Q4_0 blocks so that their products change little, rather than they themselves.
//!
//! The method is GPTQ's (Frantar et al., 2023): the inputs are rounded one after another, the most important first,
//! and each makes up for the errors so far as well as its correlation with them allows.

mod feedback;
#[cfg(test)]
mod tests;

use half::f16;

use super::blocks::GROUP;
use super::{BlockType, STRIP, Source, Stored};
use crate::Cpu;
use crate::buffer::{Disjoint, with_scratch};
use crate::draw::random_bits;
use crate::isa::dispatch;
use crate::simd::{LANES, Lanes, Simd, vectors_mut};
use crate::tile::TILE_ROWS;
use crate::train::product::{View, product};
pub use feedback::Feedback;
use feedback::Run;

const BLOCK_BYTES: usize = BlockType::Q4_0.bytes();
/// How many steps below zero a block's largest weight may be put. Beyond 8 it is clipped, and the others gain.
const REACHES: [f32; 14] = [7.0, 7.2, 7.4, 7.6, 7.8, 8.0, 8.2, 8.4, 8.6, 8.8, 9.0, 9.2, 9.4, 9.6];

/// One input's value for each output of a strip.
type Column = [Lanes; 2];

impl Cpu {
    /// The source with its change merged, as a GGUF file would hold it at Q4_0. Each step is also exact in bf16.
    pub fn round(&self, source: Source, feedback: &Feedback) -> Vec<u8> {
        let inputs = feedback.inputs;
        let (outputs, row_bytes) = (source.values.count() / inputs, inputs / GROUP * BLOCK_BYTES);
        let mut blocks = vec![0; outputs * row_bytes];
        // Such weights would fall back on their own levels, and lose a small change altogether. Rounding them up or
        // down by chance keeps it on average.
        let is_on_grid = matches!(source.values, Stored::Blocks(BlockType::Q4_0, _)) && source.change.is_some();
        let widest = feedback.runs.iter().map(|run| run.inputs.len()).max().unwrap_or(0);
        let out = Disjoint::new(&mut blocks);
        self.pool.run(outputs.div_ceil(STRIP), &|strip| {
            let count = STRIP.min(outputs - strip * STRIP);
            // SAFETY: each task has rows of its own.
            let out = unsafe { out.part(strip * STRIP * row_bytes, count * row_bytes) };
            with_scratch(STRIP * (inputs + 2 * widest), |scratch| {
                let (rows, spare) = scratch.split_at_mut(STRIP * inputs);
                let (weights, errors) = vectors_mut(spare).as_chunks_mut().0.split_at_mut(widest);
                self.read_rows(source, inputs, strip * STRIP, &mut rows[..count * inputs], inputs);
                rows[count * inputs..].fill(0.0);
                for run in &feedback.runs {
                    let weights: &mut [Column] = &mut weights[..run.inputs.len()];
                    transpose(&rows[run.inputs.start..], inputs, weights);
                    let seed = is_on_grid.then_some((strip * inputs + run.inputs.start) as u64);
                    let steps = dispatch!(self.isa, simd => round_run(simd, run, seed, weights, errors));
                    write_blocks(weights, &steps, &mut out[run.inputs.start / GROUP * BLOCK_BYTES..], row_bytes);
                }
            });
        });
        blocks
    }
}

/// Fills `columns` from the start of 32 rows.
fn transpose(rows: &[f32], stride: usize, columns: &mut [Column]) {
    for (group, columns) in columns.chunks_exact_mut(GROUP).enumerate() {
        for output in 0..STRIP {
            for (column, &value) in columns.iter_mut().zip(&rows[output * stride + group * GROUP..]) {
                column.as_flattened_mut()[output] = value;
            }
        }
    }
}

/// Replaces each weight by its level, from -8 to 7, and gives each group's steps. With a seed, the further of two
/// levels has its chance too.
#[inline(always)]
fn round_run<S: Simd>(
    simd: S,
    run: &Run,
    seed: Option<u64>,
    weights: &mut [Column],
    errors: &mut [Column],
) -> Vec<Column> {
    let mut steps = Vec::new();
    for (group, importance) in weights.chunks_exact(GROUP).zip(run.importance.chunks_exact(GROUP)) {
        steps.push([best_step(simd, group, 0, importance), best_step(simd, group, 1, importance)]);
    }
    let (width, stride) = (weights.len(), run.shares.len() / weights.len());
    for first in (0..width).step_by(TILE_ROWS).rev() {
        let end = width.min(first + TILE_ROWS);
        let mut carried = [[[0.0; LANES]; 2]; TILE_ROWS];
        if stride > 0 && end < width {
            let shares = View::rows(&run.shares[first * stride + end..], stride);
            let later = View::rows(errors[end..].as_flattened().as_flattened(), STRIP);
            let out = carried.as_flattened_mut().as_flattened_mut();
            product::<S, false>(simd, (out, STRIP), shares, later, [end - first, width - end, STRIP]);
        }
        for k in (first..end).rev() {
            let input = run.order[k];
            for half in 0..2 {
                let (weight, step) = (simd.load(&weights[input][half]), simd.load(&steps[input / GROUP][half]));
                let mut wanted = simd.add(weight, simd.load(&carried[k - first][half]));
                for j in (k + 1..end).filter(|_| stride > 0) {
                    wanted = simd.mul_add(simd.splat(run.shares[k * stride + j]), simd.load(&errors[j][half]), wanted);
                }
                if let Some(seed) = seed {
                    let first = (k * STRIP + half * LANES) as u32;
                    let chance = std::array::from_fn(|lane| {
                        random_bits(seed, first + lane as u32) as u16 as f32 / 65_536.0 - 0.5
                    });
                    wanted = simd.mul_add(simd.load(&chance), step, wanted);
                }
                let level = level(simd, wanted, inverse(simd, step));
                errors[k][half] = simd.lanes(simd.sub(weight, simd.mul(level, step)));
                weights[input][half] = simd.lanes(level);
            }
        }
    }
    steps
}

/// For 16 outputs, the step that leaves the least weighted error in a group. It is NaN where a weight is.
#[inline(always)]
fn best_step<S: Simd>(simd: S, group: &[Column], half: usize, importance: &[f32]) -> Lanes {
    let mut largest = simd.splat(0.0);
    for column in group {
        let weight = simd.load(&column[half]);
        largest = simd.if_less(simd.abs(largest), simd.abs(weight), weight, largest);
    }
    let (mut best, mut least) = (simd.splat(f32::NAN), simd.splat(f32::INFINITY));
    for reach in REACHES {
        // Veltkamp's splitting leaves the eight bits that bf16 has.
        let step = simd.mul(largest, simd.splat(-reach.recip()));
        let split = simd.mul(step, simd.splat(65_537.0));
        let step = simd.sub(split, simd.sub(split, step));
        let (inverse, mut cost) = (inverse(simd, step), simd.splat(0.0));
        for (column, &importance) in group.iter().zip(importance) {
            let weight = simd.load(&column[half]);
            let error = simd.sub(weight, simd.mul(level(simd, weight, inverse), step));
            cost = simd.mul_add(simd.mul(error, simd.splat(importance)), error, cost);
        }
        (best, least) = (simd.if_less(cost, least, step, best), simd.min(cost, least));
    }
    // f16 has fewer bits for a very small step.
    simd.lanes(best).map(|step| f16::from_f32(step).to_f32())
}

#[inline(always)]
fn inverse<S: Simd>(simd: S, step: S::Floats) -> S::Floats {
    simd.if_less(simd.abs(step), simd.splat(1e-30), simd.splat(0.0), simd.div(simd.splat(1.0), step))
}

#[inline(always)]
fn level<S: Simd>(simd: S, weight: S::Floats, inverse: S::Floats) -> S::Floats {
    simd.round(simd.clamp(simd.mul(weight, inverse), -8.0, 7.0))
}

/// `rows` starts at the first of these blocks, and has as many rows as there are outputs.
fn write_blocks(levels: &[Column], steps: &[Column], rows: &mut [u8], row_bytes: usize) {
    for (group, (levels, steps)) in levels.chunks_exact(GROUP).zip(steps).enumerate() {
        let pairs: [[u8; STRIP]; GROUP / 2] = std::array::from_fn(|at| {
            let (low, high) = (levels[at].as_flattened(), levels[at + GROUP / 2].as_flattened());
            std::array::from_fn(|output| (low[output] + 16.0 * high[output] + 136.0) as u8)
        });
        for (output, row) in rows.chunks_mut(row_bytes).enumerate() {
            let (step, nibbles) = row[group * BLOCK_BYTES..][..BLOCK_BYTES].split_at_mut(2);
            step.copy_from_slice(&f16::from_f32(steps.as_flattened()[output]).to_le_bytes());
            nibbles.iter_mut().zip(&pairs).for_each(|(byte, pairs)| *byte = pairs[output]);
        }
    }
}
