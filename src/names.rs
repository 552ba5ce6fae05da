//! The words for a method's values and instructions: PyTorch's own, where the program keeps them.

use arenite_emitter::{ArenaNotes, FloatLayer, Notes, QuantizedIo, Streaming};
use arenite_runtime::MethodMeta;
use arenite_runtime::format::{SourceLine, TensorMeta, Value};
use arenite_runtime::limits::clipped;

use crate::Text;
use crate::trees::leaf_names;

/// What a method's inputs, outputs and instructions are called.
#[derive(Debug)]
pub struct Names<'a> {
    meta: MethodMeta<'a>,
    notes: Notes,
}

impl<'a> Names<'a> {
    /// Reads the names of a method.
    pub fn of(meta: &MethodMeta<'a>) -> Self {
        let mut notes = Notes::read(meta).unwrap_or_default();
        if let Ok(Some((inputs, outputs))) = meta.trees() {
            if notes.inputs.is_empty() {
                notes.inputs = leaf_names(inputs);
            }
            // An output's key says more than its node's name. Mutated inputs come before them all.
            notes.outputs.resize(meta.outputs().len(), String::new());
            let keyed = notes.outputs.iter_mut().rev().zip(leaf_names(outputs).into_iter().rev());
            keyed.filter(|(_, key)| !key.is_empty()).for_each(|(name, key)| *name = key);
        }
        Self { meta: *meta, notes }
    }

    /// The name of the input at this position.
    pub fn input(&self, position: usize) -> Option<&str> {
        noted(&self.notes.inputs, position)
    }

    /// The names of the arguments of the module's `forward`, if the program keeps them.
    #[doc(hidden)]
    pub fn parameters(&self) -> &[String] {
        &self.notes.parameters
    }

    /// The name of the output at this position.
    pub fn output(&self, position: usize) -> Option<&str> {
        noted(&self.notes.outputs, position)
    }

    /// The name of a value.
    pub fn value(&self, value: usize) -> Option<&str> {
        noted(&self.notes.values, value).or_else(|| self.meta.value(value).ok()?.tensor()?.name())
    }

    /// The node of PyTorch's graph that an instruction came from.
    pub fn node(&self, instruction: usize) -> Option<&str> {
        noted(&self.notes.instructions, instruction)
    }

    /// The Python lines that led to an instruction, outermost first.
    pub fn source(&self, instruction: usize) -> Vec<String> {
        let frames = self.meta.stack_trace(instruction).into_iter().flatten().flatten();
        frames
            // Code that PyTorch generated, as it does for a cond, is in no file that a user has.
            .filter(|frame| !frame.file.starts_with("<eval_with_key>"))
            .map(|SourceLine { file, line, function, code, .. }| {
                format!("{file}:{line} in {function}: {}", code.trim())
            })
            .collect()
    }

    pub(crate) fn quantized(&self) -> &QuantizedIo {
        &self.notes.quantized
    }

    pub(crate) fn float_layers(&self) -> &[FloatLayer] {
        &self.notes.float_layers
    }

    pub(crate) fn streaming(&self) -> Option<&Streaming> {
        self.notes.streaming.as_ref()
    }

    pub(crate) fn arena(&self, index: usize) -> Option<&ArenaNotes> {
        self.notes.arenas.get(index)
    }

    /// An input for a message, such as `input 0 (x: float32[2, 4])`.
    pub(crate) fn describe_input(&self, position: usize) -> String {
        let value = self.meta.inputs().get(position).and_then(|value| self.meta.value(value).ok());
        let kind = value.as_ref().map(type_name).unwrap_or_default();
        match self.input(position) {
            Some(name) => format!("input {position} ({}: {kind})", Text(name)),
            None => format!("input {position} ({kind})"),
        }
    }
}

fn noted(names: &[String], index: usize) -> Option<&str> {
    names.get(index).map(|name| clipped(name)).filter(|name| !name.is_empty())
}

/// A tensor's type, or the value of anything else.
pub(crate) fn type_name(value: &Value<'_>) -> String {
    match value {
        Value::Tensor(tensor) => tensor_type(tensor),
        Value::Scalar(scalar) => scalar.to_string(),
        Value::Str(text) => format!("{text:?}"),
        Value::None => "None".to_owned(),
        _ => "a list".to_owned(),
    }
}

/// Such as `float32[2, 4]`, or `float32[≤16, ≤4]` where the sizes are upper bounds.
pub(crate) fn tensor_type(tensor: &TensorMeta<'_>) -> String {
    let mark = if tensor.is_dynamic() { "≤" } else { "" };
    let sizes: Vec<_> = tensor.shape().iter().map(|size| format!("{mark}{size}")).collect();
    format!("{}[{}]", tensor.dtype(), sizes.join(", "))
}
