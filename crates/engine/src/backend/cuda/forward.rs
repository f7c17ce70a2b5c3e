//! The launches of one step, stage by stage. Nothing here waits for the card.

use exlong_base::Result;

use super::blas::{Output, Product};
use super::driver::Address;
use super::kernels::{Kernel, Kernels, arguments};
use super::memory::{Capacity, Scratch};
use super::plan::{Section, Shape};
use super::products::SmallProduct;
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
        self.scratch.cache.address + (self.scratch.cache.bytes / self.weights.config.layers.len() * layer) as u64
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
            Stage::FirstNorm => self.add_norm(0, 0, TensorId::AttentionNorm(0)),
            Stage::Qkv(layer) => self.qkv(layer),
            Stage::Attention(layer) => self.attention(layer),
            Stage::Gather => self.gather(),
            Stage::Output(layer) => self.output(layer),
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

    /// Whether our own products beat cuBLAS at this many rows. For cuBLAS, q8 and q4 weights must first be unpacked.
    fn is_fused(&self) -> bool {
        let variant = self.kernels.variant;
        !self.kernels.plain && self.rows <= if variant.bits == 16 || variant.fp8 { 16 } else { 64 }
    }

    /// Where the scales of this matrix's input rows are, if those are fp8; else 0.
    pub fn input_scales(&self, id: MatrixId) -> Address {
        if self.model.weights.matrix(id).format.fp8 && !self.is_fused() {
            self.model.scratch.row_scales.address
        } else {
            0
        }
    }

    /// `choices` are the kernels for 8 and 16 rows, and `ending` the arguments that only they take.
    fn fused_product(
        &self,
        choices: [Kernel; 2],
        id: MatrixId,
        input: Address,
        squares: Address,
        ending: &[u64],
    ) -> Result<()> {
        let (weights, rows) = (&self.model.weights, self.rows);
        let (matrix, upcoming) = (weights.matrix(id), id.next(&weights.config).map(|next| weights.matrix(next)));
        SmallProduct {
            matrix,
            width: matrix.format.rows,
            input,
            rows,
            squares,
            epsilon: weights.config.norm_eps,
            upcoming,
        }
        .launch(self.kernels, choices[usize::from(rows > 8)], ending)
    }

    pub fn large_product(&self, matrix: Matrix, input: Address, output: Output) -> Result<()> {
        let Matrix { format, mut weights, scales } = matrix;
        if format.has_groups() {
            let (unpacked, vectors) = (self.model.scratch.unpacked.address, format.weight_bytes() / 16);
            let grid = [Kernel::Unpack.blocks_for(vectors), 1];
            self.kernels.launch(Kernel::Unpack, grid, arguments![unpacked, weights, scales, format.bits, vectors])?;
            weights = unpacked;
        }
        let (rows, width, columns, fp8_scale) = (self.rows, format.rows, format.columns, format.fp8.then_some(scales));
        self.kernels.large_product(Product { output, input, weights, fp8_scale, rows, width, columns })
    }

    /// `scales` are those of the rows that `change` was made from.
    pub fn add_norm(&mut self, change: Address, scales: Address, norm: TensorId) -> Result<()> {
        let DeviceModel { weights, scratch, .. } = self.model;
        let (normed, config) = (scratch.normed.address, &weights.config);
        let (new_scales, gains) = (self.input_scales(MatrixId::after_norm(norm, config)), weights.vector(norm));
        self.squares = 0;
        self.kernels.launch(
            Kernel::AddNorm,
            [self.rows, 1],
            arguments![self.residual, normed, new_scales, change, scales, gains, config.hidden, config.norm_eps],
        )
    }

    /// Adds a product to the residual, and applies the next norm.
    fn add_product(&mut self, id: MatrixId, input: Address, norm: TensorId) -> Result<()> {
        let DeviceModel { weights, scratch, .. } = self.model;
        if self.is_fused() {
            self.squares = scratch.squares.address;
            let ending = arguments![self.residual, scratch.normed.address, self.squares, weights.vector(norm)];
            return self.fused_product([Kernel::ProductResidual8, Kernel::ProductResidual16], id, input, 0, ending);
        }
        self.large_product(weights.matrix(id), input, Output::Bf16(scratch.product.address))?;
        self.add_norm(scratch.product.address, self.input_scales(id), norm)
    }

    /// Runs a kernel that turns each row of `from` into so many columns of fp8.
    fn narrow(&self, kernel: Kernel, to: Address, from: Address, columns: usize) -> Result<()> {
        let narrowing = arguments![to, self.model.scratch.row_scales.address, from, columns];
        self.kernels.launch_with(self.kernels.variant.bits, 2 * columns, kernel, [self.rows, 1], narrowing)
    }

    fn output(&mut self, layer: usize) -> Result<()> {
        let (id, mut input) = (MatrixId::Output(layer), self.attended);
        if self.input_scales(id) != 0 {
            // The queries are no longer needed.
            input = self.model.scratch.queries.address;
            self.narrow(Kernel::NarrowRows, input, self.attended, self.model.weights.matrix(id).format.columns)?;
        }
        self.add_product(id, input, TensorId::MlpNorm(layer))
    }

    fn qkv(&self, layer: usize) -> Result<()> {
        let DeviceModel { weights, scratch, .. } = self.model;
        let (id, input) = (MatrixId::Qkv(layer), scratch.normed.address);
        let matrix = weights.matrix(id);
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
            return self.fused_product([Kernel::ProductQkv8, Kernel::ProductQkv16], id, input, self.squares, ending);
        } else {
            self.fused_product([Kernel::ProductStore8, Kernel::ProductStore16], id, input, self.squares, &[product])?;
        }
        let grid = [Kernel::RopeStore.blocks_for(matrix.format.rows / 16), self.rows];
        let adjusting = arguments![bias, gains, weights.config.norm_eps];
        self.kernels.launch(
            Kernel::RopeStore,
            grid,
            &[&[product, self.input_scales(id)][..], ending, adjusting].concat(),
        )
    }

    fn attention(&self, layer: usize) -> Result<()> {
        let DeviceModel { weights: DeviceWeights { config, .. }, scratch, .. } = self.model;
        let (queries, cache, tables) =
            (scratch.queries.address, self.model.cache(layer), self.section(Section::Tables));
        let (partials, log_totals) = (scratch.partials.address, scratch.log_totals.address);
        let reach = config.layers[layer].reach().min(i32::MAX as usize);
        self.kernels.launch(
            Kernel::AttendPrefill,
            [self.shape.tile_blocks, 1],
            arguments![
                self.attended,
                queries,
                cache,
                config.kv_heads,
                self.section(Section::Tiles),
                self.shape.tiles,
                tables,
                reach
            ],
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
                usize::from(self.shape.tiles > 0),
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
        let (id, input) = (MatrixId::GateUp(layer), scratch.normed.address);
        let (activated, ffn) = (scratch.activated.address, weights.config.ffn);
        if self.is_fused() {
            let choices = [Kernel::ProductSwiglu8, Kernel::ProductSwiglu16];
            return self.fused_product(choices, id, input, self.squares, &[activated]);
        }
        self.large_product(weights.matrix(id), input, Output::Bf16(scratch.product.address))?;
        if self.input_scales(id) != 0 {
            return self.narrow(Kernel::SwigluNarrow, activated, scratch.product.address, ffn);
        }
        let grid = [Kernel::Swiglu.blocks_for(ffn / 8), self.rows];
        self.kernels.launch(Kernel::Swiglu, grid, arguments![scratch.product.address, activated, ffn])
    }

    fn head(&self) -> Result<()> {
        let DeviceModel { weights, scratch, .. } = self.model;
        let (matrix, input, logits) = (weights.matrix(MatrixId::Head), scratch.normed.address, scratch.logits.address);
        if self.is_fused() {
            let choices = [Kernel::ProductLogits8, Kernel::ProductLogits16];
            return self.fused_product(choices, MatrixId::Head, input, self.squares, &[logits]);
        }
        self.large_product(matrix, input, Output::F32(logits))
    }
}
