//! Lowers conds and loops.

use std::mem;

use arenite_runtime::ops::{control, primitive};

use super::{Lowering, Step, StepKind, builtin};
use crate::error::{Result, invalid};
use crate::graph::{Arg, Bands, Block, Dim, Feed, Type, ValueId};

/// All that a result may stand for stays live as long as it does. So in a row of conds that may
/// each hand on their operand, the arena would grow with the row, and planning with its square.
/// A result that may stand for more tensors than this is copied.
const MAX_TARGETS: usize = 64;

impl Lowering {
    /// Each arm ends by moving its results into the outputs, which copies nothing.
    pub(super) fn cond(
        &mut self,
        predicate: ValueId,
        arms: [Block; 2],
        outputs: &[ValueId],
    ) -> Result<()> {
        let [if_true, if_false] = arms.map(|arm| {
            self.nested(arm, |this, results| {
                for (from, &to) in results.into_iter().zip(outputs) {
                    if let (Some(from), Some(_)) = (from.value(), this.values.tensor(to)) {
                        this.refer(to, from);
                    }
                    this.push(StepKind::Move { from, to });
                }
            })
        });
        self.push(StepKind::Branch {
            predicate: self.slot(predicate),
            arms: [if_true?, if_false?],
        });
        for &output in outputs {
            if self.targets(&output).len() > MAX_TARGETS {
                let own = self.snapshot(output);
                self.renamed.insert(output, own);
            }
        }
        Ok(())
    }

    pub(super) fn while_loop(
        &mut self,
        carries: &[Feed],
        test: Block,
        body: Block,
        outputs: &[ValueId],
    ) -> Result<()> {
        self.start_carries(carries, outputs);
        let mut predicate = None;
        let test =
            self.nested(test, |_, results| predicate = results.first().and_then(Arg::value))?;
        let predicate = predicate.ok_or_else(|| invalid!("a while loop's test gives no value"))?;
        let body = self.nested(body, |this, next| this.advance_carries(carries, &next))?;
        self.push(StepKind::While { test, predicate, body });
        Ok(())
    }

    pub(super) fn scan(
        &mut self,
        carries: &[Feed],
        rows: &[Feed],
        body: Block,
        outputs: &[ValueId],
    ) -> Result<()> {
        let sequence = self.slot(rows[0].outer);
        let length = self.dims(sequence)[0].clone();
        let trips = length.fixed().map_or_else(|| self.size_at_run_time(sequence, 0), Arg::from);
        let results = &outputs[carries.len()..];
        let stacks: Vec<_> = results.iter().map(|&result| self.start_stack(result)).collect();
        self.loop_variables.extend(&stacks);
        self.start_carries(carries, outputs);

        // Set on entry, since the last call may have failed halfway through the loop.
        let (index, flag) = (self.fresh(Type::Int(None)), self.fresh(Type::Bool));
        self.push(StepKind::Move { from: 0.into(), to: index });
        let mut trip = self.steps_of(|this| {
            for row in rows {
                let select = builtin("aten::select_copy", "int_out");
                this.call(select, args![this.slot(row.outer), 0, index, row.inner]);
            }
        });
        trip.extend(self.nested(body, |this, results| {
            let (next, stacked) = results.split_at(carries.len());
            for (&stack, row) in stacks.iter().zip(stacked) {
                this.call(&control::COPY_INDEX, args![stack, row.clone(), index]);
            }
            this.advance_carries(carries, next);
            this.call(&primitive::ADD, args![index, 1, index]);
        })?);

        let compare = args![index, trips, flag];
        if *length.range().start() > 0 {
            trip.extend(self.steps_of(|this| this.call(&primitive::GE, compare)));
            self.push(StepKind::Until { body: trip, done: flag });
        } else {
            let test = self.steps_of(|this| this.call(&primitive::LT, compare));
            self.push(StepKind::While { test, predicate: flag, body: trip });
        }
        for (&stack, &result) in
            stacks.iter().zip(results).filter(|(stack, result)| stack != result)
        {
            self.copy_in_place(result, stack);
        }
        Ok(())
    }

