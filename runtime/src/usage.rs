//! What a method's instructions do with its values, and so which of them are its state.

#![allow(missing_docs, reason = "only arenite's own crates use it")]

use std::collections::{BTreeSet, HashSet};
use std::vec;
use std::vec::Vec;

use crate::format::{Indices, Instruction, TensorMeta, Value};
use crate::{LoadError, MethodMeta, Operator, Parameter, Role, ops};

/// One argument of an instruction.
#[derive(Debug)]
pub struct Operand {
    pub value: usize,
    pub role: Role,
    /// Its declaration, if it is an argument of an operator that arenite has.
    pub parameter: Option<Parameter>,
}

impl Operand {
    pub fn is_result(&self) -> bool {
        matches!(self.role, Role::Out | Role::InOut | Role::View)
    }

    /// The value itself, or the entries of a list of tensors.
    pub fn values(&self, meta: &MethodMeta<'_>) -> Vec<usize> {
        match meta.value(self.value) {
            Ok(Value::Tensors(list) | Value::OptionalTensors(list)) => list.iter().collect(),
            _ => vec![self.value],
        }
    }
}

pub fn operands(
    meta: &MethodMeta<'_>,
    instruction: Instruction<'_>,
) -> Result<Vec<Operand>, LoadError> {
    let plain = |value, role| Operand { value, role, parameter: None };
    // Where there is no declaration, ExecuTorch's convention puts the result last.
    let undeclared = |args: Indices<'_>| {
        let result = args.iter().last();
        let reads = args.iter().filter(|&value| Some(value) != result);
        reads
            .map(|value| plain(value, Role::Read))
            .chain(result.map(|value| plain(value, Role::Out)))
            .collect()
    };
    Ok(match instruction {
        Instruction::Kernel { operator, args } => {
            let (name, overload) = meta.operator(operator)?;
            match Operator::find(ops::ALL, name, overload) {
                Some(operator) => args
                    .iter()
                    .zip(operator.parameters())
                    .map(|(value, found)| Operand {
                        value,
                        role: found.role,
                        parameter: Some(found),
                    })
                    .collect(),
                None => undeclared(args),
            }
        }
        Instruction::Delegate { args, .. } => undeclared(args),
        Instruction::Move { from, to } => vec![plain(from, Role::Read), plain(to, Role::View)],
        Instruction::JumpFalse { condition, .. } => vec![plain(condition, Role::Read)],
        Instruction::Free { value } => vec![plain(value, Role::Meta)],
    })
}

/// A foreign program does not mark its state. It is what has a name, or is read before it is
/// written.
pub fn state_of<'a>(meta: &MethodMeta<'a>) -> Result<Vec<TensorMeta<'a>>, LoadError> {
    let is_foreign = !meta.program().is_made_by_arenite();
    let carried = if is_foreign { read_then_written(meta)? } else { BTreeSet::new() };
    let is_state = |tensor: &TensorMeta<'_>| {
        (tensor.allocation().is_some()
            || is_foreign && tensor.name().is_some() && !tensor.has_data())
            && (tensor.name().is_some() || carried.contains(&tensor.index()))
    };
    Ok(meta.tensors().flatten().filter(is_state).collect())
}

fn read_then_written(meta: &MethodMeta<'_>) -> Result<BTreeSet<usize>, LoadError> {
    let mut seen: HashSet<_> = meta.inputs().iter().collect();
    let (mut read_first, mut written) = (BTreeSet::new(), BTreeSet::new());
    for instruction in meta.instructions() {
        for operand in operands(meta, instruction?)?.iter().filter(|it| it.role != Role::Meta) {
            for value in operand.values(meta) {
                if operand.is_result() {
                    written.insert(value);
                }
                if seen.insert(value) && !operand.is_result() {
                    read_first.insert(value);
                }
            }
        }
    }
    Ok(&read_first & &written)
}

/// The tensors that a call may have written by the time that it reaches an instruction.
pub(crate) fn written_by<'a>(
    meta: &MethodMeta<'a>,
    mut reached: usize,
) -> Result<Vec<TensorMeta<'a>>, LoadError> {
    // An earlier trip of a loop around it has run the rest of that loop.
    for (at, instruction) in meta.instructions().enumerate() {
        if matches!(instruction?, Instruction::JumpFalse { destination, .. } if destination <= reached)
        {
            reached = reached.max(at);
        }
    }
    let mut written = Vec::new();
    for instruction in meta.instructions().take(reached + 1) {
        let operands = operands(meta, instruction?)?;
        let results = operands.iter().filter(|it| matches!(it.role, Role::Out | Role::InOut));
        let values = results.flat_map(|operand| operand.values(meta));
        written.extend(values.filter_map(|value| meta.value(value).ok()?.tensor()));
    }
    Ok(written)
}

/// Whether two tensors are planned into any of the same bytes.
pub(crate) fn overlap(a: &TensorMeta<'_>, b: &TensorMeta<'_>) -> bool {
    let Some((at, other)) = a.allocation().zip(b.allocation()) else { return false };
    at.arena == other.arena
        && at.offset < other.offset + b.bytes() as u64
        && other.offset < at.offset + a.bytes() as u64
}

/// Whether a call of `as_strided_copy` counts on a dim order, which this runtime does not keep.
pub fn strides_another_dim_order(meta: &MethodMeta<'_>) -> bool {
    meta.instructions().flatten().any(|instruction| {
        let Instruction::Kernel { operator, args } = instruction else { return false };
        let input = || meta.value(args.get(0)?).ok()?.tensor();
        meta.operator(operator).is_ok_and(|(name, _)| name == "aten::as_strided_copy")
            && input().is_some_and(|input| !input.is_row_major())
    })
}
