//! Functions of one or two elements.

use core::cell::Cell;

use super::{Bounds, multipliers, word};
use crate::fixed::{self, Fraction, Multiplier};
use crate::linalg::int8;
use crate::ops::engine::{Elementwise, Result, expect_size, require};
use crate::ops::int8::{byte, levels, rounding};
use crate::simd::HAS_VECTORS;
use crate::simd::quads::{self, Addition};
use crate::{Call, DType, KernelError};

fn in_words<'c>(call: &'c Call<'c>, operands: &'c [usize]) -> Result<Elementwise<'c>> {
    Ok(Elementwise::new(call, operands, call.operator().first_output())?.in_dtype(DType::I32))
}

pub(super) fn quantize(call: &Call<'_>) -> Result {
    let (scale, bounds) = (call.float(1)? as f32, Bounds::at(call, 2)?);
    if HAS_VECTORS && (call.tensor(0)?.dtype(), call.tensor(5)?.dtype()) == (DType::F32, DType::I8)
    {
        let (input, levels) = (call.tensor(0)?, levels(call, 2)?);
        int8::quantize(input.data()?, scale, levels, call.output(5, &input.shape())?.data()?);
        return Ok(());
    }
    // A tie goes away from zero, and the float just below a half does not.
    let round = |steps: f32| (steps + 0.5_f32.next_down().copysign(steps)) as i32;
    let level = |value: f32| bounds.level(round((value / scale).clamp(-1e9, 1e9))) as f32;
    Elementwise::new(call, &[0], 5)?.in_dtype(DType::F32).map(level)
}

pub(super) fn rescale(call: &Call<'_>) -> Result {
    let (sides, center, bounds) =
        (multipliers::<2>(call, 1)?, word(call, 2)?, Bounds::at(call, 3)?);
    in_words(call, &[0])?.map(|level: i32| {
        let steps = level.wrapping_sub(center);
        bounds.level(sides[usize::from(steps < 0)].apply(steps))
    })
}

pub(super) fn rsqrt(call: &Call<'_>) -> Result {
    /// The bits of fraction that the root keeps between its two products.
    const KEPT: i32 = 20;
    let ([scale], center, bounds) = (multipliers(call, 1)?, word(call, 2)?, Bounds::at(call, 3)?);
    let (scale, is_real) = (shifted(*scale, -KEPT), Cell::new(true));
    in_words(call, &[0])?.map(|level: i32| match level.wrapping_sub(center) {
        steps @ 1.. => {
            bounds.level(scale.apply(shifted(Multiplier::inverse_root(steps), KEPT).apply(1)))
        }
        steps => {
            is_real.set(is_real.get() && steps == 0);
            bounds.range[1]
        }
    })?;
    require(is_real.get(), "a quantized number below zero has no square root")
}

pub(super) fn shifted(multiplier: Multiplier, bits: i32) -> Multiplier {
    Multiplier { shift: multiplier.shift.saturating_add(bits), ..multiplier }
}

/// A call on two operands.
#[derive(Clone, Copy)]
struct Pair {
    multipliers: [Multiplier; 3],
    zero_points: [i32; 2],
    bounds: Bounds,
    headroom: u32,
}

impl Pair {
    fn of(call: &Call<'_>, headroom: u32) -> Result<Self> {
        let (multipliers, zero_points) = (*multipliers(call, 2)?, [word(call, 3)?, word(call, 4)?]);
        Ok(Self { multipliers, zero_points, bounds: Bounds::at(call, 5)?, headroom })
    }

    /// `steps` is given both operands less their zero points.
    #[inline(always)]
    fn level(&self, a: i32, b: i32, steps: impl Fn(&Self, i32, i32) -> i32) -> i32 {
        let [first, second] = self.zero_points;
        self.bounds.level(steps(self, a.wrapping_sub(first), b.wrapping_sub(second)))
    }

    /// Combines the operands once they have one scale.
    #[inline(always)]
    fn aligned(&self, a: i32, b: i32, combine: impl Fn(i32, i32) -> i32) -> i32 {
        let [first, second, result] = self.multipliers;
        result.apply(combine(first.apply(a << self.headroom), second.apply(b << self.headroom)))
    }

    #[inline(always)]
    fn sum(&self, a: i32, b: i32) -> i32 {
        self.aligned(a, b, i32::wrapping_add)
    }

    fn product(&self, a: i32, b: i32) -> i32 {
        self.multipliers[2].apply(a.wrapping_mul(b))
    }

    /// A quotient by zero saturates.
    fn quotient(&self, a: i32, b: i32) -> i32 {
        if b == 0 {
            return a.signum() << 30;
        }
        let (a, (inverse, zeros)) = (a.wrapping_mul(b.signum()), fixed::inverse(b.wrapping_abs()));
        let spare = (a ^ a >> 31).leading_zeros() as i32 - 1;
        match shifted(self.multipliers[2], zeros - 31 - spare) {
            Multiplier { shift: ..-31, .. } => 0,
            scale => scale.apply(fixed::product(a << spare, inverse)),
        }
    }
}

