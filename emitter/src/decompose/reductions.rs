//! Sums, norms, statistics and orderings.

use arenite_runtime::DType;

use super::formula::{build, evaluate, fit};
use super::{AtenCall, Decomposition, formula, many, one};
use crate::error::{Result, unsupported};
use crate::graph::{Arg, Builder, Dim, Type, ValueId};

pub(super) const ALL: &[Decomposition] = &[
    one("all", all),
    many("var var_mean", variance),
    many("std std_mean", deviation),
    one("logsumexp special_logsumexp", |b, c| {
        let formula = "self, dim=None: top = amax(self); top = where(isinf(top), 0, top); \
                       log(sum(exp(self - top))) + top";
        match b.ty(c.input()?)?.numel().is(0) {
            true => b.full(c.result()?, f64::NEG_INFINITY),
            false => build(b, c, formula),
        }
    }),
    formula("count_nonzero", "self, dim=None: sum(self != 0)"),
    one("nansum", |b, c| {
        let numbers = evaluate(b, "x: where(isnan(x), 0, x)", args![c.input()?])?;
        let terms = b.cast(numbers, c.result()?.dtype)?;
        build(b, &c.with_input(terms), "self, dim=None: sum(self)")
    }),
    formula(
        "nanmean",
        "self, dim=None: gap = isnan(self); sum(where(gap, 0, self)) / sum(not gap)",
    ),
    many("aminmax", |b, c| {
        Ok(vec![
            build(b, c, "self, dim=None: amin(self)")?,
            build(b, c, "self, dim=None: amax(self)")?,
        ])
    }),
    one("linalg_vector_norm", |b, c| norm(b, c, c.input()?, "ord")),
    one("norm frobenius_norm", |b, c| norm(b, c, c.input()?, "p")),
    one("linalg_norm linalg_matrix_norm", linalg_norm),
    one("dist", |b, c| {
        let gap = b.sub(c.input()?, c.tensor("other")?)?;
        norm(b, c, gap, "p")
    }),
    one("pairwise_distance", |b, c| {
        let args = args![c.input()?, c.tensor("x2")?, c.arg_or("eps", 1e-6)];
        let gap = evaluate(b, "x1, x2, eps: x1 - x2 + eps", args)?;
        norm(b, &c.with("dim", -1), gap, "p")
    }),
    one("cosine_similarity", cosine_similarity),
    one("cdist", |b, c| c.with("p", c.arg_or("p", 2.0)).forward_one_to(b, "_cdist_forward")),
    one("pdist", |b, c| c.forward_one_to(b, "_pdist_forward")),
    one("diff", diff),
    one("sum_to_size", |b, c| {
        let (rank, result) = (b.ty(c.input()?)?.rank(), c.result()?);
        let is_summed = |&axis: &usize| {
            (axis + result.rank()).checked_sub(rank).is_none_or(|own| result.dims[own].is(1))
        };
        b.reduce("sum", c.input()?, &Vec::from_iter((0..rank).filter(is_summed)))
            .and_then(|sums| fit(b, sums, c))
    }),
    one("renorm", |b, c| {
        let ty = c.result()?;
        let (kept, mut each) = (ty.axis(c.int("dim")?)?, ty.clone());
        let others = Vec::from_iter((0..ty.rank()).filter(|&axis| axis != kept));
        others.iter().for_each(|&axis| each.dims[axis] = 1.into());
        let norms = norm(b, &c.with("dim", others).giving([each]), c.input()?, "p")?;
        let formula =
            "self, norms, maxnorm: self * where(norms > maxnorm, maxnorm / (norms + 0.0000001), 1)";
        build(b, &c.with("norms", norms), formula)
    }),
    one("quantile", quantile),
    one("trapezoid trapz", |b, c| {
        let areas = trapezoids(b, c)?;
        build(b, &c.with("areas", areas), "areas, dim=-1: sum(areas)")
    }),
    one("cumulative_trapezoid", |b, c| {
        let areas = trapezoids(b, c)?;
        b.call("cumsum", args![areas, c.int_or("dim", -1)?], c.result()?)
    }),
    one("argsort", |b, c| {
        let results = [b.ty(c.input()?)?, c.result()?];
        Ok(c.giving(results).forward_to(b, "sort")?[1])
    }),
    one("msort", |b, c| Ok(sorted(b, c.input()?, 0)?[0])),
    many("kthvalue", kthvalue),
    one("median.default", median_of_all),
    many("median", median),
];

fn all(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let falsehoods = evaluate(b, "x: not x", args![c.input()?])?;
    let truths = [c.result()?.with_dtype(DType::Bool)];
    let any = c.with_input(falsehoods).giving(truths).forward_one_to(b, "any")?;
    let all = b.unary("logical_not", any)?;
    fit(b, all, c)
}

