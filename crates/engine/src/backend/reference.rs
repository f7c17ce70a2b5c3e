//! The reference back end: candle-transformers' Llama at f32, one sequence at a time, with a sampler that sorts.
//! It shares no arithmetic with our kernels.

use std::collections::{HashMap, VecDeque};

use candle_core::{DType, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Cache, Config, Llama};
use exlong_base::{Error, Result};
use exlong_kernels::gumbel_noise;

use super::{Backend, Description, Draw, Limits, Sampling, Step};
use crate::model::TokenId;
use crate::model::config::{ModelConfig, Rope};
use crate::model::weights::{TensorId, Weights};
use crate::{Device, Precision};

const CPU: &candle_core::Device = &candle_core::Device::Cpu;
const BLOCK_TOKENS: usize = 16;
const STEP_ROWS: usize = 512;
/// How many sequences keep their keys and values. Any other is computed again from its tokens.
const KEPT_SEQUENCES: usize = 8;

/// Whether `EXLONG_GEN_BACKEND` asks for this back end.
pub fn is_requested() -> Result<bool> {
    match std::env::var("EXLONG_GEN_BACKEND").unwrap_or_default().as_str() {
        "" => Ok(false),
        "reference" => Ok(true),
        other => {
            Err(Error::input(format!("EXLONG_GEN_BACKEND is '{other}'"))
                .with_hint("unset it, or set it to 'reference'"))
        }
    }
}

pub(crate) fn open(weights: &dyn Weights) -> Result<Box<dyn Backend>> {
    let model = weights.config();
    let config = candle_config(model)?;
    let tensors =
        TensorId::all(model).map(|id| Ok((id.name(), merged(weights, id)?))).collect::<Result<HashMap<_, _>>>()?;
    let llama = Llama::load(VarBuilder::from_tensors(tensors, DType::F32, CPU), &config).map_err(failed)?;
    let empty = Cache::new(true, DType::F32, &config, CPU).map_err(failed)?;
    let limits = Limits {
        vocab: model.vocab,
        context: model.context,
        block_tokens: BLOCK_TOKENS,
        blocks: 2 * model.context.div_ceil(BLOCK_TOKENS) + 2,
        step_rows: STEP_ROWS,
        step_draws: KEPT_SEQUENCES,
        cheap_rows: 1,
    };
    let blocks = vec![[0; BLOCK_TOKENS]; limits.blocks];
    Ok(Box::new(Reference { llama, limits, blocks, empty, kept: VecDeque::new() }))
}

fn failed(error: candle_core::Error) -> Error {
    Error::environment("the reference back end failed").with_source(error)
}

fn candle_config(model: &ModelConfig) -> Result<Config> {
    let lacks =
        |what| Error::input(format!("the reference back end has no {what}")).with_hint("unset EXLONG_GEN_BACKEND");
    if !model.has_llama_layers() {
        return Err(lacks("layers other than Llama's"));
    }
    if model.heads * model.head_dim != model.hidden {
        return Err(lacks("head size other than hidden_size / num_attention_heads"));
    }
    Ok(Config {
        hidden_size: model.hidden,
        intermediate_size: model.ffn,
        vocab_size: model.vocab,
        num_hidden_layers: model.layers.len(),
        num_attention_heads: model.heads,
        num_key_value_heads: model.kv_heads,
        use_flash_attn: false,
        rms_norm_eps: model.norm_eps.into(),
        rope_theta: theta_of(&model.rope.frequencies)
            .filter(|_| model.rope.scale == 1.0)
            .ok_or_else(|| lacks("RoPE scaling"))?,
        bos_token_id: None,
        eos_token_id: None,
        rope_scaling: None,
        max_position_embeddings: model.context,
        tie_word_embeddings: model.tied_head,
    })
}

/// The theta that gives exactly these frequencies, if any does. Rounding leaves the estimate a few floats away.
fn theta_of(frequencies: &[f32]) -> Option<f32> {
    let pairs = frequencies.len();
    let estimate = f64::from(frequencies[pairs - 1]).powf(-(pairs as f64) / (pairs - 1).max(1) as f64) as f32;
    let mut near = (-32..=32).map(|step| f32::from_bits(estimate.to_bits().wrapping_add_signed(step)));
    near.find(|&theta| Rope::plain(theta, 2 * pairs).frequencies == frequencies)
}

fn merged(weights: &dyn Weights, id: TensorId) -> Result<Tensor> {
    let (values, lora) = (weights.tensor(id)?.to_f32(), weights.lora(id)?);
    let merge = || {
        let base = Tensor::from_vec(values, id.dimensions(weights.config()), CPU)?;
        let Some(lora) = lora else { return Ok(base) };
        let (a, b) = (Tensor::from_vec(lora.a, (lora.rank, ()), CPU)?, Tensor::from_vec(lora.b, ((), lora.rank), CPU)?);
        base + (b.matmul(&a)? * f64::from(lora.scale))?
    };
    merge().map_err(failed)
}

/// candle's cache has no pages. So a block holds token ids, and a cache is found by the tokens that made it.
struct Reference {
    llama: Llama,
    limits: Limits,
    blocks: Vec<[TokenId; BLOCK_TOKENS]>,
    empty: Cache,
    /// The most recent first.
    kept: VecDeque<Sequence>,
}

