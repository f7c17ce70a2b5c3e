//! What a sample of a matrix's inputs says about how to round it.

use std::ops::Range;
use std::sync::OnceLock;

use crate::Cpu;
use crate::buffer::with_scratch;
use crate::isa::dispatch;
use crate::matrix::blocks::GROUP;
use crate::simd::{LANES, Simd};
use crate::tile::{TILE_COLUMNS, TILE_ROWS};
use crate::train::product::{View, dot, product};

/// Errors are passed on only among so many inputs. That bounds the work, and a small sample could tell no more.
const MOST_INPUTS: usize = 1024;
/// Rows of the sample that are in the cache together.
const ROWS_AT_ONCE: usize = 128;

/// For each run of inputs, how an error in the weights of one is best made up for by the others.
pub struct Feedback {
    pub(super) inputs: usize,
    pub(super) runs: Vec<Run>,
}

pub(super) struct Run {
    pub inputs: Range<usize>,
    /// What an error at each input costs.
    pub importance: Vec<f32>,
    /// The inputs by rising importance. They are rounded from the last to the first.
    pub order: Vec<usize>,
    /// In that order, `[k][j]` for `j > k` is the share of the error at `j` that `k` takes over. Empty with no sample.
    pub shares: Vec<f32>,
}

impl Cpu {
    /// `sample` is rows of `inputs` values, a multiple of 32. With no rows, each weight is rounded on its own.
    pub fn feedback(&self, sample: &[f32], inputs: usize) -> Feedback {
        assert!(inputs.is_multiple_of(GROUP) && sample.len().is_multiple_of(inputs));
        let factors = dispatch!(self.isa, simd => row_factors(simd, sample, inputs));
        let count = inputs.div_ceil(MOST_INPUTS);
        let start = |run: usize| run * (inputs / GROUP) / count * GROUP;
        let runs: Vec<_> = (0..count).map(|_| OnceLock::new()).collect();
        self.pool.run(count, &|run| {
            let own = start(run)..start(run + 1);
            runs[run].get_or_init(|| {
                with_scratch(
                    ROWS_AT_ONCE * (own.len() + LANES),
                    |scratch| dispatch!(self.isa, simd => Run::new(simd, sample, inputs, &factors, own, scratch)),
                )
            });
        });
        Feedback { inputs, runs: runs.into_iter().flat_map(OnceLock::into_inner).collect() }
    }
}

/// Shortens each row to at most the median length. A few tokens have inputs thousands of times the rest, and would
/// decide everything.
#[inline(always)]
fn row_factors<S: Simd>(simd: S, sample: &[f32], inputs: usize) -> Vec<f32> {
    let mut squares = Vec::new();
    for row in sample.chunks_exact(inputs) {
        squares.push(dot(simd, row, row));
    }
    let mut sorted = squares.clone();
    sorted.sort_unstable_by(f32::total_cmp);
    let median = sorted.get(sorted.len() / 2).copied().unwrap_or(0.0);
    // Also to a length of about 1, so that no sum overflows or vanishes.
    squares.iter().map(|&square| if median > 0.0 { square.max(median).sqrt().recip() } else { 0.0 }).collect()
}

impl Run {
    #[inline(always)]
    fn new<S: Simd>(
        simd: S,
        sample: &[f32],
        stride: usize,
        factors: &[f32],
        inputs: Range<usize>,
        scratch: &mut [f32],
    ) -> Self {
        let (width, mut importance) = (inputs.len(), vec![0.0f32; inputs.len()]);
        for (row, factor) in sample.chunks_exact(stride).zip(factors) {
            importance.iter_mut().zip(&row[inputs.clone()]).for_each(|(sum, value)| *sum += (value * factor).powi(2));
        }
        let mut order: Vec<_> = (0..width).collect();
        order.sort_by(|&a, &b| importance[a].total_cmp(&importance[b]));
        if importance[order[width - 1]] == 0.0 {
            return Self { inputs, importance: vec![1.0; width], order, shares: Vec::new() };
        }
        // The fewer the rows, the more of their correlations are chance. The floor is for inputs that they never used.
        let damping = 1.1 + 0.8 * width as f32 / factors.len() as f32;
        let floor = 0.02 * importance[order[width / 2]].max(1e-6 * importance[order[width - 1]]);
        importance.iter_mut().for_each(|value| *value = *value * damping + floor);

        // Rows that are whole pages apart would share a few sets of the cache.
        let padded = width + LANES;
        let mut products = vec![0.0; width * padded];
        for (rows, factors) in sample.chunks(ROWS_AT_ONCE * stride).zip(factors.chunks(ROWS_AT_ONCE)) {
            for ((row, factor), sorted) in rows.chunks_exact(stride).zip(factors).zip(scratch.chunks_exact_mut(padded))
            {
                sorted.iter_mut().zip(&order).for_each(|(to, &input)| *to = row[inputs.start + input] * factor);
            }
            for first in (0..width).step_by(TILE_ROWS) {
                let height = TILE_ROWS.min(width - first);
                let (left, right) = (View::rows(&scratch[first..], padded).transposed(), View::rows(scratch, padded));
                let lower = [height, factors.len(), (first + height).next_multiple_of(TILE_COLUMNS)];
                product::<S, true>(simd, (&mut products[first * padded..], padded), left, right, lower);
            }
        }

        // Cholesky's factor takes the place of the lower triangle, row by row.
        let mut shares = vec![0.0; width * padded];
        for j in 0..width {
            let (earlier, row) = products.split_at_mut(j * padded);
            for (k, above) in earlier.chunks_exact(padded).enumerate() {
                row[k] = (row[k] - dot(simd, &row[..k], &above[..k])) / above[k];
                shares[k * padded + j] = row[k] / above[k];
            }
            row[j] = (importance[order[j]] - dot(simd, &row[..j], &row[..j])).sqrt();
        }
        Self { inputs, importance, order, shares }
    }
}
