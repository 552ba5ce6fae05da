//! What every attempt at one problem has in common.

use crate::budget::Budget;
use crate::conflicts::Conflicts;
use crate::{Options, Problem};

/// From this many nodes on, a problem gets all of [`Options::search_steps`].
const LARGE: u64 = 2000;

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) problem: &'a Problem,
    pub(crate) options: &'a Options,
    pub(crate) conflicts: &'a Conflicts,
    pub(crate) budget: &'a Budget,
    /// The most bytes that optional wishes may tie into one block.
    pub(crate) reach: u64,
}

impl Context<'_> {
    /// The steps that one search may take. They grow with the problem, as the rest of the work does.
    pub(crate) fn allowance(&self) -> u64 {
        let nodes = (self.problem.flow.nodes.len() as u64).clamp(LARGE / 10, LARGE);
        (u128::from(self.options.search_steps) * u128::from(nodes) / u128::from(LARGE)) as u64
    }

    /// Runs `work` on a small budget of its own, however much has been spent.
    pub(crate) fn with_spare_budget<T>(&self, work: impl FnOnce(&Context) -> T) -> T {
        work(&Context { budget: &Budget::new(self.allowance() / 4), ..*self })
    }

    /// Runs `work` on one part in `parts` of the budget that is left.
    pub(crate) fn with_fraction<T>(&self, parts: u64, work: impl FnOnce(&Context) -> T) -> T {
        let steps = self.budget.left() / parts;
        self.budget.with_share(steps, |budget| work(&Context { budget, ..*self }))
    }
}
