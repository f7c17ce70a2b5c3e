//! Attention in 16-bit integers: the size and about the precision of f16, at twice the rate of f32.
//!
//! Queries and keys are scaled to a length of 2^15, so their product fits 32 bits. Values are scaled to a
//! largest magnitude of 2^12, and that scale is folded into the scores, so that the weights of a window
//! (up to 2^13) are as precise as its largest contribution needs, and their sum of 64 products fits too.
//!
//! A page holds [`Scales`], a [`Square`] of keys for each 32 dimensions, and then as many of values.

use bytemuck::{Pod, Zeroable, cast, cast_slice, cast_slice_mut, from_bytes, from_bytes_mut};

use super::BLOCK_TOKENS;
use super::softmax::{self, LARGEST, NO_SCORE, VALUES, WEIGHT};
use super::window::{QUERY_STRIDE, QueryTile, Scores, Visible, WINDOW, load_visible};
use crate::buffer::Aligned;
use crate::prefetch::Prefetch;
use crate::simd::{EXPONENT_BIAS, LANES, Lanes, Simd, vectors, vectors_mut};
use crate::tile::{TILE_ROWS, Tile, cover, for_each_row};

const LENGTH: f32 = 32_760.0;
const LARGEST_VALUE: f32 = 4095.0;
const WEIGHT_BITS: f32 = 13.0;
/// Where a query keeps its scale, after its words.
const QUERY_SCALE: usize = QUERY_STRIDE - 1;
/// Powers of two stop at this exponent: nothing so small matters, and subnormal numbers are slow.
const LEAST_EXPONENT: f32 = -60.0;

/// The right side of a product, 32 deep and 32 wide. Each lane pairs the words at depths `i` and `i + 16`.
type Square = [[[u8; 64]; 2]; LANES];

/// For each position of a block.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Scales {
    keys: [Lanes; 2],
    /// The base-2 logarithm of the value's largest magnitude.
    log_values: [Lanes; 2],
    /// What the value was multiplied by.
    inverse_values: [Lanes; 2],
}

pub(super) fn page_bytes(padded_dim: usize) -> usize {
    size_of::<Scales>() + 2 * padded_dim / 32 * size_of::<Square>()
}

#[inline(always)]
fn squared_length<S: Simd>(simd: S, head: &[f32]) -> f32 {
    let mut squares = simd.splat(0.0);
    for lanes in vectors(head) {
        squares = simd.mul_add(simd.load(lanes), simd.load(lanes), squares);
    }
    simd.lanes(simd.sum_across(squares))[0]
}

/// Turns the first half of `head` into the words of all of it, and gives their scale.
#[inline(always)]
fn encode<S: Simd>(simd: S, head: &mut [f32]) -> f32 {
    let length = (squared_length(simd, head) + 1e-30).sqrt();
    let (factor, head) = (simd.splat(LENGTH / length), vectors_mut(head));
    for pair in 0..head.len() / 2 {
        let (low, high) = (simd.load(&head[2 * pair]), simd.load(&head[2 * pair + 1]));
        head[pair] = cast(simd.bytes(simd.pair_words(simd.mul(low, factor), simd.mul(high, factor))));
    }
    length / LENGTH
}

#[inline(always)]
pub(super) fn encode_query<S: Simd>(simd: S, query: &mut [f32], padded_dim: usize) {
    query[QUERY_SCALE] = encode(simd, &mut query[..padded_dim]);
}

#[inline(always)]
pub(super) fn write<S: Simd>(simd: S, key: &mut [f32], value: &[f32], slot: usize, page: &mut [u8]) {
    let (scales, squares) = page.split_at_mut(size_of::<Scales>());
    let scales: &mut Scales = from_bytes_mut(scales);
    let (keys, values) = squares.split_at_mut(squares.len() / 2);
    // A decoded token finds its page cold, and stores alone would miss one after another.
    for positions in keys.chunks_exact(size_of::<[u32; BLOCK_TOKENS]>()) {
        simd.prefetch(&positions[slot * size_of::<u32>()]);
    }
    scales.keys.as_flattened_mut()[slot] = encode(simd, key);
    for (positions, &words) in cast_slice_mut::<_, [u32; BLOCK_TOKENS]>(keys).iter_mut().zip(cast_slice(key)) {
        positions[slot] = words;
    }

    let (zero, mut largest) = (simd.splat(0.0), simd.splat(1e-6));
    for lanes in vectors(value) {
        largest = simd.max(simd.abs(simd.load(lanes)), largest);
    }
    // The second term is zero, unless there is a NaN to pass on.
    let largest = simd.lanes(simd.max_across(largest))[0] + 0.0 * squared_length(simd, value);
    scales.log_values.as_flattened_mut()[slot] = largest.log2();
    scales.inverse_values.as_flattened_mut()[slot] = LARGEST_VALUE / largest;
    for (square, halves) in cast_slice_mut::<_, Square>(values).iter_mut().zip(vectors(value).chunks_exact(2)) {
        for (stored, lanes) in square[slot % LANES].iter_mut().zip(halves) {
            let scaled = simd.mul(simd.load(lanes), simd.splat(LARGEST_VALUE / largest));
            let (words, keep) = if slot < LANES {
                (simd.pair_words(scaled, zero), !0xffff)
            } else {
                (simd.pair_words(zero, scaled), 0xffff)
            };
            *stored = simd.bytes(simd.add_bytes(words, simd.and(simd.load_bytes(stored), simd.splat_i32(keep))));
        }
    }
}

