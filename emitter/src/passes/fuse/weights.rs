//! Constant weights in the layouts of the fused operators.

use std::collections::HashMap;

use arenite_runtime::ops::fused::{PANEL, pack};

use crate::error::Result;
use crate::graph::{Builder, Constant, ConstantKey, ValueId};

/// Packs each weight once, however many layers share it, as the steps of an unrolled RNN do.
#[derive(Default)]
pub(super) struct Packer(HashMap<ConstantKey, (Constant, ValueId)>);

impl Packer {
    /// From `[outputs, ..]` to `[panels, .., PANEL]`.
    pub(super) fn pack(&mut self, b: &mut Builder, weight: &Constant) -> Result<ValueId> {
        if let Some(&(_, packed)) = self.0.get(&weight.key()) {
            return Ok(packed);
        }
        let packed = b.constant(panels(weight)?);
        // Holding the source keeps its key from being taken by another.
        self.0.insert(weight.key(), (weight.clone(), packed));
        Ok(packed)
    }
}

fn panels(weight: &Constant) -> Result<Constant> {
    let (columns, inner) = (weight.shape()[0], &weight.shape()[1..]);
    let (depth, source) = (inner.iter().product::<usize>(), weight.bytes());
    let (values, mut bytes) =
        (source.as_chunks().0, Vec::with_capacity(source.len() + 4 * PANEL * depth));
    let value = |k, column| f32::from_ne_bytes(values[column * depth + k]);
    pack(depth, columns, value, |row| bytes.extend_from_slice(bytemuck::bytes_of(&row)));
    let shape = [&[columns.div_ceil(PANEL)], inner, &[PANEL]].concat();
    Constant::from_bytes(arenite_runtime::DType::F32, &shape, bytes)
}
