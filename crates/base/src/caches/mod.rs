//! Our own caches: what they hold, who may read them, and clearing them.

mod sealed;
mod trim;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Once};

use fancy_regex::Regex;
pub use sealed::fill_once;
pub use trim::{hold, limit, trim};

use crate::storage::{self, cache_dir};
use crate::{Error, Result};

/// A folder of [`cache_dir`]. The user may have pointed `EXLONG_GEN_CACHE` at a folder that holds other things, even
/// one of the same name, so only entries that are named as ours are ever changed.
pub struct Cache {
    pub name: &'static str,
    pub description: &'static str,
    entry: LazyLock<Regex>,
}

/// Each takes in the temporary names under which its entries are made.
macro_rules! cache {
    ($name:literal, $description:literal, $entry:literal) => {
        Cache {
            name: $name,
            description: $description,
            entry: LazyLock::new(|| pattern(concat!($entry, r"|\.(tmp|exlong-gen-)[[:alnum:]]{6}\.part"))),
        }
    };
}

pub static RUNS: Cache = cache!("runs", "tests found by earlier runs", r"([0-9a-f]{32}){1,2}\.jsonl");
pub static PACKED: Cache = cache!("packed", "merged and packed weights", r"[0-9a-f]{32}-[a-z0-9]+\.packed");
pub static CUDA: Cache = cache!("cuda", "compiled GPU kernels", r"[0-9a-f]{64}\.(cubin|checked)");
pub static WORKERS: Cache = cache!("workers", "the programs that run tests", "[a-z0-9-]+-[0-9a-f]{24}");
pub static BUILDS: Cache =
    cache!("builds", "built and instrumented copies of Java projects", r"(slot-)?[0-9a-f]{24}-[0-9]+(\.lock)?");
pub static CACHES: [&Cache; 5] = [&RUNS, &PACKED, &CUDA, &WORKERS, &BUILDS];

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("^({text})$")).expect("the patterns of names are valid")
}

fn is_named(path: &Path, pattern: &Regex) -> bool {
    path.file_name().and_then(|name| pattern.is_match(name.to_str()?).ok()).unwrap_or(false)
}

fn listing(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

impl Cache {
    pub fn path(&self) -> PathBuf {
        cache_dir().join(self.name)
    }

    /// The folder, to write in. The first use in a process tidies all the caches.
    pub fn open(&self) -> Result<PathBuf> {
        limit()?;
        let (root, folder) = (cache_dir(), self.path());
        let failed = |error| Error::io("write", &folder, error).with_hint("set EXLONG_GEN_CACHE to a folder of yours");
        let mut private = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut private, 0o700);
        root.parent().map_or(Ok(()), fs::create_dir_all).map_err(failed)?;
        private.recursive(true).create(&folder).map_err(failed)?;
        static TIDIED: Once = Once::new();
        TIDIED.call_once(|| {
            make_private();
            trim::sweep();
        });
        Ok(folder)
    }

    fn entries(&self) -> Vec<PathBuf> {
        listing(&self.path()).into_iter().filter(|path| is_named(path, &self.entry)).collect()
    }

    /// The size of each file.
    pub fn sizes(&self) -> Vec<u64> {
        self.entries().iter().flat_map(|entry| sizes_in(entry)).collect()
    }

    /// A running process keeps the files that it has open.
    pub fn clear(&self) -> Result<()> {
        let remove = |entry: &PathBuf| match storage::remove_all(entry) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::io("remove", entry, error)),
            _ => Ok(()),
        };
        self.entries().iter().try_for_each(remove)
    }
}

fn sizes_in(entry: &Path) -> impl Iterator<Item = u64> + use<> {
    let entries = ignore::WalkBuilder::new(entry).standard_filters(false).build().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).filter(|file| file.is_file()).map(|file| file.len())
}

/// Closes each folder that holds only what is ours to other users. In any other, it closes our entries.
fn make_private() {
    let mut ours = Vec::new();
    for cache in CACHES {
        let entries = cache.entries();
        match entries.len() >= listing(&cache.path()).len() {
            true => ours.push(cache.path()),
            false => entries.iter().for_each(|entry| close(entry)),
        }
    }
    ours.iter().for_each(|folder| close(folder));
    let is_default = storage::path_from_env("EXLONG_GEN_CACHE").is_none();
    if is_default || listing(&cache_dir()).iter().all(|path| ours.contains(path)) {
        close(&cache_dir());
    }
}

/// One that belongs to another user stays as it is.
#[cfg(unix)]
fn close(path: &Path) {
    use std::os::unix::fs::PermissionsExt;
    let mode = path.metadata().map_or(0, |metadata| metadata.permissions().mode());
    // The sticky bit marks a folder that is meant for all, such as /tmp.
    if mode & 0o077 != 0 && mode & 0o1000 == 0 {
        let _ = fs::set_permissions(path, fs::Permissions::from_mode(mode & 0o700));
    }
}

/// A user's own folders are private there already.
#[cfg(not(unix))]
fn close(_: &Path) {}
