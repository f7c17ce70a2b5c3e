//! The CUDA driver calls that we use, behind owning types. All work on a card goes through one stream.
//!
//! Device addresses are plain numbers here. A wrong one faults on the card and comes back as an
//! error; it cannot touch host memory, since no kernel is ever given a host address.

use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::{self, CUresult};
use exlong_base::{Error, Result};

use super::libraries;

pub(super) type Address = u64;

/// No kernel has more parameters.
const MOST_ARGUMENTS: usize = 16;

fn check(call: &str, status: CUresult) -> Result<()> {
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(Error::environment("the GPU ran out of memory")
            .with_hint("stop other programs on the card, or pass --precision q8 or q4")),
        CUresult::CUDA_ERROR_NO_DEVICE => Err(no_card()),
        // As a number, since a newer driver may give a code that cudarc has no name for.
        _ => Err(Error::environment(format!("the CUDA driver's {call} failed with code {}", status as u32))
            .with_hint("check the card with nvidia-smi")),
    }
}

fn no_card() -> Error {
    Error::environment("no NVIDIA GPU was found").with_hint("check nvidia-smi and CUDA_VISIBLE_DEVICES")
}

/// Calls the driver. Each use passes only live handles, and pointers to memory that outlasts its use.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        // SAFETY: as the macro's description says; and a `Gpu` exists only if the library is present.
        check(stringify!($name), unsafe { sys::$name($($argument),*) })
    };
}

/// How many cards there are: at least one.
pub fn count_cards() -> Result<usize> {
    libraries::driver_version()?;
    call!(cuInit(0))?;
    let mut count = 0;
    call!(cuDeviceGetCount(&mut count))?;
    if count == 0 { Err(no_card()) } else { Ok(count as usize) }
}

pub(super) struct Gpu {
    pub ordinal: usize,
    pub name: String,
    /// 10 × major + minor.
    pub capability: i32,
    pub multiprocessors: usize,
    pub driver_version: i32,
    /// It has no memory of its own, as in a Jetson or a DGX Spark.
    pub shares_host_memory: bool,
    device: sys::CUdevice,
    context: sys::CUcontext,
    stream: sys::CUstream,
}

/// A handle of the driver or of cuBLAS.
#[derive(Clone, Copy)]
pub(super) struct Handle<T>(pub *mut T);

// SAFETY: such handles may be used from any thread on which their context is current (`Gpu::bind`).
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as for `Handle`.
unsafe impl Send for Gpu {}
// SAFETY: the driver's API is thread-safe.
unsafe impl Sync for Gpu {}

impl Gpu {
    pub fn open(ordinal: usize) -> Result<Arc<Self>> {
        let count = count_cards()?;
        if ordinal >= count {
            return Err(Error::environment(format!("there is no GPU number {ordinal}"))
                .with_hint(format!("choose from cuda:0 to cuda:{}", count - 1)));
        }
        let mut device = 0;
        call!(cuDeviceGet(&mut device, ordinal as i32))?;
        let attribute = |attribute| {
            let mut value = 0;
            call!(cuDeviceGetAttribute(&mut value, attribute, device)).map(|()| value)
        };
        let mut name = [0u8; 256];
        call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        if major < 8 {
            return Err(Error::environment(format!(
                "the {name} has compute capability {major}.{minor}, and 8.0 is needed"
            ))
            .with_hint("use an Ampere card (RTX 30, A100) or a later one"));
        }
        let multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize;
        let shares_host_memory = attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0;
        let driver_version = libraries::driver_version()?;
        let mut context = null_mut();
        call!(cuDevicePrimaryCtxRetain(&mut context, device))?;
        let capability = 10 * major + minor;
        let mut gpu = Self {
            ordinal,
            name,
            capability,
            multiprocessors,
            driver_version,
            shares_host_memory,
            device,
            context,
            stream: null_mut(),
        };
        gpu.bind()?;
        call!(cuStreamCreate(&mut gpu.stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
        Ok(Arc::new(gpu))
    }

    /// Makes this card the calling thread's. Every way into the back end starts with it.
    pub fn bind(&self) -> Result<()> {
        call!(cuCtxSetCurrent(self.context))
    }

    pub fn stream(&self) -> *mut c_void {
        self.stream.cast()
    }

    /// Whether a kernel may start before the one ahead of it ends. Graphs keep this from CUDA 12.3 on.
    pub fn can_overlap_kernels(&self) -> bool {
        self.capability >= 90 && self.driver_version >= 12_030
    }

    pub fn free_bytes(&self) -> Result<usize> {
        let (mut free, mut total) = (0, 0);
        call!(cuMemGetInfo_v2(&mut free, &mut total)).map(|()| free)
    }

    pub fn synchronize(&self) -> Result<()> {
        call!(cuStreamSynchronize(self.stream))
    }

    pub fn allocate(self: &Arc<Self>, bytes: usize) -> Result<Buffer> {
        let mut address = 0;
        if bytes > 0 {
            call!(cuMemAlloc_v2(&mut address, bytes))?;
        }
        Ok(Buffer { address, bytes, gpu: self.clone() })
    }

    pub fn allocate_pinned(self: &Arc<Self>, words: usize) -> Result<Pinned> {
        let mut memory = null_mut();
        call!(cuMemHostAlloc(&mut memory, 4 * words, 0))?;
        // SAFETY: the driver has just given us this many bytes.
        unsafe { memory.cast::<u32>().write_bytes(0, words) };
        Ok(Pinned { memory: Handle(memory.cast()), words, gpu: self.clone() })
    }

    pub fn zero(&self, at: Address, bytes: usize) -> Result<()> {
        call!(cuMemsetD8Async(at, 0, bytes, self.stream))
    }

    /// Copies, and waits for it.
    pub fn upload(&self, to: Address, from: &[u8]) -> Result<()> {
        call!(cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), from.len(), self.stream))?;
        self.synchronize()
    }

