//! The loaded kernels of one card, and how to launch them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use exlong_base::Result;
use exlong_base::digest::Digest;
use exlong_kernels::cuda::BLOCK_TOKENS;

use super::blas::{Blas, Output};
use super::compile::{self, Variant};
use super::driver::{Address, Function, Gpu, Module};

/// `DEPTH` in product.cu.
const RING_DEPTH: usize = 4;

#[derive(Clone, Copy)]
enum Shared {
    None,
    /// The ring of weights in product.cu.
    Ring,
    /// Padded pages of the KV cache.
    Pages(usize),
}

macro_rules! kernels {
    ($($kernel:ident = $file:literal, $name:literal, $threads:expr, $shared:expr;)*) => {
        #[derive(Debug, Clone, Copy)]
        pub(super) enum Kernel { $($kernel),* }

        /// File, name, threads in a block, and dynamic shared memory.
        const TABLE: &[(&str, &str, u32, Shared)] = &[$(($file, $name, $threads, $shared)),*];
    };
}

kernels! {
    MergeLora = "weights.cu", "merge_lora", 256, Shared::None;
    Unpack = "weights.cu", "unpack", 256, Shared::None;
    Embed = "rows.cu", "embed", 256, Shared::None;
    AddNorm = "rows.cu", "add_norm", 256, Shared::None;
    RopeStore = "rows.cu", "rope_store", 256, Shared::None;
    Swiglu = "rows.cu", "swiglu", 256, Shared::None;
    GatherRows = "rows.cu", "gather_rows", 256, Shared::None;
    CopyBlocks = "rows.cu", "copy_blocks", 256, Shared::None;
    ProductQkv8 = "product.cu", "product_qkv_8", 256, Shared::Ring;
    ProductQkv16 = "product.cu", "product_qkv_16", 256, Shared::Ring;
    ProductResidual8 = "product.cu", "product_residual_8", 256, Shared::Ring;
    ProductResidual16 = "product.cu", "product_residual_16", 256, Shared::Ring;
    ProductSwiglu8 = "product.cu", "product_swiglu_8", 256, Shared::Ring;
    ProductSwiglu16 = "product.cu", "product_swiglu_16", 256, Shared::Ring;
    ProductLogits8 = "product.cu", "product_logits_8", 256, Shared::Ring;
    ProductLogits16 = "product.cu", "product_logits_16", 256, Shared::Ring;
    AttendPrefill = "attention.cu", "attend_prefill", 128, Shared::Pages(16);
    AttendDecode = "attention.cu", "attend_decode", 128, Shared::Pages(17);
    JoinSplits = "attention.cu", "join_splits", 128, Shared::None;
    Sample = "sample.cu", "sample", 1024, Shared::None;
    VerifyDrafts = "sample.cu", "verify_drafts", 128, Shared::None;
    // From here on, only for mixed layers.
    ProductStore8 = "product.cu", "product_store_8", 256, Shared::Ring;
    ProductStore16 = "product.cu", "product_store_16", 256, Shared::Ring;
    ExpertSwiglu = "product.cu", "expert_swiglu", 256, Shared::Ring;
    ExpertDown = "product.cu", "expert_down", 256, Shared::Ring;
    ChooseExperts = "experts.cu", "choose_experts", 32, Shared::None;
    SortChoices = "experts.cu", "sort_choices", 256, Shared::None;
    ScatterRows = "experts.cu", "scatter_rows", 256, Shared::None;
    SumExperts = "experts.cu", "sum_experts", 256, Shared::None;
}

impl Kernel {
    /// The blocks that give each of `items` a thread.
    pub fn blocks_for(self, items: usize) -> usize {
        items.div_ceil(TABLE[self as usize].2 as usize)
    }
}

/// A kernel's argument, as the low bytes of a word.
pub(super) trait Argument {
    fn word(self) -> u64;
}

impl Argument for Address {
    fn word(self) -> u64 {
        self
    }
}

