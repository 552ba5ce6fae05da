//! For a Cortex-M with DSP instructions. Each function computes what its namesake in [`plain`] does.
//!
//! `sxtb16` widens two bytes of a word, `sxtab16` also adds to each, and `smlad` adds two products
//! to a sum. The longest loops need all 14 registers, so they are written out whole. Rust keeps `r6`
//! and `r7` for itself, and those loops save them on the stack.

use core::arch::asm;
use core::ops::Range;

#[cfg(target_abi = "eabihf")]
use super::Rescale;
use super::{BLOCK, Multipliers, Quad, Rounding, Staged, Sums, plain};

/// What subtracts the zero point from both halves of a word.
#[inline(always)]
fn centering(zero_point: i8) -> u32 {
    u32::from(-i16::from(zero_point) as u16) * 0x1_0001
}

#[inline(always)]
pub(crate) fn stage(
    input: &[i8],
    offsets: &[u32],
    zero_point: i8,
    staged: &mut [Staged],
    pixel: usize,
) {
    let quads = Quad::prefix(input);
    if quads.is_empty() || staged.is_empty() || staged.len() != offsets.len() {
        return plain::stage(input, offsets, zero_point, staged, pixel);
    }
    // SAFETY: it reads `offsets` and those of `quads` that there are, and writes a half of each of
    // `staged`.
    unsafe {
        asm!(
            "2:",
            "ldr {word}, [{offsets}], #4",
            "cmp {word}, {len}",
            "bhs 3f",
            "ldr {word}, [{quads}, {word}, lsl #2]",
            "sxtab16 {even}, {centering}, {word}",
            "sxtab16 {word}, {centering}, {word}, ror #8",
            "strd {even}, {word}, [{staged}], #16",
            "subs {count}, #1",
            "bne 2b",
            "b 4f",
            "3:",
            "movs {word}, #0",
            "strd {word}, {word}, [{staged}], #16",
            "subs {count}, #1",
            "bne 2b",
            "4:",
            offsets = inout(reg) offsets.as_ptr() => _,
            count = inout(reg) offsets.len() => _,
            staged = inout(reg) staged.as_mut_ptr().cast::<[i16; 4]>().wrapping_add(pixel % 2) => _,
            quads = in(reg) quads.as_ptr(),
            len = in(reg) quads.len(),
            centering = in(reg) centering(zero_point),
            word = out(reg) _,
            even = out(reg) _,
            options(nostack),
        );
    }
}

/// Adds to a sum the products of a word of weights with the inputs in `r4` and `r5`.
#[rustfmt::skip]
macro_rules! accumulate {
    ($sum:literal, $weights:literal) => {
        concat!(
            "sxtb16 r8, ", $weights, "\n",
            "smlad ", $sum, ", r4, r8, ", $sum, "\n",
            "sxtb16 r8, ", $weights, ", ror #8\n",
            "smlad ", $sum, ", r5, r8, ", $sum,
        )
    };
}

#[inline(always)]
pub(crate) fn dot(input: &[Quad], zero_point: i8, weights: [&[[Quad; 2]]; 2], sums: &mut [i32; 4]) {
    let (len, input) = (input.len(), input.as_ptr_range());
    if len == 0 {
        return;
    }
    // SAFETY: it reads `input`, and as much of both rows of weights.
    unsafe {
        asm!(
            "push {{r6, r7}}",
            "2:",
            "ldr r5, [r9], #4",
            "sxtab16 r4, r12, r5",
            "sxtab16 r5, r12, r5, ror #8",
            "ldrd r6, r7, [r10], #8",
            accumulate!("r0", "r6"),
            accumulate!("r1", "r7"),
            "ldrd r6, r7, [r11], #8",
            accumulate!("r2", "r6"),
            accumulate!("r3", "r7"),
            "cmp r9, lr",
            "bne 2b",
            "pop {{r6, r7}}",
            inout("r0") sums[0], inout("r1") sums[1], inout("r2") sums[2], inout("r3") sums[3],
            inout("r9") input.start => _,
            inout("r10") weights[0][..len].as_ptr() => _,
            inout("r11") weights[1][..len].as_ptr() => _,
            in("r12") centering(zero_point),
            in("lr") input.end,
            out("r4") _, out("r5") _, out("r8") _,
        );
    }
}