/// The variance, and the mean too if the call has two results.
fn variance(b: &mut Builder, c: &AtenCall<'_>) -> Result<Vec<ValueId>> {
    let (correction, keepdim) =
        (c.arg_or("correction", i64::from(c.flag("unbiased", true))), c.flag("keepdim", false));
    let args = args![c.input()?, c.arg_or("dim", Arg::None), correction, keepdim];
    let name = if c.results().len() == 1 { "var.correction_out" } else { "var_mean" };
    b.call_many(name, args, c.tensor_results())
}

/// In 16 bits, a variance overflows long before its root does.
fn deviation(b: &mut Builder, c: &AtenCall<'_>) -> Result<Vec<ValueId>> {
    let narrow = c.result()?.dtype;
    let wide = narrow.promote(DType::F32);
    let types = c.tensor_results().into_iter().map(|ty| ty.with_dtype(wide));
    let call = c.with_input(b.cast(c.input()?, wide)?).giving(types);
    let mut results = variance(b, &call)?;
    results[0] = b.unary("sqrt", results[0])?;
    results.into_iter().map(|y| b.cast(y, narrow)).collect()
}

/// The norm of `x` whose order is the argument of the given name.
fn norm(b: &mut Builder, c: &AtenCall<'_>, x: ValueId, order: &str) -> Result<ValueId> {
    let p = if c.string(order) == Some("fro") { 2.0 } else { c.float_or(order, 2.0)? };
    let body = match p {
        0.0 => "sum(x != 0)",
        1.0 => "sum(abs(x))",
        2.0 => "sqrt(sum(x * x))",
        f64::INFINITY => "amax(abs(x))",
        f64::NEG_INFINITY => "amin(abs(x))",
        _ => "pow(sum(pow(abs(x), p)), 1 / p)",
    };
    build(b, &c.with("x", x).with("p", p), &format!("x, p, dim=None: {body}"))
}

fn linalg_norm(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let c = match c.name() {
        "linalg_matrix_norm" => c.with("dim", c.arg_or("dim", vec![-2, -1])),
        _ => c.clone(),
    };
    let is_frobenius = c.get("ord").is_none() || c.string("ord") == Some("fro");
    let (x, ty) = (b.cast(c.input()?, c.result()?.dtype)?, b.ty(c.input()?)?);
    let (false, &[rows, columns]) = (is_frobenius, &ty.axes(c.get("dim"))?[..]) else {
        return norm(b, &c, x, "ord");
    };
    let order = c.float_or("ord", 0.0).unwrap_or(0.0);
    let [summed, compared] = match order.abs() {
        1.0 => [rows, columns],
        f64::INFINITY => [columns, rows],
        _ => return Err(unsupported!("this norm of a matrix needs its singular values")),
    };
    let sums = b.unary("abs", x).and_then(|sizes| b.reduce("sum", sizes, &[summed]))?;
    b.reduce(if order > 0.0 { "amax" } else { "amin" }, sums, &[compared])
        .and_then(|y| fit(b, y, &c))
}

/// The area under each step.
fn trapezoids(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (y, dim) = (b.cast(c.input()?, c.result()?.dtype)?, c.int_or("dim", -1)?);
    let ty = b.ty(y)?;
    let ends = |b: &mut Builder, x| -> Result<_> {
        Ok(args![b.slice(x, dim, 0, -1)?, b.slice(x, dim, 1, ty.dim(dim)?)?])
    };
    let widths = match c.optional_tensor("x") {
        Some(x) => {
            let x = if b.ty(x)?.rank() == 1 {
                b.along(x, ty.axis(dim)?, ty.rank())?
            } else {
                b.at_least(x, ty.rank())?
            };
            ends(b, x).and_then(|ends| evaluate(b, "left, right: right - left", ends))?.into()
        }
        None => c.arg_or("dx", 1),
    };
    let args = [ends(b, y)?, vec![widths]].concat();
    evaluate(b, "left, right, width: (left + right) * width / 2", args)
}

fn cosine_similarity(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let both = b.broadcast_all(&[c.input()?, c.tensor("x2")?])?;
    let formula = "x1, x2, dim=1, eps=1e-8: \
        sum(x1 / clamp(sqrt(sum(x1 * x1)), eps) * (x2 / clamp(sqrt(sum(x2 * x2)), eps)))";
    build(b, &c.with("x1", both[0]).with("x2", both[1]), formula)
}

fn diff(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (dim, dtype, times) = (c.int_or("dim", -1)?, c.result()?.dtype, c.int_or("n", 1)?);
    if times > 64 {
        return Err(unsupported!("it takes differences more than 64 times"));
    } else if times == 0 {
        return c.input();
    }
    let parts =
        ["prepend", "self", "append"].into_iter().filter_map(|name| c.optional_tensor(name));
    let parts = parts.map(|part| b.cast(part, dtype)).collect::<Result<Vec<_>>>()?;
    let operator = if dtype == DType::Bool { "logical_xor" } else { "sub" };
    (0..times).try_fold(b.cat(&parts, dim)?, |x, _| {
        let size = b.ty(x)?.dim(dim)?;
        let args = args![b.slice(x, dim, 1, size)?, b.slice(x, dim, 0, -1)?];
        b.pointwise(operator, args)
    })
}

