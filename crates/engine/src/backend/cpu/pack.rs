//! Merges and packs the weights, one section at a time, and hands them on in pieces.

use std::ops::Range;

use exlong_base::{Progress, Result};
use exlong_kernels::{Buffer, Cpu, Source};

use super::plan::{Content, Section};
use crate::backend::cache::{Write, report};
use crate::model::weights::{Lora, Tensor, TensorId, Weights};

const PIECE_BYTES: usize = 16 << 20;
const TASK: &str = "packing the weights";

pub(super) fn pack(
    weights: &dyn Weights,
    sections: &[Section],
    cpu: &Cpu,
    progress: &Progress,
    write: Write,
) -> Result<()> {
    let bytes = sections.last().map_or(0, |section| section.at().end);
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
            report(progress, TASK, offset + piece.len(), bytes);
        }
        Ok(())
    };
    for section in sections {
        match section {
            Section::Table(table) => {
                let mut start = table.at.start;
                for &id in &table.tensors {
                    let ((rows, columns), read) =
                        (id.shape(weights.config()), Read::new(weights, id, Content::Merged)?);
                    let at = start..start + rows * columns * if table.is_f32 { 4 } else { 2 };
                    in_pieces(&at, rows, &|rows, out| cpu.copy_rows(read.source(), columns, rows, table.is_f32, out))?;
                    start = at.end;
                }
            }
            Section::Product(product) => {
                let read = product
                    .tensors
                    .iter()
                    .map(|&id| Read::new(weights, id, product.content))
                    .collect::<Result<Vec<_>>>()?;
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
    fn new(weights: &'a dyn Weights, id: TensorId, content: Content) -> Result<Self> {
        let factors = || weights.lora(id).map(|lora| lora.expect("the plan has seen its rank"));
        let tensor = match content {
            Content::Merged | Content::Base => weights.tensor(id)?,
            Content::FactorA => Tensor::from_f32(&factors()?.a),
            Content::FactorB => {
                let Lora { b, scale, .. } = factors()?;
                Tensor::from_f32(&Vec::from_iter(b.into_iter().map(|b| b * scale)))
            }
        };
        Ok(Self { tensor, lora: if content == Content::Merged { weights.lora(id)? } else { None } })
    }

    fn source(&self) -> Source<'_> {
        Source { values: self.tensor.stored(), change: self.lora.as_ref().map(Lora::change) }
    }
}
