//! Borrowed tensors, always contiguous and row-major.

use crate::memory::Dims;
use crate::{DType, Element, KernelError, Scalar, Shape, shape};

/// A tensor to read.
#[derive(Clone, Copy, Debug)]
pub struct Tensor<'a> {
    pub(crate) dtype: DType,
    pub(crate) dims: Dims<'a>,
    pub(crate) numel: usize,
    /// `None` for an argument that the kernel can only reach through its output, or not at all.
    pub(crate) bytes: Option<&'a [u8]>,
}

impl<'a> Tensor<'a> {
    /// A tensor of these elements.
    pub fn new<T: Element>(shape: &'a [usize], data: &'a [T]) -> Result<Self, KernelError> {
        Self::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(data))
    }

    /// A tensor of the elements in `bytes`, which are in this machine's byte order.
    pub fn from_bytes(
        dtype: DType,
        shape: &'a [usize],
        bytes: &'a [u8],
    ) -> Result<Self, KernelError> {
        let numel = shape::numel(shape);
        if numel.saturating_mul(dtype.size()) != bytes.len() {
            let found = bytes.len() / dtype.size();
            return Err(KernelError::SizeMismatch { expected: numel, found });
        }
        Ok(Self { dtype, dims: Dims::borrowed(shape)?, numel, bytes: Some(bytes) })
    }

    /// The type of its elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its number of dimensions.
    #[inline]
    pub fn rank(&self) -> usize {
        self.dims.rank()
    }

    /// Its number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.numel
    }

    /// Its sizes.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn shape(&self) -> Shape {
        Shape::from_fn(self.rank(), |axis| self.dims.get(axis))
    }

    /// Its last size, or zero if it has none.
    #[inline]
    pub(crate) fn last_size(&self) -> usize {
        self.rank().checked_sub(1).map_or(0, |axis| self.dims.get(axis))
    }

    /// Its sizes, if it has exactly `N` dimensions.
    #[inline]
    pub fn dims<const N: usize>(&self) -> Result<[usize; N], KernelError> {
        if self.rank() != N {
            return Err(KernelError::RankMismatch { expected: N, found: self.rank() });
        }
        Ok(core::array::from_fn(|axis| self.dims.get(axis)))
    }

    /// Whether the two have the same sizes.
    #[inline(always)]
    pub fn same_shape(&self, other: &Tensor<'_>) -> bool {
        // The first size follows from the rest, unless there are no elements.
        let first = usize::from(self.numel != 0);
        (self.rank(), self.numel) == (other.rank(), other.numel)
            && (first..self.rank()).all(|axis| self.dims.get(axis) == other.dims.get(axis))
    }

    /// Whether this `reuse` argument has the very bytes of the kernel's output. Its elements are
    /// then read from the output.
    #[inline]
    pub fn is_in_place(&self) -> bool {
        self.bytes.is_none()
    }

    /// Its elements as bytes.
    #[inline]
    pub fn bytes(&self) -> Result<&'a [u8], KernelError> {
        self.bytes.ok_or(KernelError::Overlap)
    }

    /// Its elements, if they are of type `T`.
    #[inline]
    pub fn data<T: Element>(&self) -> Result<&'a [T], KernelError> {
        expect_dtype::<T>(self.dtype)?;
        match self.bytes()? {
            [] => Ok(&[]),
            bytes => bytemuck::try_cast_slice(bytes).map_err(|_| KernelError::Misaligned),
        }
    }

    /// The element at this position in row-major order, whatever its type.
    pub fn get(&self, index: usize) -> Result<Scalar, KernelError> {
        let missing = KernelError::IndexOutOfRange { index: index as i64, size: self.numel };
        let element = self.bytes()?.chunks_exact(self.dtype.size()).nth(index).ok_or(missing)?;
        Ok(
            with_element!(any self.dtype, T => bytemuck::pod_read_unaligned::<T>(element).to_scalar()),
        )
    }
}

/// A tensor to write. Whoever asked for it gave its shape.
#[derive(Debug)]
pub struct TensorMut<'a> {
    pub(crate) dtype: DType,
    pub(crate) bytes: &'a mut [u8],
}

impl<'a> TensorMut<'a> {
    /// The type of its elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    /// The same tensor for a shorter time, to pass to a function that consumes it.
    #[inline]
    pub fn reborrow(&mut self) -> TensorMut<'_> {
        TensorMut { dtype: self.dtype, bytes: self.bytes }
    }

    /// Its elements as bytes.
    #[inline]
    pub fn bytes(self) -> &'a mut [u8] {
        self.bytes
    }

    /// Its elements, if they are of type `T`.
    #[inline]
    pub fn data<T: Element>(self) -> Result<&'a mut [T], KernelError> {
        expect_dtype::<T>(self.dtype)?;
        match self.bytes {
            [] => Ok(&mut []),
            bytes => bytemuck::try_cast_slice_mut(bytes).map_err(|_| KernelError::Misaligned),
        }
    }

    /// Its elements as bytes, if they are of this dtype.
    #[inline]
    pub fn bytes_of(self, dtype: DType) -> Result<&'a mut [u8], KernelError> {
        if self.dtype != dtype {
            return Err(KernelError::DTypeMismatch { expected: dtype, found: self.dtype });
        }
        Ok(self.bytes)
    }
}

#[inline]
pub(crate) fn expect_dtype<T: Element>(found: DType) -> Result<(), KernelError> {
    if found == T::DTYPE {
        Ok(())
    } else {
        Err(KernelError::DTypeMismatch { expected: T::DTYPE, found })
    }
}
