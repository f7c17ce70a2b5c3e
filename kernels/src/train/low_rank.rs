//! A LoRA branch, forward and backward. A task does all the work on a few rows, while they are in cache.

use super::product::{View, dots, product};
use crate::buffer::with_scratch;
use crate::isa::{compiled, dispatch};
use crate::simd::Simd;
use crate::{Buffer, Cpu};

const BLOCK: usize = 24;
/// Rows to a task of the backward pass, each of which has a gradient of its own to be summed.
const TASK: usize = 2 * BLOCK;

/// The branch `scale * B * A * (x * keep)`.
#[derive(Debug, Clone, Copy)]
pub struct Factors<'a> {
    /// `[rank, inputs]`
    pub a: &'a [f32],
    /// The transpose of B: `[rank, outputs]`.
    pub b: &'a [f32],
    pub rank: usize,
    pub scale: f32,
    /// Dropout: a factor for each input of each row.
    pub keep: Option<&'a [f32]>,
}

/// Where a product's outputs are, in rows that hold other outputs too.
#[derive(Debug, Clone, Copy)]
pub struct Columns {
    pub first: usize,
    pub stride: usize,
}

impl Factors<'_> {
    fn widths(&self) -> (usize, usize) {
        (self.a.len() / self.rank, self.b.len() / self.rank)
    }

    /// So many rows of `x` from `first`, after dropout.
    #[inline(always)]
    fn kept<'x>(&self, x: &'x [f32], first: usize, rows: usize, scratch: &'x mut [f32]) -> &'x [f32] {
        let inputs = self.widths().0;
        let x = &x[first * inputs..][..rows * inputs];
        let Some(keep) = self.keep else { return x };
        for ((kept, x), keep) in scratch.iter_mut().zip(x).zip(&keep[first * inputs..]) {
            *kept = x * keep;
        }
        &scratch[..x.len()]
    }

    /// `middle = scale * rows * transpose(factor)`, for rows that are `stride` apart.
    #[inline(always)]
    fn narrow<S: Simd>(&self, simd: S, rows: &[f32], stride: usize, factor: &[f32], middle: &mut [f32]) {
        if S::SUMS >= 16 {
            self.narrow_in_squares::<S, 4>(simd, rows, stride, factor, middle)
        } else {
            self.narrow_in_squares::<S, 2>(simd, rows, stride, factor, middle)
        }
    }

    #[inline(always)]
    fn narrow_in_squares<S: Simd, const N: usize>(
        &self,
        simd: S,
        rows: &[f32],
        stride: usize,
        factor: &[f32],
        middle: &mut [f32],
    ) {
        let (rank, width) = (self.rank, factor.len() / self.rank);
        let count = middle.len() / rank;
        for row in (0..count).step_by(N) {
            // A square that overhangs the edge repeats the last row or column.
            let at_rows: [usize; N] = std::array::from_fn(|offset| (row + offset).min(count - 1));
            for column in (0..rank).step_by(N) {
                let at_columns: [usize; N] = std::array::from_fn(|offset| (column + offset).min(rank - 1));
                let left = at_rows.map(|row| &rows[row * stride..][..width]);
                let right = at_columns.map(|column| &factor[column * width..][..width]);
                for (sums, row) in compiled!(simd, dots(simd, left, right)).into_iter().zip(at_rows) {
                    for (sum, column) in sums.into_iter().zip(at_columns) {
                        middle[row * rank + column] = self.scale * sum;
                    }
                }
            }
        }
    }
}

impl Cpu {
    /// Adds the branch to `y`. `middle`, with `rank` values a row, is for the backward pass.
    pub fn low_rank(&self, factors: Factors, x: &[f32], middle: &mut [f32], y: &mut [f32], at: Columns) {
        let ((inputs, outputs), rank) = (factors.widths(), factors.rank);
        self.each_part([(middle, BLOCK * rank), (y, BLOCK * at.stride)], |block, [middle, y]| {
            with_scratch(BLOCK * inputs, |scratch| {
                dispatch!(self.isa, simd => {
                    let rows = middle.len() / rank;
                    factors.narrow(simd, factors.kept(x, block * BLOCK, rows, scratch), inputs, factors.a, middle);
                    let (middle, b) = (View::rows(middle, rank), View::rows(factors.b, outputs));
                    product::<_, true>(simd, (&mut y[at.first..], at.stride), middle, b, [rows, rank, outputs]);
                })
            })
        });
    }

    /// Adds to `gradient`, which is laid out as `a` and then `b`, and to `dx` unless that is empty.
    pub fn low_rank_backward(
        &self,
        factors: Factors,
        [x, middle]: [&[f32]; 2],
        (dy, at): (&[f32], Columns),
        [dx, gradient]: [&mut [f32]; 2],
        scratch: &mut Buffer,
    ) {
        let ((inputs, outputs), rank) = (factors.widths(), factors.rank);
        let (count, size) = (x.len() / inputs, gradient.len());
        let shares = scratch.first(count.div_ceil(TASK) * size);
        self.each_part([(shares, size), (dx, TASK * inputs)], |task, [share, dx]| {
            with_scratch(BLOCK * (inputs + rank), |scratch| {
                dispatch!(self.isa, simd => {
                    share.fill(0.0);
                    let ((da, db), (wide, d_middle)) = (share.split_at_mut(rank * inputs), scratch.split_at_mut(BLOCK * inputs));
                    for first in (task * TASK..count.min((task + 1) * TASK)).step_by(BLOCK) {
                        let rows = BLOCK.min(count - first);
                        let (dy, d_middle) = (&dy[first * at.stride + at.first..], &mut d_middle[..rows * rank]);
                        factors.narrow(simd, dy, at.stride, factors.b, d_middle);
                        let (middle, d_middle) = (View::rows(&middle[first * rank..], rank), View::rows(d_middle, rank));
                        let dy = View::rows(dy, at.stride);
                        product::<_, true>(simd, (db, outputs), middle.transposed(), dy, [rank, rows, outputs]);
                        let x = View::rows(factors.kept(x, first, rows, wide), inputs);
                        product::<_, true>(simd, (da, inputs), d_middle.transposed(), x, [rank, rows, inputs]);
                        if dx.is_empty() {
                            continue;
                        }
                        let (dx, a) = (&mut dx[first % TASK * inputs..][..rows * inputs], View::rows(factors.a, inputs));
                        let Some(keep) = factors.keep else {
                            product::<_, true>(simd, (dx, inputs), d_middle, a, [rows, rank, inputs]);
                            continue;
                        };
                        product::<_, false>(simd, (wide, inputs), d_middle, a, [rows, rank, inputs]);
                        for ((dx, change), keep) in dx.iter_mut().zip(&*wide).zip(&keep[first * inputs..]) {
                            *dx += change * keep;
                        }
                    }
                })
            })
        });
        dispatch!(self.isa, _simd => for share in shares.chunks_exact(size) {
            gradient.iter_mut().zip(share).for_each(|(sum, share)| *sum += share);
        });
    }
}
