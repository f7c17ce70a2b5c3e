//! Folders in the cache that are filled once: the workers' sources, and what is compiled from them.

use std::path::{Path, PathBuf};

use crate::digest::Digest;
use crate::storage::cache_dir;
use crate::{Error, Result};

/// A short hash of all the parts, as a file name.
pub(crate) fn key_of(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    Digest::of_parts(parts).short_hex(24)
}

/// The folder `workers/NAME-KEY` of the cache. If it is missing, `fill` fills another that is then renamed to it.
pub(crate) fn cached_folder(name: &str, key: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let parent = cache_dir().join("workers");
    let failed = |error| Error::io("write", &parent, error).with_hint("set EXLONG_GEN_CACHE to a folder of yours");
    let folder = std::path::absolute(parent.join(format!("{name}-{key}"))).map_err(failed)?;
    if folder.is_dir() {
        return Ok(folder);
    }
    std::fs::create_dir_all(&parent).map_err(failed)?;
    let part = tempfile::Builder::new().suffix(".part").tempdir_in(&parent).map_err(failed)?;
    fill(part.path())?;
    match std::fs::rename(part.path(), &folder) {
        // Another process may have been quicker.
        Err(error) if !folder.is_dir() => Err(failed(error)),
        _ => Ok(folder),
    }
}

/// A folder that holds these files, each given as its relative path and its text.
pub(crate) fn unpack(name: &str, files: &[(&str, &str)]) -> Result<PathBuf> {
    cached_folder(name, &key_of(files.iter().flat_map(|&(path, text)| [path, text])), |folder| {
        files.iter().try_for_each(|(path, text)| {
            let path = folder.join(path);
            let parent = path.parent().unwrap_or(folder);
            let written = std::fs::create_dir_all(parent).and_then(|()| std::fs::write(&path, text));
            written.map_err(|error| Error::io("write", &path, error))
        })
    })
}
