//! Runs a step one stage at a time. Each reference starts from what the card held, so a failure names its kernel.

use std::f32::consts::LOG2_E;

use exlong_base::Result;
use exlong_kernels::cuda::BLOCK_TOKENS;
use exlong_kernels::cuda::reference::{self, product, rms_norm, widen_fp8, worst_error};
use half::f16;

use super::stored::{StoredWeights, read, read_bf16, read_fp8};
use super::{FP8_TOLERANCE, Findings, STAGE_TOLERANCE};
use crate::backend::cuda::driver::{Address, Gpu};
use crate::backend::cuda::forward::{DeviceModel, Pass, Stage, stages};
use crate::backend::cuda::kernels::Kernels;
use crate::backend::cuda::plan::NONE;
use crate::backend::cuda::runner::Runner;
use crate::backend::cuda::weights::{MatrixId, next_norm};
use crate::backend::{Span, Step};
use crate::model::config::{Experts, ModelConfig};
use crate::model::synthetic::uniform;
use crate::model::weights::{Projection, TensorId};

pub(super) fn check(
    kernels: &Kernels,
    runner: &mut Runner,
    stored: &StoredWeights,
    step: &Step,
    findings: &mut Findings,
) -> Result<()> {
    let (shape, plan) = runner.send_plan(kernels, step)?;
    let (model, gpu) = (&runner.model, &kernels.gpu);
    let config = &model.weights.config;
    let mut checker = Checker { pass: Pass::new(kernels, model, shape, plan), gpu, model, config, stored, step };
    for stage in stages(&shape, &config.layers) {
        kernels.trace.replace(Some(Vec::new()));
        let error = checker.error_of(stage);
        let mut launched = kernels.trace.take().unwrap_or_default();
        launched.dedup();
        let launched = launched.join(" + ");
        let error = error.map_err(|error| {
            exlong_base::Error::environment(format!("{launched} failed on the {}", gpu.name)).with_source(error)
        })?;
        if !launched.is_empty() {
            findings.add(&launched, error, if checker.rounds_to_fp8(stage) { FP8_TOLERANCE } else { STAGE_TOLERANCE });
        }
        if findings.failed() {
            break;
        }
    }
    Ok(())
}

struct Checker<'a> {
    pass: Pass<'a>,
    gpu: &'a Gpu,
    model: &'a DeviceModel,
    config: &'a ModelConfig,
    stored: &'a StoredWeights,
    step: &'a Step,
}

fn exact<T: PartialEq>(actual: T, expected: T) -> f32 {
    if actual == expected { 0.0 } else { 1.0 }
}

