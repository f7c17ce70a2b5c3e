//! An adapter's tensors, in safetensors or in a torch pickle. A pickle is parsed as data, and never run.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind, set_hook, take_hook};
use std::path::{Path, PathBuf};
use std::sync::Once;

use candle_core::pickle::PthTensors;
use exlong_base::{Error, Result};

use crate::model::files::refuse_lfs_pointer;
use crate::model::tensor_file::TensorFile;
use crate::model::weights::{Bytes, Dtype, Tensor};

pub(in crate::model) const FILE_NAMES: [&str; 2] = ["adapter_model.safetensors", "adapter_model.bin"];

pub(in crate::model) enum AdapterFile {
    /// In f16.
    Embedded(safetensors::SafeTensors<'static>),
    Safetensors(TensorFile),
    Pickle {
        path: PathBuf,
        tensors: PthTensors,
    },
}

impl AdapterFile {
    pub fn open(path: &Path, remedy: &str) -> Result<Self> {
        if path.ends_with(FILE_NAMES[0]) {
            return TensorFile::open(path, remedy).map(Self::Safetensors);
        }
        let mut start = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| file.take(32).read_to_end(&mut start));
        read.map_err(|error| Error::io("read", path, error))?;
        refuse_lfs_pointer(path, &start)?;
        let tensors = unpickle(path, || PthTensors::new(path, None)).map_err(|error| error.with_hint(remedy))?;
        Ok(Self::Pickle { path: path.to_owned(), tensors })
    }

    pub fn shapes(&self) -> BTreeMap<String, Vec<usize>> {
        match self {
            Self::Embedded(file) => file.iter().map(|(name, tensor)| (name.into(), tensor.shape().into())).collect(),
            Self::Safetensors(file) => file.shapes().collect(),
            Self::Pickle { tensors, .. } => {
                tensors.tensor_infos().iter().map(|(name, info)| (name.clone(), info.layout.dims().to_vec())).collect()
            }
        }
    }

    pub fn tensor(&self, name: &str) -> Result<Tensor<'static>> {
        match self {
            Self::Embedded(file) => {
                let tensor = file.tensor(name).ok().filter(|tensor| tensor.dtype() == safetensors::Dtype::F16);
                let bytes = tensor.expect("the name is one of its own, which are all f16").data();
                Ok(Tensor { dtype: Dtype::F16, bytes: Bytes::Memory(bytes.into()) })
            }
            Self::Safetensors(file) => file.tensor(name),
            Self::Pickle { path, tensors } => unpickle(path, || {
                let tensor = tensors.get(name)?.ok_or_else(|| candle_core::Error::msg(format!("{name} is missing")))?;
                Ok(Tensor::from_f32(&tensor.to_dtype(candle_core::DType::F32)?.flatten_all()?.to_vec1()?))
            }),
        }
    }
}

/// candle's reader panics on some malformed pickles, which must end as an error like any other.
fn unpickle<T>(path: &Path, read: impl FnOnce() -> candle_core::Result<T>) -> Result<T> {
    let damaged = || Error::input(format!("{} is truncated, or not a file that torch.save wrote", path.display()));
    let outcome = without_panic(read).ok_or_else(damaged)?;
    outcome.map_err(|error| damaged().with_source(error.to_string().lines().next().unwrap_or_default()))
}

/// `None` if `work` panics. The panic is expected, so it is not printed; any other still goes to the program's hook.
fn without_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    thread_local!(static IS_EXPECTED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = take_hook();
        set_hook(Box::new(move |panic| {
            if !IS_EXPECTED.get() {
                earlier(panic)
            }
        }));
    });
    IS_EXPECTED.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    IS_EXPECTED.set(false);
    outcome.ok()
}
