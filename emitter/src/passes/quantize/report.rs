//! Lists the layers of a quantized model that are left in floats.

use std::collections::HashSet;

use super::Quantizer;
use super::rules::Move;
use crate::graph::layer::Kind;
use crate::graph::{Action, Graph, Node, ValueId};
use crate::passes::matching::call;
use crate::{FloatLayer, FloatReason};

/// One entry for each of PyTorch's nodes that computes floats from more than constants.
pub(in crate::passes) fn list_floats(
    graph: &Graph,
    reason: impl Fn(&Node) -> FloatReason,
) -> Vec<FloatLayer> {
    let (mut fixed, mut layers) = (HashSet::new(), Vec::<FloatLayer>::new());
    graph.for_each_node(&mut |node| {
        let name = match &node.action {
            Action::Layer(layer) if !matches!(layer.kind, Kind::Quantize | Kind::Dequantize) => "",
            _ => match call(node) {
                Some((name, _)) => name,
                None => return,
            },
        };
        let varies =
            |value: &ValueId| graph.values[*value].constant.is_none() && !fixed.contains(value);
        let operands: HashSet<_> = node.operands().into_iter().filter(varies).collect();
        if operands.is_empty() {
            return fixed.extend(node.outputs.iter().copied());
        }
        let tensors =
            operands.iter().chain(&node.outputs).filter_map(|&it| graph.values.tensor(it));
        let bytes = tensors
            .filter(|ty| ty.dtype.is_float())
            .map(|ty| ty.bytes() as u64)
            .fold(0, u64::saturating_add);
        let only_carries =
            name.contains("quantize") || name == "aten::sym_size" || Move::of(node).is_some();
        match layers.last_mut() {
            _ if only_carries || bytes == 0 => {}
            Some(last) if *last.node == *node.origin.node => last.bytes = last.bytes.max(bytes),
            _ => layers.push(FloatLayer {
                node: node.origin.node.to_string(),
                reason: reason(node),
                bytes,
            }),
        }
    });
    layers
}

impl Quantizer<'_> {
    pub(super) fn reason(&self, graph: &Graph, node: &Node) -> FloatReason {
        let has_float_weights = call(node).is_some_and(|(name, _)| {
            let is_matrix = |it: ValueId| {
                graph.values[it].constant.as_ref().is_some_and(|it| it.shape().len() > 1)
            };
            ["aten::convolution", "aten::mm", "aten::addmm"].contains(&name)
                && node.operands().into_iter().any(is_matrix)
        });
        let reads_integers =
            node.operands().iter().any(|operand| self.sources.contains_key(operand));
        match node.outputs.first().and_then(|output| self.reasons.get(output)) {
            Some(&reason) => reason,
            None if has_float_weights => FloatReason::FloatWeights,
            None if reads_integers => FloatReason::ReadAsFloats,
            None => FloatReason::FloatInput,
        }
    }
}
