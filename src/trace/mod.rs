//! Records every intermediate value of a call, to find the first wrong layer.

mod compare;
mod trips;

use std::collections::HashMap;
use std::fmt::Write as _;
use std::io::{self, Write};

use arenite_runtime::format::Instruction;
use arenite_runtime::{EValue, LoadError, MethodMeta, Model, Progress, RunError};
pub use compare::{Comparison, Divergence};
use trips::Trips;

use crate::data::write_npz;
use crate::{Array, Call, Error, Names, Session};
use arenite_runtime::usage::{Operand, operands};

/// The most characters of a name that go into a key.
const MAX_NAME: usize = 200;

/// All that one call computed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trace {
    /// What each instruction wrote, in order. An erased step has no instruction, so no entry.
    pub values: Vec<Intermediate>,
    /// The outputs, as [`Session::call`] gives them.
    pub outputs: Vec<Array>,
}

/// A tensor or a number, just after it was written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Intermediate {
    /// Its PyTorch node, or its index, such as `%12`, in a program that keeps no names.
    pub name: String,
    /// The trip of each loop around it, outermost first, from 0.
    pub trips: Vec<usize>,
    /// The instruction that wrote it.
    pub instruction: usize,
    /// Its elements. The image of a fused convolution or pooling is in PyTorch's order.
    pub array: Array,
}

impl Intermediate {
    /// Its name and its trips, such as `tanh[2]`, in characters that are safe in a file's name.
    pub fn label(&self) -> String {
        let safe = |letter: char| match letter {
            '/' | '\\' | '#' => '_',
            _ if letter.is_control() => '_',
            _ => letter,
        };
        let mut label: String = self.name.chars().take(MAX_NAME).map(safe).collect();
        self.trips.iter().for_each(|trip| _ = write!(label, "[{trip}]"));
        label
    }
}

impl Session {
    /// Makes a call one instruction at a time, and keeps a copy of all that they write.
    pub fn trace(&mut self, call: &Call) -> Result<Trace, Error> {
        if let Some(method) = &call.method {
            self.model_mut().select(method)?;
        }
        let meta = self.model().method().meta();
        let (results, mut trips, mut values) = (results(meta)?, Trips::of(meta)?, Vec::new());
        let outputs = self.call_by(call, |session| {
            let (model, mut instruction) = (session.model_mut(), 0);
            let limit = model.step_limit().unwrap_or(usize::MAX);
            for _ in 0..limit {
                let progress = model.execute_at_most(1)?;
                trips.reach(instruction);
                for Written { value, name, is_channels_last } in
                    results.get(instruction).into_iter().flatten()
                {
                    let Some(array) = read(model, *value)? else { continue };
                    let array =
                        is_channels_last.then(|| array.channels_first()).flatten().unwrap_or(array);
                    let (name, trips) = (name.clone(), trips.now());
                    values.push(Intermediate { name, trips, instruction, array });
                }
                let Progress::Paused { next } = progress else { return Ok(()) };
                trips.leave(instruction, next);
                instruction = next;
            }
            model.cancel();
            Err(RunError::StepLimit { limit }.into())
        })?;
        Ok(Trace { values, outputs })
    }
}

impl Trace {
    /// What another implementation computed, such as PyTorch, to [compare](Self::compare) with:
    /// each value's name, trips and elements. It has no instructions, so they all count as 0.
    #[doc(hidden)]
    pub fn from_values(values: impl IntoIterator<Item = (String, Vec<usize>, Array)>) -> Self {
        let value = |(name, trips, array)| Intermediate { name, trips, instruction: 0, array };
        Self { values: values.into_iter().map(value).collect(), outputs: Vec::new() }
    }

    /// Writes the traces of successive calls as an `.npz`, with keys such as `call0.tanh[2]`.
    ///
    /// Where a node took several instructions, the last has that key, and the others end in `#0`,
    /// `#1` and so on.
    pub fn write_npz(traces: &[Self], writer: impl Write) -> io::Result<()> {
        let arrays = traces.iter().enumerate().flat_map(|(call, trace)| {
            let keys = trace.keys().into_iter().map(move |key| format!("call{call}.{key}"));
            keys.zip(trace.values.iter().map(|value| &value.array))
        });
        write_npz(arrays, writer)
    }

    fn keys(&self) -> Vec<String> {
        let mut keys: Vec<_> = self.values.iter().map(Intermediate::label).collect();
        let mut latest = HashMap::new();
        for position in 0..keys.len() {
            let (last, parts) = latest.entry(keys[position].clone()).or_insert((position, 0));
            if *last != position {
                keys[*last] += &format!("#{parts}");
                (*last, *parts) = (position, *parts + 1);
            }
        }
        keys
    }
}

struct Written {
    value: usize,
    name: String,
    is_channels_last: bool,
}

/// For each instruction, the values that it writes.
fn results(meta: &MethodMeta<'_>) -> Result<Vec<Vec<Written>>, LoadError> {
    let names = Names::of(meta);
    let name = |value: usize| match meta.program().is_made_by_arenite() {
        true => names.value(value).map(str::to_owned),
        false => Some(format!("%{value}")),
    };
    let written = |instruction| {
        let operator = match instruction {
            Instruction::Kernel { operator, .. } => meta.operator(operator)?.0,
            _ => "",
        };
        // Each row is kept where it is made. The whole stack at every trip would be quadratic.
        if operator == "executorch_prim::et_copy_index" {
            return Ok(Vec::new());
        }
        let is_channels_last = operator.starts_with("arenite::") && operator.ends_with("2d");
        let describe = |value| Some(Written { value, name: name(value)?, is_channels_last });
        let results = operands(meta, instruction)?.into_iter().filter(is_meaningful_result);
        Ok(results.flat_map(|result| result.values(meta)).filter_map(describe).collect())
    };
    meta.instructions().map(|instruction| written(instruction?)).collect()
}

/// What a kernel leaves in its scratch depends on what the plan put there before.
fn is_meaningful_result(operand: &Operand) -> bool {
    operand.is_result() && operand.parameter.is_none_or(|parameter| parameter.name != "scratch")
}

fn read(model: &Model, value: usize) -> Result<Option<Array>, RunError> {
    Ok(match model.method().value(value)? {
        EValue::Tensor(tensor) => {
            Some(tensor.try_into().map_err(|cause| RunError::Value { value, cause })?)
        }
        EValue::Scalar(scalar) => Some(Array::of_scalar(scalar)),
        _ => None,
    })
}
