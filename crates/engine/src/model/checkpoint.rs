//! The base model's tensors, in one safetensors file or in shards, checked against its config.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use exlong_base::{Error, Result};

use super::config::ModelConfig;
use super::files::{JsonFile, is_inner_path};
use super::hub::RepoFile;
use super::source::Folder;
use super::tensor_file::TensorFile;
use super::weights::{Dtype, Tensor, TensorId};

pub(super) const SINGLE_FILE: &str = "model.safetensors";
pub(super) const INDEX_FILE: &str = "model.safetensors.index.json";

/// Finds the weight files without downloading them. Of a sharded model, only those that its index names.
pub(super) fn locate(folder: &Folder) -> Result<Vec<RepoFile>> {
    let first = folder.require(&[SINGLE_FILE, INDEX_FILE])?;
    if first.path().ends_with(SINGLE_FILE) {
        return Ok(vec![first]);
    }
    let index = JsonFile::read(&first.fetch()?)?;
    let shards: BTreeSet<String> = index.require::<HashMap<String, String>>("weight_map")?.into_values().collect();
    let locate_shard = |shard: &String| {
        if !is_inner_path(shard) {
            return Err(index.error(format!("the shard '{shard}' lies outside the model's folder")));
        }
        folder.require(&[shard])
    };
    shards.iter().map(locate_shard).collect()
}

/// A base model's tensors, in files of either format. A tied head is the embedding.
pub(super) trait BaseTensors: Send + Sync {
    fn tensor(&self, id: TensorId) -> Result<Tensor<'static>>;

    fn dtype(&self, id: TensorId) -> Result<Dtype>;
}

pub(super) struct Checkpoint {
    shards: Vec<TensorFile>,
    /// The shard of each tensor. A tied head has none.
    places: HashMap<TensorId, usize>,
}

impl Checkpoint {
    pub fn open(paths: &[PathBuf], config: &ModelConfig, origin: &str, remedy: &str) -> Result<Self> {
        let shards: Vec<_> = paths.iter().map(|path| TensorFile::open(path, remedy)).collect::<Result<_>>()?;
        let mut stored = BTreeMap::new();
        for (number, shard) in shards.iter().enumerate() {
            stored.extend(shard.shapes().map(|(name, shape)| (name, (number, shape))));
        }
        let mismatch = |problem: String| {
            Error::input(format!("the weights of {origin} do not match its config.json: {problem}"))
                .with_hint("take config.json and the weights from the same model")
        };
        let mut places = HashMap::new();
        for id in TensorId::all(config) {
            let name = id.name();
            let (shard, shape) = stored.remove(&name).ok_or_else(|| mismatch(format!("{name} is missing")))?;
            let expected = id.dimensions(config);
            if shape != expected {
                return Err(mismatch(format!("{name} has the shape {shape:?}, not {expected:?}")));
            }
            shards[shard].dtype(&name)?;
            places.insert(id, shard);
        }
        // Older checkpoints store RoPE's table, and a copy of a tied head.
        let is_redundant = |name: &str| name.ends_with("rotary_emb.inv_freq") || name == TensorId::Head.name();
        match stored.keys().find(|name| !is_redundant(name)) {
            Some(name) => Err(mismatch(format!("{name} has no place in a model of that shape"))),
            None => Ok(Self { shards, places }),
        }
    }

    fn place(&self, id: TensorId) -> (&TensorFile, String) {
        let id = if id == TensorId::Head && !self.places.contains_key(&id) { TensorId::Embedding } else { id };
        (&self.shards[self.places[&id]], id.name())
    }
}

impl BaseTensors for Checkpoint {
    fn tensor(&self, id: TensorId) -> Result<Tensor<'static>> {
        let (shard, name) = self.place(id);
        shard.tensor(&name)
    }

    fn dtype(&self, id: TensorId) -> Result<Dtype> {
        let (shard, name) = self.place(id);
        shard.dtype(&name)
    }
}
