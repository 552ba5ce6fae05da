//! What a block's nodes read and make, and the bytes that are live among them.

use std::collections::{HashMap, HashSet};

use arenite_runtime::Role;

use crate::graph::{Action, Arg, Graph, Node, ValueId, Values};
use crate::lower::{lead, with_outputs};

pub(super) const ERASABLE: [&str; 4] =
    ["aten::view_copy", "aten::slice_copy", "aten::select_copy", "aten::cat"];

pub(super) struct Scope<'g> {
    pub(super) values: &'g Values,
    pub(super) nodes: &'g [Node],
    /// For each tensor that the block owns, the node that makes it, unless it is an input.
    pub(super) makers: HashMap<ValueId, Option<usize>>,
    /// A result of the block is last read past its last node.
    last_reads: HashMap<ValueId, usize>,
    /// The bytes that are live ahead of each node.
    pub(super) live: Vec<usize>,
    steady: HashSet<ValueId>,
}

impl<'g> Scope<'g> {
    pub(super) fn of(graph: &'g Graph) -> Self {
        let inputs = graph.inputs.iter().filter(|input| input.mutated.is_none());
        let inputs = inputs.filter_map(|input| input.arg.value());
        Self::new(&graph.values, inputs, &graph.nodes, graph.results())
    }

    pub(super) fn new(
        values: &'g Values,
        inputs: impl IntoIterator<Item = ValueId>,
        nodes: &'g [Node],
        results: impl Iterator<Item = ValueId>,
    ) -> Self {
        let mut makers: HashMap<_, _> = inputs.into_iter().map(|input| (input, None)).collect();
        let mut last_reads = HashMap::new();
        for (at, node) in nodes.iter().enumerate() {
            makers.extend(node.outputs.iter().map(|&output| (output, Some(at))));
            node.for_each_use(&mut |value| _ = last_reads.insert(value, at));
        }
        last_reads.extend(results.map(|result| (result, nodes.len())));

        let mut scope =
            Self { values, nodes, makers, last_reads, live: Vec::new(), steady: HashSet::new() };
        for node in nodes.iter().filter(|node| node.as_call().is_some()) {
            if node.operands().into_iter().all(|operand| scope.is_steady(operand)) {
                scope.steady.extend(&node.outputs);
            }
        }
        let mut changes = vec![0; nodes.len() + 2];
        for (value, maker) in &scope.makers {
            if let Some(&last) = scope.last_reads.get(value) {
                changes[maker.map_or(0, |at| at + 1)] += scope.bytes(*value) as i128;
                changes[last + 1] -= scope.bytes(*value) as i128;
            }
        }
        let totals = changes.into_iter().scan(0, |total, change| {
            *total += change;
            Some(usize::try_from(*total).unwrap_or(usize::MAX))
        });
        scope.live = totals.collect();
        scope
    }

    pub(super) fn bytes(&self, value: ValueId) -> usize {
        self.values.tensor(value).map_or(0, |ty| ty.bytes())
    }

    pub(super) fn shape(&self, value: ValueId) -> Vec<usize> {
        self.values.tensor(value).map(|ty| ty.bounds()).unwrap_or_default()
    }

    /// The axis of a tensor that an argument names.
    pub(super) fn axis(&self, value: ValueId, dim: &Arg) -> Option<usize> {
        self.values.tensor(value)?.axis(dim.int()?).ok()
    }

    pub(super) fn maker(&self, value: ValueId) -> Option<&'g Node> {
        Some(&self.nodes[(*self.makers.get(&value)?)?])
    }

    /// Whether it is the same in every call: a constant, or made of constants, as a widened weight is.
    pub(super) fn is_steady(&self, value: ValueId) -> bool {
        self.values[value].constant.is_some() || self.steady.contains(&value)
    }

    /// Whether it is a finite constant, or is widened from such.
    pub(super) fn is_finite(&self, value: ValueId) -> bool {
        const WIDENING: [&str; 2] = ["_to_copy", "dequantize"];
        if let Some(constant) = &self.values[value].constant {
            return constant.to_vec::<f32>().is_ok_and(|all| all.iter().all(|it| it.is_finite()));
        }
        self.maker(value).filter(|_| self.is_steady(value)).is_some_and(|node| {
            node.as_call().is_some_and(|(name, _)| WIDENING.iter().any(|it| name.contains(it)))
                && node
                    .operands()
                    .into_iter()
                    .all(|it| self.values[it].constant.is_some() && self.is_finite(it))
        })
    }

    /// About the multiply-adds of a node, or else the elements that it makes.
    pub(super) fn work(&self, node: &Node) -> usize {
        let numel = |value| self.shape(value).into_iter().fold(1, usize::saturating_mul);
        let (Action::Call { operator, args }, Some(&result)) = (&node.action, node.outputs.first())
        else {
            return 0;
        };
        let mut named = operator.parameters().zip(args);
        let weight =
            named.find(|(it, _)| ["weight", "mat2"].contains(&it.name)).and_then(|it| it.1.value());
        let shape = self.shape(result);
        let channels =
            if operator.name() == "aten::convolution.out" { shape.get(1) } else { shape.last() };
        match (weight, channels) {
            _ if ERASABLE.contains(&operator.name_and_overload().0) => 0,
            (Some(weight), Some(&channels @ 1..)) => {
                (numel(result) / channels).saturating_mul(numel(weight))
            }
            _ => numel(result),
        }
    }

    /// Whether the block owns a tensor, and reads it no more from this node on.
    pub(super) fn is_dead(&self, value: ValueId, at: usize) -> bool {
        self.makers.contains_key(&value)
            && self.last_reads.get(&value).is_none_or(|&last| last < at)
    }

    /// Whether a tensor has bytes of its own, and stands for no other.
    pub(super) fn is_own(&self, value: ValueId) -> bool {
        match self.makers.get(&value).map(|maker| maker.map(|at| self.nodes[at].as_call())) {
            Some(Some(Some(("aten::view_copy.out", [Arg::Value(base), ..])))) => {
                self.values.tensor(*base).is_some_and(|ty| ty.is_static()) && self.is_own(*base)
            }
            Some(None | Some(Some(_))) => true,
            _ => false,
        }
    }

    /// The bytes that a node adds to those that are live, given what placement may save.
    pub(super) fn growth(&self, at: usize) -> usize {
        let node = &self.nodes[at];
        let made = node.outputs.iter().fold(0_usize, |sum, &it| sum.saturating_add(self.bytes(it)));
        let (Action::Call { operator, args }, Some(&output)) = (&node.action, node.outputs.first())
        else {
            return 0;
        };
        let dying = |arg: &Arg| {
            arg.value().filter(|&it| self.is_dead(it, at + 1)).map_or(0, |it| self.bytes(it))
        };
        let reused = operator.parameters().zip(args).filter(|(it, _)| it.role == Role::Reuse);
        let ty = |value| self.values.tensor(value).filter(|ty| ty.is_static());
        let shared = match lead(operator, &with_outputs(operator, args.clone(), &node.outputs), &ty)
        {
            _ if ERASABLE.contains(&operator.name_and_overload().0) => made,
            Some(lead) => dying(&args[0]).min(self.bytes(output).saturating_sub(lead)),
            None => reused.map(|(_, arg)| dying(arg)).max().unwrap_or(0),
        };
        made.saturating_sub(shared)
    }
}