/// Sixteen products in 14 instructions: a quad of two pixels by a quad of two outputs.
macro_rules! tile {
    () => {
        "ldm r12!, {{r4, r5, r6, r7}}
         ldrd r8, r9, [r11], #8
         sxtb16 r10, r8
         sxtb16 r8, r8, ror #8
         smlad r0, r4, r10, r0
         smlad r2, r6, r10, r2
         smlad r0, r5, r8, r0
         smlad r2, r7, r8, r2
         sxtb16 r10, r9
         sxtb16 r9, r9, ror #8
         smlad r1, r4, r10, r1
         smlad r3, r6, r10, r3
         smlad r1, r5, r9, r1
         smlad r3, r7, r9, r3"
    };
}

#[inline(always)]
pub(crate) fn multiply(
    staged: &[Staged],
    weights: &[[Quad; 2]],
    pairs: usize,
    sums: &mut [Sums; 2],
) {
    // The product cannot overflow, since each of `staged` takes as many bytes as there may be pairs.
    const { assert!(BLOCK / 2 <= size_of::<Staged>()) };
    assert!(
        !staged.is_empty()
            && (1..=BLOCK / 2).contains(&pairs)
            && pairs * staged.len() <= weights.len()
    );
    let (inputs, sums) = (staged.as_ptr_range(), sums.as_mut_ptr().cast::<[i32; 2]>());
    // SAFETY: for each pair it reads `staged` and as many weights, and writes two sums in each row.
    unsafe {
        asm!(
            // The next sums, their end, whether the length is odd, and the inputs.
            "push {{r0, r1, r2, r3, r6, r7}}",
            "2:",
            "ldrd r4, r12, [sp, #8]",
            "movs r0, #0",
            "movs r1, #0",
            "movs r2, #0",
            "movs r3, #0",
            "cbnz r4, 4f",
            "3:",
            tile!(),
            "4:",
            tile!(),
            "cmp r12, lr",
            "bne 3b",
            "ldrd r4, r5, [sp]",
            "strd r2, r3, [r4, #{row}]",
            "stm r4!, {{r0, r1}}",
            "str r4, [sp]",
            "cmp r4, r5",
            "bne 2b",
            "pop {{r0, r1, r2, r3, r6, r7}}",
            row = const size_of::<Sums>(),
            inout("r0") sums => _,
            inout("r1") sums.wrapping_add(pairs) => _,
            inout("r2") staged.len() % 2 => _,
            inout("r3") inputs.start => _,
            inout("r11") weights.as_ptr() => _,
            in("lr") inputs.end,
            out("r4") _, out("r5") _, out("r8") _, out("r9") _, out("r10") _, out("r12") _,
        );
    }
}

/// [`plain::Taps`], with all that its loop needs worked out.
pub(crate) struct Taps {
    plain: plain::Taps,
    /// The words of input up to the last tap, or more than any slice has if the loop is not to run.
    reach: usize,
    /// The bytes of input in a row of taps, and the weights before the first tap.
    skips: [usize; 2],
    registers: [usize; 8],
}

impl Taps {
    pub(crate) fn new(
        ranges: [Range<usize>; 2],
        steps: [usize; 2],
        kernel: [usize; 2],
        zero_point: i8,
    ) -> Self {
        let ([rows, columns], [down, across], [width, taps]) = (&ranges, steps, kernel);
        let reach = || {
            let last = |range: &Range<usize>, step| range.len().checked_sub(1)?.checked_mul(step);
            let is_in_kernel = columns.end <= width && rows.end.checked_mul(width)? <= taps;
            let is_regular = is_in_kernel && across > 0 && (down | across).is_multiple_of(4);
            last(rows, down)?.checked_add(last(columns, across)?).filter(|_| is_regular)
        };
        let reach = reach().map_or(usize::MAX / 2, |bytes| bytes / 4);
        let (row, first) = (
            columns.len().wrapping_mul(across),
            rows.start.wrapping_mul(width).wrapping_add(columns.start),
        );
        let bytes = |quads: usize, less: usize| quads.wrapping_sub(less).wrapping_mul(4);
        let registers = [
            // To the next row: of the input, of the weights, and the first tap's offset from its end.
            down,
            bytes(width, columns.len()),
            row.wrapping_neg(),
            // To the next group: of the input, and of the weights.
            4_usize.wrapping_sub(rows.len().wrapping_mul(down)),
            bytes(taps, rows.len().wrapping_mul(width)),
            across,
            centering(zero_point) as usize,
            rows.len(),
        ];
        Self {
            plain: plain::Taps::new(ranges, steps, kernel, zero_point),
            reach,
            skips: [row, first],
            registers,
        }
    }

