//! Turns a step into the one array of words that the kernels read. It touches no device.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use exlong_kernels::cuda::BLOCK_TOKENS;

use crate::backend::{Span, Step};

/// "No mask", "no draft" and "rejected", as sample.cu has it.
pub(super) const NONE: u32 = u32::MAX;

/// The rows of one block of `attend_prefill`.
const TILE_ROWS: usize = 128;
/// The query vectors of one block of `attend_decode`.
pub(super) const SPLIT_QUERIES: usize = 16;
/// A block of `attend_decode` gives a block of the cache to each of its four warps in turn.
const SPLIT_STRIDE: usize = 4 * BLOCK_TOKENS;
/// Short enough that the last blocks of a large batch end together.
const LONGEST_SPLIT: usize = 768;
/// With tiles that take longer than this beside the splits, it is quicker to run one kind after the other.
const MOST_SHARE: f32 = 1.5;
/// A row's attention has at least a shared part and one of its own.
pub(super) const PARTIALS_PER_ROW: usize = 2;

/// The counts that fix every launch of a step, and every address in its plan. So it is the key of a graph.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub rows: usize,
    pub copies: usize,
    pub tiles: usize,
    /// The blocks of `attend_prefill`.
    pub tile_blocks: usize,
    pub splits: usize,
    pub joins: usize,
    /// Rows that have a draw.
    pub outputs: usize,
    pub draws: usize,
}

/// The parts of a plan, in order.
#[derive(Clone, Copy)]
pub(super) enum Section {
    Tokens,
    Positions,
    Slots,
    FirstPartials,
    Copies,
    Tiles,
    Splits,
    Joins,
    Outputs,
    Draws,
    /// Block tables and masks. It comes last since its length is no part of the shape.
    Tables,
}

impl Shape {
    /// In words. Each section starts on 16 bytes.
    pub fn offset(&self, section: Section) -> usize {
        let Self { rows, copies, tiles, splits, joins, outputs, draws, .. } = *self;
        let lengths = [rows, rows, rows, rows, 2 * copies, 4 * tiles, 8 * splits, 4 * joins, outputs, 8 * draws];
        lengths[..section as usize].iter().map(|length| length.next_multiple_of(4)).sum()
    }
}

pub(super) struct Plan {
    pub shape: Shape,
    pub words: Vec<u32>,
}

/// What the plan needs to know of the model and the card.
#[derive(Debug, Clone, Copy)]
pub(super) struct Planner {
    /// The rows that one block of `attend_decode` takes.
    pub split_rows: usize,
    /// The number of splits that gives every multiprocessor work.
    pub wanted_splits: usize,
    /// The partial results that there is room for.
    pub partials: usize,
    pub heads: usize,
    /// If the two kinds of attention can run at once.
    pub sharing: Option<Sharing>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Sharing {
    pub multiprocessors: usize,
    /// The time that a key takes in a tile, with a block on each multiprocessor, over its time in a split.
    pub tile_cost: f32,
}

/// Consecutive rows that attend to the same run of keys.
#[derive(Debug, Clone, PartialEq)]
struct Reading {
    rows: Range<usize>,
    keys: Range<usize>,
    table: usize,
}

/// A short span, or as much of one as fits a split.
struct Piece<'a> {
    rows: Range<usize>,
    span: &'a Span,
    table: usize,
}

impl Planner {
    pub fn plan(&self, step: &Step) -> Plan {
        let (mut positions, mut slots, mut tables) = (Vec::new(), Vec::new(), Vec::new());
        let (mut tiles, mut pieces) = (Vec::new(), Vec::new());
        for span in &step.spans {
            let table = tables.len();
            tables.extend(&span.blocks[..span.end().div_ceil(BLOCK_TOKENS)]);
            for position in span.start..span.end() {
                positions.push(position as u32);
                slots.push(
                    span.blocks[position / BLOCK_TOKENS] * BLOCK_TOKENS as u32 + (position % BLOCK_TOKENS) as u32,
                );
            }
            if span.rows.len() <= 2 * self.split_rows {
                pieces.extend(cut(span.rows.clone(), self.split_rows).map(|rows| Piece { rows, span, table }));
            } else {
                let tile = |rows: Range<usize>| {
                    [rows.start, rows.len(), positions[rows.start] as usize, table].map(|n| n as u32)
                };
                tiles.extend(cut(span.rows.clone(), TILE_ROWS).map(tile));
            }
        }
        // The longest first, so that the card does not end up waiting for one.
        tiles.sort_by_key(|&[_, rows, position, _]| std::cmp::Reverse(position + rows));

        let (splits, parts) = self.split(&self.readings(&pieces), step.tokens.len());
        let (mut first_partials, mut joins, mut partials) = (Vec::new(), Vec::new(), 0);
        for (row, &parts) in parts.iter().enumerate() {
            first_partials.push(partials);
            if parts > 0 {
                joins.push([row as u32, partials, parts, 0]);
            }
            partials += parts;
        }
        let (outputs, draws) = encode_draws(step, &mut tables);
        let copies: Vec<u32> = step.copies.iter().flat_map(|&(from, to)| [from, to]).collect();

        let shape = Shape {
            rows: step.tokens.len(),
            copies: step.copies.len(),
            tiles: tiles.len(),
            tile_blocks: self.tile_blocks(&tiles, &splits),
            splits: splits.len(),
            joins: joins.len(),
            outputs: outputs.len(),
            draws: draws.len(),
        };
        let sections: [&[u32]; 11] = [
            &step.tokens,
            &positions,
            &slots,
            &first_partials,
            &copies,
            tiles.as_flattened(),
            splits.as_flattened(),
            joins.as_flattened(),
            &outputs,
            draws.as_flattened(),
            &tables,
        ];
        let mut words = Vec::with_capacity(shape.offset(Section::Tables) + tables.len() + 4);
        for section in sections {
            words.extend_from_slice(section);
            words.resize(words.len().next_multiple_of(4), 0);
        }
        Plan { shape, words }
    }

