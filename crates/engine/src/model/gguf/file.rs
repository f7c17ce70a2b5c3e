//! One GGUF file: its header, which candle reads, and the place of each tensor.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use candle_core::quantized::GgmlDType;
use candle_core::quantized::gguf_file::{Content, Value};
use exlong_base::{Error, Result, size};
use exlong_kernels::BlockType;

use crate::model::files::refuse_lfs_pointer;
use crate::model::weights::{Bytes, Dtype};

/// Twice what the largest vocabulary in use takes. A byte of an absurd header can take 32 in memory.
const MAX_HEADER_BYTES: u64 = 32_000_000;
/// ggml's types in the order of their numbers.
const TYPE_NAMES: &str = "F32 F16 Q4_0 Q4_1 Q4_2 Q4_3 Q5_0 Q5_1 Q8_0 Q8_1 Q2_K Q3_K Q4_K Q5_K Q6_K Q8_K IQ2_XXS IQ2_XS \
    IQ3_XXS IQ1_S IQ4_NL IQ3_S IQ2_S IQ4_XS I8 I16 I32 I64 F64 IQ1_M BF16 Q4_0_4_4 Q4_0_4_8 Q4_0_8_8 TQ1_0 TQ2_0 \
    IQ4_NL_4_4 IQ4_NL_4_8 IQ4_NL_8_8 MXFP4 NVFP4";

pub(super) struct GgufFile {
    pub path: PathBuf,
    file: File,
}

/// A tensor that lies wholly within its file.
pub(super) struct Stored {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub start: u64,
}

pub(super) struct Header {
    pub metadata: HashMap<String, Value>,
    pub tensors: Vec<(String, Stored)>,
}

impl GgufFile {
    /// `remedy` is the hint for a damaged file.
    pub fn open(path: &Path, remedy: &str) -> Result<(Self, Header)> {
        let failed = |error| Error::io("read", path, error);
        let damaged = |problem: String| Error::input(format!("{} {problem}", path.display())).with_hint(remedy);
        let file = File::open(path).map_err(failed)?;
        let length = file.metadata().map_err(failed)?.len();
        let mut start = Vec::new();
        (&file).take(MAX_HEADER_BYTES).read_to_end(&mut start).map_err(failed)?;
        refuse_lfs_pointer(path, &start)?;
        if !start.starts_with(b"GGUF") {
            return Err(Error::input(format!("{} is not a GGUF file", path.display())).with_hint(
                "give a whole .gguf file, or the folder that holds config.json, tokenizer.json and the .safetensors files",
            ));
        }
        if !has_sound_alignment(&start) {
            return Err(damaged("is damaged: its alignment is not a power of two".into()));
        }
        let content = Content::read(&mut Cursor::new(&start)).map_err(|error| {
            let text = error.to_string();
            let first_line = text.lines().next().unwrap_or_default();
            match first_line.strip_prefix("unknown dtype for tensor ") {
                Some(number) => unsupported(path, number.parse().unwrap_or(usize::MAX)),
                None => damaged(format!(
                    "is truncated or damaged, or has a header of over {}",
                    size::decimal(MAX_HEADER_BYTES)
                ))
                .with_source(first_line.to_owned()),
            }
        })?;
        let (mut tensors, mut end) = (Vec::new(), 0);
        for (name, info) in content.tensor_infos {
            let (dtype, shape) =
                (dtype(info.ggml_dtype).map_err(|number| unsupported(path, number))?, info.shape.into_dims());
            let count = shape.iter().try_fold(1, |count: usize, &size| count.checked_mul(size));
            let is_whole = shape.last().is_some_and(|columns| columns.is_multiple_of(info.ggml_dtype.block_size()));
            let Some(count) = count.filter(|&count| is_whole && count as u64 <= 1 << 48) else {
                return Err(damaged(format!("is damaged: {name} has the shape {shape:?}")));
            };
            let start = content.tensor_data_offset.saturating_add(info.offset);
            end = start.saturating_add(dtype.bytes(count) as u64).max(end);
            tensors.push((name, Stored { dtype, shape, start }));
        }
        if end > length {
            return Err(damaged(format!("is truncated: it has {length} bytes, and its header describes {end}")));
        }
        Ok((Self { path: path.to_owned(), file }, Header { metadata: content.metadata, tensors }))
    }

    pub fn map(&self, start: u64, length: usize) -> Result<Bytes<'static>> {
        Bytes::map(&self.file, &self.path, start, length)
    }
}

/// candle divides by it unchecked. The format has it as a u32, whose type is 4.
fn has_sound_alignment(header: &[u8]) -> bool {
    const KEY: &[u8] = b"\x11\0\0\0general.alignment";
    const LONG_KEY: &[u8] = b"\x11\0\0\0\0\0\0\0general.alignment";
    let keys = aho_corasick::AhoCorasick::new([KEY, LONG_KEY]).expect("the patterns are short");
    keys.find_iter(header).all(|key| match header[key.end()..].as_chunks().0 {
        [kind, value, ..] => u32::from_le_bytes(*kind) == 4 && u32::from_le_bytes(*value).is_power_of_two(),
        _ => true,
    })
}

/// Or the number of a type that has no kernels here.
fn dtype(stored: GgmlDType) -> Result<Dtype, usize> {
    Ok(Dtype::Blocks(match stored {
        GgmlDType::F32 => return Ok(Dtype::F32),
        GgmlDType::F16 => return Ok(Dtype::F16),
        GgmlDType::BF16 => return Ok(Dtype::Bf16),
        GgmlDType::Q2K => return Err(10),
        GgmlDType::Q3K => return Err(11),
        GgmlDType::Q8K => return Err(15),
        GgmlDType::Q4_0 => BlockType::Q4_0,
        GgmlDType::Q4_1 => BlockType::Q4_1,
        GgmlDType::Q5_0 => BlockType::Q5_0,
        GgmlDType::Q5_1 => BlockType::Q5_1,
        GgmlDType::Q8_0 => BlockType::Q8_0,
        GgmlDType::Q8_1 => BlockType::Q8_1,
        GgmlDType::Q4K => BlockType::Q4K,
        GgmlDType::Q5K => BlockType::Q5K,
        GgmlDType::Q6K => BlockType::Q6K,
    }))
}

fn unsupported(path: &Path, number: usize) -> Error {
    let name = TYPE_NAMES.split(' ').nth(number).map_or(format!("number {number}"), String::from);
    Error::input(format!("{} has tensors of the type {name}, which is not supported", path.display()))
        .with_hint("use a file in Q4_K_M, Q5_K_M, Q6_K, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, F16 or BF16")
}
