//! Replaces layers with fused ones, and keeps images with their channels last between them.
//!
//! A convolution becomes a permutation, the fused call and the inverse permutation. Calls that do
//! not mind the order of dimensions then move in front of that inverse, until it meets the next
//! convolution's permutation and both die. So a tensor is reordered only at the edges of a network.

use std::collections::{HashMap, HashSet};

use arenite_runtime::OperatorSet;

use super::layers::{self, Convolution, FEW_CHANNELS};
use super::matching::{call, is_f32, maker, number};
use super::weights::Packer;
use crate::Target;
use crate::error::Result;
use crate::graph::{Arg, Builder, Dim, Graph, Node, TensorType, ValueId};
use crate::passes::batch_norm::Affine;
use crate::passes::channels::{CHANNELS_LAST, as_image, channels_last, inverse, reordered};
use crate::passes::mcu;
use crate::passes::simplify::{axes, unpermuted};

/// Operators that work element by element, broadcasting all their tensors.
const ELEMENTWISE: &[&str] = &[
    "arenite::activation",
    "aten::abs",
    "aten::add",
    "aten::clamp",
    "aten::div",
    "aten::elu",
    "aten::exp",
    "aten::gelu",
    "aten::hardtanh",
    "aten::leaky_relu",
    "aten::maximum",
    "aten::minimum",
    "aten::mul",
    "aten::neg",
    "aten::pow",
    "aten::relu",
    "aten::sigmoid",
    "aten::sub",
    "aten::tanh",
    "aten::where",
];

pub(super) fn move_channels_last(
    graph: Graph,
    operators: OperatorSet<'_>,
    target: Target,
) -> Result<Graph> {
    let mut layout = Layout { target, uses: graph.use_counts(), ..Layout::default() };
    graph.rewrite(operators, |b, node| Ok(layout.replace(b, node)?.map(|value| vec![value])))
}

#[derive(Default)]
struct Layout {
    target: Target,
    uses: Vec<usize>,
    packer: Packer,
    /// The results of the inverse permutations, which are worth moving calls in front of.
    restored: HashSet<ValueId>,
    /// Permutations that have been made, so that several readers share one.
    permuted: HashMap<(ValueId, Vec<usize>), ValueId>,
}

impl Layout {
    fn replace(&mut self, b: &mut Builder, node: &Node) -> Result<Option<ValueId>> {
        let (Some(call @ (name, args)), Some((&output, extras))) =
            (call(node), node.outputs.split_first())
        else {
            return Ok(None);
        };
        let is_read = |value: &ValueId| self.uses.get(value.index()) != Some(&0);
        if !is_f32(b, output) || extras.iter().any(is_read) {
            return Ok(None);
        }
        let result = b.ty(output)?;
        match (name, args) {
            ("aten::mm" | "aten::addmm", _) if self.target == Target::Mcu => {
                mcu::linear(b, call, result)
            }
            ("aten::mm" | "aten::addmm", _) => layers::matrix_product(b, &mut self.packer, call),
            ("aten::convolution", [Arg::Value(x), ..]) => {
                let Some(convolution) = Convolution::of(b, args, &result, self.target) else {
                    return Ok(None);
                };
                self.convolve(b, &convolution, *x, &result).map(Some)
            }
            ("aten::permute_copy", [Arg::Value(x), _]) => {
                if matches!(maker(b, *x), Some(("arenite::attention", _))) {
                    self.restored.insert(output);
                }
                Ok(None)
            }
            _ => match self.hidden_order(b, node) {
                Some(order) => self.move_in_front(b, node, &order, &result),
                None => Ok(None),
            },
        }
    }

