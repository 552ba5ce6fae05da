//! Counts of multiply-adds that several operators share. Numbers are positions of arguments.

use super::engine::Result;
use crate::Call;

/// Each output sums over the last dimension of `left`.
pub(super) fn matmul(call: &Call<'_>, left: usize, out: usize) -> Result<u64> {
    per_element(call, out, call.tensor(left)?.shape().last().copied().unwrap_or(0))
}

/// Each element of one argument takes `each`.
pub(super) fn per_element(call: &Call<'_>, position: usize, each: usize) -> Result<u64> {
    Ok((call.tensor(position)?.numel() as u64).saturating_mul(each as u64))
}

/// The values in each slice of a weight along this many of its first dimensions.
pub(super) fn per_slice(call: &Call<'_>, weight: usize, outer: usize) -> Result<usize> {
    Ok(crate::shape::numel(call.tensor(weight)?.shape().get(outer..).unwrap_or_default()))
}
