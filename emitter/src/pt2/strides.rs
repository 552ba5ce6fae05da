//! What follows from the strides that PyTorch's tensors had at export.

use std::cmp::Reverse;

use super::schema::{SymInt, TensorMeta};
use super::sympy::sample;
use crate::decompose::{Aliasing, Layout};

/// Whether an operator's result shares the memory of its first argument.
pub(super) fn shares_memory(aliasing: Aliasing, from: &TensorMeta, to: &TensorMeta) -> bool {
    match aliasing {
        Aliasing::Never | Aliasing::OfEachTensor => false,
        Aliasing::Always => true,
        Aliasing::IfReshapable => reshapes_in_place(from, to),
        Aliasing::IfContiguous => layout(from).is_some_and(|layout| layout.order.is_sorted()),
        Aliasing::IfUnchanged => from.dtype == to.dtype && from.strides == to.strides,
    }
}

/// How a tensor lies in memory, unless it leaves gaps or repeats elements.
pub(super) fn layout(meta: &TensorMeta) -> Option<Layout> {
    let example = examples_for(&[meta]);
    let [sizes, strides]: [Vec<_>; 2] =
        [&meta.sizes, &meta.strides].map(|all| all.iter().map(example).collect());
    let mut order: Vec<_> = (0..meta.sizes.len()).collect();
    let is_dense = |order: &[usize]| {
        let spread = order.iter().rev().map(|&axis| (sizes[axis], strides.get(axis)));
        let step = |dense: i64, (size, stride)| {
            (stride == Some(&dense)).then(|| dense.saturating_mul(size))
        };
        spread.filter(|&(size, _)| size != 1).try_fold(1, step).is_some()
    };
    if !is_dense(&order) {
        order.sort_by_key(|&axis| Reverse(strides.get(axis)));
    }
    let offset = if let SymInt::AsInt(offset) = meta.storage_offset { Some(offset) } else { None };
    is_dense(&order).then_some(Layout { order, offset })
}

/// Gives values to these tensors' sizes and strides. What depends on data has no example, and then
/// all of them are sampled alike, so that they still fit each other.
fn examples_for(metas: &[&TensorMeta]) -> fn(&SymInt) -> i64 {
    let mut all = metas.iter().flat_map(|meta| meta.sizes.iter().chain(&meta.strides));
    if all.all(|number| number.example().is_some()) {
        |number| number.example().unwrap_or_default()
    } else {
        |number| sample(number).unwrap_or(2)
    }
}

/// Whether PyTorch can reshape one layout into another's sizes without copying.
fn reshapes_in_place(from: &TensorMeta, to: &TensorMeta) -> bool {
    let example = examples_for(&[from, to]);
    let dims = from.sizes.iter().map(example).zip(from.strides.iter().map(example));
    let mut wanted = to.sizes.iter().map(example).rev();
    // A new dimension may not straddle a place where the strides skip.
    let (mut have, mut taken, mut dense_stride) = (1_i64, 1_i64, None);
    for (size, stride) in dims.rev().filter(|&(size, _)| size != 1) {
        if dense_stride.is_some_and(|dense| dense != stride) {
            while let Some(size) = (taken < have).then(|| wanted.next()).flatten() {
                taken = taken.saturating_mul(size);
            }
            if taken != have {
                return false;
            }
        }
        (have, dense_stride) = (have.saturating_mul(size), Some(stride.saturating_mul(size)));
    }
    true
}
