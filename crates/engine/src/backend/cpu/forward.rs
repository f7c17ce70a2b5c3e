//! The forward pass over one ragged step.

use std::ops::Range;

use exlong_base::Result;
use exlong_kernels::{Buffer, Cpu, Heads, KvLayout, Output, Place, Projected, Rope, Stored};
use memmap2::MmapMut;

use super::experts::Routing;
use super::multiplier::{Multiplier, Scratch};
use super::plan::{Embedding, Layer, Plan};
use crate::backend::Step;
use crate::backend::cache::{Packed, reserve};
use crate::model::config::ModelConfig;

pub(super) struct Transformer {
    pub cpu: Cpu,
    config: ModelConfig,
    plan: Plan,
    packed: Packed,
    kv: MmapMut,
    scratch: Scratch,
    /// The residual stream.
    hidden: Buffer,
    pass: LayerPass,
}

impl Transformer {
    pub fn new(cpu: Cpu, config: ModelConfig, plan: Plan, packed: Packed, blocks: usize) -> Result<Self> {
        let kv = reserve(blocks * plan.kv.block_bytes())?;
        let (scratch, hidden, pass) = Default::default();
        Ok(Self { cpu, config, plan, packed, kv, scratch, hidden, pass })
    }

    /// Caches the keys and values of every row, and keeps the final state of the `wanted` rows, which ascend.
    pub fn forward(&mut self, step: &Step, wanted: &[usize]) {
        let Self { cpu, config, plan, packed, kv, scratch, pass, .. } = self;
        let block_bytes = plan.kv.block_bytes();
        for &(from, to) in &step.copies {
            let from = from as usize * block_bytes;
            kv.copy_within(from..from + block_bytes, to as usize * block_bytes);
        }
        let places = places(step);
        pass.set_positions(config, &places);

        let hidden = self.hidden.first(places.len() * config.hidden);
        for (&token, row) in step.tokens.iter().zip(hidden.chunks_exact_mut(config.hidden)) {
            match &plan.embedding {
                Embedding::Product(product) => cpu.unpack_row(product.within(&packed.bytes), token as usize, row),
                Embedding::Table(table) => {
                    let stored = pass.wide.first(table.at.len() / config.vocab);
                    packed.read(table.at.start + token as usize * stored.len(), stored);
                    cpu.widen(if table.is_f32 { Stored::F32(stored) } else { Stored::Bf16(stored) }, 0, row);
                }
            }
        }

        let mut multiplier =
            Multiplier { cpu, packed: &packed.bytes, epsilon: config.norm_eps, scratch, observer: None };
        for (index, layer) in plan.layers.iter().enumerate() {
            // Later tokens need only keys and values, so after the last of those the other rows are of no use.
            let wanted = (index + 1 == plan.layers.len()).then_some(wanted);
            pass.run(&mut multiplier, layer, (plan.kv, index, kv), &places, wanted, hidden);
        }
    }

    /// The logits of some of the rows that the last [`forward`](Self::forward) kept.
    pub fn logits(&mut self, kept: Range<usize>) -> (&Cpu, &[f32]) {
        let Self { cpu, config, plan, packed, scratch, .. } = self;
        let hidden = &self.hidden.first(kept.end * config.hidden)[kept.start * config.hidden..];
        let logits = self.pass.wide.first(kept.len() * config.vocab);
        let mut multiplier =
            Multiplier { cpu, packed: &packed.bytes, epsilon: config.norm_eps, scratch, observer: None };
        multiplier.apply(hidden, Some(&plan.final_norm), &plan.head, Output::Store, logits);
        (cpu, logits)
    }
}

/// The working memory of a layer.
#[derive(Default)]
pub(super) struct LayerPass {
    rope: Rope,
    routing: Routing,
    qkv: Buffer,
    attended: Buffer,
    /// The attention's scratch, then the MLP's inner layer, and at last the logits.
    wide: Buffer,
}

impl LayerPass {
    pub fn set_positions(&mut self, config: &ModelConfig, places: &[Place]) {
        self.rope.set(&config.rope.frequencies, config.rope.scale, places);
    }

    /// `index` is the layer's place in the cache. With `wanted`, only those rows go on, at the start of `hidden`.
    pub fn run(
        &mut self,
        multiplier: &mut Multiplier,
        layer: &Layer,
        (layout, index, kv): (KvLayout, usize, &mut [u8]),
        places: &[Place],
        wanted: Option<&[usize]>,
        hidden: &mut [f32],
    ) {
        let (cpu, reach, width) = (multiplier.cpu, layer.reach, layer.output.outputs);
        let qkv = self.qkv.first(places.len() * layout.qkv_width());
        multiplier.apply(hidden, Some(&layer.attention_norm), &layer.qkv, Output::Store, qkv);
        if let Some(bias) = &layer.bias {
            cpu.add_bias(bias.floats(multiplier.packed), qkv);
        }
        if let Some(norms) = &layer.head_norms {
            let heads = Heads { queries: layout.heads, keys: layout.kv_heads, size: layout.head_dim, reach };
            cpu.normalise_heads(heads, norms.each_ref().map(|norm| multiplier.norm(norm)), qkv);
        }
        let projected = Projected { layout, layer: index, reach, qkv, rope: &self.rope };
        cpu.remember(projected, places, kv);
        let kept = wanted.map(|wanted| {
            for (kept, &row) in wanted.iter().enumerate() {
                hidden.copy_within(row * width..(row + 1) * width, kept * width);
            }
            Vec::from_iter(wanted.iter().map(|&row| places[row]))
        });
        let places = kept.as_deref().unwrap_or(places);
        let hidden = &mut hidden[..places.len() * width];
        let attended = self.attended.first(places.len() * layout.heads * layout.head_dim);
        cpu.attend(projected, places, kv, &mut self.wide, attended);
        multiplier.apply(attended, None, &layer.output, Output::Add, hidden);
        if let Some(router) = &layer.router {
            self.routing.add(multiplier, layer, router, &mut self.wide, hidden);
        } else {
            let inner = multiplier.gate(hidden, Some(&layer.mlp_norm), &layer.mlps[0], &mut self.wide);
            multiplier.apply(inner, None, &layer.mlps[0].down, Output::Add, hidden);
        }
    }
}

pub(super) fn places(step: &Step) -> Vec<Place<'_>> {
    let mut places = Vec::with_capacity(step.tokens.len());
    for span in &step.spans {
        let rows = span.rows.clone().zip(span.start..);
        places.extend(rows.map(|(row, position)| Place { row, position, blocks: &span.blocks }));
    }
    places
}
