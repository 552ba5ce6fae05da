//! Respells the calls that stock ExecuTorch has no kernel for, or whose arguments its kernels
//! refuse or get wrong. A call that has no exact equivalent there stays as it is.

mod faults;

use arenite_runtime::{DType, OperatorSet, Role};

use super::formula::{build, evaluate, fit};
use super::pooling::in_one_row;
use super::{AtenCall, Decomposition, Table, many, one, volumes};
use crate::error::{Error, Result, unsupported};
use crate::graph::{Action, Arg, Builder, Graph, Type, ValueId};

const RULES: &[Decomposition] = &[
    many("upsample_nearest1d", |b, c| match may_round_its_factor(b, c)? {
        true => Ok(vec![nearest(b, c, 0.0)?]),
        false => in_one_row(b, c, |b, c| c.forward_to(b, "upsample_nearest2d")),
    }),
    one("upsample_nearest2d", |b, c| {
        applies(may_round_its_factor(b, c)?)?;
        nearest(b, c, 0.0)
    }),
    many("upsample_linear1d", |b, c| {
        in_one_row(b, c, |b, c| c.forward_to(b, "upsample_bilinear2d"))
    }),
    one("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d", |b, c| {
        nearest(b, c, 0.5)
    }),
    many("adaptive_max_pool2d", adaptive_max_pool2d),
    one("round.decimals_out", |b, c| {
        let decimals = c.int("decimals")?;
        let formula = match decimals {
            0.. => "self, power: round(self * power) / power",
            _ => "self, power: round(self / power) * power",
        };
        build(b, &c.with("power", 10_f64.powf((decimals as f64).abs())), formula)
    }),
    one("scatter.reduce_out scatter.value_reduce_out scatter_reduce", scatter_sum),
    one("gather scatter scatter_add", |b, c| {
        applies(b.ty(c.tensor("index")?)?.dtype != DType::I64)?;
        c.with("index", b.cast(c.tensor("index")?, DType::I64)?).forward_one_to(b, c.name())
    }),
    // Stock refuses a number that promotes the tensor, as in `ids + 0.5`.
    one("add.Scalar_out", |b, c| {
        applies(b.result_type(&c.positional()[..2]) != Some(b.ty(c.input()?)?.dtype))?;
        c.converted(b, |_, _| true)?.forward_one_to(b, "add")
    }),
    // Some of stock's kernels refuse a tensor with no dimensions.
    one("cumsum sum mean prod amax amin max.unary_out min.unary_out flip unfold_copy", |b, c| {
        applies(b.ty(c.input()?)?.rank() == 0)?;
        fit(b, c.input()?, c)
    }),
    one("roll", |b, c| {
        applies(c.ints("dims")?.is_empty())?;
        let flat = b.flatten(c.input()?)?;
        let rolled = b.call("roll", args![flat, c.arg("shifts")?, vec![0]], b.ty(flat)?)?;
        b.view(rolled, c.result()?.dims)
    }),
    one("mm bmm addmm", product_of_nothing),
    one("executorch_prim::mod.Scalar", python_mod),
    one("remainder", signed_remainder),
];

pub(super) const FAMILIES: &[&[Decomposition]] = &[RULES, volumes::ALL];

/// Rewrites a graph for the portable target. What the first rules make may have faults too.
pub(crate) fn for_stock(graph: Graph, operators: OperatorSet<'_>) -> Result<Graph> {
    let graph = respell(graph, &Table::new(FAMILIES), operators)?;
    respell(graph, &Table::new(&[faults::ALL]), operators)
}

fn respell(graph: Graph, table: &Table, operators: OperatorSet<'_>) -> Result<Graph> {
    graph.rewrite(operators, |b, node| {
        let Action::Call { operator, args } = &node.action else { return Ok(None) };
        let names = operator.parameters().filter(|p| p.role != Role::Out).map(|p| p.name);
        let results = node.outputs.iter().map(|&output| b.type_of(output).clone()).collect();
        let call = AtenCall::of(operator, names.zip(args.iter().cloned()).collect(), results);
        match table.find(call.name(), call.overload()).map(|entry| entry.build(b, &call)) {
            None | Some(Err(Error::Unsupported(_))) => Ok(None),
            Some(outcome) => outcome.map(Some),
        }
    })
}

/// Leaves the call as it is unless a rule is needed and exact.
pub(super) fn applies(holds: bool) -> Result<()> {
    if holds { Ok(()) } else { Err(unsupported!("the rule does not apply")) }
}

/// Whether a factor that is not whole may yet keep or double a size. The kernel for images then
/// goes by the sizes if they are small, where stock's and those for other ranks go by the factor.
pub(super) fn may_round_its_factor(b: &Builder, c: &AtenCall<'_>) -> Result<bool> {
    let (ty, factors) = (b.ty(c.input()?)?, c.arg_or("scale_factors", Arg::None));
    let factors = factors.items().iter().filter_map(Arg::scalar).map(|factor| factor.to_f64());
    Ok(ty.dims.iter().skip(2).zip(factors).any(|(size, factor)| {
        let gained = factor.fract() * *size.range().start().max(&2) as f64;
        (1.0..3.0).contains(&factor) && gained > 0.0 && gained < 1.0
    }))
}

