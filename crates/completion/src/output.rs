//! What a model gives back.

use serde::{Deserialize, Serialize};

/// Names one submitted prompt. Tickets of one engine compare in the order of submission.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub u64);

/// Why an output ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// The model wrote an end-of-sequence token, which is not part of the output.
    Eos,
    /// It reached `max_new_tokens`, or the end of the model's context.
    Length,
    /// A stop rule ended it.
    Stop,
    /// It filled the whole KV cache. With more memory it would have gone on.
    OutOfMemory,
}

/// One continuation of a prompt.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    pub text: String,
    /// The token ids of `text`, where they are known.
    pub tokens: Vec<u32>,
    /// How many tokens the model wrote for it, where that is known.
    pub token_count: Option<usize>,
    pub finish: Finish,
}

impl Output {
    pub fn new(text: String, tokens: Vec<u32>, finish: Finish) -> Self {
        let token_count = (!tokens.is_empty() || text.is_empty()).then_some(tokens.len());
        Self { text, tokens, token_count, finish }
    }
}

/// How one request ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reply {
    Answered {
        outputs: Vec<Output>,
        prompt_tokens: Option<usize>,
    },
    /// Why the model did not take this prompt. It may still take others.
    Refused(String),
}
