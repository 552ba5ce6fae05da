//! The lower bound: the heaviest set of bytes that all conflict.
//!
//! Buffers that one node holds under their own names always conflict with each other. Those that
//! it holds through references may come from exclusive arms, so among them we search for the
//! heaviest clique. Any clique is a true bound, so a search that runs out of steps is still sound.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::blocks::{Block, Blocks, Section};
use crate::conflicts::Conflicts;
use crate::context::Context;
use crate::liveness::{read_point, write_point};
use crate::spans::Spans;
use crate::{BufferId, Problem};

/// Steps of search for all nodes together, and cliques weighed at one node.
const SEARCH_STEPS: usize = 4_000_000;
const CLIQUES_PER_NODE: usize = 2_000;

/// Buffers that one node holds, no two of which can be moved onto each other.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clique {
    pub(crate) node: usize,
    pub(crate) buffers: Vec<BufferId>,
    pub(crate) bytes: u64,
}

/// The clique with the most bytes.
pub(crate) fn peak(context: &Context, blocks: &Blocks) -> Clique {
    heaviest_clique(context, blocks, 1)
}

/// The [`peak`], and the size below which no arena holds `blocks`.
pub(crate) fn lower_bound(context: &Context, blocks: &Blocks) -> (Clique, u64) {
    let peak = peak(context, blocks);
    let grains: BTreeSet<u64> = blocks.list.iter().map(|block| block.align).collect();
    let padded = grains.range(2..).map(|&grain| heaviest_clique(context, blocks, grain).bytes);
    let bound = padded.fold(peak.bytes, u64::max);
    (peak, bound.next_multiple_of(blocks.align()))
}

/// Visits the nodes from the fullest down, until none can beat the best clique so far.
fn heaviest_clique(context: &Context, blocks: &Blocks, grain: u64) -> Clique {
    let &Context { problem, conflicts, budget, .. } = context;
    let scale = Scale { problem, conflicts, blocks, grain };
    let ceilings = scale.weight_held_by_node();
    let mut nodes: Vec<_> = (0..ceilings.len()).filter(|&node| !blocks.erased[node]).collect();
    let is_step = |node: usize| problem.flow.nodes[node].step.is_some();
    nodes.sort_by_key(|&node| Reverse((ceilings[node], is_step(node))));

    let mut best = Clique::default();
    let mut steps = 0;
    for node in nodes {
        if ceilings[node] <= best.bytes || steps > SEARCH_STEPS {
            break;
        }
        let clique = scale.clique_at(node, &mut steps);
        if (clique.bytes, is_step(node)) > (best.bytes, is_step(best.node)) {
            best = clique;
        }
    }
    // The bound is needed whatever the budget, but the work still counts.
    budget.spend(steps as u64);
    best.buffers.sort_unstable();
    best
}

/// Weighs buffers by the multiples of `grain` among their addresses. An arena has only so many of
/// those, which is how padding enters the bound.
struct Scale<'a> {
    problem: &'a Problem,
    conflicts: &'a Conflicts,
    blocks: &'a Blocks,
    grain: u64,
}

impl Scale<'_> {
    /// The weight of all that each node holds, exclusive or not.
    fn weight_held_by_node(&self) -> Vec<u64> {
        let mut changes = vec![0_i64; self.problem.flow.nodes.len() + 1];
        for block in &self.blocks.list {
            for Section { nodes, bytes } in &block.shape {
                let weight = self.weigh_bytes(block, bytes) as i64;
                changes[nodes.start] += weight;
                changes[nodes.end] -= weight;
            }
        }
        changes.pop();
        let running_sum = |sum: &mut i64, change| {
            *sum += change;
            Some(sum.unsigned_abs())
        };
        changes.into_iter().scan(0, running_sum).collect()
    }

    fn clique_at(&self, node: usize, steps: &mut usize) -> Clique {
        let (mut chosen, mut lent): (Vec<_>, Vec<_>) = (self.conflicts.held_at(node))
            .filter(|buffer| self.blocks.seats[buffer.0].is_some())
            .partition(|&buffer| {
                let own = &self.conflicts.lives[buffer.0].own;
                self.problem.declared(buffer).is_state
                    || own.contains(read_point(node))
                    || own.contains(write_point(node))
            });
        *steps += chosen.len() * (1 + lent.len());
        lent.retain(|&a| chosen.iter().all(|&b| self.blocks.keeps_apart(self.conflicts, a, b)));
        lent.sort_by_key(|&buffer| (Reverse(self.problem.declared(buffer).bytes), buffer));

        // Depth first, heaviest first: take a buffer, and later try without it.
        let mut best = Clique { node, bytes: self.weigh(&chosen), buffers: chosen.clone() };
        let mut pending = vec![(chosen.len(), lent)];
        for _ in 0..CLIQUES_PER_NODE {
            let Some((kept, mut open)) = pending.pop() else { break };
            chosen.truncate(kept);
            *steps += chosen.len() + open.len();
            let ceiling = self.weigh(&[&chosen[..], &open[..]].concat());
            if ceiling <= best.bytes {
                continue;
            }
            if open.is_empty() {
                best = Clique { node, bytes: ceiling, buffers: chosen.clone() };
                continue;
            }
            let taken = open.remove(0);
            let rest: Vec<_> = open
                .iter()
                .copied()
                .filter(|&b| self.blocks.keeps_apart(self.conflicts, taken, b))
                .collect();
            if rest.len() < open.len() {
                pending.push((kept, open));
            }
            chosen.push(taken);
            pending.push((kept + 1, rest));
        }
        best
    }

    fn weigh(&self, buffers: &[BufferId]) -> u64 {
        let block = |buffer: &BufferId| self.blocks.seat(*buffer).block;
        let mut buffers = buffers.to_vec();
        buffers.sort_unstable_by_key(block);
        let weigh = |members: &[BufferId]| {
            self.weigh_bytes(&self.blocks.list[block(&members[0])], &self.blocks.cover(members))
        };
        buffers.chunk_by(|a, b| block(a) == block(b)).map(weigh).sum()
    }

    /// A block with a looser alignment may or may not cover a multiple, so it counts for none.
    fn weigh_bytes(&self, block: &Block, bytes: &Spans<u64>) -> u64 {
        let round = |offset: u64| offset.next_multiple_of(self.grain);
        let weight = bytes.iter().map(|run| round(run.end) - round(run.start)).sum();
        if block.align >= self.grain { weight } else { 0 }
    }
}
