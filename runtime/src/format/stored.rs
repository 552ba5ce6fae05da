//! A tensor together with its bytes, as weight files and bundles keep it.

use super::flatbuffer::Table;
use super::value::{checked_numel, is_dim_order, parse_dtype};
use crate::memory::Dims;
use crate::{LoadError, Tensor};

/// A tensor in a [`WeightFile`](super::WeightFile) or a [`Bundle`](super::Bundle).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct StoredTensor<'a> {
    /// Its dtype, its sizes, and its elements in the order of `dim_order`.
    pub tensor: Tensor<'a>,
    /// Its dimensions from outermost to innermost.
    pub dim_order: &'a [u8],
}

/// Where a table keeps the fields that describe a tensor.
pub(super) struct LayoutFields {
    pub(super) dtype: u8,
    pub(super) sizes: u8,
    pub(super) dim_order: u8,
}

impl<'a> StoredTensor<'a> {
    pub(super) fn parse(
        table: Table<'a>,
        fields: &LayoutFields,
        bytes: &'a [u8],
    ) -> Result<Self, LoadError> {
        let dtype = parse_dtype(table.u8(fields.dtype)?)?;
        let (sizes, dim_order) = (table.vector(fields.sizes)?, table.bytes(fields.dim_order)?);
        let numel = checked_numel(sizes, dtype)?;
        let bytes = bytes.get(..numel * dtype.size());
        if bytes.is_none() || !is_dim_order(dim_order, sizes.len()) {
            return Err(LoadError::Malformed("a tensor's data does not fit its layout"));
        }
        Ok(Self { tensor: Tensor { dtype, dims: Dims::Static(sizes), numel, bytes }, dim_order })
    }
}
