//! What tells one model's files from another's, without reading all of them.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::UNIX_EPOCH;

use exlong_base::digest::Digest;
use exlong_base::{Error, Result};

use super::files::{blob_name, stamp};

const SAMPLES: u64 = 16;

#[derive(Default)]
pub(super) struct Fingerprint {
    /// For our caches, which may be rebuilt.
    pub for_caches: Digest,
    /// Training checkpoints hold a digest of this, so what goes into it must never change.
    pub for_checkpoints: Digest,
}

impl Fingerprint {
    pub fn add(&mut self, bytes: impl AsRef<[u8]>) {
        self.for_caches.add(&bytes);
        self.for_checkpoints.add(&bytes);
    }

    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        stamp(path, &mut self.for_caches)?;
        sample(path, &mut self.for_checkpoints).map_err(|error| Error::io("read", path, error))
    }
}

/// Its size, its hash in the hub's cache or else its time, and samples of its content.
fn sample(path: &Path, digest: &mut Digest) -> std::io::Result<()> {
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    digest.add(metadata.len().to_le_bytes());
    match std::fs::read_link(path).ok().as_deref().and_then(blob_name) {
        Some(hash) => digest.add(hash),
        None => {
            digest.add(metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().to_le_bytes())
        }
    }
    (0..SAMPLES).try_for_each(|sample| {
        file.seek(SeekFrom::Start(metadata.len() / SAMPLES * sample))?;
        digest.add_all((&file).take(4096)).map(drop)
    })
}
