//! Java sources as text, and edits that leave every other byte of a file alone.

use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use exlong_base::text::with_newlines;

/// That of the file's BOM, else the one that the build names. Where nothing names one, sources are UTF-8 or Latin-1.
pub(crate) fn encoding_of(bytes: &[u8], named: Option<&str>) -> &'static Encoding {
    let marked = Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
    let named = marked.or_else(|| Encoding::for_label(named?.as_bytes()));
    named.unwrap_or(if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 })
}

/// Without a BOM. Every line ends in `\n`.
pub(crate) fn decode(bytes: &[u8], named: Option<&str>) -> String {
    with_newlines(&encoding_of(bytes, named).decode(bytes).0)
}

/// A replacement in [`Editable::text`]. Its own lines end in `\n`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Edit {
    pub range: Range<usize>,
    pub text: String,
}

impl Edit {
    pub fn insert(at: usize, text: impl Into<String>) -> Self {
        Self { range: at..at, text: text.into() }
    }
}

/// `text` with edits that do not overlap. Those at one place keep their order.
pub(crate) fn edited(text: &str, edits: &[Edit]) -> String {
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
pub(crate) struct Editable {
    /// As [`decode`] gives it.
    pub text: String,
    /// With the BOM and the line ends as saved.
    raw: String,
    bytes: Vec<u8>,
    encoding: &'static Encoding,
    line_end: &'static str,
}

impl Editable {
    pub fn new(bytes: &[u8], named: Option<&str>) -> Self {
        let encoding = encoding_of(bytes, named);
        let raw = encoding.decode_without_bom_handling(bytes).0.into_owned();
        let pairs = raw.matches("\r\n").count();
        let counts =
            [("\r", raw.matches('\r').count() - pairs), ("\r\n", pairs), ("\n", raw.matches('\n').count() - pairs)];
        let line_end = counts.into_iter().max_by_key(|&(_, count)| count).map_or("\n", |(end, _)| end);
        Self { text: decode(bytes, named), raw, bytes: bytes.into(), encoding, line_end }
    }

    /// An empty file that will be saved like this one.
    pub fn blank_like(&self) -> Self {
        Self { text: String::new(), raw: String::new(), bytes: Vec::new(), ..*self }
    }

    /// The file's bytes after `edits`. Where the encoding is not Unicode, what is not ASCII becomes an escape.
    /// Old text is never encoded again, so even bytes that the encoding does not allow stay as they are.
    pub fn with_edits(&self, edits: &[Edit]) -> Vec<u8> {
        let mut edits: Vec<_> = edits.iter().collect();
        edits.sort_by_key(|edit| edit.range.start);
        let (mut saved, mut from, mut byte_offset) = (Vec::new(), 0, self.byte_offsets());
        for Edit { range, text } in edits {
            saved.extend(&self.bytes[from..byte_offset(range.start)]);
            let text = text.replace('\n', self.line_end);
            match self.encoding {
                own if own == UTF_8 => saved.extend(text.bytes()),
                own if own == UTF_16LE => saved.extend(text.encode_utf16().flat_map(u16::to_le_bytes)),
                own if own == UTF_16BE => saved.extend(text.encode_utf16().flat_map(u16::to_be_bytes)),
                _ => text.encode_utf16().for_each(|unit| match unit {
                    ..128 => saved.push(unit as u8),
                    _ => saved.extend(format!("\\u{unit:04x}").bytes()),
                }),
            }
            from = byte_offset(range.end);
        }
        [&saved, &self.bytes[from..]].concat()
    }

    /// From offsets in `text`, which must not decrease, to those in `bytes`.
    fn byte_offsets(&self) -> impl FnMut(usize) -> usize {
        let mut decoder = self.encoding.new_decoder_without_bom_handling();
        let (mut read, mut decoded) = (0, String::with_capacity(self.raw.len() + 16));
        move |offset| {
            let start = offset + if self.raw.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
            let wanted =
                self.raw.match_indices("\r\n").fold(start, |offset, (pair, _)| offset + usize::from(pair < offset));
            while decoded.len() < wanted && read < self.bytes.len() {
                // A byte gives at most three, so only the last step can go too far.
                let end = (read + ((wanted - decoded.len()) / 8).max(1)).min(self.bytes.len());
                read += decoder.decode_to_string(&self.bytes[read..end], &mut decoded, false).1;
            }
            // It does if an ASCII byte ends a malformed sequence.
            read - decoded.len().saturating_sub(wanted)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_line_before_last(bytes: &[u8], declared: Option<&str>) -> Vec<u8> {
        let file = Editable::new(bytes, declared);
        file.with_edits(&[Edit::insert(file.text.rfind('}').unwrap(), "é\n")])
    }

    #[test]
    fn an_edit_keeps_the_encoding_the_mark_and_each_line_end() {
        let cases: [(&[u8], _, &[u8]); 9] = [
            (b"{\n}", None, "{\né\n}".as_bytes()),
            (b"\xef\xbb\xbf{\r\n\r\n\n}\r\n", None, "\u{feff}{\r\n\r\n\né\r\n}\r\n".as_bytes()),
            (b"{\r}\r", None, "{\ré\r}\r".as_bytes()),
            (b"\xe4\x81{\n}", None, b"\xe4\x81{\n\\u00e9\n}"),
            (b"\xe4{\n}", Some("UTF-8"), b"\xe4{\n\xc3\xa9\n}"),
            (b"{\xe4}", Some("UTF-8"), b"{\xe4\xc3\xa9\n}"),
            (b"{\n}", Some("Cp1252"), b"{\n\\u00e9\n}"),
            // The second byte of this character is a closing brace in ASCII.
            (b"{\n}\x83}", Some("Shift_JIS"), b"{\n\\u00e9\n}\x83}"),
            (b"\xff\xfe{\0\n\0}\0", None, b"\xff\xfe{\0\n\0\xe9\0\n\0}\0"),
        ];
        for (before, declared, after) in cases {
            assert_eq!(with_line_before_last(before, declared), after, "{before:?}");
        }
    }

    /// Detectors such as chardetng take these for Hebrew, Korean and Russian.
    #[test]
    fn latin_1_is_never_taken_for_another_encoding() {
        for text in ["àáâãäåæçèéêë", "ÀÁÂÃÄÅ", "ßü"] {
            assert_eq!(decode(&WINDOWS_1252.encode(text).0, None), text);
        }
    }
}
