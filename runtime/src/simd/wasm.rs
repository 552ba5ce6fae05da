//! Four lanes, with the SIMD of WebAssembly. A module that has it does not load where it is missing.

use core::arch::wasm32::*;

use super::twice::Twice;
use super::vector::{Indices, Simd, Vector, index_limit};

#[derive(Clone, Copy)]
pub(super) struct Simd128;

#[derive(Clone, Copy)]
pub(super) struct F32x4(v128);

impl Simd for Simd128 {
    type F32 = F32x4;
    type Wide = Twice<Self, 6>;
    const LANES: usize = 4;
    /// What an engine has left of x86-64's.
    const REGISTERS: usize = 13;

    #[inline(always)]
    fn wide(self) -> Self::Wide {
        Twice(self)
    }

    intrinsics! {
        fn splat(self, value: f32) -> F32x4 { F32x4(f32x4_splat(value)) }
        fn in_range(self, indices: &Indices, len: usize) -> v128 {
            u32x4_lt(u32x4(indices[0], indices[1], indices[2], indices[3]), u32x4_splat(index_limit(len)))
        }
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> F32x4 {
        // SAFETY: the slice has four values, and the load needs no alignment.
        F32x4(unsafe { v128_load(values[..4].as_ptr().cast()) })
    }

    #[inline(always)]
    fn store(self, vector: F32x4, values: &mut [f32]) {
        // SAFETY: as above.
        unsafe { v128_store(values[..4].as_mut_ptr().cast(), vector.0) }
    }
}

arithmetic!(F32x4:
    Add::add = f32x4_add, Sub::sub = f32x4_sub, Mul::mul = f32x4_mul, Div::div = f32x4_div
);

impl Vector for F32x4 {
    type Mask = v128;

    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self { self * factor + addend }
        fn at_least(self, floor: Self) -> Self { Self(f32x4_pmax(self.0, floor.0)) }
        fn at_most(self, ceiling: Self) -> Self { Self(f32x4_pmin(self.0, ceiling.0)) }
        fn abs(self) -> Self { Self(f32x4_abs(self.0)) }
        fn copysign(self, sign: Self) -> Self { sign.select(u32x4_splat(1 << 31), self) }
        fn scale(self, exponent: Self) -> Self {
            // In two halves, so that each is a normal float.
            let biased = i32x4_add(i32x4_trunc_sat_f32x4(exponent.0), i32x4_splat(254));
            let half = i32x4_shr(biased, 1);
            self * Self(i32x4_shl(half, 23)) * Self(i32x4_shl(i32x4_sub(biased, half), 23))
        }
        fn less_than(self, other: Self) -> v128 { f32x4_lt(self.0, other.0) }
        fn is_nan(self) -> v128 { f32x4_ne(self.0, self.0) }
        fn select(self, mask: v128, other: Self) -> Self { Self(v128_bitselect(self.0, other.0, mask)) }
        fn interleave(self, other: Self) -> [Self; 2] {
            [i32x4_shuffle::<0, 4, 1, 5>(self.0, other.0), i32x4_shuffle::<2, 6, 3, 7>(self.0, other.0)].map(Self)
        }
        fn sum(self) -> f32 {
            let [a, b, c, d]: [f32; 4] = bytemuck::cast(self.0);
            (a + b) + (c + d)
        }
        fn greatest(self) -> f32 {
            let [a, b, c, d]: [f32; 4] = bytemuck::cast(self.0);
            a.max(b).max(c.max(d))
        }
    }
}
