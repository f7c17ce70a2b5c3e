//! How a caller steers one sample, token by token, without the engine knowing why.

use std::sync::Arc;

use exlong_completion::StopRule;

use crate::backend::TokenMask;
use crate::model::{TextStream, TokenId, Tokenizer};

/// What may come next in a sample.
#[derive(Debug, Clone)]
pub enum Next {
    /// Any token.
    Free,
    /// One of these tokens.
    Masked(Arc<TokenMask>),
    /// Exactly these tokens, at least one. They are run like a prompt, and are part of the output.
    Forced(Vec<TokenId>),
    /// The sample is complete.
    Stop,
}

/// A stop rule or a grammar. Each sample has its own.
pub trait Guide: Send {
    /// Called once at the start with no token, then once after each drawn token and after each forced run,
    /// with the tokens that were just added. An end-of-sequence token ends the sample without a call.
    fn advance(&mut self, added: &[TokenId]) -> Next;
}

/// Ends a sample once its text meets a rule.
pub struct Stop {
    rule: StopRule,
    tokenizer: Arc<Tokenizer>,
    stream: TextStream,
    text: String,
}

impl Stop {
    /// One for each sample.
    pub fn guides(rule: StopRule, tokenizer: &Arc<Tokenizer>, samples: usize) -> Vec<Box<dyn Guide>> {
        let guide = || Self { rule, tokenizer: tokenizer.clone(), stream: TextStream::new(), text: String::new() };
        (0..samples).map(|_| Box::new(guide()) as _).collect()
    }
}

impl Guide for Stop {
    fn advance(&mut self, added: &[TokenId]) -> Next {
        let seen = self.text.len();
        self.text.extend(added.iter().map(|&token| self.stream.push(self.tokenizer.token_bytes(token))));
        if (self.rule)(&self.text, &self.text[seen..]) { Next::Stop } else { Next::Free }
    }
}
