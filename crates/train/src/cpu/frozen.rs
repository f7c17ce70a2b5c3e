//! A frozen matrix, packed for the forward product and, transposed, for the backward one.

use exlong_base::Result;
use exlong_engine::backend::cpu::reserve;
use exlong_engine::model::weights::{TensorId, Weights};
use exlong_kernels::{Activations, Arrangement, Cpu, Format, Layout, Matrix, Output, Source, Stored, transpose};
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
    fn new(cpu: &Cpu, layout: Layout, values: &[f32]) -> Result<Self> {
        let mut bytes = reserve(layout.bytes())?;
        let source = Source { values: Stored::F32(bytemuck::cast_slice(values)), change: None };
        cpu.pack(layout, &[source], Arrangement::Stacked, 0..layout.strips(), &mut bytes[..layout.bytes()]);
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
    /// The outputs of each tensor follow those of the one before.
    pub fn new(
        cpu: &Cpu,
        weights: &dyn Weights,
        ids: &[TensorId],
        format: Format,
        passes_gradient: bool,
    ) -> Result<Self> {
        let inputs = ids[0].shape(weights.config()).1;
        let outputs = ids.iter().map(|id| id.shape(weights.config()).0).sum();
        let (mut values, mut filled) = (vec![0.0; outputs * inputs], 0);
        for &id in ids {
            let count = id.shape(weights.config()).0 * inputs;
            cpu.widen(weights.tensor(id)?.stored(), 0, &mut values[filled..][..count]);
            filled += count;
        }
        let turned = |piece: &[f32]| {
            let (mut turned, outputs) = (vec![0.0; piece.len()], piece.len() / inputs);
            transpose(piece, inputs, &mut turned, outputs);
            Packed::new(cpu, Layout { format, outputs: inputs, inputs: outputs }, &turned)
        };
        let pieces = values.chunks(Layout::MAX_INPUTS / 2 * inputs).filter(|_| passes_gradient);
        let backward = pieces.map(turned).collect::<Result<_>>()?;
        Ok(Self { forward: Packed::new(cpu, Layout { format, outputs, inputs }, &values)?, backward })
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
