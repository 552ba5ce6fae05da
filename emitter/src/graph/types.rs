//! The types of a graph's values.

use std::hash::{Hash, Hasher};

use arenite_runtime::{DType, Scalar};

use super::{Arg, Dim};
use crate::error::{Error, Result, invalid};

/// A tensor may have more dimensions than a program allows, as long as it is simplified away.
const MAX_TRANSIENT_RANK: usize = 64;
pub(crate) const TOO_MANY_DIMENSIONS: &str = "it has more than 12 dimensions; merge some";

/// A tensor's dtype and sizes. Every tensor is contiguous and row-major.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    pub(crate) dtype: DType,
    pub(crate) dims: Vec<Dim>,
    /// What its integers stand for, from the stage that quantizes to the one that selects kernels.
    pub(crate) quantized: Option<Quantized>,
}

/// Integers within `range` that stand for `(integer - zero_point) × scale`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Quantized {
    /// Positive and finite.
    pub(crate) scale: f64,
    pub(crate) zero_point: i32,
    pub(crate) range: [i32; 2],
}

impl Eq for Quantized {}

impl Hash for Quantized {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.scale.to_bits(), self.zero_point, self.range).hash(state);
    }
}

impl Quantized {
    /// The integer that PyTorch makes of a value. NaN becomes zero.
    pub(crate) fn level(self, value: f32) -> i32 {
        let steps = (value * self.scale.recip() as f32).round_ties_even();
        ((steps + self.zero_point as f32) as i32).clamp(self.range[0], self.range[1])
    }

    pub(crate) fn value(self, level: i32) -> f32 {
        (level - self.zero_point) as f32 * self.scale as f32
    }
}

/// The lowest and the highest integer of a dtype that a quantized tensor may have.
pub(crate) fn integers_of(dtype: DType) -> Option<[i32; 2]> {
    match dtype {
        DType::U8 => Some([u8::MIN.into(), u8::MAX.into()]),
        DType::I8 => Some([i8::MIN.into(), i8::MAX.into()]),
        DType::I16 => Some([i16::MIN.into(), i16::MAX.into()]),
        _ => None,
    }
}

impl TensorType {
    /// The type with this dtype and these sizes.
    pub fn new(dtype: DType, dims: impl IntoIterator<Item = impl Into<Dim>>) -> Self {
        Self { dtype, dims: dims.into_iter().map(Into::into).collect(), quantized: None }
    }

