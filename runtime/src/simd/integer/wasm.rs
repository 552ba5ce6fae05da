//! Four registers of four lanes, with the SIMD of WebAssembly, whose dot product takes pairs of 16 bits.

use core::arch::wasm32::*;
use core::array::from_fn;

use bytemuck::cast;

use super::{Integers, Levels, PANEL, Rescale};

#[derive(Clone, Copy)]
pub(super) struct Simd128;

type Four = [v128; 4];

impl Simd128 {
    intrinsics! {
        fn widen(self, halves: [v128; 2]) -> Four {
            let [low, high] = [i32x4_extend_low_i16x8, i32x4_extend_high_i16x8];
            [low(halves[0]), high(halves[0]), low(halves[1]), high(halves[1])]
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
        fn requantize(self, sums: Four, rescale: &Rescale, levels: Levels, out: &mut [i8]) -> () {
            let (sums, [scales, offsets]) = (self.floats(sums), rescale);
            let bytes: [i8; PANEL] = from_fn(|lane| levels.nearest(sums[lane] * scales[lane] + offsets[lane]));
            match out.first_chunk_mut() {
                Some(whole) => *whole = bytes,
                None => out.copy_from_slice(&bytes[..out.len()]),
            }
        }
    }
}
