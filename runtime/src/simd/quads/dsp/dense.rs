//! Dense layers. A [`Staged`] has a quad of each of two pixels, widened in the order in which `sxtb16`
//! unpacks a quad of weights: 0, 2, 1, 3.

use core::arch::asm;
use core::mem::MaybeUninit;
use core::ops::Range;

use super::super::{Offsets, Quad, Staged, Sums, expect_weights};

pub(crate) const PIXELS: usize = 2;

/// The start of one pixel's half of `staged`, if that has an entry for each of so many offsets.
#[inline(always)]
fn half(staged: &mut [Staged], offsets: usize, pixel: usize) -> *mut Quad {
    assert!(offsets > 0 && offsets == staged.len());
    staged.as_mut_ptr().cast::<Quad>().wrapping_add(2 * (pixel % PIXELS))
}

/// Stores the quad in `r0`, widened, and goes round again unless it was the last.
macro_rules! widen {
    () => {
        "sxtb16 r1, r0, ror #8
         sxtb16 r0, r0
         strd r0, r1, [{staged}], #16
         subs {count}, #1
         bne 2b"
    };
}

#[inline(always)]
pub(crate) fn stage(
    input: &[Quad],
    offsets: &Offsets<'_>,
    padding: i8,
    staged: &mut [Staged],
    pixel: usize,
) {
    let (count, staged) = (offsets.len(), half(staged, offsets.len(), pixel));
    macro_rules! each_quad {
        ([$($fetch:literal),*], $($operands:tt)*) => {
            asm!(
                "2:",
                "ldr r0, [{offsets}], #4",
                $($fetch,)*
                widen!(),
                offsets = inout(reg) offsets.all.as_ptr() => _,
                count = inout(reg) count => _,
                staged = inout(reg) staged => _,
                input = in(reg) input.as_ptr(),
                $($operands)*
                out("r0") _, out("r1") _,
                options(nostack),
            )
        };
    }
    // SAFETY: it reads `offsets` and those of `input` that there are, and writes a half of each of `staged`.
    unsafe {
        match offsets.are_within(input.len()) {
            true => each_quad!(["ldr r0, [{input}, r0, lsl #2]"],),
            false => each_quad!(
                ["cmp r0, {len}", "ite lo", "ldrlo r0, [{input}, r0, lsl #2]", "movhs r0, {padding}"],
                len = in(reg) input.len(),
                padding = in(reg) u32::from(padding as u8) * 0x0101_0101,
            ),
        }
    }
}

#[inline(always)]
pub(crate) fn stage_bytes(
    input: &[i8],
    offsets: &Offsets<'_>,
    padding: i8,
    staged: &mut [Staged],
    pixel: usize,
) {
    let (count, staged) = (offsets.len() / 4, half(staged, offsets.len() / 4, pixel));
    macro_rules! each_quad {
        ($fetch:literal, $($operands:tt)*) => {
            asm!(
                "2:",
                "ldm {offsets}!, {{r0, r1, r2, r3}}",
                ".irp byte, r0, r1, r2, r3",
                $fetch,
                ".endr",
                "pkhbt r0, r0, r2, lsl #16",
                "pkhbt r1, r1, r3, lsl #16",
                "strd r0, r1, [{staged}], #16",
                "subs {count}, #1",
                "bne 2b",
                offsets = inout(reg) offsets.all.as_ptr() => _,
                count = inout(reg) count => _,
                staged = inout(reg) staged => _,
                input = in(reg) input.as_ptr(),
                $($operands)*
                out("r0") _, out("r1") _, out("r2") _, out("r3") _,
                options(nostack),
            )
        };
    }
    // SAFETY: as in `stage`.
    unsafe {
        match offsets.are_within(input.len()) {
            true => each_quad!(r"ldrsb \byte, [{input}, \byte]",),
            false => each_quad!(
                r"cmp \byte, {len}; ite lo; ldrsblo \byte, [{input}, \byte]; movhs \byte, {padding}",
                len = in(reg) input.len(),
                padding = in(reg) i32::from(padding),
            ),
        }
    }
}

#[inline(always)]
pub(crate) fn stage_rows(input: &[Quad], staged: &mut [Staged], pixels: Range<usize>) {
    let (count, mut rest) = (staged.len(), input);
    for pixel in pixels {
        let window;
        (window, rest) = rest.split_at(count);
        // SAFETY: it reads the window, and writes a half of each of `staged`.
        unsafe {
            asm!(
                "2:",
                "ldr r0, [{window}], #4",
                widen!(),
                window = inout(reg) window.as_ptr() => _,
                count = inout(reg) count => _,
                staged = inout(reg) half(staged, count, pixel) => _,
                out("r0") _, out("r1") _,
                options(nostack),
            );
        }
    }
}

