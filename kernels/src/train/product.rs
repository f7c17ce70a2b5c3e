//! Products of plain f32 matrices, on one thread.

use crate::simd::{LANES, Simd, vectors};
use crate::tile::{TILE_COLUMNS, TILE_ROWS, Tile, cover, for_each_row};

/// A matrix whose element `(row, column)` is at `row * row_step + column * column_step`.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    values: &'a [f32],
    row_step: usize,
    column_step: usize,
}

impl<'a> View<'a> {
    #[inline(always)]
    pub fn rows(values: &'a [f32], stride: usize) -> Self {
        Self { values, row_step: stride, column_step: 1 }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { row_step: self.column_step, column_step: self.row_step, ..self }
    }
}

/// `out = left * right`, or with `ADD`, `out += left * right`. The rows of `right` are contiguous.
#[inline(always)]
pub(crate) fn product<S: Simd, const ADD: bool>(
    simd: S,
    (out, stride): (&mut [f32], usize),
    left: View,
    right: View,
    [rows, depth, columns]: [usize; 3],
) {
    assert!(right.column_step == 1 && depth > 0);
    let tiled = columns - columns % TILE_COLUMNS;
    for row in (0..rows).step_by(TILE_ROWS) {
        let left = View { values: &left.values[row * left.row_step..], ..left };
        for column in (0..tiled).step_by(TILE_COLUMNS) {
            let right = View { values: &right.values[column..], ..right };
            let out = &mut out[row * stride + column..];
            cover(simd, &mut Strided::<ADD> { left, right, depth, out, stride }, TILE_ROWS.min(rows - row));
        }
    }
    for column in tiled..columns {
        for row in 0..rows {
            let term =
                |k| left.values[row * left.row_step + k * left.column_step] * right.values[k * right.row_step + column];
            let out = &mut out[row * stride + column];
            *out = (0..depth).map(term).sum::<f32>() + if ADD { *out } else { 0.0 };
        }
    }
}

struct Strided<'a, const ADD: bool> {
    left: View<'a>,
    right: View<'a>,
    depth: usize,
    out: &'a mut [f32],
    stride: usize,
}

impl<S: Simd, const ADD: bool> Tile<S> for Strided<'_, ADD> {
    #[inline(always)]
    fn piece<const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, row: usize, vector: usize) {
        let Self { left: View { row_step, column_step, .. }, depth, stride, .. } = *self;
        let (left, right) = (&self.left.values[row * row_step..], &self.right.values[vector * LANES..]);
        let (out, right_step) = (&mut self.out[row * stride + vector * LANES..], self.right.row_step);
        assert!((ROWS - 1) * row_step + (depth - 1) * column_step < left.len());
        assert!((depth - 1) * right_step + VECTORS * LANES <= right.len());
        assert!((ROWS - 1) * stride + VECTORS * LANES <= out.len());
        let out = out.as_mut_ptr();
        let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
        if ADD {
            for_each_row!(row in ROWS => {
                for (vector, sum) in sums[row].iter_mut().enumerate() {
                    // SAFETY: the third assertion covers the last vector of the last row.
                    *sum = simd.load(unsafe { &*out.add(row * stride + vector * LANES).cast() });
                }
            });
        }
        for k in 0..depth {
            let mut columns = [simd.splat(0.0); VECTORS];
            for (vector, column) in columns.iter_mut().enumerate() {
                // SAFETY: the second assertion covers the last vector of the last step.
                *column = simd.load(unsafe { &*right.as_ptr().add(k * right_step + vector * LANES).cast() });
            }
            for (row, sums) in sums.iter_mut().enumerate() {
                // SAFETY: the first assertion covers the last step of the last row.
                let factor = simd.splat(unsafe { *left.get_unchecked(row * row_step + k * column_step) });
                for (sum, &column) in sums.iter_mut().zip(&columns) {
                    *sum = simd.mul_add(factor, column, *sum);
                }
            }
        }
        for_each_row!(row in ROWS => {
            for (vector, &sum) in sums[row].iter().enumerate() {
                // SAFETY: the third assertion covers the last vector of the last row.
                unsafe { *out.add(row * stride + vector * LANES).cast() = simd.lanes(sum) };
            }
        });
    }
}

/// The dot product of each of `left` with each of `right`. All are equally long.
#[inline(always)]
pub(crate) fn dots<S: Simd, const L: usize, const R: usize>(
    simd: S,
    left: [&[f32]; L],
    right: [&[f32]; R],
) -> [[f32; R]; L] {
    let length = left[0].len();
    assert!(left.iter().chain(&right).all(|row| row.len() == length));
    let mut sums = [[simd.splat(0.0); R]; L];
    for at in 0..length / LANES {
        let mut columns = [simd.splat(0.0); R];
        for (column, right) in columns.iter_mut().zip(right) {
            // SAFETY: every row has this many whole vectors.
            *column = simd.load(unsafe { vectors(right).get_unchecked(at) });
        }
        for (sums, left) in sums.iter_mut().zip(left) {
            // SAFETY: as above.
            let values = simd.load(unsafe { vectors(left).get_unchecked(at) });
            for (sum, &column) in sums.iter_mut().zip(&columns) {
                *sum = simd.mul_add(values, column, *sum);
            }
        }
    }
    let mut totals = [[0.0; R]; L];
    for_each_row!(row in L => {
        for (total, &sum) in totals[row].iter_mut().zip(&sums[row]) {
            *total = simd.lanes(simd.sum_across(sum))[0];
        }
    });
    for at in length - length % LANES..length {
        for (totals, left) in totals.iter_mut().zip(left) {
            totals.iter_mut().zip(right).for_each(|(total, right)| *total += left[at] * right[at]);
        }
    }
    totals
}

#[inline(always)]
pub(crate) fn dot<S: Simd>(simd: S, left: &[f32], right: &[f32]) -> f32 {
    dots(simd, [left], [right])[0][0]
}
