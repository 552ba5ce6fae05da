//! Folds into a layer what follows it, and the padding or the reordering of its input, where a kernel can do that.

use std::collections::HashMap;

use arenite_runtime::ops::fused::Function;

use super::functions::applied;
use crate::error::Result;
use crate::graph::layer::{Activation, Kind, Layer};
use crate::graph::{Action, Arg, Builder, Graph, Node, TensorType, ValueId};
use crate::passes::Context;
use crate::passes::layers::fold_padding;
use crate::passes::matching::{axes, call, clamped, is_f32, layer_of, maker, terms, viewed};

pub(super) fn fuse_epilogues(graph: Graph, context: &Context<'_>) -> Result<Graph> {
    let mut uses: HashMap<_, _> = graph.values.ids().zip(graph.use_counts()).collect();
    graph.rewrite(context.operators, |b, node| {
        let mut candidates = absorbing(b, node, &uses);
        candidates.extend(reading_unpadded(b, node));
        candidates.extend(reading_planes(b, node, &uses)?);
        let served = candidates.into_iter().find(|(layer, ty)| context.kernels.serve(b, layer, ty));
        let Some((layer, ty)) = served else { return Ok(None) };
        let (fused, result) = (b.layer(layer, ty)?, b.ty(node.outputs[0])?);
        let viewed = b.view(fused, result.dims.clone())?;
        let typed = b.reinterpret(viewed, result.quantized)?;
        uses.extend([(fused, 1), (viewed, 1), (typed, uses[&node.outputs[0]])]);
        Ok(Some(vec![typed]))
    })
}

/// The layers that make an operand of `node`, each changed to do the node's work too.
fn absorbing(b: &Builder, node: &Node, uses: &HashMap<ValueId, usize>) -> Vec<(Layer, TensorType)> {
    let Some(result) = node.outputs.first().and_then(|&output| b.ty(output).ok()) else {
        return Vec::new();
    };
    let is_like_result =
        |x| b.ty(x).is_ok_and(|ty| (ty.dtype, &ty.dims) == (result.dtype, &result.dims));
    let change = |x: ValueId, change: &dyn Fn(&mut Layer) -> bool| {
        let (mut layer, ty) = sole_maker(b, x, uses).filter(|_| is_like_result(x))?;
        (layer.activation.function == Function::Identity && change(&mut layer))
            .then_some((layer, ty))
    };
    let clamp = |x, [min, max]: [f64; 2]| {
        change(x, &|layer| {
            layer.activation.bounds = layer.activation.bounds.map(|bound| bound.clamp(min, max));
            true
        })
    };
    let call = call(node).filter(|_| is_f32(b, node.outputs[0]));
    if let Some((x, bounds)) = clamping_table(b, node).or_else(|| clamped(b, call?)) {
        Vec::from_iter(clamp(x, bounds))
    } else if let Some((x, function)) = call.and_then(applied) {
        Vec::from_iter(change(x, &|layer| {
            layer.activation.function = function;
            true
        }))
    } else if let Some([&Arg::Value(left), &Arg::Value(right)]) =
        call.and_then(|call| terms(b, call))
    {
        // The later layer is tried first, since moving it here keeps its input alive the least.
        let orders = [(left.max(right), left.min(right)), (left.min(right), left.max(right))];
        let add = |(x, residual)| {
            change(x, &|layer| {
                is_like_result(residual)
                    && layer.activation == Activation::NONE
                    && layer.residual.replace(residual).is_none()
            })
        };
        orders.into_iter().filter_map(add).collect()
    } else {
        Vec::new()
    }
}

/// The layer whose result, or a view of it, is `x` and is read by nothing else.
fn sole_maker(
    b: &Builder,
    x: ValueId,
    uses: &HashMap<ValueId, usize>,
) -> Option<(Layer, TensorType)> {
    // From an outer block, it could end up inside a loop.
    if uses.get(&x) != Some(&1) || !b.is_local(x) {
        return None;
    }
    match viewed(b, x) {
        base if base != x => sole_maker(b, base, uses),
        _ => Some((layer_of(b, x)?.clone(), b.ty(x).ok()?)),
    }
}

/// The input and the bounds of a table that changes no integer between them.
fn clamping_table(b: &Builder, node: &Node) -> Option<(ValueId, [f64; 2])> {
    let Action::Layer(layer) = &node.action else { return None };
    let Kind::Table(entries) = &layer.kind else { return None };
    let [low, high] = b.ty(layer.input()).ok()?.quantized?.range;
    let lowest = b.ty(layer.input()).ok()?.integers()?[0];
    let entry = |level: i32| entries[(level - lowest) as usize].round_ties_even() as i32;
    let (min, max) = (entry(low), entry(high));
    (min <= max && (low..=high).all(|level| entry(level) == level.clamp(min, max)))
        .then(|| (layer.input(), [min.into(), max.into()]))
}

/// A convolution whose window takes in the border of zeros around its input.
fn reading_unpadded(b: &Builder, node: &Node) -> Option<(Layer, TensorType)> {
    let Action::Layer(layer) = &node.action else { return None };
    let mut layer = Layer::clone(layer);
    let x = layer.input();
    let Kind::Conv(conv) = &mut layer.kind else { return None };
    layer.inputs[0].value = fold_padding(b, x, conv, 1).filter(|_| !conv.planar)?;
    Some((layer, b.ty(node.outputs[0]).ok()?))
}

/// A convolution that reads an image with its channels first, in place of a reordered copy.
fn reading_planes(
    b: &mut Builder,
    node: &Node,
    uses: &HashMap<ValueId, usize>,
) -> Result<Option<(Layer, TensorType)>> {
    let Action::Layer(layer) = &node.action else { return Ok(None) };
    let mut layer = Layer::clone(layer);
    let (planes, image) = (planes_of(b, layer.input(), uses), b.ty(layer.input())?);
    let (Kind::Conv(conv), Some(planes)) = (&mut layer.kind, planes) else { return Ok(None) };
    let [batch, height, width, channels] = image.exactly()?;
    conv.planar = true;
    layer.inputs[0].value = b.view(planes, [batch, channels, height, width])?;
    Ok(Some((layer, b.ty(node.outputs[0])?)))
}

/// The tensor with its channels first that is reordered only to make the image `x`.
fn planes_of(b: &Builder, x: ValueId, uses: &HashMap<ValueId, usize>) -> Option<ValueId> {
    let reordered = viewed(b, x);
    let ("aten::permute_copy", [Arg::Value(planes), order]) = maker(b, reordered)? else {
        return None;
    };
    let (image, order) = (b.ty(x).ok()?.dims, axes(b, *planes, order)?);
    let dims = b.ty(reordered).ok()?.dims;
    let keeps_channels = (dims.first(), dims.last()) == (image.first(), image.last());
    let is_sole_use = [x, reordered].iter().all(|value| uses.get(value) == Some(&1));
    (matches!(order[..], [0, 2, 1] | [0, 2, 3, 1]) && keeps_channels && is_sole_use)
        .then_some(*planes)
}
