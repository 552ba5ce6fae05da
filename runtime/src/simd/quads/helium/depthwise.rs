//! Depthwise layers, with a lane of 16 bits for each of eight channels.
//!
//! The sums of the even channels are in `q0`, and those of the odd ones in `q1`. A gather fetches the
//! weights of two groups, which are a kernel apart.

use super::super::{Quad, Rectangle, Walk};

/// Adds to the sums the products of the input in `q2` and the weights in `q3`.
macro_rules! accumulate {
    () => {
        "vsub.i16 q2, q2, r12
         vmullb.s16 q4, q2, q3
         vadd.i32 q0, q0, q4
         vmullt.s16 q4, q2, q3
         vadd.i32 q1, q1, q4
        "
    };
}

/// Each tap has the address of its input, and the offsets of its weights from `r8`.
#[rustfmt::skip]
macro_rules! taps {
    ($($input:literal, $weights:literal);*) => {
        concat!($("vldrb.s16 q2, ", $input, "\n", "vldrb.s16 q3, [r8, ", $weights, "]\n", accumulate!(),)*)
    };
}

pub(crate) struct Taps {
    rectangle: Rectangle,
    /// If its offsets fit a lane.
    walk: Option<Walk>,
    /// Those of the weights of one tap.
    offsets: [u16; 8],
}

impl Taps {
    pub(crate) fn new(rectangle: Rectangle) -> Self {
        let walk = rectangle.walk().filter(|_| rectangle.kernel[1] < 1 << 13);
        let next = 4 * (rectangle.kernel[1] as u16 % (1 << 13));
        Self { rectangle, walk, offsets: [0, 1, 2, 3, next, next + 1, next + 2, next + 3] }
    }

    /// An odd number of groups leaves junk in one more of `sums`.
    #[inline(never)]
    pub(crate) fn sum(
        &self,
        input: &[i8],
        weights: &[Quad],
        counts: [usize; 2],
        sums: &mut [[i32; 4]],
    ) {
        let Self { rectangle, walk, .. } = self;
        let ([pixels, groups], room) = (counts, sums.len().saturating_sub(counts[1] % 2));
        let Some(walk) =
            walk.as_ref().filter(|it| rectangle.fits(it, input, weights, counts, room))
        else {
            return rectangle.sum_with_checks(input, weights, counts, sums);
        };
        let (input, weights, sums) =
            (input.as_ptr(), weights.as_ptr().wrapping_add(walk.weights[0]), sums.as_mut_ptr());
        if (walk.counts, rectangle.kernel[1]) == ([3, 3], 9) {
            // SAFETY: it fits.
            return unsafe { self.sum_square(walk, input, weights, counts, sums) };
        }
        for pixel in 0..pixels {
            let (input, sums) =
                (input.wrapping_add(pixel * rectangle.advance), sums.wrapping_add(pixel * groups));
            // SAFETY: each pixel fits.
            unsafe { self.sum_pixel(walk, input, weights, groups, sums) };
        }
    }

