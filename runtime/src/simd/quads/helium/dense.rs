//! Dense layers. The staged windows of four pixels follow one another, as they are.
//!
//! A pair's weights alternate by quads, which `vld2` sorts out. A first vector takes the one to four
//! quads that leave a multiple of four, by loads that skip the other lanes.

use super::super::{Quad, Staged, Sums, expect_weights};

pub(crate) const PIXELS: usize = 4;

/// The start of one pixel's window, if that has a quad for each of so many offsets.
#[inline(always)]
fn window(staged: &mut [Staged], offsets: usize, pixel: usize) -> *mut Quad {
    assert!(offsets > 0 && offsets == staged.len());
    staged.as_mut_ptr().cast::<Quad>().wrapping_add(pixel % PIXELS * offsets)
}

/// Gathers with one instruction, and stores with another.
macro_rules! gather {
    ($load:literal, $store:literal, $input:ident, $offsets:expr, $padding:ident, $to:expr) => {
        vectors!(
            "vdup.8 q2, {padding}",
            "vdup.32 q3, {len}",
            "dlstp.32 lr, lr",
            "2:",
            "vldrw.u32 q0, [{offsets}], #16",
            "vpt.u32 hi, q3, q0",
            $load,
            "vpsel q1, q1, q2",
            $store,
            "letp lr, 2b",
            offsets = inout(reg) $offsets.as_ptr() => _,
            input = in(reg) $input.as_ptr(),
            len = in(reg) $input.len(),
            padding = in(reg) i32::from($padding),
            inout("r0") $to => _,
            inout("lr") $offsets.len() => _,
        )
    };
}

#[inline(always)]
pub(crate) fn stage(
    input: &[Quad],
    offsets: &[u32],
    padding: i8,
    staged: &mut [Staged],
    pixel: usize,
) {
    let to = window(staged, offsets.len(), pixel);
    // SAFETY: it reads `offsets` and those of `input` that there are, and writes one window.
    unsafe {
        gather!(
            "vldrwt.u32 q1, [{input}, q0, uxtw #2]",
            "vstrw.32 q1, [r0], #16",
            input,
            offsets,
            padding,
            to
        )
    }
}

#[inline(always)]
pub(crate) fn stage_bytes(
    input: &[i8],
    offsets: &[[u32; 4]],
    padding: i8,
    staged: &mut [Staged],
    pixel: usize,
) {
    let (to, offsets) = (window(staged, offsets.len(), pixel), offsets.as_flattened());
    // SAFETY: as in `stage`.
    unsafe {
        gather!(
            "vldrbt.s32 q1, [{input}, q0]",
            "vstrb.32 q1, [r0], #4",
            input,
            offsets,
            padding,
            to
        )
    }
}

/// The quads in the first vector of so many.
fn first_quads(len: usize) -> usize {
    (len - 1) % 4 + 1
}

/// Makes `q6` and `q7` the offsets of each output's quads in a pair's weights, and keeps `r2` lanes.
macro_rules! prepare {
    () => {
        "movs r4, #0
         vidup.u32 q6, r4, #8
         movs r4, #4
         vidup.u32 q7, r4, #8
         vctp.32 r2"
    };
}

