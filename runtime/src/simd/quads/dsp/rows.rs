//! Loops over rows of bytes: for pools, and to move the rows of bands.

use core::arch::asm;

use super::super::{Quad, plain};

pub(crate) fn add_up(sums: &mut [i32], bytes: &[i8]) {
    let quads = Quad::prefix(bytes).len().min(sums.len() / 4);
    if quads > 0 {
        // SAFETY: it reads so many aligned quads, and updates four sums for each.
        unsafe {
            asm!(
                "2:",
                "ldr {word}, [{bytes}], #4",
                "ldm {sums}, {{r0, r1, r2, r3}}",
                "sxtab r0, r0, {word}",
                "sxtab r1, r1, {word}, ror #8",
                "sxtab r2, r2, {word}, ror #16",
                "sxtab r3, r3, {word}, ror #24",
                "stm {sums}!, {{r0, r1, r2, r3}}",
                "subs {quads}, #1",
                "bne 2b",
                bytes = inout(reg) bytes.as_ptr() => _,
                sums = inout(reg) sums.as_mut_ptr() => _,
                quads = inout(reg) quads => _,
                word = out(reg) _,
                out("r0") _, out("r1") _, out("r2") _, out("r3") _,
                options(nostack),
            );
        }
    }
    plain::add_up(&mut sums[4 * quads..], &bytes[4 * quads..]);
}

pub(crate) fn keep_greater(best: &mut [i8], bytes: &[i8]) {
    let quads = Quad::prefix(bytes).len().min(Quad::prefix(best).len());
    if quads > 0 {
        // SAFETY: both have so many aligned quads.
        unsafe {
            asm!(
                "2:",
                "ldr {new}, [{bytes}], #4",
                "ldr {old}, [{best}]",
                "ssub8 {difference}, {new}, {old}",
                "sel {new}, {new}, {old}",
                "str {new}, [{best}], #4",
                "subs {quads}, #1",
                "bne 2b",
                bytes = inout(reg) bytes.as_ptr() => _,
                best = inout(reg) best.as_mut_ptr() => _,
                quads = inout(reg) quads => _,
                new = out(reg) _, old = out(reg) _, difference = out(reg) _,
                options(nostack),
            );
        }
    }
    plain::keep_greater(&mut best[4 * quads..], &bytes[4 * quads..]);
}

pub(crate) fn copy(to: &mut [u8], from: &[u8]) {
    // SAFETY: both have so many bytes.
    unsafe { copy_forward(to.as_mut_ptr(), from.as_ptr(), to.len().min(from.len())) }
}

pub(crate) fn shift(bytes: &mut [u8], by: usize) {
    let (len, start) = (bytes[by..].len(), bytes.as_mut_ptr());
    // SAFETY: both ranges are within `bytes`, and the target is the earlier.
    unsafe { copy_forward(start, start.add(by), len) }
}

/// It takes a fifth of the instructions of the standard library's, which suits any alignment.
///
/// # Safety
///
/// Both have `len` bytes, and if they overlap then `to` is not after `from`.
#[inline(never)]
unsafe fn copy_forward(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: the caller's, and words are moved only if both are aligned.
    unsafe {
        asm!(
            "orr r3, r0, r1",
            "lsls r3, #30",
            "bne 6f",
            "b 3f",
            "2:",
            "ldm r1!, {{r3, r4, r5, r8, r9, r10, r12, lr}}",
            "stm r0!, {{r3, r4, r5, r8, r9, r10, r12, lr}}",
            "3:",
            "subs r2, #32",
            "bhs 2b",
            "adds r2, #32",
            "4:",
            "cmp r2, #4",
            "blo 6f",
            "ldr r3, [r1], #4",
            "str r3, [r0], #4",
            "subs r2, #4",
            "b 4b",
            "5:",
            "ldrb r3, [r1], #1",
            "strb r3, [r0], #1",
            "6:",
            "subs r2, #1",
            "bhs 5b",
            inout("r0") to => _, inout("r1") from => _, inout("r2") len => _,
            out("r3") _, out("r4") _, out("r5") _, out("r8") _, out("r9") _, out("r10") _, out("r12") _, out("lr") _,
            options(nostack),
        );
    }
}
