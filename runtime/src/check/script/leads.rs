//! Finds the calls whose output overlaps their input from far enough ahead.
//!
//! A [lead](crate::lead) is granted only between tensors with addresses of their own, and only if it
//! follows from what no instruction can change. So it holds on every path, or on none.

use super::build::Builder;
use super::{Access, Entry, Kind};
use crate::check::{CheckError, Moment, Span};
use crate::format::{Indices, Instruction, Value};
use crate::{Arguments, MethodMeta, Scalar, Shape};

impl Builder<'_, '_> {
    pub(super) fn grant_leads(&mut self) -> Result<(), CheckError> {
        let mut start = 0;
        for step in 0..self.steps.len {
            let (moment, end) =
                (self.steps.as_mut()[step].moment, self.steps.as_mut()[step].accesses_end);
            let accesses = &mut self.accesses.as_mut()[core::mem::replace(&mut start, end)..end];
            if let Moment::Instruction(index) = moment
                && let Instruction::Kernel { operator, args } = self.method.instruction(index)?
                && let Some(Some(operator)) = self.operators.get(operator)
                && let [Access::Read { value, .. }, ref rest @ ..] = *accesses
                && let Some(lead) =
                    operator.lead(&Fixed { method: self.method, args, values: self.values })
                && args.get(0) == Some(value)
                && keeps_ahead(self.values, value, rest, lead as u64) == Some(true)
            {
                accesses[0] = Access::Consume(value);
            }
        }
        Ok(())
    }
}

/// Whether the first write starts `lead` bytes before the input, and no other write touches it.
fn keeps_ahead(values: &[Entry], input: usize, accesses: &[Access], lead: u64) -> Option<bool> {
    let span = |value: usize| values[value].span.filter(|_| values[value].has_own_bytes());
    let mut writes = accesses.iter().filter_map(|access| match *access {
        Access::Write { value, .. } => Some(value),
        _ => None,
    });
    let (input, output) = (span(input)?, span(writes.next()?)?);
    let is_apart = |other: Span| {
        other.arena != input.arena || other.end <= input.start || input.end <= other.start
    };
    let mut others = writes.filter(|&other| values[other].kind != Kind::Constant);
    Some(
        output.arena == input.arena
            && output.start.saturating_add(lead) <= input.start
            && others.all(|other| span(other).is_some_and(is_apart)),
    )
}

/// Those of a call's arguments that are the same in every call.
struct Fixed<'f> {
    method: &'f MethodMeta<'f>,
    args: Indices<'f>,
    values: &'f [Entry],
}

impl Fixed<'_> {
    fn value(&self, position: usize) -> Option<Value<'_>> {
        self.method.value(self.args.get(position)?).ok()
    }

    fn literal(&self, value: usize) -> Option<Scalar> {
        match self.method.value(value) {
            Ok(Value::Scalar(scalar)) if !self.values[value].varies => Some(scalar),
            _ => None,
        }
    }
}

impl Arguments for Fixed<'_> {
    fn shape(&self, position: usize) -> Option<Shape> {
        let tensor = self.value(position)?.tensor()?;
        (!tensor.is_dynamic() && self.values[tensor.index()].has_own_bytes())
            .then(|| tensor.shape())
    }

    fn flag(&self, position: usize) -> Option<bool> {
        self.literal(self.args.get(position)?).map(Scalar::to_bool)
    }

    fn item(&self, position: usize, nth: usize) -> Option<(i64, usize)> {
        let Value::Ints(items) = self.value(position)? else { return None };
        Some((self.literal(items.get(nth)?).map(Scalar::to_i64)?, items.len()))
    }
}
