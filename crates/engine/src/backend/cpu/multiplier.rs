//! Applies the plan's projections and MLPs to rows.

use exlong_kernels::{Activations, Arrangement, Buffer, Columns, Cpu, Norm, Output};

use super::plan::{Linear, Mlp, Table};

#[derive(Default)]
pub(super) struct Scratch {
    ready: Activations,
    /// Between an adapter's A and its B.
    middle: (Buffer, Activations),
    gate_up: Buffer,
}

/// The weights, and what multiplies by them.
pub(super) struct Multiplier<'a> {
    pub cpu: &'a Cpu,
    pub packed: &'a [u8],
    pub epsilon: f32,
    pub scratch: &'a mut Scratch,
    pub observer: Option<Observer<'a>>,
}

/// Sees the rows that go into each product, and the norm that they get first.
pub(super) type Observer<'a> = &'a mut dyn FnMut(&Linear, &[f32], Option<Norm<'a>>);

impl<'a> Multiplier<'a> {
    pub fn norm(&self, table: &Table) -> Norm<'a> {
        Norm { weights: table.floats(self.packed), epsilon: self.epsilon }
    }

    pub fn apply(&mut self, rows: &[f32], norm: Option<&Table>, linear: &Linear, output: Output, out: &mut [f32]) {
        let (cpu, norm, inputs) = (self.cpu, norm.map(|norm| self.norm(norm)), linear.parts[0].1.layout.inputs);
        let (Scratch { ready, middle: (middle, middle_ready), .. }, count) = (&mut *self.scratch, rows.len() / inputs);
        let Some(stride) = out.len().checked_div(count) else { return };
        if let Some(observe) = &mut self.observer {
            observe(linear, rows, norm);
        }
        let mut prepared = None;
        let mut prepare = |format: exlong_kernels::Format, ready: &mut Activations| {
            if prepared.replace(format.encoding()) != Some(format.encoding()) {
                cpu.prepare(rows, inputs, norm, format, ready);
            }
        };
        for &(first, ref part) in &linear.parts {
            prepare(part.layout.format, ready);
            cpu.multiply_at(ready, part.within(self.packed), output, out, Columns { first, stride });
        }
        for &(first, [ref a, ref b]) in &linear.changes {
            let middle = middle.first(count * a.layout.outputs);
            prepare(a.layout.format, ready);
            cpu.multiply(ready, a.within(self.packed), Output::Store, middle);
            cpu.prepare(middle, b.layout.inputs, None, b.layout.format, middle_ready);
            cpu.multiply_at(middle_ready, b.within(self.packed), Output::Add, out, Columns { first, stride });
        }
    }

    /// Gives what the MLP's `down` takes, in `inner`.
    pub fn gate<'b>(&mut self, rows: &[f32], norm: Option<&Table>, mlp: &Mlp, inner: &'b mut Buffer) -> &'b [f32] {
        let (first, ffn) = (&mlp.gate_up.parts[0].1, mlp.gate_up.outputs / 2);
        let inner = inner.first(rows.len() / first.layout.inputs * ffn);
        if first.arrangement == Arrangement::Gated {
            self.apply(rows, norm, &mlp.gate_up, Output::Gated, inner);
        } else {
            let mut buffer = std::mem::take(&mut self.scratch.gate_up);
            let both = buffer.first(2 * inner.len());
            self.apply(rows, norm, &mlp.gate_up, Output::Store, both);
            self.cpu.gate(both, ffn, inner);
            self.scratch.gate_up = buffer;
        }
        inner
    }
}
