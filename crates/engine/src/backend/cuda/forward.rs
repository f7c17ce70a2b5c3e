//! The launches of one step, stage by stage. Nothing here waits for the card.

use exlong_base::Result;

use super::blas::Output;
use super::driver::Address;
use super::kernels::{Kernel, Kernels, arguments};
use super::memory::{Capacity, Scratch, block_bytes};
use super::plan::{Section, Shape};
use super::weights::{DeviceWeights, Matrix, MatrixId, next_norm};
use crate::model::config::{Experts, LayerSpec};
use crate::model::weights::{Projection, TensorId};

/// The numbers are layers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    CopyBlocks,
    Embed,
    FirstNorm,
    Qkv(usize),
    Attention(usize),
    /// Drops the rows that no draw needs.
    Gather,
    Output(usize),
    GateUp(usize),
    Down(usize),
    /// These two take the place of the last two.
    Route(usize, Experts),
    Experts(usize, Experts),
    Head,
    Sample,
    Verify,
}

pub(super) fn stages(shape: &Shape, layers: &[LayerSpec]) -> Vec<Stage> {
    let mut stages = vec![Stage::CopyBlocks, Stage::Embed, Stage::FirstNorm];
    for (layer, spec) in layers.iter().enumerate() {
        let last = layer + 1 == layers.len();
        stages.push(Stage::Qkv(layer));
        if last && shape.outputs == 0 {
            return stages;
        }
        stages.push(Stage::Attention(layer));
        if last && shape.outputs < shape.rows {
            stages.push(Stage::Gather);
        }
        stages.push(Stage::Output(layer));
        stages.extend(match spec.experts {
            Some(experts) => [Stage::Route(layer, experts), Stage::Experts(layer, experts)],
            None => [Stage::GateUp(layer), Stage::Down(layer)],
        });
    }
    stages.extend([Stage::Head, Stage::Sample, Stage::Verify]);
    stages
}

/// A model on a card.
pub(super) struct DeviceModel {
    pub weights: DeviceWeights,
    pub scratch: Scratch,
    pub capacity: Capacity,
}

impl DeviceModel {
    pub fn cache(&self, layer: usize) -> Address {
        self.scratch.cache.address + (layer * self.capacity.blocks * block_bytes(&self.weights.config)) as u64
    }
}

/// One step on its way through the stages.
pub(super) struct Pass<'a> {
    pub kernels: &'a Kernels,
    pub model: &'a DeviceModel,
    shape: Shape,
    plan: Address,
    /// These three change at `Gather`.
    pub rows: usize,
    pub residual: Address,
    pub attended: Address,
    /// 0 when `normed` is complete; else the sums of squares that the next product must divide it by.
    pub squares: Address,
}

impl<'a> Pass<'a> {
    pub fn new(kernels: &'a Kernels, model: &'a DeviceModel, shape: Shape, plan: Address) -> Self {
        let (residual, attended) = (model.scratch.residual.address, model.scratch.attended.address);
        Self { kernels, model, shape, plan, rows: shape.rows, residual, attended, squares: 0 }
    }

    pub fn run_all(mut self) -> Result<()> {
        stages(&self.shape, &self.model.weights.config.layers).into_iter().try_for_each(|stage| self.run(stage))
    }

