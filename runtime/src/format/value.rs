//! The values of a method, as the file describes them.

use super::fields::{self, BOXED, Content, LOCATION_EXTERNAL, Tensor, TensorExtra};
use super::flatbuffer::{Table, Tables};
use crate::{DType, LoadError, MAX_RANK, Scalar, Shape};

/// One entry of a method's table of values.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[repr(u32)]
pub enum Value<'a> {
    /// Python's `None`.
    None,
    /// A number as it is at load. Instructions may overwrite it.
    Scalar(Scalar),
    /// A tensor.
    Tensor(TensorMeta<'a>),
    /// A string.
    Str(&'a str),
    /// A list of the values that hold its integers.
    Ints(Indices<'a>),
    /// A list of floats, each in little-endian bytes.
    Floats(&'a [[u8; 8]]),
    /// A list of truth values, a byte each.
    Bools(&'a [u8]),
    /// A list of the values that are its tensors.
    Tensors(Indices<'a>),
    /// The same, where an entry may be [`Indices::ABSENT`] or a value that is `None`.
    OptionalTensors(Indices<'a>),
}

impl<'a> Value<'a> {
    pub(super) fn parse(values: &Tables<'a>, index: usize) -> Result<Self, LoadError> {
        let (tag, boxed) = values.get(index)?.union(fields::Value::CONTENT)?;
        Ok(match tag {
            Content::NULL => Self::None,
            Content::INT => Self::Scalar(Scalar::Int(boxed.u64(BOXED)?.cast_signed())),
            Content::BOOL => Self::Scalar(Scalar::Bool(boxed.u8(BOXED)? != 0)),
            Content::DOUBLE => Self::Scalar(Scalar::Float(f64::from_bits(boxed.u64(BOXED)?))),
            Content::TENSOR => Self::Tensor(TensorMeta::parse(boxed, index)?),
            Content::STRING => Self::Str(boxed.string(BOXED)?),
            Content::INT_LIST => Self::Ints(Indices::wide(boxed.vector(BOXED)?)),
            Content::DOUBLE_LIST => Self::Floats(boxed.vector(BOXED)?),
            Content::BOOL_LIST => Self::Bools(boxed.bytes(BOXED)?),
            Content::TENSOR_LIST => Self::Tensors(Indices::narrow(boxed.vector(BOXED)?)),
            Content::OPTIONAL_TENSOR_LIST => {
                Self::OptionalTensors(Indices::narrow(boxed.vector(BOXED)?))
            }
            _ => return Err(LoadError::Malformed("a value's kind is unknown")),
        })
    }

    /// The tensor, if it is one.
    pub fn tensor(self) -> Option<TensorMeta<'a>> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }
}

/// A list of indices into a method's values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Indices<'a> {
    pub(crate) words: &'a [[u8; 4]],
    /// Lists of integers spend two words on an index.
    wide: bool,
}

impl<'a> Indices<'a> {
    /// How a list of optional tensors spells `None`.
    pub const ABSENT: usize = u32::MAX as usize;

    pub(crate) fn narrow(words: &'a [[u8; 4]]) -> Self {
        Self { words, wide: false }
    }

    fn wide(words: &'a [[u8; 8]]) -> Self {
        Self { words: words.as_flattened().as_chunks().0, wide: true }
    }

    /// How many there are.
    #[inline]
    pub fn len(self) -> usize {
        self.words.len() >> u8::from(self.wide)
    }

    /// Whether there are none.
    pub fn is_empty(self) -> bool {
        self.words.is_empty()
    }

    /// The index at this position.
    #[inline]
    pub fn get(self, position: usize) -> Option<usize> {
        let word = self.words.get(position.checked_mul(1 + usize::from(self.wide))?)?;
        Some(u32::from_le_bytes(*word) as usize)
    }

    /// The indices in order.
    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = usize> + Clone + use<'a> {
        (0..self.len()).map(move |position| self.get(position).unwrap_or(Self::ABSENT))
    }
}

/// A tensor's place in planned memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Allocation {
    /// The position of its arena in [`MethodMeta::arenas`](super::MethodMeta::arenas).
    pub arena: usize,
    /// Its offset in bytes.
    pub offset: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Data {
    None,
    Constant { index: usize },
    Initial { group: usize, index: usize },
    External,
}

/// What a program says about a tensor.
#[derive(Clone, Copy, Debug)]
pub struct TensorMeta<'a> {
    pub(crate) index: usize,
    pub(crate) sizes: &'a [[u8; 4]],
    pub(super) data: Data,
    pub(super) dtype: DType,
    pub(super) numel: usize,
    pub(super) dim_order: &'a [u8],
    pub(super) dynamic: bool,
    pub(super) allocation: Option<Allocation>,
    pub(super) name: &'a str,
}

impl<'a> TensorMeta<'a> {
    fn parse(table: Table<'a>, index: usize) -> Result<Self, LoadError> {
        let dtype = parse_dtype(table.u8(Tensor::DTYPE)?)?;
        let (sizes, dim_order) = (table.vector(Tensor::SIZES)?, table.bytes(Tensor::DIM_ORDER)?);
        let numel = checked_numel(sizes, dtype)?;
        if !is_dim_order(dim_order, sizes.len()) || table.u32(Tensor::STORAGE_OFFSET)? != 0 {
            return Err(LoadError::Malformed("a layout is impossible"));
        }

        let allocation = match table.table(Tensor::ALLOCATION)? {
            Some(allocation) => Some(parse_allocation(allocation)?),
            None => None,
        };
        let (name, external, group) = match table.table(Tensor::EXTRA)? {
            Some(extra) => (
                extra.string(TensorExtra::NAME)?,
                extra.u8(TensorExtra::LOCATION)? == LOCATION_EXTERNAL,
                extra.u64(TensorExtra::INITIAL_VALUES_INDEX)?.try_into().unwrap_or(usize::MAX),
            ),
            None => ("", false, 0),
        };
        let data = match (table.index(Tensor::DATA_INDEX)?, allocation) {
            _ if external => Data::External,
            // An initial value that stock ExecuTorch is not to see has its index in the group's place.
            (0, Some(_)) if group > 0 => Data::Initial { group: 0, index: group },
            (0, _) => Data::None,
            (index, None) => Data::Constant { index },
            (index, Some(_)) => Data::Initial { group, index },
        };
        let dynamic = table.u8(Tensor::DYNAMISM)? != 0;
        Ok(Self { index, sizes, data, dtype, numel, dim_order, dynamic, allocation, name })
    }

    /// Its index among the method's values.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its sizes, or their upper bounds if it is dynamic.
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn shape(&self) -> Shape {
        Shape::from_fn(self.sizes.len(), |axis| self.size(axis))
    }

    /// The most elements that it holds.
    pub fn numel(&self) -> usize {
        self.numel
    }

    /// The most bytes that it takes.
    pub fn bytes(&self) -> usize {
        self.numel * self.dtype.size()
    }

    /// Whether its sizes may change from call to call.
    pub fn is_dynamic(&self) -> bool {
        self.dynamic
    }

    /// Its place in an arena, if it has one.
    pub fn allocation(&self) -> Option<Allocation> {
        self.allocation
    }

    /// Whether it is a constant or has an initial value; see
    /// [`Program::tensor_data`](super::Program::tensor_data).
    pub fn has_data(&self) -> bool {
        !matches!(self.data, Data::None)
    }

    /// Whether its data is in another file, under its [`name`](Self::name).
    pub fn is_external(&self) -> bool {
        matches!(self.data, Data::External)
    }

    /// Its name in the module, which shared state and external weights have.
    pub fn name(&self) -> Option<&'a str> {
        Some(self.name).filter(|name| !name.is_empty())
    }

    /// Its dimensions from outermost to innermost, as the file stores its data.
    pub fn dim_order(&self) -> &'a [u8] {
        self.dim_order
    }

    /// Whether the file stores its data in row-major order.
    pub fn is_row_major(&self) -> bool {
        self.dim_order.iter().filter(|&&axis| self.size(axis.into()) > 1).is_sorted()
    }

    fn size(&self, axis: usize) -> usize {
        self.sizes.get(axis).map_or(1, |&size| u32::from_le_bytes(size) as usize)
    }

    /// Copies its data, as the file stores it, into row-major order.
    ///
    /// # Panics
    ///
    /// If either slice is shorter than [`bytes`](Self::bytes).
    pub(super) fn copy_row_major(&self, stored: &[u8], row_major: &mut [u8]) {
        let (stored, width) = (&stored[..self.bytes()], self.dtype.size());
        if self.is_row_major() {
            return row_major[..stored.len()].copy_from_slice(stored);
        }
        for (mut rest, element) in stored.chunks_exact(width).enumerate() {
            let mut position = 0;
            for axis in self.dim_order.iter().rev().map(|&axis| usize::from(axis)) {
                let stride: usize = (axis + 1..self.sizes.len()).map(|at| self.size(at)).product();
                position += rest % self.size(axis) * stride;
                rest /= self.size(axis);
            }
            row_major[position * width..][..width].copy_from_slice(element);
        }
    }
}

#[inline(always)]
pub(super) fn parse_dtype(code: u8) -> Result<DType, LoadError> {
    let code = code.cast_signed();
    DType::from_code(code.into()).ok_or(LoadError::UnsupportedDType { code })
}

/// Counts empty dimensions as one for the limit, so that no product of some sizes overflows.
pub(super) fn checked_numel(sizes: &[[u8; 4]], dtype: DType) -> Result<usize, LoadError> {
    if sizes.len() > MAX_RANK {
        return Err(LoadError::TensorTooLarge);
    }
    let (mut numel, mut span) = (1_u32, 1_u32);
    for &size in sizes {
        let size = u32::try_from(i32::from_le_bytes(size))
            .map_err(|_| LoadError::Malformed("a size is negative"))?;
        span = span.checked_mul(size.max(1)).ok_or(LoadError::TensorTooLarge)?;
        numel *= size;
    }
    let fits = span as usize <= isize::MAX as usize / dtype.size();
    fits.then_some(numel as usize).ok_or(LoadError::TensorTooLarge)
}

pub(super) fn is_dim_order(axes: &[u8], rank: usize) -> bool {
    let seen = axes.iter().fold(0_u32, |seen, &axis| seen | 1 << axis.min(31));
    axes.len() == rank && rank <= MAX_RANK && seen == (1 << rank) - 1
}

fn parse_allocation(table: Table<'_>) -> Result<Allocation, LoadError> {
    let arena = table.index(fields::Allocation::ARENA)?.checked_sub(1);
    let half = |field| table.u32(field).map(u64::from);
    Ok(Allocation {
        arena: arena.ok_or(LoadError::Malformed("a tensor is in arena 0"))?,
        offset: half(fields::Allocation::OFFSET_HIGH)? << 32
            | half(fields::Allocation::OFFSET_LOW)?,
    })
}
