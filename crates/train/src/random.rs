//! Every random choice is a function of the seed and of its place in the run, so a checkpoint needs no generator.

use exlong_base::digest::mix;

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Start,
    Split,
    Order,
    DropoutTable,
    Dropout,
}

pub(crate) fn draw<const N: usize>(seed: u64, purpose: Purpose, place: [usize; N]) -> u64 {
    place.into_iter().fold(mix(seed, purpose as u64), |key, number| mix(key, number as u64))
}

/// Uniform from 0 to 1.
pub(crate) fn uniform(key: u64) -> impl Iterator<Item = f32> {
    (0..).map(move |index| (mix(key, index) >> 40) as f32 / (1 << 24) as f32)
}

/// Dropout masks are stretches of one table, so that each costs nothing to make, or to make again.
pub(crate) struct Dropout {
    /// 0, or the factor that keeps the mean. Empty without dropout.
    pub table: Vec<f32>,
}

impl Dropout {
    const STARTS: usize = 1 << 20;

    pub fn new(share: f64, seed: u64, longest_mask: usize) -> Self {
        let length = if share > 0.0 { longest_mask + Self::STARTS } else { 0 };
        let factor = |draw: f32| if f64::from(draw) < share { 0.0 } else { (1.0 - share).recip() as f32 };
        Self { table: uniform(draw(seed, Purpose::DropoutTable, [])).take(length).map(factor).collect() }
    }

    /// Where the mask starts for the branch whose parameters start at `branch`, in the pass with this key.
    pub fn start(&self, key: u64, branch: usize) -> Option<usize> {
        (!self.table.is_empty()).then(|| mix(key, branch as u64) as usize % Self::STARTS)
    }
}
