//! Matrix products, convolution, pooling and normalisation, on contiguous slices.
//!
//! Each routine has a plain `reference` for every element type. Most also have a tuned path for
//! `f32`, which is tested against it. The order of every sum follows from shapes and the SIMD
//! level alone, never from addresses, so a plan cannot change a result.
//!
//! Operators check shapes before they call in here. Slices that do not match the shapes cause a
//! panic, and nothing worse.

mod conv;
mod depthwise;
pub(crate) mod fft;
mod gemm;
pub(crate) mod int8;
mod matmul;
mod matvec;
pub(crate) mod mcu;
pub(crate) mod narrow;
mod norm;
mod number;
pub(crate) mod packed;
mod patch;
mod pool;
mod softmax;
mod sum;
#[cfg(test)]
pub(crate) mod testing;
mod transpose;
mod window;

pub(crate) use conv::Conv;
pub(crate) use matmul::Matmul;
pub(crate) use norm::{Moments, Standardizer, mean_square};
pub(crate) use number::{Number, Real};
pub(crate) use pool::{Divisor, Pool};
pub(crate) use softmax::Softmax;
pub use sum::MOST_IN_LANES;
pub(crate) use sum::{Total, sum_in_lanes};
pub(crate) use transpose::Transpose;
pub(crate) use window::{Axis, Window};

use core::ops::Range;

/// `range` in consecutive pieces of `size`, of which the last may be shorter.
#[inline(always)]
pub(crate) fn blocks(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let Range { mut start, end } = range;
    core::iter::from_fn(move || {
        let block = start..end.min(start + size);
        start = block.end;
        (!block.is_empty()).then_some(block)
    })
}
