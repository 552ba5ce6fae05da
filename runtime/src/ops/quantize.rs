//! Conversions between floats and the integers that stand for them.
//!
//! They follow PyTorch's `quantized_decomposed` to the bit: a value is multiplied by the inverse of
//! the scale, in `f32` unless a tensor of scales is `f64`, rounded with ties to even, and saturated.

use core::ops::Range;

use super::engine::{
    CHUNK, Elements, Float, Result, expect_shape, expect_size, greater, is_nan, lesser, real_axis,
    require, spliced,
};
use crate::simd::vectorized;
use crate::whole::nearest_integer;
use crate::{Call, DType, Element, KernelError, Operator, Tensor, TensorMut};

operators! {
    QUANTIZE_PER_TENSOR = Operator::new(
        "quantized_decomposed::quantize_per_tensor.out(Tensor input, float scale, int zero_point, \
         int quant_min, int quant_max, int dtype, out Tensor out)",
        quantize_per_tensor,
    );
    QUANTIZE_PER_TENSOR_TENSOR = Operator::new(
        "quantized_decomposed::quantize_per_tensor.Tensor_out(Tensor input, Tensor scale, \
         Tensor zero_point, int quant_min, int quant_max, int dtype, out Tensor out)",
        quantize_per_tensor,
    );
    QUANTIZE_PER_CHANNEL = Operator::new(
        "quantized_decomposed::quantize_per_channel.out(Tensor input, Tensor scales, \
         Tensor zero_points, int axis, int quant_min, int quant_max, int dtype, out Tensor out)",
        |call| Runs::per_channel(call)?.quantize(call, 4, Offset::AfterRounding),
    );
    QUANTIZE_PER_TOKEN = Operator::new(
        "quantized_decomposed::quantize_per_token.out(Tensor input, Tensor scales, \
         Tensor zero_points, int quant_min, int quant_max, int dtype, out Tensor out)",
        |call| Runs::per_token(call)?.quantize(call, 3, Offset::BeforeRounding),
    );

    DEQUANTIZE_PER_TENSOR = Operator::new(
        "quantized_decomposed::dequantize_per_tensor.out(Tensor input, float scale, \
         int zero_point, int quant_min, int quant_max, int dtype, int? out_dtype=None, \
         out Tensor out)",
        dequantize_per_tensor,
    );
    DEQUANTIZE_PER_TENSOR_TENSOR = Operator::new(
        "quantized_decomposed::dequantize_per_tensor.Tensor_out(Tensor input, Tensor scale, \
         Tensor zero_point, int quant_min, int quant_max, int dtype, int? out_dtype=None, \
         out Tensor out)",
        dequantize_per_tensor,
    );
    DEQUANTIZE_PER_CHANNEL = Operator::new(
        "quantized_decomposed::dequantize_per_channel.out(Tensor input, Tensor scales, \
         Tensor? zero_points, int axis, int quant_min, int quant_max, int dtype, \
         int? out_dtype=None, out Tensor out)",
        |call| Runs::per_channel(call)?.dequantize(call, 8),
    );
    DEQUANTIZE_PER_TOKEN = Operator::new(
        "quantized_decomposed::dequantize_per_token.out(Tensor input, Tensor scales, \
         Tensor zero_points, int quant_min, int quant_max, int dtype, int output_dtype, \
         out Tensor out)",
        |call| Runs::per_token(call)?.dequantize(call, 7),
    );

    CHOOSE_QPARAMS = Operator::new(
        "quantized_decomposed::choose_qparams.Tensor_out(Tensor input, int quant_min, \
         int quant_max, float eps, int dtype, out Tensor scale_out, out Tensor zero_point_out)",
        choose_per_tensor,
    );
    CHOOSE_QPARAMS_PER_TOKEN = Operator::new(
        "quantized_decomposed::choose_qparams_per_token_asymmetric.out(Tensor input, int dtype, \
         out Tensor scale_out, out Tensor zero_point_out)",
        choose_per_token,
    );

    ADD = Operator::new(
        "quantized_decomposed::add.out(Tensor a, float a_scale, int a_zero_point, \
         int a_quant_min, int a_quant_max, Tensor b, float b_scale, int b_zero_point, \
         int b_quant_min, int b_quant_max, float out_scale, int out_zero_point, int out_quant_min, \
         int out_quant_max, out Tensor out)",
        add,
    );
}

/// What the integers stand for: `(integer - zero_point) * scale`.
#[derive(Clone, Copy)]
struct Affine {
    scale: f64,
    zero_point: f64,
}

/// When the zero point is added, which decides which way a tie goes.
#[derive(Clone, Copy, PartialEq)]
enum Offset {
    AfterRounding,
    BeforeRounding,
}

