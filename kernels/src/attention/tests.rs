use super::*;
use crate::testing::{cpus, noise, relative_error};

/// One sequence, in blocks that are out of order, in a cache full of rubbish.
struct Sequence {
    layout: KvLayout,
    reach: usize,
    qkv: Vec<f32>,
    frequencies: Vec<f32>,
    blocks: Vec<u32>,
}

impl Sequence {
    fn new(layout: KvLayout, reach: usize, length: usize) -> Self {
        let qkv = noise(1, length * layout.qkv_width()).iter().map(|value| value * 1.5).collect();
        let frequencies = (0..layout.head_dim / 2).map(|pair| 0.8f32.powi(pair as i32)).collect();
        Self { layout, reach, qkv, frequencies, blocks: (0..length.div_ceil(BLOCK_TOKENS) as u32).rev().collect() }
    }

    fn attend(&self, cpu: &Cpu, positions: &[usize]) -> Vec<f32> {
        let length = self.qkv.len() / self.layout.qkv_width();
        let places: Vec<_> = (0..length).map(|row| Place { row, position: row, blocks: &self.blocks }).collect();
        let (mut rope, mut cache) = (Rope::default(), Buffer::default());
        rope.set(&self.frequencies, 1.0, &places);
        let cache = cache.first(self.blocks.len() * self.layout.block_bytes());
        cache.fill(0xff);
        let new = Projected { layout: self.layout, layer: 1, reach: self.reach, qkv: &self.qkv, rope: &rope };
        cpu.remember(new, &places, cache);
        let mut out = vec![f32::NAN; positions.len() * self.layout.heads * self.layout.head_dim];
        let places: Vec<_> = positions.iter().map(|&position| places[position]).collect();
        cpu.attend(new, &places, cache, &mut Buffer::default(), &mut out);
        out
    }

    fn head(&self, position: usize, head: usize) -> Vec<f64> {
        let start = position * self.layout.qkv_width() + head * self.layout.head_dim;
        self.qkv[start..][..self.layout.head_dim].iter().map(|&value| value.into()).collect()
    }

    fn turned(&self, position: usize, head: usize) -> Vec<f64> {
        let (mut values, half) = (self.head(position, head), self.frequencies.len());
        for (pair, frequency) in self.frequencies.iter().enumerate() {
            let (sine, cosine) = f64::from(position as f32 * frequency).sin_cos();
            let (low, high) = (values[pair], values[pair + half]);
            (values[pair], values[pair + half]) = (low * cosine - high * sine, high * cosine + low * sine);
        }
        values
    }

    fn plain(&self, position: usize, head: usize) -> Vec<f64> {
        let KvLayout { heads, kv_heads, head_dim, .. } = self.layout;
        let (query, key_head) = (self.turned(position, head), heads + head / (heads / kv_heads));
        let score = |earlier| query.iter().zip(self.turned(earlier, key_head)).map(|(q, k)| q * k).sum::<f64>();
        let seen = (position + 1).saturating_sub(self.reach)..=position;
        let weights: Vec<_> = seen.clone().map(|earlier| (score(earlier) / (head_dim as f64).sqrt()).exp()).collect();
        let (total, mut out) = (weights.iter().sum::<f64>(), vec![0.0; head_dim]);
        for (earlier, weight) in seen.zip(&weights) {
            for (out, value) in out.iter_mut().zip(self.head(earlier, key_head + kv_heads)) {
                *out += weight / total * value;
            }
        }
        out
    }
}

#[test]
fn attention_matches_the_plain_one_alone_and_in_company() {
    let positions = [0, 1, 2, 31, 32, 63, 64, 65, 255, 256, 299];
    for (heads, kv_heads, head_dim, reach) in
        [(6, 2, 64, usize::MAX), (2, 2, 128, 300), (13, 1, 10, 129), (4, 2, 32, 20)]
    {
        for (exact, tolerance) in [(true, 2e-6), (false, 1e-3)] {
            let sequence = Sequence::new(KvLayout { layers: 2, heads, kv_heads, head_dim, exact }, reach, 300);
            let plain = |position| (0..heads).flat_map(|head| sequence.plain(position, head)).collect::<Vec<_>>();
            let expected: Vec<_> = positions.into_iter().flat_map(plain).collect();
            for cpu in cpus() {
                let case = format!("{} {:?}", cpu.isa().name(), sequence.layout);
                let some = sequence.attend(&cpu, &positions);
                let error = relative_error(&some, &expected);
                assert!(error < tolerance, "{case} is off by {error}");
                let all = sequence.attend(&Cpu::new(cpu.isa(), 1), &(0..300).collect::<Vec<_>>());
                for (&position, row) in positions.iter().zip(some.chunks(heads * head_dim)) {
                    assert!(row == &all[position * row.len()..][..row.len()], "{case} at {position}");
                }
                assert!(all.ends_with(&sequence.attend(&cpu, &[299])), "{case}");
            }
        }
    }
}
