//! Finds the driver, and an NVRTC and a cuBLAS that suit it and the card. cudarc panics on a missing driver, so nothing
//! may call it before [`driver_version`]. The other two we open ourselves, since cudarc takes the first of each name.

use std::ffi::{c_char, c_void};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use cudarc::cublas::sys::{
    cublasComputeType_t, cublasGemmAlgo_t, cublasHandle_t, cublasMath_t, cublasOperation_t, cudaDataType, cudaStream_t,
    libraryPropertyType,
};
use cudarc::cublaslt::sys::cublasLtMatmulDescAttributes_t;
use cudarc::driver;
use cudarc::nvrtc::sys::nvrtcProgram;
use exlong_base::storage::path_from_env;
use exlong_base::{Error, Result};
use libloading::Library;

/// CUDA versions are 1000 × major + 10 × minor.
const OLDEST_CUDA: i32 = 12_000;
/// The last whose functions are known to be those below.
pub(super) const NEWEST_CUDA: i32 = 13_000;
/// The first compute capability of Blackwell, and the first cuBLAS with code for it.
const BLACKWELL: (i32, i32) = (100, 12_080);

/// A library's functions. Each gives a status, which is 0 for success.
macro_rules! functions {
    ($library:ident { $($name:ident($($parameter:ty),*);)* }) => {
        #[allow(non_snake_case, clippy::type_complexity)]
        pub(super) struct $library {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> u32,)*
            _files: Vec<Library>,
        }

        impl $library {
            fn new(files: Vec<Library>) -> Option<Self> {
                // SAFETY: the types are those of NVIDIA's headers, and the files stay open as long as the pointers.
                unsafe { Some(Self { $($name: files.iter().rev().find_map(|file| Some(*file.get(stringify!($name)).ok()?))?,)* _files: files }) }
            }
        }
    };
}

functions!(Nvrtc {
    nvrtcVersion(*mut i32, *mut i32);
    nvrtcGetNumSupportedArchs(*mut i32);
    nvrtcGetSupportedArchs(*mut i32);
    nvrtcCreateProgram(*mut nvrtcProgram, *const c_char, *const c_char, i32, *const *const c_char, *const *const c_char);
    nvrtcCompileProgram(nvrtcProgram, i32, *const *const c_char);
    nvrtcGetCUBINSize(nvrtcProgram, *mut usize);
    nvrtcGetCUBIN(nvrtcProgram, *mut c_char);
    nvrtcGetProgramLogSize(nvrtcProgram, *mut usize);
    nvrtcGetProgramLog(nvrtcProgram, *mut c_char);
    nvrtcDestroyProgram(*mut nvrtcProgram);
});

functions!(Cublas {
    cublasGetProperty(libraryPropertyType, *mut i32);
    cublasCreate_v2(*mut cublasHandle_t);
    cublasDestroy_v2(cublasHandle_t);
    cublasSetStream_v2(cublasHandle_t, cudaStream_t);
    cublasSetWorkspace_v2(cublasHandle_t, *mut c_void, usize);
    cublasSetMathMode(cublasHandle_t, cublasMath_t);
    cublasGemmEx(
        cublasHandle_t, cublasOperation_t, cublasOperation_t, i32, i32, i32,
        *const c_void, *const c_void, cudaDataType, i32, *const c_void, cudaDataType, i32,
        *const c_void, *mut c_void, cudaDataType, i32, cublasComputeType_t, cublasGemmAlgo_t
    );
    // These are cuBLASLt's, which cuBLAS loads. Their handles are opaque.
    cublasLtMatmulDescCreate(*mut *mut c_void, cublasComputeType_t, cudaDataType);
    cublasLtMatmulDescSetAttribute(*mut c_void, cublasLtMatmulDescAttributes_t, *const c_void, usize);
    cublasLtMatmulDescDestroy(*mut c_void);
    cublasLtMatrixLayoutCreate(*mut *mut c_void, cudaDataType, u64, u64, i64);
    cublasLtMatrixLayoutDestroy(*mut c_void);
    cublasLtMatmul(
        cublasHandle_t, *mut c_void, *const f32, u64, *mut c_void, u64, *mut c_void, *const f32,
        u64, *mut c_void, u64, *mut c_void, *const c_void, u64, usize, *mut c_void
    );
});