impl Argument for usize {
    fn word(self) -> u64 {
        self as u64
    }
}

impl Argument for f32 {
    fn word(self) -> u64 {
        self.to_bits().into()
    }
}

macro_rules! arguments {
    ($($value:expr),* $(,)?) => { &[$($crate::backend::cuda::kernels::Argument::word($value)),*] };
}
pub(super) use arguments;

pub(super) struct Kernels {
    pub gpu: Arc<Gpu>,
    pub variant: Variant,
    /// Leaves out the fused products, graphs and overlapping launches: what is left when those fail their check.
    pub plain: bool,
    /// Changes with anything that could change what the kernels compute.
    pub identity: String,
    /// While it is `Some`, the name of everything that is launched.
    pub trace: RefCell<Option<Vec<&'static str>>>,
    /// Without it, which only a check can do, large products are made on the host.
    pub blas: Option<Blas>,
    /// By kernel and the bits of its weights.
    functions: HashMap<(usize, usize), Function>,
    _modules: Vec<Module>,
}

impl Kernels {
    pub fn load(gpu: &Arc<Gpu>, blas: Option<Blas>, variant: Variant) -> Result<Self> {
        let cubins = compile::cubins(variant, gpu.capability, gpu.driver_version)?;
        let modules = cubins.iter().map(|cubin| gpu.load_module(cubin)).collect::<Result<Vec<_>>>()?;
        let table = if variant.mixed_layers { TABLE } else { &TABLE[..Kernel::ProductStore8 as usize] };
        let mut functions = HashMap::new();
        for (module, (source, bits)) in modules.iter().zip(variant.modules()) {
            for (kernel, &(_, name, threads, shared)) in
                table.iter().enumerate().filter(|(_, row)| row.0 == source.name)
            {
                let shared_bytes = match shared {
                    Shared::None => 0,
                    Shared::Ring => RING_DEPTH * 32 * threads as usize,
                    Shared::Pages(pages) => pages * BLOCK_TOKENS * (variant.head_dim + 8) * 2,
                };
                functions.insert((kernel, bits), module.function(name, threads, shared_bytes as u32)?);
            }
        }
        let setting = [
            env!("CARGO_PKG_VERSION"),
            &gpu.name,
            &format!("{:?}", (gpu.ordinal, gpu.driver_version, blas.as_ref().map(|blas| blas.version))),
        ]
        .join("\n");
        let identity = Digest::of_parts(cubins.iter().map(Vec::as_slice).chain([setting.as_bytes()])).hex();
        Ok(Self {
            gpu: gpu.clone(),
            variant,
            plain: false,
            identity,
            trace: None.into(),
            blas,
            functions,
            _modules: modules,
        })
    }

    fn record(&self, name: &'static str) {
        if let Some(trace) = self.trace.borrow_mut().as_mut() {
            trace.push(name);
        }
    }

    /// An empty grid launches nothing.
    pub fn launch(&self, kernel: Kernel, grid: [usize; 2], arguments: &[u64]) -> Result<()> {
        self.launch_at(self.variant.bits, kernel, grid, arguments)
    }

    /// For a product whose weights have so many bits.
    pub fn launch_at(&self, bits: usize, kernel: Kernel, grid: [usize; 2], arguments: &[u64]) -> Result<()> {
        if grid.contains(&0) {
            return Ok(());
        }
        self.record(TABLE[kernel as usize].1);
        let overlap = self.gpu.can_overlap_kernels() && !self.plain;
        self.gpu.launch(&self.functions[&(kernel as usize, bits)], grid, arguments, overlap)
    }

    /// See `Blas::product`.
    pub fn large_product(&self, output: Output, input: Address, weights: Address, shape: [usize; 3]) -> Result<()> {
        let Some(blas) = &self.blas else {
            return super::check::product_on_host(&self.gpu, output, input, weights, shape);
        };
        self.record("cuBLAS");
        blas.product(output, input, weights, shape)
    }
}
