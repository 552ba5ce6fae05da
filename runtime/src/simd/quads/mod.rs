//! The inner loops of a microcontroller's `i8` layers, which work on four bytes at a time.
//!
//! [`plain`] says what each computes, and serves any core. A Cortex-M with DSP instructions has faster
//! ones with the same bits, and so has one with Helium. `firmware/kernels` holds them to the plain ones.
//! None loads or stores a word at an address that is not aligned.

#[cfg(all(cortex_m_dsp, not(cortex_m_helium)))]
mod dsp;
#[cfg(cortex_m_helium)]
mod helium;
pub(crate) mod plain;
mod rounding;

use core::ops::Range;
use core::slice::{from_raw_parts, from_raw_parts_mut};

use bytemuck::{Pod, Zeroable};
#[cfg(all(cortex_m_dsp, not(cortex_m_helium)))]
pub(crate) use dsp::*;
#[cfg(cortex_m_helium)]
pub(crate) use helium::*;
#[cfg(not(cortex_m_dsp))]
pub(crate) use plain::*;
pub(crate) use rounding::Rounding;

use crate::fixed::Fraction;

/// How many outputs of a pixel are summed before they are scaled. Their sums are on the stack.
pub(crate) const BLOCK: usize = 32;

/// The groups of sums that a depthwise layer has room for, of one pixel or several. A core that does more
/// in an instruction needs more, for its calls to cost as little.
pub(crate) const ROOM: usize = if cfg!(cortex_m_helium) { 64 } else { PIXELS * BLOCK / 4 };

/// A block's sums, in groups of four.
pub(crate) type Sums = [[i32; 4]; BLOCK / 4];

/// Some groups of outputs of some neighbouring pixels, whose sums are at hand.
pub(crate) struct Tile<'t> {
    pub(crate) pixels: usize,
    pub(crate) groups: usize,
    /// Each with the groups from one pixel's to the next's.
    pub(crate) sums: (&'t [[i32; 4]], usize),
    pub(crate) out: (&'t mut [Quad], usize),
}

impl Tile<'_> {
    /// Panics unless it has a pixel and a group, and all are within its slices and a table of this length.
    #[inline(always)]
    fn expect_fit(&self, table: usize) {
        let (last_pixel, last_group) = (self.pixels.wrapping_sub(1), self.groups.wrapping_sub(1));
        let last = |step: usize| last_pixel as u64 * step as u64 + last_group as u64;
        assert!(
            last_pixel < ROOM
                && last_group < table
                && last(self.sums.1) < self.sums.0.len() as u64
                && last(self.out.1) < self.out.0.len() as u64
        );
    }

    /// Gives `write` the sums and the outputs of each pixel.
    #[inline(always)]
    fn for_each_pixel(self, table: usize, mut write: impl FnMut(&[[i32; 4]], &mut [Quad])) {
        self.expect_fit(table);
        let (mut sums, mut out) = (self.sums.0.as_ptr(), self.out.0.as_mut_ptr());
        for _ in 0..self.pixels {
            // SAFETY: it fits, and the slices of one pixel are gone before those of the next are made.
            unsafe {
                write(from_raw_parts(sums, self.groups), from_raw_parts_mut(out, self.groups))
            };
            (sums, out) = (sums.wrapping_add(self.sums.1), out.wrapping_add(self.out.1));
        }
    }
}

/// How a group's sums become steps, in floats: `(sum + correction) × scale + offset`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Rescale {
    pub(crate) corrections: [i32; 4],
    pub(crate) scales: [f32; 4],
    pub(crate) offsets: [f32; 4],
}

/// The same in fixed point: a [`Fraction`] of `sum + bias`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Fractions {
    pub(crate) biases: [i32; 4],
    pub(crate) mantissas: [i32; 4],
    pub(crate) shifts: [u8; 4],
}

/// A sum of two tensors in fixed point. Each operand is less its zero point, with [`HEADROOM`].
#[derive(Clone, Copy)]
pub(crate) struct Addition {
    pub(crate) zero_points: [i32; 2],
    /// Of each operand, and then of their sum.
    pub(crate) fractions: [Fraction; 3],
}

pub(crate) const HEADROOM: u32 = 20;

/// Four bytes that one load can fetch.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(4))]
pub(crate) struct Quad(pub(crate) [i8; 4]);

impl Quad {
    /// The whole quads that `bytes` starts with: none, if it is not aligned.
    #[inline(always)]
    pub(crate) fn prefix(bytes: &[i8]) -> &[Self] {
        let len =
            if bytes.as_ptr().cast::<Self>().is_aligned() { bytes.len() / 4 } else { return &[] };
        // SAFETY: it is aligned, it is within `bytes`, and any four bytes are a quad.
        unsafe { from_raw_parts(bytes.as_ptr().cast(), len) }
    }
}

/// Room for a quad of each of [`PIXELS`] windows. How a row of these is used is each core's affair.
pub(crate) type Staged = [Quad; 4];

/// Where each quad of a window is in the input, or else each byte.
pub(crate) struct Offsets<'o> {
    all: &'o mut [u32],
    /// An input of this length has all of them, unless some are padding.
    reach: usize,
    /// How many at the front are not padding.
    unpadded: usize,
}

impl<'o> Offsets<'o> {
    /// That of a tap in the padding, which no input has.
    const PADDING: u32 = u32::MAX;

