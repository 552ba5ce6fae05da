//! For any core. Sums wrap, though the compiler makes no layer in which they could.

#![cfg_attr(cortex_m_dsp, allow(dead_code, reason = "only some serve for unaligned bytes"))]

use core::ops::Range;

use super::{Multipliers, Quad, Rescale, Rounding, Staged, Sums};
use crate::fixed::Multiplier;

/// `$body` for each of the four, spelled out, which a build for size would otherwise not do.
macro_rules! each {
    ($lane:ident => $body:expr) => {
        [
            {
                let $lane = 0;
                $body
            },
            {
                let $lane = 1;
                $body
            },
            {
                let $lane = 2;
                $body
            },
            {
                let $lane = 3;
                $body
            },
        ]
    };
}

#[inline(always)]
fn centered(bytes: &[i8; 4], zero_point: i8) -> [i16; 4] {
    let [a, b, c, d] = each!(lane => i16::from(bytes[lane]) - i16::from(zero_point));
    [a, c, b, d]
}

/// `sum` plus the products of a quad of weights with inputs in [`Staged`]'s order.
#[inline(always)]
fn accumulate(sum: i32, &[a, c, b, d]: &[i16; 4], Quad(weights): &Quad) -> i32 {
    let [a, b, c, d] = each!(lane => i32::from([a, b, c, d][lane]) * i32::from(weights[lane]));
    sum.wrapping_add(a + b + c + d)
}

/// Overwrites the first or the second pixel of `staged` with the quads of `input` at these offsets,
/// less the zero point. An offset past the end gives zeros.
#[inline(never)]
pub(crate) fn stage(
    input: &[i8],
    offsets: &[u32],
    zero_point: i8,
    staged: &mut [Staged],
    pixel: usize,
) {
    for (staged, &offset) in staged.iter_mut().zip(offsets) {
        let quad = input.as_chunks().0.get(offset as usize);
        staged.0[pixel % 2] = quad.map_or([0; 4], |quad| centered(quad, zero_point));
    }
}

/// The same with an offset for each byte.
#[inline(never)]
pub(crate) fn stage_bytes(
    input: &[i8],
    offsets: &[[u32; 4]],
    zero_point: i8,
    staged: &mut [Staged],
    pixel: usize,
) {
    for (staged, offsets) in staged.iter_mut().zip(offsets) {
        let bytes = each!(lane => input.get(offsets[lane] as usize).copied().unwrap_or(zero_point));
        staged.0[pixel % 2] = centered(&bytes, zero_point);
    }
}

/// Gives each of two pixels its sums for so many pairs of outputs. Each pair has as many weights as
/// there are `staged`, and there is at least one of both.
pub(crate) fn multiply(
    staged: &[Staged],
    weights: &[[Quad; 2]],
    pairs: usize,
    sums: &mut [Sums; 2],
) {
    for (pair, weights) in weights.chunks(staged.len()).take(pairs).enumerate() {
        let mut tile = [0; 4];
        for (Staged(pixels), weights) in staged.iter().zip(weights) {
            tile = each!(at => accumulate(tile[at], &pixels[at / 2], &weights[at % 2]));
        }
        each!(at => sums[at / 2].as_flattened_mut()[2 * pair + at % 2] = tile[at]);
    }
}

/// Adds to the sums of two pairs of outputs their products with `input` less the zero point.
pub(crate) fn dot(input: &[Quad], zero_point: i8, weights: [&[[Quad; 2]]; 2], sums: &mut [i32; 4]) {
    for (Quad(bytes), pairs) in input.iter().zip(weights[0].iter().zip(weights[1])) {
        let (values, pairs) = (&centered(bytes, zero_point), [pairs.0, pairs.1]);
        *sums = each!(at => accumulate(sums[at], values, &pairs[at / 2][at % 2]));
    }
}

/// A rectangle of the taps of a depthwise layer.
pub(crate) struct Taps {
    /// Its rows and columns of the kernel.
    pub(super) ranges: [Range<usize>; 2],
    /// The bytes of input from one row to the next, and from one column to the next.
    pub(super) steps: [usize; 2],
    /// The kernel's width, and its number of taps.
    pub(super) kernel: [usize; 2],
    pub(super) zero_point: i8,
}

impl Taps {
    pub(crate) fn new(
        ranges: [Range<usize>; 2],
        steps: [usize; 2],
        kernel: [usize; 2],
        zero_point: i8,
    ) -> Self {
        Self { ranges, steps, kernel, zero_point }
    }

    /// Gives each group of four channels its sums. `input` starts at the rectangle's first tap, and
    /// each group has a whole kernel of `weights`. The last group may read past its pixel.
    #[inline(never)]
    pub(crate) fn sum(&self, input: &[i8], weights: &[Quad], sums: &mut [[i32; 4]]) {
        let Self { ranges: [rows, columns], steps, kernel: [width, taps], zero_point } = self;
        for (group, sums) in sums.iter_mut().enumerate() {
            let mut total = [0_i32; 4];
            for (down, row) in rows.clone().enumerate() {
                let mut start = 4 * group + down * steps[0];
                for Quad(weights) in &weights[group * taps + row * width..][columns.clone()] {
                    let values = match input[start..] {
                        [a, b, c, d, ..] => [a, b, c, d],
                        ref last => each!(lane => last.get(lane).copied().unwrap_or(0)),
                    };
                    total = each!(lane => {
                        let value = i32::from(values[lane]) - i32::from(*zero_point);
                        total[lane].wrapping_add(value * i32::from(weights[lane]))
                    });
                    start += steps[1];
                }
            }
            *sums = total;
        }
    }
}

/// Overwrites each output with the level nearest to `sum × scale + offset`.
#[inline(never)]
pub(crate) fn requantize(
    sums: &[[i32; 4]],
    rescale: &[Rescale],
    rounding: &Rounding,
    out: &mut [i8],
) {
    for (at, (slot, &sum)) in out.iter_mut().zip(sums.as_flattened()).enumerate() {
        let [scales, offsets] = &rescale[at / 4];
        *slot = rounding.nearest(sum, scales[at % 4], offsets[at % 4]);
    }
}

/// The same in fixed point.
#[inline(never)]
pub(crate) fn requantize_fixed(
    sums: &Sums,
    multipliers: Multipliers<'_>,
    rounding: &Rounding,
    out: &mut [i8],
) {
    let (zero_point, [min, max]) = rounding.integers;
    for ((slot, &sum), &[bias, mantissa, shift]) in
        out.iter_mut().zip(sums.as_flattened()).zip(multipliers.rows)
    {
        let sum = sum.wrapping_add(bias);
        let steps = match !shift as u32 {
            // The usual case, in fewer instructions: the last bit of the shift does the rounding.
            bits @ ..31 => {
                let product = ((i64::from(sum) * i64::from(mantissa) + (1 << 30)) >> 31) as i32;
                (product.wrapping_add(product >> 31) >> bits).wrapping_add(1) >> 1
            }
            _ => apply(Multiplier { mantissa, shift }, sum),
        };
        *slot = steps.wrapping_add(zero_point).max(min).min(max) as i8;
    }
}

#[cold]
#[inline(never)]
fn apply(multiplier: Multiplier, sum: i32) -> i32 {
    multiplier.apply(sum)
}
