//! Makes the loop of a segment.

use std::collections::HashMap;
use std::mem;

use arenite_runtime::DType;
use arenite_runtime::ops::bands::{ADVANCE, DEAL, DUE, PUT, SUM, Schedule, TAKE};
use arenite_runtime::ops::{fixed, mcu};

use super::make::Maker;
use super::rows::{Operand, RowWise};
use super::segment::{self, Call, Segment, Source, Timing};
use crate::error::Result;
use crate::graph::{Action, Arg, Bands, Block, Constant, Node, Type, ValueId, Values, WindowRead};
use crate::lower::builtin;

/// The nodes that replace a segment's calls.
pub(super) fn build(
    values: &mut Values,
    segment: &Segment,
    calls: &[(Node, &RowWise)],
) -> Result<Vec<Node>> {
    let (trip, due) =
        (values.add(Type::Int(None), "trip".into()), values.add(Type::Bool, "due".into()));
    let (stores, reads, unguarded, body, arm, after, rows, windows, schedules) = Default::default();
    let make = Maker::new(values, "");
    let mut it = Loop {
        make,
        trip,
        due,
        stores,
        reads,
        unguarded,
        body,
        arm,
        after,
        rows,
        windows,
        schedules,
    };
    let calls: Vec<_> = calls.iter().zip(&segment.calls).collect();
    for together in calls.chunk_by(|a, b| a.1.timing == b.1.timing) {
        let mut guard = None;
        for &((node, row_wise), call) in together {
            it.make.work_for(node, "row");
            guard = it.call(node, row_wise, call)?.or(guard);
        }
        let ((node, row_wise), call) = together[together.len() - 1];
        let guard = match guard {
            Some(schedule) => schedule,
            None => {
                let schedule = it.schedule(call.timing, node.outputs[0], row_wise.axis, None)?;
                it.body.push(it.make.node(&DUE, args![schedule, trip], vec![due]));
                schedule
            }
        };
        let arm = it.close_arm(guard);
        it.body.push(arm);
    }
    let (body, trips) =
        (Block { nodes: it.body, results: Vec::new() }, segment::trips(&segment.calls));
    let bands =
        Bands { stores: it.stores, trip, trips: [0.into(), trips.into()], reads: it.reads, body };
    Ok([it.make.step(Action::Repeat(Box::new(bands)), Vec::new())]
        .into_iter()
        .chain(it.after)
        .collect())
}

struct Loop<'v> {
    make: Maker<'v>,
    trip: ValueId,
    due: ValueId,
    stores: Vec<ValueId>,
    reads: Vec<WindowRead>,
    /// Those of the calls in `arm`, which do not know their schedule yet.
    unguarded: Vec<WindowRead>,
    body: Vec<Node>,
    /// The calls that are due together.
    arm: Vec<Node>,
    /// Those that follow the loop.
    after: Vec<Node>,
    /// For each result, its latest row, and its window if it has one.
    rows: HashMap<ValueId, ValueId>,
    windows: HashMap<ValueId, ValueId>,
    schedules: HashMap<[i32; 6], ValueId>,
}

