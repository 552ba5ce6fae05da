//! Chooses the wishes that give the smallest arena.
//!
//! Wishes can exclude each other, so one that was refused at the peak gets a turn at going first.
//!
//! A wish never adds live bytes, but it makes blocks larger and more awkward. So if the arena then
//! misses its bound, we drop every wish that the bound does not depend on, place the loose pieces,
//! and take back each wish that still fits.

use std::collections::BTreeSet;

use crate::budget::Budget;
use crate::context::Context;
use crate::layout::Layout;
use crate::place::Goal;
use crate::ties::Request;
use crate::{BufferId, PlanError};

/// What it costs to build a layout and place it greedily, in steps of search.
const STEPS_PER_NODE: u64 = 100;
const STEPS_PER_CLASH: u64 = 8;

/// Comparing layouts is pointless with a budget for fewer than this.
const MIN_LAYOUTS: u64 = 32;

/// The smallest layout found, among those that honour some of `requests`.
pub(crate) fn best_layout(context: &Context, requests: &[Request]) -> Result<Layout, PlanError> {
    let mut best = Layout::new(context, requests)?;
    let has_choice = requests.iter().any(|request| !request.wish.required);
    if !has_choice || !context.options.reuse || context.budget.left() < MIN_LAYOUTS * cost(context)
    {
        best.improve(context, Goal::Lowest);
        return Ok(best);
    }

    let mut requests = requests.to_vec();
    context.with_fraction(4, |context| promote_at_peak(context, &mut requests, &mut best));
    context.with_fraction(2, |context| settle(context, &mut best));
    if best.bytes() > best.bound() {
        let looser = context.with_fraction(2, |context| loosen(context, &requests, &best));
        if let Some((looser, kept)) = looser {
            best = take_back(context, &requests, looser, kept);
        }
    }
    Ok(best)
}

/// Searches for long only if a quick search leaves a gap that no proof closes.
fn settle(context: &Context, layout: &mut Layout) {
    context.with_fraction(4, |context| layout.improve(context, Goal::Low));
    context.with_fraction(4, |context| layout.prove(context));
    layout.improve(context, Goal::Lowest);
}

/// Moves refused requests to the front of the optional ones, where that lowers the bound.
fn promote_at_peak(context: &Context, requests: &mut Vec<Request>, best: &mut Layout) {
    let front = requests.partition_point(|request| request.wish.required);
    let mut untried = rivals_at_peak(requests, best);
    while let Some(index) = untried.pop().filter(|_| !context.budget.is_spent()) {
        let mut order = requests.clone();
        order[front..=index].rotate_right(1);
        if let Some(layout) = layout(context, &order).filter(|l| l.bound() < best.bound()) {
            (*requests, *best) = (order, layout);
            untried = rivals_at_peak(requests, best);
        }
    }
}

/// The requests that would join blocks which are both live at a peak.
fn rivals_at_peak(requests: &[Request], layout: &Layout) -> Vec<usize> {
    let block = |buffer: &BufferId| layout.blocks.block_of(*buffer);
    let peaks = layout.shares.iter().flat_map(|share| &share.peak.buffers);
    let at_peak: BTreeSet<_> = peaks.filter_map(block).collect();
    let is_rival = |request: &Request| {
        let named: BTreeSet<_> = request.wish.named_buffers().iter().filter_map(block).collect();
        !request.wish.required && named.intersection(&at_peak).count() > 1
    };
    (0..requests.len()).filter(|&index| is_rival(&requests[index])).collect()
}

/// A layout that is smaller than `tight`, and which requests it keeps.
fn loosen(context: &Context, requests: &[Request], tight: &Layout) -> Option<(Layout, Vec<bool>)> {
    let mut best = None;
    let (mut limit, mut bytes) = (tight.bound(), tight.bytes());
    // Sifting ends by itself, and a half-done one is worth little, so a small problem gets as many steps.
    let sifting = &Budget::new(context.options.search_steps / 8);
    while bytes > tight.bound() && !context.budget.is_spent() {
        let kept = needed_for(&Context { budget: sifting, ..*context }, requests, limit);
        let mut layout = layout_of_kept(context, requests, &kept)?;
        context.with_fraction(2, |context| settle(context, &mut layout));
        if layout.bytes() < bytes {
            bytes = layout.bytes();
            best = Some((layout, kept));
        } else if limit == bytes - 1 {
            break;
        }
        // The bound is out of reach, so give up more wishes for more freedom.
        limit = bytes.saturating_sub(1);
    }
    best
}

/// Few requests, but enough to keep the bound within `limit`.
fn needed_for(context: &Context, requests: &[Request], limit: u64) -> Vec<bool> {
    let optional = (0..requests.len()).rev().filter(|&index| !requests[index].wish.required);
    let mut kept = vec![true; requests.len()];
    flip_most(context, &mut kept, optional.collect(), |kept| {
        layout_of_kept(context, requests, kept).is_some_and(|layout| layout.bound() <= limit)
    });
    kept
}

fn take_back(
    context: &Context,
    requests: &[Request],
    mut best: Layout,
    mut kept: Vec<bool>,
) -> Layout {
    let dropped = (0..kept.len()).filter(|&index| !kept[index]).collect();
    flip_most(context, &mut kept, dropped, |kept| {
        let Some(mut layout) = layout_of_kept(context, requests, kept) else { return false };
        layout.improve(context, Goal::AtMost(best.bytes()));
        let fits = layout.bytes() <= best.bytes();
        if fits {
            best = layout;
        }
        fits
    });
    best
}

/// Flips as many flags at `indices` as `accept` allows: all at once, or else half by half.
fn flip_most(
    context: &Context,
    flags: &mut [bool],
    indices: Vec<usize>,
    mut accept: impl FnMut(&[bool]) -> bool,
) {
    let mut batches = vec![&indices[..]];
    while let Some(batch) = batches.pop().filter(|_| !context.budget.is_spent()) {
        batch.iter().for_each(|&index| flags[index] ^= true);
        if !accept(flags) {
            batch.iter().for_each(|&index| flags[index] ^= true);
            if batch.len() > 1 {
                let (first, second) = batch.split_at(batch.len() / 2);
                batches.extend([second, first]);
            }
        }
    }
}

fn layout_of_kept(context: &Context, requests: &[Request], kept: &[bool]) -> Option<Layout> {
    let chosen = requests.iter().zip(kept).filter_map(|(&request, kept)| kept.then_some(request));
    layout(context, &chosen.collect::<Vec<_>>())
}

/// There is none if a required wish depends on one that is now dropped or refused.
fn layout(context: &Context, requests: &[Request]) -> Option<Layout> {
    context.budget.spend(cost(context));
    Layout::new(context, requests).ok()
}

fn cost(context: &Context) -> u64 {
    STEPS_PER_NODE * context.problem.flow.nodes.len() as u64
        + STEPS_PER_CLASH * context.conflicts.clash_count as u64
}
