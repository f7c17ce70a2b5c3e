use half::{bf16, f16};

use super::*;
use crate::testing::{cpus, noise, relative_error};
use crate::{Buffer, Cpu, LowRank};

const FORMATS: [(Format, f64); 3] = [(Format::F32, 2e-6), (Format::Bf16, 3e-3), (Format::Q8, 0.017)];

fn plain_product(left: &[f32], weights: &[f32], inputs: usize) -> Vec<f64> {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
    left.chunks(inputs).flat_map(|row| weights.chunks(inputs).map(move |weights| dot(row, weights))).collect()
}

fn source(weights: &[f32]) -> Source<'_> {
    Source { values: Stored::F32(bytemuck::cast_slice(weights)), change: None }
}

struct Packed(Layout, Buffer);

impl Packed {
    fn new(cpu: &Cpu, layout: Layout, sources: &[Source], how: Arrangement) -> Self {
        let mut bytes = Buffer::default();
        let (first, rest) = bytes.first(layout.bytes()).split_at_mut(layout.strip_bytes());
        cpu.pack(layout, sources, how, 0..1, first);
        cpu.pack(layout, sources, how, 1..layout.strips(), rest);
        Self(layout, bytes)
    }

    fn apply(&self, cpu: &Cpu, left: &[f32], norm: Option<Norm>, output: Output, mut out: Vec<f32>) -> Vec<f32> {
        let mut ready = Activations::default();
        cpu.prepare(left, self.0.inputs, norm, self.0.format, &mut ready);
        cpu.multiply(&ready, Matrix { layout: self.0, bytes: self.1.all() }, output, &mut out);
        out
    }

    fn times(&self, cpu: &Cpu, left: &[f32]) -> Vec<f32> {
        self.apply(cpu, left, None, Output::Store, vec![f32::NAN; left.len() / self.0.inputs * self.0.outputs])
    }
}

#[test]
fn a_row_comes_back_from_a_q8_matrix() {
    for cpu in cpus() {
        for inputs in [64, 100, 960] {
            let (weights, layout) = (noise(1, 40 * inputs), Layout { format: Format::Q8, outputs: 40, inputs });
            let packed = Packed::new(&cpu, layout, &[source(&weights)], Arrangement::Stacked);
            for (output, expected) in weights.chunks(inputs).enumerate() {
                let mut row = vec![0.0; inputs];
                cpu.unpack_row(Matrix { layout, bytes: packed.1.all() }, output, &mut row);
                let error = relative_error(&row, &Vec::from_iter(expected.iter().map(|&value| f64::from(value))));
                assert!(error < 0.02, "{} is off by {error}", cpu.isa().name());
            }
        }
    }
}

#[test]
fn products_match_the_plain_one_and_rows_do_not_affect_each_other() {
    for cpu in cpus() {
        for (format, tolerance) in FORMATS {
            for (outputs, inputs) in [(32, 64), (75, 100), (48, 960), (33, 1024)] {
                let (weights, left) = (noise(1, outputs * inputs), noise(2, 27 * inputs));
                let parts = [&weights[..5 * inputs], &weights[5 * inputs..20 * inputs], &weights[20 * inputs..]];
                let packed =
                    Packed::new(&cpu, Layout { format, outputs, inputs }, &parts.map(source), Arrangement::Stacked);
                let all = packed.times(&cpu, &left);
                let case = format!("{} {format:?} {outputs}x{inputs}", cpu.isa().name());
                let error = relative_error(&all, &plain_product(&left, &weights, inputs));
                assert!(error < tolerance, "{case} is off by {error}");
                for rows in 1..=13 {
                    let some = packed.times(&cpu, &left[rows * inputs..2 * rows * inputs]);
                    assert!(some == all[rows * outputs..2 * rows * outputs], "{case} changes with {rows} rows");
                }
            }
        }
    }
}

/// Any bytes are valid blocks, if the factors among them are numbers.
fn blocks(kind: BlockType, weights: usize) -> Vec<u8> {
    let mut bytes: Vec<_> =
        (0..weights / kind.weights() * kind.bytes()).map(|at| crate::draw::random_bits(7, at as u32) as u8).collect();
    for block in bytes.chunks_mut(kind.bytes()) {
        for &at in if kind == BlockType::Q6K { &[209][..] } else { &[1, 3] } {
            block[at] = block[at] & 0x87 | 0x20;
        }
    }
    bytes
}

