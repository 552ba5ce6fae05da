//! Two registers of eight lanes, with AVX2.
//!
//! Bytes are widened to 16 bits for `pmaddwd`. `pmaddubsw` would take half the steps, but its sum
//! of two products saturates, so it serves only for nibbles.

use core::arch::x86_64::*;

use bytemuck::cast;

use super::{Floats, Fractions, IntegerKernel, Integers, Levels, PANEL, Rescale, Sums};
use crate::simd::avx2::pinned;

/// Tiles are sized for `PAIRS` pairs in registers.
#[derive(Clone, Copy)]
struct Avx2<const PAIRS: usize>(());

type Pair = [__m256i; 2];

#[target_feature(enable = "avx2,fma")]
pub(super) fn run<const PAIRS: usize>(kernel: impl IntegerKernel) {
    kernel.run(Avx2::<PAIRS>(()));
}

impl<const PAIRS: usize> Avx2<PAIRS> {
    intrinsics! {
        fn add_products(self, sums: __m256i, left: __m256i, right: __m256i) -> __m256i {
            pinned(_mm256_add_epi32(sums, _mm256_madd_epi16(left, right)))
        }
        fn half_dot(self, sums: __m256i, unsigned: __m256i, signed: __m256i) -> __m256i {
            let even = _mm256_and_si256(unsigned, _mm256_set1_epi16(0xff));
            let signed_even = _mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(signed));
            let sums = self.add_products(sums, even, signed_even);
            self.add_products(sums, _mm256_srli_epi16::<8>(unsigned), _mm256_srai_epi16::<8>(signed))
        }
        fn nudged(self, lanes: [__m256i; 3], is_signed: bool) -> __m256i {
            let [sums, mantissas, shifts] = lanes;
            let half = _mm256_sllv_epi64(_mm256_set1_epi64x(1 << 31), _mm256_and_si256(shifts, _mm256_set1_epi64x(31)));
            let signs = _mm256_and_si256(sums, _mm256_set1_epi64x(i64::from(is_signed) << 31));
            let nudges = _mm256_sub_epi64(_mm256_or_si256(half, _mm256_set1_epi64x(1 << 30)), signs);
            _mm256_add_epi64(_mm256_mul_epi32(sums, mantissas), nudges)
        }
        fn odd(self, lanes: __m256i) -> __m256i { _mm256_shuffle_epi32::<0xF5>(lanes) }
        fn two_levels(self, steps: [Pair; 2], levels: (i8, [i8; 2])) -> __m256i {
            let (zero_point, [min, max]) = (_mm256_set1_epi16(levels.0.into()), levels.1);
            let low = _mm256_adds_epi16(_mm256_packs_epi32(steps[0][0], steps[0][1]), zero_point);
            let high = _mm256_adds_epi16(_mm256_packs_epi32(steps[1][0], steps[1][1]), zero_point);
            // Packing works within each half of a register.
            let bytes = _mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
            _mm256_min_epi8(_mm256_max_epi8(bytes, _mm256_set1_epi8(min)), _mm256_set1_epi8(max))
        }
    }
}

impl<const PAIRS: usize> Integers for Avx2<PAIRS> {
    type Lanes = Pair;
    const REGISTERS: usize = PAIRS;

    intrinsics! {
        fn splat(self, value: i32) -> Pair { [_mm256_set1_epi32(value); 2] }
        fn prefetch(self, address: *const i8) -> () { _mm_prefetch::<_MM_HINT_T1>(address) }
        fn nibbles(self, bytes: Pair) -> [Pair; 2] {
            let (mask, [left, right]) = (_mm256_set1_epi8(0xF), bytes);
            let high = [_mm256_srli_epi16::<4>(left), _mm256_srli_epi16::<4>(right)];
            [
                [_mm256_and_si256(left, mask), _mm256_and_si256(right, mask)],
                [_mm256_and_si256(high[0], mask), _mm256_and_si256(high[1], mask)],
            ]
        }
        fn dot_nibbles(self, sums: Pair, nibbles: Pair, signed: Pair) -> Pair {
            // Sixteen products of a nibble and a byte fit 16 bits.
            [
                pinned(_mm256_add_epi16(sums[0], _mm256_maddubs_epi16(nibbles[0], signed[0]))),
                pinned(_mm256_add_epi16(sums[1], _mm256_maddubs_epi16(nibbles[1], signed[1]))),
            ]
        }
        fn settle(self, sums: Pair) -> Pair {
            [_mm256_madd_epi16(sums[0], _mm256_set1_epi16(1)), _mm256_madd_epi16(sums[1], _mm256_set1_epi16(1))]
        }
        fn add(self, left: Pair, right: Pair) -> Pair {
            [pinned(_mm256_add_epi32(left[0], right[0])), pinned(_mm256_add_epi32(left[1], right[1]))]
        }
        fn floats(self, lanes: Pair) -> Floats { cast([_mm256_cvtepi32_ps(lanes[0]), _mm256_cvtepi32_ps(lanes[1])]) }
        fn weigh(self, totals: &mut Floats, sums: Pair, excesses: [(&Floats, f32); 2], scales: &Floats) -> () {
            let [mut all, scales]: [[__m256; 2]; 2] = cast([*totals, *scales]);
            for half in 0..2 {
                let mut sums = _mm256_cvtepi32_ps(sums[half]);
                for (each, times) in excesses {
                    // This product is exact, so fusing it changes no bit.
                    sums = _mm256_fnmadd_ps(cast::<_, [__m256; 2]>(*each)[half], _mm256_set1_ps(times), sums);
                }
                all[half] = cast(pinned(cast(_mm256_add_ps(all[half], _mm256_mul_ps(sums, scales[half])))));
            }
            *totals = cast(all);
        }
        fn nearest_steps(self, sums: &Sums, rescale: &Rescale, levels: Levels) -> Pair {
            let (mut steps, [scales, offsets]): (Pair, [[__m256; 2]; 2]) = (cast(*sums), cast(*rescale));
            for half in 0..2 {
                let floats = _mm256_add_ps(_mm256_mul_ps(_mm256_cvtepi32_ps(steps[half]), scales[half]), offsets[half]);
                // NaN stays, and becomes the lowest integer.
                steps[half] = _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(levels.high), floats));
            }
            steps
        }
        fn fraction_steps(self, sums: &Sums, fractions: &Fractions, is_signed: bool) -> Pair {
            let [mut steps, mantissas, shifts]: [Pair; 3] = cast([*sums, fractions.mantissas, fractions.shifts]);
            for half in 0..2 {
                let (sums, mantissas) = (steps[half], mantissas[half]);
                let shifts = _mm256_min_epu32(_mm256_xor_si256(shifts[half], _mm256_set1_epi32(-1)), _mm256_set1_epi32(30));
                let even = self.nudged([sums, mantissas, shifts], is_signed);
                let odd = self.nudged([self.odd(sums), self.odd(mantissas), self.odd(shifts)], is_signed);
                steps[half] = _mm256_srav_epi32(_mm256_blend_epi32::<0xAA>(self.odd(even), odd), shifts);
            }
            steps
        }
        fn levels(self, steps: [Pair; 4], levels: (i8, [i8; 2])) -> [[i8; PANEL]; 4] {
            cast([self.two_levels([steps[0], steps[1]], levels), self.two_levels([steps[2], steps[3]], levels)])
        }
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
}
