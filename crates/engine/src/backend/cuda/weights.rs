//! Streams a checkpoint to the card, merging the adapter and quantising on the way. Weights of 4 bits come ready.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use exlong_base::{Progress, Result};
use exlong_kernels::BlockType;
use exlong_kernels::cuda::{SCALE_GROUP, split_q4_0};
use rayon::prelude::*;

use super::compile::Variant;
use super::driver::{Address, Buffer, Pinned};
use super::kernels::{Kernel, Kernels, arguments};
use crate::model::config::ModelConfig;
use crate::model::weights::{Dtype, Projection, Tensor, TensorId, Weights};

const STAGING_BYTES: usize = 32 << 20;

/// What a matrix holds. Those of a layer that share an input are stacked into one, and so are its experts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum MatrixId {
    Embedding,
    Head,
    Qkv(usize),
    Output(usize),
    GateUp(usize),
    Down(usize),
    Router(usize),
}

impl MatrixId {
    pub fn all(config: &ModelConfig) -> impl Iterator<Item = Self> {
        let layers = config.layers.iter().enumerate().flat_map(|(n, spec)| {
            let router = spec.experts.map(|_| Self::Router(n));
            [Self::Qkv(n), Self::Output(n), Self::GateUp(n), Self::Down(n)].into_iter().chain(router)
        });
        [Self::Head, Self::Embedding].into_iter().chain(layers)
    }

    pub fn holds_experts(self, config: &ModelConfig) -> bool {
        matches!(self, Self::GateUp(layer) | Self::Down(layer) if config.layers[layer].experts.is_some())
    }

    pub fn tensors(self, config: &ModelConfig) -> Vec<TensorId> {
        use Projection::*;
        let of =
            |layer: usize, projections: &[_]| match config.layers[layer].experts.filter(|_| self.holds_experts(config))
            {
                Some(experts) => (0..experts.count)
                    .flat_map(|n| projections.iter().map(move |&p| TensorId::Expert(layer, n, p)))
                    .collect(),
                None => projections.iter().map(|&p| TensorId::Projection(layer, p)).collect(),
            };
        match self {
            Self::Embedding => vec![TensorId::Embedding],
            Self::Head => vec![TensorId::Head],
            Self::Router(layer) => vec![TensorId::Router(layer)],
            Self::Qkv(layer) => of(layer, &[Query, Key, Value]),
            Self::Output(layer) => of(layer, &[Output]),
            Self::GateUp(layer) => of(layer, &[Gate, Up]),
            Self::Down(layer) => of(layer, &[Down]),
        }
    }

    /// The matrix whose input this norm gives.
    pub fn after_norm(norm: TensorId, config: &ModelConfig) -> Self {
        match norm {
            TensorId::AttentionNorm(layer) => Self::Qkv(layer),
            TensorId::MlpNorm(layer) if config.layers[layer].experts.is_some() => Self::Router(layer),
            TensorId::MlpNorm(layer) => Self::GateUp(layer),
            _ => Self::Head,
        }
    }

    /// The matrix that a step reads after this one.
    pub fn next(self, config: &ModelConfig) -> Option<Self> {
        match self {
            Self::Qkv(layer) => Some(Self::Output(layer)),
            Self::Output(layer) => Some(Self::after_norm(TensorId::MlpNorm(layer), config)),
            Self::GateUp(layer) => Some(Self::Down(layer)),
            Self::Down(layer) => Some(Self::after_norm(next_norm(config, layer), config)),
            Self::Embedding | Self::Head | Self::Router(_) => None,
        }
    }

    /// Whether it takes no memory of its own.
    pub fn shares_head(self, config: &ModelConfig, variant: Variant) -> bool {
        self == Self::Embedding && config.tied_head && variant.bits == 4
    }

