//! Operators that rearrange elements, which PyTorch does without copying.

use super::Aliasing::{Always, IfContiguous, IfReshapable, IfUnchanged, OfEachTensor};
use super::{AtenCall, Decomposition, many, one};
use crate::error::{Result, invalid, unsupported};
use crate::graph::{Builder, Type, ValueId};

pub(super) const ALL: &[Decomposition] = &[
    one(
        "alias detach lift_fresh positive resolve_conj resolve_neg requires_grad real conj",
        |_, c| c.input(),
    )
    .aliasing(Always),
    one("clone conj_physical", |_, c| c.input()),
    one("contiguous to type_as", cast).aliasing(IfUnchanged),
    one("_to_copy", cast),
    one("view _unsafe_view view_as unsqueeze unflatten", reshape).aliasing(Always),
    one("squeeze", squeeze).aliasing(Always),
    one("atleast_1d.default atleast_2d.default atleast_3d.default", reshape).aliasing(Always),
    many("atleast_1d atleast_2d atleast_3d", |b, c| {
        let pairs = c.tensors("tensors")?.into_iter().zip(c.tensor_results());
        pairs.map(|(x, result)| b.view(x, result.dims)).collect()
    })
    .aliasing(OfEachTensor),
    one("reshape reshape_as _reshape_alias flatten", reshape).aliasing(IfReshapable),
    one("ravel", reshape).aliasing(IfContiguous),
    one("resize", resize).aliasing(Always),
    one("view.dtype", |b, c| match b.ty(c.input()?)?.dtype == c.result()?.dtype {
        true => c.input(),
        false => c.forward_one_to(b, "view_copy.dtype_out"),
    })
    .aliasing(Always),
    one("expand expand_as broadcast_to", |b, c| b.expand(c.input()?, &c.result()?.dims))
        .aliasing(Always),
    one("permute", permute).aliasing(Always),
    one("numpy_T matrix_H", |b, c| {
        b.permute(c.input()?, &(0..c.result()?.rank()).rev().collect::<Vec<_>>())
    })
    .aliasing(Always),
    one("movedim moveaxis", movedim).aliasing(Always),
    one("t", |b, c| b.transpose(c.input()?, 0, -1)).aliasing(Always),
    one("mT mH adjoint", |b, c| b.transpose(c.input()?, -2, -1)).aliasing(Always),
    one("transpose swapdims", |b, c| b.transpose(c.input()?, c.int("dim0")?, c.int("dim1")?))
        .aliasing(Always),
    one("swapaxes", |b, c| b.transpose(c.input()?, c.int("axis0")?, c.int("axis1")?))
        .aliasing(Always),
    one("select", |b, c| b.select(c.input()?, c.int("dim")?, c.arg("index")?)).aliasing(Always),
    one("slice", |b, c| c.forward_one_to(b, "slice_copy")).aliasing(Always),
    one("narrow", narrow).aliasing(Always),
    one("diagonal", |b, c| c.forward_one_to(b, "diagonal_copy")).aliasing(Always),
    one("linalg_diagonal", |b, c| {
        let args =
            args![c.input()?, c.int_or("offset", 0)?, c.int_or("dim1", -2)?, c.int_or("dim2", -1)?];
        b.call("diagonal_copy", args, c.result()?)
    })
    .aliasing(Always),
    one("unfold", |b, c| c.forward_one_to(b, "unfold_copy")).aliasing(Always),
    one("as_strided", as_strided).aliasing(Always),
    many("split split_with_sizes chunk tensor_split", |b, c| split(b, c, c.int_or("dim", 0)?))
        .aliasing(Always),
    many("unsafe_split unsafe_split_with_sizes unsafe_chunk", |b, c| {
        split(b, c, c.int_or("dim", 0)?)
    })
    .aliasing(Always),
    many("vsplit", |b, c| split(b, c, 0)).aliasing(Always),
    many("hsplit", |b, c| split(b, c, i64::from(c.result()?.rank() > 1))).aliasing(Always),
    many("dsplit", |b, c| split(b, c, 2)).aliasing(Always),
    many("unbind", unbind).aliasing(Always),
];

fn cast(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    b.cast(c.input()?, c.result()?.dtype)
}

