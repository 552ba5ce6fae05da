//! Folds a batch norm into the constant weights of the convolution or the linear layer before it.

use arenite_runtime::OperatorSet;

use super::channels::{Affine, per_channel};
use super::matching::{call, is_f32, product};
use crate::error::Result;
use crate::graph::{Arg, Builder, Constant, Graph, Node, ValueId};

const BATCH_NORM: &str = "aten::_native_batch_norm_legit_no_training.out";

pub(super) fn fold_batch_norms(graph: Graph, operators: OperatorSet<'_>) -> Result<Graph> {
    let uses = graph.use_counts();
    let count = |value: ValueId| uses.get(value.index()).copied();
    graph.rewrite(operators, |b, node| {
        let (Some((BATCH_NORM, args @ [Arg::Value(x), ..])), [_, mean, deviation]) =
            (node.as_call(), &node.outputs[..])
        else {
            return Ok(None);
        };
        // Another reader of the layer would have it computed twice.
        if [*x, *mean, *deviation].map(count) != [Some(1), Some(0), Some(0)] || !is_f32(b, *x) {
            return Ok(None);
        }
        let (Some(affine), Some(layer)) = (Affine::of(b, args), b.producer(*x).cloned()) else {
            return Ok(None);
        };
        Ok(affine.fold_into(b, &layer)?.map(|y| vec![y]))
    })
}

impl Affine {
    fn fold_into(&self, b: &mut Builder, layer: &Node) -> Result<Option<ValueId>> {
        let Some(call) = call(layer) else { return Ok(None) };
        let ty = b.ty(layer.outputs[0])?;
        if let Some([x, weight, bias]) = product(b, call) {
            let Some([weight, bias]) = self.scaled(b, weight, 1, bias) else { return Ok(None) };
            return b.call("addmm", vec![bias, x.clone(), weight], ty).map(Some);
        }
        let ("aten::convolution", args @ [x, weight, bias, _, _, _, transposed, _, groups]) = call
        else {
            return Ok(None);
        };
        // A transposed convolution has its output channels second, group by group.
        let axis = match (transposed.int(), groups.int()) {
            (Some(0), _) => 0,
            (Some(1), Some(1)) => 1,
            _ => return Ok(None),
        };
        let Some([weight, bias]) = self.scaled(b, weight, axis, bias) else { return Ok(None) };
        b.call("convolution", [&[x.clone(), weight, bias], &args[3..]].concat(), ty).map(Some)
    }

    /// The new weight, whose output channels run along `axis`, and the new bias.
    fn scaled(&self, b: &mut Builder, weight: &Arg, axis: usize, bias: &Arg) -> Option<[Arg; 2]> {
        let (weight, channels) = (b.constant_of(weight.value()?)?, self.scale.len());
        let (weight, bias) =
            (weight.scaled(axis, &self.scale)?, per_channel(b, bias, channels, 0.0)?);
        let bias: Vec<_> =
            (0..channels).map(|c| (bias[c] * self.scale[c] + self.shift[c]) as f32).collect();
        let constants = [weight, Constant::new(&[channels], &bias).ok()?];
        Some(constants.map(|constant| b.constant(constant).into()))
    }
}