struct Sequence {
    tokens: Vec<TokenId>,
    cache: Cache,
    logits: Vec<f32>,
}

impl Reference {
    fn write_tokens(&mut self, step: &Step) {
        for &(from, to) in &step.copies {
            self.blocks[to as usize] = self.blocks[from as usize];
        }
        for span in &step.spans {
            for (position, &token) in (span.start..).zip(&step.tokens[span.rows.clone()]) {
                self.blocks[span.blocks[position / BLOCK_TOKENS] as usize][position % BLOCK_TOKENS] = token;
            }
        }
    }

    fn logits_after(&mut self, step: &Step, row: usize) -> Result<&[f32]> {
        let span = step.spans.iter().find(|span| span.rows.contains(&row)).expect("a draw's row is in a span");
        let length = span.start + row - span.rows.start + 1;
        let tokens: Vec<_> = span.blocks.iter().flat_map(|&block| self.blocks[block as usize]).take(length).collect();
        let prefixes = self.kept.iter().filter(|kept| tokens.starts_with(&kept.tokens));
        let (done, mut cache, mut logits) = match prefixes.max_by_key(|kept| kept.tokens.len()) {
            Some(kept) => (kept.tokens.len(), kept.cache.clone(), kept.logits.clone()),
            None => (0, self.empty.clone(), Vec::new()),
        };
        for (start, chunk) in (done..).step_by(STEP_ROWS).zip(tokens[done..].chunks(STEP_ROWS)) {
            let mut forward = || {
                self.llama.forward(&Tensor::new(chunk, CPU)?.unsqueeze(0)?, start, &mut cache)?.flatten_all()?.to_vec1()
            };
            logits = forward().map_err(failed)?;
        }
        self.kept.truncate(KEPT_SEQUENCES);
        self.kept.push_front(Sequence { tokens, cache, logits });
        Ok(&self.kept[0].logits)
    }
}

impl Backend for Reference {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn description(&self) -> Description {
        Description { device: Device::Cpu, precision: Precision::F32, kernel: "reference".into() }
    }

    fn step(&mut self, step: &Step) -> Result<Vec<Option<TokenId>>> {
        self.write_tokens(step);
        let mut tokens = Vec::new();
        for draw in &step.draws {
            let counts = !draw.after_draft || tokens.last() == Some(&Some(step.tokens[draw.row]));
            tokens.push(if counts { Some(sample(self.logits_after(step, draw.row)?, draw)?) } else { None });
        }
        Ok(tokens)
    }

    fn logits(&mut self, step: &Step) -> Result<Vec<f32>> {
        self.write_tokens(step);
        let mut logits = Vec::new();
        for draw in &step.draws {
            logits.extend_from_slice(self.logits_after(step, draw.row)?);
        }
        Ok(logits)
    }
}

/// Follows the definition of a draw in `exlong_kernels` word for word.
fn sample(logits: &[f32], draw: &Draw) -> Result<TokenId> {
    let Sampling { temperature, top_k, top_p } = draw.sampling;
    let is_allowed =
        |token: u32| draw.mask.as_ref().is_none_or(|mask| mask.words()[token as usize / 32] >> (token % 32) & 1 == 1);
    let candidates = (0..).zip(logits.iter().copied()).filter(|&(token, logit)| is_allowed(token) && !logit.is_nan());
    let best = |scored: &mut dyn Iterator<Item = (TokenId, f32)>| {
        let winner = scored.max_by(|left, right| left.1.total_cmp(&right.1).then(right.0.cmp(&left.0)));
        winner.map(|(token, _)| token).ok_or_else(|| Error::input("the model gave no logit that is a number"))
    };
    if temperature == 0.0 {
        return best(&mut { candidates });
    }
    let mut ranked: Vec<_> = candidates.collect();
    ranked.sort_by(|left, right| right.1.total_cmp(&left.1));
    if let Some(&(_, least)) = (top_k as usize).checked_sub(1).and_then(|last| ranked.get(last)) {
        ranked.retain(|&(_, logit)| logit >= least);
    }
    let weight = |&(_, logit): &(TokenId, f32)| f64::from((logit - ranked[0].1) / temperature).exp();
    let bound = if top_p < 1.0 { f64::from(top_p) * ranked.iter().map(weight).sum::<f64>() } else { f64::INFINITY };
    let mut above = 0.0;
    let kept = ranked.chunk_by(|left, right| left.1 == right.1).take_while(|equals| {
        let is_kept = above == 0.0 || above < bound;
        above += equals.iter().map(weight).sum::<f64>();
        is_kept
    });
    best(&mut kept.flatten().map(|&(token, logit)| (token, logit / temperature + gumbel_noise(draw.key, token))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn theta_is_recovered_unless_the_frequencies_are_scaled() {
        for (theta, head_dim) in [(1e4, 16), (1e5, 64), (1.3e5, 64), (5e5, 96), (1e6, 128)] {
            let plain = Rope::plain(theta, head_dim).frequencies;
            assert!((theta_of(&plain).unwrap() / theta - 1.0).abs() < 1e-6);
            assert_eq!(theta_of(&plain.iter().map(|frequency| frequency / 2.0).collect::<Vec<_>>()), None);
        }
    }
}
