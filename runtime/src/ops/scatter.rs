//! Reading and writing elements whose position along one dimension comes from an index tensor.

use super::dense::{scratch, update_widened, widened_bytes, widened_len};
use super::engine::{
    Elements, Lane, Result, View, copy_run, expect_rank, greater, lesser, require, to_index,
};
use crate::{Call, KernelError, Operator, Shape, Tensor, TensorMut};

operators! {
    GATHER = Operator::new(
        "aten::gather.out(Tensor self, int dim, Tensor index, bool sparse_grad=False, \
         out Tensor out)",
        gather,
    );
    SCATTER = Operator::new(
        "aten::scatter.src_out(reuse Tensor self, int dim, Tensor index, Tensor src, \
         out Tensor out)",
        |call| scatter(call, Combine::Replace, 4),
    );
    SCATTER_VALUE = Operator::new(
        "aten::scatter.value_out(reuse Tensor self, int dim, Tensor index, Scalar value, \
         out Tensor out)",
        |call| scatter(call, Combine::Replace, 4),
    );
    SCATTER_ADD = Operator::new(
        "aten::scatter_add.out(reuse Tensor self, int dim, Tensor index, Tensor src, \
         out Tensor out)",
        |call| scatter(call, Combine::Sum, 4),
    )
    .with_scratch(widened_bytes);
    SCATTER_REDUCE = Operator::new(
        "aten::scatter.reduce_out(reuse Tensor self, int dim, Tensor index, Tensor src, \
         str reduce, out Tensor out)",
        |call| scatter(call, Combine::named(call)?, 5),
    )
    .with_scratch(widened_bytes)
    .not_in_stock();
    SCATTER_VALUE_REDUCE = Operator::new(
        "aten::scatter.value_reduce_out(reuse Tensor self, int dim, Tensor index, Scalar value, \
         str reduce, out Tensor out)",
        |call| scatter(call, Combine::named(call)?, 5),
    )
    .with_scratch(widened_bytes)
    .not_in_stock();
    SCATTER_REDUCE_TWO = Operator::new(
        "aten::scatter_reduce.two_out(reuse Tensor self, int dim, Tensor index, Tensor src, \
         str reduce, bool include_self=True, out Tensor out)",
        scatter_reduce,
    )
    .with_scratch(|call| {
        let counts = call.tensor(0)?.numel().saturating_mul(size_of::<u32>());
        Ok(counts.saturating_add(widened_bytes(call)?))
    })
    .not_in_stock();
}

/// The elements of argument 0 that the arguments `dim` and `index` name.
struct Targets<'c> {
    indices: Elements<'c>,
    shape: Shape,
    /// Where each would be if its index were zero.
    bases: View,
    size: usize,
    stride: usize,
}

impl<'c> Targets<'c> {
    fn new(call: &'c Call<'_>) -> Result<Self> {
        let (from, index) = (call.tensor(0)?.shape(), call.tensor(2)?);
        let (axis, shape) = (from.axis(call.int(1)?)?, index.shape());
        let (_, size, stride) = from.around(axis);
        let bases = corner(&from, &shape, Some(axis))?;
        Ok(Self { indices: Elements::indices(&index)?, shape, bases, size, stride })
    }

    fn offsets(&self) -> impl Iterator<Item = Result<usize>> {
        let locate =
            |(nth, base)| Ok(base + to_index(self.indices.get(nth), self.size)? * self.stride);
        self.bases.offsets().enumerate().map(locate)
    }
}

/// The walk over the first `block` of a tensor of this `shape`, standing still along `free`.
fn corner(shape: &Shape, block: &Shape, free: Option<usize>) -> Result<View> {
    if block.numel() == 0 {
        return Ok(View::dense(0));
    }
    expect_rank(shape.len().max(1), block.len().max(1))?;
    let mut view = View::default();
    for axis in 0..shape.len().max(1) {
        let ((_, size, stride), (_, len, _)) = (shape.around(axis), block.around(axis));
        require(
            free == Some(axis) || len <= size,
            "the index is larger than a tensor that it indexes",
        )?;
        view.push(len, if free == Some(axis) { 0 } else { stride })?;
    }
    Ok(view)
}

