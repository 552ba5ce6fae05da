//! Recovers conds and loops from jumps.
//!
//! ```text
//! cond                 while                 map or scan          one that may make no trips
//!     unless p, to E   T:  test              T:  body             T:  p = i < n
//!     first arm            unless p, to Z        i += 1               unless p, to Z
//!     to Z                 body                  p = i == n           body
//! E:  second arm           to T                  unless p, to T       i += 1
//! Z:                   Z:                        i -= n               to T
//! ```
//!
//! Stock ExecuTorch rewinds a counter after its loop, as shown. We set it to zero beforehand.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use arenite_runtime::Scalar;

use super::Refusal;
use super::listing::{Action, Listing, Slot};
use crate::error::Result;
use crate::graph::MAX_NESTING;

pub(super) enum Item {
    /// The position of an instruction that is not a jump.
    Step(usize),
    Region(Region),
}

impl Item {
    /// The position of the instruction after it.
    pub(super) fn end(&self) -> usize {
        match self {
            Self::Step(at) => at + 1,
            Self::Region(region) => region.span.end,
        }
    }
}

/// A cond or a loop.
pub(super) struct Region {
    /// The position of the jump that opens a cond or closes a loop.
    pub(super) jump: usize,
    /// The positions of all its instructions.
    pub(super) span: Range<usize>,
    pub(super) kind: RegionKind,
}

pub(super) enum RegionKind {
    Cond { predicate: Slot, arms: [Vec<Item>; 2] },
    While { test: Vec<Item>, predicate: Slot, body: Vec<Item> },
    Scan { count: Count, body: Vec<Item> },
}

/// How a map or a scan counts its trips.
pub(super) struct Count {
    pub(super) counter: Slot,
    pub(super) trips: Slot,
    /// The counter is zero at load, and again after each time that the loop has run.
    pub(super) rewinds: bool,
}

pub(super) fn recover(listing: &Listing<'_>) -> Result<Vec<Item>> {
    let mut back_jumps = HashMap::<_, BTreeSet<_>>::new();
    for (at, step) in listing.steps.iter().enumerate() {
        if let Action::JumpFalse { destination, .. } = step.action
            && destination <= at
        {
            back_jumps.entry(destination).or_default().insert(at);
        }
    }
    Parser { listing, back_jumps }.block(0..listing.steps.len(), 0)
}

struct Parser<'l> {
    listing: &'l Listing<'l>,
    /// By destination.
    back_jumps: HashMap<usize, BTreeSet<usize>>,
}

