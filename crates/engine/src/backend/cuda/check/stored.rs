//! Reads the weights back from the card, which checks the merge and gives the other checks their inputs.

use std::borrow::Cow;
use std::collections::HashMap;

use exlong_base::Result;
use exlong_kernels::cuda::reference::{merge, product, unpack, widen_bf16, widen_fp8, worst_error};
use half::bf16;

use super::{FP8_TOLERANCE, Findings};
use crate::backend::cuda::blas::{Output, Product};
use crate::backend::cuda::driver::{Address, Gpu};
use crate::backend::cuda::forward::DeviceModel;
use crate::backend::cuda::kernels::{Kernel, Kernels, arguments};
use crate::backend::cuda::weights::{Matrix, MatrixId};
use crate::model::config::ModelConfig;
use crate::model::weights::{Bytes, Dtype, Lora, Tensor, TensorId, Weights};

pub(super) fn read<T: bytemuck::Pod>(gpu: &Gpu, from: Address, count: usize) -> Result<Vec<T>> {
    let mut values = vec![T::zeroed(); count];
    gpu.download(from, bytemuck::cast_slice_mut(&mut values))?;
    Ok(values)
}

pub(super) fn read_bf16(gpu: &Gpu, from: Address, count: usize) -> Result<Vec<f32>> {
    Ok(widen_bf16(&read(gpu, from, 2 * count)?))
}

/// `scales` has an f32 for each run of `width` numbers.
pub(super) fn read_fp8(gpu: &Gpu, from: Address, scales: Address, [runs, width]: [usize; 2]) -> Result<Vec<f32>> {
    let mut values = widen_fp8(&read(gpu, from, runs * width)?);
    for (run, scale) in values.chunks_mut(width).zip(read::<f32>(gpu, scales, runs)?) {
        run.iter_mut().for_each(|value| *value *= scale);
    }
    Ok(values)
}

pub(in crate::backend::cuda) fn product_on_host(gpu: &Gpu, asked: Product) -> Result<()> {
    let Product { output, input, weights, fp8_scale, rows, width, columns } = asked;
    let (input, weights) = match fp8_scale {
        Some(scale) => {
            (widen_fp8(&read(gpu, input, rows * columns)?), read_fp8(gpu, weights, scale, [1, width * columns])?)
        }
        None => (read_bf16(gpu, input, rows * columns)?, read_bf16(gpu, weights, width * columns)?),
    };
    let sums = product(&input, &weights, columns);
    match output {
        Output::F32(to) => gpu.upload(to, bytemuck::cast_slice(&sums)),
        Output::Bf16(to) => gpu.upload(to, bytemuck::cast_slice(&Vec::from_iter(sums.into_iter().map(bf16::from_f32)))),
    }
}

/// The numbers that the card computes with, so that quantising counts against the merge alone.
pub(super) struct StoredWeights {
    config: ModelConfig,
    pub matrices: HashMap<MatrixId, Vec<f32>>,
    pub tensors: HashMap<TensorId, Vec<f32>>,
}

impl StoredWeights {
    pub fn read(kernels: &Kernels, model: &DeviceModel, source: &dyn Weights, findings: &mut Findings) -> Result<Self> {
        let (gpu, config) = (&kernels.gpu, source.config());
        let mut stored = Self { config: config.clone(), matrices: HashMap::new(), tensors: HashMap::new() };
        for id in TensorId::all(config).filter(|id| !id.is_matrix()) {
            stored.tensors.insert(id, source.tensor(id)?.to_f32());
        }
        for id in MatrixId::all(config) {
            let Matrix { format, weights, scales } = model.weights.matrix(id);
            let matrix = if format.fp8 {
                read_fp8(gpu, weights, scales, [1, format.weight_bytes()])?
            } else {
                let steps = read_bf16(gpu, scales, format.scale_bytes() / 2)?;
                unpack(&read(gpu, weights, format.weight_bytes())?, &steps, format.bits)
            };
            let (name, tolerance) = match format.bits {
                8 if format.fp8 => ("find_largest + narrow_weights", FP8_TOLERANCE),
                16 => ("merge_lora to 16 bits", 0.003),
                8 => ("merge_lora to 8 bits", 0.0094),
                _ => ("the upload of 4 bits", 0.0),
            };
            let mut rest = &matrix[..];
            for tensor in id.tensors(config) {
                let mut expected = source.tensor(tensor)?.to_f32();
                if let Some(Lora { a, b, rank, scale }) = source.lora(tensor)? {
                    expected = merge(&expected, &a, &b, rank, scale);
                }
                let actual = rest.split_off(..expected.len()).expect("a matrix holds all its tensors");
                let error = worst_error(actual, &expected, 4 * format.columns);
                findings.add(name, error, tolerance);
                stored.tensors.insert(tensor, actual.to_vec());
            }
            if format.has_groups() && !id.holds_experts(config) && !findings.failed() {
                let (unpacked, vectors) = (model.scratch.unpacked.address, format.weight_bytes() / 16);
                let grid = [Kernel::Unpack.blocks_for(vectors), 1];
                kernels.launch(Kernel::Unpack, grid, arguments![unpacked, weights, scales, format.bits, vectors])?;
                let error = worst_error(&read_bf16(gpu, unpacked, matrix.len())?, &matrix, format.columns);
                findings.add("unpack", error, 0.004);
            }
            stored.matrices.insert(id, matrix);
        }
        Ok(stored)
    }
}

impl Weights for StoredWeights {
    fn config(&self) -> &ModelConfig {
        &self.config
    }

    fn tensor(&self, id: TensorId) -> Result<Tensor<'_>> {
        Ok(Tensor { dtype: Dtype::F32, bytes: Bytes::Memory(Cow::Borrowed(bytemuck::cast_slice(&self.tensors[&id]))) })
    }

    fn lora(&self, _: TensorId) -> Result<Option<Lora>> {
        Ok(None)
    }

    fn fingerprint(&self) -> Option<String> {
        None
    }
}