fn sorted(b: &mut Builder, x: ValueId, dim: i64) -> Result<Vec<ValueId>> {
    let ty = b.ty(x)?;
    b.call_many("sort.values", args![x, dim], vec![ty.clone(), ty.with_dtype(DType::I64)])
}

fn quantile(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let x =
        if c.get("dim").is_some() { b.at_least(c.input()?, 1)? } else { b.flatten(c.input()?)? };
    let (ty, dim) = (b.ty(x)?, c.int_or("dim", 0)?);
    let (axis, last) = (ty.axis(dim)?, ty.dim(dim)? - 1);
    let rows = sorted(b, x, dim)?[0];
    let rows = b.permute(
        rows,
        &Vec::from_iter([axis].into_iter().chain((0..ty.rank()).filter(|&it| it != axis))),
    )?;
    let shares = b.tensor_of(c.arg("q")?, ty.dtype)?;
    let shares = b.flatten(shares)?;
    let ranks = b.mul(shares, last.clone())?;
    let (below, above, between) = match c.string("interpolation").unwrap_or("linear") {
        "lower" => ("floor", "floor", "low"),
        "higher" => ("ceil", "ceil", "low"),
        "nearest" => ("round", "round", "low"),
        "midpoint" => ("floor", "ceil", "high - (high - low) / 2"),
        _ => ("floor", "ceil", "low + (high - low) * (rank - floor(rank))"),
    };
    let mut picked = b.ty(rows)?;
    picked.dims[0] = b.ty(ranks)?.numel();
    let mut pick = |rounding| {
        let index = b.unary(rounding, ranks).and_then(|index| b.cast(index, DType::I64))?;
        b.call("index_select", args![rows, 0, index], picked.clone())
    };
    // A NaN sorts last.
    let args =
        args![pick(below)?, pick(above)?, b.along(ranks, 0, ty.rank())?, b.select(rows, 0, last)?];
    let y = evaluate(b, &format!("low, high, rank, top: where(isnan(top), top, {between})"), args)?;
    b.view(y, c.result()?.dims)
}

fn kthvalue(b: &mut Builder, c: &AtenCall<'_>) -> Result<Vec<ValueId>> {
    let (x, dim, index) = (b.at_least(c.input()?, 1)?, c.int_or("dim", -1)?, c.size(b, "k")? - 1);
    let dims: Vec<Dim> = c.result()?.dims;
    let pick = |b: &mut Builder, all| {
        let picked = b.select(all, dim, index.clone())?;
        b.view(picked, dims.clone())
    };
    sorted(b, x, dim)?.into_iter().map(|all| pick(b, all)).collect()
}

/// The lower of the two middle elements, or else the first NaN.
fn median(b: &mut Builder, c: &AtenCall<'_>) -> Result<Vec<ValueId>> {
    let x =
        if c.get("dim").is_some() { b.at_least(c.input()?, 1)? } else { b.flatten(c.input()?)? };
    let (mut ty, dim) = (b.ty(x)?, c.int_or("dim", 0)?);
    let (axis, half) = (ty.axis(dim)?, (ty.dim(dim)? + 1).floor_div(&2.into()));
    ty.dims[axis] = half.clone();
    let types = vec![ty.clone(), ty.with_dtype(DType::I64)];
    let lower = b.call_many("topk", args![x, half, axis, false], types)?[1];
    let middle = b.select(lower, dim, -1)?;
    let middle = b.unsqueeze(middle, axis as i64)?;

    let gaps = b.pointwise_to(DType::Bool, "isnan", args![x])?;
    let (has_gap, marks) = (b.reduce("any", gaps, &[axis])?, b.cast(gaps, DType::U8)?);
    let first_gap = b.call("argmax", args![marks, axis, true], b.ty(middle)?)?;
    let index = b.choose(has_gap, first_gap, middle)?;
    let value = b.call("gather", args![x, axis, index], b.ty(index)?.with_dtype(ty.dtype))?;
    [value, index].into_iter().zip(c.tensor_results()).map(|(y, ty)| b.view(y, ty.dims)).collect()
}

/// The median of no floats is NaN, and a selection may well hold none.
fn median_of_all(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (count, result) = (b.ty(c.input()?)?.numel(), c.result()?);
    if *count.range().start() > 0 || !result.dtype.is_float() {
        return Ok(median(b, c)?[0]);
    } else if count.is(0) {
        return b.full(result, f64::NAN);
    }
    let has_any = b.primitive("gt", args![count, 0], Type::Bool)?;
    Ok(b.cond(has_any, |b| median(b, c), |b| Ok(vec![b.full(result, f64::NAN)?]))?[0])
}
