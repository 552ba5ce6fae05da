//! Makes the loop of a segment.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use arenite_runtime::ops::bands::{ADVANCE, DUE, PUT, SUM, Schedule, TAKE};
use arenite_runtime::ops::{fixed, mcu};
use arenite_runtime::{DType, Operator};

use super::rows::RowWise;
use super::segment::{self, Segment, Source, Timing};
use crate::error::{Result, invalid};
use crate::graph::{Action, Arg, Block, Constant, Node, Origin, TensorType, Type, ValueId, Values};
use crate::lower::builtin;

/// The nodes that replace a segment's.
pub(super) fn build<'n>(
    values: &mut Values,
    segment: &Segment,
    calls: impl Iterator<Item = (&'n Node, &'n RowWise)>,
) -> Result<Vec<Node>> {
    let (trip, due) =
        (values.add(Type::Int(None), "trip".into()), values.add(Type::Bool, "due".into()));
    let (origin, stores, body, arm, after, rows, windows, schedules) = Default::default();
    let mut it =
        Loop { values, origin, trip, due, stores, body, arm, after, rows, windows, schedules };
    let calls: Vec<_> = calls.zip(&segment.calls).collect();
    for together in calls.chunk_by(|a, b| a.1.timing == b.1.timing) {
        let asked = it.body.len();
        for &((node, row_wise), call) in together {
            it.call(node, row_wise, call)?;
        }
        if it.body.len() == asked {
            let ((node, row_wise), call) = together[together.len() - 1];
            let schedule = it.schedule(call.timing, (node.outputs[0], row_wise.axis), None)?;
            it.body.push(it.node(&DUE, args![schedule, trip], vec![due]));
        }
        let body = Block { nodes: mem::take(&mut it.arm), results: Vec::new() };
        it.body.push(Node {
            action: Action::When { predicate: due, body },
            outputs: Vec::new(),
            origin: it.origin.clone(),
        });
    }
    let (body, trips) =
        (Block { nodes: it.body, results: Vec::new() }, segment::trips(&segment.calls));
    let action = Action::Repeat { stores: it.stores, trip, trips, body };
    Ok([Node { action, outputs: Vec::new(), origin: it.origin }]
        .into_iter()
        .chain(it.after)
        .collect())
}

