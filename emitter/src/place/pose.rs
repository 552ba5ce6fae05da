//! Puts a method in the planner's terms: buffers, references, and steps that touch them.

use std::collections::{HashMap, HashSet};

use arenite_planner::{self as planner, Buffer, BufferId, Problem, StepId, Within};
use arenite_runtime::{MAX_RANK, Operator, Role, ops};

use crate::error::Result;
use crate::graph::{Arg, TOO_MANY_DIMENSIONS, TensorType, Value, ValueId};
use crate::lower::{Lowered, Piece, Step, StepKind, Wish};
use crate::{Error, Target};

/// The problem, and the planner's name for each tensor in the order of the values.
pub(super) fn pose(
    method: &Lowered,
    target: Target,
) -> Result<(Problem, Vec<(ValueId, BufferId)>)> {
    let (problem, buffers) = Default::default();
    let mut posing = Posing { method, target, in_words: in_words(method), problem, buffers };
    for input in posing.buffers_of(method.inputs.iter().flat_map(|input| input.arg.values()))? {
        posing.problem.input(input);
    }
    let cleared = arguments_of(method, &[ops::bands::CLEAR]);
    for state in &method.states {
        let Some(buffer) = posing.buffer(state.value)? else { continue };
        // Between its last read and its clearing, such state lends its bytes to any tensor.
        if cleared.contains(&state.value) {
            posing.problem.input(buffer);
            posing.problem.output(buffer);
        } else {
            posing.problem.state(buffer);
        }
    }
    let body = posing.steps(&method.steps)?;
    posing.problem.set_body(body);
    for output in posing.buffers_of(method.outputs.iter().flat_map(|output| output.arg.values()))? {
        posing.problem.output(output);
    }
    let mut buffers: Vec<_> = posing.buffers.into_iter().collect();
    buffers.sort_unstable();
    Ok((posing.problem, buffers))
}

/// The tensors of bytes that a microcontroller's layers take four at a time, if they are aligned.
fn in_words(method: &Lowered) -> HashSet<ValueId> {
    let layers = [
        ops::mcu::INT8_CONV2D,
        ops::mcu::INT8_DEPTHWISE_CONV2D,
        ops::mcu::INT8_LINEAR,
        ops::mcu::FIXED_CONV2D,
        ops::mcu::FIXED_DEPTHWISE_CONV2D,
        ops::mcu::FIXED_LINEAR,
        ops::bands::PUT,
        ops::bands::TAKE,
        ops::bands::DEAL,
        ops::bands::SLIDE,
    ];
    arguments_of(method, &layers)
}

fn arguments_of(method: &Lowered, operators: &[Operator]) -> HashSet<ValueId> {
    let mut tensors = HashSet::new();
    Step::for_each_call(&method.steps, &mut |operator, args| {
        if operators.iter().any(|it| it.name() == operator.name()) {
            tensors.extend(args.iter().flat_map(Arg::values));
        }
    });
    tensors
}

struct Posing<'m> {
    method: &'m Lowered,
    target: Target,
    in_words: HashSet<ValueId>,
    problem: Problem,
    buffers: HashMap<ValueId, BufferId>,
}