impl Loop<'_> {
    /// The node that runs the calls so far whenever a row of this schedule is due.
    fn close_arm(&mut self, schedule: ValueId) -> Node {
        self.reads.extend(self.unguarded.drain(..).map(|read| WindowRead { schedule, ..read }));
        let body = Block { nodes: mem::take(&mut self.arm), results: Vec::new() };
        self.make.step(Action::When { predicate: self.due, body }, Vec::new())
    }

    /// Gives the schedule of its window, if it has one. Advancing that tells whether it is due.
    fn call(&mut self, node: &Node, row_wise: &RowWise, call: &Call) -> Result<Option<ValueId>> {
        let (result, axis) = (node.outputs[0], row_wise.axis);
        if row_wise.is_sum {
            let row = self.read(&row_wise.operands[0], call.sources[0], call.timing)?;
            return self.sum(node, row, row_wise.operands[0], call.timing).map(|()| None);
        }
        let row = match node.as_call() {
            Some((name, [piece])) if name == DEAL.name() => {
                self.deal(piece.clone(), node, axis, call)?
            }
            _ if row_wise.burst > 1 => {
                let burst = self.burst(node, row_wise, call)?;
                self.deal(burst.into(), node, axis, call)?
            }
            _ => self.on_rows(node, row_wise, call)?,
        };
        self.rows.insert(result, row);
        let guard =
            call.window.map(|window| self.slide(result, axis, window, call.timing)).transpose()?;
        if call.is_kept {
            self.collect(node, axis, call)?;
        }
        Ok(guard)
    }

    fn on_rows(&mut self, node: &Node, row_wise: &RowWise, call: &Call) -> Result<ValueId> {
        let (timing, mut rows) = (call.timing.in_bursts(row_wise.burst), Vec::new());
        for (operand, &source) in row_wise.operands.iter().zip(&call.sources) {
            rows.push(self.read(operand, source, timing)?);
        }
        let on_rows = self.make.call_on_rows(node, row_wise, &rows, row_wise.burst)?;
        let made = on_rows.outputs[0];
        self.arm.push(on_rows);
        Ok(made)
    }

    /// Makes several rows when the first of them is due.
    fn burst(&mut self, node: &Node, row_wise: &RowWise, call: &Call) -> Result<ValueId> {
        let (mut outer, reads) = (mem::take(&mut self.arm), mem::take(&mut self.unguarded));
        let (timing, rows) =
            (call.timing.in_bursts(row_wise.burst), self.on_rows(node, row_wise, call)?);
        let schedule = self.schedule(timing, node.outputs[0], row_wise.axis, None)?;
        outer.push(self.make.node(&DUE, args![schedule, self.trip], vec![self.due]));
        outer.push(self.close_arm(schedule));
        (self.arm, self.unguarded) = (outer, reads);
        self.stores.push(rows);
        Ok(rows)
    }

    fn deal(&mut self, rows: Arg, node: &Node, axis: usize, call: &Call) -> Result<ValueId> {
        let schedule = self.schedule(
            call.timing,
            node.outputs[0],
            axis,
            call.window.and_then(|it| it.beyond),
        )?;
        let row = self.make.rows_of(node.outputs[0], axis, 1)?;
        self.arm.push(self.make.node(&DEAL, args![rows, schedule, self.trip], vec![row]));
        Ok(row)
    }

    /// The rows of an operand that the row which is due is made from.
    fn read(&mut self, operand: &Operand, source: Source, timing: Timing) -> Result<ValueId> {
        let Operand { value, axis, reach, .. } = *operand;
        let node = match source {
            Source::Fresh => return Ok(self.rows[&value]),
            Source::Whole => {
                let schedule = self.schedule(timing, value, axis, reach.beyond)?;
                let args = args![value, schedule, self.trip, reach.stride, reach.padding as i64];
                let rows = self.make.rows_of(value, axis, reach.rows)?;
                self.make.node(&TAKE, args, vec![rows])
            }
            Source::Window(back) => {
                let window = self.windows[&value];
                let (len, rows) = (self.make.ty(window)?.bounds()[axis], reach.rows);
                let (start, stride, padding, beyond) =
                    (len - back, reach.stride, reach.padding, reach.beyond);
                self.unguarded.push(WindowRead {
                    window,
                    schedule: window,
                    start,
                    rows,
                    stride,
                    padding,
                    beyond,
                });
                if len == rows {
                    return Ok(window);
                }
                self.make.slice(window, axis, start..start + rows)?
            }
        };
        let rows = node.outputs[0];
        self.arm.push(node);
        Ok(rows)
    }

    /// Puts a new row at the end of its window.
    fn slide(
        &mut self,
        result: ValueId,
        axis: usize,
        on: segment::Window,
        timing: Timing,
    ) -> Result<ValueId> {
        let (window, trip) = (self.make.rows_of(result, axis, on.rows)?, self.trip);
        let name = &mut self.make.values[window].name;
        *name = format!("{name}s").into();
        let schedule = self.schedule(timing, result, axis, on.beyond)?;
        self.windows.insert(result, window);
        self.stores.push(window);
        self.body.push(self.make.node(&ADVANCE, args![window, schedule, trip], vec![self.due]));
        self.arm.push(self.make.node(
            &PUT,
            args![window, schedule, trip, self.rows[&result], true],
            Vec::new(),
        ));
        Ok(schedule)
    }

    /// Puts a new row into the whole result.
    fn collect(&mut self, node: &Node, axis: usize, call: &Call) -> Result<()> {
        let (result, beyond) = (node.outputs[0], call.window.and_then(|it| it.beyond));
        let (whole, schedule) =
            (call.over.unwrap_or(result), self.schedule(call.timing, result, axis, beyond)?);
        let args = args![whole, schedule, self.trip, self.rows[&result], false];
        self.arm.push(self.make.node(&PUT, args, Vec::new()));
        if call.over.is_none() {
            self.stores.push(whole);
            return Ok(());
        }
        // The result is the first elements of the operand, and placement erases these three calls.
        let (make, view) = (&mut self.make, builtin("aten::view_copy", "out"));
        let (under, ty) = (make.ty(whole)?, make.ty(result)?);
        let all = make.add(under.with_dims([under.numel()]));
        let first = make.slice(all, 0, 0..ty.bytes() / ty.dtype.size())?;
        let shaped = make.node(view, args![first.outputs[0], ty.bounds()], vec![result]);
        let flat = make.node(view, args![whole, vec![-1]], vec![all]);
        self.after.extend([flat, first, Node { origin: node.origin.clone(), ..shaped }]);
        Ok(())
    }

    /// A sum or a mean of all the pixels. What divides the sums takes the last of the pool's arguments.
    fn sum(&mut self, node: &Node, row: ValueId, image: Operand, timing: Timing) -> Result<()> {
        let (name, args) = node.as_call().unwrap_or_default();
        let (result, mut sums) = (self.make.ty(node.outputs[0])?, node.outputs[0]);
        if name.starts_with("arenite::") {
            let (divide, own) = match name {
                "arenite::mcu_avg_pool2d.out" => (&mcu::DIVIDE_SUMS, 0),
                "arenite::mcu_int8_avg_pool2d.out" => (&mcu::INT8_DIVIDE_SUMS, 5),
                _ => (&fixed::DIVIDE_SUMS, 2),
            };
            sums = self.make.add(result.with_dtype(if result.dtype.is_float() {
                DType::F32
            } else {
                DType::I32
            }));
            let pixels = self.make.ty(image.value)?.bytes() / result.bytes();
            let args = [&[sums.into(), pixels.into()], &args[args.len() - own..]].concat();
            let mean = self.make.node(divide, args, node.outputs.clone());
            self.after.push(Node { origin: node.origin.clone(), ..mean });
        }
        let schedule = self.schedule(timing, image.value, image.axis, None)?;
        self.stores.push(sums);
        self.arm.push(self.make.node(&SUM, args![sums, schedule, self.trip, row], Vec::new()));
        Ok(())
    }

    fn schedule(
        &mut self,
        timing: Timing,
        value: ValueId,
        axis: usize,
        beyond: Option<[u8; 4]>,
    ) -> Result<ValueId> {
        let ty = self.make.ty(value)?;
        let planes: usize = ty.bounds()[..axis].iter().product();
        let words: [i32; 6] = bytemuck::cast(Schedule {
            first: timing.first as u32,
            period: timing.period as u32,
            rows: timing.rows as u32,
            planes: planes as u32,
            run: (ty.bytes() / planes / ty.bounds()[axis]) as u32,
            padding: beyond.unwrap_or_default(),
        });
        if !self.schedules.contains_key(&words) {
            let constant = Constant::new(&[words.len()], &words)?;
            let value = self.make.add(constant.tensor_type());
            self.make.values[value].constant = Some(constant);
            self.schedules.insert(words, value);
        }
        Ok(self.schedules[&words])
    }
}
