//! The tensors whose elements are in the file.

use std::collections::HashMap;

use arenite_runtime::DType;

use super::schema::{Element, Tensor, damaged};
use crate::Error;
use crate::error::{Result, unsupported};
use crate::graph::{Constant, Storage, TensorType};

/// What importing may make beyond this many times the file: widened weights, state and tables.
const FREE_BYTES: usize = 256 << 20;
const MAX_TIMES_FILE: usize = 32;

pub(super) struct Constants {
    file: Storage,
    /// By where they lie, their shape and their size of element, so that layers go on sharing them.
    unpacked: HashMap<(usize, Vec<usize>), Constant>,
    bytes_left: usize,
}

impl Constants {
    pub(super) fn new(file: Storage) -> Self {
        let bytes_left =
            (*file).as_ref().len().saturating_mul(MAX_TIMES_FILE).saturating_add(FREE_BYTES);
        Self { file, unpacked: HashMap::new(), bytes_left }
    }

    /// Call it before making so many bytes.
    pub(super) fn spend(&mut self, bytes: usize) -> Result<()> {
        let left = self.bytes_left.checked_sub(bytes);
        let limit = || {
            Error::PastLimit(format!(
                "its weights, state and tables take over {MAX_TIMES_FILE} times its file"
            ))
        };
        self.bytes_left = left.ok_or_else(limit)?;
        Ok(())
    }

    pub(super) fn of(&mut self, tensor: &Tensor<'_>) -> Result<Option<Constant>> {
        if tensor.is_exotic {
            return Err(unsupported!(
                "a tensor is sparse, quantized in blocks, or kept in another file; convert the model without that"
            ));
        }
        let Some(data) = tensor.data.clone() else { return Ok(None) };
        let (ty, shape) = (tensor.ty()?, tensor.shape.clone());
        let needed =
            if tensor.element == Element::Int4 { ty.bytes().div_ceil(2) } else { ty.bytes() };
        if data.len() < needed {
            return Err(damaged!(
                "the tensor {:?} has {} bytes, but needs {needed}",
                tensor.name,
                data.len()
            ));
        } else if tensor.element != Element::Int4 {
            let strides = (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect();
            return Constant::strided(self.file.clone(), data, ty.dtype, shape, strides).map(Some);
        }
        let key = (data.start, shape);
        if !self.unpacked.contains_key(&key) {
            self.spend(ty.bytes())?;
            let nibbles = (*self.file).as_ref()[data].iter().flat_map(|&byte| [byte << 4, byte]);
            let levels = nibbles.take(ty.bytes()).map(|high| i32::from(high as i8 >> 4));
            self.unpacked.insert(key.clone(), Constant::of_integers(DType::I8, &key.1, levels)?);
        }
        Ok(self.unpacked.get(&key).cloned())
    }

    /// A tensor that is zero, or its zero point, throughout.
    pub(super) fn blank(&mut self, ty: &TensorType) -> Result<Constant> {
        self.spend(ty.bytes())?;
        let level = i64::from(ty.quantized.map_or(0, |it| it.zero_point)).to_le_bytes();
        Constant::from_bytes(
            ty.dtype,
            &ty.bounds(),
            level[..ty.dtype.size()].repeat(ty.bytes() / ty.dtype.size()),
        )
    }
}
