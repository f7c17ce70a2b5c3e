//! The few vector operations that each instruction set supplies. Every kernel is written once over them.
//!
//! A vector has 16 lanes everywhere: one register with AVX-512, two with AVX2, four with NEON.
//! Vector code runs at speed only when it is inlined into [`Simd::enter`], hence `#[inline(always)]` throughout.

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(crate) mod avx512;
#[cfg(target_arch = "aarch64")]
pub(crate) mod neon;
pub(crate) mod portable;

pub(crate) const LANES: usize = 16;

/// One vector of floats in memory.
pub(crate) type Lanes = [f32; LANES];

/// Holding a value of this type proves that the processor has its instructions.
///
/// # Safety
/// `Floats` and `Ints` are 64 bytes of plain data, with the lanes in memory order.
pub(crate) unsafe trait Simd: Copy {
    type Floats: Copy;
    /// Seen as 16 `i32`, 32 `u16` or 64 bytes, as each operation says.
    type Ints: Copy;

    /// How many vectors of sums a product can keep in registers.
    const SUMS: usize;
    /// The same for [`dot`](Self::dot), which may need more registers for itself.
    const BYTE_SUMS: usize = Self::SUMS;
    /// [`dot`](Self::dot) reads activations as unsigned bytes, so they are stored with 128 added.
    const UNSIGNED_ACTIVATIONS: bool = false;
    /// [`dot`](Self::dot) adds neighbouring products in 16 bits, so their two weights may sum to 128 at most.
    const NARROW_PAIRS: bool = false;
    /// It has [`dot_row_pair`](Self::dot_row_pair), and its q8 matrices are laid out for that.
    const ROW_PAIRS: bool = false;

    /// Calls `work` from a function that is compiled for this instruction set.
    fn enter<T>(self, work: impl FnOnce() -> T) -> T;

