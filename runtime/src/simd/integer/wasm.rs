//! Four registers of four lanes, with the SIMD of WebAssembly, whose dot product takes pairs of 16 bits.

use core::arch::wasm32::*;
use core::array::from_fn;

use bytemuck::cast;

use super::{Fractions, Integers, PANEL, Sums};

#[derive(Clone, Copy)]
pub(super) struct Simd128;

type Four = [v128; 4];

impl Simd128 {
    intrinsics! {
        fn widen(self, halves: [v128; 2]) -> Four {
            let [low, high] = [i32x4_extend_low_i16x8, i32x4_extend_high_i16x8];
            [low(halves[0]), high(halves[0]), low(halves[1]), high(halves[1])]
        }
        fn narrow(self, steps: Four, levels: (i8, [i8; 2])) -> [i8; PANEL] {
            let (zero_point, [min, max]) = (i16x8_splat(levels.0.into()), levels.1);
            let low = i16x8_add_sat(i16x8_narrow_i32x4(steps[0], steps[1]), zero_point);
            let high = i16x8_add_sat(i16x8_narrow_i32x4(steps[2], steps[3]), zero_point);
            cast(i8x16_min(i8x16_max(i8x16_narrow_i16x8(low, high), i8x16_splat(min)), i8x16_splat(max)))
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
        fn dot(self, sums: Four, unsigned: Four, signed: Four) -> Four {
            from_fn(|i| i32x4_add(sums[i], self.quarter_dot(unsigned[i], signed[i])))
        }
        fn mul_add(self, sums: Four, unsigned: Four, signed: Four) -> Four {
            // The high half of each unsigned lane is zero.
            from_fn(|i| i32x4_add(sums[i], i32x4_dot_i16x8(unsigned[i], signed[i])))
        }
        fn fraction_steps(self, sums: &Sums, fractions: &Fractions, is_signed: bool) -> Four {
            // No shift takes a count for each lane.
            cast(from_fn::<_, PANEL, _>(|lane| {
                let bits = (!fractions.shifts[lane]).cast_unsigned().min(30);
                let nudge = (1 << 31 << bits | 1 << 30) - (i64::from(is_signed && sums[lane] < 0) << 31);
                ((i64::from(sums[lane]) * i64::from(fractions.mantissas[lane]) + nudge) >> 32) as i32 >> bits
            }))
        }
        fn levels(self, steps: [Four; 4], levels: (i8, [i8; 2])) -> [[i8; PANEL]; 4] {
            let [a, b, c, d] = steps;
            [self.narrow(a, levels), self.narrow(b, levels), self.narrow(c, levels), self.narrow(d, levels)]
        }
    }
}
