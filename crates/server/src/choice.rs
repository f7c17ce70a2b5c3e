//! The text of one choice. It ends before the first stop string, so what may begin one is held back.

use std::sync::Arc;

use exlong_completion::{Parts, unfinished_match};
use exlong_engine::engine::{Guide, Next, Reader};
use exlong_engine::model::{TokenId, Tokenizer};

use crate::request::{Api, Request};

/// Stop strings count in the answer, and not in a thought.
pub(crate) struct ChoiceText {
    reader: Reader,
    stops: Stops,
    /// Until the first token of a chat's answer, whose space SentencePiece drops.
    before_chat: Option<Arc<Tokenizer>>,
}

impl ChoiceText {
    pub fn new(request: &Request, tokenizer: &Arc<Tokenizer>) -> Self {
        Self {
            reader: Reader::new(tokenizer, request.thinking.clone()),
            stops: Stops { strings: request.stops.clone(), held: String::new(), has_stopped: false },
            before_chat: (request.api == Api::Chat).then(|| tokenizer.clone()),
        }
    }

    pub fn push(&mut self, token: TokenId) -> Parts {
        let Parts { thought, answer } = self.reader.push(&[token]);
        let has_added_space = |tokenizer: Arc<Tokenizer>| !tokenizer.decode(&[token]).starts_with(' ');
        let is_first = self.before_chat.take().is_some_and(has_added_space);
        Parts { thought, answer: self.stops.push(answer.strip_prefix(' ').filter(|_| is_first).unwrap_or(&answer)) }
    }

    pub fn finish(&mut self) -> Parts {
        let Parts { thought, answer } = self.reader.finish();
        Parts { thought, answer: self.stops.push(&answer) + &std::mem::take(&mut self.stops.held) }
    }
}

/// The engine has a copy of its own, so that it spends no token past a stop string.
impl Guide for ChoiceText {
    fn advance(&mut self, added: &[TokenId]) -> Next {
        added.iter().for_each(|&token| drop(self.push(token)));
        if self.stops.has_stopped { Next::Stop } else { Next::Free }
    }
}

struct Stops {
    strings: Arc<[String]>,
    held: String,
    has_stopped: bool,
}

impl Stops {
    /// Gives the text that can no longer be part of a stop string.
    fn push(&mut self, text: &str) -> String {
        if self.has_stopped {
            return String::new();
        }
        self.held.push_str(text);
        let stop = self.strings.iter().filter_map(|stop| self.held.find(stop.as_str())).min();
        let unfinished = self.strings.iter().map(|stop| unfinished_match(&self.held, stop));
        let rest = self.held.split_off(stop.or_else(|| unfinished.min()).unwrap_or(self.held.len()));
        self.has_stopped = stop.is_some();
        std::mem::replace(&mut self.held, if self.has_stopped { String::new() } else { rest })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_may_begin_a_stop_string_is_held_back() {
        let strings = ["aab", "é!"].map(String::from).into();
        let mut stops = Stops { strings, held: String::new(), has_stopped: false };
        let pieces = ["xa", "a", "a", "cé", "é", "!aab", "more"];
        assert_eq!(pieces.map(|piece| stops.push(piece)), ["x", "", "a", "aac", "é", "", ""]);
        assert!(stops.has_stopped && stops.held.is_empty());
    }
}
