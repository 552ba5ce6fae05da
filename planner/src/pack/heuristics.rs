//! Quick passes over the whole problem. They promise a valid packing, and nothing of its height.

use std::cmp::{Reverse, min_by_key};
use std::collections::BinaryHeap;

use super::buffer::Buffer;
use super::first_fit::first_fit;
use super::skyline::skyline;
use super::timeline::Timeline;

/// What passes cost, in steps of the budget.
const SKYLINE_STEPS_PER_ITEM: u64 = 500;
const FIRST_FIT_STEPS_PER_ITEM: u64 = 200;
const FIRST_FIT_STEPS_PER_CONFLICT: u64 = 8;

/// First fit is left out where it would cost more than this, unless the skyline cannot stand in.
const CHEAP_FIRST_FIT_STEPS: u64 = 80_000_000;
/// Even then it is left out where it would cost more than so many skylines.
const MAX_SKYLINES_PER_FIRST_FIT: u64 = 8;
const MAX_EXTRA_SKYLINES: u64 = 8;
/// The conflicts per item from which the search is slow, and from which it is of no use.
const CROWDED: u64 = 60;
const DENSE: u64 = 200;

/// Runs passes until one reaches `goal`, and returns the best packing. All but the first few are
/// paid for out of `budget`.
pub(super) fn run(
    buffers: &[Buffer],
    timeline: &Timeline,
    goal: u64,
    budget: &mut u64,
) -> Vec<u64> {
    let items = &timeline.items;
    let (count, conflicts) = (items.len() as u64, timeline.conflicts());
    let skyline_steps = 1 + SKYLINE_STEPS_PER_ITEM * count;
    let fit_steps = FIRST_FIT_STEPS_PER_ITEM * count + FIRST_FIT_STEPS_PER_CONFLICT * conflicts;
    let is_plain = |buffer: &Buffer| buffer.gaps.is_empty() && buffer.pin.or(buffer.hint).is_none();
    let uses_first_fit = fit_steps <= CHEAP_FIRST_FIT_STEPS
        || (fit_steps <= MAX_SKYLINES_PER_FIRST_FIT * skyline_steps
            && !buffers.iter().all(is_plain));

    let round_steps = skyline_steps + if uses_first_fit { fit_steps } else { 0 };
    // The more items are live at once, the less the search can do with the rest of the budget.
    let share = match conflicts / count.max(1) {
        ..CROWDED => *budget / 16,
        CROWDED..DENSE => *budget / 3 * 2,
        DENSE.. => *budget,
    };
    let hint = |item: usize| buffers[items[item].buffer].hint;
    let largest = |item: usize| Reverse((items[item].size, items[item].span.len()));

    let mut best = Best { timeline, goal, packing: None };
    if uses_first_fit && (0..items.len()).any(|item| hint(item).is_some()) {
        best.offer(|| first_fit(timeline, |item| (hint(item).is_none(), largest(item)), hint));
    }
    let mut weights = Vec::new();
    for round in 0..=MAX_EXTRA_SKYLINES.min(share / round_steps) {
        if best.is_good_enough() {
            break;
        }
        let offsets = match round {
            0 => first_skyline(&mut weights, timeline, goal),
            _ => skyline(timeline, &weights),
        };
        reweight(&mut weights, timeline, &offsets, goal);
        best.offer(|| offsets.clone());
        if uses_first_fit {
            best.offer(|| flip(timeline, &offsets));
        }
        if round > 0 {
            *budget -= round_steps;
        } else if uses_first_fit {
            best.offer(|| first_fit(timeline, largest, |_| None));
        }
    }
    let (height, offsets) = best.packing.unwrap_or_default();
    // Where first fit was too dear for every round, one still does more than the search could.
    if !uses_first_fit && height > goal && conflicts >= CROWDED * count && fit_steps <= *budget {
        *budget -= fit_steps;
        return min_by_key(flip(timeline, &offsets), offsets, |offsets| timeline.height(offsets));
    }
    offsets
}

/// Turns a packing upside down and drops it again, which fills some of its holes.
fn flip(timeline: &Timeline, offsets: &[u64]) -> Vec<u64> {
    first_fit(timeline, |item| Reverse(offsets[item] + timeline.items[item].size), |_| None)
}

/// The lowest packing so far, and its height. The earliest wins a tie.
struct Best<'a> {
    timeline: &'a Timeline,
    goal: u64,
    packing: Option<(u64, Vec<u64>)>,
}

impl Best<'_> {
    fn is_good_enough(&self) -> bool {
        self.packing.as_ref().is_some_and(|&(height, _)| height <= self.goal)
    }

    /// Runs a pass, unless there is no need.
    fn offer(&mut self, pass: impl FnOnce() -> Vec<u64>) {
        if self.is_good_enough() {
            return;
        }
        let offsets = pass();
        let height = self.timeline.height(&offsets);
        if self.packing.as_ref().is_none_or(|&(best, _)| height < best) {
            self.packing = Some((height, offsets));
        }
    }
}

/// Weights that favour crowded times usually save a few percent. But where lifetimes are all alike
/// they hide the order of size, so even weights get a turn if the result is poor.
fn first_skyline(weights: &mut Vec<f64>, timeline: &Timeline, goal: u64) -> Vec<u64> {
    *weights = timeline.loads(1).into_iter().map(|load| 1.0 + 8.0 * crowding(load, goal)).collect();
    let weighted = skyline(timeline, weights);
    if timeline.height(&weighted) > goal.saturating_add(goal / 16) {
        let even = vec![1.0; weights.len()];
        let offsets = skyline(timeline, &even);
        if timeline.height(&offsets) < timeline.height(&weighted) {
            *weights = even;
            return offsets;
        }
    }
    weighted
}

/// 1 for a full section, and next to nothing once a fifth of it is free.
fn crowding(load: u64, goal: u64) -> f64 {
    (0..4).fold(load as f64 / goal as f64, |power, _| power * power)
}

/// Makes time count for more where it is crowded and the packing came out too high, so that the
/// next skyline serves the items there first.
fn reweight(weights: &mut [f64], timeline: &Timeline, offsets: &[u64], goal: u64) {
    let mut unborn = timeline.items.iter().zip(offsets).peekable();
    let mut too_high = BinaryHeap::new();
    for (section, (weight, load)) in weights.iter_mut().zip(timeline.loads(1)).enumerate() {
        while let Some((item, offset)) = unborn.next_if(|(item, _)| item.span.start <= section) {
            let top = offset + item.size;
            too_high.extend((top > goal).then_some((top, item.span.end)));
        }
        while too_high.peek().is_some_and(|&(_, end)| end <= section) {
            too_high.pop();
        }
        if let Some(&(top, _)) = too_high.peek() {
            let excess = (top - goal) as f64 / goal as f64;
            *weight *= 1.0 + 60.0 * excess * crowding(load, goal);
        }
    }
}
