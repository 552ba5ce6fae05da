//! For any core. Sums wrap, though the compiler makes no layer in which they could.
//!
//! A tile is as large as the core's registers allow: a RISC-V has 31, and a Cortex-M0 can multiply in 8.

#![cfg_attr(cortex_m_dsp, allow(dead_code, reason = "only some serve for unaligned bytes"))]

use super::expect_weights;
use super::{
    Addition, BLOCK, Fractions, HEADROOM, Offsets, Quad, Rectangle, Rescale, Rounding, Staged,
    Sums, Tile, Walk,
};
use crate::fixed::Fraction;
use core::ops::Range;

/// The windows that a dense layer multiplies at once.
pub(crate) const PIXELS: usize = 4;

const HAS_FEW_REGISTERS: bool = cfg!(target_arch = "arm");

/// `$body` for each of the four, spelled out, which a build for size would otherwise not do.
#[rustfmt::skip]
macro_rules! each {
    ($lane:ident => $body:expr) => {
        [{ let $lane = 0; $body }, { let $lane = 1; $body }, { let $lane = 2; $body }, { let $lane = 3; $body }]
    };
}

#[inline(always)]
fn multiply_add(sum: &mut i32, value: i32, weight: i8) {
    *sum = sum.wrapping_add(value * i32::from(weight));
    // Otherwise the compiler makes all of a tile's products first, and runs out of registers.
    #[cfg(all(target_os = "none", any(target_arch = "arm", target_arch = "riscv32")))]
    // SAFETY: it is no instruction.
    unsafe {
        core::arch::asm!("/* {0} */", inout(reg) * sum, options(nostack, preserves_flags))
    };
}

/// Overwrites one pixel of `staged` with the quads of `input` at these offsets. An offset past the end
/// gives `padding`.
#[inline(always)]
pub(crate) fn stage(
    input: &[Quad],
    offsets: &Offsets<'_>,
    padding: i8,
    staged: &mut [Staged],
    pixel: usize,
) {
    let padding = Quad([padding; 4]);
    for (staged, &offset) in staged.iter_mut().zip(&*offsets.all) {
        staged[pixel % PIXELS] = *input.get(offset as usize).unwrap_or(&padding);
    }
}

/// The same with an offset for each byte.
#[inline(always)]
pub(crate) fn stage_bytes(
    input: &[i8],
    offsets: &Offsets<'_>,
    padding: i8,
    staged: &mut [Staged],
    pixel: usize,
) {
    for (staged, offsets) in staged.iter_mut().zip(offsets.all.as_chunks::<4>().0) {
        let Quad(bytes) = &mut staged[pixel % PIXELS];
        each!(lane => bytes[lane] = input.get(offsets[lane] as usize).copied().unwrap_or(padding));
    }
}

/// The same for some pixels whose windows follow one another in `input`.
#[inline(always)]
pub(crate) fn stage_rows(input: &[Quad], staged: &mut [Staged], pixels: Range<usize>) {
    let mut rest = input;
    for pixel in pixels {
        let window;
        (window, rest) = rest.split_at(staged.len());
        staged.iter_mut().zip(window).for_each(|(staged, quad)| staged[pixel % PIXELS] = *quad);
    }
}

/// Gives each pixel its sums for so many groups of outputs. Each pair of outputs has as many weights as
/// there are `staged`.
#[inline(never)]
pub(crate) fn multiply(
    staged: &[Staged],
    weights: &[[Quad; 2]],
    groups: usize,
    sums: &mut [Sums; PIXELS],
) {
    let len = staged.len();
    expect_weights(weights, 2 * groups, len, len);
    let mut rest = weights;
    #[allow(clippy::needless_range_loop, reason = "each pixel has such a group")]
    for group in 0..groups.min(BLOCK / 4) {
        let (first, second);
        (first, rest) = rest.split_at(len);
        (second, rest) = rest.split_at(len);
        if HAS_FEW_REGISTERS {
            for output in 0..4 {
                let mut column = [0; PIXELS];
                for (pixels, pair) in staged.iter().zip([first, second][output / 2]) {
                    let Quad(weights) = &pair[output % 2];
                    each!(lane => {
                        let weight = i32::from(weights[lane]);
                        each!(pixel => multiply_add(&mut column[pixel], weight, pixels[pixel].0[lane]));
                    });
                }
                each!(pixel => sums[pixel][group][output] = column[pixel]);
            }
            continue;
        }
        // Spelled out, the zeros stay in registers.
        let mut tile = each!(_pixel => each!(_output => 0));
        for (pixels, (first, second)) in staged.iter().zip(first.iter().zip(second)) {
            each!(lane => {
                let values = each!(pixel => i32::from(pixels[pixel].0[lane]));
                each!(output => {
                    let weight = [first, second][output / 2][output % 2].0[lane];
                    each!(pixel => multiply_add(&mut tile[pixel][output], values[pixel], weight));
                });
            });
        }
        each!(pixel => each!(output => sums[pixel][group][output] = tile[pixel][output]));
    }
}

