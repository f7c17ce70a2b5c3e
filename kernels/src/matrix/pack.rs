//! From a checkpoint's rows to packed strips. A strip is widened, merged, rotated and quantised while it is
//! in cache, so no whole matrix ever exists in f32.

use std::ops::Range;

use bytemuck::{cast_slice_mut, from_bytes, from_bytes_mut, pod_read_unaligned};
use half::{bf16, f16};

use super::rotation::{Bounds, Rotation, byte_scale};
use super::{BlockType, CHUNK, Format, Layout, Matrix, STRIP, StripHeader};
use crate::buffer::{Disjoint, with_scratch};
use crate::isa::dispatch;
use crate::simd::{Element, LANES, Lanes, Simd, vectors, vectors_mut};
use crate::{Cpu, Isa, LowRank};

/// Numbers as a checkpoint stores them: row-major, little-endian, and perhaps not aligned.
#[derive(Debug, Clone, Copy)]
pub enum Stored<'a> {
    F32(&'a [u8]),
    F16(&'a [u8]),
    Bf16(&'a [u8]),
    Blocks(BlockType, &'a [u8]),
}

/// A matrix, `[outputs, inputs]`, and a change to merge into it.
#[derive(Debug, Clone, Copy)]
pub struct Source<'a> {
    pub values: Stored<'a>,
    pub change: Option<LowRank<'a>>,
}

/// How several matrices with the same inputs become one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arrangement {
    /// The outputs of each follow those of the one before.
    Stacked,
    /// A gate and its values share each strip, for [`Output::Gated`](super::Output::Gated).
    Gated,
}

impl Layout {
    /// The layout of a gate and its values, each with `outputs` outputs.
    pub fn gated(format: Format, outputs: usize, inputs: usize) -> Self {
        Self { format, outputs: 2 * outputs.next_multiple_of(LANES), inputs }
    }
}

impl Stored<'_> {
    pub(super) fn count(self) -> usize {
        match self {
            Self::F32(bytes) => bytes.len() / 4,
            Self::F16(bytes) | Self::Bf16(bytes) => bytes.len() / 2,
            Self::Blocks(kind, bytes) => bytes.len() / kind.bytes() * kind.weights(),
        }
    }

    pub fn to_f32(self) -> Vec<f32> {
        let mut values = vec![0.0; self.count()];
        self.widen(Isa::best(), 0, &mut values);
        values
    }

    fn widen(self, isa: Isa, first: usize, out: &mut [f32]) {
        dispatch!(isa, simd => match self {
            Self::F32(bytes) => widen::<_, f32>(simd, bytes, first, out),
            Self::F16(bytes) => widen::<_, f16>(simd, bytes, first, out),
            Self::Bf16(bytes) => widen::<_, bf16>(simd, bytes, first, out),
            Self::Blocks(kind, bytes) => kind.widen(bytes, first, out),
        });
    }
}

impl Cpu {
    /// Fills `out` with the numbers of `stored` from `first` on.
    pub fn widen(&self, stored: Stored, first: usize, out: &mut [f32]) {
        stored.widen(self.isa, first, out);
    }

    /// Writes `rows` of `source` to `out` with the change merged, row-major, as f32 or else bf16.
    pub fn copy_rows(&self, source: Source, inputs: usize, rows: Range<usize>, as_f32: bool, out: &mut [u8]) {
        let row_bytes = inputs * if as_f32 { 4 } else { 2 };
        let out = Disjoint::new(out);
        self.pool.run(rows.len().div_ceil(STRIP), &|task| {
            let count = STRIP.min(rows.len() - task * STRIP);
            // SAFETY: each task has rows of its own.
            let out = unsafe { out.part(task * STRIP * row_bytes, count * row_bytes) };
            with_scratch(count * inputs, |values| {
                self.read_rows(source, inputs, rows.start + task * STRIP, values, inputs);
                if as_f32 {
                    out.copy_from_slice(bytemuck::cast_slice(values));
                } else {
                    for (bytes, &value) in out.as_chunks_mut().0.iter_mut().zip(&*values) {
                        *bytes = bf16::from_f32(value).to_le_bytes();
                    }
                }
            });
        });
    }

