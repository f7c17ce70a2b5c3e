//! Runs a text through a model one layer at a time, to show what inputs each matrix gets.
//! Only one layer's weights are in memory, so it serves a model that would not fit at 8 bits.

use exlong_base::{Progress, Result};
use exlong_kernels::{BLOCK_TOKENS, Buffer, Cpu, KvLayout};

use super::forward::{LayerPass, places};
use super::multiplier::{Multiplier, Scratch};
use super::pack::pack;
use super::plan::{Linear, Plan};
use crate::backend::cache::{fill_memory, reserve};
use crate::backend::{BlockId, Span, Step};
use crate::model::weights::{TensorId, Weights};

pub(crate) struct Calibration {
    step: Step,
    hidden: Vec<f32>,
    next_layer: usize,
    pass: LayerPass,
    scratch: Scratch,
}

/// Takes some matrices, and the rows that they all multiply.
type Take<'a> = &'a mut dyn FnMut(&[TensorId], &[f32]) -> Result<()>;

impl Calibration {
    pub fn new(weights: &dyn Weights, cpu: &Cpu) -> Result<Self> {
        let (config, mut step, mut blocks) = (weights.config(), Step::default(), 0..0);
        for passage in weights.calibration_text() {
            let (first, length) = (step.tokens.len(), passage.len().min(config.context));
            step.tokens.extend(&passage[..length]);
            blocks = blocks.end..blocks.end + length.div_ceil(BLOCK_TOKENS) as BlockId;
            step.spans.push(Span { rows: first..step.tokens.len(), start: 0, blocks: blocks.clone().collect() });
        }
        let (embedding, mut hidden) =
            (weights.tensor(TensorId::Embedding)?, vec![0.0; step.tokens.len() * config.hidden]);
        for (&token, row) in step.tokens.iter().zip(hidden.chunks_exact_mut(config.hidden)) {
            cpu.widen(embedding.stored(), token as usize * config.hidden, row);
        }
        Ok(Self { step, hidden, next_layer: 0, pass: LayerPass::default(), scratch: Scratch::default() })
    }

    pub fn next_layer(&self) -> usize {
        self.next_layer
    }

    pub fn run_layer(&mut self, weights: &dyn Weights, cpu: &Cpu, take: Take) -> Result<()> {
        let (config, number) = (weights.config(), self.next_layer);
        self.next_layer += 1;
        if self.hidden.is_empty() {
            return Ok(());
        }
        let (layer, sections, bytes) = Plan::of_layer(config, number);
        let packed = fill_memory(bytes, &|write| pack(weights, &sections, cpu, &Progress::default(), write))?;
        let layout = KvLayout { layers: 1, ..Plan::kv_layout(config, false) };
        let mut kv =
            reserve(self.step.spans.iter().map(|span| span.blocks.len()).sum::<usize>() * layout.block_bytes())?;

        let (mut outcome, mut normed) = (Ok(()), Buffer::default());
        let mut observe = |linear: &Linear, rows: &[f32], norm: Option<_>| {
            let rows = norm.map_or(rows, |norm| {
                let normed = normed.first(rows.len());
                cpu.normalise(norm, rows, normed);
                normed
            });
            if outcome.is_ok() {
                outcome = take(&linear.parts[0].1.tensors, rows);
            }
        };
        let (scratch, observer) = (&mut self.scratch, Some(&mut observe as _));
        let mut multiplier = Multiplier { cpu, packed: &packed.bytes, epsilon: config.norm_eps, scratch, observer };
        let places = places(&self.step);
        self.pass.set_positions(config, &places);
        self.pass.run(&mut multiplier, &layer, (layout, 0, &mut kv), &places, None, &mut self.hidden);
        outcome
    }
}
