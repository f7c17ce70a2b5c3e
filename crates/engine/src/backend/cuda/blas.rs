//! The large products, by cuBLAS.

use std::ffi::c_void;
use std::ptr::{from_ref, null, null_mut};
use std::sync::Arc;

use cudarc::cublas::sys;
use cudarc::cublas::sys::cublasOperation_t::*;
use cudarc::cublas::sys::cudaDataType::*;
use cudarc::cublaslt::sys::cublasLtMatmulDescAttributes_t::*;
use exlong_base::{Error, Result};

use super::driver::{Address, Buffer, Gpu, Handle};
use super::libraries::{self, Cublas};

/// What NVIDIA recommends for Hopper. With a workspace of ours, cuBLAS allocates nothing inside a graph.
const WORKSPACE_BYTES: usize = 32 << 20;

/// Calls cuBLAS. Each use passes only a live handle, device addresses and pointers to locals.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr),*)) => {
        // SAFETY: as the macro's description says.
        match unsafe { ($library.$name)($($argument),*) } {
            0 => Ok(()),
            status => Err(Error::environment(format!("{} failed with code {status}", stringify!($name)))
                .with_hint("check with nvidia-smi that the card has memory to spare, and that cuBLAS is recent enough for it")),
        }
    };
}

#[derive(Clone, Copy)]
pub(super) enum Output {
    Bf16(Address),
    F32(Address),
}

/// `output[rows, width] = input[rows, columns] * weights[width, columns]ᵀ`, row-major.
#[derive(Clone, Copy)]
pub(super) struct Product {
    pub output: Output,
    pub input: Address,
    pub weights: Address,
    /// With it, both sides are fp8, and the result is multiplied by the f32 here. Without it they are bf16.
    pub fp8_scale: Option<Address>,
    pub rows: usize,
    pub width: usize,
    pub columns: usize,
}

/// One of cuBLASLt's, with the function that frees it.
struct Descriptor(*mut c_void, unsafe extern "C" fn(*mut c_void) -> u32);

impl Drop for Descriptor {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: cuBLASLt made the descriptor, and nothing else frees it.
            unsafe { self.1(self.0) };
        }
    }
}

pub(super) struct Blas {
    pub version: i32,
    library: &'static Cublas,
    handle: Handle<sys::cublasContext>,
    workspace: Buffer,
    gpu: Arc<Gpu>,
}

impl Blas {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let (library, version) = libraries::load_cublas(gpu.driver_version, gpu.capability)?;
        let workspace = gpu.allocate(WORKSPACE_BYTES)?;
        let mut handle = null_mut();
        call!(library, cublasCreate_v2(&mut handle))?;
        let blas = Self { version, library, handle: Handle(handle), workspace, gpu: gpu.clone() };
        // Setting the stream resets the workspace, so it comes first.
        call!(library, cublasSetStream_v2(handle, gpu.stream().cast()))?;
        call!(library, cublasSetWorkspace_v2(handle, blas.workspace.address as *mut _, blas.workspace.bytes))?;
        call!(library, cublasSetMathMode(handle, sys::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION))?;
        Ok(blas)
    }

    pub fn product(&self, product: Product) -> Result<()> {
        let Product { input, weights, rows, width, columns, .. } = product;
        let (output, output_type) = match product.output {
            Output::Bf16(address) => (address, CUDA_R_16BF),
            Output::F32(address) => (address, CUDA_R_32F),
        };
        if let Some(scale) = product.fp8_scale {
            return self.fp8_product(product, output, output_type, scale);
        }
        let (rows, width, columns) = (rows as i32, width as i32, columns as i32);
        let (one, zero) = (1.0f32, 0.0f32);
        // cuBLAS is column-major, so it computes the transpose: weights * inputᵀ.
        call!(
            self.library,
            cublasGemmEx(
                self.handle.0,
                CUBLAS_OP_T,
                CUBLAS_OP_N,
                width,
                rows,
                columns,
                from_ref(&one).cast(),
                weights as *const _,
                CUDA_R_16BF,
                columns,
                input as *const _,
                CUDA_R_16BF,
                columns,
                from_ref(&zero).cast(),
                output as *mut _,
                output_type,
                width,
                sys::cublasComputeType_t::CUBLAS_COMPUTE_32F,
                sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT
            )
        )
    }

    /// Only cuBLASLt takes fp8. A handle of cuBLAS serves as one of its own.
    fn fp8_product(
        &self,
        product: Product,
        output: Address,
        output_type: sys::cudaDataType,
        scale: Address,
    ) -> Result<()> {
        let (library, Product { input, weights, rows, width, columns, .. }) = (self.library, product);
        let mut operation = Descriptor(null_mut(), library.cublasLtMatmulDescDestroy);
        call!(
            library,
            cublasLtMatmulDescCreate(&mut operation.0, sys::cublasComputeType_t::CUBLAS_COMPUTE_32F, CUDA_R_32F)
        )?;
        for (attribute, value) in [
            (CUBLASLT_MATMUL_DESC_TRANSA, &(CUBLAS_OP_T as i32).to_ne_bytes()[..]),
            (CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, &scale.to_ne_bytes()),
            // Sums of fewer bits, which lose far less than rounding to fp8 does.
            (CUBLASLT_MATMUL_DESC_FAST_ACCUM, &[1]),
        ] {
            call!(library, cublasLtMatmulDescSetAttribute(operation.0, attribute, value.as_ptr().cast(), value.len()))?;
        }
        let layout = |kind, length: usize, count: usize| {
            let mut layout = Descriptor(null_mut(), library.cublasLtMatrixLayoutDestroy);
            call!(library, cublasLtMatrixLayoutCreate(&mut layout.0, kind, length as u64, count as u64, length as i64))
                .map(|()| layout)
        };
        let (a, b) = (layout(CUDA_R_8F_E4M3, columns, width)?, layout(CUDA_R_8F_E4M3, columns, rows)?);
        let result = layout(output_type, width, rows)?;
        let Buffer { address: workspace, bytes, .. } = self.workspace;
        call!(
            library,
            cublasLtMatmul(
                self.handle.0,
                operation.0,
                &1.0,
                weights,
                a.0,
                input,
                b.0,
                &0.0,
                output,
                result.0,
                output,
                result.0,
                null(),
                workspace,
                bytes,
                self.gpu.stream()
            )
        )
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        self.gpu.release(|| call!(self.library, cublasDestroy_v2(self.handle.0)));
    }
}
