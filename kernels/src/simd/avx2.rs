//! AVX2 with FMA and F16C: Haswell, Zen and later. With `VNNI`, also AVX-VNNI: Alder Lake and later laptops.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

use super::{LANES, Simd, operations};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Avx2<const VNNI: bool>(());

impl<const VNNI: bool> Avx2<VNNI> {
    pub fn detect() -> Option<Self> {
        let present =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
        (present && (!VNNI || is_x86_feature_detected!("avxvnni"))).then_some(Self(()))
    }
}

type Floats = [__m256; 2];
type Ints = [__m256i; 2];

/// The expression for each of a vector's two registers.
macro_rules! both {
    ($half:ident => $value:expr) => {
        [
            {
                let $half = 0;
                $value
            },
            {
                let $half = 1;
                $value
            },
        ]
    };
}

/// With intrinsics the compiler regroups the additions, and runs out of registers.
#[target_feature(enable = "avx2")]
#[inline]
fn add_word_products(mut sums: __m256i, a: __m256i, b: __m256i) -> __m256i {
    // SAFETY: the instructions touch only these registers.
    unsafe {
        asm!("vpmaddwd {products}, {a}, {b}", "vpaddd {sums}, {sums}, {products}",
            sums = inout(ymm_reg) sums, a = in(ymm_reg) a, b = in(ymm_reg) b, products = lateout(ymm_reg) _,
            options(pure, nomem, nostack, preserves_flags));
    }
    sums
}

/// The compiler would split the intrinsic into two instructions, for latency that a tile has no need of.
#[target_feature(enable = "avx2,avxvnni")]
#[inline]
fn add_word_products_at_once(mut sums: __m256i, a: __m256i, b: __m256i) -> __m256i {
    // SAFETY: the instruction touches only these registers.
    unsafe {
        asm!("{{vex}} vpdpwssd {}, {}, {}", inout(ymm_reg) sums, in(ymm_reg) a, in(ymm_reg) b,
            options(pure, nomem, nostack, preserves_flags));
    }
    sums
}

// SAFETY: each vector type is two 32-byte registers.
unsafe impl<const VNNI: bool> Simd for Avx2<VNNI> {
    type Floats = Floats;
    type Ints = Ints;

    const SUMS: usize = 6;
    const BYTE_SUMS: usize = if VNNI { 6 } else { 4 };
    const UNSIGNED_ACTIVATIONS: bool = true;
    // Costs the weights half a bit, and saves a third of the time.
    const NARROW_PAIRS: bool = !VNNI;

    #[inline(always)]
    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,fma,f16c")]
        #[inline(never)]
        fn compiled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        #[target_feature(enable = "avx2,fma,f16c,avxvnni")]
        #[inline(never)]
        fn compiled_with_vnni<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `detect` found these features.
        unsafe { if const { VNNI } { compiled_with_vnni(work) } else { compiled(work) } }
    }

    operations! {
        fn splat(value: f32) -> Floats { [_mm256_set1_ps(value); 2] }
        fn add(a: Floats, b: Floats) -> Floats { both!(i => _mm256_add_ps(a[i], b[i])) }
        fn sub(a: Floats, b: Floats) -> Floats { both!(i => _mm256_sub_ps(a[i], b[i])) }
        fn mul(a: Floats, b: Floats) -> Floats { both!(i => _mm256_mul_ps(a[i], b[i])) }
        fn div(a: Floats, b: Floats) -> Floats { both!(i => _mm256_div_ps(a[i], b[i])) }
        fn mul_add(a: Floats, b: Floats, c: Floats) -> Floats { both!(i => _mm256_fmadd_ps(a[i], b[i], c[i])) }
        fn max(a: Floats, b: Floats) -> Floats { both!(i => _mm256_max_ps(a[i], b[i])) }
        fn min(a: Floats, b: Floats) -> Floats { both!(i => _mm256_min_ps(a[i], b[i])) }
        fn if_less(a: Floats, b: Floats, yes: Floats, no: Floats) -> Floats {
            both!(i => _mm256_blendv_ps(no[i], yes[i], _mm256_cmp_ps::<_CMP_LT_OQ>(a[i], b[i])))
        }
        fn swap<const DISTANCE>(a: Floats) -> Floats {
            match DISTANCE {
                1 => both!(i => _mm256_permute_ps::<0b10_11_00_01>(a[i])),
                2 => both!(i => _mm256_permute_ps::<0b01_00_11_10>(a[i])),
                4 => both!(i => _mm256_permute2f128_ps::<1>(a[i], a[i])),
                _ => [a[1], a[0]],
            }
        }
        fn bits_to_exponent(a: Floats) -> Floats {
            both!(i => _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(a[i]))))
        }

        fn widen_f16(halves: &[u16; LANES]) -> Floats {
            both!(i => _mm256_cvtph_ps(_mm_loadu_si128(halves[8 * i..].as_ptr().cast())))
        }
        fn widen_bf16(halves: &[u16; LANES]) -> Floats {
            let wide = both!(i => _mm256_cvtepu16_epi32(_mm_loadu_si128(halves[8 * i..].as_ptr().cast())));
            both!(i => _mm256_castsi256_ps(_mm256_slli_epi32::<16>(wide[i])))
        }
        fn narrow_i8(a: Floats) -> [i8; LANES] {
            let mixed = _mm256_packs_epi32(_mm256_cvtps_epi32(a[0]), _mm256_cvtps_epi32(a[1]));
            let words = _mm256_permute4x64_epi64::<0b11_01_10_00>(mixed);
            let bytes = _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256::<1>(words));
            transmute::<__m128i, [i8; LANES]>(bytes)
        }

        fn splat_i32(value: i32) -> Ints { [_mm256_set1_epi32(value); 2] }
        fn i32_to_float(a: Ints) -> Floats { both!(i => _mm256_cvtepi32_ps(a[i])) }
        fn dot(sums: Ints, activations: Ints, weights: Ints) -> Ints {
            if const { VNNI } {
                return both!(i => _mm256_dpbusd_avx_epi32(sums[i], activations[i], weights[i]));
            }
            both!(i => {
                let pairs = _mm256_maddubs_epi16(activations[i], weights[i]);
                add_word_products(sums[i], pairs, _mm256_set1_epi16(1))
            })
        }
        fn pair_words(low: Floats, high: Floats) -> Ints {
            let high = both!(i => _mm256_slli_epi32::<16>(_mm256_cvtps_epi32(high[i])));
            both!(i => _mm256_blend_epi16::<0xaa>(_mm256_cvtps_epi32(low[i]), high[i]))
        }
        fn dot_words(sums: Ints, a: Ints, b: Ints) -> Ints {
            if const { VNNI } {
                return both!(i => add_word_products_at_once(sums[i], a[i], b[i]));
            }
            both!(i => add_word_products(sums[i], a[i], b[i]))
        }
        fn and(a: Ints, b: Ints) -> Ints { both!(i => _mm256_and_si256(a[i], b[i])) }
        fn shift_right_4_u16(a: Ints) -> Ints { both!(i => _mm256_srli_epi16::<4>(a[i])) }
        fn mul_u16(a: Ints, b: Ints) -> Ints { both!(i => _mm256_mullo_epi16(a[i], b[i])) }
        fn add_bytes(a: Ints, b: Ints) -> Ints { both!(i => _mm256_add_epi8(a[i], b[i])) }

        fn prefetch(address: *const u8) -> () { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        fn prefetch_to_write(address: *const u8) -> () {
            asm!("prefetchw [{}]", in(reg) address, options(readonly, nostack, preserves_flags))
        }
    }
}
