//! Causal attention over a paged cache.
//!
//! A query takes its positions in windows of 64 with a running softmax, starts afresh at each segment of 256,
//! and folds the segments in order. Those cuts are at fixed positions, so its result is the same whichever
//! queries go with it and however the work is shared out. Neighbouring queries that have the same blocks in
//! a window read them together, be they the rows of a prompt or the samples that continue it.

mod cache;
mod floats;
mod softmax;
#[cfg(test)]
mod tests;
mod window;
mod words;

use std::ops::Range;

pub use cache::{BLOCK_TOKENS, KvLayout, Place, Projected, Rope};

use crate::buffer::{Buffer, Disjoint, with_scratch};
use crate::isa::dispatch;
use crate::simd::{LANES, Lanes, vectors, vectors_mut};
use crate::{Cpu, prefetch};
use window::{Band, QUERY_STRIDE, WINDOW};

const SEGMENT: usize = 4 * WINDOW;
/// The most queries that go through the cache together.
const BAND_QUERIES: usize = 48;
/// With fewer tasks than this for each thread, every segment becomes a task.
const TASKS_PER_THREAD: usize = 8;
/// The most memory for the results of such tasks.
const SPLIT_BYTES: usize = 16 << 20;

impl Cpu {
    /// Attends from each of `places` to its own position and those within reach before it, which are in `cache`.
    /// Row `i` of `out` gets every head's result for `places[i]`.
    pub fn attend(&self, new: Projected, places: &[Place], cache: &[u8], scratch: &mut Buffer, out: &mut [f32]) {
        assert_eq!(out.len(), places.len() * new.layout.heads * new.layout.head_dim);
        Attention { cpu: self, new, places, cache, out: Disjoint::new(out) }.run(scratch);
    }
}

struct Attention<'a> {
    cpu: &'a Cpu,
    new: Projected<'a>,
    places: &'a [Place<'a>],
    cache: &'a [u8],
    out: Disjoint<'a, f32>,
}

/// Some neighbouring places, and one KV head.
struct Task {
    places: Range<usize>,
    kv_head: usize,
    segments: usize,
}

