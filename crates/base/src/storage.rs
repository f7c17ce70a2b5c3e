//! Where our caches live, how a file is written so that no reader sees half of it, and what becomes of half of it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::{Error, Result, lock};

const PART: (&str, &str) = (".exlong-gen-", ".part");
/// How the name of a scratch folder starts, and the file in it that is locked while it is in use.
pub const SCRATCH_PREFIX: &str = "exlong-gen-";
pub const SCRATCH_LOCK: &str = "scratch.lock";

/// The folder of our own caches. All of it is safe to delete.
pub fn cache_dir() -> PathBuf {
    path_from_env("EXLONG_GEN_CACHE").unwrap_or_else(|| user_cache_dir().join("exlong-gen"))
}

/// `XDG_CACHE_HOME`, else `~/.cache`.
pub fn user_cache_dir() -> PathBuf {
    path_from_env("XDG_CACHE_HOME")
        .unwrap_or_else(|| std::env::home_dir().unwrap_or_else(std::env::temp_dir).join(".cache"))
}

/// The path in an environment variable; an empty one counts as unset.
pub fn path_from_env(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Absolute and with no links, spelled as other programs spell it. The standard library's form starts with `\\?\` on
/// Windows, and so matches no path that Maven, Gradle or Git reports.
pub fn canonical(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    dunce::canonicalize(path)
}

/// Without `.` and `..`.
pub fn normalized(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut path, part| {
        match part {
            std::path::Component::ParentDir => drop(path.pop()),
            std::path::Component::CurDir => {}
            _ => path.push(part),
        }
        path
    })
}

/// A relative path with `/`, on any system.
pub fn slashed(relative: &Path) -> String {
    relative.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
}

/// The top of the Git repository that `path` is in.
pub fn repository_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// Fills a file beside `path`, syncs it and renames it. A failure leaves nothing behind.
pub fn write_atomically(path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let failed = |error| Error::io("write", path, error);
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).map_err(failed)?;
    sweep_parts(folder);
    let builder = &mut parts();
    // The umask decides, as for any other new file; tempfile's default is private to the owner.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let mut file = builder.tempfile_in(folder).map_err(failed)?;
    #[cfg(unix)]
    lock::share(file.as_file());
    fill(file.as_file_mut())?;
    file.as_file().sync_all().map_err(failed)?;
    file.persist(path).map_err(|error| failed(error.error))?;
    Ok(())
}

/// The same, for content that is at hand.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_atomically(path, |file| file.write_all(bytes.as_ref()).map_err(|error| Error::io("write", path, error)))
}

/// Names what is still being written. Lock it meanwhile, or [`sweep_parts`] takes it for a killed run's.
pub fn parts() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(PART.0).suffix(PART.1);
    builder
}

pub fn sweep_parts(folder: &Path) {
    sweep(folder, |name| name.starts_with(PART.0) && name.ends_with(PART.1), Path::to_owned);
}

pub fn sweep_scratch_folders() {
    sweep(&std::env::temp_dir(), |name| name.starts_with(SCRATCH_PREFIX), |folder| folder.join(SCRATCH_LOCK));
}

fn sweep(folder: &Path, is_ours: impl Fn(&str) -> bool, lock_of: impl Fn(&Path) -> PathBuf) {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    for path in entries.filter(|entry| entry.file_name().to_str().is_some_and(&is_ours)).map(|entry| entry.path()) {
        if let Some(_lock) = lock::abandoned(&lock_of(&path)) {
            // One that cannot be removed only takes up space.
            let _ = remove_all(&path);
        }
    }
}

/// Removes a file or a folder, even if tests have left folders in it that may not be written.
pub fn remove_all(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata()?.is_dir() {
        return fs::remove_file(path);
    }
    fs::remove_dir_all(path).or_else(|_| {
        #[cfg(unix)]
        fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        path.read_dir()?.try_for_each(|entry| remove_all(&entry?.path()))?;
        fs::remove_dir(path)
    })
}
