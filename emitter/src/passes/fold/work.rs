//! Estimates the work of a call on constants before it runs. A step is one multiply-add in a plain
//! loop, or one look at an element.
//!
//! Most kernels look at each element a few times, and count for nothing here. The others visit a
//! window, a row or a slice for each element.

use arenite_runtime::{DType, Operator, Role};

use crate::graph::{Arg, Constant, TensorType, ValueId};

/// The tiles of a `float32` matrix product do at least this many multiply-adds in a step's time.
const TILED_SPEEDUP: u64 = 32;

pub(super) struct Call<'c> {
    pub(super) operator: &'c Operator,
    pub(super) args: &'c [Arg],
    pub(super) operands: &'c [(ValueId, Constant)],
    pub(super) result: &'c TensorType,
}

pub(super) fn elements(shape: &[usize]) -> u64 {
    shape.iter().map(|&size| size as u64).fold(1, u64::saturating_mul)
}

impl Call<'_> {
    /// `multiply_adds` is the runtime's own count, which products and convolutions have.
    pub(super) fn steps(&self, multiply_adds: Option<u64>) -> u64 {
        let is_tiled = self.result.dtype == DType::F32 && self.arg("mat2").is_some();
        match multiply_adds {
            Some(count) if is_tiled => count / TILED_SPEEDUP,
            Some(count) => count,
            None => self.visits().unwrap_or(0),
        }
    }

    fn visits(&self) -> Option<u64> {
        let (input, output) = (self.operands.first()?.1.shape(), self.result.bounds());
        let (count, each) = match self.operator.name_and_overload().0 {
            "aten::_cdist_forward"
            | "aten::_pdist_forward"
            | "quantized_decomposed::mixed_mm"
            | "quantized_decomposed::mixed_linear" => (elements(&output), *input.last()? as u64),
            "aten::_embedding_bag" => {
                (elements(self.tensor(self.arg("indices")?)?.shape()), *input.last()? as u64)
            }
            "aten::index_put" => self.slices_put(input)?,
            // The windows of adaptive pools and of resizing cover the input along each dimension.
            _ if self.arg("output_size").is_some() => (elements(&broadcast(input, &output)), 1),
            name => (elements(&output), self.window(if name.contains("3d") { 3 } else { 2 })?),
        };
        Some(count.saturating_mul(each))
    }

    /// The elements in a pool's window. One size may stand for all of its dimensions.
    fn window(&self, dimensions: usize) -> Option<u64> {
        let sizes = self.arg("kernel_size")?.ints()?;
        let sizes = sizes.iter().cycle().take(dimensions).map(|size| size.unsigned_abs());
        Some(sizes.fold(1, u64::saturating_mul))
    }

    /// How many slices the indices name, which may be the same one many times, and their size.
    fn slices_put(&self, mut unindexed: &[usize]) -> Option<(u64, u64)> {
        let (mut places, mut slice) = (Vec::new(), Vec::new());
        for index in self.arg("indices")?.items() {
            let index = self.tensor(index);
            let is_mask =
                |it: &&Constant| matches!(it.tensor_type().dtype, DType::Bool | DType::U8);
            let mask = index.filter(is_mask);
            let covered = unindexed.split_off(..mask.map_or(1, |mask| mask.shape().len()))?;
            match (index, mask) {
                (_, Some(_)) => places = broadcast(&places, &[covered.iter().product()]),
                (Some(index), None) => places = broadcast(&places, index.shape()),
                (None, None) => slice.extend(covered),
            }
        }
        slice.extend(unindexed);
        Some((elements(&places), elements(&slice)))
    }

    fn arg(&self, name: &str) -> Option<&Arg> {
        let mut inputs = self.operator.parameters().filter(|it| it.role != Role::Out);
        self.args.get(inputs.position(|it| it.name == name)?)
    }

    fn tensor(&self, arg: &Arg) -> Option<&Constant> {
        let wanted = arg.value()?;
        self.operands.iter().find(|(value, _)| *value == wanted).map(|(_, constant)| constant)
    }
}

/// The greater size along each dimension, counted from the last.
fn broadcast(a: &[usize], b: &[usize]) -> Vec<usize> {
    let (mut long, short) = if a.len() < b.len() { (b.to_vec(), a) } else { (a.to_vec(), b) };
    long.iter_mut().rev().zip(short.iter().rev()).for_each(|(a, b)| *a = (*a).max(*b));
    long
}
