//! Asks the planner where each tensor goes, and which steps that makes needless.

mod pose;

use std::cmp::Reverse;
use std::collections::HashMap;

use arenite_planner::{self as planner, BankId, BufferId, Plan, PlanError, Problem, StepId};
use arenite_runtime::format::Allocation;
pub(crate) use pose::check_size;

use crate::error::Result;
use crate::graph::ValueId;
use crate::lower::{Lowered, Step};
use crate::state::StateLayout;
use crate::{ArenaNotes, Bank, Error, Options};

/// The memory that all of a program's methods are planned into.
pub(crate) struct Memory {
    pub(crate) banks: Vec<Bank>,
    /// Where each state lies, if the state has a bank of its own.
    pub(crate) state: Option<StateLayout>,
}

/// Where a method's tensors are, and which of its steps are left.
pub(crate) struct Placement {
    plan: Plan,
    allocations: HashMap<ValueId, Allocation>,
    /// The size of each arena, and what is known about it.
    pub(crate) arenas: Vec<(u64, ArenaNotes)>,
}

impl Placement {
    pub(crate) fn allocation(&self, value: ValueId) -> Option<Allocation> {
        self.allocations.get(&value).copied()
    }

    pub(crate) fn is_erased(&self, step: &Step) -> bool {
        self.plan.is_erased(StepId::new(step.id))
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.arenas.iter().map(|(bytes, _)| *bytes).fold(0, u64::saturating_add)
    }
}

pub(crate) fn place(method: &Lowered, memory: &Memory, options: &Options) -> Result<Placement> {
    let (problem, buffers) = pose::pose(method, options.target)?;
    let mut placing = Placing { method, memory, problem, buffers, banks: Vec::new() };
    placing.declare_banks();
    loop {
        let plan = planner::plan(&placing.problem, &options.planning)
            .map_err(|error| placing.explain(error))?;
        match placing.allocations(&plan) {
            Ok(allocations) => {
                return Ok(Placement { arenas: placing.arenas(&plan), allocations, plan });
            }
            // Barring them costs a copy, and each round bars at least one.
            Err(strays) => {
                strays.into_iter().for_each(|(buffer, bank)| placing.problem.bar(buffer, bank))
            }
        }
    }
}

struct Placing<'m> {
    method: &'m Lowered,
    memory: &'m Memory,
    problem: Problem,
    /// In the order of the values, so that nothing depends on a hash.
    buffers: Vec<(ValueId, BufferId)>,
    banks: Vec<BankId>,
}

impl Placing<'_> {
    fn declare_banks(&mut self) {
        for bank in &self.memory.banks {
            // The state's layout, which is already known to fit, replaces the planner's.
            let own = if bank.state {
                planner::Bank::new(u64::MAX, 1).reserved()
            } else {
                planner::Bank::new(bank.bytes, bank.align)
            };
            let id = self.problem.bank(own);
            let states = self.method.states.iter().filter(|_| bank.state).map(|state| state.value);
            for buffer in self.buffers_of(states.chain(self.method.tensors_named(&bank.pin))) {
                self.problem.pin(buffer, id);
            }
            for buffer in self.buffers_of(self.method.tensors_named(&bank.bar)) {
                self.problem.bar(buffer, id);
            }
            self.banks.push(id);
        }
    }

    fn buffers_of(&self, values: impl IntoIterator<Item = ValueId>) -> Vec<BufferId> {
        let position = |value| self.buffers.binary_search_by_key(&value, |(value, _)| *value).ok();
        values.into_iter().filter_map(|value| Some(self.buffers[position(value)?].1)).collect()
    }

    fn bytes(&self, value: ValueId) -> u64 {
        self.method.values.tensor(value).map_or(0, |ty| ty.bytes() as u64)
    }

    /// Each state moves to its place in the layout, with the tensors inside it. A tensor that is
    /// tied to one but reaches outside it cannot follow, and is given back.
    fn allocations(
        &self,
        plan: &Plan,
    ) -> std::result::Result<HashMap<ValueId, Allocation>, Vec<(BufferId, BankId)>> {
        let mut moves = Vec::new();
        if let Some(layout) = &self.memory.state {
            for state in &self.method.states {
                let start = self
                    .buffers_of([state.value])
                    .first()
                    .and_then(|&buffer| plan.offset(buffer))
                    .unwrap_or(0);
                moves.push((start..=start + self.bytes(state.value), layout.offsets[&state.name]));
            }
        }
        let (mut allocations, mut strays) = (HashMap::new(), Vec::new());
        for &(value, buffer) in &self.buffers {
            let Some((bank, mut offset)) = plan.bank(buffer).zip(plan.offset(buffer)) else {
                continue;
            };
            if self.memory.banks[bank.index()].state {
                let end = offset + self.bytes(value);
                match moves
                    .iter()
                    .find(|(state, _)| state.contains(&offset) && state.contains(&end))
                {
                    Some((state, target)) => offset = offset - state.start() + target,
                    None => strays.push((buffer, bank)),
                }
            }
            allocations.insert(value, Allocation { arena: bank.index(), offset });
        }
        if strays.is_empty() { Ok(allocations) } else { Err(strays) }
    }

    fn arenas(&self, plan: &Plan) -> Vec<(u64, ArenaNotes)> {
        let arena = |(planned, bank): (&planner::Arena, &Bank)| {
            let (bytes, lower_bound, optimal) = match &self.memory.state {
                Some(layout) if bank.state => (layout.bytes, layout.bytes, true),
                _ => (planned.bytes, planned.lower_bound, planned.is_optimal()),
            };
            (bytes, ArenaNotes { bank: bank.name.clone(), align: bank.align, lower_bound, optimal })
        };
        plan.arenas().iter().zip(&self.memory.banks).map(arena).collect()
    }

    /// Puts the planner's error in the user's terms.
    fn explain(&self, error: PlanError) -> Error {
        let values: HashMap<_, _> =
            self.buffers.iter().map(|&(value, buffer)| (buffer, value)).collect();
        let name = |buffer| self.method.values[values[buffer]].name.to_string();
        match &error {
            PlanError::DoesNotFit { bank, shortfall, step, live, .. } => {
                let node = step.and_then(|step| Step::find(&self.method.steps, step.index()));
                let peak = node.map_or("with the inputs or the outputs".to_owned(), |step| {
                    format!("at node {:?}", step.origin.node)
                });
                let mut live: Vec<_> =
                    live.iter().map(|buffer| (name(buffer), self.bytes(values[buffer]))).collect();
                live.sort_by_key(|(_, bytes)| Reverse(*bytes));
                Error::DoesNotFit {
                    bank: self.memory.banks[bank.index()].name.clone(),
                    shortfall: *shortfall,
                    peak,
                    live,
                }
            }
            PlanError::NoBank { buffer } => Error::Invalid(format!(
                "no bank may hold {:?}; lift one of its pins or bars",
                name(buffer)
            )),
            _ => Error::Invalid(error.to_string()),
        }
    }
}
