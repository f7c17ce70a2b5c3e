//! What our own caches hold, and clearing them.

use std::io::ErrorKind;
use std::path::PathBuf;

use crate::storage::cache_dir;
use crate::{Error, Result};

/// A folder of [`cache_dir`]. Only those listed here are ever deleted, since the user may have pointed
/// `EXLONG_GEN_CACHE` at a folder that holds other things too.
#[derive(Clone, Copy)]
pub(crate) struct Cache {
    pub name: &'static str,
    pub description: &'static str,
}

pub(crate) const CACHES: &[Cache] = &[
    Cache { name: "runs", description: "tests found by earlier runs" },
    Cache { name: "packed", description: "merged and packed weights" },
    Cache { name: "cuda", description: "compiled GPU kernels" },
    Cache { name: "workers", description: "the programs that run tests" },
    Cache { name: "builds", description: "built and instrumented copies of Java projects" },
];

impl Cache {
    pub fn path(self) -> PathBuf {
        cache_dir().join(self.name)
    }

    /// The size of each file.
    pub fn sizes(self) -> Vec<u64> {
        let entries = ignore::WalkBuilder::new(self.path()).standard_filters(false).build().flatten();
        entries.filter_map(|entry| entry.metadata().ok()).filter(|file| file.is_file()).map(|file| file.len()).collect()
    }

    /// A running process keeps the files that it has open.
    pub fn clear(self) -> Result<()> {
        match std::fs::remove_dir_all(self.path()) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::io("remove", &self.path(), error)),
            _ => Ok(()),
        }
    }
}
