//! The rows of a batch. The file is read twice, first to count and identify them, and is never held in memory.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::split::{MOST_ROW_BYTES, Piece, Splitter};
use crate::digest::Digest;
use crate::model::hub::fetch_dataset_file;
use crate::{Error, Progress, Result};

/// Leading bytes of files that people may take for JSON Lines.
const OTHER_FORMATS: [(&[u8], &str); 4] =
    [(b"\x1f\x8b", "gzip"), (b"\x28\xb5\x2f\xfd", "zstd"), (b"PK\x03\x04", "zip or Excel"), (b"PAR1", "Parquet")];

pub(super) struct Row {
    /// From 0, not counting blank lines.
    pub number: u64,
    pub line: u64,
    /// A JSON string or number, the latter exactly as written.
    pub id: Box<RawValue>,
    /// Or why there is none.
    pub prompt: Result<String, String>,
}

impl Row {
    /// The id without its quotes, so that `7` and `"7"` draw alike.
    pub fn key(&self) -> String {
        serde_json::from_str(self.id.get()).unwrap_or_else(|_| self.id.get().to_owned())
    }

    fn new(number: u64, line: u64, piece: Piece) -> Self {
        let mut id = to_raw_value(&number).expect("a number is JSON");
        let prompt = text_of(piece).and_then(|text| parse(&text, &mut id));
        Self { number, line, id, prompt }
    }
}

fn text_of(piece: Piece) -> Result<String, String> {
    match piece {
        Piece::Row(bytes) => {
            String::from_utf8(bytes).map_err(|_| "the row is not UTF-8; save the file as UTF-8".into())
        }
        Piece::TooLong => Err(format!("the row is too long: over {} MiB", MOST_ROW_BYTES >> 20)),
        Piece::UnclosedArray => Err("the array is not closed, so the file may have been cut short".into()),
    }
}

/// Gives the row's prompt, and sets `id` if it has one.
fn parse(text: &str, id: &mut Box<RawValue>) -> Result<String, String> {
    #[derive(Deserialize)]
    struct Fields<'a> {
        #[serde(borrow)]
        id: Option<&'a RawValue>,
        prompt: Option<&'a RawValue>,
        instruction: Option<&'a RawValue>,
    }

    if !text.trim_start().starts_with('{') {
        return Err(r#"the row is not a JSON object such as {"prompt": "..."}"#.into());
    }
    let fields: Fields = serde_json::from_str(text).map_err(|error| format!("invalid JSON: {}", cause(&error)))?;
    if let Some(given) = fields.id {
        *id = match serde_json::from_str::<String>(given.get()) {
            Ok(text) => to_raw_value(&text).expect("a string is JSON"),
            Err(_) if given.get().starts_with(|first: char| first == '-' || first.is_ascii_digit()) => given.to_owned(),
            Err(_) => return Err("`id` must be a string or a number".into()),
        };
    }
    let (name, prompt) = match (fields.prompt, fields.instruction) {
        (Some(prompt), _) => ("prompt", prompt),
        (None, Some(instruction)) => ("instruction", instruction),
        (None, None) => return Err("the row has neither `prompt` nor `instruction`".into()),
    };
    if !prompt.get().starts_with('"') {
        return Err(format!("`{name}` must be a string"));
    }
    serde_json::from_str(prompt.get()).map_err(|_| format!("`{name}` holds half of a UTF-16 surrogate pair"))
}

/// serde's line numbers count from the row's start, and would contradict the file's.
fn cause(error: &serde_json::Error) -> String {
    let place = format!(" at line {} column {}", error.line(), error.column());
    let column = if error.line() == 1 { format!(" at column {}", error.column()) } else { String::new() };
    error.to_string().replace(&place, &column)
}

pub(crate) struct Input {
    pub(super) path: PathBuf,
    file: File,
    pub count: u64,
    /// Of the ids and prompts alone, so that saving the file in another way changes nothing.
    pub(super) digest: String,
}

