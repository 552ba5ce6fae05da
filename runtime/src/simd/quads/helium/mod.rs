//! For a Cortex-M55 or M85. Each function computes what its namesake in [`plain`](super::plain) does.
//!
//! A vector has 16 bytes, or four sums. `dlstp` and `letp` make a loop whose last trip leaves out the
//! lanes past the end. Rust cannot be told that a block changes the predicate register, so those that do
//! are inlined only where no loop could be vectorized. A load that widens takes its address in `r0` to `r7` only.

/// `asm!` that may use the first four vectors, or all eight.
macro_rules! vectors {
    (8; $($rest:tt)*) => {
        vectors!($($rest)* out("d8") _, out("d9") _, out("d10") _, out("d11") _, out("d12") _, out("d13") _, out("d14") _, out("d15") _,)
    };
    ($($rest:tt)*) => {
        core::arch::asm!($($rest)* out("d0") _, out("d1") _, out("d2") _, out("d3") _, out("d4") _, out("d5") _, out("d6") _, out("d7") _)
    };
}

mod dense;
mod depthwise;
mod rows;
mod scaling;

pub(crate) use dense::*;
pub(crate) use depthwise::*;
pub(crate) use rows::*;
pub(crate) use scaling::*;
