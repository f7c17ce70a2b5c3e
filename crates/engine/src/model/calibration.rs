//! The text by which weights are rounded to 4 bits: requests for tests, and answers, written for this purpose.

use exlong_completion::{Prompt, PromptFormat, Turns};

use super::{TokenId, Tokenizer};

const TEXT: &str = include_str!("calibration.txt");
const SYSTEM: &str = "You are a programming assistant who writes unit tests.";
/// Bounds the work where a tokenizer needs many tokens for code.
const MOST_PASSAGE_TOKENS: usize = 768;

/// Each passage as the model would meet it; or as plain text, where its template refuses.
pub(super) fn passages(tokenizer: &Tokenizer, format: PromptFormat) -> Vec<Vec<TokenId>> {
    let encode = |(request, answer): (&str, &str)| {
        let turns = Some(Turns { system: SYSTEM.into(), request: request.into() });
        let mut tokens = match tokenizer.marked(&Prompt { turns, opening: answer.into() }, format) {
            Ok(text) => tokenizer.encode(&text),
            Err(_) => tokenizer.encode_raw(&[request, answer].concat()),
        };
        tokens.truncate(MOST_PASSAGE_TOKENS);
        tokens
    };
    TEXT.split("=== question\n").filter_map(|passage| passage.split_once("=== answer\n")).map(encode).collect()
}
