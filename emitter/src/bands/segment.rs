//! Schedules a run of calls by rows, and works out what must be kept between them.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Scope;
use super::rows::{Reach, RowWise};
use crate::graph::ValueId;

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
    row_wise: Vec<&'s RowWise>,
}

impl Segment {
    pub(super) fn new(
        scope: &Scope<'_>,
        row_wise: &[Option<RowWise>],
        nodes: Range<usize>,
    ) -> Option<Self> {
        let row_wise = row_wise[nodes.clone()].iter().map(Option::as_ref).collect::<Option<_>>()?;
        let chain = Chain { scope, nodes: nodes.clone(), row_wise };
        let timed = |is_lazy| {
            let mut calls = chain.connect(&chain.schedule(is_lazy)?)?;
            chain.overlay(&mut calls);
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
}

pub(super) fn trips(calls: &[Call]) -> usize {
    calls.iter().map(|call| call.timing.trip(call.timing.rows - 1) + 1).max().unwrap_or(0)
}

impl Chain<'_> {
    /// The call of the segment that makes a value.
    fn maker(&self, value: ValueId) -> Option<usize> {
        let at = (*self.scope.makers.get(&value)?)?;
        self.nodes.contains(&at).then(|| at - self.nodes.start)
    }

    fn result(&self, nth: usize) -> ValueId {
        self.scope.nodes[self.nodes.start + nth].outputs[0]
    }

    fn rows(&self, (value, axis): (ValueId, usize)) -> usize {
        self.scope.values.tensor(value).map_or(1, |ty| ty.bounds()[axis])
    }

    fn row_bytes(&self, rows: (ValueId, usize)) -> usize {
        self.scope.bytes(rows.0) / self.rows(rows)
    }

    /// Each row is made once those that it needs are there. A call that needs none waits for its
    /// readers, and if the schedule is lazy so does every other.
    fn schedule(&self, is_lazy: bool) -> Option<Vec<Timing>> {
        let (mut timings, mut latest) = (Vec::<Timing>::new(), BTreeMap::new());
        let lag = |reach: Reach, period| (reach.rows - 1).saturating_sub(reach.padding) * period;
        let makers =
            |it: &RowWise| Vec::from_iter(it.operands.iter().filter_map(|it| self.maker(it.0)));
        for (nth, it) in self.row_wise.iter().enumerate() {
            for operand in self.scope.nodes[self.nodes.start + nth].operands() {
                let Some(maker) = self.maker(operand).map(|at| self.row_wise[at]) else { continue };
                (!maker.is_sum && it.operands.contains(&(operand, maker.axis))).then_some(())?;
            }
            let before: Vec<_> = makers(it).into_iter().map(|at| timings[at]).collect();
            let period = before.first().map_or(1, |it| it.period);
            before.iter().all(|it| it.period == period).then_some(())?;
            timings.push(Timing {
                first: before
                    .iter()
                    .map(|maker| maker.first + lag(it.reach, period))
                    .max()
                    .unwrap_or(0),
                period: period
                    .checked_mul(it.reach.stride)
                    .filter(|it| (1..1 << 16).contains(it))?,
                rows: self.rows(if it.is_sum {
                    it.operands[0]
                } else {
                    (self.result(nth), it.axis)
                }),
            });
        }
        for (nth, it) in self.row_wise.iter().enumerate().rev() {
            if let Some(&due) = latest.get(&nth).filter(|_| is_lazy || makers(it).is_empty()) {
                timings[nth].first = due;
            }
            for maker in makers(it) {
                let due = timings[nth].first - lag(it.reach, timings[maker].period);
                latest.entry(maker).and_modify(|it: &mut usize| *it = due.min(*it)).or_insert(due);
            }
        }
        // No trip is spent on what a first layer strides over.
        let unit = timings[0].period;
        if timings.iter().all(|it| it.first % unit == 0 && it.period % unit == 0) {
            timings
                .iter_mut()
                .for_each(|it| (it.first, it.period) = (it.first / unit, it.period / unit));
        }
        timings.iter().all(|it| it.trip(it.rows) < 1 << 30).then_some(timings)
    }

    fn connect(&self, timings: &[Timing]) -> Option<Vec<Call>> {
        let mut calls = Vec::<Call>::new();
        for (nth, (it, &timing)) in self.row_wise.iter().zip(timings).enumerate() {
            let mut source = |&(operand, _): &(ValueId, usize)| {
                let Some(maker) = self.maker(operand) else { return Some(Source::Whole) };
                if it.reach == Reach::ONE_ROW && timings[maker..nth].iter().all(|&it| it == timing)
                {
                    return Some(Source::Fresh);
                }
                let newest = (timing.first - timings[maker].first) / timings[maker].period;
                let (back, window) =
                    (newest + it.reach.padding + 1, calls[maker].window.get_or_insert_default());
                let beyond = window.beyond.or(it.reach.beyond);
                *window = Window { rows: window.rows.max(back), beyond };
                it.reach
                    .beyond
                    .is_none_or(|own| Some(own) == beyond)
                    .then_some(Source::Window(back))
            };
            let sources = it.operands.iter().map(&mut source).collect::<Option<_>>()?;
            let is_kept = !it.is_sum && !self.scope.is_dead(self.result(nth), self.nodes.end);
            calls.push(Call { timing, sources, window: None, is_kept, over: None });
        }
        Some(calls)
    }

    /// Collects the last result over an operand, if no row is written before those under it are read.
    fn overlay(&self, calls: &mut [Call]) {
        let Some(last) = calls.iter().rposition(|call| call.is_kept) else { return };
        let (result, timing) = ((self.result(last), self.row_wise[last].axis), calls[last].timing);
        let ty = |value| self.scope.values.tensor(value);
        let is_in_one_plane = |(value, axis): (ValueId, usize)| {
            ty(value).is_some_and(|ty| ty.dims[..axis].iter().all(|size| size.is(1)))
        };
        let stays_behind = |operand: ValueId| {
            let readers =
                self.scope.nodes[self.nodes.clone()].iter().zip(self.row_wise.iter().zip(&*calls));
            readers.filter(|(node, _)| node.operands().contains(&operand)).all(
                |(_, (it, reader))| {
                    let Some(&rows) = it.operands.iter().find(|it| it.0 == operand) else {
                        return false;
                    };
                    let is_read = |row: usize| {
                        let next = timing
                            .trip(row)
                            .saturating_sub(reader.timing.first)
                            .div_ceil(reader.timing.period);
                        let top = (next * it.reach.stride).saturating_sub(it.reach.padding);
                        next >= reader.timing.rows
                            || (row + 1) * self.row_bytes(result) <= top * self.row_bytes(rows)
                    };
                    is_in_one_plane(rows) && (0..timing.rows).all(is_read)
                },
            )
        };
        let operands = self.row_wise.iter().flat_map(|it| &it.operands).map(|it| it.0);
        calls[last].over = operands.filter(|_| is_in_one_plane(result)).find(|&operand| {
            self.maker(operand).is_none()
                && self.scope.is_dead(operand, self.nodes.end)
                && self.scope.is_own(operand)
                && ty(operand).map(|it| it.dtype) == ty(result.0).map(|it| it.dtype)
                && self.scope.bytes(operand) >= self.scope.bytes(result.0)
                && stays_behind(operand)
        });
    }

    fn costs(&self, calls: &[Call]) -> (usize, usize) {
        let (mut lasting, mut passing, mut overhead) = (self.scope.live[self.nodes.start], 0, 0);
        for (nth, (it, call)) in self.row_wise.iter().zip(calls).enumerate() {
            let (result, outputs) =
                (self.result(nth), &self.scope.nodes[self.nodes.start + nth].outputs);
            let row = self.row_bytes((result, it.axis));
            let window = call.window.map_or(0, |it| it.rows * row);
            let whole =
                if call.is_kept && call.over.is_none() { self.scope.bytes(result) } else { 0 };
            lasting = lasting.saturating_add(window + whole + if it.is_sum { 4 * row } else { 0 });

            let (mut taken, mut fresh) = (0, 0);
            for (&operand, source) in it.operands.iter().zip(&call.sources) {
                match source {
                    Source::Whole => taken += it.reach.rows * self.row_bytes(operand),
                    Source::Fresh => fresh += self.row_bytes(operand),
                    Source::Window(_) => {}
                }
            }
            let scratch =
                outputs.get(1).filter(|_| !it.drops_scratch).map_or(0, |&it| self.scope.bytes(it));
            passing = passing.max(taken + fresh + row + scratch);
            overhead += call.timing.rows * (CALL_COST + (taken + window + row) / 2);
            overhead += call.window.map_or(0, |_| trips(calls) * TRIP_COST);
        }
        (lasting.saturating_add(passing), overhead)
    }
}
