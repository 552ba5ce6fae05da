//! Convolution in one to three dimensions, plain or transposed.

use super::dense::{
    NO_WINDOW_FITS, optional_data, per_axis, scratch, set_outputs, spatial, with_summable,
};
use super::engine::{Result, expect_size};
use super::work;
use crate::linalg::{Axis, Conv, Window};
use crate::{Call, DType, KernelError, Operator, StaticCall};

operators! {
    CONVOLUTION = Operator::new(
        "aten::convolution.out(Tensor input, Tensor weight, Tensor? bias, int[] stride, \
         int[] padding, int[] dilation, bool transposed, int[] output_padding, int groups, \
         out Tensor out)",
        convolution,
    )
    .with_scratch(scratch_bytes)
    .with_work(|call| {
        work::per_element(call, if call.bool(6)? { 0 } else { 9 }, work::per_slice(call, 1, 1)?)
    });
}

fn convolution(call: &Call<'_>) -> Result {
    let (input, weight) = (call.tensor(0)?, call.tensor(1)?);
    let mut shape = input.shape();
    let conv = describe(call, &shape, &weight.shape())?;
    let channels = conv.groups.saturating_mul(conv.group_outputs);
    shape[1] = channels;
    set_outputs(&mut shape[2..], &conv.window.0);
    let out = call.output(9, &shape)?;
    if input.dtype() == DType::F32 {
        let (bias, scratch) =
            (optional_data(call, 2, channels)?, scratch(call, conv.scratch_len())?);
        conv.run(call.cores(), input.data()?, weight.data()?, bias, out.data()?, scratch);
    } else {
        with_summable!(input.dtype(), T => {
            let bias = optional_data(call, 2, channels)?;
            conv.reference::<T>(input.data()?, weight.data()?, bias, out.data()?);
        });
    }
    Ok(())
}

fn describe(call: &Call<'_>, input: &[usize], weight: &[usize]) -> Result<Conv> {
    if !(3..=5).contains(&input.len()) {
        return Err(KernelError::Invalid("the input must have a batch, channels and 1 to 3 axes"));
    } else if weight.len() != input.len() {
        return Err(KernelError::RankMismatch { expected: input.len(), found: weight.len() });
    }
    let transposed = call.bool(6)?;
    let groups = usize::try_from(call.int(8)?).unwrap_or(0);
    if weight[0].checked_rem(groups) != Some(0) {
        return Err(KernelError::Invalid("the groups must divide the weight's first dimension"));
    }
    let (group_inputs, group_outputs) = match transposed {
        true => (weight[0] / groups, weight[1]),
        false => (weight[1], weight[0] / groups),
    };
    expect_size(groups.saturating_mul(group_inputs), input[1])?;
    let window = window(call, &input[2..], &weight[2..], transposed)?;
    Ok(Conv { groups, group_inputs, group_outputs, window, transposed })
}

fn window(call: &Call<'_>, input: &[usize], kernel: &[usize], transposed: bool) -> Result<Window> {
    let list = |position, unit| {
        per_axis(call, position, input.len(), unit).map(|values| values.unwrap_or([unit; 3]))
    };
    let (stride, padding, dilation) = (list(3, 1)?, list(4, 0)?, list(5, 1)?);
    let output_padding = if transposed { Some(list(7, 0)?) } else { None };
    let (input, kernel) = (spatial(input), spatial(kernel));
    let mut axes = [Axis::UNIT; 3];
    for (i, axis) in axes.iter_mut().enumerate() {
        let (stride, padding, dilation) = (stride[i], padding[i], dilation[i]);
        let open = Axis {
            input: input[i],
            output: 0,
            kernel: kernel[i],
            stride,
            padding,
            end_padding: padding,
            dilation,
        };
        let fitted = output_padding.map_or_else(|| open.fit(false), |p| open.fit_transposed(p[i]));
        *axis = fitted.ok_or(NO_WINDOW_FITS)?;
    }
    Ok(Window(axes))
}

fn scratch_bytes(call: &StaticCall<'_>) -> Result<usize> {
    let (weight, out) = (call.tensor(1)?, call.tensor(9)?.shape());
    let (&[outputs, group_inputs, ref kernel @ ..], [_, _, output @ ..], DType::F32) =
        (&*weight.shape(), &*out, weight.dtype())
    else {
        return Ok(0);
    };
    let (kernel, output) = (spatial(kernel), spatial(output));
    let axes =
        core::array::from_fn(|i| Axis { kernel: kernel[i], output: output[i], ..Axis::UNIT });
    let groups = usize::try_from(call.scalar(8)?.to_i64()).unwrap_or(1).max(1);
    let (group_outputs, transposed) = (outputs / groups, call.scalar(6)?.to_bool());
    let conv = Conv { groups, group_inputs, group_outputs, window: Window(axes), transposed };
    Ok(if call.has_vectors { conv.scratch_len() * size_of::<f32>() } else { 0 })
}
