//! Users' files as text, however they were saved, and edits that leave every other byte alone.

use std::io::Read;
use std::ops::Range;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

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

/// A BOM decides the encoding; else it is UTF-8, or failing that Latin-1. Every line ends in `\n`.
pub fn decode(bytes: &[u8]) -> String {
    with_newlines(&guess(bytes).decode(bytes).0)
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    let without_mark = || if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    Encoding::for_bom(bytes).map_or_else(without_mark, |(encoding, _)| encoding)
}

fn with_newlines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// A replacement in [`Editable::text`]. Its own lines end in `\n`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Edit {
    pub range: Range<usize>,
    pub text: String,
}

impl Edit {
    pub fn insert(at: usize, text: impl Into<String>) -> Self {
        Self { range: at..at, text: text.into() }
    }
}

/// `text` with edits that do not overlap. Those at one place keep their order.
pub fn edited(text: &str, edits: &[Edit]) -> String {
    let mut edits: Vec<_> = edits.iter().collect();
    edits.sort_by_key(|edit| edit.range.start);
    let (mut result, mut from) = (String::new(), 0);
    for edit in edits {
        result.extend([&text[from..edit.range.start], &edit.text]);
        from = edit.range.end;
    }
    result + &text[from..]
}

/// A file's text, and how to save it again as its author did.
#[derive(Debug, Clone)]
pub struct Editable {
    /// Without a BOM. Every line ends in `\n`.
    pub text: String,
    /// With the BOM and the line ends as saved.
    raw: String,
    encoding: &'static Encoding,
    line_end: &'static str,
}

impl Editable {
    /// `declared` is the name of the encoding that the build or the file itself gives. It is passed over if the bytes
    /// would not survive it.
    pub fn new(bytes: &[u8], declared: Option<&str>) -> Self {
        let label = declared.map(|name| name.to_lowercase().replace("ms932", "sjis").replace("latin-1", "latin1"));
        let declared = label.and_then(|label| Encoding::for_label(label.as_bytes()));
        let marked = Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
        let read = |encoding: &'static Encoding| (encoding.decode_without_bom_handling(bytes).0.into_owned(), encoding);
        let mut readings = [marked, declared, Some(UTF_8)].into_iter().flatten().map(read);
        // Every run of bytes survives Windows-1252.
        let (raw, encoding) =
            readings.find(|(raw, encoding)| encode(raw, encoding) == bytes).unwrap_or_else(|| read(WINDOWS_1252));
        let pairs = raw.matches("\r\n").count();
        let counts =
            [("\r", raw.matches('\r').count() - pairs), ("\r\n", pairs), ("\n", raw.matches('\n').count() - pairs)];
        let line_end = counts.into_iter().max_by_key(|&(_, count)| count).map_or("\n", |(end, _)| end);
        Self { text: with_newlines(raw.strip_prefix('\u{feff}').unwrap_or(&raw)), raw, encoding, line_end }
    }

    /// An empty file that will be saved like this one.
    pub fn blank_like(&self) -> Self {
        Self { text: String::new(), raw: String::new(), ..*self }
    }

    /// The file's bytes after `edits`. Where the encoding is not Unicode, `escape` spells what is not ASCII.
    pub fn with_edits(&self, edits: &[Edit], escape: impl Fn(char) -> String) -> Vec<u8> {
        let is_unicode = [UTF_8, UTF_16LE, UTF_16BE].contains(&self.encoding);
        let spelt = |c: char| match c {
            '\n' => self.line_end.to_owned(),
            _ if is_unicode || c.is_ascii() => c.to_string(),
            _ => escape(c),
        };
        let in_raw = |edit: &Edit| Edit {
            range: self.raw_offset(edit.range.start)..self.raw_offset(edit.range.end),
            text: edit.text.chars().map(spelt).collect(),
        };
        encode(&edited(&self.raw, &edits.iter().map(in_raw).collect::<Vec<_>>()), self.encoding)
    }

    fn raw_offset(&self, offset: usize) -> usize {
        let start = offset + if self.raw.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
        self.raw.match_indices("\r\n").fold(start, |offset, (pair, _)| offset + usize::from(pair < offset))
    }
}

fn encode(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    match encoding {
        _ if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => encoding.encode(text).0.into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_line_before_last(bytes: &[u8], declared: Option<&str>) -> Vec<u8> {
        let file = Editable::new(bytes, declared);
        file.with_edits(&[Edit::insert(file.text.rfind('}').unwrap(), "é\n")], |c| format!("<{:x}>", c as u32))
    }

    #[test]
    fn an_edit_keeps_the_encoding_the_mark_and_each_line_end() {
        let cases: [(&[u8], _, &[u8]); 8] = [
            (b"{\n}", None, "{\né\n}".as_bytes()),
            (b"\xef\xbb\xbf{\r\n\r\n\n}\r\n", None, "\u{feff}{\r\n\r\n\né\r\n}\r\n".as_bytes()),
            (b"{\r}\r", None, "{\ré\r}\r".as_bytes()),
            (b"\xe4\x81{\n}", None, b"\xe4\x81{\n<e9>\n}"),
            (b"\xe4{\n}", Some("UTF-8"), b"\xe4{\n<e9>\n}"),
            (b"{\n}", Some("Cp1252"), b"{\n<e9>\n}"),
            // The second byte of this character is a closing brace in ASCII.
            (b"{\n}\x83}", Some("Shift_JIS"), b"{\n<e9>\n}\x83}"),
            (b"\xff\xfe{\0\n\0}\0", None, b"\xff\xfe{\0\n\0\xe9\0\n\0}\0"),
        ];
        for (before, declared, after) in cases {
            assert_eq!(with_line_before_last(before, declared), after, "{before:?}");
        }
    }

    #[test]
    fn an_endless_file_is_refused() {
        let error = read_at_most(Path::new("/dev/zero"), 1 << 20).unwrap_err();
        assert_eq!(error.to_string(), "/dev/zero is over the limit of 1 MiB");
    }
}
