//! Computes at compile time the calls whose arguments are all constant.
//!
//! It does so by running a program of one instruction, so a folded call gives the very bits that
//! it would have given at run time.

mod work;

use arenite_runtime::{Bytes, Model, Operator, Tensor};

use super::matching::axes;
use crate::emit::single_call;
use crate::error::Result;
use crate::graph::layer::Kind;
use crate::graph::{Action, Arg, Builder, Constant, Graph, Node, TensorType, ValueId};

/// A result may be this large even if its arguments are smaller. Past it, a fill or a broadcast
/// would cost more flash than it saves time.
const FREE_BYTES: usize = 4096;

/// How much one pass may add to a program by widening weights, as dequantizing does. That trades
/// flash for RAM and time: a good trade for a small model, but not for one quantized to fit a disk.
const WIDENING_BUDGET: usize = 2 << 20;
const MAX_WIDENING: usize = 4;

/// What one pass may compute in all, beyond this many times the graph's constants. Without it, a
/// few dozen cats could double a constant until it fills the machine.
const FREE_TOTAL_BYTES: usize = 16 << 20;
const MAX_TIMES_CONSTANTS: usize = 8;

/// The [steps](work) that one pass may take, beyond so many for each element of the graph's
/// constants. A convolution of two constants can take the product of their sizes.
const FREE_STEPS: u64 = 1 << 26;
const STEPS_PER_ELEMENT: u64 = 128;

/// What folding may yet do. It counts no time, so a graph folds alike on every machine.
pub(super) struct Budget {
    /// The bytes that it may add to the program.
    growth: usize,
    /// The bytes that it may compute.
    total: usize,
    /// The elements that it may read.
    reads: u64,
    /// The steps that it may take besides. They are counted apart, so that heavy calls never keep
    /// a later transform of a weight from folding.
    steps: u64,
}

impl Default for Budget {
    /// What any graph gets, however small its constants.
    fn default() -> Self {
        let (reads, steps) = (FREE_STEPS, FREE_STEPS);
        Self { growth: WIDENING_BUDGET, total: FREE_TOTAL_BYTES, reads, steps }
    }
}

impl Budget {
    pub(super) fn for_graph(graph: &Graph) -> Self {
        let mut budget = Self::default();
        if graph.keeps_storage {
            budget.growth = 0;
        }
        for constant in graph.values.ids().filter_map(|it| graph.values[it].constant.as_ref()) {
            let bytes = constant.byte_len().saturating_mul(MAX_TIMES_CONSTANTS);
            let steps = work::elements(constant.shape()).saturating_mul(STEPS_PER_ELEMENT);
            budget.total = budget.total.saturating_add(bytes);
            budget.reads = budget.reads.saturating_add(steps);
            budget.steps = budget.steps.saturating_add(steps);
        }
        budget
    }
}

/// Takes `cost` from what is `left`, if that is enough.
fn spend(left: &mut u64, cost: u64) -> Option<()> {
    left.checked_sub(cost).map(|rest| *left = rest)
}

pub(super) fn fold(
    b: &mut Builder,
    node: &Node,
    budget: &mut Budget,
) -> Result<Option<Vec<ValueId>>> {
    let Action::Call { operator, args } = &node.action else { return Ok(None) };
    let operands =
        node.operands().into_iter().map(|value| Some((value, b.constant_of(value)?.clone())));
    let results =
        node.outputs.iter().map(|&output| b.ty(output).ok().filter(TensorType::is_static));
    let (Some(operands), Some(results)) =
        (operands.collect::<Option<Vec<_>>>(), results.collect::<Option<Vec<_>>>())
    else {
        return Ok(None);
    };
    let given =
        operands.iter().map(|(_, constant)| constant.byte_len()).fold(0, usize::saturating_add);
    let made = results.iter().map(TensorType::bytes).fold(0, usize::saturating_add);
    let growth = if made <= FREE_BYTES { 0 } else { made.saturating_sub(given) };
    let is_free = made <= FREE_BYTES
        || match (operator.name(), &operands[..]) {
            ("aten::view_copy.out", [(_, x)]) => x.is_row_major(),
            (name, _) => name == "aten::permute_copy.out",
        };
    let cost = if is_free { 0 } else { made };
    let may_grow = budget.growth.min(given.saturating_mul(MAX_WIDENING - 1));
    if results.is_empty() || growth > may_grow || cost > budget.total {
        return Ok(None);
    }
    (budget.growth, budget.total) = (budget.growth - growth, budget.total - cost);

    let folded = match (operator.name(), &operands[..], &args[..]) {
        ("aten::view_copy.out", [(_, x)], _) => Some(vec![x.reshaped(&results[0].bounds())?]),
        ("aten::permute_copy.out", [(value, x)], [_, order]) => {
            axes(b, *value, order).map(|order| vec![x.permuted(&order)])
        }
        _ => evaluate(operator, args, &operands, &results, budget),
    };
    Ok(folded.map(|constants| constants.into_iter().map(|constant| b.constant(constant)).collect()))
}

/// What a value is in every call, if a little work on constants tells.
pub(crate) fn constant_value(b: &Builder, value: ValueId) -> Option<Constant> {
    fn find(b: &Builder, value: ValueId, calls: &mut u64, budget: &mut Budget) -> Option<Constant> {
        if let Some(constant) = b.constant_of(value) {
            return Some(constant.clone());
        }
        spend(calls, 1)?;
        let node = b.producer(value).filter(|node| node.outputs == [value])?;
        let operands =
            node.operands().into_iter().map(|it| Some((it, find(b, it, calls, budget)?)));
        let (mut operands, ty) = (operands.collect::<Option<Vec<_>>>()?, b.ty(value).ok()?);
        budget.total = budget.total.checked_sub(ty.bytes()).filter(|_| ty.is_static())?;
        match &node.action {
            Action::Call { operator, args } => {
                evaluate(operator, args, &operands, &[ty], budget)?.pop()
            }
            Action::Layer(layer) if matches!(layer.kind, Kind::Reinterpret) => {
                Some(operands.pop()?.1)
            }
            _ => None,
        }
    }
    find(b, value, &mut 64, &mut Budget::default())
}

/// A call that fails is left to fail at run time, since it may stand in an arm that never runs.
pub(super) fn evaluate(
    operator: &'static Operator,
    args: &[Arg],
    operands: &[(ValueId, Constant)],
    results: &[TensorType],
    budget: &mut Budget,
) -> Option<Vec<Constant>> {
    let read = operands.iter().map(|(_, constant)| work::elements(constant.shape()));
    spend(&mut budget.reads, read.fold(0, u64::saturating_add))?;
    let program =
        Bytes::copy_of(&single_call(operator, args, operands, results).ok()?.to_bytes()).ok()?;
    let mut model = Model::load(program, "forward", &[std::slice::from_ref(operator)]).ok()?;
    let call = work::Call { operator, args, operands, result: results.first()? };
    spend(&mut budget.steps, call.steps(model.method().multiply_adds(0)))?;
    model.execute().ok()?;
    let keep = |tensor: Tensor<'_>| {
        Constant::from_bytes(tensor.dtype(), &tensor.shape(), tensor.bytes().ok()?.to_vec()).ok()
    };
    (0..results.len()).map(|index| keep(model.output_tensor(index).ok()?)).collect()
}
