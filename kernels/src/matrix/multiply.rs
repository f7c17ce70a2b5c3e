//! Activations times a packed matrix. One row and a thousand take the same path.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{cast_ref, cast_slice, cast_slice_mut, from_bytes};
use half::bf16;

use super::blocks::product::{self, MOST_ROWS, Rows};
use super::row_pairs::RowPairs;
use super::{Activations, BlockType, CHUNK, Encoding, Format, Matrix, STRIP, StripHeader};
use crate::buffer::{Disjoint, with_scratch};
use crate::isa::dispatch;
use crate::prefetch::Prefetch;
use crate::simd::{Element, LANES, Lanes, Simd};
use crate::tile::{FloatTile, TILE_ROWS, Tile, cover, for_each_row, pieces, store};
use crate::{Columns, Cpu};

/// The activations that pass over the matrix together stay within this, and so in the second-level cache.
const PASS_BYTES: usize = 384 << 10;
/// With fewer rows to a pass, reading the matrix again would cost more than the cache saves.
const MIN_PASS_ROWS: usize = 8 * TILE_ROWS;

/// What becomes of a product.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Output {
    Store,
    Add,
    /// Stores `silu(gate) * value`, from a matrix packed as [`Arrangement::Gated`](super::Arrangement::Gated).
    Gated,
}

struct Product<'a> {
    matrix: Matrix<'a>,
    left: &'a Activations,
    output: Output,
    out: Disjoint<'a, f32>,
    at: Columns,
    /// How many columns it writes.
    out_width: usize,
}

impl Cpu {
    /// Multiplies each row of `left` by `matrix`, into the same row of `out`.
    pub fn multiply(&self, left: &Activations, matrix: Matrix, output: Output, out: &mut [f32]) {
        let Some(stride) = out.len().checked_div(left.rows) else { return };
        self.multiply_at(left, matrix, output, out, Columns { first: 0, stride });
    }

    /// The same, into some of the columns of `out`.
    pub fn multiply_at(&self, left: &Activations, matrix: Matrix, output: Output, out: &mut [f32], at: Columns) {
        let layout = matrix.layout;
        assert!(left.inputs == layout.inputs && left.encoding == layout.format.encoding());
        assert!(matrix.bytes.len() == layout.bytes() && out.len() == left.rows * at.stride);
        if left.rows == 0 {
            return;
        }
        let out_width = layout.outputs.min(at.stride - at.first);
        assert_eq!(out_width.div_ceil(if output == Output::Gated { LANES } else { STRIP }), layout.strips());
        let product = Product { matrix, left, output, out: Disjoint::new(out), at, out_width };
        let row_bytes = match left.encoding {
            Encoding::Floats => 4 * layout.inputs,
            Encoding::Rotated => layout.inputs,
            Encoding::Groups => 3 * layout.inputs / 2,
        };
        let passes = left.rows.div_ceil((PASS_BYTES / row_bytes).max(MIN_PASS_ROWS));
        // A thread that has rows of its own finds them in its cache, where it prepared them.
        let passes = passes.max(self.threads().min(left.rows / MIN_PASS_ROWS));
        let pass_rows = left.rows.div_ceil(passes).next_multiple_of(left.tile_rows);
        let strips = layout.strips();
        let scratch_len = if left.encoding == Encoding::Groups { MOST_ROWS * STRIP } else { 0 };
        self.pool.run(left.rows.div_ceil(pass_rows) * strips, &|task| {
            let (strip, first) = (task % strips, task / strips * pass_rows);
            with_scratch(scratch_len, |scratch| {
                let rows = first..left.rows.min(first + pass_rows);
                dispatch!(self.isa, simd => product.strip(simd, strip, rows, cast_slice_mut(scratch)));
            });
        });
    }
}

