//! State that has a name, and that several methods may therefore share.
//!
//! A `Model` copies such state from method to method, which works with any plan. But where two
//! methods keep it in the same place of an arena past the first, that arena is meant to be lent to
//! all of them, and no method may use those bytes for anything else. Our own programs promise
//! more: all that have some state keep it in one place, in whichever arena.

use std::collections::{BTreeMap, HashMap, HashSet};

use arenite_runtime::MethodMeta;
use arenite_runtime::check::{CheckError, Fault, FaultKind, Moment, Span};
use arenite_runtime::format::TensorMeta;

use super::Budget;

#[derive(Default)]
pub(super) struct Sharing {
    /// The place of each name in each arena, in the first method to have it there.
    places: BTreeMap<(usize, String), Span>,
    /// In one of our programs, the one place of each name.
    homes: HashMap<String, Span>,
    shared_arenas: HashSet<usize>,
    blank: HashSet<String>,
}

impl Sharing {
    /// Notes a method's named state, and gives a fault for any that is new and has no value, or
    /// is not at its home.
    pub(super) fn add(&mut self, method: &MethodMeta<'_>) -> Result<Vec<Fault>, CheckError> {
        let (mut faults, is_ours) = (Vec::new(), method.program().is_made_by_arenite());
        for tensor in method.tensors() {
            let tensor = tensor?;
            let (Some(name), Some(span)) = (tensor.name(), span_of(&tensor)) else { continue };
            match self.homes.get(name) {
                Some(&home) if home == span => _ = self.shared_arenas.insert(span.arena),
                Some(_) => {
                    faults.push(fault(FaultKind::SharedState, &tensor));
                    continue;
                }
                None => self.homes.extend(is_ours.then(|| (name.to_owned(), span))),
            }
            let key = (span.arena, name.to_owned());
            if self.places.get(&key) == Some(&span) && span.arena > 0 {
                self.shared_arenas.insert(span.arena);
            }
            self.places.entry(key).or_insert(span);
            if !tensor.has_data() && self.blank.insert(name.to_owned()) {
                faults.push(fault(FaultKind::NoInitialValue, &tensor));
            }
        }
        Ok(faults)
    }

    /// Those of a method's `owners` of bytes that disagree with the other methods about an arena.
    pub(super) fn faults(
        &self,
        method: &MethodMeta<'_>,
        owners: &[usize],
        budget: &mut Budget,
    ) -> Result<Vec<Fault>, CheckError> {
        let in_shared_arena = |tensor: &TensorMeta<'_>| {
            span_of(tensor).is_some_and(|span| self.shared_arenas.contains(&span.arena))
        };
        let tensors = owners.iter().filter_map(|&value| method.value(value).ok()?.tensor());
        let tensors: Vec<_> = tensors.filter(in_shared_arena).collect();
        budget.spend(tensors.len().saturating_mul(self.places.len()))?;
        let own: HashSet<_> = tensors.iter().filter_map(TensorMeta::name).collect();

        // Whether a method disturbs its own state is seen by following its paths.
        let disagrees = |tensor: &&TensorMeta<'_>| {
            let Some(span) = span_of(tensor) else { return false };
            self.places.iter().any(|((arena, name), place)| match tensor.name() {
                _ if *arena != span.arena => false,
                Some(mine) if mine == name => span != *place,
                _ => span.start < place.end && place.start < span.end && !own.contains(&name[..]),
            })
        };
        Ok(tensors.iter().filter(disagrees).map(|it| fault(FaultKind::SharedState, it)).collect())
    }
}

fn span_of(tensor: &TensorMeta<'_>) -> Option<Span> {
    let place = tensor.allocation().filter(|_| tensor.bytes() > 0)?;
    let end = place.offset.saturating_add(tensor.bytes() as u64);
    Some(Span { arena: place.arena, start: place.offset, end })
}

fn fault(kind: FaultKind, tensor: &TensorMeta<'_>) -> Fault {
    let mut fault = Fault::new(kind, Moment::Entry, Some(tensor.index()));
    fault.bytes = span_of(tensor);
    fault
}
