//! Mathematical functions of each element.

use super::engine::{Elementwise, Float, Result, floats, quads};
use crate::simd::{self, Level};
use crate::{Call, Element, Operator};

/// A function whose result is a float, from its `f32` and `f64` forms.
macro_rules! real {
    ($name:literal, $single:expr, $double:expr) => {
        unary!($name, |call| real(call, $single, $double))
    };
}

operators! {
    NEG = unary!("neg", |call| signed(call, |x| -x, |x| -x, i64::wrapping_neg))
        .with_idiom(|call| quads::map(call, |quads| quads.each(|x, _| -x)));
    ABS = unary!("abs", |call| signed(call, f32::abs, f64::abs, i64::wrapping_abs));
    /// The sign of NaN is zero.
    SIGN = unary!("sign", |call| {
        let input = Elementwise::new(call, &[0], 1)?;
        with_lane!(input.dtype, L => {
            input.map(|x: L| L::from(x > L::default()) - L::from(x < L::default()))
        })
    });

    CEIL = unary!("ceil", |call| whole(call, libm::ceilf, libm::ceil));
    FLOOR = unary!("floor", |call| whole(call, libm::floorf, libm::floor));
    TRUNC = unary!("trunc", |call| whole(call, libm::truncf, libm::trunc));
    ROUND = unary!("round", |call| whole(call, f32::round_to_even, f64::round_to_even));
    ROUND_DECIMALS = Operator::new(
        "aten::round.decimals_out(reuse Tensor self, int decimals, out Tensor out)",
        round_decimals,
    )
    .not_in_stock();

    RECIPROCAL = real!("reciprocal", |x| 1.0 / x, |x| 1.0 / x);
    SQRT = real!("sqrt", libm::sqrtf, libm::sqrt);
    RSQRT = real!("rsqrt", |x| 1.0 / libm::sqrtf(x), |x| 1.0 / libm::sqrt(x));

    EXP = unary!("exp", |call| tuned(call, 1, simd::exp, libm::exp));
    EXPM1 = real!("expm1", libm::expm1f, libm::expm1);
    LOG = real!("log", libm::logf, libm::log);
    LOG2 = real!("log2", libm::log2f, libm::log2);
    LOG10 = real!("log10", libm::log10f, libm::log10);
    LOG1P = real!("log1p", libm::log1pf, libm::log1p);

    SIN = real!("sin", libm::sinf, libm::sin);
    COS = real!("cos", libm::cosf, libm::cos);
    TAN = real!("tan", libm::tanf, libm::tan);
    ASIN = real!("asin", libm::asinf, libm::asin);
    ACOS = real!("acos", libm::acosf, libm::acos);
    ATAN = real!("atan", libm::atanf, libm::atan);
    SINH = real!("sinh", libm::sinhf, libm::sinh);
    COSH = real!("cosh", libm::coshf, libm::cosh);
    TANH = unary!("tanh", |call| tuned(call, 1, simd::tanh, libm::tanh));
    ASINH = real!("asinh", libm::asinhf, libm::asinh);
    ACOSH = real!("acosh", |x| acosh(x.into()) as f32, acosh);
    ATANH = real!("atanh", libm::atanhf, libm::atanh);

    ERF = unary!("erf", |call| tuned(call, 1, simd::erf, libm::erf));
    ERFC = real!("erfc", libm::erfcf, libm::erfc).not_in_stock();
    ERFINV = real!("erfinv", |x| erfinv(x.into()) as f32, erfinv).not_in_stock();
    LGAMMA = real!("lgamma", libm::lgammaf, libm::lgamma).not_in_stock();
    DIGAMMA = real!("digamma", |x| digamma(x.into()) as f32, digamma).not_in_stock();
}

fn real(call: &Call<'_>, single: impl Fn(f32) -> f32, double: impl Fn(f64) -> f64) -> Result {
    let input = Elementwise::new(call, &[0], 1)?.floating();
    if input.dtype.is_double() { input.map(double) } else { input.map(single) }
}

