//! Schedules a run of calls by rows, and works out what must be kept between them.

use std::collections::BTreeMap;
use std::ops::Range;

use super::rows::{Operand, Reach, RowWise};
use super::scope::{ERASABLE, Scope};
use crate::graph::{Node, ValueId};

/// About the instructions that it takes to start a kernel, and to find that a row is not due.
const CALL_COST: usize = 1200;
const TRIP_COST: usize = 300;

/// Row `i` is made in trip `first + i × period`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Timing {
    pub(super) first: usize,
    pub(super) period: usize,
    pub(super) rows: usize,
}

/// Where a call finds the rows of an operand.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// In a tensor from before the segment.
    Whole,
    /// In the one row that a call with the same timing has just made.
    Fresh,
    /// In a window, from so many rows before its end.
    Window(usize),
}

/// The latest rows of a tensor.
#[derive(Clone, Copy, Default)]
pub(super) struct Window {
    pub(super) rows: usize,
    pub(super) beyond: Option<[u8; 4]>,
}

pub(super) struct Call {
    pub(super) timing: Timing,
    /// For each operand that is read by rows.
    pub(super) sources: Vec<Source>,
    /// On its result.
    pub(super) window: Option<Window>,
    /// Whether its result is read after the segment, and so is collected whole.
    pub(super) is_kept: bool,
    /// An operand of the segment over whose first rows that is done, once they have been read.
    pub(super) over: Option<ValueId>,
}

pub(super) struct Segment {
    /// Those among them that only widen weights run ahead of the loop.
    pub(super) nodes: Range<usize>,
    pub(super) calls: Vec<Call>,
    /// An estimate of all the bytes that the block needs meanwhile.
    pub(super) bytes: usize,
    /// One of the instructions that it adds.
    pub(super) overhead: usize,
}

/// The calls of a segment in the making.
struct Chain<'s> {
    scope: &'s Scope<'s>,
    nodes: Range<usize>,
    /// Each with its position in the block.
    links: Vec<(usize, &'s RowWise)>,
    is_fed: bool,
}

impl Segment {
    /// The first call of one that `is_fed` deals out the rows of an image, as they arrive.
    pub(super) fn new(
        scope: &Scope<'_>,
        row_wise: &[Option<RowWise>],
        nodes: Range<usize>,
        is_fed: bool,
    ) -> Option<Self> {
        let links = nodes.clone().filter_map(|at| Some((at, row_wise[at].as_ref()?))).collect();
        let chain = Chain { scope, nodes: nodes.clone(), links, is_fed };
        let timed = |is_lazy| {
            let mut calls = chain.connect(&chain.schedule(is_lazy)?)?;
            if !is_fed {
                chain.overlay(&mut calls);
            } else if calls[0].is_kept || calls[0].timing.first > 0 {
                return None;
            }
            let (bytes, overhead) = chain.costs(&calls);
            Some(Self { nodes: nodes.clone(), calls, bytes, overhead })
        };
        // A shortcut must wait for the long way, with either its operand's rows or its own.
        [false, true].into_iter().filter_map(timed).min_by_key(|it| it.bytes)
    }
}

impl Timing {
    fn trip(self, row: usize) -> usize {
        self.first + row * self.period
    }

    /// That of the calls which make so many rows at once.
    pub(super) fn in_bursts(self, burst: usize) -> Self {
        Self { period: self.period * burst, rows: self.rows / burst, ..self }
    }
}

pub(super) fn trips(calls: &[Call]) -> usize {
    calls.iter().map(|call| call.timing.trip(call.timing.rows - 1) + 1).max().unwrap_or(0)
}

