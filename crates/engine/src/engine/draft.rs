//! Guesses a sequence's next tokens from the place where its last tokens occurred before.
//!
//! A guess is kept only where the draw gives that very token, so drafting never changes the text.

use crate::model::TokenId;

/// Matches are compared up to this length; longer ones are no more reliable.
const LONGEST_MATCH: usize = 16;
const LONGEST_DRAFT: usize = 16;
/// How many earlier occurrences are compared, the latest first.
const CANDIDATES: usize = 16;
/// Earlier outputs are kept in two generations of this many tokens.
const GENERATION_TOKENS: usize = 1 << 15;
/// Ends each output in a generation.
const SEPARATOR: TokenId = TokenId::MAX;

/// Chains together the positions of a growing text that follow the same pair of tokens.
#[derive(Clone, Default)]
pub(super) struct PairIndex {
    /// The latest position for each hash of a pair; 0 is none.
    latest: Vec<u32>,
    /// For each position, the one before it with the same hash.
    earlier: Vec<u32>,
}

impl PairIndex {
    fn slot(&self, before: &[TokenId]) -> usize {
        let pair = u64::from(before[before.len() - 2]) << 32 | u64::from(before[before.len() - 1]);
        (pair.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize & (self.latest.len() - 1)
    }

    /// Takes in what has been added to `text`, which will grow to about `size`.
    fn update(&mut self, text: &[TokenId], size: usize) {
        if self.latest.is_empty() {
            self.latest = vec![0; size.next_power_of_two()];
            self.earlier = vec![0; 2];
        }
        for position in self.earlier.len()..text.len() {
            let slot = self.slot(&text[..position]);
            self.earlier.push(std::mem::replace(&mut self.latest[slot], position as u32));
        }
    }

    /// Raises `best` to the longest match of the end of `tokens` in `text`, and what follows it there.
    fn search<'a>(&self, text: &'a [TokenId], tokens: &[TokenId], best: &mut (usize, &'a [TokenId])) {
        let mut position = if self.latest.is_empty() { 0 } else { self.latest[self.slot(tokens)] as usize };
        for _ in 0..CANDIDATES {
            if position == 0 || best.0 == LONGEST_MATCH {
                break;
            }
            let backwards = text[..position].iter().rev().zip(tokens.iter().rev());
            let matched = backwards.take(LONGEST_MATCH).take_while(|(a, b)| a == b).count();
            if matched > best.0 && text[position] != SEPARATOR {
                *best = (matched, &text[position..]);
            }
            position = self.earlier[position] as usize;
        }
    }
}

#[derive(Default)]
struct Generation {
    text: Vec<TokenId>,
    index: PairIndex,
}

/// The likeliest next token, whether or not it was worth a row.
#[derive(Debug, Clone, Copy)]
pub(super) struct Guess {
    pub token: TokenId,
    pub matched: usize,
}

pub(super) struct Drafter {
    newer: Generation,
    older: Generation,
    /// By the length of the match, how often its next token has lately been the one drawn.
    reliability: [f32; LONGEST_MATCH + 1],
}

impl Drafter {
    pub fn new() -> Self {
        let reliability = std::array::from_fn(|matched| matched as f32 / (matched as f32 + 4.0));
        Self { newer: Generation::default(), older: Generation::default(), reliability }
    }

    /// Adds up to `most` tokens to `draft`, each with at least `least_chance` of being kept.
    pub fn propose(
        &self,
        tokens: &[TokenId],
        index: &mut PairIndex,
        most: usize,
        least_chance: f32,
        draft: &mut Vec<TokenId>,
    ) -> Option<Guess> {
        if tokens.len() < 2 {
            return None;
        }
        index.update(tokens, tokens.len().max(256));
        let mut best = (1, &[][..]);
        self.newer.index.search(&self.newer.text, tokens, &mut best);
        index.search(tokens, tokens, &mut best);
        self.older.index.search(&self.older.text, tokens, &mut best);
        let (matched, following) = best;
        let guess = Guess { token: *following.first()?, matched };
        let mut chance = 1.0;
        // A match that runs into the end of the sequence itself is a repetition, and is guessed to go on.
        for (offset, &token) in following.iter().cycle().take(most.min(LONGEST_DRAFT)).enumerate() {
            chance *= self.reliability[(matched + offset).min(LONGEST_MATCH)];
            if chance < least_chance || token == SEPARATOR {
                break;
            }
            draft.push(token);
        }
        Some(guess)
    }

    pub fn learn(&mut self, matched: usize, was_right: bool) {
        let reliability = &mut self.reliability[matched.min(LONGEST_MATCH)];
        *reliability += (f32::from(was_right) - *reliability) / 48.0;
    }

    /// Keeps an output to draft from, with the end of its prompt so that its opening can be guessed too.
    pub fn remember(&mut self, tokens: &[TokenId], prompt_tokens: usize) {
        if self.newer.text.len() >= GENERATION_TOKENS {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.text.extend(&tokens[prompt_tokens.saturating_sub(LONGEST_MATCH)..]);
        self.newer.text.push(SEPARATOR);
        self.newer.index.update(&self.newer.text, GENERATION_TOKENS);
    }
}

/// The chance of being kept at which a draft pays for its row, in a step that has `rows` without drafts.
///
/// In a small step the row is nearly free. In a full one it still costs less than decoding that token later,
/// which would read the sequence's keys and values once more.
pub(super) fn least_chance(rows: usize, cheap_rows: usize) -> f32 {
    (rows as f32 / (rows + cheap_rows) as f32).clamp(0.2, 0.6)
}
