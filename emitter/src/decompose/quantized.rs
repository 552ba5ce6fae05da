//! Quantizing with a scale for each block of elements, and the rounding that training imitates.

use arenite_runtime::DType;

use super::formula::{build, evaluate};
use super::{AtenCall, Decomposition, many, one};
use crate::error::{Result, unsupported};
use crate::graph::{Builder, Dim, ValueId};

const DEQUANTIZE: &str = "input, scale, zero_point=0: (input - zero_point) * scale";
const FAKE: &str = "self, scale, zero_point, quant_min, quant_max: \
    (clamp(round(self * (1 / scale)) + zero_point, quant_min, quant_max) - zero_point) * scale";

pub(super) const ALL: &[Decomposition] = &[
    one("torchao::dequantize_affine", |b, c| by_blocks(b, c, DEQUANTIZE)),
    one("torchao::quantize_affine", |b, c| {
        let formula = "input, scale, quant_min, quant_max, zero_point=0: \
            clamp(round(input * (1.0 / scale)) + zero_point, quant_min, quant_max)";
        let [min, max] = levels(c, c.result()?.dtype)?;
        by_blocks(b, &c.with("quant_min", min).with("quant_max", max), formula)
    }),
    many("torchao::choose_qparams_affine", choose_parameters),
    one("quantized_decomposed::dequantize_per_channel_group", |b, c| by_groups(b, c, DEQUANTIZE)),
    one("quantized_decomposed::quantize_per_channel_group", |b, c| {
        let formula = "input, scale, quant_min, quant_max, zero_point=0: \
            clamp(round(input * (1.0 / scale) + zero_point), quant_min, quant_max)";
        by_groups(b, c, formula)
    }),
    many("fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine_cachemask", |b, c| {
        Ok(vec![build(b, c, FAKE)?])
    }),
    many("fake_quantize_per_channel_affine fake_quantize_per_channel_affine_cachemask", |b, c| {
        let (result, mut call) = (c.result()?, c.clone());
        for name in ["scale", "zero_point"] {
            call = call
                .with(name, b.along(c.tensor(name)?, result.axis(c.int("axis")?)?, result.rank())?);
        }
        // A zero point that is a float is added before rounding.
        let formula = match b.ty(c.tensor("zero_point")?)?.dtype.is_float() {
            true => FAKE.replace(")) + zero_point,", ") + zero_point),"),
            false => FAKE.to_owned(),
        };
        Ok(vec![build(b, &call, &formula)?])
    }),
];

/// The least and the greatest integer, which by default are those of the dtype.
fn levels(c: &AtenCall<'_>, dtype: DType) -> Result<[i64; 2]> {
    match (c.int("quant_min"), c.int("quant_max"), crate::graph::integers_of(dtype)) {
        (Ok(min), Ok(max), _) => Ok([min, max]),
        (min, max, Some([least, most])) => {
            Ok([min.unwrap_or(least.into()), max.unwrap_or(most.into())])
        }
        _ => Err(unsupported!("it does not state its quant_min and quant_max")),
    }
}

/// The shape with each dimension split into the number of blocks and the size of one.
fn split(b: &Builder, c: &AtenCall<'_>) -> Result<Vec<Dim>> {
    let blocks = c.arg("block_size")?;
    let both = b.ty(c.input()?)?.dims.into_iter().zip(blocks.items()).map(|(size, block)| {
        let block =
            b.size_of(block).ok_or_else(|| unsupported!("its blocks have no known size"))?;
        Ok([if size == block { 1.into() } else { size.floor_div(&block) }, block])
    });
    Ok(both.collect::<Result<Vec<_>>>()?.concat())
}

/// Builds a formula on the [`split`] tensor.
fn by_blocks(b: &mut Builder, c: &AtenCall<'_>, formula: &str) -> Result<ValueId> {
    let (result, dims) = (c.result()?, split(b, c)?);
    let per_block =
        Vec::from_iter(dims.iter().step_by(2).flat_map(|count| [count.clone(), 1.into()]));
    let mut blocked =
        c.with_input(b.view(c.input()?, dims.clone())?).giving([result.with_dims(dims)]);
    for name in ["scale", "zero_point"] {
        if let Some(given) = c.optional_tensor(name) {
            blocked = blocked.with(name, b.view(given, per_block.clone())?);
        }
    }
    let y = build(b, &blocked, formula)?;
    b.view(y, result.dims)
}

/// The same for groups along the last dimension, which may be longer than it.
fn by_groups(b: &mut Builder, c: &AtenCall<'_>, formula: &str) -> Result<ValueId> {
    let result = c.result()?;
    let group = Dim::from(c.int_or("group_size", 128)?).lesser(&result.dim(-1)?);
    let block = Vec::from_iter((1..result.rank()).map(|_| 1.into()).chain([group]));
    let named =
        c.with("scale", c.arg("scales")?).with("zero_point", c.optional_tensor("zero_points"));
    by_blocks(b, &named.with("block_size", block), formula)
}

/// The scale and the zero point of each block, such that its range and zero fit the integers.
fn choose_parameters(b: &mut Builder, c: &AtenCall<'_>) -> Result<Vec<ValueId>> {
    let (dims, dtype) = (split(b, c)?, b.ty(c.input()?)?.dtype);
    let target = DType::ALL
        .iter()
        .copied()
        .find(|&it| c.int("target_dtype").is_ok_and(|code| code == it as i64));
    let [min, max] = levels(c, target.unwrap_or(DType::F32))?;
    let within = Vec::from_iter((1..dims.len()).step_by(2).filter(|&axis| !dims[axis].is(1)));
    let x = b.view(c.input()?, dims)?;
    let least_normal = match dtype {
        DType::F16 => half::f16::MIN_POSITIVE.into(),
        DType::F64 => f64::MIN_POSITIVE,
        _ => f32::MIN_POSITIVE.into(),
    };
    let (low, high) = (b.reduce("amin", x, &within)?, b.reduce("amax", x, &within)?);
    let (low, high) = (
        evaluate(b, "x: clamp(x, None, 0)", args![low])?,
        evaluate(b, "x: clamp(x, 0)", args![high])?,
    );
    let step = match c.string("mapping_type") {
        Some("ASYMMETRIC") => "(high - low) / (max - min)",
        Some("SYMMETRIC") => "maximum(-low, high) / ((max - min) / 2)",
        Some("SYMMETRIC_NO_CLIPPING_ERR") => "where(low / min > high / max, low / min, high / max)",
        mapping => return Err(unsupported!("arenite has no mapping {mapping:?}")),
    };
    let args = args![low, high, min, max, c.float_or("eps", least_normal)?];
    let scale = evaluate(b, &format!("low, high, min, max, eps: clamp({step}, eps)"), args)?;
    let zero_point = match c.string("mapping_type") {
        Some("ASYMMETRIC") => evaluate(
            b,
            "low, scale, min, max: clamp(min - round(low / scale), min, max)",
            args![low, scale, min, max],
        )?,
        _ => b.full(b.ty(scale)?, min.saturating_add(max).saturating_add(1) / 2)?,
    };
    let results = [scale, zero_point].into_iter().zip(c.tensor_results());
    results.map(|(y, ty)| b.cast(y, ty.dtype).and_then(|y| b.view(y, ty.dims))).collect()
}
