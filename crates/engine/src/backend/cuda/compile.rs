//! Compiles the kernels with NVRTC, for one card and one kind of model, and caches the result.

use std::ffi::{CString, c_char};
use std::ptr::null_mut;

use cudarc::nvrtc::sys::nvrtcProgram;
use exlong_base::digest::Digest;
use exlong_base::{Error, Result, caches, storage};
use exlong_kernels::cuda::{HEADERS, MODULES, Source};

use super::libraries::{self, Nvrtc};
use super::plan::SPLIT_QUERIES;
use crate::Precision;
use crate::model::config::ModelConfig;

const FIRST_WITH_FP8: i32 = 89;

/// All that the compiled code depends on. Widths are arguments, so that the self-check's tiny model
/// runs the very code that the real model will.
#[derive(Debug, Clone, Copy)]
pub struct Variant {
    pub head_dim: usize,
    /// Query heads for each KV head.
    pub group: usize,
    /// The fewest bits for a weight: 16, 8 or 4. With 4, some matrices have 8.
    pub bits: usize,
    /// The 8 bits are floats, and so is the KV cache. The head keeps 16.
    pub fp8: bool,
    /// With the code for biases, norms of heads, windows and experts, for which a Llama should not pay.
    pub mixed_layers: bool,
}

impl Variant {
    pub fn new(head_dim: usize, group: usize, precision: Precision) -> Result<Self> {
        let bits = match precision {
            Precision::Auto | Precision::Stored | Precision::Bf16 => 16,
            Precision::Q8 | Precision::Fp8 => 8,
            Precision::Q4 => 4,
            Precision::F32 => {
                return Err(
                    Error::input("the GPU does not run f32 weights").with_hint("pass --precision bf16, fp8, q8 or q4")
                );
            }
        };
        if ![64, 128].contains(&head_dim) || !(1..=SPLIT_QUERIES).contains(&group) {
            return Err(Error::environment(format!(
                "the GPU kernels need heads of size 64 or 128, at most {SPLIT_QUERIES} for each KV head; \
                 these have size {head_dim}, with {group} for each"
            )));
        }
        Ok(Self { head_dim, group, bits, fp8: precision == Precision::Fp8, mixed_layers: false })
    }

    pub(super) fn of(config: &ModelConfig, precision: Precision) -> Result<Self> {
        let plain = Self::new(config.head_dim, config.heads / config.kv_heads, precision)?;
        Ok(Self { mixed_layers: !config.has_llama_layers(), ..plain })
    }

    /// With the bits that each is compiled for. Products come twice where matrices have two widths.
    pub(super) fn modules(self) -> Vec<(&'static Source, usize)> {
        let own = MODULES[..MODULES.len() - usize::from(!self.mixed_layers)].iter().map(|source| (source, self.bits));
        let wider = MODULES.iter().filter(|source| (self.bits < 8 || self.fp8) && source.macros.contains(&"BITS"));
        own.chain(wider.map(|source| (source, 2 * self.bits))).collect()
    }

    /// Of one number in the KV cache.
    pub(super) fn cached_bytes(self) -> usize {
        if self.fp8 { 1 } else { 2 }
    }

    pub fn runs_on(self, capability: i32) -> bool {
        !self.fp8 || capability >= FIRST_WITH_FP8
    }

    fn options(self, source: &Source, capability: i32) -> Vec<String> {
        let values = [
            ("HEAD_DIM", self.head_dim),
            ("GROUP", self.group),
            ("BITS", self.bits),
            ("FP8", self.fp8.into()),
            ("MIXED_LAYERS", self.mixed_layers.into()),
        ];
        let needed = values.into_iter().filter(|(name, _)| source.macros.contains(name));
        let suffix = if capability == 90 { "a" } else { "" };
        let general = [format!("--gpu-architecture=sm_{capability}{suffix}"), "--std=c++17".into()];
        general.into_iter().chain(needed.map(|(name, value)| format!("-D{name}={value}"))).collect()
    }
}