    #[inline(always)]
    pub(crate) fn sum(&self, input: &[i8], weights: &[Quad], sums: &mut [[i32; 4]]) {
        let has_weights =
            sums.len().checked_mul(self.plain.kernel[1]).is_some_and(|len| len <= weights.len());
        if sums.is_empty() || !has_weights || self.reach + sums.len() > Quad::prefix(input).len() {
            return self.plain.sum(input, weights, sums);
        }
        let sums = sums.as_mut_ptr_range();
        // SAFETY: for each of `sums` it reads a kernel's weights, and aligned words within the reach.
        unsafe {
            asm!(
                "ldm r0, {{r0, r1, r2, r5, r10, r11, r12, lr}}",
                "push {{r6, r7}}",
                "push {{r0, r1, r2, r3, r4, r5, r10, lr}}",
                "mov r10, r2",
                "2:",
                "movs r0, #0",
                "movs r1, #0",
                "movs r2, #0",
                "movs r3, #0",
                // A row's inputs are found back from its end, so that their offset also counts them.
                "3:",
                "ldr r4, [r8, r10]",
                "ldr r5, [r9], #4",
                "sxtab16 r6, r12, r4",
                "sxtb16 r7, r5",
                "smlabb r0, r6, r7, r0",
                "smlatt r2, r6, r7, r2",
                "sxtab16 r6, r12, r4, ror #8",
                "sxtb16 r7, r5, ror #8",
                "smlabb r1, r6, r7, r1",
                "smlatt r3, r6, r7, r3",
                "adds r10, r11",
                "bne 3b",
                // The next row.
                "ldm sp, {{r4, r5, r10}}",
                "add r8, r4",
                "add r9, r5",
                "subs lr, #1",
                "bne 3b",
                // The next group.
                "add r4, sp, #12",
                "ldm r4, {{r4, r5, r6, r7, lr}}",
                "stm r4!, {{r0, r1, r2, r3}}",
                "str r4, [sp, #12]",
                "add r8, r6",
                "add r9, r7",
                "cmp r4, r5",
                "bne 2b",
                "add sp, #32",
                "pop {{r6, r7}}",
                inout("r0") self.registers.as_ptr() => _,
                inout("r3") sums.start => _,
                inout("r4") sums.end => _,
                inout("r8") input.as_ptr().wrapping_add(self.skips[0]) => _,
                inout("r9") weights.as_ptr().wrapping_add(self.skips[1]) => _,
                out("r1") _, out("r2") _, out("r5") _, out("r10") _, out("r11") _, out("r12") _, out("lr") _,
            );
        }
    }
}

#[cfg(not(target_abi = "eabihf"))]
pub(crate) use plain::requantize;

