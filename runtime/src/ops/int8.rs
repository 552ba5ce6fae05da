//! arenite's own `i8` operators, which the compiler emits for the `host` target, and for
//! `mcu` where [that](super::mcu) has none of its own.
//!
//! Images have their channels last. A result is some number of steps, which is rounded with ties to
//! even, added to `zero_point`, and kept from `min` to `max`.
//!
//! A layer's steps are `sum × scale + offset` in `f32`, where `sum` is the exact sum of
//! `(input - input_zero_point) × weight`. Its outputs come in panels of [`PANEL`], and `rescale` is
//! `[panels, 2, PANEL]`: the scales, then the offsets. If it is `i32` and `[panels, 3, PANEL]`, the
//! steps are a [multiplier](crate::fixed::Multiplier) applied to `sum + bias`: it has the biases, the
//! mantissas and the shifts.
//!
//! `corrections` is `[panels, PANEL]`: `-(128 + input_zero_point)` times the sum of each output's
//! weights. Vectors need it, and [`scratch_len`] bytes of scratch. On a CPU without them, a layer
//! runs plain loops that give the same bits.

use super::dense::{EMPTY, per_axis, planned_scratch};
use super::engine::{Result, expect_size};
use super::pooling::{Layout, Pooling};
use super::window::{DILATION, KERNEL, Window};
use super::work;
pub use crate::linalg::int8::scratch_len;
use crate::linalg::int8::{self, Layer, LayerShape, Rescales, Staging, Term};
use crate::linalg::{Axis, Divisor};
use crate::simd::integer::Levels;
pub use crate::simd::integer::PANEL;
use crate::simd::quads::Rounding;
use crate::{Call, DType, KernelError, Operator};

operators! {
    /// `ratio` is the input's scale divided by the output's.
    ADAPTIVE_AVG_POOL2D = Operator::new(
        "arenite::int8_adaptive_avg_pool2d.out(Tensor input, int[] output_size, float ratio, \
         int input_zero_point, int zero_point, int min, int max, out Tensor out)",
        |call| average(call, (Pooling::adaptive(call, Layout::Pixels)?, Divisor::Inputs), 2),
    )
    .not_in_stock();

    ADD = Operator::new(
        "arenite::int8_add.out(reuse Tensor input, float input_scale, int input_zero_point, \
         Tensor other, float other_scale, int other_zero_point, float scale, int zero_point, \
         int min, int max, out Tensor out)",
        add,
    )
    .not_in_stock();

    /// `ratio` is the input's scale divided by the output's.
    AVG_POOL2D = Operator::new(
        "arenite::int8_avg_pool2d.out(Tensor input, int[] kernel_size, int[] stride, int[] padding, \
         bool ceil_mode, bool count_include_pad, int? divisor_override, float ratio, \
         int input_zero_point, int zero_point, int min, int max, out Tensor out)",
        |call| average(call, Pooling::averaging(call, Layout::Pixels)?, 7),
    )
    .not_in_stock();

    /// The weight is `[panels, runs, quads, PANEL, 4]`. A run is a row of the kernel, or one tap if
    /// the row is dilated. It holds each tap's channels in turn, then zeros up to a multiple of four.
    CONV2D = Operator::new(
        "arenite::int8_conv2d.out(Tensor input, Tensor weight, Tensor rescale, \
         Tensor corrections, int outputs, int input_zero_point, int zero_point, int min, int max, \
         int[] kernel_size, int[] stride, int[] padding, int[] dilation, out Tensor out, \
         out Tensor scratch)",
        |call| convolve(call, false),
    )
    .with_work(|call| Ok(work::matmul(call, 0, 13)?.saturating_mul(taps(call)? as u64)))
    .not_in_stock();

    /// The weight is `[panels, taps, PANEL]`.
    DEPTHWISE_CONV2D = Operator::new(
        "arenite::int8_depthwise_conv2d.out(Tensor input, Tensor weight, Tensor rescale, \
         Tensor corrections, int outputs, int input_zero_point, int zero_point, int min, int max, \
         int[] kernel_size, int[] stride, int[] padding, int[] dilation, out Tensor out, \
         out Tensor scratch)",
        |call| convolve(call, true),
    )
    .with_work(|call| work::per_element(call, 13, taps(call)?))
    .not_in_stock();

    /// The input is a matrix, and the weight is that of a [`CONV2D`] with one tap.
    LINEAR = Operator::new(
        "arenite::int8_linear.out(Tensor input, Tensor weight, Tensor rescale, \
         Tensor corrections, int outputs, int input_zero_point, int zero_point, int min, int max, \
         out Tensor out, out Tensor scratch)",
        linear,
    )
    .with_work(|call| work::matmul(call, 0, 9))
    .not_in_stock();
}

pub(super) fn byte(call: &Call<'_>, position: usize) -> Result<i8> {
    let byte = call.small_int(position).and_then(|it| it.try_into().ok());
    byte.ok_or(KernelError::BadArgument(position))
}