pub(super) fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Chain<'_> {
    /// The call of the segment that makes a value.
    fn maker(&self, value: ValueId) -> Option<usize> {
        let at = (*self.scope.makers.get(&value)?)?;
        self.links.binary_search_by_key(&at, |link| link.0).ok()
    }

    fn node(&self, nth: usize) -> &Node {
        &self.scope.nodes[self.links[nth].0]
    }

    fn row_wise(&self) -> impl DoubleEndedIterator<Item = (usize, &RowWise)> {
        self.links.iter().map(|link| link.1).enumerate()
    }

    fn rows(&self, value: ValueId, axis: usize) -> usize {
        self.scope
            .values
            .tensor(value)
            .and_then(|ty| ty.dims[axis].fixed())
            .map_or(1, |it| it as usize)
    }

    fn row_bytes(&self, value: ValueId, axis: usize) -> usize {
        self.scope.bytes(value) / self.rows(value, axis)
    }

    /// The operands of a call that the segment makes, each with its maker.
    fn inner(&self, nth: usize) -> impl Iterator<Item = (usize, Reach)> {
        let operands = self.links[nth].1.operands.iter();
        operands.filter_map(|it| Some((self.maker(it.value)?, it.reach)))
    }

    /// Each row is made once those that it needs are there. A call that needs none waits for its
    /// readers, and if the schedule is lazy so does every other.
    fn schedule(&self, is_lazy: bool) -> Option<Vec<Timing>> {
        let lag = |reach: Reach, period| {
            (reach.top(0) + reach.rows as isize - 1).max(0) as usize * period
        };
        // Long enough for each row of every burst to have a trip of its own.
        let base = self.row_wise().try_fold(1_usize, |base, (_, it)| base.checked_mul(it.burst))?;
        let mut timings = Vec::<Timing>::new();
        for (nth, it) in self.row_wise() {
            for operand in self.node(nth).operands() {
                let Some(maker) = self.maker(operand).map(|at| self.links[at].1) else { continue };
                let is_by_rows = |it: &Operand| (it.value, it.axis) == (operand, maker.axis);
                (!maker.is_sum && it.operands.iter().any(is_by_rows)).then_some(())?;
            }
            let mut periods = self.inner(nth).map(|(at, reach)| timings[at].period * reach.stride);
            let alone = || base.checked_mul(it.operands.first().map_or(1, |it| it.reach.stride));
            let period = periods.next().or_else(alone).filter(|&it| it < 1 << 24)?;
            (periods.all(|it| it == period) && period.is_multiple_of(it.burst)).then_some(())?;
            let ready = self
                .inner(nth)
                .map(|(at, reach)| timings[at].first + lag(reach, timings[at].period));
            let rows = match it.is_sum {
                true => self.rows(it.operands[0].value, it.operands[0].axis),
                false => self.rows(self.node(nth).outputs[0], it.axis),
            };
            let first = ready.max().unwrap_or(0);
            timings.push(Timing { first, period: period / it.burst, rows });
        }
        let mut latest = BTreeMap::new();
        for (nth, _) in self.row_wise().rev() {
            if let Some(&due) =
                latest.get(&nth).filter(|_| is_lazy || self.inner(nth).next().is_none())
            {
                timings[nth].first = due;
            }
            for (maker, reach) in self.inner(nth) {
                let due = timings[nth].first - lag(reach, timings[maker].period);
                latest.entry(maker).and_modify(|it: &mut usize| *it = due.min(*it)).or_insert(due);
            }
        }
        // No trip is spent on what a first layer strides over.
        let unit = timings.iter().flat_map(|it| [it.first, it.period]).fold(0, gcd);
        timings
            .iter_mut()
            .for_each(|it| (it.first, it.period) = (it.first / unit, it.period / unit));
        timings.iter().all(|it| it.trip(it.rows) < 1 << 30).then_some(timings)
    }

    fn connect(&self, timings: &[Timing]) -> Option<Vec<Call>> {
        let mut calls = Vec::<Call>::new();
        for ((nth, it), &timing) in self.row_wise().zip(timings) {
            let mut source = |&Operand { value, reach, .. }: &Operand| {
                let Some(maker) = self.maker(value) else { return Some(Source::Whole) };
                let is_together =
                    it.burst == 1 && timings[maker..nth].iter().all(|&it| it == timing);
                if reach == Reach::ONE_ROW && is_together {
                    return Some(Source::Fresh);
                }
                let newest = (timing.first - timings[maker].first) / timings[maker].period;
                let back = (newest as isize + reach.padding + 1) as usize;
                let window = calls[maker].window.get_or_insert_default();
                let beyond = window.beyond.or(reach.beyond);
                *window = Window { rows: window.rows.max(back), beyond };
                reach.beyond.is_none_or(|own| Some(own) == beyond).then_some(Source::Window(back))
            };
            let sources = it.operands.iter().map(&mut source).collect::<Option<_>>()?;
            let is_kept =
                !it.is_sum && !self.scope.is_dead(self.node(nth).outputs[0], self.nodes.end);
            calls.push(Call { timing, sources, window: None, is_kept, over: None });
        }
        Some(calls)
    }

    /// Collects the last result over an operand, if no row is written before those under it are read.
    fn overlay(&self, calls: &mut [Call]) {
        let Some(last) = calls.iter().rposition(|call| call.is_kept) else { return };
        let (result, axis, timing) =
            (self.node(last).outputs[0], self.links[last].1.axis, calls[last].timing);
        let (ty, written) = (|value| self.scope.values.tensor(value), self.row_bytes(result, axis));
        let is_in_one_plane =
            |value, axis| ty(value).is_some_and(|ty| ty.dims[..axis].iter().all(|size| size.is(1)));
        let stays_behind = |rows: &Operand, reader: Timing| {
            let read = self.row_bytes(rows.value, rows.axis) as isize;
            let is_read = |row: usize| {
                let next = timing.trip(row).saturating_sub(reader.first).div_ceil(reader.period);
                next >= reader.rows || ((row + 1) * written) as isize <= rows.reach.top(next) * read
            };
            is_in_one_plane(rows.value, rows.axis) && (0..timing.rows).all(is_read)
        };
        let is_safe = |operand: ValueId| {
            self.row_wise().zip(&*calls).all(|((nth, it), reader)| {
                let mut by_rows = it.operands.iter().filter(|it| it.value == operand);
                let reads = self.node(nth).operands().into_iter().filter(|&it| it == operand);
                reads.count() == by_rows.clone().count()
                    && by_rows.all(|rows| stays_behind(rows, reader.timing.in_bursts(it.burst)))
            })
        };
        let operands = self.row_wise().flat_map(|(_, it)| &it.operands).map(|it| it.value);
        calls[last].over = operands.filter(|_| is_in_one_plane(result, axis)).find(|&operand| {
            self.maker(operand).is_none()
                && self.scope.is_dead(operand, self.nodes.end)
                && self.scope.is_own(operand)
                && ty(operand).map(|it| it.dtype) == ty(result).map(|it| it.dtype)
                && self.scope.bytes(operand) >= self.scope.bytes(result)
                && is_safe(operand)
        });
    }

    fn costs(&self, calls: &[Call]) -> (usize, usize) {
        let made = self.scope.nodes[self.nodes.clone()].iter().flat_map(|node| &node.outputs);
        let widened = made.filter(|&&it| self.scope.is_steady(it)).map(|&it| self.scope.bytes(it));
        let mut lasting = widened.fold(self.scope.live[self.nodes.start], usize::saturating_add);
        let (mut passing, mut overhead) = (0, 0);
        for ((nth, it), call) in self.row_wise().zip(calls) {
            let node = self.node(nth);
            let (result, row) = (node.outputs[0], self.row_bytes(node.outputs[0], it.axis));
            let window = call.window.map_or(0, |it| it.rows * row);
            let whole =
                if call.is_kept && call.over.is_none() { self.scope.bytes(result) } else { 0 };
            let own = match (it.is_sum, it.burst) {
                (true, _) => 4 * row,
                (_, burst @ 2..) if nth > 0 || !self.is_fed => burst * row,
                _ => 0,
            };
            lasting = lasting.saturating_add(window + whole + own);

            let (mut taken, mut fresh) = (0, 0);
            for (operand, source) in it.operands.iter().zip(&call.sources) {
                let row = self.row_bytes(operand.value, operand.axis);
                match source {
                    Source::Whole => taken += operand.reach.rows * row,
                    Source::Fresh => fresh += row,
                    Source::Window(_) => {}
                }
            }
            let scratch = match (
                node.outputs.get(1).and_then(|&it| self.scope.values.tensor(it)),
                it.scratch,
            ) {
                (Some(ty), Some(len)) => len * ty.dtype.size(),
                (Some(ty), None) if ty.rank() == 1 => ty.bytes(),
                (Some(ty), None) => ty.bytes() / call.timing.rows,
                (None, _) => 0,
            };
            let is_erased = node.as_call().is_some_and(|(name, _)| name.starts_with(ERASABLE[0]));
            passing = passing.max(taken + fresh + if is_erased { 0 } else { row } + scratch);
            overhead += call.timing.rows * (CALL_COST + (taken + window + row) / 2);
            overhead += call.window.map_or(0, |_| trips(calls) * TRIP_COST);
        }
        (lasting.saturating_add(passing), overhead)
    }
}
