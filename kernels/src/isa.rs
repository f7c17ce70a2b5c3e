//! Which instruction set the kernels use.

#[cfg(target_arch = "aarch64")]
use crate::simd::neon::Neon;
use crate::simd::portable::Portable;
#[cfg(target_arch = "x86_64")]
use crate::simd::{avx2::Avx2, avx512::Avx512};

/// An instruction set that this processor has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Isa(pub(crate) Kind);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(Avx2<true>),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2<false>),
    #[cfg(target_arch = "aarch64")]
    I8mm(Neon<true>),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon<false>),
    Portable(Portable),
}

impl Isa {
    /// Fastest first. The last is always the portable one.
    pub fn available() -> Vec<Self> {
        let kinds = [
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Kind::Avx512),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Kind::AvxVnni),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Kind::Avx2),
            #[cfg(target_arch = "aarch64")]
            Neon::detect().map(Kind::I8mm),
            #[cfg(target_arch = "aarch64")]
            Neon::detect().map(Kind::Neon),
            Some(Kind::Portable(Portable)),
        ];
        kinds.into_iter().flatten().map(Self).collect()
    }

    pub fn best() -> Self {
        Self::available()[0]
    }

    /// Roughly how many 8-bit products a core makes in the time that it takes to read one byte from memory.
    pub fn products_per_byte(self) -> usize {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512(_) => 12,
            #[cfg(target_arch = "x86_64")]
            Kind::AvxVnni(_) => 6,
            Kind::Portable(_) => 1,
            _ => 4,
        }
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512(_) => "avx512-vnni",
            #[cfg(target_arch = "x86_64")]
            Kind::AvxVnni(_) => "avx-vnni",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Kind::I8mm(_) => "neon-i8mm",
            #[cfg(target_arch = "aarch64")]
            Kind::Neon(_) => "neon",
            Kind::Portable(_) => "portable",
        }
    }
}

/// Evaluates `$work`, compiled for `$isa`, with `$simd` bound to its [`Simd`](crate::simd::Simd) value.
macro_rules! dispatch {
    ($isa:expr, $simd:ident => $work:expr) => {
        match $isa.0 {
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Kind::Avx512($simd) => $crate::isa::compiled!($simd, $work),
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Kind::AvxVnni($simd) => $crate::isa::compiled!($simd, $work),
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Kind::Avx2($simd) => $crate::isa::compiled!($simd, $work),
            #[cfg(target_arch = "aarch64")]
            $crate::isa::Kind::I8mm($simd) => $crate::isa::compiled!($simd, $work),
            #[cfg(target_arch = "aarch64")]
            $crate::isa::Kind::Neon($simd) => $crate::isa::compiled!($simd, $work),
            $crate::isa::Kind::Portable($simd) => $crate::isa::compiled!($simd, $work),
        }
    };
}

/// Evaluates `$work` in a function of its own, compiled for `$simd`.
macro_rules! compiled {
    ($simd:expr, $work:expr) => {
        $crate::simd::Simd::enter(
            $simd,
            #[inline(always)]
            || $work,
        )
    };
}

pub(crate) use {compiled, dispatch};
