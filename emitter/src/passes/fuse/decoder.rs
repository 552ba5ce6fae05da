//! Fuses the RMS norm and the rotary embedding, which arrive as half a dozen calls each.

use arenite_runtime::DType::{BF16, F16, F32};
use arenite_runtime::OperatorSet;

use super::attention::SWAP_HEADS;
use super::matching::{permuted, weight};
use crate::error::Result;
use crate::graph::{Arg, Builder, Graph, Node, TensorType, ValueId};
use crate::passes::pattern::Match;

const NORMS: [&str; 4] = [
    "mul(rsqrt(add(mean(pow(x, 2), last, _), epsilon)), x)",
    "mul(rsqrt(add(mean(mul(x, x), last, _), epsilon)), x)",
    "div(x, sqrt(add(mean(pow(x, 2), last, _), epsilon)))",
    "mul(rms_norm(x, None, epsilon), weight)",
];

const ROTATION: &str = "add(mul(cat([neg(slice_copy(x, last, half, end, 1)), \
    slice_copy(x, last, start, half, 1)], last), sines), mul(x, cosines))";

pub(super) fn fuse_decoder_steps(graph: Graph, operators: OperatorSet<'_>) -> Result<Graph> {
    graph.rewrite(operators, |b, node| {
        let result = node.outputs.first().and_then(|&output| b.ty(output).ok());
        let Some(result) = result.filter(|ty| ty.rank() > 0) else { return Ok(None) };
        if let Some((x, weight, epsilon)) = rms_norm(b, node, &result) {
            let args = args![b.view(x, result.dims.clone())?, weight, epsilon];
            return Ok(Some(vec![b.call("arenite::rms_norm", args, result)?]));
        }
        rotation(b, node, &result).map(|operands| rotate(b, operands).map(|y| vec![y])).transpose()
    })
}

fn rms_norm(
    b: &Builder,
    node: &Node,
    result: &TensorType,
) -> Option<(ValueId, Option<ValueId>, f64)> {
    let (rows, len) = (Match::by_rows(b, result.dim(-1).ok()?), result.dim(-1).ok()?.fixed()?);
    let found = NORMS.into_iter().find_map(|pattern| rows.node(pattern, node))?;
    let x =
        found.tensor("x", F32).filter(|&x| b.ty(x).is_ok_and(|ty| ty.numel() == result.numel()))?;
    let is_row = |arg| weight(b, arg).is_some_and(|it| it.shape() == [len as usize]);
    (result.dtype == F32 && found.get("weight").is_none_or(is_row)).then_some((
        x,
        found.tensor("weight", F32),
        found.number("epsilon")?,
    ))
}

/// The input, the cosines and the sines.
fn rotation(b: &Builder, node: &Node, result: &TensorType) -> Option<[ValueId; 3]> {
    let (found, len) = (Match::new(b).node(ROTATION, node)?, result.dim(-1).ok()?.fixed()? as f64);
    let [x, cosines, sines] =
        ["x", "cosines", "sines"].map(|name| found.tensor(name, result.dtype));
    let (x, cosines, sines) = (x?, cosines?, sines?);
    let bound =
        |name, open| if *found.get(name)? == Arg::None { Some(open) } else { found.number(name) };
    let fits = matches!(result.dtype, F32 | F16 | BF16)
        && [bound("start", 0.0)?, found.number("half")?, bound("end", len)?.min(len)]
            == [0.0, len / 2.0, len]
        && b.ty(x).ok()? == *result
        && b.type_of(cosines) == b.type_of(sines)
        && b.ty(sines).ok()?.dims.last() == result.dims.last();
    fits.then_some([x, cosines, sines])
}

/// It goes ahead of the permutation that puts heads first, which attention can then do without.
fn rotate(b: &mut Builder, [x, cosines, sines]: [ValueId; 3]) -> Result<ValueId> {
    let base = permuted(b, x).filter(|(_, order)| *order == SWAP_HEADS).map(|(base, _)| base);
    let (x, mut args) = (base.unwrap_or(x), Vec::new());
    args.push(b.cast(x, F32)?.into());
    for mut angles in [cosines, sines] {
        if base.is_some() {
            angles = b.at_least(angles, 4).and_then(|it| b.permute(it, &SWAP_HEADS))?;
        }
        args.push(b.cast(angles, F32)?.into());
    }
    let ty = b.ty(x)?;
    let y =
        b.call("arenite::rotate", args, ty.with_dtype(F32)).and_then(|y| b.cast(y, ty.dtype))?;
    if base.is_some() { b.permute(y, &SWAP_HEADS) } else { Ok(y) }
}
