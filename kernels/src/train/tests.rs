//! Each operation against its definition in f64, and each backward pass against differences of that definition.

use super::*;
use crate::testing::{cpus, noise, relative_error};
use crate::{Buffer, Norm};

fn wide(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

/// `dx` must be the gradient of `dy . function(x)`, which is tried along a few directions.
#[track_caller]
fn assert_gradient(function: impl Fn(&[f64]) -> Vec<f64>, x: &[f32], dy: &[f32], dx: &[f32]) {
    const STEP: f64 = 1e-5;
    for seed in 100..103 {
        let direction = wide(&noise(seed, x.len()));
        let at = |step: f64| {
            let moved: Vec<_> = wide(x).iter().zip(&direction).map(|(x, along)| x + step * along).collect();
            dot(&function(&moved), &wide(dy))
        };
        let (expected, found) = ((at(STEP) - at(-STEP)) / (2.0 * STEP), dot(&wide(dx), &direction));
        assert!((expected - found).abs() < 1e-4 * squared_length(dx).sqrt(), "{found}, not {expected}");
    }
}

#[test]
fn norm_and_gate() {
    let (rows, width) = (11, 37);
    let (x, weights, dy) = (noise(1, 2 * rows * width), noise(2, width), noise(3, rows * width));
    let normalised = |x: &[f64]| {
        let row = |row: &[f64]| {
            let size = (dot(row, row) / width as f64 + 0.25).sqrt();
            row.iter().zip(wide(&weights)).map(|(x, weight)| x * weight / size).collect::<Vec<_>>()
        };
        x.chunks(width).flat_map(row).collect::<Vec<_>>()
    };
    let gated = |x: &[f64]| {
        let at = |row: &[f64], column: usize| row[column] / (1.0 + (-row[column]).exp()) * row[width + column];
        x.chunks(2 * width).flat_map(|row| (0..width).map(move |column| at(row, column))).collect::<Vec<_>>()
    };
    for cpu in cpus() {
        let (mut y, mut dx) = (vec![0.0; dy.len()], vec![0.0; x.len()]);
        cpu.gate(&x, width, &mut y);
        assert!(relative_error(&y, &gated(&wide(&x))) < 1e-6);
        cpu.gate_backward(&x, width, &dy, &mut dx);
        assert_gradient(gated, &x, &dy, &dx);

        let (norm, x, mut dx) = (Norm { weights: &weights, epsilon: 0.25 }, &x[..dy.len()], vec![0.0; dy.len()]);
        cpu.normalise(norm, x, &mut y);
        assert!(relative_error(&y, &normalised(&wide(x))) < 1e-6);
        cpu.normalise_backward(norm, x, &mut dy.clone(), &mut dx);
        assert_gradient(normalised, x, &dy, &dx);
    }
}

#[test]
fn low_rank_with_and_without_dropout() {
    let (rows, inputs, outputs, rank) = (53, 70, 35, 5);
    let at = Columns { first: 3, stride: outputs + 4 };
    // The rows, then A, then B.
    let (all, dy) = (noise(1, (rows + rank) * inputs + rank * outputs), noise(2, rows * at.stride));
    let mask: Vec<_> = noise(3, rows * inputs).iter().map(|&draw| if draw > 1.0 { 0.0 } else { 1.2 }).collect();
    for keep in [None, Some(&mask[..])] {
        let branch = |all: &[f64]| {
            let (x, (a, b)) = (&all[..rows * inputs], all[rows * inputs..].split_at(rank * inputs));
            let kept: Vec<_> =
                x.iter().enumerate().map(|(at, x)| x * keep.map_or(1.0, |keep| keep[at].into())).collect();
            let mut y = vec![0.0; dy.len()];
            for (x, y) in kept.chunks(inputs).zip(y.chunks_mut(at.stride)) {
                for (middle, b) in a.chunks(inputs).map(|a| 0.5 * dot(a, x)).zip(b.chunks(outputs)) {
                    y[at.first..].iter_mut().zip(b).for_each(|(y, b)| *y += middle * b);
                }
            }
            y
        };
        let (x, (a, b)) = (&all[..rows * inputs], all[rows * inputs..].split_at(rank * inputs));
        let factors = Factors { a, b, rank, scale: 0.5, keep };
        for cpu in cpus() {
            let (mut middle, mut y, mut d_all) = (vec![0.0; rows * rank], vec![0.0; dy.len()], vec![0.0; all.len()]);
            cpu.low_rank(factors, x, &mut middle, &mut y, at);
            assert!(relative_error(&y, &branch(&wide(&all))) < 1e-6);
            let (dx, gradient) = d_all.split_at_mut(x.len());
            cpu.low_rank_backward(factors, [x, &middle], (&dy, at), [dx, gradient], &mut Buffer::default());
            assert_gradient(branch, &all, &dy, &d_all);
        }
    }
}

#[test]
fn attention_with_grouped_heads_and_skipped_queries() {
    let (heads, tokens, skipped) = (Heads { queries: 4, keys: 2, size: 40, reach: usize::MAX }, 37, 6);
    let (size, width) = (heads.size, 8 * heads.size);
    let (qkv, d_out) = (noise(1, tokens * width), noise(2, (tokens - skipped) * 4 * size));
    let attended = |qkv: &[f64]| {
        let part = |token: usize, head: usize| &qkv[token * width + head * size..][..size];
        let mut out = Vec::new();
        for (token, head) in (skipped..tokens).flat_map(|token| (0..4).map(move |head| (token, head))) {
            let score = |key| (dot(part(token, head), part(key, 4 + head / 2)) / (size as f64).sqrt()).exp();
            let scores: Vec<_> = (0..=token).map(score).collect();
            let values = |at: usize| (0..=token).map(|key| part(key, 6 + head / 2)[at]).collect::<Vec<_>>();
            out.extend((0..size).map(|at| dot(&scores, &values(at)) / scores.iter().sum::<f64>()));
        }
        out
    };
    let mut results = cpus().map(|cpu| {
        let (mut out, mut d_qkv) = (vec![0.0; d_out.len()], vec![f32::NAN; qkv.len()]);
        cpu.attend_causally(heads, &qkv, &mut out, &mut Buffer::default());
        cpu.attend_backward(heads, &qkv, &d_out, &mut d_qkv, &mut Buffer::default());
        (out, d_qkv)
    });
    let (out, d_qkv) = results.next().unwrap();
    assert!(relative_error(&out, &attended(&wide(&qkv))) < 1e-5);
    assert_gradient(attended, &qkv, &d_out, &d_qkv);
    for (other, d_other) in results {
        assert!(relative_error(&other, &wide(&out)) < 1e-5 && relative_error(&d_other, &wide(&d_qkv)) < 1e-5);
    }
}

#[test]
fn only_allowed_tokens_compete_in_a_loss() {
    let (logits, allowed) = (noise(1, 45), [0b1011, 1 << 12]);
    let loss =
        |logits: &[f64]| vec![[0, 1, 3, 44].map(|token| logits[token].exp()).iter().sum::<f64>().ln() - logits[3]];
    for cpu in cpus() {
        let mut gradient = logits.clone();
        assert!(
            relative_error(&[cpu.cross_entropy(&mut gradient, 3, Some(&allowed), 0.5)], &loss(&wide(&logits))) < 1e-6
        );
        assert_gradient(loss, &logits, &[0.5], &gradient);
    }
}
