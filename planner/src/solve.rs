//! From a problem to its plan.

use std::ops::Range;

use crate::bound::{Clique, peak};
use crate::budget::Budget;
use crate::conflicts::Conflicts;
use crate::context::Context;
use crate::layout::Layout;
use crate::relax::best_layout;
use crate::spill::spill;
use crate::ties::{Request, requests};
use crate::{Arena, BankId, Options, Peak, Plan, PlanError, Problem, StepId, heads, liveness};

/// Places every buffer of `problem`. The same arguments always give the same plan.
pub fn plan(problem: &Problem, options: &Options) -> Result<Plan, PlanError> {
    problem.validate()?;
    let problem = &*heads::split(problem, options);
    let conflicts = &Conflicts::new(problem, liveness::lives(problem));
    let context = Context { problem, options, conflicts, budget: &Budget::new(0), reach: u64::MAX };
    let context = Context { budget: &Budget::new(context.allowance()), ..context };
    let requests = requests(problem, conflicts, options);

    let mut layout = without_drift(&context, &requests, best_layout(&context, &requests)?);
    if layout.overflow(&context).is_some() && problem.banks().len() > 1 {
        layout = spill_any(&context, layout, &requests);
    }
    match layout.overflow(&context) {
        None => {
            context.with_spare_budget(|context| layout.prove(context));
            Ok(finish(&context, &layout))
        }
        Some((bank, shortfall)) => {
            let Clique { node, buffers, .. } = layout.shares.swap_remove(bank.0).peak;
            let step = problem.flow.nodes[node].step;
            Err(PlanError::DoesNotFit {
                bank,
                shortfall,
                step,
                live: problem.without_heads(buffers),
            })
        }
    }
}

/// A chain of wishes that each shift by a little can walk through far more memory than is ever
/// live. If some block is that long, this tries again with no block longer than the peak.
fn without_drift(context: &Context, requests: &[Request], layout: Layout) -> Layout {
    let reach = layout.shares.iter().map(|share| share.peak.bytes).sum();
    if layout.blocks.list.iter().all(|block| block.bytes <= reach) {
        return layout;
    }
    let budget = &Budget::new(context.allowance() / 2);
    let short = best_layout(&Context { budget, reach, ..*context }, requests).ok();
    short.filter(|short| short.bytes() < layout.bytes()).unwrap_or(layout)
}

/// Tied buffers must share a bank, so what does not fit with the wishes may fit without them.
fn spill_any(context: &Context, layout: Layout, requests: &[Request]) -> Layout {
    let context = &Context { budget: &Budget::new(context.allowance()), ..*context };
    let tied = context.with_fraction(2, |context| spill(context, layout.blocks));
    if tied.overflow(context).is_none() {
        return tied;
    }
    let required: Vec<_> = requests.iter().copied().filter(|r| r.wish.required).collect();
    let loose = Layout::new(context, &required).map(|layout| spill(context, layout.blocks));
    loose.ok().filter(|loose| loose.overflow(context).is_none()).unwrap_or(tied)
}

fn finish(context: &Context, layout: &Layout) -> Plan {
    let Context { problem, conflicts, .. } = context;
    let timeline = Timeline::new(problem, &layout.blocks.erased);
    let mut addresses = vec![None; problem.buffers.len()];
    let mut arenas = Vec::new();
    for (bank, share) in (0..).map(BankId).zip(&layout.shares) {
        for (block, offset) in share.blocks.list.iter().zip(&share.placement.offsets) {
            for &member in &block.members {
                addresses[member.0] = Some((bank, offset + share.blocks.seat(member).bytes.start));
            }
        }
        arenas.push(Arena {
            bank,
            bytes: share.placement.height,
            lower_bound: share.placement.floor,
            peak: timeline.peak(share.peak.clone()),
        });
    }
    let peak = match &arenas[..] {
        [only] => only.peak.clone(),
        _ => timeline.peak(peak(context, &layout.blocks)),
    };
    let lifetime = |buffer| conflicts.held(buffer).iter().map(|n| timeline.span(n)).collect();
    addresses.truncate(problem.buffers.len() - problem.heads.len());
    let lifetimes = problem.ids().take(addresses.len()).map(lifetime).collect();
    Plan { addresses, lifetimes, steps: timeline.steps, erased: timeline.erased, arenas, peak }
}

/// The steps that survive erasure, numbered afresh.
struct Timeline<'a> {
    problem: &'a Problem,
    steps: Vec<StepId>,
    erased: Vec<StepId>,
    /// For each node, the position of its step, or else the empty range where that would be.
    positions: Vec<Range<usize>>,
}

impl<'a> Timeline<'a> {
    fn new(problem: &'a Problem, is_erased: &[bool]) -> Self {
        let (mut steps, mut erased, mut positions) = (Vec::new(), Vec::new(), Vec::new());
        for (node, &is_erased) in problem.flow.nodes.iter().zip(is_erased) {
            // Both halves of a split step have its position.
            steps.pop_if(|last| Some(*last) == node.step);
            let start = steps.len();
            if is_erased { &mut erased } else { &mut steps }.extend(node.step);
            positions.push(start..steps.len());
        }
        erased.sort_unstable();
        Self { problem, steps, erased, positions }
    }

    fn span(&self, nodes: Range<usize>) -> Range<usize> {
        self.positions[nodes.start].start..self.positions[nodes.end - 1].end
    }

    fn peak(&self, Clique { node, buffers, bytes }: Clique) -> Peak {
        let position = self.positions[node].start.min(self.steps.len().saturating_sub(1));
        Peak { position, buffers: self.problem.without_heads(buffers), bytes }
    }
}
