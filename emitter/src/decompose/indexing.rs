//! Reads and writes at positions that a tensor gives.

use arenite_runtime::DType;

use super::formula::{evaluate, fit};
use super::{AtenCall, Decomposition, many, one, renamed};
use crate::error::Result;
use crate::graph::{Arg, Builder, Dim, TensorType, ValueId};

pub(super) const ALL: &[Decomposition] = &[
    renamed("_unsafe_index", "index"),
    renamed("argwhere", "nonzero"),
    one("_unsafe_index_put _index_put_impl", |b, c| {
        c.without("unsafe").forward_one_to(b, "index_put")
    }),
    one("index_copy", |b, c| {
        refuse_negative_index(b, c)?;
        put_slices(b, c, c.tensor("source")?, false)
    }),
    one("index_add", |b, c| {
        refuse_negative_index(b, c)?;
        let source = b.mul(c.tensor("source")?, c.arg_or("alpha", 1))?;
        put_slices(b, c, source, true)
    }),
    one("index_fill", |b, c| {
        let value = b.tensor_of(c.arg("value")?, c.result()?.dtype)?;
        put_slices(b, c, value, false)
    }),
    one("index_reduce", index_reduce),
    one("take", |b, c| {
        let flat = b.flatten(c.input()?)?;
        b.call("index", args![flat, vec![c.tensor("index")?]], c.result()?)
    }),
    one("put", |b, c| {
        let (flat, index, source) = (
            b.flatten(c.input()?)?,
            b.flatten(c.tensor("index")?)?,
            b.flatten(c.tensor("source")?)?,
        );
        let y = b.call(
            "index_put",
            args![flat, vec![index], source, c.flag("accumulate", false)],
            b.ty(flat)?,
        )?;
        b.view(y, c.result()?.dims)
    }),
    one("max_unpool2d max_unpool3d", |b, c| {
        let (result, rank) = (c.result()?, c.arg("output_size")?.items().len());
        let planes = Dim::product(&result.dims[..result.rank().saturating_sub(rank)]);
        let by_plane =
            |ty: TensorType| [planes.clone(), Dim::product(ty.dims.iter().rev().take(rank))];
        let (ty, dims) = (result.with_dims(by_plane(result.clone())), by_plane(b.ty(c.input()?)?));
        let args = args![
            b.full(ty.clone(), 0)?,
            1,
            b.view(c.tensor("indices")?, dims.clone())?,
            b.view(c.input()?, dims)?
        ];
        b.call("scatter", args, ty).and_then(|y| b.view(y, result.dims))
    }),
    one("take_along_dim", take_along_dim),
    one("one_hot", |b, c| {
        let (zeros, index) = (b.full(c.result()?, 0)?, b.unsqueeze(c.input()?, -1)?);
        b.call("scatter", args![zeros, -1, index, 1], c.result()?)
    }),
    many("nonzero_numpy where.default", nonzero_columns),
    one("repeat_interleave.self_int", |b, c| {
        let (x, dim) = along_dim_or_flat(b, c)?;
        b.repeat_each(x, dim, &c.size(b, "repeats")?)
    }),
    one("repeat_interleave.self_Tensor", repeat_interleave),
    many("embedding_bag _embedding_bag _embedding_bag_forward_only", |b, c| {
        Ok(vec![embedding_bag(b, c)?])
    }),
    one("isin", isin),
    one("triu", |b, c| {
        let (rows, columns) = b.grid(c.result()?.dim(-2)?, c.result()?.dim(-1)?)?;
        let args = args![c.input()?, rows, columns, c.arg_or("diagonal", 0), false];
        evaluate(b, "x, row, column, offset, zero: where(column >= row + offset, x, zero)", args)
    }),
];

/// `index_put` counts such an index from the end, where these operators raise an error.
fn refuse_negative_index(b: &mut Builder, c: &AtenCall<'_>) -> Result<()> {
    let index = b.flatten(c.tensor("index")?)?;
    let mut negative = b.pointwise_to(DType::Bool, "lt", args![index, 0])?;
    if !b.ty(negative)?.numel().is(1) {
        negative = b.reduce("any", negative, &[0])?;
    }
    b.fail_if(negative, &format!("{} takes no negative index", c.name()))
}

/// Writes `source` to the slices along `dim` that `index` lists.
fn put_slices(b: &mut Builder, c: &AtenCall<'_>, source: ValueId, add: bool) -> Result<ValueId> {
    let (x, index) = (b.at_least(c.input()?, 1)?, b.flatten(c.tensor("index")?)?);
    let ty = b.ty(x)?;
    let mut indices = vec![Arg::None; ty.axis(c.int("dim")?)?];
    indices.push(index.into());
    let source = b.cast(source, ty.dtype)?;
    let y = b.call("index_put", args![x, indices, source, add], ty)?;
    fit(b, y, c)
}

fn index_reduce(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (source, dim) = (c.tensor("source")?, c.int("dim")?);
    let ty = b.ty(source)?;
    let index = b.along(c.tensor("index")?, ty.axis(dim)?, ty.rank())?;
    let index = b.expand(index, &ty.dims)?;
    let args =
        args![c.input()?, dim, index, source, c.arg("reduce")?, c.flag("include_self", true)];
    b.call("scatter_reduce", args, c.result()?)
}

