//! For a Cortex-M with DSP instructions. Each function computes what its namesake in [`plain`](super::plain) does.
//!
//! `sxtb16` widens two bytes of a word, `sxtab16` also adds to each, and `smlad` adds two products
//! to a sum. The longest loops need all 14 registers, so they are written out whole. Rust keeps `r6`
//! and `r7` for itself, and those loops save them on the stack.

mod dense;
mod depthwise;
mod rows;
mod scaling;

pub(crate) use dense::*;
pub(crate) use depthwise::*;
pub(crate) use rows::*;
pub(crate) use scaling::*;
