//! Layers and pooling for microcontrollers: little code, little stack, and no copy of an image.
//!
//! Each writes its output a pixel at a time, through a [`Stream`](crate::memory::Stream), so that
//! the output may overlap the input.

pub(crate) mod float;
pub(crate) mod int8;
pub(crate) mod pool;
pub(crate) mod scaling;
mod sweep;

pub(crate) use sweep::Sweep;

type Result = core::result::Result<(), crate::KernelError>;