/// The input and the argument `dim`, or if there is none, the flattened input and 0.
fn along_dim_or_flat(b: &mut Builder, c: &AtenCall<'_>) -> Result<(ValueId, i64)> {
    let x = if c.get("dim").is_some() { c.input()? } else { b.flatten(c.input()?)? };
    Ok((x, c.int_or("dim", 0)?))
}

fn take_along_dim(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let ((x, dim), index, result) = (along_dim_or_flat(b, c)?, c.tensor("indices")?, c.result()?);
    let index =
        if c.get("dim").is_some() { b.expand(index, &result.dims)? } else { b.flatten(index)? };
    let (size, mut dims) = (b.ty(x)?.dim(dim)?, result.dims.clone());
    dims.splice(result.axis(dim)?..=result.axis(dim)?, [size.clone()]);
    let index = evaluate(b, "i, size: where(i < 0, i + size, i)", args![index, size])?;
    let x = b.expand(x, &dims)?;
    b.call("gather", args![x, dim, index], result)
}

fn nonzero_columns(b: &mut Builder, c: &AtenCall<'_>) -> Result<Vec<ValueId>> {
    let (x, rank) = (b.at_least(c.input()?, 1)?, c.results().len() as i64);
    let rows = c.result()?.with_dims([c.result()?.dim(0)?, rank.into()]);
    let rows = b.call("nonzero", args![x], rows)?;
    (0..rank).map(|axis| b.select(rows, 1, axis)).collect()
}

fn repeat_interleave(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let ((x, dim), result) = (along_dim_or_flat(b, c)?, c.result()?);
    let repeats = b.expand(c.tensor("repeats")?, &[b.ty(x)?.dim(dim)?])?;
    let index = b.ty(repeats)?.with_dims([result.dim(dim)?]);
    let index = b.call("repeat_interleave", args![repeats], index)?;
    b.call("index_select", args![x, dim, index], result)
}

fn isin(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let mut operand = |position: usize| {
        let arg = c.positional().get(position).cloned().unwrap_or(Arg::None);
        let dtype = b.result_type(c.positional().iter().take(2)).unwrap_or(DType::Bool);
        b.tensor_of(arg, dtype)
    };
    let (elements, tests) = (operand(0)?, operand(1)?);
    let args = args![b.unsqueeze(elements, -1)?, b.flatten(tests)?];
    let negation = if c.flag("invert", false) { "not" } else { "" };
    let found = evaluate(b, &format!("x, tests, dim=-1: {negation} any(x == tests)"), args)?;
    fit(b, found, c)
}

/// Adds each row into its bag. Padding, and what follows the last bag, goes to one spare bag.
fn embedding_bag(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (result, indices) = (c.result()?, c.tensor("indices")?);
    let ([bags, width], count) = (result.exactly()?, b.ty(indices)?.dim(0)?);
    let bag = bag_of_each(b, c.tensor("offsets")?, &count)?;
    let padding = match c.int_or("padding_idx", -1)? {
        // Only this overload counts from the end. For the others, -1 is no row.
        back @ ..0 if c.overload() == "padding_idx" && c.get("padding_idx").is_some() => {
            b.ty(c.input()?)?.dim(0)? + back
        }
        row => row.into(),
    };
    let args = args![bag, indices, padding, bags.clone()];
    let bag = evaluate(b, "bag, index, padding, spare: where(index == padding, spare, bag)", args)?;

    let rows_type = result.with_dims([count, width.clone()]);
    let mut rows = b.call("embedding", args![c.input()?, indices], rows_type.clone())?;
    if let Some(weights) = c.optional_tensor("per_sample_weights") {
        let weights = b.unsqueeze(weights, 1)?;
        rows = b.mul(rows, weights)?;
    }
    let all = result.with_dims([bags.clone() + 1, width]);
    let all = match c.int_or("mode", 0)? {
        0 => sums_by_row(b, all, bag, rows)?,
        1 => {
            let one = b.tensor_of(1.into(), result.dtype)?;
            let sizes = sums_by_row(b, all.with_dims([bags.clone() + 1, 1.into()]), bag, one)?;
            let sums = sums_by_row(b, all, bag, rows)?;
            evaluate(b, "sums, sizes: sums / clamp(sizes, 1)", args![sums, sizes])?
        }
        _ => {
            let (zeros, bag) = (b.full(all.clone(), 0)?, b.unsqueeze(bag, 1)?);
            let bag = b.expand(bag, &rows_type.dims)?;
            b.call("scatter_reduce", args![zeros, 0, bag, rows, "amax", false], all)?
        }
    };
    b.slice(all, 0, 0, bags)
}

/// For each of `count` positions, the last bag whose offset is not past it.
fn bag_of_each(b: &mut Builder, offsets: ValueId, count: &Dim) -> Result<ValueId> {
    let (ty, one) =
        (TensorType::new(DType::I64, [count.clone() + 1]), b.tensor_of(1.into(), DType::I64)?);
    let starts = sums_by_row(b, ty.clone(), offsets, one)?;
    let begun = b.call("cumsum", args![starts, 0], ty)?;
    let begun = b.slice(begun, 0, 0, count.clone())?;
    b.sub(begun, 1)
}

/// Zeros of type `ty`, with each of `rows` added to the row that `index` gives.
fn sums_by_row(b: &mut Builder, ty: TensorType, index: ValueId, rows: ValueId) -> Result<ValueId> {
    let zeros = b.full(ty.clone(), 0)?;
    b.call("index_put", args![zeros, vec![index], rows, true], ty)
}
