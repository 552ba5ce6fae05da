//! Runs chains of layers a row at a time, so that the images between them are never whole.
//!
//! It works on calls, once their kernels are chosen, so a banded program has the bits of the plain one.
//! [`rows`] says which calls can make one row from a few, [`segment`] schedules a run of such calls,
//! and [`build`] makes its loop. This module chooses the runs.

mod build;
mod rows;
mod segment;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ops::Range;

use arenite_runtime::Role;
use rows::RowWise;
use segment::Segment;

use crate::error::Result;
use crate::graph::{Action, Arg, Graph, Node, ValueId, Values};
use crate::lower::{lead, with_outputs};

/// Choosing takes time in the square of this.
const MAX_CALLS: usize = 96;

/// The ways to run a block's nodes, with estimates of the bytes that each takes.
pub(crate) struct Choices {
    /// For each node, if it runs as it is. What its own blocks take is not counted.
    plain: Vec<usize>,
    /// The choices in each node's blocks.
    nested: Vec<Vec<Self>>,
    /// By first node.
    segments: Vec<Vec<Segment>>,
    row_wise: Vec<Option<RowWise>>,
}

/// What a block's nodes read and make.
struct Scope<'g> {
    values: &'g Values,
    nodes: &'g [Node],
    /// For each tensor that the block owns, the node that makes it, unless it is an input.
    makers: HashMap<ValueId, Option<usize>>,
    /// A result of the block is last read past its last node.
    last_reads: HashMap<ValueId, usize>,
    /// The bytes that are live ahead of each node.
    live: Vec<usize>,
}

impl Choices {
    pub(crate) fn of(graph: &Graph) -> Self {
        let inputs = graph.inputs.iter().filter(|input| input.mutated.is_none());
        let inputs = inputs.filter_map(|input| input.arg.value());
        Self::within(&Scope::new(&graph.values, inputs, &graph.nodes, graph.results()))
    }

    fn within(scope: &Scope<'_>) -> Self {
        let (row_wise, count) = (rows::find(scope.values, scope.nodes), scope.nodes.len());
        let starting_at = |start: usize| {
            let ends = (start + 2..=count.min(start + MAX_CALLS))
                .take_while(|&end| row_wise[end - 1].is_some());
            ends.filter_map(|end| Segment::new(scope, &row_wise, start..end)).collect()
        };
        let inside = |node: &Node| {
            let scopes = node.blocks().into_iter().map(|block| {
                Scope::new(
                    scope.values,
                    [],
                    &block.nodes,
                    block.results.iter().flat_map(Arg::values),
                )
            });
            scopes.map(|scope| Self::within(&scope)).collect()
        };
        Self {
            plain: (0..count).map(|at| scope.live[at].saturating_add(scope.growth(at))).collect(),
            nested: scope.nodes.iter().map(inside).collect(),
            segments: (0..count).map(starting_at).collect(),
            row_wise,
        }
    }

    /// The lowest ceiling that [`apply`](Self::apply) can keep, and nodes that need all of it.
    pub(crate) fn least(&self) -> (usize, Range<usize>) {
        let mut from = vec![(0, 0..0); self.plain.len() + 1];
        for at in (0..self.plain.len()).rev() {
            let banded = self.segments[at].iter().map(|it| (it.bytes, it.nodes.clone()));
            let ways = [(self.least_for_node(at), at..at + 1)].into_iter().chain(banded);
            let with_rest = ways
                .map(|way| if from[way.1.end].0 > way.0 { from[way.1.end].clone() } else { way });
            from[at] = with_rest.min_by_key(|way| way.0).unwrap_or_default();
        }
        from.swap_remove(0)
    }

    fn least_for_node(&self, at: usize) -> usize {
        let inside = self.nested[at].iter().map(|block| block.least().0).max();
        self.plain[at].saturating_add(inside.unwrap_or(0))
    }

    /// The graph with the bands that keep it under a ceiling in the least time.
    pub(crate) fn apply(&self, mut graph: Graph, ceiling: usize) -> Result<Graph> {
        self.rewrite(&mut graph.values, &mut graph.nodes, ceiling)?;
        Ok(graph)
    }

    fn rewrite(&self, values: &mut Values, nodes: &mut Vec<Node>, ceiling: usize) -> Result<()> {
        let mut chosen = self.quickest(ceiling).into_iter().peekable();
        let mut rest = std::mem::take(nodes).into_iter().enumerate();
        while let Some((at, mut node)) = rest.next() {
            if let Some(segment) = chosen.next_if(|it| it.nodes.start == at) {
                let others = rest.by_ref().take(segment.nodes.len() - 1).map(|(_, node)| node);
                let calls: Vec<_> = [node].into_iter().chain(others).collect();
                let row_wise = self.row_wise[segment.nodes.clone()].iter().flatten();
                nodes.extend(build::build(values, segment, calls.iter().zip(row_wise))?);
                continue;
            }
            for (block, choices) in node.blocks_mut().into_iter().zip(&self.nested[at]) {
                choices.rewrite(
                    values,
                    &mut block.nodes,
                    ceiling.saturating_sub(self.plain[at]),
                )?;
            }
            nodes.push(node);
        }
        Ok(())
    }

    /// In order. There are none if the ceiling is too low.
    fn quickest(&self, ceiling: usize) -> Vec<&Segment> {
        let mut from: Vec<Option<(usize, Option<&Segment>)>> =
            vec![Some((0, None)); self.plain.len() + 1];
        for at in (0..self.plain.len()).rev() {
            let plain = from[at + 1]
                .filter(|_| self.least_for_node(at) <= ceiling)
                .map(|(cost, _)| (cost, None));
            let fitting = self.segments[at].iter().filter(|it| it.bytes <= ceiling);
            let banded = fitting.filter_map(|it| {
                Some((from[it.nodes.end]?.0.saturating_add(it.overhead), Some(it)))
            });
            from[at] = plain.into_iter().chain(banded).min_by_key(|&(cost, _)| cost);
        }
        let (mut at, mut chosen) = (0, Vec::new());
        while let Some(&Some((_, segment))) = from.get(at) {
            at = segment.map_or(at + 1, |it| it.nodes.end);
            chosen.extend(segment);
        }
        chosen
    }
}

impl<'g> Scope<'g> {
    fn new(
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

        let mut scope = Self { values, nodes, makers, last_reads, live: Vec::new() };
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

    fn bytes(&self, value: ValueId) -> usize {
        self.values.tensor(value).map_or(0, |ty| ty.bytes())
    }

    /// Whether the block owns a tensor, and reads it no more from this node on.
    fn is_dead(&self, value: ValueId, at: usize) -> bool {
        self.makers.contains_key(&value)
            && self.last_reads.get(&value).is_none_or(|&last| last < at)
    }

    /// Whether a tensor has bytes of its own, and stands for no other.
    fn is_own(&self, value: ValueId) -> bool {
        match self.makers.get(&value).map(|maker| maker.map(|at| self.nodes[at].as_call())) {
            Some(Some(Some(("aten::view_copy.out", [Arg::Value(base), ..])))) => {
                self.values.tensor(*base).is_some_and(|ty| ty.is_static()) && self.is_own(*base)
            }
            Some(None | Some(Some(_))) => true,
            _ => false,
        }
    }

    /// The bytes that a node adds to those that are live, given what placement may save.
    fn growth(&self, at: usize) -> usize {
        const ERASABLE: [&str; 4] =
            ["aten::view_copy", "aten::slice_copy", "aten::select_copy", "aten::cat"];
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
