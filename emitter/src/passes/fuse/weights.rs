//! Constant weights in the layouts of the fused operators.

use std::collections::HashMap;

use arenite_runtime::ops::fused::{PANEL, Winograd, pack};

use crate::error::Result;
use crate::graph::{Builder, Constant, ConstantKey, ValueId};

/// A layout for weights, and what it is made from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Packing {
    /// From `[outputs, ..]` to `[panels, .., PANEL]`.
    Panels,
    /// From `[outputs, inputs, 3, 3]` to `[side, side, panels, inputs, PANEL]`.
    Points(Winograd),
}

/// Packs each weight once, however many layers share it, as the steps of an unrolled RNN do.
#[derive(Default)]
pub(super) struct Packer(HashMap<(ConstantKey, Packing), (Constant, ValueId)>);

impl Packer {
    pub(super) fn pack(
        &mut self,
        b: &mut Builder,
        weight: &Constant,
        packing: Packing,
    ) -> Result<ValueId> {
        let key = (weight.key(), packing);
        if let Some(&(_, packed)) = self.0.get(&key) {
            return Ok(packed);
        }
        let packed = b.constant(match packing {
            Packing::Panels => panels(weight)?,
            Packing::Points(winograd) => points(weight, winograd)?,
        });
        // Holding the source keeps its key from being taken by another.
        self.0.insert(key, (weight.clone(), packed));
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

fn points(weight: &Constant, winograd: Winograd) -> Result<Constant> {
    let (columns, depth, side) = (weight.shape()[0], weight.shape()[1], winograd.side());
    let (kernels, mut packed) = (weight.to_vec::<f32>()?, Vec::new());
    for point in 0..side * side {
        let [down, across] = [point / side, point % side].map(|i| winograd.kernel_factors(i));
        let factors: [f64; 9] = std::array::from_fn(|tap| down[tap / 3] * across[tap % 3]);
        let value = |k: usize, column: usize| {
            let kernel = &kernels.as_chunks::<9>().0[column * depth + k];
            kernel.iter().zip(factors).map(|(&tap, factor)| f64::from(tap) * factor).sum::<f64>()
                as f32
        };
        pack(depth, columns, value, |row| packed.extend(row));
    }
    Constant::new(&[side, side, columns.div_ceil(PANEL), depth, PANEL], &packed)
}
