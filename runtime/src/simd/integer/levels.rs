//! Rounding a result to an `i8`, which every target does in the same way.

use crate::whole::nearest_integer;

/// The integers that a result may take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Levels {
    pub(super) zero_point: i8,
    /// In steps from the zero point.
    pub(super) low: f32,
    pub(super) high: f32,
    bounds: [i8; 2],
}

impl Levels {
    pub(crate) fn new(zero_point: i8, bounds @ [min, max]: [i8; 2]) -> Option<Self> {
        let steps = |level| f32::from(i16::from(level) - i16::from(zero_point));
        (min <= max).then(|| Self { zero_point, low: steps(min), high: steps(max), bounds })
    }

    /// What it was made from.
    #[inline(always)]
    pub(crate) fn as_integers(self) -> (i8, [i8; 2]) {
        (self.zero_point, self.bounds)
    }

    /// Whether any of them stands for a number below zero.
    #[inline(always)]
    pub(crate) fn has_negatives(self) -> bool {
        self.low < 0.0
    }

    /// The level nearest to so many whole steps from the zero point.
    #[inline(always)]
    pub(crate) fn at(self, steps: i32) -> i8 {
        let [min, max] = self.bounds.map(i32::from);
        steps.saturating_add(self.zero_point.into()).max(min).min(max) as i8
    }

    /// The level nearest to so many steps from the zero point. A tie goes to an even number of
    /// steps, and NaN to the lowest level.
    #[inline(always)]
    pub(crate) fn nearest(self, steps: f32) -> i8 {
        (self.nearest_steps(steps) as i8).wrapping_add(self.zero_point)
    }

    /// The steps to that level.
    #[inline(always)]
    pub(super) fn nearest_steps(self, steps: f32) -> i32 {
        let steps = if steps > self.low { steps } else { self.low };
        let steps = if steps < self.high { steps } else { self.high };
        nearest_integer(steps)
    }
}
