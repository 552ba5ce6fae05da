//! Why a model cannot be compiled.

use std::fmt;

use arenite_runtime::{KernelError, LoadError, ModelError};
use thiserror::Error;

use crate::FloatLayer;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a model cannot be compiled.
#[derive(Debug, Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("this is not a PyTorch export ({0}); save one with `torch.export.save`")]
    NotAnExport(String),
    #[error("the export is damaged ({0}); save or copy it again")]
    Damaged(String),
    #[error(
        "the model uses what arenite cannot compile:{}\nrewrite those parts{}",
        .0.iter().map(|node| format!("\n  {node}")).collect::<String>(),
        crate::decompose::advice(.0)
    )]
    UnsupportedNodes(Vec<UnsupportedNode>),
    #[error("the .tflite is damaged ({0}); convert or copy it again")]
    DamagedTfLite(String),
    #[error(
        "the model uses what arenite cannot compile:{}",
        .0.iter().map(|node| format!("\n  {node}")).collect::<String>()
    )]
    UnsupportedOperators(Vec<UnsupportedNode>),
    #[error("the model is in training mode; call `model.eval()` before exporting it")]
    TrainingMode,
    /// Something valid that arenite lacks. In an export these are gathered by node.
    #[error("{0}")]
    Unsupported(String),
    /// Operands that do not fit their operator, or another misuse of a [`Builder`](crate::Builder).
    #[error("{0}")]
    Invalid(String),
    #[error("in node {node:?}: {cause}")]
    #[non_exhaustive]
    InNode { node: String, cause: Box<Error> },
    #[error(
        "dimension {axis} of {value:?} has the size {size}, which has no upper bound, so no arena \
         can hold it; export it with `Dim(..., max=N)`, or compile with `--bound {symbol}=N`"
    )]
    #[non_exhaustive]
    Unbounded { value: String, axis: usize, size: String, symbol: String },
    #[error("{value:?} is too large: {limit}")]
    #[non_exhaustive]
    TooLarge { value: String, limit: &'static str },
    #[error("the model is too large: {0}")]
    PastLimit(String),
    #[error(
        "{0} leaves its work to a memory plan; use the operator that copies, which arenite erases"
    )]
    Nop(&'static str),
    /// `live` has the names and the bytes of the tensors in the bank at its `peak`.
    #[error(
        "bank {bank:?} is {shortfall} bytes too small; enlarge it, or add a bank to spill to. \
         It is fullest {peak}, where it holds:{}",
        .live.iter().map(|(name, bytes)| format!("\n  {bytes:>10}  {}", name.escape_debug())).collect::<String>()
    )]
    #[non_exhaustive]
    DoesNotFit { bank: String, shortfall: u64, peak: String, live: Vec<(String, u64)> },
    /// `layers` are the nodes that take the most in the smallest program.
    #[error(
        "the model does not fit in {limit} bytes of RAM; the least that it takes is {least}, which is set by {}",
        match &.layers[..] {
            [first, .., last] => format!("the layers from {first:?} to {last:?}"),
            [only] => format!("the layer {only:?}"),
            [] => "its inputs and outputs".to_owned(),
        }
    )]
    #[non_exhaustive]
    TooLittleRam { limit: u64, least: u64, layers: Vec<String> },
    /// An axis or a step of a [`Stream`](crate::Stream) that does not suit the model.
    #[error("{0}")]
    Stream(String),
    #[error("arenite cannot prove its own plan, which is a bug in arenite; report this:\n{0}")]
    Unproved(String),
    #[error(
        "the method {method:?} cannot be compiled anew{}: {reason}; compile the model's .pt2 instead",
        .instruction.map(|at| format!(" (instruction {at})")).unwrap_or_default()
    )]
    #[non_exhaustive]
    Refused { method: String, instruction: Option<usize>, reason: String },
    #[error("arenite made this program, but it has changed since; compile its .pt2 again:\n{0}")]
    Altered(String),
    /// A program that is to be lifted cannot be read, or lacks something.
    #[error(transparent)]
    Program(#[from] ModelError),
    #[error(
        "the model has no input that it quantizes, and no output that it dequantizes; \
         quantize it first, or compile without `--quantized-io`"
    )]
    NoQuantizedIo,
    #[error("{}\nquantize those too, or compile without `--require-integer`", FloatLayer::summary(.0))]
    NotInteger(Vec<FloatLayer>),
    #[error(
        "the model is not quantized; quantize it first, or compile without `--require-integer`"
    )]
    NotQuantized,
}

impl From<KernelError> for Error {
    fn from(error: KernelError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<LoadError> for Error {
    fn from(error: LoadError) -> Self {
        Self::Program(error.into())
    }
}

/// A node of an export, or an operator of a `.tflite`, that arenite cannot compile.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnsupportedNode {
    /// Its name in the export.
    pub node: String,
    /// Its operator, such as `aten.linalg_svd.default`.
    pub operator: String,
    /// What is lacking.
    pub reason: String,
}

impl fmt::Display for UnsupportedNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (node {:?}): {}", self.operator.escape_debug(), self.node, self.reason)
    }
}

/// An [`Error::Invalid`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}

/// An [`Error::Unsupported`] with a formatted message.
macro_rules! unsupported {
    ($($message:tt)*) => { $crate::Error::Unsupported(format!($($message)*)) };
}

pub(crate) use {invalid, unsupported};