#[inline(always)]
pub(super) fn attend<S: Simd>(simd: S, query_tile: QueryTile) {
    let QueryTile { layout, queries, visible, pages, states, scores, prefetch } = query_tile;
    let (stride, squares) = (softmax::state_vectors(layout), layout.padded_dim() / 32);
    let mut inverses = Aligned(Scores::default());
    let mut values: [&[Square]; 2] = [&[]; 2];
    for (index, page) in pages.iter().enumerate() {
        let (scales, rest) = page.split_at(size_of::<Scales>());
        let (scales, (keys, rest)): (&Scales, _) = (from_bytes(scales), cast_slice(rest).split_at(squares));
        values[index] = rest;
        inverses.0[2 * index..][..2].copy_from_slice(&scales.inverse_values);
        prefetch.burst(simd);
        cover(simd, &mut Scoring { queries, keys, scales, scores, first_vector: 2 * index, prefetch }, visible.len());
    }

    // Two loops, so that one query's wait for its largest score overlaps the others'.
    let mut tops = [0.0; TILE_ROWS];
    for ((top, scores), &visible) in tops.iter_mut().zip(&*scores).zip(visible) {
        let [a, b, c, d] = load_visible(simd, scores, visible, NO_SCORE);
        let largest = simd.max_across(simd.max(simd.max(a, b), simd.max(c, d)));
        *top = simd.lanes(simd.round(simd.add(largest, simd.splat(0.5))))[0];
    }
    let mut factors = [Factors::default(); TILE_ROWS];
    for (row, state) in states.chunks_exact_mut(stride).enumerate() {
        factors[row] = weigh(simd, state, &mut scores[row], &inverses.0, visible[row], tops[row]);
    }

    let (values, weights) = (&values[..pages.len()], cast_slice(scores.as_flattened()));
    for square in 0..squares {
        let sums = &mut states[VALUES + 2 * square..];
        cover(simd, &mut Summing { weights, values, square, factors: &factors, sums, stride, prefetch }, visible.len());
    }
}

/// The powers of two that bring a query's state, and a window's sums, to a common scale.
#[derive(Clone, Copy, Default)]
struct Factors {
    state: f32,
    window: f32,
}

/// Turns the first half of `window` into the words of all its weights. `top` is whole, and no score is above it.
#[inline(always)]
fn weigh<S: Simd>(
    simd: S,
    state: &mut [Lanes],
    window: &mut Scores,
    inverses: &Scores,
    visible: Visible,
    top: f32,
) -> Factors {
    let (top, least) = (simd.splat(top), simd.splat(LEAST_EXPONENT));
    let (floor, bias) = (simd.add(top, least), simd.sub(simd.splat(EXPONENT_BIAS + WEIGHT_BITS), top));
    let (mut weights, mut total) = (load_visible(simd, window, visible, NO_SCORE), simd.splat(0.0));
    for (weight, inverse) in weights.iter_mut().zip(load_visible(simd, inverses, visible, 0.0)) {
        let score = simd.max(floor, *weight);
        let biased = simd.add(score, bias);
        let fraction = simd.sub(score, simd.sub(biased, bias));
        // A cubic is as precise as the words that it is rounded to.
        let mut power = simd.splat(0.055_171_67);
        for coefficient in [0.242_611_12, 0.693_261, 0.999_928_07] {
            power = simd.mul_add(power, fraction, simd.splat(coefficient));
        }
        *weight = simd.mul(power, simd.bits_to_exponent(biased));
        total = simd.mul_add(*weight, inverse, total);
    }
    window[0] = cast(simd.bytes(simd.pair_words(weights[0], weights[1])));
    window[1] = cast(simd.bytes(simd.pair_words(weights[2], weights[3])));

    let before = simd.load(&state[LARGEST]);
    let largest = simd.max(before, top);
    let mut factors = [before, top];
    for factor in &mut factors {
        let exponent = simd.max(simd.sub(*factor, largest), least);
        *factor = simd.bits_to_exponent(simd.add(exponent, simd.splat(EXPONENT_BIAS)));
    }
    state[LARGEST] = simd.lanes(largest);
    state[WEIGHT] = simd.lanes(simd.mul_add(simd.load(&state[WEIGHT]), factors[0], simd.mul(total, factors[1])));
    Factors { state: simd.lanes(factors[0])[0], window: simd.lanes(factors[1])[0] }
}

