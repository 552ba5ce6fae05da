//! Reads `.pte`, `.bpte` and `.ptd` files in place. Every access is checked, so any bytes at all
//! are safe to read.

#[doc(hidden)]
pub mod bound;
mod bundle;
mod checksum;
#[doc(hidden)]
pub mod fields;
#[doc(hidden)]
pub mod flatbuffer;
mod instruction;
mod method;
mod program;
mod quantization;
mod stored;
mod value;
mod weights;

pub use bundle::{Bundle, Case, CaseValue, Suite};
pub use instruction::{Instruction, SourceLine};
pub use method::MethodMeta;
pub(crate) use method::OperatorNames;
pub use program::{ExternalData, Program};
pub use quantization::Quantization;
pub use stored::StoredTensor;
pub use value::{Allocation, Indices, TensorMeta, Value};
pub use weights::WeightFile;