    /// Copies, once all earlier work is done.
    pub fn download(&self, from: Address, to: &mut [u8]) -> Result<()> {
        if !to.is_empty() {
            call!(cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from, to.len(), self.stream))?;
        }
        self.synchronize()
    }

    pub fn load_module(self: &Arc<Self>, cubin: &[u8]) -> Result<Module> {
        let mut module = null_mut();
        call!(cuModuleLoadData(&mut module, cubin.as_ptr().cast()))?;
        Ok(Module { module: Handle(module), gpu: self.clone() })
    }

    /// Each argument is in the low bytes of its word. `function`'s module must still be loaded.
    pub fn launch(
        &self,
        function: &Function,
        grid: [usize; 2],
        shared_bytes: usize,
        arguments: &[u64],
        overlap: bool,
    ) -> Result<()> {
        let mut values = [0; MOST_ARGUMENTS];
        values[..arguments.len()].copy_from_slice(arguments);
        let mut pointers = values.each_mut().map(|value| std::ptr::from_mut(value).cast::<c_void>());
        let mut early_start = sys::CUlaunchAttribute {
            id: sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            pad: [0; 4],
            value: sys::CUlaunchAttributeValue { programmaticStreamSerializationAllowed: 1 },
        };
        let config = sys::CUlaunchConfig {
            gridDimX: grid[0] as u32,
            gridDimY: grid[1] as u32,
            gridDimZ: 1,
            blockDimX: function.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: shared_bytes as u32,
            hStream: self.stream,
            attrs: &mut early_start,
            numAttrs: overlap.into(),
        };
        call!(cuLaunchKernelEx(&config, function.function.0, pointers.as_mut_ptr(), null_mut()))
    }

    /// Records the launches that `enqueue` makes, without running them.
    pub fn capture(self: &Arc<Self>, enqueue: impl FnOnce() -> Result<()>) -> Result<Graph> {
        call!(cuStreamBeginCapture_v2(self.stream, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))?;
        let enqueued = enqueue();
        let (mut recorded, mut graph) = (null_mut(), null_mut());
        call!(cuStreamEndCapture(self.stream, &mut recorded))?;
        let made = enqueued.and_then(|()| call!(cuGraphInstantiateWithFlags(&mut graph, recorded, 0)));
        call!(cuGraphDestroy(recorded))?;
        made.map(|()| Graph { graph: Handle(graph), gpu: self.clone() })
    }

    /// Frees something once the card has finished with it. There is nobody to tell of a failure.
    pub fn release(&self, free: impl FnOnce() -> Result<()>) {
        let _ = self.bind().and_then(|()| self.synchronize());
        let _ = free();
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if !self.stream.is_null() {
            self.release(|| call!(cuStreamDestroy_v2(self.stream)));
        }
        let _ = call!(cuDevicePrimaryCtxRelease_v2(self.device));
    }
}

/// Device memory. An empty buffer has address 0.
pub(super) struct Buffer {
    pub address: Address,
    pub bytes: usize,
    gpu: Arc<Gpu>,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.gpu.release(|| call!(cuMemFree_v2(self.address)));
        }
    }
}

/// Host memory that the card reads and writes directly.
pub(super) struct Pinned {
    memory: Handle<u32>,
    pub words: usize,
    gpu: Arc<Gpu>,
}

impl Pinned {
    pub fn as_mut_slice(&mut self) -> &mut [u32] {
        // SAFETY: the memory is ours, initialised and page-aligned. The card writes to it only
        // inside `Gpu::download`, which holds this borrow until the copy is done.
        unsafe { std::slice::from_raw_parts_mut(self.memory.0, self.words) }
    }

    /// Starts a copy of `words` to the card, and does not wait. Synchronize before the next one.
    pub fn send(&mut self, to: Address, words: &[u32]) -> Result<()> {
        self.as_mut_slice()[..words.len()].copy_from_slice(words);
        call!(cuMemcpyHtoDAsync_v2(to, self.memory.0.cast(), 4 * words.len(), self.gpu.stream))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.gpu.release(|| call!(cuMemFreeHost(self.memory.0.cast())));
    }
}

pub(super) struct Module {
    module: Handle<sys::CUmod_st>,
    gpu: Arc<Gpu>,
}

pub(super) struct Function {
    function: Handle<sys::CUfunc_st>,
    threads: u32,
}

impl Module {
    pub fn function(&self, name: &str, threads: u32, most_shared_bytes: usize) -> Result<Function> {
        let name = CString::new(name).expect("a kernel's name has no NUL");
        let mut function = null_mut();
        call!(cuModuleGetFunction(&mut function, self.module.0, name.as_ptr()))?;
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        call!(cuFuncSetAttribute(function, limit, most_shared_bytes as i32))?;
        // Kernels can share a multiprocessor only if they split its memory alike.
        let split = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
        call!(cuFuncSetAttribute(function, split, 100))?;
        Ok(Function { function: Handle(function), threads })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        self.gpu.release(|| call!(cuModuleUnload(self.module.0)));
    }
}

pub(super) struct Graph {
    graph: Handle<sys::CUgraphExec_st>,
    gpu: Arc<Gpu>,
}

impl Graph {
    pub fn launch(&self) -> Result<()> {
        call!(cuGraphLaunch(self.graph.0, self.gpu.stream))
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        self.gpu.release(|| call!(cuGraphExecDestroy(self.graph.0)));
    }
}
