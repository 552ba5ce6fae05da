//! One candidate for the plan: blocks, shared out among the banks and placed in each.

use crate::blocks::Blocks;
use crate::bound::{Clique, lower_bound};
use crate::context::Context;
use crate::place::{Goal, Placement};
use crate::ties::{Request, Ties};
use crate::{BankId, PlanError};

/// What one bank holds.
pub(crate) struct Share {
    /// The index of each of its blocks among those of the layout.
    pub(crate) indices: Vec<usize>,
    pub(crate) blocks: Blocks,
    pub(crate) placement: Placement,
    pub(crate) bound: u64,
    pub(crate) peak: Clique,
}

pub(crate) struct Layout {
    pub(crate) blocks: Blocks,
    /// By bank.
    pub(crate) shares: Vec<Share>,
}

impl Layout {
    /// Honours what it can of `requests`, and stacks each block in its best bank, full or not.
    pub(crate) fn new(context: &Context, requests: &[Request]) -> Result<Self, PlanError> {
        let Context { problem, conflicts, .. } = context;
        let ties = Ties::new(context, requests)?;
        let blocks = Blocks::new(problem, conflicts, &ties);
        let homes = blocks.list.iter().map(|block| {
            let best = block.rules.allowed(problem.banks()).next();
            best.ok_or(PlanError::NoBank { buffer: block.members[0] })
        });
        let homes: Vec<_> = homes.collect::<Result<_, _>>()?;
        Ok(Self::with_homes(context, blocks, &homes))
    }

    /// Stacks each block in the bank that `homes` names for it.
    pub(crate) fn with_homes(context: &Context, blocks: Blocks, homes: &[BankId]) -> Self {
        let banks = context.problem.banks().iter().enumerate();
        let shares = banks.map(|(index, bank)| {
            let indices: Vec<_> = (0..homes.len()).filter(|&b| homes[b] == BankId(index)).collect();
            let blocks = blocks.subset(&indices, bank.align);
            let (peak, bound) = lower_bound(context, &blocks);
            Share { indices, placement: Placement::stacked(&blocks, bound), blocks, bound, peak }
        });
        Self { shares: shares.collect(), blocks }
    }

    /// A goal of [`Goal::AtMost`] is for all banks together.
    pub(crate) fn improve(&mut self, context: &Context, goal: Goal) {
        let mut floors: u64 = self.shares.iter().map(|share| share.placement.floor).sum();
        let mut used = 0;
        for Share { blocks, placement, .. } in &mut self.shares {
            floors -= placement.floor;
            let goal = match goal {
                Goal::AtMost(total) if floors == 0 => Goal::AtMost(total.saturating_sub(used)),
                Goal::AtMost(_) => Goal::Low,
                other => other,
            };
            placement.improve(context, blocks, goal);
            used += placement.height;
        }
    }

    pub(crate) fn prove(&mut self, context: &Context) {
        self.shares.iter_mut().for_each(|share| share.placement.prove(context, &share.blocks));
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.shares.iter().map(|share| share.placement.height).sum()
    }

    pub(crate) fn bound(&self) -> u64 {
        self.shares.iter().map(|share| share.bound).sum()
    }

    /// The first bank that holds more than it can, and by how many bytes.
    pub(crate) fn overflow(&self, context: &Context) -> Option<(BankId, u64)> {
        let banks = self.shares.iter().zip(context.problem.banks());
        let excess =
            banks.map(|(share, bank)| share.placement.height.saturating_sub(bank.capacity));
        (0..).map(BankId).zip(excess).find(|&(_, excess)| excess > 0)
    }
}
