//! What can go wrong between a user's files and a model's answers.

use std::io;
use std::path::{Path, PathBuf};

use arenite_emitter::verify::Finding;
use arenite_runtime::check::CheckError;
use arenite_runtime::{DType, LoadError, ModelError, RunError};
use thiserror::Error;

use crate::{ArrayError, CsvError, EmbedError, FileKind};

/// Why a file cannot be used, or a call cannot be made.
#[derive(Debug, Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    InFile { path: PathBuf, cause: Box<Self> },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("this is {found}, not {wanted}; {}", found.advice())]
    WrongKind { found: FileKind, wanted: &'static str },
    #[error("the zip archive is damaged ({0}); copy or save it again")]
    Zip(String),
    #[error("{0}; save it again, without compression")]
    Expands(String),
    #[error(transparent)]
    Array(#[from] ArrayError),
    #[error("array {key:?}: {cause}")]
    Member { key: String, cause: ArrayError },
    #[error("array {key:?} {problem}; name the arrays call<i>.in<k> and call<i>.out<k>, from 0")]
    BadKey { key: String, problem: &'static str },
    #[error("there are {calls} calls but only {methods} method names; give a line for each call")]
    TooFewMethods { calls: usize, methods: usize },
    #[error(r#"{0}; write the banks as {{"banks": [{{"name": "sram", "bytes": 65536}}]}}"#)]
    Banks(String),
    #[error(transparent)]
    Compile(#[from] arenite_emitter::Error),
    #[error(transparent)]
    Csv(#[from] CsvError),
    #[error(transparent)]
    Embed(#[from] EmbedError),
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error("{fault}, and it cannot be repaired: {cause}")]
    Unsound { fault: &'static str, cause: Box<Self> },
    #[error("the program has no state {name:?}; choose among {known:?}")]
    NoSuchState { name: String, known: Vec<String> },
    #[error("the state {name:?} is {expected}, but was given {given}; convert or reshape it")]
    StateType { name: String, expected: String, given: String },
    #[error("call {call}: {cause}")]
    Call { call: usize, cause: CallError },
}

impl Error {
    /// Does `work`, and says that any error of it is about this file.
    #[doc(hidden)]
    pub fn in_file<T>(path: &Path, work: impl FnOnce() -> Result<T, Self>) -> Result<T, Self> {
        work().map_err(|cause| Self::InFile { path: path.to_owned(), cause: Box::new(cause) })
    }

    /// The error itself, without the file that it is about.
    pub fn root(&self) -> &Self {
        match self {
            Self::InFile { cause, .. } => cause.root(),
            other => other,
        }
    }
}

impl From<LoadError> for Error {
    fn from(error: LoadError) -> Self {
        Self::Model(error.into())
    }
}

/// Why one call failed. An `input` is described by its position, its name and its type.
#[derive(Debug, Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum CallError {
    #[error("{input} is not set; give every input anew for each call")]
    MissingInput { input: String },
    #[error("there is no input {given}; the method takes {inputs}")]
    UnknownInput { given: String, inputs: String },
    #[error("{input} is given twice; give it by position or by name")]
    RepeatedInput { input: String },
    #[error("{input} was given {found} elements; save it in the right dtype")]
    DType { input: String, found: DType },
    #[error("{input} was given {value}, which it cannot hold; correct the array")]
    Unconvertible { input: String, value: String },
    #[error("{input} was fixed at export, and was given {given}; export again to change it")]
    FixedInput { input: String, given: String },
    #[error("{input} was given {given}: {cause}")]
    Input { input: String, given: String, cause: RunError },
    #[error("stopped before a wrong value was used\n{0}")]
    Corruption(Box<Finding>),
    #[error("the call cannot be checked: {0}")]
    Unchecked(Box<CheckError>),
    #[error("the model does not take these inputs: {message}{origin}")]
    Assertion { message: String, origin: String },
    /// `origin` is empty, or lines that lead back to the model's source.
    #[error("{cause}{origin}")]
    Run { cause: RunError, origin: String },
}
