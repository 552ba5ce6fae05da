//! Tensors that are known at compile time.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arenite_runtime::{DType, Element, Tensor};

use super::TensorType;
use crate::error::{Result, invalid};

/// Bytes that several constants may share, such as a mapped file.
pub(crate) type Storage = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// A tensor that is known at compile time.
///
/// It is a strided view of shared bytes, so a weight stays in its mapped file, transposed or not,
/// until the program is written.
#[derive(Clone)]
pub struct Constant {
    storage: Storage,
    /// In bytes. Every element lies inside the storage.
    start: usize,
    dtype: DType,
    shape: Vec<usize>,
    /// In elements.
    strides: Vec<usize>,
    /// A dimension of a tensor of `f32`s, and what each slice along it is multiplied by when read.
    factors: Option<(usize, Arc<[f64]>)>,
}

/// See [`Constant::key`].
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct ConstantKey {
    address: usize,
    dtype: DType,
    shape: Vec<usize>,
    strides: Vec<usize>,
    /// The scaled dimension, and the address of its factors.
    factors: Option<(usize, usize)>,
}

impl Constant {
    /// A tensor of these elements, in row-major order.
    pub fn new<T: Element>(shape: &[usize], elements: &[T]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(elements).to_vec())
    }

    pub(crate) fn of_integers(
        dtype: DType,
        shape: &[usize],
        values: impl Iterator<Item = i32>,
    ) -> Result<Self> {
        let bytes = values.flat_map(|value| value.to_le_bytes().into_iter().take(dtype.size()));
        Self::from_bytes(dtype, shape, bytes.collect())
    }

    /// A tensor of doubles if that is the dtype, and otherwise of `f32`s.
    pub(crate) fn of_floats(dtype: DType, shape: &[usize], values: &[f64]) -> Result<Self> {
        match dtype {
            DType::F64 => Self::new(shape, values),
            _ => Self::new(shape, &Vec::from_iter(values.iter().map(|&value| value as f32))),
        }
    }

    pub(crate) fn from_bytes(dtype: DType, shape: &[usize], bytes: Vec<u8>) -> Result<Self> {
        Tensor::from_bytes(dtype, shape, &bytes)?;
        let (shape, strides) = (shape.to_vec(), row_major_strides(shape));
        Ok(Self { storage: Arc::new(bytes), start: 0, dtype, shape, strides, factors: None })
    }

    /// A view of the bytes `within` a storage.
    pub(crate) fn strided(
        storage: Storage,
        within: Range<usize>,
        dtype: DType,
        shape: Vec<usize>,
        strides: Vec<usize>,
    ) -> Result<Self> {
        let span = span(dtype, &shape, &strides);
        let available = (*storage).as_ref().get(within.clone()).map_or(0, <[u8]>::len);
        if shape.len() != strides.len() || span > available && !shape.contains(&0) {
            return Err(invalid!("a tensor of shape {shape:?} lies outside its {available} bytes"));
        }
        Ok(Self { storage, start: within.start, dtype, shape, strides, factors: None })
    }

    /// The type of the tensor.
    pub fn tensor_type(&self) -> TensorType {
        TensorType::new(self.dtype, self.shape.iter().map(|&size| size as i64))
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Equal for two constants that are alive together only if they are the same view of the same
    /// bytes, scaled alike.
    pub(crate) fn key(&self) -> ConstantKey {
        let (address, Self { dtype, shape, strides, factors, .. }) = (self.address(), self.clone());
        let factors = factors.map(|(axis, factors)| (axis, factors.as_ptr().addr()));
        ConstantKey { address, dtype, shape, strides, factors }
    }

    /// Whether the two are equal for certain, which is known without reading them.
    pub(crate) fn is_same_view(&self, other: &Self) -> bool {
        self.key() == other.key()
    }

    pub(crate) fn byte_len(&self) -> usize {
        self.shape.iter().copied().fold(self.dtype.size(), usize::saturating_mul)
    }

    /// Where its first element is in memory. Tied weights have the same address.
    pub(crate) fn address(&self) -> usize {
        (*self.storage).as_ref().as_ptr().addr().wrapping_add(self.start)
    }

    /// Where its last element ends in memory.
    pub(crate) fn end_address(&self) -> usize {
        self.address().saturating_add(span(self.dtype, &self.shape, &self.strides))
    }

    /// The same elements with the dimensions in another order, which must be a permutation.
    pub(crate) fn permuted(&self, order: &[usize]) -> Self {
        let pick = |list: &[usize]| order.iter().map(|&axis| list[axis]).collect();
        let factors = self.factors.clone().and_then(|(old, factors)| {
            Some((order.iter().position(|&axis| axis == old)?, factors))
        });
        Self { shape: pick(&self.shape), strides: pick(&self.strides), factors, ..self.clone() }
    }

    /// Each slice along `axis` times its factor, if these are `f32`s. The product is made only when
    /// it is read, so that the products of a whole model are never in memory together.
    pub(crate) fn scaled(&self, axis: usize, factors: &[f64]) -> Option<Self> {
        if self.dtype != DType::F32 || self.shape.get(axis) != Some(&factors.len()) {
            return None;
        }
        let plain =
            if self.factors.is_some() { self.reshaped(&self.shape).ok()? } else { self.clone() };
        Some(Self { factors: Some((axis, factors.into())), ..plain })
    }

    /// The same elements under another shape.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        if !self.is_row_major() {
            return Self::from_bytes(self.dtype, shape, self.bytes().into_owned());
        }
        Tensor::from_bytes(self.dtype, shape, &self.bytes())?;
        Ok(Self { shape: shape.to_vec(), strides: row_major_strides(shape), ..self.clone() })
    }

    /// Whether its storage holds its very elements, in row-major order.
    pub(crate) fn is_row_major(&self) -> bool {
        self.factors.is_none() && self.has_row_major_strides()
    }

    fn has_row_major_strides(&self) -> bool {
        let strides = self.strides.iter().zip(row_major_strides(&self.shape));
        self.shape.iter().zip(strides).all(|(&size, (&stride, dense))| size <= 1 || stride == dense)
    }

    /// Its elements in row-major order, at any alignment.
    pub(crate) fn bytes(&self) -> Cow<'_, [u8]> {
        let mut bytes = self.unscaled_bytes();
        if let Some((axis, factors)) = &self.factors {
            let run = row_major_strides(&self.shape)[*axis].max(1);
            let runs = bytes.to_mut().as_chunks_mut().0.chunks_mut(run);
            for (run, factor) in runs.zip(factors.iter().cycle()) {
                let times = |x| (f64::from(f32::from_le_bytes(x)) * factor) as f32;
                run.iter_mut().for_each(|x| *x = times(*x).to_le_bytes());
            }
        }
        bytes
    }

    fn unscaled_bytes(&self) -> Cow<'_, [u8]> {
        if self.byte_len() == 0 {
            return Cow::Borrowed(&[]);
        }
        let source = &(*self.storage).as_ref()[self.start..];
        if self.has_row_major_strides() {
            return Cow::Borrowed(&source[..self.byte_len()]);
        }
        let mut dense = vec![0; self.byte_len()];
        let gather = match self.dtype.size() {
            1 => gather::<1>,
            2 => gather::<2>,
            4 => gather::<4>,
            _ => gather::<8>,
        };
        gather(source, &self.shape, &self.strides, &mut dense);
        Cow::Owned(dense)
    }

    /// Its elements in row-major order, converted to `T`.
    pub(crate) fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let bytes = self.bytes();
        if self.dtype == T::DTYPE {
            return Ok(bytes
                .chunks_exact(size_of::<T>())
                .map(bytemuck::pod_read_unaligned)
                .collect());
        }
        let tensor = Tensor::from_bytes(self.dtype, &self.shape, &bytes)?;
        (0..tensor.numel()).map(|index| Ok(T::from_scalar(tensor.get(index)?))).collect()
    }
}

