//! Finds the base of each static view in a foreign program.
//!
//! Stock ExecuTorch emits no instruction for a static view. It is a tensor that nothing writes,
//! with the address and the size of its base. So the base is the latest tensor in sight that was
//! defined with those bytes, and a move defines its destination.
//!
//! Stock also numbers its values in the order in which the graph makes them. Where that order
//! tells another story than the instructions do, the view is refused. So is a view with no base in
//! sight inside a scan: stock gives a view of the carry, or of a tensor from outside, bytes of its own.

use std::collections::{BTreeSet, HashMap, HashSet};

use arenite_runtime::format::{Allocation, TensorMeta};

use super::Refusal;
use super::listing::{Action, Listing, Slot};
use super::structure::{Item, RegionKind};
use crate::error::Result;

/// An address and a size.
pub(super) type Extent = (Allocation, usize);

pub(super) fn extent(tensor: &TensorMeta<'_>) -> Option<Extent> {
    Some((tensor.allocation().filter(|_| tensor.bytes() > 0)?, tensor.bytes()))
}

/// The tensors that the file marks as state, by an initial value or by a name. A view of state has
/// its name too, but comes later.
pub(super) fn marked_state(listing: &Listing<'_>) -> Vec<Slot> {
    let mut taken = HashSet::new();
    let is_state = |(slot, tensor): &(Slot, TensorMeta<'_>)| {
        let name = listing.shared_name(tensor);
        let is_marked = tensor.has_data() || name.is_some();
        is_marked
            // With `alloc_mutable_buffers=False`, stock leaves it to the caller to find it memory.
            && (tensor.allocation().is_some() || !tensor.has_data() && listing.uses(*slot).is_updated)
            && !listing.uses(*slot).is_input
            && (taken.insert((extent(tensor), name)) || tensor.has_data())
    };
    listing.tensors().filter(is_state).map(|(slot, _)| slot).collect()
}

/// The base of each view that is read.
pub(super) fn find_bases(listing: &Listing<'_>, body: &[Item]) -> Result<HashMap<Slot, Slot>> {
    if listing.is_ours() {
        return Ok(HashMap::new());
    }
    let state = marked_state(listing);
    let mut search = Search {
        listing,
        state: state.iter().copied().collect(),
        in_sight: HashMap::new(),
        defined: Vec::new(),
        overwritten_after: HashMap::new(),
        bases: HashMap::new(),
        baseless: BTreeSet::new(),
    };
    // State with no mark is among the tensors that are updated outside all conds and loops.
    let written = body.iter().flat_map(|item| match item {
        Item::Step(at) => &listing.steps[*at].writes[..],
        Item::Region(_) => &[],
    });
    let updated: BTreeSet<_> =
        written.copied().filter(|&slot| listing.uses(slot).is_updated).collect();
    updated
        .into_iter()
        .chain(state)
        .chain(listing.inputs.iter().copied())
        .for_each(|slot| search.define(slot));
    search.items(body)?;
    listing.progress.at.set(None);
    listing.outputs.iter().try_for_each(|&output| search.read(output))?;
    Ok(search.bases)
}

struct Search<'l> {
    listing: &'l Listing<'l>,
    state: HashSet<Slot>,
    /// The tensors with these bytes, in the order of their definitions.
    in_sight: HashMap<Extent, Vec<Slot>>,
    /// Each definition that is in sight, so that a block can take back its own.
    defined: Vec<Extent>,
    /// For a target of `copy_`, the last value that the graph had made by then.
    overwritten_after: HashMap<Slot, Slot>,
    bases: HashMap<Slot, Slot>,
    /// The views that were read with no base in sight.
    baseless: BTreeSet<Slot>,
}

