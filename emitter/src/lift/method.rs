//! Lifts a whole method: its inputs and its state, its body, and its outputs.

use std::collections::HashMap;

use super::listing::Slot;
use super::memory::{Changer, Content};
use super::values::{Demands, Lifter, Source};
use super::views::{extent, marked_state};
use super::{Refusal, constants};
use crate::Warning;
use crate::error::{Result, invalid};
use crate::graph::{Builder, Graph, MAX_NESTING, ValueId};

/// A demand that is met can raise another of the next region out, so the runs grow with the depth.
const MAX_RUNS: usize = 2 * MAX_NESTING;
/// The work that it takes to start a graph.
pub(super) const COST_OF_A_RUN: usize = 1024;
/// Zeros take no room in the old file, but do in the new.
const MAX_ZERO_BYTES: usize = 1 << 31;

pub(super) fn lift(source: &Source<'_>, warnings: &mut Vec<Warning>) -> Result<Graph> {
    let mut demands = Demands::new();
    for _ in 0..MAX_RUNS {
        source.listing.progress.spend(COST_OF_A_RUN + source.listing.meta.values().len())?;
        let (mut lifter, known) = (Lifter::new(source, &demands), demands.len());
        let graph = lifter.method();
        demands.append(&mut lifter.unmet);
        if demands.len() == known {
            lifter.warn(warnings);
            return graph;
        }
    }
    Err(Refusal::TooLarge("128 conds and loops that each pass on what the last has left").into())
}

