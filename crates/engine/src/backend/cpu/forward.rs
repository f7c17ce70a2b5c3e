//! The forward pass over one ragged step.

use std::ops::Range;

use exlong_base::Result;
use exlong_kernels::{Buffer, Cpu, Heads, Output, Place, Projected, Rope, Stored};
use memmap2::MmapMut;

use super::cache::{Packed, reserve};
use super::experts::Routing;
use super::multiplier::{Multiplier, Scratch};
use super::plan::Plan;
use crate::backend::Step;
use crate::model::config::ModelConfig;

pub(super) struct Transformer {
    pub cpu: Cpu,
    config: ModelConfig,
    plan: Plan,
    packed: Packed,
    kv: MmapMut,
    rope: Rope,
    scratch: Scratch,
    routing: Routing,
    /// The residual stream.
    hidden: Buffer,
    qkv: Buffer,
    attended: Buffer,
    /// The attention's scratch, then the MLP's inner layer, and at last the logits.
    wide: Buffer,
}

impl Transformer {
    pub fn new(cpu: Cpu, config: ModelConfig, plan: Plan, packed: Packed, blocks: usize) -> Result<Self> {
        let kv = reserve(blocks * plan.kv.block_bytes())?;
        let (rope, scratch, routing, hidden, qkv, attended, wide) = Default::default();
        Ok(Self { cpu, config, plan, packed, kv, rope, scratch, routing, hidden, qkv, attended, wide })
    }

    /// Caches the keys and values of every row, and keeps the final state of the `wanted` rows, which ascend.
    pub fn forward(&mut self, step: &Step, wanted: &[usize]) {
        let Self { cpu, config, plan, packed, kv, rope, scratch, .. } = self;
        let block_bytes = plan.kv.block_bytes();
        for &(from, to) in &step.copies {
            let from = from as usize * block_bytes;
            kv.copy_within(from..from + block_bytes, to as usize * block_bytes);
        }
        let mut places = places(step);
        rope.set(&config.rope.frequencies, config.rope.scale, &places);

        let width = config.hidden;
        let mut hidden = self.hidden.first(places.len() * width);
        let stored = self.wide.first(plan.embedding.at.len() / config.vocab);
        for (&token, row) in step.tokens.iter().zip(hidden.chunks_exact_mut(width)) {
            packed.read(plan.embedding.at.start + token as usize * stored.len(), stored);
            cpu.widen(if plan.embedding.is_f32 { Stored::F32(stored) } else { Stored::Bf16(stored) }, 0, row);
        }

        let mut multiplier = Multiplier { cpu, packed: &packed.bytes, epsilon: config.norm_eps, scratch };
        for (index, layer) in plan.layers.iter().enumerate() {
            let qkv = self.qkv.first(places.len() * plan.kv.qkv_width());
            multiplier.apply(hidden, Some(&layer.attention_norm), &layer.qkv, Output::Store, qkv);
            let reach = config.layers[index].reach();
            if let Some(bias) = &layer.bias {
                cpu.add_bias(bias.floats(&packed.bytes), qkv);
            }
            if let Some(norms) = &layer.head_norms {
                let heads = Heads { queries: config.heads, keys: config.kv_heads, size: config.head_dim, reach };
                cpu.normalise_heads(heads, norms.each_ref().map(|norm| multiplier.norm(norm)), qkv);
            }
            let projected = Projected { layout: plan.kv, layer: index, reach, qkv, rope };
            cpu.remember(projected, &places, kv);
            // Later tokens need only keys and values, so from here on the other rows are of no use.
            if index + 1 == plan.layers.len() {
                for (kept, &row) in wanted.iter().enumerate() {
                    hidden.copy_within(row * width..(row + 1) * width, kept * width);
                }
                hidden = &mut hidden[..wanted.len() * width];
                places = wanted.iter().map(|&row| places[row]).collect();
            }
            let attended = self.attended.first(places.len() * config.heads * config.head_dim);
            cpu.attend(projected, &places, kv, &mut self.wide, attended);
            multiplier.apply(attended, None, &layer.output, Output::Add, hidden);
            if let Some(router) = &layer.router {
                self.routing.add(&mut multiplier, layer, router, &mut self.wide, hidden);
            } else {
                let inner = multiplier.gate(hidden, Some(&layer.mlp_norm), &layer.mlps[0], &mut self.wide);
                multiplier.apply(inner, None, &layer.mlps[0].down, Output::Add, hidden);
            }
        }
    }

    /// The logits of some of the rows that the last [`forward`](Self::forward) kept.
    pub fn logits(&mut self, kept: Range<usize>) -> (&Cpu, &[f32]) {
        let Self { cpu, config, plan, packed, scratch, .. } = self;
        let hidden = &self.hidden.first(kept.end * config.hidden)[kept.start * config.hidden..];
        let logits = self.wide.first(kept.len() * config.vocab);
        let mut multiplier = Multiplier { cpu, packed: &packed.bytes, epsilon: config.norm_eps, scratch };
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