    pub(super) fn repeat(&mut self, bands: Bands) -> Result<()> {
        let Bands { stores, trip, trips: [first, trips], reads, body } = bands;
        stores.iter().for_each(|&store| self.push(StepKind::Declare(store)));
        self.loop_variables.extend(stores);
        self.window_reads.extend(reads);
        self.push(StepKind::Move { from: first, to: trip });
        let done = self.fresh(Type::Bool);
        let body = self.nested(body, |this, _| {
            this.call(&primitive::ADD, args![trip, 1, trip]);
            this.call(&primitive::GE, args![trip, trips, done]);
        })?;
        self.push(StepKind::Until { body, done });
        Ok(())
    }

    pub(super) fn when(&mut self, predicate: ValueId, body: Block) -> Result<()> {
        let body = self.nested(body, |_, _| {})?;
        self.push(StepKind::When { predicate, body });
        Ok(())
    }

    /// The tensor that a scan fills for `result`. It grows a row at a time, so it must be dynamic.
    fn start_stack(&mut self, result: ValueId) -> ValueId {
        let mut dims = self.dims(result);
        match (dims[0].fixed(), self.values.tensor(result)) {
            (Some(rows @ 1..), Some(ty)) if ty.is_static() => {
                dims[0] = Dim::dynamic("rows so far", 0..=rows);
                let stack = self.fresh(ty.with_dims(dims));
                self.push(StepKind::Declare(stack));
                stack
            }
            // With no trips it must still be left empty, and stock needs its rows sized beforehand.
            _ => {
                let sizes: Vec<Arg> = (0..dims.len())
                    .map(|axis| if axis == 0 { 0.into() } else { self.size_before(&dims[axis]) })
                    .collect();
                self.call(builtin("aten::empty", "out"), args![sizes, Arg::None, result]);
                result
            }
        }
    }

    /// A size of a loop's rows, read from an earlier tensor that has it, or else its bound.
    fn size_before(&mut self, dim: &Dim) -> Arg {
        let written = self.steps.iter().rev().filter_map(|step| match &step.kind {
            StepKind::Call { args, .. } => Some(args.iter().flat_map(Arg::values)),
            _ => None,
        });
        let axis_in = |value| {
            Some((value, self.values.tensor(value)?.dims.iter().position(|size| size == dim)?))
        };
        let source = dim
            .fixed()
            .is_none()
            .then(|| written.flatten().chain(self.inputs.iter().copied()).find_map(axis_in));
        match source.flatten() {
            Some((tensor, axis)) => self.size_at_run_time(tensor, axis),
            None => (*dim.range().end()).into(),
        }
    }

    fn size_at_run_time(&mut self, tensor: ValueId, axis: usize) -> Arg {
        let size = self.fresh(Type::Int(None));
        self.call(&primitive::SYM_SIZE, args![tensor, axis, size]);
        size.into()
    }

    fn dims(&self, tensor: ValueId) -> Vec<Dim> {
        self.values.tensor(tensor).map(|ty| ty.dims.clone()).unwrap_or_default()
    }

    fn start_carries(&mut self, carries: &[Feed], outputs: &[ValueId]) {
        for (carry, &output) in carries.iter().zip(outputs) {
            self.copy(carry.inner, self.slot(carry.outer));
            self.renamed.insert(output, carry.inner);
            self.loop_variables.insert(carry.inner);
        }
    }

    fn advance_carries(&mut self, carries: &[Feed], next: &[Arg]) {
        let targets = carries.iter().map(|carry| carry.inner);
        self.copy_all_at_once(targets.zip(next.iter().flat_map(Arg::values)).collect());
    }

    /// The steps of a block, and then those that `finish` makes of its results.
    fn nested(
        &mut self,
        block: Block,
        finish: impl FnOnce(&mut Self, Vec<Arg>),
    ) -> Result<Vec<Step>> {
        let (origin, mut outcome) = (self.origin.clone(), Ok(()));
        let steps = self.steps_of(|this| {
            outcome = this.nodes(block.nodes);
            this.origin = origin;
            let results = block.results.into_iter().map(|result| this.slot_arg(result)).collect();
            finish(this, results);
        });
        outcome.map(|()| steps)
    }

    pub(super) fn steps_of(&mut self, build: impl FnOnce(&mut Self)) -> Vec<Step> {
        let outer = mem::take(&mut self.steps);
        build(self);
        mem::replace(&mut self.steps, outer)
    }
}
