//! Window functions. They are computed here, in doubles, so that a program holds only their values.

use std::f64::consts::PI;

use super::{AtenCall, Decomposition, one};
use crate::error::{Result, unsupported};
use crate::graph::{Builder, Constant, ValueId};

const MOST_POINTS: i64 = 1 << 22;

pub(super) const ALL: &[Decomposition] = &[
    one("hann_window", |b, c| cosines(b, c, [0.5, 0.5, 0.0])),
    one("hamming_window", |b, c| {
        cosines(b, c, [c.float_or("alpha", 0.54)?, c.float_or("beta", 0.46)?, 0.0])
    }),
    one("blackman_window", |b, c| cosines(b, c, [0.42, 0.5, 0.08])),
    one("bartlett_window", |b, c| window(b, c, |x| 1.0 - x.abs())),
    one("kaiser_window", |b, c| {
        let beta = c.float_or("beta", 12.0)?;
        window(b, c, |x| bessel(beta * (1.0 - x * x).sqrt()) / bessel(beta))
    }),
];

fn cosines(b: &mut Builder, c: &AtenCall<'_>, [mean, first, second]: [f64; 3]) -> Result<ValueId> {
    window(b, c, |x| mean + first * libm::cos(PI * x) + second * libm::cos(2.0 * PI * x))
}

/// Samples a function from -1 to 1, and stops a step short if the window is periodic.
fn window(b: &mut Builder, c: &AtenCall<'_>, shape: impl Fn(f64) -> f64) -> Result<ValueId> {
    let ty = c.result()?;
    let len = ty.numel().fixed().filter(|&len| len <= MOST_POINTS);
    let len = len.ok_or_else(|| {
        unsupported!("a window's length must be fixed, and at most {MOST_POINTS}")
    })?;
    let steps = (len - i64::from(!c.flag("periodic", true))) as f64;
    let values = Vec::from_iter(
        (0..len).map(|at| if len == 1 { 1.0 } else { shape(2.0 * at as f64 / steps - 1.0) }),
    );
    let window = b.constant(Constant::of_floats(ty.dtype, &[values.len()], &values)?);
    b.cast(window, ty.dtype)
}

/// The modified Bessel function of the first kind and order zero, by its series.
fn bessel(x: f64) -> f64 {
    let terms = (1..1000).scan(1.0, |term, nth| {
        *term *= x * x / f64::from(4 * nth * nth);
        (*term > 1e-17).then_some(*term)
    });
    1.0 + terms.sum::<f64>()
}
