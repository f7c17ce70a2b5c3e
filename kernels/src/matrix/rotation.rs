//! An orthogonal transform that spreads every input over all the others.
//!
//! Language models have a few activations that are hundreds of times the rest, and would leave the rest no
//! precision in 8 bits. Turning both sides of a dot product leaves it unchanged and makes both nearly Gaussian.
//! For a width of `odd * 2^n` the transform is: fixed random signs, a Hadamard transform within each block of
//! `2^n`, and a Hartley transform across the `odd` blocks.

use std::sync::{Mutex, PoisonError};

use crate::draw::random_bits;
use crate::prefetch::Prefetch;
use crate::simd::{LANES, Lanes, Simd, vectors, vectors_mut};
use crate::tile::{FloatProduct, FloatTile, TILE_ROWS, cover};

pub(super) struct Rotation {
    /// With the factor that makes the whole transform orthogonal.
    signs: Vec<f32>,
    blocks: usize,
    /// `[blocks][blocks]`
    hartley: Vec<f32>,
}

impl Rotation {
    /// `width` is a multiple of 64. A model has only a few widths, so their tables are kept for good.
    pub fn of_width(width: usize) -> &'static Self {
        static KNOWN: Mutex<Vec<&Rotation>> = Mutex::new(Vec::new());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        known.iter().copied().find(|rotation| rotation.signs.len() == width).unwrap_or_else(|| {
            known.push(Box::leak(Box::new(Self::new(width))));
            known[known.len() - 1]
        })
    }

    fn new(width: usize) -> Self {
        let size = (width as f32).sqrt().recip();
        let signs = (0..width as u32).map(|index| if random_bits(0, index) & 1 == 0 { size } else { -size }).collect();
        let blocks = width >> width.trailing_zeros();
        let angle = |index: usize| std::f64::consts::TAU * (index / blocks * (index % blocks)) as f64 / blocks as f64;
        let hartley = (0..blocks * blocks).map(|index| (angle(index).cos() + angle(index).sin()) as f32).collect();
        Self { signs, blocks, hartley }
    }

    /// The inverse of [`apply`](Self::apply). Without the signs the transform is its own inverse.
    #[inline(always)]
    pub fn undo<S: Simd>(&self, simd: S, turned: &mut [f32], values: &mut [f32]) {
        let flip =
            |values: &mut [f32]| values.iter_mut().zip(&self.signs).for_each(|(value, sign)| *value *= sign.signum());
        flip(turned);
        self.apply(simd, turned, values, &[]);
        flip(values);
    }

    /// Turns `values` into `turned`, and leaves rubbish in `values`. Meanwhile it fetches `upcoming`.
    #[inline(always)]
    pub fn apply<S: Simd>(&self, simd: S, values: &mut [f32], turned: &mut [f32], upcoming: &[f32]) {
        let (values, turned) = (vectors_mut(values), vectors_mut(turned));
        for (values, signs) in values.as_chunks_mut().0.iter_mut().zip(vectors(&self.signs).as_chunks().0) {
            hadamard_64(simd, values, signs);
        }
        let block = values.len() / self.blocks;
        let mut distance = 4;
        // Two stages at a time, since a wide row does not fit the first-level cache.
        while 2 * distance < block {
            for span in values.chunks_exact_mut(4 * distance) {
                for first in 0..distance {
                    let at = [first, first + distance, first + 2 * distance, first + 3 * distance];
                    let parts = [
                        simd.load(&span[at[0]]),
                        simd.load(&span[at[1]]),
                        simd.load(&span[at[2]]),
                        simd.load(&span[at[3]]),
                    ];
                    for (at, part) in at.into_iter().zip(hadamard_4(simd, parts)) {
                        span[at] = simd.lanes(part);
                    }
                }
            }
            distance *= 4;
        }
        if distance < block {
            for pair in values.chunks_exact_mut(2 * distance) {
                let (low, high) = pair.split_at_mut(distance);
                for (low, high) in low.iter_mut().zip(high) {
                    let (a, b) = (simd.load(low), simd.load(high));
                    (*low, *high) = (simd.lanes(simd.add(a, b)), simd.lanes(simd.sub(a, b)));
                }
            }
        }
        if self.blocks == 1 {
            return turned.copy_from_slice(values);
        }
        let prefetch = &mut Prefetch::halves(upcoming);
        for vector in (0..block).step_by(2) {
            for row in (0..self.blocks).step_by(TILE_ROWS) {
                let (factors, terms) = (&self.hartley[row * self.blocks..], values[vector..].as_flattened());
                let product = FloatTile::new(factors, self.blocks, terms, block * LANES, self.blocks);
                let sums = &mut turned[row * block + vector..];
                let height = TILE_ROWS.min(self.blocks - row);
                cover(simd, &mut FloatProduct::<false> { product, sums, stride: block, prefetch }, height);
            }
        }
    }
}

