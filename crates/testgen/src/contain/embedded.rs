//! Folders in the cache that are filled once: the workers' sources, and what is compiled from them.

use std::path::{Path, PathBuf};

use exlong_base::digest::Digest;
use exlong_base::{Error, Result, caches};

/// A short hash of all the parts, as a file name.
pub fn key_of(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    Digest::of_parts(parts).short_hex(24)
}

/// The folder `workers/NAME-KEY` of the cache. If it is missing or damaged, `fill` fills another in its place.
pub fn cached_folder(name: &str, key: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let parent = caches::WORKERS.open()?;
    let folder = std::path::absolute(parent.join(format!("{name}-{key}")));
    let folder = folder.map_err(|error| Error::io("write", &parent, error))?;
    caches::fill_once(&folder, fill).map(|()| folder)
}

/// A folder that holds these files, each given as its relative path and its content.
pub fn unpack(name: &str, files: &[(&str, impl AsRef<[u8]>)]) -> Result<PathBuf> {
    let key = key_of(files.iter().flat_map(|(path, content)| [path.as_bytes(), content.as_ref()]));
    cached_folder(name, &key, |folder| {
        files.iter().try_for_each(|(path, content)| {
            let path = folder.join(path);
            let parent = path.parent().unwrap_or(folder);
            let written = std::fs::create_dir_all(parent).and_then(|()| std::fs::write(&path, content));
            written.map_err(|error| Error::io("write", &path, error))
        })
    })
}
