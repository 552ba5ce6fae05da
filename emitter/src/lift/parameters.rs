//! Finds the carry that a static view in a scan's body is a view of.
//!
//! Stock ExecuTorch plans bytes for each parameter of a loop's body, but then passes a carry, or a
//! tensor from outside, where it lies. A view keeps the planned address, which nothing ever writes.
//! So stock gets a wrong answer, and the program names no base.
//!
//! The address is a clue. Stock puts each tensor in the lowest bucket that is free until its last
//! use. It takes the largest first and, among equals, the tensors from outside before the rows. So
//! a tensor from outside that only the view reads would have taken a row's bucket, if that is free
//! for as long as the view is read. A view that lies above such a bucket has a base with a later
//! use, and the instructions show which tensors have one.
//!
//! They do not show an operand that an inner cond or loop ignores, so the user gets a warning.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Refusal;
use super::listing::{Listing, Slot, Step};
use super::structure::Item;
use super::views::{Extent, extent};
use crate::error::Result;

/// The body of a map or a scan.
pub(super) struct Body<'l> {
    pub(super) listing: &'l Listing<'l>,
    /// Values with lower numbers come from outside.
    pub(super) counter: Slot,
    pub(super) items: &'l [Item],
}

impl Body<'_> {
    /// The one base of `view` and of `others`, which the body reads and nothing writes.
    pub(super) fn viewed_carry(&self, view: Slot, others: &[Slot]) -> Result<Slot> {
        self.listing.progress.spend(self.listing.meta.values().len())?;
        // Visiting pays for the rest of the search, and finds the instruction to blame.
        let mut first_read = None;
        for at in self.span().rev() {
            first_read = self.listing.visit(at)?.reads.contains(&view).then_some(at).or(first_read);
        }
        self.listing.progress.at.set(first_read);
        Ok(self.infer(view, others).ok_or(Refusal::ViewOfParameter { view: view.0 })?)
    }

    fn infer(&self, view: Slot, others: &[Slot]) -> Option<Slot> {
        let (place, reads) = (self.extent(view)?, self.last_reads());
        let view_read = *others.iter().chain([&view]).filter_map(|it| reads.get(it)).max()?;
        let kind = |slot| self.listing.tensor(slot).map(|it| (it.dtype(), it.bytes()));
        let mut later = (reads.range(..self.counter))
            .filter(|&(&slot, &read)| read > view_read && kind(slot) == kind(view));
        let (Some((&base, &base_read)), None) = (later.next(), later.next()) else { return None };

        let fits = others.iter().all(|&other| self.extent(other) == Some(place))
            && self.steps().iter().any(|step| step.writes.contains(&base))
            && self.written(base_read).all(|(_, other)| !overlap(other, place))
            && self.lies_above_a_free_row(place, view_read);
        fits.then_some(base)
    }

    /// For each value that the body reads, the position after its last read.
    fn last_reads(&self) -> BTreeMap<Slot, usize> {
        let (mut reads, mut end) = (BTreeMap::new(), self.span().end);
        for item in self.items.iter().rev() {
            let steps = &self.listing.steps[item.start()..item.end()];
            // To stock, an inner loop and the steps that prepare it are one.
            if !matches!(steps, [step] if prepares_loop(step)) {
                end = item.end();
            }
            for &slot in steps.iter().flat_map(|step| &step.reads) {
                reads.entry(slot).or_insert(end);
            }
        }
        reads
    }

    /// Whether the first row starts a bucket below `view`, and is alone there until this position.
    fn lies_above_a_free_row(&self, view: Extent, until: usize) -> bool {
        let row = self.steps().iter().find_map(|step| match step.as_call()? {
            ("aten::select_copy.int_out", &[_, _, index, row]) if index == self.counter => {
                Some((row, self.extent(row)?))
            }
            _ => None,
        });
        let Some((row, place @ (start, bytes))) = row else { return false };
        // A bucket has the size of the largest tensor in it.
        let tenants = self.written(self.span().end).filter(|&(_, other)| overlap(other, place));
        let bucket =
            tenants.map(|(_, other)| other).max_by_key(|&(_, bytes)| bytes).unwrap_or(place);
        // Smaller tensors come later, and so keep no parameter out.
        let unit = self.largest_alignment();
        let mut rivals = self.written(until).filter(|&(slot, (_, bytes))| {
            slot != row && bytes.div_ceil(unit) >= view.1.div_ceil(unit)
        });
        bytes <= view.1
            && bucket.0 == start
            && start.arena == view.0.arena
            && end(bucket) <= view.0.offset
            && !rivals.any(|(_, other)| overlap(other, bucket))
    }

    /// Stock rounds sizes up to its alignment, of which every offset is a multiple.
    fn largest_alignment(&self) -> usize {
        let places = self.listing.tensors().filter_map(|(_, tensor)| tensor.allocation());
        1 << places.map(|at| at.offset.trailing_zeros()).fold(30, u32::min)
    }

    /// What the body writes before this position.
    fn written(&self, until: usize) -> impl Iterator<Item = (Slot, Extent)> {
        let steps = &self.listing.steps[self.span().start..until];
        let slots = steps.iter().flat_map(|step| &step.writes);
        slots.filter_map(|&slot| Some((slot, self.extent(slot)?)))
    }

    fn span(&self) -> Range<usize> {
        self.items.first().map_or(0, Item::start)..self.items.last().map_or(0, Item::end)
    }

    fn steps(&self) -> &[Step] {
        &self.listing.steps[self.span()]
    }

    fn extent(&self, slot: Slot) -> Option<Extent> {
        extent(&self.listing.tensor(slot)?)
    }
}

fn prepares_loop(step: &Step) -> bool {
    matches!(step.as_call(), Some(("aten::sym_size.int" | "aten::copy_", _)))
}

fn end((at, bytes): Extent) -> u64 {
    at.offset.saturating_add(bytes as u64)
}

fn overlap(a: Extent, b: Extent) -> bool {
    a.0.arena == b.0.arena && a.0.offset < end(b) && b.0.offset < end(a)
}
