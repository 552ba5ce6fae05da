//! Random numbers, all made of uniform ones.

use arenite_runtime::DType;

use super::formula::{build, evaluate, fit};
use super::{AtenCall, Decomposition, one};
use crate::error::Result;
use crate::graph::{Builder, TensorType, ValueId};

pub(super) const ALL: &[Decomposition] = &[
    one("rand rand_like", |b, c| b.uniform(c.result()?)),
    one("uniform", |b, c| drawn(b, c, "u, from=0, to=1: u * (to - from) + from")),
    // Box and Muller's transform.
    one("randn randn_like normal normal_functional", |b, c| {
        let second = noise(b, c.result()?)?;
        drawn(
            b,
            &c.with("v", second),
            "u, v, mean=0, std=1: sqrt(-2 * log1p(-u)) * cos(2 * pi * v) * std + mean",
        )
    }),
    // Samplers divide by it, so it must never be zero.
    one("exponential", |b, c| {
        drawn(
            b,
            &c.with("least", 0.5_f64.powi(24)),
            "u, least, lambd=1: -log1p(-clamp(u, least)) / lambd",
        )
    }),
    one("bernoulli", |b, c| {
        let has_own = c.get("p").is_some() || c.overload() != "default";
        let chance = if has_own { c.arg_or("p", 0.5) } else { c.input()?.into() };
        drawn(b, &c.with("p", chance), "u, p: u < p")
    }),
    one("randint randint_like", |b, c| {
        let (low, noise) = (c.arg_or("low", 0), b.uniform(c.result()?.with_dtype(DType::F64))?);
        let y = evaluate(
            b,
            "u, low, high: floor(u * high - u * low) + low",
            args![noise, low, c.arg("high")?],
        )?;
        fit(b, y, c)
    }),
    one("randperm", |b, c| {
        let ty = c.result()?.with_dtype(DType::F64);
        let args = args![b.uniform(ty.clone())?];
        let order =
            b.call_many("sort.values", args, vec![ty.clone(), ty.with_dtype(DType::I64)])?[1];
        fit(b, order, c)
    }),
    one("multinomial", multinomial),
];

fn noise(b: &mut Builder, ty: TensorType) -> Result<ValueId> {
    b.uniform(ty.with_dtype(ty.dtype.promote(DType::F32)))
}

/// Builds a formula of the call's arguments and of `u`, which is uniform.
fn drawn(b: &mut Builder, c: &AtenCall<'_>, formula: &str) -> Result<ValueId> {
    let u = noise(b, c.result()?)?;
    build(b, &c.with("u", u), formula)
}

fn multinomial(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (result, count, ty) = (c.result()?, c.size(b, "num_samples")?, b.ty(c.input()?)?);
    let ty = ty.with_dtype(ty.dtype.promote(DType::F32));
    let weights = b.cast(c.input()?, ty.dtype)?;
    let totals = b.reduce("sum", weights, &[ty.axis(-1)?])?;
    let formula = "weights, totals: any(weights < 0) or any(isinf(totals) or not (totals > 0))";
    let is_bad = evaluate(b, formula, args![weights, totals])?;
    b.fail_if(is_bad, "the weights of multinomial must be finite, not negative, and not all zero")?;

    if count.is(1) || c.flag("replacement", false) {
        let (ends, u) = (
            b.call("cumsum", args![weights, -1], ty.clone())?,
            noise(b, result.with_dtype(ty.dtype))?,
        );
        let last = b.slice(ends, -1, -1, ty.dim(-1)?)?;
        let points = b.mul(u, last)?;
        return b.call("searchsorted", args![ends, points, false, true], result);
    }
    // Each index arrives after an exponential wait, at its own rate, and the first are taken.
    let args = args![weights, noise(b, ty.clone())?, 1e-30];
    let speeds = evaluate(b, "weights, u, least: weights / -log(clamp(u, least))", args)?;
    Ok(b.call_many("topk", args![speeds, count, -1], vec![result.with_dtype(ty.dtype), result])?[1])
}