impl Affine {
    /// From two arguments, which are numbers or tensors of one element.
    fn at(call: &Call<'_>, position: usize) -> Result<Self> {
        let number = |position| {
            call.float(position).or_else(|_| {
                expect_size(1, call.tensor(position)?.numel())?;
                Ok(call.tensor(position)?.get(0)?.to_f64())
            })
        };
        Ok(Self { scale: number(position)?, zero_point: number(position + 1)? })
    }

    fn dequantize<F: Float>(self, values: &mut [F]) {
        let (scale, zero_point) = (F::from_f64(self.scale), F::from_f64(self.zero_point));
        values.iter_mut().for_each(|value| *value = (*value - zero_point) * scale);
    }

    /// Writes the integers for `values` from `start` on. NaN becomes zero.
    fn quantize<F: Float>(
        self,
        values: &[F],
        (limits, offset): ([i64; 2], Offset),
        out: &mut TensorMut<'_>,
        start: usize,
    ) {
        let (inverse, zero_point, zero) =
            (F::from_f64(1.0 / self.scale), F::from_f64(self.zero_point), F::default());
        let (before, after) =
            if offset == Offset::BeforeRounding { (zero_point, zero) } else { (zero, zero_point) };
        let [low, high] = limits.map(Element::cast::<F>);
        let level = move |value: F| {
            let level = (value * inverse + before).round_to_even() + after;
            if is_nan(level) { zero } else { lesser(greater(level, low), high) }
        };
        if out.dtype().size() == 1 {
            let bytes = &mut out.bytes[start..];
            return vectorized(
                #[inline(always)]
                move || {
                    for (byte, &value) in bytes.iter_mut().zip(values) {
                        *byte = nearest_integer(level(value).cast()) as u8;
                    }
                },
            );
        }
        for (at, &value) in (start..).zip(values) {
            // The limits of `i32` are not floats.
            out.set(at, level(value).cast::<i64>().min(limits[1]));
        }
    }
}

/// The arguments `quant_min, quant_max` at `position`, which must fit the output.
fn limits(call: &Call<'_>, position: usize, dtype: DType) -> Result<[i64; 2]> {
    if dtype.is_float() || dtype == DType::Bool {
        return Err(KernelError::UnsupportedDType(dtype));
    }
    let [low, high] = [call.int(position)?, call.int(position + 1)?];
    let fit = low <= high && [low, high].iter().all(|&limit| dtype.round(limit) == limit);
    require(fit, "the limits must be in order, and within the range of the dtype")
        .map(|()| [low, high])
}

/// Consecutive pieces of a range, of which each fits a buffer.
fn chunks(range: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
    range.clone().step_by(CHUNK).map(move |start| (start, CHUNK.min(range.end - start)))
}

fn quantize_per_tensor(call: &Call<'_>) -> Result {
    let (input, affine) = (call.tensor(0)?, Affine::at(call, 1)?);
    let (mut out, input) = (call.output(6, &input.shape())?, Elements::of(&input)?);
    let (rule, buffer) =
        ((limits(call, 3, out.dtype())?, Offset::AfterRounding), &mut [0.0_f32; CHUNK]);
    for (start, len) in chunks(0..out.numel()) {
        affine.quantize(input.read(start, &mut buffer[..len]), rule, &mut out, start);
    }
    Ok(())
}

fn dequantize_per_tensor(call: &Call<'_>) -> Result {
    let (input, affine) = (call.tensor(0)?, Affine::at(call, 1)?);
    let (mut out, input) = (call.output(7, &input.shape())?, Elements::of(&input)?);
    let all = 0..out.numel();
    with_float!(out.dtype(), F => {
        dequantize_runs::<F>(input, &mut [(all, affine)].into_iter(), &mut out)
    });
    Ok(())
}

fn dequantize_runs<F: Float>(
    input: Elements<'_>,
    runs: &mut dyn Iterator<Item = (Range<usize>, Affine)>,
    out: &mut TensorMut<'_>,
) {
    let buffer = &mut [F::default(); CHUNK];
    for (run, affine) in runs {
        for (start, len) in chunks(run) {
            input.load(start, &mut buffer[..len]);
            affine.dequantize(&mut buffer[..len]);
            out.store(start, &buffer[..len]);
        }
    }
}

/// A tensor cut into runs of one length, which take the scales and zero points in turn.
struct Runs<'c> {
    input: Tensor<'c>,
    len: usize,
    count: usize,
    scales: Elements<'c>,
    zero_points: Option<Elements<'c>>,
}

impl<'c> Runs<'c> {
    fn per_channel(call: &'c Call<'_>) -> Result<Self> {
        let shape = call.tensor(0)?.shape();
        let (_, channels, len) = shape.around(real_axis(&shape, call.int(3)?)?);
        Self::new(call, channels, len)
    }

    fn per_token(call: &'c Call<'_>) -> Result<Self> {
        let shape = call.tensor(0)?.shape();
        let (tokens, len, _) = shape.around(shape.axis(-1)?);
        Self::new(call, tokens, len)
    }