    fn convolve(
        &mut self,
        b: &mut Builder,
        convolution: &Convolution,
        x: ValueId,
        result: &TensorType,
    ) -> Result<ValueId> {
        let order = channels_last(result);
        let (x, result) = (self.permute(b, x, order)?, reordered(result, order));
        let image = b.view(x, as_image(&b.ty(x)?).dims)?;
        let y = match self.target {
            Target::Mcu => mcu::convolution(b, convolution, image, as_image(&result))?,
            _ => convolution.build(b, &mut self.packer, image, as_image(&result))?,
        };
        let y = b.view(y, result.dims)?;
        self.restore(b, y, order)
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

    /// Does a call on tensors permuted by `order`, if it can be done that way.
    fn move_in_front(
        &mut self,
        b: &mut Builder,
        node: &Node,
        order: &[usize],
        result: &TensorType,
    ) -> Result<Option<ValueId>> {
        let (Some((name, args)), Some((operator, _))) = (call(node), node.as_call()) else {
            return Ok(None);
        };
        if order == CHANNELS_LAST
            && let Some(y) = self.image_operator(b, (name, args), result)?
        {
            return Ok(Some(y));
        }
        let has_rank = |value: ValueId| b.ty(value).is_ok_and(|ty| ty.rank() == order.len());
        let axis = args.get(1).and_then(|dim| result.axis(dim.int()?).ok());
        let mut args = args.to_vec();
        match (name, axis) {
            _ if result.rank() != order.len() => return Ok(None),
            ("aten::cat" | "aten::slice_copy", Some(axis)) if args[0].values().all(has_rank) => {
                args[1] = inverse(order)[axis].into();
            }
            _ if ELEMENTWISE.contains(&name) => {}
            _ => return Ok(None),
        }
        let mut moved = HashMap::new();
        for value in node.operands() {
            if let Some(ty) = b.type_of(value).tensor().filter(|ty| ty.rank() > 0).cloned() {
                let ones = std::iter::repeat_n(Dim::from(1), order.len().saturating_sub(ty.rank()));
                let aligned = b.view(value, ones.chain(ty.dims))?;
                moved.insert(value, self.permute(b, aligned, order)?);
            }
        }
        for arg in &mut args {
            arg.replace_values(&|value| moved.get(&value).copied().unwrap_or(value).into());
        }
        let y = b.call(operator, args, reordered(result, order))?;
        self.restore(b, y, order).map(Some)
    }

    /// Pools or normalises an image whose channels are last.
    fn image_operator(
        &mut self,
        b: &mut Builder,
        call: (&str, &[Arg]),
        result: &TensorType,
    ) -> Result<Option<ValueId>> {
        let (name, [Arg::Value(x), rest @ ..]) = call else { return Ok(None) };
        let Some(input) = b.ty(*x).ok().filter(|_| self.restored.contains(x) && is_f32(b, *x))
        else {
            return Ok(None);
        };
        let image = self.permute(b, *x, &CHANNELS_LAST)?;
        let is_spatial = |dims: &Arg| {
            let axes = dims.ints().into_iter().flatten().map(|dim| input.axis(dim).ok());
            matches!(axes.collect::<Vec<_>>()[..], [Some(2), Some(3)] | [Some(3), Some(2)])
        };
        let pooled = match (name, rest) {
            ("aten::mean", [dims, ..]) if is_spatial(dims) => {
                let pixel = input.with_dims([input.dim(0)?, 1.into(), 1.into(), input.dim(1)?]);
                let y = b.call("arenite::adaptive_avg_pool2d", args![image, vec![1, 1]], pixel)?;
                let y = self.restore(b, y, &CHANNELS_LAST)?;
                return b.view(y, result.dims.clone()).map(Some);
            }
            _ if result.rank() != 4 => return Ok(None),
            ("aten::upsample_nearest2d", [_, factors]) => {
                let Some(y) = repeat_pixels(b, image, factors, result)? else { return Ok(None) };
                return self.restore(b, y, &CHANNELS_LAST).map(Some);
            }
            ("aten::max_pool2d_with_indices", _) => "arenite::max_pool2d",
            ("aten::avg_pool2d", _) => "arenite::avg_pool2d",
            ("aten::_adaptive_avg_pool2d", _) => "arenite::adaptive_avg_pool2d",
            ("aten::_native_batch_norm_legit_no_training", _) => {
                let affine =
                    Affine::of(b, call.1).filter(|affine| affine.scale.len() >= FEW_CHANNELS);
                let Some(Affine { scale, shift }) = affine else { return Ok(None) };
                let [scale, shift] =
                    [scale, shift].map(|all| all.iter().map(|&x| x as f32).collect::<Vec<_>>());
                let y = match self.target {
                    Target::Mcu => mcu::per_channel(b, image, [&scale, &shift])?,
                    _ => layers::per_channel(b, image, [&scale, &shift])?,
                };
                return self.restore(b, y, &CHANNELS_LAST).map(Some);
            }
            _ => return Ok(None),
        };
        let y =
            b.call(pooled, [&args![image][..], rest].concat(), reordered(result, &CHANNELS_LAST))?;
        self.restore(b, y, &CHANNELS_LAST).map(Some)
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
