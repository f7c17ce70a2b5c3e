//! NEON with the dot-product extension: Apple silicon, Graviton 2 and later. With `I8MM`, also the products of
//! small matrices that Apple's M2 and Graviton 3 added.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};
use std::mem::transmute;

use super::{LANES, Simd, operations};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Neon<const I8MM: bool>(());

impl<const I8MM: bool> Neon<I8MM> {
    pub fn detect() -> Option<Self> {
        (is_aarch64_feature_detected!("dotprod") && (!I8MM || is_aarch64_feature_detected!("i8mm"))).then_some(Self(()))
    }
}

type Floats = [float32x4_t; 4];
type Ints = [int32x4_t; 4];

/// The expression for each of a vector's four registers.
macro_rules! each {
    ($part:ident => $value:expr) => {
        [
            {
                let $part = 0;
                $value
            },
            {
                let $part = 1;
                $value
            },
            {
                let $part = 2;
                $value
            },
            {
                let $part = 3;
                $value
            },
        ]
    };
}

#[target_feature(enable = "dotprod")]
#[inline]
fn signed_dot(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    // SAFETY: the instruction touches only these registers.
    unsafe {
        asm!("sdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack));
    }
    sums
}

#[target_feature(enable = "i8mm")]
#[inline]
fn signed_matrix_product(mut sums: int32x4_t, rows: int32x4_t, outputs: int32x4_t) -> int32x4_t {
    // SAFETY: the instruction touches only these registers.
    unsafe {
        asm!("smmla {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sums, in(vreg) rows, in(vreg) outputs,
            options(pure, nomem, nostack));
    }
    sums
}

// SAFETY: each vector type is four 16-byte registers.
unsafe impl<const I8MM: bool> Simd for Neon<I8MM> {
    type Floats = Floats;
    type Ints = Ints;

    const SUMS: usize = 6;
    const ROW_PAIRS: bool = I8MM;

    #[inline(always)]
    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "dotprod")]
        #[inline(never)]
        fn compiled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        #[target_feature(enable = "dotprod,i8mm")]
        #[inline(never)]
        fn compiled_with_i8mm<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `detect` found the features.
        unsafe { if const { I8MM } { compiled_with_i8mm(work) } else { compiled(work) } }
    }

    operations! {
        fn splat(value: f32) -> Floats { [vdupq_n_f32(value); 4] }
        fn add(a: Floats, b: Floats) -> Floats { each!(i => vaddq_f32(a[i], b[i])) }
        fn sub(a: Floats, b: Floats) -> Floats { each!(i => vsubq_f32(a[i], b[i])) }
        fn mul(a: Floats, b: Floats) -> Floats { each!(i => vmulq_f32(a[i], b[i])) }
        fn div(a: Floats, b: Floats) -> Floats { each!(i => vdivq_f32(a[i], b[i])) }
        fn mul_add(a: Floats, b: Floats, c: Floats) -> Floats { each!(i => vfmaq_f32(c[i], a[i], b[i])) }
        fn max(a: Floats, b: Floats) -> Floats { each!(i => vmaxnmq_f32(a[i], b[i])) }
        fn min(a: Floats, b: Floats) -> Floats { each!(i => vminnmq_f32(a[i], b[i])) }
        fn if_less(a: Floats, b: Floats, yes: Floats, no: Floats) -> Floats {
            each!(i => vbslq_f32(vcltq_f32(a[i], b[i]), yes[i], no[i]))
        }
        fn swap<const DISTANCE>(a: Floats) -> Floats {
            match DISTANCE {
                1 => each!(i => vrev64q_f32(a[i])),
                2 => each!(i => vextq_f32::<2>(a[i], a[i])),
                _ => each!(i => a[i ^ (DISTANCE / 4)]),
            }
        }
        fn bits_to_exponent(a: Floats) -> Floats {
            each!(i => vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(a[i]))))
        }

        fn widen_f16(halves: &[u16; LANES]) -> Floats {
            each!(i => {
                let narrow = vld1_u16(halves[4 * i..].as_ptr());
                let wide: float32x4_t;
                asm!("fcvtl {:v}.4s, {:v}.4h", out(vreg) wide, in(vreg) narrow, options(pure, nomem, nostack));
                wide
            })
        }
        fn widen_bf16(halves: &[u16; LANES]) -> Floats {
            each!(i => vreinterpretq_f32_u32(vshll_n_u16::<16>(vld1_u16(halves[4 * i..].as_ptr()))))
        }
        fn narrow_i8(a: Floats) -> [i8; LANES] {
            let words = each!(i => vmovn_s32(vcvtnq_s32_f32(a[i])));
            let halves = [vmovn_s16(vcombine_s16(words[0], words[1])), vmovn_s16(vcombine_s16(words[2], words[3]))];
            transmute::<[int8x8_t; 2], [i8; LANES]>(halves)
        }

        fn splat_i32(value: i32) -> Ints { [vdupq_n_s32(value); 4] }
        fn i32_to_float(a: Ints) -> Floats { each!(i => vcvtq_f32_s32(a[i])) }
        fn dot(sums: Ints, activations: Ints, weights: Ints) -> Ints {
            each!(i => signed_dot(sums[i], activations[i], weights[i]))
        }
        fn dot_row_pair(sums: Ints, rows: [[u8; 8]; 2], weights: Ints) -> Ints {
            assert!(I8MM);
            let rows = vreinterpretq_s32_u8(vcombine_u8(vld1_u8(rows[0].as_ptr()), vld1_u8(rows[1].as_ptr())));
            each!(i => signed_matrix_product(sums[i], rows, weights[i]))
        }
        fn pair_words(low: Floats, high: Floats) -> Ints {
            each!(i => vsliq_n_s32::<16>(vcvtnq_s32_f32(low[i]), vcvtnq_s32_f32(high[i])))
        }
        fn dot_words(sums: Ints, a: Ints, b: Ints) -> Ints {
            let low = each!(i => vmlal_s16(sums[i], vmovn_s32(a[i]), vmovn_s32(b[i])));
            each!(i => vmlal_s16(low[i], vshrn_n_s32::<16>(a[i]), vshrn_n_s32::<16>(b[i])))
        }
        fn and(a: Ints, b: Ints) -> Ints { each!(i => vandq_s32(a[i], b[i])) }
        fn shift_right_4_u16(a: Ints) -> Ints {
            each!(i => vreinterpretq_s32_u16(vshrq_n_u16::<4>(vreinterpretq_u16_s32(a[i]))))
        }
        fn mul_u16(a: Ints, b: Ints) -> Ints {
            each!(i => vreinterpretq_s32_u16(vmulq_u16(vreinterpretq_u16_s32(a[i]), vreinterpretq_u16_s32(b[i]))))
        }
        fn add_bytes(a: Ints, b: Ints) -> Ints {
            each!(i => vreinterpretq_s32_u8(vaddq_u8(vreinterpretq_u8_s32(a[i]), vreinterpretq_u8_s32(b[i]))))
        }

        fn prefetch(address: *const u8) -> () {
            asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags))
        }
    }
}