impl Input {
    /// From a file, `-` for standard input, or `hf://datasets/...`.
    pub fn open(source: &Path, progress: &Progress) -> Result<Self> {
        let path = match source.to_str() {
            Some(url) if url.starts_with("hf://") => fetch_dataset_file(url, progress)?,
            Some("-") => return Self::survey("standard input".into(), spool(io::stdin().lock())?),
            _ => source.to_owned(),
        };
        let failed = |error| Error::io("read", &path, error);
        let file = File::open(&path).map_err(failed)?;
        let kind = file.metadata().map_err(failed)?.file_type();
        let file = if kind.is_file() || kind.is_dir() { file } else { spool(file)? };
        Self::survey(path, file)
    }

    fn survey(path: PathBuf, mut file: File) -> Result<Self> {
        let mut start = Vec::new();
        (&mut file).take(4).read_to_end(&mut start).map_err(|error| Error::io("read", &path, error))?;
        if let Some((_, format)) = OTHER_FORMATS.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Err(Error::input(format!("{} is a {format} file", path.display()))
                .with_hint("unpack or convert it to JSON Lines; `-` reads those from a pipe"));
        }
        let input = Self { path, file, count: 0, digest: String::new() };
        let (mut count, mut digest) = (0, Digest::default());
        for row in input.rows()? {
            let row = row?;
            for part in [row.id.get(), row.prompt.as_deref().unwrap_or_default()] {
                digest.add_part(part);
            }
            count += 1;
        }
        Ok(Self { count, digest: digest.hex(), ..input })
    }

    /// From the start of the file.
    pub(super) fn rows(&self) -> Result<impl Iterator<Item = Result<Row>>> {
        let rows = (0..).zip(self.pieces()?);
        Ok(rows.map(|(number, piece)| piece.map(|(line, piece)| Row::new(number, line, piece))))
    }

    /// Each row as any JSON value, or why it is none, with its line.
    pub fn values(&self) -> Result<impl Iterator<Item = Result<(u64, Result<Value, String>)>>> {
        let parse =
            |text: String| serde_json::from_str(&text).map_err(|error| format!("invalid JSON: {}", cause(&error)));
        Ok(self.pieces()?.map(move |piece| piece.map(|(line, piece)| (line, text_of(piece).and_then(parse)))))
    }

    fn pieces(&self) -> Result<impl Iterator<Item = Result<(u64, Piece)>>> {
        let failed = |error| Error::io("read", &self.path, error);
        (&self.file).rewind().map_err(failed)?;
        // UTF-16 is told by its mark. Bytes that are not UTF-8 pass, to be reported with their row.
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(&self.file);
        let mut splitter = Splitter::new(BufReader::with_capacity(1 << 16, text));
        Ok(std::iter::from_fn(move || splitter.next().map_err(failed).transpose()))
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

#[cfg(test)]
mod tests {
    use super::*;

    fn row(text: &[u8]) -> (String, String) {
        let row = Row::new(4, 9, Piece::Row(text.to_vec()));
        (row.id.get().to_owned(), row.prompt.unwrap_or_else(|cause| format!("! {cause}")))
    }

    #[test]
    fn ids_are_kept_and_faults_are_named() {
        let deep = format!(r#"{{"prompt":"p","x":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
        let cases: &[(&[u8], &str, &str)] = &[
            (br#"{"prompt":"p","instruction":"i","id":null}"#, "4", "p"),
            (br#"{"instruction":"i","output":1,"id":"\u0041"}"#, r#""A""#, "i"),
            (br#"{"prompt":"p","id":123456789012345678901234567890}"#, "123456789012345678901234567890", "p"),
            (deep.as_bytes(), "4", "p"),
            (br#"{"prompt":"p","id":[1]}"#, "4", "! `id` must be a string or a number"),
            (br#"{"prompt":5,"id":-1}"#, "-1", "! `prompt` must be a string"),
            (br#"{"text":"p"}"#, "4", "! the row has neither `prompt` nor `instruction`"),
            (br#"{"prompt":"\ud800"}"#, "4", "! `prompt` holds half of a UTF-16 surrogate pair"),
            (br#"{"prompt":"p""#, "4", "! invalid JSON: EOF while parsing an object at column 13"),
            (b"{\"prompt\":\"caf\xe9\"}", "4", "! the row is not UTF-8; save the file as UTF-8"),
            (br#"[1,"p"]"#, "4", r#"! the row is not a JSON object such as {"prompt": "..."}"#),
        ];
        for &(text, id, prompt) in cases {
            assert_eq!(row(text), (id.into(), prompt.into()));
        }
    }
}
