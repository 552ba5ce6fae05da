//! Copies that keep the order of the elements: clones, casts and reshapes.
//!
//! Every tensor is row-major, so memory formats and dimension orders are ignored.

use super::control::reshaped;
use super::engine::{
    Axes, Elements, Elementwise, Result, View, collect_shape, copy_view, require, spliced,
};
use crate::memory::Idiom;
use crate::shape::wrap_index;
use crate::simd::HAS_VECTORS;
use crate::{Call, DType, KernelError, Operator, Shape};

operators! {
    CLONE = Operator::new(
        "aten::clone.out(reuse Tensor self, int? memory_format=None, out Tensor out)",
        clone::<2>,
    );
    CLONE_DIM_ORDER = Operator::new(
        "dim_order_ops::_clone_dim_order.out(reuse Tensor self, bool non_blocking=False, \
         int[]? dim_order=None, out Tensor out)",
        clone::<3>,
    );
    ALIAS_COPY = unary!("alias_copy", clone::<1>);
    DETACH_COPY = unary!("detach_copy", clone::<1>);
    LIFT_FRESH_COPY = unary!("lift_fresh_copy", clone::<1>);
    DEVICE_TO_HOST_COPY =
        Operator::new("et_copy::_d2h_copy.out(Tensor self, out Tensor out)", clone::<1>);
    HOST_TO_DEVICE_COPY =
        Operator::new("et_copy::_h2d_copy.out(Tensor self, out Tensor out)", clone::<1>);

    TO_COPY = Operator::new(
        "aten::_to_copy.out(reuse Tensor self, bool non_blocking=False, int? memory_format=None, \
         out Tensor out)",
        cast,
    );
    TO_DIM_ORDER_COPY = Operator::new(
        "dim_order_ops::_to_dim_order_copy.out(reuse Tensor self, bool non_blocking=False, \
         int[]? dim_order=None, out Tensor out)",
        cast,
    );
    COPY = Operator::new(
        "aten::copy.out(meta Tensor self, reuse Tensor src, bool non_blocking=False, \
         out Tensor out)",
        |call| convert(call, 1, 3, &call.tensor(0)?.shape()),
    );
    /// It never resizes its target.
    COPY_IN_PLACE = Operator::new(
        "aten::copy_(out Tensor self, reuse Tensor src, bool non_blocking=False)",
        copy_in_place,
    )
    .with_idiom(|call| {
        let is_plain = call.tensor(0).ok()?.same_shape(&call.tensor(1).ok()?);
        is_plain.then_some(Idiom::Run { from: 1, start: 0 })
    });

    VIEW_COPY = Operator::new(
        "aten::view_copy.out(reuse Tensor self, int[] size, out Tensor out)",
        |call| reshape(call, &reshaped(call.tensor(0)?.numel(), &call.ints(1)?)?),
    );
    VIEW_COPY_DTYPE = Operator::new(
        "aten::view_copy.dtype_out(Tensor self, int dtype, out Tensor out)",
        reinterpret,
    )
    .not_in_stock();
    SQUEEZE_COPY_DIM = Operator::new(
        "aten::squeeze_copy.dim_out(reuse Tensor self, int dim, out Tensor out)",
        |call| squeeze(call, &[call.int(1)?]),
    );
    SQUEEZE_COPY_DIMS = Operator::new(
        "aten::squeeze_copy.dims_out(reuse Tensor self, int[] dim, out Tensor out)",
        |call| squeeze(call, &call.ints(1)?),
    );
    UNSQUEEZE_COPY = Operator::new(
        "aten::unsqueeze_copy.out(reuse Tensor self, int dim, out Tensor out)",
        |call| {
            let (shape, dim) = (call.tensor(0)?.shape(), call.int(1)?);
            let axis =
                wrap_index(dim, shape.len() + 1).map_err(|_| KernelError::NoSuchDim { dim })?;
            reshape(call, &spliced(&shape, axis, 0, &[1])?)
        },
    );
}

fn clone<const OUT: usize>(call: &Call<'_>) -> Result {
    call.copy_to_output(0, OUT).map(drop)
}

fn cast(call: &Call<'_>) -> Result {
    let source = call.tensor(0)?;
    if source.dtype() != DType::F32
        && call.tensor(3)?.dtype() == DType::F32
        && !source.is_in_place()
    {
        // By way of `i64`, a microcontroller would convert each integer in software.
        Elements::of(&source)?.load(0, call.output(3, &source.shape())?.data::<f32>()?);
        return Ok(());
    } else if let (true, Ok(floats)) = (HAS_VECTORS, source.data::<f32>()) {
        call.output(3, &source.shape())?.store(0, floats);
        return Ok(());
    }
    convert(call, 0, 3, &source.shape())
}

fn copy_in_place(call: &Call<'_>) -> Result {
    let (target, source) = (call.tensor(0)?, call.tensor(1)?);
    if target.dtype() != source.dtype() || !target.same_shape(&source) {
        return convert(call, 1, 0, &target.shape());
    } else if !source.is_in_place() {
        call.output_as_is(0)?.bytes().copy_from_slice(source.bytes()?);
    }
    Ok(())
}

/// Stretches the argument at `input` to `shape`, and converts it to the dtype of the output.
#[inline(never)]
fn convert(call: &Call<'_>, input: usize, out: usize, shape: &Shape) -> Result {
    let source = call.tensor(input)?;
    if source.dtype() == call.tensor(out)?.dtype() && !source.is_in_place() {
        let (view, all) = (View::broadcast(&source.shape(), shape)?, View::dense(shape.numel()));
        return copy_view(Elements::of(&source)?, &view, call.output(out, shape)?, &all);
    }
    let positions = [input];
    let operand = Elementwise::new(call, &positions, out)?;
    with_lane!(operand.dtype, L => operand.run_over::<L>(shape, &|_, _, _| {}))
}

/// The same bytes as another dtype. The last dimension makes up for another width.
fn reinterpret(call: &Call<'_>) -> Result {
    let (input, width) = (call.tensor(0)?, call.tensor(2)?.dtype().size());
    let (mut shape, mut only) = (input.shape(), 1);
    let last = shape.last_mut().unwrap_or(&mut only);
    let bytes = last.saturating_mul(input.dtype().size());
    *last = bytes / width;
    require(
        bytes.is_multiple_of(width) && only == 1,
        "the last dimension must hold a whole number of the new elements",
    )?;
    call.output(2, &shape)?.bytes().copy_from_slice(input.bytes()?);
    Ok(())
}

fn squeeze(call: &Call<'_>, dims: &[i64]) -> Result {
    let shape = call.tensor(0)?.shape();
    let axes = Axes::of(&shape, dims)?;
    let kept = shape.iter().enumerate().filter(|&(axis, &size)| size != 1 || !axes.has(axis));
    reshape(call, &collect_shape(kept.map(|(_, &size)| Ok(size)))?)
}

/// Copies argument 0 to argument 2, under a shape of as many elements.
fn reshape(call: &Call<'_>, shape: &Shape) -> Result {
    let input = call.tensor(0)?;
    let out = call.output(2, shape)?.bytes_of(input.dtype())?;
    if !input.is_in_place() {
        out.copy_from_slice(input.bytes()?);
    }
    Ok(())
}
