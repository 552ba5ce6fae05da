//! Load errors with the names that the core cannot own.

use std::borrow::ToOwned;
use std::string::String;
use std::vec::Vec;
use std::{format, io};

use thiserror::Error;

use crate::format::Instruction;
use crate::limits::MAX_MEMORY_BYTES;
use crate::method::Kernels;
use crate::{LoadError, MethodMeta, OperatorSet, RunError};

/// Why a [`Model`](super::Model) cannot be loaded.
#[derive(Debug, Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum ModelError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error(transparent)]
    Run(#[from] RunError),
    #[error("the program has no method {wanted:?}; choose one of {known:?}")]
    NoSuchMethod { wanted: String, known: Vec<String> },
    #[error("there is no kernel for {0:?}; register one, or export the model without it")]
    MissingOperators(Vec<String>),
    #[error(
        "the program calls the delegate {0:?}, which only ExecuTorch can run; \
         compile the model's .pt2 with `arenite compile` instead"
    )]
    Delegate(String),
    #[error("the weight {0:?} is kept outside the program; supply the .ptd file that has it")]
    MissingWeight(String),
    #[error(
        "the weight {name:?} is {found} in the .ptd file, but the program needs {expected}; \
         supply the file that was exported with it"
    )]
    WeightMismatch { name: String, expected: String, found: String },
    #[error(
        "the program takes strides of a tensor that is not row-major; run `arenite compile` on it first"
    )]
    StridesOfDimOrder,
    #[error("the program asks for {bytes} bytes of memory, more than this machine will give")]
    OutOfMemory { bytes: u64 },
    #[error("cannot start {threads} threads ({cause}); ask for fewer")]
    Threads { threads: usize, cause: io::Error },
    #[error(
        "the method asks for {bytes} bytes of memory, past the limit of {} GiB; \
         compile it again, with lower bounds if it is that large",
        MAX_MEMORY_BYTES >> 30
    )]
    PastMemoryLimit { bytes: u64 },
}

impl ModelError {
    /// Replaces the indices in `error` by names.
    pub(super) fn with_names(
        error: LoadError,
        meta: &MethodMeta<'_>,
        operators: OperatorSet<'_>,
    ) -> Self {
        let named = match error {
            LoadError::MissingOperator { .. } | LoadError::Delegate { .. } => first_delegate(meta)
                .map(|backend| Self::Delegate(backend.to_owned()))
                .or_else(|| missing_operators(meta, operators).map(Self::MissingOperators)),
            _ => None,
        };
        named.unwrap_or(Self::Load(error))
    }
}

fn first_delegate<'a>(meta: &MethodMeta<'a>) -> Option<&'a str> {
    meta.instructions().find_map(|instruction| match instruction {
        Ok(Instruction::Delegate { delegate, .. }) => meta.delegate(delegate).ok(),
        _ => None,
    })
}

fn missing_operators(meta: &MethodMeta<'_>, operators: OperatorSet<'_>) -> Option<Vec<String>> {
    let missing: Vec<_> = Kernels::Groups(operators)
        .lacking(meta.operator_names())
        .map(|(name, overload)| format!("{name}.{overload}"))
        .collect();
    (!missing.is_empty()).then_some(missing)
}
