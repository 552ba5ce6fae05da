//! Chooses the runs of calls that become loops, for the least time under a ceiling of bytes.

use std::ops::Range;

use super::rows::{self, RowWise};
use super::scope::Scope;
use super::segment::Segment;
use super::{build, feed};
use crate::error::Result;
use crate::graph::{Arg, Graph, Node, Values};

/// Choosing takes time in the square of this.
const MAX_CALLS: usize = 128;

/// The ways to run a block's nodes, with estimates of the bytes that each takes.
pub(crate) struct Choices {
    /// For each node, if it runs as it is. What its own blocks take is not counted.
    plain: Vec<usize>,
    /// The choices in each node's blocks.
    nested: Vec<Vec<Self>>,
    /// By first node.
    segments: Vec<Vec<Segment>>,
    row_wise: Vec<Option<RowWise>>,
    /// That of the nodes as they are, in the units of [`Scope::work`].
    work: usize,
    /// Whether the first node deals out an image that is never whole, and so cannot run as it is.
    is_fed: bool,
}

impl Choices {
    pub(crate) fn of(graph: &Graph) -> Self {
        let scope = Scope::of(graph);
        Self::within(&scope, feed::followers(graph, &scope))
    }

    /// `fed` has an entry for each node that an image's rows may reach as they arrive. Those come first.
    fn within(scope: &Scope<'_>, fed: Vec<Option<RowWise>>) -> Self {
        let (count, fed_count) = (scope.nodes.len(), fed.len());
        let mut row_wise = fed;
        row_wise.resize(count, None);
        rows::complete(scope, &mut row_wise);
        let is_steady =
            |at: usize| scope.nodes[at].outputs.first().is_some_and(|&it| scope.is_steady(it));
        let starting_at = |start: usize| {
            let is_fed = start == 0 && fed_count > 0;
            let last = (start + MAX_CALLS).min(if is_fed { fed_count } else { count });
            let ends = (start + 2..=last)
                .take_while(|&end| {
                    row_wise[start].is_some() && (row_wise[end - 1].is_some() || is_steady(end - 1))
                })
                .filter(|&end| !is_steady(end - 1));
            ends.filter_map(|end| Segment::new(scope, &row_wise, start..end, is_fed)).collect()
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
            scopes.map(|scope| Self::within(&scope, Vec::new())).collect()
        };
        let nested: Vec<Vec<Self>> = scope.nodes.iter().map(inside).collect();
        let works = scope.nodes.iter().map(|node| scope.work(node));
        Self {
            plain: (0..count).map(|at| scope.live[at].saturating_add(scope.growth(at))).collect(),
            work: works
                .chain(nested.iter().flatten().map(|it| it.work))
                .fold(0, usize::saturating_add),
            nested,
            segments: (0..count).map(starting_at).collect(),
            row_wise,
            is_fed: fed_count > 0,
        }
    }

    /// The nodes that the longest chain from the first node has.
    pub(super) fn longest_first(&self) -> Range<usize> {
        self.segments.first().and_then(|all| all.last()).map_or(0..0, |it| it.nodes.clone())
    }

    /// The lowest ceiling that [`apply`](Self::apply) can keep, and nodes that need all of it.
    pub(crate) fn least(&self) -> (usize, Range<usize>) {
        let mut from = vec![(0, 0..0); self.plain.len() + 1];
        for at in (0..self.plain.len()).rev() {
            let banded = self.segments[at].iter().map(|it| (it.bytes, it.nodes.clone()));
            let ways =
                self.least_for_node(at).map(|bytes| (bytes, at..at + 1)).into_iter().chain(banded);
            let with_rest = ways
                .map(|way| if from[way.1.end].0 > way.0 { from[way.1.end].clone() } else { way });
            from[at] = with_rest.min_by_key(|way| way.0).unwrap_or_default();
        }
        from.swap_remove(0)
    }

    /// A ceiling past which there is nothing to gain.
    pub(crate) fn most(&self) -> usize {
        let with_blocks = |(plain, blocks): (&usize, &Vec<Self>)| {
            plain.saturating_add(blocks.iter().map(Self::most).max().unwrap_or(0))
        };
        self.plain.iter().zip(&self.nested).map(with_blocks).max().unwrap_or(0)
    }

    fn least_for_node(&self, at: usize) -> Option<usize> {
        let inside = self.nested[at].iter().map(|block| block.least().0).max();
        (at > 0 || !self.is_fed).then(|| self.plain[at].saturating_add(inside.unwrap_or(0)))
    }

    /// About the instructions of the nodes as they are, and those that bands add under a ceiling.
    pub(crate) fn instructions(&self, ceiling: usize) -> (usize, usize) {
        const PER_MULTIPLY_ADD: usize = 2;
        let own = self.quickest(ceiling).into_iter().map(|it| it.overhead);
        let blocks = self.nested.iter().zip(&self.plain).flat_map(|(blocks, &plain)| {
            blocks.iter().map(move |it| it.instructions(ceiling.saturating_sub(plain)).1)
        });
        (
            self.work.saturating_mul(PER_MULTIPLY_ADD),
            own.chain(blocks).fold(0, usize::saturating_add),
        )
    }

    /// The graph with the bands that keep it under a ceiling in the least time.
    pub(crate) fn apply(&self, mut graph: Graph, ceiling: usize) -> Result<Graph> {
        self.rewrite(&mut graph.values, &mut graph.nodes, ceiling)?;
        if self.is_fed { feed::spread(graph) } else { Ok(graph) }
    }

    fn rewrite(&self, values: &mut Values, nodes: &mut Vec<Node>, ceiling: usize) -> Result<()> {
        let mut chosen = self.quickest(ceiling).into_iter().peekable();
        let mut rest = std::mem::take(nodes).into_iter().enumerate();
        while let Some((at, mut node)) = rest.next() {
            if let Some(segment) = chosen.next_if(|it| it.nodes.start == at) {
                let others = rest.by_ref().take(segment.nodes.len() - 1);
                let mut calls = Vec::new();
                for (at, node) in [(at, node)].into_iter().chain(others) {
                    match &self.row_wise[at] {
                        Some(row_wise) => calls.push((node, row_wise)),
                        None => nodes.push(node),
                    }
                }
                nodes.extend(build::build(values, segment, &calls)?);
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
                .filter(|_| self.least_for_node(at).is_some_and(|bytes| bytes <= ceiling))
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