impl Search<'_> {
    /// Gives the tensors that outlive the block: its moves' destinations, and its stacks.
    fn items(&mut self, items: &[Item]) -> Result<Vec<Slot>> {
        let mut escaping = Vec::new();
        for item in items {
            let region = match item {
                Item::Step(at) => {
                    escaping.extend(self.step(*at)?);
                    continue;
                }
                Item::Region(region) => region,
            };
            let results = match &region.kind {
                RegionKind::Cond { predicate, arms: [first, second] } => {
                    self.listing.visit(region.jump)?;
                    self.read(*predicate)?;
                    [self.block(first, None)?, self.block(second, None)?].concat()
                }
                RegionKind::While { test, predicate, body } => {
                    [self.block(test, Some(*predicate))?, self.block(body, None)?].concat()
                }
                RegionKind::Scan { count, body } => self.scan(count.counter, body)?,
            };
            results.into_iter().for_each(|result| self.define(result));
        }
        Ok(escaping)
    }

    fn scan(&mut self, counter: Slot, items: &[Item]) -> Result<Vec<Slot>> {
        let escaping = self.block(items, None)?;
        match self.baseless.range(counter..).next() {
            Some(view) => Err(Refusal::ViewOfParameter { view: view.0 }.into()),
            None => Ok(escaping),
        }
    }

    fn block(&mut self, items: &[Item], result: Option<Slot>) -> Result<Vec<Slot>> {
        let outer = self.defined.len();
        let escaping = self.items(items)?;
        result.into_iter().try_for_each(|result| self.read(result))?;
        for extent in self.defined.split_off(outer) {
            self.in_sight.get_mut(&extent).and_then(Vec::pop);
        }
        Ok(escaping)
    }

    fn step(&mut self, at: usize) -> Result<Option<Slot>> {
        let step = self.listing.visit(at)?;
        step.reads.iter().try_for_each(|&slot| self.read(slot))?;
        match step.as_call() {
            // It has its base's address, but is no base itself.
            Some(("executorch_prim::et_view.default", _)) => return Ok(None),
            Some(("aten::copy_", args @ [target, ..])) => {
                self.overwritten_after.extend(args.iter().max().map(|&last| (*target, last)));
            }
            _ => {}
        }
        step.writes.iter().for_each(|&slot| self.define(slot));
        Ok(match (&step.action, step.as_call()) {
            (Action::Move { to, .. }, _) => Some(*to),
            (_, Some(("executorch_prim::et_copy_index.tensor", [stack, ..]))) => Some(*stack),
            _ => None,
        })
    }

    fn define(&mut self, slot: Slot) {
        if let Some(extent) = self.listing.tensor(slot).as_ref().and_then(extent) {
            self.in_sight.entry(extent).or_default().push(slot);
            self.defined.push(extent);
        }
    }

    fn read(&mut self, view: Slot) -> Result<()> {
        let uses = self.listing.uses(view);
        let tensor = self.listing.tensor(view).filter(|tensor| !tensor.is_dynamic());
        let is_view = uses.writes == 0 && !uses.is_input && !self.state.contains(&view);
        let Some(place) = tensor.as_ref().and_then(extent).filter(|_| is_view) else {
            return Ok(());
        };
        let Some(candidates @ [.., base]) = self.in_sight.get(&place).map(Vec::as_slice) else {
            self.baseless.insert(view);
            return Ok(());
        };

        let (base, mut looked_at) = (*base, 0);
        let older = candidates.iter().rev().inspect(|_| looked_at += 1).find(|&&slot| slot < view);
        let first = *self.bases.entry(view).or_insert(older.copied().unwrap_or(base));
        self.listing.progress.spend(looked_at)?;
        if first != base {
            Err(Refusal::AmbiguousView { view: view.0, bases: [first.0, base.0] }.into())
        } else if self
            .overwritten_after
            .get(&base)
            .is_some_and(|&last| (base..last).contains(&view))
        {
            Err(Refusal::StaleView { view: view.0, base: base.0 }.into())
        } else {
            Ok(())
        }
    }
}
