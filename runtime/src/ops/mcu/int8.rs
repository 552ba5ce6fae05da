//! The arguments of the `i8` operators, and conversions to and from `i8`.

use super::{Form, Result, scratch_len};
use crate::linalg::mcu::int8::{Layer, Rescales};
use crate::linalg::mcu::{Sweep, pool};
use crate::linalg::sum_in_lanes;
use crate::ops::engine::expect_size;
use crate::ops::int8::{byte, levels, term};
use crate::simd::quads::{Multipliers, Rounding};
use crate::{Arguments, Call, DType, Element, KernelError, shape};

pub(super) fn dense(call: &Call<'_>, form: Form) -> Result {
    let (sweep, mut stream) = form.open(call)?;
    let quads = sweep.depth().div_ceil(4);
    let layer = layer(call, form.end(), &sweep, quads.saturating_mul(4))?;
    let scratch = call.output_as_is(form.end() + 7)?.data::<i32>()?;
    if scratch.is_empty() {
        return layer.dense(&mut stream);
    }
    expect_size(scratch_len(sweep.depth(), sweep.is_in_quads()), scratch.len())?;
    layer.dense_in_pairs(bytemuck::cast_slice_mut(scratch), &mut stream)
}

pub(super) fn depthwise(call: &Call<'_>) -> Result {
    let (sweep, mut stream) = Form::Depthwise.open(call)?;
    layer(call, Form::Depthwise.end(), &sweep, sweep.taps())?.depthwise(&mut stream)
}

pub(super) fn average(call: &Call<'_>) -> Result {
    let (sweep, mut stream) = Form::Average.open(call)?;
    pool::average_int8(&sweep, call.bool(5)?, (term(call, 6)?, levels(call, 8)?), &mut stream)
}

pub(super) fn divide_sums(call: &Call<'_>) -> Result {
    let (sums, count, term, levels) =
        (call.tensor(0)?, call.int(1)? as i32, term(call, 2)?, levels(call, 4)?);
    let out = call.output(7, &sums.shape())?.data::<i8>()?;
    for (slot, sum) in out.iter_mut().zip(sums.data::<i32>()?) {
        let centered = sum.wrapping_add(term.centered(0).wrapping_mul(count));
        *slot = levels.nearest(centered as f32 * term.scale / count as f32);
    }
    Ok(())
}

pub(super) fn mean(call: &Call<'_>) -> Result {
    let image = call.tensor(0)?;
    let ([batch, height, width, channels], input) = (image.dims()?, image.data::<i8>()?);
    let (term, inverse_scale, levels) = (term(call, 1)?, call.float(3)? as f32, levels(call, 4)?);
    let (out, pixels) = (call.output(7, &[batch, 1, 1, channels])?.data::<i8>()?, height * width);
    for (at, slot) in out.iter_mut().enumerate() {
        let first = at / channels * pixels * channels + at % channels;
        let terms = &mut (0..pixels)
            .map(|pixel| term.centered(input[first + pixel * channels]) as f32 * term.scale);
        *slot = levels.nearest(sum_in_lanes(terms, pixels) / pixels as f32 * inverse_scale);
    }
    Ok(())
}

/// From `weight` and what follows it at `position`, with so many quads for each group of outputs.
fn layer<'c>(
    call: &'c Call<'_>,
    position: usize,
    sweep: &'c Sweep,
    each: usize,
) -> Result<Layer<'c>> {
    let groups = sweep.outputs.div_ceil(4);
    let (weights, rescale) = (call.tensor(position)?.data::<i8>()?, call.tensor(position + 1)?);
    expect_size(groups.saturating_mul(each).saturating_mul(4), weights.len())?;
    let rescale = if rescale.dtype() == DType::I32 {
        expect_size(sweep.outputs.saturating_mul(3), rescale.numel())?;
        Rescales::Fixed(Multipliers::new(rescale.data()?.as_chunks().0))
    } else {
        expect_size(groups.saturating_mul(2 * 4), rescale.numel())?;
        Rescales::Floats(rescale.data()?.as_chunks().0.as_chunks().0)
    };
    Ok(Layer {
        sweep,
        weights: bytemuck::try_cast_slice(weights).map_err(|_| KernelError::Misaligned)?,
        rescale,
        input_zero_point: byte(call, position + 2)?,
        rounding: Rounding::new(levels(call, position + 3)?),
    })
}

pub(super) fn quantize(call: &Call<'_>) -> Result {
    let (inverse_scale, levels) = (call.float(1)? as f32, levels(call, 2)?);
    convert(call, |value: f32| match value * inverse_scale {
        steps if steps.is_nan() => 0,
        steps => levels.nearest(steps),
    })
}

pub(super) fn dequantize(call: &Call<'_>) -> Result {
    let term = term(call, 1)?;
    convert(call, |level| term.centered(level) as f32 * term.scale)
}

/// How many elements a conversion reads and writes at a time.
const PIECE: usize = 16;

fn convert<I: Element, O: Element>(call: &Call<'_>, function: impl Fn(I) -> O) -> Result {
    let shape = call.tensor(0)?.shape();
    let (mut stream, len) = (call.stream(&shape)?, shape.numel());
    for start in (0..len).step_by(PIECE) {
        let (input, out) = stream.next(start, PIECE.min(len - start))?;
        out.iter_mut().zip(input).for_each(|(slot, &value)| *slot = function(value));
    }
    Ok(())
}

/// A narrower output is furthest ahead after its first piece, and a wider one after its last.
pub(super) fn conversion_lead<I, O>(_: &dyn Arguments, out: &[usize]) -> Option<usize> {
    let len = shape::numel(out);
    let (piece, whole) = (len.min(PIECE), len.checked_mul(size_of::<O>())?);
    let before_last = (len - piece).saturating_mul(size_of::<I>());
    Some(whole.saturating_sub(before_last).max(piece * size_of::<O>()))
}
