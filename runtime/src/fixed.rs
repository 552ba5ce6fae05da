//! Fixed-point arithmetic, with the roundings of TensorFlow Lite Micro's reference kernels.
//!
//! A number with `n` integer bits is an `i32` that counts in steps of `2ⁿ⁻³¹`. The compiler fills its
//! tables from these same functions.

use bytemuck::{Pod, Zeroable};

/// The square root of a half.
const ROOT_HALF: i32 = 1_518_500_250;

/// A factor of `mantissa × 2^(shift - 31)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs, reason = "the formula says it")]
pub struct Multiplier {
    pub mantissa: i32,
    pub shift: i32,
}

impl Multiplier {
    pub(crate) const HALF: Self = Self { mantissa: 1 << 30, shift: 0 };

    /// The nearest one to a finite factor.
    pub fn of(factor: f64) -> Self {
        let (fraction, shift) = libm::frexp(factor);
        let mantissa = libm::round(fraction * 2_147_483_648.0) as i64;
        let carry = i32::from(mantissa == 1 << 31);
        match shift + carry {
            ..-31 => Self::default(),
            shift => Self { mantissa: (mantissa >> carry) as i32, shift },
        }
    }

    /// Rounds twice: the product with the mantissa upward, and then the shift away from zero.
    #[inline(always)]
    pub fn apply(self, value: i32) -> i32 {
        let shift = self.shift.clamp(-31, 31);
        let wide = i64::from(value << shift.max(0)) * i64::from(self.mantissa);
        shift_right(((wide + (1 << 30)) >> 31) as i32, (-shift).max(0) as u32)
    }

    /// For a sum of 48 bits. It takes only 16 bits of the mantissa, and rounds once.
    pub fn apply_wide(self, value: i64) -> i32 {
        let shift = 15 - self.shift.clamp(-31, 14);
        (value.wrapping_mul(self.short_mantissa().into()).wrapping_add(1 << (shift - 1)) >> shift)
            as i32
    }

    /// The mantissa, rounded to 16 bits.
    pub fn short_mantissa(self) -> i32 {
        self.mantissa.saturating_add(1 << 15) >> 16
    }

    /// One over the square root of a whole number, by five of Newton's steps.
    pub fn inverse_root(value: i32) -> Self {
        if value <= 1 {
            return Self { mantissa: i32::MAX, shift: 0 };
        }
        // An even shift brings it to between a quarter and one, with three integer bits.
        let pairs = (value.leading_zeros() as i32 - 1) / 2 - 1;
        let normal = if pairs < 0 { value >> 2 } else { value << (2 * pairs) };
        let (half, mut root) = (shift_right(normal >> 1, 1), 1 << 28);
        for _ in 0..5 {
            let cube = shift_left(product(product(root, root), root), 6);
            root = shift_left(product(3 << 27, root).wrapping_sub(product(half, cube)), 3);
        }
        Self {
            mantissa: product(root, ROOT_HALF) << (pairs - 11).max(0),
            shift: (pairs - 11).min(0),
        }
    }
}

/// A [`Multiplier`] below a half, in the form in which a microcontroller applies it in the fewest steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fraction {
    /// Twice the multiplier's, less 2³².
    pub mantissa: i32,
    /// One less than the bits by which the product is shifted down.
    pub shift: u8,
}

impl Fraction {
    /// A half, if it is applied to even numbers only.
    pub(crate) const HALF_OF_EVEN: Self = Self { mantissa: 0, shift: 0 };

    /// The one that gives the same as a multiplier, if there is one.
    pub fn like(multiplier: Multiplier) -> Option<Self> {
        match multiplier {
            Multiplier { mantissa: 0, .. } => Some(Self { mantissa: 0, shift: 31 }),
            Multiplier { mantissa: mantissa @ 0x4000_0000.., shift: shift @ -31..0 } => {
                Some(Self { mantissa: mantissa << 1, shift: !shift as u8 })
            }
            _ => None,
        }
    }