    /// # Safety
    ///
    /// A walk over all of a kernel of three by three [fits](Rectangle::fits), with room for one more group.
    #[inline(always)]
    unsafe fn sum_square(
        &self,
        walk: &Walk,
        input: *const i8,
        weights: *const Quad,
        [pixels, groups]: [usize; 2],
        sums: *mut [i32; 4],
    ) {
        // SAFETY: the caller's. The loop leaves out the lanes past the last group, but for its stores.
        unsafe {
            vectors!(8;
                // The offsets of the weights for each column.
                "vldrh.u16 q5, [r5]",
                "movs r5, #4",
                "vadd.i16 q6, q5, r5",
                "vadd.i16 q7, q6, r5",
                // On the stack: the input, the sums, the step down, the pixels, their advance, the weights,
                // and the channels.
                "push {{r6, r7}}",
                "push {{r0, r1, r2, r3, r4, r8, r9}}",
                "2:",
                "ldm sp, {{r0, r1, r2}}",
                "mov r10, r1",
                "adds r3, r0, r2",
                "adds r6, r3, r2",
                "add r1, r0, r11",
                "add r2, r1, r11",
                "add r4, r3, r11",
                "add r5, r4, r11",
                "ldrd r8, lr, [sp, #20]",
                "dlstp.16 lr, lr",
                "3:",
                "vldrb.s16 q2, [r0], #8",
                "vldrb.s16 q3, [r8, q5]",
                "vsub.i16 q2, q2, r12",
                "vmullb.s16 q0, q2, q3",
                "vmullt.s16 q1, q2, q3",
                taps!("[r1], #8", "q6"; "[r2], #8", "q7"),
                "add r8, #12",
                taps!("[r3], #8", "q5"; "[r4], #8", "q6"; "[r5], #8", "q7"),
                "add r8, #12",
                "add r7, r6, r11",
                taps!("[r7]", "q6"),
                "add r7, r11",
                taps!("[r6], #8", "q5"; "[r7]", "q7"),
                "add r8, #48",
                "vst20.32 {{q0, q1}}, [r10]",
                "vst21.32 {{q0, q1}}, [r10]!",
                "letp lr, 3b",
                "ldm sp, {{r0, r1, r2, r3, r4, r5, r6}}",
                "add r0, r4",
                "add r1, r1, r6, lsl #2",
                "subs r3, #1",
                "stm sp, {{r0, r1, r2, r3}}",
                "bne 2b",
                "add sp, #28",
                "pop {{r6, r7}}",
                inout("r0") input => _,
                inout("r1") sums => _,
                inout("r2") walk.steps[0] => _,
                inout("r3") pixels => _,
                inout("r4") self.rectangle.advance => _,
                inout("r5") self.offsets.as_ptr() => _,
                inout("r8") weights => _,
                inout("r9") 4 * groups => _,
                in("r11") walk.steps[1],
                in("r12") i32::from(self.rectangle.zero_point),
                out("r10") _, out("lr") _,
            );
        }
    }

    /// # Safety
    ///
    /// The walk [fits](Rectangle::fits) one pixel, with room for one more group.
    #[inline(always)]
    unsafe fn sum_pixel(
        &self,
        walk: &Walk,
        input: *const i8,
        weights: *const Quad,
        groups: usize,
        sums: *mut [i32; 4],
    ) {
        let Walk { counts: [rows, columns], steps: [down, across], weights: [_, width], .. } =
            *walk;
        let (width, taps) = (width.max(columns), self.rectangle.kernel[1]);
        // SAFETY: the caller's. The loads leave out the lanes past the last group.
        unsafe {
            vectors!(8;
                "vldrh.u16 q5, [lr]",
                // On the stack: the rows, and the weights that are skipped after each two groups.
                "push {{r0, r1, r6}}",
                "2:",
                "vctp.16 r11",
                "vmov.i32 q0, #0",
                "vmov.i32 q1, #0",
                "mov r0, r2",
                "ldr r6, [sp]",
                "3:",
                "mov r1, r0",
                "dls lr, r3",
                "4:",
                "vpstt",
                "vldrbt.s16 q2, [r1]",
                "vldrbt.s16 q3, [r8, q5]",
                accumulate!(),
                "add r1, r4",
                "add r8, #4",
                "le lr, 4b",
                "add r0, r5",
                "add r8, r9",
                "subs r6, #1",
                "bne 3b",
                "vst20.32 {{q0, q1}}, [r10]",
                "vst21.32 {{q0, q1}}, [r10]!",
                "adds r2, #8",
                "ldr r0, [sp, #4]",
                "add r8, r0",
                "subs r11, #8",
                "bgt 2b",
                "pop {{r0, r1, r6}}",
                in("r0") rows,
                in("r1") (2 * taps).wrapping_sub(rows * width).wrapping_mul(4),
                inout("r2") input => _,
                in("r3") columns,
                in("r4") across,
                in("r5") down,
                inout("r8") weights => _,
                in("r9") 4 * (width - columns),
                inout("r10") sums => _,
                inout("r11") 4 * groups => _,
                in("r12") i32::from(self.rectangle.zero_point),
                inout("lr") self.offsets.as_ptr() => _,
            );
        }
    }
}
