//! The tiny model and the steps of the self-check, chosen to reach every path of every kernel.

use std::borrow::Cow;
use std::sync::Arc;

use exlong_base::Result;
use exlong_kernels::cuda::BLOCK_TOKENS;
use half::f16;

use crate::backend::cuda::compile::Variant;
use crate::backend::cuda::memory::Capacity;
use crate::backend::rounding::Widths;
use crate::backend::{Backend, BlockId, Draw, Sampling, Span, Step, TokenMask};
use crate::model::TokenId;
use crate::model::config::{Experts, LayerSpec, ModelConfig, Rope};
use crate::model::synthetic::SyntheticWeights;
use crate::model::weights::{Bytes, Dtype, Lora, Projection, Tensor, TensorId, Weights};

/// More than the sampler has threads, and no multiple of 16.
pub(super) const VOCAB: usize = 1100;
pub(super) const CAPACITY: Capacity = Capacity { rows: 192, draws: 80, blocks: 37 };

/// Synthetic weights, with one projection stored as f32 and one as f16.
pub(super) struct MixedTypes(SyntheticWeights);

pub(super) fn weights(variant: Variant) -> MixedTypes {
    // At first every expert is active, so that the card has room for any number.
    let experts = Some(Experts { count: 5, active: 5, ffn: 96, renormalised: true });
    let mixed = [
        LayerSpec { qkv_bias: true, qk_norm: false, window: Some(21), experts },
        LayerSpec { qkv_bias: false, qk_norm: true, window: Some(140), experts: None },
    ];
    let scale = if variant.mixed_layers { 1.1 } else { 1.0 };
    let config = ModelConfig {
        vocab: VOCAB,
        hidden: 64,
        // Long enough that a product's ring of loads goes round again, and ends in the middle of a turn.
        ffn: 2112,
        layers: if variant.mixed_layers { mixed } else { Default::default() }.to_vec(),
        heads: 2 * variant.group,
        kv_heads: 2,
        head_dim: variant.head_dim,
        context: 512,
        norm_eps: 1e-5,
        tied_head: false,
        rope: Rope { scale, ..Rope::plain(10_000.0, variant.head_dim) },
    };
    MixedTypes(SyntheticWeights::new(config, 1).with_lora(5))
}

/// Each kind of product that may have either width gets both.
pub(super) fn widths() -> Widths {
    let first = Projection::QKV.map(|own| TensorId::Projection(0, own));
    Widths::with_wide(first.into_iter().chain([TensorId::Projection(1, Projection::Down)]))
}

impl Weights for MixedTypes {
    fn config(&self) -> &ModelConfig {
        self.0.config()
    }

    fn tensor(&self, id: TensorId) -> Result<Tensor<'_>> {
        let tensor = self.0.tensor(id)?;
        let (dtype, bytes) = match id {
            TensorId::Projection(_, Projection::Key) => (Dtype::F32, bytemuck::cast_slice(&tensor.to_f32()).to_vec()),
            TensorId::Projection(_, Projection::Value) => {
                (Dtype::F16, tensor.to_f32().into_iter().flat_map(|value| f16::from_f32(value).to_le_bytes()).collect())
            }
            _ => return Ok(tensor),
        };
        Ok(Tensor { dtype, bytes: Bytes::Memory(Cow::Owned(bytes)) })
    }

    fn lora(&self, id: TensorId) -> Result<Option<Lora>> {
        self.0.lora(id)
    }

    fn fingerprint(&self) -> Option<String> {
        None
    }
}

#[derive(Clone, Default)]
struct Sequence {
    length: usize,
    blocks: Vec<BlockId>,
}

#[derive(Default)]
struct Builder {
    step: Step,
    blocks_used: usize,
    counter: usize,
}

impl Builder {
    /// Out of order, so that a kernel that ignores the table fails.
    fn new_block(&mut self) -> BlockId {
        self.blocks_used += 1;
        (self.blocks_used * 7 % CAPACITY.blocks) as BlockId
    }

    /// Adds rows to a sequence, and a draw for each of the last `drawn`. With `drafts`, all but the first follow a draft.
    fn extend(&mut self, sequence: &mut Sequence, rows: usize, drawn: usize, drafts: bool) {
        while sequence.blocks.len() * BLOCK_TOKENS < sequence.length + rows {
            sequence.blocks.push(self.new_block());
        }
        let range = self.step.tokens.len()..self.step.tokens.len() + rows;
        for _ in 0..rows {
            self.counter += 1;
            self.step.tokens.push((self.counter * 389 % VOCAB) as TokenId);
        }
        for row in range.end - drawn..range.end {
            self.draw(row, drafts && row > range.start);
        }
        self.step.spans.push(Span { rows: range, start: sequence.length, blocks: sequence.blocks.clone() });
        sequence.length += rows;
    }