    pub fn run(&mut self, stage: Stage) -> Result<()> {
        let DeviceModel { weights, scratch, capacity } = self.model;
        let (kernels, config, shape) = (self.kernels, &weights.config, self.shape);
        let embedding = weights.matrix(MatrixId::Embedding);
        match stage {
            Stage::CopyBlocks => kernels.launch(
                Kernel::CopyBlocks,
                [shape.copies, config.layers.len()],
                arguments![scratch.cache.address, self.section(Section::Copies), config.kv_heads, capacity.blocks],
            ),
            Stage::Embed => kernels.launch(
                Kernel::Embed,
                [self.rows, 1],
                arguments![
                    self.residual,
                    scratch.turns.address,
                    embedding.weights,
                    embedding.scales,
                    embedding.format.bits,
                    weights.frequencies.address,
                    self.section(Section::Tokens),
                    self.section(Section::Positions),
                    config.hidden,
                    config.rope.scale,
                ],
            ),
            Stage::FirstNorm => self.add_norm(0, TensorId::AttentionNorm(0)),
            Stage::Qkv(layer) => self.qkv(layer),
            Stage::Attention(layer) => self.attention(layer),
            Stage::Gather => self.gather(),
            Stage::Output(layer) => self.add_product(MatrixId::Output(layer), self.attended, TensorId::MlpNorm(layer)),
            Stage::GateUp(layer) => self.gate_up(layer),
            Stage::Down(layer) => {
                self.add_product(MatrixId::Down(layer), scratch.activated.address, next_norm(config, layer))
            }
            Stage::Route(layer, experts) => self.route(layer, experts),
            Stage::Experts(layer, experts) => self.add_experts(layer, experts),
            Stage::Head => self.head(),
            Stage::Sample => kernels.launch(
                Kernel::Sample,
                [shape.draws, 1],
                arguments![
                    scratch.drawn.address,
                    scratch.logits.address,
                    self.section(Section::Draws),
                    self.section(Section::Tables),
                    config.vocab,
                    weights.matrix(MatrixId::Head).format.rows,
                ],
            ),
            Stage::Verify => kernels.launch(
                Kernel::VerifyDrafts,
                [Kernel::VerifyDrafts.blocks_for(shape.draws), 1],
                arguments![scratch.verified.address, scratch.drawn.address, self.section(Section::Draws), shape.draws],
            ),
        }
    }

    fn section(&self, section: Section) -> Address {
        self.plan + 4 * self.shape.offset(section) as u64
    }

    /// Whether our own products beat cuBLAS at this many rows. For cuBLAS, quantised weights must first be unpacked.
    fn is_fused(&self) -> bool {
        !self.kernels.plain && self.rows <= if self.kernels.variant.bits == 16 { 16 } else { 64 }
    }

    /// `choices` are the kernels for 8 and 16 rows, and `ending` the arguments that only they take.
    fn fused_product(
        &self,
        choices: [Kernel; 2],
        matrix: Matrix,
        input: Address,
        squares: Address,
        ending: &[u64],
    ) -> Result<()> {
        let epsilon = self.model.weights.config.norm_eps;
        let operands =
            arguments![matrix.weights, matrix.scales, input, squares, self.rows, matrix.format.columns, epsilon];
        let grid = [self.rows.div_ceil(16), matrix.format.rows / 16];
        self.kernels.launch_at(
            matrix.format.bits,
            choices[usize::from(self.rows > 8)],
            grid,
            &[operands, ending].concat(),
        )
    }

    pub fn large_product(&self, matrix: Matrix, input: Address, output: Output) -> Result<()> {
        let Matrix { format, mut weights, scales } = matrix;
        if format.bits < 16 {
            let (unpacked, vectors) = (self.model.scratch.unpacked.address, format.weight_bytes() / 16);
            let grid = [Kernel::Unpack.blocks_for(vectors), 1];
            self.kernels.launch(Kernel::Unpack, grid, arguments![unpacked, weights, scales, format.bits, vectors])?;
            weights = unpacked;
        }
        self.kernels.large_product(output, input, weights, [self.rows, format.rows, format.columns])
    }

    pub fn add_norm(&mut self, change: Address, norm: TensorId) -> Result<()> {
        let DeviceModel { weights, scratch, .. } = self.model;
        let (normed, config) = (scratch.normed.address, &weights.config);
        self.squares = 0;
        self.kernels.launch(
            Kernel::AddNorm,
            [self.rows, 1],
            arguments![self.residual, normed, change, weights.vector(norm), config.hidden, config.norm_eps],
        )
    }

    /// Adds a product to the residual, and applies the next norm.
    fn add_product(&mut self, id: MatrixId, input: Address, norm: TensorId) -> Result<()> {
        let DeviceModel { weights, scratch, .. } = self.model;
        if self.is_fused() {
            self.squares = scratch.squares.address;
            let ending = arguments![self.residual, scratch.normed.address, self.squares, weights.vector(norm)];
            let choices = [Kernel::ProductResidual8, Kernel::ProductResidual16];
            return self.fused_product(choices, weights.matrix(id), input, 0, ending);
        }
        self.large_product(weights.matrix(id), input, Output::Bf16(scratch.product.address))?;
        self.add_norm(scratch.product.address, norm)
    }

