//! The Hugging Face hub, through the hf-hub crate and the cache that it shares with Python's `huggingface_hub`.
//!
//! What is cached is used without asking the hub, so that a start costs no round trip. Only a refreshing
//! [`Hub`] looks for a newer commit. The cache is read here, since hf-hub reads it only through a client, which
//! cannot be made on a machine without certificates.

mod client;
mod download;
mod environment;
mod id;
mod lookup;
mod xet;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use exlong_base::{Error, ErrorKind, Progress, Result, storage};

use super::files::is_inner_path;
use client::{Client, RateLimited};
use download::Download;
pub use environment::Environment;
pub(crate) use id::RepoId;
use lookup::Remote;

/// The local copy of `hf://datasets/ORG/NAME[@REVISION]/PATH`. Data changes more often than a model does, so the
/// hub is asked each time, and the cache stands in when it cannot answer.
pub(crate) fn fetch_dataset_file(url: &str, progress: &Progress) -> Result<PathBuf> {
    let (id, name) = RepoId::dataset_file(url).ok_or_else(|| {
        Error::input(format!("'{url}' does not name a file of a data set"))
            .with_hint("write hf://datasets/ORG/NAME/PATH, or hf://datasets/ORG/NAME@REVISION/PATH")
    })?;
    let fetch = |hub: Hub| {
        let repo = hub.repo(id.clone());
        let missing = || Error::input(format!("the hub has no {name} in the data set {id}"));
        let path = repo.find(&[&name])?.ok_or_else(missing)?.fetch()?;
        repo.keep().map(|()| path)
    };
    fetch(Hub::refreshing(progress)).or_else(|error| match fetch(Hub::offline()) {
        Ok(path) if error.kind() == ErrorKind::Environment => {
            progress.notice(format!("using the cached {name}: {}", error.with_causes()));
            Ok(path)
        }
        _ => Err(error),
    })
}

pub(super) fn is_rate_limit(error: &Error) -> bool {
    std::error::Error::source(error).is_some_and(|cause| cause.is::<RateLimited>())
}

#[derive(Clone)]
pub(crate) struct Hub {
    client: Rc<Client>,
    refresh: bool,
}

impl Hub {
    pub fn new(progress: &Progress) -> Self {
        Self { client: Rc::new(Client::new(Environment::read(), progress.clone())), refresh: false }
    }

    /// Asks for the newest commit, and checks cached files against it.
    pub fn refreshing(progress: &Progress) -> Self {
        let hub = Self::new(progress);
        Self { refresh: !hub.client.environment.offline, ..hub }
    }

    /// Never asks the hub.
    pub fn offline() -> Self {
        let environment = Environment { offline: true, ..Environment::read() };
        Self { client: Rc::new(Client::new(environment, Progress::default())), refresh: false }
    }

    pub fn cache(&self) -> &Path {
        &self.client.environment.cache
    }

    pub fn is_refreshing(&self) -> bool {
        self.refresh
    }

    pub fn progress(&self) -> &Progress {
        &self.client.progress
    }

    pub fn repo(&self, id: RepoId) -> Repo {
        let folder = self.cache().join(id.folder_name());
        let known = if is_commit(&id.revision) {
            Some(id.revision.clone())
        } else if self.refresh {
            None
        } else {
            let cached = std::fs::read_to_string(folder.join("refs").join(&id.revision)).ok();
            cached.map(|commit| commit.trim().to_owned()).filter(|commit| is_commit(commit))
        };
        let was_cached = known.as_ref().is_some_and(|commit| folder.join("snapshots").join(commit).is_dir());
        Repo { hub: self.clone(), id, folder, commit: known.map(OnceCell::from).unwrap_or_default(), was_cached }
    }
}

fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// One revision of a repository. The first answer pins its commit, so that all files belong together.
pub(crate) struct Repo {
    hub: Hub,
    id: RepoId,
    folder: PathBuf,
    commit: OnceCell<String>,
    was_cached: bool,
}

impl Repo {
    pub fn id(&self) -> &RepoId {
        &self.id
    }

    /// The first of these files that the repository has. One that is cached wins, and nothing is downloaded.
    pub fn find(&self, names: &[&str]) -> Result<Option<RepoFile>> {
        if let Some(snapshot) = self.of_commit("snapshots").filter(|_| !self.hub.refresh)
            && let Some(file) = names.iter().find_map(|name| RepoFile::on_disk(&snapshot, name))
        {
            return Ok(Some(file));
        }
        names.iter().find_map(|name| self.look_up(name).transpose()).transpose()
    }

    /// As `find`, but a cached model stays usable without this file while the hub is out of reach.
    pub fn find_optional(&self, name: &str) -> Result<Option<RepoFile>> {
        self.find(&[name]).or_else(|error| {
            if !self.was_cached || self.hub.refresh {
                return Err(error);
            }
            self.hub.client.progress.detail(format!("going on without {name}: {}", error.with_causes()));
            Ok(None)
        })
    }

