//! The bytes of every token, and text from them.

use std::ops::Range;

use tokenizers::{ModelWrapper, Tokenizer};

use crate::model::TokenId;

pub(super) struct Vocabulary {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    strips_leading_space: bool,
}

struct Entry {
    range: Range<usize>,
    /// Written `<0xNN>`: SentencePiece's fallback for what has no token.
    is_byte: bool,
}

impl Vocabulary {
    /// Has `size` entries; those of `controls`, and those that the tokenizer lacks, are empty.
    pub fn new(tokenizer: &Tokenizer, size: usize, controls: &[TokenId]) -> tokenizers::Result<Self> {
        let ModelWrapper::BPE(model) = tokenizer.get_model() else {
            return Err("only BPE tokenizers are supported".into());
        };
        if let Some(unknown) =
            model.unk_token.as_ref().filter(|unk| tokenizers::Model::token_to_id(model, unk).is_none())
        {
            return Err(format!("its unknown token {unknown} is not in its vocabulary").into());
        }
        let pieces = tokenizer.get_vocab_size(false);
        if pieces > size {
            return Err(format!("it has {pieces} tokens, but the model has only {size}").into());
        }
        let decoder = serde_json::to_string(&tokenizer.get_decoder())?;
        let has_step = |name: &str| decoder.contains(&format!(r#""type":"{name}""#));
        let alphabet = has_step("ByteLevel").then(byte_alphabet);
        let mut bytes = Vec::new();
        let mut entries = Vec::with_capacity(size);
        for id in 0..size as TokenId {
            let piece = tokenizer.id_to_token(id).filter(|_| controls.binary_search(&id).is_err()).unwrap_or_default();
            let byte = fallback_byte(&piece).filter(|_| model.byte_fallback);
            let start = bytes.len();
            match (&alphabet, byte) {
                (_, Some(byte)) => bytes.push(byte),
                (Some(alphabet), _) => {
                    let spelt = piece.chars().map(|letter| *alphabet.get(letter as usize)?).collect::<Option<Vec<_>>>();
                    bytes.extend(spelt.unwrap_or_else(|| piece.into_bytes()));
                }
                (None, _) => bytes.extend(piece.replace('▁', " ").into_bytes()),
            }
            entries.push(Entry { range: start..bytes.len(), is_byte: byte.is_some() });
        }
        let strips_leading_space = has_step("Strip") || (has_step("Metaspace") && !decoder.contains(r#""never""#));
        Ok(Self { bytes, entries, strips_leading_space })
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn bytes(&self, id: TokenId) -> &[u8] {
        self.entries.get(id as usize).map_or(&[], |entry| &self.bytes[entry.range.clone()])
    }

    pub fn decode(&self, ids: &[TokenId]) -> String {
        let entries = ids.iter().filter_map(|&id| self.entries.get(id as usize));
        let entries: Vec<_> = entries.filter(|entry| !entry.range.is_empty()).collect();
        let mut text = String::new();
        for run in entries.chunk_by(|left, right| left.is_byte == right.is_byte) {
            let bytes: Vec<u8> = run.iter().flat_map(|entry| &self.bytes[entry.range.clone()]).copied().collect();
            if run[0].is_byte && str::from_utf8(&bytes).is_err() {
                text.extend(std::iter::repeat_n(char::REPLACEMENT_CHARACTER, bytes.len()));
            } else {
                text += &String::from_utf8_lossy(&bytes);
            }
        }
        if self.strips_leading_space && text.starts_with(' ') {
            text.remove(0);
        }
        text
    }
}

fn fallback_byte(piece: &str) -> Option<u8> {
    u8::from_str_radix(piece.strip_prefix("<0x")?.strip_suffix('>').filter(|digits| digits.len() == 2)?, 16).ok()
}

/// The byte that each letter of a byte-level vocabulary stands for: printable bytes for themselves, and the others
/// in order from U+0100.
fn byte_alphabet() -> Vec<Option<u8>> {
    let is_printable = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..=0xFF);
    let own = (0..=u8::MAX).map(|byte| Some(byte).filter(is_printable));
    own.chain((0..=u8::MAX).filter(|byte| !is_printable(byte)).map(Some)).collect()
}

/// Turns the bytes of token after token into text, holding back only an unfinished character.
#[derive(Debug, Default)]
pub struct TextStream {
    held: Vec<u8>,
}

impl TextStream {
    /// Takes `Tokenizer::token_bytes`, and gives the text that is now complete.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.held.extend_from_slice(bytes);
        let tail = self.held.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_unfinished = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        let complete = self.held.len() - if is_unfinished { tail.len() } else { 0 };
        String::from_utf8_lossy(self.held.drain(..complete).as_slice()).into_owned()
    }

    /// What is left at the end: nothing, or U+FFFD for a character that never finished.
    pub fn flush(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.held)).into_owned()
    }
}