    /// The type of a tensor with no dimensions.
    pub fn scalar(dtype: DType) -> Self {
        Self { dtype, dims: Vec::new(), quantized: None }
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its sizes.
    pub fn dims(&self) -> &[Dim] {
        &self.dims
    }

    pub(crate) fn rank(&self) -> usize {
        self.dims.len()
    }

    pub(crate) fn numel(&self) -> Dim {
        Dim::product(&self.dims)
    }

    pub(crate) fn with_dims(&self, dims: impl IntoIterator<Item = impl Into<Dim>>) -> Self {
        Self { quantized: self.quantized, ..Self::new(self.dtype, dims) }
    }

    pub(crate) fn with_dtype(&self, dtype: DType) -> Self {
        Self { dtype, dims: self.dims.clone(), quantized: None }
    }

    pub(crate) fn integers(&self) -> Option<[i32; 2]> {
        integers_of(self.dtype)
    }

    pub(crate) fn is_static(&self) -> bool {
        self.dims.iter().all(|dim| dim.fixed().is_some())
    }

    /// The upper bound of each size, which for a static tensor is the size.
    pub(crate) fn bounds(&self) -> Vec<usize> {
        let bound = |dim: &Dim| usize::try_from(*dim.range().end().max(&0)).unwrap_or(usize::MAX);
        self.dims.iter().map(bound).collect()
    }

    /// The most bytes that it takes.
    pub(crate) fn bytes(&self) -> usize {
        self.bounds().into_iter().fold(self.dtype.size(), usize::saturating_mul)
    }

    /// Resolves a dimension that may count from the end.
    pub(crate) fn axis(&self, dim: i64) -> Result<usize> {
        wrap_axis(dim, self.rank())
    }

    /// The dimensions that an argument `dim` names. None at all stands for all.
    pub(crate) fn axes(&self, dim: Option<&Arg>) -> Result<Vec<usize>> {
        let named = dim.filter(|dim| **dim != Arg::None).map_or(Some(Vec::new()), Arg::ints);
        match named.ok_or_else(|| invalid!("the dimensions to reduce must be fixed"))? {
            named if named.is_empty() || self.dims.is_empty() => Ok((0..self.rank()).collect()),
            named => named.into_iter().map(|dim| self.axis(dim)).collect(),
        }
    }

    /// The size of a dimension that may count from the end.
    pub(crate) fn dim(&self, dim: i64) -> Result<Dim> {
        self.dims
            .get(self.axis(dim)?)
            .cloned()
            .ok_or_else(|| invalid!("a tensor has no dimensions"))
    }

    /// Its sizes, if it has exactly `N` dimensions.
    pub(crate) fn exactly<const N: usize>(&self) -> Result<[Dim; N]> {
        let dims = self.dims.clone().try_into();
        dims.map_err(|dims| invalid!("expected {N} dimensions, found the shape {dims:?}"))
    }

    /// Whether a tensor of one type might, at run time, also be of the other.
    pub(crate) fn is_compatible_with(&self, other: &Self) -> bool {
        let may_agree = |(a, b): (&Dim, &Dim)| a == b || a.fixed().is_none() || b.fixed().is_none();
        (self.dtype, self.rank()) == (other.dtype, other.rank())
            && self.dims.iter().zip(&other.dims).all(may_agree)
    }
}

/// Refuses a rank that would make any work on shapes slow.
pub(crate) fn check_rank(name: &str, rank: usize) -> Result<()> {
    match rank {
        ..=MAX_TRANSIENT_RANK => Ok(()),
        _ => Err(Error::TooLarge { value: name.to_owned(), limit: TOO_MANY_DIMENSIONS }),
    }
}

/// As in PyTorch, a tensor with no dimensions accepts 0 and -1.
pub(crate) fn wrap_axis(dim: i64, rank: usize) -> Result<usize> {
    let count = rank.max(1) as i64;
    if (-count..count).contains(&dim) {
        Ok(dim.rem_euclid(count) as usize)
    } else {
        Err(invalid!("a tensor of {rank} dimensions has no dimension {dim}"))
    }
}

/// The sizes that both broadcast to.
pub(crate) fn broadcast(a: &[Dim], b: &[Dim]) -> Result<Vec<Dim>> {
    let (mut long, short) = if a.len() < b.len() { (b.to_vec(), a) } else { (a.to_vec(), b) };
    for (size, other) in long.iter_mut().rev().zip(short.iter().rev()) {
        *size = match (size.fixed(), other.fixed()) {
            _ if size == other || other.is(1) => continue,
            (Some(1), _) | (None, Some(_)) => other.clone(),
            (Some(_), None) => continue,
            (None, None) => size.greater(other),
            (Some(_), Some(_)) => return Err(invalid!("shapes {a:?} and {b:?} do not broadcast")),
        };
    }
    Ok(long)
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    Tensor(TensorType),
    /// An integer, and what is known of its value.
    Int(Option<Dim>),
    Float,
    Bool,
}

impl Type {
    pub(crate) fn tensor(&self) -> Option<&TensorType> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// A number of this type, if it is a number's.
    pub(crate) fn zero(&self) -> Option<Scalar> {
        match self {
            Self::Tensor(_) => None,
            Self::Int(_) => Some(Scalar::Int(0)),
            Self::Float => Some(Scalar::Float(0.0)),
            Self::Bool => Some(Scalar::Bool(false)),
        }
    }
}

impl From<TensorType> for Type {
    fn from(tensor: TensorType) -> Self {
        Self::Tensor(tensor)
    }
}
