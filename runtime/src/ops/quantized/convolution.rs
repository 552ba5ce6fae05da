//! Convolutions of any groups, on `i8` or `i16`, with weights that may have zero points.

use super::coding::{Encoder, Rescale, level};
use crate::linalg::blocks;
use crate::ops::dense::{EMPTY, optional_data};
use crate::ops::engine::{Result, expect_size, require};
use crate::ops::streaming::Form;
use crate::ops::window::{DILATION, KERNEL, Window};
use crate::ops::work;
use crate::simd::{HAS_VECTORS, vectorized};
use crate::{Arguments, Call, DType, Element, KernelError};

/// The outputs whose sums are held at once.
const BLOCK: usize = if HAS_VECTORS { 32 } else { 8 };

struct Layer<'c> {
    /// A row of outputs for each input of a group, at each tap.
    weights: &'c [i8],
    zero_points: Option<&'c [i8]>,
    rescale: Rescale<'c>,
    kernel: [usize; 2],
    group_inputs: usize,
    group_outputs: usize,
    input_zero_point: i32,
    encoder: Encoder,
}

/// Is given the input's channels at a tap, and the tap's row and column.
type Visit<'v, T> = &'v mut dyn FnMut(&[T], [usize; 2]);

impl<'c> Layer<'c> {
    fn of(call: &'c Call<'_>, kernel: [usize; 2], inputs: usize) -> Result<Self> {
        let weight = call.tensor(5)?;
        let [height, width, group_inputs, outputs] = weight.dims()?;
        expect_size(kernel[0], height).and(expect_size(kernel[1], width))?;
        let groups = inputs.checked_div(group_inputs).filter(|&groups| groups > 0 && outputs > 0);
        let groups = groups.ok_or(EMPTY)?;
        let divides = inputs.is_multiple_of(group_inputs) && outputs.is_multiple_of(groups);
        require(divides, "the channels must share out evenly among the groups")?;
        let rescale = Rescale::at(call, 7)?;
        expect_size(outputs, rescale.outputs())?;
        Ok(Self {
            weights: weight.data()?,
            zero_points: optional_data(call, 6, outputs)?,
            rescale,
            kernel,
            group_inputs,
            group_outputs: outputs / groups,
            input_zero_point: level(call, 8)?.into(),
            encoder: Encoder::of_steps(call, 9)?,
        })
    }

