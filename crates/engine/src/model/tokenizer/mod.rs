//! Text to token ids and back. Control tokens come only from text that is trusted to hold them.

mod chat;
mod jinja;
mod marked;
mod spacing;
#[cfg(test)]
mod tests;
mod vocabulary;

use std::path::Path;
use std::str::FromStr;

use aho_corasick::{AhoCorasick, MatchKind};
use exlong_base::{Error, Result};
use exlong_completion::{EXLONG_FRAME, Prompt, PromptFormat, Rendered, Template, Turns};
use serde_json::Value;
use tokenizers::AddedToken;

use super::files::{JsonFile, read_text};
use chat::ChatTemplate;
pub use chat::{Message, Role};
pub use marked::MarkedText;
use spacing::Spacing;
pub use vocabulary::TextStream;

pub type TokenId = u32;

/// What the model's other files say of its tokenizer.
#[derive(Default)]
pub(super) struct Setup {
    /// The size of the model's vocabulary.
    pub vocab: usize,
    /// `tokenizer_config.json`
    pub config: Option<JsonFile>,
    /// `chat_template.jinja`
    pub template: Option<String>,
    pub bos: Option<TokenId>,
    pub eos: Vec<TokenId>,
}

pub struct Tokenizer {
    /// Adds no space and no token of its own, and reads control tokens as text.
    plain: tokenizers::Tokenizer,
    spacing: Spacing,
    /// The bytes of each token.
    vocabulary: Vec<Vec<u8>>,
    /// Finds the spelling of `control_ids[n]` as its pattern `n`.
    controls: AhoCorasick,
    control_ids: Vec<TokenId>,
    bos: Option<TokenId>,
    /// How many BOS ids go before a prompt that no chat template made.
    pub(super) added_bos: usize,
    pub(super) eos: Vec<TokenId>,
    /// The one of `eos` that the model is taught to write.
    pub end_of_turn: Option<TokenId>,
    template: Option<ChatTemplate>,
}

impl Tokenizer {
    pub(super) fn read(path: &Path, setup: Setup) -> Result<Self> {
        Self::parse(&read_text(path)?, setup)
            .map_err(|error| Error::input(format!("cannot use the tokenizer {}", path.display())).with_source(error))
    }

    pub(super) fn parse(json: &str, setup: Setup) -> tokenizers::Result<Self> {
        // The library panics on a syntax error in some sections.
        serde_json::from_str::<serde::de::IgnoredAny>(json)?;
        let mut plain = tokenizers::Tokenizer::from_str(json)?;
        plain.with_truncation(None)?.with_padding(None);
        let field = |key: &str| setup.config.as_ref().and_then(|config| config.fields.get(key));
        // A special token is written as a string, or as an object.
        let named =
            |key: &str| plain.token_to_id(field(key).map(|token| token.get("content").unwrap_or(token))?.as_str()?);
        let in_model = |id: &TokenId| (*id as usize) < setup.vocab;
        let bos = named("bos_token").or(setup.bos).filter(in_model);
        let mut eos: Vec<_> = named("eos_token").into_iter().chain(setup.eos).filter(in_model).collect();
        let spelling = |id: Option<&TokenId>| id.and_then(|&id| plain.id_to_token(id)).unwrap_or_default();
        let adds_bos = match field("add_bos_token").and_then(Value::as_bool) {
            Some(adds) => adds,
            None => bos.is_some() && plain.encode_fast("", true)?.get_ids().first() == bos.as_ref(),
        };

        let template = match (setup.template, field("chat_template")) {
            (Some(source), _) => Some(source),
            (None, written) => written.and_then(chat::default_source),
        };
        let template = template.map(|source| ChatTemplate::new(source, spelling(bos.as_ref()), spelling(eos.first())));
        let end_of_turn = eos.first().copied();
        eos.sort_unstable();
        eos.dedup();

        // An added token that ends a text, or that the model has no row for, must not come from text either.
        let mut controls: Vec<(TokenId, AddedToken)> = plain.get_added_tokens_decoder().into_iter().collect();
        controls.retain(|(id, token)| token.special || eos.contains(id) || bos == Some(*id) || !in_model(id));
        controls.sort_unstable_by_key(|(id, _)| *id);
        plain.add_special_tokens(controls.iter().map(|(_, token)| token.clone().special(true)))?;
        plain.set_encode_special_tokens(true);
        controls.retain(|(id, _)| in_model(id));
        let control_ids: Vec<_> = controls.iter().map(|(id, _)| *id).collect();
        let spellings = controls.iter().map(|(_, token)| &token.content);
        Ok(Self {
            spacing: Spacing::take_from(&mut plain)?,
            vocabulary: vocabulary::token_bytes(&plain, setup.vocab, &control_ids)?,
            controls: AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(spellings)?,
            control_ids,
            plain,
            bos,
            added_bos: adds_bos.into(),
            eos,
            end_of_turn,
            template,
        })
    }

