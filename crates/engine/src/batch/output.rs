//! The output file, which appears whole or not at all.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use exlong_base::storage::{canonical, write_atomically};
use exlong_base::{Error, Result};

use super::journal::sync_folder_of;
use super::record::Record;

/// The file that `path` stands for: renaming onto a link, or onto a device, would replace that instead.
pub(super) fn resolve(path: &Path) -> Result<PathBuf> {
    let names_folder = path.file_name().is_none() || path.to_string_lossy().ends_with(std::path::is_separator);
    if names_folder || path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(Error::input(format!("the output {} is not an ordinary file", path.display()))
            .with_hint("give a file's name, or - for standard output"));
    }
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder).map_err(|error| Error::io("create", folder, error))?;
    }
    Ok(if path.is_symlink() { canonical(path).unwrap_or_else(|_| path.to_owned()) } else { path.to_owned() })
}

pub(super) fn holds_data(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.len() > 0)
}

pub(super) fn is_same_file(a: &Path, b: &Path) -> bool {
    matches!((canonical(a), canonical(b)), (Ok(a), Ok(b)) if a == b)
}

/// Writes the lines of each record that `fill` passes to its argument.
pub(super) fn write(path: &Path, fill: impl FnOnce(&mut dyn FnMut(Record) -> Result<()>) -> Result<()>) -> Result<()> {
    let failed = |error| Error::io("write", path, error);
    write_atomically(path, |file| {
        let mut writer = BufWriter::new(file);
        fill(&mut |record| {
            record.lines.iter().try_for_each(|line| writeln!(writer, "{}", line.get())).map_err(failed)
        })?;
        writer.flush().map_err(failed)
    })?;
    sync_folder_of(path);
    Ok(())
}
