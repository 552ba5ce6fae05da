//! Calls that stock ExecuTorch accepts, but answers wrongly or aborts on for some values.

use arenite_runtime::DType;

use super::applies;
use crate::decompose::formula::{evaluate, fit};
use crate::decompose::{AtenCall, Decomposition, many, one};
use crate::error::Result;
use crate::graph::{Builder, Dim, Node, Type, ValueId};

pub(super) const ALL: &[Decomposition] = &[
    // It gives NaN for NaN, where PyTorch gives zero.
    one("sign", |b, c| {
        applies(c.result()?.dtype.is_float())?;
        let sign = c.forward_one_to(b, "sign")?;
        evaluate(b, "sign: where(isnan(sign), 0.0, sign)", args![sign])
    }),
    many("max_pool2d_with_indices", max_pool_with_nans),
    one("mm bmm", product_of_maybe_nothing),
    one("narrow_copy", |b, c| {
        let (start, size) = (c.arg("start")?, b.ty(c.input()?)?.dim(c.int("dim")?)?);
        applies(start.int().is_none_or(|start| start < 0))?;
        // This is -1 for a start that counts from the end, and else 0.
        let sign = b.primitive("floordiv", args![start.clone(), 1_i64 << 40], Type::Int(None))?;
        let shift = b.primitive("mul", args![sign, size], Type::Int(None))?;
        let start = b.primitive("sub", args![start, shift], Type::Int(None))?;
        c.with("start", start).forward_one_to(b, c.name())
    }),
    // It sums 16-bit floats in 16 bits.
    one("scatter_add index_put", |b, c| {
        applies(is_narrow(c.result()?.dtype) && c.flag("accumulate", c.name() == "scatter_add"))?;
        let wide = c.giving([c.result()?.with_dtype(DType::F32)]);
        let sums = wide.converted(b, |_, dtype| dtype.is_float())?.forward_one_to(b, c.name())?;
        fit(b, sums, c)
    }),
    many("quantized_decomposed::quantize_per_channel", quantize_by_any_scales),
    many(
        "quantized_decomposed::quantize_per_tensor \
         quantized_decomposed::quantize_per_token quantized_decomposed::dequantize_per_tensor \
         quantized_decomposed::dequantize_per_channel quantized_decomposed::dequantize_per_token \
         quantized_decomposed::choose_qparams \
         quantized_decomposed::choose_qparams_per_token_asymmetric",
        in_wide_dtypes,
    ),
];

fn is_narrow(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

/// Stock passes over a NaN. A pool of marks finds the windows that hold one, and the last in each.
fn max_pool_with_nans(b: &mut Builder, c: &AtenCall<'_>) -> Result<Vec<ValueId>> {
    let (x, result) = (c.input()?, c.result()?);
    let maker = b.producer(x).and_then(Node::as_call).unwrap_or_default().0;
    applies(result.dtype.is_float() && !maker.starts_with("quantized_decomposed::dequantize"))?;
    let pool = |b: &mut Builder, x: ValueId| {
        let types = [b.ty(x)?.dtype, DType::I64].map(|dtype| result.with_dtype(dtype));
        c.with_input(x).giving(types).forward_to(b, c.name())
    };
    let (ty, is_nan) = (b.ty(x)?, b.pointwise_to(DType::Bool, "isnan", args![x])?);
    let marks = b.cast(is_nan, DType::U8)?;
    let has_nan = pool(b, marks)?[0];
    let has_nan = b.cast(has_nan, DType::Bool)?;
    let plain = pool(b, x)?;

    let plane = [ty.dim(-2)?, ty.dim(-1)?];
    let positions = b.arange(Dim::product(&plane))?;
    let positions = b.view(positions, plane)?;
    let positions = b.choose(is_nan, positions, 0)?;
    let last = pool(b, positions)?[0];
    Ok(vec![b.choose(has_nan, f64::NAN, plain[0])?, b.choose(has_nan, last, plain[1])?])
}

/// Stock leaves its output as it finds it when there is nothing to sum.
fn product_of_maybe_nothing(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (depth, result) = (b.ty(c.tensor("mat2")?)?.dim(-2)?, c.result()?);
    let is_empty_too = |dim: &Dim| dim.at_most(&depth) || dim.modulo(&depth).is(0);
    applies(depth.range().contains(&0) && !result.dims.iter().any(is_empty_too))?;
    let is_empty = b.primitive("eq", args![depth, 0], Type::Bool)?;
    let zeros = |b: &mut Builder| Ok(vec![b.full(result.clone(), 0)?]);
    Ok(b.cond(is_empty, zeros, |b| c.forward_to(b, c.name()))?[0])
}

/// Its kernel takes only `f64` scales, with which ties would round another way.
fn quantize_by_any_scales(b: &mut Builder, c: &AtenCall<'_>) -> Result<Vec<ValueId>> {
    let (x, scales, result) = (c.input()?, c.tensor("scales")?, c.result()?);
    if b.ty(scales)?.dtype == DType::F64 {
        return in_wide_dtypes(b, c);
    }
    let (axis, rank) = (result.axis(c.int("axis")?)?, result.rank());
    let each = [b.along(scales, axis, rank)?, b.along(c.tensor("zero_points")?, axis, rank)?];
    let args =
        args![b.cast(x, DType::F32)?, each[0], each[1], c.arg("quant_min")?, c.arg("quant_max")?];
    let formula = "x, scale, zero, min, max: clamp(round(x * reciprocal(scale)) + zero, min, max)";
    let levels = evaluate(b, formula, args)?;
    Ok(vec![fit(b, levels, c)?])
}

/// Its quantizing kernels take no 16-bit floats, and only `i64` zero points.
fn in_wide_dtypes(b: &mut Builder, c: &AtenCall<'_>) -> Result<Vec<ValueId>> {
    let mut wide = c.clone();
    for name in ["input", "scale", "scales", "zero_point", "zero_points"] {
        let Some((x, ty)) = c.optional_tensor(name).and_then(|x| Some((x, b.ty(x).ok()?))) else {
            continue;
        };
        if name.starts_with("zero") && !ty.dtype.is_float() {
            wide = wide.with(name, b.cast(x, DType::I64)?);
        } else if is_narrow(ty.dtype) {
            wide = wide.with(name, b.cast(x, DType::F32)?);
        }
    }
    let results = c.tensor_results();
    if c.name().contains("dequantize") && c.result()?.dtype == DType::BF16 {
        let name = if c.get("output_dtype").is_some() { "output_dtype" } else { "out_dtype" };
        wide = wide.with(name, DType::F32 as i64).giving([c.result()?.with_dtype(DType::F32)]);
    }
    applies(wide.positional() != c.positional())?;
    let values = wide.forward_to(b, c.name())?.into_iter().zip(results);
    values.map(|(value, ty)| b.cast(value, ty.dtype)).collect()
}
