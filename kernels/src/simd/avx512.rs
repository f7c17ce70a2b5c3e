//! AVX-512 with VNNI: Ice Lake, Zen 4 and later.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

use super::{LANES, Simd, operations};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vnni");
        present.then_some(Self(()))
    }
}

/// The compiler would split the intrinsic into two instructions, for latency that a tile has no need of.
#[target_feature(enable = "avx512f,avx512vnni")]
#[inline]
fn add_word_products(mut sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
    // SAFETY: the instruction touches only these registers.
    unsafe {
        asm!("vpdpwssd {}, {}, {}", inout(zmm_reg) sums, in(zmm_reg) a, in(zmm_reg) b,
            options(pure, nomem, nostack, preserves_flags));
    }
    sums
}

// SAFETY: each vector type is one 64-byte register.
unsafe impl Simd for Avx512 {
    type Floats = __m512;
    type Ints = __m512i;

    const SUMS: usize = 24;
    const UNSIGNED_ACTIVATIONS: bool = true;

    #[inline(always)]
    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
        #[inline(never)]
        fn compiled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `detect` found these features.
        unsafe { compiled(work) }
    }

    operations! {
        fn splat(value: f32) -> __m512 { _mm512_set1_ps(value) }
        fn add(a: __m512, b: __m512) -> __m512 { _mm512_add_ps(a, b) }
        fn sub(a: __m512, b: __m512) -> __m512 { _mm512_sub_ps(a, b) }
        fn mul(a: __m512, b: __m512) -> __m512 { _mm512_mul_ps(a, b) }
        fn div(a: __m512, b: __m512) -> __m512 { _mm512_div_ps(a, b) }
        fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 { _mm512_fmadd_ps(a, b, c) }
        fn max(a: __m512, b: __m512) -> __m512 { _mm512_max_ps(a, b) }
        fn min(a: __m512, b: __m512) -> __m512 { _mm512_min_ps(a, b) }
        fn if_less(a: __m512, b: __m512, yes: __m512, no: __m512) -> __m512 {
            _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b), no, yes)
        }
        fn swap<const DISTANCE>(a: __m512) -> __m512 {
            match DISTANCE {
                1 => _mm512_permute_ps::<0b10_11_00_01>(a),
                2 => _mm512_permute_ps::<0b01_00_11_10>(a),
                4 => _mm512_shuffle_f32x4::<0b10_11_00_01>(a, a),
                _ => _mm512_shuffle_f32x4::<0b01_00_11_10>(a, a),
            }
        }
        fn bits_to_exponent(a: __m512) -> __m512 {
            _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(a)))
        }

        fn widen_f16(halves: &[u16; LANES]) -> __m512 { _mm512_cvtph_ps(_mm256_loadu_si256(halves.as_ptr().cast())) }
        fn widen_bf16(halves: &[u16; LANES]) -> __m512 {
            let wide = _mm512_cvtepu16_epi32(_mm256_loadu_si256(halves.as_ptr().cast()));
            _mm512_castsi512_ps(_mm512_slli_epi32::<16>(wide))
        }
        fn narrow_i8(a: __m512) -> [i8; LANES] {
            transmute::<__m128i, [i8; LANES]>(_mm512_cvtepi32_epi8(_mm512_cvtps_epi32(a)))
        }

        fn splat_i32(value: i32) -> __m512i { _mm512_set1_epi32(value) }
        fn i32_to_float(a: __m512i) -> __m512 { _mm512_cvtepi32_ps(a) }
        fn dot(sums: __m512i, activations: __m512i, weights: __m512i) -> __m512i {
            _mm512_dpbusd_epi32(sums, activations, weights)
        }
        fn pair_words(low: __m512, high: __m512) -> __m512i {
            let high = _mm512_slli_epi32::<16>(_mm512_cvtps_epi32(high));
            _mm512_mask_blend_epi16(0xaaaa_aaaa, _mm512_cvtps_epi32(low), high)
        }
        fn dot_words(sums: __m512i, a: __m512i, b: __m512i) -> __m512i { add_word_products(sums, a, b) }
        fn and(a: __m512i, b: __m512i) -> __m512i { _mm512_and_si512(a, b) }
        fn shift_right_4_u16(a: __m512i) -> __m512i { _mm512_srli_epi16::<4>(a) }
        fn mul_u16(a: __m512i, b: __m512i) -> __m512i { _mm512_mullo_epi16(a, b) }
        fn add_bytes(a: __m512i, b: __m512i) -> __m512i { _mm512_add_epi8(a, b) }

        fn prefetch(address: *const u8) -> () { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        fn prefetch_to_write(address: *const u8) -> () {
            asm!("prefetchw [{}]", in(reg) address, options(readonly, nostack, preserves_flags))
        }
    }
}
