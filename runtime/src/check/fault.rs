//! What a check can find, as plain numbers. `arenite_emitter::verify` puts names to them.

use core::fmt;

use thiserror::Error;

use crate::{LoadError, RunError};

/// Why a method cannot be checked, or why a checked call stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum CheckError {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error(transparent)]
    Run(#[from] RunError),
    #[error("arenite wrote the program, but its witness is missing; compile it again")]
    NoWitness,
    #[error("the method is too large to check; split it into several")]
    TooLarge,
    #[error("the checker was made for another method; give each method its own")]
    OtherMethod,
}

/// A way in which a program can give a wrong value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[error("{kind}, at {at}; `arenite verify` explains it")]
#[non_exhaustive]
pub struct Fault {
    /// What is wrong.
    pub kind: FaultKind,
    /// Where it shows: for most kinds, the read.
    pub at: Moment,
    /// The value that suffers. An index past the method's values is a tensor that only erased
    /// steps mention.
    pub value: Option<usize>,
    /// The value that is in its way or in its place.
    pub other: Option<usize>,
    /// The bytes of the value.
    pub bytes: Option<Span>,
    /// Where the value was produced.
    pub produced: Option<Moment>,
    /// Where its bytes were overwritten.
    pub overwritten: Option<Moment>,
}

impl Fault {
    #[doc(hidden)]
    pub fn new(kind: FaultKind, at: Moment, value: Option<usize>) -> Self {
        Self { kind, at, value, other: None, bytes: None, produced: None, overwritten: None }
    }
}

/// The kinds of [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum FaultKind {
    #[error("a value is overwritten before it is read")]
    Overwritten,
    #[error("an output overlaps another tensor of the same step")]
    Overlap,
    #[error("a value is read before anything has produced it")]
    Undefined,
    #[error("state has no initial value")]
    NoInitialValue,
    #[error("a view looks for a moved value at an address that the value never has")]
    ViewOfMoved,
    #[error("a copy is left out, but its source is not where its target needs it")]
    Misplaced,
    #[error("the program departs from its witness")]
    Departs,
    #[error("a tensor lies outside its arena")]
    OutOfRange,
    #[error("a tensor is not aligned for its dtype")]
    Misaligned,
    #[error("an input, state or a constant is redirected")]
    Redirected,
    #[error("a constant is written")]
    ConstantWritten,
    #[error("methods disagree about the bytes of shared state")]
    SharedState,
    #[error("a loop of bands finds other rows than it is meant to")]
    OutOfStep,
}

/// A point in a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// Its start, when the inputs and the state are in place.
    Entry,
    /// The instruction with this index.
    Instruction(usize),
    /// A step that needs no instruction, ahead of the instruction with this index.
    Before(usize),
    /// Its end, when the caller reads the outputs and the state is left for the next call.
    Exit,
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Entry => f.write_str("the start of the call"),
            Self::Instruction(index) => write!(f, "instruction {index}"),
            Self::Before(index) => write!(f, "an erased step before instruction {index}"),
            Self::Exit => f.write_str("the end of the call"),
        }
    }
}

/// The bytes `start..end` of an arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "the type's own line says it")]
pub struct Span {
    pub arena: usize,
    pub start: u64,
    pub end: u64,
}

/// Which way a conditional jump goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    /// The index of the jump.
    pub instruction: usize,
    /// The value of its condition.
    pub condition: bool,
}
