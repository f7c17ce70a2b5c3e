//! Files of rows: JSON Lines, or whatever else `batch` reads.

use std::path::Path;

use exlong_base::{Result, json_rows};

use super::row::{Row, VERSION};

/// From a file or `-`. The first row that cannot be used is an error, which names its line.
pub fn read(source: &Path) -> Result<Vec<Row>> {
    let mut numbers = 0u64..;
    json_rows::read(source, |value| {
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
