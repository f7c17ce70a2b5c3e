//! Files of JSON rows as people save them, read without holding a file in memory.

mod split;

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Serialize;
use serde_json::Value;

use crate::storage::write_atomically;
use crate::{Error, Result};
use split::{MOST_ROW_BYTES, Piece, Splitter};

/// Leading bytes of files that people may take for JSON Lines.
const OTHER_FORMATS: [(&[u8], &str); 4] =
    [(b"\x1f\x8b", "gzip"), (b"\x28\xb5\x2f\xfd", "zstd"), (b"PK\x03\x04", "zip or Excel"), (b"PAR1", "Parquet")];

/// The text of a row, or why it has none.
pub type RowText = Result<String, String>;

/// A file that can be read more than once.
pub struct RowFile {
    pub path: PathBuf,
    file: File,
}

impl RowFile {
    /// `-` is standard input.
    pub fn open(source: &Path) -> Result<Self> {
        let path = if source == "-" { "standard input".into() } else { source.to_owned() };
        let failed = |error| Error::io("read", &path, error);
        let file = if source == "-" {
            spool(io::stdin().lock())?
        } else {
            let file = File::open(source).map_err(failed)?;
            let kind = file.metadata().map_err(failed)?.file_type();
            if kind.is_file() || kind.is_dir() { file } else { spool(file)? }
        };
        let mut start = Vec::new();
        (&file).take(4).read_to_end(&mut start).map_err(failed)?;
        if let Some((_, format)) = OTHER_FORMATS.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Err(Error::input(format!("{} is a {format} file", path.display()))
                .with_hint("unpack or convert it to JSON Lines; `-` reads those from a pipe"));
        }
        Ok(Self { path, file })
    }

    /// From the start of the file, each with the line on which it begins.
    pub fn rows(&self) -> Result<impl Iterator<Item = Result<(u64, RowText)>>> {
        let failed = |error| Error::io("read", &self.path, error);
        (&self.file).rewind().map_err(failed)?;
        // UTF-16 is told by its mark. Bytes that are not UTF-8 pass, to be reported with their row.
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(&self.file);
        let mut splitter = Splitter::new(BufReader::with_capacity(1 << 16, text));
        let pieces = std::iter::from_fn(move || splitter.next().map_err(failed).transpose());
        Ok(pieces.map(|piece| piece.map(|(line, piece)| (line, text_of(piece)))))
    }
}

fn text_of(piece: Piece) -> RowText {
    match piece {
        Piece::Row(bytes) => {
            String::from_utf8(bytes).map_err(|_| "the row is not UTF-8; save the file as UTF-8".into())
        }
        Piece::TooLong => Err(format!("the row is too long: over {} MiB", MOST_ROW_BYTES >> 20)),
        Piece::UnclosedArray => Err("the array is not closed, so the file may have been cut short".into()),
    }
}

/// Copies what can be read only once to a file that has no name.
fn spool(mut source: impl Read) -> Result<File> {
    let copy = tempfile::tempfile().and_then(|mut file| {
        io::copy(&mut source, &mut file)?;
        file.rewind()?;
        Ok(file)
    });
    copy.map_err(|error| Error::io("copy the input to", &std::env::temp_dir(), error))
}

/// serde's line numbers count from the row's start, and would contradict the file's.
pub fn syntax_error(error: &serde_json::Error) -> String {
    let place = format!(" at line {} column {}", error.line(), error.column());
    let column = if error.line() == 1 { format!(" at column {}", error.column()) } else { String::new() };
    format!("invalid JSON: {error}").replace(&place, &column)
}

/// Each JSON value of a file through `convert`, whose error says what is wrong with it.
pub fn read<T>(source: &Path, mut convert: impl FnMut(Value) -> Result<T, String>) -> Result<Vec<T>> {
    let file = RowFile::open(source)?;
    let rows = file.rows()?.map(|row| {
        let (line, text) = row?;
        let failed = |cause| Error::input(format!("cannot use line {line} of {}", source.display())).with_source(cause);
        let value = text.and_then(|text| serde_json::from_str(&text).map_err(|error| syntax_error(&error)));
        value.and_then(&mut convert).map_err(failed)
    });
    rows.collect()
}

/// As JSON Lines. No reader sees half of the file.
pub fn write<'a, T: Serialize + 'a>(path: &Path, rows: impl IntoIterator<Item = &'a T>) -> Result<()> {
    write_atomically(path, |file| {
        let mut file = BufWriter::new(file);
        let written = rows.into_iter().try_for_each(|row| {
            serde_json::to_writer(&mut file, row)?;
            file.write_all(b"\n")
        });
        written.and_then(|()| file.flush()).map_err(|error| Error::io("write", path, error))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_that_is_not_utf8_spoils_no_other() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, b"{\"a\":\"caf\xe9\"}\n{}\n").unwrap();
        let rows: Vec<_> = RowFile::open(file.path()).unwrap().rows().unwrap().map(Result::unwrap).collect();
        assert_eq!(rows[0], (1, Err("the row is not UTF-8; save the file as UTF-8".into())));
        assert_eq!(rows[1].1.as_deref().map(str::trim), Ok("{}"));
    }
}
