//! What a run has achieved so far, kept in the cache so that the same command goes on from there.

use std::fs::File;
use std::io::{Read, Write};
use std::marker::PhantomData;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::digest::Digest;
use crate::storage::cache_dir;
use crate::{Error, Result};

/// Lines of JSON. Whoever hands over a test from here checks it again, so a stale entry costs time and never trust.
pub(crate) struct Journal<T> {
    path: PathBuf,
    file: File,
    entry: PhantomData<fn(T)>,
}

impl<T: Serialize + DeserializeOwned> Journal<T> {
    /// The journal of the runs that `key` describes, which starts with the name and version of `T`, and its entries.
    /// `afresh` forgets them.
    pub fn open(key: &str, afresh: bool) -> Result<(Self, Vec<T>)> {
        let folder = cache_dir().join("runs");
        let path = folder.join(Digest::of(key).hex() + ".jsonl");
        let mut bytes = Vec::new();
        let mut open = || {
            std::fs::create_dir_all(&folder)?;
            let mut file = File::options().read(true).append(true).create(true).open(&path)?;
            if afresh {
                file.set_len(0)?;
            }
            file.read_to_end(&mut bytes)?;
            // A kill may have cut the last line short.
            if bytes.last().is_some_and(|&last| last != b'\n') {
                file.write_all(b"\n")?;
            }
            Ok(file)
        };
        let file = open().map_err(|error| Error::io("write", &path, error))?;
        let entries = bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        Ok((Self { path, file, entry: PhantomData }, entries.collect()))
    }

    /// For a run that has ended, and whose entries nobody would check again.
    pub fn discard(self) {
        std::fs::remove_file(self.path).ok();
    }

    /// Returns once the entry is on the disk.
    pub fn append(&mut self, entry: &T) -> Result<()> {
        let line = serde_json::to_string(entry).expect("a journal entry is JSON") + "\n";
        let written = self.file.write_all(line.as_bytes()).and_then(|()| self.file.sync_data());
        written.map_err(|error| Error::io("write", &self.path, error))
    }
}
