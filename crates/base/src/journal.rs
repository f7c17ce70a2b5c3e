//! A file of JSON lines, each synced as it is appended, from which stopped work goes on.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::PathBuf;

use serde::Serialize;

use crate::{Error, Result, caches, lock};

pub struct Journal {
    pub path: PathBuf,
    file: File,
}

impl Journal {
    /// Opens or creates one for a single writer, who then calls [`lock`](Self::lock).
    pub fn open(path: PathBuf) -> Result<Self> {
        Self::with_mode(path, 0o666)
    }

    /// Opens or creates one in our cache. Several processes may append to it, and it is not trimmed away meanwhile.
    pub fn in_cache(path: PathBuf) -> Result<Self> {
        let mut journal = Self::with_mode(path, 0o600)?;
        // On Windows a shared lock forbids writing, and an open file cannot be removed anyway.
        if cfg!(unix) {
            caches::hold(&journal.file);
        }
        // A kill may have cut the last line short, and cutting that off could hit another writer's.
        if journal.scan(|_| Ok(true))? < journal.bytes() {
            journal.write(b"\n")?;
        }
        Ok(journal)
    }

    fn with_mode(path: PathBuf, _mode: u32) -> Result<Self> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, _mode);
        let file = options.read(true).append(true).create(true).open(&path);
        Ok(Self { file: file.map_err(|error| Error::io("write", &path, error))?, path })
    }

    pub fn read_only(path: PathBuf) -> Result<Self> {
        Ok(Self { file: File::open(&path).map_err(|error| Error::io("read", &path, error))?, path })
    }

    /// See [`lock::exclusive`].
    pub fn lock(&self) -> io::Result<bool> {
        lock::exclusive(&self.file)
    }

    pub fn bytes(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    /// Returns once the lines are on the disk.
    pub fn append(&mut self, lines: &[impl Serialize]) -> Result<()> {
        let line = |line| serde_json::to_string(line).expect("a journal line is JSON") + "\n";
        self.write(lines.iter().map(line).collect::<String>().as_bytes())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = self.file.write_all(bytes).and_then(|()| self.file.sync_data());
        written.map_err(|error| Error::io("write", &self.path, error))
    }

    /// At most so many bytes of it, with the line end if they reach that.
    pub fn first_line(&self, most: u64) -> Result<Vec<u8>> {
        let mut line = Vec::new();
        self.reader()?.take(most).read_until(b'\n', &mut line).map_err(|error| Error::io("read", &self.path, error))?;
        Ok(line)
    }

    /// Shows each whole line to `is_sound`, and gives the offset after the last one that was.
    pub fn scan(&self, mut is_sound: impl FnMut(&[u8]) -> Result<bool>) -> Result<u64> {
        let (mut reader, mut line, mut offset, mut sound) = (self.reader()?, Vec::new(), 0, 0);
        loop {
            line.clear();
            offset += reader.read_until(b'\n', &mut line).map_err(|error| Error::io("read", &self.path, error))? as u64;
            if !line.ends_with(b"\n") {
                return Ok(sound);
            }
            if is_sound(&line)? {
                sound = offset;
            }
        }
    }

    fn reader(&self) -> Result<BufReader<&File>> {
        (&self.file).rewind().map_err(|error| Error::io("read", &self.path, error))?;
        Ok(BufReader::new(&self.file))
    }

    pub fn truncate(&mut self, length: u64) -> Result<()> {
        // Windows does not let a handle that only appends do this.
        let cut = File::options().write(true).open(&self.path).and_then(|file| file.set_len(length));
        cut.map_err(|error| Error::io("write", &self.path, error))
    }
}
