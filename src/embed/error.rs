//! Why a program that runs on a host cannot go into a firmware.

use arenite_runtime::firmware::MAX_C_ARENAS;
use thiserror::Error;

/// Why a program cannot be embedded as asked.
#[derive(Debug, Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum EmbedError {
    #[error(
        "it needs {} bytes of RAM ({arenas} of arenas, {tables} of tables and {scratch} of \
         scratch), which is {} more than the {limit} that there are; quantize or shrink the model",
        arenas + tables + scratch,
        arenas + tables + scratch - limit
    )]
    DoesNotFit { arenas: u64, tables: u64, scratch: u64, limit: u64 },
    #[error(
        "it is already compiled, so its banks and its ends are fixed; embed the model's .pt2 or .tflite"
    )]
    AlreadyCompiled,
    #[error("{0}; make a program that a firmware can hold with `arenite compile`")]
    Unsuitable(&'static str),
    #[error("the program has no bank {wanted:?}; choose one of {known:?}")]
    NoSuchBank { wanted: String, known: Vec<String> },
    #[error("{0:?} cannot name a linker section; use only letters, digits and `._$,`")]
    BadSection(String),
    #[error("there is no operator {0:?}; give a full name, such as aten::add.out")]
    NoSuchOperator(String),
    #[error("{0:?} is not arenite's; embed as Rust, and say where the firmware declares it")]
    OwnOperator(String),
    #[error(
        "{0:?} cannot name a C header; use only letters, digits and `._-`, and not arenite.h or all.h"
    )]
    BadHeaderName(String),
    #[error("the program has {0} arenas, and C takes {MAX_C_ARENAS}; compile with fewer banks")]
    TooManyArenas(usize),
}