fn gather(call: &Call<'_>) -> Result {
    let (input, targets) = (Elements::of(&call.tensor(0)?)?, Targets::new(call)?);
    let (out, width) = (call.output(4, &targets.shape)?.bytes_of(input.dtype)?, input.dtype.size());
    for (out, at) in out.chunks_exact_mut(width).zip(targets.offsets()) {
        copy_run(input.skip(at?).bytes, out, width);
    }
    Ok(())
}

/// How a value joins the element that it lands on.
#[derive(Clone, Copy, PartialEq)]
enum Combine {
    Replace,
    Sum,
    Mean,
    Product,
    Greatest,
    Least,
}

impl Combine {
    fn named(call: &Call<'_>) -> Result<Self> {
        match call.string(4)? {
            "sum" | "add" => Ok(Self::Sum),
            "mean" => Ok(Self::Mean),
            "prod" | "multiply" => Ok(Self::Product),
            "amax" => Ok(Self::Greatest),
            "amin" => Ok(Self::Least),
            _ => Err(KernelError::Invalid("the reduction must be sum, prod, mean, amax or amin")),
        }
    }

    fn apply<L: Lane>(self, old: L, new: L) -> L {
        match self {
            Self::Replace => new,
            Self::Sum | Self::Mean => old.plus(new),
            Self::Product => old.times(new),
            Self::Greatest => greater(old, new),
            Self::Least => lesser(old, new),
        }
    }
}

fn scatter(call: &Call<'_>, combine: Combine, out: usize) -> Result {
    let out = call.copy_to_output(0, out)?;
    let wide = if combine == Combine::Replace { 0 } else { widened_len(out.dtype(), out.numel()) };
    update_widened(
        out,
        scratch(call, wide)?,
        &mut |mut out| with_lane!(out.dtype(), L => spread::<L>(call, &mut out, &mut |_| combine)),
    )
}

/// Sends the values of argument 3, a tensor or a number, to their targets in order.
fn spread<L: Lane>(
    call: &Call<'_>,
    out: &mut TensorMut<'_>,
    combine: &mut dyn FnMut(usize) -> Combine,
) -> Result {
    let dtype = call.tensor(0)?.dtype();
    let (targets, number) =
        (Targets::new(call)?, call.scalar(3).map(|number| dtype.convert::<L>(number)));
    let (source, view) = match &number {
        Ok(number) => (
            Tensor::new(&[], core::slice::from_ref(number))?,
            View::new(0, [(targets.shape.numel(), 0)])?,
        ),
        Err(_) => (call.tensor(3)?, corner(&call.tensor(3)?.shape(), &targets.shape, None)?),
    };
    let source = Elements::of(&source)?;
    for (write, read) in targets.offsets().zip(view.offsets()) {
        let write = write?;
        out.set(write, combine(write).apply::<L>(out.elements().get(write), source.get(read)));
    }
    Ok(())
}

fn scatter_reduce(call: &Call<'_>) -> Result {
    let out = call.copy_to_output(0, 6)?;
    let scratch = scratch::<u32>(call, out.numel() + widened_len(out.dtype(), out.numel()))?;
    let (counts, wide) = scratch.split_at_mut(out.numel());
    update_widened(out, bytemuck::cast_slice_mut(wide), &mut |out| reduce_into(call, out, counts))
}

/// `counts` is for the values that each element has received.
fn reduce_into(call: &Call<'_>, mut out: TensorMut<'_>, counts: &mut [u32]) -> Result {
    let (combine, include_self) = (Combine::named(call)?, call.bool(5)?);
    counts.fill(include_self.into());
    with_lane!(out.dtype(), L => {
        spread::<L>(call, &mut out, &mut |at| {
            counts[at] = counts[at].saturating_add(1);
            if counts[at] == 1 { Combine::Replace } else { combine }
        })
    })?;
    for (at, &count) in
        counts.iter().enumerate().filter(|&(_, &count)| count > 1 && combine == Combine::Mean)
    {
        if out.dtype().is_float() {
            out.set(at, out.elements().get::<f64>(at) / f64::from(count));
        } else {
            out.set(at, out.elements().get::<i64>(at).div_euclid(count.into()));
        }
    }
    Ok(())
}
