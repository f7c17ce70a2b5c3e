use bytemuck::cast_slice;
use half::bf16;

use super::*;
use crate::LowRank;
use crate::testing::{cpus, noise, relative_error};

fn rounded(cpu: &Cpu, weights: &[f32], sample: &[f32], inputs: usize) -> Vec<u8> {
    cpu.round(Source { values: Stored::F32(cast_slice(weights)), change: None }, &cpu.feedback(sample, inputs))
}

fn values(blocks: &[u8]) -> Vec<f32> {
    Stored::Blocks(BlockType::Q4_0, blocks).to_f32()
}

fn products(rows: &[f32], weights: &[f32], inputs: usize) -> Vec<f32> {
    crate::cuda::reference::product(rows, weights, inputs)
}

fn wide(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

/// Rows that mostly lie in eight directions, as a model's activations do.
fn correlated(seed: u64, count: usize, inputs: usize) -> Vec<f32> {
    let mut rows: Vec<_> = noise(seed, count * inputs).iter().map(|value| 0.2 * value).collect();
    let (a, b) = (noise(7, 8 * inputs), noise(seed + 1, count * 8));
    crate::merge_lora(&mut rows, &a, &b, 8, 1.0);
    rows
}

#[test]
fn a_sample_of_inputs_lowers_the_error_on_other_inputs() {
    // One run that ends inside a tile, and two runs with a strip that is not full.
    for (inputs, outputs) in [(160, 64), (1056, 5)] {
        let weights = noise(1, outputs * inputs);
        let (mut sample, others) = (correlated(2, 150, inputs), correlated(4, 30, inputs));
        sample[..inputs].fill(1e6);
        let expected = wide(&products(&others, &weights, inputs));
        for cpu in cpus() {
            let error = |sample| {
                let weights = values(&rounded(&cpu, &weights, sample, inputs));
                relative_error(&products(&others, &weights, inputs), &expected)
            };
            let (plain, informed) = (error(&[]), error(&sample));
            assert!(plain < 0.11 && informed < 0.5 * plain, "{plain} and {informed} with {}", cpu.isa().name());
        }
    }
}

#[test]
fn steps_are_exact_in_bf16_and_no_result_depends_on_threads() {
    let mut weights = noise(1, 70 * 64);
    weights[..32].fill(0.0);
    weights[32..64].iter_mut().for_each(|weight| *weight *= 1e-5);
    let sample = correlated(2, 40, 64);
    for cpu in cpus() {
        let blocks = rounded(&cpu, &weights, &sample, 64);
        for block in blocks.chunks(BLOCK_BYTES) {
            let step = f16::from_le_bytes([block[0], block[1]]).to_f32();
            assert_eq!(bf16::from_f32(step).to_f32(), step);
        }
        assert_eq!(values(&blocks)[..32], [0.0; 32]);
        assert!(blocks == rounded(&Cpu::new(cpu.isa(), 1), &weights, &sample, 64));
    }
}

#[test]
fn a_sample_of_zeros_is_as_good_as_none_and_a_nan_weight_stays_one() {
    let mut weights = noise(1, 2 * 64);
    for cpu in cpus() {
        weights[70] = 0.5;
        assert_eq!(rounded(&cpu, &weights, &[0.0; 3 * 64], 64), rounded(&cpu, &weights, &[], 64));
        weights[70] = f32::NAN;
        let values = values(&rounded(&cpu, &weights, &noise(2, 5 * 64), 64));
        assert!(values[70].is_nan() && values[..64].iter().all(|value| value.is_finite()));
    }
}

#[test]
fn a_change_far_below_a_step_survives_in_weights_that_were_already_rounded() {
    let (inputs, outputs, cpu) = (256, 256, Cpu::new(crate::Isa::best(), 2));
    let blocks = rounded(&cpu, &noise(1, outputs * inputs), &[], inputs);
    let (a, b, scale) = (noise(2, inputs), noise(3, outputs), 0.02);
    let change = Some(LowRank { a: &a, b: &b, rank: 1, scale });
    let feedback = cpu.feedback(&correlated(4, 300, inputs), inputs);
    let after = values(&cpu.round(Source { values: Stored::Blocks(BlockType::Q4_0, &blocks), change }, &feedback));
    let (mut kept, mut whole) = (0.0, 0.0);
    for (at, (after, before)) in after.iter().zip(values(&blocks)).enumerate() {
        let change = scale * b[at / inputs] * a[at % inputs];
        (kept, whole) = (kept + (after - before) * change, whole + change * change);
    }
    assert!((0.8..1.2).contains(&(kept / whole)), "{}", kept / whole);
}
