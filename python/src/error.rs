//! The library's errors as Python's exceptions, with the same messages but for flags.

use std::io;

use arenite::runtime::{LoadError, ModelError, RunError};
use arenite::{ArrayError, emitter};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pyo3::import_exception!(arenite, Error);
pyo3::import_exception!(arenite, CompileError);
pyo3::import_exception!(arenite, CallError);

pub(crate) type Result<T> = std::result::Result<T, Failure>;

/// An exception that `?` makes of Python's errors and of the library's alike.
pub(crate) struct Failure(PyErr);

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<arenite::Error> for Failure {
    fn from(error: arenite::Error) -> Self {
        use arenite::Error::{Call, Compile, Io, Write};

        let message = in_pythons_words(&error.to_string());
        let exception = match error.root() {
            Io(cause) | Write { cause, .. } => io::Error::new(cause.kind(), message).into(),
            Compile(_) => CompileError::new_err(message),
            Call { .. } => CallError::new_err(message),
            _ => Error::new_err(message),
        };
        if let Some(hint) = hint(error.root()) {
            _ = Python::attach(|py| exception.add_note(py, format!("hint: {hint}")));
        }
        Self(exception)
    }
}

macro_rules! through_the_library {
    ($($error:ty),*) => {$(
        impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                arenite::Error::from(error).into()
            }
        }
    )*};
}

through_the_library!(ArrayError, LoadError, ModelError, emitter::Error, io::Error);

impl From<RunError> for Failure {
    fn from(error: RunError) -> Self {
        ModelError::from(error).into()
    }
}

pub(crate) fn misuse<T>(message: &str) -> Result<T> {
    Err(PyValueError::new_err(message.to_owned()).into())
}

/// Turns each flag of the command that a message quotes into the argument of `compile`.
fn in_pythons_words(message: &str) -> String {
    let argument = |quoted: &str| {
        let words = quoted.strip_prefix("--")?;
        let (flag, value) = words.split_once(' ').unwrap_or((words, ""));
        Some(match (flag, value.rsplit_once('=')) {
            ("bound", Some((size, most))) => format!("bounds={{{size:?}: {most}}}"),
            ("feed" | "slide", Some((axis, step))) => format!("{flag}=({axis}, {step})"),
            _ if value.is_empty() => format!("{}=True", flag.replace('-', "_")),
            _ => format!("{flag}={value:?}"),
        })
    };
    Vec::from_iter(message.split('`').map(|part| argument(part).unwrap_or(part.to_owned())))
        .join("`")
}

/// The argument that cures it.
fn hint(error: &arenite::Error) -> Option<String> {
    use arenite::Error::{Call, Model};

    Some(match error {
        Call { cause: arenite::CallError::DType { .. }, .. } => {
            "program.instance(convert=True) converts it".to_owned()
        }
        Model(ModelError::MissingWeight(_)) => "give it with data=[\"FILE.ptd\"]".to_owned(),
        Model(ModelError::NoSuchMethod { .. }) => "choose with program.method(NAME)".to_owned(),
        _ => return None,
    })
}