fn reshape(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    b.view(c.input()?, c.result()?.dims)
}

/// An export keeps every dynamic dimension, which PyTorch would drop when its size is 1.
fn squeeze(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let ty = b.ty(c.input()?)?;
    let named = c.get("dim").map(|dim| dim.ints().or(dim.int().map(|dim| vec![dim])));
    let dims = named.flatten().unwrap_or_else(|| (0..ty.rank() as i64).collect());
    for dim in dims.into_iter().filter(|_| ty.rank() > 0) {
        let size = ty.dim(dim)?;
        if size.fixed().is_none() && size.range().contains(&1) {
            let is_one = b.primitive("eq", args![size, 1], Type::Bool)?;
            let message = format!(
                "dimension {dim} has size 1 here, so PyTorch's squeeze drops it, but the export keeps \
                 it; squeeze only fixed dimensions, or export this size on its own"
            );
            b.fail_if(is_one, &message)?;
        }
    }
    reshape(b, c)
}

/// The input's elements in the order in which PyTorch has them in memory.
fn in_memory_order(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let ordered = b.permute(c.input()?, &c.layout()?.order)?;
    b.flatten(ordered)
}

fn resize(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (flat, result) = (in_memory_order(b, c)?, c.result()?);
    if !result.numel().at_most(&b.ty(flat)?.numel()) {
        return Err(unsupported!("it grows a tensor, whose new elements have no value"));
    }
    let kept = b.slice(flat, 0, 0, result.numel())?;
    let order = &c.result_layout()?.order;
    let stored = b.view(kept, order.iter().map(|&axis| result.dims[axis].clone()))?;
    let mut inverse: Vec<_> = (0..order.len()).collect();
    inverse.sort_by_key(|&axis| order[axis]);
    b.permute(stored, &inverse)
}

fn as_strided(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (flat, offset) = (in_memory_order(b, c)?, c.layout()?.relative(c.get("storage_offset"))?);
    b.call("as_strided_copy", args![flat, c.arg("size")?, c.arg("stride")?, offset], c.result()?)
}

fn axes(b: &Builder, c: &AtenCall<'_>, name: &str) -> Result<Vec<usize>> {
    let ty = b.ty(c.input()?)?;
    c.ints(name)?.into_iter().map(|dim| ty.axis(dim)).collect()
}

fn permute(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    b.permute(c.input()?, &axes(b, c, "dims")?)
}

fn movedim(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (from, to, rank) = (axes(b, c, "source")?, axes(b, c, "destination")?, c.result()?.rank());
    let mut others = (0..rank).filter(|axis| !from.contains(axis));
    let source = |axis| match to.iter().position(|&destination| destination == axis) {
        Some(nth) => from.get(nth).copied(),
        None => others.next(),
    };
    let order = (0..rank).map(source).collect::<Option<Vec<_>>>();
    b.permute(c.input()?, &order.ok_or_else(|| invalid!("it moves a dimension twice"))?)
}

fn narrow(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (x, dim, mut start) = (c.input()?, c.int("dim")?, c.size(b, "start")?);
    if *start.range().end() < 0 {
        start = start + b.ty(x)?.dim(dim)?;
    } else if *start.range().start() < 0 {
        return c.forward_one_to(b, "narrow_copy");
    }
    b.slice(x, dim, start.clone(), start + c.size(b, "length")?)
}

fn split(b: &mut Builder, c: &AtenCall<'_>, dim: i64) -> Result<Vec<ValueId>> {
    let (x, pieces) = (c.input()?, c.tensor_results());
    // Pieces that are cut at given indices may overlap.
    if c.get("indices").is_some() {
        let cuts = [vec![0], c.ints("indices")?, vec![i64::MAX]].concat();
        return cuts.windows(2).map(|ends| b.slice(x, dim, ends[0], ends[1])).collect();
    }
    b.split(x, dim, &pieces.iter().map(|piece| piece.dim(dim)).collect::<Result<Vec<_>>>()?)
}

fn unbind(b: &mut Builder, c: &AtenCall<'_>) -> Result<Vec<ValueId>> {
    (0..c.results().len()).map(|index| b.select(c.input()?, c.int_or("dim", 0)?, index)).collect()
}