/// Sixteen products in 14 instructions of four bytes: a quad of two pixels by a quad of two outputs.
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
    groups: usize,
    sums: &mut [Sums; PIXELS],
) {
    const TILE_BYTES: usize = 14 * 4;
    expect_weights(weights, 2 * groups, staged.len(), staged.len());
    let (inputs, sums) = (staged.as_ptr_range(), sums.as_mut_ptr().cast::<[i32; 4]>());
    // SAFETY: for each pair it reads `staged` and as many weights, and writes two sums in each row.
    unsafe {
        asm!(
            // A first trip of fewer than four tiles enters the loop part of the way in.
            "adr r4, 3f",
            "add r2, r4",
            // The next sums, their end, that entry, and the inputs.
            "push {{r0, r1, r2, r3, r6, r7}}",
            "2:",
            "ldrd r4, r12, [sp, #8]",
            "movs r0, #0",
            "movs r1, #0",
            "movs r2, #0",
            "movs r3, #0",
            "bx r4",
            ".p2align 2",
            "3:",
            tile!(), tile!(), tile!(), tile!(),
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
            inout("r1") sums.wrapping_add(groups) => _,
            // Its lowest bit says that the code is Thumb.
            inout("r2") staged.len().wrapping_neg() % 4 * TILE_BYTES + 1 => _,
            inout("r3") inputs.start => _,
            inout("r11") weights.as_ptr() => _,
            in("lr") inputs.end,
            out("r4") _, out("r5") _, out("r8") _, out("r9") _, out("r10") _, out("r12") _,
        );
    }
}

/// Adds to a sum the products of a word of weights with a widened quad of input.
#[rustfmt::skip]
macro_rules! accumulate {
    ($sum:literal, $even:literal, $odd:literal, $weights:literal) => {
        concat!(
            "sxtb16 r10, ", $weights, "\n",
            "smlad ", $sum, ", ", $even, ", r10, ", $sum, "\n",
            "sxtb16 r10, ", $weights, ", ror #8\n",
            "smlad ", $sum, ", ", $odd, ", r10, ", $sum,
        )
    };
}

#[inline(never)]
pub(crate) fn dot(input: &[Quad], weights: &[[Quad; 2]], stride: usize, sums: &mut [[i32; 4]]) {
    /// The quads that are widened at a time, on the stack.
    const PIECE: usize = 32;
    expect_weights(weights, 2 * sums.len(), stride, input.len());
    let (mut wide, sums) = (MaybeUninit::<[[u32; 2]; PIECE]>::uninit(), sums.as_mut_ptr_range());
    let mut done = 0;
    while done < input.len() {
        let len = PIECE.min(input.len() - done);
        // SAFETY: it widens `len` quads into `wide`, and for each pair reads them and as many weights.
        unsafe {
            asm!(
                "mov lr, r3",
                "2:",
                "ldr r8, [r12], #4",
                "sxtb16 r9, r8, ror #8",
                "sxtb16 r8, r8",
                "stm lr!, {{r8, r9}}",
                "subs r5, #1",
                "bne 2b",
                // The next sums, their end, the step from one pair's weights to the next, and the inputs.
                "push {{r0, r1, r2, r3, r6, r7}}",
                "mov r4, r0",
                "mov r12, r3",
                "3:",
                "ldrd r0, r1, [r4]",
                // An odd quad goes first.
                "sub r2, lr, r12",
                "lsls r2, #28",
                "bpl 4f",
                "ldm r12!, {{r2, r3}}",
                "ldm r11!, {{r6, r7}}",
                accumulate!("r0", "r2", "r3", "r6"),
                accumulate!("r1", "r2", "r3", "r7"),
                "b 5f",
                "4:",
                "ldm r12!, {{r2, r3, r4, r5}}",
                "ldm r11!, {{r6, r7, r8, r9}}",
                accumulate!("r0", "r2", "r3", "r6"),
                accumulate!("r1", "r2", "r3", "r7"),
                accumulate!("r0", "r4", "r5", "r8"),
                accumulate!("r1", "r4", "r5", "r9"),
                "5:",
                "cmp r12, lr",
                "bne 4b",
                "ldm sp, {{r4, r5, r6, r12}}",
                "stm r4!, {{r0, r1}}",
                "str r4, [sp]",
                "add r11, r6",
                "cmp r4, r5",
                "bne 3b",
                "pop {{r0, r1, r2, r3, r6, r7}}",
                inout("r0") sums.start => _,
                inout("r1") sums.end => _,
                inout("r2") (stride - len) * size_of::<[Quad; 2]>() => _,
                inout("r3") wide.as_mut_ptr() => _,
                inout("r5") len => _,
                inout("r11") weights.as_ptr().wrapping_add(done) => _,
                inout("r12") input.as_ptr().wrapping_add(done) => _,
                out("r4") _, out("r8") _, out("r9") _, out("r10") _, out("lr") _,
            );
        }
        done += len;
    }
}
