//! What the CUDA kernels should compute, written plainly. Matrices are row-major.

use half::bf16;

use super::SCALE_GROUP;
use crate::{Sampling, gumbel_noise};

pub fn widen_bf16(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|&pair| bf16::from_le_bytes(pair).to_f32()).collect()
}

/// E4M3: a sign, four bits of exponent and three of fraction. It has a NaN, but no infinity.
pub fn widen_fp8(bytes: &[u8]) -> Vec<f32> {
    let values: [f32; 256] = std::array::from_fn(|byte| {
        let (exponent, fraction) = (byte >> 3 & 15, (byte & 7) as f32);
        let size = match exponent {
            15 if fraction == 7.0 => f32::NAN,
            0 => fraction / 512.0,
            _ => (8.0 + fraction) * (1 << exponent) as f32 / 1024.0,
        };
        if byte < 128 { size } else { -size }
    });
    bytes.iter().map(|&byte| values[usize::from(byte)]).collect()
}

/// The numbers that stored weights of 16, 8 or 4 bits stand for.
pub fn unpack(stored: &[u8], scales: &[f32], bits: usize) -> Vec<f32> {
    let level = |index: usize| match bits {
        8 => f32::from(stored[index]) - 128.0,
        _ => {
            let nibble = index % 8 / 2 + index % 2 * 4;
            f32::from(stored[index / 8 * 4 + nibble / 2] >> (nibble % 2 * 4) & 15) - 8.0
        }
    };
    if bits == 16 {
        return widen_bf16(stored);
    }
    (0..stored.len() * 8 / bits).map(|index| level(index) * scales[index / SCALE_GROUP]).collect()
}

/// `base + scale * b * a`.
pub fn merge(base: &[f32], a: &[f32], b: &[f32], rank: usize, scale: f32) -> Vec<f32> {
    let columns = a.len() / rank;
    let change =
        |row: usize, column: usize| (0..rank).map(|r| b[row * rank + r] * a[r * columns + column]).sum::<f32>();
    base.iter().enumerate().map(|(index, weight)| weight + scale * change(index / columns, index % columns)).collect()
}

fn dot(left: &[f32], right: &[f32]) -> f32 {
    let mut sums = [0.0; 16];
    for (left, right) in left.as_chunks::<16>().0.iter().zip(right.as_chunks::<16>().0) {
        for lane in 0..16 {
            sums[lane] += left[lane] * right[lane];
        }
    }
    sums.iter().sum()
}

/// Each row of `input` times each row of `weights`. `columns` is a multiple of 16.
pub fn product(input: &[f32], weights: &[f32], columns: usize) -> Vec<f32> {
    input.chunks(columns).flat_map(|row| weights.chunks(columns).map(|weights| dot(row, weights))).collect()
}

pub fn rms_norm(input: &[f32], gains: &[f32], epsilon: f32) -> Vec<f32> {
    let normalise = |row: &[f32]| {
        let scale = (dot(row, row) / row.len() as f32 + epsilon).sqrt().recip();
        row.iter().zip(gains).map(|(value, gain)| value * scale * gain).collect::<Vec<_>>()
    };
    input.chunks(gains.len()).flat_map(normalise).collect()
}

/// Turns every head in `heads` to `position`.
pub fn rope(heads: &mut [f32], position: usize, frequencies: &[f32]) {
    for head in heads.chunks_mut(2 * frequencies.len()) {
        let (firsts, seconds) = head.split_at_mut(frequencies.len());
        for ((first, second), frequency) in firsts.iter_mut().zip(seconds).zip(frequencies) {
            let (sin, cos) = (position as f32 * frequency).sin_cos();
            (*first, *second) = (*first * cos - *second * sin, *second * cos + *first * sin);
        }
    }
}

/// Each row of `gate_up` is `width` gates, then `width` ups.
pub fn swiglu(gate_up: &[f32], width: usize) -> Vec<f32> {
    let pairs = gate_up.chunks(2 * width).flat_map(|row| row[..width].iter().zip(&row[width..]));
    pairs.map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect()
}

/// One head's attention, for a query that already carries the softmax's scale in base 2.
pub fn attend(query: &[f32], keys: &[f32], values: &[f32]) -> Vec<f32> {
    let scores = product(query, keys, query.len());
    let top = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let total: f32 = scores.iter().map(|score| (score - top).exp2()).sum();
    let mut out = vec![0.0; query.len()];
    for (score, value) in scores.iter().zip(values.chunks(query.len())) {
        let weight = (score - top).exp2() / total;
        out.iter_mut().zip(value).for_each(|(out, value)| *out += weight * value);
    }
    out
}

/// A draw by sorting.
pub fn sample(logits: &[f32], sampling: Sampling, key: u64, mask: Option<&[u32]>) -> u32 {
    let allowed = |token: u32| mask.is_none_or(|mask| mask[token as usize / 32] >> (token % 32) & 1 == 1);
    let mut kept: Vec<(u32, f32)> =
        (0..).zip(logits.iter().copied()).filter(|&(token, logit)| allowed(token) && !logit.is_nan()).collect();
    kept.sort_by(|left, right| right.1.total_cmp(&left.1));
    let Some(&(greedy, top)) = kept.first() else { return 0 };
    if sampling.temperature == 0.0 {
        return greedy;
    }
    if let Some(&(_, last)) = (sampling.top_k as usize).checked_sub(1).and_then(|index| kept.get(index)) {
        kept.retain(|&(_, logit)| logit >= last);
    }
    let scaled = |logit: f32| (logit - top) / sampling.temperature;
    let mut wanted = sampling.top_p * kept.iter().map(|&(_, logit)| scaled(logit).exp()).sum::<f32>();
    let last = kept.iter().find(|&&(_, logit)| {
        wanted -= scaled(logit).exp();
        wanted <= 0.0 && sampling.top_p < 1.0
    });
    if let Some(&(_, last)) = last {
        kept.retain(|&(_, logit)| logit >= last);
    }
    let score = |&(token, logit): &(u32, f32)| scaled(logit) + gumbel_noise(key, token);
    kept.iter().min_by(|left, right| score(right).total_cmp(&score(left))).map_or(greedy, |&(token, _)| token)
}

/// The largest ‖actual − expected‖ / ‖expected‖ of any run of `width` numbers; infinite for a NaN or a wrong length.
pub fn worst_error(actual: &[f32], expected: &[f32], width: usize) -> f32 {
    let error = |(actual, expected): (&[f32], &[f32])| {
        let difference: f32 = actual.iter().zip(expected).map(|(a, e)| (a - e) * (a - e)).sum();
        let size: f32 = expected.iter().map(|e| e * e).sum();
        let error = (difference / size.max(f32::MIN_POSITIVE)).sqrt();
        if error.is_nan() { f32::INFINITY } else { error }
    };
    let least = if actual.len() == expected.len() { 0.0 } else { f32::INFINITY };
    actual.chunks(width).zip(expected.chunks(width)).map(error).fold(least, f32::max)
}