impl Product<'_> {
    #[inline(always)]
    fn strip<S: Simd>(&self, simd: S, strip: usize, rows: Range<usize>, scratch: &mut [[Lanes; 2]]) {
        let (left, layout) = (self.left, self.matrix.layout);
        let (format, bytes) =
            (layout.format, &self.matrix.bytes[strip * layout.strip_bytes()..][..layout.strip_bytes()]);
        let sums = match format {
            Format::Blocks(kind) => return self.blocks(simd, kind, (strip, bytes), rows, scratch),
            Format::Q8 => S::BYTE_SUMS,
            Format::F32 | Format::Bf16 => S::SUMS,
        };
        let readings = pieces(sums, left.tile_rows, rows.len());
        let prefetch = Prefetch::following(bytes, readings);
        let mut work = Work { bytes, left, first_row: 0, prefetch, sums: [[0.0; LANES]; 2 * TILE_ROWS] };
        for first_row in rows.clone().step_by(left.tile_rows) {
            work.first_row = first_row;
            let height = left.tile_rows.min(rows.end - first_row);
            self.prefetch_out(simd, first_row..first_row + height, strip);
            match format {
                Format::F32 => cover(simd, &mut Floats::<f32>(&mut work, PhantomData), height),
                Format::Bf16 => cover(simd, &mut Floats::<bf16>(&mut work, PhantomData), height),
                _ if S::ROW_PAIRS => cover(simd, &mut RowPairs(&mut work), height),
                _ => cover(simd, &mut Integers(&mut work), height),
            }
            for (row, sums) in work.sums.as_chunks().0[..height].iter().enumerate() {
                self.finish(simd, first_row + row, strip, sums);
            }
        }
    }

    #[inline(always)]
    fn blocks<S: Simd>(
        &self,
        simd: S,
        kind: BlockType,
        (strip, bytes): (usize, &[u8]),
        rows: Range<usize>,
        sums: &mut [[Lanes; 2]],
    ) {
        let turns = rows.len().div_ceil(MOST_ROWS);
        let (height, mut prefetch) =
            (rows.len().div_ceil(turns), Prefetch::following(bytes, turns * product::readings::<S>()));
        for first in rows.clone().step_by(height) {
            let sums = &mut sums[..height.min(rows.end - first)];
            sums.fill([[0.0; LANES]; 2]);
            self.prefetch_out(simd, first..first + sums.len(), strip);
            let mut left = Rows { groups: &self.left.groups()[first..], stride: self.left.rows, sums };
            left.multiply(simd, kind, bytes, &mut prefetch);
            for (row, sums) in (first..).zip(&*sums) {
                self.finish(simd, row, strip, sums);
            }
        }
    }

    #[inline(always)]
    fn prefetch_out<S: Simd>(&self, simd: S, rows: Range<usize>, strip: usize) {
        let width = if self.output == Output::Gated { LANES } else { STRIP };
        for row in rows {
            for column in [0, width - 1] {
                simd.prefetch_to_write(self.out.address(row * self.at.stride + self.at.first + strip * width + column));
            }
        }
    }

    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, row: usize, strip: usize, sums: &[Lanes; 2]) {
        let (low, high) = (simd.load(&sums[0]), simd.load(&sums[1]));
        if self.output == Output::Gated {
            let exponent = simd.min(simd.mul(low, simd.splat(-std::f32::consts::LOG2_E)), simd.splat(60.0));
            let gated = simd.div(simd.mul(low, high), simd.add(simd.splat(1.0), simd.exp2(exponent)));
            self.write(simd, row, strip * LANES, gated);
        } else {
            self.write(simd, row, strip * STRIP, low);
            self.write(simd, row, strip * STRIP + LANES, high);
        }
    }

    #[inline(always)]
    fn write<S: Simd>(&self, simd: S, row: usize, column: usize, values: S::Floats) {
        let Some(room) = self.out_width.checked_sub(column) else { return };
        // SAFETY: only the task with this row and strip writes these columns.
        let out = unsafe { self.out.part(row * self.at.stride + self.at.first + column, room.min(LANES)) };
        let add = self.output == Output::Add;
        if let Some(out) = out.first_chunk_mut() {
            *out = simd.lanes(if add { simd.add(simd.load(out), values) } else { values });
        } else {
            for (out, value) in out.iter_mut().zip(simd.lanes(values)) {
                *out = if add { *out + value } else { value };
            }
        }
    }
}

/// One strip against the tile of activations that starts at `first_row`.
#[repr(C, align(64))]
pub(super) struct Work<'a> {
    sums: [Lanes; 2 * TILE_ROWS],
    pub bytes: &'a [u8],
    left: &'a Activations,
    first_row: usize,
    pub prefetch: Prefetch,
}

impl<'a> Work<'a> {
    #[inline(always)]
    pub fn left_chunks<T: bytemuck::Pod>(&self) -> &'a [[T; TILE_ROWS * CHUNK]] {
        let width = self.left.inputs.next_multiple_of(CHUNK);
        self.left.values.all()[self.first_row / self.left.tile_rows * TILE_ROWS * width..][..TILE_ROWS * width]
            .as_chunks()
            .0
    }

    /// Scales a vector of integer sums, and keeps it.
    #[inline(always)]
    pub fn store<S: Simd>(&mut self, simd: S, header: &StripHeader, (row, vector): (usize, usize), sums: S::Ints) {
        let scale = simd.mul(simd.splat(self.left.scales[self.first_row + row]), simd.load(&header.scales[vector]));
        self.sums[2 * row + vector] = simd.lanes(simd.mul(simd.i32_to_float(sums), scale));
    }
}

