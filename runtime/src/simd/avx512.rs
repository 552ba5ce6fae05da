//! Sixteen lanes, with AVX-512 F, DQ, BW and VL.

use core::arch::x86_64::*;

use super::Field;
use super::level::{Kernel, Plain};
use super::vector::{Indices, Simd, Vector, index_limit};

#[derive(Clone, Copy)]
pub(super) struct Avx512(());

#[derive(Clone, Copy)]
pub(super) struct F32x16(__m512);

#[inline(never)]
#[target_feature(enable = "avx2,fma,bmi2,avx512f,avx512dq,avx512bw,avx512vl")]
pub(super) fn run<K: Kernel>(kernel: K) -> K::Output {
    kernel.run(Avx512(()))
}

impl Avx512 {
    #[inline(always)]
    fn first_lanes(self, count: usize) -> __mmask16 {
        ((1u32 << count.min(16)) - 1) as __mmask16
    }

    #[inline(always)]
    fn load_indices(self, indices: &Indices) -> __m512i {
        // SAFETY: the CPU has AVX-512, and there are sixteen indices.
        unsafe { _mm512_loadu_si512(indices.as_ptr().cast()) }
    }
}

impl Simd for Avx512 {
    type F32 = F32x16;
    type Wide = Self;
    const LANES: usize = 16;
    const REGISTERS: usize = 32;

    #[inline(always)]
    fn wide(self) -> Self {
        self
    }

    #[inline(always)]
    fn apart(self, body: impl FnOnce()) {
        // SAFETY: `self` exists only if the CPU has these instructions.
        unsafe { run(Plain(body)) }
    }

    intrinsics! {
        fn splat(self, value: f32) -> F32x16 { F32x16(_mm512_set1_ps(value)) }
        fn prefetch(self, address: *const f32) -> () { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
        fn unpack(self, words: &[u32], field: Field) -> F32x16 {
            let words: __m512i = bytemuck::cast(words.as_chunks::<16>().0[0]);
            F32x16(match field {
                Field::F32 => _mm512_castsi512_ps(words),
                Field::BF16 { is_high: false } => _mm512_castsi512_ps(_mm512_slli_epi32::<16>(words)),
                Field::BF16 { .. } => _mm512_castsi512_ps(_mm512_and_si512(words, _mm512_set1_epi32(!0xFFFF))),
                Field::F16 { is_high } => {
                    _mm512_cvtph_ps(_mm512_cvtepi32_epi16(if is_high { _mm512_srli_epi32::<16>(words) } else { words }))
                }
                Field::Int { bits, start } => {
                    let signed = _mm512_xor_si512(words, _mm512_set1_epi32(Field::signs(bits).cast_signed()));
                    let raised = _mm512_sllv_epi32(signed, _mm512_set1_epi32((32 - bits - start).cast_signed()));
                    _mm512_cvtepi32_ps(_mm512_srav_epi32(raised, _mm512_set1_epi32((32 - bits).cast_signed())))
                }
            })
        }
        fn in_range(self, indices: &Indices, len: usize) -> __mmask16 {
            let limit = _mm512_set1_epi32(index_limit(len) as i32);
            _mm512_cmplt_epu32_mask(self.load_indices(indices), limit)
        }
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> F32x16 {
        // SAFETY: the CPU has AVX-512, and the slice has sixteen values.
        F32x16(unsafe { _mm512_loadu_ps(values[..16].as_ptr()) })
    }

    #[inline(always)]
    fn store(self, vector: F32x16, values: &mut [f32]) {
        // SAFETY: the CPU has AVX-512, and the slice has sixteen values.
        unsafe { _mm512_storeu_ps(values[..16].as_mut_ptr(), vector.0) }
    }

    #[inline(always)]
    fn load_partial(self, values: &[f32]) -> F32x16 {
        // SAFETY: the CPU has AVX-512, and lanes past the slice's end are masked.
        F32x16(unsafe { _mm512_maskz_loadu_ps(self.first_lanes(values.len()), values.as_ptr()) })
    }

    #[inline(always)]
    fn store_partial(self, vector: F32x16, values: &mut [f32]) {
        let mask = self.first_lanes(values.len());
        // SAFETY: the CPU has AVX-512, and lanes past the slice's end are masked.
        unsafe { _mm512_mask_storeu_ps(values.as_mut_ptr(), mask, vector.0) }
    }

    #[inline(always)]
    fn gather(self, values: &[f32], indices: &Indices) -> F32x16 {
        let (mask, indices) = (self.in_range(indices, values.len()), self.load_indices(indices));
        let zero = self.zero().0;
        // SAFETY: the CPU has AVX-512, and lanes outside the slice are masked.
        F32x16(unsafe { _mm512_mask_i32gather_ps::<4>(zero, mask, indices, values.as_ptr()) })
    }
}

arithmetic!(F32x16:
    Add::add = _mm512_add_ps, Sub::sub = _mm512_sub_ps,
    Mul::mul = _mm512_mul_ps, Div::div = _mm512_div_ps
);

impl Vector for F32x16 {
    type Mask = __mmask16;

    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self {
            Self(_mm512_fmadd_ps(self.0, factor.0, addend.0))
        }
        fn at_least(self, floor: Self) -> Self { Self(_mm512_max_ps(floor.0, self.0)) }
        fn at_most(self, ceiling: Self) -> Self { Self(_mm512_min_ps(ceiling.0, self.0)) }
        fn abs(self) -> Self { Self(_mm512_abs_ps(self.0)) }
        fn copysign(self, sign: Self) -> Self {
            Self(_mm512_or_ps(self.abs().0, _mm512_and_ps(_mm512_set1_ps(-0.0), sign.0)))
        }
        fn scale(self, exponent: Self) -> Self { Self(_mm512_scalef_ps(self.0, exponent.0)) }
        fn less_than(self, other: Self) -> __mmask16 {
            _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0)
        }
        fn is_nan(self) -> __mmask16 { _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(self.0, self.0) }
        fn select(self, mask: __mmask16, other: Self) -> Self {
            Self(_mm512_mask_blend_ps(mask, other.0, self.0))
        }
        fn interleave(self, other: Self) -> [Self; 2] {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            [
                Self(_mm512_permutex2var_ps(self.0, low, other.0)),
                Self(_mm512_permutex2var_ps(self.0, high, other.0)),
            ]
        }
        fn sum(self) -> f32 { _mm512_reduce_add_ps(self.0) }
        fn greatest(self) -> f32 { _mm512_reduce_max_ps(self.0) }
    }
}
