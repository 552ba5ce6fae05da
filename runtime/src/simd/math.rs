//! Transcendental functions of a vector.
//!
//! The polynomials are minimax fits over the stated ranges, lowest power first.

use core::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};

use super::vector::{Simd, Vector};
use crate::whole::ROUNDER;

#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, x: S::F32, coefficients: [f32; N]) -> S::F32 {
    let mut sum = simd.splat(coefficients[N - 1]);
    for &coefficient in coefficients[..N - 1].iter().rev() {
        sum = sum.mul_add(x, simd.splat(coefficient));
    }
    sum
}

/// eˣ, within 2 ulp.
#[inline(always)]
pub(crate) fn exp<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    // Computing a result that underflows is slow, and masked attention is full of them.
    let vanishes = x.less_than(simd.splat(-104.0));
    let x = simd.zero().select(vanishes, x).at_most(simd.splat(89.0));
    simd.zero().select(vanishes, exp_in_range(simd, x))
}

/// eˣ for x from -104 to 89, or NaN: 2ⁿ eʳ, where x = n ln 2 + r.
#[inline(always)]
fn exp_in_range<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    /// ln 2 in two parts. The first is short, so its product with n is exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.1219444e-4];
    /// eʳ for |r| up to ln 2 / 2.
    const EXP: [f32; 7] =
        [1.0, 1.0, 0.49999994, 0.16666521, 0.041668266, 0.008368676, 0.0013820743];

    let n = x.mul_add(simd.splat(LOG2_E), simd.splat(ROUNDER)) - simd.splat(ROUNDER);
    let r = n.mul_add(simd.splat(-LN_2[1]), n.mul_add(simd.splat(-LN_2[0]), x));
    polynomial(simd, r, EXP).scale(n)
}

/// 1 / (1 + e⁻ˣ), within 4 ulp.
#[inline(always)]
pub(crate) fn sigmoid<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    let one = simd.splat(1.0);
    let small = exp(simd, x.copysign(simd.splat(-1.0)));
    small.select(x.less_than(simd.zero()), one) / (one + small)
}

/// x times its sigmoid, within 4 ulp where the sigmoid is a normal float.
#[inline(always)]
pub(crate) fn silu<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    x * sigmoid(simd, x)
}

/// The hyperbolic tangent, within 2 ulp.
#[inline(always)]
pub(crate) fn tanh<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    /// (tanh(a) / a - 1) / a² in powers of a², for a up to 0.625.
    const NEAR: [f32; 5] = [-0.3333328, 0.13331409, -0.053736918, 0.020629836, -0.005694468];

    let (a, one) = (x.abs().at_most(simd.splat(10.0)), simd.splat(1.0));
    let near = (polynomial(simd, a * a, NEAR) * (a * a)).mul_add(a, a);
    let far = one - simd.splat(2.0) / (exp_in_range(simd, a + a) + one);
    near.select(a.less_than(simd.splat(0.625)), far).copysign(x)
}

/// The error function, within 2 ulp.
#[inline(always)]
pub(crate) fn erf<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    /// erf(a) / a - 1 in powers of a², for a up to 1.
    const NEAR: [f32; 7] =
        [0.12837917, -0.37612626, 0.11283579, -0.026853347, 0.005187162, -7.997853e-4, 7.806903e-5];
    /// ln erfc(a) in powers of a - 1, for a from 1 to 4.
    const FAR: [f32; 7] =
        [-1.8496056, -2.638963, -0.8431662, -0.04130435, 0.009560477, -0.0015927458, 1.2930714e-4];

    let (a, one) = (x.abs().at_most(simd.splat(4.0)), simd.splat(1.0));
    let near = polynomial(simd, a * a, NEAR).mul_add(a, a);
    let far = one - exp_in_range(simd, polynomial(simd, a - one, FAR));
    near.select(a.less_than(one), far).copysign(x)
}

/// x Φ(x), where Φ is the normal distribution function. Φ is within 2⁻²³ absolutely, as it is
/// when PyTorch forms 1 + erf.
#[inline(always)]
pub(crate) fn gelu<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    /// ln 2Φ(-a), for a up to 6.
    const TAIL: [f32; 9] = [
        0.0,
        -0.7978884,
        -0.31827092,
        -0.036480963,
        0.00504281,
        -2.1525797e-4,
        -7.6417215e-5,
        1.5714635e-5,
        -9.627357e-7,
    ];

    let (a, limit) = (x.abs(), simd.splat(6.0));
    let tail = exp_in_range(simd, polynomial(simd, a.at_most(limit), TAIL)) * simd.splat(0.5);
    let tail = tail.select(a.less_than(limit), simd.zero());
    x * tail.select(x.less_than(simd.zero()), simd.splat(1.0) - tail)
}

/// GELU's approximation by tanh, computed as a sigmoid: (1 + tanh u) / 2 = sigmoid 2u.
#[inline(always)]
pub(crate) fn gelu_tanh<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    const SLOPE: f32 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    x * sigmoid(simd, x * polynomial(simd, x * x, [SLOPE, SLOPE * 0.044715]))
}
