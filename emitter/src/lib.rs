//! Turns PyTorch exports and TensorFlow Lite models into planned ExecuTorch programs.
//!
//! ```text
//! .pt2 ─ pt2 + decompose ─┐
//! .tflite ─ tflite ───────┤
//! .pte ─ lift ────────────┼─ Graph ─ passes ─ lower ─ place ─ emit ─ image ─ verify ─ .pte
//! Builder ────────────────┘
//! ```
//!
//! A [`Graph`] is functional: a value never changes once it is made. Lowering spells out loops,
//! moves and copies, and planning is the last pass that changes the program.
//!
//! ```
//! use arenite_emitter::{Builder, Options, TensorType, args, compile};
//! use arenite_runtime::DType;
//!
//! let mut b = Builder::new();
//! let x = b.input("x", TensorType::new(DType::F32, [2, 3]));
//! let y = b.pointwise("relu", args![x])?;
//! b.output("y", y);
//! let pte: Vec<u8> = compile([("forward", b.finish()?)], &Options::default())?.to_bytes();
//! # Ok::<(), arenite_emitter::Error>(())
//! ```

#[macro_use]
mod graph;

mod bands;
mod banks;
mod budget;
mod compile;
mod decompose;
mod emit;
mod error;
mod floats;
#[doc(hidden)]
pub mod image;
mod lift;
mod lower;
mod notes;
mod passes;
mod place;
mod pt2;
mod state;
mod tflite;
pub mod verify;

pub use bands::{SlideWork, Stream, Streaming};
pub use banks::Bank;
pub use budget::{Budget, Ram};
pub use compile::{Compiled, Footprint, Options, Target, Warning, compile};
pub use error::{Error, UnsupportedNode};
pub use floats::{FloatLayer, FloatReason};
pub use graph::{Arg, Builder, Constant, Dim, Graph, TensorType, ValueId};
pub use lift::{Lifted, has_unnamed_shared_state, lift};
#[doc(hidden)]
pub use notes::{ArenaNotes, Notes};
pub use notes::{Quantization, QuantizedIo};
pub use pt2::ImportOptions;
pub use state::{SharedState, StateSharing};
