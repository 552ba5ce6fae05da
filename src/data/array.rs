//! A tensor that owns its elements.

use std::borrow::Cow;
use std::io;

use arenite_runtime::format::StoredTensor;
use arenite_runtime::{Bool, DType, Element, KernelError, Scalar, Shape, Tensor};
use half::{bf16, f16};
use thiserror::Error;

/// A row-major tensor that owns its elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    dtype: DType,
    shape: Shape,
    /// Words, so that every dtype is aligned. The last may have bytes to spare, which are zero.
    words: Vec<u64>,
}

/// Why an array cannot be made, or read from a `.npy` file.
#[derive(Debug, Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum ArrayError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("its header is damaged; save it again with NumPy")]
    Header,
    #[error(
        "its dtype {0:?} is not bool, uint8, int8 to int64 or float16 to float64; \
         convert it with `astype` before saving"
    )]
    DType(String),
    #[error("it is truncated, with {found} of {needed} bytes of data; save it again")]
    Truncated { needed: usize, found: usize },
    #[error("it has over 2^32 elements, which no method takes; split it")]
    TooLarge,
    #[error(transparent)]
    Tensor(#[from] KernelError),
}

impl Array {
    /// An array of these elements.
    pub fn new<T: Element>(shape: &[usize], elements: &[T]) -> Result<Self, ArrayError> {
        Ok(Tensor::new(shape, elements)?.try_into()?)
    }

    /// A number as an array with no dimensions, which is what `torch.as_tensor` makes of it.
    pub fn of_scalar(scalar: Scalar) -> Self {
        Self::from_scalars(DType::of(scalar), Shape::default(), [scalar])
    }

    /// The same, but with a float in full.
    pub(crate) fn of_exact_scalar(scalar: Scalar) -> Self {
        let dtype = if let Scalar::Float(_) = scalar { DType::F64 } else { DType::of(scalar) };
        Self::from_scalars(dtype, Shape::default(), [scalar])
    }

    /// `stored` holds exactly the elements, with the dimensions nested as in `dim_order`.
    pub(super) fn from_stored(dtype: DType, shape: Shape, dim_order: &[u8], stored: &[u8]) -> Self {
        let mut array = Self::zeros(dtype, shape);
        if dim_order.is_sorted() {
            array.bytes_mut().copy_from_slice(stored);
            return array;
        }
        let (strides, width, row_major) = (shape.strides(), dtype.size(), array.bytes_mut());
        for (mut rest, element) in stored.chunks_exact(width).enumerate() {
            let mut position = 0;
            for axis in dim_order.iter().rev().map(|&axis| usize::from(axis)) {
                position += rest % shape[axis] * strides[axis];
                rest /= shape[axis];
            }
            row_major[position * width..][..width].copy_from_slice(element);
        }
        array
    }

    /// An image `[N, H, W, C]` as `[N, C, H, W]`, or `None` for any other rank.
    pub(crate) fn channels_first(&self) -> Option<Self> {
        let [n, h, w, c] = self.shape[..] else { return None };
        let shape = Shape::new(&[n, c, h, w]).ok()?;
        Some(Self::from_stored(self.dtype, shape, &[0, 2, 3, 1], self.bytes()))
    }

    #[doc(hidden)]
    pub fn zeros(dtype: DType, shape: Shape) -> Self {
        Self { dtype, shape, words: vec![0; (shape.numel() * dtype.size()).div_ceil(8)] }
    }

    fn from_scalars(dtype: DType, shape: Shape, scalars: impl IntoIterator<Item = Scalar>) -> Self {
        fn store<T: Element>(scalar: Scalar, bytes: &mut [u8]) {
            bytes.copy_from_slice(bytemuck::bytes_of(&T::from_scalar(scalar)));
        }
        let store = match dtype {
            DType::Bool => store::<Bool>,
            DType::U8 => store::<u8>,
            DType::I8 => store::<i8>,
            DType::I16 => store::<i16>,
            DType::I32 => store::<i32>,
            DType::I64 => store::<i64>,
            DType::F16 => store::<f16>,
            DType::BF16 => store::<bf16>,
            DType::F32 => store::<f32>,
            DType::F64 => store::<f64>,
            other => unreachable!("a test converts to every dtype, so {other} has an arm"),
        };
        let mut array = Self::zeros(dtype, shape);
        let elements = array.bytes_mut().chunks_exact_mut(dtype.size());
        elements.zip(scalars).for_each(|(bytes, scalar)| store(scalar, bytes));
        array
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its sizes.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// Its dtype and its sizes in words, such as `float32[2, 4]`.
    pub fn type_name(&self) -> String {
        format!("{}{:?}", self.dtype, self.shape)
    }

    /// The same elements, borrowed.
    pub fn tensor(&self) -> Tensor<'_> {
        Tensor::from_bytes(self.dtype, &self.shape, self.bytes()).expect("the bytes fit the shape")
    }