/// The scales and offsets must be finite: this takes NaN for zero steps.
#[cfg(target_abi = "eabihf")]
#[inline(always)]
pub(crate) fn requantize(
    sums: &[[i32; 4]],
    rescale: &[Rescale],
    rounding: &Rounding,
    out: &mut [i8],
) {
    let groups = out.len() / 4;
    let is_in_words = (out.as_ptr().addr() | out.len()).is_multiple_of(4);
    if !is_in_words || groups == 0 || groups > sums.len() || groups > rescale.len() {
        return plain::requantize(sums, rescale, rounding, out);
    }
    // SAFETY: it reads so many `sums` and `rescale`, and writes as many aligned words.
    unsafe {
        asm!(
            "2:",
            "vldmia {sums}!, {{s0-s3}}",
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
            "vmov {a}, {b}, s0, s1",
            "qadd {a}, {a}, {lift}",
            "qadd {b}, {b}, {lift}",
            "usat {a}, #8, {a}",
            "usat {b}, #8, {b}",
            "orr {a}, {a}, {b}, lsl #8",
            "vmov {b}, {c}, s2, s3",
            "qadd {b}, {b}, {lift}",
            "qadd {c}, {c}, {lift}",
            "usat {b}, #8, {b}",
            "usat {c}, #8, {c}",
            "orr {a}, {a}, {b}, lsl #16",
            "orr {a}, {a}, {c}, lsl #24",
            // The highest level goes to 255, where the sum saturates, and then to where it belongs.
            "uqadd8 {a}, {a}, {headroom}",
            "uadd8 {a}, {a}, {past_max}",
            "str {a}, [{out}], #4",
            "subs {groups}, #1",
            "bne 2b",
            sums = inout(reg) sums.as_ptr() => _,
            rescale = inout(reg) rescale.as_ptr() => _,
            out = inout(reg) out.as_mut_ptr() => _,
            groups = inout(reg) groups => _,
            lift = in(reg) rounding.lift,
            headroom = in(reg) rounding.caps[0],
            past_max = in(reg) rounding.caps[1],
            a = out(reg) _, b = out(reg) _, c = out(reg) _,
            out("d0") _, out("d1") _, out("d2") _, out("d3") _, out("d4") _, out("d5") _,
            options(nostack),
        );
    }
}

/// Turns the sum in a register into a byte that counts from the lowest level.
///
/// Twice a mantissa overflows by 2³², which adding the sum once more makes up for. A shift of zero
/// becomes one that leaves nothing.
#[rustfmt::skip]
macro_rules! scale {
    ($sum:literal) => {
        concat!(
            "ldm r9!, {{r2, r3, r4}}\n",
            "add r2, ", $sum, "\n",
            "adds r3, r3\n",
            "smmlar r2, r2, r3, r2\n",
            "mvns r4, r4\n",
            "add r2, r2, r2, asr #31\n",
            "asrs r2, r4\n",
            "qadd r2, r2, r12\n",
            "usat ", $sum, ", #8, r2, asr #1",
        )
    };
}

#[inline(never)]
pub(crate) fn requantize_fixed(
    sums: &Sums,
    multipliers: Multipliers<'_>,
    rounding: &Rounding,
    out: &mut [i8],
) {
    let is_in_words = (out.as_ptr().addr() | out.len()).is_multiple_of(4);
    if !is_in_words
        || !multipliers.are_small
        || !(1..=BLOCK.min(multipliers.rows.len())).contains(&out.len())
    {
        return plain::requantize_fixed(sums, multipliers, rounding, out);
    }
    let out = out.as_mut_ptr_range();
    // SAFETY: it reads a sum and a row for each output, and writes the outputs in aligned words.
    unsafe {
        asm!(
            "push {{r6, r7}}",
            "ldm r0, {{r6, r7}}",
            "2:",
            "ldm r8!, {{r0, r1}}",
            scale!("r0"),
            scale!("r1"),
            "orr r5, r0, r1, lsl #8",
            "ldm r8!, {{r0, r1}}",
            scale!("r0"),
            scale!("r1"),
            "orr r5, r5, r0, lsl #16",
            "orr r5, r5, r1, lsl #24",
            "uqadd8 r5, r5, r6",
            "uadd8 r5, r5, r7",
            "str r5, [r10], #4",
            "cmp r10, r11",
            "bne 2b",
            "pop {{r6, r7}}",
            inout("r0") rounding.caps.as_ptr() => _,
            inout("r8") sums.as_ptr() => _,
            inout("r9") multipliers.rows.as_ptr() => _,
            inout("r10") out.start => _,
            in("r11") out.end,
            // In halves of a step, and with the half that rounds.
            in("r12") 2 * rounding.lift + 1,
            out("r1") _, out("r2") _, out("r3") _, out("r4") _, out("r5") _,
        );
    }
}
