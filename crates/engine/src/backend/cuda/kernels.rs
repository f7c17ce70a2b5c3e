//! The loaded kernels of one card, and how to launch them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use exlong_base::Result;
use exlong_base::digest::Digest;
use exlong_kernels::cuda::BLOCK_TOKENS;

use super::blas::{Blas, Product};
use super::compile::{self, Variant};
use super::driver::{Address, Function, Gpu, Module};

/// What every card from sm_80 on allows a block, less what our kernels declare.
pub(super) const MOST_SHARED_BYTES: usize = 98 << 10;

/// A kernel's dynamic shared memory.
#[derive(Clone, Copy)]
enum Shared {
    None,
    /// Each launch says how much.
    Varying,
    Prefill,
    Decode,
}

impl Shared {
    /// As attention.cu lays them out.
    fn bytes(self, variant: Variant) -> usize {
        let query = 2 * variant.head_dim + if variant.fp8 { 32 } else { 16 };
        let page = BLOCK_TOKENS * (variant.head_dim * variant.cached_bytes() + 16);
        match self {
            Self::None => 0,
            Self::Varying => MOST_SHARED_BYTES,
            Self::Prefill => 128 * query + 8 * page,
            Self::Decode => 16 * query + 8 * (2 + usize::from(variant.fp8)) * page,
        }
    }
}

/// The variants that have a kernel.
type Needed = fn(Variant) -> bool;
const ALWAYS: Needed = |_| true;
const MIXED: Needed = |variant| variant.mixed_layers;
const FP8: Needed = |variant| variant.fp8;
const NOT_FP8: Needed = |variant| !variant.fp8;

macro_rules! kernels {
    ($($kernel:ident = $file:literal, $name:literal, $threads:expr, $shared:ident, $needed:ident;)*) => {
        #[derive(Debug, Clone, Copy)]
        pub(super) enum Kernel { $($kernel),* }

        /// File, name, and threads in a block.
        const TABLE: &[(&str, &str, u32, Shared, Needed)] = &[$(($file, $name, $threads, Shared::$shared, $needed)),*];
    };
}

kernels! {
    MergeLora = "weights.cu", "merge_lora", 256, None, ALWAYS;
    Unpack = "weights.cu", "unpack", 256, None, NOT_FP8;
    FindLargest = "weights.cu", "find_largest", 256, None, FP8;
    NarrowWeights = "weights.cu", "narrow_weights", 256, None, FP8;
    Embed = "rows.cu", "embed", 256, None, ALWAYS;
    AddNorm = "rows.cu", "add_norm", 256, None, ALWAYS;
    RopeStore = "rows.cu", "rope_store", 256, None, ALWAYS;
    Swiglu = "rows.cu", "swiglu", 256, None, NOT_FP8;
    SwigluNarrow = "rows.cu", "swiglu_narrow", 256, Varying, FP8;
    NarrowRows = "rows.cu", "narrow_rows", 256, Varying, FP8;
    GatherRows = "rows.cu", "gather_rows", 256, None, ALWAYS;
    CopyBlocks = "rows.cu", "copy_blocks", 256, None, ALWAYS;
    ProductQkv8 = "product.cu", "product_qkv_8", 256, Varying, ALWAYS;
    ProductQkv16 = "product.cu", "product_qkv_16", 256, Varying, ALWAYS;
    ProductResidual8 = "product.cu", "product_residual_8", 256, Varying, ALWAYS;
    ProductResidual16 = "product.cu", "product_residual_16", 256, Varying, ALWAYS;
    ProductSwiglu8 = "product.cu", "product_swiglu_8", 256, Varying, ALWAYS;
    ProductSwiglu16 = "product.cu", "product_swiglu_16", 256, Varying, ALWAYS;
    ProductLogits8 = "product.cu", "product_logits_8", 256, Varying, ALWAYS;
    ProductLogits16 = "product.cu", "product_logits_16", 256, Varying, ALWAYS;
    ProductStore8 = "product.cu", "product_store_8", 256, Varying, MIXED;
    ProductStore16 = "product.cu", "product_store_16", 256, Varying, MIXED;
    ExpertSwiglu = "product.cu", "expert_swiglu", 256, Varying, MIXED;
    ExpertDown = "product.cu", "expert_down", 256, Varying, MIXED;
    AttendPrefill = "attention.cu", "attend_prefill", 128, Prefill, ALWAYS;
    AttendDecode = "attention.cu", "attend_decode", 128, Decode, ALWAYS;
    JoinSplits = "attention.cu", "join_splits", 128, None, ALWAYS;
    Sample = "sample.cu", "sample", 1024, None, ALWAYS;
    VerifyDrafts = "sample.cu", "verify_drafts", 128, None, ALWAYS;
    ChooseExperts = "experts.cu", "choose_experts", 32, None, MIXED;
    SortChoices = "experts.cu", "sort_choices", 256, None, MIXED;
    ScatterRows = "experts.cu", "scatter_rows", 256, None, MIXED;
    SumExperts = "experts.cu", "sum_experts", 256, None, MIXED;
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
    /// How many the small products aim to fill.
    pub multiprocessors: usize,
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
        let mut functions = HashMap::new();
        for (module, (source, bits)) in modules.iter().zip(variant.modules()) {
            for (kernel, &(file, name, threads, shared, needed)) in TABLE.iter().enumerate() {
                if file == source.name && needed(variant) {
                    functions.insert((kernel, bits), module.function(name, threads, shared.bytes(variant))?);
                }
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
            multiprocessors: gpu.multiprocessors,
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

    /// Whether a kernel may start before the one ahead of it ends.
    pub fn overlap(&self) -> bool {
        self.gpu.can_overlap_kernels() && !self.plain
    }

    /// An empty grid launches nothing.
    pub fn launch(&self, kernel: Kernel, grid: [usize; 2], arguments: &[u64]) -> Result<()> {
        self.launch_with(self.variant.bits, TABLE[kernel as usize].3.bytes(self.variant), kernel, grid, arguments)
    }

    /// For weights of so many bits, and with so much shared memory.
    pub fn launch_with(
        &self,
        bits: usize,
        shared_bytes: usize,
        kernel: Kernel,
        grid: [usize; 2],
        arguments: &[u64],
    ) -> Result<()> {
        if grid.contains(&0) {
            return Ok(());
        }
        self.record(TABLE[kernel as usize].1);
        self.gpu.launch(&self.functions[&(kernel as usize, bits)], grid, shared_bytes, arguments, self.overlap())
    }

    pub fn large_product(&self, product: Product) -> Result<()> {
        let Some(blas) = &self.blas else { return super::check::product_on_host(&self.gpu, product) };
        self.record("cuBLAS");
        blas.product(product)
    }
}
