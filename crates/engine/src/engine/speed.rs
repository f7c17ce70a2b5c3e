//! Times the engine on prompts of seeded random tokens.

use std::sync::mpsc::channel;
use std::time::Instant;

use exlong_base::digest::mix;
use exlong_base::{Error, Result};
use exlong_completion::Decoding;
use serde::Serialize;

use super::{Engine, Request, Update};
use crate::model::TokenId;

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Workload {
    pub prompt_tokens: usize,
    pub new_tokens: usize,
    pub prompts: usize,
    pub samples: usize,
}

/// One run of a workload.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Speed {
    /// Prompt tokens, over the time until every prompt has its first new token.
    pub prefill_tps: f64,
    /// New tokens after each sample's first, over the time since the very first; `None` if there were none.
    pub decode_tps: Option<f64>,
    /// All new tokens, over the whole run.
    pub output_tps: f64,
    pub seconds: f64,
    pub steps: u64,
    pub mixed_steps: u64,
    pub rows: u64,
    pub preemptions: u64,
    pub scheduling_us_per_step: f64,
}

impl Engine {
    /// Times each repeat, with no drafting and no prefix tree. Nothing else may be unfinished.
    pub fn measure(&mut self, workload: Workload, repeats: usize, seed: u64) -> Result<Vec<Speed>> {
        let Workload { prompt_tokens, new_tokens, prompts, .. } = workload;
        let (length, longest) = (prompt_tokens + new_tokens, self.context());
        if length > longest {
            return Err(Error::input(format!(
                "{length} tokens do not fit: the context and memory here allow {longest}"
            ))
            .with_hint("lower --prompt-tokens or --new-tokens"));
        }
        // Brings in the weights, and lets the back end prepare for steps of these shapes.
        self.time(Workload { new_tokens: new_tokens.min(4), prompts: prompts.min(2), ..workload }, !seed)?;
        (0..repeats as u64).map(|repeat| self.time(workload, seed.wrapping_add(repeat))).collect()
    }

    fn time(&mut self, workload: Workload, seed: u64) -> Result<Speed> {
        let Workload { prompt_tokens, new_tokens, prompts, samples } = workload;
        let vocab = self.runner.limits.vocab as u64;
        // A high temperature, so that samples part at once and each does its own work.
        let mut decoding = Decoding {
            temperature: 2.0,
            max_new_tokens: new_tokens,
            samples,
            seed,
            ignore_eos: true,
            ..Decoding::default()
        };
        (decoding.techniques.drafting, decoding.techniques.prefix_tree) = (false, false);

        let (sender, first_tokens) = channel();
        let request = |number: usize| {
            let token = |position| (mix(mix(seed, number as u64), position as u64) % vocab) as TokenId;
            let mut sender = Some(sender.clone());
            let stream = move |_: Update| {
                if let Some(sender) = sender.take() {
                    let _ = sender.send(Instant::now());
                }
            };
            let request = Request::new(number.to_string(), (0..prompt_tokens).map(token).collect(), &decoding);
            Ok(Request { stream: Some(Box::new(stream)), ..request })
        };
        let requests: Vec<_> = (0..prompts).map(request).collect();

        let (before, began) = (self.statistics(), Instant::now());
        self.runner.submit(requests).into_iter().collect::<Result<Vec<_>>>()?;
        while self.runner.next(None)?.is_some() {}
        let (seconds, after) = (began.elapsed().as_secs_f64(), self.statistics());

        let starts: Vec<f64> = first_tokens.try_iter().map(|instant| (instant - began).as_secs_f64()).collect();
        let first = starts.iter().copied().fold(seconds, f64::min);
        let last = starts.iter().copied().fold(first, f64::max);
        let written = (after.output_tokens - before.output_tokens) as f64;
        let steps = after.steps - before.steps;
        Ok(Speed {
            prefill_tps: (prompts * prompt_tokens) as f64 / last,
            decode_tps: (new_tokens > 1).then(|| (written - (prompts * samples) as f64) / (seconds - first)),
            output_tps: written / seconds,
            seconds,
            steps,
            mixed_steps: after.mixed_steps - before.mixed_steps,
            rows: after.rows - before.rows,
            preemptions: after.preemptions - before.preemptions,
            scheduling_us_per_step: (after.scheduling - before.scheduling).as_secs_f64() * 1e6 / steps as f64,
        })
    }
}
