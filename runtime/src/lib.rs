//! An interpreter for ExecuTorch programs that needs no allocator.
//!
//! A [`Program`] is read in place from its bytes. One of its methods, bound to the caller's memory
//! and to the [`Operator`]s that the caller links, is a [`Method`]:
//!
//! ```
//! use arenite_runtime::{Aligned, MemoryManager, Method, Program, Tensor, ops};
//! use core::mem::MaybeUninit;
//!
//! # fn main() -> Result<(), Box<dyn core::error::Error>> {
//! static FLASH: &Aligned<[u8]> = &Aligned(*include_bytes!("../tests/model.pte"));
//! let mut arena = Aligned([0; 4096]);
//! let mut tables = Aligned([MaybeUninit::uninit(); 2048]);
//! let arenas = &mut [&mut arena.0[..]];
//! let memory = MemoryManager::new(&mut tables.0, arenas);
//!
//! let forward = Program::parse(&FLASH.0)?.method("forward")?;
//! let mut method = Method::load(forward, ops::ALL, memory)?;
//! method.set_input(0, Tensor::new(&[1, 3], &[0.5_f32, 1.0, 2.0])?)?;
//! method.execute()?;
//! let scores: &[f32] = method.output_tensor(0)?.data()?;
//! # assert!(scores.len() == 3 && scores.is_sorted());
//! # Ok(()) }
//! ```
//!
//! With the `std` feature, `Model` maps a file and owns the memory.

#![no_std]

#[cfg(any(feature = "std", test))]
extern crate std;

mod cores;
mod linalg;
pub mod simd;
#[macro_use]
mod dtype;

mod call;
pub mod check;
mod error;
pub mod firmware;
#[doc(hidden)]
pub mod fixed;
pub mod format;
mod lead;
#[cfg(feature = "std")]
#[doc(hidden)]
pub mod limits;
mod memory;
mod method;
#[cfg(feature = "std")]
mod model;
mod operator;
pub mod ops;
mod scalar;
mod shape;
mod tensor;
#[cfg(feature = "std")]
#[doc(hidden)]
pub mod usage;
mod whole;

pub use call::{Call, Ints, OutputList, StaticCall, TensorList};
pub use dtype::{Bool, DType, Element};
pub use error::{KernelError, LoadError, RunError};
pub use format::{ExternalData, MethodMeta, Program};
#[doc(hidden)]
pub use lead::Arguments;
pub use memory::{ALIGNMENT, Aligned};
pub use method::{EValue, Executed, MemoryManager, Method, Progress, Requirements};
#[cfg(feature = "std")]
pub use model::{Bytes, Model, ModelError, ProgramFiles};
pub use operator::{Kernel, Operator, OperatorSet, ParamType, Parameter, Role};
pub use scalar::Scalar;
pub use shape::{MAX_RANK, Shape};
pub use tensor::{Tensor, TensorMut};
