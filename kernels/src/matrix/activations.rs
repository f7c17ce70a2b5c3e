//! The left side of a product: rows normalised, rotated, quantised and tiled in one pass.

use super::blocks::{GROUP, Group};
use super::rotation::{Bounds, Rotation, byte_scale};
use super::{CHUNK, Encoding, Format};
use crate::Cpu;
use crate::buffer::{Buffer, Disjoint, with_scratch};
use crate::isa::dispatch;
use crate::simd::{LANES, Simd, vectors, vectors_mut};
use crate::tile::TILE_ROWS;

/// RMS normalisation.
#[derive(Debug, Clone, Copy)]
pub struct Norm<'a> {
    pub weights: &'a [f32],
    pub epsilon: f32,
}

/// Rows that are ready to be multiplied.
#[derive(Default)]
pub struct Activations {
    /// `[tile][input / 64][12 rows][64 inputs]`, of bytes or of floats; or `[input / 32][row]` of [`Group`].
    pub(super) values: Buffer,
    /// One for each row of bytes.
    pub(super) scales: Vec<f32>,
    pub(super) rows: usize,
    /// How many of each tile's 12 rows are in use.
    pub(super) tile_rows: usize,
    pub(super) inputs: usize,
    pub(super) encoding: Encoding,
}

impl Cpu {
    /// Makes `rows`, each `inputs` wide, ready for matrices of `format`.
    pub fn prepare(&self, rows: &[f32], inputs: usize, norm: Option<Norm>, format: Format, ready: &mut Activations) {
        assert!(rows.len().is_multiple_of(inputs) && norm.is_none_or(|norm| norm.weights.len() == inputs));
        let (count, width) = (rows.len() / inputs, inputs.next_multiple_of(CHUNK));
        (ready.rows, ready.inputs, ready.encoding) = (count, inputs, format.encoding());
        if ready.encoding == Encoding::Groups {
            return self.prepare_groups(rows, norm, ready);
        }
        let integer = ready.encoding == Encoding::Rotated;
        // A short last tile would wait for memory while the full ones wait for arithmetic.
        let tiles = count.div_ceil(TILE_ROWS);
        let tile_rows = if (1..=4).contains(&tiles) { count.div_ceil(tiles) } else { TILE_ROWS };
        ready.tile_rows = tile_rows;
        ready.scales.resize(count, 0.0);
        let rotation = integer.then(|| Rotation::of_width(width));
        let piece = if integer { CHUNK } else { CHUNK * size_of::<f32>() };
        let pieces = tiles * TILE_ROWS * width / CHUNK;
        let values = Disjoint::new(ready.values.first::<u8>(pieces * piece));
        let scales = Disjoint::new(&mut ready.scales);
        self.pool.run(count, &|row| {
            let first = row / tile_rows * TILE_ROWS * width / CHUNK + row % tile_rows;
            // SAFETY: a task writes only its own row's scale and pieces, each once.
            let (scale, place) = unsafe {
                (&mut scales.part(row, 1)[0], |chunk: usize| values.part((first + chunk * TILE_ROWS) * piece, piece))
            };
            with_scratch(2 * width, |scratch| {
                let (plain, turned) = scratch.split_at_mut(width);
                plain[..inputs].copy_from_slice(&rows[row * inputs..][..inputs]);
                plain[inputs..].fill(0.0);
                dispatch!(self.isa, simd => {
                    let next_row = rows.get((row + 1) * inputs..(row + 2) * inputs).unwrap_or_default();
                    if let Some(norm) = norm {
                        norm.apply(simd, plain);
                    }
                    if let Some(rotation) = rotation {
                        rotation.apply(simd, plain, turned, next_row);
                        *scale = quantise(simd, turned, place);
                    } else {
                        for (chunk, values) in plain.chunks_exact(CHUNK).enumerate() {
                            place(chunk).copy_from_slice(bytemuck::cast_slice(values));
                        }
                    }
                });
            });
        });
    }

    fn prepare_groups(&self, rows: &[f32], norm: Option<Norm>, ready: &mut Activations) {
        let (count, inputs) = (ready.rows, ready.inputs);
        ready.tile_rows = 1;
        let floats = ready.group_floats();
        let groups = Disjoint::new(bytemuck::cast_slice_mut::<f32, Group>(ready.values.first(floats)));
        self.pool.run(count, &|row| {
            with_scratch(inputs, |plain| {
                plain.copy_from_slice(&rows[row * inputs..][..inputs]);
                dispatch!(self.isa, simd => {
                    if let Some(norm) = norm {
                        norm.apply(simd, plain);
                    }
                    for (index, values) in plain.chunks_exact(GROUP).enumerate() {
                        // SAFETY: a task writes only its own row's groups, each once.
                        let place = unsafe { groups.part(index * count + row, 1) };
                        place[0] = Group::new(simd, values);
                    }
                });
            });
        });
    }
}

impl Activations {
    pub(super) fn groups(&self) -> &[Group] {
        bytemuck::cast_slice(&self.values.all::<f32>()[..self.group_floats()])
    }

    fn group_floats(&self) -> usize {
        self.rows * self.inputs / GROUP * size_of::<Group>() / size_of::<f32>()
    }
}

impl Norm<'_> {
    /// `row` is padded with zeros to whole vectors.
    #[inline(always)]
    fn apply<S: Simd>(&self, simd: S, row: &mut [f32]) {
        let mut squares = simd.splat(0.0);
        for values in vectors_mut(row) {
            squares = simd.mul_add(simd.load(values), simd.load(values), squares);
        }
        let mean = simd.lanes(simd.sum_across(squares))[0] / self.weights.len() as f32;
        let factor = (mean + self.epsilon).sqrt().recip();
        for (value, weight) in row.iter_mut().zip(self.weights) {
            *value = *value * factor * weight;
        }
    }
}

/// Writes each chunk of `row` to its place as bytes, and gives their scale.
#[inline(always)]
fn quantise<'a, S: Simd>(simd: S, row: &[f32], place: impl Fn(usize) -> &'a mut [u8]) -> f32 {
    let (scale, inverse) = byte_scale(simd, row, Bounds::BYTE);
    let offset = if S::UNSIGNED_ACTIVATIONS { 0x80 } else { 0 };
    for (chunk, values) in row.chunks_exact(CHUNK).enumerate() {
        for (bytes, values) in place(chunk).as_chunks_mut::<LANES>().0.iter_mut().zip(vectors(values)) {
            let rounded = simd.narrow_i8(simd.mul(simd.load(values), simd.splat(inverse)));
            for (byte, rounded) in bytes.iter_mut().zip(rounded) {
                *byte = rounded as u8 ^ offset;
            }
        }
    }
    scale
}
