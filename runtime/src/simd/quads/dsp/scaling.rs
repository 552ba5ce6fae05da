//! From sums to levels.

use core::arch::asm;

#[cfg(target_abi = "eabihf")]
use super::super::Rescale;
#[cfg(not(target_abi = "eabihf"))]
pub(crate) use super::super::plain::requantize;
use super::super::{Addition, Fractions, HEADROOM, Rounding, Tile};
use crate::fixed::Fraction;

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

/// `$finish` takes the bytes in `r0` from counting from the lowest level to their own values. With the
/// position of the sign, a tie below zero is rounded down.
macro_rules! scale_tile {
    ($tile:ident, $table:ident, $rounding:ident, [$($finish:literal),*] $(, $sign:literal)?) => {
        asm!(
            // On the stack: the caps, the pixels, the bytes of sums and of outputs between two, those of
            // a pixel's outputs, and the table.
            "push {{r6, r7}}",
            "push {{r0, r1, r2, r3, r4, r5, r10}}",
            "2:",
            "add lr, r11, r5",
            "3:",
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
            $($finish,)*
            "str r0, [r11], #4",
            "cmp r11, lr",
            "bne 3b",
            "ldm sp, {{r0, r1, r2, r3, r4, r5, r10}}",
            "add r9, r3",
            "add r11, r4",
            "subs r2, #1",
            "str r2, [sp, #8]",
            "bne 2b",
            "add sp, #28",
            "pop {{r6, r7}}",
            in("r0") $rounding.caps[0],
            in("r1") $rounding.caps[1],
            inout("r2") $tile.pixels => _,
            in("r3") $tile.sums.1.wrapping_sub($tile.groups).wrapping_mul(16),
            in("r4") $tile.out.1.wrapping_sub($tile.groups).wrapping_mul(4),
            in("r5") 4 * $tile.groups,
            inout("r9") $tile.sums.0.as_ptr() => _,
            in("r10") $table.as_ptr(),
            inout("r11") $tile.out.0.as_mut_ptr() => _,
            // In halves of a step, and with the half that rounds.
            in("r12") 2 * $rounding.lift + 1,
            out("r8") _, out("lr") _,
        )
    };
}

#[inline(always)]
pub(crate) fn requantize_fixed(tile: Tile<'_>, table: &[Fractions], rounding: &Rounding) {
    tile.expect_fit(table.len());
    // SAFETY: the tile fits its sums, its outputs and the table.
    unsafe {
        // After a ReLU that has all the levels, it does not matter how steps below zero are rounded.
        match (rounding.lift, rounding.caps[0]) {
            (0, 0) => scale_tile!(tile, table, rounding, ["eor r0, #0x80808080"]),
            _ => scale_tile!(
                tile,
                table,
                rounding,
                ["ldrd r4, r5, [sp]", "uqadd8 r0, r0, r4", "uadd8 r0, r0, r5"],
                31
            ),
        }
    }
}

/// A [`Fraction`] of a value, but for the last bit of its shift.
#[inline(always)]
fn twice(fraction: Fraction, mut value: i32) -> i32 {
    // SAFETY: it only computes.
    unsafe {
        asm!(
            "smmlar {0}, {0}, {1}, {0}",
            "add {0}, {0}, {0}, asr #31",
            "asr {0}, {2}",
            inout(reg) value,
            in(reg) fraction.mantissa,
            in(reg) u32::from(fraction.shift),
            options(pure, nomem, nostack),
        );
    }
    value
}

#[inline(never)]
pub(crate) fn add(values: &mut [i8], others: &[i8], addition: &Addition, rounding: &Rounding) {
    let (Addition { zero_points, fractions }, rounding) = (*addition, *rounding);
    let of = |nth: usize, value: i32| twice(fractions[nth], value).wrapping_add(1) >> 1;
    for (value, &other) in values.iter_mut().zip(others) {
        let term =
            |nth: usize, level: i8| of(nth, (i32::from(level) - zero_points[nth]) << HEADROOM);
        *value = rounding.level(of(2, term(0, *value).wrapping_add(term(1, other))));
    }
}