    /// `is_narrow` says which projections come in 4 bits, if the variant has such.
    pub fn format(self, config: &ModelConfig, variant: Variant, is_narrow: &dyn Fn(TensorId) -> bool) -> Format {
        let tensors = self.tensors(config);
        let shapes: Vec<_> = tensors.iter().map(|id| id.shape(config)).collect();
        let bits = match (self, variant.bits) {
            (Self::Router(_), _) | (Self::Embedding, 8) => 16,
            (Self::Head, _) if variant.fp8 => 16,
            (_, 4) if !tensors.iter().all(|&id| id.is_projection() && is_narrow(id)) => 8,
            (_, bits) => bits,
        };
        Format {
            rows: shapes.iter().map(|shape| shape.0).sum::<usize>().next_multiple_of(16),
            columns: shapes[0].1,
            bits,
            fp8: variant.fp8 && bits == 8,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Format {
    /// Padded with zeros to a multiple of 16.
    pub rows: usize,
    pub columns: usize,
    pub bits: usize,
    pub fp8: bool,
}

impl Format {
    pub fn weight_bytes(self) -> usize {
        self.rows * self.columns * self.bits / 8
    }

    /// Whether each group of weights has a scale. At fp8 the whole matrix has one, as an f32.
    pub fn has_groups(self) -> bool {
        self.bits < 16 && !self.fp8
    }

    pub fn scale_bytes(self) -> usize {
        if self.has_groups() { self.rows * self.columns / SCALE_GROUP * 2 } else { 4 * usize::from(self.fp8) }
    }

    pub fn bytes(self) -> usize {
        self.weight_bytes() + self.scale_bytes()
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Matrix {
    pub format: Format,
    pub weights: Address,
    pub scales: Address,
}

/// The norm that follows this layer.
pub(super) fn next_norm(config: &ModelConfig, layer: usize) -> TensorId {
    if layer + 1 == config.layers.len() { TensorId::FinalNorm } else { TensorId::AttentionNorm(layer + 1) }
}

pub(super) struct DeviceWeights {
    pub config: ModelConfig,
    pub frequencies: Buffer,
    vectors: Buffer,
    /// Where each is in `vectors`, in floats. A layer's biases are together, and so are its norms of heads.
    vector_starts: HashMap<TensorId, usize>,
    matrices: HashMap<MatrixId, Matrix>,
    _memory: Vec<Buffer>,
}

impl DeviceWeights {
    pub fn load(kernels: &Kernels, source: &dyn Weights, progress: &Progress) -> Result<Self> {
        let config = source.config().clone();
        let mut loader = Loader::new(kernels)?;
        let (mut vectors, mut vector_starts) = (Vec::new(), HashMap::new());
        for id in TensorId::all(&config).filter(|id| !id.is_matrix()) {
            vector_starts.insert(id, vectors.len());
            vectors.extend(source.tensor(id)?.to_f32());
        }
        let vectors = loader.upload_floats(&vectors)?;
        let frequencies = loader.upload_floats(&config.rope.frequencies)?;

        let task = format!("loading the weights onto the {}", kernels.gpu.name);
        let is_narrow = |id| source.blocks(id) == Some((BlockType::Q4_0, 0));
        let formats: Vec<_> =
            MatrixId::all(&config).map(|id| (id, id.format(&config, kernels.variant, &is_narrow))).collect();
        let total = formats.iter().map(|(_, format)| format.weight_bytes() as u64).sum();
        let (mut matrices, mut memory, mut done) = (HashMap::new(), Vec::new(), 0);
        for (id, format) in formats {
            progress.bytes(&task, done, total);
            done += format.weight_bytes() as u64;
            if id.shares_head(&config, kernels.variant) {
                matrices.insert(id, matrices[&MatrixId::Head]);
                continue;
            }
            let (buffer, matrix) =
                if format.fp8 { loader.narrow(source, id, format)? } else { loader.fill(source, id, format)? };
            matrices.insert(id, matrix);
            memory.push(buffer);
        }
        progress.bytes(&task, total, total);
        if loader.merged > 0 {
            let milliseconds = loader.merging.as_secs_f64() * 1e3;
            progress.detail(format!(
                "merged the adapter into {} matrices in {milliseconds:.1} ms on the GPU",
                loader.merged
            ));
        }
        Ok(Self { config, frequencies, vectors, vector_starts, matrices, _memory: memory })
    }

    pub fn matrix(&self, id: MatrixId) -> Matrix {
        self.matrices[&id]
    }

    /// In f32; or 0, if the model has no such tensor.
    pub fn vector(&self, id: TensorId) -> Address {
        self.vector_starts.get(&id).map_or(0, |&start| self.vectors.address + 4 * start as u64)
    }
}

struct Loader<'a> {
    kernels: &'a Kernels,
    staging: Pinned,
    /// For the tensor as the checkpoint has it, and the adapter's A and B; each grows as needed.
    inboxes: [Option<Buffer>; 3],
    merged: usize,
    merging: Duration,
}

impl<'a> Loader<'a> {
    fn new(kernels: &'a Kernels) -> Result<Self> {
        let staging = kernels.gpu.allocate_pinned(STAGING_BYTES / 4)?;
        Ok(Self { kernels, staging, inboxes: Default::default(), merged: 0, merging: Duration::ZERO })
    }

    fn upload_floats(&self, values: &[f32]) -> Result<Buffer> {
        let buffer = self.kernels.gpu.allocate(4 * values.len())?;
        self.kernels.gpu.upload(buffer.address, bytemuck::cast_slice(values))?;
        Ok(buffer)
    }

    fn deliver(&mut self, inbox: usize, bytes: &[u8]) -> Result<Address> {
        const PIECE: usize = 1 << 20;
        let inbox = &mut self.inboxes[inbox];
        inbox.take_if(|buffer| buffer.bytes < bytes.len());
        let address = match inbox {
            Some(buffer) => buffer.address,
            None => inbox.insert(self.kernels.gpu.allocate(bytes.len())?).address,
        };
        for (index, part) in bytes.chunks(STAGING_BYTES).enumerate() {
            let staging = &mut bytemuck::cast_slice_mut(self.staging.as_mut_slice())[..part.len()];
            // One thread cannot fault in a mapped file as fast as the bus takes it.
            staging.par_chunks_mut(PIECE).zip(part.par_chunks(PIECE)).for_each(|(to, from)| to.copy_from_slice(from));
            self.kernels.gpu.upload(address + (index * STAGING_BYTES) as u64, staging)?;
        }
        Ok(address)
    }

    fn allocate(&self, format: Format) -> Result<(Buffer, Matrix)> {
        let buffer = self.kernels.gpu.allocate(format.bytes())?;
        self.kernels.gpu.zero(buffer.address, buffer.bytes)?;
        let matrix = Matrix { format, weights: buffer.address, scales: buffer.address + format.weight_bytes() as u64 };
        Ok((buffer, matrix))
    }

    fn fill(&mut self, source: &dyn Weights, id: MatrixId, format: Format) -> Result<(Buffer, Matrix)> {
        let ((buffer, matrix), mut first_row) = (self.allocate(format)?, 0);
        for tensor in id.tensors(source.config()) {
            self.store(source, tensor, matrix, first_row)?;
            first_row += tensor.shape(source.config()).0;
        }
        Ok((buffer, matrix))
    }

    /// By way of bf16, since the scale is known only once all the tensors are merged.
    fn narrow(&mut self, source: &dyn Weights, id: MatrixId, format: Format) -> Result<(Buffer, Matrix)> {
        let (kernels, (buffer, matrix)) = (self.kernels, self.allocate(format)?);
        let (wide, _) = self.fill(source, id, Format { bits: 16, fp8: false, ..format })?;
        let (largest, vectors) = (self.upload_floats(&[0.0])?, format.weight_bytes() / 8);
        let grid = [Kernel::FindLargest.blocks_for(vectors), 1];
        kernels.launch(Kernel::FindLargest, grid, arguments![largest.address, wide.address, vectors])?;
        let narrowing = arguments![matrix.weights, matrix.scales, largest.address, wide.address, vectors];
        kernels.launch(Kernel::NarrowWeights, grid, narrowing)?;
        Ok((buffer, matrix))
    }

    fn store_blocks(&mut self, blocks: &[u8], weights: Address, scales: Address) -> Result<()> {
        const BLOCK: usize = BlockType::Q4_0.bytes();
        const PIECE: usize = 1 << 14;
        let mut done = 0;
        for part in blocks.chunks(STAGING_BYTES / BLOCK * BLOCK) {
            let count = part.len() / BLOCK;
            let (levels, steps) =
                bytemuck::cast_slice_mut(self.staging.as_mut_slice())[..part.len()].split_at_mut(16 * count);
            let pieces =
                (part.par_chunks(PIECE * BLOCK), levels.par_chunks_mut(PIECE * 16), steps.par_chunks_mut(PIECE * 2));
            pieces.into_par_iter().for_each(|(blocks, levels, steps)| split_q4_0(blocks, levels, steps));
            self.kernels.gpu.upload(weights + 16 * done, levels)?;
            self.kernels.gpu.upload(scales + 2 * done, steps)?;
            done += count as u64;
        }
        Ok(())
    }

    fn store(&mut self, source: &dyn Weights, id: TensorId, matrix: Matrix, first_row: usize) -> Result<()> {
        let (rows, columns) = id.shape(source.config());
        let above = Format { rows: first_row, ..matrix.format };
        let (weights, scales) =
            (matrix.weights + above.weight_bytes() as u64, matrix.scales + above.scale_bytes() as u64);
        let mut tensor = source.tensor(id)?;
        if above.bits == 4 {
            return self.store_blocks(&tensor.bytes, weights, scales);
        }
        if matches!(tensor.dtype, Dtype::Blocks(_)) {
            tensor = Tensor::from_f32(&tensor.to_f32());
        }
        let base = self.deliver(0, &tensor.bytes)?;
        let dtype: usize = match tensor.dtype {
            Dtype::F32 | Dtype::Blocks(_) => 0,
            Dtype::F16 => 1,
            Dtype::Bf16 => 2,
        };
        let (mut a, mut b, mut rank, mut scale) = (0, 0, 0, 0.0);
        if let Some(lora) = source.lora(id)? {
            a = self.deliver(1, bytemuck::cast_slice(&lora.a))?;
            b = self.deliver(2, bytemuck::cast_slice(&lora.b))?;
            (rank, scale) = (lora.rank, lora.scale);
        }
        let started = Instant::now();
        self.kernels.launch(
            Kernel::MergeLora,
            [columns.div_ceil(256), rows.div_ceil(64)],
            arguments![weights, scales, above.bits, base, dtype, rows, columns, a, b, rank, scale],
        )?;
        self.kernels.gpu.synchronize()?;
        if rank > 0 {
            self.merged += 1;
            self.merging += started.elapsed();
        }
        Ok(())
    }
}