pub fn has_driver() -> bool {
    // The build that trains on a GPU links the driver, and would not have started without it.
    #[cfg(feature = "linked-cuda")]
    return true;
    #[cfg(not(feature = "linked-cuda"))]
    // SAFETY: this only opens NVIDIA's library, whose initialisers have no preconditions.
    unsafe {
        driver::sys::is_culib_present()
    }
}

/// The newest CUDA version that the installed driver runs.
pub(super) fn driver_version() -> Result<i32> {
    if !has_driver() {
        return Err(Error::environment("no NVIDIA driver was found").with_hint("install NVIDIA driver 525 or later"));
    }
    let mut version = 0;
    // SAFETY: the library is present, and the pointer is to a local.
    unsafe { driver::sys::cuDriverGetVersion(&mut version) };
    if version < OLDEST_CUDA {
        let supported = spelled(version);
        return Err(Error::environment(format!("the NVIDIA driver supports CUDA {supported}, and 12.0 is needed"))
            .with_hint("update to NVIDIA driver 525 or later"));
    }
    Ok(version)
}

pub(super) fn spelled(version: i32) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}

/// The first NVRTC that suits, with its version.
pub(super) fn load_nvrtc(driver_version: i32, capability: i32) -> Result<(&'static Nvrtc, i32)> {
    find("NVRTC", ["nvrtc-builtins", "nvrtc"], driver_version, capability, |files| {
        let (nvrtc, mut major, mut minor, mut count) = (Nvrtc::new(files)?, 0, 0, 0);
        // SAFETY: the pointers are to locals, and the list has the length that NVRTC has just given for it.
        let capabilities = unsafe {
            (nvrtc.nvrtcVersion)(&mut major, &mut minor);
            (nvrtc.nvrtcGetNumSupportedArchs)(&mut count);
            let mut capabilities = vec![0; count as usize];
            (nvrtc.nvrtcGetSupportedArchs)(capabilities.as_mut_ptr());
            capabilities
        };
        Some((nvrtc, major * 1000 + minor * 10, capabilities.contains(&capability)))
    })
}

/// The first cuBLAS that suits, with its version.
pub(super) fn load_cublas(driver_version: i32, capability: i32) -> Result<(&'static Cublas, i32)> {
    find("cuBLAS", ["cublasLt", "cublas"], driver_version, capability, |files| {
        let (cublas, mut major, mut minor) = (Cublas::new(files)?, 0, 0);
        // SAFETY: the pointers are to locals.
        unsafe {
            (cublas.cublasGetProperty)(libraryPropertyType::MAJOR_VERSION, &mut major);
            (cublas.cublasGetProperty)(libraryPropertyType::MINOR_VERSION, &mut minor);
        }
        let version = major * 1000 + minor * 10;
        Some((cublas, version, capability < BLACKWELL.0 || version >= BLACKWELL.1))
    })
}

/// `stems` name the file that the library needs, and its own. `examine` gives its version, and whether it knows the card.
fn find<T>(
    name: &str,
    stems: [&str; 2],
    driver_version: i32,
    capability: i32,
    examine: impl Fn(Vec<Library>) -> Option<(T, i32, bool)>,
) -> Result<(&'static T, i32)> {
    let (majors, mut first_fault) = (OLDEST_CUDA / 1000..=driver_version.min(NEWEST_CUDA) / 1000, None);
    for (library, version, knows_card) in candidates(stems, majors.clone()).filter_map(examine) {
        let (major, newest) = (version / 1000, driver_version / 1000);
        first_fault.get_or_insert(if !majors.contains(&major) {
            format!("{name} {major} does not suit this NVIDIA driver, which supports CUDA {newest}")
        } else if !knows_card {
            format!(
                "{name} {} has no code for sm_{capability}, and must be at least as recent as the card",
                spelled(version)
            )
        } else {
            // One that has been used may have threads, so it is never closed.
            return Ok((Box::leak(Box::new(library)), version));
        });
    }
    let (major, extra, wheels) = match driver_version / 1000 {
        12 => (12, "cuda12", "nvidia-cublas-cu12 nvidia-cuda-nvrtc-cu12"),
        _ => (13, "cuda", "'nvidia-cublas==13.*' 'nvidia-cuda-nvrtc==13.*'"),
    };
    Err(Error::environment(first_fault.unwrap_or(format!("NVIDIA's {name} library was not found"))).with_hint(format!(
        "run `pip install -U {wheels}`, add the extra [{extra}] to the wheel or clone that you installed, \
         or set CUDA_HOME to a CUDA {major} toolkit"
    )))
}

