//! How a caller steers one sample, token by token, without the engine knowing why.

use std::sync::Arc;

use exlong_completion::StopRule;

use super::reader::Reader;
use crate::backend::TokenMask;
use crate::model::TokenId;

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

/// Ends a sample once its answer meets a rule.
pub struct Stop {
    rule: StopRule,
    reader: Reader,
    answer: String,
}

impl Stop {
    /// One for each sample.
    pub fn guides(rule: StopRule, reader: impl Fn() -> Reader, samples: usize) -> Vec<Box<dyn Guide>> {
        (0..samples).map(|_| Box::new(Self { rule, reader: reader(), answer: String::new() }) as _).collect()
    }
}

impl Guide for Stop {
    fn advance(&mut self, added: &[TokenId]) -> Next {
        let added = self.reader.push(added).answer;
        self.answer.push_str(&added);
        if (self.rule)(&self.answer, &added) { Next::Stop } else { Next::Free }
    }
}