    /// As few as finish before the splits do, which then run alongside. If none would, one for each head of each tile.
    fn tile_blocks(&self, tiles: &[[u32; 4]], splits: &[[u32; 8]]) -> usize {
        let all = tiles.len() * self.heads;
        let Some(Sharing { multiprocessors, tile_cost }) = self.sharing else { return all };
        let tile_keys: u32 = tiles.iter().map(|&[_, rows, position, _]| position + rows).sum();
        let split_keys: u32 = splits.iter().map(|&[_, _, begin, end, ..]| end - begin).sum();
        let share = tile_cost * tile_keys as f32 / split_keys.max(1) as f32;
        if share <= MOST_SHARE { all.min((share.min(1.0) * multiprocessors as f32).ceil() as usize) } else { all }
    }

    /// Neighbours that share a prefix read it once together, then each its own remainder.
    fn readings(&self, mut pieces: &[Piece]) -> Vec<Reading> {
        let mut readings = Vec::new();
        while let Some(first) = pieces.first() {
            let (mut members, mut shared) = (1, 0);
            for next in &pieces[1..] {
                let settled = first.span.start.min(next.span.start) / BLOCK_TOKENS;
                let limit = if members == 1 { settled } else { settled.min(shared) };
                let common =
                    first.span.blocks[..limit].iter().zip(&next.span.blocks).take_while(|(a, b)| a == b).count();
                let fits = next.rows.start == pieces[members - 1].rows.end
                    && next.rows.end - first.rows.start <= self.split_rows;
                // The reads saved are the shared blocks times the members after the first.
                if !fits || common * BLOCK_TOKENS < SPLIT_STRIDE || common * members < shared * (members - 1) {
                    break;
                }
                (members, shared) = (members + 1, common);
            }
            let shared = shared * BLOCK_TOKENS;
            if members > 1 {
                let rows = first.rows.start..pieces[members - 1].rows.end;
                readings.push(Reading { rows, keys: 0..shared, table: first.table });
            }
            for Piece { rows, span, table } in &pieces[..members] {
                let end = span.start + rows.end - span.rows.start;
                readings.push(Reading { rows: rows.clone(), keys: shared..end, table: *table });
            }
            pieces = &pieces[members..];
        }
        readings
    }

    /// Cuts the readings along their keys. Also gives the number of parts of each row.
    fn split(&self, readings: &[Reading], rows: usize) -> (Vec<[u32; 8]>, Vec<u32>) {
        let keys: usize = readings.iter().map(|reading| reading.keys.len()).sum();
        let mut length =
            keys.div_ceil(self.wanted_splits).next_multiple_of(SPLIT_STRIDE).clamp(SPLIT_STRIDE, LONGEST_SPLIT);
        while readings.iter().map(|r| r.rows.len() * r.keys.len().div_ceil(length)).sum::<usize>() > self.partials {
            length *= 2;
        }
        let (mut splits, mut parts) = (Vec::new(), vec![0; rows]);
        for Reading { rows, keys, table } in readings {
            let even = keys.len().div_ceil(keys.len().div_ceil(length)).next_multiple_of(SPLIT_STRIDE);
            for keys in cut(keys.clone(), even) {
                let part = parts[rows.start] as usize;
                splits.push([rows.start, rows.len(), keys.start, keys.end, *table, part, 0, 0].map(|n| n as u32));
                parts[rows.clone()].iter_mut().for_each(|parts| *parts += 1);
            }
        }
        // Few distinct counts, so that a graph serves many steps.
        let granule = (splits.len().next_power_of_two() / 8).max(4);
        splits.resize(splits.len().next_multiple_of(granule), [0; 8]);
        (splits, parts)
    }
}

