//! Attention in f32. A page holds keys as `[dimension][position]`, then values as
//! `[dimension / 32][position][32]`: each is the right side of a product as it stands.

use bytemuck::{cast_slice, cast_slice_mut};

use super::BLOCK_TOKENS;
use super::softmax::{self, LARGEST, NO_SCORE, VALUES, WEIGHT};
use super::window::{QUERY_STRIDE, QueryTile, Scores, Visible, WINDOW, load_visible};

use crate::simd::{LANES, Lanes, Simd};
use crate::tile::{FloatProduct, FloatTile, TILE_COLUMNS, cover};

pub(super) fn page_bytes(padded_dim: usize) -> usize {
    2 * padded_dim * BLOCK_TOKENS * size_of::<f32>()
}

pub(super) fn write(key: &[f32], value: &[f32], slot: usize, page: &mut [u8]) {
    let (keys, values) = cast_slice_mut::<_, f32>(page).split_at_mut(key.len() * BLOCK_TOKENS);
    for (positions, &key) in keys.chunks_exact_mut(BLOCK_TOKENS).zip(key) {
        positions[slot] = key;
    }
    for (slice, value) in values.chunks_exact_mut(BLOCK_TOKENS * TILE_COLUMNS).zip(value.chunks_exact(TILE_COLUMNS)) {
        slice[slot * TILE_COLUMNS..][..TILE_COLUMNS].copy_from_slice(value);
    }
}

#[inline(always)]
pub(super) fn attend<S: Simd>(simd: S, query_tile: QueryTile) {
    let QueryTile { layout, queries, visible, pages, states, scores, prefetch } = query_tile;
    let stride = softmax::state_vectors(layout);
    for (index, page) in pages.iter().enumerate() {
        let product = FloatTile::new(queries, QUERY_STRIDE, cast_slice(page), BLOCK_TOKENS, layout.head_dim);
        let sums = &mut scores.as_flattened_mut()[2 * index..];
        cover(simd, &mut FloatProduct::<false> { product, sums, stride: WINDOW / LANES, prefetch }, visible.len());
    }
    for ((state, scores), &visible) in states.chunks_exact_mut(stride).zip(&mut *scores).zip(visible) {
        weigh(simd, state, scores, visible);
    }
    // Positions that nobody sees were never written, and even a zero weight would pass on their NaN.
    let widest = visible.iter().map(|visible| visible.to).max().unwrap_or(0);
    for (index, page) in pages.iter().enumerate() {
        let weights = &scores.as_flattened().as_flattened()[index * BLOCK_TOKENS..];
        let positions = BLOCK_TOKENS.min(widest - index * BLOCK_TOKENS);
        for (slice, values) in cast_slice(&page[page.len() / 2..]).chunks_exact(BLOCK_TOKENS * TILE_COLUMNS).enumerate()
        {
            let product = FloatTile::new(weights, WINDOW, values, TILE_COLUMNS, positions);
            let sums = &mut states[VALUES + 2 * slice..];
            cover(simd, &mut FloatProduct::<true> { product, sums, stride, prefetch }, visible.len());
        }
    }
}

/// Turns a window's scores into weights, and rescales the state to match them.
#[inline(always)]
fn weigh<S: Simd>(simd: S, state: &mut [Lanes], window: &mut Scores, visible: Visible) {
    let scores @ [a, b, c, d] = load_visible(simd, window, visible, NO_SCORE);
    let before = simd.load(&state[LARGEST]);
    let largest = simd.max(simd.max_across(simd.max(simd.max(a, b), simd.max(c, d))), before);
    state[LARGEST] = simd.lanes(largest);
    let shrink = simd.exp2(simd.sub(before, largest));
    let mut total = simd.mul(simd.load(&state[WEIGHT]), shrink);
    for (lanes, score) in window.iter_mut().zip(scores) {
        let weight = simd.exp2(simd.sub(score, largest));
        total = simd.add(total, weight);
        *lanes = simd.lanes(weight);
    }
    state[WEIGHT] = simd.lanes(total);
    for values in &mut state[VALUES..] {
        *values = simd.lanes(simd.mul(simd.load(values), shrink));
    }
}
