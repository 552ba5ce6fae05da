//! Scaled dot-product attention.

use arenite_runtime::DType;

use super::matmul::{linear, matmul};
use super::pointwise::inference_only;
use super::{AtenCall, Decomposition, many, one};
use crate::error::Result;
use crate::graph::{Builder, Dim, TensorType, ValueId};

pub(super) const ALL: &[Decomposition] = &[
    many(
        "scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu \
         _scaled_dot_product_flash_attention",
        |b, c| Ok(vec![attention(b, c)?.0]),
    ),
    many("_scaled_dot_product_attention_math", |b, c| {
        let (y, weights) = attention(b, c)?;
        Ok(vec![y, b.cast(weights, c.result()?.dtype)?])
    }),
    many("_native_multi_head_attention", |b, c| {
        let inputs = [c.input()?, c.tensor("key")?, c.tensor("value")?];
        let (y, weights) = multi_head(b, c, inputs, c.int("num_head")?)?;
        let weights = match c.tensor_results().get(1).map(TensorType::rank) {
            Some(3) => {
                let mean = b.reduce("mean", weights, &[1])?;
                b.select(mean, 1, 0)?
            }
            Some(4) => weights,
            _ => return Ok(vec![y]),
        };
        Ok(vec![y, b.cast(weights, c.result()?.dtype)?])
    }),
    one("_transformer_encoder_layer_fwd", encoder_layer),
];

fn encoder_layer(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (ty, norms_first) = (c.result()?, c.flag("norm_first", false));
    let parameter = |name: &str, nth: i32| c.tensor(&format!("{name}_{nth}"));
    let norm = |b: &mut Builder, x, nth| -> Result<ValueId> {
        let (weight, bias) = (parameter("norm_weight", nth)?, parameter("norm_bias", nth)?);
        let moments = ty.with_dims([ty.dim(0)?, ty.dim(1)?, 1.into()]);
        let args = args![x, vec![ty.dim(2)?], weight, bias, c.arg("eps")?];
        Ok(b.call_many("native_layer_norm", args, vec![ty.clone(), moments.clone(), moments])?[0])
    };
    let dense = |b: &mut Builder, x, nth| {
        linear(b, x, parameter("ffn_weight", nth)?, Some(parameter("ffn_bias", nth)?))
    };
    (1..=2).try_fold(c.input()?, |x, nth| {
        let given = if norms_first { norm(b, x, nth)? } else { x };
        let y = if nth == 1 {
            multi_head(b, c, [given; 3], c.int("num_heads")?)?.0
        } else {
            let hidden = dense(b, given, 1)?;
            let hidden =
                b.unary(if c.flag("use_gelu", false) { "gelu" } else { "relu" }, hidden)?;
            dense(b, hidden, 2)?
        };
        let sum = b.add(x, y)?;
        if norms_first { Ok(sum) } else { norm(b, sum, nth) }
    })
}

/// Projects batch-first inputs to heads, attends, and projects back. Also gives the weights.
fn multi_head(
    b: &mut Builder,
    c: &AtenCall<'_>,
    inputs: [ValueId; 3],
    heads: i64,
) -> Result<(ValueId, ValueId)> {
    let (result, mut inner) = (c.result()?, c.clone());
    let [batch, _, width] = result.exactly()?;
    let thirds = [width.clone(), width.clone(), width.clone()];
    let weights = b.split(c.tensor("qkv_weight")?, 0, &thirds)?;
    let biases = b.split(c.tensor("qkv_bias")?, 0, &thirds)?;
    for (nth, name) in ["query", "key", "value"].into_iter().enumerate() {
        let x = linear(b, inputs[nth], weights[nth], Some(biases[nth]))?;
        let dims = [batch.clone(), b.ty(x)?.dim(1)?, heads.into(), width.floor_div(&heads.into())];
        let x = b.view(x, dims)?;
        let x = b.transpose(x, 1, 2)?;
        inner = if nth == 0 { inner.with_input(x) } else { inner.with(name, x) };
    }
    if let Some(mask) = c.optional_tensor("mask") {
        // This mask marks what is hidden. One of type 1 marks each sequence's padding.
        let mut seen = b.pointwise_to(DType::Bool, "logical_not", args![mask])?;
        if c.int_or("mask_type", 0)? == 1 {
            seen = b.view(seen, [batch, 1.into(), 1.into(), b.ty(mask)?.dim(-1)?])?;
        }
        inner = inner.with("attn_mask", seen);
    }
    let (y, weights) = attention(b, &inner)?;
    let y = b.transpose(y, 1, 2)?;
    let y = b.view(y, result.dims)?;
    Ok((linear(b, y, c.tensor("proj_weight")?, c.optional_tensor("proj_bias"))?, weights))
}