/// Multiplies by `signs`, then applies the Hadamard transform of size 64, not normalised.
#[inline(always)]
fn hadamard_64<S: Simd>(simd: S, values: &mut [Lanes; 4], signs: &[Lanes; 4]) {
    #[inline(always)]
    fn butterfly<S: Simd, const DISTANCE: usize>(simd: S, a: S::Floats) -> S::Floats {
        let signs = const {
            let (mut signs, mut lane) = ([1.0; LANES], 0);
            while lane < LANES {
                signs[lane | DISTANCE] = -1.0;
                lane += 1;
            }
            signs
        };
        simd.mul_add(a, simd.load(&signs), simd.swap::<DISTANCE>(a))
    }

    let mut parts = [simd.splat(0.0); 4];
    for ((part, values), signs) in parts.iter_mut().zip(&*values).zip(signs) {
        let signed = simd.mul(simd.load(values), simd.load(signs));
        let within_fours = butterfly::<S, 2>(simd, butterfly::<S, 1>(simd, signed));
        *part = butterfly::<S, 8>(simd, butterfly::<S, 4>(simd, within_fours));
    }
    for (values, part) in values.iter_mut().zip(hadamard_4(simd, parts)) {
        *values = simd.lanes(part);
    }
}

#[inline(always)]
fn hadamard_4<S: Simd>(simd: S, [a, b, c, d]: [S::Floats; 4]) -> [S::Floats; 4] {
    let [a, b, c, d] = [simd.add(a, b), simd.sub(a, b), simd.add(c, d), simd.sub(c, d)];
    [simd.add(a, c), simd.add(b, d), simd.sub(a, c), simd.sub(b, d)]
}

/// The whole numbers that a row is rounded to.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    /// The largest magnitude of one value.
    pub single: f32,
    /// The same for the sum of a pair of neighbours, before rounding.
    pub pair: Option<f32>,
}

impl Bounds {
    pub const BYTE: Self = Self { single: 127.0, pair: None };
}

/// The size of one step when `values` are rounded within `bounds`, and its inverse.
#[inline(always)]
pub(super) fn byte_scale<S: Simd>(simd: S, values: &[f32], bounds: Bounds) -> (f32, f32) {
    let mut largest = [simd.splat(0.0); 4];
    for chunk in vectors(values).as_chunks::<4>().0 {
        for (largest, values) in largest.iter_mut().zip(chunk) {
            let values = simd.load(values);
            *largest = simd.max(simd.abs(values), *largest);
            if let Some(pair) = bounds.pair {
                let sums = simd.abs(simd.add(values, simd.swap::<1>(values)));
                *largest = simd.max(simd.mul(sums, simd.splat(bounds.single / pair)), *largest);
            }
        }
    }
    let [a, b, c, d] = largest;
    let largest = simd.lanes(simd.max_across(simd.max(simd.max(a, b), simd.max(c, d))))[0];
    // The rotation has spread any NaN to every value, so the first one tells, and passes it on to the product.
    let scale = if values[0].is_nan() { f32::NAN } else { largest / bounds.single };
    (scale, if largest > 1e-30 { bounds.single / largest } else { 0.0 })
}
