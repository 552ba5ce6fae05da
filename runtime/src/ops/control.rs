//! ExecuTorch's own tensor primitives, from which views and loops are made.

use super::engine::Result;
use crate::memory::Idiom;
use crate::{Call, KernelError, Operator, Shape};

operators! {
    /// Shares a tensor's bytes under another shape.
    VIEW = Operator::new(
        "executorch_prim::et_view.default(Tensor self, int[] size, view Tensor out)",
        |call| call.set_view(2, &reshaped(call.tensor(0)?.numel(), &call.ints(1)?)?),
    );
    /// Writes one row of a loop's stacked result, which then ends with that row.
    COPY_INDEX = Operator::new(
        "executorch_prim::et_copy_index.tensor(inout Tensor stack, Tensor row, int index)",
        copy_index,
    )
    .with_idiom(|call| {
        let (stack, row) = (call.tensor(0).ok()?.shape(), call.tensor(1).ok()?.shape());
        (*stack.get(1..)? == *row).then_some(Idiom::LastRow { row: 1, index: 2 })
    });
}

/// The shape with these sizes and `numel` elements. One size may be -1, for whatever is left.
pub(crate) fn reshaped(numel: usize, sizes: &[i64]) -> Result<Shape> {
    let (mut shape, mut open) = (Shape::default(), None);
    for (axis, &size) in sizes.iter().enumerate() {
        match usize::try_from(size) {
            Ok(size) => shape.push(size)?,
            Err(_) if size == -1 && open.replace(axis).is_none() => shape.push(1)?,
            Err(_) => {
                return Err(KernelError::Invalid("a shape may have one -1, and no size below"));
            }
        }
    }
    if let Some(axis) = open {
        let rest = numel.checked_div(shape.numel());
        shape[axis] = rest.ok_or(KernelError::Invalid("a -1 beside a 0 could be any size"))?;
    }
    match shape.numel() {
        found if found == numel => Ok(shape),
        found => Err(KernelError::SizeMismatch { expected: numel, found }),
    }
}

fn copy_index(call: &Call<'_>) -> Result {
    let (row, index) = (call.tensor(1)?, call.int(2)?);
    let position = usize::try_from(index).map_err(|_| KernelError::BadArgument(2))?;
    let mut shape = Shape::new(&[position.saturating_add(1)])?;
    row.shape().iter().try_for_each(|&size| shape.push(size))?;
    let (stack, row) = (call.output(0, &shape)?.bytes_of(row.dtype())?, row.bytes()?);
    stack[position * row.len()..].copy_from_slice(row);
    Ok(())
}
