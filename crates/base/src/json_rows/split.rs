//! Cuts a file into the text of its rows, in bounded memory, so that one bad row spoils no other.
//!
//! The file is JSON Lines, one JSON array, or indented objects one after another as `jq` prints them.

use std::io::{self, BufRead};

pub(super) const MOST_ROW_BYTES: usize = 16 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug, PartialEq)]
pub(super) enum Piece {
    Row(Vec<u8>),
    TooLong,
    UnclosedArray,
}

pub(super) struct Splitter<R> {
    reader: R,
    line: u64,
    previous: u8,
    at_start: bool,
    in_array: bool,
}

impl<R: BufRead> Splitter<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, line: 1, previous: 0, at_start: true, in_array: false }
    }

    /// The next row, with the line on which it begins.
    pub fn next(&mut self) -> io::Result<Option<(u64, Piece)>> {
        loop {
            let Some(first) = self.skip_space()? else {
                return Ok(std::mem::take(&mut self.in_array).then_some((self.line, Piece::UnclosedArray)));
            };
            let (line, mut row) = (self.line, Vec::new());
            if std::mem::take(&mut self.at_start) && first == b'[' {
                self.take(&mut row)?;
                self.skip_blanks(&mut row)?;
                // Anything else is a bad first row of JSON Lines.
                self.in_array = matches!(self.peek()?, Some(b'{' | b']' | b'\r' | b'\n'));
                if self.in_array {
                    continue;
                }
            }
            if self.in_array && matches!(first, b',' | b']') {
                self.take(&mut row)?;
                self.in_array = first == b',';
                continue;
            }
            if self.in_array {
                self.read_nested(&mut row, 0)?;
            } else {
                self.read_line(&mut row)?;
                // Files joined with `cat` keep the mark of each.
                if row.starts_with(BYTE_ORDER_MARK) {
                    row.drain(..BYTE_ORDER_MARK.len());
                }
                if row.trim_ascii() == b"{" {
                    self.read_nested(&mut row, 1)?;
                }
            }
            if row.len() > MOST_ROW_BYTES {
                return Ok(Some((line, Piece::TooLong)));
            }
            if !row.trim_ascii().is_empty() {
                return Ok(Some((line, Piece::Row(row))));
            }
        }
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.reader.fill_buf()?.first().copied())
    }

    /// Moves one byte to `row`, unless that is over-long already.
    fn take(&mut self, row: &mut Vec<u8>) -> io::Result<()> {
        if let Some(byte) = self.peek()? {
            self.reader.consume(1);
            self.line += u64::from(byte == b'\r' || (byte == b'\n' && self.previous != b'\r'));
            self.previous = byte;
            if row.len() <= MOST_ROW_BYTES {
                row.push(byte);
            }
        }
        Ok(())
    }

    /// Moves bytes to `row` up to a line's end or one that `stops`.
    fn take_until(&mut self, row: &mut Vec<u8>, stops: impl Fn(u8) -> bool) -> io::Result<()> {
        loop {
            let buffer = self.reader.fill_buf()?;
            let count =
                buffer.iter().position(|&byte| byte == b'\n' || byte == b'\r' || stops(byte)).unwrap_or(buffer.len());
            if count == 0 {
                return Ok(());
            }
            if row.len() <= MOST_ROW_BYTES {
                row.extend_from_slice(&buffer[..count]);
            }
            self.previous = buffer[count - 1];
            self.reader.consume(count);
        }
    }

    fn read_line(&mut self, row: &mut Vec<u8>) -> io::Result<()> {
        self.take_until(row, |_| false)
    }

    fn skip_blanks(&mut self, row: &mut Vec<u8>) -> io::Result<()> {
        self.take_until(row, |byte| !byte.is_ascii_whitespace())
    }

    fn skip_space(&mut self) -> io::Result<Option<u8>> {
        while self.peek()?.is_some_and(|byte| byte.is_ascii_whitespace()) {
            self.take(&mut Vec::new())?;
        }
        self.peek()
    }

    /// Reads to the end of a value that may span lines, from inside `depth` brackets.
    fn read_nested(&mut self, row: &mut Vec<u8>, mut depth: usize) -> io::Result<()> {
        let mut in_string = false;
        while let Some(byte) = self.peek()? {
            let begins_next_row = !self.in_array && byte == b'{' && matches!(self.previous, b'\n' | b'\r');
            if begins_next_row || (!in_string && depth == 0 && matches!(byte, b',' | b']')) {
                break;
            }
            self.take(row)?;
            match byte {
                b'\n' | b'\r' => in_string = false,
                b'"' => in_string = !in_string,
                b'\\' if in_string => self.take(row)?,
                _ if in_string => self.take_until(row, |byte| byte == b'"' || byte == b'\\')?,
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth <= 1 => break,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str) -> Vec<String> {
        let mut splitter = Splitter::new(io::BufReader::with_capacity(3, text.as_bytes()));
        let show = |(line, piece)| match piece {
            Piece::Row(row) => {
                format!("{line} {}", String::from_utf8(row).unwrap().split_whitespace().collect::<String>())
            }
            other => format!("{line} {other:?}"),
        };
        std::iter::from_fn(|| splitter.next().unwrap()).map(show).collect()
    }

    #[test]
    fn rows_are_found_with_their_lines() {
        let cases: &[(&str, &[&str])] = &[
            ("", &[]),
            (" [ ]\n", &[]),
            ("{a}\r\n\r\n \t\n{b\r\u{feff}{c}\n\u{feff}\n", &["1 {a}", "4 {b", "5 {c}"]),
            (
                r#"[{"a":"]\"},"},{"b":[{},1]}, 7 ,"x,"]"#,
                &[r#"1 {"a":"]\"},"}"#, r#"1 {"b":[{},1]}"#, "1 7", r#"1 "x,""#],
            ),
            ("[\n  null,\n  {\n \"a\": 1\n},\n]\n{b}", &["2 null", "3 {\"a\":1}", "7 {b}"]),
            ("[{a},\n{b", &["1 {a}", "2 {b", "2 UnclosedArray"]),
            ("[1, 2]\n{a}\n[{b}]", &["1 [1,2]", "2 {a}", "3 [{b}]"]),
            ("{\n \"a\": {\n }\n}\n{\n \"cut\n{b}\n", &["1 {\"a\":{}}", "5 {\"cut", "7 {b}"]),
        ];
        for (text, expected) in cases {
            assert_eq!(split(text), *expected, "{text}");
        }
    }

    #[test]
    fn an_endless_row_is_passed_over() {
        let text = [vec![b'x'; MOST_ROW_BYTES + 1], b"\n{}".to_vec()].concat();
        let mut splitter = Splitter::new(&text[..]);
        assert_eq!(splitter.next().unwrap(), Some((1, Piece::TooLong)));
        assert_eq!(splitter.next().unwrap(), Some((2, Piece::Row(b"{}".to_vec()))));
    }
}