impl Lifter<'_> {
    fn method(&mut self) -> Result<Graph> {
        let mut builder = Builder::with_operators(self.source.operators);
        let b = &mut builder;
        self.listing.progress.at.set(None);
        let state = self.start_state(b)?;
        let inputs = self.inputs(b)?;
        self.items(b, &self.source.body)?;

        self.listing.progress.at.set(None);
        self.outputs(b, &inputs)?;
        for (slot, initial) in state {
            let next = self.read_tensor(b, slot)?;
            b.assign(initial, next)?;
        }
        // A demand that has been met before cannot be met by another run.
        if let Some((_, variable)) = self.unmet.first() {
            return Err(Refusal::Undefined { value: variable.slot.0 }.into());
        }
        let mut graph = builder.finish()?;
        let trees = self.listing.meta.trees()?;
        graph.trees = trees.map(|(inputs, outputs)| (inputs.to_owned(), outputs.to_owned()));
        graph.parameters.clone_from(&self.listing.notes.parameters);
        graph.quantized.clone_from(&self.listing.notes.quantized);
        graph.float_layers.clone_from(&self.listing.notes.float_layers);
        Ok(graph)
    }

    /// What the file marks as state, and what is read before it is first updated.
    fn state(&self) -> Vec<Slot> {
        let carried =
            self.demanded_of(Changer::EarlierCall).into_iter().map(|variable| variable.slot);
        marked_state(self.listing).into_iter().chain(carried).collect()
    }

    fn start_state(&mut self, b: &mut Builder) -> Result<Vec<(Slot, ValueId)>> {
        let listing = self.listing;
        for (slot, tensor) in listing.tensors().filter(|_| !listing.is_ours()) {
            if listing.uses(slot).is_updated && tensor.allocation().is_some() {
                self.mark(slot, &Content::Changed(Changer::EarlierCall))?;
            }
        }
        let state = self.state();
        self.check_state(&state)?;
        let start = |slot| {
            let tensor = self.tensor(slot)?;
            let initial = constants::content(self.source.files, listing, &tensor)?;
            let value = b.weight(&self.state_name(slot), initial);
            self.write(slot, value).map(|()| (slot, value))
        };
        state.into_iter().map(start).collect()
    }

    /// Methods share state by name, so state without one gets a name that no other method has.
    fn state_name(&self, slot: Slot) -> String {
        let name = self.listing.tensor(slot).and_then(|tensor| self.listing.shared_name(&tensor));
        name.unwrap_or_else(|| format!("{}.%{}", self.listing.meta.name(), slot.0))
    }

    fn check_state(&self, state: &[Slot]) -> Result<()> {
        let (mut owners, mut zeros) = (HashMap::new(), 0_usize);
        for &slot in state {
            let tensor = self.tensor(slot)?;
            if tensor.is_dynamic() {
                return Err(invalid!("the state %{} has no fixed shape", slot.0));
            }
            // Its size may be damaged, and the file need not hold its bytes.
            if extent(&tensor).is_some_and(|(at, bytes)| {
                let arena = self.listing.meta.arenas().nth(at.arena).unwrap_or(0);
                at.offset.saturating_add(bytes as u64) > arena
            }) {
                return Err(invalid!("the state %{} lies outside its arena", slot.0));
            }
            // Each is looked up among all the others, and its name is copied.
            self.listing.progress.spend((state.len() + self.state_name(slot).len()) / 64)?;
            zeros = zeros.saturating_add(if tensor.has_data() { 0 } else { tensor.bytes() });
            if let Some(other) = extent(&tensor).and_then(|extent| owners.insert(extent, slot)) {
                return Err(Refusal::SharesState { value: slot.0, state: other.0 }.into());
            }
        }
        if zeros > MAX_ZERO_BYTES {
            return Err(Refusal::TooLarge("2 GiB of state without an initial value").into());
        }
        // We make new state in its own bytes on purpose.
        for (slot, tensor) in self.listing.tensors().filter(|_| !self.listing.is_ours()) {
            let uses = self.listing.uses(slot);
            let owner = extent(&tensor).and_then(|extent| owners.get(&extent));
            if let Some(state) = owner.filter(|&&state| state != slot)
                && (uses.is_input || uses.writes > 0 && !uses.is_alias)
            {
                return Err(Refusal::SharesState { value: slot.0, state: state.0 }.into());
            }
        }
        Ok(())
    }

    /// Gives those that are tensors.
    fn inputs(&mut self, b: &mut Builder) -> Result<Vec<(Slot, ValueId)>> {
        let (listing, mut tensors) = (self.listing, Vec::new());
        for (position, &slot) in listing.inputs.iter().enumerate() {
            let name = listing.notes.inputs.get(position).map_or("", String::as_str);
            if listing.tensor(slot).is_some() {
                let value = b.input(name, self.tensor_type(self.variable(slot))?);
                self.define(b, slot, value)?;
                tensors.push((slot, value));
            } else {
                let fixed = self.read(b, slot)?;
                b.fixed_input(name, fixed);
            }
        }
        Ok(tensors)
    }

    /// Mutated inputs come first among the outputs, in their own order.
    fn outputs(&mut self, b: &mut Builder, inputs: &[(Slot, ValueId)]) -> Result<()> {
        let (listing, mut may_be_mutated) = (self.listing, inputs.iter());
        for (position, &slot) in listing.outputs.iter().enumerate() {
            let output = self.read(b, slot)?;
            match (may_be_mutated.find(|(input, _)| *input == slot), output.value()) {
                (Some(&(_, input)), Some(last)) if last != input => b.assign(input, last)?,
                _ => {
                    may_be_mutated = [].iter();
                    b.output_arg(
                        listing.notes.outputs.get(position).map_or("", String::as_str),
                        output,
                    );
                }
            }
        }
        Ok(())
    }

    fn warn(&self, warnings: &mut Vec<Warning>) {
        let listing = self.listing;
        let lacks_value =
            |&slot: &Slot| listing.tensor(slot).is_some_and(|it| !it.has_data() && it.bytes() > 0);
        let zeroed = self.state().into_iter().filter(lacks_value);
        let mut found: Vec<_> =
            zeroed.map(|slot| Warning::NoInitialValue(self.state_name(slot))).collect();

        let mut ends = listing.inputs.iter().chain(&listing.outputs);
        if ends.any(|&end| listing.tensor(end).is_some_and(|tensor| !tensor.is_row_major())) {
            found.push(Warning::NowRowMajor(listing.meta.name().to_owned()));
        }
        found.retain(|warning| !warnings.contains(warning));
        warnings.append(&mut found);
    }
}
