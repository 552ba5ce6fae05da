//! The one place where the caller's bytes become references.
//!
//! Tensors overlap on purpose, and a program may be wrong about when. So a [`Slot`] holds a raw
//! address, and a kernel gets slices only through a [`Loan`], which exists once the kernel's
//! outputs are known to be apart from its other arguments. Nothing here trusts the program.

#![allow(unsafe_code, reason = "arena access")]

mod frame;
mod loan;
// A microcontroller would pay more for shortcuts in flash and in tables than they save it in time.
#[cfg_attr(not(target_pointer_width = "64"), allow(dead_code))]
mod shortcut;
mod slot;
mod stream;
mod tables;
#[cfg(test)]
mod tests;

pub(crate) use frame::Frame;
pub(crate) use loan::{Loan, Output, Site};
pub(crate) use shortcut::{Idiom, Quads, Shortcut};
pub(crate) use slot::{Dims, Number, Region, Slot, TensorSlot};
pub(crate) use stream::Stream;
pub(crate) use tables::Tables;

/// The alignment that a program's bytes, arenas, tables and scratch need.
pub const ALIGNMENT: usize = align_of::<Aligned<u8>>();

/// Gives its content the [`ALIGNMENT`] that the runtime needs.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(16))]
pub struct Aligned<T: ?Sized>(pub T);