fn cut(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(length).map(move |start| start..range.end.min(start + length))
}

/// The rows that need logits, and sample.cu's `Draw`s. Each distinct mask is added to `tables` once.
fn encode_draws(step: &Step, tables: &mut Vec<u32>) -> (Vec<u32>, Vec<[u32; 8]>) {
    let (mut outputs, mut draws, mut masks) = (Vec::new(), Vec::new(), HashMap::new());
    for draw in &step.draws {
        if outputs.last() != Some(&(draw.row as u32)) {
            outputs.push(draw.row as u32);
        }
        let mask = draw.mask.as_ref().map_or(NONE, |mask| {
            *masks.entry(Arc::as_ptr(mask)).or_insert_with(|| {
                tables.extend(mask.words());
                (tables.len() - mask.words().len()) as u32
            })
        });
        draws.push([
            draw.key as u32,
            (draw.key >> 32) as u32,
            outputs.len() as u32 - 1,
            draw.sampling.temperature.to_bits(),
            draw.sampling.top_k,
            draw.sampling.top_p.to_bits(),
            mask,
            if draw.after_draft { step.tokens[draw.row] } else { NONE },
        ]);
    }
    (outputs, draws)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLANNER: Planner = Planner { split_rows: 16, wanted_splits: 8, partials: 1000, heads: 4, sharing: None };

    /// Each sequence is its shared blocks, its length so far, and its new rows.
    fn step(sequences: &[(Range<u32>, usize, usize)]) -> Step {
        let mut step = Step::default();
        for (index, (shared, start, rows)) in sequences.iter().enumerate() {
            let own = 1000 * (index as u32 + 1)..;
            let blocks = shared.clone().chain(own).take((start + rows).div_ceil(BLOCK_TOKENS)).collect();
            step.spans.push(Span { rows: step.tokens.len()..step.tokens.len() + rows, start: *start, blocks });
            step.tokens.resize(step.tokens.len() + rows, 7);
        }
        step
    }

    fn splits(plan: &Plan) -> &[[u32; 8]] {
        &plan.words[plan.shape.offset(Section::Splits)..].as_chunks().0[..plan.shape.splits]
    }

    #[test]
    fn samples_read_their_prompt_once() {
        let sample = (0..100, 1609, 1);
        let plan = PLANNER.plan(&step(&[sample.clone(), sample.clone(), sample, (0..5, 500, 1)]));
        let keys_read: u32 = splits(&plan).iter().map(|split| split[3] - split[2]).sum();
        assert_eq!(keys_read, 1600 + 3 * 10 + 501);
    }

    #[test]
    fn tiles_get_few_blocks_only_beside_splits_that_outlast_them() {
        let planner = Planner { heads: 100, sharing: Some(Sharing { multiprocessors: 50, tile_cost: 4.0 }), ..PLANNER };
        let blocks = |decoding: usize| {
            let sequences = [vec![(0..0, 0, 128)], vec![(0..0, 127, 1); decoding]].concat();
            planner.plan(&step(&sequences)).shape.tile_blocks
        };
        assert_eq!([0, 1, 3, 8].map(blocks), [100, 100, 50, 25]);
    }

    #[test]
    fn every_short_row_meets_each_of_its_keys_once_even_when_room_is_short() {
        let step =
            step(&[(0..9, 150, 3), (0..9, 170, 1), (0..6, 900, 30), (0..6, 96, 200), (0..6, 100, 1), (0..0, 0, 2)]);
        for partials in [1000, PARTIALS_PER_ROW * 37] {
            let plan = Planner { partials, ..PLANNER }.plan(&step);
            assert_eq!((plan.shape.tiles, plan.shape.joins), (2, 37));
            assert!(splits(&plan).iter().map(|split| split[1] as usize).sum::<usize>() <= partials);
            let tables = &plan.words[plan.shape.offset(Section::Tables)..];
            for span in step.spans.iter().filter(|span| span.rows.len() < 200) {
                for (row, position) in span.rows.clone().zip(span.start..) {
                    let own =
                        splits(&plan).iter().filter(|split| (split[0]..split[0] + split[1]).contains(&(row as u32)));
                    let mut met = Vec::new();
                    for (part, split) in own.enumerate() {
                        assert_eq!(split[5] as usize, part);
                        let keys = split[2] as usize..(split[3] as usize).min(position + 1);
                        met.extend(keys.map(|key| (key, tables[split[4] as usize + key / BLOCK_TOKENS])));
                    }
                    assert_eq!(
                        met,
                        (0..=position).map(|key| (key, span.blocks[key / BLOCK_TOKENS])).collect::<Vec<_>>()
                    );
                }
            }
        }
    }
}