/// The result, and the weight that each query gives each key.
fn attention(b: &mut Builder, c: &AtenCall<'_>) -> Result<(ValueId, ValueId)> {
    inference_only(c.float_or("dropout_p", 0.0)? > 0.0)?;
    let dtype = c.result()?.dtype;
    let wide = dtype.promote(DType::F32);
    let (query, mut key, mut value) = (
        b.cast(c.input()?, wide)?,
        b.cast(c.tensor("key")?, wide)?,
        b.cast(c.tensor("value")?, wide)?,
    );
    let query_type = b.ty(query)?;
    // The flash overloads share heads without being asked.
    if c.flag("enable_gqa", c.name().contains("flash")) {
        let heads = query_type.dim(-3)?;
        (key, value) = (repeat_heads(b, key, &heads)?, repeat_heads(b, value, &heads)?);
    }

    let scale = match (c.get("scale"), query_type.dim(-1)?) {
        (Some(scale), _) => scale.clone(),
        (None, width) => match width.fixed() {
            Some(width) => (width.max(1) as f64).sqrt().recip().into(),
            None => {
                b.tensor_of(width.into(), wide).and_then(|width| b.unary("rsqrt", width))?.into()
            }
        },
    };
    let query = b.mul(query, scale)?;
    let keys = b.transpose(key, -2, -1)?;
    let mut scores = matmul(b, query, keys)?;
    if c.flag("is_causal", false) {
        let seen = causal_mask(b, query_type.dim(-2)?, b.ty(key)?.dim(-2)?)?;
        // Unlike a mask that is added, this hides a later key's NaN too.
        scores = b.choose(seen, scores, f64::NEG_INFINITY)?;
    }
    let mask = c.optional_tensor("attn_mask");
    if let Some(mask) = mask {
        scores = apply_mask(b, scores, mask)?;
    }
    let weights = b.call("_softmax", args![scores, -1, false], b.ty(scores)?)?;
    let mut y = matmul(b, weights, value)?;
    if let Some(mask) = mask {
        y = zero_masked_rows(b, y, mask)?;
    }
    Ok((b.cast(y, dtype)?, weights))
}

/// Gives each head of the queries its group's head of `x`.
fn repeat_heads(b: &mut Builder, x: ValueId, heads: &Dim) -> Result<ValueId> {
    b.repeat_each(x, -3, &heads.floor_div(&b.ty(x)?.dim(-3)?))
}

fn causal_mask(b: &mut Builder, queries: Dim, keys: Dim) -> Result<ValueId> {
    let (rows, columns) = b.grid(queries, keys)?;
    b.pointwise_to(DType::Bool, "le", args![columns, rows])
}

fn apply_mask(b: &mut Builder, scores: ValueId, mask: ValueId) -> Result<ValueId> {
    let dtype = b.ty(scores)?.dtype;
    let bias = match b.ty(mask)?.dtype {
        DType::Bool => b.choose(mask, 0.0, f64::NEG_INFINITY)?,
        _ => mask,
    };
    let bias = b.cast(bias, dtype)?;
    b.add(scores, bias)
}

/// A query that may see no key gives zeros in PyTorch, where softmax alone would give NaN.
fn zero_masked_rows(b: &mut Builder, y: ValueId, mask: ValueId) -> Result<ValueId> {
    let seen = match b.ty(mask)?.dtype {
        DType::Bool => mask,
        _ => b.pointwise_to(DType::Bool, "ne", args![mask, f64::NEG_INFINITY])?,
    };
    let mut per_row = b.ty(seen)?;
    per_row.dims.last_mut().into_iter().for_each(|keys| *keys = 1.into());
    let sees_any = b.call("any.out", args![seen, -1, true], per_row)?;
    b.choose(sees_any, y, 0.0)
}
