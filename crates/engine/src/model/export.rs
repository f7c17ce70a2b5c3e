//! Writes a base model and its adapter as one checkpoint that transformers loads.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use exlong_base::{Error, Progress, Result, lock};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use safetensors::tensor::{Metadata, TensorInfo};
use serde_json::{Value, json};

use super::checkpoint::{INDEX_FILE, SINGLE_FILE};
use super::files::check_disk;
use super::hub::Hub;
use super::open::{Base, Files, assemble};
use super::preset::{self, SETTINGS_FILE};
use super::weights::{Dtype, Tensor, TensorId, Weights};
use super::{Model, ModelOptions};
use crate::Precision;

const SHARD_BYTES: usize = 5_000_000_000;
/// Holds the files until all are complete.
const STAGING_FOLDER: &str = ".merge.part";
const COPIED_FILES: [&str; 5] = [
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "generation_config.json",
    "chat_template.jinja",
];

/// `folder` must be new or empty. Gives the name of the model.
pub fn merge(options: &ModelOptions, folder: &Path, progress: &Progress) -> Result<String> {
    let wanted = match options.precision {
        Precision::Auto => None,
        Precision::F32 => Some(Dtype::F32),
        Precision::Bf16 => Some(Dtype::Bf16),
        other => {
            return Err(Error::input(format!("transformers cannot load {other} weights"))
                .with_hint("merge at auto (as the base model is stored), f32 or bf16"));
        }
    };
    let (choice, hub) = (Model::choose(options)?, Hub::new(progress));
    if choice.base.is_gguf() {
        return Err(Error::input(format!("cannot merge into the GGUF file {}", choice.base))
            .with_hint("give --adapter beside it when you run it, or merge into the model that it was made from"));
    }
    let staging = Staging::create(folder)?;
    let base = Base::open(&choice.base, &hub)?;
    let Files::Transformers(json) = &base.files else { unreachable!("a GGUF file was refused above") };
    let model = assemble(&choice, &base, &hub, || Ok(()))?;
    if choice.adapter.is_none() {
        progress.notice(format!("{} has no adapter, so its weights are written unchanged", model.name));
    }
    let dtype = wanted.map_or_else(|| model.weights.base_dtype(TensorId::Embedding), Ok)?;
    let total = model.weights.config().parameters() * dtype.bytes(1) as u64;
    check_disk("the merged model", total, folder, "free some disk space, or choose another folder")?;

    for name in COPIED_FILES {
        if let Some(path) = base.folder.optional(name)? {
            staging.write(name, &fs::read(&path).map_err(|error| Error::io("read", &path, error))?)?;
        }
    }
    staging.write(SETTINGS_FILE, preset::settings_file(&model.settings).as_bytes())?;
    let (task, mut done) = (format!("merging {}", model.name), 0);
    write_weights(&model.weights, dtype, SHARD_BYTES, &staging, &mut |bytes| {
        done += bytes as u64;
        progress.bytes(&task, done, total);
    })?;
    let mut config = json.fields.clone();
    config.insert("tie_word_embeddings".into(), model.weights.config().tied_head.into());
    for key in ["torch_dtype", "dtype"] {
        config.insert(key.into(), names(dtype).1.into());
    }
    staging.write("config.json", format!("{:#}\n", Value::Object(config)).as_bytes())?;
    staging.finish()?;
    Ok(model.name)
}

/// What safetensors and torch call it.
fn names(dtype: Dtype) -> (safetensors::Dtype, &'static str) {
    match dtype {
        Dtype::F32 | Dtype::Blocks(_) => (safetensors::Dtype::F32, "float32"),
        Dtype::F16 => (safetensors::Dtype::F16, "float16"),
        Dtype::Bf16 => (safetensors::Dtype::BF16, "bfloat16"),
    }
}

fn write_weights(
    weights: &dyn Weights,
    dtype: Dtype,
    shard_bytes: usize,
    staging: &Staging,
    written: &mut dyn FnMut(usize),
) -> Result<()> {
    let config = weights.config();
    let mut shards: Vec<Vec<(TensorId, TensorInfo)>> = vec![Vec::new()];
    let (mut offset, mut total_size) = (0, 0);
    for id in TensorId::all(config) {
        let shape = id.dimensions(config);
        let bytes = dtype.bytes(shape.iter().product());
        if offset > 0 && offset + bytes > shard_bytes {
            shards.push(Vec::new());
            offset = 0;
        }
        let info = TensorInfo { dtype: names(dtype).0, shape, data_offsets: (offset, offset + bytes) };
        shards.last_mut().expect("there is a shard").push((id, info));
        (offset, total_size) = (offset + bytes, total_size + bytes);
    }
    let mut weight_map = BTreeMap::new();
    for (number, shard) in (1..).zip(&shards) {
        let name = match shards.len() {
            1 => SINGLE_FILE.to_owned(),
            count => format!("model-{number:05}-of-{count:05}.safetensors"),
        };
        let failed = |error| staging.failure(&name, error);
        let mut file = File::create(staging.path.join(&name)).map_err(failed)?;
        file.write_all(&header(shard)).map_err(failed)?;
        for &(id, _) in shard {
            let tensor = merged(weights, id, dtype)?;
            file.write_all(&tensor.bytes).map_err(failed)?;
            written(tensor.bytes.len());
            weight_map.insert(id.name(), name.clone());
        }
        file.sync_all().map_err(failed)?;
    }
    if shards.len() > 1 {
        let index = json!({"metadata": {"total_size": total_size}, "weight_map": weight_map});
        staging.write(INDEX_FILE, format!("{index:#}\n").as_bytes())?;
    }
    Ok(())
}

