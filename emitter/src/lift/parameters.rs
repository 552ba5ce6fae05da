//! Finds the base of a static view that a loop's body takes of one of its parameters.
//!
//! Stock ExecuTorch plans bytes for each parameter of a map's or a scan's body, but then passes a
//! carry, or a tensor from outside, where it lies. A view keeps the planned address, which nothing
//! ever writes. So stock gets a wrong answer, and the program names no base.
//!
//! The address is a clue. Stock places the largest tensors first, and among equals the parameters
//! last, each in the lowest bytes that are free until its last use. If lower bytes are free for as
//! long as the view is read, its base must have a later use. That tells which it is, provided that
//! no other parameter is large enough to have taken those bytes.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Refusal;
use super::listing::{Listing, Slot, Step};
use super::structure::Item;
use super::views::{Extent, extent};
use crate::error::Result;

/// The body of a map or a scan.
#[derive(Clone, Copy)]
pub(super) struct Body<'l> {
    /// Values with lower numbers come from outside.
    pub(super) counter: Slot,
    pub(super) items: &'l [Item],
}

/// The one base of these views, which the body reads and nothing writes.
pub(super) fn find_base(listing: &Listing<'_>, body: Body<'_>, views: &[Slot]) -> Result<Slot> {
    let (view, mut first_read) = (views[0], None);
    for at in span(body.items).rev() {
        first_read = listing.visit(at)?.reads.contains(&view).then_some(at).or(first_read);
    }
    listing.progress.at.set(first_read);
    Ok(Clues { listing, body }.base(views).ok_or(Refusal::ViewOfParameter { view: view.0 })?)
}

struct Clues<'l> {
    listing: &'l Listing<'l>,
    body: Body<'l>,
}

impl Clues<'_> {
    fn base(&self, views: &[Slot]) -> Option<Slot> {
        let view = self.listing.tensor(*views.first()?)?;
        let place @ (_, bytes) = extent(&view)?;
        let mut last_reads = self.last_reads();
        let view_read = views.iter().filter_map(|view| last_reads.get(view)).copied().max()?;
        last_reads.retain(|&slot, _| slot < self.body.counter && self.bytes(slot) >= bytes);
        let (base, base_read) = last_reads.pop_first().filter(|_| last_reads.is_empty())?;

        let fits = self.listing.tensor(base).is_some_and(|base| base.dtype() == view.dtype())
            && self.bytes(base) == bytes
            && views.iter().all(|&view| self.extent(view) == Some(place));
        let is_kept = self.written(base_read).all(|other| !overlap(other, place));
        let is_alone = self.carries().all(|carry| carry == base || self.bytes(carry) < bytes);
        let outlives_view = base_read > view_read && self.has_room_below(place, view_read);
        (fits && is_kept && is_alone && outlives_view).then_some(base)
    }

    /// For each value that the body reads, the position after its last read.
    fn last_reads(&self) -> BTreeMap<Slot, usize> {
        let takes_row = |step: &Step| {
            matches!(step.as_call(), Some(("aten::select_copy.int_out", [_, _, index, _]))
                if *index == self.body.counter)
        };
        let (mut reads, mut end) = (BTreeMap::new(), span(self.body.items).end);
        for item in self.body.items.iter().rev() {
            let steps = &self.listing.steps[item.start()..item.end()];
            // To stock, an inner loop and the steps that prepare it are one.
            if !matches!(steps, [step] if prepares_loop(step)) {
                end = item.end();
            }
            for &slot in steps.iter().filter(|step| !takes_row(step)).flat_map(|step| &step.reads) {
                reads.entry(slot).or_insert(end);
            }
        }
        reads
    }

    fn carries(&self) -> impl Iterator<Item = Slot> {
        let targets = self.own_steps().filter_map(|step| match step.as_call()? {
            ("aten::copy_", [target, ..]) => Some(*target),
            _ => None,
        });
        targets.filter(|&target| target < self.body.counter)
    }

    /// Whether a tensor like `view` could lie lower, if it were needed only before this position.
    fn has_room_below(&self, (view, bytes): Extent, until: usize) -> bool {
        // Smaller tensors are placed afterwards, and inner regions have bytes of their own.
        let own = self.own_steps().flat_map(|step| &step.writes).filter_map(|&it| self.extent(it));
        let all = self.written(span(self.body.items).end).map(|it| (it, Usage::Free));
        let busy = self.written(until).map(|it| (it, Usage::Busy));
        let mut tensors: Vec<_> = (all.chain(busy).chain(own.map(|it| (it, Usage::Own))))
            .filter(|((at, size), _)| at.arena == view.arena && *size >= bytes)
            .map(|((at, size), usage)| (at.offset, at.offset.saturating_add(size as u64), usage))
            .collect();
        tensors.sort_unstable();

        // Tensors that overlap make one of stock's buckets, which it shares out as a whole.
        let mut buckets: Vec<(u64, Usage)> = Vec::new();
        for (start, end, usage) in tensors {
            match buckets.last_mut() {
                Some(last) if start < last.0 => *last = (last.0.max(end), last.1.max(usage)),
                _ => buckets.push((end, usage)),
            }
        }
        buckets.into_iter().any(|(end, usage)| usage == Usage::Own && end <= view.offset)
    }

    /// The places of what the body writes before this position.
    fn written(&self, until: usize) -> impl Iterator<Item = Extent> {
        let steps = &self.listing.steps[span(self.body.items).start..until];
        steps.iter().flat_map(|step| &step.writes).filter_map(|&slot| self.extent(slot))
    }

    /// Those outside any inner region.
    fn own_steps(&self) -> impl Iterator<Item = &Step> {
        self.body.items.iter().filter_map(|item| match item {
            Item::Step(at) => Some(&self.listing.steps[*at]),
            Item::Region(_) => None,
        })
    }

    fn extent(&self, slot: Slot) -> Option<Extent> {
        extent(&self.listing.tensor(slot)?)
    }

    fn bytes(&self, slot: Slot) -> usize {
        self.listing.tensor(slot).map_or(0, |tensor| tensor.bytes())
    }
}

/// What is known of some bytes. Each overrides those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Usage {
    Free,
    /// They are the body's, and not an inner region's.
    Own,
    Busy,
}

fn span(items: &[Item]) -> Range<usize> {
    items.first().map_or(0, Item::start)..items.last().map_or(0, Item::end)
}

fn prepares_loop(step: &Step) -> bool {
    matches!(step.as_call(), Some(("aten::sym_size.int" | "aten::copy_", _)))
}

fn overlap((a, a_bytes): Extent, (b, b_bytes): Extent) -> bool {
    a.arena == b.arena
        && a.offset < b.offset.saturating_add(b_bytes as u64)
        && b.offset < a.offset.saturating_add(a_bytes as u64)
}
