//! The large products, by cuBLAS.

use std::ptr::{from_ref, null_mut};
use std::sync::Arc;

use cudarc::cublas::sys;
use cudarc::cublas::sys::cublasOperation_t::*;
use cudarc::cublas::sys::cudaDataType::*;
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

    /// `output[rows, width] = input[rows, columns] * weights[width, columns]ᵀ`, row-major, summed in f32.
    pub fn product(
        &self,
        output: Output,
        input: Address,
        weights: Address,
        [rows, width, columns]: [usize; 3],
    ) -> Result<()> {
        let (output, output_type) = match output {
            Output::Bf16(address) => (address, CUDA_R_16BF),
            Output::F32(address) => (address, CUDA_R_32F),
        };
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
}

impl Drop for Blas {
    fn drop(&mut self) {
        self.gpu.release(|| call!(self.library, cublasDestroy_v2(self.handle.0)));
    }
}
