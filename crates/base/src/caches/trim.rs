//! What leaves the caches: the least recently used entries, and what killed runs and older versions left.

use std::fs::{File, FileTimes};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::{BUILDS, CACHES, PACKED, RUNS, is_named, pattern, sizes_in};
use crate::lock::abandoned;
use crate::{Error, Result, storage};

const LIMIT_VARIABLE: &str = "EXLONG_GEN_CACHE_GB";
/// Room for a 7B model or two, beside a few projects.
const DEFAULT_BYTES: u64 = 20_000_000_000;
const MOST_IDLE: Duration = Duration::from_secs(30 * 24 * 3600);

/// In bytes.
pub fn limit() -> Result<u64> {
    let Some(text) = std::env::var_os(LIMIT_VARIABLE).filter(|text| !text.is_empty()) else {
        // Else a large model and all the rest would keep pushing each other out.
        let largest_model = PACKED.sizes().into_iter().max().unwrap_or(0);
        return Ok(DEFAULT_BYTES.max(largest_model + DEFAULT_BYTES / 2));
    };
    let gigabytes = text.to_str().and_then(|text| text.trim().parse().ok()).filter(|number: &f64| *number >= 0.0);
    gigabytes.map(|gigabytes| (gigabytes * 1e9) as u64).ok_or_else(|| {
        Error::input(format!("{LIMIT_VARIABLE} is '{}'", text.display()))
            .with_hint("give a number of gigabytes, such as 20 or 0.5")
    })
}

/// Dates an entry, and keeps it from being removed for as long as the file is open or mapped.
pub fn hold(entry: &File) {
    // Where this fails, the entry may have to be made again.
    crate::lock::share(entry);
    let (times, now) = (FileTimes::new(), SystemTime::now());
    let is_folder = entry.metadata().is_ok_and(|metadata| metadata.is_dir());
    let _ = entry.set_times(if is_folder { times.set_modified(now) } else { times.set_accessed(now) });
}

/// Brings the caches within their limit, as far as what is not in use allows. Call it when they have grown.
pub fn trim() {
    super::make_private();
    let Ok(limit) = limit() else { return };
    let entries = CACHES.iter().flat_map(|cache| cache.entries()).filter(|entry| !is_lock(entry));
    let mut entries: Vec<_> = entries.map(|entry| (last_use(&entry), sizes_in(&entry).sum::<u64>(), entry)).collect();
    entries.sort();
    let mut total: u64 = entries.iter().map(|(_, bytes, _)| bytes).sum();
    for (used, bytes, entry) in entries {
        if (total > limit || used.elapsed().is_ok_and(|idle| idle > MOST_IDLE)) && remove_unless_used(&entry) {
            total -= bytes;
        }
    }
}

pub(super) fn sweep() {
    CACHES.iter().for_each(|cache| storage::sweep_parts(&cache.path()));
    // Under these names, journals could hold values from the environment, and copies held files that Git ignores.
    let unsafe_names = pattern(r"[0-9a-f]{64}\.jsonl|[0-9a-f]{24}-[0-9]+|\.tmp.*");
    for entry in CACHES.iter().flat_map(|cache| cache.entries()) {
        if is_named(&entry, &unsafe_names) && remove_unless_used(&entry) {
            let _ = std::fs::remove_file(entry.with_extension("lock"));
        } else if entry.starts_with(BUILDS.path()) {
            [entry.join("derived"), entry].iter().for_each(|folder| storage::sweep_parts(folder));
        } else if entry.starts_with(RUNS.path()) && last_use(&entry).elapsed().is_ok_and(|idle| idle > MOST_IDLE) {
            remove_unless_used(&entry);
        }
    }
    storage::sweep_scratch_folders();
}

fn is_lock(entry: &Path) -> bool {
    entry.extension().is_some_and(|extension| extension == "lock")
}

/// A build's lock lies beside it, since the folder is made anew under that lock.
fn lock_of(entry: &Path) -> PathBuf {
    Some(entry.with_extension("lock")).filter(|lock| lock.exists()).unwrap_or_else(|| entry.into())
}

/// Listing a folder counts as an access, so that says nothing.
fn last_use(entry: &Path) -> SystemTime {
    let Ok(metadata) = lock_of(entry).metadata() else { return SystemTime::UNIX_EPOCH };
    let accessed = metadata.accessed().ok().filter(|_| metadata.is_file());
    accessed.max(metadata.modified().ok()).unwrap_or(SystemTime::UNIX_EPOCH)
}

fn remove_unless_used(entry: &Path) -> bool {
    abandoned(&lock_of(entry)).is_some_and(|_lock| storage::remove_all(entry).is_ok())
}
