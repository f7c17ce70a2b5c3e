//! One file's way into the cache: locked, resumable, checked, and only then given its name.
//!
//! hf-hub brings the bytes and links the snapshot. Left to fill the cache by itself, it would check nothing, not even
//! the status of the answer that it saves, and would start a broken download again.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use exlong_base::digest::Digest;
use exlong_base::{Error, Result, lock};
use futures_util::StreamExt;
use hf_hub::{HFError, HFResult};

use super::RepoId;
use super::client::{Client, RETRIES, cause, within};
use super::lookup::Remote;

/// Smaller files come too fast to be worth a progress report.
const REPORTED_BYTES: u64 = 100_000;

pub(super) struct Download {
    pub client: Rc<Client>,
    pub repo: RepoId,
    pub name: String,
    pub remote: Remote,
    pub blob: PathBuf,
}

/// The part of a file that has arrived.
struct Partial {
    file: File,
    length: u64,
    digest: Digest,
}

impl Partial {
    fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        let mut digest = Digest::default();
        let length = digest.add_all(&mut file)?;
        Ok(Self { file, length, digest })
    }

    fn clear(&mut self) -> io::Result<()> {
        (self.length, self.digest) = (0, Digest::default());
        self.file.set_len(0).and_then(|()| self.file.rewind())
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.digest.add(bytes);
        self.length += bytes.len() as u64;
        Ok(())
    }
}

/// 0 for a file that is not there.
pub(super) fn length(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

impl Download {
    pub fn missing_bytes(&self, pointer: &Path) -> u64 {
        let copies = [pointer.into(), self.blob.clone(), self.partial_path()].into_iter().chain(self.xet_files());
        self.remote.size.saturating_sub(copies.map(|path| length(&path)).max().unwrap_or(0))
    }

    /// Makes `pointer`, the file's place in its snapshot, lead to a sound copy.
    pub fn run(&self, pointer: &Path) -> Result<()> {
        let locks = self.client.environment.cache.join(".locks").join(self.repo.folder_name());
        let lock = locks.join(format!("{}.lock", self.remote.etag));
        for folder in [&lock, &self.blob, pointer].into_iter().filter_map(Path::parent) {
            fs::create_dir_all(folder).map_err(|error| Error::io("create", folder, error))?;
        }
        let _lock = self.take_lock(&lock).map_err(|error| Error::io("lock", &lock, error))?;
        if self.is_sound(pointer) {
            return Ok(());
        }
        if !self.is_sound(&self.blob) {
            self.download()?;
        }
        self.link(pointer)
    }

    /// Takes the number of bytes that have arrived.
    pub fn reporter(&self) -> impl Fn(u64) + Sync {
        let (progress, size) = (self.client.progress.clone(), self.remote.size);
        let task = format!("downloading {} of {}", self.name, self.repo);
        move |done| {
            if size >= REPORTED_BYTES {
                progress.bytes(&task, done, size);
            }
        }
    }

    fn partial_path(&self) -> PathBuf {
        self.blob.with_added_extension("incomplete")
    }

    fn take_lock(&self, path: &Path) -> io::Result<File> {
        let file = File::options().append(true).create(true).open(path)?;
        let progress = &self.client.progress;
        let announce = || progress.notice(format!("waiting for another process that is downloading {}", self.name));
        // The checksum still keeps a mixed-up file out of the cache.
        lock::wait(&file, announce).unwrap_or_else(|error| progress.detail(format!("downloading unlocked: {error}")));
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
        self.take_from_xet(&path).map_err(failed)?;
        if self.remote.is_xet && self.client.environment.uses_xet && length(&path) == 0 {
            if let Err(error) = self.receive_through_xet() {
                self.client.progress.detail(format!("going on with {} without Xet: {}", self.name, cause(error)));
            }
            self.take_from_xet(&path).map_err(failed)?;
        }
        let mut partial = Partial::open(&path).map_err(failed)?;
        let resumed = partial.length > 0;
        self.complete(&mut partial)?;
        // After a power cut, what an earlier run left may not be what it wrote.
        if resumed && !self.matches(partial.length, partial.digest.clone()) {
            partial.clear().map_err(failed)?;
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
            let Err(error) = self.receive(partial)? else { continue };
            if partial.length > furthest {
                (retry, furthest) = (0, partial.length);
            }
            self.recover(error, &mut retry)?;
        }
        Ok(())
    }

    /// Takes what one connection gives, and says why if it broke.
    fn receive(&self, partial: &mut Partial) -> Result<HFResult<()>> {
        let Self { repo, name, remote: Remote { commit, size, .. }, .. } = self;
        let (report, patience) = (self.reporter(), self.client.environment.download_timeout);
        self.client.run(|hub, _| async move {
            let rest = (partial.length > 0).then_some(partial.length..*size);
            let (coming, mut stream) = within(patience, repo.stream(&hub, commit, name, rest)).await??;
            // The server seems to ignore ranges, so the next request asks for the whole file.
            if partial.length > 0 && coming != Some(size - partial.length) {
                return Ok(partial.clear()?);
            }
            report(partial.length);
            while partial.length < *size {
                let ended = || HFError::Other("the connection was closed".into());
                partial.append(&within(patience, stream.next()).await?.ok_or_else(ended)??)?;
                report(partial.length);
            }
            Ok(())
        })
    }

    /// With the blob in its place, hf-hub only links it. Where it cannot, the blob itself moves, as in Python.
    fn link(&self, pointer: &Path) -> Result<()> {
        let Self { repo, name, remote: Remote { commit, .. }, .. } = self;
        let (patience, mut retry) = (self.client.environment.lookup_timeout, 0);
        let failed = |error| Error::io("write", pointer, error);
        if pointer.symlink_metadata().is_ok() {
            fs::remove_file(pointer).map_err(failed)?;
        }
        loop {
            match self.client.run(|hub, _| async move {
                within(patience, repo.on(&hub).download_file().filename(name).revision(commit).send()).await?
            })? {
                Ok(_) => return Ok(()),
                Err(HFError::Io(_) | HFError::MalformedResponse { .. }) => {
                    return fs::rename(&self.blob, pointer).map_err(failed);
                }
                Err(error) => self.recover(error, &mut retry)?,
            }
        }
    }

    /// Gets ready for another try, or gives up.
    fn recover(&self, error: HFError, retry: &mut u32) -> Result<()> {
        let problem = format!("the download of {} of {} broke off", self.name, self.repo);
        match error {
            HFError::Io(error) => return Err(Error::io("write", &self.partial_path(), error)),
            error if *retry == RETRIES => {
                return Err(Error::environment(problem)
                    .with_source(cause(error))
                    .with_hint("run the same command again: it goes on where it stopped"));
            }
            HFError::RateLimited { retry_after: Some(asked), .. } => self.client.pause(*retry, Some(asked), &problem),
            // A look-up waits for as long as the hub asks, drops a stale token, or explains the refusal.
            HFError::RateLimited { .. } | HFError::AuthRequired { .. } | HFError::Forbidden { .. } => {
                self.client.look_up(&self.repo, &self.remote.commit, &self.name)?;
                self.client.pause(*retry, None, &problem);
            }
            _ => self.client.pause(*retry, None, &problem),
        }
        self.client.disconnect();
        *retry += 1;
        Ok(())
    }
}