/// The bytes from a tensor's first element to the end of its last.
fn span(dtype: DType, shape: &[usize], strides: &[usize]) -> usize {
    let reach = shape
        .iter()
        .zip(strides)
        .map(|(size, stride)| size.saturating_sub(1).saturating_mul(*stride));
    reach.fold(1, usize::saturating_add).saturating_mul(dtype.size())
}

fn row_major_strides(shape: &[usize]) -> Vec<usize> {
    let after = |axis: usize| shape[axis + 1..].iter().copied().fold(1, usize::saturating_mul);
    (0..shape.len()).map(after).collect()
}

/// Copies elements of `WIDTH` bytes into row-major order. No dimension is empty.
fn gather<const WIDTH: usize>(source: &[u8], shape: &[usize], strides: &[usize], dense: &mut [u8]) {
    if let [size, inner @ ..] = shape
        && !inner.is_empty()
    {
        for (index, part) in dense.chunks_exact_mut(dense.len() / size).enumerate() {
            gather::<WIDTH>(&source[index * strides[0] * WIDTH..], inner, &strides[1..], part);
        }
        return;
    }
    let (source, stride) = (source.as_chunks::<WIDTH>().0, strides.first().unwrap_or(&0));
    for (index, element) in dense.as_chunks_mut().0.iter_mut().enumerate() {
        *element = source[index * stride];
    }
}

impl fmt::Debug for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Constant({}{:?})", self.dtype, self.shape)
    }
}

#[cfg(test)]
mod tests {
    use super::Constant;

    #[test]
    fn a_permuted_constant_reads_in_its_new_order() {
        let turned = Constant::new(&[2, 3], &[1, 2, 3, 4, 5, 6_i16]).unwrap().permuted(&[1, 0]);
        assert_eq!(turned.to_vec::<f32>().unwrap(), [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
        assert_eq!(turned.reshaped(&[6]).unwrap().to_vec::<i16>().unwrap(), [1, 4, 2, 5, 3, 6]);
        assert!(turned.reshaped(&[5]).is_err());
    }

    #[test]
    fn a_scaled_constant_keeps_its_factors_when_permuted_or_scaled_again() {
        let ones = Constant::new(&[2, 2], &[1.0_f32; 4]).unwrap();
        let turned = ones.scaled(0, &[2.0, 3.0]).unwrap().permuted(&[1, 0]);
        assert_eq!(turned.to_vec::<f32>().unwrap(), [2.0, 3.0, 2.0, 3.0]);
        let again = turned.scaled(0, &[1.0, 10.0]).unwrap();
        assert_eq!(again.to_vec::<f32>().unwrap(), [2.0, 3.0, 20.0, 30.0]);
    }
}
