//! Reading the small files of a model, and telling large ones apart.

use std::path::Path;

use exlong_base::digest::Digest;
use exlong_base::{Error, Result, checksum, size};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// Several times the largest tokenizer in use.
const MAX_TEXT_BYTES: u64 = 100_000_000;

pub(super) fn read_text(path: &Path) -> Result<String> {
    let bytes = exlong_base::text::read_at_most(path, MAX_TEXT_BYTES)?;
    refuse_lfs_pointer(path, &bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// A clone made without Git LFS holds a short note in the place of each large file.
pub(super) fn refuse_lfs_pointer(path: &Path, start: &[u8]) -> Result<()> {
    if start.starts_with(b"version https://git-lfs") {
        return Err(Error::input(format!("{} is a Git LFS pointer, not the file itself", path.display()))
            .with_hint("run `git lfs pull` in its folder"));
    }
    Ok(())
}

/// A JSON object whose errors name the file and the key.
#[derive(Clone)]
pub(super) struct JsonFile {
    /// The path, and for a nested object its key.
    origin: String,
    pub fields: Map<String, Value>,
}

impl JsonFile {
    pub fn new(origin: String, fields: Map<String, Value>) -> Self {
        Self { origin, fields }
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path.display().to_string(), &read_text(path)?)
    }

    pub fn parse(origin: String, text: &str) -> Result<Self> {
        match serde_json::from_str(text) {
            Ok(fields) => Ok(Self { origin, fields }),
            Err(error) => Err(Error::input(format!("{origin} is not a JSON object")).with_source(error)),
        }
    }

    /// The value of a key; null counts as absent.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let Some(value) = self.fields.get(key) else { return Ok(None) };
        serde_json::from_value(value.clone())
            .map_err(|error| self.error(format!("`{key}` is not valid")).with_source(error))
    }

    pub fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| self.error(format!("`{key}` is missing")))
    }

    /// A value that may be written alone or in a list.
    pub fn list<T: DeserializeOwned>(&self, key: &str) -> Result<Vec<T>> {
        if self.fields.get(key).is_some_and(Value::is_array) {
            self.require(key)
        } else {
            Ok(self.get(key)?.into_iter().collect())
        }
    }

    pub fn object(&self, key: &str) -> Result<Option<Self>> {
        Ok(self.get(key)?.map(|fields| Self { origin: format!("{}, in `{key}`", self.origin), fields }))
    }

    /// Whether a key holds anything but null, false or an empty collection.
    pub fn is_set(&self, key: &str) -> bool {
        match self.fields.get(key) {
            None | Some(Value::Null | Value::Bool(false)) => false,
            Some(Value::Array(items)) => !items.is_empty(),
            Some(Value::Object(fields)) => !fields.is_empty(),
            Some(_) => true,
        }
    }

    pub fn error(&self, problem: impl AsRef<str>) -> Error {
        Error::input(format!("{}: {}", self.origin, problem.as_ref()))
    }
}

/// Adds to `digest` what changes when a file does: its hash in the hub's cache, or else its checksum.
pub(super) fn stamp(path: &Path, digest: &mut Digest) -> Result<()> {
    let failed = |error| Error::io("read", path, error);
    match std::fs::read_link(path).ok().as_deref().and_then(blob_name) {
        Some(hash) => {
            // A damaged blob that is downloaded again keeps its name, and what was packed from it must go.
            let blob = path.metadata().map_err(failed)?;
            digest.add_part(format!("{hash} {} {:?}", blob.len(), blob.modified().ok()));
        }
        None => digest.add(checksum::of_file(path).map_err(failed)?),
    }
    Ok(())
}

pub(super) fn blob_name(target: &Path) -> Option<&str> {
    target.file_name()?.to_str().filter(|_| target.parent().is_some_and(|folder| folder.ends_with("blobs")))
}

/// Whether a name from a server or an index stays inside the folder that it is joined to.
pub(super) fn is_inner_path(name: &str) -> bool {
    !name.contains(['\\', ':', '\0']) && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

/// `folder` need not exist yet. A disk that does not tell its free space passes.
pub(super) fn check_disk(what: &str, needed: u64, folder: &Path, hint: &str) -> Result<()> {
    let existing = folder.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(Path::new("."));
    match fs4::available_space(existing) {
        Ok(free) if free < needed => {
            let (needed, free, folder) = (size::decimal(needed), size::decimal(free), folder.display());
            Err(Error::environment(format!("{what} needs {needed} of disk space in {folder}, but {free} is free"))
                .with_hint(hint))
        }
        _ => Ok(()),
    }
}