    /// The files that are cached, with `/` between the parts of their names. None while refreshing.
    pub fn cached_names(&self) -> Vec<String> {
        let Some(snapshot) = self.of_commit("snapshots").filter(|_| !self.hub.refresh) else { return Vec::new() };
        let entries = ignore::WalkBuilder::new(&snapshot).standard_filters(false).build().flatten();
        let name = |path: &Path| Some(path.strip_prefix(&snapshot).ok()?.to_str()?.replace('\\', "/"));
        entries.filter(|entry| entry.path().is_file()).filter_map(|entry| name(entry.path())).collect()
    }

    /// All the files that the hub has.
    pub fn names(&self) -> Result<Vec<String>> {
        let client = &self.hub.client;
        if client.environment.offline {
            return Err(self.uncached("the file"));
        }
        let revision = self.commit.get().unwrap_or(&self.id.revision);
        // This request gets its retries, and says what a refusal means.
        client.look_up(&self.id, revision, ".gitattributes")?;
        let (id, patience) = (&self.id, client.environment.lookup_timeout);
        let names =
            client.run(|hub, _| async move { client::within(patience, id.file_names(&hub, revision)).await? })?;
        let failed = |error| Error::environment(format!("cannot list the files of {}", self.id)).with_source(error);
        Ok(names
            .map_err(|error| failed(client::cause(error)))?
            .into_iter()
            .filter(|name| is_inner_path(name))
            .collect())
    }

    fn uncached(&self, name: &str) -> Error {
        Error::environment(format!("{name} of {} is not cached, and HF_HUB_OFFLINE is set", self.id))
            .with_hint("run `exlong-gen models pull` with the model's name while online")
    }

    /// Points the revision's name at the commit in use.
    pub fn keep(&self) -> Result<()> {
        let Some(commit) = self.commit.get().filter(|commit| **commit != self.id.revision) else { return Ok(()) };
        let path = self.folder.join("refs").join(&self.id.revision);
        if std::fs::read_to_string(&path).is_ok_and(|kept| kept.trim() == commit) {
            return Ok(());
        }
        storage::write(&path, commit)
    }

    fn of_commit(&self, part: &str) -> Option<PathBuf> {
        self.commit.get().map(|commit| self.folder.join(part).join(commit))
    }

    fn look_up(&self, name: &str) -> Result<Option<RepoFile>> {
        let absence = self.of_commit(".no_exist").map(|folder| folder.join(name));
        if !self.hub.refresh && absence.as_ref().is_some_and(|marker| marker.exists()) {
            return Ok(None);
        }
        let client = &self.hub.client;
        if client.environment.offline {
            return Err(self.uncached(name));
        }
        let revision = self.commit.get().unwrap_or(&self.id.revision);
        let Some(remote) = client.look_up(&self.id, revision, name)? else {
            // The marker only saves a request next time, so a cache that cannot be written is no failure.
            if let Some(marker) = absence {
                let _ = marker.parent().map(std::fs::create_dir_all);
                let _ = std::fs::write(marker, "");
            }
            return Ok(None);
        };
        let is_first = self.commit.get().is_none();
        let commit = self.commit.get_or_init(|| remote.commit.clone());
        if is_first && !self.hub.refresh {
            self.keep()?;
        }
        let download = Download {
            client: client.clone(),
            repo: self.id.clone(),
            name: name.to_owned(),
            blob: self.folder.join("blobs").join(&remote.etag),
            remote: Remote { commit: commit.clone(), ..remote },
        };
        Ok(Some(RepoFile { path: self.folder.join("snapshots").join(commit).join(name), download: Some(download) }))
    }
}

/// A file that exists, on this machine or on the hub.
pub(crate) struct RepoFile {
    path: PathBuf,
    download: Option<Download>,
}

impl RepoFile {
    pub fn on_disk(folder: &Path, name: &str) -> Option<Self> {
        Some(Self { path: folder.join(name), download: None }).filter(|file| file.path.is_file())
    }

    /// Where it is, or will be.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn missing_bytes(&self) -> u64 {
        self.download.as_ref().map_or(0, |download| download.missing_bytes(&self.path))
    }

    pub fn fetch(&self) -> Result<PathBuf> {
        if let Some(download) = &self.download {
            download.run(&self.path)?;
        }
        Ok(self.path.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};

    use super::*;

    #[test]
    fn a_download_may_be_made_inside_a_tokio_runtime() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", server.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in server.incoming().flatten() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                let headers = format!("Connection: close\r\nETag: a\r\nX-Repo-Commit: {:040}\r\nContent-Length: 2", 1);
                let _ = stream.write_all(format!("HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{{}}").as_bytes());
            }
        });
        let cache = tempfile::tempdir().unwrap();
        let environment =
            Environment { cache: cache.path().into(), endpoint, token: None, offline: false, ..Environment::read() };
        let path = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let hub = Hub { client: Rc::new(Client::new(environment, Progress::default())), refresh: false };
            hub.repo(RepoId::model("a/b").unwrap()).find(&["config.json"]).unwrap().unwrap().fetch().unwrap()
        });
        assert_eq!(std::fs::read_to_string(path).unwrap(), "{}");
    }
}
