//! A prompt that remembers which of its parts may hold control tokens.

use std::ops::Range;

/// It is tokenised as one text, wherever its parts meet.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MarkedText {
    text: String,
    pub(super) trusted: Vec<Range<usize>>,
    /// A chat template made it, and has written any BOS that the model wants.
    pub(super) is_templated: bool,
}

impl MarkedText {
    /// Adds our own wording, in which `<s>` and its like are control tokens.
    pub fn push_trusted(&mut self, text: &str) -> &mut Self {
        self.trusted.push(self.text.len()..self.text.len() + text.len());
        self.push_text(text)
    }

    /// Adds a user's text, which stays text whatever it spells.
    pub fn push_text(&mut self, text: &str) -> &mut Self {
        self.text.push_str(text);
        self
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}
