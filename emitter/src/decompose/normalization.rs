//! Norms and softmax.

use arenite_runtime::DType;

use super::formula::{build, evaluate};
use super::pointwise::inference_only;
use super::{AtenCall, Decomposition, many, one};
use crate::error::Result;
use crate::graph::{Arg, Builder, Dim, TensorType, ValueId};

pub(super) const ALL: &[Decomposition] = &[
    many(
        "batch_norm native_batch_norm _batch_norm_no_update _native_batch_norm_legit \
         _native_batch_norm_legit_functional _native_batch_norm_legit_no_training",
        |b, c| Ok(vec![batch_norm(b, c)?]),
    ),
    one("instance_norm", |b, c| match c.flag("use_input_stats", true) {
        true => {
            inference_only(c.get("running_mean").is_some())?;
            group_norm(b, c, c.result()?.dim(1)?)
        }
        false => batch_norm(b, c),
    }),
    one("group_norm", |b, c| group_norm(b, c, c.size(b, "num_groups")?)),
    one("layer_norm", layer_norm),
    many("rms_norm _fused_rms_norm", |b, c| Ok(vec![rms_norm(b, c)?])),
    one("_weight_norm", |b, c| {
        // Here -1 keeps no dimension, though -2 keeps the last but one.
        let (result, dim) = (c.result()?, c.int_or("dim", 0)?);
        let kept = (dim != -1).then(|| result.axis(dim)).transpose()?;
        let others: Vec<_> = (0..result.rank()).filter(|&axis| Some(axis) != kept).collect();
        let formula = match others.is_empty() {
            true => "v, g: v * (g / abs(v))",
            false => "v, g, dim: v * (g / sqrt(sum(v * v)))",
        };
        build(b, &c.with("dim", others), formula)
    }),
    one("softmax special_softmax", |b, c| softmax(b, c, "_softmax")),
    one("log_softmax special_log_softmax", |b, c| softmax(b, c, "_log_softmax")),
    one("_safe_softmax", |b, c| {
        let args = args![c.input()?, softmax(b, c, "_softmax")?, c.int("dim")?];
        evaluate(b, "x, y, dim: where(any(x != -inf), y, 0)", args)
    }),
];

/// A parameter in the dtype of the input. PyTorch lets that of a 16-bit input have 32 bits.
fn parameter(b: &mut Builder, c: &AtenCall<'_>, name: &str) -> Result<Arg> {
    let dtype = c.result()?.dtype;
    Ok(c.optional_tensor(name).map(|given| b.cast(given, dtype)).transpose()?.into())
}

/// The input, the weight and the bias.
fn affine_args(b: &mut Builder, c: &AtenCall<'_>) -> Result<Vec<Arg>> {
    Ok(args![c.input()?, parameter(b, c, "weight")?, parameter(b, c, "bias")?])
}

/// Calls a norm that also gives two statistics, which are not wanted.
fn normalize(
    b: &mut Builder,
    c: &AtenCall<'_>,
    operator: &str,
    mut args: Vec<Arg>,
    statistic: TensorType,
) -> Result<ValueId> {
    args.push(c.arg_or("eps", 1e-5));
    Ok(b.call_many(operator, args, vec![c.result()?, statistic.clone(), statistic])?[0])
}

fn batch_norm(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    // In 16 bits, a variance may overflow, and a mean lose more than the deviation.
    let (narrow, statistic) = (c.result()?, c.optional_tensor("running_mean"));
    let wide = statistic.map_or(Ok(narrow.dtype), |mean| b.ty(mean).map(|ty| ty.dtype))?;
    if wide.size() > narrow.dtype.size() {
        let call = c.with_input(b.cast(c.input()?, wide)?).giving([narrow.with_dtype(wide)]);
        return batch_norm(b, &call).and_then(|y| b.cast(y, narrow.dtype));
    }
    let (result, mut args) = (c.result()?, affine_args(b, c)?);
    if c.get("running_mean").is_none() {
        args.extend(args![true, 0.0]);
        let per_channel = result.with_dims([result.dim(1)?]);
        return normalize(b, c, "_native_batch_norm_legit.no_stats_out", args, per_channel);
    }
    inference_only(c.flag("training", false))?;
    args.extend(args![parameter(b, c, "running_mean")?, parameter(b, c, "running_var")?, 0.0]);
    normalize(b, c, "_native_batch_norm_legit_no_training", args, result.with_dims([0]))
}

fn group_norm(b: &mut Builder, c: &AtenCall<'_>, groups: Dim) -> Result<ValueId> {
    let (result, mut args) = (c.result()?, affine_args(b, c)?);
    let area = Dim::product(result.dims.iter().skip(2));
    args.extend(args![result.dim(0)?, result.dim(1)?, area, groups.clone()]);
    normalize(b, c, "native_group_norm", args, result.with_dims([result.dim(0)?, groups]))
}

fn layer_norm(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (shape, mut args) = (c.arg("normalized_shape")?, affine_args(b, c)?);
    let statistic = per_row(&c.result()?, shape.items().len());
    args.insert(1, shape);
    normalize(b, c, "native_layer_norm", args, statistic)
}

fn rms_norm(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (dtype, count) = (b.ty(c.input()?)?.dtype, c.arg("normalized_shape")?.items().len());
    let wide = dtype.promote(DType::F32);
    let eps =
        c.float_or("eps", if wide == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() })?;
    let x = b.cast(c.input()?, wide)?;
    let squares = b.mul(x, x)?;
    let dims: Vec<_> = (-(count as i64)..0).collect();
    let mean = b.call("mean.out", args![squares, dims, true], per_row(&b.ty(x)?, count))?;
    let mean = b.add(mean, eps)?;
    let scale = b.unary("rsqrt", mean)?;
    let mut y = b.mul(x, scale)?;
    if let Some(weight) = c.optional_tensor("weight") {
        y = b.mul(y, weight)?;
    }
    b.cast(y, c.result()?.dtype)
}

/// The type of a statistic over the last `count` dimensions.
fn per_row(ty: &TensorType, count: usize) -> TensorType {
    let mut ty = ty.clone();
    ty.dims.iter_mut().rev().take(count).for_each(|size| *size = 1.into());
    ty
}

fn softmax(b: &mut Builder, c: &AtenCall<'_>, operator: &str) -> Result<ValueId> {
    let x = b.cast(c.input()?, c.result()?.dtype)?;
    b.call(operator, args![x, c.int("dim")?, false], c.result()?)
}
