//! Eight lanes, with AVX2 and FMA.

use core::arch::x86_64::*;

use super::Field;
use super::level::{Kernel, Plain};
use super::twice::Twice;
use super::vector::{Indices, Simd, Vector, index_limit};

#[derive(Clone, Copy)]
pub(super) struct Avx2(());

#[derive(Clone, Copy)]
pub(super) struct F32x8(__m256);

#[inline(never)]
#[target_feature(enable = "avx2,fma,f16c")]
pub(super) fn run<K: Kernel>(kernel: K) -> K::Output {
    kernel.run(Avx2(()))
}

#[cfg(test)]
#[target_feature(enable = "avx2,fma,f16c")]
pub(super) fn run_doubled<K: Kernel>(kernel: K) -> K::Output {
    kernel.run(Twice::<_, 32>(Avx2(())))
}

/// See [`Simd::pinned`].
#[inline]
#[target_feature(enable = "avx")]
pub(super) fn pinned(mut vector: __m256i) -> __m256i {
    // SAFETY: it is no instruction.
    unsafe {
        core::arch::asm!("/* {0} */", inout(ymm_reg) vector, options(nomem, nostack, preserves_flags))
    };
    vector
}

impl Avx2 {
    intrinsics! {
        fn first_lanes(self, count: usize) -> __m256i {
            let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count.min(8) as i32), lanes)
        }
    }

    #[inline(always)]
    fn load_indices(self, indices: &Indices) -> __m256i {
        // SAFETY: the CPU has AVX2, and there are more than eight indices.
        unsafe { _mm256_loadu_si256(indices.as_ptr().cast()) }
    }
}

impl Simd for Avx2 {
    type F32 = F32x8;
    type Wide = Twice<Self, 8>;
    const LANES: usize = 8;
    const REGISTERS: usize = 16;

    #[inline(always)]
    fn wide(self) -> Self::Wide {
        Twice(self)
    }

    #[inline(always)]
    fn apart(self, body: impl FnOnce()) {
        // SAFETY: `self` exists only if the CPU has these instructions.
        unsafe { run(Plain(body)) }
    }

