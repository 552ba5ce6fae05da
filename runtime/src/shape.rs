//! The sizes of a tensor's dimensions.

use core::fmt;
use core::ops::{Deref, DerefMut};

use crate::KernelError;

/// The most dimensions that a tensor may have.
pub const MAX_RANK: usize = 12;

/// Up to [`MAX_RANK`] sizes, held inline. It dereferences to a slice.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    dims: [usize; MAX_RANK],
    rank: usize,
}

impl Shape {
    /// The shape with these sizes.
    pub fn new(dims: &[usize]) -> Result<Self, KernelError> {
        let mut shape = Self::default();
        dims.iter().try_for_each(|&size| shape.push(size))?;
        Ok(shape)
    }

    /// The shape whose dimension `axis` has the size `size(axis)`.
    #[inline]
    pub(crate) fn from_fn(rank: usize, mut size: impl FnMut(usize) -> usize) -> Self {
        let mut shape = Self { dims: [0; MAX_RANK], rank: rank.min(MAX_RANK) };
        shape.iter_mut().enumerate().for_each(|(axis, dim)| *dim = size(axis));
        shape
    }

    /// Appends a dimension.
    pub fn push(&mut self, size: usize) -> Result<(), KernelError> {
        *self.dims.get_mut(self.rank).ok_or(KernelError::RankTooHigh)? = size;
        self.rank += 1;
        Ok(())
    }

    /// The number of elements. It saturates, and so never passes for the size of a real tensor.
    #[inline]
    pub fn numel(&self) -> usize {
        numel(self)
    }

    /// The distance in elements between neighbours along each dimension, in row-major order.
    pub fn strides(&self) -> Self {
        Self::from_fn(self.rank, |axis| numel(&self[axis + 1..]))
    }

    /// Resolves a dimension that may count from the end. As in PyTorch, a tensor with no
    /// dimensions accepts 0 and -1.
    pub fn axis(&self, dim: i64) -> Result<usize, KernelError> {
        wrap_index(dim, self.rank.max(1)).map_err(|_| KernelError::NoSuchDim { dim })
    }

    /// The product of the sizes before `axis`, the size at it, and the product of those after it.
    pub(crate) fn around(&self, axis: usize) -> (usize, usize, usize) {
        match self.split_at_checked(axis) {
            Some((outer, [size, inner @ ..])) => (numel(outer), *size, numel(inner)),
            _ => (self.numel(), 1, 1),
        }
    }

    /// The shape that both broadcast to.
    pub fn broadcast(&self, other: &Self) -> Result<Self, KernelError> {
        let (mut long, short) =
            if self.rank < other.rank { (*other, self) } else { (*self, other) };
        for (size, &other_size) in long.iter_mut().rev().zip(short.iter().rev()) {
            if *size == 1 {
                *size = other_size;
            } else if other_size != 1 && other_size != *size {
                return Err(KernelError::SizeMismatch { expected: *size, found: other_size });
            }
        }
        Ok(long)
    }
}

#[inline]
pub(crate) fn numel(dims: &[usize]) -> usize {
    dims.iter().fold(1, |product, &size| product.saturating_mul(size))
}

/// Resolves an index that may count from the end.
#[inline]
pub(crate) fn wrap_index(index: i64, size: usize) -> Result<usize, KernelError> {
    let from_start = if index < 0 { index.saturating_add(size as i64) } else { index };
    match usize::try_from(from_start) {
        Ok(position) if position < size => Ok(position),
        _ => Err(KernelError::IndexOutOfRange { index, size }),
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.dims[..self.rank]
    }
}

impl DerefMut for Shape {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.dims[..self.rank]
    }
}

impl PartialEq for Shape {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Shape {}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(dims: &[usize]) -> Shape {
        Shape::new(dims).unwrap()
    }

    #[test]
    fn broadcasting_aligns_the_last_dimensions() {
        assert_eq!(shape(&[3, 1]).broadcast(&shape(&[2, 1, 0])), Ok(shape(&[2, 3, 0])));
        let mismatch = KernelError::SizeMismatch { expected: 3, found: 2 };
        assert_eq!(shape(&[3]).broadcast(&shape(&[2])), Err(mismatch));
    }

    #[test]
    fn a_tensor_with_no_dimensions_has_one_axis_of_size_one() {
        assert_eq!(shape(&[]).axis(-1), Ok(0));
        assert_eq!(shape(&[]).around(0), (1, 1, 1));
        assert_eq!(shape(&[2, 3, 4]).around(1), (2, 3, 4));
        assert_eq!(shape(&[2]).axis(1), Err(KernelError::NoSuchDim { dim: 1 }));
    }
}