struct Floats<'a, 'w, E>(&'w mut Work<'a>, PhantomData<E>);

impl<S: Simd, E: Element> Tile<S> for Floats<'_, '_, E> {
    #[inline(always)]
    fn piece<const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, row: usize, vector: usize) {
        let work = &mut *self.0;
        let mut prefetch = work.prefetch;
        let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
        for (left, weights) in work.left_chunks().iter().zip(cast_slice::<_, E>(work.bytes).chunks_exact(CHUNK * STRIP))
        {
            FloatTile::new(left, CHUNK, weights, STRIP, CHUNK).add_to(simd, &mut sums, (row, vector), &mut prefetch);
        }
        work.prefetch = prefetch;
        store(simd, &sums, &mut work.sums[2 * row + vector..], 2);
    }
}

struct Integers<'a, 'w>(&'w mut Work<'a>);

impl<S: Simd> Tile<S> for Integers<'_, '_> {
    const SUMS: usize = S::BYTE_SUMS;

    #[inline(always)]
    fn piece<const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, row: usize, vector: usize) {
        assert!(row <= TILE_ROWS - ROWS && vector <= 2 - VECTORS);
        let work = &mut *self.0;
        let (header, body) = work.bytes.split_at(size_of::<StripHeader>());
        let header: &StripHeader = from_bytes(header);
        let mut prefetch = work.prefetch;
        prefetch.burst(simd);

        let mut starts = [simd.splat_i32(0); VECTORS];
        if S::UNSIGNED_ACTIVATIONS {
            for (start, corrections) in starts.iter_mut().zip(&header.corrections[vector..]) {
                *start = simd.load_bytes(cast_ref(corrections));
            }
        }
        let mut sums = [starts; ROWS];
        let chunks = work.left_chunks().iter().zip(cast_slice::<_, [Quarter; 4]>(body));
        // Most tiles of a prompt have nothing to fetch, and gain from a loop with no branch in it.
        if const { ROWS * VECTORS == S::BYTE_SUMS } && prefetch.is_idle() {
            for (left, [a, b, c, d]) in chunks {
                add_quarter(simd, &mut sums, left, row * CHUNK, a, vector);
                add_quarter(simd, &mut sums, left, row * CHUNK + 16, b, vector);
                add_quarter(simd, &mut sums, left, row * CHUNK + 32, c, vector);
                add_quarter(simd, &mut sums, left, row * CHUNK + 48, d, vector);
            }
        } else {
            for (left, chunk) in chunks {
                for (number, quarter) in chunk.iter().enumerate() {
                    prefetch.burst(simd);
                    add_quarter(simd, &mut sums, left, row * CHUNK + 16 * number, quarter, vector);
                }
            }
        }
        work.prefetch = prefetch;

        for_each_row!(offset in ROWS => {
            for (index, &sum) in sums[offset].iter().enumerate() {
                work.store(simd, header, (row + offset, vector + index), sum);
            }
        });
    }
}

/// 16 inputs of a strip.
type Quarter = [[[u8; 64]; 2]; 4];

/// Adds the products of 16 inputs, which for the first row are at `left[first]`.
#[inline(always)]
fn add_quarter<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    sums: &mut [[S::Ints; VECTORS]; ROWS],
    left: &[u8; TILE_ROWS * CHUNK],
    first: usize,
    quarter: &Quarter,
    vector: usize,
) {
    for (quad, bytes) in quarter.iter().enumerate() {
        let mut weights = [simd.splat_i32(0); VECTORS];
        for (index, weights) in weights.iter_mut().enumerate() {
            *weights = simd.load_bytes(&bytes[vector + index]);
        }
        for (row, sums) in sums.iter_mut().enumerate() {
            // SAFETY: the piece has checked that its rows are in the tile, and `first` is a quarter of its first row.
            let four = unsafe { left.as_ptr().add(first + 4 * quad + row * CHUNK).cast::<i32>().read_unaligned() };
            for (sum, &weights) in sums.iter_mut().zip(&weights) {
                *sum = simd.dot(*sum, simd.splat_i32(four), weights);
            }
        }
    }
}
