//! The operations that treat each row by itself.

use std::f32::consts::LOG2_E;

use super::product::dot;
use crate::isa::dispatch;
use crate::simd::{LANES, Simd, vectors, vectors_mut};
use crate::{Cpu, Heads, Norm};

/// Rows to a task.
const BLOCK: usize = 8;

/// Writes the columns of `values`, whose rows are `width` long, as rows of `out` that are `stride` apart.
pub fn transpose(values: &[f32], width: usize, out: &mut [f32], stride: usize) {
    for (block, rows) in values.chunks(LANES * width).enumerate() {
        for column in 0..width {
            let out = &mut out[column * stride + block * LANES..][..rows.len() / width];
            out.iter_mut().zip(rows[column..].iter().step_by(width)).for_each(|(out, value)| *out = *value);
        }
    }
}

impl Norm<'_> {
    #[inline(always)]
    fn factor<S: Simd>(&self, simd: S, row: &[f32]) -> f32 {
        (dot(simd, row, row) / row.len() as f32 + self.epsilon).sqrt().recip()
    }

    /// Turns `dy` into the gradient of `x`.
    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, x: &[f32], dy: &mut [f32]) {
        dy.iter_mut().zip(self.weights).for_each(|(dy, weight)| *dy *= weight);
        let factor = self.factor(simd, x);
        let along = dot(simd, dy, x) * factor * factor / x.len() as f32;
        dy.iter_mut().zip(x).for_each(|(dy, x)| *dy = factor * (*dy - along * x));
    }
}

impl Cpu {
    pub fn normalise(&self, norm: Norm, x: &[f32], y: &mut [f32]) {
        let width = norm.weights.len();
        self.each_part([(y, BLOCK * width)], |block, [y]| {
            dispatch!(self.isa, simd => for (y, x) in y.chunks_exact_mut(width).zip(x[block * BLOCK * width..].chunks(width)) {
                let factor = norm.factor(simd, x);
                y.iter_mut().zip(x).zip(norm.weights).for_each(|((y, x), weight)| *y = x * factor * weight);
            })
        });
    }

    /// Adds to `dx`, and leaves rubbish in `dy`.
    pub fn normalise_backward(&self, norm: Norm, x: &[f32], dy: &mut [f32], dx: &mut [f32]) {
        let width = norm.weights.len();
        self.each_part([(dx, BLOCK * width), (dy, BLOCK * width)], |block, [dx, dy]| {
            let rows = dx.chunks_exact_mut(width).zip(dy.chunks_exact_mut(width));
            dispatch!(self.isa, simd => for ((dx, dy), x) in rows.zip(x[block * BLOCK * width..].chunks(width)) {
                norm.backward(simd, x, dy);
                dx.iter_mut().zip(&*dy).for_each(|(dx, own)| *dx += own);
            })
        });
    }

    /// Adds `bias` to each row.
    pub fn add_bias(&self, bias: &[f32], rows: &mut [f32]) {
        self.each_part([(rows, BLOCK * bias.len())], |_, [rows]| {
            dispatch!(self.isa, _simd => for row in rows.chunks_exact_mut(bias.len()) {
                row.iter_mut().zip(bias).for_each(|(value, bias)| *value += bias);
            })
        });
    }

    /// Applies the first norm to each query head, and the second to each key head.
    pub fn normalise_heads(&self, heads: Heads, norms: [Norm; 2], qkv: &mut [f32]) {
        self.each_part([(qkv, heads.width())], |_, [row]| {
            dispatch!(self.isa, simd => for (number, head) in row.chunks_exact_mut(heads.size).take(heads.queries + heads.keys).enumerate() {
                let norm = norms[usize::from(number >= heads.queries)];
                let factor = norm.factor(simd, head);
                head.iter_mut().zip(norm.weights).for_each(|(value, weight)| *value = *value * factor * weight);
            })
        });
    }

    /// Turns `d_qkv` into the gradient of `qkv`, which is as it was before the norms.
    pub fn normalise_heads_backward(&self, heads: Heads, norms: [Norm; 2], qkv: &[f32], d_qkv: &mut [f32]) {
        self.each_part([(d_qkv, heads.width())], |row, [d_row]| {
            let both = d_row.chunks_exact_mut(heads.size).zip(qkv[row * heads.width()..].chunks(heads.size));
            dispatch!(self.isa, simd => for (number, (dy, x)) in both.take(heads.queries + heads.keys).enumerate() {
                norms[usize::from(number >= heads.queries)].backward(simd, x, dy);
            })
        });
    }

