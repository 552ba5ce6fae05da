//! Four registers of four lanes, with the SIMD of WebAssembly, whose dot product takes pairs of 16 bits.

use core::arch::wasm32::*;

use bytemuck::cast;

use super::{Fractions, Integers, PANEL, Sums};

#[derive(Clone, Copy)]
pub(super) struct Simd128;

type Four = [v128; 4];

/// `$body` for each register, spelled out, since a build this small inlines few closures.
#[rustfmt::skip]
macro_rules! each {
    ($i:ident => $body:expr) => {
        [{ let $i = 0; $body }, { let $i = 1; $body }, { let $i = 2; $body }, { let $i = 3; $body }]
    };
}

impl Simd128 {
    intrinsics! {
        fn widen(self, halves: [v128; 2]) -> Four {
            let [low, high] = halves;
            [i32x4_extend_low_i16x8(low), i32x4_extend_high_i16x8(low), i32x4_extend_low_i16x8(high), i32x4_extend_high_i16x8(high)]
        }
        fn narrow(self, steps: Four, levels: (i8, [i8; 2])) -> [i8; PANEL] {
            let (zero_point, [min, max]) = (i16x8_splat(levels.0.into()), levels.1);
            let low = i16x8_add_sat(i16x8_narrow_i32x4(steps[0], steps[1]), zero_point);
            let high = i16x8_add_sat(i16x8_narrow_i32x4(steps[2], steps[3]), zero_point);
            cast(i8x16_min(i8x16_max(i8x16_narrow_i16x8(low, high), i8x16_splat(min)), i8x16_splat(max)))
        }
        fn rounded_product(self, left: v128, right: v128) -> v128 {
            let low = i64x2_shl(i64x2_add(i64x2_extmul_low_i32x4(left, right), i64x2_splat(1 << 30)), 1);
            let high = i64x2_shl(i64x2_add(i64x2_extmul_high_i32x4(left, right), i64x2_splat(1 << 30)), 1);
            i32x4_shuffle::<1, 3, 5, 7>(low, high)
        }
        fn scaled(self, lanes: [v128; 3], is_signed: bool) -> v128 {
            let [sums, mantissas, shifts] = lanes;
            let product = self.rounded_product(sums, mantissas);
            let product = if is_signed { i32x4_add(product, i32x4_shr(product, 31)) } else { product };
            // No shift takes a count for each lane, so it multiplies by a power of two.
            let exponents = i32x4_add(i32x4_min(i32x4_max(shifts, i32x4_splat(-31)), i32x4_splat(-1)), i32x4_splat(127 + 31));
            self.rounded_product(product, i32x4_trunc_sat_f32x4(i32x4_shl(exponents, 23)))
        }
        fn quarter_dot(self, unsigned: v128, signed: v128) -> v128 {
            let even = i32x4_dot_i16x8(v128_and(unsigned, u16x8_splat(0xFF)), i16x8_shr(i16x8_shl(signed, 8), 8));
            i32x4_add(even, i32x4_dot_i16x8(u16x8_shr(unsigned, 8), i16x8_shr(signed, 8)))
        }
    }
}

impl Integers for Simd128 {
    type Lanes = Four;
    const REGISTERS: usize = 3;

    intrinsics! {
        fn splat(self, value: i32) -> Four { [i32x4_splat(value); 4] }
        fn load(self, bytes: &[i8; 4 * PANEL]) -> Four { cast(*bytes) }
        fn widen_signed(self, bytes: &[i8; PANEL]) -> Four {
            self.widen([i16x8_extend_low_i8x16(cast(*bytes)), i16x8_extend_high_i8x16(cast(*bytes))])
        }
        fn widen_unsigned(self, bytes: &[u8; PANEL]) -> Four {
            self.widen([u16x8_extend_low_u8x16(cast(*bytes)), u16x8_extend_high_u8x16(cast(*bytes))])
        }
        fn add(self, left: Four, right: Four) -> Four { each!(i => i32x4_add(left[i], right[i])) }
        fn dot(self, sums: Four, unsigned: Four, signed: Four) -> Four {
            each!(i => i32x4_add(sums[i], self.quarter_dot(unsigned[i], signed[i])))
        }
        fn mul_add(self, sums: Four, unsigned: Four, signed: Four) -> Four {
            // The high half of each unsigned lane is zero.
            each!(i => i32x4_add(sums[i], i32x4_dot_i16x8(unsigned[i], signed[i])))
        }
        fn fraction_steps(self, sums: &Sums, fractions: &Fractions, is_signed: bool) -> Four {
            let [sums, mantissas, shifts]: [Four; 3] = cast([*sums, fractions.mantissas, fractions.shifts]);
            each!(i => self.scaled([sums[i], mantissas[i], shifts[i]], is_signed))
        }
        fn levels(self, steps: [Four; 4], levels: (i8, [i8; 2])) -> [[i8; PANEL]; 4] {
            each!(i => self.narrow(steps[i], levels))
        }
    }
}