impl Attention<'_> {
    fn run(&self, scratch: &mut Buffer) {
        let (tasks, pool) = (self.tasks(), &self.cpu.pool);
        let split_len: usize = tasks.iter().map(|task| task.segments * self.states_len(task)).sum();
        let few = pool.threads() > 1 && tasks.len() < TASKS_PER_THREAD * pool.threads();
        if few && split_len * size_of::<f32>() <= SPLIT_BYTES {
            self.run_by_segment(&tasks, scratch.first(split_len));
        } else {
            pool.run(tasks.len(), &|index| self.run_whole(&tasks[index]));
        }
    }

    fn tasks(&self) -> Vec<Task> {
        let most = (BAND_QUERIES / self.group()).max(1);
        let mut bands = Vec::new();
        let mut first = 0;
        for related in self.places.chunk_by(|a, b| a.blocks[0] == b.blocks[0]) {
            for band in related.chunks(most) {
                let last = band.iter().map(|place| place.position).max().unwrap_or(0);
                bands.push((first..first + band.len(), last / SEGMENT + 1));
                first += band.len();
            }
        }
        let of_head = |kv_head| bands.iter().cloned().map(move |(places, segments)| Task { places, kv_head, segments });
        (0..self.new.layout.kv_heads).flat_map(of_head).collect()
    }

    fn run_whole(&self, task: &Task) {
        let states_len = self.states_len(task);
        with_scratch(2 * states_len + self.queries(task) * QUERY_STRIDE, |scratch| {
            let (total, scratch) = scratch.split_at_mut(states_len);
            let (part, queries) = scratch.split_at_mut(states_len);
            let band = self.band(task, queries);
            self.segment(&band, 0, total);
            for segment in 1..task.segments {
                self.segment(&band, segment, part);
                self.fold(total, part);
            }
            self.finish(task, vectors(total));
        });
    }

    fn run_by_segment(&self, tasks: &[Task], states: &mut [f32]) {
        let (mut parts, mut starts, mut end) = (Vec::new(), Vec::new(), 0);
        for task in tasks {
            starts.push(end);
            for segment in 0..task.segments {
                parts.push((task, segment, end));
                end += self.states_len(task);
            }
        }
        let states = Disjoint::new(states);
        self.cpu.pool.run(parts.len(), &|index| {
            let (task, segment, start) = parts[index];
            // SAFETY: each part has a range of its own.
            let part = unsafe { states.part(start, self.states_len(task)) };
            with_scratch(self.queries(task) * QUERY_STRIDE, |queries| {
                self.segment(&self.band(task, queries), segment, part);
            });
        });
        self.cpu.pool.run(tasks.len(), &|index| {
            let (task, states_len) = (&tasks[index], self.states_len(&tasks[index]));
            // SAFETY: each task has the ranges of its own parts.
            let parts = unsafe { states.part(starts[index], task.segments * states_len) };
            let (total, parts) = parts.split_at_mut(states_len);
            parts.chunks_exact(states_len).for_each(|part| self.fold(total, part));
            self.finish(task, vectors(total));
        });
    }

    /// Query heads for each KV head.
    fn group(&self) -> usize {
        self.new.layout.heads / self.new.layout.kv_heads
    }

    fn queries(&self, task: &Task) -> usize {
        task.places.len() * self.group()
    }

    fn state_vectors(&self) -> usize {
        softmax::state_vectors(self.new.layout)
    }

    fn states_len(&self, task: &Task) -> usize {
        self.queries(task) * self.state_vectors() * LANES
    }

    fn band<'a>(&'a self, task: &Task, queries: &'a mut [f32]) -> Band<'a> {
        let (places, group) = (&self.places[task.places.clone()], self.group());
        // Scores come out in powers of two, which saves the softmax a multiplication.
        let factor = std::f32::consts::LOG2_E / (self.new.layout.head_dim as f32).sqrt();
        let (layout, layer) = (self.new.layout, self.new.layer);
        let heads = task.kv_head * group..(task.kv_head + 1) * group;
        dispatch!(self.cpu.isa, simd => {
            for place in places {
                heads.clone().for_each(|head| prefetch::all(simd, self.new.head(place.row, head)));
            }
            for (place, queries) in places.iter().zip(queries.chunks_exact_mut(group * QUERY_STRIDE)) {
                for (head, query) in heads.clone().zip(queries.chunks_exact_mut(QUERY_STRIDE)) {
                    let padded = &mut query[..layout.padded_dim()];
                    self.new.rope.turn(simd, place.row, self.new.head(place.row, head), factor, padded);
                    if !layout.exact {
                        words::encode_query(simd, query, layout.padded_dim());
                    }
                }
            }
        });
        Band { layout, layer, reach: self.new.reach, kv_head: task.kv_head, cache: self.cache, places, queries }
    }

    fn segment(&self, band: &Band, segment: usize, states: &mut [f32]) {
        let states = vectors_mut(states);
        states.chunks_exact_mut(self.state_vectors()).for_each(softmax::clear);
        dispatch!(self.cpu.isa, simd => band.read(simd, segment * SEGMENT, (segment + 1) * SEGMENT, states));
    }

    fn fold(&self, totals: &mut [f32], parts: &[f32]) {
        let length = self.state_vectors();
        dispatch!(self.cpu.isa, simd => {
            for (total, part) in vectors_mut(totals).chunks_exact_mut(length).zip(vectors(parts).chunks_exact(length)) {
                softmax::fold(simd, total, part);
            }
        });
    }

    fn finish(&self, task: &Task, states: &[Lanes]) {
        let (layout, group) = (self.new.layout, self.group());
        dispatch!(self.cpu.isa, simd => {
            for (index, state) in states.chunks_exact(self.state_vectors()).enumerate() {
                let head = (task.places.start + index / group) * layout.heads + task.kv_head * group + index % group;
                // SAFETY: one task has this place and this head.
                softmax::finish(simd, state, unsafe { self.out.part(head * layout.head_dim, layout.head_dim) });
            }
        });
    }
}
