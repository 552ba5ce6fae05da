//! PyTorch's names for the parts of a program. Nothing needs them to run.

use std::collections::BTreeMap;
use std::fmt;

use arenite_runtime::format::fields::QUANTIZATION_KEY_PREFIX;
use arenite_runtime::{DType, MethodMeta, format};
use serde::{Deserialize, Serialize};

use crate::{FloatLayer, Streaming, image};

/// PyTorch's names for the parts of one method, which arenite keeps in a program's named data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Notes {
    /// For each argument of the module's `forward`, which may hold several inputs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parameters: Vec<String>,
    /// For each input.
    pub inputs: Vec<String>,
    /// For each output.
    pub outputs: Vec<String>,
    /// For each value. A literal has an empty name.
    pub values: Vec<String>,
    /// For each instruction, the node that it comes from.
    pub instructions: Vec<String>,
    /// For each arena.
    pub arenas: Vec<ArenaNotes>,
    /// What its quantized inputs, outputs and state stand for.
    #[serde(skip_serializing_if = "QuantizedIo::is_empty")]
    pub quantized: QuantizedIo,
    /// The layers that run in floats, if the model is quantized.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub float_layers: Vec<FloatLayer>,
    /// How it takes its first input, if in pieces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub streaming: Option<Streaming>,
}

/// The inputs, outputs and state whose integers stand for other values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct QuantizedIo {
    /// By position.
    pub inputs: BTreeMap<usize, Quantization>,
    /// By position.
    pub outputs: BTreeMap<usize, Quantization>,
    /// By name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub state: BTreeMap<String, Quantization>,
    /// By position, the step between the values of each output that the model dequantizes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub output_steps: BTreeMap<usize, f64>,
}

impl QuantizedIo {
    fn is_empty(&self) -> bool {
        !self.has_inputs_or_outputs() && self.state.is_empty() && self.output_steps.is_empty()
    }

    pub(crate) fn has_inputs_or_outputs(&self) -> bool {
        !self.inputs.is_empty() || !self.outputs.is_empty()
    }

    /// The same in a form that a firmware can read, since it has no parser for the notes.
    pub(crate) fn to_named_data(&self, method: &image::Method) -> Option<(String, Vec<u8>)> {
        let sides = [(&self.inputs, method.inputs.len()), (&self.outputs, method.outputs.len())];
        let ends = sides.into_iter().flat_map(|(ends, count)| (0..count).map(|at| ends.get(&at)));
        let record = |end: &Quantization| {
            format::Quantization::record(end.scale, end.zero_point, end.divides)
        };
        let bytes = ends.flat_map(|end| end.map(record).unwrap_or_default()).flatten().collect();
        self.has_inputs_or_outputs()
            .then(|| (format!("{QUANTIZATION_KEY_PREFIX}{}", method.name), bytes))
    }
}

/// What an integer stands for: `(integer - zero_point) × scale`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Quantization {
    /// The step from one integer to the next.
    pub scale: f64,
    /// The integer that stands for zero.
    pub zero_point: i32,
    /// That of the integers.
    #[serde(with = "by_name", default = "by_name::int8")]
    pub dtype: DType,
    /// Whether the model divides by the scale and rounds ties away from zero, as a `.tflite` does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) divides: bool,
}

mod by_name {
    use arenite_runtime::DType;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn int8() -> DType {
        DType::I8
    }

    pub(super) fn serialize<S: Serializer>(
        dtype: &DType,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(dtype.name())
    }

    pub(super) fn deserialize<'d, D: Deserializer<'d>>(deserializer: D) -> Result<DType, D::Error> {
        let name = String::deserialize(deserializer)?;
        DType::ALL
            .iter()
            .copied()
            .find(|dtype| dtype.name() == name)
            .ok_or_else(|| Error::custom("no such dtype"))
    }
}

impl fmt::Display for Quantization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "scale {}, zero point {}", self.scale, self.zero_point)
    }
}

/// What the planner knew about one arena.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ArenaNotes {
    /// The name of its [`Bank`](crate::Bank).
    pub bank: String,
    /// The alignment of that bank, which the arena's own address needs too.
    pub align: u64,
    /// No placement of its tensors is smaller than this.
    pub lower_bound: u64,
    /// Whether it is proved that no placement of its tensors is smaller than it is.
    pub optimal: bool,
}

impl Notes {
    /// The notes on a method, if its program has any that can be read.
    pub fn read(method: &MethodMeta<'_>) -> Option<Self> {
        serde_json::from_slice(method.program().named_data(&key(method.name())).ok()??).ok()
    }

    pub(crate) fn to_named_data(&self, method: &str) -> (String, Vec<u8>) {
        (key(method), serde_json::to_vec(self).expect("strings and numbers are valid JSON"))
    }
}

fn key(method: &str) -> String {
    format!("arenite.notes.{method}")
}
