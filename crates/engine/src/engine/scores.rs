//! Log-probabilities of drawn tokens. A step that needs some takes its logits from the back end, and draws from them here.

use exlong_base::Result;
use exlong_kernels::{Cpu, log_probability};

use crate::backend::{self, Backend, Step};
use crate::model::TokenId;

/// Natural logarithms of the model's own probabilities, before temperature, top-k and top-p.
#[derive(Debug, Clone, PartialEq)]
pub struct Score {
    pub log_probability: f32,
    /// The likeliest first.
    pub likeliest: Vec<(TokenId, f32)>,
}

impl Score {
    fn new(logits: &[f32], token: TokenId, count: usize) -> Self {
        let own = log_probability(logits, token) as f32;
        let mut likeliest: Vec<(TokenId, f32)> = Vec::with_capacity(count + 1);
        for (other, &logit) in (0..).zip(logits) {
            if likeliest.len() < count || likeliest.last().is_some_and(|last| logit > last.1) {
                likeliest.insert(likeliest.partition_point(|kept| kept.1 >= logit), (other, logit));
                likeliest.truncate(count);
            }
        }
        likeliest.iter_mut().for_each(|(_, logit)| *logit = *logit - logits[token as usize] + own);
        Self { log_probability: own, likeliest }
    }
}

#[derive(Default)]
pub(super) struct Scorer {
    sampler: Option<Cpu>,
    vocab: usize,
    /// Of each draw of the step that is being taken in.
    logits: Vec<f32>,
}

impl Scorer {
    /// As [`Backend::step`], but it keeps the logits.
    pub fn step(&mut self, backend: &mut dyn Backend, step: &Step) -> Result<Vec<Option<TokenId>>> {
        let sampler = self.sampler.take().map_or_else(|| backend::cpu::kernels(Some(1)), Ok)?;
        (self.vocab, self.logits) = (backend.limits().vocab, backend.logits(step)?);
        let choices =
            step.draws.iter().zip(self.logits.chunks_exact(self.vocab)).map(|(draw, logits)| draw.choice(logits));
        step.verify(self.sampler.insert(sampler).draw(&choices.collect::<Vec<_>>()))
    }

    pub fn score(&self, draw: usize, token: TokenId, likeliest: usize) -> Score {
        Score::new(&self.logits[draw * self.vocab..][..self.vocab], token, likeliest)
    }

    pub fn end_step(&mut self) {
        self.logits = Vec::new();
    }
}
