//! The arguments of the `i8` operators, and conversions to and from `i8`.

use core::cell::Cell;

use bytemuck::Pod;

use super::{Form, Result, scratch_len};
use crate::linalg::mcu::int8::Layer;
use crate::linalg::mcu::scaling::{Fixed, Floats, Scaling, Uncorrected};
use crate::linalg::mcu::{Sweep, pool};
use crate::linalg::sum_in_lanes;
use crate::memory::Stream;
use crate::ops::engine::expect_size;
use crate::ops::int8::{byte, levels, rounding, term};
use crate::simd::quads::{Quad, Rounding};
use crate::{Arguments, Call, Element, KernelError, shape};

/// A layer's call. Its arguments are the window's, then `weight`, `rescale` and four levels.
struct Site<'c> {
    call: &'c Call<'c>,
    form: Form,
    sweep: Sweep,
    stream: Stream<'c, i8, i8>,
    weights: &'c [Quad],
    input_zero_point: i8,
    rounding: Rounding,
}

impl<'c> Site<'c> {
    #[inline(never)]
    fn of(call: &'c Call<'c>, form: Form) -> Result<Self> {
        let (sweep, stream) = form.open(call)?;
        let each = if form == Form::Depthwise {
            sweep.taps()
        } else {
            sweep.depth().div_ceil(4).saturating_mul(4)
        };
        let weights =
            table::<i8, _>(call, form.end(), sweep.outputs.div_ceil(4).saturating_mul(each))?;
        Ok(Self {
            call,
            form,
            sweep,
            stream,
            weights,
            input_zero_point: byte(call, form.end() + 2)?,
            rounding: rounding(call, form.end() + 3)?,
        })
    }

    /// A site is large, so this lends it where it lies.
    #[inline(always)]
    fn with(call: &'c Call<'c>, form: Form, work: impl FnOnce(&mut Self) -> Result) -> Result {
        work(Self::of(call, form).as_mut().map_err(|error| *error)?)
    }

    fn rescale<T: Element, Group: Pod>(&self) -> Result<&'c [Group]> {
        table::<T, _>(self.call, self.form.end() + 1, self.sweep.outputs.div_ceil(4))
    }

    #[inline(always)]
    fn run<S: Scaling, const IS_DEPTHWISE: bool>(&mut self, scaling: S) -> Result {
        let Self { call, ref sweep, weights, input_zero_point, .. } = *self;
        let layer = Layer { sweep, weights, input_zero_point, scaling };
        if IS_DEPTHWISE {
            return layer.depthwise(&mut self.stream);
        }
        let scratch = call.output_as_is(call.operator().first_output() + 1)?.data::<i32>()?;
        if !scratch.is_empty() {
            expect_size(scratch_len(sweep.depth(), sweep.is_in_quads()), scratch.len())?;
        }
        layer.dense(bytemuck::cast_slice_mut(scratch), &mut self.stream)
    }
}

/// A tensor of `T` that holds so many entries.
fn table<'c, T: Element, Entry: Pod>(
    call: &'c Call<'_>,
    position: usize,
    len: usize,
) -> Result<&'c [Entry]> {
    let elements = call.tensor(position)?.data::<T>()?;
    expect_size(len.saturating_mul(size_of::<Entry>() / size_of::<T>()), elements.len())?;
    bytemuck::try_cast_slice(elements).map_err(|_| KernelError::Misaligned)
}

pub(super) fn in_fixed_point<const IS_DEPTHWISE: bool>(call: &Call<'_>, form: Form) -> Result {
    Site::with(call, form, |site| {
        let (table, are_fractions) = (site.rescale::<i32, _>()?, call.bool(form.end() + 6)?);
        site.run::<_, IS_DEPTHWISE>(Fixed { table, are_fractions, rounding: site.rounding })
    })
}

pub(super) fn in_floats<const IS_DEPTHWISE: bool>(call: &Call<'_>, form: Form) -> Result {
    Site::with(call, form, |site| {
        site.run::<_, IS_DEPTHWISE>(Floats {
            table: site.rescale::<i32, _>()?,
            rounding: site.rounding,
        })
    })
}

pub(super) fn uncorrected<const IS_DEPTHWISE: bool>(call: &Call<'_>, form: Form) -> Result {
    Site::with(call, form, |site| {
        site.run::<_, IS_DEPTHWISE>(Uncorrected {
            table: site.rescale::<f32, _>()?,
            rounding: site.rounding,
            weights: (site.weights, if IS_DEPTHWISE { 0 } else { site.sweep.depth().div_ceil(4) }),
            input_zero_point: site.input_zero_point,
            excess: Cell::new(None),
        })
    })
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
