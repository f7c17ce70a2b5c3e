//! Causal attention over one whole sequence. The backward pass works the weights out again, so none are kept.

use super::product::{View, dot, product};
use super::rows::{softmax, transpose};
use crate::buffer::with_scratch;
use crate::isa::dispatch;
use crate::simd::{LANES, Simd};
use crate::tile::TILE_COLUMNS;
use crate::{Buffer, Cpu};

/// Queries that are scored together.
const BLOCK: usize = 24;
/// A score that gets no weight.
const HIDDEN: f32 = -1e30;

/// The shape of a row that holds all queries, then all keys, then all values.
#[derive(Debug, Clone, Copy)]
pub struct Heads {
    pub queries: usize,
    pub keys: usize,
    pub size: usize,
    /// How many positions a query sees at the most, its own included.
    pub reach: usize,
}

impl Heads {
    pub(super) fn width(self) -> usize {
        (self.queries + 2 * self.keys) * self.size
    }

    /// Where the query, the key and the value of a head start.
    fn starts(self, head: usize) -> [usize; 3] {
        let key = self.queries + head / (self.queries / self.keys);
        [head, key, key + self.keys].map(|head| head * self.size)
    }

    fn scale(self) -> f32 {
        (self.size as f32).sqrt().recip()
    }
}

/// One head's part of the sequence, packed close.
struct Head<'a> {
    heads: Heads,
    tokens: usize,
    /// Between the rows that have a column for each token. Never a power of two, which the cache would dislike.
    stride: usize,
    qkv: [&'a [f32]; 3],
    keys_across: &'a [f32],
}

impl<'a> Head<'a> {
    fn stride(tokens: usize) -> usize {
        tokens.next_multiple_of(TILE_COLUMNS) + LANES
    }

    fn room(heads: Heads, tokens: usize) -> usize {
        (3 * tokens + Self::stride(tokens)) * heads.size
    }

    #[inline(always)]
    fn new(heads: Heads, head: usize, qkv: &[f32], room: &'a mut [f32]) -> Self {
        let (tokens, size) = (qkv.len() / heads.width(), heads.size);
        let (parts, keys_across) = room.split_at_mut(3 * tokens * size);
        for (part, start) in parts.chunks_exact_mut(tokens * size).zip(heads.starts(head)) {
            for (to, row) in part.chunks_exact_mut(size).zip(qkv.chunks_exact(heads.width())) {
                to.copy_from_slice(&row[start..][..size]);
            }
        }
        let (qkv, stride) =
            ([0, 1, 2].map(|part| &parts[part * tokens * size..][..tokens * size]), Self::stride(tokens));
        keys_across.fill(0.0);
        transpose(qkv[1], size, keys_across, stride);
        Self { heads, tokens, stride, qkv, keys_across }
    }

    /// The weights of a block of queries. Gives how many queries it has, and how many keys they see.
    #[inline(always)]
    fn weigh<S: Simd>(&self, simd: S, first: usize, weights: &mut [f32]) -> (usize, usize) {
        let (rows, size) = (BLOCK.min(self.tokens - first), self.heads.size);
        let columns = (first + rows).next_multiple_of(TILE_COLUMNS);
        let (queries, keys) =
            (View::rows(&self.qkv[0][first * size..], size), View::rows(self.keys_across, self.stride));
        product::<_, false>(simd, (weights, self.stride), queries, keys, [rows, size, columns]);
        for (row, position) in weights.chunks_exact_mut(self.stride).zip(first..first + rows) {
            row[..(position + 1).saturating_sub(self.heads.reach)].fill(HIDDEN);
            row[position + 1..columns].fill(HIDDEN);
            softmax(simd, &mut row[..columns], self.heads.scale());
        }
        (rows, first + rows)
    }
}

impl Cpu {
    /// Turns each query and key by its position. A row of `angles` holds the cosines and then the sines.
    /// A `direction` of -1 turns back, which is also the backward pass.
    pub fn turn(&self, heads: Heads, angles: &[f32], direction: f32, qkv: &mut [f32]) {
        self.each_part([(qkv, heads.width())], |position, [row]| {
            let (cosines, sines) = angles[position * heads.size..][..heads.size].split_at(heads.size / 2);
            dispatch!(self.isa, _simd => for head in row.chunks_exact_mut(heads.size).take(heads.queries + heads.keys) {
                let (low, high) = head.split_at_mut(heads.size / 2);
                for ((low, high), (cosine, sine)) in low.iter_mut().zip(high).zip(cosines.iter().zip(sines)) {
                    let sine = sine * direction;
                    (*low, *high) = (*low * cosine - *high * sine, *high * cosine + *low * sine);
                }
            })
        });
    }

