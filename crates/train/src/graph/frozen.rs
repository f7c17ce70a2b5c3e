//! A product with a frozen matrix. candle's own would also work out the matrix's gradient, only to drop it.

use candle_core::backend::BackendStorage;
use candle_core::{CpuStorage, CudaStorage, CustomOp2, Layout, Result, Shape, Tensor};

/// `[outputs, inputs]`
#[derive(Clone)]
pub(super) struct Frozen(pub Tensor);

impl Frozen {
    /// The product is made outside the graph, and then joined to `x` by an operation that only passes it on.
    pub fn apply(&self, x: &Tensor) -> Result<Tensor> {
        x.detach().matmul(&self.0.t()?)?.apply_op2(x, self.clone())
    }
}

impl CustomOp2 for Frozen {
    fn name(&self) -> &'static str {
        "frozen-product"
    }

    fn cpu_fwd(&self, y: &CpuStorage, layout: &Layout, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        Ok((y.try_clone(layout)?, layout.shape().clone()))
    }

    fn cuda_fwd(&self, y: &CudaStorage, layout: &Layout, _: &CudaStorage, _: &Layout) -> Result<(CudaStorage, Shape)> {
        Ok((y.try_clone(layout)?, layout.shape().clone()))
    }

    fn bwd(&self, _: &Tensor, _: &Tensor, _: &Tensor, dy: &Tensor) -> Result<(Option<Tensor>, Option<Tensor>)> {
        Ok((None, Some(dy.contiguous()?.matmul(&self.0)?)))
    }
}
