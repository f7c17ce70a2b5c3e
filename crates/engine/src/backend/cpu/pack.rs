//! Merges and packs the weights, one section at a time, and hands them on in pieces.

use std::ops::Range;

use exlong_base::{Progress, Result};
use exlong_kernels::{Buffer, Cpu, LowRank, Source};

use super::plan::{Plan, Section};
use crate::model::weights::{Lora, Tensor, TensorId, Weights};

const PIECE_BYTES: usize = 16 << 20;
const TASK: &str = "packing the weights";
/// Less than this is over before anybody could read about it.
const WORTH_REPORTING_BYTES: usize = 32 << 20;

/// Calls `write` with each piece and its offset, in order. There may be gaps of padding between them.
pub(super) fn pack(
    weights: &dyn Weights,
    plan: &Plan,
    cpu: &Cpu,
    progress: &Progress,
    mut write: impl FnMut(usize, &[u8]) -> Result<()>,
) -> Result<()> {
    let mut buffer = Buffer::default();
    // A section is a number of equal units: strips or rows.
    let mut in_pieces = |at: &Range<usize>, units: usize, fill: &dyn Fn(Range<usize>, &mut [u8])| -> Result<()> {
        let unit_bytes = at.len() / units;
        let piece_units = PIECE_BYTES.div_ceil(unit_bytes);
        for first in (0..units).step_by(piece_units) {
            let units = first..units.min(first + piece_units);
            let (offset, piece) = (at.start + first * unit_bytes, buffer.first(units.len() * unit_bytes));
            fill(units, piece);
            write(offset, piece)?;
            if plan.bytes >= WORTH_REPORTING_BYTES {
                progress.bytes(TASK, (offset + piece.len()) as u64, plan.bytes as u64);
            }
        }
        Ok(())
    };
    for section in &plan.sections {
        match section {
            Section::Table(table) => {
                let (rows, columns) = table.tensor.shape(weights.config());
                let read = Read::new(weights, table.tensor)?;
                in_pieces(&table.at, rows, &|rows, out| {
                    cpu.copy_rows(read.source(), columns, rows, table.is_f32, out)
                })?;
            }
            Section::Product(product) => {
                let read = product.tensors.iter().map(|&id| Read::new(weights, id)).collect::<Result<Vec<_>>>()?;
                let sources: Vec<_> = read.iter().map(Read::source).collect();
                in_pieces(&product.at, product.layout.strips(), &|strips, out| {
                    cpu.pack(product.layout, &sources, product.arrangement, strips, out);
                })?;
            }
        }
    }
    Ok(())
}

/// A tensor and its change, not yet merged.
struct Read<'a> {
    tensor: Tensor<'a>,
    lora: Option<Lora>,
}

impl<'a> Read<'a> {
    fn new(weights: &'a dyn Weights, id: TensorId) -> Result<Self> {
        Ok(Self { tensor: weights.tensor(id)?, lora: weights.lora(id)? })
    }

    fn source(&self) -> Source<'_> {
        let change = self.lora.as_ref().map(|Lora { a, b, rank, scale }| LowRank { a, b, rank: *rank, scale: *scale });
        Source { values: self.tensor.stored(), change }
    }
}
