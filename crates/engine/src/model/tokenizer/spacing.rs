//! The space that SentencePiece puts before a text. `tokenizer.json` has several ways to ask for it; we take the
//! request out of the tokenizer and add the space ourselves, so that a continuation can go without.

use std::borrow::Cow;

use serde_json::Value;
use tokenizers::{NormalizerWrapper, PreTokenizerWrapper, Tokenizer};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Spacing {
    None,
    /// A `Prepend` normaliser: before the text after every control token.
    Always,
    /// `Metaspace` and its like: only where the text has no space of its own.
    IfMissing {
        only_first: bool,
    },
}

impl Spacing {
    pub fn take_from(tokenizer: &mut Tokenizer) -> tokenizers::Result<Self> {
        let mut spacing = Self::None;
        let mut normalizer = serde_json::to_value(tokenizer.get_normalizer())?;
        let mut pre_tokenizer = serde_json::to_value(tokenizer.get_pre_tokenizer())?;
        spacing.take_from_step(&mut pre_tokenizer);
        spacing.take_from_step(&mut normalizer);
        if spacing != Self::None {
            tokenizer.with_normalizer(serde_json::from_str::<Option<NormalizerWrapper>>(&normalizer.to_string())?)?;
            let pre_tokenizer = serde_json::from_str::<Option<PreTokenizerWrapper>>(&pre_tokenizer.to_string())?;
            tokenizer.with_pre_tokenizer(pre_tokenizer);
        }
        Ok(spacing)
    }

    fn take_from_step(&mut self, step: &mut Value) {
        match step["type"].as_str() {
            Some("Prepend") if step["prepend"] == "▁" => {
                *self = Self::Always;
                *step = serde_json::json!({"type": "Sequence", "normalizers": []});
            }
            Some("Metaspace") if step["prepend_scheme"] != "never" => {
                *self = Self::IfMissing { only_first: step["prepend_scheme"] == "first" };
                step["prepend_scheme"] = "never".into();
            }
            Some("ByteLevel") if step["add_prefix_space"] == true => {
                *self = Self::IfMissing { only_first: false };
                step["add_prefix_space"] = false.into();
            }
            Some("Sequence") => {
                let lists = step.as_object_mut().into_iter().flat_map(|fields| fields.values_mut());
                lists.filter_map(Value::as_array_mut).flatten().for_each(|inner| self.take_from_step(inner));
            }
            _ => {}
        }
    }

    /// `is_first` holds for the text after a leading BOS too: the model was trained with a space there.
    pub fn apply(self, text: &str, is_first: bool) -> Cow<'_, str> {
        let wanted = match self {
            Self::None => false,
            Self::Always => true,
            Self::IfMissing { only_first } => (is_first || !only_first) && !text.starts_with([' ', '▁']),
        };
        if wanted && !text.is_empty() { format!(" {text}").into() } else { text.into() }
    }
}
