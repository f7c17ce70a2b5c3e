//! Files of rows: JSON Lines, or whatever else `batch` reads.

use std::io::{BufWriter, Write};
use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use super::row::{Row, VERSION};
use crate::batch::Input;
use crate::storage::write_atomically;
use crate::{Error, Progress, Result};

/// From a file, `-` or `hf://datasets/...`. The first row that cannot be used is an error, which names its line.
pub(crate) fn read(source: &Path, progress: &Progress) -> Result<Vec<Row>> {
    let mut numbers = 0u64..;
    json_rows(source, progress, |value| {
        if !value.is_object() {
            return Err("it is not a JSON object".into());
        }
        if let Some(version) = value["version"].as_u64().filter(|&version| version > VERSION.into()) {
            return Err(format!("its version is {version}, and this program reads version {VERSION}: upgrade it"));
        }
        let mut row: Row = serde_json::from_value(value).map_err(|error| error.to_string())?;
        if row.instruction.is_empty() {
            return Err("it has no `instruction`".into());
        }
        let number = numbers.next().unwrap_or_default();
        if row.id.is_empty() {
            row.id = number.to_string();
        }
        Ok(row)
    })
}

/// Each JSON value of a file through `convert`, whose error says what is wrong with it.
pub(crate) fn json_rows<T>(
    source: &Path,
    progress: &Progress,
    mut convert: impl FnMut(Value) -> Result<T, String>,
) -> Result<Vec<T>> {
    let input = Input::open(source, progress)?;
    let rows = input.values()?.map(|row| {
        let (line, value) = row?;
        let failed = |cause| Error::input(format!("cannot use line {line} of {}", source.display())).with_source(cause);
        value.and_then(&mut convert).map_err(failed)
    });
    rows.collect()
}

/// As JSON Lines. No reader sees half of the file.
pub(crate) fn write<'a, T: Serialize + 'a>(path: &Path, rows: impl IntoIterator<Item = &'a T>) -> Result<()> {
    write_atomically(path, |file| {
        let mut file = BufWriter::new(file);
        let written = rows.into_iter().try_for_each(|row| {
            serde_json::to_writer(&mut file, row)?;
            file.write_all(b"\n")
        });
        written.and_then(|()| file.flush()).map_err(|error| Error::io("write", path, error))
    })
}
