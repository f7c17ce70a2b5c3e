//! Finds the driver, NVRTC and cuBLAS, and checks that they suit each other. cudarc panics on a
//! missing library, so nothing may call it before the function here that vouches for that library.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use cudarc::{cublas, driver, nvrtc};
use exlong_base::storage::path_from_env;
use exlong_base::{Error, Result};

/// CUDA versions are 1000 × major + 10 × minor.
const OLDEST_DRIVER: i32 = 12_000;
/// The last whose libraries cudarc knows by name.
pub(super) const NEWEST_CUDA: i32 = 13_000;

/// The build that trains on a GPU links the libraries, and would not have started without them.
macro_rules! is_present {
    ($library:ident) => {{
        #[cfg(not(feature = "linked-cuda"))]
        // SAFETY: this only opens NVIDIA's library, whose initialisers have no preconditions.
        let present = unsafe { $library::sys::is_culib_present() };
        #[cfg(feature = "linked-cuda")]
        let present = true;
        present
    }};
}

pub fn has_driver() -> bool {
    is_present!(driver)
}

/// The newest CUDA version that the installed driver runs.
pub(super) fn driver_version() -> Result<i32> {
    if !has_driver() {
        return Err(Error::environment("no NVIDIA driver was found").with_hint("install NVIDIA driver 525 or later"));
    }
    let mut version = 0;
    // SAFETY: the library is present, and the pointer is to a local.
    unsafe { driver::sys::cuDriverGetVersion(&mut version) };
    if version < OLDEST_DRIVER {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        return Err(Error::environment(format!("the NVIDIA driver supports CUDA {major}.{minor}, and 12.0 is needed"))
            .with_hint("update to NVIDIA driver 525 or later"));
    }
    Ok(version)
}

/// Makes NVRTC ready, and gives its version.
pub(super) fn load_nvrtc(driver_version: i32) -> Result<i32> {
    let files = ["libnvrtc-builtins.so", "libnvrtc.so"];
    find("NVRTC", &files, driver_version, || is_present!(nvrtc))?;
    let (mut major, mut minor) = (0, 0);
    // SAFETY: the library is present, and the pointers are to locals.
    unsafe { nvrtc::sys::nvrtcVersion(&mut major, &mut minor) };
    suits_driver("NVRTC", major, driver_version)?;
    Ok(major * 1000 + minor * 10)
}

/// Makes cuBLAS ready, and gives its version.
pub(super) fn load_cublas(driver_version: i32) -> Result<i32> {
    use cublas::sys::libraryPropertyType::{MAJOR_VERSION, MINOR_VERSION};
    find("cuBLAS", &["libcublasLt.so", "libcublas.so"], driver_version, || is_present!(cublas))?;
    let [major, minor] = [MAJOR_VERSION, MINOR_VERSION].map(|property| {
        let mut value = 0;
        // SAFETY: the library is present, and the pointer is to a local.
        unsafe { cublas::sys::cublasGetProperty(property, &mut value) };
        value
    });
    suits_driver("cuBLAS", major, driver_version)?;
    Ok(major * 1000 + minor * 10)
}

fn install_hint(driver_version: i32) -> String {
    let (major, wheels) = match driver_version / 1000 {
        12 => (12, "nvidia-cublas-cu12 nvidia-cuda-nvrtc-cu12"),
        _ => (13, "'nvidia-cublas==13.*' 'nvidia-cuda-nvrtc==13.*'"),
    };
    format!("run `pip install {wheels}`, or set CUDA_HOME to a CUDA {major} toolkit")
}

fn suits_driver(name: &str, major: i32, driver_version: i32) -> Result<()> {
    let newest = driver_version / 1000;
    if (12..=newest).contains(&major) {
        return Ok(());
    }
    Err(Error::environment(format!("{name} {major} does not suit this NVIDIA driver, which supports CUDA {newest}"))
        .with_hint(format!("take it off the library path, then {}", install_hint(driver_version))))
}

/// cudarc opens libraries by name alone. One that was opened here by its path answers to its name too.
fn find(name: &str, files: &[&str], driver_version: i32, is_present: impl Fn() -> bool) -> Result<()> {
    let preload_from = |folders: &[PathBuf]| {
        let majors = (12..=driver_version.min(NEWEST_CUDA) / 1000).rev();
        majors.into_iter().any(|major| folders.iter().any(|folder| preload(folder, files, major))) && is_present()
    };
    if is_present() || preload_from(&toolkit_folders()) || preload_from(wheel_folders()) {
        return Ok(());
    }
    Err(Error::environment(format!("NVIDIA's {name} library was not found")).with_hint(install_hint(driver_version)))
}

/// Opens `files` in order, each by its shortest name with this major version, and keeps them open.
fn preload(folder: &Path, files: &[&str], major: i32) -> bool {
    files.iter().all(|file| {
        let prefix = format!("{file}.{major}");
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let path =
            entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix)).map(|e| e.path()).min();
        // SAFETY: this opens NVIDIA's library, whose initialisers have no preconditions.
        path.is_some_and(|path| unsafe { libloading::Library::new(path) }.map(std::mem::forget).is_ok())
    })
}

fn toolkit_folders() -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(path_from_env);
    let roots = named.chain(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    roots.flat_map(|root| [root.join("lib64"), root.join("lib")]).collect()
}

/// Where pip puts NVIDIA's wheels, for the Python on the PATH.
fn wheel_folders() -> &'static [PathBuf] {
    static FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();
    FOLDERS.get_or_init(|| {
        // The working folder is the empty entry. It is left out: a project being tested must not supply libraries.
        let listing = Command::new("python3")
            .args(["-c", "import sys; print(*filter(None, sys.path), sep='\\n')"])
            .stdin(Stdio::null())
            .output();
        let listing = listing.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
        let packages =
            |site| ["cu13", "cublas", "cuda_nvrtc"].map(|name| Path::new(site).join("nvidia").join(name).join("lib"));
        listing.lines().flat_map(packages).collect()
    })
}