pub(super) fn binary(call: &Call<'_>) -> Result {
    let operation = call.string(8)?;
    let pair = Pair::of(call, fixed::headroom(operation, call.tensor(0)?.dtype().size() > 1))?;
    let steps: fn(&Pair, i32, i32) -> i32 = match operation {
        "add" => Pair::sum,
        "sub" => |pair, a, b| pair.aligned(a, b, i32::wrapping_sub),
        "squared_difference" => {
            |pair, a, b| pair.aligned(a, b, |a, b| a.wrapping_sub(b).wrapping_pow(2))
        }
        "mul" => Pair::product,
        "div" => Pair::quotient,
        "prelu" => {
            |pair, a, b| if a < 0 { pair.product(a, b) } else { pair.multipliers[0].apply(a) }
        }
        _ => return Err(KernelError::Invalid("this runtime lacks the operation; upgrade it")),
    };
    in_words(call, &[0, 1])?.zip(|a, b| pair.level(a, b, steps))
}

pub(super) fn add_bytes(call: &Call<'_>) -> Result {
    let (pair, others) =
        (Pair::of(call, fixed::headroom("add", false))?, call.tensor(1)?.data::<i8>()?);
    let values = call.copy_to_output(0, 8)?.data::<i8>()?;
    expect_size(values.len(), others.len())?;
    let zero_points = [byte(call, 3)?.into(), byte(call, 4)?.into()];
    if HAS_VECTORS && call.cores().level.has_integers() {
        if let Some(sum) =
            int8::VectorAddition::new(zero_points, pair.multipliers, levels(call, 5)?)
        {
            sum.run(call.cores(), values, others);
            return Ok(());
        }
    } else {
        let ([first, second, sum], rounding) = (pair.multipliers, rounding(call, 5)?);
        let term = |it| match it {
            Multiplier::HALF => Some(Fraction::HALF_OF_EVEN),
            _ => Fraction::like(it),
        };
        if let [Some(first), Some(second), Some(sum)] =
            [term(first), term(second), Fraction::like(sum)]
        {
            let addition = Addition { zero_points, fractions: [first, second, sum] };
            quads::add(values, others, &addition, &rounding);
            return Ok(());
        }
    }
    for (value, &other) in values.iter_mut().zip(others) {
        *value = pair.level((*value).into(), other.into(), Pair::sum) as i8;
    }
    Ok(())
}

/// The sigmoid and `tanh` of `i16`, by straight lines between the entries of one table.
#[derive(Clone, Copy)]
pub(super) struct Curve<'c>(&'c [i16; 256]);

impl<'c> Curve<'c> {
    /// What brings steps of 1/4096 to the table's.
    pub(super) const FROM_GATE: Multiplier = Multiplier { mantissa: 3, shift: 0 };

    pub(super) fn at(call: &'c Call<'_>, position: usize) -> Result<Self> {
        call.tensor(position)?
            .data()?
            .try_into()
            .map(Self)
            .map_err(|_| KernelError::BadArgument(position))
    }

    /// Whether the input is below zero, and the table at its size with so many more bits.
    fn interpolate(self, level: i32, scale: Multiplier, bits: u32) -> (bool, Option<i32>) {
        let shift = scale.shift & 31;
        let x =
            level.wrapping_mul(scale.mantissa).wrapping_add((1_u32 << shift >> 1) as i32) >> shift;
        let (entry, rest) = (x.unsigned_abs() >> bits, (x.unsigned_abs() % (1 << bits)) as i32);
        let line = |&[low, high]: &[i16; 2]| {
            let [low, high] = [low, high].map(|it| i32::from(it as u16));
            (low << bits) + rest * (high - low)
        };
        (x < 0, self.0.get(entry as usize..).and_then(<[i16]>::first_chunk).map(line))
    }

    pub(super) fn sigmoid(self, level: i32, scale: Multiplier) -> i32 {
        let (is_negative, value) = self.interpolate(level, scale, 9);
        let value = value.unwrap_or(0x7FFF << 10);
        (if is_negative { (1 << 25) - value - 1 } else { value } + (1 << 9)) >> 10
    }

    /// `tanh(x)` is `2 × sigmoid(2x) - 1`.
    pub(super) fn tanh(self, level: i32, scale: Multiplier) -> i32 {
        let (is_negative, value) = self.interpolate(level, scale, 8);
        let value = value.unwrap_or(0xFFFF << 8) - (1 << 23);
        (if is_negative { -value - 1 } else { value } + (1 << 7)) >> 8
    }
}

pub(super) fn sigmoid(call: &Call<'_>) -> Result {
    let (&[scale], curve) = (multipliers(call, 1)?, Curve::at(call, 2)?);
    let function = if call.bool(3)? { Curve::tanh } else { Curve::sigmoid };
    for level in call.copy_to_output(0, 4)?.data::<i16>()? {
        *level = function(curve, (*level).into(), scale) as i16;
    }
    Ok(())
}
