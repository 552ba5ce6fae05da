//! From sums to levels.

use core::arch::asm;

#[cfg(target_abi = "eabihf")]
use super::super::Rescale;
#[cfg(not(target_abi = "eabihf"))]
pub(crate) use super::super::plain::requantize;
use super::super::{Fractions, Rounding, Tile};

/// The scales and offsets must be finite: this takes NaN for zero steps.
#[cfg(target_abi = "eabihf")]
#[inline(always)]
pub(crate) fn requantize(tile: Tile<'_>, rescale: &[Rescale], rounding: &Rounding) {
    // SAFETY: it reads one of `sums` and of `rescale` for each of `out`, of which there is one at least.
    tile.for_each_pixel(rescale.len(), |sums, out| unsafe {
        asm!(
            "2:",
            "ldm {sums}!, {{r0, r1}}",
            "ldm {rescale}!, {{r2, r3}}",
            "add r0, r2",
            "add r1, r3",
            "vmov s0, s1, r0, r1",
            "ldm {sums}!, {{r0, r1}}",
            "ldm {rescale}!, {{r2, r3}}",
            "add r0, r2",
            "add r1, r3",
            "vmov s2, s3, r0, r1",
            "vldmia {rescale}!, {{s4-s11}}",
            "vcvt.f32.s32 s0, s0",
            "vcvt.f32.s32 s1, s1",
            "vcvt.f32.s32 s2, s2",
            "vcvt.f32.s32 s3, s3",
            // This rounds the product before it adds, which `vfma` does not.
            "vmla.f32 s8, s0, s4",
            "vmla.f32 s9, s1, s5",
            "vmla.f32 s10, s2, s6",
            "vmla.f32 s11, s3, s7",
            "vcvtr.s32.f32 s0, s8",
            "vcvtr.s32.f32 s1, s9",
            "vcvtr.s32.f32 s2, s10",
            "vcvtr.s32.f32 s3, s11",
            // Each becomes a byte that counts from the lowest level.
            "vmov r0, r1, s0, s1",
            "qadd r0, r0, {lift}",
            "qadd r1, r1, {lift}",
            "usat r0, #8, r0",
            "usat r1, #8, r1",
            "orr r0, r0, r1, lsl #8",
            "vmov r1, r2, s2, s3",
            "qadd r1, r1, {lift}",
            "qadd r2, r2, {lift}",
            "usat r1, #8, r1",
            "usat r2, #8, r2",
            "orr r0, r0, r1, lsl #16",
            "orr r0, r0, r2, lsl #24",
            // The highest level goes to 255, where the sum saturates, and then to where it belongs.
            "uqadd8 r0, r0, {headroom}",
            "uadd8 r0, r0, {past_max}",
            "str r0, [{out}], #4",
            "subs {groups}, #1",
            "bne 2b",
            sums = inout(reg) sums.as_ptr() => _,
            rescale = inout(reg) rescale.as_ptr() => _,
            out = inout(reg) out.as_mut_ptr() => _,
            groups = inout(reg) out.len() => _,
            lift = in(reg) rounding.lift,
            headroom = in(reg) rounding.caps[0],
            past_max = in(reg) rounding.caps[1],
            out("r0") _, out("r1") _, out("r2") _, out("r3") _,
            out("d0") _, out("d1") _, out("d2") _, out("d3") _, out("d4") _, out("d5") _,
            options(nostack),
        );
    });
}

/// Turns a sum into a byte that counts from the lowest level. The shift is the low byte of `r8`.
#[rustfmt::skip]
macro_rules! scale {
    ($sum:literal, $mantissa:literal $(, $sign:literal)?) => {
        concat!(
            "smmlar ", $sum, ", ", $sum, ", ", $mantissa, ", ", $sum, "\n",
            $("add ", $sum, ", ", $sum, ", ", $sum, ", asr #", $sign, "\n",)?
            "asr ", $sum, ", r8\n",
            "qadd ", $sum, ", ", $sum, ", r12\n",
            "usat ", $sum, ", #8, ", $sum, ", asr #1",
        )
    };
}

/// With the position of the sign, a tie below zero is rounded down.
macro_rules! scale_pixel {
    ($sums:ident, $table:ident, $rounding:ident, $out:ident $(, $sign:literal)?) => {
        asm!(
            "push {{r0, r1, r6, r7}}",
            "2:",
            "ldm r9!, {{r0, r1, r2, r3}}",
            "ldm r10!, {{r4, r5, r6, r7}}",
            "add r0, r4",
            "add r1, r5",
            "add r2, r6",
            "add r3, r7",
            "ldm r10!, {{r4, r5, r6, r7, r8}}",
            scale!("r0", "r4" $(, $sign)?),
            "lsr r8, #8",
            scale!("r1", "r5" $(, $sign)?),
            "lsr r8, #8",
            scale!("r2", "r6" $(, $sign)?),
            "lsr r8, #8",
            scale!("r3", "r7" $(, $sign)?),
            "orr r0, r0, r1, lsl #8",
            "orr r0, r0, r2, lsl #16",
            "orr r0, r0, r3, lsl #24",
            "ldrd r4, r5, [sp]",
            "uqadd8 r0, r0, r4",
            "uadd8 r0, r0, r5",
            "str r0, [r11], #4",
            "cmp r11, lr",
            "bne 2b",
            "pop {{r0, r1, r6, r7}}",
            in("r0") $rounding.caps[0],
            in("r1") $rounding.caps[1],
            inout("r9") $sums.as_ptr() => _,
            inout("r10") $table.as_ptr() => _,
            inout("r11") $out.as_mut_ptr() => _,
            in("lr") $out.as_mut_ptr_range().end,
            // In halves of a step, and with the half that rounds.
            in("r12") 2 * $rounding.lift + 1,
            out("r2") _, out("r3") _, out("r4") _, out("r5") _, out("r8") _,
        )
    };
}

#[inline(always)]
pub(crate) fn requantize_fixed(tile: Tile<'_>, table: &[Fractions], rounding: &Rounding) {
    // SAFETY: it reads one of `sums` and of `table` for each of `out`, of which there is one at least.
    tile.for_each_pixel(table.len(), |sums, out| unsafe {
        // After a ReLU, it does not matter how steps below zero are rounded.
        match rounding.lift {
            ..=0 => scale_pixel!(sums, table, rounding, out),
            _ => scale_pixel!(sums, table, rounding, out, 31),
        }
    });
}
