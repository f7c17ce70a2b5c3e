//! What a call does to which file.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use exlong_base::storage::{canonical, normalized};
use nix::errno::Errno;
use nix::libc;

use super::calls::PathAt;
use super::task::Task;
use crate::contain::effects::{Record, Use};

const MOST_LINKS: usize = 40;
/// libuuid keeps a counter here if it may, and for most users does without.
const UUID_STATE: &str = "/var/lib/libuuid";

pub(super) fn open(record: &mut Record, task: &Task, at: PathAt) -> Result<(), Errno> {
    let Some(path) = absolute(task, at) else { return Ok(()) };
    let flags = task.number(at.path + 1);
    let (has, mode) = (|flag: i32| flags & flag == flag, flags & libc::O_ACCMODE);
    if has(libc::O_PATH) || has(libc::O_DIRECTORY) {
        return note(record, &path, Use::Look);
    } else if mode == libc::O_RDONLY && !has(libc::O_CREAT) {
        return note(record, &path, Use::Read);
    }
    let is_there = path.exists();
    if !is_there && !has(libc::O_CREAT) || is_there && has(libc::O_EXCL) {
        return note(record, &path, Use::Look);
    }
    note(record, &path, if is_there { Use::Open } else { Use::Create })?;
    if has(libc::O_TRUNC) { note(record, &path, Use::Empty) } else { Ok(()) }
}

pub(super) fn by_path(record: &mut Record, task: &Task, at: PathAt, how: Use) -> Result<(), Errno> {
    match (absolute(task, at), at.folder) {
        (Some(path), _) if how == Use::Create && path.symlink_metadata().is_ok() => note(record, &path, Use::Look),
        (Some(path), _) => note(record, &path, how),
        // With no path, the call is about the descriptor itself.
        (None, Some(descriptor)) if how == Use::Alter => by_handle(record, task, descriptor, how),
        (None, _) => Ok(()),
    }
}

pub(super) fn rename(record: &mut Record, task: &Task, from: PathAt, how: Use, to: PathAt) -> Result<(), Errno> {
    by_path(record, task, from, how)?;
    let Some(to) = absolute(task, to) else { return Ok(()) };
    if to.symlink_metadata().is_ok() {
        note(record, &to, Use::Remove)
    } else {
        note(record, &to, Use::Create).and_then(|()| note(record, &to, Use::Write))
    }
}

pub(super) fn by_handle(record: &mut Record, task: &Task, descriptor: usize, how: Use) -> Result<(), Errno> {
    if !record.has_handles && matches!(how, Use::Read | Use::Write) {
        return Ok(());
    }
    let path = task.handle(task.number(descriptor));
    let is_file = |path: &PathBuf| path.is_absolute() && !path.to_string_lossy().starts_with("/memfd:");
    path.filter(is_file).map_or(Ok(()), |path| record.handle(&path, how).map_err(errno))
}

pub(super) fn note(record: &mut Record, path: &Path, how: Use) -> Result<(), Errno> {
    if path.starts_with(UUID_STATE) {
        return Err(Errno::EACCES);
    }
    // Removing a link leaves what it leads to.
    let resolve = || match path.parent().zip(path.file_name()).filter(|_| how == Use::Remove) {
        Some((folder, name)) => resolved(folder, MOST_LINKS).join(name),
        None => resolved(path, MOST_LINKS),
    };
    record.file(&normalized(path), how, resolve).map_err(errno)
}

fn errno(kind: ErrorKind) -> Errno {
    if kind == ErrorKind::NotFound { Errno::ENOENT } else { Errno::EACCES }
}

/// `None` if the call has no path.
fn absolute(task: &Task, at: PathAt) -> Option<PathBuf> {
    let path = task.path(at.path).filter(|path| !path.as_os_str().is_empty())?;
    if path.is_absolute() {
        return Some(path);
    }
    Some(task.handle(at.folder.map_or(libc::AT_FDCWD, |folder| task.number(folder)))?.join(path))
}

/// With its links followed, though its end may not exist.
fn resolved(path: &Path, links: usize) -> PathBuf {
    if let Ok(real) = canonical(path) {
        return real;
    }
    let Some(folder) = path.parent() else { return path.into() };
    match path.read_link() {
        Ok(target) if links > 0 => resolved(&folder.join(target), links - 1),
        _ => normalized(&resolved(folder, links).join(path.strip_prefix(folder).unwrap_or(path))),
    }
}