/// From a zero point, a minimum and a maximum.
pub(super) fn rounding(call: &Call<'_>, position: usize) -> Result<Rounding> {
    let byte = |nth| call.small_int(position + nth)?.try_into().ok();
    match (byte(0), byte(1), byte(2)) {
        (Some(zero_point), Some(min), Some(max)) if min <= max => {
            Ok(Rounding::new(zero_point, [min, max]))
        }
        _ => Err(KernelError::BadArgument(position)),
    }
}

/// From a scale and a zero point.
pub(super) fn term(call: &Call<'_>, position: usize) -> Result<Term> {
    Ok(Term { scale: call.float(position)? as f32, zero_point: byte(call, position + 1)? })
}

/// From a zero point, a minimum and a maximum.
pub(super) fn levels(call: &Call<'_>, position: usize) -> Result<Levels> {
    let bounds = [byte(call, position + 1)?, byte(call, position + 2)?];
    Levels::new(byte(call, position)?, bounds).ok_or(KernelError::BadArgument(position + 2))
}

fn add(call: &Call<'_>) -> Result {
    let (others, values) = (call.tensor(3)?.data()?, call.copy_to_output(0, 10)?.data()?);
    expect_size(values.len(), others.len())?;
    let inverse_scale = call.float(6)?.recip() as f32;
    int8::add((values, term(call, 1)?), (others, term(call, 4)?), inverse_scale, levels(call, 7)?);
    Ok(())
}

/// The arguments after the window's start at `position`.
fn average(call: &Call<'_>, (pooling, divisor): (Pooling<'_>, Divisor), position: usize) -> Result {
    let (input, (pool, shape)) = (call.tensor(0)?, pooling.into_parts());
    let (term, levels) = (term(call, position)?, levels(call, position + 2)?);
    let (out, [.., channels]) = (call.output(position + 5, &shape)?.data()?, input.dims::<4>()?);
    if !out.is_empty() {
        int8::average((&pool, divisor), (input.data()?, term), channels, levels, out);
    }
    Ok(())
}

fn outputs(call: &Call<'_>) -> Result<usize> {
    call.int(4)?.try_into().map_err(|_| KernelError::BadArgument(4))
}

fn taps(call: &Call<'_>) -> Result<usize> {
    Ok(crate::shape::numel(&per_axis(call, 9, 2, 1)?.unwrap_or_default()))
}

fn linear(call: &Call<'_>) -> Result {
    let ([rows, inputs], outputs) = (call.tensor(0)?.dims()?, outputs(call)?);
    let width = Axis { input: rows, output: rows, ..Axis::UNIT };
    let shape = LayerShape { height: Axis::UNIT, width, inputs, outputs, depthwise: false };
    run_layer(call, shape, call.output(9, &[rows, outputs])?.data()?, 10)
}

fn convolve(call: &Call<'_>, depthwise: bool) -> Result {
    let ([batch, height, width, inputs], outputs) = (call.tensor(0)?.dims()?, outputs(call)?);
    if depthwise {
        expect_size(inputs, outputs)?;
    }
    let window = Window::of_size([1, 1]).read(call, 9, KERNEL..DILATION + 1)?;
    let [height, width] = window.convolving([height, width])?;
    let out = call.output(13, &[batch, height.output, width.output, outputs])?.data()?;
    run_layer(call, LayerShape { height, width, inputs, outputs, depthwise }, out, 14)
}

fn run_layer(call: &Call<'_>, shape: LayerShape, out: &mut [i8], scratch: usize) -> Result {
    let images = call.tensor(0)?.data::<i8>()?;
    if out.is_empty() {
        return Ok(());
    } else if images.is_empty() {
        return Err(EMPTY);
    }
    let panels = shape.outputs.div_ceil(PANEL);
    let (weights, rescale) = (call.tensor(1)?.data()?, call.tensor(2)?);
    expect_size(panels.saturating_mul(shape.panel_len()), weights.len())?;
    let (rows, count, rescale) = match (rescale.dtype(), rescale.numel()) {
        (DType::I32, count) => {
            (3, count, Rescales::Fixed(rescale.data()?.as_chunks().0.as_chunks().0))
        }
        (_, count) => (2, count, Rescales::Floats(rescale.data()?.as_chunks().0.as_chunks().0)),
    };
    expect_size(panels.saturating_mul(rows * PANEL), count)?;
    let (input_zero_point, levels) = (byte(call, 5)?, levels(call, 6)?);
    let layer = Layer { shape, weights, rescale, input_zero_point, levels };

    let mut staging = staging(call, &shape, scratch)?;
    let images = images.chunks_exact(shape.height.input * shape.width.input * shape.inputs);
    let outs = out.chunks_exact_mut(shape.height.output * shape.width.output * shape.outputs);
    for (image, out) in images.zip(outs) {
        layer.run(call.cores(), image, Some(&mut staging), out);
    }
    Ok(())
}

fn staging<'c>(call: &'c Call<'_>, shape: &LayerShape, scratch: usize) -> Result<Staging<'c>> {
    let corrections = call.tensor(3)?.data()?.as_chunks().0;
    expect_size(shape.outputs.div_ceil(PANEL), corrections.len())?;
    Ok(Staging { corrections, scratch: planned_scratch(call, scratch, shape.scratch_len())? })
}