    /// The number of the model's logits. Every id is below it.
    pub fn vocab(&self) -> usize {
        self.vocabulary.len()
    }

    /// A prompt as it stands: control tokens written in it count as such, and the model's BOS goes before it.
    pub fn encode_raw(&self, prompt: &str) -> Vec<TokenId> {
        self.encode(MarkedText::default().push_trusted(prompt))
    }

    pub fn encode(&self, prompt: &MarkedText) -> Vec<TokenId> {
        let added = if prompt.is_templated { 0 } else { self.added_bos };
        let mut ids = self.bos.map_or_else(Vec::new, |bos| vec![bos; added]);
        let text = prompt.text();
        let mut done = 0;
        for range in &prompt.trusted {
            for control in self.controls.find_iter(aho_corasick::Input::new(text).range(range.clone())) {
                self.append_segment(&text[done..control.start()], &mut ids);
                ids.push(self.control_ids[control.pattern().as_usize()]);
                done = control.end();
            }
        }
        self.append_segment(&text[done..], &mut ids);
        ids
    }

    /// Text that continues other text: no control token, no BOS and no added space.
    pub fn encode_text(&self, text: &str) -> Vec<TokenId> {
        let mut ids = Vec::new();
        for id in self.encode_plain(text) {
            if self.is_control(id) {
                // The vocabulary's merges can spell a control token too. Its letters say the same harmlessly.
                let spelling = self.plain.id_to_token(id).unwrap_or_default();
                let letters = spelling.chars().flat_map(|letter| self.encode_plain(&letter.to_string()));
                ids.extend(letters.filter(|&id| !self.is_control(id)));
            } else {
                ids.push(id);
            }
        }
        ids
    }

    /// With its turns in the format, and then its opening.
    pub fn marked(&self, prompt: &Prompt, format: PromptFormat) -> Result<MarkedText> {
        let ([before, between, after], mut text) = (EXLONG_FRAME, MarkedText::default());
        match (&prompt.turns, format) {
            (None, _) => {}
            (Some(Turns { system, request }), PromptFormat::Chat) => {
                text = self.chat(Some(system), request.trim_end())?
            }
            (Some(Turns { system, request }), PromptFormat::Exlong) => {
                text.push_trusted(before)
                    .push_text(system)
                    .push_trusted(between)
                    .push_text(request)
                    .push_trusted(after);
            }
        }
        text.push_text(&prompt.opening);
        Ok(text)
    }

    pub(super) fn chat_template(&self) -> Option<&str> {
        self.template.as_ref().map(ChatTemplate::source)
    }

    /// What a token adds to a text: nothing for a control token. It may be part of a character.
    pub fn token_bytes(&self, id: TokenId) -> &[u8] {
        self.vocabulary.get(id as usize).map_or(&[], Vec::as_slice)
    }

    /// The text that transformers gives, without control tokens. SentencePiece drops one leading space.
    pub fn decode(&self, ids: &[TokenId]) -> String {
        self.plain.decode(ids, true).expect("the decoders of BPE tokenizers do not fail")
    }

    fn is_control(&self, id: TokenId) -> bool {
        self.control_ids.binary_search(&id).is_ok()
    }

    /// Adds the text between two control tokens.
    fn append_segment(&self, text: &str, ids: &mut Vec<TokenId>) {
        let is_first = ids.iter().all(|&id| Some(id) == self.bos);
        ids.extend(self.encode_text(&self.spacing.apply(text, is_first)));
    }

    fn encode_plain(&self, text: &str) -> Vec<TokenId> {
        let encoding = self.plain.encode_fast(text, false);
        encoding.expect("BPE fails only on a missing unknown token, which loading rules out").get_ids().to_vec()
    }
}

impl Template for Tokenizer {
    fn render(&self, prompt: &Prompt, format: PromptFormat) -> Result<Rendered> {
        let marked = self.marked(prompt, format)?;
        Ok(Rendered { tokens: Some(self.encode(&marked).len()), text: marked.text().into() })
    }

    fn count(&self, text: &str) -> usize {
        self.encode_text(text).len()
    }
}
