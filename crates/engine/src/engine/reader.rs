//! The text of one sample, token by token.

use std::sync::Arc;

use exlong_completion::{Parts, Thinking};

use crate::model::{TextStream, TokenId, Tokenizer};

pub struct Reader {
    tokenizer: Arc<Tokenizer>,
    stream: TextStream,
    /// Only a chat's answer may begin with a thinking block.
    thinking: Option<Thinking>,
}

impl Reader {
    pub fn new(tokenizer: &Arc<Tokenizer>, thinking: Option<Thinking>) -> Self {
        Self { tokenizer: tokenizer.clone(), stream: TextStream::new(), thinking }
    }

    /// The text that is now complete.
    pub fn push(&mut self, tokens: &[TokenId]) -> Parts {
        let tokenizer = &self.tokenizer;
        let tag = |token| self.thinking.as_ref().and_then(|_| tokenizer.thinking_tag(token));
        let bytes = |&token: &TokenId| tag(token).map_or_else(|| tokenizer.token_bytes(token), str::as_bytes);
        let text = self.stream.push(&tokens.iter().flat_map(bytes).copied().collect::<Vec<_>>());
        match &mut self.thinking {
            Some(thinking) => thinking.push(&text),
            None => Parts { thought: String::new(), answer: text },
        }
    }

    /// What was held back, once the sample has ended.
    pub fn finish(&mut self) -> Parts {
        self.thinking.as_mut().map(Thinking::finish).unwrap_or_default()
    }

    pub fn has_thought(&self) -> bool {
        self.thinking.as_ref().is_some_and(Thinking::has_block)
    }
}