/// Adds the product of a square and rows of 16 word pairs, which are `stride` apart.
#[inline(always)]
fn add_square<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    sums: &mut [[S::Ints; VECTORS]; ROWS],
    (left, stride): (&[i32], usize),
    (square, vector): (&Square, usize),
    prefetch: &mut Prefetch,
) {
    assert!((ROWS - 1) * stride + LANES <= left.len() && vector <= 2 - VECTORS);
    for (quarter, steps) in square.as_chunks::<4>().0.iter().enumerate() {
        prefetch.burst(simd);
        for (step, right) in steps.iter().enumerate() {
            let mut columns = [simd.splat_i32(0); VECTORS];
            for (index, column) in columns.iter_mut().enumerate() {
                *column = simd.load_bytes(&right[vector + index]);
            }
            for (row, sums) in sums.iter_mut().enumerate() {
                // SAFETY: the assertion covers the last step of the last row.
                let pair = simd.splat_i32(unsafe { *left.get_unchecked(row * stride + 4 * quarter + step) });
                for (sum, &column) in sums.iter_mut().zip(&columns) {
                    *sum = simd.dot_words(*sum, pair, column);
                }
            }
        }
    }
}

struct Scoring<'a> {
    queries: &'a [f32],
    keys: &'a [Square],
    scales: &'a Scales,
    scores: &'a mut [Scores; TILE_ROWS],
    first_vector: usize,
    prefetch: &'a mut Prefetch,
}

impl<S: Simd> Tile<S> for Scoring<'_> {
    #[inline(always)]
    fn piece<const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, row: usize, vector: usize) {
        let queries = &self.queries[row * QUERY_STRIDE..][..ROWS * QUERY_STRIDE];
        let (mut sums, mut prefetch) = ([[simd.splat_i32(0); VECTORS]; ROWS], *self.prefetch);
        for (index, keys) in self.keys.iter().enumerate() {
            add_square(
                simd,
                &mut sums,
                (cast_slice(&queries[index * LANES..]), QUERY_STRIDE),
                (keys, vector),
                &mut prefetch,
            );
        }
        *self.prefetch = prefetch;
        let (scores, first) = (&mut self.scores[row..][..ROWS], self.first_vector + vector);
        assert!(first <= WINDOW / LANES - VECTORS && vector <= 2 - VECTORS);
        let Scales { keys, log_values, .. } = self.scales;
        for_each_row!(row in ROWS => {
            let query_scale = simd.splat(queries[row * QUERY_STRIDE + QUERY_SCALE]);
            for (index, &sum) in sums[row].iter().enumerate() {
                let scale = simd.mul(simd.load(&keys[vector + index]), query_scale);
                let score = simd.mul_add(simd.i32_to_float(sum), scale, simd.load(&log_values[vector + index]));
                scores[row][first + index] = simd.lanes(score);
            }
        });
    }
}

struct Summing<'a> {
    weights: &'a [i32],
    /// Of each page.
    values: &'a [&'a [Square]],
    square: usize,
    factors: &'a [Factors; TILE_ROWS],
    sums: &'a mut [Lanes],
    stride: usize,
    prefetch: &'a mut Prefetch,
}

impl<S: Simd> Tile<S> for Summing<'_> {
    #[inline(always)]
    fn piece<const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, row: usize, vector: usize) {
        let (mut sums, mut prefetch) = ([[simd.splat_i32(0); VECTORS]; ROWS], *self.prefetch);
        for (page, values) in self.values.iter().enumerate() {
            let weights = &self.weights[row * WINDOW + page * LANES..];
            add_square(simd, &mut sums, (weights, WINDOW), (&values[self.square], vector), &mut prefetch);
        }
        *self.prefetch = prefetch;
        let (stride, factors) = (self.stride, &self.factors[row..][..ROWS]);
        let states = &mut self.sums[row * stride + vector..];
        assert!((ROWS - 1) * stride + VECTORS <= states.len());
        for_each_row!(row in ROWS => {
            for (index, &sum) in sums[row].iter().enumerate() {
                // SAFETY: the assertion covers the last vector of the last row.
                let state = unsafe { states.get_unchecked_mut(row * stride + index) };
                let before = simd.mul(simd.load(state), simd.splat(factors[row].state));
                *state = simd.lanes(simd.mul_add(simd.i32_to_float(sum), simd.splat(factors[row].window), before));
            }
        });
    }
}