impl Posing<'_> {
    fn steps(&mut self, steps: &[Step]) -> Result<Vec<planner::Step>> {
        steps.iter().map(|step| self.step(step)).collect()
    }

    fn step(&mut self, step: &Step) -> Result<planner::Step> {
        let id = StepId::new(step.id);
        Ok(match &step.kind {
            StepKind::Call { operator, args, wish } => {
                let step = self.call(id, operator, args)?;
                match wish {
                    Some(wish) => self.wish(step, wish)?,
                    None => step,
                }
            }
            StepKind::Declare(value) => planner::Step::op(id).writes(self.buffers_of([*value])?),
            StepKind::Move { from, to } => self.bind(id, *to, from)?,
            StepKind::Branch { predicate, arms } => {
                let arms = arms.iter().map(|arm| self.steps(arm)).collect::<Result<_>>()?;
                planner::Step::branch(id, arms).reads(self.buffers_of([*predicate])?)
            }
            StepKind::When { body, .. } => {
                planner::Step::branch(id, vec![self.steps(body)?, Vec::new()])
            }
            StepKind::While { test, predicate, body } => {
                planner::Step::repeat(id, self.steps(test)?, self.steps(body)?)
                    .reads(self.buffers_of([*predicate])?)
            }
            StepKind::Until { body, .. } => {
                planner::Step::repeat(id, self.steps(body)?, Vec::new())
            }
        })
    }

    fn call(&mut self, id: StepId, operator: &Operator, args: &[Arg]) -> Result<planner::Step> {
        let with = |wanted: &[Role]| -> Vec<_> {
            let chosen = operator
                .parameters()
                .zip(args)
                .filter(|(parameter, _)| wanted.contains(&parameter.role));
            chosen.flat_map(|(_, arg)| arg.values()).collect()
        };
        if let [view] = with(&[Role::View])[..] {
            return self.bind(id, view, &args[0]);
        }
        Ok(planner::Step::op(id)
            .reads(self.buffers_of(with(&[Role::Read, Role::Reuse]))?)
            .writes(self.buffers_of(with(&[Role::Out]))?)
            .updates(self.buffers_of(with(&[Role::InOut]))?))
    }

    fn bind(&mut self, id: StepId, reference: ValueId, target: &Arg) -> Result<planner::Step> {
        let Some(reference) = self.buffer(reference)? else { return Ok(planner::Step::op(id)) };
        // A constant is in no arena, but the reference must still let go of what it stood for.
        let target = self.buffers_of(target.values())?.pop();
        let target = target.unwrap_or_else(|| self.problem.reference());
        Ok(planner::Step::bind(id, reference, target))
    }

    fn wish(&mut self, step: planner::Step, wish: &Wish) -> Result<planner::Step> {
        Ok(match wish {
            Wish::Erase(pieces) => {
                let within = |&Piece { inner, outer, offset }: &Piece| Within {
                    inner: self.buffers[&inner],
                    outer: self.buffers[&outer],
                    offset: offset as u64,
                };
                step.wish(planner::Wish::erase(pieces.iter().map(within)))
            }
            Wish::InPlace { output, candidates } => step.wish(planner::Wish::in_place(
                self.buffers[output],
                self.buffers_of(candidates.iter().copied())?,
            )),
            Wish::Overlap { output, input, lead } => {
                step.overlap(self.buffers[output], self.buffers[input], *lead as u64)
            }
        })
    }

    fn buffers_of(&mut self, values: impl IntoIterator<Item = ValueId>) -> Result<Vec<BufferId>> {
        values.into_iter().filter_map(|value| self.buffer(value).transpose()).collect()
    }

    /// On a host, a vector that straddles two cache lines takes twice as long to load.
    fn alignment(&self, id: ValueId, ty: &TensorType) -> u64 {
        let is_wide = self.target == Target::Host && ty.bytes() >= 1024;
        let least = if self.in_words.contains(&id) { 4 } else { 1 };
        if is_wide { 64 } else { ty.dtype.size().max(least) as u64 }
    }

    /// The planner's name for a tensor that is not a constant.
    fn buffer(&mut self, id: ValueId) -> Result<Option<BufferId>> {
        let value = &self.method.values[id];
        let Some(ty) = value.ty.tensor().filter(|_| value.constant.is_none()) else {
            return Ok(None);
        };
        if !self.buffers.contains_key(&id) {
            check_size(value)?;
            let buffer = match self.method.needs_bytes(id) {
                true => self.problem.buffer(Buffer::new(ty.bytes() as u64, self.alignment(id, ty))),
                false => self.problem.reference(),
            };
            self.buffers.insert(id, buffer);
        }
        Ok(self.buffers.get(&id).copied())
    }
}

/// Refuses a tensor that a program cannot describe.
pub(crate) fn check_size(value: &Value) -> Result<()> {
    let Some(ty) = value.ty.tensor() else { return Ok(()) };
    let (name, bounds) = (value.name.to_string(), ty.bounds());
    for (axis, dim) in ty.dims.iter().enumerate().filter(|(_, dim)| *dim.range().end() == i64::MAX)
    {
        if let Some(symbol) = dim.open_symbol() {
            return Err(Error::Unbounded {
                value: name,
                axis,
                size: format!("{dim:?}"),
                symbol: symbol.to_string(),
            });
        }
    }
    let span = bounds.iter().fold(1_usize, |span, &size| span.saturating_mul(size.max(1)));
    if bounds.len() > MAX_RANK {
        Err(Error::TooLarge { value: name, limit: TOO_MANY_DIMENSIONS })
    } else if span > u32::MAX as usize || bounds.iter().any(|&size| size > i32::MAX as usize) {
        Err(Error::TooLarge {
            value: name,
            limit: "it may have 2^32 elements; split it, or lower a bound",
        })
    } else {
        Ok(())
    }
}
