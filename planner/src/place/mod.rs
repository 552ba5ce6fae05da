//! Gives blocks their offsets in one arena: cheap methods first, and search only where they miss.

mod exact;
mod flat;
pub(crate) mod graph;
mod refute;
pub(crate) mod repair;

use std::cmp::Reverse;

use crate::blocks::Blocks;
use crate::budget::Budget;
use crate::context::Context;
use crate::pack;
use exact::{Verdict, decide};
use flat::Flat;
use graph::Graph;
use refute::refutes;
use repair::{Room, repair};

/// How long eviction may try one ceiling, in sweeps over the conflict graph.
const QUICK_SWEEPS: u64 = 100;
const LONG_SWEEPS: u64 = 1_000;

/// How long the interval solver may run, for each pair of blocks.
const STEPS_PER_PAIR: u64 = 128;

/// The interval solver's steps are cheaper than those of eviction, by about this factor.
const INTERVAL_STEPS_PER_STEP: u64 = 8;

/// Offsets for blocks, and how good they are.
#[derive(Clone, Debug)]
pub(crate) struct Placement {
    pub(crate) offsets: Vec<u64>,
    pub(crate) height: u64,
    /// No placement of these blocks is lower.
    pub(crate) floor: u64,
}

/// How low a placement should be.
#[derive(Clone, Copy)]
pub(crate) enum Goal {
    /// This height will do, and a miss is of no use however near it is.
    AtMost(u64),
    /// As low as a quick search finds.
    Low,
    /// As low as a long search finds.
    Lowest,
}

impl Placement {
    /// One block after another, sharing nothing. `bound` is a height that no placement beats.
    pub(crate) fn stacked(blocks: &Blocks, bound: u64) -> Self {
        let mut top = 0_u64;
        let mut push = |bytes, align| {
            let offset = top.next_multiple_of(align);
            top = offset + bytes;
            offset
        };
        let offsets: Vec<_> = blocks.list.iter().map(|b| push(b.bytes, b.align)).collect();
        let largest = blocks.list.iter().map(|block| block.bytes).max().unwrap_or(0);
        let floor = bound.max(largest.next_multiple_of(blocks.align()));
        Self { height: blocks.height(&offsets), offsets, floor }
    }

    /// Takes `offsets` if they are lower.
    pub(crate) fn consider(&mut self, blocks: &Blocks, offsets: Vec<u64>) {
        let height = blocks.height(&offsets);
        if height < self.height {
            (self.offsets, self.height) = (offsets, height);
        }
    }

    /// Tries to prove that there is no lower placement, and takes any that turns up instead.
    pub(crate) fn prove(&mut self, context: &Context, blocks: &Blocks) {
        let is_open = context.options.reuse && self.floor < self.height;
        let Some(graph) = is_open.then(|| Graph::new(context.conflicts, blocks)).flatten() else {
            return;
        };
        let judge = |context: &Context, ceiling, guide: &[u64]| {
            if context.with_fraction(2, |context| refutes(context, blocks, &graph, ceiling)) {
                return Verdict::Impossible;
            }
            decide(&graph, ceiling, guide, context.budget)
        };
        while self.floor < self.height {
            match judge(context, self.height - blocks.align(), &self.offsets) {
                Verdict::Fits(offsets) => self.consider(blocks, offsets),
                Verdict::Impossible => self.floor = self.height,
                Verdict::Undecided => break,
            }
        }
        debug_assert!(
            !matches!(
                context.with_spare_budget(|spare| judge(spare, self.height, &self.offsets)),
                Verdict::Impossible
            ),
            "a proof that rules out the placement in hand is false"
        );
    }

    pub(crate) fn improve(&mut self, context: &Context, blocks: &Blocks, goal: Goal) {
        let target = match goal {
            Goal::AtMost(height) => height - height % blocks.align(),
            Goal::Low | Goal::Lowest => self.floor,
        };
        if !context.options.reuse || target < self.floor || self.height <= target {
            return;
        }
        let graph = Graph::new(context.conflicts, blocks);
        let mut search = Search { context, blocks, target, best: self };
        if let Some(graph) = &graph {
            search.greedily(graph);
            // Half of the budget is kept for the interval solver.
            let steps = context.budget.left() / 2;
            context.budget.with_share(steps, |share| search.by_eviction(graph, goal, share));
        }
        if let (Some(graph), Goal::AtMost(_)) = (&graph, goal) {
            search.exactly(graph);
        }
        if graph.is_none() || matches!(goal, Goal::Lowest) {
            search.on_intervals(goal);
        }
    }
}