    /// Packs `strips` of the matrix that `sources` make up into `out`, which starts on a cache line.
    pub fn pack(&self, layout: Layout, sources: &[Source], how: Arrangement, strips: Range<usize>, out: &mut [u8]) {
        assert!(layout.inputs <= Layout::MAX_INPUTS && out.len() == strips.len() * layout.strip_bytes());
        let width = layout.chunks() * CHUNK;
        let out = Disjoint::new(out);
        self.pool.run(strips.len(), &|task| {
            // SAFETY: each task has a strip of its own.
            let out = unsafe { out.part(task * layout.strip_bytes(), layout.strip_bytes()) };
            if let Format::Blocks(kind) = layout.format {
                return place_blocks(
                    kind,
                    strip_rows(sources, how, layout.inputs, strips.start + task),
                    layout.inputs,
                    out,
                );
            }
            with_scratch((STRIP + 1) * width, |scratch| {
                let (rows, spare) = scratch.split_at_mut(STRIP * width);
                self.read_strip(sources, how, layout.inputs, strips.start + task, rows);
                match layout.format {
                    Format::F32 => transpose(rows, cast_slice_mut(out), |value| value),
                    Format::Bf16 => transpose(rows, cast_slice_mut(out), bf16::from_f32),
                    _ => dispatch!(self.isa, simd => quantise(simd, rows, spare, out)),
                }
            });
        });
    }

    /// Fills `out` with the weights of one output of a q8 matrix, so that an embedding can share the head's bytes.
    pub fn unpack_row(&self, matrix: Matrix, output: usize, out: &mut [f32]) {
        let layout = matrix.layout;
        assert!(layout.format == Format::Q8 && output < layout.outputs && out.len() == layout.inputs);
        let strip = &matrix.bytes[output / STRIP * layout.strip_bytes()..][..layout.strip_bytes()];
        let width = layout.chunks() * CHUNK;
        with_scratch(2 * width, |scratch| {
            let (turned, plain) = scratch.split_at_mut(width);
            dispatch!(self.isa, simd => dequantise(simd, strip, output % STRIP, turned, plain));
            out.copy_from_slice(&plain[..out.len()]);
        });
    }

    /// Fills `rows` with the 32 outputs of a strip, padded with zeros both ways.
    fn read_strip(&self, sources: &[Source], how: Arrangement, inputs: usize, strip: usize, rows: &mut [f32]) {
        let width = rows.len() / STRIP;
        rows.fill(0.0);
        for (source, own, slot) in strip_rows(sources, how, inputs, strip) {
            self.read_rows(source, inputs, own.start, &mut rows[slot * width..][..own.len() * width], width);
        }
    }

    pub(super) fn read_rows(&self, source: Source, inputs: usize, first: usize, rows: &mut [f32], stride: usize) {
        for (index, row) in rows.chunks_exact_mut(stride).enumerate() {
            self.widen(source.values, (first + index) * inputs, &mut row[..inputs]);
        }
        if let Some(change) = source.change {
            change.add_to_rows(self.isa, first, rows, stride);
        }
    }
}

/// For each source, its rows that are in this strip, and the place there of the first.
fn strip_rows<'a>(
    sources: &[Source<'a>],
    how: Arrangement,
    inputs: usize,
    strip: usize,
) -> impl Iterator<Item = (Source<'a>, Range<usize>, usize)> {
    let mut outputs_before = 0;
    sources.iter().enumerate().map(move |(index, &source)| {
        let outputs = source.values.count() / inputs;
        let (first, slot, room) = match how {
            Arrangement::Gated => (strip * LANES, index * LANES, LANES),
            Arrangement::Stacked => {
                let slot = usize::saturating_sub(outputs_before, strip * STRIP).min(STRIP);
                ((strip * STRIP).saturating_sub(outputs_before), slot, STRIP - slot)
            }
        };
        outputs_before += outputs;
        (source, first..first + room.min(outputs.saturating_sub(first)), slot)
    })
}

fn place_blocks<'a>(
    kind: BlockType,
    rows: impl Iterator<Item = (Source<'a>, Range<usize>, usize)>,
    inputs: usize,
    strip: &mut [u8],
) {
    let row_bytes = inputs / kind.weights() * kind.bytes();
    strip.fill(0);
    for (source, own, slot) in rows {
        let Source { values: Stored::Blocks(stored, bytes), change: None } = source else {
            panic!("blocks are packed only from blocks, and unchanged");
        };
        assert_eq!(stored, kind);
        own.zip(slot..).for_each(|(row, slot)| kind.place_row(&bytes[row * row_bytes..][..row_bytes], slot, strip));
    }
}

