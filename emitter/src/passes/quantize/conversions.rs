//! Drops the conversions at the inputs and the outputs of a graph whose layers are integers already.

use crate::Quantization;
use crate::graph::layer::Kind;
use crate::graph::{Action, Graph, Node, TensorType, ValueId};

pub(super) fn drop_conversions(graph: &mut Graph) {
    let uses = graph.use_counts();
    let noted = |ty: &TensorType| {
        ty.quantized.map(|it| Quantization {
            scale: it.scale,
            zero_point: it.zero_point,
            dtype: ty.dtype,
            divides: true,
        })
    };
    for (position, input) in graph.inputs.iter().enumerate() {
        let Some(x) = input.arg.value() else { continue };
        let is_reader =
            |node: &&mut Node| conversion(node, |kind| matches!(kind, Kind::Quantize)) == Some(x);
        let readers: Vec<_> = graph.nodes.iter_mut().filter(is_reader).collect();
        let types: Vec<_> =
            readers.iter().map(|node| graph.values[node.outputs[0]].ty.clone()).collect();
        let Some(ty) = types
            .first()
            .filter(|&ty| types.len() == uses[x.index()] && types.iter().all(|it| it == ty))
        else {
            continue;
        };
        graph.quantized.inputs.extend(ty.tensor().and_then(noted).map(|it| (position, it)));
        graph.values[x].ty = ty.clone();
        for node in readers {
            if let Action::Layer(layer) = &mut node.action {
                (layer.kind, layer.fixed) = (Kind::Reinterpret, None);
            }
        }
    }
    for (position, output) in graph.outputs.iter_mut().enumerate() {
        let maker =
            graph.nodes.iter().find(|node| node.outputs.first().copied() == output.arg.value());
        if let Some(levels) =
            maker.and_then(|node| conversion(node, |kind| matches!(kind, Kind::Dequantize)))
        {
            graph
                .quantized
                .outputs
                .extend(graph.values.tensor(levels).and_then(noted).map(|it| (position, it)));
            output.arg = levels.into();
        }
    }
}

/// The input of a layer of this kind.
fn conversion(node: &Node, is_wanted: fn(&Kind) -> bool) -> Option<ValueId> {
    let Action::Layer(layer) = &node.action else { return None };
    is_wanted(&layer.kind).then(|| layer.input())
}
