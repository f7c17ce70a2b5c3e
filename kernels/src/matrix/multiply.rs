//! Activations times a packed matrix. One row and a thousand take the same path.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{cast_ref, cast_slice, cast_slice_mut, from_bytes};
use half::bf16;

use super::blocks::product::{self, MOST_ROWS, Rows};
use super::nibbles::{self, Groups};
use super::{Activations, BlockType, CHUNK, Encoding, Format, Layout, Matrix, STRIP, StripHeader};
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

/// More rows would leave no registers to expand nibbles in, so their strip is expanded first.
const MOST_NIBBLE_ROWS: usize = 8;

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
        let pass_rows = left.rows.div_ceil(passes).next_multiple_of(left.tile_rows);
        let strips = layout.strips();
        let scratch_len = match layout.format {
            Format::Q4 => Layout { format: Format::Q8, ..layout }.strip_bytes() / size_of::<f32>(),
            Format::Blocks(_) => MOST_ROWS * STRIP,
            _ => 0,
        };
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
    fn strip<S: Simd>(&self, simd: S, strip: usize, rows: Range<usize>, scratch: &mut [u8]) {
        let (left, layout) = (self.left, self.matrix.layout);
        let (mut format, mut bytes) =
            (layout.format, &self.matrix.bytes[strip * layout.strip_bytes()..][..layout.strip_bytes()]);
        let sums = match format {
            Format::Blocks(kind) => return self.blocks(simd, kind, (strip, bytes), rows, cast_slice_mut(scratch)),
            Format::Q8 | Format::Q4 => S::BYTE_SUMS,
            Format::F32 | Format::Bf16 => S::SUMS,
        };
        let readings = pieces(sums, left.tile_rows, rows.len());
        let prefetch = Prefetch::following(bytes, readings);
        if format == Format::Q4 && rows.len() > S::BYTE_SUMS.min(MOST_NIBBLE_ROWS) {
            nibbles::expand_strip(simd, bytes, scratch);
            (format, bytes) = (Format::Q8, scratch);
        }
        let mut work = Work { bytes, left, first_row: 0, prefetch, sums: [[0.0; LANES]; 2 * TILE_ROWS] };
        for first_row in rows.clone().step_by(left.tile_rows) {
            work.first_row = first_row;
            let height = left.tile_rows.min(rows.end - first_row);
            self.prefetch_out(simd, first_row..first_row + height, strip);
            match format {
                Format::F32 => cover(simd, &mut Floats::<f32>(&mut work, PhantomData), height),
                Format::Bf16 => cover(simd, &mut Floats::<bf16>(&mut work, PhantomData), height),
                Format::Q8 => cover(simd, &mut Integers::<false>(&mut work), height),
                _ => cover(simd, &mut Integers::<true>(&mut work), height),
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
        let column = self.at.first + strip * if self.output == Output::Gated { LANES } else { STRIP };
        for row in rows {
            simd.prefetch(self.out.address(row * self.at.stride + column));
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
struct Work<'a> {
    sums: [Lanes; 2 * TILE_ROWS],
    bytes: &'a [u8],
    left: &'a Activations,
    first_row: usize,
    prefetch: Prefetch,
}

impl<'a> Work<'a> {
    #[inline(always)]
    fn left_chunks<T: bytemuck::Pod>(&self) -> &'a [[T; TILE_ROWS * CHUNK]] {
        let width = self.left.inputs.next_multiple_of(CHUNK);
        self.left.values.all()[self.first_row / self.left.tile_rows * TILE_ROWS * width..][..TILE_ROWS * width]
            .as_chunks()
            .0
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

struct Integers<'a, 'w, const NIBBLES: bool>(&'w mut Work<'a>);

impl<S: Simd, const NIBBLES: bool> Tile<S> for Integers<'_, '_, NIBBLES> {
    const SUMS: usize =
        if NIBBLES && S::BYTE_SUMS > 2 * MOST_NIBBLE_ROWS { 2 * MOST_NIBBLE_ROWS } else { S::BYTE_SUMS };

    #[inline(always)]
    fn piece<const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, row: usize, vector: usize) {
        assert!(row <= TILE_ROWS - ROWS && vector <= 2 - VECTORS);
        let work = &mut *self.0;
        let (header, body) = work.bytes.split_at(size_of::<StripHeader>());
        let header: &StripHeader = from_bytes(header);
        let mut prefetch = work.prefetch;
        prefetch.burst(simd);

        let mut weights = [simd.splat_i32(0); VECTORS];
        let mut sums = [weights; ROWS];
        if S::UNSIGNED_ACTIVATIONS {
            for (start, corrections) in weights.iter_mut().zip(&header.corrections[vector..]) {
                *start = simd.load_bytes(cast_ref(corrections));
            }
            sums = [weights; ROWS];
        }
        if NIBBLES {
            let chunks = work.left_chunks().iter().zip(cast_slice::<_, nibbles::Chunk>(body));
            for (number, (left, chunk)) in chunks.enumerate() {
                // The groups of four chunks make up a burst.
                if number % 4 == 3 {
                    prefetch.burst(simd);
                }
                let mut groups = [Groups::load(simd, &chunk.groups[vector]); VECTORS];
                groups[VECTORS - 1] = Groups::load(simd, &chunk.groups[vector + VECTORS - 1]);
                for (pair, levels) in chunk.levels.iter().enumerate() {
                    if pair % 4 == 0 {
                        prefetch.burst(simd);
                    }
                    for high in [false, true] {
                        for (index, weights) in weights.iter_mut().enumerate() {
                            *weights = groups[index].expand(simd, &levels[vector + index], high);
                        }
                        add_quad(simd, &mut sums, left, row * CHUNK + 8 * pair + 4 * usize::from(high), &weights);
                    }
                }
            }
        } else {
            for (left, chunk) in work.left_chunks().iter().zip(cast_slice::<_, [[[[u8; 64]; 2]; 4]; 4]>(body)) {
                for (quarter, quads) in chunk.iter().enumerate() {
                    prefetch.burst(simd);
                    for (quad, bytes) in quads.iter().enumerate() {
                        for (index, weights) in weights.iter_mut().enumerate() {
                            *weights = simd.load_bytes(&bytes[vector + index]);
                        }
                        add_quad(simd, &mut sums, left, row * CHUNK + 16 * quarter + 4 * quad, &weights);
                    }
                }
            }
        }
        work.prefetch = prefetch;

        let row_scales = &work.left.scales[work.first_row + row..][..ROWS];
        for_each_row!(offset in ROWS => {
            for (index, &sum) in sums[offset].iter().enumerate() {
                let scale = simd.mul(simd.splat(row_scales[offset]), simd.load(&header.scales[vector + index]));
                work.sums[2 * (row + offset) + vector + index] = simd.lanes(simd.mul(simd.i32_to_float(sum), scale));
            }
        });
    }
}

/// Adds the products of four inputs, which for the first row are at `left[first]`.
#[inline(always)]
fn add_quad<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    sums: &mut [[S::Ints; VECTORS]; ROWS],
    left: &[u8; TILE_ROWS * CHUNK],
    first: usize,
    weights: &[S::Ints; VECTORS],
) {
    for (row, sums) in sums.iter_mut().enumerate() {
        // SAFETY: the piece has checked that its rows are in the tile, and `first` is a quad of its first row.
        let quad = simd.splat_i32(unsafe { left.as_ptr().add(first + row * CHUNK).cast::<i32>().read_unaligned() });
        for (sum, &weights) in sums.iter_mut().zip(weights) {
            *sum = simd.dot(*sum, quad, weights);
        }
    }
}
