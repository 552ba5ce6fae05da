//! What can go wrong, by phase: loading a method, calling it, and inside one kernel.
//!
//! The tags are whole words, so that a 32-bit machine passes an error on with a few loads and stores.

use thiserror::Error;

use crate::{ALIGNMENT, DType, MAX_RANK};

/// Why a program cannot be read, or a method cannot be loaded.
///
/// It borrows no names, so that it can outlive the program. The indices that it gives resolve
/// through [`MethodMeta`](crate::MethodMeta).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
#[repr(u32)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum LoadError {
    #[error("this is not an ExecuTorch program (no ET12 mark); make one with `arenite compile`")]
    NotAProgram,
    #[error(
        "this is not a .ptd file of weights (no FT01 mark); give the one exported with the .pte"
    )]
    NotAWeightFile,
    #[error("the file is truncated: it has {found} of {needed} bytes; copy or download it again")]
    Truncated { needed: u64, found: usize },
    #[error("the program is damaged ({0}); copy or compile it again")]
    Malformed(&'static str),
    #[error("the program is damaged (its checksum is wrong); copy or compile it again")]
    WrongChecksum,
    #[error("the program has no checksum; `arenite compile` writes one")]
    NoChecksum,
    #[error("the program has format version {0}, which is newer than this runtime; upgrade it")]
    NewerFormat(u32),
    #[error("the model was embedded by another release of arenite; embed it again")]
    OtherRelease,
    #[error("the program has no method of that name; `arenite inspect` lists its methods")]
    NoSuchMethod,
    #[error("operator {index} of the method is not among those given; add it to the list")]
    MissingOperator { index: usize },
    #[error("instruction {instruction} calls a delegate; compile the model's .pt2 with arenite")]
    Delegate { instruction: usize },
    #[error("instruction {instruction} does not fit `{operator}`: {cause}; compile it again")]
    BadCall { instruction: usize, operator: &'static str, cause: KernelError },
    #[error(
        "a tensor has PyTorch's dtype number {code}, which arenite lacks; export another dtype"
    )]
    UnsupportedDType { code: i8 },
    #[error("this build has no {0} tensors; add that feature to those of arenite-runtime")]
    UnlinkedDType(DType),
    #[error("a tensor has over {MAX_RANK} dimensions or over 2^32 elements; reshape or split it")]
    TensorTooLarge,
    #[error("value {value} is a weight kept in another file; supply that data")]
    MissingExternalData { value: usize },
    #[error("the external data for value {value} has another shape; supply the matching file")]
    ExternalDataMismatch { value: usize },
    #[error("the plan needs {needed} arenas but {given} were given; see `MethodMeta::arenas`")]
    TooFewArenas { needed: usize, given: usize },
    #[error(
        "arena {arena} has {given} bytes but the plan needs {needed}; see `MethodMeta::arenas`"
    )]
    ArenaTooSmall { arena: usize, needed: u64, given: usize },
    #[error("the tables have {given} bytes but need {needed}; see `Method::requirements`")]
    TablesTooSmall { needed: usize, given: usize },
    #[error("the scratch has {given} bytes but needs {needed}; see `Method::requirements`")]
    ScratchTooSmall { needed: usize, given: usize },
    #[error("the checker has {given} bytes but needs {needed}; see `Checker::memory_bytes`")]
    CheckerTooSmall { needed: usize, given: usize },
    #[error("{0} is not aligned; place it at a multiple of {ALIGNMENT} bytes, as `Aligned` does")]
    Misaligned(&'static str),
    #[error("the model's static memory is given out once; keep it, and load each method into it")]
    MemoryTaken,
    #[error(
        "the update's inputs or outputs differ in number, dtype or shape from those that the \
         firmware was built for; update the firmware too"
    )]
    OtherInterface,
}

pub(crate) const NO_SUCH_VALUE: LoadError = LoadError::Malformed("a value is missing");

/// Why a call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
#[repr(u32)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum RunError {
    #[error("there is no input {index}: the method takes {count}")]
    NoSuchInput { index: usize, count: usize },
    #[error("there is no output {index}: the method gives {count}")]
    NoSuchOutput { index: usize, count: usize },
    #[error("input {input} was not set for this call; a call uses up its inputs, so set each anew")]
    InputNotSet { input: usize },
    #[error("input {input} must be {expected}")]
    InputKind { input: usize, expected: &'static str },
    #[error("input {input} is {found}, but the method takes {expected}; convert it")]
    InputDType { input: usize, expected: DType, found: DType },
    #[error("input {input} has {found} dimensions, but the method takes {expected}; reshape it")]
    InputRank { input: usize, expected: usize, found: usize },
    #[error(
        "dimension {axis} of input {input} is {found}, but the method takes {expected}; \
         reshape it, or export with that dimension dynamic"
    )]
    InputSize { input: usize, axis: usize, expected: usize, found: usize },
    #[error(
        "dimension {axis} of input {input} is {found}, past its bound of {bound}; \
         shorten it, or compile with a higher bound"
    )]
    InputPastBound { input: usize, axis: usize, bound: usize, found: usize },
    #[error(
        "input {input} was fixed at export and must keep that value; export again to change it"
    )]
    FixedInput { input: usize },
    #[error("output {index} is not a tensor; read it with `Method::output`")]
    NotATensor { index: usize },
    #[error("there are no outputs until a call has finished, or once an input is set again")]
    NoOutputsYet,
    #[error("the call has not ended after {limit} instructions, and may loop for ever")]
    StepLimit { limit: usize },
    #[error("a call is under way; finish it or cancel it first")]
    CallUnderWay,
    #[error("an earlier call ended half-way through changing the state; reset or set the state")]
    SpoiledState,
    #[error("value {value}: {cause}")]
    Value { value: usize, cause: KernelError },
    #[error("instruction {instruction} ({operator}): {cause}")]
    Instruction { instruction: usize, operator: &'static str, cause: KernelError },
}

/// Why a kernel, or an access to a tensor, failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
#[repr(u32)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum KernelError {
    #[error("argument {0} is missing or of the wrong kind")]
    BadArgument(usize),
    /// A condition on the arguments that does not hold, as a sentence.
    #[error("{0}")]
    Invalid(&'static str),
    #[error("expected {expected} elements, found {found}")]
    DTypeMismatch { expected: DType, found: DType },
    #[error("it does not take {0} tensors; convert them to another dtype")]
    UnsupportedDType(DType),
    #[error("expected {expected} dimensions, found {found}")]
    RankMismatch { expected: usize, found: usize },
    #[error("a tensor would have more than {MAX_RANK} dimensions")]
    RankTooHigh,
    #[error("sizes do not match: expected {expected}, found {found}")]
    SizeMismatch { expected: usize, found: usize },
    #[error("the tensor has no dimension {dim}")]
    NoSuchDim { dim: i64 },
    #[error("index {index} is out of range for size {size}")]
    IndexOutOfRange { size: usize, index: i64 },
    /// [`MethodMeta::assertion`](crate::MethodMeta::assertion) gives its message.
    #[error("one of the model's assertions failed, so it does not take these inputs")]
    Assertion,
    #[error("integer division by zero")]
    DivisionByZero,
    #[error("the result has {needed} elements, past its bound of {bound}; export a higher bound")]
    PastBound { needed: usize, bound: usize },
    #[error("an output overlaps another argument, so the memory plan is wrong; compile it again")]
    Overlap,
    #[error("a tensor has no memory; give an unplanned one some with `Method::attach`")]
    Unbound,
    #[error("a constant cannot be written")]
    ReadOnly,
    #[error("a tensor's bytes are not aligned for its dtype")]
    Misaligned,
}
