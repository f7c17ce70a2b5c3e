//! The rows of a batch. The file is read twice, first to count and identify them, and is never held in memory.

use std::path::{Path, PathBuf};

use exlong_base::digest::Digest;
use exlong_base::json_rows::{self, RowFile, RowText};
use exlong_base::{Progress, Result};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::model::hub::fetch_dataset_file;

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

    fn new(number: u64, line: u64, text: RowText) -> Self {
        let mut id = to_raw_value(&number).expect("a number is JSON");
        let prompt = text.and_then(|text| parse(&text, &mut id));
        Self { number, line, id, prompt }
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
    let fields: Fields = serde_json::from_str(text).map_err(|error| json_rows::syntax_error(&error))?;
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

pub struct Input {
    file: RowFile,
    pub count: u64,
    /// Of the ids and prompts alone, so that saving the file in another way changes nothing.
    pub(super) digest: String,
}

impl Input {
    /// From a file, `-` for standard input, or `hf://datasets/...`.
    pub fn open(source: &Path, progress: &Progress) -> Result<Self> {
        let input = Self { file: RowFile::open(&local_file(source, progress)?)?, count: 0, digest: String::new() };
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

    pub(super) fn path(&self) -> &Path {
        &self.file.path
    }

    /// From the start of the file.
    pub(super) fn rows(&self) -> Result<impl Iterator<Item = Result<Row>>> {
        let rows = (0..).zip(self.file.rows()?);
        Ok(rows.map(|(number, row)| row.map(|(line, text)| Row::new(number, line, text))))
    }
}

/// Where `hf://datasets/...` has been downloaded to. Any other path stays as it is.
pub fn local_file(source: &Path, progress: &Progress) -> Result<PathBuf> {
    match source.to_str().filter(|url| url.starts_with("hf://")) {
        Some(url) => fetch_dataset_file(url, progress),
        None => Ok(source.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(text: &[u8]) -> (String, String) {
        let row = Row::new(4, 9, Ok(String::from_utf8(text.to_vec()).unwrap()));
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
            (br#"[1,"p"]"#, "4", r#"! the row is not a JSON object such as {"prompt": "..."}"#),
        ];
        for &(text, id, prompt) in cases {
            assert_eq!(row(text), (id.into(), prompt.into()));
        }
    }
}