/// Adds to each group's sums its products with `input`. The weights of one pair are a `stride` before
/// those of the next.
#[inline(never)]
pub(crate) fn dot(input: &[Quad], weights: &[[Quad; 2]], stride: usize, sums: &mut [[i32; 4]]) {
    expect_weights(weights, 2 * sums.len(), stride, input.len());
    let row = |pair: usize| &weights[pair * stride..][..input.len()];
    let (twos, rest) =
        if HAS_FEW_REGISTERS { (&mut [][..], sums) } else { sums.as_chunks_mut::<2>() };
    for (nth, sums) in twos.iter_mut().enumerate() {
        let ([a, b, c, d], mut total) = (each!(pair => row(4 * nth + pair)), *sums);
        for (Quad(values), ((a, b), (c, d))) in
            input.iter().zip(a.iter().zip(b).zip(c.iter().zip(d)))
        {
            each!(lane => {
                let value = i32::from(values[lane]);
                each!(at => multiply_add(&mut total[0][at], value, [a, b][at / 2][at % 2].0[lane]));
                each!(at => multiply_add(&mut total[1][at], value, [c, d][at / 2][at % 2].0[lane]));
            });
        }
        *sums = total;
    }
    for (group, sums) in (2 * twos.len()..).zip(rest) {
        let mut total = *sums;
        for (Quad(values), (a, b)) in
            input.iter().zip(row(2 * group).iter().zip(row(2 * group + 1)))
        {
            each!(lane => {
                let value = i32::from(values[lane]);
                each!(at => multiply_add(&mut total[at], value, [a, b][at / 2][at % 2].0[lane]));
            });
        }
        *sums = total;
    }
}

/// A rectangle of taps, with all that its loop needs worked out.
pub(crate) struct Taps(Rectangle, Option<Walk>);

impl Taps {
    pub(crate) fn new(rectangle: Rectangle) -> Self {
        let walk = rectangle.walk();
        Self(rectangle, walk)
    }

    /// See [`Rectangle::sum_with_checks`].
    #[inline(never)]
    pub(crate) fn sum(
        &self,
        input: &[i8],
        weights: &[Quad],
        counts: [usize; 2],
        sums: &mut [[i32; 4]],
    ) {
        let Self(rectangle, walk) = self;
        let Some(walk) =
            walk.as_ref().filter(|it| rectangle.fits(it, input, weights, counts, sums.len()))
        else {
            return rectangle.sum_with_checks(input, weights, counts, sums);
        };
        for (pixel, sums) in sums.chunks_exact_mut(counts[1]).take(counts[0]).enumerate() {
            let mut starts = (
                input.as_ptr().wrapping_add(pixel * rectangle.advance),
                weights.as_ptr().wrapping_add(walk.weights[0]),
            );
            let (twos, rest) =
                if HAS_FEW_REGISTERS { (&mut [][..], sums) } else { sums.as_chunks_mut::<2>() };
            // SAFETY: the walk fits the input and the weights, for each of these groups.
            unsafe {
                twos.iter_mut().for_each(|sums| *sums = self.next_groups(walk, &mut starts));
                rest.iter_mut().for_each(|sums| [*sums] = self.next_groups(walk, &mut starts));
            }
        }
    }

    /// The sums of one group or two, whose first tap is at `starts`. It moves those on to the next group's.
    ///
    /// # Safety
    ///
    /// The walk fits the input and the weights for so many groups from there.
    #[inline(always)]
    unsafe fn next_groups<const GROUPS: usize>(
        &self,
        &Walk { counts: [rows, columns], steps: [down, across], weights: [_, width], .. }: &Walk,
        starts: &mut (*const i8, *const Quad),
    ) -> [[i32; 4]; GROUPS] {
        let (zero_point, taps) = (i32::from(self.0.zero_point), self.0.kernel[1]);
        let (mut totals, mut row) = ([each!(_lane => 0); GROUPS], *starts);
        macro_rules! tap {
            ($column:expr) => {
                each!(group => if group < GROUPS {
                    // SAFETY: the caller's.
                    let (values, Quad(weights)) = unsafe {
                        (&*row.0.add($column * across + 4 * group).cast::<[i8; 4]>(), &*row.1.add($column + group * taps))
                    };
                    each!(lane => multiply_add(&mut totals[group % GROUPS][lane], i32::from(values[lane]) - zero_point, weights[lane]));
                })
            };
        }
        for _ in 0..rows {
            // A kernel of three has two columns at the image's edge.
            if columns == 3 || columns == 2 {
                tap!(0);
                tap!(1);
                if columns == 3 {
                    tap!(2);
                }
            } else {
                for column in 0..columns {
                    tap!(column);
                }
            }
            row = (row.0.wrapping_add(down), row.1.wrapping_add(width));
        }
        *starts = (starts.0.wrapping_add(4 * GROUPS), starts.1.wrapping_add(GROUPS * taps));
        totals
    }
}