    pub(crate) fn new(all: &'o mut [u32]) -> Self {
        Self { all, reach: 0, unpadded: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    /// Starts anew. Those that are not set again are padding, if the window is to have any.
    pub(crate) fn clear(&mut self, has_padding: bool) {
        if has_padding {
            self.all.fill(Self::PADDING);
        }
        (self.reach, self.unpadded) = (0, 0);
    }

    /// Makes some of them `start`, and a `step` more for each.
    #[inline(never)]
    pub(crate) fn set(&mut self, some: Range<usize>, start: u32, step: u32) {
        let Some(steps) = some.len().checked_sub(1) else { return };
        let last = u64::from(start) + u64::from(step) * steps as u64;
        self.reach = self.reach.max(usize::try_from(last + 1).unwrap_or(usize::MAX));
        self.unpadded = if some.start == self.unpadded { some.end } else { 0 };
        self.all[some].iter_mut().fold(start, |next, offset| {
            *offset = next;
            next.wrapping_add(step)
        });
    }

    /// Whether each is an element of an input of this length.
    #[inline(always)]
    #[cfg_attr(not(cortex_m_dsp), allow(dead_code, reason = "a branch costs other cores little"))]
    fn are_within(&self, len: usize) -> bool {
        self.unpadded == self.all.len() && self.reach <= len
    }
}

/// A rectangle of the taps of a depthwise layer.
pub(crate) struct Rectangle {
    /// Its rows and columns of the kernel.
    pub(crate) ranges: [Range<usize>; 2],
    /// The bytes of input from one row to the next, and from one column to the next.
    pub(crate) steps: [usize; 2],
    /// Those from one pixel's first tap to the next's.
    pub(crate) advance: usize,
    /// The kernel's width, and its number of taps.
    pub(crate) kernel: [usize; 2],
    pub(crate) zero_point: i8,
}

/// A [`Rectangle`] that is not empty and lies within its kernel, for loops that check nothing.
#[derive(Clone, Copy)]
struct Walk {
    /// Its rows and its columns. A single column is turned into a row, where its weights allow.
    counts: [usize; 2],
    steps: [usize; 2],
    /// The quads of weights before the first tap, and from one row to the next.
    weights: [usize; 2],
    /// The bytes of input before the last tap.
    reach: usize,
}

impl Rectangle {
    fn walk(&self) -> Option<Walk> {
        let Self { ranges: [rows, columns], steps: [down, across], kernel: [width, taps], .. } =
            self;
        let last =
            |range: &Range<usize>, step: &usize| range.len().checked_sub(1)?.checked_mul(*step);
        let reach = last(rows, down)?.checked_add(last(columns, across)?)?;
        if columns.end > *width
            || rows.end.checked_mul(*width)? > *taps
            || reach > isize::MAX as usize
        {
            return None;
        }
        let first = rows.start * width + columns.start;
        Some(match width {
            1 => Walk { counts: [1, rows.len()], steps: [0, *down], weights: [first, 0], reach },
            _ => Walk {
                counts: [rows.len(), columns.len()],
                steps: self.steps,
                weights: [first, *width],
                reach,
            },
        })
    }

    /// Whether a walk for so many groups of so many pixels stays within the input, the weights and the sums.
    #[inline(always)]
    fn fits(
        &self,
        walk: &Walk,
        input: &[i8],
        weights: &[Quad],
        [pixels, groups]: [usize; 2],
        sums: usize,
    ) -> bool {
        let last = || (pixels - 1).checked_mul(self.advance)?.checked_add(walk.reach + 4 * groups);
        (1..=ROOM).contains(&pixels)
            && (1..=ROOM).contains(&groups)
            && pixels * groups <= sums
            && last().is_some_and(|end| end <= input.len())
            && self.kernel[1].checked_mul(groups).is_some_and(|len| len <= weights.len())
    }

    /// Gives each of so many pixels in turn its sums for so many groups of four channels. `input` starts at
    /// the first tap, and each group has a whole kernel of `weights`. The input's end may cut a group short.
    #[cold]
    #[inline(never)]
    pub(crate) fn sum_with_checks(
        &self,
        input: &[i8],
        weights: &[Quad],
        [pixels, groups]: [usize; 2],
        sums: &mut [[i32; 4]],
    ) {
        let Self { ranges: [rows, columns], steps: [down, across], kernel: [width, taps], .. } =
            self;
        for (at, sum) in sums[..pixels * groups].as_flattened_mut().iter_mut().enumerate() {
            let (channel, start) = (at % (4 * groups), at / (4 * groups) * self.advance);
            *sum = 0;
            for (y, row) in rows.clone().enumerate() {
                let mut tap = start + channel + y * down;
                for Quad(weights) in &weights[channel / 4 * taps + row * width..][columns.clone()] {
                    let centered = i32::from(input.get(tap).copied().unwrap_or(0))
                        - i32::from(self.zero_point);
                    (*sum, tap) = (
                        sum.wrapping_add(centered * i32::from(weights[channel % 4])),
                        tap + across,
                    );
                }
            }
        }
    }
}

/// Panics unless each of so many pairs, a `stride` apart, has `len` weights.
#[inline(always)]
fn expect_weights(weights: &[[Quad; 2]], pairs: usize, stride: usize, len: usize) {
    assert!(
        (1..=BLOCK / 2).contains(&pairs)
            && (1..=stride).contains(&len)
            && stride <= usize::MAX / BLOCK
            && (pairs - 1) * stride + len <= weights.len()
    );
}
