//! A guide that keeps a sample within a regular expression.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use exlong_base::{Error, Result};
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::{Anchored, Input, MatchKind};

use super::{Guide, Next};
use crate::backend::TokenMask;
use crate::model::{TokenId, Tokenizer};

/// Follows every complete text. The automaton reports a match a byte late; this tells at once.
const END: u8 = 0;

/// Shared by the samples of a prompt, so that each mask is worked out once.
pub struct Pattern {
    tokenizer: Arc<Tokenizer>,
    start: LazyStateID,
    automaton: Mutex<Automaton>,
}

struct Automaton {
    dfa: DFA,
    cache: Cache,
    moves: HashMap<LazyStateID, Next>,
}

impl Pattern {
    /// No text that `expression` matches may be the beginning of another.
    pub fn new(expression: &str, tokenizer: Arc<Tokenizer>) -> Result<Arc<Self>> {
        let too_large = || Error::input("the pattern for the model's answer is too large");
        // Clearing the cache would renumber the states that samples are in, so it may never happen.
        let settings =
            DFA::config().match_kind(MatchKind::All).cache_capacity(1 << 28).minimum_cache_clear_count(Some(0));
        let dfa = DFA::builder()
            .configure(settings)
            .thompson(thompson::Config::new().which_captures(WhichCaptures::None))
            .build(&format!("(?:{expression})\\x{END:02x}"))
            .map_err(|error| too_large().with_source(error))?;
        let mut cache = dfa.create_cache();
        let start = dfa
            .start_state_forward(&mut cache, &Input::new("").anchored(Anchored::Yes))
            .map_err(|error| too_large().with_source(error))?;
        Ok(Arc::new(Self { tokenizer, start, automaton: Mutex::new(Automaton { dfa, cache, moves: HashMap::new() }) }))
    }

    pub fn guide(self: &Arc<Self>) -> Box<dyn Guide> {
        Box::new(PatternGuide { pattern: self.clone(), state: Some(self.start) })
    }

    /// The text of these tokens, if it is complete. It is not when the token cap cut it short.
    pub fn complete_text(&self, tokens: &[TokenId]) -> Option<String> {
        let bytes: Vec<u8> = tokens.iter().flat_map(|&token| self.tokenizer.token_bytes(token)).copied().collect();
        let mut automaton = self.automaton();
        let state = automaton.after(self.start, &bytes)?;
        automaton.after_byte(state, END).and_then(|_| String::from_utf8(bytes).ok())
    }

    fn automaton(&self) -> MutexGuard<'_, Automaton> {
        self.automaton.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Automaton {
    fn after_byte(&mut self, state: LazyStateID, byte: u8) -> Option<LazyStateID> {
        self.dfa.next_state(&mut self.cache, state, byte).ok().filter(|next| !next.is_dead())
    }

    fn after(&mut self, state: LazyStateID, bytes: &[u8]) -> Option<LazyStateID> {
        bytes.iter().try_fold(state, |state, &byte| if byte == END { None } else { self.after_byte(state, byte) })
    }

    fn possible_bytes(&mut self, state: LazyStateID) -> Vec<u8> {
        (0..=u8::MAX).filter(|&byte| self.after_byte(state, byte).is_some()).collect()
    }

    /// The text that must come next, and whether it completes the sample.
    fn forced_text(&mut self, mut state: LazyStateID) -> (String, bool) {
        let mut bytes = Vec::new();
        let completes = loop {
            let [byte] = self.possible_bytes(state)[..] else { break false };
            let Some(next) = self.after_byte(state, byte).filter(|_| byte != END) else { break true };
            bytes.push(byte);
            state = next;
        };
        // It may start or end inside a character; those bytes are then drawn.
        let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        (text.to_owned(), completes && text.len() == bytes.len())
    }

    fn next(&mut self, state: LazyStateID, tokenizer: &Tokenizer) -> Next {
        let (text, completes) = self.forced_text(state);
        let mut forced = tokenizer.encode_text(&text);
        // A model that knows `(-` as one token is lost after `(` alone, so the last token is left for it to draw.
        if !completes {
            forced.pop();
        }
        let spelt: Vec<u8> = forced.iter().flat_map(|&token| tokenizer.token_bytes(token)).copied().collect();
        if !spelt.is_empty() && text.as_bytes().starts_with(&spelt) {
            return Next::Forced(forced);
        }
        let mut may_start = [false; 256];
        self.possible_bytes(state).into_iter().for_each(|byte| may_start[usize::from(byte)] = true);
        let allowed: Vec<_> = (0..tokenizer.vocab() as TokenId)
            .filter(|&token| {
                let bytes = tokenizer.token_bytes(token);
                !bytes.is_empty() && may_start[usize::from(bytes[0])] && self.after(state, bytes).is_some()
            })
            .collect();
        if allowed.is_empty() { Next::Stop } else { Next::Masked(Arc::new(TokenMask::new(tokenizer.vocab(), allowed))) }
    }
}

struct PatternGuide {
    pattern: Arc<Pattern>,
    state: Option<LazyStateID>,
}

impl Guide for PatternGuide {
    fn advance(&mut self, added: &[TokenId]) -> Next {
        let (tokenizer, mut automaton) = (&self.pattern.tokenizer, self.pattern.automaton());
        for &token in added {
            self.state = self.state.and_then(|state| automaton.after(state, tokenizer.token_bytes(token)));
        }
        let Some(state) = self.state else { return Next::Stop };
        if let Some(known) = automaton.moves.get(&state) {
            return known.clone();
        }
        let next = automaton.next(state, tokenizer);
        automaton.moves.insert(state, next.clone());
        next
    }
}