    fn draw(&mut self, row: usize, after_draft: bool) {
        const SETTINGS: [(f32, u32, f32); 6] =
            [(0.0, 0, 1.0), (4.0, 5, 1.0), (1.0, 0, 0.3), (3.0, 50, 0.2), (0.7, 0, 1.0), (0.2, 5000, 0.95)];
        self.counter += 1;
        let (temperature, top_k, top_p) = SETTINGS[self.step.draws.len() % SETTINGS.len()];
        let mask = (row % 5 == 4).then(|| Arc::new(TokenMask::new(VOCAB, (row as u32..VOCAB as u32).step_by(9))));
        let sampling = Sampling { temperature, top_k, top_p };
        self.step.draws.push(Draw { row, sampling, key: (self.counter as u64) << 29, mask, after_draft });
    }

    /// Makes the draw for this row give the token of the next.
    fn foresee(&mut self, row: usize) {
        let mask = Arc::new(TokenMask::new(VOCAB, [self.step.tokens[row + 1]]));
        self.step.draws.iter_mut().filter(|draw| draw.row == row).for_each(|draw| draw.mask = Some(mask.clone()));
    }

    fn fork(&mut self, parent: &Sequence) -> Sequence {
        let mut child = parent.clone();
        let (last, own) = (child.blocks.len() - 1, self.new_block());
        self.step.copies.push((std::mem::replace(&mut child.blocks[last], own), own));
        child
    }

    fn finish(&mut self) -> Step {
        std::mem::take(&mut self.step)
    }
}

/// Each follows on from the one before. The last has no prefill, and gives the same result when repeated.
pub(super) fn steps() -> Vec<Step> {
    let (mut builder, mut long, mut short) = (Builder::default(), Sequence::default(), Sequence::default());
    // Two tiles of prefill, with no draw.
    builder.extend(&mut long, 149, 0, false);
    let prefill = builder.finish();

    // A chunk that starts inside a block, with too many draws for the fused products, beside a short span.
    builder.extend(&mut short, 2, 1, false);
    builder.extend(&mut long, 70, 66, false);
    builder.draw(71, false);
    let mixed = builder.finish();

    // Samples that share a prompt, in the products for 16 rows.
    let (mut second, mut third) = (builder.fork(&long), builder.fork(&long));
    builder.extend(&mut long, 1, 1, false);
    builder.extend(&mut second, 2, 2, true);
    builder.extend(&mut third, 1, 1, false);
    builder.extend(&mut short, 9, 9, false);
    let forked = builder.finish();

    // Drafts, of which the first is right, the second wrong, and the third would have been right.
    builder.extend(&mut long, 4, 4, true);
    builder.foresee(0);
    builder.foresee(2);
    builder.extend(&mut second, 1, 1, false);
    builder.extend(&mut short, 1, 1, false);
    vec![prefill, mixed, forked, builder.finish()]
}

/// The logits of each step from a back end whose blocks may have another size. Each sequence gets
/// blocks of its own, so this shares nothing with how the steps use the cache.
pub(super) fn logits_from_scratch(backend: &mut dyn Backend, steps: &[Step]) -> Result<Vec<Vec<f32>>> {
    let limits = backend.limits();
    let mut slots = vec![[0; BLOCK_TOKENS]; CAPACITY.blocks];
    let mut cached: Vec<TokenId> = Vec::new();
    let mut all = Vec::new();
    for step in steps {
        step.copies.iter().for_each(|&(from, to)| slots[to as usize] = slots[from as usize]);
        let mut logits = Vec::new();
        for span in &step.spans {
            let slot = |position: usize| (span.blocks[position / BLOCK_TOKENS] as usize, position % BLOCK_TOKENS);
            for (row, (block, offset)) in span.rows.clone().zip((span.start..).map(slot)) {
                slots[block][offset] = step.tokens[row];
            }
            let tokens: Vec<_> = (0..span.end()).map(slot).map(|(block, offset)| slots[block][offset]).collect();
            let known = cached.iter().zip(&tokens[..span.start]).take_while(|(old, new)| old == new).count();
            let most = limits.step_rows.min(limits.step_draws / 2);
            for start in (known..tokens.len()).step_by(most) {
                let end = tokens.len().min(start + most);
                let draws = step.draws.iter().filter(|draw| span.rows.contains(&draw.row)).filter_map(|draw| {
                    let position = span.start + draw.row - span.rows.start;
                    (start..end).contains(&position).then(|| Draw {
                        row: position - start,
                        after_draft: false,
                        ..draw.clone()
                    })
                });
                let blocks = (0..end.div_ceil(limits.block_tokens) as BlockId).collect();
                let spans = vec![Span { rows: 0..end - start, start, blocks }];
                let chunk =
                    Step { copies: Vec::new(), tokens: tokens[start..end].to_vec(), spans, draws: draws.collect() };
                logits.extend(backend.logits(&chunk)?);
            }
            cached = tokens;
        }
        all.push(logits);
    }
    Ok(all)
}
