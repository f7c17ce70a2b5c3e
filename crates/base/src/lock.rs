//! Locks on files and folders, which end with the process however that ends.
//!
//! Some file systems of clusters have no locks, which is never a reason to refuse work.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use crate::Budget;

/// Whether this process is now the only one that holds `file`. An error means that it cannot be locked at all.
pub fn exclusive(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Creates a lock file and holds it. `None` if another process does.
pub fn claim(path: &Path) -> io::Result<Option<File>> {
    let file = File::create(path)?;
    Ok(exclusive(&file).unwrap_or(true).then_some(file))
}

/// Holds `file` alone. If it has to wait for that, it calls `announce` first.
pub fn wait(file: &File, announce: impl FnOnce()) -> io::Result<()> {
    if exclusive(file)? {
        return Ok(());
    }
    announce();
    file.lock()
}

/// Holds `file` together with other readers, unless a process holds it alone.
pub fn share(file: &File) -> bool {
    !matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}

/// As [`share`], but waits for as long as the budget allows.
pub fn wait_to_share(file: &File, budget: &Budget) -> bool {
    while !share(file) {
        if budget.is_spent() {
            return false;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    true
}

/// Takes the lock of a file or folder that nobody holds, and that nobody can be about to take.
pub fn abandoned(lock: &Path) -> Option<File> {
    const ABOUT_TO_LOCK: Duration = Duration::from_secs(2);
    const WHERE_NOTHING_LOCKS: Duration = Duration::from_secs(7 * 24 * 3600);
    let metadata = lock.metadata().ok().filter(|metadata| metadata.is_file() || metadata.is_dir())?;
    let age = metadata.modified().ok()?.elapsed().ok().filter(|&age| age >= ABOUT_TO_LOCK)?;
    // NFS locks only what is open for writing.
    let file = File::options().write(true).open(lock).or_else(|_| File::open(lock)).ok()?;
    exclusive(&file).unwrap_or(age >= WHERE_NOTHING_LOCKS).then_some(file)
}