impl Parser<'_> {
    fn block(&self, span: Range<usize>, depth: usize) -> Result<Vec<Item>> {
        if depth > MAX_NESTING {
            return Err(Refusal::TooLarge("64 conds and loops inside one another").into());
        }
        let (mut items, mut at) = (Vec::new(), span.start);
        while at < span.end {
            self.listing.visit(at)?;
            let outermost =
                self.back_jumps.get(&at).and_then(|from| from.range(..span.end).next_back());
            let region = match (outermost, self.jump(at)) {
                (Some(&last), _) => self.loop_(at..last, span.end, depth + 1)?,
                (None, Some((predicate, to))) => {
                    self.cond(predicate, at..to, span.end, depth + 1)?
                }
                (None, None) => {
                    items.push(Item::Step(at));
                    at += 1;
                    continue;
                }
            };
            at = region.span.end;
            items.push(Item::Region(region));
        }
        Ok(items)
    }

    /// `first` runs from the opening jump to where that lands.
    fn cond(
        &self,
        predicate: Slot,
        first: Range<usize>,
        limit: usize,
        depth: usize,
    ) -> Result<Region> {
        if first.is_empty() || first.end > limit {
            return Err(
                Refusal::Unstructured("a jump leaves the arm or the loop that it is in").into()
            );
        }
        let (jump, last) = (first.start, first.end - 1);
        let skip = self.goto(last).filter(|to| last > jump && (first.end..=limit).contains(to));
        let (first_end, end) = skip.map_or((first.end, first.end), |end| (last, end));
        let arms = [self.block(jump + 1..first_end, depth)?, self.block(first.end..end, depth)?];
        Ok(Region { jump, span: jump..end, kind: RegionKind::Cond { predicate, arms } })
    }

    /// The jump back comes just after `inside`.
    fn loop_(&self, inside: Range<usize>, limit: usize, depth: usize) -> Result<Region> {
        let (top, jump) = (inside.start, inside.end);
        if self.goto(jump).is_none() {
            return self.counted_at_the_bottom(inside, limit, depth);
        }
        self.listing.progress.spend(inside.len())?;
        let exit = inside
            .clone()
            .find_map(|at| Some((at, self.jump(at).filter(|it| it.1 == jump + 1)?.0)));
        let (exit, predicate) = exit.ok_or(Refusal::Unstructured("a loop never ends"))?;
        let count = self.count(top, &["lt"], predicate).filter(|count| {
            exit == top + 1 && exit + 1 < jump && self.steps_once(count.counter, &inside, jump - 1)
        });
        let kind = match count {
            Some(count) => RegionKind::Scan { count, body: self.block(exit + 1..jump - 1, depth)? },
            None => {
                let (test, body) =
                    (self.block(top..exit, depth)?, self.block(exit + 1..jump, depth)?);
                RegionKind::While { test, predicate, body }
            }
        };
        Ok(Region { jump, span: top..jump + 1, kind })
    }

    fn counted_at_the_bottom(
        &self,
        inside: Range<usize>,
        limit: usize,
        depth: usize,
    ) -> Result<Region> {
        let (top, jump) = (inside.start, inside.end);
        let count = self.jump(jump).filter(|_| inside.len() >= 2).and_then(|(done, _)| {
            let count = self.count(jump - 1, &["eq", "ge"], done)?;
            self.steps_once(count.counter, &inside, jump - 2).then_some(count)
        });
        let Some(Count { counter, trips, .. }) = count else {
            return Err(Refusal::Unstructured("a loop tests at its end, but counts no rows").into());
        };
        let rewinds = jump + 1 < limit
            && self.arithmetic(jump + 1) == Some(("sub", [counter, trips, counter]))
            && self.listing.starts_as(counter, Scalar::Int(0))
            && self.listing.uses(counter).writes == 2;
        let body = self.block(top..jump - 2, depth)?;
        let kind = RegionKind::Scan { count: Count { counter, trips, rewinds }, body };
        Ok(Region { jump, span: top..jump + 1 + usize::from(rewinds), kind })
    }

    /// What the instruction at `at` compares, if it gives `flag` by one of these comparisons.
    fn count(&self, at: usize, comparisons: &[&str], flag: Slot) -> Option<Count> {
        let (name, [counter, trips, result]) = self.arithmetic(at)?;
        (comparisons.contains(&name) && result == flag).then_some(Count {
            counter,
            trips,
            rewinds: false,
        })
    }

    /// Whether the instruction at `at` adds one to a counter that nothing else `inside` changes.
    fn steps_once(&self, counter: Slot, inside: &Range<usize>, at: usize) -> bool {
        let steps = &self.listing.steps[inside.clone()];
        matches!(self.arithmetic(at), Some(("add", [from, step, to]))
            if [from, to] == [counter; 2] && self.listing.is_always(step, Scalar::Int(1)))
            && steps.iter().filter(|step| step.writes.contains(&counter)).count() == 1
    }

    /// An operation on two numbers, by its short name.
    fn arithmetic(&self, at: usize) -> Option<(&str, [Slot; 3])> {
        let (name, args) = self.listing.steps[at].as_call()?;
        let name = name.strip_prefix("executorch_prim::")?.strip_suffix(".Scalar")?;
        Some((name, args.try_into().ok()?))
    }

    fn jump(&self, at: usize) -> Option<(Slot, usize)> {
        match self.listing.steps[at].action {
            Action::JumpFalse { condition, destination } => Some((condition, destination)),
            _ => None,
        }
    }

    /// The destination of a jump that is always taken.
    fn goto(&self, at: usize) -> Option<usize> {
        let (condition, destination) = self.jump(at)?;
        self.listing.is_always(condition, Scalar::Bool(false)).then_some(destination)
    }
}