#[test]
fn blocks_multiply_as_the_weights_that_they_stand_for() {
    use BlockType::*;
    let (outputs, inputs, rows) = (41, 512, 101);
    let left = noise(2, rows * inputs);
    for kind in [Q4_0, Q4_1, Q5_0, Q5_1, Q4K, Q5K, Q6K] {
        let bytes = blocks(kind, outputs * inputs);
        let expected = plain_product(&left, &Stored::Blocks(kind, &bytes).to_f32(), inputs);
        let (first, second) = bytes.split_at(bytes.len() / outputs * 5);
        let sources = [first, second].map(|bytes| Source { values: Stored::Blocks(kind, bytes), change: None });
        for cpu in cpus() {
            let layout = Layout { format: Format::Blocks(kind), outputs, inputs };
            let packed = Packed::new(&cpu, layout, &sources, Arrangement::Stacked);
            let (all, case) = (packed.times(&cpu, &left), format!("{} {kind:?}", cpu.isa().name()));
            let error = relative_error(&all, &expected);
            assert!(error < 0.007, "{case} is off by {error}");
            assert!(all.ends_with(&packed.times(&cpu, &left[(rows - 1) * inputs..])), "{case} changes in company");
            assert!(packed.times(&cpu, &[&[f32::NAN], &left[1..inputs]].concat()).iter().all(|sum| sum.is_nan()));
        }
    }
}

#[test]
fn wide_rows_take_several_passes() {
    let (outputs, inputs) = (40, 11008);
    let (weights, left) = (noise(1, outputs * inputs), noise(2, 100 * inputs));
    let expected = plain_product(&left, &weights, inputs);
    for cpu in cpus() {
        let packed = Packed::new(
            &cpu,
            Layout { format: Format::Q8, outputs, inputs },
            &[source(&weights)],
            Arrangement::Stacked,
        );
        assert!(relative_error(&packed.times(&cpu, &left), &expected) < 0.022);
    }
}

/// Without the rotation, one scale for the row would round every other activation to zero.
#[test]
fn an_outlier_leaves_the_other_activations_their_precision() {
    let (outputs, inputs) = (64, 2560);
    let (mut weights, mut left) = (noise(1, outputs * inputs), noise(2, inputs));
    left[77] = 1000.0;
    weights.chunks_mut(inputs).for_each(|row| row[77] = 0.0);
    for cpu in cpus() {
        let packed = Packed::new(
            &cpu,
            Layout { format: Format::Q8, outputs, inputs },
            &[source(&weights)],
            Arrangement::Stacked,
        );
        assert!(relative_error(&packed.times(&cpu, &left), &plain_product(&left, &weights, inputs)) < 0.25);
    }
}

/// Every byte at its extreme, where 16-bit intermediate sums would saturate; and all zero.
#[test]
fn extreme_values_are_exact() {
    let inputs = 128;
    let mut rows = vec![0.0; 3 * inputs];
    (rows[0], rows[inputs]) = (1.0, -1.0);
    for cpu in cpus() {
        let packed = Packed::new(
            &cpu,
            Layout { format: Format::Q8, outputs: 3, inputs },
            &[source(&rows)],
            Arrangement::Stacked,
        );
        assert!(relative_error(&packed.times(&cpu, &rows), &plain_product(&rows, &rows, inputs)) < 1e-6);
    }
}

