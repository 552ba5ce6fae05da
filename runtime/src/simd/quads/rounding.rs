//! From a sum to the level nearest to `sum × scale + offset`, as `f32` arithmetic has it.

use crate::simd::integer::Levels;

/// The bits of a step's fraction, in fixed point.
const FRACTION: u32 = 16;

/// In fixed point, how near a tie an estimate may be. It is at most 3 from the true value, and the
/// three roundings of floats below 2¹⁵ together move that by at most 256.
const MARGIN: i32 = 512;

/// [`Levels`], prepared for integers.
#[derive(Clone, Copy)]
pub(crate) struct Rounding {
    /// The zero point, and the lowest and the highest level.
    pub(super) integers: (i32, [i32; 2]),
    /// The steps from the lowest level to the zero point.
    pub(super) lift: i32,
    /// Words of four equal bytes: what takes the highest level, counted from the lowest, to 255, and
    /// what takes it from there to its own value.
    pub(super) caps: [u32; 2],
}

impl Rounding {
    /// `min` is at most `max`.
    pub(crate) fn new(zero_point: i8, [min, max]: [i8; 2]) -> Self {
        let every_byte = |byte: i8| u32::from(byte as u8) * 0x0101_0101;
        let caps = [every_byte(!max.wrapping_sub(min)), every_byte(max.wrapping_add(1))];
        let integers = (zero_point.into(), [min.into(), max.into()]);
        Self { integers, lift: i32::from(zero_point) - i32::from(min), caps }
    }

    /// The level so many steps from the zero point, or the nearest that there is.
    #[inline(always)]
    pub(crate) fn level(&self, steps: i32) -> i8 {
        let (zero_point, [min, max]) = self.integers;
        steps.wrapping_add(zero_point).max(min).min(max) as i8
    }

    /// A core without an FPU takes hundreds of instructions for the floats, so they decide only
    /// what an estimate in integers cannot.
    #[inline(always)]
    pub(super) fn nearest(&self, sum: i32, scale: f32, offset: f32) -> i8 {
        let Some(steps) = sure_steps(sum, scale.to_bits(), offset.to_bits()) else {
            return self.in_floats(sum, scale, offset);
        };
        let from_lowest = (steps + self.lift).clamp(0, 255) as u8;
        from_lowest.saturating_add(self.caps[0] as u8).wrapping_add(self.caps[1] as u8) as i8
    }

    #[cold]
    #[inline(never)]
    fn in_floats(&self, sum: i32, scale: f32, offset: f32) -> i8 {
        let (zero_point, [min, max]) = self.integers;
        let levels = Levels::new(zero_point as i8, [min as i8, max as i8]);
        levels.map_or(0, |levels| levels.nearest(sum as f32 * scale + offset))
    }
}

/// The nearest whole number, given the bits of two floats, unless a term is large, the scale
/// is unusual, or the result is near a tie.
#[inline(always)]
fn sure_steps(sum: i32, scale: u32, offset: u32) -> Option<i32> {
    // A float is this times 2 to the power of its exponent less 157.
    let mantissa = |bits: u32| ((bits << 8 | 1 << 31) >> 1) as i32;
    // A negative scale has the sign above its exponent, and so is too large.
    let up = (scale >> 23).wrapping_sub(157 - 32 - FRACTION);
    let down = (157 - FRACTION).saturating_sub(offset >> 23 & 0xFF);
    if up > 31 || (sum << up) >> up != sum || down < 2 {
        return None;
    }
    let product = ((i64::from(sum << up) * i64::from(mantissa(scale))) >> 32) as i32;
    let magnitude = mantissa(offset) >> down.min(31);
    let signed = if (offset as i32) < 0 { -magnitude } else { magnitude };
    let estimate = product + signed + (1 << (FRACTION - 1));
    let is_sure = (estimate + MARGIN) & ((1 << FRACTION) - 1) >= 2 * MARGIN;
    is_sure.then_some(estimate >> FRACTION)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::linalg::testing::config;

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn integers_give_the_level_that_floats_do(
            scale in prop_oneof![any::<f32>(), (-24..4).prop_map(|n| libm::exp2f(n as f32)), (-24.0..4.0_f32).prop_map(libm::exp2f)],
            offset in prop_oneof![any::<f32>(), Just(0.5), -200.0..200.0_f32, -2e4..2e4_f32],
            (zero_point, min, max) in (any::<i8>(), i8::MIN..-90, 90..=i8::MAX),
        ) {
            let levels = Levels::new(zero_point, [min, max]).unwrap();
            let rounding = Rounding::new(zero_point, [min, max]);
            // The sums on either side of each tie, and the extremes.
            let ties = (-260..260).map(|steps| ((steps as f32 + 0.5 - offset) / scale) as i32);
            for tie in ties.chain([i32::MIN, 0, i32::MAX]) {
                for sum in [-90, -9, -1, 0, 1, 9, 90].map(|by| tie.saturating_add(by)) {
                    let want = levels.nearest(sum as f32 * scale + offset);
                    prop_assert_eq!(rounding.nearest(sum, scale, offset), want, "{}", sum);
                }
            }
        }
    }

    #[test]
    fn floats_are_seldom_needed_at_a_common_scale() {
        let is_unsure =
            |sum: &i32| sure_steps(*sum, 0.0037_f32.to_bits(), (-3.3_f32).to_bits()).is_none();
        assert!((-50_000..50_000).filter(is_unsure).count() < 2_000);
    }
}
