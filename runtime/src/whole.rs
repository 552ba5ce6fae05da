//! Rounding a float below 2²² by one addition, which every core and every vector level can do.

/// Adding this leaves no bits for a fraction, and the integer in the low ones. A tie goes to even.
pub(crate) const ROUNDER: f32 = 12_582_912.0;

#[inline(always)]
pub(crate) fn nearest_whole(value: f32) -> f32 {
    value + ROUNDER - ROUNDER
}

#[inline(always)]
pub(crate) fn nearest_integer(value: f32) -> i32 {
    (value + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()).cast_signed()
}
