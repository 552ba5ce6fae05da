//! The subcommands, and the arguments that several of them take.

mod banks;
mod bench;
mod compile;
mod compile_flags;
mod completions;
mod embed;
mod entry;
mod inspect;
mod numbers;
mod plan;
mod run;
mod shared;
mod terminal;
mod tracing;
mod verify;

use std::io;

use arenite_runtime::{LoadError, ModelError, RunError};
pub use entry::run_command;

use crate::{CallError, EmbedError, Error, emitter};

type Result<T> = std::result::Result<T, Failure>;

/// How a subcommand ends when its input was good.
enum Outcome {
    /// Exit status 0.
    Fine,
    /// Exit status 1: it found what it was asked to look for, and has said so.
    Finding,
}

/// Why a subcommand could not do its work.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Library(#[from] Error),
    #[error("cannot write to standard output: {0}")]
    Stdout(#[from] io::Error),
    #[error("{0}")]
    Usage(String),
}

impl Failure {
    /// A model that does not fit is a finding. All else is bad input or usage.
    fn exit_status(&self) -> u8 {
        let Self::Library(error) = self else { return 2 };
        match error.root() {
            Error::Compile(
                emitter::Error::DoesNotFit { .. } | emitter::Error::TooLittleRam { .. },
            )
            | Error::Embed(EmbedError::DoesNotFit { .. }) => 1,
            _ => 2,
        }
    }

    /// The flag that cures it. The library's messages name no flags.
    fn hint(&self) -> Option<&'static str> {
        let Self::Library(error) = self else { return None };
        Some(match error.root() {
            Error::Call { cause: CallError::DType { .. }, .. } => "--convert converts it",
            Error::Call { cause: CallError::MissingInput { .. }, .. } => {
                "give inputs as .npy files after the program, or in an .npz with --calls"
            }
            Error::Call {
                cause: CallError::Run { cause: RunError::StepLimit { .. }, .. }, ..
            } => "--max-steps N allows more",
            Error::Model(ModelError::MissingWeight(_)) => "give it with --data FILE.ptd",
            Error::Model(ModelError::NoSuchMethod { .. }) => "choose with --method NAME",
            _ => return None,
        })
    }
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        Self::Library(error.into())
    }
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        Self::Library(error.into())
    }
}

/// Prints a value as one line of JSON.
fn print_json(out: &mut dyn io::Write, value: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}
