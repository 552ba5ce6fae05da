//! The inner loops of a microcontroller's `i8` layers, which work on four bytes at a time.
//!
//! [`plain`] says what each computes, and serves any core. A Cortex-M with DSP instructions has
//! faster ones with the same bits, to which `firmware/kernels` holds them. None loads or stores a word
//! at an address that is not aligned.

#[cfg(cortex_m_dsp)]
mod dsp;
pub(crate) mod plain;
mod rounding;

use bytemuck::{Pod, Zeroable};
#[cfg(cortex_m_dsp)]
pub(crate) use dsp::{Taps, dot, multiply, requantize, requantize_fixed, stage};
pub(crate) use plain::stage_bytes;
#[cfg(not(cortex_m_dsp))]
pub(crate) use plain::{Taps, dot, multiply, requantize, requantize_fixed, stage};
pub(crate) use rounding::Rounding;

/// How many outputs of a pixel are summed before they are scaled. Their sums are on the stack.
pub(crate) const BLOCK: usize = 32;

/// A block's sums, in groups of four.
pub(crate) type Sums = [[i32; 4]; BLOCK / 4];

/// For each output of a group a scale, and then for each an offset.
pub(crate) type Rescale = [[f32; 4]; 2];

/// For each output a bias, and the mantissa and the shift of a [multiplier](crate::fixed::Multiplier).
#[derive(Clone, Copy)]
pub(crate) struct Multipliers<'a> {
    rows: &'a [[i32; 3]],
    /// Whether each is zero, or is normal and below a half, as nearly all are.
    #[cfg(cortex_m_dsp)]
    are_small: bool,
}

impl<'a> Multipliers<'a> {
    pub(crate) fn new(rows: &'a [[i32; 3]]) -> Self {
        Self {
            rows,
            #[cfg(cortex_m_dsp)]
            are_small: rows
                .iter()
                .all(|row| matches!(row, [_, 0, 0] | [_, 0x4000_0000..=i32::MAX, -31..0])),
        }
    }

    #[inline(always)]
    pub(crate) fn from(mut self, first: usize) -> Self {
        self.rows = &self.rows[first..];
        self
    }
}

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
        unsafe { core::slice::from_raw_parts(bytes.as_ptr().cast(), len) }
    }
}

/// A quad of each of two pixels, widened. The order is the one in which `sxtb16` unpacks a quad of
/// weights: 0, 2, 1, 3.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(4))]
pub(crate) struct Staged(pub(crate) [[i16; 4]; 2]);