    /// Attends for as many of the last rows of `qkv` as `out` has rows.
    pub fn attend_causally(&self, heads: Heads, qkv: &[f32], out: &mut [f32], scratch: &mut Buffer) {
        let (tokens, size) = (qkv.len() / heads.width(), heads.size);
        let (wanted, room) = (out.len() / (heads.queries * size), Head::room(heads, tokens));
        let by_head = scratch.first(out.len());
        self.each_part([(by_head, wanted * size)], |head, [out]| {
            with_scratch(room + BLOCK * Head::stride(tokens), |scratch| {
                dispatch!(self.isa, simd => {
                    let (room, weights) = scratch.split_at_mut(room);
                    let head = Head::new(heads, head, qkv, room);
                    for (out, first) in out.chunks_mut(BLOCK * size).zip((tokens - wanted..).step_by(BLOCK)) {
                        let (rows, seen) = head.weigh(simd, first, weights);
                        let (weights, values) = (View::rows(weights, head.stride), View::rows(head.qkv[2], size));
                        product::<_, false>(simd, (out, size), weights, values, [rows, seen, size]);
                    }
                })
            })
        });
        self.each_part([(out, heads.queries * size)], |row, [out]| {
            for (head, out) in out.chunks_exact_mut(size).enumerate() {
                out.copy_from_slice(&by_head[(head * wanted + row) * size..][..size]);
            }
        });
    }

    /// Writes every row of `d_qkv`.
    pub fn attend_backward(&self, heads: Heads, qkv: &[f32], d_out: &[f32], d_qkv: &mut [f32], scratch: &mut Buffer) {
        let (tokens, size) = (qkv.len() / heads.width(), heads.size);
        let (out_width, room, stride) = (heads.queries * size, Head::room(heads, tokens), Head::stride(tokens));
        let skipped = tokens - d_out.len() / out_width;
        let by_head = scratch.first(3 * tokens * out_width);
        self.each_part([(by_head, 3 * tokens * size)], |number, [own]| {
            with_scratch(room + (size + 2 * BLOCK) * stride, |scratch| {
                dispatch!(self.isa, simd => {
                    let (room, rest) = scratch.split_at_mut(room);
                    let (values_across, rest) = rest.split_at_mut(size * stride);
                    let (weights, d_scores) = rest.split_at_mut(BLOCK * stride);
                    let head = Head::new(heads, number, qkv, room);
                    values_across.fill(0.0);
                    transpose(head.qkv[2], size, values_across, stride);
                    own.fill(0.0);
                    let (d_queries, rest) = own.split_at_mut(tokens * size);
                    let (d_keys, d_values) = rest.split_at_mut(tokens * size);
                    for first in (skipped..tokens).step_by(BLOCK) {
                        let (rows, seen) = head.weigh(simd, first, weights);
                        let columns = seen.next_multiple_of(TILE_COLUMNS);
                        let d_out = View::rows(&d_out[(first - skipped) * out_width + number * size..], out_width);
                        let values = View::rows(values_across, stride);
                        product::<_, false>(simd, (d_scores, stride), d_out, values, [rows, size, columns]);
                        for (d_scores, weights) in d_scores.chunks_exact_mut(stride).zip(weights.chunks(stride)).take(rows) {
                            let (mean, scale) = (dot(simd, &d_scores[..columns], &weights[..columns]), heads.scale());
                            d_scores[..columns].iter_mut().zip(weights).for_each(|(d, weight)| *d = (*d - mean) * weight * scale);
                        }
                        let (weights, d_scores) = (View::rows(weights, stride), View::rows(d_scores, stride));
                        let (queries, keys) = (View::rows(&head.qkv[0][first * size..], size), View::rows(head.qkv[1], size));
                        product::<_, true>(simd, (&mut d_queries[first * size..], size), d_scores, keys, [rows, seen, size]);
                        product::<_, true>(simd, (d_keys, size), d_scores.transposed(), queries, [seen, rows, size]);
                        product::<_, true>(simd, (d_values, size), weights.transposed(), d_out, [seen, rows, size]);
                    }
                })
            })
        });
        self.each_part([(d_qkv, heads.width())], |row, [out]| {
            out.fill(0.0);
            dispatch!(self.isa, _simd => for head in 0..heads.queries {
                for (part, start) in heads.starts(head).into_iter().enumerate() {
                    let share = &by_head[((3 * head + part) * tokens + row) * size..][..size];
                    out[start..].iter_mut().zip(share).for_each(|(sum, share)| *sum += share);
                }
            })
        });
    }
}
