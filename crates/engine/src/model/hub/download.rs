//! One file's way into the cache: locked, resumable, checked, and only then given its name.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use exlong_base::digest::Digest;
use exlong_base::{Error, Result};

use super::RepoId;
use super::http::{Client, RETRIES, Remote};

/// Smaller files come too fast to be worth a progress report.
const REPORTED_BYTES: u64 = 100_000;

pub(super) struct Download {
    pub client: Rc<Client>,
    pub repo: RepoId,
    pub name: String,
    pub url: String,
    pub remote: Remote,
    pub blob: PathBuf,
    pub lock: PathBuf,
}

/// The part of a file that has arrived.
struct Partial {
    path: PathBuf,
    file: File,
    length: u64,
    digest: Digest,
}

impl Partial {
    fn open(path: PathBuf) -> io::Result<Self> {
        let mut file = File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
        let mut digest = Digest::default();
        let length = digest.add_all(&mut file)?;
        Ok(Self { path, file, length, digest })
    }

    fn clear(&mut self) -> Result<()> {
        (self.length, self.digest) = (0, Digest::default());
        self.file.set_len(0).and_then(|()| self.file.rewind()).map_err(|error| Error::io("write", &self.path, error))
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(|error| Error::io("write", &self.path, error))?;
        self.digest.add(bytes);
        self.length += bytes.len() as u64;
        Ok(())
    }
}

impl Download {
    pub fn missing_bytes(&self, pointer: &Path) -> u64 {
        let lengths = [pointer, &self.blob, &self.partial_path()].map(|path| path.metadata().map_or(0, |m| m.len()));
        self.remote.size.saturating_sub(lengths.into_iter().max().unwrap_or(0))
    }

    /// Makes `pointer`, the file's place in its snapshot, lead to a sound copy.
    pub fn run(&self, pointer: &Path) -> Result<()> {
        for folder in [&self.lock, &self.blob, pointer].into_iter().filter_map(Path::parent) {
            fs::create_dir_all(folder).map_err(|error| Error::io("create", folder, error))?;
        }
        let _lock = self.take_lock().map_err(|error| Error::io("lock", &self.lock, error))?;
        if self.is_sound(pointer) {
            return Ok(());
        }
        if !self.is_sound(&self.blob) {
            self.download()?;
        }
        self.link(pointer).map_err(|error| Error::io("write", pointer, error))
    }

    fn partial_path(&self) -> PathBuf {
        self.blob.with_added_extension("incomplete")
    }

    fn take_lock(&self) -> io::Result<File> {
        let file = File::options().append(true).create(true).open(&self.lock)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                self.client.progress.notice(format!("waiting for another process that is downloading {}", self.name));
                file.lock()?;
            }
            // Some cluster file systems have no locks. The checksum still keeps a mixed-up file out of the cache.
            Err(TryLockError::Error(error)) => self.client.progress.detail(format!("downloading unlocked: {error}")),
            Ok(()) => {}
        }
        Ok(file)
    }

    fn is_sound(&self, path: &Path) -> bool {
        let mut digest = Digest::default();
        let length = File::open(path).and_then(|file| digest.add_all(file));
        length.is_ok_and(|length| self.matches(length, digest))
    }

    /// Only the tag of a large file is sure to be a hash of its content.
    fn matches(&self, length: u64, digest: Digest) -> bool {
        let Remote { etag, size, .. } = &self.remote;
        length == *size && (etag.len() != 64 || digest.hex().eq_ignore_ascii_case(etag))
    }

    fn download(&self) -> Result<()> {
        let path = self.partial_path();
        let failed = |error| Error::io("write", &path, error);
        let mut partial = Partial::open(path.clone()).map_err(failed)?;
        let resumed = partial.length > 0;
        self.complete(&mut partial)?;
        // After a power cut, what an earlier run left may not be what it wrote.
        if resumed && !self.matches(partial.length, partial.digest.clone()) {
            partial.clear()?;
            self.complete(&mut partial)?;
        }
        if !self.matches(partial.length, partial.digest) {
            drop(partial.file);
            fs::remove_file(&path).map_err(failed)?;
            return Err(Error::environment(format!("{} of {} arrived with a wrong checksum", self.name, self.repo))
                .with_hint("run the same command again; if this stays, check HF_ENDPOINT and any proxy on the way"));
        }
        partial.file.sync_all().map_err(failed)?;
        drop(partial.file);
        fs::rename(&path, &self.blob).map_err(failed)
    }

    /// Goes on through broken connections for as long as they bring something new.
    fn complete(&self, partial: &mut Partial) -> Result<()> {
        let (mut retry, mut furthest) = (0, partial.length);
        while partial.length < self.remote.size {
            let Some(breakage) = self.receive(partial)? else { break };
            if partial.length > furthest {
                (retry, furthest) = (0, partial.length);
            }
            let problem = format!("the download of {} of {} broke off", self.name, self.repo);
            if retry == RETRIES {
                return Err(Error::environment(problem)
                    .with_source(breakage)
                    .with_hint("run the same command again: it goes on where it stopped"));
            }
            self.client.pause(retry, None, &problem);
            retry += 1;
        }
        Ok(())
    }

    /// Takes what one connection gives. If that was not the rest of the file, says why.
    fn receive(&self, partial: &mut Partial) -> Result<Option<io::Error>> {
        let size = self.remote.size;
        let (body, start) = self.client.get(&self.url, partial.length, &self.repo)?;
        if start != partial.length {
            partial.clear()?;
        }
        let task = format!("downloading {} of {}", self.name, self.repo);
        let mut reader = body.into_reader().take(size - start);
        let mut buffer = vec![0; 1 << 18];
        loop {
            if size >= REPORTED_BYTES {
                self.client.progress.bytes(&task, partial.length, size);
            }
            if partial.length == size {
                // Seeing the end of the body frees the connection for the next request.
                let _ = reader.into_inner().read(&mut buffer);
                return Ok(None);
            }
            match reader.read(&mut buffer) {
                Ok(0) => return Ok(Some(io::ErrorKind::UnexpectedEof.into())),
                Ok(count) => partial.append(&buffer[..count])?,
                Err(error) => return Ok(Some(error)),
            }
        }
    }

    /// A relative link, so that the cache can be moved. Where there are no links the blob itself moves, as in Python.
    fn link(&self, pointer: &Path) -> io::Result<()> {
        if pointer.symlink_metadata().is_ok() {
            fs::remove_file(pointer)?;
        }
        #[cfg(unix)]
        {
            let up = "../".repeat(2 + self.name.matches('/').count());
            if std::os::unix::fs::symlink(format!("{up}blobs/{}", self.remote.etag), pointer).is_ok() {
                return Ok(());
            }
        }
        fs::rename(&self.blob, pointer)
    }
}
