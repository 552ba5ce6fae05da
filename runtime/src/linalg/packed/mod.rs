//! Routines for `f32` images with channels last, and for weights that the compiler has packed.
//!
//! With channels last, every layer that mixes channels is a [product](product::Product) with a row
//! for each pixel. Its weights are in panels, laid out the same for every CPU:
//!
//! ```text
//! weights[column / PANEL][k][column % PANEL], with zeros after the last column
//! ```

mod activation;
mod attention;
mod conv;
mod depthwise;
mod pool;
mod product;
#[cfg(test)]
mod tests;
mod winograd;

pub use activation::Function;
pub(crate) use activation::{Activation, Epilogue};
pub(crate) use attention::{Attention, Mask, Strided};
pub(crate) use conv::{Dense, linear};
pub(crate) use depthwise::depthwise;
pub(super) use product::{BLOCK_VALUES, Product, Rows};
pub(crate) use winograd::Points;

use crate::simd::Simd;

/// The columns in a panel of packed weights.
pub const PANEL: usize = 16;

/// Packs a matrix whose value at row `k` of a column is `weight(k, column)`.
pub fn pack(
    depth: usize,
    columns: usize,
    weight: impl Fn(usize, usize) -> f32,
    mut emit: impl FnMut([f32; PANEL]),
) {
    for first in (0..columns).step_by(PANEL) {
        for k in 0..depth {
            emit(core::array::from_fn(|i| {
                if first + i < columns { weight(k, first + i) } else { 0.0 }
            }));
        }
    }
}

/// The floats that a packed matrix takes. It saturates.
fn packed_len(depth: usize, columns: usize) -> usize {
    columns.div_ceil(PANEL).saturating_mul(PANEL).saturating_mul(depth)
}

/// The start of each vector that covers `len` values, of which there is at least a vector. The last
/// one overlaps the one before, rather than being partial.
#[inline(always)]
fn vector_starts<S: Simd>(len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(S::LANES)).map(move |vector| (vector * S::LANES).min(len - S::LANES))
}
