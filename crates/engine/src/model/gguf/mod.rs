//! A model as llama.cpp stores it: config, tokenizer and tensors in one file, or in the parts of one.

mod file;
mod metadata;
pub(super) mod parts;
mod tokenizer;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use exlong_base::{Error, Result};

use super::checkpoint::BaseTensors;
use super::config::ModelConfig;
use super::config_file;
use super::tokenizer::Tokenizer;
use super::weights::{Dtype, Projection, Tensor, TensorId};
use file::{GgufFile, Stored};
use metadata::Metadata;

/// What each of RoPE's frequencies is divided by, where Llama 3 scales them.
const ROPE_DIVISORS: &str = "rope_freqs.weight";

pub(super) struct Gguf {
    metadata: Metadata,
    pub tensors: Arc<Tensors>,
}

/// Every tensor of the config is here, with its shape.
pub(super) struct Tensors {
    pub config: ModelConfig,
    files: Vec<GgufFile>,
    /// With the number of the file.
    stored: BTreeMap<String, (usize, Stored)>,
    /// llama.cpp turns neighbouring dimensions in a Llama, so its converter reorders the rows of queries and keys.
    is_interleaved: bool,
}

impl Gguf {
    /// `remedy` is the hint for a damaged file.
    pub fn open(paths: &[PathBuf], remedy: &str) -> Result<Self> {
        let (mut files, mut stored, mut first) = (Vec::new(), BTreeMap::new(), None);
        for (number, path) in paths.iter().enumerate() {
            let (file, header) = GgufFile::open(path, remedy)?;
            let metadata = Metadata { origin: path.display().to_string(), values: header.metadata };
            let [own, count] = ["split.no", "split.count"].map(|key| metadata.get(key).as_u64().unwrap_or(0));
            if (own, count.max(1)) != (number as u64, paths.len() as u64) {
                return Err(metadata
                    .error(format!(
                        "it is part {} of {}, which its name does not say",
                        own.saturating_add(1),
                        count.max(1)
                    ))
                    .with_hint("keep the parts in one folder, with names that end as in -00001-of-00003.gguf"));
            }
            stored.extend(header.tensors.into_iter().map(|(name, tensor)| (name, (number, tensor))));
            first.get_or_insert(metadata);
            files.push(file);
        }
        let metadata = first.expect("a model has a file");
        let vocab = stored.get(&name(TensorId::Embedding)).map(|(_, embedding)| embedding.shape[0]);
        let config = config_file::parse(&metadata.config(vocab, !stored.contains_key(&name(TensorId::Head)))?)?;
        let mut tensors = Tensors { config, files, stored, is_interleaved: metadata.architecture() == "llama" };
        let turned = metadata.get(&format!("{}.rope.dimension_count", metadata.architecture())).as_u64();
        if turned.is_some_and(|turned| turned != tensors.config.head_dim as u64) {
            return Err(metadata.error("RoPE on only part of a head is not supported".into()));
        }
        tensors.check().map_err(|problem| {
            Error::input(format!("the tensors of {} do not match its header: {problem}", metadata.origin))
                .with_hint(remedy)
        })?;
        if tensors.stored.contains_key(ROPE_DIVISORS) {
            let divisors = tensors.read(ROPE_DIVISORS, 0, tensors.config.head_dim / 2)?.to_f32();
            tensors.config.rope.frequencies.iter_mut().zip(divisors).for_each(|(frequency, by)| *frequency /= by);
        }
        Ok(Self { metadata, tensors: Arc::new(tensors) })
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        tokenizer::read(&self.metadata, self.tensors.config.vocab)
    }
}

/// All the experts of a layer share a tensor.
fn name(id: TensorId) -> String {
    let module = |own: Projection| match own {
        Projection::Output => "attn_output".into(),
        _ if Projection::MLP.contains(&own) => format!("ffn_{}", own.name()),
        _ => format!("attn_{}", own.name()),
    };
    match id {
        TensorId::Embedding => "token_embd.weight".into(),
        TensorId::FinalNorm => "output_norm.weight".into(),
        TensorId::Head => "output.weight".into(),
        TensorId::AttentionNorm(layer) => format!("blk.{layer}.attn_norm.weight"),
        TensorId::MlpNorm(layer) => format!("blk.{layer}.ffn_norm.weight"),
        TensorId::Projection(layer, own) => format!("blk.{layer}.{}.weight", module(own)),
        TensorId::Bias(layer, own) => format!("blk.{layer}.{}.bias", module(own)),
        TensorId::HeadNorm(layer, own) => format!("blk.{layer}.{}_norm.weight", module(own)),
        TensorId::Router(layer) => format!("blk.{layer}.ffn_gate_inp.weight"),
        TensorId::Expert(layer, _, own) => format!("blk.{layer}.{}_exps.weight", module(own)),
    }
}

impl Tensors {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().map(|file| &file.path)
    }

    fn check(&self) -> Result<(), String> {
        let config = &self.config;
        let shaped = TensorId::all(config).map(|id| {
            let experts = config.experts().filter(|_| matches!(id, TensorId::Expert(..))).map(|experts| experts.count);
            (name(id), experts.into_iter().chain(id.dimensions(config)).collect::<Vec<_>>())
        });
        let divisors =
            self.stored.contains_key(ROPE_DIVISORS).then(|| (ROPE_DIVISORS.into(), vec![config.head_dim / 2]));
        let mut unused: BTreeSet<_> = self.stored.keys().collect();
        for (name, expected) in shaped.chain(divisors) {
            let (_, Stored { shape, .. }) = self.stored.get(&name).ok_or_else(|| format!("{name} is missing"))?;
            if *shape != expected {
                return Err(format!("{name} has the shape {shape:?}, not {expected:?}"));
            }
            unused.remove(&name);
        }
        unused.first().map_or(Ok(()), |name| Err(format!("{name} has no place in a model of that shape")))
    }

    /// `count` numbers from `first` on.
    fn read(&self, name: &str, first: usize, count: usize) -> Result<Tensor<'static>> {
        let &(file, Stored { dtype, start, .. }) = &self.stored[name];
        Ok(Tensor { dtype, bytes: self.files[file].map(start + dtype.bytes(first) as u64, dtype.bytes(count))? })
    }

    fn stored_name(&self, id: TensorId) -> String {
        name(if id == TensorId::Head && self.config.tied_head { TensorId::Embedding } else { id })
    }
}

impl BaseTensors for Tensors {
    fn tensor(&self, id: TensorId) -> Result<Tensor<'static>> {
        let (rows, columns) = id.shape(&self.config);
        let expert = if let TensorId::Expert(_, expert, _) = id { expert } else { 0 };
        let tensor = self.read(&self.stored_name(id), expert * rows * columns, rows * columns)?;
        if !(self.is_interleaved && matches!(id, TensorId::Projection(_, Projection::Query | Projection::Key))) {
            return Ok(tensor);
        }
        let (row_bytes, mut bytes) = (tensor.dtype.bytes(columns), Vec::with_capacity(tensor.bytes.len()));
        for head in tensor.bytes.chunks_exact(self.config.head_dim * row_bytes) {
            for half in 0..2 {
                head.chunks_exact(row_bytes).skip(half).step_by(2).for_each(|row| bytes.extend_from_slice(row));
            }
        }
        Ok(Tensor { dtype: tensor.dtype, bytes: bytes.into() })
    }

    fn dtype(&self, id: TensorId) -> Result<Dtype> {
        Ok(self.stored[&self.stored_name(id)].1.dtype)
    }
}