/// Opens each copy in turn: those installed with us, on the loader's path, of toolkits, and of the Python on `PATH`.
fn candidates(stems: [&str; 2], majors: RangeInclusive<i32>) -> impl Iterator<Item = Vec<Library>> {
    let versioned = move |stem: &str, major: i32| match cfg!(windows) {
        true => format!("{stem}64_{major}"),
        false => format!("lib{stem}.so.{major}"),
    };
    let names = majors.clone().rev().map(move |major| versioned(stems[1], major));
    // Windows would also look in the working folder, and a project being tested must not supply libraries.
    let names = names.chain([format!("lib{}.so", stems[1])]).filter(|_| !cfg!(windows));
    let in_folders = move |folders: fn() -> Vec<PathBuf>| {
        let majors = majors.clone();
        std::iter::once_with(folders).flatten().flat_map(move |folder| {
            majors.clone().rev().filter_map(move |major| {
                stems.iter().map(|stem| open(&shortest_name(&folder, &versioned(stem, major))?)).collect()
            })
        })
    };
    in_folders(own_folders)
        .chain(names.filter_map(|name| Some(vec![open(name.as_ref())?])))
        .chain(in_folders(toolkit_folders))
        .chain(in_folders(python_folders))
}

fn open(file: &Path) -> Option<Library> {
    // SAFETY: this opens NVIDIA's library, whose initialisers have no preconditions.
    unsafe { Library::new(file) }.ok()
}

fn shortest_name(folder: &Path, prefix: &str) -> Option<PathBuf> {
    let names = folder.read_dir().ok()?.flatten().map(|entry| entry.file_name());
    Some(folder.join(names.filter(|name| name.to_string_lossy().starts_with(prefix)).min_by_key(|name| name.len())?))
}

/// Where NVIDIA's packages put libraries, below a toolkit or a wheel's folder.
fn library_folders(root: PathBuf) -> impl Iterator<Item = PathBuf> {
    let names: &[&str] = if cfg!(windows) { &["bin", "bin/x64", "bin/x86_64"] } else { &["lib64", "lib"] };
    names.iter().map(move |name| root.join(name).components().collect())
}

fn toolkit_folders() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").filter(|_| cfg!(windows)).unwrap_or_default();
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(path_from_env);
    let usual = ["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from).into_iter().filter(|root| root.is_absolute());
    let on_path = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    on_path.chain(named.chain(usual).flat_map(library_folders)).collect()
}

fn wheel_folders(packages: PathBuf) -> impl Iterator<Item = PathBuf> {
    ["cu13", "cublas", "cuda_nvrtc"]
        .map(|name| packages.join("nvidia").join(name))
        .into_iter()
        .flat_map(library_folders)
}

/// Those of the Python environment whose `bin` or `Scripts` holds this program, as after installing its wheel.
fn own_folders() -> Vec<PathBuf> {
    let program = std::env::current_exe().and_then(exlong_base::storage::canonical).unwrap_or_default();
    let Some(prefix) = program.ancestors().nth(2) else { return Vec::new() };
    let versions = ["lib", "lib64"].into_iter().flat_map(|name| prefix.join(name).read_dir()).flatten().flatten();
    let versions = versions.filter(|entry| entry.file_name().to_string_lossy().starts_with("python3"));
    let parents = versions.map(|entry| entry.path()).chain([prefix.join("Lib"), prefix.into()]);
    let packages = parents.flat_map(|parent| ["site-packages", "dist-packages"].map(|name| parent.join(name)));
    packages.flat_map(wheel_folders).collect()
}

fn python_folders() -> Vec<PathBuf> {
    static LISTING: OnceLock<String> = OnceLock::new();
    let listing = LISTING.get_or_init(|| {
        // The working folder is the empty entry. It is left out: a project being tested must not supply libraries.
        let listing = Command::new(if cfg!(windows) { "python" } else { "python3" })
            .args(["-c", "import sys; print(*filter(None, sys.path), sep='\\n')"])
            .stdin(Stdio::null())
            .output();
        listing.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
    });
    listing.lines().map(PathBuf::from).flat_map(wheel_folders).collect()
}