    fn qkv(&self, layer: usize) -> Result<()> {
        let DeviceModel { weights, scratch, .. } = self.model;
        let (matrix, input) = (weights.matrix(MatrixId::Qkv(layer)), scratch.normed.address);
        let ending = arguments![
            scratch.queries.address,
            self.model.cache(layer),
            weights.config.kv_heads,
            self.section(Section::Slots),
            scratch.turns.address,
        ];
        let [bias, gains] = [TensorId::Bias, TensorId::HeadNorm].map(|id| weights.vector(id(layer, Projection::Query)));
        let product = scratch.product.address;
        if !self.is_fused() {
            self.large_product(matrix, input, Output::Bf16(product))?;
        } else if (bias, gains) == (0, 0) {
            return self.fused_product(
                [Kernel::ProductQkv8, Kernel::ProductQkv16],
                matrix,
                input,
                self.squares,
                ending,
            );
        } else {
            self.fused_product(
                [Kernel::ProductStore8, Kernel::ProductStore16],
                matrix,
                input,
                self.squares,
                &[product],
            )?;
        }
        let grid = [Kernel::RopeStore.blocks_for(matrix.format.rows / 16), self.rows];
        let adjusting = arguments![bias, gains, weights.config.norm_eps];
        self.kernels.launch(Kernel::RopeStore, grid, &[&[product][..], ending, adjusting].concat())
    }

    fn attention(&self, layer: usize) -> Result<()> {
        let DeviceModel { weights: DeviceWeights { config, .. }, scratch, .. } = self.model;
        let (queries, cache, tables) =
            (scratch.queries.address, self.model.cache(layer), self.section(Section::Tables));
        let (partials, log_totals) = (scratch.partials.address, scratch.log_totals.address);
        let reach = config.layers[layer].reach().min(i32::MAX as usize);
        self.kernels.launch(
            Kernel::AttendPrefill,
            [config.heads, self.shape.tiles],
            arguments![self.attended, queries, cache, config.kv_heads, self.section(Section::Tiles), tables, reach],
        )?;
        self.kernels.launch(
            Kernel::AttendDecode,
            [config.kv_heads, self.shape.splits],
            arguments![
                partials,
                log_totals,
                queries,
                cache,
                self.section(Section::Splits),
                tables,
                self.section(Section::Positions),
                self.section(Section::FirstPartials),
                reach,
            ],
        )?;
        self.kernels.launch(
            Kernel::JoinSplits,
            [Kernel::JoinSplits.blocks_for(config.heads * config.head_dim / 2), self.shape.joins],
            arguments![self.attended, partials, log_totals, self.section(Section::Joins), config.heads],
        )
    }

    fn gather(&mut self) -> Result<()> {
        let DeviceModel { weights: DeviceWeights { config, .. }, scratch, .. } = self.model;
        let kept = self.section(Section::Outputs);
        self.rows = self.shape.outputs;
        for (buffer, to, row_bytes) in [
            (&mut self.residual, scratch.kept_residual.address, config.hidden * 4),
            (&mut self.attended, scratch.kept_attended.address, config.heads * config.head_dim * 2),
        ] {
            let from = std::mem::replace(buffer, to);
            self.kernels.launch(Kernel::GatherRows, [self.rows, 1], arguments![to, from, kept, row_bytes / 16])?;
        }
        Ok(())
    }

    fn gate_up(&self, layer: usize) -> Result<()> {
        let DeviceModel { weights, scratch, .. } = self.model;
        let (matrix, input) = (weights.matrix(MatrixId::GateUp(layer)), scratch.normed.address);
        let (activated, ffn) = (scratch.activated.address, weights.config.ffn);
        if self.is_fused() {
            let choices = [Kernel::ProductSwiglu8, Kernel::ProductSwiglu16];
            return self.fused_product(choices, matrix, input, self.squares, &[activated]);
        }
        self.large_product(matrix, input, Output::Bf16(scratch.product.address))?;
        let grid = [Kernel::Swiglu.blocks_for(ffn / 8), self.rows];
        self.kernels.launch(Kernel::Swiglu, grid, arguments![scratch.product.address, activated, ffn])
    }

    fn head(&self) -> Result<()> {
        let DeviceModel { weights, scratch, .. } = self.model;
        let (matrix, input, logits) = (weights.matrix(MatrixId::Head), scratch.normed.address, scratch.logits.address);
        if self.is_fused() {
            let choices = [Kernel::ProductLogits8, Kernel::ProductLogits16];
            return self.fused_product(choices, matrix, input, self.squares, &[logits]);
        }
        self.large_product(matrix, input, Output::F32(logits))
    }
}