    fn splat(self, value: f32) -> Self::Floats;
    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn sub(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn div(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `a * b + c`
    fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;
    /// `b` where `a` is NaN.
    fn max(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `b` where `a` is NaN.
    fn min(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `if a < b { yes } else { no }`
    fn if_less(self, a: Self::Floats, b: Self::Floats, yes: Self::Floats, no: Self::Floats) -> Self::Floats;
    /// Lane `i` takes lane `i ^ DISTANCE`, for a distance of 1, 2, 4 or 8.
    fn swap<const DISTANCE: usize>(self, a: Self::Floats) -> Self::Floats;
    /// Moves the low 9 bits of each lane into its sign and exponent.
    fn bits_to_exponent(self, a: Self::Floats) -> Self::Floats;

    fn widen_f16(self, halves: &[u16; LANES]) -> Self::Floats;
    fn widen_bf16(self, halves: &[u16; LANES]) -> Self::Floats;

    /// Rounds to the nearest, ties to even. Lanes are within -128..=127.
    fn narrow_i8(self, a: Self::Floats) -> [i8; LANES];

    fn splat_i32(self, value: i32) -> Self::Ints;
    fn i32_to_float(self, a: Self::Ints) -> Self::Floats;
    /// Adds to each `i32` the dot product of its four bytes of `activations` and `weights`, exactly.
    /// No byte stands for -128.
    fn dot(self, sums: Self::Ints, activations: Self::Ints, weights: Self::Ints) -> Self::Ints;
    /// Adds the dot products of two rows of eight signed bytes with the eight of each of eight outputs. Each four lanes
    /// are two outputs of the first row, and the same two of the second.
    fn dot_row_pair(self, _sums: Self::Ints, _rows: [[u8; 8]; 2], _weights: Self::Ints) -> Self::Ints {
        unreachable!("only an instruction set with ROW_PAIRS is asked")
    }
    /// Rounds both to `i16`, and puts one of each in every lane.
    fn pair_words(self, low: Self::Floats, high: Self::Floats) -> Self::Ints;
    /// Adds to each `i32` the dot product of its two `i16` of `a` and `b`.
    fn dot_words(self, sums: Self::Ints, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn and(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn shift_right_4_u16(self, a: Self::Ints) -> Self::Ints;
    fn mul_u16(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn add_bytes(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;

    /// Starts to fetch a cache line. Any address will do.
    #[inline(always)]
    fn prefetch(self, _address: *const u8) {}

    /// The same, and takes the line from the other cores that hold it.
    #[inline(always)]
    fn prefetch_to_write(self, address: *const u8) {
        self.prefetch(address);
    }

    #[inline(always)]
    fn load(self, lanes: &Lanes) -> Self::Floats {
        // SAFETY: both are 64 bytes of plain data.
        unsafe { lanes.as_ptr().cast::<Self::Floats>().read_unaligned() }
    }

    #[inline(always)]
    fn lanes(self, a: Self::Floats) -> Lanes {
        // SAFETY: both are 64 bytes of plain data.
        unsafe { std::mem::transmute_copy(&a) }
    }

    #[inline(always)]
    fn load_bytes(self, bytes: &[u8; 64]) -> Self::Ints {
        // SAFETY: both are 64 bytes of plain data.
        unsafe { bytes.as_ptr().cast::<Self::Ints>().read_unaligned() }
    }

    #[inline(always)]
    fn bytes(self, a: Self::Ints) -> [u8; 64] {
        // SAFETY: both are 64 bytes of plain data.
        unsafe { std::mem::transmute_copy(&a) }
    }

    /// The sum of the lanes, in every lane.
    #[inline(always)]
    fn sum_across(self, a: Self::Floats) -> Self::Floats {
        let a = self.add(a, self.swap::<8>(a));
        let a = self.add(a, self.swap::<4>(a));
        let a = self.add(a, self.swap::<2>(a));
        self.add(a, self.swap::<1>(a))
    }

    /// The largest lane, in every lane.
    #[inline(always)]
    fn max_across(self, a: Self::Floats) -> Self::Floats {
        let a = self.max(a, self.swap::<8>(a));
        let a = self.max(a, self.swap::<4>(a));
        let a = self.max(a, self.swap::<2>(a));
        self.max(a, self.swap::<1>(a))
    }

    #[inline(always)]
    fn abs(self, a: Self::Floats) -> Self::Floats {
        self.max(a, self.sub(self.splat(0.0), a))
    }

    #[inline(always)]
    fn clamp(self, a: Self::Floats, low: f32, high: f32) -> Self::Floats {
        self.min(self.max(a, self.splat(low)), self.splat(high))
    }

    /// To the nearest whole number, for magnitudes under 2^22.
    #[inline(always)]
    fn round(self, a: Self::Floats) -> Self::Floats {
        self.sub(self.add(a, self.splat(ROUNDER)), self.splat(ROUNDER))
    }

    /// `2^a` for `a` up to 127, within two units of the last place. Exactly 1 at 0, and exactly 0 below -60,
    /// which keeps slow subnormal numbers out of whatever follows.
    #[inline(always)]
    fn exp2(self, a: Self::Floats) -> Self::Floats {
        let biased = self.add(a, self.splat(EXPONENT_BIAS));
        let fraction = self.sub(a, self.sub(biased, self.splat(EXPONENT_BIAS)));
        let mut power = self.splat(1.535_336_2e-4);
        for coefficient in [1.339_887_4e-3, 9.618_437e-3, 5.550_332_5e-2, 0.240_226_48, std::f32::consts::LN_2, 1.0] {
            power = self.mul_add(power, fraction, self.splat(coefficient));
        }
        self.if_less(a, self.splat(-60.0), self.splat(0.0), self.mul(power, self.bits_to_exponent(biased)))
    }
}

/// Adding this leaves a float no bits for a fraction.
const ROUNDER: f32 = 12_582_912.0;
/// Adding this rounds `x`, and leaves the bits that [`Simd::bits_to_exponent`] turns into `2^x`.
pub(crate) const EXPONENT_BIAS: f32 = ROUNDER + 127.0;

/// The whole vectors of a slice.
#[inline(always)]
pub(crate) fn vectors(values: &[f32]) -> &[Lanes] {
    values.as_chunks().0
}

#[inline(always)]
pub(crate) fn vectors_mut(values: &mut [f32]) -> &mut [Lanes] {
    values.as_chunks_mut().0
}

/// A way to store a float.
pub(crate) trait Element: bytemuck::Pod + Send + Sync {
    fn widen<S: Simd>(simd: S, stored: &[Self; LANES]) -> S::Floats;
}

impl Element for f32 {
    #[inline(always)]
    fn widen<S: Simd>(simd: S, stored: &Lanes) -> S::Floats {
        simd.load(stored)
    }
}

impl Element for half::f16 {
    #[inline(always)]
    fn widen<S: Simd>(simd: S, stored: &[Self; LANES]) -> S::Floats {
        simd.widen_f16(bytemuck::cast_ref(stored))
    }
}

impl Element for half::bf16 {
    #[inline(always)]
    fn widen<S: Simd>(simd: S, stored: &[Self; LANES]) -> S::Floats {
        simd.widen_bf16(bytemuck::cast_ref(stored))
    }
}

/// Defines operations of [`Simd`] whose bodies are intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! operations {
    ($(fn $name:ident $(<const $constant:ident>)? ($($argument:ident: $kind:ty),*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name $(<const $constant: usize>)? (self, $($argument: $kind),*) -> $result {
            // SAFETY: `self` proves that the instructions exist, and memory is read only through references.
            unsafe { $body }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) use operations;