    /// Its elements in row-major order, whatever their type.
    pub fn scalars(&self) -> impl Iterator<Item = Scalar> {
        let tensor = self.tensor();
        (0..tensor.numel()).map_while(move |index| tensor.get(index).ok())
    }

    /// The same values in another dtype. Floats round.
    ///
    /// # Errors
    ///
    /// The first value that would overflow, or that is not whole and would become an integer.
    pub fn converted(&self, dtype: DType) -> Result<Self, Scalar> {
        let converted = self.cast(dtype);
        let is_lost = |&(before, after): &(Scalar, Scalar)| match (before, after) {
            (_, Scalar::Float(after)) => before.to_f64().is_finite() && !after.is_finite(),
            // As a float, the largest integer would pass for 2^63.
            (Scalar::Float(before), _) => before != after.to_f64() || before >= i64::MAX as f64,
            _ => before.to_i64() != after.to_i64(),
        };
        let lost = self.scalars().zip(converted.scalars()).find(is_lost);
        lost.map_or(Ok(converted), |(before, _)| Err(before))
    }

    /// The array in a dtype that NumPy has: bfloat16 widens to float32, without loss.
    pub(crate) fn for_numpy(&self) -> Cow<'_, Self> {
        match self.dtype {
            DType::BF16 => Cow::Owned(self.cast(DType::F32)),
            _ => Cow::Borrowed(self),
        }
    }

    fn cast(&self, dtype: DType) -> Self {
        Self::from_scalars(dtype, self.shape, self.scalars())
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.shape.numel() * self.dtype.size()]
    }

    #[doc(hidden)]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.shape.numel() * self.dtype.size()]
    }
}

impl TryFrom<Tensor<'_>> for Array {
    type Error = KernelError;

    fn try_from(tensor: Tensor<'_>) -> Result<Self, KernelError> {
        Ok(Self::from_stored(tensor.dtype(), tensor.shape(), &[], tensor.bytes()?))
    }
}

impl TryFrom<StoredTensor<'_>> for Array {
    type Error = KernelError;

    fn try_from(
        StoredTensor { tensor, dim_order, .. }: StoredTensor<'_>,
    ) -> Result<Self, KernelError> {
        Ok(Self::from_stored(tensor.dtype(), tensor.shape(), dim_order, tensor.bytes()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zero_and_one_survive_a_trip_through_every_dtype() {
        let array = Array::new(&[2], &[0.0_f64, 1.0]).unwrap();
        for &dtype in DType::ALL {
            let there = array.converted(dtype).unwrap();
            assert_eq!((there.dtype(), there.converted(DType::F64)), (dtype, Ok(array.clone())));
        }
    }

    #[test]
    fn a_conversion_may_round_a_float_but_not_change_a_number() {
        let float = |x: f64| Array::new(&[], &[x]).unwrap();
        assert_eq!(float(0.1).converted(DType::F32), Ok(Array::new(&[], &[0.1_f32]).unwrap()));
        assert_eq!(float(1e39).converted(DType::F32), Err(Scalar::Float(1e39)));
        assert_eq!(float(2.5).converted(DType::I64), Err(Scalar::Float(2.5)));
        assert!(float(2_f64.powi(63)).converted(DType::I64).is_err());
        assert_eq!(float(2.0).converted(DType::Bool), Err(Scalar::Float(2.0)));
        assert_eq!(Array::of_scalar(Scalar::Int(256)).converted(DType::U8), Err(Scalar::Int(256)));
    }
}
