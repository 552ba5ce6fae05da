//! Two registers of eight lanes, with AVX2.
//!
//! Bytes are widened to 16 bits for `pmaddwd`. `pmaddubsw` would take half the steps, but its sum
//! of two products saturates, so it serves only for nibbles.

use core::arch::x86_64::*;

use bytemuck::cast;

use super::{FixedRescale, Floats, IntegerKernel, Integers, Levels, PANEL, Rescale};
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
        fn steps(self, sums: __m256i, scales: __m256, offsets: __m256, levels: Levels) -> __m256i {
            let steps = _mm256_add_ps(_mm256_mul_ps(_mm256_cvtepi32_ps(sums), scales), offsets);
            let steps = _mm256_max_ps(steps, _mm256_set1_ps(levels.low));
            _mm256_cvtps_epi32(_mm256_min_ps(steps, _mm256_set1_ps(levels.high)))
        }
        fn multiplied(self, values: __m256i, mantissas: __m256i, shifts: __m256i) -> __m256i {
            let (zero, most, all) = (_mm256_setzero_si256(), _mm256_set1_epi32(31), _mm256_set1_epi32(-1));
            let up = _mm256_min_epi32(_mm256_max_epi32(shifts, zero), most);
            let down = _mm256_min_epi32(_mm256_sub_epi32(zero, _mm256_min_epi32(shifts, zero)), most);
            let (values, half) = (_mm256_sllv_epi32(values, up), _mm256_set1_epi64x(1 << 30));
            let even = _mm256_add_epi64(_mm256_mul_epi32(values, mantissas), half);
            let odd = _mm256_mul_epi32(_mm256_shuffle_epi32::<0xF5>(values), _mm256_shuffle_epi32::<0xF5>(mantissas));
            let odd = _mm256_add_epi64(odd, half);
            let high = _mm256_blend_epi32::<0xAA>(_mm256_srli_epi64::<31>(even), _mm256_add_epi64(odd, odd));
            // A tie goes away from zero.
            let mask = _mm256_xor_si256(_mm256_sllv_epi32(all, down), all);
            let rest = _mm256_add_epi32(_mm256_and_si256(high, mask), _mm256_cmpgt_epi32(zero, high));
            _mm256_sub_epi32(_mm256_srav_epi32(high, down), _mm256_cmpgt_epi32(rest, _mm256_srli_epi32::<1>(mask)))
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
        fn fixed_levels(self, sums: &[i32; PANEL], rescale: &FixedRescale, levels: (i8, [i8; 2])) -> [i8; PANEL] {
            let (mut steps, [biases, mantissas, shifts]): (Pair, [Pair; 3]) = (cast(*sums), cast(*rescale));
            for half in 0..2 {
                let product = self.multiplied(_mm256_add_epi32(steps[half], biases[half]), mantissas[half], shifts[half]);
                steps[half] = _mm256_add_epi32(product, _mm256_set1_epi32(levels.0.into()));
            }
            let bytes = _mm_max_epi8(cast(self.narrow(steps, 0)), _mm_set1_epi8(levels.1[0]));
            cast(_mm_min_epi8(bytes, _mm_set1_epi8(levels.1[1])))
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
