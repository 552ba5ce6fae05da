//! Four registers of four lanes, with NEON and, where the CPU has them, its dot products.
//!
//! Without those, the product of an unsigned byte and a signed one fits 16 bits, and is widened as it
//! is added.

use core::arch::aarch64::*;

use bytemuck::cast;

use super::{Fractions, IntegerKernel, Integers, PANEL, Sums};

#[derive(Clone, Copy)]
struct Neon<const HAS_DOT: bool>;

type Four = [int32x4_t; 4];

pub(super) fn run(kernel: impl IntegerKernel) {
    #[target_feature(enable = "dotprod")]
    fn with_dot(kernel: impl IntegerKernel) {
        kernel.run(Neon::<true>);
    }

    #[cfg(feature = "std")]
    let has_dot = std::arch::is_aarch64_feature_detected!("dotprod");
    #[cfg(not(feature = "std"))]
    let has_dot = cfg!(target_feature = "dotprod");
    // SAFETY: the CPU has them.
    if has_dot { unsafe { with_dot(kernel) } } else { kernel.run(Neon::<false>) }
}

/// Adds to each sum the four products of its lane's signed bytes. Rust has no stable intrinsic for it.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: int32x4_t, left: int32x4_t, right: int32x4_t) -> int32x4_t {
    // SAFETY: it touches only these registers.
    unsafe {
        core::arch::asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
            inout(vreg) sums, in(vreg) left, in(vreg) right,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

impl<const HAS_DOT: bool> Neon<HAS_DOT> {
    intrinsics! {
        fn widen(self, low: int16x8_t, high: int16x8_t) -> Four {
            let first = |words| vmovl_s16(vget_low_s16(words));
            [first(low), vmovl_high_s16(low), first(high), vmovl_high_s16(high)]
        }
        fn quarter_dot(self, sums: int32x4_t, unsigned: uint8x16_t, signed: int8x16_t) -> int32x4_t {
            if HAS_DOT {
                // With its top bit flipped, a byte is 128 less.
                let (top, signed) = (vdupq_n_u8(0x80), cast(signed));
                let lack = sdot(vdupq_n_s32(0), cast(top), signed);
                return vsubq_s32(sdot(sums, cast(veorq_u8(unsigned, top)), signed), lack);
            }
            let low = vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(unsigned)));
            let high = vreinterpretq_s16_u16(vmovl_high_u8(unsigned));
            let low = vpaddlq_s16(vmulq_s16(low, vmovl_s8(vget_low_s8(signed))));
            let high = vpaddlq_s16(vmulq_s16(high, vmovl_high_s8(signed)));
            vaddq_s32(sums, vpaddq_s32(low, high))
        }
        fn narrow(self, steps: Four, levels: (i8, [i8; 2])) -> [i8; PANEL] {
            let (zero_point, [min, max]) = (vdupq_n_s16(levels.0.into()), levels.1);
            let low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(steps[0]), steps[1]), zero_point);
            let high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(steps[2]), steps[3]), zero_point);
            cast(vminq_s8(vmaxq_s8(vqmovn_high_s16(vqmovn_s16(low), high), vdupq_n_s8(min)), vdupq_n_s8(max)))
        }
    }
}

impl<const HAS_DOT: bool> Integers for Neon<HAS_DOT> {
    type Lanes = Four;
    const REGISTERS: usize = 8;

    intrinsics! {
        fn splat(self, value: i32) -> Four { [vdupq_n_s32(value); 4] }
        fn widen_signed(self, bytes: &[i8; PANEL]) -> Four {
            self.widen(vmovl_s8(vget_low_s8(cast(*bytes))), vmovl_high_s8(cast(*bytes)))
        }
        fn widen_unsigned(self, bytes: &[u8; PANEL]) -> Four {
            self.widen(cast(vmovl_u8(vget_low_u8(cast(*bytes)))), cast(vmovl_high_u8(cast(*bytes))))
        }
        fn dot_nibbles(self, sums: Four, nibbles: Four, signed: Four) -> Four {
            if !HAS_DOT {
                return self.dot(sums, nibbles, signed);
            }
            let mut sums = sums;
            for quarter in 0..4 {
                sums[quarter] = sdot(sums[quarter], nibbles[quarter], signed[quarter]);
            }
            sums
        }
        fn mul_add(self, sums: Four, unsigned: Four, signed: Four) -> Four {
            core::array::from_fn(|i| vmlaq_s32(sums[i], unsigned[i], signed[i]))
        }
        fn fraction_steps(self, sums: &Sums, fractions: &Fractions, is_signed: bool) -> Four {
            let [mut steps, mantissas, shifts]: [Four; 3] = cast([*sums, fractions.mantissas, fractions.shifts]);
            for quarter in 0..4 {
                // NEON has an instruction for each rounding. The second takes a tie upward.
                let product = vqrdmulhq_s32(steps[quarter], mantissas[quarter]);
                let product = if is_signed { vsraq_n_s32::<31>(product, product) } else { product };
                steps[quarter] = vrshlq_s32(product, vmaxq_s32(shifts[quarter], vdupq_n_s32(-31)));
            }
            steps
        }
        fn levels(self, steps: [Four; 4], levels: (i8, [i8; 2])) -> [[i8; PANEL]; 4] {
            let [a, b, c, d] = steps;
            [self.narrow(a, levels), self.narrow(b, levels), self.narrow(c, levels), self.narrow(d, levels)]
        }
    }

    #[inline(always)]
    fn load(self, bytes: &[i8; 4 * PANEL]) -> Four {
        cast(*bytes)
    }

    #[inline(always)]
    fn dot(self, sums: Four, unsigned: Four, signed: Four) -> Four {
        let mut sums = sums;
        for i in 0..4 {
            sums[i] = self.quarter_dot(sums[i], cast(unsigned[i]), cast(signed[i]));
        }
        sums
    }
}
