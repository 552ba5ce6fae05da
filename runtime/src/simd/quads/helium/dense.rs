//! Dense layers. The staged windows of four pixels follow one another, as they are.
//!
//! A pair's weights alternate by quads, which `vld2` sorts out. A first vector takes the one to four
//! quads that leave a multiple of four, by loads that skip the other lanes.

use core::ops::Range;

use super::super::{Offsets, Quad, Staged, Sums, expect_weights};

pub(crate) const PIXELS: usize = 4;

/// The start of one pixel's window, if that has a quad for each of so many offsets.
#[inline(always)]
fn window(staged: &mut [Staged], offsets: usize, pixel: usize) -> *mut Quad {
    assert!(offsets > 0 && offsets == staged.len());
    staged.as_mut_ptr().cast::<Quad>().wrapping_add(pixel % PIXELS * offsets)
}

/// Gathers with one instruction, and stores with another.
macro_rules! gather {
    ($load:literal, $from:literal, $store:literal, $input:ident, $offsets:ident, $padding:ident, $to:ident) => {
        match $offsets.are_within($input.len()) {
            true => gather!([], [concat!($load, $from), $store], $input, $offsets, $to,),
            false => gather!(
                ["vdup.8 q2, {padding}", "vdup.32 q3, {len}"],
                ["vpt.u32 hi, q3, q0", concat!($load, "t", $from), "vpsel q1, q1, q2", $store],
                $input, $offsets, $to,
                len = in(reg) $input.len(),
                padding = in(reg) i32::from($padding),
            ),
        }
    };
    ([$($first:literal),*], [$($each:expr),*], $input:ident, $offsets:ident, $to:ident, $($operands:tt)*) => {
        vectors!(
            $($first,)*
            "dlstp.32 lr, lr",
            "2:",
            "vldrw.u32 q0, [{offsets}], #16",
            $($each,)*
            "letp lr, 2b",
            offsets = inout(reg) $offsets.all.as_ptr() => _,
            input = in(reg) $input.as_ptr(),
            $($operands)*
            inout("r0") $to => _,
            inout("lr") $offsets.len() => _,
        )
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
    let to = window(staged, offsets.len(), pixel);
    // SAFETY: it reads `offsets` and those of `input` that there are, and writes one window.
    unsafe {
        gather!(
            "vldrw",
            ".u32 q1, [{input}, q0, uxtw #2]",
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
    offsets: &Offsets<'_>,
    padding: i8,
    staged: &mut [Staged],
    pixel: usize,
) {
    assert!(offsets.len().is_multiple_of(4));
    let to = window(staged, offsets.len() / 4, pixel);
    // SAFETY: as in `stage`.
    unsafe {
        gather!(
            "vldrb",
            ".s32 q1, [{input}, q0]",
            "vstrb.32 q1, [r0], #4",
            input,
            offsets,
            padding,
            to
        )
    }
}

#[inline(always)]
pub(crate) fn stage_rows(input: &[Quad], staged: &mut [Staged], pixels: Range<usize>) {
    let len = staged.len();
    let windows = &mut staged.as_flattened_mut()[pixels.start * len..pixels.end * len];
    super::copy(bytemuck::cast_slice_mut(windows), bytemuck::cast_slice(input));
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

/// Adds to two sums the products of a window's next vector with the weights in `q0` and `q1`.
#[rustfmt::skip]
macro_rules! pixel {
    ($window:literal, $first:literal, $second:literal) => {
        concat!(
            "vldrw.u32 q7, [", $window, "], #16\n",
            "vmladava.s8 ", $first, ", q7, q0\n",
            "vmladava.s8 ", $second, ", q7, q1",
        )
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
            // On the stack: the windows past their first quads, and the first one's end; the bytes of the
            // first weights; the next sums, and their end.
            "lsl r8, r2, #3",
            "push {{r8, r10, r11}}",
            "add r3, r1, r0",
            "add r5, r3, r0",
            "add r7, r5, r0",
            "push {{r3}}",
            // The first quads of the windows stay in registers.
            "vpstttt",
            "vldrwt.u32 q2, [r1]",
            "vldrwt.u32 q3, [r3]",
            "vldrwt.u32 q4, [r5]",
            "vldrwt.u32 q5, [r7]",
            "add r1, r1, r2, lsl #2",
            "add r3, r3, r2, lsl #2",
            "add r5, r5, r2, lsl #2",
            "add r7, r7, r2, lsl #2",
            "push {{r1, r3, r5, r7}}",
            "mov r5, r8",
            "2:",
            "adds r1, r9, #4",
            "vpstt",
            "vldrwt.u32 q0, [r9, q6]",
            "vldrwt.u32 q1, [r1, q6]",
            "add r9, r5",
            "vmladav.s8 r0, q2, q0",
            "vmladav.s8 r2, q2, q1",
            "vmladav.s8 r4, q3, q0",
            "vmladav.s8 r6, q3, q1",
            "vmladav.s8 r8, q4, q0",
            "vmladav.s8 r10, q4, q1",
            "vmladav.s8 r12, q5, q0",
            "vmladav.s8 lr, q5, q1",
            "ldm sp, {{r1, r3, r5, r7, r11}}",
            "cmp r1, r11",
            "beq 4f",
            "3:",
            "vld20.32 {{q0, q1}}, [r9]",
            "vld21.32 {{q0, q1}}, [r9]!",
            pixel!("r1", "r0", "r2"),
            pixel!("r3", "r4", "r6"),
            pixel!("r5", "r8", "r10"),
            pixel!("r7", "r12", "lr"),
            "cmp r1, r11",
            "bne 3b",
            "4:",
            "add r1, sp, #20",
            "ldm r1, {{r5, r7, r11}}",
            "strd r4, r6, [r7, #{row}]",
            "strd r8, r10, [r7, #2 * {row}]",
            "strd r12, lr, [r7, #3 * {row}]",
            "stm r7!, {{r0, r2}}",
            "str r7, [sp, #24]",
            "cmp r7, r11",
            "bne 2b",
            "add sp, #32",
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
