//! What training needs besides the packed products: each operation of a layer with its derivative, in f32.

mod attention;
mod low_rank;
mod optimiser;
pub(crate) mod product;
mod rows;
#[cfg(test)]
mod tests;

pub use attention::Heads;
pub use low_rank::{Columns, Factors};
pub use optimiser::{AdamW, squared_length};
pub use rows::transpose;

use crate::Cpu;
use crate::buffer::Disjoint;

impl Cpu {
    /// Calls `work` with the number of each part, and that part of every slice. A slice comes with the length of
    /// its parts; the first slice says how many there are, and its last may be short.
    fn each_part<const N: usize>(
        &self,
        slices: [(&mut [f32], usize); N],
        work: impl Fn(usize, [&mut [f32]; N]) + Sync,
    ) {
        let parts = slices[0].0.len().div_ceil(slices[0].1);
        let slices = slices.map(|(slice, part)| (slice.len(), part, Disjoint::new(slice)));
        self.pool.run(parts, &|index| {
            let own = slices.each_ref().map(|(length, part, slice)| {
                let start = (index * part).min(*length);
                // SAFETY: each task has a part of its own.
                unsafe { slice.part(start, (length - start).min(*part)) }
            });
            work(index, own);
        });
    }
}