    intrinsics! {
        fn splat(self, value: f32) -> F32x8 { F32x8(_mm256_set1_ps(value)) }
        fn prefetch(self, address: *const f32) -> () { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
        fn unpack(self, words: &[u32], field: Field) -> F32x8 {
            let words: __m256i = bytemuck::cast(words.as_chunks::<8>().0[0]);
            F32x8(match field {
                Field::F32 => _mm256_castsi256_ps(words),
                Field::BF16 { is_high: false } => _mm256_castsi256_ps(_mm256_slli_epi32::<16>(words)),
                Field::BF16 { .. } => _mm256_castsi256_ps(_mm256_and_si256(words, _mm256_set1_epi32(!0xFFFF))),
                Field::F16 { is_high } => {
                    let order = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
                    let sorted = _mm256_shuffle_epi8(words, _mm256_broadcastsi128_si256(order));
                    let sorted = _mm256_permute4x64_epi64::<0b11_01_10_00>(sorted);
                    _mm256_cvtph_ps(if is_high { _mm256_extracti128_si256::<1>(sorted) } else { _mm256_castsi256_si128(sorted) })
                }
                Field::Int { bits, start } => {
                    let signed = _mm256_xor_si256(words, _mm256_set1_epi32(Field::signs(bits).cast_signed()));
                    let raised = _mm256_sllv_epi32(signed, _mm256_set1_epi32((32 - bits - start).cast_signed()));
                    _mm256_cvtepi32_ps(_mm256_srav_epi32(raised, _mm256_set1_epi32((32 - bits).cast_signed())))
                }
            })
        }
        fn pinned(self, vector: F32x8) -> F32x8 { F32x8(_mm256_castsi256_ps(pinned(_mm256_castps_si256(vector.0)))) }
        fn in_range(self, indices: &Indices, len: usize) -> __m256 {
            // Flipping the sign bits makes a signed comparison an unsigned one.
            let indices = _mm256_xor_si256(self.load_indices(indices), _mm256_set1_epi32(i32::MIN));
            let limit = _mm256_set1_epi32(index_limit(len) as i32 ^ i32::MIN);
            _mm256_castsi256_ps(_mm256_cmpgt_epi32(limit, indices))
        }
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> F32x8 {
        // SAFETY: the CPU has AVX2, and the slice has eight values.
        F32x8(unsafe { _mm256_loadu_ps(values[..8].as_ptr()) })
    }

    #[inline(always)]
    fn store(self, vector: F32x8, values: &mut [f32]) {
        // SAFETY: the CPU has AVX2, and the slice has eight values.
        unsafe { _mm256_storeu_ps(values[..8].as_mut_ptr(), vector.0) }
    }

    #[inline(always)]
    fn load_partial(self, values: &[f32]) -> F32x8 {
        if values.len() >= 8 {
            return self.load(values);
        }
        // SAFETY: the CPU has AVX2, and lanes past the slice's end are masked.
        F32x8(unsafe { _mm256_maskload_ps(values.as_ptr(), self.first_lanes(values.len())) })
    }

    #[inline(always)]
    fn store_partial(self, vector: F32x8, values: &mut [f32]) {
        // Masked stores are slow on AMD's processors. Storing by halves would be quicker still, but
        // makes the compiler spill the sums of every tile that might end with one.
        if values.len() >= 8 {
            return self.store(vector, values);
        }
        let mask = self.first_lanes(values.len());
        // SAFETY: the CPU has AVX2, and lanes past the slice's end are masked.
        unsafe { _mm256_maskstore_ps(values.as_mut_ptr(), mask, vector.0) }
    }

    #[inline(always)]
    fn gather(self, values: &[f32], indices: &Indices) -> F32x8 {
        let (mask, indices) = (self.in_range(indices, values.len()), self.load_indices(indices));
        // SAFETY: the CPU has AVX2, and lanes outside the slice are masked.
        F32x8(unsafe {
            _mm256_mask_i32gather_ps::<4>(self.zero().0, values.as_ptr(), indices, mask)
        })
    }
}

arithmetic!(F32x8:
    Add::add = _mm256_add_ps, Sub::sub = _mm256_sub_ps,
    Mul::mul = _mm256_mul_ps, Div::div = _mm256_div_ps
);

impl Vector for F32x8 {
    type Mask = __m256;

    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self {
            Self(_mm256_fmadd_ps(self.0, factor.0, addend.0))
        }
        fn at_least(self, floor: Self) -> Self { Self(_mm256_max_ps(floor.0, self.0)) }
        fn at_most(self, ceiling: Self) -> Self { Self(_mm256_min_ps(ceiling.0, self.0)) }
        fn abs(self) -> Self { Self(_mm256_andnot_ps(_mm256_set1_ps(-0.0), self.0)) }
        fn copysign(self, sign: Self) -> Self {
            Self(_mm256_or_ps(self.abs().0, _mm256_and_ps(_mm256_set1_ps(-0.0), sign.0)))
        }
        fn scale(self, exponent: Self) -> Self {
            // In two halves, so that each is a normal float.
            let biased = _mm256_add_epi32(_mm256_cvtps_epi32(exponent.0), _mm256_set1_epi32(254));
            let half = _mm256_srai_epi32::<1>(biased);
            let rest = _mm256_sub_epi32(biased, half);
            self * Self(_mm256_castsi256_ps(_mm256_slli_epi32::<23>(half)))
                * Self(_mm256_castsi256_ps(_mm256_slli_epi32::<23>(rest)))
        }
        fn less_than(self, other: Self) -> __m256 { _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0) }
        fn is_nan(self) -> __m256 { _mm256_cmp_ps::<_CMP_UNORD_Q>(self.0, self.0) }
        fn select(self, mask: __m256, other: Self) -> Self {
            Self(_mm256_blendv_ps(other.0, self.0, mask))
        }
        fn interleave(self, other: Self) -> [Self; 2] {
            let low = _mm256_unpacklo_ps(self.0, other.0);
            let high = _mm256_unpackhi_ps(self.0, other.0);
            [
                Self(_mm256_permute2f128_ps::<0x20>(low, high)),
                Self(_mm256_permute2f128_ps::<0x31>(low, high)),
            ]
        }
        fn sum(self) -> f32 {
            let four = _mm_add_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        }
        fn greatest(self) -> f32 {
            let four = _mm_max_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)))
        }
    }
}