    /// Computes one pixel, given a way to visit the taps of its window that are not padding.
    fn pixel<T: Element + Into<i32>>(&self, taps: &dyn Fn(Visit<'_, T>), out: &mut [T]) {
        let (outputs, is_depthwise) = (out.len(), self.group_inputs * self.group_outputs == 1);
        let groups = blocks(0..outputs, if is_depthwise { outputs } else { self.group_outputs });
        for block in groups.flat_map(|group| blocks(group, BLOCK)) {
            let (sums, offsets) =
                (&mut [0_i64; BLOCK][..block.len()], &mut [0; BLOCK][..block.len()]);
            if let Some(zero_points) = self.zero_points {
                offsets.copy_from_slice(&zero_points[block.clone()]);
            }
            let first_input = block.start / self.group_outputs * self.group_inputs;
            taps(&mut |pixel, [row, column]| {
                let first_row = (row * self.kernel[1] + column) * self.group_inputs;
                let (weights, pixel) =
                    (&self.weights[first_row * outputs..], &pixel[first_input..]);
                let centered = |value: &T| (*value).into() - self.input_zero_point;
                if !HAS_VECTORS
                    && !is_depthwise
                    && self.zero_points.is_none()
                    && block.len().is_multiple_of(4)
                {
                    let (pixel, weights) = (&pixel[..self.group_inputs], &weights[block.start..]);
                    return in_fours(
                        sums.as_chunks_mut().0,
                        pixel,
                        self.input_zero_point,
                        weights,
                        outputs,
                    );
                }
                vectorized(
                    #[inline(always)]
                    || {
                        if is_depthwise {
                            let values = pixel.iter().map(centered);
                            return accumulate(sums, values, &weights[block.clone()], offsets);
                        }
                        for (value, weights) in
                            pixel[..self.group_inputs].iter().zip(weights.chunks(outputs))
                        {
                            let value = centered(value);
                            accumulate(
                                sums,
                                (0..BLOCK).map(|_| value),
                                &weights[block.clone()],
                                offsets,
                            );
                        }
                    },
                );
            });
            for (output, &sum) in block.zip(&*sums) {
                out[output] = self.encoder.encode(self.rescale.steps(output, sum)).cast();
            }
        }
    }
}

/// For a core with no vectors: four sums stay in registers for all of a pixel's inputs.
#[inline(never)]
fn in_fours<T: Element + Into<i32>>(
    sums: &mut [[i64; 4]],
    pixel: &[T],
    zero_point: i32,
    weights: &[i8],
    outputs: usize,
) {
    /// So few products cannot overflow 32 bits.
    const RUN: usize = 128;
    for (group, sums) in sums.iter_mut().enumerate() {
        let mut at = 4 * group;
        for run in pixel.chunks(RUN) {
            let mut part = [0_i32; 4];
            for &value in run {
                let (value, four) = (value.into().wrapping_sub(zero_point), &weights[at..at + 4]);
                let sum =
                    |lane: usize| part[lane].wrapping_add(value.wrapping_mul(four[lane].into()));
                (part, at) = ([sum(0), sum(1), sum(2), sum(3)], at + outputs);
            }
            sums.iter_mut().zip(part).for_each(|(sum, part)| *sum += i64::from(part));
        }
    }
}

#[inline(always)]
fn accumulate(
    sums: &mut [i64],
    values: impl Iterator<Item = i32>,
    weights: &[i8],
    zero_points: &[i8],
) {
    for (((sum, value), &weight), &zero_point) in
        sums.iter_mut().zip(values).zip(weights).zip(zero_points)
    {
        *sum += i64::from(value * (i32::from(weight) - i32::from(zero_point)));
    }
}

pub(super) fn direct<T: Element + Into<i32>>(call: &Call<'_>) -> Result {
    let (sweep, mut stream) = Form::Grouped.open::<T>(call)?;
    let layer = Layer::of(call, [sweep.height.kernel, sweep.width.kernel], sweep.inputs)?;
    expect_size(layer.rescale.outputs(), sweep.outputs)?;
    sweep.for_each_pixel(&mut stream, |strip, input, out| {
        layer.pixel(&|visit| strip.for_each_tap(|start, tap| visit(&input[start..], tap)), out);
    })
}

pub(super) fn transposed(call: &Call<'_>) -> Result {
    match call.tensor(0)?.dtype() {
        DType::I8 if const { DType::I8.is_linked() } => transposed_of::<i8>(call),
        DType::I16 if const { DType::I16.is_linked() } => transposed_of::<i16>(call),
        other => Err(KernelError::UnsupportedDType(other)),
    }
}

fn transposed_of<T: Element + Into<i32>>(call: &Call<'_>) -> Result {
    let (input, mut extra) = (call.tensor(0)?, [0; 4]);
    call.sides(12, &mut extra).ok_or(KernelError::BadArgument(12))?;
    let [batch, rows, columns, inputs] = input.dims()?;
    let window = Window::of_size([1, 1]).read(call, 1, KERNEL..DILATION + 1)?;
    let [height, width] =
        window.over([rows, columns], |nth, axis| axis.fit_transposed(extra[nth]))?;
    let layer = Layer::of(call, [height.kernel, width.kernel], inputs)?;
    let (input, outputs) = (input.data::<T>()?, layer.rescale.outputs());
    let out = call.output(13, &[batch, height.output, width.output, outputs])?.data::<T>()?;
    for (pixel, out) in out.chunks_exact_mut(outputs).enumerate() {
        let (line, x) = (pixel / width.output, pixel % width.output);
        let (image, y) = (line / height.output, line % height.output);
        let taps = |visit: Visit<'_, T>| {
            for down in 0..height.kernel {
                let Some(row) = height.transposed_source(y, down) else { continue };
                for across in 0..width.kernel {
                    let Some(column) = width.transposed_source(x, across) else { continue };
                    let start = ((image * rows + row) * columns + column) * inputs;
                    visit(&input[start..], [down, across]);
                }
            }
        };
        layer.pixel(&taps, out);
    }
    Ok(())
}

pub(super) fn multiply_adds(call: &Call<'_>) -> Result<u64> {
    let [height, width, group_inputs, _] = call.tensor(5)?.dims()?;
    work::per_element(call, call.operator().first_output(), height * width * group_inputs)
}