impl Checker<'_> {
    /// Runs the stage, and says how far its results are from the reference's.
    fn error_of(&mut self, stage: Stage) -> Result<f32> {
        let (scratch, config) = (&self.model.scratch, self.config);
        match stage {
            Stage::CopyBlocks => self.copy_blocks(),
            Stage::Embed => self.embed(),
            Stage::FirstNorm => {
                self.pass.run(stage)?;
                self.norm_error(TensorId::AttentionNorm(0))
            }
            Stage::Qkv(layer) => self.qkv(layer),
            Stage::Attention(layer) => self.attention(layer),
            Stage::Gather => self.gather(),
            Stage::Output(layer) => {
                let input = self.rows_of(self.pass.attended, config.heads * config.head_dim)?;
                self.add_product(stage, MatrixId::Output(layer), &input, TensorId::MlpNorm(layer))
            }
            Stage::GateUp(layer) => {
                let expected = reference::swiglu(&self.run_product(stage, MatrixId::GateUp(layer))?, config.ffn);
                Ok(worst_error(
                    &self.input_of(MatrixId::Down(layer), scratch.activated.address)?,
                    &expected,
                    config.ffn,
                ))
            }
            Stage::Down(layer) => {
                let input = self.input_of(MatrixId::Down(layer), scratch.activated.address)?;
                self.add_product(stage, MatrixId::Down(layer), &input, next_norm(config, layer))
            }
            Stage::Route(layer, experts) => self.route(layer, experts),
            Stage::Experts(layer, experts) => self.experts(layer, experts),
            Stage::Head => {
                let expected = self.run_product(stage, MatrixId::Head)?;
                let actual = read(self.gpu, scratch.logits.address, expected.len())?;
                Ok(worst_error(&actual, &expected, expected.len() / self.pass.rows))
            }
            Stage::Sample => self.sample(),
            Stage::Verify => self.verify(),
        }
    }

    fn rows_of(&self, address: Address, width: usize) -> Result<Vec<f32>> {
        read_bf16(self.gpu, address, self.pass.rows * width)
    }

    fn rounds_to_fp8(&self, stage: Stage) -> bool {
        match stage {
            Stage::Qkv(_) => self.pass.kernels.variant.fp8,
            Stage::FirstNorm | Stage::Output(_) | Stage::GateUp(_) | Stage::Down(_) | Stage::Experts(..) => {
                self.pass.input_scales(MatrixId::Qkv(0)) != 0
            }
            _ => false,
        }
    }

    /// The rows at `address`, which are in the form that this matrix takes.
    fn input_of(&self, id: MatrixId, address: Address) -> Result<Vec<f32>> {
        let columns = self.model.weights.matrix(id).format.columns;
        match self.pass.input_scales(id) {
            0 => self.rows_of(address, columns),
            scales => read_fp8(self.gpu, address, scales, [self.pass.rows, columns]),
        }
    }

    fn queries(&self) -> Result<Vec<f32>> {
        let (address, width) = (self.model.scratch.queries.address, self.config.heads * self.config.head_dim);
        if !self.pass.kernels.variant.fp8 {
            return self.rows_of(address, width);
        }
        Ok(read(self.gpu, address, self.pass.rows * width)?.into_iter().map(f16::to_f32).collect())
    }

    fn residual(&self) -> Result<Vec<f32>> {
        read(self.gpu, self.pass.residual, self.pass.rows * self.config.hidden)
    }

    /// The input of this matrix, with any scale that is still owed applied.
    fn normed(&self, id: MatrixId) -> Result<Vec<f32>> {
        let hidden = self.config.hidden;
        let mut normed = self.input_of(id, self.model.scratch.normed.address)?;
        if self.pass.squares != 0 {
            let squares: Vec<f32> = read(self.gpu, self.pass.squares, normed.len() / 16)?;
            for (row, squares) in normed.chunks_mut(hidden).zip(squares.chunks(hidden / 16)) {
                let root = (squares.iter().sum::<f32>() / hidden as f32 + self.config.norm_eps).sqrt();
                row.iter_mut().for_each(|value| *value /= root);
            }
        }
        Ok(normed)
    }

    /// Each row's span and position.
    fn places(&self) -> impl Iterator<Item = (&Span, usize)> {
        self.step.spans.iter().flat_map(|span| (span.start..span.end()).map(move |position| (span, position)))
    }

    fn layer_cache(&self, layer: usize) -> Result<Vec<f32>> {
        let bytes = read(self.gpu, self.model.cache(layer), self.model.scratch.cache.bytes / self.config.layers.len())?;
        Ok(if self.pass.kernels.variant.fp8 { widen_fp8(&bytes) } else { reference::widen_bf16(&bytes) })
    }

    /// The key (`part` 0) or the value (1) of one head at one position.
    fn cached<'c>(&self, cache: &'c [f32], span: &Span, position: usize, kv_head: usize, part: usize) -> &'c [f32] {
        let page = (span.blocks[position / BLOCK_TOKENS] as usize * self.config.kv_heads + kv_head) * 2 + part;
        &cache[(page * BLOCK_TOKENS + position % BLOCK_TOKENS) * self.config.head_dim..][..self.config.head_dim]
    }

    fn copy_blocks(&mut self) -> Result<f32> {
        let (cache, blocks) = (&self.model.scratch.cache, self.model.capacity.blocks);
        let mut expected: Vec<u8> = read(self.gpu, cache.address, cache.bytes)?;
        let size = cache.bytes / self.config.layers.len() / blocks;
        for layer in expected.chunks_mut(blocks * size) {
            for &(from, to) in &self.step.copies {
                layer.copy_within(from as usize * size..(from as usize + 1) * size, to as usize * size);
            }
        }
        self.pass.run(Stage::CopyBlocks)?;
        Ok(exact(read(self.gpu, cache.address, cache.bytes)?, expected))
    }

    fn embed(&mut self) -> Result<f32> {
        self.pass.run(Stage::Embed)?;
        let ModelConfig { hidden, head_dim, ref rope, .. } = *self.config;
        let embedding = &self.stored.matrices[&MatrixId::Embedding];
        let rows: Vec<_> =
            self.step.tokens.iter().map(|&token| &embedding[token as usize * hidden..][..hidden]).collect();
        let angles =
            self.places().flat_map(|(_, position)| rope.frequencies.iter().map(move |rate| position as f32 * rate));
        let turns: Vec<_> = angles.flat_map(|angle| [angle.cos() * rope.scale, angle.sin() * rope.scale]).collect();
        let actual = read(self.gpu, self.model.scratch.turns.address, turns.len())?;
        Ok(exact(self.residual()?, rows.concat()).max(worst_error(&actual, &turns, head_dim)))
    }

    fn norm_error(&self, id: TensorId) -> Result<f32> {
        let expected = rms_norm(&self.residual()?, &self.stored.tensors[&id], self.config.norm_eps);
        Ok(worst_error(&self.normed(MatrixId::after_norm(id, self.config))?, &expected, self.config.hidden))
    }

    /// Runs a stage that starts with a product of the normed rows, and gives what that product should be.
    fn run_product(&mut self, stage: Stage, id: MatrixId) -> Result<Vec<f32>> {
        let input = self.normed(id)?;
        self.pass.run(stage)?;
        Ok(product(&input, &self.stored.matrices[&id], self.config.hidden))
    }

    fn add_product(&mut self, stage: Stage, id: MatrixId, input: &[f32], norm: TensorId) -> Result<f32> {
        let columns = self.model.weights.matrix(id).format.columns;
        let expected = product(input, &self.stored.matrices[&id], columns);
        self.add(stage, &expected, norm)
    }

    /// Runs a stage that should add `expected` to the residual.
    fn add(&mut self, stage: Stage, expected: &[f32], norm: TensorId) -> Result<f32> {
        let before = self.residual()?;
        self.pass.run(stage)?;
        let change: Vec<_> = self.residual()?.iter().zip(before).map(|(after, before)| after - before).collect();
        Ok(worst_error(&change, expected, self.config.hidden).max(self.norm_error(norm)?))
    }

    /// Each row's experts, and their shares.
    fn choices(&self, experts: Experts) -> Result<(Vec<u32>, Vec<f32>)> {
        let (scratch, count) = (&self.model.scratch, self.pass.rows * experts.active);
        Ok((read(self.gpu, scratch.chosen.address, count)?, read(self.gpu, scratch.shares.address, count)?))
    }

    fn route(&mut self, layer: usize, experts: Experts) -> Result<f32> {
        self.pass.run(Stage::Route(layer, experts))?;
        let router = MatrixId::Router(layer);
        let expected = product(&self.normed(router)?, &self.stored.matrices[&router], self.config.hidden);
        let logits: Vec<f32> = read(self.gpu, self.model.scratch.router_logits.address, expected.len())?;
        let (stride, mut best, mut best_shares) = (logits.len() / self.pass.rows, Vec::new(), Vec::new());
        for logits in logits.chunks(stride) {
            let mut ranked: Vec<_> = (0..).zip(&logits[..experts.count]).collect();
            ranked.sort_by(|a, b| b.1.total_cmp(a.1));
            let counted = &ranked[..if experts.renormalised { experts.active } else { experts.count }];
            let total: f32 = counted.iter().map(|(_, logit)| logit.exp()).sum();
            best.extend(ranked[..experts.active].iter().map(|&(expert, _)| expert));
            best_shares.extend(ranked[..experts.active].iter().map(|(_, logit)| logit.exp() / total));
        }
        let (chosen, shares) = self.choices(experts)?;
        let errors = [worst_error(&logits, &expected, stride), worst_error(&shares, &best_shares, experts.active)];
        Ok(errors.into_iter().fold(exact(chosen, best), f32::max).max(self.norm_error(TensorId::MlpNorm(layer))?))
    }

    fn experts(&mut self, layer: usize, experts: Experts) -> Result<f32> {
        let (hidden, normed, (chosen, shares)) =
            (self.config.hidden, self.normed(MatrixId::Router(layer))?, self.choices(experts)?);
        let mut expected = vec![0.0; normed.len()];
        for (choice, (expert, share)) in chosen.into_iter().zip(shares).enumerate() {
            let [gate, up, down] =
                Projection::MLP.map(|own| &self.stored.tensors[&TensorId::Expert(layer, expert as usize, own)]);
            let row = choice / experts.active * hidden..(choice / experts.active + 1) * hidden;
            let gate_up = [gate, up].map(|weights| product(&normed[row.clone()], weights, hidden)).concat();
            let result = product(&reference::swiglu(&gate_up, experts.ffn), down, experts.ffn);
            expected[row].iter_mut().zip(result).for_each(|(sum, value)| *sum += share * value);
        }
        self.add(Stage::Experts(layer, experts), &expected, next_norm(self.config, layer))
    }

    fn qkv(&mut self, layer: usize) -> Result<f32> {
        let ModelConfig { heads, kv_heads, head_dim, .. } = *self.config;
        let mut expected = self.run_product(Stage::Qkv(layer), MatrixId::Qkv(layer))?;
        let queries = self.queries()?;
        let cache = self.layer_cache(layer)?;
        let mut actual = Vec::new();
        let rows = expected.chunks_mut((heads + 2 * kv_heads) * head_dim).zip(queries.chunks(heads * head_dim));
        for ((row, queries), (span, position)) in rows.zip(self.places()) {
            let vector = |id| self.stored.tensors.get(&id);
            let bias = Projection::QKV.into_iter().filter_map(|own| vector(TensorId::Bias(layer, own))).flatten();
            row.iter_mut().zip(bias).for_each(|(value, bias)| *value += bias);
            let turned = &mut row[..(heads + kv_heads) * head_dim];
            for (number, head) in turned.chunks_mut(head_dim).enumerate() {
                if let Some(gains) = vector(TensorId::head_norms(layer)[usize::from(number >= heads)]) {
                    head.copy_from_slice(&rms_norm(head, gains, self.config.norm_eps));
                }
            }
            reference::rope(turned, position, &self.config.rope.frequencies);
            turned.iter_mut().for_each(|value| *value *= self.config.rope.scale);
            row[..heads * head_dim].iter_mut().for_each(|value| *value *= LOG2_E / (head_dim as f32).sqrt());
            actual.extend_from_slice(queries);
            for index in 0..2 * kv_heads {
                actual.extend_from_slice(self.cached(&cache, span, position, index % kv_heads, index / kv_heads));
            }
        }
        Ok(worst_error(&actual, &expected, head_dim))
    }

    fn attention(&mut self, layer: usize) -> Result<f32> {
        let ModelConfig { heads, kv_heads, head_dim, .. } = *self.config;
        self.pass.run(Stage::Attention(layer))?;
        let queries = self.queries()?;
        let cache = self.layer_cache(layer)?;
        let mut expected = vec![0.0; queries.len()];
        for span in &self.step.spans {
            for head in 0..heads {
                let [keys, values] = [0, 1].map(|part| {
                    let cached = |position| self.cached(&cache, span, position, head / (heads / kv_heads), part);
                    (0..span.end()).map(cached).collect::<Vec<_>>().concat()
                });
                for (row, position) in span.rows.clone().zip(span.start..) {
                    let (at, first) = (
                        (row * heads + head) * head_dim,
                        (position + 1).saturating_sub(self.config.layers[layer].reach()),
                    );
                    let seen = first * head_dim..(position + 1) * head_dim;
                    let result = reference::attend(&queries[at..][..head_dim], &keys[seen.clone()], &values[seen]);
                    expected[at..][..head_dim].copy_from_slice(&result);
                }
            }
        }
        Ok(worst_error(&self.rows_of(self.pass.attended, heads * head_dim)?, &expected, head_dim))
    }

    fn gather(&mut self) -> Result<f32> {
        let width = self.config.heads * self.config.head_dim;
        let mut kept: Vec<_> = self.step.draws.iter().map(|draw| draw.row).collect();
        kept.dedup();
        let keep =
            |rows: Vec<f32>, width| kept.iter().map(|row| &rows[row * width..][..width]).collect::<Vec<_>>().concat();
        let expected =
            (keep(self.residual()?, self.config.hidden), keep(self.rows_of(self.pass.attended, width)?, width));
        self.pass.run(Stage::Gather)?;
        Ok(exact((self.residual()?, self.rows_of(self.pass.attended, width)?), expected))
    }

    /// On logits that are the same on every card, so that no near tie can fail a sound one.
    fn sample(&mut self) -> Result<f32> {
        let (scratch, stride) = (&self.model.scratch, self.model.weights.matrix(MatrixId::Head).format.rows);
        let mut logits = uniform("logits", self.pass.rows * stride, 8.0);
        for row in logits.chunks_mut(stride) {
            (row[1], row[2], row[stride - 1]) = (f32::NAN, f32::NEG_INFINITY, 100.0);
        }
        self.gpu.upload(scratch.logits.address, bytemuck::cast_slice(&logits))?;
        self.pass.run(Stage::Sample)?;
        let rows = self.step.draws.chunk_by(|left, right| left.row == right.row).zip(logits.chunks(stride));
        let expected =
            rows.flat_map(|(draws, logits)| draws.iter().map(move |draw| (draw, logits))).map(|(draw, logits)| {
                let mask = draw.mask.as_deref().map(|mask| mask.words());
                reference::sample(&logits[..self.config.vocab], draw.sampling, draw.key, mask)
            });
        Ok(exact(read(self.gpu, scratch.drawn.address, self.step.draws.len())?, expected.collect()))
    }

    fn verify(&mut self) -> Result<f32> {
        let scratch = &self.model.scratch;
        let mut expected: Vec<u32> = read(self.gpu, scratch.drawn.address, self.step.draws.len())?;
        for (index, draw) in self.step.draws.iter().enumerate() {
            if draw.after_draft && expected[index - 1] != self.step.tokens[draw.row] {
                expected[index] = NONE;
            }
        }
        self.pass.run(Stage::Verify)?;
        Ok(exact(read(self.gpu, scratch.verified.address, expected.len())?, expected))
    }
}