fn header(shard: &[(TensorId, TensorInfo)]) -> Vec<u8> {
    let tensors = shard.iter().map(|(id, info)| (id.name(), info.clone())).collect();
    let metadata =
        Metadata::new(Some([("format".into(), "pt".into())].into()), tensors).expect("the offsets are in order");
    let mut text = serde_json::to_vec(&metadata).expect("the header is plain data");
    text.resize(text.len().next_multiple_of(8), b' ');
    [&(text.len() as u64).to_le_bytes()[..], &text].concat()
}

/// Added in f32, and rounded once.
fn merged(weights: &dyn Weights, id: TensorId, dtype: Dtype) -> Result<Tensor<'_>> {
    fn rounded<Half: bytemuck::Pod>(values: &[f32]) -> Vec<u8>
    where
        [Half]: HalfFloatSliceExt,
    {
        let mut halves = vec![Half::zeroed(); values.len()];
        halves.convert_from_f32_slice(values);
        bytemuck::cast_slice(&halves).to_vec()
    }
    let (tensor, lora) = (weights.tensor(id)?, weights.lora(id)?);
    if lora.is_none() && tensor.dtype == dtype {
        return Ok(tensor);
    }
    let mut values = tensor.to_f32();
    if let Some(lora) = lora {
        lora.add_to(&mut values);
    }
    Ok(match dtype {
        Dtype::F32 | Dtype::Blocks(_) => Tensor::from_f32(&values),
        Dtype::F16 => Tensor { dtype, bytes: rounded::<f16>(&values).into() },
        Dtype::Bf16 => Tensor { dtype, bytes: rounded::<bf16>(&values).into() },
    })
}

/// A folder inside the destination, so that this may be a mount point. Dropping it removes what is unfinished.
struct Staging {
    path: PathBuf,
    destination: PathBuf,
    made_destination: bool,
    _lock: File,
}

impl Staging {
    const LOCK_FILE: &str = "lock";

    fn create(destination: &Path) -> Result<Self> {
        let failed = |error| Error::io("write to", destination, error);
        let made_destination = !destination.exists();
        if !made_destination
            && fs::read_dir(destination).map_err(failed)?.flatten().any(|entry| entry.file_name() != STAGING_FOLDER)
        {
            return Err(Error::input(format!("{} is not empty", destination.display()))
                .with_hint("give -o a new or empty folder"));
        }
        let path = destination.join(STAGING_FOLDER);
        fs::create_dir_all(&path).map_err(failed)?;
        let is_taken = || Error::input(format!("another merge is writing to {}", destination.display()));
        let lock = lock::claim(&path.join(Self::LOCK_FILE)).map_err(failed)?.ok_or_else(is_taken)?;
        let staging = Self { path, destination: destination.to_owned(), made_destination, _lock: lock };
        // What a killed merge left.
        staging
            .files()
            .and_then(|names| names.iter().try_for_each(|name| fs::remove_file(staging.path.join(name))))
            .map_err(failed)?;
        Ok(staging)
    }

    fn files(&self) -> io::Result<Vec<std::ffi::OsString>> {
        let mut names =
            fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        names.retain(|name| name != Self::LOCK_FILE);
        Ok(names)
    }

    fn failure(&self, name: &str, error: io::Error) -> Error {
        Error::io("write", &self.destination.join(name), error)
    }

    fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        let write = |mut file: File| file.write_all(content).and_then(|()| file.sync_all());
        File::create(self.path.join(name)).and_then(write).map_err(|error| self.failure(name, error))
    }

    /// `config.json` moves last, since it makes the folder a model.
    fn finish(self) -> Result<()> {
        let move_all = || {
            let mut names = self.files()?;
            names.sort_by_key(|name| name == "config.json");
            names.iter().try_for_each(|name| fs::rename(self.path.join(name), self.destination.join(name)))
        };
        move_all().map_err(|error| Error::io("write to", &self.destination, error))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
        if self.made_destination {
            // This fails, as it should, once the folder holds the model.
            let _ = fs::remove_dir(&self.destination);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::checkpoint::{self, BaseTensors, Checkpoint};
    use super::super::files::JsonFile;
    use super::super::source::Folder;
    use super::super::synthetic::SyntheticWeights;
    use super::*;

    #[test]
    fn a_large_model_is_sharded_and_reads_back_merged() {
        let config = r#"{"model_type": "llama", "hidden_size": 32, "num_attention_heads": 2, "vocab_size": 99,
                         "intermediate_size": 48, "num_hidden_layers": 2}"#;
        let config = super::super::config_file::parse(&JsonFile::parse(String::new(), config).unwrap()).unwrap();
        let weights = SyntheticWeights::new(config.clone(), 1).with_lora(4);
        let folder = tempfile::tempdir().unwrap();
        let staging = Staging::create(folder.path()).unwrap();
        write_weights(&weights, Dtype::F16, 20_000, &staging, &mut |_| {}).unwrap();
        staging.finish().unwrap();

        let shards = checkpoint::locate(&Folder::Local(folder.path().into())).unwrap();
        let paths: Vec<_> = shards.iter().map(|shard| shard.path().to_owned()).collect();
        assert_eq!(paths.len(), 3);
        let written = Checkpoint::open(&paths, &config, "", "").unwrap();
        for id in TensorId::all(&config) {
            let mut expected = weights.tensor(id).unwrap().to_f32();
            weights.lora(id).unwrap().inspect(|lora| lora.add_to(&mut expected));
            let expected: Vec<_> = expected.into_iter().map(|value| f16::from_f32(value).to_f32()).collect();
            assert_eq!(written.tensor(id).unwrap().to_f32(), expected);
        }
    }
}
