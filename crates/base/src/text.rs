//! Users' files as text.

use std::io::Read;
use std::path::Path;

use crate::{Error, Result, size};

/// Refuses a file of more than `most` bytes. It may be a pipe or a device, whose size says nothing.
pub fn read_at_most(path: &Path, most: u64) -> Result<Vec<u8>> {
    let failed = |error| Error::io("read", path, error);
    let (file, mut bytes) = (std::fs::File::open(path).map_err(failed)?, Vec::new());
    if file.metadata().map_err(failed)?.len() > most
        || file.take(most + 1).read_to_end(&mut bytes).map_err(failed)? as u64 > most
    {
        let is_binary = most.is_multiple_of(1024) && !most.is_multiple_of(1000);
        let limit = if is_binary { size::binary(most) } else { size::decimal(most) };
        return Err(Error::input(format!("{} is over the limit of {limit}", path.display())));
    }
    Ok(bytes)
}

/// A TOML file of settings. Its version is judged first, since a later one may have keys that this one does not know.
pub fn versioned_toml<T: serde::de::DeserializeOwned>(
    text: &str,
    known: i64,
) -> Result<T, Box<dyn std::error::Error + Send + Sync>> {
    match text.parse::<toml::Table>()?.get("version").map(toml::Value::as_integer) {
        Some(None) => Err(format!("its version is not a number; write `version = {known}`").into()),
        Some(Some(version)) if version != known => {
            Err(format!("its version is {version}, and this program reads version {known}").into())
        }
        _ => Ok(toml::from_str(text)?),
    }
}

/// UTF-8, or UTF-16 with a BOM. Every line ends in `\n`.
pub fn decode(bytes: &[u8]) -> String {
    with_newlines(&encoding_rs::UTF_8.decode(bytes).0)
}

pub fn with_newlines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_and_line_ends_make_no_difference() {
        for bytes in [&b"a\n\xc3\xa9\n"[..], b"\xef\xbb\xbfa\r\n\xc3\xa9\r", b"\xff\xfea\0\r\0\n\0\xe9\0\n\0"] {
            assert_eq!(decode(bytes), "a\né\n");
        }
    }

    #[test]
    fn an_endless_file_is_refused() {
        let error = read_at_most(Path::new("/dev/zero"), 1 << 20).unwrap_err();
        assert_eq!(error.to_string(), "/dev/zero is over the limit of 1 MiB");
    }
}