/// A function whose `f32` form works on vectors.
pub(super) fn tuned(
    call: &Call<'_>,
    out: usize,
    single: fn(Level, &mut [f32]),
    double: fn(f64) -> f64,
) -> Result {
    if floats::map_slices(call, out, single)? {
        return Ok(());
    }
    match Elementwise::new(call, &[0], out)?.floating() {
        input if input.dtype.is_double() => input.map(double),
        input => input.run(&|values, _, _| single(Level::current(), values)),
    }
}

/// A cheap function that keeps the dtype.
pub(super) fn signed(
    call: &Call<'_>,
    single: impl Fn(f32) -> f32 + Copy,
    double: impl Fn(f64) -> f64,
    integer: impl Fn(i64) -> i64,
) -> Result {
    if floats::map(call, 1, single)? {
        return Ok(());
    }
    match Elementwise::new(call, &[0], 1)? {
        input if input.dtype.is_float() => real(call, single, double),
        input => input.map(integer),
    }
}

/// A rounding, which leaves integers as they are.
fn whole(call: &Call<'_>, single: impl Fn(f32) -> f32, double: impl Fn(f64) -> f64) -> Result {
    match Elementwise::new(call, &[0], 1)? {
        input if input.dtype.is_float() => real(call, single, double),
        input => input.run::<i64>(&|_, _, _| {}),
    }
}

fn round_decimals(call: &Call<'_>) -> Result {
    let (input, decimals) = (Elementwise::new(call, &[0], 2)?.floating(), call.int(1)?);
    with_float!(input.dtype, F => {
        let scale: F = libm::pow(10.0, decimals.unsigned_abs() as f64).cast();
        input.map(|x: F| match decimals {
            0.. => (x * scale).round_to_even() / scale,
            _ => (x / scale).round_to_even() * scale,
        })
    })
}

/// `libm` does not look at the sign of a large argument.
fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

/// Halley's method on `erf`, or in the tails on `erfc`, from Winitzki's approximation.
fn erfinv(y: f64) -> f64 {
    use core::f64::consts::{FRAC_2_PI, FRAC_2_SQRT_PI};
    const SHAPE: f64 = 0.147;

    let target = y.abs();
    if target == 1.0 {
        return y * f64::INFINITY;
    }
    let log = libm::log1p(-target * target);
    let middle = FRAC_2_PI / SHAPE + log / 2.0;
    let mut x = libm::sqrt(libm::sqrt(middle * middle - log / SHAPE) - middle);
    for _ in 0..4 {
        let miss = if target < 0.5 { libm::erf(x) - target } else { 1.0 - target - libm::erfc(x) };
        x -= miss / (FRAC_2_SQRT_PI * libm::exp(-x * x) + x * miss);
    }
    x.copysign(y)
}

/// Reflects a negative argument, steps up to ten, and sums the asymptotic series there.
fn digamma(mut x: f64) -> f64 {
    use core::f64::consts::PI;
    /// The Bernoulli number B₂ₙ over 2n, from n = 1.
    const SERIES: [f64; 7] = [
        1.0 / 12.0,
        -1.0 / 120.0,
        1.0 / 252.0,
        -1.0 / 240.0,
        1.0 / 132.0,
        -691.0 / 32760.0,
        1.0 / 12.0,
    ];

    let mut sum = 0.0;
    if x < 0.0 {
        let fraction = x - libm::trunc(x);
        if fraction == 0.0 {
            return f64::NAN;
        }
        (sum, x) = (-PI / libm::tan(PI * fraction), 1.0 - x);
    }
    while x < 10.0 {
        (sum, x) = (sum - 1.0 / x, x + 1.0);
    }
    let tail = SERIES.iter().rev().fold(0.0, |tail, term| (tail + term) / (x * x));
    sum + libm::log(x) - 0.5 / x - tail
}
