//! Folds a residual sum, a clamp and an activation function into the layer before them.

use std::collections::HashMap;

use arenite_runtime::ops::fused::Function;
use arenite_runtime::{Operator, OperatorSet};

use super::functions::applied;
use super::matching::{call, clamped, maker, terms};
use crate::error::Result;
use crate::graph::{Action, Arg, Builder, Graph, Node, ValueId};

pub(super) fn fuse_epilogues(graph: Graph, operators: OperatorSet<'_>) -> Result<Graph> {
    let mut uses: HashMap<_, _> = graph.values.ids().zip(graph.use_counts()).collect();
    graph.rewrite(operators, |b, node| {
        let Some(layer) = absorb(b, node, &uses) else { return Ok(None) };
        let types = layer.outputs.iter().map(|&output| b.ty(output)).collect::<Result<_>>()?;
        let fused = b.call_many(layer.operator.name(), layer.args, types)?[0];
        let viewed = b.view(fused, b.ty(node.outputs[0])?.dims)?;
        uses.extend([(fused, 1), (viewed, uses[&node.outputs[0]])]);
        Ok(Some(vec![viewed]))
    })
}

/// The layer that makes an operand of `node`, changed to do the node's work too.
fn absorb(b: &Builder, node: &Node, uses: &HashMap<ValueId, usize>) -> Option<Layer> {
    let (call, result) = (call(node)?, b.type_of(*node.outputs.first()?));
    let layer = |x: ValueId| Layer::making(b, x, uses).filter(|_| b.type_of(x) == result);
    if let Some((x, function)) = applied(call) {
        layer(x)?.set(&[("function", function.name().into())])
    } else if let Some((x, [min, max])) = clamped(b, call) {
        layer(x)?.set(&[("min", min.into()), ("max", max.into())])
    } else {
        let [&Arg::Value(left), &Arg::Value(right)] = terms(b, call)? else { return None };
        // The later layer is tried first, since moving it here keeps its input alive the least.
        [(left.max(right), left.min(right)), (left.min(right), left.max(right))]
            .into_iter()
            .filter(|&(_, residual)| b.type_of(residual) == result)
            .find_map(|(x, residual)| layer(x)?.set(&[("residual", residual.into())]))
    }
}

/// A call of a fused operator that has an epilogue.
struct Layer {
    operator: &'static Operator,
    args: Vec<Arg>,
    outputs: Vec<ValueId>,
}

impl Layer {
    /// The layer whose result, or a view of it, is `x` and is read by nothing else.
    fn making(b: &Builder, x: ValueId, uses: &HashMap<ValueId, usize>) -> Option<Self> {
        // From an outer block, it could end up inside a loop.
        if uses.get(&x) != Some(&1) || !b.is_local(x) {
            return None;
        }
        let Node { action: Action::Call { operator, args }, outputs, .. } = b.producer(x)? else {
            return None;
        };
        match maker(b, x)? {
            ("aten::view_copy", [Arg::Value(base), _]) => Self::making(b, *base, uses),
            (
                "arenite::linear"
                | "arenite::conv2d"
                | "arenite::depthwise_conv2d"
                | "arenite::mcu_linear"
                | "arenite::mcu_conv2d"
                | "arenite::mcu_depthwise_conv2d",
                _,
            ) => Some(Self { operator, args: args.clone(), outputs: outputs.clone() }),
            _ => None,
        }
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.operator.parameters().position(|parameter| parameter.name == name)
    }

    /// Sets the arguments of one stage, unless that stage or a later one is in use.
    fn set(mut self, changes: &[(&str, Arg)]) -> Option<Self> {
        let idle: [(&str, Arg); 4] = [
            ("residual", Arg::None),
            ("min", f64::NEG_INFINITY.into()),
            ("max", f64::INFINITY.into()),
            ("function", Function::Identity.name().into()),
        ];
        for (name, unused) in idle.iter().skip_while(|(name, _)| *name != changes[0].0) {
            if self.position(name).is_some_and(|position| self.args[position] != *unused) {
                return None;
            }
        }
        for (name, value) in changes {
            let position = self.position(name)?;
            self.args[position] = value.clone();
        }
        Some(self)
    }
}
