//! What a run has achieved so far, kept in the cache so that the same command goes on from there.

use std::cell::LazyCell;
use std::fs::File;
use std::io::{Read, Write};
use std::marker::PhantomData;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::RunKey;
use crate::digest::Digest;
use crate::{Error, Result, caches};

/// Lines of JSON. Whoever hands over a test from here checks it again, so a stale entry costs time and never trust.
pub(crate) struct Journal<T> {
    path: PathBuf,
    file: File,
    key: RunKey,
    entry: PhantomData<fn(T)>,
}

#[derive(Serialize, Deserialize)]
struct Line<T> {
    /// The stamp of the model, if it had been loaded.
    model: Option<String>,
    entry: T,
}

impl<T: Serialize + DeserializeOwned> Journal<T> {
    /// The journal of the runs with this key, and its entries, less those that other weights had a part in.
    /// `subject` starts with the name and version of `T`, and says what is worked on. `afresh` forgets the entries.
    pub fn open(key: &RunKey, subject: &str, afresh: bool) -> Result<(Self, Vec<T>)> {
        let folder = caches::RUNS.open()?;
        let path = folder.join(Digest::of_parts([&key.settings, subject]).short_hex(32) + ".jsonl");
        let mut bytes = Vec::new();
        let mut open = || {
            let mut options = File::options();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            let mut file = options.read(true).append(true).create(true).open(&path)?;
            // On Windows a shared lock forbids writing, and an open file cannot be removed anyway.
            if cfg!(unix) {
                caches::hold(&file);
            }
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
        let present = LazyCell::new(|| key.model_on_disk());
        let lines = bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Line<T>>(line).ok());
        let lines = lines.filter(|line| line.model.as_ref().is_none_or(|model| *model == *present));
        Ok((Self { path, file, key: key.clone(), entry: PhantomData }, lines.map(|line| line.entry).collect()))
    }

    /// For a run that has ended, and whose entries nobody would check again.
    pub fn discard(self) {
        std::fs::remove_file(self.path).ok();
    }

    /// Returns once the entry is on the disk.
    pub fn append(&mut self, entry: &T) -> Result<()> {
        let line = Line { model: self.key.loaded_model().map(String::from), entry };
        let line = serde_json::to_string(&line).expect("a journal entry is JSON") + "\n";
        let written = self.file.write_all(line.as_bytes()).and_then(|()| self.file.sync_data());
        written.map_err(|error| Error::io("write", &self.path, error))
    }
}
