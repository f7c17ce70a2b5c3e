//! The launches of product.cu's kernels, which share a matrix's bands of 16 rows among as few blocks as fill the card.

use exlong_base::Result;

use super::driver::Address;
use super::kernels::{Kernel, Kernels, MOST_SHARED_BYTES, arguments};
use super::weights::Matrix;

const THREADS: usize = 256;
const BLOCKS_PER_MULTIPROCESSOR: usize = 2;
/// Of the next matrix, fetched ahead. It pays only at 4 bits, where kernels are shortest.
const UPCOMING_BYTES: usize = 8 << 20;

/// `DEPTH` in product.cu.
fn ring_depth(bits: usize) -> usize {
    match bits {
        16 => 2,
        8 => 3,
        _ => 4,
    }
}

/// A product with few rows, or with few in each tile.
pub(super) struct SmallProduct {
    pub matrix: Matrix,
    /// The weight rows that one input row meets: all, or one expert's.
    pub width: usize,
    pub input: Address,
    pub rows: usize,
    /// As `Pass::squares`.
    pub squares: Address,
    pub epsilon: f32,
    /// The weights that are read next.
    pub upcoming: Option<Matrix>,
}

impl SmallProduct {
    /// `ending` has the arguments that only this kernel takes.
    pub fn launch(self, kernels: &Kernels, kernel: Kernel, ending: &[u64]) -> Result<()> {
        let Self { matrix: Matrix { format, weights, scales }, width, input, rows, squares, epsilon, upcoming } = self;
        let (tiles, bands) = (rows.div_ceil(16), width / 16);
        let scale_bytes = if format.has_groups() { 4 } else { 0 };
        let ring_bytes = ring_depth(format.bits) * THREADS * 2 * (4 * format.bits + scale_bytes);
        let band_bytes = rows.min(16).div_ceil(2) * THREADS * 4;
        let fewest = bands.div_ceil((MOST_SHARED_BYTES - ring_bytes) / band_bytes);
        let at_once = (BLOCKS_PER_MULTIPROCESSOR * kernels.multiprocessors).div_ceil(tiles);
        // A band of bf16 is long enough to hide its block's start.
        let shares = if format.bits == 16 { bands } else { fewest.next_multiple_of(at_once).min(bands) };
        let (next, next_bytes) = upcoming
            .filter(|_| format.bits == 4)
            .map_or((0, 0), |next| (next.weights, next.format.bytes().min(UPCOMING_BYTES)));
        let operands =
            arguments![weights, scales, input, squares, rows, format.columns, bands, epsilon, next, next_bytes];
        let shared_bytes = ring_bytes + bands.div_ceil(shares) * band_bytes;
        kernels.launch_with(format.bits, shared_bytes, kernel, [tiles, shares], &[operands, ending].concat())
    }
}