#[test]
fn norm_gate_and_add_match_their_formulas() {
    let (outputs, inputs) = (41, 70);
    let (gate, up, scale) = (noise(1, outputs * inputs), noise(2, outputs * inputs), noise(3, inputs));
    let mut left = noise(4, 5 * inputs);
    left[..inputs].iter_mut().for_each(|value| *value *= 1e-3);
    let normal = left.chunks(inputs).flat_map(|row| {
        let size = (row.iter().map(|value| value * value).sum::<f32>() / inputs as f32 + 1e-5).sqrt();
        row.iter().zip(&scale).map(move |(value, scale)| value / size * scale * 4.0)
    });
    let normal: Vec<_> = normal.collect();
    let (gates, ups) = (plain_product(&normal, &gate, inputs), plain_product(&normal, &up, inputs));
    let gated: Vec<_> = gates.iter().zip(&ups).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect();
    let added: Vec<_> = ups.iter().map(|up| up + 50.0).collect();
    let weights: Vec<_> = scale.iter().map(|scale| scale * 4.0).collect();
    let norm = Some(Norm { weights: &weights, epsilon: 1e-5 });
    for cpu in cpus() {
        for (format, tolerance) in FORMATS {
            let both = Packed::new(
                &cpu,
                Layout::gated(format, outputs, inputs),
                &[source(&gate), source(&up)],
                Arrangement::Gated,
            );
            let out = both.apply(&cpu, &left, norm, Output::Gated, vec![f32::NAN; gated.len()]);
            assert!(relative_error(&out, &gated) < 2.0 * tolerance, "{} {format:?}", cpu.isa().name());
            let one = Packed::new(&cpu, Layout { format, outputs, inputs }, &[source(&up)], Arrangement::Stacked);
            let out = one.apply(&cpu, &left, norm, Output::Add, vec![50.0; added.len()]);
            assert!(relative_error(&out, &added) < tolerance, "{} {format:?}", cpu.isa().name());
        }
    }
}

#[test]
fn a_low_rank_change_is_merged_in_f32() {
    for (outputs, inputs, rank) in [(50, 128, 32), (13, 75, 3), (1, 5, 1)] {
        let (weights, a, b) = (noise(1, outputs * inputs), noise(2, rank * inputs), noise(3, outputs * rank));
        let change = |index: usize| {
            (0..rank).map(|k| b[index / inputs * rank + k] * a[k * inputs + index % inputs]).sum::<f32>()
        };
        let expected: Vec<_> =
            (0..weights.len()).map(|index| f64::from(weights[index] + 0.5 * change(index))).collect();
        let change = LowRank { a: &a, b: &b, rank, scale: 0.5 };
        for cpu in cpus() {
            let mut merged = weights.clone();
            cpu.merge(&mut merged, change);
            assert!(relative_error(&merged, &expected) < 1e-6);

            let changed = Source { change: Some(change), ..source(&weights) };
            let mut copied = vec![0.0f32; merged.len()];
            cpu.copy_rows(changed, inputs, 0..outputs, true, bytemuck::cast_slice_mut(&mut copied));
            assert!(copied == merged);
            let layout = Layout { format: Format::Q8, outputs: 2 * outputs, inputs };
            let pack = |source| Packed::new(&cpu, layout, &[source; 2], Arrangement::Stacked).1.all::<u8>().to_vec();
            assert!(pack(changed) == pack(source(&merged)));
        }
    }
}

#[test]
fn every_stored_type_is_widened_from_any_offset() {
    let values: Vec<_> = noise(1, 50).into_iter().map(|value| (value * 16.0).round() / 16.0).collect();
    let unaligned = |bytes: Vec<u8>| [vec![0], bytes].concat();
    let single = unaligned(values.iter().flat_map(|value| value.to_le_bytes()).collect());
    let half = unaligned(values.iter().flat_map(|&value| f16::from_f32(value).to_le_bytes()).collect());
    let brain = unaligned(values.iter().flat_map(|&value| bf16::from_f32(value).to_le_bytes()).collect());
    for cpu in cpus() {
        for stored in [Stored::F32(&single[1..]), Stored::F16(&half[1..]), Stored::Bf16(&brain[1..])] {
            let mut out = [0.0; 47];
            cpu.widen(stored, 3, &mut out);
            assert_eq!(out, values[3..]);
        }
    }
}

/// Users keep packed files between releases. If this fails, raise `PACKING_VERSION` and record the new digest.
#[test]
fn packed_bytes_change_only_with_the_version() {
    let (outputs, inputs) = (40, 1536);
    let (cpu, weights) = (cpus().last().unwrap(), noise(1, outputs * inputs));
    let mut digest = 0;
    for (format, _) in FORMATS {
        let packed = Packed::new(&cpu, Layout { format, outputs, inputs }, &[source(&weights)], Arrangement::Stacked);
        digest = packed.1.all().iter().fold(digest, |digest, &word| crate::draw::random_bits(digest, word));
    }
    assert_eq!((PACKING_VERSION, digest), (2, 10_910_882_631_910_420_327));
}
