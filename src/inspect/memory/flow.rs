//! A method's control flow, and the liveness of one location over it.
//!
//! Time has a step for each instruction, after one for setting the inputs and before one for
//! reading the outputs. So instruction `i` is step `i + 1`.

use std::collections::BTreeMap;
use std::ops::Range;

/// Runs of steps with no jump into or out of their middle.
pub(super) struct Flow {
    starts: Vec<usize>,
    predecessors: Vec<Vec<usize>>,
    steps: usize,
}

pub(super) struct Jump {
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) always: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Touch {
    Read,
    /// The start of a life that a loop's partial writes then add to.
    Declare,
    Write,
}

/// One step's use of a location, through one of the method's values.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Event {
    pub(super) step: usize,
    pub(super) touch: Touch,
    pub(super) value: usize,
}

impl Flow {
    pub(super) fn new(steps: usize, jumps: &[Jump]) -> Self {
        let mut starts: Vec<_> =
            jumps.iter().flat_map(|jump| [jump.from + 1, jump.to]).chain([0]).collect();
        starts.sort_unstable();
        starts.dedup();
        let falls_into = |block: usize| block.checked_sub(1).into_iter().collect();
        let mut flow =
            Self { predecessors: (0..starts.len()).map(falls_into).collect(), starts, steps };
        for jump in jumps.iter().filter(|jump| jump.always) {
            let after = flow.block_of(jump.from + 1);
            flow.predecessors[after].clear();
        }
        for jump in jumps {
            let (from, to) = (flow.block_of(jump.from), flow.block_of(jump.to));
            flow.predecessors[to].push(from);
        }
        flow
    }

    fn block_of(&self, step: usize) -> usize {
        self.starts.partition_point(|&start| start <= step) - 1
    }

    fn steps_of(&self, block: usize) -> Range<usize> {
        self.starts[block]..self.starts.get(block + 1).copied().unwrap_or(self.steps)
    }

    /// When a location holds something that is being written or may yet be read, and which value
    /// put it there. `events` is sorted. The spans are in order, and never overlap.
    pub(super) fn lives(&self, events: &[Event]) -> Vec<(usize, Range<usize>)> {
        let events_in = |block| {
            let steps = self.steps_of(block);
            let position = |step| events.partition_point(|event| event.step < step);
            &events[position(steps.start)..position(steps.end)]
        };
        // Each block that matters, and whether the location is live at its end.
        let (mut blocks, mut rest) = (BTreeMap::new(), events);
        while let Some(first) = rest.first() {
            let block = self.block_of(first.step);
            blocks.insert(block, false);
            rest = &rest[events_in(block).len()..];
        }
        let starts_with_read = |&block: &usize| events_in(block)[0].touch == Touch::Read;
        let mut live_at_start: Vec<_> = blocks.keys().copied().filter(starts_with_read).collect();
        while let Some(block) = live_at_start.pop() {
            for &before in &self.predecessors[block] {
                if blocks.insert(before, true).is_none() {
                    live_at_start.push(before);
                }
            }
        }

        let (mut lives, mut left_by) = (Vec::<(usize, Range<usize>)>::new(), BTreeMap::new());
        for (&block, &live_at_end) in &blocks {
            let (steps, own) = (self.steps_of(block), events_in(block));
            let inherited =
                self.predecessors[block].iter().find_map(|before| left_by.get(before).copied());
            let mut holder =
                inherited.or(own.first().map(|event| event.value)).unwrap_or(events[0].value);
            let mut span = steps.start..steps.start;
            for event in own {
                if event.touch != Touch::Read {
                    extend(&mut lives, holder, span.start..span.end.min(event.step));
                    (holder, span.start) = (event.value, event.step);
                }
                span.end = event.step + 1;
            }
            extend(&mut lives, holder, span.start..if live_at_end { steps.end } else { span.end });
            left_by.insert(block, holder);
        }
        lives
    }
}

fn extend(lives: &mut Vec<(usize, Range<usize>)>, holder: usize, span: Range<usize>) {
    match lives.last_mut() {
        _ if span.is_empty() => {}
        Some((last, steps)) if (*last, steps.end) == (holder, span.start) => steps.end = span.end,
        _ => lives.push((holder, span)),
    }
}
