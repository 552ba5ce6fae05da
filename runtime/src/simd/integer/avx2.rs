//! Two registers of eight lanes, with AVX2.
//!
//! Bytes are widened to 16 bits for `pmaddwd`. `pmaddubsw` would take half the steps, but its sum
//! of two products saturates.

use core::arch::x86_64::*;

use bytemuck::cast;

use super::{IntegerKernel, Integers, Levels, PANEL, Rescale};

/// Tiles are sized for `PAIRS` pairs in registers.
#[derive(Clone, Copy)]
struct Avx2<const PAIRS: usize>(());

type Pair = [__m256i; 2];

#[target_feature(enable = "avx2")]
pub(super) fn run<const PAIRS: usize>(kernel: impl IntegerKernel) {
    kernel.run(Avx2::<PAIRS>(()));
}

impl<const PAIRS: usize> Avx2<PAIRS> {
    intrinsics! {
        fn add_products(self, sums: __m256i, left: __m256i, right: __m256i) -> __m256i {
            _mm256_add_epi32(sums, _mm256_madd_epi16(left, right))
        }
        fn half_dot(self, sums: __m256i, unsigned: __m256i, signed: __m256i) -> __m256i {
            let even = _mm256_and_si256(unsigned, _mm256_set1_epi16(0xff));
            let signed_even = _mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(signed));
            let sums = self.add_products(sums, even, signed_even);
            self.add_products(sums, _mm256_srli_epi16::<8>(unsigned), _mm256_srai_epi16::<8>(signed))
        }
        fn steps(self, sums: __m256i, scales: __m256, offsets: __m256, levels: Levels) -> __m256i {
            let steps = _mm256_add_ps(_mm256_mul_ps(_mm256_cvtepi32_ps(sums), scales), offsets);
            let steps = _mm256_max_ps(steps, _mm256_set1_ps(levels.low));
            _mm256_cvtps_epi32(_mm256_min_ps(steps, _mm256_set1_ps(levels.high)))
        }
        fn narrow(self, steps: Pair, zero_point: i8) -> [i8; PANEL] {
            // Packing works within each half of a register.
            let words = _mm256_packs_epi32(steps[0], steps[1]);
            let words = _mm256_permute4x64_epi64::<0b11_01_10_00>(words);
            let words = _mm256_add_epi16(words, _mm256_set1_epi16(zero_point.into()));
            cast(_mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256::<1>(words)))
        }
    }
}

impl<const PAIRS: usize> Integers for Avx2<PAIRS> {
    type Lanes = Pair;
    const REGISTERS: usize = PAIRS;

    intrinsics! {
        fn splat(self, value: i32) -> Pair { [_mm256_set1_epi32(value); 2] }
        fn widen_signed(self, bytes: &[i8; PANEL]) -> Pair {
            let [low, high]: [i64; 2] = cast(*bytes);
            [_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(low)), _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(high))]
        }
        fn widen_unsigned(self, bytes: &[u8; PANEL]) -> Pair {
            let [low, high]: [i64; 2] = cast(*bytes);
            [_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(low)), _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(high))]
        }
    }

    #[inline(always)]
    fn load(self, bytes: &[i8; 4 * PANEL]) -> Pair {
        cast(*bytes)
    }

    #[inline(always)]
    fn dot(self, sums: Pair, unsigned: Pair, signed: Pair) -> Pair {
        [
            self.half_dot(sums[0], unsigned[0], signed[0]),
            self.half_dot(sums[1], unsigned[1], signed[1]),
        ]
    }

    /// The upper half of each unsigned lane is zero.
    #[inline(always)]
    fn mul_add(self, sums: Pair, unsigned: Pair, signed: Pair) -> Pair {
        [
            self.add_products(sums[0], unsigned[0], signed[0]),
            self.add_products(sums[1], unsigned[1], signed[1]),
        ]
    }

    #[inline(always)]
    fn requantize(self, sums: Pair, rescale: &Rescale, levels: Levels, out: &mut [i8]) {
        let (scales, offsets): ([__m256; 2], [__m256; 2]) = (cast(rescale[0]), cast(rescale[1]));
        let steps = [
            self.steps(sums[0], scales[0], offsets[0], levels),
            self.steps(sums[1], scales[1], offsets[1], levels),
        ];
        let bytes = self.narrow(steps, levels.zero_point);
        match out.first_chunk_mut() {
            Some(whole) => *whole = bytes,
            None => out.copy_from_slice(&bytes[..out.len()]),
        }
    }
}