/// Machine code for each of the variant's modules.
pub(super) fn cubins(variant: Variant, capability: i32, driver_version: i32) -> Result<Vec<Vec<u8>>> {
    if !variant.runs_on(capability) {
        let cause =
            format!("fp8 needs compute capability 8.9 (RTX 40, L4, H100) or later, and this is sm_{capability}");
        return Err(Error::environment(cause).with_hint("pass --precision bf16"));
    }
    let (nvrtc, version) = libraries::load_nvrtc(driver_version, capability)?;
    std::thread::scope(|scope| {
        let compiling: Vec<_> = variant
            .modules()
            .into_iter()
            .map(|(source, bits)| {
                scope.spawn(move || {
                    cached(source, &Variant { bits, ..variant }.options(source, capability), nvrtc, version)
                })
            })
            .collect();
        compiling
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// A cached file is the code followed by its SHA-256, since the driver does not survive damaged code.
fn cached(source: &Source, options: &[String], nvrtc: &Nvrtc, nvrtc_version: i32) -> Result<Vec<u8>> {
    let version = nvrtc_version.to_le_bytes();
    let texts = HEADERS.iter().chain([source]).map(|file| file.text.as_bytes());
    let key = Digest::of_parts(texts.chain(options.iter().map(String::as_bytes)).chain([&version[..]])).hex();
    let path = caches::CUDA.open().unwrap_or_else(|_| caches::CUDA.path()).join(format!("{key}.cubin"));
    let stored = std::fs::read(&path).unwrap_or_default();
    if let Some((cubin, digest)) = stored.split_last_chunk::<32>()
        && Digest::of(cubin).bytes() == *digest
    {
        return Ok(cubin.to_vec());
    }
    let cubin = compile(source, options, nvrtc)?;
    // A cache that cannot be written only costs the next start some time.
    let _ = storage::write(&path, [&cubin[..], &Digest::of(&cubin).bytes()].concat());
    Ok(cubin)
}

fn c_strings<'a>(texts: impl IntoIterator<Item = &'a str>) -> (Vec<CString>, Vec<*const c_char>) {
    let owned: Vec<_> = texts.into_iter().map(|text| CString::new(text).expect("the sources have no NUL")).collect();
    let pointers = owned.iter().map(|text| text.as_ptr()).collect();
    (owned, pointers)
}

fn compile(source: &Source, options: &[String], nvrtc: &Nvrtc) -> Result<Vec<u8>> {
    type Size = unsafe extern "C" fn(nvrtcProgram, *mut usize) -> u32;
    type Read = unsafe extern "C" fn(nvrtcProgram, *mut c_char) -> u32;
    const SUCCESS: u32 = 0;

    let (_main, main) = c_strings([source.text, source.name]);
    let (_headers, headers) = c_strings(HEADERS.map(|header| header.text));
    let (_names, names) = c_strings(HEADERS.map(|header| header.name));
    let (_options, flags) = c_strings(options.iter().map(String::as_str));
    let mut program = null_mut();
    // SAFETY: every string lives to the end of this function; each count is its
    // array's length; and each output buffer has the size that NVRTC has just given for it.
    let (cubin, log) = unsafe {
        let made = (nvrtc.nvrtcCreateProgram)(
            &mut program,
            main[0],
            main[1],
            headers.len() as i32,
            headers.as_ptr(),
            names.as_ptr(),
        );
        let compiled =
            made == SUCCESS && (nvrtc.nvrtcCompileProgram)(program, flags.len() as i32, flags.as_ptr()) == SUCCESS;
        let output = |size: Size, read: Read| {
            let mut length = 0;
            (size(program, &mut length) == SUCCESS).then_some(())?;
            let mut bytes = vec![0u8; length];
            (read(program, bytes.as_mut_ptr().cast()) == SUCCESS).then_some(bytes)
        };
        let cubin = compiled.then(|| output(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)).flatten();
        let log = output(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).unwrap_or_default();
        (nvrtc.nvrtcDestroyProgram)(&mut program);
        (cubin, log)
    };
    cubin.ok_or_else(|| {
        Error::environment(format!("NVRTC cannot compile {} with {}", source.name, options.join(" ")))
            .with_source(String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).to_owned())
            .with_hint("install an NVRTC that is at least as recent as the card")
    })
}