struct Loop<'v> {
    values: &'v mut Values,
    origin: Arc<Origin>,
    trip: ValueId,
    due: ValueId,
    stores: Vec<ValueId>,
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
    fn call(&mut self, node: &Node, row_wise: &RowWise, call: &segment::Call) -> Result<()> {
        let Action::Call { operator, args } = &node.action else {
            return Err(invalid!("only calls have rows"));
        };
        let name = format!("{}.row", node.origin.node).into();
        self.origin = Arc::new(Origin { node: name, source: node.origin.source.clone() });
        let mut args = args.clone();
        for (&operand, &source) in row_wise.operands.iter().zip(&call.sources) {
            let rows = self.read(operand, source, row_wise, call.timing)?;
            let replace = |value| if value == operand.0 { rows } else { value }.into();
            args.iter_mut().for_each(|arg| arg.replace_values(&replace));
        }
        if row_wise.is_sum {
            return self.sum(node, operator, &args, row_wise.operands[0], call.timing);
        }
        row_wise.changes.iter().for_each(|(position, arg)| args[*position] = arg.clone());

        let result = (node.outputs[0], row_wise.axis);
        let row = self.rows_of(result, 1)?;
        self.rows.insert(result.0, row);
        let mut outputs = [&[row], &node.outputs[1..]].concat();
        if row_wise.drops_scratch {
            outputs[1] = self.add(TensorType::new(DType::I32, [0]));
        }
        self.arm.push(self.node(operator, args, outputs));
        self.keep(result, row, call, &node.origin)
    }

    /// The rows of an operand that the row which is due is made from.
    fn read(
        &mut self,
        operand: (ValueId, usize),
        source: Source,
        row_wise: &RowWise,
        timing: Timing,
    ) -> Result<ValueId> {
        let reach = row_wise.reach;
        let (operator, args) = match source {
            Source::Fresh => return Ok(self.rows[&operand.0]),
            Source::Whole => {
                let schedule = self.schedule(timing, operand, reach.beyond)?;
                (&TAKE, args![operand.0, schedule, self.trip, reach.stride, reach.padding])
            }
            Source::Window(back) => match (
                self.windows[&operand.0],
                self.ty(self.windows[&operand.0])?.bounds()[operand.1],
            ) {
                (window, len) if len == reach.rows => return Ok(window),
                (window, len) => {
                    let slice = builtin("aten::slice_copy", "Tensor_out");
                    (slice, args![window, operand.1, len - back, len - back + reach.rows, 1])
                }
            },
        };
        let rows = self.rows_of(operand, reach.rows)?;
        self.arm.push(self.node(operator, args, vec![rows]));
        Ok(rows)
    }

    /// Puts a new row wherever it is read later.
    fn keep(
        &mut self,
        result: (ValueId, usize),
        row: ValueId,
        call: &segment::Call,
        origin: &Arc<Origin>,
    ) -> Result<()> {
        let (trip, beyond) = (self.trip, call.window.and_then(|it| it.beyond));
        if let Some(segment::Window { rows, .. }) = call.window {
            let (window, schedule) =
                (self.rows_of(result, rows)?, self.schedule(call.timing, result, beyond)?);
            self.windows.insert(result.0, window);
            self.stores.push(window);
            self.body.push(self.node(&ADVANCE, args![window, schedule, trip], vec![self.due]));
            self.arm.push(self.node(&PUT, args![window, schedule, trip, row, true], Vec::new()));
        }
        if !call.is_kept {
            return Ok(());
        }
        let (whole, schedule) =
            (call.over.unwrap_or(result.0), self.schedule(call.timing, result, beyond)?);
        self.arm.push(self.node(&PUT, args![whole, schedule, trip, row, false], Vec::new()));
        if call.over.is_none() {
            self.stores.push(whole);
            return Ok(());
        }
        // The result is the first elements of the operand, and placement erases these three calls.
        let (under, ty, view) =
            (self.ty(whole)?, self.ty(result.0)?, builtin("aten::view_copy", "out"));
        let [all, first] = [&under, &ty].map(|it| self.add(it.with_dims([it.numel()])));
        let (slice, len) = (builtin("aten::slice_copy", "Tensor_out"), ty.numel().fixed());
        self.after.push(self.node(view, args![whole, vec![-1]], vec![all]));
        self.after.push(self.node(slice, args![all, 0, 0, len, 1], vec![first]));
        self.after.push(Node {
            origin: origin.clone(),
            ..self.node(view, args![first, ty.bounds()], vec![result.0])
        });
        Ok(())
    }

    /// A mean of all the pixels. What divides the sums takes the last of its arguments.
    fn sum(
        &mut self,
        node: &Node,
        pool: &Operator,
        args: &[Arg],
        image: (ValueId, usize),
        timing: Timing,
    ) -> Result<()> {
        let (result, schedule) = (self.ty(node.outputs[0])?, self.schedule(timing, image, None)?);
        let (pixels, sums) = (
            self.ty(image.0)?.bytes() / result.bytes(),
            self.add(result.with_dtype(if result.dtype.is_float() {
                DType::F32
            } else {
                DType::I32
            })),
        );
        self.stores.push(sums);
        self.arm.push(self.node(
            &SUM,
            args![sums, schedule, self.trip, args[0].clone()],
            Vec::new(),
        ));
        let (divide, own) = match pool.name() {
            "arenite::mcu_avg_pool2d.out" => (&mcu::DIVIDE_SUMS, 0),
            "arenite::mcu_int8_avg_pool2d.out" => (&mcu::INT8_DIVIDE_SUMS, 5),
            _ => (&fixed::DIVIDE_SUMS, 2),
        };
        let args = [&[sums.into(), pixels.into()], &args[args.len() - own..]].concat();
        self.after.push(Node {
            origin: node.origin.clone(),
            ..self.node(divide, args, node.outputs.clone())
        });
        Ok(())
    }

    fn schedule(
        &mut self,
        timing: Timing,
        (value, axis): (ValueId, usize),
        beyond: Option<[u8; 4]>,
    ) -> Result<ValueId> {
        let ty = self.ty(value)?;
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
            let value = self.add(constant.tensor_type());
            self.values[value].constant = Some(constant);
            self.schedules.insert(words, value);
        }
        Ok(self.schedules[&words])
    }

    /// A new tensor for so many of a tensor's rows.
    fn rows_of(&mut self, (value, axis): (ValueId, usize), rows: usize) -> Result<ValueId> {
        let mut ty = self.ty(value)?;
        ty.dims[axis] = (rows as i64).into();
        Ok(self.add(ty))
    }

    fn add(&mut self, ty: TensorType) -> ValueId {
        self.values.add(ty, self.origin.node.clone())
    }

    fn ty(&self, value: ValueId) -> Result<TensorType> {
        self.values.tensor(value).cloned().ok_or_else(|| invalid!("only a tensor has rows"))
    }

    fn node(&self, operator: &'static Operator, args: Vec<Arg>, outputs: Vec<ValueId>) -> Node {
        Node { action: Action::Call { operator, args }, outputs, origin: self.origin.clone() }
    }
}
