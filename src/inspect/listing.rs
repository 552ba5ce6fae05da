//! Spells instructions: `%3@32: float32[2, 4] = aten::add.out(%0@64, const %2, alpha=1)`.

use std::collections::HashSet;

use arenite_runtime::format::{Indices, Instruction, TensorMeta, Value};
use arenite_runtime::{LoadError, MethodMeta, ParamType};
use serde::Serialize;

use crate::Names;
use crate::names::{tensor_type, type_name};
use arenite_runtime::usage::{Operand, operands};

/// One instruction.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// An operator's full name, a delegate's backend, `move`, `jump` or `free`.
    pub operator: String,
    /// The values that it takes.
    pub arguments: Vec<usize>,
    /// The values that it writes or redirects.
    pub results: Vec<usize>,
    /// All of it in words, with each tensor's offset.
    pub text: String,
    /// The node of PyTorch's graph that it came from.
    pub node: Option<String>,
    /// The Python lines that led to it, outermost first.
    pub source: Vec<String>,
}

pub(super) fn steps(meta: &MethodMeta<'_>, names: &Names<'_>) -> Result<Vec<Step>, LoadError> {
    let mut computed = HashSet::new();
    for instruction in meta.instructions() {
        let results = operands(meta, instruction?)?.into_iter().filter(Operand::is_result);
        computed.extend(results.map(|operand| operand.value));
    }
    let speller = Speller { meta, names, computed };
    (0..meta.instructions().len()).map(|index| speller.step(index)).collect()
}

struct Speller<'s> {
    meta: &'s MethodMeta<'s>,
    names: &'s Names<'s>,
    /// The values that instructions write. Any other number is shown as a literal.
    computed: HashSet<usize>,
}

impl Speller<'_> {
    fn step(&self, index: usize) -> Result<Step, LoadError> {
        let instruction = self.meta.instruction(index)?;
        let (results, arguments): (Vec<_>, Vec<_>) =
            operands(self.meta, instruction)?.into_iter().partition(Operand::is_result);
        let values =
            |list: &[Operand]| list.iter().flat_map(|it| it.values(self.meta)).collect::<Vec<_>>();
        let given = join(arguments.iter().map(|operand| self.argument(operand)));
        let (arguments, results) = (values(&arguments), values(&results));

        let operator = self.operator(instruction)?;
        let action = match instruction {
            Instruction::Kernel { .. } => format!("{operator}({given})"),
            Instruction::Delegate { .. } => format!("delegate {operator}({given})"),
            Instruction::JumpFalse { destination, .. } if given == "false" => {
                format!("jump to {destination}")
            }
            Instruction::JumpFalse { destination, .. } => {
                format!("jump to {destination} unless {given}")
            }
            _ => format!("{operator} {given}"),
        };
        let text = match join(results.iter().map(|&value| self.result(value))) {
            targets if targets.is_empty() => action,
            targets => format!("{targets} = {action}"),
        };
        let (node, source) = (self.names.node(index).map(str::to_owned), self.names.source(index));
        Ok(Step { operator, arguments, results, text, node, source })
    }

    fn operator(&self, instruction: Instruction<'_>) -> Result<String, LoadError> {
        Ok(match instruction {
            Instruction::Kernel { operator, .. } => match self.meta.operator(operator)? {
                (name, "") => name.to_owned(),
                (name, overload) => format!("{name}.{overload}"),
            },
            Instruction::Delegate { delegate, .. } => self.meta.delegate(delegate)?.to_owned(),
            Instruction::Move { .. } => "move".to_owned(),
            Instruction::JumpFalse { .. } => "jump".to_owned(),
            Instruction::Free { .. } => "free".to_owned(),
            _ => "unknown".to_owned(),
        })
    }

    fn argument(&self, operand: &Operand) -> String {
        let text = self.value(operand.value);
        match operand.parameter {
            Some(known) if !matches!(known.kind, ParamType::Tensor | ParamType::Tensors) => {
                format!("{}={text}", known.name)
            }
            _ => text,
        }
    }

    fn result(&self, value: usize) -> String {
        match self.meta.value(value) {
            Ok(Value::Tensor(tensor)) => {
                format!("{}: {}", self.tensor(&tensor), tensor_type(&tensor))
            }
            _ => format!("%{value}"),
        }
    }

    fn value(&self, value: usize) -> String {
        let items = match self.meta.value(value) {
            Ok(Value::Ints(list) | Value::Tensors(list) | Value::OptionalTensors(list)) => {
                join(list.iter().map(|entry| self.entry(entry)))
            }
            Ok(Value::Floats(list)) => {
                join(list.iter().map(|&x| format!("{:?}", f64::from_le_bytes(x))))
            }
            Ok(Value::Bools(list)) => join(list.iter().map(|&truth| (truth != 0).to_string())),
            _ => return self.entry(value),
        };
        format!("[{items}]")
    }

    /// A value that is not a list.
    fn entry(&self, value: usize) -> String {
        match self.meta.value(value) {
            Ok(Value::Tensor(tensor)) => self.tensor(&tensor),
            Ok(literal) if !self.computed.contains(&value) => type_name(&literal),
            _ if value == Indices::ABSENT => type_name(&Value::None),
            _ => format!("%{value}"),
        }
    }

    fn tensor(&self, tensor: &TensorMeta<'_>) -> String {
        let value = tensor.index();
        match tensor.allocation() {
            Some(place) if self.meta.arenas().len() == 1 => format!("%{value}@{}", place.offset),
            Some(place) => format!("%{value}@{}:{}", place.arena, place.offset),
            None if tensor.has_data() => format!("const %{value}"),
            None => format!("%{value}"),
        }
    }
}

fn join(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}
