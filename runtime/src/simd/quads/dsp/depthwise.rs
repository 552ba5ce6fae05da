//! Depthwise layers, four channels at a time.

use core::arch::asm;
use core::ops::Range;

use super::super::{Quad, Rectangle, Walk};

/// The products of the input in `r4` and the next weights, for the sums in `r0` to `r3`.
#[rustfmt::skip]
macro_rules! tap {
    ($operation:literal, $first:literal, $third:literal, $second:literal, $fourth:literal) => {
        concat!(
            "ldr r5, [r9], #4\n",
            "sxtab16 r6, r12, r4\n",
            "sxtb16 r7, r5\n",
            $operation, "bb r0, r6, r7", $first, "\n",
            $operation, "tt r2, r6, r7", $third, "\n",
            "sxtab16 r6, r12, r4, ror #8\n",
            "sxtb16 r7, r5, ror #8\n",
            $operation, "bb r1, r6, r7", $second, "\n",
            $operation, "tt r3, r6, r7", $fourth, "\n",
        )
    };
    (first) => { tap!("smul", "", "", "", "") };
    () => { tap!("smla", ", r0", ", r2", ", r1", ", r3") };
}

/// Three taps from `r8` on, `r11` apart.
#[rustfmt::skip]
macro_rules! row {
    ($($first:tt)?) => {
        concat!("ldr r4, [r8]\n", tap!($($first)?), "ldr r4, [r8, r11]\n", tap!(), "ldr r4, [r8, r11, lsl #1]\n", tap!())
    };
}

pub(crate) struct Taps {
    rectangle: Rectangle,
    /// If its steps are whole words.
    walk: Option<Walk>,
    /// Whether it is all of a kernel of three by three.
    is_square: bool,
    /// Those of the loop for any other.
    registers: [usize; 8],
}

impl Taps {
    pub(crate) fn new(rectangle: Rectangle) -> Self {
        let is_in_words = |it: &Walk| {
            it.steps[1] > 0 && (it.steps[0] | it.steps[1] | rectangle.advance).is_multiple_of(4)
        };
        let (walk, taps) = (rectangle.walk().filter(is_in_words), rectangle.kernel[1]);
        let ([rows, columns], [down, across], width) = walk.map_or(([0; 2], [0; 2], 0), |it| {
            (it.counts, it.steps, it.weights[1].max(it.counts[1]))
        });
        let bytes = |quads: usize, less: usize| quads.wrapping_sub(less).wrapping_mul(4);
        let registers = [
            // To the next row: of the input, of the weights, and the first tap's offset from its end.
            down,
            bytes(width, columns),
            columns.wrapping_mul(across).wrapping_neg(),
            // To the next group: of the input, and of the weights.
            4_usize.wrapping_sub(rows.wrapping_mul(down)),
            bytes(taps, rows.wrapping_mul(width)),
            across,
            // What subtracts the zero point from both halves of a word.
            usize::from(-i16::from(rectangle.zero_point) as u16) * 0x1_0001,
            rows,
        ];
        Self { rectangle, walk, is_square: (rows, columns, taps) == (3, 3, 9), registers }
    }

    #[inline(never)]
    pub(crate) fn sum(
        &self,
        input: &[i8],
        weights: &[Quad],
        counts: [usize; 2],
        sums: &mut [[i32; 4]],
    ) {
        let fits = |walk: &&Walk| {
            self.rectangle.fits(walk, input, weights, counts, sums.len())
                && input.as_ptr().cast::<Quad>().is_aligned()
        };
        let Some(walk) = self.walk.as_ref().filter(fits) else {
            return self.rectangle.sum_with_checks(input, weights, counts, sums);
        };
        let (mut input, mut sums) = (input.as_ptr(), sums.as_mut_ptr());
        for _ in 0..counts[0] {
            let end = sums.wrapping_add(counts[1]);
            // SAFETY: each pixel fits, and its steps and its start are whole words.
            unsafe { self.sum_pixel(walk, input, weights, sums..end) };
            (input, sums) = (input.wrapping_add(self.rectangle.advance), end);
        }
    }

    /// # Safety
    ///
    /// The walk [fits](Rectangle::fits) an aligned input, the weights and the sums.
    #[inline(always)]
    unsafe fn sum_pixel(
        &self,
        walk: &Walk,
        input: *const i8,
        weights: &[Quad],
        sums: Range<*mut [i32; 4]>,
    ) {
        if self.is_square {
            // SAFETY: for each of `sums` it reads a kernel's weights, and aligned words that fit the input.
            return unsafe {
                asm!(
                    "push {{r4, r6, r7}}",
                    "2:",
                    row!(first),
                    "add r8, r10",
                    row!(),
                    "add r8, r10",
                    row!(),
                    "stm lr!, {{r0, r1, r2, r3}}",
                    "sub r8, r8, r10, lsl #1",
                    "add r8, #4",
                    "ldr r4, [sp]",
                    "cmp lr, r4",
                    "bne 2b",
                    "pop {{r4, r6, r7}}",
                    in("r4") sums.end,
                    inout("r8") input => _,
                    inout("r9") weights.as_ptr() => _,
                    in("r10") walk.steps[0],
                    in("r11") walk.steps[1],
                    in("r12") self.registers[6],
                    inout("lr") sums.start => _,
                    out("r0") _, out("r1") _, out("r2") _, out("r3") _, out("r5") _,
                );
            };
        }
        // SAFETY: the same.
        unsafe {
            asm!(
                "ldm r0, {{r0, r1, r2, r5, r10, r11, r12, lr}}",
                "push {{r6, r7}}",
                "push {{r0, r1, r2, r3, r4, r5, r10, lr}}",
                // A row's inputs are found back from its end, so that their offset also counts them.
                "sub r8, r2",
                "mov r10, r2",
                "2:",
                "movs r0, #0",
                "movs r1, #0",
                "movs r2, #0",
                "movs r3, #0",
                "3:",
                "ldr r4, [r8, r10]",
                tap!(),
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
                inout("r8") input => _,
                inout("r9") weights.as_ptr().wrapping_add(walk.weights[0]) => _,
                out("r1") _, out("r2") _, out("r5") _, out("r10") _, out("r11") _, out("r12") _, out("lr") _,
            );
        }
    }
}
