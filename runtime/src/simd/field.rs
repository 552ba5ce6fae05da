//! Numbers that are narrower than `f32`, and conversions with no branch, which the compiler can vectorize.

use super::level::vectorized;
use crate::DType;

/// One of the numbers that share a 32-bit word.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Field {
    F32,
    /// The low half of the word, or else the high one.
    BF16 {
        is_high: bool,
    },
    F16 {
        is_high: bool,
    },
    /// So many bits from `start` up. They hold an integer plus half of their range.
    Int {
        bits: u32,
        start: u32,
    },
}

impl Field {
    #[inline(always)]
    pub(crate) fn of(self, word: u32) -> f32 {
        match self {
            Self::F32 => f32::from_bits(word),
            Self::BF16 { is_high } => {
                f32::from_bits(if is_high { word & !0xFFFF } else { word << 16 })
            }
            Self::F16 { is_high } => from_f16(if is_high { word >> 16 } else { word & 0xFFFF }),
            Self::Int { bits, start } => {
                let signed = (word ^ Self::signs(bits)) << (32 - bits - start);
                (signed.cast_signed() >> (32 - bits)) as f32
            }
        }
    }

    /// The highest bit of each field of this width.
    #[inline(always)]
    pub(crate) fn signs(bits: u32) -> u32 {
        (u32::MAX / ((1 << bits) - 1)) << (bits - 1)
    }
}

/// The distance between the two formats' exponents, in the bits of an `f32`.
const F16_BIAS: u32 = (127 - 15) << 23;
const LEAST_NORMAL_F16: u32 = F16_BIAS + (1 << 23);
const INFINITY: u32 = f32::INFINITY.to_bits();

#[inline(always)]
fn from_f16(half: u32) -> f32 {
    let magnitude = (half & 0x7FFF) << 13;
    let subnormal = f32::from_bits(magnitude + LEAST_NORMAL_F16) - f32::from_bits(LEAST_NORMAL_F16);
    let bits = if half & 0x7C00 == 0 { subnormal.to_bits() } else { magnitude + F16_BIAS };
    let bits = if half & 0x7C00 == 0x7C00 { magnitude | INFINITY } else { bits };
    f32::from_bits(bits | (half & 0x8000) << 16)
}

/// Drops so many low bits, and rounds a tie to even.
#[inline(always)]
fn rounded(bits: u32, dropped: u32) -> u32 {
    bits.wrapping_add((1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped
}

#[inline(always)]
fn to_f16(value: f32) -> u32 {
    let magnitude = value.abs().to_bits();
    // The last place of a half is that of the least subnormal, so adding it rounds.
    let subnormal = (value.abs() + 0.5).to_bits().wrapping_sub(0.5_f32.to_bits());
    let normal = rounded(magnitude.wrapping_sub(F16_BIAS), 13).min(0x7C00);
    let half = if magnitude < LEAST_NORMAL_F16 { subnormal } else { normal };
    let half = if magnitude > INFINITY { 0x7E00 | magnitude >> 13 & 0x3FF } else { half };
    half | value.to_bits() >> 16 & 0x8000
}

#[inline(always)]
fn to_bf16(value: f32) -> u32 {
    if value.is_nan() { value.to_bits() >> 16 | 0x40 } else { rounded(value.to_bits(), 16) }
}

/// Converts as many 16-bit floats of this dtype as both have room for.
pub(crate) fn widen(dtype: DType, halves: &[u8], values: &mut [f32]) {
    let pairs =
        values.iter_mut().zip(halves.as_chunks().0.iter().map(|&it| u16::from_le_bytes(it)));
    vectorized(
        #[inline(always)]
        || match dtype {
            DType::F16 => pairs.for_each(|(to, half)| *to = from_f16(half.into())),
            _ => pairs.for_each(|(to, half)| *to = f32::from_bits(u32::from(half) << 16)),
        },
    );
}

/// The reverse of [`widen`].
pub(crate) fn narrow(dtype: DType, values: &[f32], halves: &mut [u8]) {
    let pairs = halves.as_chunks_mut().0.iter_mut().zip(values);
    vectorized(
        #[inline(always)]
        || match dtype {
            DType::F16 => pairs.for_each(|(to, &value)| *to = (to_f16(value) as u16).to_le_bytes()),
            _ => pairs.for_each(|(to, &value)| *to = (to_bf16(value) as u16).to_le_bytes()),
        },
    );
}

#[cfg(test)]
mod tests {
    use half::{bf16, f16};

    use super::*;

    #[test]
    fn every_half_converts_as_the_half_crate_has_it_and_so_do_the_floats_around_it() {
        for bits in 0..=u16::MAX {
            let (got, want) = (from_f16(bits.into()), f16::from_bits(bits).to_f32());
            assert!(got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan(), "{bits}");
            for (exact, tie) in [(want.to_bits(), 1 << 12), (u32::from(bits) << 16, 1 << 15)] {
                for value in [0, tie - 1, tie, tie + 1].map(|by| f32::from_bits(exact + by)) {
                    assert_eq!(to_f16(value), f16::from_f32(value).to_bits().into(), "{value}");
                    assert_eq!(to_bf16(value), bf16::from_f32(value).to_bits().into(), "{value}");
                }
            }
        }
    }
}
