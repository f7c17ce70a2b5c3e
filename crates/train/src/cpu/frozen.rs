//! A frozen matrix, packed for the forward product and, transposed, for the backward one.

use exlong_base::Result;
use exlong_engine::backend::reserve;
use exlong_engine::model::weights::{Dtype, TensorId, Weights};
use exlong_kernels::{
    Activations, Arrangement, BlockType, Cpu, Format, Layout, Matrix, Output, Source, Stored, transpose,
};
use memmap2::MmapMut;

/// The kernels, and their scratch memory.
pub(super) struct Machine {
    pub cpu: Cpu,
    pub ready: Activations,
    pub scratch: exlong_kernels::Buffer,
}

struct Packed {
    layout: Layout,
    bytes: MmapMut,
}

impl Packed {
    fn new(cpu: &Cpu, layout: Layout, parts: &[Stored]) -> Result<Self> {
        let mut bytes = reserve(layout.bytes())?;
        let sources: Vec<_> = parts.iter().map(|&values| Source { values, change: None }).collect();
        cpu.pack(layout, &sources, Arrangement::Stacked, 0..layout.strips(), &mut bytes[..layout.bytes()]);
        Ok(Self { layout, bytes })
    }

    fn multiply(&self, machine: &mut Machine, rows: &[f32], output: Output, out: &mut [f32]) {
        let Self { layout, bytes } = self;
        machine.cpu.prepare(rows, layout.inputs, None, layout.format, &mut machine.ready);
        machine.cpu.multiply(&machine.ready, Matrix { layout: *layout, bytes: &bytes[..layout.bytes()] }, output, out);
    }
}

pub(super) struct Frozen {
    forward: Packed,
    /// In pieces of the outputs, since a vocabulary can be wider than a product may be deep. None where no gradient
    /// has to pass.
    backward: Vec<Packed>,
}

impl Frozen {
    /// The outputs of each tensor follow those of the one before. With a format of blocks, tensors that are stored in
    /// one such type keep it, and the others get 8 bits.
    pub fn new(
        cpu: &Cpu,
        weights: &dyn Weights,
        ids: &[TensorId],
        format: Format,
        passes_gradient: bool,
    ) -> Result<Self> {
        let inputs = ids[0].shape(weights.config()).1;
        let outputs = ids.iter().map(|id| id.shape(weights.config()).0).sum();
        let tensors = ids.iter().map(|&id| weights.tensor(id)).collect::<Result<Vec<_>>>()?;
        let parts: Vec<_> = tensors.iter().map(|tensor| tensor.stored()).collect();
        let format = match (format, tensors[0].dtype) {
            (Format::Blocks(_), dtype @ Dtype::Blocks(kind))
                if kind.bits() < 8 && tensors.iter().all(|tensor| tensor.dtype == dtype) =>
            {
                Format::Blocks(kind)
            }
            (Format::Blocks(_), _) => Format::Q8,
            _ => format,
        };
        let (mut values, mut filled) = (vec![0.0; if passes_gradient { outputs * inputs } else { 0 }], 0);
        for (id, &part) in ids.iter().zip(&parts).filter(|_| passes_gradient) {
            let count = id.shape(weights.config()).0 * inputs;
            cpu.widen(part, 0, &mut values[filled..][..count]);
            filled += count;
        }
        let turned = |piece: &[f32]| {
            let (mut turned, depth) = (vec![0.0; piece.len()], piece.len() / inputs);
            transpose(piece, inputs, &mut turned, depth);
            let (values, kind) = (Stored::F32(bytemuck::cast_slice(&turned)), BlockType::Q4_0);
            let layout = |format| Layout { format, outputs: inputs, inputs: depth };
            match format {
                Format::Blocks(_) if depth.is_multiple_of(kind.weights()) => {
                    let blocks = cpu.round(Source { values, change: None }, &cpu.feedback(&[], depth));
                    Packed::new(cpu, layout(Format::Blocks(kind)), &[Stored::Blocks(kind, &blocks)])
                }
                Format::Blocks(_) => Packed::new(cpu, layout(Format::Q8), &[values]),
                _ => Packed::new(cpu, layout(format), &[values]),
            }
        };
        let backward = values.chunks(Layout::MAX_INPUTS / 2 * inputs).map(turned).collect::<Result<_>>()?;
        Ok(Self { forward: Packed::new(cpu, Layout { format, outputs, inputs }, &parts)?, backward })
    }

    pub fn outputs(&self) -> usize {
        self.forward.layout.outputs
    }

    pub fn forward(&self, machine: &mut Machine, x: &[f32], output: Output, y: &mut [f32]) {
        self.forward.multiply(machine, x, output, y);
    }

    /// Stores the gradient of the input, if this passes one.
    pub fn backward(&self, machine: &mut Machine, dy: &[f32], dx: &mut [f32]) {
        if let [whole] = &self.backward[..] {
            return whole.multiply(machine, dy, Output::Store, dx);
        }
        let mut first = 0;
        for piece in &self.backward {
            let rows: Vec<_> = dy.chunks(self.outputs()).map(|row| &row[first..][..piece.layout.inputs]).collect();
            piece.multiply(machine, &rows.concat(), if first == 0 { Output::Store } else { Output::Add }, dx);
            first += piece.layout.inputs;
        }
    }
}