/// Picks along each dimension the element that lies `offset` of the way into each new one.
pub(super) fn nearest(b: &mut Builder, c: &AtenCall<'_>, offset: f64) -> Result<ValueId> {
    let (mut x, result) = (c.input()?, c.result()?);
    applies(c.get("scale_factors").is_some() || result.is_static() && b.ty(x)?.is_static())?;
    let (from, factors) = (b.ty(x)?, c.arg_or("scale_factors", Arg::None));
    let factor = |axis: usize| factors.items().get(axis - 2)?.scalar();
    for axis in 2..result.rank() {
        if let (Some(factor), None) = (factor(axis), result.dims[axis].fixed()) {
            // No tensor need have the new size yet, so the builder learns it from this number.
            let size = b.primitive("sym_float", args![from.dim(axis as i64)?], Type::Float)?;
            let scaled = b.primitive("mul", args![size, factor], Type::Float)?;
            b.primitive("trunc", args![scaled], Type::Int(Some(result.dims[axis].clone())))?;
        }
    }
    for (axis, &count) in result.bounds().iter().enumerate().skip(2) {
        let (mut ty, size) = (b.ty(x)?, from.dim(axis as i64)?);
        let by_sizes = *size.range().end() as f32 / count as f32;
        let step = factor(axis).map_or(by_sizes, |by| by.to_f64().recip() as f32);
        let mut step = b.tensor_of(f64::from(step).into(), DType::F32)?;
        if c.name() == "upsample_nearest2d" {
            let sides = result.dim(2)? + result.dim(3)?;
            let sizes = [size.clone(), result.dims[axis].clone(), sides];
            let sizes = sizes.map(|size| b.tensor_of(size.into(), DType::F32).map(Arg::Value));
            let args = sizes.into_iter().chain([Ok(step.into())]).collect::<Result<_>>()?;
            let formula = "from, to, sides, step: \
                where(sides <= 128 and (to == from or to == from * 2), from / to, step)";
            step = evaluate(b, formula, args)?;
        }
        let counter = b.arange(result.dims[axis].clone())?;
        let args = args![b.cast(counter, DType::F32)?, offset, step, size - 1];
        let index =
            evaluate(b, "i, offset, step, last: clamp(floor((i + offset) * step), 0, last)", args)?;
        let index = b.cast(index, DType::I64)?;
        ty.dims = [&result.dims[..=axis], ty.dims.get(axis + 1..).unwrap_or_default()].concat();
        x = b.call("index_select", args![x, axis, index], ty)?;
    }
    Ok(x)
}

/// Windows that divide the image evenly are those of a plain pool.
fn adaptive_max_pool2d(b: &mut Builder, c: &AtenCall<'_>) -> Result<Vec<ValueId>> {
    let (from, to, mut window) = (b.ty(c.input()?)?, c.result()?, Vec::new());
    for dim in [-2, -1] {
        applies(from.dim(dim)?.modulo(&to.dim(dim)?).is(0))?;
        window.push(from.dim(dim)?.floor_div(&to.dim(dim)?));
    }
    b.call_many("max_pool2d_with_indices", args![c.input()?, window], c.tensor_results())
}

fn scatter_sum(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    applies(matches!(c.string("reduce"), Some("add" | "sum")))?;
    let (result, dim, index) =
        (c.result()?, c.int("dim")?, b.cast(c.tensor("index")?, DType::I64)?);
    let source = match c.optional_tensor("src") {
        Some(source) => source,
        None => b.full(b.ty(index)?.with_dtype(result.dtype), c.arg("value")?)?,
    };
    let x = match c.flag("include_self", true) {
        true => c.input()?,
        false => b.call("scatter", args![c.input()?, dim, index, 0], result.clone())?,
    };
    b.call("scatter_add", args![x, dim, index, source], result)
}

/// Stock leaves its output as it finds it when there is nothing to sum.
fn product_of_nothing(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    applies(b.ty(c.tensor("mat2")?)?.dim(-2)?.is(0))?;
    let zeros = b.full(c.result()?, 0)?;
    match c.float_or("beta", 0.0)? {
        0.0 => Ok(zeros),
        _ => build(b, &c.with("zeros", zeros), "self, beta, zeros: zeros + self * beta"),
    }
}

/// Stock's remainder has the sign of the dividend, as in C.
fn python_mod(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let is_natural = |arg: &Arg| b.size_of(arg).is_some_and(|size| *size.range().start() >= 0);
    applies(!c.positional().iter().all(is_natural))?;
    let ty = if c.results() == [Type::Float] { Type::Float } else { Type::Int(None) };
    let quotient = b.primitive("floordiv", c.positional(), ty.clone())?;
    let whole = b.primitive("mul", args![quotient, c.arg("b")?], ty.clone())?;
    b.primitive("sub", args![c.arg("a")?, whole], ty)
}

/// So has its remainder of tensors of integers.
fn signed_remainder(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let dtype = b.result_type(&c.positional()).unwrap_or(c.result()?.dtype);
    applies(matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64))?;
    let (x, divisor) = (c.input()?, c.arg("other")?);
    // The first way works in place, but needs room in the dtype for twice the divisor.
    let y = if divisor.int().is_some_and(|by| by.unsigned_abs() < 1 << (8 * dtype.size() - 2)) {
        evaluate(b, "x, by: remainder(remainder(x, by) + by, by)", args![x, divisor])?
    } else {
        let args = args![b.cast(x, dtype)?, b.tensor_of(divisor, dtype)?];
        evaluate(b, "x, by: x - floor_divide(x, by) * by", args)?
    };
    fit(b, y, c)
}
