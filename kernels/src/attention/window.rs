//! A band of queries against one window of the cache, a tile of queries at a time.

use super::{BLOCK_TOKENS, KvLayout, Place, floats, softmax, words};
use crate::buffer::Aligned;
use crate::prefetch::Prefetch;
use crate::simd::{LANES, Lanes, Simd};
use crate::tile::{TILE_ROWS, pieces};

const WINDOW_BLOCKS: usize = 2;
pub(super) const WINDOW: usize = WINDOW_BLOCKS * BLOCK_TOKENS;
/// Not a power of two, so that a tile's queries fall in different sets of the cache.
pub(super) const QUERY_STRIDE: usize = KvLayout::MAX_HEAD_DIM + 3 * LANES;

/// One query's scores in a window.
pub(super) type Scores = [Lanes; WINDOW / LANES];

/// The positions `from..to` of a window.
#[derive(Clone, Copy, Default)]
pub(super) struct Visible {
    pub from: usize,
    pub to: usize,
}

/// Neighbouring places, with the query heads that belong to one KV head.
pub(super) struct Band<'a> {
    pub layout: KvLayout,
    pub layer: usize,
    pub reach: usize,
    pub kv_head: usize,
    pub cache: &'a [u8],
    pub places: &'a [Place<'a>],
    /// `[place][head]`, [`QUERY_STRIDE`] apart.
    pub queries: &'a [f32],
}

/// Up to a tile of queries, and the pages of the window that they share.
pub(super) struct QueryTile<'a> {
    pub layout: KvLayout,
    pub queries: &'a [f32],
    /// What each query sees, which is never nothing.
    pub visible: &'a [Visible],
    pub pages: &'a [&'a [u8]],
    pub states: &'a mut [Lanes],
    pub scores: &'a mut [Scores; TILE_ROWS],
    pub prefetch: &'a mut Prefetch,
}

/// Neighbouring places that have the same blocks in a window.
struct Run<'a> {
    start: usize,
    blocks: &'a [u32],
    /// The index of the first place in its band.
    first: usize,
    places: &'a [Place<'a>],
}

/// The blocks of the window at `start`, or none if the place sees nothing of it.
#[inline(always)]
fn window_blocks<'a>(place: &Place<'a>, start: usize, reach: usize) -> &'a [u32] {
    let first = start / BLOCK_TOKENS;
    let is_unseen = place.position < start || (place.position + 1).saturating_sub(reach) >= start + WINDOW;
    if is_unseen { &[] } else { &place.blocks[first..place.blocks.len().min(first + WINDOW_BLOCKS)] }
}

impl<'a> Band<'a> {
    /// The first and last of `blocks`.
    #[inline(always)]
    fn pages(&self, blocks: &[u32]) -> [&[u8]; WINDOW_BLOCKS] {
        let page = |block| &self.cache[self.layout.page(block, self.layer, self.kv_head)];
        [page(blocks[0]), page(blocks[blocks.len() - 1])]
    }

    /// The places that see the window at `start`, grouped by its blocks.
    #[inline(always)]
    fn runs(&self, start: usize) -> impl Iterator<Item = Run<'a>> + use<'a> {
        let (mut next, reach) = (0, self.reach);
        let same = move |a: &Place, b: &Place| window_blocks(a, start, reach).iter().eq(window_blocks(b, start, reach));
        self.places.chunk_by(same).filter_map(move |places| {
            let run = Run { start, blocks: window_blocks(&places[0], start, reach), first: next, places };
            next += places.len();
            (!run.blocks.is_empty()).then_some(run)
        })
    }

    /// Takes the windows from position `start` to `end` into the state of each query that sees them.
    #[inline(always)]
    pub fn read<S: Simd>(&self, simd: S, start: usize, end: usize, states: &mut [Lanes]) {
        let (layout, mut scores) = (self.layout, Aligned([Scores::default(); TILE_ROWS]));
        let (group, stride) = (layout.heads / layout.kv_heads, softmax::state_vectors(layout));
        // One window too many, for the last run's prefetch.
        let mut runs = (start..=end).step_by(WINDOW).flat_map(|start| self.runs(start)).peekable();
        while let Some(Run { start, blocks, first, places }) = runs.next_if(|run| run.start < end) {
            let (pages, queries) = (self.pages(blocks), first * group..(first + places.len()) * group);
            let prefetch = &mut match runs.peek() {
                Some(next) => Prefetch::pair(self.pages(next.blocks), pieces(S::SUMS, TILE_ROWS, queries.len())),
                None => Prefetch::IDLE,
            };
            let (mut place, mut head) = (0, 0);
            for query in queries.clone().step_by(TILE_ROWS) {
                let (mut visible, mut widest) = ([Visible::default(); TILE_ROWS], 0);
                let visible = &mut visible[..TILE_ROWS.min(queries.end - query)];
                for visible in &mut *visible {
                    let end = places[place].position + 1 - start;
                    *visible = Visible { from: end.saturating_sub(self.reach), to: WINDOW.min(end) };
                    widest = widest.max(visible.to);
                    (place, head) = if head + 1 == group { (place + 1, 0) } else { (place, head + 1) };
                }
                let query_tile = QueryTile {
                    layout,
                    queries: &self.queries[query * QUERY_STRIDE..],
                    visible,
                    pages: &pages[..widest.div_ceil(BLOCK_TOKENS)],
                    states: &mut states[query * stride..][..visible.len() * stride],
                    scores: &mut scores.0,
                    prefetch,
                };
                if layout.exact { floats::attend(simd, query_tile) } else { words::attend(simd, query_tile) }
            }
        }
    }
}

/// `values` in the `visible` positions of a window, and `hidden` in the rest.
#[inline(always)]
pub(super) fn load_visible<S: Simd>(simd: S, values: &Scores, visible: Visible, hidden: f32) -> [S::Floats; 4] {
    let mut loaded = [simd.load(&values[0]), simd.load(&values[1]), simd.load(&values[2]), simd.load(&values[3])];
    if visible.to - visible.from < WINDOW {
        let (lanes, hidden) = (simd.load(&std::array::from_fn(|lane| lane as f32)), simd.splat(hidden));
        for (index, loaded) in loaded.iter_mut().enumerate() {
            let positions = simd.add(lanes, simd.splat((index * LANES) as f32));
            *loaded = simd.if_less(positions, simd.splat(visible.to as f32), *loaded, hidden);
            *loaded = simd.if_less(positions, simd.splat(visible.from as f32), hidden, *loaded);
        }
    }
    loaded
}
