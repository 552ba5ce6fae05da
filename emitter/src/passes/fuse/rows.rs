//! Computes only the rows of a linear layer that are read, such as the logits of the last token.

use arenite_runtime::{DType, OperatorSet};

use super::matching::{call, layer_of, maker};
use crate::error::Result;
use crate::graph::layer::Kind;
use crate::graph::{Arg, Builder, Dim, Graph, ValueId};

pub(super) fn take_rows_first(graph: Graph, operators: OperatorSet<'_>) -> Result<Graph> {
    let uses = graph.use_counts();
    graph.rewrite(operators, |b, node| {
        let Some((
            name @ ("aten::select_copy" | "aten::slice_copy"),
            args @ &[Arg::Value(x), ref dim, ..],
        )) = call(node)
        else {
            return Ok(None);
        };
        let (whole, part) = (b.ty(x)?, b.ty(node.outputs[0])?);
        if dim
            .int()
            .and_then(|dim| whole.axis(dim).ok())
            .is_none_or(|axis| axis + 1 >= whole.rank())
        {
            return Ok(None);
        }
        let take = |b: &mut Builder, rows: ValueId| {
            let ty = b.ty(rows)?;
            let with_rows = |dims: &[Dim]| [&dims[..dims.len() - 1], &ty.dims[1..]].concat();
            let args = [&[b.view(rows, with_rows(&whole.dims))?.into()], &args[1..]].concat();
            b.call(name, args, ty.with_dims(with_rows(&part.dims)))
        };
        let y = only_rows(b, x, &whole.dim(-1)?, &uses, &take)?;
        y.map(|y| b.view(y, part.dims).map(|y| vec![y])).transpose()
    })
}

/// Makes `x` again, from the rows of a matrix that `take` gives.
fn only_rows(
    b: &mut Builder,
    x: ValueId,
    len: &Dim,
    uses: &[usize],
    take: &dyn Fn(&mut Builder, ValueId) -> Result<ValueId>,
) -> Result<Option<ValueId>> {
    let ty = b.ty(x)?;
    if uses.get(x.index()) != Some(&1) || !b.is_local(x) || ty.dims.last() != Some(len) {
        return Ok(None);
    } else if let Some(("aten::view_copy" | "aten::_to_copy", &[Arg::Value(base), ..])) =
        maker(b, x)
    {
        return only_rows(b, base, len, uses, take)?.map(|y| b.cast(y, ty.dtype)).transpose();
    }
    let layer =
        layer_of(b, x).filter(|it| matches!(it.kind, Kind::Linear(_) | Kind::NarrowLinear(_)));
    let Some(mut layer) =
        layer.filter(|it| it.residual.is_none() && ty.dtype == DType::F32).cloned()
    else {
        return Ok(None);
    };
    let taken = take(b, layer.input())?;
    let mut dims = b.ty(taken)?.dims;
    let (depth, rows) = (dims.pop(), Dim::product(&dims));
    layer.inputs[0].value = b.view(taken, [rows.clone()].into_iter().chain(depth))?;
    b.layer(layer, ty.with_dims([rows, len.clone()])).map(Some)
}
