//! Compiles PyTorch models into fixed-arena programs, and runs them.
//!
//! This is all that the `arenite` command does, as a library:
//!
//! ```
//! use arenite::emitter::{ImportOptions, Options};
//! use arenite::{Calls, Session, Tolerance};
//!
//! let (import, options) = (ImportOptions::default(), Options::default());
//! let program = arenite::open_or_compile("sample/digits.pt2", &import, &options)?;
//! let mut session = Session::new(program, None)?;
//! for call in &Calls::read("sample/calls.npz")? {
//!     let outputs = session.call(call)?;
//!     assert_eq!(Tolerance::default().compare_all(&outputs, &call.recorded), []);
//! }
//! # Ok::<(), arenite::Error>(())
//! ```
//!
//! An application that only runs programs needs no more than [`runtime`].

#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command uses some of it"))]

mod banks;
mod bench;
mod buffer_csv;
mod c_array;
mod chrome_trace;
#[cfg(feature = "cli")]
mod commands;
mod data;
mod embed;
mod error;
mod file_kind;
mod inspect;
mod names;
mod open;
mod output;
mod profile;
mod session;
mod soundness;
mod state;
mod text;
mod trace;
mod trees;

pub use arenite_emitter as emitter;
pub use arenite_planner as planner;
pub use arenite_runtime as runtime;
pub use banks::parse_banks;
pub use bench::Timing;
pub use buffer_csv::{BufferTable, CsvError};
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use commands::run_command;
pub use data::{Array, ArrayError, Call, Calls, Difference, InputKey, Tolerance};
pub use embed::{EmbedError, Embedded, Embedding};
pub use error::{CallError, Error};
pub use file_kind::FileKind;
pub use inspect::{
    ArenaSummary, Band, Fault, MethodSummary, Occupant, Page, Peak, Region, RegionKind, Step,
    Summary, ValueSummary,
};
pub use names::Names;
pub use open::{Source, add_weights, open_or_compile, open_program, open_source};
pub use profile::{Cost, Profile};
pub use session::Session;
pub use soundness::Sound;
use text::Text;
pub use trace::{Comparison, Divergence, Intermediate, Trace};
// What the command and the Python package have in common. It may change in any release.
#[doc(hidden)]
pub use {open::lift_program, output::write_atomically, soundness::missing_initial_values};
