//! State that several methods have in common, and its layout in a bank of its own.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use crate::error::{Result, invalid};
use crate::graph::{Constant, Graph};
use crate::{Bank, Error};

/// The state of all of a program's methods, by name.
pub(crate) struct States {
    initial: BTreeMap<String, Constant>,
    is_shared: bool,
}

impl States {
    /// Also makes a buffer that one method writes state in those that only read it.
    pub(crate) fn gather(graphs: &mut [(String, Graph)]) -> Result<Self> {
        let written = graphs
            .iter()
            .flat_map(|(_, graph)| &graph.weights)
            .filter(|weight| weight.next.is_some());
        let initial: BTreeMap<_, _> =
            written.map(|weight| (weight.name.clone(), weight.initial.clone())).collect();
        let mut users = 0;
        for (method, graph) in graphs {
            let (uses, mut names) = (graph.use_counts(), HashSet::new());
            for weight in &mut graph.weights {
                let is_used = weight.next.is_some() || uses[weight.value.index()] > 0;
                let Some(shared) = initial.get(&weight.name).filter(|_| is_used) else { continue };
                if !names.insert(weight.name.as_str()) {
                    return Err(invalid!(
                        "two weights of method {method:?} are named {:?}, but state goes by its \
                         name; rename one",
                        weight.name
                    ));
                } else if shared.tensor_type() != weight.initial.tensor_type()
                    || !shared.is_same_view(&weight.initial)
                        && shared.bytes() != weight.initial.bytes()
                {
                    return Err(invalid!(
                        "the state {:?} has another type or initial value in method {method:?}; export \
                         every method from the module as it is before any call, or rename the buffer",
                        weight.name
                    ));
                }
                weight.next.get_or_insert(weight.value);
                graph.values[weight.value].constant = None;
                users += 1;
            }
        }
        Ok(Self { is_shared: users > initial.len(), initial })
    }

    pub(crate) fn are_shared(&self) -> bool {
        self.is_shared
    }

    /// Lays all the state out in a bank, widest elements first so that little is padding.
    pub(crate) fn lay_out(&self, bank: &Bank) -> Result<StateLayout> {
        let mut states: Vec<_> =
            self.initial.iter().map(|(name, initial)| (name, initial.tensor_type())).collect();
        states.sort_by_key(|(_, ty)| Reverse(ty.dtype.size()));
        let mut layout = StateLayout::default();
        for (name, ty) in &states {
            let offset =
                layout.bytes.checked_next_multiple_of(bank.align.max(ty.dtype.size() as u64));
            layout.offsets.insert(name.to_string(), offset.unwrap_or(u64::MAX));
            layout.bytes = offset.unwrap_or(u64::MAX).saturating_add(ty.bytes() as u64);
        }
        match layout.bytes.saturating_sub(bank.bytes) {
            0 => Ok(layout),
            shortfall => {
                let live = states
                    .into_iter()
                    .map(|(name, ty)| (name.clone(), ty.bytes() as u64))
                    .collect();
                Err(Error::DoesNotFit {
                    bank: bank.name.clone(),
                    shortfall,
                    peak: "between calls".to_owned(),
                    live,
                })
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct StateLayout {
    pub(crate) offsets: BTreeMap<String, u64>,
    pub(crate) bytes: u64,
}