/// Overwrites each output with the level nearest to its steps.
#[inline(never)]
pub(crate) fn requantize(tile: Tile<'_>, table: &[Rescale], rounding: &Rounding) {
    tile.for_each_pixel(table.len(), |sums, out| {
        for ((Quad(out), sums), it) in out.iter_mut().zip(sums).zip(table) {
            for lane in 0..4 {
                let sum = sums[lane].wrapping_add(it.corrections[lane]);
                out[lane] = rounding.nearest(sum, it.scales[lane], it.offsets[lane]);
            }
        }
    });
}

/// The same in fixed point.
#[inline(never)]
pub(crate) fn requantize_fixed(tile: Tile<'_>, table: &[Fractions], rounding: &Rounding) {
    let rounding = *rounding;
    if rounding.lift == 0 {
        return requantize_after_relu(tile, table, rounding.integers.1);
    }
    tile.for_each_pixel(table.len(), |sums, out| {
        for ((Quad(out), sums), it) in out.iter_mut().zip(sums).zip(table) {
            each!(lane => {
                let fraction = Fraction { mantissa: it.mantissas[lane], shift: it.shifts[lane] };
                out[lane] = rounding.level(fraction.of(sums[lane].wrapping_add(it.biases[lane])));
            });
        }
    });
}

/// The lowest level is the zero point, so a sum that is not positive needs no product.
#[inline(never)]
fn requantize_after_relu(tile: Tile<'_>, table: &[Fractions], [min, max]: [i32; 2]) {
    let most = (max - min) as u32;
    tile.for_each_pixel(table.len(), |sums, out| {
        for ((Quad(out), sums), it) in out.iter_mut().zip(sums).zip(table) {
            each!(lane => match sums[lane].wrapping_add(it.biases[lane]) {
                ..=0 => out[lane] = min as i8,
                sum => {
                    let wide = u64::from(sum as u32) * u64::from(it.mantissas[lane] as u32);
                    let twice = ((wide >> 32) as u32 + (wide as u32 >> 31)).wrapping_shr(it.shifts[lane].into());
                    out[lane] = (((twice + 1) >> 1).min(most) as i32 + min) as i8;
                }
            });
        }
    });
}

/// Adds `others` to `values`.
#[inline(always)]
pub(crate) fn add(values: &mut [i8], others: &[i8], addition: &Addition, rounding: &Rounding) {
    let (Addition { zero_points, fractions }, rounding) = (*addition, *rounding);
    for (value, &other) in values.iter_mut().zip(others) {
        let term = |nth: usize, level: i8| {
            let steps = (i32::from(level) - zero_points[nth]) << HEADROOM;
            if fractions[nth] == Fraction::HALF_OF_EVEN {
                steps >> 1
            } else {
                fractions[nth].of(steps)
            }
        };
        *value = rounding.level(fractions[2].of(term(0, *value).wrapping_add(term(1, other))));
    }
}

/// Adds each byte to its sum.
pub(crate) fn add_up(sums: &mut [i32], bytes: &[i8]) {
    sums.iter_mut().zip(bytes).for_each(|(sum, &byte)| *sum = sum.wrapping_add(byte.into()));
}

/// Keeps the greater of each two bytes.
pub(crate) fn keep_greater(best: &mut [i8], bytes: &[i8]) {
    best.iter_mut().zip(bytes).for_each(|(best, &byte)| *best = byte.max(*best));
}

/// Copies as many bytes as both have.
#[inline]
pub(crate) fn copy(to: &mut [u8], from: &[u8]) {
    let len = to.len().min(from.len());
    to[..len].copy_from_slice(&from[..len]);
}

/// Moves all but the first `by` bytes to the front.
#[inline]
pub(crate) fn shift(bytes: &mut [u8], by: usize) {
    bytes.copy_within(by.., 0);
}
