//! Operators that copy elements into a new arrangement.

use super::Aliasing::OfEachTensor;
use super::formula::fit;
use super::{AtenCall, Decomposition, many, one};
use crate::error::Result;
use crate::graph::{Builder, Dim, ValueId};

pub(super) const ALL: &[Decomposition] = &[
    one("cat concat concatenate", |b, c| join(b, c, c.int_or("dim", 0)?, |_, part| Ok(part))),
    one("stack", |b, c| {
        let dim = c.int_or("dim", 0)?;
        join(b, c, dim, |b, part| b.unsqueeze(part, dim))
    }),
    one("hstack", |b, c| {
        join(b, c, i64::from(c.result()?.rank() > 1), |b, part| b.at_least(part, 1))
    }),
    one("vstack row_stack", |b, c| join(b, c, 0, |b, part| b.at_least(part, 2))),
    one("dstack", |b, c| {
        join(b, c, 2, |b, part| match b.ty(part)?.rank() {
            3.. => Ok(part),
            _ => b.at_least(part, 2).and_then(|matrix| b.unsqueeze(matrix, 2)),
        })
    }),
    one("column_stack", |b, c| {
        join(b, c, 1, |b, part| if b.ty(part)?.rank() < 2 { b.along(part, 0, 2) } else { Ok(part) })
    }),
    one("block_diag", |b, c| {
        let (result, mut before, mut rows) = (c.result()?, Dim::from(0), Vec::new());
        for block in c.tensors("tensors")? {
            let block = b.at_least(block, 2).and_then(|block| b.cast(block, result.dtype))?;
            let end = before.clone() + b.ty(block)?.dim(1)?;
            rows.push(b.pad(
                block,
                1,
                [std::mem::replace(&mut before, end.clone()), result.dim(1)? - end],
            )?);
        }
        b.cat(&rows, 0)
    }),
    one("cartesian_prod", |b, c| {
        let vectors = c.tensors("tensors")?;
        let lines =
            vectors.iter().enumerate().map(|(axis, &vector)| b.along(vector, axis, vectors.len()));
        let grids = lines.collect::<Result<Vec<_>>>().and_then(|lines| b.broadcast_all(&lines))?;
        b.stack(&grids, -1).and_then(|all| b.view(all, c.result()?.dims))
    }),
    one("diagflat", |b, c| {
        let flat = c.with_input(b.flatten(c.input()?)?);
        diag_embed(b, &flat, c.int_or("offset", 0)?)
    }),
    many("meshgrid", meshgrid).aliasing(OfEachTensor),
    many("broadcast_tensors", |b, c| b.broadcast_all(&c.tensors("tensors")?))
        .aliasing(OfEachTensor),
    one("tile", |b, c| {
        let (result, given) = (c.result()?, c.arg("dims")?);
        let ones = (given.items().len()..result.rank()).map(|_| 1.into());
        let repeats: Vec<_> = ones.chain(given.items().iter().cloned()).collect();
        b.call("repeat", args![c.input()?, repeats], result)
    }),
    one("flipud", |b, c| b.flip(c.input()?, &[0])),
    one("fliplr", |b, c| b.flip(c.input()?, &[1])),
    one("rot90", rot90),
    one("channel_shuffle native_channel_shuffle", |b, c| {
        let (mut dims, groups) = (c.result()?.dims, Dim::from(c.int("groups")?));
        let each = c.result()?.dim(1)?.floor_div(&groups);
        dims.splice(1..2, [groups, each]);
        let grouped = b.view(c.input()?, dims)?;
        let shuffled = b.transpose(grouped, 1, 2)?;
        b.view(shuffled, c.result()?.dims)
    }),
    one("diag_embed", |b, c| diag_embed(b, c, c.int_or("offset", 0)?)),
    one("diag", |b, c| match c.result()?.rank() {
        1 => b.call("diagonal_copy", args![c.input()?, c.int_or("diagonal", 0)?], c.result()?),
        _ => diag_embed(b, c, c.int_or("diagonal", 0)?),
    }),
    one("trace", |b, c| {
        let ty = b.ty(c.input()?)?;
        let diagonal = ty.with_dims([ty.dim(0)?.lesser(&ty.dim(1)?)]);
        let diagonal = b.call("diagonal_copy", args![c.input()?], diagonal)?;
        let sum = b.reduce("sum", diagonal, &[0])?;
        fit(b, sum, c)
    }),
    one("diagonal_scatter", |b, c| scatter_into_view(b, c, "diagonal_copy")),
    one("as_strided_scatter", |b, c| {
        let offset = c.layout()?.require_row_major(c.get("storage_offset"))?;
        scatter_into_view(b, &c.with("storage_offset", offset), "as_strided_copy")
    }),
];

/// Joins the argument `tensors`, each in the result's dtype and as `shape` makes it.
fn join(
    b: &mut Builder,
    c: &AtenCall<'_>,
    dim: i64,
    shape: impl Fn(&mut Builder, ValueId) -> Result<ValueId>,
) -> Result<ValueId> {
    let (result, mut parts) = (c.result()?, Vec::new());
    for part in c.tensors("tensors")? {
        let part = shape(b, part)?;
        // An empty vector may join tensors of any shape.
        if !b.ty(part)?.numel().is(0) {
            parts.push(b.cast(part, result.dtype)?);
        }
    }
    if parts.is_empty() { b.full(result, 0) } else { b.cat(&parts, dim) }
}

fn meshgrid(b: &mut Builder, c: &AtenCall<'_>) -> Result<Vec<ValueId>> {
    let result = c.result()?;
    let swaps = c.string("indexing") == Some("xy") && result.rank() > 1;
    let spread = |(axis, vector): (usize, _)| {
        let line = b.along(vector, axis ^ usize::from(swaps && axis < 2), result.rank())?;
        b.expand(line, &result.dims)
    };
    c.tensors("tensors")?.into_iter().enumerate().map(spread).collect()
}

fn rot90(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (x, dims) = (c.input()?, c.ints_or("dims", 2, &[0, 1])?);
    let flipped = match c.int_or("k", 1)?.rem_euclid(4) {
        0 => return Ok(x),
        2 => return b.flip(x, &dims),
        1 => b.flip(x, &dims[1..])?,
        _ => b.flip(x, &dims[..1])?,
    };
    b.transpose(flipped, dims[0], dims[1])
}

fn diag_embed(b: &mut Builder, c: &AtenCall<'_>, offset: i64) -> Result<ValueId> {
    let (zeros, x) = (b.full(c.result()?, 0)?, c.input()?);
    let (first, second, ty) = (c.int_or("dim1", -2)?, c.int_or("dim2", -1)?, b.ty(x)?);
    b.write_through(zeros, x, |b, positions| {
        let ty = ty.with_dtype(b.ty(positions)?.dtype);
        b.call("diagonal_copy", args![positions, offset, first, second], ty)
    })
}

/// The input, with `src` in the elements that `view` picks when given the call's other arguments.
fn scatter_into_view(b: &mut Builder, c: &AtenCall<'_>, view: &str) -> Result<ValueId> {
    let source = c.tensor("src")?;
    b.write_through(c.input()?, source, |b, positions| {
        let ty = b.ty(source)?.with_dtype(b.ty(positions)?.dtype);
        c.without("src").with_input(positions).giving([ty]).forward_one_to(b, view)
    })
}
