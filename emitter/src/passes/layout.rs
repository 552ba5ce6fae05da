//! Keeps images with their channels last from one layer to the next.
//!
//! Each layer on images stands between a permutation and its inverse. Calls that do not mind the order
//! of dimensions move in front of that inverse, until it meets the next layer's permutation and both
//! die. So a tensor is reordered only at the edges of a network.

use std::collections::{HashMap, HashSet};

use super::Context;
use super::channels::{Affine, CHANNELS_LAST, channels_last, inverse, reordered};
use super::layers::{self, image_type};
use super::matching::{
    axes, call, is_elementwise, is_f32, layer_of, maker, number, unpermuted, viewed,
};
use crate::error::Result;
use crate::graph::layer::{Conv, Kind, Layer, Weights};
use crate::graph::{Action, Arg, Builder, Constant, Dim, Graph, Node, TensorType, ValueId};

pub(super) fn keep_channels_last(graph: Graph, context: &Context<'_>) -> Result<Graph> {
    let (restored, permuted) = Default::default();
    let mut layout = Layout { context, uses: graph.use_counts(), restored, permuted };
    graph
        .rewrite(context.operators, |b, node| Ok(layout.replace(b, node)?.map(|value| vec![value])))
}

struct Layout<'c> {
    context: &'c Context<'c>,
    uses: Vec<usize>,
    /// The results of the inverse permutations, which are worth moving calls in front of.
    restored: HashSet<ValueId>,
    /// Permutations that have been made, so that several readers share one.
    permuted: HashMap<(ValueId, Vec<usize>), ValueId>,
}

impl Layout<'_> {
    fn replace(&mut self, b: &mut Builder, node: &Node) -> Result<Option<ValueId>> {
        let Some((&output, extras)) = node.outputs.split_first() else { return Ok(None) };
        let is_read = |value: &ValueId| self.uses.get(value.index()) != Some(&0);
        let Some(result) = b.ty(output).ok().filter(|_| !extras.iter().any(is_read)) else {
            return Ok(None);
        };
        if let Some(("aten::permute_copy", [Arg::Value(x), order])) = call(node) {
            return self.permutation(b, [*x, output], order);
        }
        let Some(order) = self.hidden_order(b, node) else { return Ok(None) };
        if let Some(call) = call(node).filter(|_| order == CHANNELS_LAST)
            && let Some(y) = self.on_image(b, call, &result)?
        {
            return Ok(Some(y));
        }
        let action = in_order(b, &node.action, &order, &result).filter(|_| extras.is_empty());
        action
            .map(|action| self.move_in_front(b, Node { action, ..node.clone() }, &order, &result))
            .transpose()
    }

    fn permutation(
        &mut self,
        b: &mut Builder,
        [x, output]: [ValueId; 2],
        order: &Arg,
    ) -> Result<Option<ValueId>> {
        let kind = layer_of(b, viewed(b, x)).map(|layer| &layer.kind);
        if matches!(kind, Some(Kind::Conv(_) | Kind::Pool(_) | Kind::Bilinear { .. }))
            || matches!(maker(b, x), Some(("arenite::attention", _)))
        {
            self.restored.insert(output);
            return Ok(None);
        }
        let order =
            axes(b, x, order).filter(|order| b.ty(x).is_ok_and(|ty| order == channels_last(&ty)));
        order.map(|order| self.permute(b, x, &order)).transpose()
    }

    /// The order in which the first of a node's restored operands was computed.
    fn hidden_order(&self, b: &Builder, node: &Node) -> Option<Vec<usize>> {
        let operand =
            node.operands().into_iter().find(|operand| self.restored.contains(operand))?;
        let ("aten::permute_copy", [Arg::Value(base), order]) = maker(b, operand)? else {
            return None;
        };
        Some(inverse(&axes(b, *base, order)?))
    }

    /// Adds a node on tensors permuted by `order`, and undoes that for its result.
    fn move_in_front(
        &mut self,
        b: &mut Builder,
        mut node: Node,
        order: &[usize],
        result: &TensorType,
    ) -> Result<ValueId> {
        let mut moved = HashMap::new();
        for value in node.operands() {
            if let Some(ty) = b.type_of(value).tensor().filter(|ty| ty.rank() > 0).cloned() {
                let ones = std::iter::repeat_n(Dim::from(1), order.len().saturating_sub(ty.rank()));
                let aligned = b.view(value, ones.chain(ty.dims))?;
                moved.insert(value, self.permute(b, aligned, order)?);
            }
        }
        node.replace_operands(|value| moved.get(&value).copied().unwrap_or(value));
        node.outputs = vec![b.fresh(reordered(result, order))];
        let y = b.push(node)?[0];
        self.restore(b, y, order)
    }

    /// Pools, normalises or enlarges an image whose channels are last.
    fn on_image(
        &mut self,
        b: &mut Builder,
        call: (&str, &[Arg]),
        result: &TensorType,
    ) -> Result<Option<ValueId>> {
        let (name, [Arg::Value(x), rest @ ..]) = call else { return Ok(None) };
        if !self.restored.contains(x) {
            return Ok(None);
        }
        let (input, image) = (b.ty(*x)?, self.permute(b, *x, &CHANNELS_LAST)?);
        let (layer, ty) = match (name, rest) {
            ("aten::upsample_nearest2d", [_, factors]) => {
                let y = repeat_pixels(b, image, factors, result)?;
                return y.map(|y| self.restore(b, y, &CHANNELS_LAST)).transpose();
            }
            _ if !is_f32(b, *x) => return Ok(None),
            ("aten::_native_batch_norm_legit_no_training", _) => {
                let Some(affine) = Affine::of(b, call.1) else { return Ok(None) };
                let scales = Constant::new(
                    &[affine.scale.len(), 1, 1, 1],
                    &Affine::narrowed(&affine.scale),
                )?;
                let conv = Kind::Conv(Conv::per_channel(Weights::floats(scales)));
                (Layer { bias: Some(affine.bias(b)?), ..Layer::new(conv, [image]) }, input)
            }
            _ => match layers::pool(call, &input, result) {
                Some((pool, ty)) => (Layer::new(Kind::Pool(pool), [image]), ty),
                None => return Ok(None),
            },
        };
        if !self.context.kernels.serve(b, &layer, &image_type(&ty)) {
            return Ok(None);
        }
        let y = b.layer(layer, image_type(&ty))?;
        let y = self.restore(b, y, &CHANNELS_LAST)?;
        b.view(y, result.dims.clone()).map(Some)
    }

    fn permute(&mut self, b: &mut Builder, x: ValueId, order: &[usize]) -> Result<ValueId> {
        let key = unpermuted(b, x, order);
        if key.1.is_sorted() {
            return Ok(key.0);
        }
        // One that was made in a block which has since closed has no producer in sight.
        if let Some(&known) = self.permuted.get(&key).filter(|&&known| b.producer(known).is_some())
        {
            return Ok(known);
        }
        let permuted = b.permute(key.0, &key.1)?;
        self.permuted.insert(key, permuted);
        Ok(permuted)
    }

    /// Undoes a permutation by `order`.
    fn restore(&mut self, b: &mut Builder, x: ValueId, order: &[usize]) -> Result<ValueId> {
        let restored = b.permute(x, &inverse(order))?;
        self.restored.insert(restored);
        Ok(restored)
    }
}

