//! Fetches memory that is needed soon, a little at each step of a product, so that arithmetic hides the wait.
//!
//! An Intel core reads about half as fast again from eight pages in turn as from one after another, because the
//! hardware runs ahead in each page separately. So a burst takes one line from each of eight streams. An AMD core
//! is a tenth slower that way, and gets eight lines in a row.

use std::sync::LazyLock;

use crate::simd::Simd;

const LINE: usize = 64;
const PAGE: usize = 4096;
/// A product calls [`Prefetch::burst`] each time that it has read this much.
pub(crate) const BURST_BYTES: usize = 8 * LINE;
/// Eight pages, which are fetched together.
const STRETCH: usize = 8 * PAGE;
/// How far the fetching of lines in a row runs ahead.
const LEAD: usize = 2 * PAGE;
/// Data that is read many times over spreads the next data's fetch across this many readings.
const MOST_READINGS: usize = 8;

static PREFERS_ONE_STREAM: LazyLock<bool> = LazyLock::new(|| {
    #[cfg(target_arch = "x86_64")]
    return std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Auth";
    #[cfg(not(target_arch = "x86_64"))]
    false
});

/// Starts to fetch all of `values` at once.
#[inline(always)]
pub(crate) fn all<S: Simd>(simd: S, values: &[f32]) {
    for line in values.chunks(LINE / size_of::<f32>()) {
        simd.prefetch(line.as_ptr().cast());
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Prefetch {
    /// Each starts four streams, `stride` apart.
    starts: [*const u8; 2],
    stride: usize,
    /// How far they move on when a stream reaches the next.
    jump: usize,
    offset: usize,
    pace: usize,
    bursts_left: usize,
}

impl Prefetch {
    pub const IDLE: Self =
        Self { starts: [std::ptr::null(); 2], stride: 0, jump: 0, offset: 0, pace: 0, bursts_left: 0 };

    /// Fetches what follows `current`, while that is read `readings` times.
    #[inline(always)]
    pub fn following(current: &[u8], readings: usize) -> Self {
        if *PREFERS_ONE_STREAM {
            let start = current.as_ptr().wrapping_add(if readings == 1 { LEAD } else { current.len() });
            let starts = [start, start.wrapping_add(BURST_BYTES / 2)];
            return Self::paced(starts, [LINE, BURST_BYTES], current.len(), readings);
        }
        let ahead = if readings == 1 { STRETCH } else { current.len().next_multiple_of(STRETCH) };
        let within = current.as_ptr().addr() % STRETCH;
        let start = current.as_ptr().wrapping_add(ahead).wrapping_sub(within);
        Self {
            offset: within / 8,
            ..Self::paced([start, start.wrapping_add(STRETCH / 2)], [PAGE, STRETCH], current.len(), readings)
        }
    }

    /// Fetches two areas of one size, while as much again is read `readings` times.
    #[inline(always)]
    pub fn pair<T>(areas: [&[T]; 2], readings: usize) -> Self {
        let bytes = size_of_val(areas[0]);
        let stride = if *PREFERS_ONE_STREAM { LINE } else { bytes / 4 };
        Self::paced([areas[0].as_ptr().cast(), areas[1].as_ptr().cast()], [stride, 4 * stride], 2 * bytes, readings)
    }

    /// Fetches one area, while as much again is read once.
    #[inline(always)]
    pub fn halves<T>(area: &[T]) -> Self {
        Self::pair([&area[..area.len() / 2], &area[area.len() / 2..]], 1)
    }

    #[inline(always)]
    fn paced(starts: [*const u8; 2], [stride, jump]: [usize; 2], bytes: usize, readings: usize) -> Self {
        let slowdown = readings.clamp(1, MOST_READINGS).ilog2();
        Self {
            starts,
            stride,
            jump,
            offset: 0,
            pace: LINE >> slowdown,
            bursts_left: bytes.div_ceil(BURST_BYTES) << slowdown,
        }
    }

    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.bursts_left == 0
    }

    #[inline(always)]
    pub fn burst<S: Simd>(&mut self, simd: S) {
        if self.bursts_left == 0 {
            return;
        }
        self.bursts_left -= 1;
        if self.offset >= self.stride {
            self.offset -= self.stride;
            self.starts = [self.starts[0].wrapping_add(self.jump), self.starts[1].wrapping_add(self.jump)];
        }
        if self.offset % LINE < self.pace {
            for start in self.starts {
                for stream in 0..4 {
                    simd.prefetch(start.wrapping_add(stream * self.stride + self.offset));
                }
            }
        }
        self.offset += self.pace;
    }
}