    /// The last bit of the shift does the second rounding.
    #[inline(always)]
    pub(crate) fn of(self, value: i32) -> i32 {
        let wide = i64::from(value) * i64::from(self.mantissa);
        let product = ((wide >> 32) as i32).wrapping_sub(wide as i32 >> 31).wrapping_add(value);
        product.wrapping_add(product >> 31).wrapping_shr(self.shift.into()).wrapping_add(1) >> 1
    }
}

/// Its integer bits are those of both factors together.
pub fn product(a: i32, b: i32) -> i32 {
    ((i64::from(a) * i64::from(b) + (1 << 30)) >> 31).min(i32::MAX.into()) as i32
}

/// A tie goes away from zero. `bits` is below 32.
#[inline(always)]
pub fn shift_right(value: i32, bits: u32) -> i32 {
    let mask = !(-1 << bits);
    (value >> bits) + i32::from(value & mask > (mask >> 1) - (value >> 31))
}

/// It saturates.
fn shift_left(value: i32, bits: u32) -> i32 {
    (i64::from(value) << bits.min(32)).clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

fn midpoint(a: i32, b: i32) -> i32 {
    let sum = i64::from(a) + i64::from(b);
    ((sum + sum.signum()) / 2) as i32
}

/// `exp` of a number that is not positive, and has at most five integer bits. The result has none.
pub fn exp(value: i32, integer_bits: u32) -> i32 {
    /// `exp` of -1/8, and then of -1/4, -1/2 and so on up to -16.
    const CENTER: i32 = 1_895_147_668;
    const POWERS: [i32; 7] =
        [1_672_461_947, 1_302_514_674, 790_015_084, 290_630_308, 39_332_535, 720_401, 242];
    const THIRD: i32 = 715_827_883;

    // Taylor's series serves the last quarter, and each further bit multiplies by its own power.
    let quarter_bit = 29 - integer_bits;
    let part = value | -1 << quarter_bit;
    let x = shift_left(part, integer_bits) + (1 << 28);
    let square = product(x, x);
    let higher = shift_right(product(square, square), 2) + product(square, x);
    let near = CENTER + product(CENTER, x + shift_right(product(higher, THIRD) + square, 1));
    let quarters = part.wrapping_sub(value) as u32 >> quarter_bit;
    let powers = POWERS.iter().enumerate().filter(|(bit, _)| quarters >> bit & 1 != 0);
    if value == 0 {
        i32::MAX
    } else {
        powers.fold(near, |result, (_, &power)| product(result, power))
    }
}

/// `2 / (1 + x)` with two integer bits, by three of Newton's steps. `x` has none, and is not negative.
fn twice_inverse(x: i32) -> i32 {
    // The line 48/17 - 32/17 × half is the best first guess.
    let half = midpoint(x, i32::MAX);
    (0..3).fold(1_515_870_810 + product(half, -1_010_580_540), |guess, _| {
        let error = (1_i32 << 29).wrapping_sub(product(half, guess));
        guess.wrapping_add(shift_left(product(guess, error), 2))
    })
}

/// `1 / (1 + x)`, with no integer bits on either side.
pub fn inverse_of_one_plus(x: i32) -> i32 {
    shift_left(twice_inverse(x), 1)
}

/// `(1 - x) / (1 + x)`, likewise.
pub fn one_less_over_one_plus(x: i32) -> i32 {
    shift_left(twice_inverse(x).wrapping_sub(1 << 29), 2)
}

/// One over a positive number, once that is shifted to between one and two; and its leading zeros.
pub(crate) fn inverse(value: i32) -> (i32, i32) {
    let zeros = value.leading_zeros();
    (inverse_of_one_plus(value.wrapping_shl(zeros) & i32::MAX), zeros as i32)
}

/// The logarithm, with five integer bits, of a number from one up with twelve.
pub(crate) fn log(value: i32) -> i32 {
    const LN_2: i32 = 1_488_522_236;
    const ROOT_ROOT_HALF: i32 = 1_805_811_301;
    /// Those of a Padé approximant about that root: 11r/240, r/20, 2/r - r and r/4, where r⁴ = 2.
    const FACTORS: [i32; 4] = [117_049_297, 127_690_142, 1_057_819_769, 638_450_708];

    // Of two ways to split it into a fraction and a power of two, one does not saturate.
    let value = value.max(1 << 19);
    let (own, halved) = (value.leading_zeros(), product(value, ROOT_HALF).leading_zeros() - 1);
    let fraction =
        shift_left(product(value << (own - 1), ROOT_HALF), 1).min(shift_left(value, halved));
    let power = |zeros: u32, quarters: i32| (4 * (12 - zeros as i32) + quarters) << 23;

    let offset = 2 * (fraction - ROOT_ROOT_HALF);
    let square = product(offset, offset);
    let above = product(offset, fraction) + product(product(offset, square), FACTORS[0]);
    let series = FACTORS[2] + offset + product(FACTORS[1], square);
    let below = product(midpoint(fraction, ROOT_ROOT_HALF), series) + product(FACTORS[3], offset);
    let rest = product(shift_right(above, 6), inverse_of_one_plus(below));
    shift_left(product(power(own, 1).max(power(halved, -1)), LN_2) + rest, 1)
}

/// The bits by which an operation on two operands shifts both, before it brings them to one scale.
pub fn headroom(operation: &str, is_wide: bool) -> u32 {
    match operation {
        "squared_difference" => [7, 0][usize::from(is_wide)],
        _ => [20, 15][usize::from(is_wide)],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn real(value: i32, integer_bits: i32) -> f64 {
        libm::ldexp(value.into(), integer_bits - 31)
    }

    #[test]
    fn a_multiplier_rounds_twice() {
        let quarter = Multiplier::of(0.25);
        assert_eq!(quarter, Multiplier { mantissa: 1 << 30, shift: -1 });
        // One rounding would give 0 for a quarter, and -1 for three quarters below zero too.
        assert_eq!([1, 2, -1, -2, -3].map(|value| quarter.apply(value)), [1, 1, 0, -1, -1]);
        assert_eq!([1, 2, -1, -2, -3].map(|value| quarter.apply_wide(value)), [0, 1, 0, 0, -1]);
        assert_eq!(Multiplier::of(1.0 - 1e-12), Multiplier { mantissa: 1 << 30, shift: 1 });
        assert_eq!(Multiplier::of(1e-12).apply(i32::MAX), 0);
    }

    #[test]
    fn a_fraction_gives_what_its_multiplier_does() {
        for factor in [0.0, 1e-12, 1e-9, 0.003, 0.25, 0.4999] {
            let multiplier = Multiplier::of(factor);
            let fraction = Fraction::like(multiplier).unwrap();
            for value in (-2000..2000).chain((i32::MIN..=i32::MAX).step_by(999_983)) {
                assert_eq!(fraction.of(value), multiplier.apply(value), "{factor} of {value}");
            }
        }
        assert_eq!(Fraction::like(Multiplier::of(0.5)), None);
        assert_eq!([-6, 0, 6].map(|even| Fraction::HALF_OF_EVEN.of(even)), [-3, 0, 3]);
    }

    #[test]
    fn each_function_is_near_the_real_one() {
        for value in (1 << 19..i32::MAX).step_by(1_234_567) {
            let Multiplier { mantissa, shift } = Multiplier::inverse_root(value);
            let errors = [
                real(exp(-value, 5), 0) - libm::exp(-real(value, 5)),
                real(inverse_of_one_plus(value), 0) - 1.0 / (1.0 + real(value, 0)),
                real(log(value), 5) - libm::log(real(value, 12)),
                (real(mantissa, shift) * libm::sqrt(value.into()) - 1.0) / 100.0,
            ];
            assert!(errors.iter().all(|error| error.abs() < 1e-6), "{value}: {errors:?}");
        }
    }
}
