//! Folders that are thrown away, and copies of a project to put in them.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;

use exlong_base::storage::{SCRATCH_LOCK, SCRATCH_PREFIX, canonical, sweep_scratch_folders};
use exlong_base::{Error, Result, lock};
use tempfile::TempDir;

use super::access::VERSION_CONTROL;

/// A larger file is linked, not copied.
const MAX_COPIED_BYTES: u64 = 64 << 20;
const MAX_FILES: usize = 500_000;

/// The only place where a confined process can write. It is deleted when dropped.
pub struct Scratch {
    path: PathBuf,
    _lock: Option<File>,
    _folder: TempDir,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let failed = |error| {
            Error::environment(format!("cannot make a scratch folder in {}", std::env::temp_dir().display()))
                .with_source(error)
                .with_hint("set TMPDIR to a folder of yours")
        };
        static SWEPT: Once = Once::new();
        SWEPT.call_once(sweep_scratch_folders);
        let folder = tempfile::Builder::new().prefix(SCRATCH_PREFIX).tempdir().map_err(failed)?;
        let lock = lock::claim(&folder.path().join(SCRATCH_LOCK)).map_err(failed)?;
        let path = canonical(folder.path()).map_err(failed)?;
        #[cfg(windows)]
        super::windows::open_to_tests(&path);
        let scratch = Self { path, _lock: lock, _folder: folder };
        [scratch.temporary(), scratch.home()].iter().try_for_each(std::fs::create_dir).map_err(failed)?;
        Ok(scratch)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What the process gets as `TMPDIR`.
    pub fn temporary(&self) -> PathBuf {
        self.path.join("tmp")
    }

    /// What the process gets as its home. It starts empty.
    pub fn home(&self) -> PathBuf {
        self.path.join("home")
    }

    /// The variables that lead a process to those two.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, PathBuf)> {
        let homes = if cfg!(windows) { &["HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"][..] } else { &["HOME"] };
        let temporary = ["TMPDIR", "TEMP", "TMP"].map(|name| (name, self.temporary()));
        homes.iter().map(|&name| (name, self.home())).chain(temporary)
    }
}

/// The files, links and folders below `root`, parents first and in order, less version control's own
/// and whatever `skip` names. It is for `skip` to name what Git ignores.
pub fn project_files(
    root: &Path,
    skip: impl Fn(&Path) -> bool + Send + Sync + 'static,
) -> Result<Vec<ignore::DirEntry>> {
    // Either may lie within the project.
    let ours = [exlong_base::storage::cache_dir(), std::env::temp_dir()].map(|folder| canonical(folder).ok());
    let is_wanted = move |entry: &ignore::DirEntry| {
        !VERSION_CONTROL.iter().any(|name| entry.file_name() == *name)
            && !ours.iter().flatten().any(|folder| folder == entry.path())
            && !skip(entry.path())
    };
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false).sort_by_file_name(Ord::cmp).filter_entry(is_wanted);
    let entries: Vec<_> = walk.build().flatten().skip(1).take(MAX_FILES + 1).collect();
    if entries.len() > MAX_FILES {
        return Err(Error::input(format!("{} holds more than {MAX_FILES} files, too many to copy", root.display()))
            .with_hint("name the project's own folder, not one above it"));
    }
    Ok(entries)
}

/// Copies [`project_files`] into `to`. A link within the project leads within the copy, and any other leads
/// where it did: so remove a file of the copy before writing it. A file that cannot be read is left out.
pub fn copy_project(from: &Path, to: &Path, skip: impl Fn(&Path) -> bool + Send + Sync + 'static) -> Result<()> {
    let from = canonical(from).map_err(|error| Error::io("read", from, error))?;
    std::fs::create_dir_all(to).map_err(|error| Error::io("create", to, error))?;
    let in_copy = |path: &Path| path.strip_prefix(&from).map_or_else(|_| path.to_owned(), |within| to.join(within));
    for entry in project_files(&from, skip)? {
        let (original, copy) = (entry.path(), in_copy(entry.path()));
        let Ok(metadata) = entry.metadata() else { continue };
        let outcome = if metadata.is_dir() {
            std::fs::create_dir_all(&copy)
        } else if metadata.is_symlink() {
            canonical(original).map_or(Ok(()), |target| link(&in_copy(&target), &copy))
        } else if metadata.len() > MAX_COPIED_BYTES {
            link(original, &copy)
        } else if metadata.is_file() {
            std::fs::copy(original, &copy).map(drop)
        } else {
            Ok(())
        };
        match outcome {
            Err(_) if metadata.is_file() && File::open(original).is_err() => {}
            outcome => outcome.map_err(|error| Error::io("write", &copy, error))?,
        }
    }
    Ok(())
}

#[cfg(unix)]
pub fn link(target: &Path, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
}

#[cfg(not(unix))]
pub fn link(target: &Path, path: &Path) -> io::Result<()> {
    if target.is_file() { std::fs::copy(target, path).map(drop) } else { Ok(()) }
}