/// The same action for tensors permuted by `order`, if there is one. Dequantizing stays behind, since
/// integers are cheaper to reorder.
fn in_order(b: &Builder, action: &Action, order: &[usize], result: &TensorType) -> Option<Action> {
    let (operator, mut args) = match action {
        _ if result.rank() != order.len() => return None,
        Action::Call { operator, args } => (*operator, args.clone()),
        Action::Layer(layer) => {
            let is_pointwise = matches!(
                layer.kind,
                Kind::Binary(_) | Kind::Table(_) | Kind::Quantize | Kind::Reinterpret
            );
            return is_pointwise.then(|| action.clone());
        }
        _ => return None,
    };
    let has_rank = |value: ValueId| b.ty(value).is_ok_and(|ty| ty.rank() == order.len());
    match operator.name_and_overload().0 {
        "aten::cat" | "aten::slice_copy" if args[0].values().all(has_rank) => {
            args[1] = inverse(order)[result.axis(args[1].int()?).ok()?].into();
        }
        "aten::constant_pad_nd" => {
            // A pair for each dimension, from the last.
            let margins = args[1].items();
            let margin = |axis: usize, side: usize| {
                margins.get(2 * (order.len() - 1 - axis) + side).cloned()
            };
            let pairs = order.iter().rev().flat_map(|&axis| [0, 1].map(|side| margin(axis, side)));
            args[1] = Arg::List(pairs.map(|margin| margin.unwrap_or(0.into())).collect());
        }
        name if is_elementwise(name) => {}
        _ => return None,
    }
    Some(Action::Call { operator, args })
}

/// Nearest upsampling by powers of two, whose reciprocals are exact, so that no pixel rounds to its
/// neighbour.
fn repeat_pixels(
    b: &mut Builder,
    image: ValueId,
    factors: &Arg,
    result: &TensorType,
) -> Result<Option<ValueId>> {
    let input = b.ty(image)?;
    let times = [0, 1].map(|axis| {
        let (from, to) = (input.dims[1 + axis].fixed()?, result.dims[2 + axis].fixed()?);
        let times = to.checked_div(from).filter(|times| times.count_ones() == 1)?;
        let given = factors.items().get(axis).map(|factor| number(b, factor));
        (from * times == to && given.is_none_or(|given| given == Some(times as f64)))
            .then_some(times)
    });
    let [Some(down), Some(across)] = times else { return Ok(None) };
    let lines = b.repeat_each(image, 2, &across.into())?;
    b.repeat_each(lines, 1, &down.into()).map(Some)
}