    fn new(call: &'c Call<'_>, count: usize, len: usize) -> Result<Self> {
        let each = |call: &'c Call<'_>, position| {
            expect_size(count, call.tensor(position)?.numel())?;
            Elements::of(&call.tensor(position)?)
        };
        Ok(Self {
            input: call.tensor(0)?,
            len,
            count,
            scales: each(call, 1)?,
            zero_points: call.optional(2, each)?,
        })
    }

    fn iter(&self) -> impl Iterator<Item = (Range<usize>, Affine)> {
        let starts = (0..self.input.numel()).step_by(self.len.max(1));
        starts.zip((0..self.count).cycle()).map(|(start, nth)| {
            let zero_point = self.zero_points.map_or(0.0, |zero_points| zero_points.get(nth));
            (start..start + self.len, Affine { scale: self.scales.get(nth), zero_point })
        })
    }

    /// The limits are at `position`, and the output follows the dtype after them.
    fn quantize(&self, call: &Call<'_>, position: usize, offset: Offset) -> Result {
        let (input, mut out) =
            (Elements::of(&self.input)?, call.output(position + 3, &self.input.shape())?);
        let rule = (limits(call, position, out.dtype())?, offset);
        with_float!(self.scales.dtype, F => {
            let buffer = &mut [F::default(); CHUNK];
            for (run, affine) in self.iter() {
                for (start, len) in chunks(run) {
                    affine.quantize(input.read(start, &mut buffer[..len]), rule, &mut out, start);
                }
            }
        });
        Ok(())
    }

    fn dequantize(&self, call: &Call<'_>, out: usize) -> Result {
        let (input, mut out) = (Elements::of(&self.input)?, call.output(out, &self.input.shape())?);
        with_float!(self.scales.dtype, F => dequantize_runs::<F>(input, &mut self.iter(), &mut out));
        Ok(())
    }
}

/// The least and the greatest of zero and these elements.
fn extremes(input: Elements<'_>, range: Range<usize>) -> (f32, f32) {
    range
        .map(|at| input.get(at))
        .fold((0.0, 0.0), |(low, high), x| (lesser(low, x), greater(high, x)))
}

fn choose_per_tensor(call: &Call<'_>) -> Result {
    let (input, least, most) = (call.tensor(0)?, call.int(1)?, call.int(2)?);
    require(least < most, "the limits must be in order")?;
    let (low, high) = extremes(Elements::of(&input)?, 0..input.numel());
    let scale = greater((high - low) / most.abs_diff(least) as f32, call.float(3)? as f32);
    let zero_point = least.saturating_sub((low / scale).round_to_even() as i64);
    call.output(5, &[1])?.set(0, scale);
    call.output(6, &[1])?.set(0, zero_point.clamp(least, most));
    Ok(())
}

/// Chooses for `i8`, whatever the dtype.
fn choose_per_token(call: &Call<'_>) -> Result {
    const LEAST: f32 = i8::MIN as f32;
    const MOST: f32 = i8::MAX as f32;

    let (from, input) = (call.tensor(0)?.shape(), Elements::of(&call.tensor(0)?)?);
    let last = real_axis(&from, -1)?;
    let (len, shape) = (from[last], spliced(&from, last, 1, &[1])?);
    let (mut scales, mut zero_points) = (call.output(2, &shape)?, call.output(3, &shape)?);
    for token in 0..scales.numel() {
        let (low, high) = extremes(input.skip(token * len), 0..len);
        let scale = greater((high - low) / (MOST - LEAST), f32::EPSILON);
        let (low, high) = (low / scale, high / scale);
        let zero_point =
            if (LEAST + low) + (MOST + high) > 0.0 { LEAST - low } else { MOST - high };
        scales.set(token, scale);
        zero_points.set(token, zero_point.clamp(LEAST, MOST).round_to_even());
    }
    Ok(())
}

fn add(call: &Call<'_>) -> Result {
    let (a, b) = (call.tensor(0)?, call.tensor(5)?);
    expect_shape(&a.shape(), &b.shape())?;
    let terms =
        [(Elements::of(&a)?, Affine::at(call, 1)?), (Elements::of(&b)?, Affine::at(call, 6)?)];
    let (affine, mut out) = (Affine::at(call, 10)?, call.output(14, &a.shape())?);
    let (rule, buffers) =
        ((limits(call, 12, out.dtype())?, Offset::AfterRounding), &mut [[0.0_f32; CHUNK]; 2]);
    for (start, len) in chunks(0..out.numel()) {
        for ((term, affine), buffer) in terms.iter().zip(&mut *buffers) {
            term.load(start, &mut buffer[..len]);
            affine.dequantize(&mut buffer[..len]);
        }
        let [sums, others] = &mut *buffers;
        sums.iter_mut().zip(&others[..len]).for_each(|(sum, other)| *sum += other);
        affine.quantize(&sums[..len], rule, &mut out, start);
    }
    Ok(())
}
