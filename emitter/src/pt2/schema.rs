//! The parts of PyTorch's export schema (`torch/_export/serde/schema.py`) that arenite reads.

#![allow(clippy::enum_variant_names, reason = "the names are PyTorch's")]

use std::collections::HashMap;

use arenite_runtime::DType;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::error::{Result, unsupported};

/// The newest major version of the schema that arenite reads. Minor versions only add to it.
pub(super) const MAJOR_VERSION: u32 = 8;

/// What every version of the schema starts with.
#[derive(Deserialize)]
pub(super) struct Header {
    pub(super) schema_version: Version,
}

#[derive(Deserialize)]
pub(super) struct Version {
    pub(super) major: u32,
    pub(super) minor: u32,
}

#[derive(Deserialize)]
pub(super) struct Export {
    pub(super) graph_module: GraphModule,
    pub(super) range_constraints: HashMap<String, RangeConstraint>,
    #[serde(default)]
    pub(super) guards_code: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct RangeConstraint {
    pub(super) min_val: Option<i64>,
    pub(super) max_val: Option<i64>,
}

#[derive(Deserialize)]
pub(super) struct GraphModule {
    pub(super) graph: Graph,
    pub(super) signature: Signature,
    pub(super) module_call_graph: Vec<ModuleCall>,
}

#[derive(Deserialize)]
pub(super) struct ModuleCall {
    pub(super) signature: Option<Trees>,
}

#[derive(Deserialize)]
pub(super) struct Trees {
    pub(super) in_spec: String,
    pub(super) out_spec: String,
    pub(super) forward_arg_names: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(super) struct Graph {
    pub(super) inputs: Vec<Argument>,
    pub(super) outputs: Vec<Argument>,
    pub(super) nodes: Vec<Node>,
    pub(super) tensor_values: HashMap<String, TensorMeta>,
    pub(super) sym_int_values: HashMap<String, SymInt>,
}

#[derive(Deserialize)]
pub(super) struct Node {
    pub(super) target: String,
    pub(super) inputs: Vec<NamedArgument>,
    pub(super) outputs: Vec<Argument>,
    pub(super) metadata: NodeMetadata,
    pub(super) name: Option<String>,
}

impl Node {
    pub(super) fn argument(&self, name: &str) -> Option<&Argument> {
        self.inputs.iter().find(|input| input.name == name).map(|input| &input.arg)
    }
}

#[derive(Deserialize)]
pub(super) struct NodeMetadata {
    pub(super) stack_trace: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct NamedArgument {
    pub(super) name: String,
    pub(super) arg: Argument,
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub(super) name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Argument {
    AsNone(IgnoredAny),
    AsTensor(Named),
    AsTensors(Vec<Named>),
    AsOptionalTensor(Box<Argument>),
    AsOptionalTensors(Vec<Argument>),
    AsInt(i64),
    AsInts(Vec<i64>),
    AsFloat(Float),
    AsFloats(Vec<Float>),
    AsComplex {
        real: Float,
        imag: Float,
    },
    AsBool(bool),
    AsBools(Vec<bool>),
    AsString(String),
    /// Inside the three kinds of symbolic number: the value of that name.
    AsName(String),
    AsSymInt(Box<Argument>),
    AsSymInts(Vec<Argument>),
    AsSymFloat(Box<Argument>),
    AsSymFloats(Vec<Argument>),
    AsSymBool(Box<Argument>),
    AsSymBools(Vec<Argument>),
    AsScalarType(ScalarType),
    AsGraph(Box<Subgraph>),
    AsOperator(String),
    /// Every tensor is row-major and on the CPU, whatever these say.
    #[serde(rename = "as_memory_format", alias = "as_layout", alias = "as_device")]
    AsPlacement(IgnoredAny),
    #[serde(
        rename = "as_custom_obj",
        alias = "as_strings",
        alias = "as_nested_tensors",
        alias = "as_int_lists",
        alias = "as_float_lists",
        alias = "as_string_to_argument"
    )]
    AsOther(IgnoredAny),
}

impl Argument {
    pub(super) fn graph(&self) -> Option<&Graph> {
        match self {
            Self::AsGraph(subgraph) => Some(&subgraph.graph),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Subgraph {
    pub(super) graph: Graph,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub(super) struct Float(pub(super) f64);

impl TryFrom<serde_json::Value> for Float {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> std::result::Result<Self, Self::Error> {
        let spelt_out = || value.as_str()?.parse().ok();
        value.as_f64().or_else(spelt_out).map(Self).ok_or("expected a float")
    }
}

/// The export's own numbering, which is not that of `torch.dtype`.
#[derive(Clone, Copy, Deserialize, PartialEq)]
pub(super) struct ScalarType(pub(super) u32);

impl ScalarType {
    /// Such a tensor is held as floats, with one more dimension for its two parts.
    pub(super) fn is_complex(self) -> bool {
        (9..=11).contains(&self.0)
    }

    /// Such a tensor is held as `int32`.
    pub(super) fn is_uint16(self) -> bool {
        self.0 == 28
    }

    /// The dtype that holds its elements, or their parts.
    pub(super) fn dtype(self) -> Result<DType> {
        use DType::*;
        let lacking = match self.0 {
            code @ 1..=11 => {
                return Ok([U8, I8, I16, I32, I64, F16, F32, F64, F16, F32, F64][code as usize - 1]);
            }
            12 => return Ok(Bool),
            13 => return Ok(BF16),
            28 => return Ok(I32),
            34 | 35 => "uint32 or uint64",
            29..=33 => "float8",
            _ => "such",
        };
        Err(unsupported!("arenite has no {lacking} tensors"))
    }
}

#[derive(Deserialize)]
pub(super) struct TensorMeta {
    pub(super) dtype: ScalarType,
    pub(super) sizes: Vec<SymInt>,
    pub(super) strides: Vec<SymInt>,
    pub(super) storage_offset: SymInt,
    pub(super) device: Device,
}

#[derive(Deserialize)]
pub(super) struct Device {
    #[serde(rename = "type")]
    pub(super) kind: String,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(super) enum SymInt {
    AsInt(i64),
    AsExpr { expr_str: String, hint: Option<Box<SymInt>> },
}

impl SymInt {
    /// Its value for the export's example inputs.
    pub(super) fn example(&self) -> Option<i64> {
        match self {
            Self::AsInt(value) => Some(*value),
            Self::AsExpr { hint, .. } => hint.as_ref()?.example(),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Signature {
    pub(super) input_specs: Vec<InputSpec>,
    pub(super) output_specs: Vec<OutputSpec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum InputSpec {
    UserInput(IgnoredAny),
    ConstantInput(Named),
    #[serde(rename = "parameter", alias = "buffer", alias = "tensor_constant")]
    Weight(ModuleTensor),
    Token(IgnoredAny),
    CustomObj(IgnoredAny),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum OutputSpec {
    UserOutput(IgnoredAny),
    #[serde(rename = "buffer_mutation", alias = "parameter_mutation")]
    WeightMutation(ModuleTensor),
    UserInputMutation {
        user_input_name: String,
    },
    Token(IgnoredAny),
    #[serde(
        rename = "loss_output",
        alias = "gradient_to_parameter",
        alias = "gradient_to_user_input"
    )]
    Training(IgnoredAny),
}

#[derive(Deserialize)]
pub(super) struct ModuleTensor {
    #[serde(rename = "parameter_name", alias = "buffer_name", alias = "tensor_constant_name")]
    pub(super) name: String,
}

#[derive(Deserialize)]
pub(super) struct PayloadConfig {
    pub(super) config: HashMap<String, Payload>,
}

#[derive(Deserialize)]
pub(super) struct Payload {
    pub(super) path_name: String,
    pub(super) use_pickle: bool,
    pub(super) tensor_meta: Option<TensorMeta>,
}

/// The values that an argument names, each with the argument, which tells their kind.
pub(super) fn names(argument: &Argument) -> Vec<(&str, &Argument)> {
    use Argument::*;
    let inner = match argument {
        AsTensor(tensor) => vec![tensor.name.as_str()],
        AsName(name) => vec![name.as_str()],
        AsTensors(items) => items.iter().map(|item| item.name.as_str()).collect(),
        AsOptionalTensor(item) | AsSymInt(item) | AsSymFloat(item) | AsSymBool(item) => {
            names(item).into_iter().map(|(name, _)| name).collect()
        }
        AsOptionalTensors(items) | AsSymInts(items) | AsSymFloats(items) | AsSymBools(items) => {
            items.iter().flat_map(names).map(|(name, _)| name).collect()
        }
        _ => Vec::new(),
    };
    inner.into_iter().map(|name| (name, argument)).collect()
}
