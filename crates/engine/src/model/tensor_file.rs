//! One safetensors file, whose tensors are mapped one at a time.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use exlong_base::{Error, Result};
use safetensors::tensor::Metadata;

use super::files::refuse_lfs_pointer;
use super::weights::{Bytes, Dtype, Tensor};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

pub(super) struct TensorFile {
    pub path: PathBuf,
    file: File,
    data_start: u64,
    header: Metadata,
}

impl TensorFile {
    /// Reads and checks the header. `remedy` is the hint for a damaged file.
    pub fn open(path: &Path, remedy: &str) -> Result<Self> {
        let failed = |error| Error::io("read", path, error);
        let damaged = |problem: String| Error::input(format!("{} {problem}", path.display())).with_hint(remedy);
        let file = File::open(path).map_err(failed)?;
        let length = file.metadata().map_err(failed)?.len();
        let mut start = Vec::new();
        (&file).take(32).read_to_end(&mut start).map_err(failed)?;
        refuse_lfs_pointer(path, &start)?;
        let header_bytes = start.first_chunk().map_or(0, |&prefix| u64::from_le_bytes(prefix));
        if header_bytes > MAX_HEADER_BYTES {
            return Err(damaged("is not a safetensors file".into()));
        }
        let data_start = 8 + header_bytes;
        if length < data_start {
            return Err(damaged(format!("is truncated: it ends within its header, after {length} bytes")));
        }
        (&file).take(data_start.saturating_sub(32)).read_to_end(&mut start).map_err(failed)?;
        let header: Metadata = serde_json::from_slice(&start[8..data_start as usize])
            .map_err(|error| damaged("is not a safetensors file".into()).with_source(error))?;
        let expected = data_start.saturating_add(header.data_len() as u64);
        if length != expected {
            let state = if length < expected { "truncated" } else { "damaged" };
            return Err(damaged(format!("is {state}: it has {length} bytes, and its header describes {expected}")));
        }
        Ok(Self { path: path.to_owned(), file, data_start, header })
    }

    pub fn shapes(&self) -> impl Iterator<Item = (String, Vec<usize>)> {
        self.header.tensors().into_iter().map(|(name, info)| (name, info.shape.clone()))
    }

    pub fn dtype(&self, name: &str) -> Result<Dtype> {
        match self.info(name)?.dtype {
            safetensors::Dtype::F32 => Ok(Dtype::F32),
            safetensors::Dtype::F16 => Ok(Dtype::F16),
            safetensors::Dtype::BF16 => Ok(Dtype::Bf16),
            other => Err(Error::input(format!("{} stores {name} as {other:?}", self.path.display()))
                .with_hint("use weights in bf16, f16 or f32; --precision quantises them")),
        }
    }

    pub fn tensor(&self, name: &str) -> Result<Tensor<'static>> {
        let (start, end) = self.info(name)?.data_offsets;
        let bytes = Bytes::map(&self.file, &self.path, self.data_start + start as u64, end - start)?;
        Ok(Tensor { dtype: self.dtype(name)?, bytes })
    }

    fn info(&self, name: &str) -> Result<&safetensors::tensor::TensorInfo> {
        self.header.info(name).ok_or_else(|| Error::input(format!("{} has no tensor {name}", self.path.display())))
    }
}