#[inline(never)]
pub(crate) fn multiply(
    staged: &[Staged],
    weights: &[[Quad; 2]],
    groups: usize,
    sums: &mut [Sums; PIXELS],
) {
    let len = staged.len();
    expect_weights(weights, 2 * groups, len, len);
    let sums = sums.as_mut_ptr().cast::<[i32; 4]>();
    // SAFETY: for each pair it reads the four windows and as many weights, and writes two sums in each row.
    unsafe {
        vectors!(8;
            "push {{r6, r7}}",
            prepare!(),
            // On the stack: the windows; the same past their first quads, and the first one's end; the
            // bytes of the first weights; the next sums, and their end.
            "lsl r8, r2, #3",
            "push {{r8, r10, r11}}",
            "add r3, r1, r0",
            "add r5, r3, r0",
            "add r7, r5, r0",
            "add r0, r1, r2, lsl #2",
            "add r4, r3, r2, lsl #2",
            "add r6, r5, r2, lsl #2",
            "add r8, r7, r2, lsl #2",
            "push {{r3}}",
            "push {{r0, r4, r6, r8}}",
            "push {{r1, r3, r5, r7}}",
            "2:",
            "ldm sp, {{r1, r3, r5, r7}}",
            "vpstttt",
            "vldrwt.u32 q2, [r1]",
            "vldrwt.u32 q3, [r3]",
            "vldrwt.u32 q4, [r5]",
            "vldrwt.u32 q5, [r7]",
            "vpstt",
            "vldrwt.u32 q0, [r9, q6]",
            "vldrwt.u32 q1, [r9, q7]",
            "vmladav.s8 r0, q2, q0",
            "vmladav.s8 r2, q2, q1",
            "vmladav.s8 r4, q3, q0",
            "vmladav.s8 r6, q3, q1",
            "vmladav.s8 r8, q4, q0",
            "vmladav.s8 r10, q4, q1",
            "vmladav.s8 r12, q5, q0",
            "vmladav.s8 lr, q5, q1",
            "ldr r11, [sp, #36]",
            "add r9, r11",
            "add r11, sp, #16",
            "ldm r11, {{r1, r3, r5, r7, r11}}",
            "cmp r1, r11",
            "beq 4f",
            "3:",
            "vld20.32 {{q0, q1}}, [r9]",
            "vld21.32 {{q0, q1}}, [r9]!",
            "vldrw.u32 q2, [r1], #16",
            "vmladava.s8 r0, q2, q0",
            "vldrw.u32 q3, [r3], #16",
            "vmladava.s8 r2, q2, q1",
            "vmladava.s8 r4, q3, q0",
            "vldrw.u32 q2, [r5], #16",
            "vmladava.s8 r6, q3, q1",
            "vmladava.s8 r8, q2, q0",
            "vldrw.u32 q3, [r7], #16",
            "vmladava.s8 r10, q2, q1",
            "vmladava.s8 r12, q3, q0",
            "vmladava.s8 lr, q3, q1",
            "cmp r1, r11",
            "bne 3b",
            "4:",
            "ldrd r1, r3, [sp, #40]",
            "strd r4, r6, [r1, #{row}]",
            "strd r8, r10, [r1, #2 * {row}]",
            "strd r12, lr, [r1, #3 * {row}]",
            "stm r1!, {{r0, r2}}",
            "str r1, [sp, #40]",
            "cmp r1, r3",
            "bne 2b",
            "add sp, #48",
            "pop {{r6, r7}}",
            row = const size_of::<Sums>(),
            inout("r0") len * size_of::<Quad>() => _,
            inout("r1") staged.as_ptr() => _,
            inout("r2") first_quads(len) => _,
            inout("r9") weights.as_ptr() => _,
            inout("r10") sums => _,
            inout("r11") sums.wrapping_add(groups) => _,
            out("r3") _, out("r4") _, out("r5") _, out("r8") _, out("r12") _, out("lr") _,
        );
    }
}

#[inline(never)]
pub(crate) fn dot(input: &[Quad], weights: &[[Quad; 2]], stride: usize, sums: &mut [[i32; 4]]) {
    expect_weights(weights, 2 * sums.len(), stride, input.len());
    let (first, sums) = (first_quads(input.len()), sums.as_mut_ptr_range());
    // SAFETY: for each group it reads `input` and as many weights of two pairs, and updates four sums.
    unsafe {
        vectors!(8;
            prepare!(),
            // On the stack: the input, its first quads, the vectors after those, and the end of the sums.
            "push {{r1, r2, r3, r5}}",
            "2:",
            "ldm r12, {{r0, r4, r8, r10}}",
            "ldm sp, {{r1, r2, lr}}",
            "add r3, r9, r11",
            "vpstttt",
            "vldrwt.u32 q0, [r9, q6]",
            "vldrwt.u32 q1, [r9, q7]",
            "vldrwt.u32 q2, [r3, q6]",
            "vldrwt.u32 q3, [r3, q7]",
            "vpst",
            "vldrwt.u32 q4, [r1]",
            "add r1, r1, r2, lsl #2",
            "add r5, r9, r2, lsl #3",
            "add r3, r3, r2, lsl #3",
            "add lr, #1",
            "dls lr, lr",
            "b 4f",
            "3:",
            "vldrw.u32 q4, [r1], #16",
            "vld20.32 {{q0, q1}}, [r5]",
            "vld21.32 {{q0, q1}}, [r5]!",
            "vld20.32 {{q2, q3}}, [r3]",
            "vld21.32 {{q2, q3}}, [r3]!",
            "4:",
            "vmladava.s8 r0, q4, q0",
            "vmladava.s8 r4, q4, q1",
            "vmladava.s8 r8, q4, q2",
            "vmladava.s8 r10, q4, q3",
            "le lr, 3b",
            "stm r12!, {{r0, r4, r8, r10}}",
            "add r9, r9, r11, lsl #1",
            "ldr r5, [sp, #12]",
            "cmp r12, r5",
            "bne 2b",
            "pop {{r1, r2, r3, r5}}",
            in("r1") input.as_ptr(),
            in("r2") first,
            in("r3") (input.len() - first) / 4,
            in("r5") sums.end,
            inout("r9") weights.as_ptr() => _,
            in("r11") stride * size_of::<[Quad; 2]>(),
            inout("r12") sums.start => _,
            out("r0") _, out("r4") _, out("r8") _, out("r10") _, out("lr") _,
        );
    }
}
