//! Four lanes, with the NEON of AArch64. Built only for targets that always have it.

use core::arch::aarch64::*;

use super::twice::Twice;
use super::vector::{Indices, Simd, Vector, index_limit};

#[derive(Clone, Copy)]
pub(super) struct Neon;

#[derive(Clone, Copy)]
pub(super) struct F32x4(float32x4_t);

impl Simd for Neon {
    type F32 = F32x4;
    type Wide = Twice<Self, 16>;
    const LANES: usize = 4;
    const REGISTERS: usize = 32;

    #[inline(always)]
    fn wide(self) -> Self::Wide {
        Twice(self)
    }

    intrinsics! {
        fn splat(self, value: f32) -> F32x4 { F32x4(vdupq_n_f32(value)) }
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> F32x4 {
        // SAFETY: the target has NEON, and the slice has four values.
        F32x4(unsafe { vld1q_f32(values[..4].as_ptr()) })
    }

    #[inline(always)]
    fn store(self, vector: F32x4, values: &mut [f32]) {
        // SAFETY: the target has NEON, and the slice has four values.
        unsafe { vst1q_f32(values[..4].as_mut_ptr(), vector.0) }
    }

    #[inline(always)]
    fn in_range(self, indices: &Indices, len: usize) -> uint32x4_t {
        // SAFETY: the target has NEON, and there are more than four indices.
        unsafe { vcltq_u32(vld1q_u32(indices.as_ptr()), vdupq_n_u32(index_limit(len))) }
    }
}

arithmetic!(F32x4:
    Add::add = vaddq_f32, Sub::sub = vsubq_f32, Mul::mul = vmulq_f32, Div::div = vdivq_f32
);

impl Vector for F32x4 {
    type Mask = uint32x4_t;

    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self {
            Self(vfmaq_f32(addend.0, self.0, factor.0))
        }
        fn at_least(self, floor: Self) -> Self { Self(vmaxq_f32(self.0, floor.0)) }
        fn at_most(self, ceiling: Self) -> Self { Self(vminq_f32(self.0, ceiling.0)) }
        fn abs(self) -> Self { Self(vabsq_f32(self.0)) }
        fn copysign(self, sign: Self) -> Self { sign.select(vdupq_n_u32(1 << 31), self) }
        fn scale(self, exponent: Self) -> Self {
            // In two halves, so that each is a normal float.
            let biased = vaddq_s32(vcvtq_s32_f32(exponent.0), vdupq_n_s32(254));
            let half = vshrq_n_s32::<1>(biased);
            let rest = vsubq_s32(biased, half);
            self * Self(vreinterpretq_f32_s32(vshlq_n_s32::<23>(half)))
                * Self(vreinterpretq_f32_s32(vshlq_n_s32::<23>(rest)))
        }
        fn less_than(self, other: Self) -> uint32x4_t { vcltq_f32(self.0, other.0) }
        fn is_nan(self) -> uint32x4_t { vmvnq_u32(vceqq_f32(self.0, self.0)) }
        fn select(self, mask: uint32x4_t, other: Self) -> Self {
            Self(vbslq_f32(mask, self.0, other.0))
        }
        fn interleave(self, other: Self) -> [Self; 2] {
            [Self(vzip1q_f32(self.0, other.0)), Self(vzip2q_f32(self.0, other.0))]
        }
        fn sum(self) -> f32 { vaddvq_f32(self.0) }
        fn greatest(self) -> f32 { vmaxvq_f32(self.0) }
    }
}