struct Search<'a> {
    context: &'a Context<'a>,
    blocks: &'a Blocks,
    target: u64,
    best: &'a mut Placement,
}

impl Search<'_> {
    fn is_done(&self) -> bool {
        self.best.height <= self.target.max(self.best.floor)
    }

    /// State goes first in both orders: anywhere but at an edge it would split the arena for good.
    fn greedily(&mut self, graph: &Graph) {
        let span = |block: usize| {
            let held = graph.blocks[block].shape.iter().filter(|s| s.bytes.hull().is_some());
            held.map(|section| section.nodes.len()).sum::<usize>()
        };
        let is_permanent = |block| span(block) == self.context.problem.flow.nodes.len();
        let bytes = |block: usize| graph.blocks[block].bytes;
        let align = |block: usize| graph.blocks[block].align;
        let by_size = graph.first_fit(|b| Reverse((is_permanent(b), bytes(b), align(b), span(b))));
        self.best.consider(self.blocks, by_size);
        if !self.is_done() {
            self.best.consider(self.blocks, graph.first_fit(|b| Reverse((span(b), bytes(b)))));
        }
    }

    /// Aims at the target, and failing that closes in on it by halves.
    fn by_eviction(&mut self, graph: &Graph, goal: Goal, budget: &Budget) {
        let sweeps = match goal {
            Goal::AtMost(_) | Goal::Low => QUICK_SWEEPS,
            Goal::Lowest => LONG_SWEEPS,
        };
        let align = self.blocks.align();
        let (mut ceiling, mut missed) = (self.target, None);
        while !self.is_done() && !budget.is_spent() {
            let squeeze = |share: &Budget| self.squeeze(graph, ceiling, share);
            // Leave some of the budget for easier ceilings.
            let steps = (sweeps * graph.size()).min(budget.left() / 3);
            match budget.with_share(steps, squeeze) {
                Some(offsets) => self.best.consider(self.blocks, offsets),
                None => missed = Some(ceiling),
            }
            let Some(missed) = missed.filter(|_| !matches!(goal, Goal::AtMost(_))) else { break };
            let gap = self.best.height.saturating_sub(missed);
            if gap <= align {
                break;
            }
            ceiling = missed + gap / align / 2 * align;
        }
    }

    /// Evicts the blocks of the best placement that reach above `ceiling`, and finds them places.
    fn squeeze(&self, graph: &Graph, ceiling: u64, budget: &Budget) -> Option<Vec<u64>> {
        let placed = graph.blocks.iter().zip(&self.best.offsets);
        let start = placed.map(|(b, &offset)| (offset + b.bytes <= ceiling).then_some(offset));
        let room =
            |block: usize| [Room { addresses: 0..ceiling, align: graph.blocks[block].align }];
        repair(graph, &start.collect(), room, budget)
    }

    /// Where blocks interlock, a short exact search often finds what eviction misses.
    fn exactly(&mut self, graph: &Graph) {
        let search = |share: &Budget| decide(graph, self.target, &self.best.offsets, share);
        if !self.is_done()
            && let Verdict::Fits(offsets) =
                self.context.budget.with_share(QUICK_SWEEPS * graph.size(), search)
        {
            self.best.consider(self.blocks, offsets);
        }
    }

    /// The interval solver searches exactly, so it can also prove that nothing lower exists.
    fn on_intervals(&mut self, goal: Goal) {
        if self.is_done() {
            return;
        }
        let flat = Flat::new(self.context, self.blocks);
        let is_promising =
            || pack::peak(&flat.items).is_ok_and(|peak| peak.bytes < self.best.height);
        let mut steps = 0;
        if matches!(goal, Goal::Lowest) && is_promising() {
            let pairs = (flat.items.len() as u64).saturating_pow(2);
            steps = pairs.saturating_mul(STEPS_PER_PAIR).min(self.context.budget.left());
            self.context.budget.spend(steps);
        }
        let budget = pack::Budget::steps(steps.saturating_mul(INTERVAL_STEPS_PER_STEP));
        let packing = pack::minimize(&flat.items, budget).expect("the problem was validated");
        if flat.is_exact {
            let proved = packing.lower_bound.next_multiple_of(self.blocks.align());
            self.best.floor = self.best.floor.max(proved);
        }
        self.best.consider(self.blocks, flat.offsets(&packing));
    }
}
