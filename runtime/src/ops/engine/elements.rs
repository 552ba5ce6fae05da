//! Reading and writing elements of any dtype as the type that a loop computes in.

use bytemuck::{bytes_of, pod_read_unaligned};

use super::{Result, View};
use crate::simd::{HAS_VECTORS, narrow, widen};
use crate::{DType, Element, KernelError, Scalar, Tensor, TensorMut};

/// The elements of a tensor, in row-major order.
#[derive(Clone, Copy)]
pub(crate) struct Elements<'a> {
    pub(crate) dtype: DType,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Elements<'a> {
    #[inline]
    pub(crate) fn of(tensor: &Tensor<'a>) -> Result<Self> {
        Ok(Self { dtype: tensor.dtype(), bytes: tensor.bytes()? })
    }

    /// The elements of a tensor of positions.
    pub(crate) fn indices(tensor: &Tensor<'a>) -> Result<Self> {
        match tensor.dtype() {
            DType::I64 | DType::I32 => Self::of(tensor),
            // PyTorch does not look at the dtype of no indices.
            _ if tensor.numel() == 0 => Self::of(tensor),
            found => Err(KernelError::DTypeMismatch { expected: DType::I64, found }),
        }
    }

    #[inline]
    pub(crate) fn get<L: Element>(self, at: usize) -> L {
        if self.dtype == L::DTYPE { read(self.bytes, at) } else { self.get_converted(at) }
    }

    #[inline(never)]
    fn get_converted<L: Element>(self, at: usize) -> L {
        with_element!(self.dtype, T => read::<T>(self.bytes, at).cast())
    }

    /// Fills `values` with consecutive elements from `start` on.
    #[inline(never)]
    pub(crate) fn load<L: Element>(self, start: usize, values: &mut [L]) {
        let bytes = &self.bytes[start * self.dtype.size()..];
        if self.dtype == L::DTYPE {
            let values = bytemuck::cast_slice_mut(values);
            return values.copy_from_slice(&bytes[..values.len()]);
        } else if converts_in_vectors::<L>(self.dtype) {
            return widen(self.dtype, bytes, bytemuck::cast_slice_mut(values));
        }
        with_element!(self.dtype, T => {
            for (value, element) in values.iter_mut().zip(bytes.chunks_exact(size_of::<T>())) {
                *value = pod_read_unaligned::<T>(element).cast();
            }
        });
    }

    /// Fills `values` with what `view` visits from its `nth` element on.
    pub(crate) fn load_view<L: Element>(self, view: &View, mut nth: usize, mut values: &mut [L]) {
        let (size, stride) = view.innermost();
        let mut left_in_run = size - nth % size;
        while !values.is_empty() {
            let (run, rest) = values.split_at_mut(left_in_run.min(values.len()));
            let start = view.offset(nth);
            match stride {
                0 => run.fill(self.get(start)),
                1 => self.load(start, run),
                _ => run.iter_mut().zip(0..).for_each(|(x, i)| *x = self.get(start + i * stride)),
            }
            (nth, values, left_in_run) = (nth + run.len(), rest, size);
        }
    }

    /// As [`load_view`](Self::load_view), but with no copy where the elements lie ready.
    #[inline]
    pub(crate) fn read_view<'s, L: Element>(
        self,
        view: &View,
        nth: usize,
        buffer: &'s mut [L],
    ) -> &'s [L]
    where
        'a: 's,
    {
        let (size, stride) = view.innermost();
        if stride == 1 && nth % size + buffer.len() <= size {
            return self.read(view.offset(nth), buffer);
        }
        self.load_view(view, nth, buffer);
        buffer
    }

    /// As [`load`](Self::load), but with no copy where the elements lie ready.
    #[inline]
    pub(crate) fn read<'s, L: Element>(self, start: usize, buffer: &'s mut [L]) -> &'s [L]
    where
        'a: 's,
    {
        match bytemuck::try_cast_slice(self.bytes) {
            Ok(values) if self.dtype == L::DTYPE => &values[start..][..buffer.len()],
            _ => {
                self.load(start, buffer);
                buffer
            }
        }
    }

    /// The elements from `start` on.
    #[inline]
    pub(crate) fn skip(self, start: usize) -> Self {
        Self { bytes: &self.bytes[start * self.dtype.size()..], ..self }
    }
}

impl TensorMut<'_> {
    #[inline]
    pub(crate) fn elements(&self) -> Elements<'_> {
        Elements { dtype: self.dtype, bytes: self.bytes }
    }

    #[inline]
    pub(crate) fn set<L: Element>(&mut self, at: usize, value: L) {
        if self.dtype == L::DTYPE {
            self.bytes[at * size_of::<L>()..][..size_of::<L>()].copy_from_slice(bytes_of(&value));
        } else {
            self.store(at, &[value]);
        }
    }

    /// Overwrites consecutive elements from `start` on.
    #[inline(never)]
    pub(crate) fn store<L: Element>(&mut self, start: usize, values: &[L]) {
        let bytes = &mut self.bytes[start * self.dtype.size()..];
        if converts_in_vectors::<L>(self.dtype) {
            return narrow(self.dtype, bytemuck::cast_slice(values), bytes);
        }
        with_element!(self.dtype, T => {
            for (value, element) in values.iter().zip(bytes.chunks_exact_mut(size_of::<T>())) {
                element.copy_from_slice(bytes_of(&value.cast::<T>()));
            }
        });
    }
}

impl DType {
    /// What is left of `value` in an element of this dtype.
    pub(crate) fn round<L: Element>(self, value: L) -> L {
        if self == L::DTYPE { value } else { self.convert(value.to_scalar()) }
    }

    /// What is left of `number` in an element of this dtype.
    #[inline(never)]
    pub(crate) fn convert<L: Element>(self, number: Scalar) -> L {
        with_element!(any self, T => T::from_scalar(number).cast())
    }
}

#[inline(always)]
fn converts_in_vectors<L: Element>(dtype: DType) -> bool {
    HAS_VECTORS && L::DTYPE == DType::F32 && matches!(dtype, DType::F16 | DType::BF16)
}

#[inline(always)]
fn read<T: Element>(bytes: &[u8], at: usize) -> T {
    pod_read_unaligned(&bytes[at * size_of::<T>()..][..size_of::<T>()])
}
