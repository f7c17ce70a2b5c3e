//! The q8 product for an instruction set that multiplies two rows by two outputs at once.
//!
//! Such a strip holds `[input / 8][32 outputs][8 inputs]`. A row without a partner is paired with itself.

use bytemuck::{cast, cast_slice, from_bytes};

use super::multiply::Work;
use super::{CHUNK, StripHeader};
use crate::simd::{LANES, Simd};
use crate::tile::{TILE_ROWS, Tile, for_each_row};

/// Eight inputs of a strip: for each vector of outputs, its two halves.
type Octet = [[[u8; 64]; 2]; 2];

pub(super) struct RowPairs<'a, 'w>(pub &'w mut Work<'a>);

impl<S: Simd> Tile<S> for RowPairs<'_, '_> {
    #[inline(always)]
    fn piece<const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, first: usize, vector: usize) {
        assert!(first <= TILE_ROWS - ROWS && vector <= 2 - VECTORS);
        let work = &mut *self.0;
        let (header, body) = work.bytes.split_at(size_of::<StripHeader>());
        let header: &StripHeader = from_bytes(header);
        let mut prefetch = work.prefetch;
        prefetch.burst(simd);

        // Those of an even row are its pair's, and the others stay unused.
        let mut sums = [[[simd.splat_i32(0); 2]; VECTORS]; ROWS];
        for (left, chunk) in work.left_chunks::<u8>().iter().zip(cast_slice::<_, [Octet; CHUNK / 8]>(body)) {
            let left = &cast_slice::<_, [[u8; 8]; CHUNK / 8]>(left)[first..][..ROWS];
            for (step, octet) in chunk.iter().enumerate() {
                if step % 2 == 0 {
                    prefetch.burst(simd);
                }
                for index in 0..VECTORS {
                    for (half, bytes) in octet[vector + index].iter().enumerate() {
                        let weights = simd.load_bytes(bytes);
                        for_each_row!(row in ROWS => {
                            if row.is_multiple_of(2) {
                                let pair = [left[row][step], left[(row + 1).min(ROWS - 1)][step]];
                                sums[row][index][half] = simd.dot_row_pair(sums[row][index][half], pair, weights);
                            }
                        });
                    }
                }
            }
        }
        work.prefetch = prefetch;

        for_each_row!(row in ROWS => {
            for (index, &[low, high]) in sums[row - row % 2].iter().enumerate() {
                // `[two outputs][row of the pair][output]`
                let both: [[[i32; 2]; 2]; LANES / 2] = cast([simd.bytes(low), simd.bytes(high)]);
                let own = simd.load_bytes(&cast(both.map(|two| two[row % 2])));
                work.store(simd, header, (first + row, vector + index), own);
            }
        });
    }
}