    /// `y = silu(gate) * value`. A row of `x` holds `width` gates and then their values.
    pub fn gate(&self, x: &[f32], width: usize, y: &mut [f32]) {
        self.each_part([(y, BLOCK * width)], |block, [y]| {
            let rows = y.chunks_exact_mut(width).zip(x[2 * block * BLOCK * width..].chunks(2 * width));
            dispatch!(self.isa, simd => for (y, x) in rows {
                let (gates, values) = x.split_at(width);
                sigmoid(simd, gates, y);
                y.iter_mut().zip(gates).zip(values).for_each(|((y, gate), value)| *y *= gate * value);
            })
        });
    }

    pub fn gate_backward(&self, x: &[f32], width: usize, dy: &[f32], dx: &mut [f32]) {
        self.each_part([(dx, 2 * BLOCK * width)], |block, [dx]| {
            dispatch!(self.isa, simd => for (dx, row) in dx.chunks_exact_mut(2 * width).zip(block * BLOCK..) {
                let (gates, values) = x[2 * row * width..][..2 * width].split_at(width);
                let (d_gates, d_values) = dx.split_at_mut(width);
                sigmoid(simd, gates, d_values);
                let inputs = gates.iter().zip(values).zip(&dy[row * width..]);
                for ((d_gate, d_value), ((gate, value), dy)) in d_gates.iter_mut().zip(d_values).zip(inputs) {
                    let sigmoid = *d_value;
                    *d_gate = dy * value * sigmoid * (1.0 + gate * (1.0 - sigmoid));
                    *d_value = dy * gate * sigmoid;
                }
            })
        });
    }

    /// Gives the loss of `target`, and replaces the logits by `weight` times its gradient.
    /// With `allowed`, a bit for each token, the other tokens do not compete.
    pub fn cross_entropy(&self, logits: &mut [f32], target: usize, allowed: Option<&[u32]>, weight: f32) -> f32 {
        dispatch!(self.isa, simd => {
            for (logits, word) in logits.chunks_mut(32).zip(allowed.unwrap_or_default()) {
                logits.iter_mut().enumerate().filter(|(bit, _)| word >> bit & 1 == 0).for_each(|(_, logit)| *logit = -1e30);
            }
            let chosen = logits[target];
            let loss = softmax(simd, logits, 1.0) - chosen;
            logits[target] -= 1.0;
            logits.iter_mut().for_each(|logit| *logit *= weight);
            loss
        })
    }
}

#[inline(always)]
fn sigmoid<S: Simd>(simd: S, x: &[f32], y: &mut [f32]) {
    for (y, x) in vectors_mut(y).iter_mut().zip(vectors(x)) {
        let power = simd.exp2(simd.min(simd.mul(simd.load(x), simd.splat(-LOG2_E)), simd.splat(60.0)));
        *y = simd.lanes(simd.div(simd.splat(1.0), simd.add(simd.splat(1.0), power)));
    }
    let rest = x.len() - x.len() % LANES;
    y[rest..].iter_mut().zip(&x[rest..]).for_each(|(y, x)| *y = (1.0 + (-x).exp()).recip());
}

/// Replaces `row` by the softmax of `scale * row`, and gives the logarithm of its divisor.
#[inline(always)]
pub(super) fn softmax<S: Simd>(simd: S, row: &mut [f32], scale: f32) -> f32 {
    let (whole, rest) = row.as_chunks_mut::<LANES>();
    let mut largest = simd.splat(rest.iter().copied().fold(f32::MIN, f32::max));
    for values in &*whole {
        largest = simd.max(simd.load(values), largest);
    }
    let (largest, mut sum) = (simd.max_across(largest), simd.splat(0.0));
    for values in whole {
        let power = simd.exp2(simd.mul(simd.sub(simd.load(values), largest), simd.splat(scale * LOG2_E)));
        (sum, *values) = (simd.add(sum, power), simd.lanes(power));
    }
    let largest = simd.lanes(largest)[0];
    rest.iter_mut().for_each(|value| *value = ((*value - largest) * scale).exp());
    let sum = simd.lanes(simd.sum_across(sum))[0] + rest.iter().sum::<f32>();
    let inverse = sum.recip();
    row.iter_mut().for_each(|value| *value *= inverse);
    largest * scale + sum.ln()
}