#[inline(always)]
fn widen<S: Simd, E: Element>(simd: S, bytes: &[u8], first: usize, out: &mut [f32]) {
    let bytes = &bytes[first * size_of::<E>()..][..out.len() * size_of::<E>()];
    let (whole, rest) = out.as_chunks_mut::<LANES>();
    for (out, bytes) in whole.iter_mut().zip(bytes.chunks_exact(LANES * size_of::<E>())) {
        *out = simd.lanes(E::widen(simd, &pod_read_unaligned(bytes)));
    }
    if !rest.is_empty() {
        let mut last = [E::zeroed(); LANES];
        cast_slice_mut(&mut last[..rest.len()]).copy_from_slice(&bytes[whole.len() * LANES * size_of::<E>()..]);
        rest.copy_from_slice(&simd.lanes(E::widen(simd, &last))[..rest.len()]);
    }
}

fn transpose<E>(rows: &[f32], out: &mut [E], narrow: impl Fn(f32) -> E) {
    let width = rows.len() / STRIP;
    for (chunk, out) in out.chunks_exact_mut(CHUNK * STRIP).enumerate() {
        for (output, row) in rows.chunks_exact(width).enumerate() {
            for (input, &value) in row[chunk * CHUNK..][..CHUNK].iter().enumerate() {
                out[input * STRIP + output] = narrow(value);
            }
        }
    }
}

#[inline(always)]
fn quantise<S: Simd>(simd: S, rows: &mut [f32], spare: &mut [f32], out: &mut [u8]) {
    let width = spare.len();
    let (header, body) = out.split_at_mut(size_of::<StripHeader>());
    let header: &mut StripHeader = from_bytes_mut(header);
    let rotation = Rotation::of_width(width);
    let bounds = Bounds { pair: S::NARROW_PAIRS.then_some(126.0), ..Bounds::BYTE };
    for (row, scale) in rows.chunks_exact_mut(width).zip(header.scales.as_flattened_mut()) {
        rotation.apply(simd, row, spare, &[]);
        let inverse;
        (*scale, inverse) = byte_scale(simd, spare, bounds);
        for (scaled, turned) in vectors_mut(row).iter_mut().zip(vectors(spare)) {
            *scaled = simd.lanes(simd.mul(simd.load(turned), simd.splat(inverse)));
        }
    }
    for (half, rows) in rows.chunks_exact(LANES * width).enumerate() {
        let sums = fill_bytes(simd, rows, cast_slice_mut(body), half);
        header.corrections[half] = sums.map(|sum| -128 * sum as i32);
    }
}

#[inline(always)]
fn dequantise<S: Simd>(simd: S, strip: &[u8], output: usize, turned: &mut [f32], plain: &mut [f32]) {
    let (header, body) = strip.split_at(size_of::<StripHeader>());
    let scale = from_bytes::<StripHeader>(header).scales.as_flattened()[output];
    for (quad, values) in turned.as_chunks_mut::<4>().0.iter_mut().enumerate() {
        *values = body.as_chunks().0[place::<S>(quad, output)].map(|byte: u8| f32::from(byte as i8) * scale);
    }
    Rotation::of_width(turned.len()).undo(simd, turned, plain);
}

/// Where in a q8 strip's body these four inputs of an output lie, in steps of four bytes.
#[inline(always)]
fn place<S: Simd>(quad: usize, output: usize) -> usize {
    if S::ROW_PAIRS { (quad / 2 * STRIP + output) * 2 + quad % 2 } else { quad * STRIP + output }
}

/// Fills half a q8 strip from its 16 scaled rows, and gives their sums.
#[inline(always)]
fn fill_bytes<S: Simd>(simd: S, rows: &[f32], quads: &mut [i32], half: usize) -> Lanes {
    let mut sums = [0.0; LANES];
    for (output, row) in rows.chunks_exact(rows.len() / LANES).enumerate() {
        let mut sum = simd.splat(0.0);
        for (index, values) in vectors(row).iter().enumerate() {
            let rounded = simd.round(simd.load(values));
            sum = simd.add(sum, rounded);
            for (quad, bytes) in (4 * index..).zip(bytemuck::cast::<_, [i32; 4]>(simd.narrow_i8(rounded))) {
                quads[place::<S>(quad, half * LANES + output)] = bytes;
            }
        }
        sums[output] = simd.lanes(simd.sum_across(sum))[0];
    }
    sums
}
