//! Folders of the cache that are filled once, and again if a file in them is found damaged or missing.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use crate::{Error, Result, checksum, storage};

/// The checksum of each file, by its relative path.
const SEAL: &str = ".exlong-gen-seal";

/// Those that this process has found sound. They stay in use until it ends.
static HELD: Mutex<BTreeMap<PathBuf, Option<File>>> = Mutex::new(BTreeMap::new());

/// Unless `folder` is sound, `fill` fills another, which then takes its place.
pub fn fill_once(folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let held = || HELD.lock().unwrap_or_else(PoisonError::into_inner);
    let hold = || File::open(folder).ok().inspect(super::hold);
    if held().contains_key(folder) && folder.is_dir() {
        return Ok(());
    }
    let mut lock = hold();
    if !is_sound(folder) {
        let parent = folder.parent().unwrap_or(folder);
        let failed = |error| Error::io("write", parent, error).with_hint("set EXLONG_GEN_CACHE to a folder of yours");
        let part =
            || std::fs::create_dir_all(parent).and_then(|()| storage::parts().tempdir_in(parent)).map_err(failed);
        let new = part()?;
        let _filling = File::open(new.path()).inspect(super::hold);
        fill(new.path())?;
        seal(new.path()).map_err(failed)?;
        // Another process may have been quicker.
        if std::fs::rename(new.path(), folder).is_err() && !is_sound(folder) {
            let _ = std::fs::rename(folder, part()?.path().join("damaged"));
            std::fs::rename(new.path(), folder).or_else(|e| if is_sound(folder) { Ok(()) } else { Err(failed(e)) })?;
        }
        lock = hold();
    }
    held().insert(folder.into(), lock);
    Ok(())
}

fn seal(folder: &Path) -> std::io::Result<()> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let sums = files.filter_map(|file| {
        let name = file.path().strip_prefix(folder).ok()?.to_str()?.to_owned();
        Some((name, checksum::of_file(file.path()).ok()?))
    });
    std::fs::write(folder.join(SEAL), serde_json::to_vec(&sums.collect::<BTreeMap<_, _>>())?)
}

/// Files that have been added, such as Python's byte code, do not count.
fn is_sound(folder: &Path) -> bool {
    let sums = std::fs::read(folder.join(SEAL)).ok();
    let sums = sums.and_then(|bytes| serde_json::from_slice::<BTreeMap<String, [u8; 32]>>(&bytes).ok());
    sums.is_some_and(|sums| sums.par_iter().all(|(name, sum)| checksum::of_file(&folder.join(name)).ok() == Some(*sum)))
}
