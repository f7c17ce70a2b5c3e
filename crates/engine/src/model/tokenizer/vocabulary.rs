//! The bytes of every token, and text from them as they arrive.

use encoding_rs::{Decoder, UTF_8};
use tokenizers::{ModelWrapper, Tokenizer};

use crate::model::TokenId;

/// Has `size` entries; those of `controls`, and those that the tokenizer lacks, are empty.
pub(super) fn token_bytes(
    tokenizer: &Tokenizer,
    size: usize,
    controls: &[TokenId],
) -> tokenizers::Result<Vec<Vec<u8>>> {
    let ModelWrapper::BPE(model) = tokenizer.get_model() else {
        return Err("only BPE tokenizers are supported".into());
    };
    if let Some(unknown) = model.unk_token.as_ref().filter(|unk| tokenizers::Model::token_to_id(model, unk).is_none()) {
        return Err(format!("its unknown token {unknown} is not in its vocabulary").into());
    }
    let pieces = tokenizer.get_vocab_size(false);
    if pieces > size {
        return Err(format!("it has {pieces} tokens, but the model has only {size}").into());
    }
    let alphabet =
        serde_json::to_string(&tokenizer.get_decoder())?.contains(r#""type":"ByteLevel""#).then(byte_alphabet);
    let bytes_of = |id: TokenId| {
        let piece = tokenizer.id_to_token(id).filter(|_| controls.binary_search(&id).is_err()).unwrap_or_default();
        match (&alphabet, fallback_byte(&piece).filter(|_| model.byte_fallback)) {
            (_, Some(byte)) => vec![byte],
            (Some(alphabet), _) => {
                let spelt = piece.chars().map(|letter| *alphabet.get(letter as usize)?).collect::<Option<Vec<_>>>();
                spelt.unwrap_or_else(|| piece.into_bytes())
            }
            (None, _) => piece.replace('▁', " ").into_bytes(),
        }
    };
    Ok((0..size as TokenId).map(bytes_of).collect())
}

/// SentencePiece writes `<0xNN>` for what has no token.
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
pub struct TextStream(Decoder);

impl TextStream {
    pub(crate) fn new() -> Self {
        Self(UTF_8.new_decoder_without_bom_handling())
    }

    /// Takes `Tokenizer::token_bytes`, and gives the text that is now complete.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        let mut text = String::with_capacity(self.0.max_utf8_buffer_length(bytes.len()).expect("a token is short"));
        let _ = self.0.decode_to_string(bytes, &mut text, false);
        text
    }
}
