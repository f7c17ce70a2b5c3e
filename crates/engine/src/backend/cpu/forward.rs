//! The Llama forward pass over one ragged step.

use std::ops::Range;

use exlong_base::Result;
use exlong_kernels::{Activations, Buffer, Cpu, Norm, Output, Place, Projected, Rope, Stored};
use memmap2::{Mmap, MmapMut};

use super::cache::reserve;
use super::plan::{Plan, Product, Table};
use crate::backend::Step;
use crate::model::config::ModelConfig;

pub(super) struct Transformer {
    pub cpu: Cpu,
    config: ModelConfig,
    plan: Plan,
    packed: Mmap,
    kv: MmapMut,
    rope: Rope,
    ready: Activations,
    /// The residual stream.
    hidden: Buffer,
    qkv: Buffer,
    attended: Buffer,
    /// The attention's scratch, then the MLP's inner layer, and at last the logits.
    wide: Buffer,
}

/// The weights, and what multiplies by them.
struct Multiplier<'a> {
    cpu: &'a Cpu,
    packed: &'a [u8],
    epsilon: f32,
    ready: &'a mut Activations,
}

impl Multiplier<'_> {
    fn apply(&mut self, rows: &[f32], norm: Option<&Table>, product: &Product, output: Output, out: &mut [f32]) {
        let weights = norm.map(|norm| bytemuck::cast_slice(&self.packed[norm.at.clone()]));
        let norm = weights.map(|weights| Norm { weights, epsilon: self.epsilon });
        self.cpu.prepare(rows, product.layout.inputs, norm, product.layout.format, self.ready);
        self.cpu.multiply(self.ready, product.within(self.packed), output, out);
    }
}

impl Transformer {
    pub fn new(cpu: Cpu, config: ModelConfig, plan: Plan, packed: Mmap, blocks: usize) -> Result<Self> {
        let kv = reserve(blocks * plan.kv.block_bytes())?;
        let (rope, ready, hidden, qkv, attended, wide) = Default::default();
        Ok(Self { cpu, config, plan, packed, kv, rope, ready, hidden, qkv, attended, wide })
    }

    /// Caches the keys and values of every row, and keeps the final state of the `wanted` rows, which ascend.
    pub fn forward(&mut self, step: &Step, wanted: &[usize]) {
        let Self { cpu, config, plan, packed, kv, rope, ready, .. } = self;
        let block_bytes = plan.kv.block_bytes();
        for &(from, to) in &step.copies {
            let from = from as usize * block_bytes;
            kv.copy_within(from..from + block_bytes, to as usize * block_bytes);
        }
        let mut places = places(step);
        rope.set(&config.rope_frequencies, &places);

        let width = config.hidden;
        let mut hidden = self.hidden.first(places.len() * width);
        let table = &packed[plan.embedding.at.clone()];
        let table = if plan.embedding.is_f32 { Stored::F32(table) } else { Stored::Bf16(table) };
        for (&token, row) in step.tokens.iter().zip(hidden.chunks_exact_mut(width)) {
            cpu.widen(table, token as usize * width, row);
        }

        let mut multiplier = Multiplier { cpu, packed, epsilon: config.norm_eps, ready };
        for (index, layer) in plan.layers.iter().enumerate() {
            let qkv = self.qkv.first(places.len() * plan.kv.qkv_width());
            multiplier.apply(hidden, Some(&layer.attention_norm), &layer.qkv, Output::Store, qkv);
            let projected = Projected { layout: plan.kv, layer: index, qkv, rope };
            cpu.remember(projected, &places, kv);
            // Later tokens need only keys and values, so from here on the other rows are of no use.
            if index + 1 == plan.layers.len() {
                for (kept, &row) in wanted.iter().enumerate() {
                    hidden.copy_within(row * width..(row + 1) * width, kept * width);
                }
                hidden = &mut hidden[..wanted.len() * width];
                places = wanted.iter().map(|&row| places[row]).collect();
            }
            let attended = self.attended.first(places.len() * layer.output.layout.inputs);
            cpu.attend(projected, &places, kv, &mut self.wide, attended);
            multiplier.apply(attended, None, &layer.output, Output::Add, hidden);
            let inner = self.wide.first(places.len() * config.ffn);
            multiplier.apply(hidden, Some(&layer.mlp_norm), &layer.gate_up, Output::Gated, inner);
            multiplier.apply(inner, None, &layer.down, Output::Add, hidden);
        }
    }

    /// The logits of some of the rows that the last [`forward`](Self::forward) kept.
    pub fn logits(&mut self, kept: Range<usize>) -> (&Cpu, &[f32]) {
        let Self { cpu, config, plan, packed, ready, .. } = self;
        let hidden = &self.hidden.first(kept.end * config.hidden)[kept.start * config.hidden..];
        let logits = self.wide.first(kept.len() * config.vocab);
        let mut multiplier = Multiplier { cpu, packed, epsilon: config.norm_eps, ready };
        multiplier.apply(hidden, Some(&plan.final_norm), &plan.head, Output::Store, logits);
        (cpu, logits)
    }
}

fn places(step: &Step) -> Vec<Place<'_>> {
    let mut places = Vec::with_capacity(step.tokens.len());
    for span in &step.spans {
        let rows = span.rows.clone().zip(span.start..);
        places.extend(rows.map(|(row, position)| Place { row, position, blocks: &span.blocks }));
    }
    places
}
