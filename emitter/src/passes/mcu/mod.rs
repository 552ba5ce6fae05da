//! Gives a microcontroller the operators that take the least RAM and flash.
//!
//! The [int8](super::int8) and [fusing](super::fuse) passes find the layers, and keep the channels
//! last between them. What is left to [`shrink`] is the calls around the layers.

mod layers;
mod pooling;

use arenite_runtime::{OperatorSet, ops};
pub(super) use layers::{convolution, linear, per_channel};
pub(super) use pooling::max_window;

use super::dead::remove_dead_code;
use super::int8::{Quantized, Requantize};
use super::matching::{call, height_and_width, maker, offers};
use super::simplify::{axes, viewed};
use crate::error::Result;
use crate::graph::{Arg, Builder, Graph, Node, ValueId};

/// Where a convolution's `planar` is among its arguments.
const PLANAR: usize = 5;

pub(super) fn shrink(graph: Graph, operators: OperatorSet<'_>) -> Result<Graph> {
    if !offers(operators, ops::mcu::ALL) {
        return Ok(graph);
    }
    let uses = graph.use_counts();
    let mut graph = graph.rewrite(operators, |b, node| {
        if let Some(outputs) = read_planes(b, node, &uses)? {
            return Ok(Some(outputs));
        }
        let Some((operator, args)) = smaller_call(b, node) else { return Ok(None) };
        b.call_many(operator, args, vec![b.ty(node.outputs[0])?]).map(Some)
    })?;
    remove_dead_code(&mut graph);
    Ok(graph)
}

type Replacement = Option<(&'static str, Vec<Arg>)>;

fn smaller_call(b: &Builder, node: &Node) -> Replacement {
    if let Some((x, to)) = Requantize::of(b, node) {
        Some((
            "arenite::mcu_quantize",
            [args![x, to.quantization.scale.recip()], to.args()].concat(),
        ))
    } else if let Some(from) = Quantized::by(b, node) {
        Some((
            "arenite::mcu_dequantize",
            args![from.levels, from.quantization.scale, from.zero_point()],
        ))
    } else {
        pooling::replace(b, call(node)?)
    }
}

/// Has a convolution read an image with its channels first, rather than a reordered copy.
fn read_planes(b: &mut Builder, node: &Node, uses: &[usize]) -> Result<Option<Vec<ValueId>>> {
    let Some((
        name @ ("arenite::mcu_conv2d" | "arenite::mcu_int8_conv2d"),
        args @ [Arg::Value(x), kernel, ..],
    )) = call(node)
    else {
        return Ok(None);
    };
    // In a program that is compiled anew, it may read planes already.
    let planes = planes_of(b, *x, uses).filter(|_| args[PLANAR] == false.into());
    let Some(planes) = planes else { return Ok(None) };
    let (image, mut args) = (b.ty(*x)?, args.to_vec());
    let [batch, height, width, channels] = image.exactly()?;
    args[0] = b.view(planes, [batch, channels, height, width])?.into();
    args[PLANAR] = true.into();

    let mut types: Vec<_> =
        node.outputs.iter().map(|&output| b.ty(output)).collect::<Result<_>>()?;
    if let Some(scratch) = types.get_mut(1).filter(|scratch| scratch.bytes() > 0) {
        let taps: usize = height_and_width(kernel, 4, 0).into_iter().flatten().product();
        *scratch =
            scratch.with_dims([ops::mcu::scratch_len(taps * image.bounds()[3], false) as i64]);
    }
    // Only the first output is replaced: nothing reads the scratch, whose type may have changed.
    Ok(Some(b.call_many(name, args, types)?[..1].to_vec()))
}

/// The tensor with its channels first that is reordered only to make the image `x`.
fn planes_of(b: &Builder, x: ValueId, uses: &[usize]) -> Option<ValueId> {
    let reordered = viewed(b, x);
    let ("aten::permute_copy", [Arg::Value(planes), order]) = maker(b, reordered)? else {
        return None;
    };
    let (image, order) = (b.ty(x).ok()?.dims, axes(b, *planes, order)?);
    let dims = b.ty(reordered).ok()?.dims;
    let keeps_channels = (dims.first(), dims.last()) == (image.first(), image.last());
    let is_sole_use = [x, reordered].iter().all(|value| uses.get(value.index()) == Some(&1));
    (matches!(order[..], [0, 2, 1] | [0, 2, 3, 1]) && keeps_channels && is_sole_use)
        .then_some(*planes)
}
