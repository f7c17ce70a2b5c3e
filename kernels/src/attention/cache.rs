//! The paged cache of keys and values, and how new positions get into it.

use std::ops::Range;

use super::{floats, words};

use crate::buffer::{Aligned, Disjoint};
use crate::isa::dispatch;
use crate::{Cpu, prefetch};

use crate::simd::{LANES, Simd};
use crate::tile::TILE_COLUMNS;

/// The positions in a block of the cache.
pub const BLOCK_TOKENS: usize = TILE_COLUMNS;

/// The shape of attention and of its cache, which is `[block][layer][KV head]` of pages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KvLayout {
    pub layers: usize,
    pub heads: usize,
    pub kv_heads: usize,
    /// Even, and at most [`MAX_HEAD_DIM`](Self::MAX_HEAD_DIM).
    pub head_dim: usize,
    /// Keep f32 rather than 16-bit integers.
    pub exact: bool,
}

impl KvLayout {
    pub const MAX_HEAD_DIM: usize = 256;

    pub fn block_bytes(self) -> usize {
        self.layers * self.kv_heads * self.page_bytes()
    }

    /// The width of a row that holds every query head, then every key head, then every value head.
    pub fn qkv_width(self) -> usize {
        (self.heads + 2 * self.kv_heads) * self.head_dim
    }

    pub(super) fn padded_dim(self) -> usize {
        self.head_dim.next_multiple_of(TILE_COLUMNS)
    }

    fn page_bytes(self) -> usize {
        if self.exact { floats::page_bytes(self.padded_dim()) } else { words::page_bytes(self.padded_dim()) }
    }

    #[inline(always)]
    pub(super) fn page(self, block: u32, layer: usize, kv_head: usize) -> Range<usize> {
        let index = (block as usize * self.layers + layer) * self.kv_heads + kv_head;
        index * self.page_bytes()..(index + 1) * self.page_bytes()
    }
}

/// A token's place in its sequence.
#[derive(Debug, Clone, Copy)]
pub struct Place<'a> {
    /// Its row of queries, keys and values.
    pub row: usize,
    pub position: usize,
    /// The sequence's blocks, at least up to this position's.
    pub blocks: &'a [u32],
}

/// The rotary embedding of each row of a step, worked out once for all layers.
#[derive(Default)]
pub struct Rope {
    /// For each row, the cosines and then the sines.
    table: Vec<f32>,
}

impl Rope {
    /// Row `i` is at `places[i]`. A turn also multiplies by `scale`.
    pub fn set(&mut self, frequencies: &[f32], scale: f32, places: &[Place]) {
        self.table.clear();
        for place in places {
            let angles = frequencies.iter().map(|frequency| place.position as f32 * frequency);
            self.table.extend(angles.clone().map(f32::cos).chain(angles.map(f32::sin)).map(|part| part * scale));
        }
    }

    /// Turns each pair of dimensions `(i, i + half)` of `head`, and multiplies by `factor`. Pads `out` with zeros.
    #[inline(always)]
    pub(super) fn turn<S: Simd>(&self, simd: S, row: usize, head: &[f32], factor: f32, out: &mut [f32]) {
        let half = head.len() / 2;
        let (cosines, sines) = self.table[row * head.len()..][..head.len()].split_at(half);
        let (low, high) = head.split_at(half);
        let (out, padding) = out.split_at_mut(head.len());
        if !padding.is_empty() {
            padding.fill(0.0);
        }
        let (out_low, out_high) = out.split_at_mut(half);
        let [cosines, sines, low, high] = [cosines, sines, low, high].map(|part| part[..half].as_chunks::<LANES>());
        let (out_low, out_high) = (out_low.as_chunks_mut::<LANES>(), out_high[..half].as_chunks_mut::<LANES>());
        for pair in 0..half / LANES {
            let (cosine, sine) = (simd.load(&cosines.0[pair]), simd.load(&sines.0[pair]));
            let (low, high) = (simd.load(&low.0[pair]), simd.load(&high.0[pair]));
            let turned = [
                simd.sub(simd.mul(low, cosine), simd.mul(high, sine)),
                simd.add(simd.mul(high, cosine), simd.mul(low, sine)),
            ];
            out_low.0[pair] = simd.lanes(simd.mul(turned[0], simd.splat(factor)));
            out_high.0[pair] = simd.lanes(simd.mul(turned[1], simd.splat(factor)));
        }
        for pair in 0..half % LANES {
            out_low.1[pair] = (low.1[pair] * cosines.1[pair] - high.1[pair] * sines.1[pair]) * factor;
            out_high.1[pair] = (high.1[pair] * cosines.1[pair] + low.1[pair] * sines.1[pair]) * factor;
        }
    }
}

/// One layer's queries, keys and values for a step.
#[derive(Clone, Copy)]
pub struct Projected<'a> {
    pub layout: KvLayout,
    pub layer: usize,
    /// How many positions a query sees at the most, its own included.
    pub reach: usize,
    /// Rows of [`KvLayout::qkv_width`], before the rotary embedding.
    pub qkv: &'a [f32],
    pub rope: &'a Rope,
}

impl Projected<'_> {
    /// Heads are numbered through queries, keys and values.
    #[inline(always)]
    pub(super) fn head(&self, row: usize, head: usize) -> &[f32] {
        &self.qkv[row * self.layout.qkv_width() + head * self.layout.head_dim..][..self.layout.head_dim]
    }
}

impl Cpu {
    /// Writes the keys and values of `places` into `cache`.
    pub fn remember(&self, new: Projected, places: &[Place], cache: &mut [u8]) {
        let (layout, cache) = (new.layout, Disjoint::new(cache));
        self.pool.run(layout.kv_heads, &|kv_head| {
            let (key_head, value_head) = (layout.heads + kv_head, layout.heads + layout.kv_heads + kv_head);
            let Aligned([key, value]) = &mut Aligned([[0.0; KvLayout::MAX_HEAD_DIM]; 2]);
            let (key, value) = (&mut key[..layout.padded_dim()], &mut value[..layout.padded_dim()]);
            dispatch!(self.isa, simd => {
                for (index, place) in places.iter().enumerate() {
                    if let Some(soon) = places.get(index + 2) {
                        prefetch::all(simd, new.head(soon.row, key_head));
                        prefetch::all(simd, new.head(soon.row, value_head));
                    }
                    new.rope.turn(simd, place.row, new.head(place.row, key_head), 1.0, key);
                    value[..layout.head_dim].copy_from_slice(new.head(place.row, value_head));
                    let (block, slot) = (place.blocks[place.position / BLOCK_TOKENS], place.position % BLOCK_TOKENS);
                    let page = layout.page(block, new.layer, kv_head);
                    // SAFETY: each task has the pages of its own head, and holds one at a time.
                    let page = unsafe { cache.part(page.start, page.len()) };
                    if layout.exact {
                        floats::write(key, value, slot, page);
                    } else {
                        words::write(simd, key, value, slot, page);
                    }
                }
            });
        });
    }
}
